import cv2
import numpy as np
import pytest

from camojax.faces.alignment import TEMPLATE, move_points, rotate, view, warp
from camojax.faces.detection.detectors import YuNet, align_photo
from camojax.faces.photos import read_photo
from camojax.faces.portraits import PORTRAITS, read_portrait
from camojax.faces.preparation import prepare_files

COLLINS = np.array(PORTRAITS["eileen-collins"][2]) - (75, 0)


def misalignment(aligned, landmarks):
    return np.linalg.norm(move_points(landmarks, aligned.transform) - TEMPLATE, axis=1).mean()


def correlation(one, other):
    return np.corrcoef(*(cv2.blur(crop, (9, 9)).ravel() for crop in (one, other)))[0, 1]


@pytest.mark.parametrize("name", PORTRAITS)
def test_the_portraits_landmarks_are_where_the_detector_finds_them(assets, name):
    assert misalignment(align_photo(read_portrait(name)[0], YuNet()), np.array(PORTRAITS[name][2])) < 5


@pytest.mark.parametrize(
    ("transform", "side"),
    [
        pytest.param(view(100, 68, 10), 1000, id="fills the frame"),
        pytest.param(view(108, 80, 3), 250, id="overflows the frame"),
        pytest.param(view(20, 0, 0.4), 100, id="thumbnail"),
        pytest.param(view(-1350, -1380, 1), 3000, id="far away"),
        pytest.param(np.vstack([cv2.getRotationMatrix2D((150, 125), 25, 1), [0, 0, 1]]), 280, id="tilted"),
    ],
)
def test_a_face_of_any_size_is_found(assets, collins, transform, side):
    aligned = align_photo(warp(collins, transform, side), YuNet())
    assert misalignment(aligned, move_points(COLLINS, transform)) < 5


@pytest.mark.parametrize("zoom", [24, 2], ids=["portrait", "small face"])
def test_48_megapixels(assets, tmp_path, save, collins, zoom):
    photo = np.zeros((8000, 6000, 3), np.uint8)
    face = cv2.resize(collins[:, 25:275], None, fx=zoom, fy=zoom)
    top, left = (8000 - face.shape[0]) // 2, (6000 - face.shape[1]) // 2
    photo[top : top + face.shape[0], left : left + face.shape[1]] = face
    faces = prepare_files([save(tmp_path / "large.jpg", photo), save(tmp_path / "clean.png", collins)])
    assert correlation(*faces.crops) > 0.9
    large, clean = (cv2.Laplacian(crop, cv2.CV_32F).std() for crop in faces.crops)
    assert large > 0.6 * clean


@pytest.mark.parametrize("zoom", [2, 3])
def test_a_larger_bystander_at_the_edge_is_passed_over(assets, collins, hopper, zoom):
    photo = np.full((800, 1400, 3), 128, np.uint8)
    bystander = cv2.resize(hopper[:, 45:215], None, fx=zoom, fy=zoom)
    photo[: bystander.shape[0], : bystander.shape[1]] = bystander
    assert align_photo(photo, YuNet()) is not None
    photo[200:456, 560:860] = collins
    assert misalignment(align_photo(photo, YuNet()), COLLINS + np.array([560, 200])) < 4


def test_a_small_face_behind_the_subject_is_passed_over(assets, collins, hopper):
    transform = view(20, 40, 3)
    photo = warp(collins, transform, 1100)
    photo[560:688, 570:698] = hopper[::2, ::2]
    assert misalignment(align_photo(photo, YuNet()), move_points(COLLINS, transform)) < 4


@pytest.mark.parametrize("shape", [(1, 1), (3, 5000), (300, 200)])
def test_no_face_is_none(assets, shape):
    assert align_photo(np.full((*shape, 3), 90, np.uint8), YuNet()) is None


@pytest.mark.parametrize("degrees", [50, 90, 135, 180, 270, 300])
def test_a_face_is_found_upright_at_any_turn(assets, collins, degrees):
    photo, turning = rotate(collins, degrees)
    assert misalignment(align_photo(photo, YuNet()), move_points(COLLINS, turning)) < 5


def test_an_upright_face_takes_no_further_look(assets, collins):
    looks = []

    class Counting(YuNet):
        def __call__(self, photo):
            looks.append(photo.shape)
            return super().__call__(photo)

    fast = align_photo(collins, Counting(), upright=True)
    count = len(looks)
    assert (align_photo(collins, Counting()).crop == fast.crop).all()
    assert len(looks) == 2 * count


@pytest.mark.parametrize("name", ["Colin_Montgomerie_0004", "George_HW_Bush_0002"])
def test_a_leaning_head_in_an_upright_photo_keeps_its_crop(data, assets, name):
    photo = read_photo(data / "lfw/photos" / name[:-5] / f"{name}.jpg")
    assert (align_photo(photo, YuNet()).crop == align_photo(photo, YuNet(), upright=True).crop).all()
