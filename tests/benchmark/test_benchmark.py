"""The benchmark's bookkeeping. No test here depends on how fast anything ran."""

import json
import math
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from camojax import InputError, workflows
from camojax.benchmark import engine, equal_work, judged_quality, race
from camojax.benchmark.race import Race, Snapshot, in_turn
from camojax.benchmark.timing import spread
from camojax.calibration.models import calibrate
from camojax.devices import Devices
from camojax.faces.collection import Pairs
from camojax.faces.loading import load_split
from camojax.runtime.schedule import SCHEDULES, Round, Schedule
from tests.graphs import TOML, save_model, tiny_model
from tests.tiny_search import tiny_recogniser

SMALL = {"made_up": "none", "repeats": 2, "seconds": 0, "seeds": 1, "precision": "float32", "restarts": 8}


def test_a_seed_that_never_arrives_counts_as_the_slowest():
    assert vars(spread([3, math.inf, 1])) == {"median": 3, "low": 1, "high": None, "each": [3, None, 1]}
    assert spread([3, math.inf, math.inf]).median is None


def test_searches_in_turn_share_one_clock():
    searches = [[Snapshot(1, 32, "a"), Snapshot(2, 64, "b")], [], [Snapshot(1, 32, "c")]]
    assert list(in_turn(searches)) == [(1, 32, "a"), (2, 64, "b"), (3, 96, "c")]


@pytest.mark.parametrize(("matches", "reached"), [(0, True), (120, True), (121, False), (280, False)])
def test_the_goal_is_judged_on_all_the_pairs_and_losers_leave_early(matches, reached, monkeypatch):
    split, scored = load_split(None), []
    pairs = Pairs(np.arange(300), np.arange(300), np.ones(300, bool), np.zeros(300, int))

    def score(scorer, models, pairs, overlays):
        scored.append(len(pairs.first))
        return SimpleNamespace(matched=pairs.first < matches)

    monkeypatch.setattr(race.FlatScorer, "score", score)
    judge = Race([calibrate(tiny_recogniser(), split)], replace(split, choose=pairs), Devices.every(4))
    assert bool(judge.first_at_goal([Snapshot(1, 32, None)])) == reached
    assert max(scored) == (16 if matches == 280 else 300)


def test_without_torch_it_times_our_side_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(equal_work, "find_spec", lambda name: None)
    monkeypatch.setattr(engine, "RESTART_COUNTS", (1, 70))
    model = replace(tiny_recogniser(), name="a|b $x")
    workflows.benchmark(
        models=[model], out=tmp_path, goal=1, parts="scaling,time_to_quality,without_gradients", **SMALL
    )
    results = json.loads((tmp_path / "benchmark.json").read_text())
    work, race = results["equal_work"][model.name], results["time_to_quality"]
    assert (work["ratio"], race["ratio"], len(work["ours"]["each"])) == (None, None, 2)
    assert [stage["evaluations"]["median"] for stage in race["stages"].values()] == [32, 64, 8, 8]
    assert list(results["scaling"]["restarts"]) == ["1", "70"]
    rates = results["without_gradients"]["rates"]
    assert list(rates) == ["ours", "random", "cma_es"]
    assert all(0 <= each["low"] <= each["high"] <= 1 for each in rates.values())
    assert r"| a\|b \$x |" in (tmp_path / "benchmark.md").read_text()
    assert (tmp_path / "benchmark.png").stat().st_size > 0


