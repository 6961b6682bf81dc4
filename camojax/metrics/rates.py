"""Rates with 95 % intervals that allow for a person being in several pairs."""

import math
from typing import TypedDict

import numpy as np
from jaxtyping import Bool, Float
from scipy import special

from camojax.types import Embeddings, Indices

MIN_PEOPLE = 10  # below this, counts say more than an interval or a fitted threshold would

type Similarities = Float[np.ndarray, "*pairs"]
type Outcomes = Bool[np.ndarray, "*pairs"]


class Rate(TypedDict):
    rate: float
    count: int
    total: int
    people: int
    interval: list[float] | None


def cosines(first: Embeddings, second: Embeddings) -> Similarities:
    return np.einsum("...f,...f->...", first, second)


def recognised(similarities: Similarities, threshold: float | np.ndarray) -> Outcomes:
    """Returns which scores reach the threshold. One that is not finite also counts as recognised."""
    return (similarities >= threshold) | ~np.isfinite(similarities)


def estimate_rate(outcomes: Outcomes, people: Indices, draws: Indices | None = None) -> Rate:
    """Estimates the share of true outcomes, clustered by `people` and by the random pattern in `draws`."""
    sizes, spread = _spread_by_person(outcomes, people)
    if draws is not None:
        spread += _spread_by_person(outcomes, draws)[1]
    count, total = int(outcomes.sum()), len(outcomes)
    return _with_interval(count, total, len(sizes), spread, np.square(sizes).sum() / total)


def estimate_difference(first: Outcomes, second: Outcomes, people: Indices) -> Rate:
    """Estimates the first rate minus the second, on the same pairs."""
    changes = first.astype(int) - second
    sizes, spread = _spread_by_person(changes, people)
    count, total, interval = int(changes.sum()), len(changes), None
    if len(sizes) >= MIN_PEOPLE:
        # A pseudo-count of one keeps the interval open when the two outcomes never differ.
        reach = _quantile(len(sizes)) * math.sqrt(spread + np.square(sizes).sum() / total)
        interval = [max((count - reach) / total, -1.0), min((count + reach) / total, 1.0)]
    return Rate(rate=count / total, count=count, total=total, people=len(sizes), interval=interval)


def estimate_false_matches(embeddings: Embeddings, people: Indices, threshold: float) -> Rate:
    """Estimates the share of all pairs of different people that match. It needs two people or more."""
    _, person, photos = np.unique(people, return_inverse=True, return_counts=True)
    matches = np.zeros(len(photos))
    for start in range(0, len(person), 512):
        rows = slice(start, start + 512)
        matched = (embeddings[rows] @ embeddings.T >= threshold) & (person[rows, None] != person)
        matches += np.bincount(person[rows], matched.sum(axis=1), len(photos))
    pairs = photos * (len(person) - photos)
    count, total = int(matches.sum()) // 2, int(pairs.sum()) // 2
    rate = count / total
    # A pair belongs to two people, so summing by person counts its own variance twice.
    spread = np.square(matches - rate * pairs).sum() - count * (1 - rate)
    squares = np.square(photos, dtype=float)
    clump = (squares.sum() ** 2 - np.square(squares).sum()) / 2 / total
    return _with_interval(count, total, len(photos), spread, clump)


def _spread_by_person(values: np.ndarray, people: Indices) -> tuple[Indices, float]:
    """Returns each person's number of values, and the variance of the total with people as the clusters."""
    _, person, sizes = np.unique(people, return_inverse=True, return_counts=True)
    residuals = np.bincount(person, values - values.mean())
    return sizes, float(np.square(residuals).sum()) * len(sizes) / max(len(sizes) - 1, 1)


def _with_interval(count: int, total: int, people: int, spread: float, clump: float) -> Rate:
    """Adds Wilson's interval, on the effective number of independent pairs.

    Rare outcomes cannot show how alike one person's pairs are. So a pseudo-count of one is added at the
    worst case, where all `clump` pairs of a person agree; at a rate of 0 or 1 it decides alone.
    """
    rate, interval = count / total, None
    if people >= MIN_PEOPLE:
        design_effect = max((spread + clump) / (count * (1 - rate) + 1), 1)
        pull = _quantile(people) ** 2 * design_effect / total
        reach = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
        low, high = (float((rate + pull / 2 + side * reach) / (1 + pull)) for side in (-1, 1))
        interval = [low if count else 0.0, high if count < total else 1.0]
    return Rate(rate=rate, count=count, total=total, people=people, interval=interval)


def _quantile(people: int) -> float:
    return float(special.stdtrit(people - 1, 0.975))
