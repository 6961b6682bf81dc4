"""Files in each format. They never change, and every later version must open them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from camojax import load_patterns, load_recogniser, load_restarts, workflows
from camojax.faces.loading import load_split
from camojax.faces.portraits import vary_portraits
from camojax.files.hashing import hash_values
from camojax.files.reading import read_json
from camojax.patterns.storage import PUBLISHED, named_to_json
from camojax.runtime import schedule

HERE = Path(__file__).parent
FLAGS = {"restarts": 8, "mode": "both", "seed": 1, "precision": "float32"}  # of both runs of 0.2.0


@pytest.mark.parametrize(
    "path",
    [
        *sorted(HERE.glob("pattern-*.json")),
        *sorted(HERE.glob("*/*/best.json")),
        *sorted(PUBLISHED.glob("*.json")),
    ],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_a_pattern_opens_whole(path):
    (named,) = load_patterns(path)
    assert json.loads(json.dumps(named_to_json(named))).items() >= json.loads(path.read_text()).items()


def copy_of(name, folder):
    run = shutil.copytree(HERE / name, folder / "run")
    # Crops of the portraits may differ by a level from one OpenCV to the next.
    record, split = json.loads((run / "run.json").read_text()), load_split(None, seed=1)
    record["inputs"] |= {
        "the faces or their pairs": split.description["hash"],
        "the skin masks": hash_values(split.faces.masks),
    }
    (run / "run.json").write_text(json.dumps(record))
    return run


def test_a_finished_run_of_format_2_opens_whole(tmp_path):
    run = copy_of("0.2.0/finished", tmp_path)
    assert workflows.sweep(out=run, **FLAGS) == json.loads((run / "results.json").read_text()) | {
        "out": str(run)
    }
    populations = load_restarts(run)
    assert [each.steps.max() for each in populations] == [28, 28]
    for winner in load_patterns(run):
        number, row = divmod(winner.origin["restart"], 8)
        assert populations[number].params["angle"][row] == winner.pattern.angle


def test_a_stopped_run_of_format_2_resumes_with_its_own_rounds_whatever_the_presets(tmp_path, monkeypatch):
    monkeypatch.setitem(schedule.SCHEDULES, "quick", schedule.SCHEDULES["thorough"])
    run = copy_of("0.2.0/stopped", tmp_path)
    before, wanted = load_restarts(run)[1], load_restarts(HERE / "0.2.0/finished")[1]
    assert before.steps.max() == 24
    assert workflows.sweep(out=run, **FLAGS)["gradient_evaluations"] == 2 * (32 + 32 + 128)
    after = load_restarts(run)[1]
    np.testing.assert_array_equal(after.losses[:, :24], before.losses[:, :24])
    # It ends nearer to where 0.2.0 ended than it was when stopped, so Adam's state and step came through.
    gaps = [abs(each.params["phase"] - wanted.params["phase"]).max() for each in (after, before)]
    assert gaps[0] < gaps[1] / 2


def test_a_run_of_format_3_opens_whole_and_resumes_with_its_own_rounds(tmp_path, monkeypatch):
    flags = FLAGS | {
        "mode": None,
        "families": "regions",
        "colours": 1,
        "coverage": 0.25,
        "steps": 8,
        "batch": 2,
    }
    finished = copy_of("0.3.0/finished", tmp_path / "a")
    assert workflows.sweep(out=finished, **flags).items() > read_json(finished / "results.json").items()
    monkeypatch.setitem(schedule.SHAPE_SCHEDULES, "quick", schedule.SHAPE_SCHEDULES["thorough"])
    run = copy_of("0.3.0/stopped", tmp_path / "b")
    (before,), (wanted,) = load_restarts(run), load_restarts(finished)
    assert before.steps.max() == 4
    workflows.sweep(out=run, **flags)
    (after,) = load_restarts(run)
    np.testing.assert_array_equal(after.steps, wanted.steps)
    np.testing.assert_allclose(after.losses[:, :6], wanted.losses[:, :6], atol=0.02)


def test_the_shipped_model_tells_the_portraits_apart():
    scout, faces = load_recogniser("scout"), vary_portraits(count=8)
    vectors = scout.embed(faces.crops)
    matches = vectors @ vectors.T >= scout.threshold
    assert (matches == np.equal.outer(faces.people, faces.people)).mean() > 0.9
    assert list(scout.teachers) == ["opencv-sface"]
