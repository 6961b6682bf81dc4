import re

import numpy as np
import pytest

from camojax import InputError, load_recogniser, workflows
from camojax.distilling import mining, stages
from camojax.faces.loading import Preparation, load_split
from tests.tiny_search import tiny_recogniser
from tests.toy_faces import toy_faces, write_crops


@pytest.mark.slow
def test_a_student_learns_from_the_search_people_alone(tmp_path, monkeypatch, capsys):
    faces = toy_faces(40)
    folder = write_crops(tmp_path / "faces", faces.names, faces.crops)
    used, vary = set(), stages.varied_views
    monkeypatch.setattr(
        stages,
        "varied_views",
        lambda faces, allowed, *rest: used.update(allowed) or vary(faces, allowed, *rest),
    )
    monkeypatch.setattr(stages, "STAGES", ((0.5, 0.02), (0.5, 0.98)))
    monkeypatch.setattr(mining, "STYLES", mining.STYLES[::3])
    monkeypatch.setattr(mining, "_SEARCHES", {k: v.scaled(steps=3) for k, v in mining._SEARCHES.items()})
    teacher, out = tiny_recogniser(), tmp_path / "out"
    card = workflows.distil(faces=folder, aligned=True, models=[teacher], labels=600, examples=2000, out=out)

    split = load_split(folder, preparation=Preparation(aligned=True))
    held_out = split.faces.people[np.concatenate([*split.choose[:2], *split.report[:2]])]
    assert used
    assert not np.isin(split.faces.people[list(used)], held_out).any()
    student = load_recogniser(f"scout={out}")
    assert (student.threshold, student.teachers) == (card["threshold"], {teacher.name: teacher.digest})
    first, last = map(float, re.findall(r"with the teacher (\S+),", capsys.readouterr().err))
    assert card["agreement"] == pytest.approx(last, abs=1e-3)
    assert last > first + 0.05


def test_a_student_of_another_teacher_is_no_start(tmp_path):
    with pytest.raises(InputError, match="--start"):
        workflows.distil(faces=tmp_path, models=[tiny_recogniser()], start="scout", out=tmp_path / "out")


def test_a_folder_that_holds_no_student_is_named(tmp_path):
    with pytest.raises(InputError, match=tmp_path.name):
        load_recogniser(f"scout={tmp_path}")
