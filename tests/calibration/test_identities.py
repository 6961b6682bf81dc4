import shutil

import numpy as np
import pytest

from camojax.calibration.models import calibrate, calibrate_all
from camojax.errors import InputError
from camojax.evaluation.gallery import sift_distractors
from camojax.faces.loading import Preparation, load_faces, load_split
from camojax.recognisers.loading import load_recogniser
from tests.toy_faces import toy_faces, toy_recogniser, toy_split, write_crops

CROPS = Preparation(aligned=True, skin="drawn")
STRANGERS = toy_faces(5, 1, seed=1).crops


def checked(folder, names, crops, threshold=0.45):
    split = load_split(write_crops(folder, names, crops), preparation=CROPS)
    (model,), after = calibrate_all([toy_recogniser(threshold=threshold)], split)
    assert after.description["hash"] == split.description["hash"]
    return model, split, after


def test_a_tidy_set_is_left_as_it_is(tmp_path):
    faces = toy_faces(20, 3)
    _, before, after = checked(tmp_path, faces.names, faces.crops)
    assert after.pairs is before.pairs
    assert after.notes == before.notes


@pytest.mark.parametrize(("people", "photos", "threshold"), [(20, 3, 0.45), (20, 3, None), (1, 9, 0.45)])
def test_strangers_in_a_folder_are_set_aside_and_listed(tmp_path, people, photos, threshold):
    faces = toy_faces(people, photos)
    extra = [f"p{number % people}/x{number}.png" for number in range(2)]
    model, _, split = checked(tmp_path, [*faces.names, *extra], [*faces.crops, *STRANGERS[:2]], threshold)
    assert split.description["set_aside"] == extra
    assert any("set aside" in note for note in split.notes) and extra[0] not in str(split.notes)
    painted = np.concatenate([part.matching.first for part in (split.search, split.choose, split.report)])
    assert {split.faces.names[index] for index in painted} == set(faces.names)
    assert model.clean_similarities(split.pairs.matching).min() > 0.6


def test_a_merely_hard_pair_stays(tmp_path):
    faces = toy_faces(20)
    crops = faces.crops.copy()
    crops[1] = 0.38 * crops[0] + 0.62 * STRANGERS[0]
    model, _, split = checked(tmp_path, faces.names, crops, threshold=0.6)
    assert model.clean_similarities(split.pairs.matching).min() < 0.6
    assert "set_aside" not in split.description


def test_a_folder_of_many_people_stops_the_run(tmp_path):
    faces = toy_faces(1, 7)
    with pytest.raises(InputError, match="4 of 11 photos do not match the others in their folder"):
        checked(tmp_path, [*faces.names, *(f"p0/x{n}.png" for n in range(4))], [*faces.crops, *STRANGERS[:4]])


@pytest.mark.parametrize("threshold", [0.45, None])
def test_one_person_in_month_folders_stops_the_run_and_the_model_is_not_blamed(tmp_path, threshold):
    with pytest.raises(InputError, match=r"^One person is in several folders of --faces, such as m0 and m1"):
        checked(tmp_path, [f"m{n // 2}/{n}.png" for n in range(8)], toy_faces(1, 8).crops, threshold)


def test_somebody_in_two_folders_is_one_person_in_one_part(tmp_path):
    faces = toy_faces(20, 4)
    names = [name.replace("p", "q", 1) if n < 40 and n % 2 else name for n, name in enumerate(faces.names)]
    _, before, split = checked(tmp_path, names, faces.crops)

    def people(pairs):
        return {split.faces.names[index][1:].partition("/")[0] for index in pairs.matching.first}

    assert people(before.search) & people(before.report)
    assert not people(split.search) & people(split.report)
    assert (split.description["people"], len(split.description["merged"])) == (20, 10)


def test_the_built_in_model_is_not_trusted_with_who_is_who(data, assets, tmp_path):
    for number, photo in enumerate(sorted((data / "lfw/aligned/George_W_Bush").iterdir())[:6]):
        (folder := tmp_path / f"month{number // 2}").mkdir(exist_ok=True)
        shutil.copy(photo, folder)
    with pytest.raises(InputError, match="One person is in several folders"):
        calibrate_all([load_recogniser("scout")], load_split(tmp_path, preparation=CROPS))


@pytest.mark.parametrize("name", ["{n}.jpg", "group{half}/{n}/1.jpg"])
def test_folders_of_many_people_are_blamed_before_the_model(data, assets, tmp_path, name):
    for n, photo in enumerate(sorted((data / "lfw/aligned").glob("A*/*_0001.jpg"))[:16]):
        (path := tmp_path / name.format(n=n, half=n // 8)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, path)
    with pytest.raises(InputError, match=r"^A folder of --faces holds several people"):
        calibrate_all([load_recogniser("scout")], load_split(tmp_path, preparation=CROPS))


def test_wearers_among_the_distractors_are_left_out_and_listed(tmp_path):
    split = toy_split(20, 3)
    again = split.faces.crops[[0, 40, 59]] // 2 + split.faces.crops[[1, 41, 58]] // 2
    names = [*(f"wearer{n}.png" for n in range(3)), *(f"other{n}.png" for n in range(5))]
    distractors = load_faces(write_crops(tmp_path, names, [*again, *STRANGERS]), CROPS)
    kept, left_out = sift_distractors(calibrate(toy_recogniser(threshold=0.45), split), split, distractors)
    assert (len(kept), left_out) == (5, names[:3])