@pytest.mark.parametrize("run_baseline", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_ratios_are_those_of_the_figures_beside_them(run_baseline, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    from camojax.benchmark.baseline import tuning

    monkeypatch.setattr(torch, "compile", lambda function, **options: function)  # it takes a minute
    monkeypatch.setattr(tuning, "TRIAL_SECONDS", 0)
    flags = {"parts": "Time_to_quality", "goal": 1, "run_baseline": run_baseline}
    results = workflows.benchmark(models=[tiny_recogniser()], out=tmp_path, **flags, **SMALL)
    work, race = results["equal_work"]["tiny0"], results["time_to_quality"]
    assert work["ratio"] == pytest.approx(np.median(np.divide(work["ours"]["each"], work["tuned"]["each"])))
    assert work["forms"]["tuned"]["rate"] == max(trial["rate"] for trial in work["trials"])
    baseline, ours = race["stages"]["baseline"], race["stages"]["narrow_starts"]
    assert ours["cold"]["median"] == pytest.approx(work["compile"]["cold"] + ours["searching"]["median"])
    assert race["ratio"] == pytest.approx(baseline["cold"]["median"] / ours["cold"]["median"])
    assert baseline["estimated"] != run_baseline
    assert (baseline["cold"]["median"] == 32 / work["plain"]["median"]) != run_baseline


def test_the_judged_race_stops_the_baseline_when_it_stalls_and_credits_its_first_good_iterate(monkeypatch):
    rates = iter([0.9, 0.7, *[0.695] * 20])

    def restart(race, task):
        last = next(rates)
        return [Snapshot(0, 128, 0.95), Snapshot(0, 256, last + 0.01), Snapshot(0, 1000, last)]

    monkeypatch.setattr(judged_quality, "_counted", restart)
    scripted = mock.Mock(rate_unless_above=lambda pattern, bound: pattern)
    run = judged_quality._paper(scripted, ["fast", "slow"], 0, 0.1, False, 16)
    assert [each.model for each in run] == ["fast", "slow"] * 9
    curve = judged_quality._timed(judged_quality._records(scripted, run, 0.73), {"fast": 100, "slow": 4}, 2)
    entrant = judged_quality._entrant([curve], 0.73, 5)
    assert (entrant.evaluations.median, entrant.warm.median, entrant.cold.median) == (1256, 76, 81)
    assert entrant.best.median == 0.695


def test_the_judged_race_and_transfer_on_two_models(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setitem(SCHEDULES, "paper", Schedule((Round(1, 2, 4, 0.1),), "paper"))
    monkeypatch.setattr(judged_quality, "CLOSE", 1)
    monkeypatch.setattr(
        judged_quality, "ENTRANTS", {name: {"realism": "flat"} for name in ("halving", "painter")}
    )
    monkeypatch.setattr(judged_quality, "find_spec", lambda name: None)
    flags = SMALL | {"parts": "time_to_judged_quality,transfer", "repeats": 1, "steps": 3}
    results = workflows.benchmark(models=[tiny_recogniser(0), tiny_recogniser(1)], out=tmp_path, **flags)
    judged = results["time_to_judged_quality"]
    baseline, ours = judged["stages"]["baseline"], judged["stages"]["painter"]
    assert (judged["restarts"], baseline["estimated"], baseline["best"]["median"]) == (
        [4],
        True,
        judged["level"],
    )
    assert judged["ratio"] == pytest.approx(baseline["warm"]["median"] / ours["warm"]["median"])
    assert judged["cold_ratio"] == pytest.approx(baseline["warm"]["median"] / ours["cold"]["median"])
    assert (
        list(results["transfer"]["left_out"]) == list(results["transfer"]["searched"]) == ["tiny0", "tiny1"]
    )
    assert (tmp_path / "judged-quality.png").stat().st_size > 0


def test_embedding_is_timed_beside_onnxruntime(tmp_path):
    model = save_model(tiny_model(), tmp_path / "tiny.onnx", TOML)
    results = workflows.benchmark(models=[model, "scout"], parts="embed", out=tmp_path / "out", **SMALL)
    ((name, rates),) = results["embed"].items()
    assert name == "tiny"
    assert rates["ratio"]["each"] == pytest.approx(
        np.divide(rates["ours"]["each"], rates["onnxruntime"]["each"])
    )


@pytest.mark.parametrize(
    "flags",
    [
        {"parts": "transfer"},
        {"parts": "speed"},
        {"made_up": "ir51"},
        {"repeats": 0},
        {"goal": 40},
        {"precision": "half"},
    ],
)
def test_a_bad_flag_is_named_and_nothing_is_written(flags, tmp_path):
    with pytest.raises(InputError, match=f"--{next(iter(flags))}"):
        workflows.benchmark(out=tmp_path / "out", **flags)
    assert not (tmp_path / "out").exists()
