import cv2
import numpy as np
import pytest

from camojax.faces.alignment import TEMPLATE, move_points, warp
from camojax.faces.detection.masks import drawn_mask, mesh_mask, read_mask
from camojax.faces.detection.mesh import MeshFinder, move_mesh
from camojax.faces.photos import UnusablePhoto, read_photo
from camojax.faces.portraits import read_portrait


def test_the_drawn_mask_leaves_eyes_and_lips_bare():
    mask = drawn_mask()
    assert mask.dtype == np.uint8 and mask.mean() / 255 == pytest.approx(0.46, abs=0.015)
    assert [mask[y, x] for x, y in [(38, 52), (73, 52), (56, 92), (0, 0), (56, 72)]] == [0, 0, 0, 0, 255]
    assert abs(cv2.resize(drawn_mask(448), (112, 112), interpolation=cv2.INTER_AREA) / 1 - mask).mean() < 1


def test_the_drawn_mask_is_close_to_the_mean_mesh_mask(data, assets):
    find_mesh = MeshFinder()
    crops = map(read_photo, sorted((data / "lfw" / "aligned").glob("B*/*.jpg"))[::6])
    usual, drawn = np.mean([mesh_mask(find_mesh(crop)) for crop in crops], axis=0) > 127, drawn_mask() > 127
    assert (usual & drawn).sum() / (usual | drawn).sum() > 0.9


def test_a_mesh_masks_the_photo_as_it_masks_the_crop(assets):
    photo, transform = read_portrait("eileen-collins")
    mesh = MeshFinder()(warp(photo, transform))
    eyes = mesh[[[33, 133], [362, 263]], :2].mean(axis=1)
    assert abs(eyes - TEMPLATE[:2]).max() < 4
    whole = mesh_mask(move_mesh(mesh, np.linalg.inv(transform)), photo.shape)
    assert whole.shape == photo.shape[:2]
    assert abs(warp(whole, transform) / 1 - mesh_mask(mesh)).mean() < 4
    x, y = move_points(eyes[0], np.linalg.inv(transform)).round().astype(int)
    assert (whole[y, x], whole[y + 20, x]) == (0, 255)


@pytest.mark.parametrize("level", [True, np.uint8(1), np.uint8(255)])
def test_a_mask_file_may_be_any_size_and_use_one_for_skin(tmp_path, save, level):
    path = save(tmp_path / "a.png", (drawn_mask(448) > 127) * level)
    assert abs(read_mask(path) / 1 - drawn_mask()).mean() < 1


@pytest.mark.parametrize(
    ("mask", "reason"), [(np.full((112, 112), 10), "no white"), (np.full((300, 200), 255), "not square")]
)
def test_class_numbers_and_whole_photos_are_not_masks(tmp_path, save, mask, reason):
    with pytest.raises(UnusablePhoto, match=reason):
        read_mask(save(tmp_path / "a.png", mask.astype(np.uint8)))
