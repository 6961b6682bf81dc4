from dataclasses import replace

import numpy as np
import pytest

from camojax.calibration.models import calibrate
from camojax.evaluation.comparison import compare_families
from camojax.evaluation.controls import ControlSettings
from camojax.evaluation.full import Evaluation
from camojax.evaluation.summary import summarise
from camojax.files.writing import as_json
from camojax.metrics.rates import estimate_difference
from camojax.reports.comparison import comparison_table
from camojax.scoring.judge import Judge
from tests.toy_faces import GREY, LOUD, toy_recogniser, toy_split, worded

THICK = replace(LOUD, opacity=0.6)


@pytest.fixture(scope="module")
def judged():
    split = toy_split()
    return [calibrate(toy_recogniser(), split)], split, Judge(split.faces, 0)


def test_families_differ_by_the_judges_outcomes_on_the_pairs_that_both_had(judged):
    models, split, judge = judged
    patterns = {"grey": replace(GREY, seen={"toy": ""}), "loud": THICK}
    sweeps = {
        name: [as_json(summarise(models, split, [named], 0, judge, sample=6)) | {"gradient_evaluations": 1}]
        for name, named in patterns.items()
    }
    results = compare_families(sweeps)
    scores = judge.score(models, split.report.matching, [THICK.overlay, GREY.overlay])
    means = results.families["loud"].means
    assert means["judged"]["searched"].less["grey"] == estimate_difference(*scores.matched[0], scores.people)
    sampled = [found[0]["estimates"]["toy"]["determined"]["total"] for found in sweeps.values()]
    assert means["determined"]["searched"].less["grey"]["total"] == min(sampled) < max(sampled)
    assert [labels[0] for labels, _ in comparison_table(results).rows] == ["determined"] * 2 + [
        "standard"
    ] * 2


def test_an_evaluation_gives_judged_differences_and_each_runs_mean(judged):
    models, split, judge = judged
    patterns = [replace(THICK, name="a/seed-0/best"), replace(GREY, name="a/seed-1/best")]
    results = Evaluation(split, patterns, [], 0, ControlSettings(0, 1, 0), judge).run(models)
    found = results.evaluation["toy"]
    for stage, differences in ("judged", found.differences), ("determined", found.determined_differences):
        each = [named.rates[stage]["toy"]["rate"] for named in results.patterns.values()]
        assert differences["a/seed-1/best"]["a/seed-0/best"]["rate"] == pytest.approx(each[1] - each[0])
        mean = results.runs["a"][stage]["toy"]
        assert (mean.mean, mean.std) == pytest.approx((np.mean(each), np.std(each, ddof=1)))
    assert len({rates["toy"]["rate"] for rates in results.patterns["a/seed-0/best"].rates.values()}) > 1


def test_the_papers_winners_get_the_judge_on_a_sample_and_one_determined_operator(judged):
    models, split, judge = judged
    patterns = [replace(named, origin={"preset": "paper", "realism": "flat"}) for named in (THICK, GREY)]
    first, second = worded(models, split, patterns, judge, sample=6).patterns.values()
    totals = [{stage: rates["toy"]["total"] for stage, rates in p.rates.items()} for p in (first, second)]
    every = len(split.report.matching.first)
    assert totals == [{"determined": 6, "judged": 6, "flat": every}, {"judged": 6, "flat": every}]
    assert second.verdict[0].startswith("With a standard operator")
