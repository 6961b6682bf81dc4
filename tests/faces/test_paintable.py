from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from camojax.faces.alignment import TEMPLATE, USUAL_EYE_DISTANCE, view, warp
from camojax.faces.detection.masks import drawn_mask, mesh_mask, paintable_mask, paintable_masks, too_turned
from camojax.faces.detection.mesh import yaw
from camojax.faces.portraits import vary_portraits
from camojax.faces.preparation import FacePreprocessor, Preparation, prepare_files
from camojax.reports.outlines import FROM_CROP
from camojax.reports.wearers import make_wearer, photographed
from camojax.scoring.judge import load_judge
from camojax.sweep.surfaces import cached_paintable_masks
from tests.toy_heads import toy_mesh

PIXEL_MM = USUAL_EYE_DISTANCE / np.linalg.norm(TEMPLATE[1] - TEMPLATE[0])


def gap_to_the_eyes(skin, paintable):
    """In pixels. The eyes are the holes in the upper half of the skin."""
    eyes = ndimage.binary_fill_holes(skin > 127) & (skin < 128)
    eyes[len(skin) * 5 // 8 :] = False
    assert ndimage.label(eyes)[1] == 2
    return ndimage.distance_transform_edt(~eyes)[paintable > 127].min()


@pytest.mark.parametrize("mesh", [None, toy_mesh()])
def test_paint_stays_4_mm_from_the_eyes(mesh):
    skin = drawn_mask(448) if mesh is None else mesh_mask((mesh + 0.5) * 4 - 0.5, (448, 448))
    paintable = paintable_mask(skin, mesh, view(0, 0, 4))
    assert gap_to_the_eyes(skin, paintable) * PIXEL_MM / 4 == pytest.approx(4, abs=0.5)
    assert (paintable[280:] == skin[280:]).all()


def test_the_clearance_follows_the_eyes_of_posed_portraits():
    faces = vary_portraits(count=4)
    for skin, paintable in zip(faces.masks, paintable_masks(faces, np.arange(8)), strict=True):
        assert gap_to_the_eyes(skin, paintable) * PIXEL_MM > 3.5
        assert paintable.sum() > 0.85 * skin.sum()


def test_the_far_side_of_a_turned_head_is_pulled_in_and_a_profile_is_not_painted():
    meshes = np.array([toy_mesh(turn) for turn in (30, -30, 50, 0)])
    np.testing.assert_allclose(yaw(meshes), [30, -30, 50, 0], atol=0.01)
    masks = np.array([mesh_mask(mesh) for mesh in meshes])
    crops = np.where(masks[..., None] > 127, np.uint8([200, 150, 120]), np.uint8(30))
    faces = replace(vary_portraits(count=2), crops=crops, masks=masks, meshes=meshes, mask_kind="mesh")
    paintable = paintable_masks(faces, np.arange(4))
    edges = [
        np.flatnonzero(after[72] > 127)[[0, -1]] - np.flatnonzero(before[72] > 127)[[0, -1]]
        for before, after in zip(masks[:2], paintable[:2], strict=True)
    ]
    assert np.array(edges).tolist() == [[0, -5], [5, 0]]
    assert too_turned(faces, np.arange(4)).tolist() == [False, False, True, False]
    assert not paintable[2].any()


def test_background_inside_a_badly_fitted_mesh_is_not_painted():
    mesh = toy_mesh(-15)
    skin = mesh_mask(mesh)
    face = np.roll(skin, 10, axis=1) > 127  # the real cheek ends ten pixels sooner
    photo = np.where(face[..., None], np.uint8([200, 150, 120]), np.uint8([20, 60, 160]))
    paintable = paintable_mask(skin, mesh, photo=photo) > 127
    assert (paintable & ~face)[40:90, :45].sum() < 0.05 * ((skin > 127) & ~face)[40:90, :45].sum()
    assert (paintable == (skin > 127))[65:80, 35:].all()


def kept_share(data, names):
    """The share of each LFW face's mask that is left once its photo has been looked at."""
    faces = prepare_files([data / f"lfw/photos/{name}/{name}_0001.jpg" for name in names])
    each = list(zip(faces.masks, faces.meshes, faces.crops, strict=True))
    return np.array(
        [
            paintable_mask(mask, mesh, photo=crop).sum() / paintable_mask(mask, mesh, None, crop, True).sum()
            for mask, mesh, crop in each
        ]
    )


def test_real_caps_and_fringes_get_no_paint(data, assets):
    assert (
        kept_share(data, ["Luis_Gonzalez", "Roseanne_Barr", "Tatyana_Tomashova", "Andy_North"]) < 0.8
    ).all()


def test_dark_skin_is_kept_with_glare_beards_glasses_and_shadows(data, assets):
    dark = [
        "Keith_Brown",
        "Ray_Sherman",
        "Mekhi_Phifer",
        "Tommy_Lewis",
        "Jennette_Bradley",
        "Roger_Toussaint",
    ]
    others = ["Syed_Ibrahim", "Henry_Castellanos", "Shaul_Mofaz", "Stan_Heath"]
    assert (kept_share(data, dark + others) == 1).all()


@pytest.mark.parametrize("person", ["Shaul_Mofaz", "Mekhi_Phifer"])
@pytest.mark.parametrize(
    ("rows", "colour", "streaks"),
    [
        (slice(55, 100), (180, 140, 90), 0.15),
        (slice(55, 100), (20, 25, 60), 0),
        (slice(132, 195), (140, 190, 225), 0),
    ],
    ids=["blond fringe", "dark cap", "face mask"],
)
def test_the_search_the_judge_and_the_guide_keep_off_what_covers_the_skin(
    data, assets, tmp_path, person, rows, colour, streaks
):
    photo = np.array(Image.open(data / f"lfw/photos/{person}/{person}_0001.jpg"))
    cover = np.zeros(photo.shape[:2], np.uint8)
    cover[rows, 75:175] = 255
    photo[rows, 75:175] = np.random.default_rng(0).uniform(1 - streaks, 1 + streaks, (100, 1)) * colour
    Image.fromarray(photo).save(path := tmp_path / "covered.png")
    faces, preprocessor = (
        replace(prepare_files([path]), paths=(path,)),
        FacePreprocessor(Preparation(), [path]),
    )
    scene, face = load_judge(faces, 0).scene(0), preprocessor.align(path)[1]
    judged = np.zeros(scene.photo.shape[:2], np.uint8)
    judged[scene.window] = scene.mask
    skin = preprocessor.skin_in(photo, face)
    guide = photographed(make_wearer(63, faces.meshes[0]), photo, face.transform, skin).skin * np.uint8(255)
    masks = (
        paintable_masks(faces, np.arange(1))[0],
        warp(judged, scene.transform),
        warp(guide, np.linalg.inv(FROM_CROP)),
    )
    whole, covered = paintable_mask(faces.masks[0], faces.meshes[0]) > 127, warp(cover, face.transform) > 127
    for mask in masks:
        assert (mask[whole & covered] > 127).mean() < 0.1 and (mask[whole & ~covered] > 127).mean() > 0.7


def test_cached_masks_are_those_of_each_face_in_the_order_asked():
    faces = vary_portraits(count=4)
    for indices in (np.array([2, 0, 2]), np.array([0, 1, 2, 3])):
        np.testing.assert_array_equal(cached_paintable_masks(faces, indices), paintable_masks(faces, indices))
