import json
from dataclasses import replace

import numpy as np
import pytest

from camojax import Bands, load_recogniser
from camojax.calibration.models import calibrate
from camojax.evaluation.summary import PatternResults
from camojax.faces.loading import load_split
from camojax.files.writing import as_json
from camojax.metrics.rates import estimate_rate
from camojax.patterns.overlay import Overlay
from camojax.reports.wording import pattern_verdict
from camojax.scoring import flat as scoring
from camojax.scoring import precision
from camojax.scoring.flat import FlatScorer
from camojax.scoring.judge import Judge
from camojax.scoring.ranking import rank_patterns
from tests.toy_faces import GREY, LOUD, toy_recogniser, toy_split, worded

OWN = replace(LOUD.overlay, paper_mask=True)
BROKEN = LOUD.pattern._replace(width=np.float32("nan"))


def score_flat(models, pairs, rows):
    return FlatScorer(models[0].faces).score(models, pairs, rows).similarities


def overlays(*patterns):
    return [replace(OWN, params=pattern) for pattern in patterns]


def test_the_first_photo_is_painted_and_only_once():
    split, toy = toy_split(), toy_recogniser()
    model, pairs = calibrate(toy, split), split.report.matching
    scores = score_flat([model], pairs, [OWN])[0, 0]
    score_flat([model], pairs.take(slice(5)), [OWN])
    assert len(toy.shown) == len(set(toy.shown))
    painted = 0.6 * split.faces.crops[pairs.first] + 0.4 * OWN.picture(112)
    expected = (toy.embed(painted) * toy.embed(split.faces.crops[pairs.second])).sum(axis=1)
    assert scores == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("halving", [False, True])
def test_ranking_goes_by_rate_then_similarity_and_a_nan_comes_last(halving):
    split = toy_split()
    models = [calibrate(toy_recogniser(seed=seed), split) for seed in range(2)]
    tinted = GREY.pattern._replace(colours=GREY.pattern.colours + 10)
    ranking = rank_patterns(
        FlatScorer(split.faces),
        models,
        split.choose,
        overlays(BROKEN, GREY.pattern, tinted, LOUD.pattern),
        halving,
    )
    assert ranking.order.tolist() == [3, 2, 1, 0]
    assert (ranking.rates[:3] == 1).all()
    assert (ranking.rates[3] < 0.8).all()


def test_halving_drops_clear_losers_after_few_pairs():
    split = toy_split(100, 4)
    model = calibrate(toy_recogniser(), split)
    rival = LOUD.pattern._replace(angle=LOUD.pattern.angle + np.float32(1e-4))
    ranking = rank_patterns(
        FlatScorer(split.faces), [model], split.choose, overlays(GREY.pattern, LOUD.pattern, rival), True
    )
    assert ranking.pairs.tolist() == [32, 128, 128]
    assert len(model.painted) == 288


def summary_of(patterns, people=40, **split_options):
    split = toy_split(people, **split_options)
    models = [
        calibrate(toy_recogniser(name, seed=seed, threshold=0.5), split) for seed, name in enumerate("ab")
    ]
    return json.loads(json.dumps(as_json(worded(models, split, patterns)), allow_nan=False))


def test_rates_are_plain_numbers_for_the_first_pattern():
    results = summary_of([LOUD, GREY])
    assert list(results["rates"]["a"]) == ["clean", "random", "painted"]
    assert results["rates"]["a"]["painted"] < results["rates"]["a"]["clean"] == 1
    assert results["rates"]["a"]["painted"] == results["patterns"]["loud"]["rates"]["flat"]["a"]["rate"]
    assert results["patterns"]["grey"]["rates"]["flat"]["a"]["count"] == 20
    assert sum(results["histograms"]["b"]["counts"]["painted"]) == 20


@pytest.mark.parametrize(
    ("seen", "lead"), [("a", "b still"), ("b", "a still"), ("ab", "Transfer was not measured")]
)
def test_the_verdict_leads_with_a_model_that_the_search_did_not_see(seen, lead):
    assert lead in summary_of([replace(LOUD, seen=dict.fromkeys(seen, ""))])["verdict"][0]


def test_the_verdict_leads_with_the_model_that_recognises_most():
    rates = {
        model: estimate_rate(np.arange(5) < count, np.zeros(5, int)) for count, model in enumerate("abcd")
    }
    unseen, seen = pattern_verdict(PatternResults({}, 1, ["d"], {"flat": rates}, {}, []), "pairs")
    assert unseen.startswith("c still recognises 2 of 5 pairs")
    assert seen.startswith("d still recognises 3 of 5 pairs")


