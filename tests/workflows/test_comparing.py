"""The tutorial's comparison of families, and its repeat from a flag file, on tiny models."""

import csv
import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from camojax import Bands, InputError, load_patterns, workflows
from camojax.recognisers.loading import load_recognisers
from camojax.sweep.config import SweepFlags
from camojax.workflows.comparing import _on_equal_terms, families_to_compare
from launch import sweep
from launch.command import _write_flagfile, parse_flags, run
from tests.graphs import TOML, save_model, tiny_model


def test_the_tutorials_comparison_and_its_repeat(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "research.md").read_text()
    compare, repeat = re.findall(r"^camojax sweep (.*runs/families.*)", manual, re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("ab"):
        save_model(tiny_model(seed, 16), Path(f"{name}.onnx"), TOML + "threshold = 0.5")

    monkeypatch.setattr(
        "camojax.sweep.inputs.load_recognisers",
        lambda specs: [replace(model, random_init=True) for model in load_recognisers(specs)],
    )
    small = "--models a.onnx --families stripes,chevrons --seeds 0,1 --restarts 2 --steps 6"
    assert run("sweep", "", sweep.FLAGS, shlex.split(f"{compare.replace('--faces photos', '')} {small}")) == 0

    out = Path("runs/families")
    rows = list(csv.DictReader((out / "tables" / "families.csv").open()))
    places = [
        (family, *model)
        for family in ("stripes", "chevrons")
        for model in [("b", "held_out"), ("a", "searched")]
    ]
    assert [(row["family"], row["model"], row["role"]) for row in rows] == places
    for row in rows:
        runs = [json.loads(path.read_text()) for path in out.glob(f"{row['family']}/seed-*/results.json")]
        assert float(row["flat_mean"]) == pytest.approx(
            sum(r["rates"][row["model"]]["painted"] for r in runs) / 2
        )
        assert runs[0]["gradient_evaluations"] == pytest.approx(
            float(rows[0]["gradient_evaluations"]), rel=0.1
        )
    for first, second in zip(rows[:2], rows[2:], strict=True):
        gap = float(second["flat_mean"]) - float(first["flat_mean"])
        assert float(second["flat_difference"]) == pytest.approx(gap)
    assert {path.suffix for path in out.glob("tables/families.*")} == {".csv", ".tex", ".pdf"}
    assert [p.name for p in load_patterns(out)][1:3] == ["chevrons/seed-1/best", "stripes/seed-0/best"]
    assert list(out.rglob("run.flags")) == [out / "run.flags"]
    assert not (out / "run.flags").stat().st_mode & 0o077

    assert run("sweep", "", sweep.FLAGS, [*shlex.split(repeat), "--seeds", "1"]) == 0
    for best in Path("runs/again").glob("*/*/best.json"):
        assert best.read_text() == (out / best.relative_to("runs/again")).read_text()
    assert len(load_patterns("runs/again")) == 2
    flags = parse_flags(sweep.FLAGS, ["--flagfile", str(out / "run.flags")])
    with pytest.raises(InputError, match="also holds chevrons/seed-0"):
        workflows.sweep(**flags | {"seeds": "1", "out": out})


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ({"families": "stripes,chevrons"}, []),
        ({"families": "regions,Regions,"}, []),
        ({"families": "stripes,regions", "preset": "paper"}, []),
        ({"families": "stripes,chevrons", "held_out": "b.onnx"}, ["stripes", "chevrons"]),
        ({"families": [Bands(colours=2), Bands(colours=4)]}, ["bands", "bands-2"]),
    ],
)
def test_which_lists_are_compared(flags, names):
    assert list(families_to_compare(flags)) == names


@pytest.mark.parametrize("flags", [{}, {"preset": "thorough"}, {"steps": 40, "restarts": 8}])
def test_families_get_one_budget_and_their_own_flags(flags):
    families = {name: name for name in ("stripes", "regions", "strokes")}
    plans = _on_equal_terms(families, flags | {"coverage": 0.3}, models=3)
    assert [name for name, plan in plans.items() if "coverage" in plan] == ["regions"]
    assert {plan["opacity"] for plan in plans.values()} == {0.85}
    schedules = [SweepFlags.of(plan).resolve(accelerators=8, faces=500).schedule for plan in plans.values()]
    spent = [schedule.evaluations * (schedule.models or 3) for schedule in schedules]
    assert max(spent) < 1.05 * min(spent)
    with pytest.raises(InputError, match="--slants"):
        _on_equal_terms({"regions": "regions", "strokes": "strokes"}, {"slants": "any"}, 1)


def test_a_flag_file_gives_back_its_flags_and_no_others(tmp_path):
    given = {"faces": "my photos #1", "models": ["a,b.onnx", "c"], "aligned": False, "opacity": 0.1 + 0.2}
    _write_flagfile(tmp_path / "a", "sweep", sweep.FLAGS, given | {"out": "runs/a"})
    assert parse_flags(sweep.FLAGS, [f"--flagfile={tmp_path / 'a'}"]) == given
    for faces in ("x\n--seed=1", "x\r--seed=1", "x "):
        _write_flagfile(tmp_path / "b", "sweep", sweep.FLAGS, {"faces": faces})
        assert not (tmp_path / "b").exists()
