"""The benchmark's bookkeeping. No test here depends on how fast anything ran."""

import json
import math
import re
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from camojax import Bands, InputError, workflows
from camojax.benchmark import engine, equal_work, races
from camojax.benchmark.engine import Snapshot
from camojax.benchmark.flags import USUAL_PARTS, BenchmarkFlags
from camojax.benchmark.time_to_quality import Point, Runs, TimeToQuality, thinned
from camojax.benchmark.timing import spread
from camojax.faces.collection import Pairs
from camojax.faces.loading import load_split
from camojax.patterns.overlay import Overlay
from camojax.runtime.schedule import SCHEDULES, Round, Schedule
from camojax.sweep.config import SweepFlags
from tests.graphs import TOML, save_model, tiny_model
from tests.tiny_search import tiny_recogniser

SMALL = {"made_up": "none", "repeats": 2, "seconds": 0, "seeds": 1, "precision": "float32", "restarts": 8}
START = {"cold": 7, "warm": 2}


@pytest.fixture
def warm(monkeypatch):
    """Keeps compiled programs when a start is timed. Compiling them again is most of a test's time."""
    monkeypatch.setattr(engine, "forget_programs", lambda: None)
    monkeypatch.setattr(engine, "program_cache", nullcontext)


def test_a_seed_that_never_arrives_counts_as_the_slowest():
    assert vars(spread([3, math.inf, 1])) == {"median": 3, "low": 1, "high": None, "each": [3, None, 1]}
    assert spread([3, math.inf, math.inf]).median is None


def scripted_race(is_judge):
    """Each pattern is a number: how many of 300 pairs it leaves recognised. Also returns the sizes scored."""
    pairs, scored = Pairs(np.arange(300), np.arange(300), np.ones(300, bool), np.zeros(300, int)), []

    def score(models, pairs, rows, operator=None):
        scored.append(len(pairs.first))
        return SimpleNamespace(matched=pairs.first * 7 % 300 < rows[0].params)

    scorer = SimpleNamespace(score=score, is_judge=is_judge, faces=None, crops=score, for_ranking=score)
    flags = BenchmarkFlags(SweepFlags(), repeats=1, seeds=1)
    return TimeToQuality([], replace(load_split(None), choose=pairs), scorer, flags), scored


class Counts(Bands):
    def finalise(self, params):
        return params


def snapshot(seconds, evaluations, matches=0):
    return Snapshot(seconds, evaluations, Overlay(Counts(), matches, 0.4))


@pytest.mark.parametrize(("matches", "reached"), [(0, True), (120, True), (121, False), (300, False)])
def test_the_goal_is_judged_on_all_the_pairs_and_losers_leave_early(matches, reached):
    race, scored = scripted_race(is_judge=False)
    stage = race.follow(lambda seed: [[snapshot(1, 32, matches)]], START).summarise(0.4)
    assert stage.never != reached
    assert max(scored) == (16 if matches == 300 else 300)


def test_searches_in_turn_share_one_clock():
    searches = [[snapshot(1, 32, 300), snapshot(2, 64, 300)], [], [snapshot(1, 32, 30), snapshot(2, 64)]]
    assert scripted_race(is_judge=False)[0].follow(lambda seed: searches, START).curves == [[(5, 96, 0.1)]]


def test_the_judged_race_stops_when_restarts_stall_and_credits_the_first_good_iterate():
    results = iter([270, 210, *[209] * 20])
    searches = ([snapshot(2, 128, 285), snapshot(4, 256, n + 3), snapshot(20, 1000, n)] for n in results)
    stage = scripted_race(is_judge=True)[0].follow(lambda seed: searches, START).summarise(0.73)
    assert len(list(results)) == 4
    assert (stage.evaluations.median, stage.warm.median, stage.cold.median) == (1256, 26, 31)
    assert stage.best.median == pytest.approx(209 / 300)


def test_the_rate_at_a_deadline_is_that_of_the_last_pattern_before_it():
    curve = [Point(4, 128, 0.9), Point(8, 256, 0.7), Point(57, 512, 0.8), Point(601, 1024, 0.1)]
    for cold, wanted in (7, [0.9, 0.7, 0.8]), (30, [None, 0.7, 0.8]):
        held = Runs([curve], {"cold": cold, "warm": 2}).summarise(0.4).rates_after
        assert {seconds: rate.median for seconds, rate in held["warm"].items()} == {
            10: 0.7,
            60: 0.8,
            600: 0.8,
        }
        assert [rate.median for rate in held["cold"].values()] == wanted


def test_thinning_keeps_doublings_the_last_before_a_deadline_and_the_end():
    kept = thinned((snapshot(n, 64 * n) for n in range(1, 12)), [-3, 4.5, 6.5])
    assert [each.seconds for each in kept] == [2, 4, 6, 8, 11]


@pytest.mark.parametrize(
    ("families", "parts"),
    [
        (None, USUAL_PARTS),
        ("regions", USUAL_PARTS),
        ("Stripes, chevrons", (*USUAL_PARTS, "families")),
        (["chevrons", "regions", "strokes"], ["families"]),
    ],
)
def test_a_list_of_families_chooses_the_default_parts(families, parts):
    assert BenchmarkFlags(SweepFlags(families=families)).chosen_parts == list(parts)


def test_each_family_takes_only_its_own_flags():
    flags = BenchmarkFlags(SweepFlags(families="chevrons, Regions,strokes", coverage=0.5, strokes=5))
    assert [(each.coverage, each.strokes) for each in flags.by_family] == [
        (None, None),
        (0.5, None),
        (None, 5),
    ]


