from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from camojax.faces.alignment import TEMPLATE, USUAL_EYE_DISTANCE, view
from camojax.faces.detection.masks import drawn_mask, mesh_mask, paintable_mask, paintable_masks, too_turned
from camojax.faces.detection.mesh import yaw
from camojax.faces.portraits import vary_portraits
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