def test_warnings_name_dead_gradients_useless_patterns_and_nans():
    warnings = " ".join(summary_of([replace(GREY, origin={"dead_gradients": 0.6})])["warnings"])
    assert "60 % of the steps" in warnings
    assert "On a, b, grey does not do measurably better than random paint" in warnings
    assert not summary_of([replace(LOUD, origin={"dead_gradients": 0.0})], 200)["warnings"]


def test_one_person_gets_counts_and_is_told_of_stored_thresholds():
    results = summary_of([GREY], 1, photos=4)
    assert "3 of 3 pairs" in results["verdict"][0]
    assert "stored" in " ".join(results["notes"])


def test_a_pattern_searched_on_everybody_is_called_in_sample_and_one_from_another_seed_is_not():
    assert "in-sample" in summary_of([replace(LOUD, origin={"protocol": "paper"})])["warnings"][0]
    assert "in-sample" not in str(summary_of([replace(LOUD, origin={"seed": 3})])["warnings"])


def test_each_pattern_is_scored_at_its_own_opacity():
    results = summary_of([LOUD, replace(LOUD, name="thin", opacity=0.05)])["patterns"]
    assert results["loud"]["rates"]["flat"]["a"]["rate"] < results["thin"]["rates"]["flat"]["a"]["rate"] == 1


def test_a_nan_pattern_counts_as_recognised_and_is_reported():
    split = toy_split()
    results = worded([calibrate(toy_recogniser(), split)], split, [replace(LOUD, pattern=BROKEN)])
    assert results.rates["toy"]["painted"] == 1
    assert "20 scores from toy were not numbers" in results.warnings[0]


@pytest.fixture
def bfloat16(monkeypatch):
    """Turns bfloat16 on whatever the machine, and returns a function that turns it off."""
    monkeypatch.setattr(precision, "LEAST_FOR_BFLOAT16", 0)
    monkeypatch.setattr(precision, "bfloat16_is_faster", lambda: True)
    return lambda: monkeypatch.setattr(precision, "bfloat16_is_faster", lambda: False)


def test_flat_outcomes_from_bfloat16_are_those_of_float32(bfloat16):
    split, space = load_split(None), Bands()
    pairs, model = split.search.matching, calibrate(load_recogniser("scout"), split)
    drawn = [Overlay(space, each, 0.6) for each in space.controls("random", np.random.default_rng(0), 4)]
    exact = score_flat([model], pairs, drawn)
    # At the median, so that many faces lie near the threshold.
    model = replace(model, threshold=float(np.median(exact)), painted={})
    scoring.embed_painted([model], split.faces, scoring.on_faces(drawn, pairs.first), pairs)
    mixed = score_flat([model], pairs, drawn)
    assert 0.5 < np.mean(abs(mixed - exact) > 1e-6) < 1 and abs(mixed - exact).max() < 0.01
    np.testing.assert_array_equal(mixed >= model.threshold, exact >= model.threshold)


def test_a_cosine_from_bfloat16_is_redone_when_a_threshold_comes_close_to_it(bfloat16):
    split = load_split(None)
    pairs, model = split.search.matching.take(slice(12)), calibrate(load_recogniser("scout"), split)
    model, judge = replace(model, threshold=2.0), Judge(split.faces, 0)
    rough = judge.score([model], pairs, [OWN], "determined").similarities[0, 0]
    bfloat16()
    exact = Judge(split.faces, 0).score([model], pairs, [OWN], "determined").similarities[0, 0]
    worst = abs(rough - exact).argmax()
    between = (rough[worst] + exact[worst]) / 2
    judge._raise_thresholds = lambda *_: np.array([between])
    assert abs(rough - exact)[worst] > 1e-5
    assert (judge.score([model], pairs, [OWN], "determined").matched[0, 0] == (exact >= between)).all()


def test_a_face_that_one_model_lacks_goes_through_no_other():
    split = toy_split()
    full, empty = (calibrate(toy_recogniser(), split) for _ in range(2))
    painted = scoring.on_faces([OWN], np.arange(3))
    scoring.embed_painted([full], split.faces, painted)
    before = dict(full.painted)
    scoring.embed_painted([full, empty], split.faces, painted)
    assert empty.painted.keys() == before.keys()
    assert all(full.painted[key] is vector for key, vector in before.items())


@pytest.mark.parametrize("named", [replace(LOUD, opacity=1.0), GREY], ids=lambda named: named.name)
def test_a_sweep_gives_the_determined_operator_more_pairs_where_they_are_cheap(named):
    split = toy_split(120)
    models, judge = [calibrate(toy_recogniser(), split)], Judge(split.faces, 0)
    results = worded(models, split, [named], judge, sample=10)
    totals = {kind: rate["total"] for kind, rate in results.estimates["toy"].items()}
    assert totals["judged"] == 60 and totals["judged_random"] == totals["painted"] == 10
    assert totals["determined"] == 60 if named is GREY else 10 <= totals["determined"] < 20
