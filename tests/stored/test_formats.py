"""Files that each released format wrote. They never change, and every later version must open them."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from camojax import load_patterns, load_recogniser, workflows
from camojax.faces.loading import load_split
from camojax.faces.portraits import vary_portraits
from camojax.files.hashing import hash_values
from camojax.patterns.storage import PUBLISHED, named_to_json
from camojax.search.halving import begin_search, found_patterns
from camojax.search.run_folder import RunFolder, read_record
from tests.tiny_search import make_task

FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.mark.parametrize(
    "path", [FORMAT_1 / "best.json", *sorted(PUBLISHED.glob("*.json"))], ids=lambda path: path.stem
)
def test_a_pattern_opens_whole(path):
    (named,) = load_patterns(path)
    assert json.loads(json.dumps(named_to_json(named))) == json.loads(path.read_text())


def test_a_checkpoint_holds_its_runs_winner(tmp_path):
    run = shutil.copytree(FORMAT_1, tmp_path / "run")
    record, (best,) = read_record(run), load_patterns(run)
    task = make_task(*record["inputs"]["the preset's rounds"])
    with closing(RunFolder(run)) as folder:
        progress, seconds = folder.open(record, begin_search(task))
    assert seconds > 0
    assert progress.done.tolist() == [task.schedule.steps]
    np.testing.assert_equal(
        tuple(found_patterns(task, progress).take(best.origin["restart"])), tuple(best.pattern)
    )


def test_a_run_of_format_1_resumes_with_the_rounds_that_it_began_with(tmp_path):
    run = shutil.copytree(FORMAT_1, tmp_path / "run")
    record, (best,) = read_record(run), load_patterns(run)
    # Crops of the portraits may differ by a level from one OpenCV to the next.
    split = load_split(None, seed=1)
    record["inputs"] |= {
        "the faces or their pairs": split.description["hash"],
        "the skin masks": hash_values(split.faces.masks),
    }
    (run / "run.json").write_text(json.dumps(record))
    results = workflows.sweep(out=run, seed=1)
    assert (results["gradient_evaluations"], read_record(run)["format"]) == (1984, 1)
    np.testing.assert_equal(tuple(load_patterns(run)[0].pattern), tuple(best.pattern))
    assert workflows.sweep(out=run, seed=1)["rates"] == results["rates"]


def test_the_shipped_model_tells_the_portraits_apart():
    scout, faces = load_recogniser("scout"), vary_portraits(count=8)
    vectors = scout.embed(faces.crops)
    matches = vectors @ vectors.T >= scout.threshold
    assert (matches == np.equal.outer(faces.people, faces.people)).mean() > 0.9
    assert list(scout.teachers) == ["opencv-sface"]
