import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from camojax.metrics.rates import estimate_difference, estimate_false_matches, estimate_rate, recognised

TRIALS = 1000


def clustered(rng, people, pairs, rate, likeness):
    """Outcomes that correlate by `likeness` within a person, who has about `pairs` of them."""
    strength = 1 / likeness - 1
    person = np.arange(people).repeat(rng.geometric(1 / pairs, people))
    return rng.random(len(person)) < rng.beta(rate * strength, (1 - rate) * strength, people)[person], person


def covers(rate, truth):
    return rate["interval"][0] <= truth <= rate["interval"][1]


def test_the_threshold_itself_and_what_is_not_a_number_count_as_recognised():
    scores = np.array([0.29, 0.3, np.nan, -np.inf])
    assert recognised(scores, 0.3).tolist() == [False, True, True, True]


def test_with_one_pair_a_person_the_interval_is_wilsons():
    rate = estimate_rate(np.arange(2000) < 300, np.arange(2000))
    assert (rate["rate"], rate["count"], rate["total"], rate["people"]) == (0.15, 300, 2000, 2000)
    assert rate["interval"] == pytest.approx(
        stats.binomtest(300, 2000).proportion_ci(method="wilson"), abs=1e-4
    )


@pytest.mark.parametrize("count", [0, 6, 30])
def test_copies_of_a_pair_add_no_certainty(count):
    outcomes, people = np.arange(30) < count, np.arange(30)
    once, copied = estimate_rate(outcomes, people), estimate_rate(outcomes.repeat(9), people.repeat(9))
    assert copied["interval"] == pytest.approx(once["interval"], abs=0.015)


def test_below_ten_people_there_are_counts_alone():
    rate = estimate_rate(np.arange(90) < 4, np.arange(90) % 9)
    assert (rate["count"], rate["total"], rate["interval"]) == (4, 90, None)


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=6), min_size=10, max_size=30))
def test_an_interval_holds_its_rate_and_is_never_a_point(by_person):
    rate = estimate_rate(
        np.concatenate(by_person), np.arange(len(by_person)).repeat([len(p) for p in by_person])
    )
    low, high = rate["interval"]
    assert 0 <= low <= rate["rate"] <= high <= 1
    assert high - low > 0.05


@pytest.mark.parametrize("rate", [0.01, 0.3])
@pytest.mark.parametrize(
    ("people", "pairs", "likeness"), [(20, 1, 0.5), (20, 5, 0.5), (20, 20, 0.1), (330, 2, 0.5)]
)
def test_intervals_cover_the_true_rate(people, pairs, likeness, rate):
    rng = np.random.default_rng(0)
    hits = [
        covers(estimate_rate(*clustered(rng, people, pairs, rate, likeness)), rate) for _ in range(TRIALS)
    ]
    assert 0.935 <= np.mean(hits) <= 0.995


@pytest.mark.parametrize("people", [20, 200])
def test_paired_intervals_cover_the_true_difference(people):
    rng, hits = np.random.default_rng(0), []
    for _ in range(TRIALS):
        person = np.arange(people).repeat(rng.geometric(0.3, people))
        ease = (rng.normal(size=people)[person] + rng.normal(size=(2, len(person))) / 2) / np.sqrt(1.25)
        first, second = ease < stats.norm.ppf([[0.4], [0.3]])
        hits.append(covers(estimate_difference(first, second, person), 0.1))
    assert 0.935 <= np.mean(hits) <= 0.995


def test_a_difference_by_hand():
    first, second = np.arange(100) < 50, np.arange(100) < 40
    difference = estimate_difference(first, second, np.arange(100))
    reach = 1.9842 * np.sqrt(9 * 100 / 99 + 1) / 100
    assert difference["interval"] == pytest.approx([0.1 - reach, 0.1 + reach], abs=1e-5)
    assert estimate_difference(first, first, np.arange(100))["interval"][1] > 0


def test_false_matches_by_hand():
    embeddings = np.array([[1, 0], [1, 0], [1, 0], [0, 1]], float)
    rate = estimate_false_matches(embeddings, np.array([7, 7, 3, 5]), 0.5)
    assert (rate["count"], rate["total"], rate["people"]) == (2, 5, 3)


def test_false_match_intervals_cover_when_some_people_resemble_many():
    def crowd(rng, people, photos):
        looks = rng.normal(size=(people, 1, 8)) + np.eye(8)[0] + 0.4 * rng.normal(size=(people, photos, 8))
        looks = looks.reshape(-1, 8)
        return looks / np.linalg.norm(looks, axis=1, keepdims=True), np.arange(people).repeat(photos)

    rng = np.random.default_rng(0)
    truth = estimate_false_matches(*crowd(rng, 6000, 1), 0.7)["rate"]
    hits = [covers(estimate_false_matches(*crowd(rng, 40, 3), 0.7), truth) for _ in range(TRIALS)]
    assert 0.93 <= np.mean(hits) <= 0.995
