import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

from camojax.metrics.identification import search_gallery
from camojax.metrics.thresholds import (
    accuracy,
    best_threshold,
    cross_person_similarities,
    cross_validate,
    false_accept_threshold,
)


def scored(seed, count=400, decimals=2):
    rng = np.random.default_rng(seed)
    same = rng.random(count) < 0.4
    return rng.normal(0.4 * same, 0.2).round(decimals).astype(np.float32), same


def test_the_threshold_is_the_middle_of_the_gap_and_of_ties():
    assert best_threshold(np.array([0.1, 0.2, 0.6, 0.9]), np.array([0, 0, 1, 1], bool)) == pytest.approx(0.4)
    assert best_threshold(np.arange(6) / 10, np.arange(6) % 2 == 1) == pytest.approx(0.25)


@given(st.integers(0, 1000))
def test_no_point_of_scikit_learns_roc_is_more_accurate(seed):
    scores, same = scored(seed)
    false, true, _ = roc_curve(same, scores)
    best = (true * same.sum() + (1 - false) * (~same).sum()).max() / len(same)
    assert accuracy(scores, same, best_threshold(scores, same)) == pytest.approx(best)


@pytest.mark.parametrize("rate", [1e-2, 1e-3])
@pytest.mark.parametrize("decimals", [2, 6])
def test_false_accept_thresholds_lie_on_scikit_learns_roc(rate, decimals):
    scores, same = scored(0, 60_000, decimals)
    accepted = scores >= false_accept_threshold(scores[~same], rate)
    false, true, _ = roc_curve(same, scores, drop_intermediate=False)
    point = np.flatnonzero(false <= rate)[-1]
    assert (accepted[~same].mean(), accepted[same].mean()) == pytest.approx((false[point], true[point]))


def test_a_false_accept_rate_needs_enough_pairs():
    assert false_accept_threshold(np.linspace(0, 1, 29_999), 1e-3) is None
    assert false_accept_threshold(np.linspace(0, 1, 30_000), 1e-3) == pytest.approx(0.999, abs=1e-4)


def test_each_fold_is_tried_at_the_others_threshold():
    scores, same = np.array([0, 0.4, 0.3, 0.9]), np.array([0, 1, 0, 1], bool)
    assert cross_validate(scores, same, np.array([0, 0, 1, 1])) == pytest.approx((0.4, 0.5))


def test_every_cross_person_pair_comes_once():
    rng = np.random.default_rng(0)
    embeddings, people = rng.normal(size=(700, 4)), rng.integers(50, size=700)
    expected = (embeddings @ embeddings.T)[people[:, None] < people]
    assert np.sort(cross_person_similarities(embeddings, people)) == pytest.approx(np.sort(expected))


def test_gallery_ranks_by_hand():
    probes = np.array([[0.9, 0.1, 0.2], [0.5, 0.1, 0.3], [0.4, 0.1, 0.4], [np.nan] * 3])
    hits = search_gallery(probes, np.array([10, 11, 12, 10]), np.eye(3), np.array([10, 11, 12]))
    assert hits.rank.tolist() == [1, 3, 1, 1]
    assert (hits.own[:3].tolist(), hits.other[:3].tolist()) == ([0.9, 0.1, 0.4], [0.2, 0.5, 0.4])
