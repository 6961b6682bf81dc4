"""--protocol paper, and the manual's loop for the paper's study, on a small set that is laid out as LFW."""

import csv
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from camojax import workflows
from camojax.faces.loading import Preparation, load_split
from launch.__main__ import load_commands
from launch.command import parse_flags
from tests.tiny_search import tiny_recogniser
from tests.toy_faces import toy_faces, write_crops

CROPS = {"aligned": True, "skin": "drawn"}
SHORT = {
    "sweep": {"restarts": 1, "steps": 2, "batch": 2, "families": "stripes", "mode": "unconstrained"},
    "evaluate": {"random_patterns": 2, "neighbours": 1},
}


@pytest.fixture(scope="module")
def lfw(tmp_path_factory):
    """25 people with three photos, of whom the list names two each of 20, and one person with one."""
    folder, faces = tmp_path_factory.mktemp("lfw"), toy_faces(26, 3)
    names = [f"P{person}/P{person}_{photo:04}.png" for person in range(26) for photo in (1, 2, 3)]
    write_crops(folder, names[:-2], faces.crops[:-2])
    folds = [
        f"P{n}\t1\t2\nP{n + 1}\t1\t2\nP{n}\t1\tP{n + 1}\t2\nP{n}\t2\tP{n + 1 if n else 25}\t1\n"
        for n in range(0, 20, 2)
    ]
    (folder / "pairs.txt").write_text("10\t2\n" + "".join(folds))
    return folder


def test_everybody_with_two_photos_is_painted_and_the_list_sets_thresholds(lfw):
    split = load_split(lfw, protocol="paper", preparation=Preparation(**CROPS))
    pairs, people = split.report.matching, split.faces.people
    assert (len(set(pairs.first)), len(set(people[pairs.first]))) == (75, 25)
    assert (people[pairs.first] == people[pairs.second]).all() and (pairs.first != pairs.second).all()
    np.testing.assert_array_equal(split.search, split.report)
    assert np.bincount(split.pairs.fold).tolist() == [4] * 10


def test_a_run_that_began_on_the_lists_pairs_keeps_to_them(lfw, tmp_path):
    flags = {
        "faces": lfw,
        "models": [tiny_recogniser()],
        "protocol": "paper",
        "preset": "paper",
        "out": tmp_path,
    }
    workflows.sweep(pairs=lfw / "pairs.txt", **flags, **SHORT["sweep"], **CROPS)
    (tmp_path / "results.json").unlink()
    assert workflows.sweep(**flags, **SHORT["sweep"], **CROPS)["estimates"]["tiny0"]["painted"]["total"] == 20


def test_the_manuals_loop_runs(lfw, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (Path(__file__).parents[2] / "docs" / "research.md").read_text()
    protocols, body = re.search(r"for protocol in (.*); do\n((?:.*\n)+?)done", manual).groups()
    for protocol in protocols.split():
        for line in body.replace("$protocol", protocol).splitlines():
            _, command, *words = shlex.split(line.removesuffix("&&"))
            flags = parse_flags(load_commands()[command].FLAGS, words)
            small = {"faces": lfw, "models": [tiny_recogniser()]} | SHORT[command] | CROPS
            getattr(workflows, command)(**flags | small)
    for protocol, pairs in ("paper", 75), ("held-out", 4):
        results = json.loads(Path(f"runs/{protocol}-scores/results.json").read_text())
        assert (results["protocol"], results["estimates"]["tiny0"]["painted"]["total"]) == (protocol, pairs)
        assert ("in-sample" in str(results["notes"] + results["warnings"])) == (protocol == "paper")
        tables = Path(f"runs/{protocol}-scores/tables")
        assert {"transfer.tex", "transfer.pdf", "controls.tex"} <= {p.name for p in tables.iterdir()}
        rows = {row["measure"]: row["tiny0"] for row in csv.DictReader((tables / "controls.csv").open())}
        assert list(rows) == ["baseline", "mean", "std", "min", "max", "absolute change", "std of copies"]
        (space,) = results["evaluation"]["tiny0"]["controls"]["spaces"].values()
        assert float(rows["mean"]) == pytest.approx(space["random"]["mean"]["rate"], abs=5e-4)
