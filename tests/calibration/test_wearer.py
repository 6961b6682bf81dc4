import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image

from camojax import InputError, load_recogniser
from camojax.calibration.models import calibrate_all
from camojax.calibration.wearer import find_wearer
from camojax.faces.alignment import TEMPLATE, move_points
from camojax.faces.loading import Preparation, load_split
from camojax.personal.folds import every_photo_a_test
from camojax.personal.validation import CrossValidation
from camojax.scoring.judge import load_judge

OTHERS = ["Colin_Powell", "Serena_Williams", "Hugo_Chavez", "Junichiro_Koizumi"]


@pytest.fixture
def album(data, assets):
    return lambda name: sorted((data / "lfw/photos" / name).iterdir())


def load(folder, model="opencv-sface"):
    return load_split(folder, select=partial(find_wearer, [load_recogniser(model)], Preparation()))


def write_selfies(folder, wearers, friends):
    """The wearer is at the left edge, and the friend is in the middle."""
    for number, photos in enumerate(zip(wearers, friends, strict=False)):
        canvas = Image.new("RGB", (500, 220), "grey")
        for left, photo in zip((10, 190), photos, strict=True):
            canvas.paste(Image.open(photo).crop((55, 30, 195, 220)), (left, 15))
        canvas.save(folder / f"{number}.png")


def are_at_the_left(faces):
    return [move_points(TEMPLATE, np.linalg.inv(each))[:, 0].max() < 150 for each in faces.transforms]


def test_the_one_person_who_recurs_is_the_wearer(album, tmp_path):
    write_selfies(tmp_path, album("Tony_Blair"), [album(name)[0] for name in OTHERS])
    faces = load(tmp_path).faces
    assert are_at_the_left(faces) == [True] * 4
    judge = load_judge(faces, 0)
    judge.scene(0)
    assert not judge.padded  # It found that same face in the photo again.


def test_two_who_recur_stop_the_run_until_a_photo_says_who_is_the_wearer(album, tmp_path):
    write_selfies(tmp_path, album("Tony_Blair")[:4], album("Gerhard_Schroeder"))
    with pytest.raises(InputError, match=r"Two people recur in --faces \(both in 0.png; .* named me.jpg"):
        load(tmp_path)
    shutil.copy(album("Tony_Blair")[5], tmp_path / "Me.jpg")
    assert are_at_the_left(load(tmp_path).faces)[:4] == [True] * 4


def test_two_groups_of_photos_are_listed_and_either_can_be_chosen(album, tmp_path):
    for number, photo in enumerate(album("Tony_Blair")[:3] + album("Gerhard_Schroeder")[:3]):
        shutil.copy(photo, tmp_path / f"{number}.jpg")
    with pytest.raises(InputError, match=r"(?=.*in 0.jpg; 1.jpg; 2.jpg[,)])(?=.*in 3.jpg; 4.jpg; 5.jpg[,)])"):
        load(tmp_path)
    (tmp_path / "5.jpg").rename(tmp_path / "me.jpg")
    assert load(tmp_path).faces.names == ("3.jpg", "4.jpg", "me.jpg")
    shutil.copy(album("Serena_Williams")[0], tmp_path / "me.jpg")
    with pytest.raises(InputError, match="matches no face in the other photos"):
        load(tmp_path)


def test_photos_from_different_days_are_unchanged_and_are_not_one_sitting(album, tmp_path):
    for photo in album("Tony_Blair")[:8]:
        shutil.copy(photo, tmp_path)
    split = load(tmp_path)
    assert split.description == load_split(tmp_path).description
    models, split = every_photo_a_test(*calibrate_all([load_recogniser("opencv-sface")], split))
    assert not CrossValidation(models, split.report, None, [], [])._is_one_sitting()
