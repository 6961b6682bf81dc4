import itertools
import shutil
import stat
from dataclasses import replace

import numpy as np
import pytest

from camojax import workflows
from camojax.faces.alignment import warp
from camojax.faces.loading import load_faces
from camojax.files.writing import write_png
from camojax.patterns.pictures import REACH, grid
from camojax.patterns.regions import Regions
from camojax.patterns.shapes import Shapes
from camojax.patterns.storage import NamedPattern, load_patterns, write_pattern
from camojax.patterns.zones import MASK_SIDE
from camojax.scoring.judge import load_judge
from camojax.scoring.scenes import render_texture
from camojax.study.paint_check import PaintChecker

# The left, top, right and bottom of each mark.
FOREHEAD, LEFT_CHEEK, RIGHT_CHEEK = (
    (-0.1, -0.25, 0.1, -0.17),
    (-0.25, 0.07, -0.13, 0.19),
    (0.13, 0.07, 0.25, 0.19),
)


def marks(*boxes):
    outlines = [[np.array([[a, b], [c, b], [c, d], [a, d]])] for a, b, c, d in boxes]
    return NamedPattern("plan", Regions(), Shapes(np.full((len(boxes), 3), 20, np.float32), outlines), 0.85)


def share_of(region, box):
    return region[marks(box).overlay.render(*grid(MASK_SIDE, REACH), 0)[..., 3] > 0.5].mean()


@pytest.fixture
def faces(data, assets):
    return load_faces(data / "lfw/photos/Jose_Maria_Aznar")


def photograph(faces, index, named):
    judge = load_judge(faces, 0)
    photo = judge.photograph(index, render_texture(named.overlay), named.opacity)
    return photo, warp(photo, judge.scene(index).transform)


def test_a_mark_on_the_wrong_cheek_is_shown_where_it_is_and_where_it_should_be(faces):
    plan, mistake = marks(FOREHEAD, LEFT_CHEEK), marks(FOREHEAD, RIGHT_CHEEK)
    checker, unpainted = PaintChecker(plan), list(faces.crops[:3])
    right, wrong = (
        [
            check
            for index in range(3, 8)
            if (check := checker.check(photograph(faces, index, p)[1], unpainted))
        ]
        for p in (plan, mistake)
    )
    assert np.median([check.shares().missing for check in right]) < 0.1
    assert np.median([share_of(check.extra, RIGHT_CHEEK) for check in right]) < 0.1
    assert np.median([share_of(check.missing, LEFT_CHEEK) for check in wrong]) > 0.5
    assert np.median([share_of(check.extra, RIGHT_CHEEK) for check in wrong]) > 0.5
    assert np.median([share_of(check.missing, FOREHEAD) for check in wrong]) < 0.1


def test_a_bare_face_never_passes_for_the_plan(faces):
    measured = {}
    for plan in load_patterns("marks,sheer,strokes-5,strokes,chevrons,chevrons-opaque"):
        checks = [PaintChecker(plan).check(crop, list(faces.crops[:3])) for crop in faces.crops[3:6]]
        measured[plan.name] = [check.shares().missing for check in checks if check and check.is_measured]
    assert min(itertools.chain(*measured.values())) > 0.4, measured
    assert (len(measured["marks"]), len(measured["strokes"])) == (3, 0)


def test_nothing_is_measured_unless_an_unpainted_photo_shows_that_it_can_be(faces, monkeypatch):
    checker, unpainted = PaintChecker(marks(FOREHEAD)), list(faces.crops[:3])
    assert checker.check(faces.crops[3], unpainted).is_measured
    compare = checker._compare
    monkeypatch.setattr(
        checker,
        "_compare",
        lambda photo, before: None if any(photo is each for each in before) else compare(photo, before),
    )
    assert not checker.check(faces.crops[3], unpainted).is_measured


def test_a_study_of_strokes_shows_the_plan_and_claims_no_measurement(faces, tmp_path):
    (tmp_path / "me/none").mkdir(parents=True)
    for path in faces.paths[:3]:
        shutil.copy(path, tmp_path / "me/none")
    write_png(tmp_path / "me/monday/1.png", photograph(faces, 3, marks(FOREHEAD))[0])
    results = workflows.study(pattern="strokes", faces=tmp_path / "me", models="scout", out=tmp_path / "out")
    assert results["against_plan"] == {}
    assert "cannot be measured" in results["verdict"][-2]
    assert (tmp_path / "out/crops/plan-1.jpg").is_file()


def test_paint_that_would_not_show_is_not_judged(faces):
    checker = PaintChecker(replace(marks(FOREHEAD), opacity=0.02))
    assert checker.check(faces.crops[0], list(faces.crops[1:3])) is None


def test_a_study_shows_the_difference_in_a_private_picture(faces, tmp_path):
    (tmp_path / "me/none").mkdir(parents=True)
    for path in faces.paths[:3]:
        shutil.copy(path, tmp_path / "me/none")
    write_png(tmp_path / "me/monday/1.png", photograph(faces, 3, marks(FOREHEAD))[0])
    write_pattern(tmp_path / "plan.json", marks(FOREHEAD, LEFT_CHEEK, RIGHT_CHEEK))
    flags = {"faces": tmp_path / "me", "models": "opencv-sface", "out": tmp_path / "out"}
    results = workflows.study(pattern=tmp_path / "plan.json", **flags)
    assert 0.3 < results["against_plan"]["monday/1.png"]["missing"] < 0.8
    assert "crops/plan-1.jpg" in results["verdict"][-2]
    assert stat.S_IMODE((tmp_path / "out/crops/plan-1.jpg").stat().st_mode) == 0o600