@pytest.mark.slow
def test_a_list_of_spaces_is_compared_under_their_names_and_without_pytorch(warm, tmp_path):
    spaces = ["chevrons", Bands(colours=2), Bands(colours=2)]
    flags = SMALL | {"repeats": 1, "steps": 1, "realism": "flat"}
    results = workflows.benchmark(models=[tiny_recogniser()], families=spaces, out=tmp_path, **flags)
    assert list(results["families"]) == ["chevrons", Bands().name, f"{Bands().name}-3"]
    assert "equal_work" not in results
    for family in results["families"].values():
        assert family["evaluations_per_second"]["median"] > 0
        assert [stage["curves"][0][-1][1] for stage in family["stages"].values()] == [8, 128]
        assert [stage["cold_ratio"] for stage in family["stages"].values()] == [None] * 2
    assert "chevrons, by CMA-ES" in (tmp_path / "benchmark.md").read_text()
    assert (tmp_path / "families.png").stat().st_size > 0


@pytest.mark.slow
def test_without_torch_it_times_our_side_alone(warm, tmp_path, monkeypatch):
    monkeypatch.setattr(equal_work, "find_spec", lambda name: None)
    monkeypatch.setattr(engine, "RESTART_COUNTS", (1, 70))
    model = replace(tiny_recogniser(), name="a|b $x")
    workflows.benchmark(
        models=[model],
        out=tmp_path,
        goal=1,
        parts="scaling,equal_work,time_to_quality,without_gradients",
        **SMALL,
    )
    results = json.loads((tmp_path / "benchmark.json").read_text())
    work, race = results["equal_work"][model.name], results["time_to_quality"]
    assert (work["ratio"], race["ratio"], len(work["ours"]["each"])) == (None, None, 2)
    assert [stage["evaluations"]["median"] for stage in race["stages"].values()] == [32, 64, 8, 8]
    assert 0 < work["outside_recogniser"] <= 1
    assert list(results["scaling"]["restarts"]) == ["1", "70"]
    rates = results["without_gradients"]["rates"]
    assert list(rates) == ["ours", "random", "cma_es"]
    assert all(0 <= each["low"] <= each["high"] <= 1 for each in rates.values())
    assert r"| a\|b \$x (random weights) |" in (tmp_path / "benchmark.md").read_text()
    assert (tmp_path / "benchmark.png").stat().st_size > 0


def test_the_ratio_of_equal_work_is_that_of_the_rates_beside_it(warm, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    from camojax.benchmark.baseline import tuning

    monkeypatch.setattr(torch, "compile", lambda function, **options: function)  # it takes a minute
    monkeypatch.setattr(tuning, "TRIAL_SECONDS", 0)
    results = workflows.benchmark(models=[tiny_recogniser()], out=tmp_path, parts="Equal_work", **SMALL)
    work = results["equal_work"]["tiny0"]
    assert work["ratio"] == pytest.approx(np.median(np.divide(work["ours"]["each"], work["tuned"]["each"])))
    assert work["forms"]["tuned"]["rate"] == max(trial["rate"] for trial in work["trials"])


@pytest.mark.slow
@pytest.mark.parametrize("run_baseline", [False, True])
def test_the_ratios_of_a_race_are_those_of_the_times_beside_them(run_baseline, warm, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(races, "plain_rate", lambda task: 50.0)
    flags = {"parts": "time_to_quality", "goal": 1, "run_baseline": run_baseline}
    race = workflows.benchmark(models=[tiny_recogniser()], out=tmp_path, **flags, **SMALL)["time_to_quality"]
    baseline, ours = race["stages"]["baseline"], race["stages"]["narrow_starts"]
    assert ours["cold"]["median"] == pytest.approx(ours["start"]["cold"] + ours["searching"]["median"])
    assert race["ratio"] == pytest.approx(baseline["cold"]["median"] / ours["cold"]["median"])
    assert baseline["estimated"] != run_baseline
    assert race["warm_ratio"] == pytest.approx(baseline["warm"]["median"] / ours["warm"]["median"])
    assert (baseline["cold"]["median"] == 32 / 50) != run_baseline


@pytest.mark.slow
def test_the_judged_race_and_transfer_on_two_models(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setitem(SCHEDULES, "paper", Schedule((Round(1, 2, 4, 0.1),), "paper"))
    monkeypatch.setattr(races, "CLOSE", 1)
    monkeypatch.setattr(races, "JUDGED_CHANGES", {"painter": {"realism": "flat"}})
    monkeypatch.setattr(races, "find_spec", lambda name: None)
    flags = SMALL | {"parts": "time_to_judged_quality,transfer", "repeats": 1, "steps": 3}
    results = workflows.benchmark(models=[tiny_recogniser(0), tiny_recogniser(1)], out=tmp_path, **flags)
    judged = results["time_to_judged_quality"]
    baseline, ours = judged["stages"]["baseline"], judged["stages"]["painter"]
    assert (judged["restarts"], baseline["estimated"], baseline["best"]["median"]) == (
        [4],
        True,
        judged["level"],
    )
    assert judged["warm_ratio"] == pytest.approx(baseline["warm"]["median"] / ours["warm"]["median"])
    assert (
        judged["ratio"]
        == judged["cold_ratio"]
        == pytest.approx(baseline["warm"]["median"] / ours["cold"]["median"])
    )
    assert (
        list(results["transfer"]["left_out"]) == list(results["transfer"]["searched"]) == ["tiny0", "tiny1"]
    )
    assert ours["determined"]["median"] >= ours["best"]["median"]
    for kind, rates in results["transfer"]["determined"].items():
        assert all(rate["rate"] >= results["transfer"][kind][name]["rate"] for name, rate in rates.items())
    assert re.search(r"^\|.*", (tmp_path / "benchmark.md").read_text(), re.M)[0].count(" s, ") == 6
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
