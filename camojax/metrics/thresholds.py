"""Chooses the cosine above which a recogniser takes two faces for one person."""

import numpy as np
from jaxtyping import Float, Int

from camojax.metrics.rates import Outcomes, Similarities
from camojax.types import Embeddings, Indices

MIN_FALSE_ACCEPTS = 30  # with fewer expected, a false-accept rate is not known to within a third
LARGE_SET = 1000  # pairs of each kind
FEWEST_ERRORS = 3  # a set on which the best threshold makes fewer is easy


def best_threshold(similarities: Similarities, same: Outcomes) -> float:
    """Finds the most accurate threshold. It lies midway between two scores, and is the median of any ties."""
    values, position = np.unique(similarities.astype(float), return_inverse=True)
    # A threshold raised past a score puts its different-person pairs right and the others wrong.
    gained = np.concatenate([[0], np.bincount(position, np.where(same, -1, 1)).cumsum()])
    cuts = np.concatenate([values[:1], (values[:-1] + values[1:]) / 2, values[-1:] + 1e-6])
    tied = cuts[gained == gained.max()]
    return float(tied[(len(tied) - 1) // 2])


def accuracy(similarities: Similarities, same: Outcomes, threshold: float) -> float:
    return float(np.mean((similarities >= threshold) == same))


def cross_validate(similarities: Similarities, same: Outcomes, folds: Indices) -> tuple[float, float]:
    """Tests each fold at the others' threshold, as LFW does. Returns the mean threshold and accuracy."""
    results = []
    for fold in np.unique(folds):
        held = folds == fold
        threshold = best_threshold(similarities[~held], same[~held])
        results.append((threshold, accuracy(similarities[held], same[held], threshold)))
    threshold, mean_accuracy = np.mean(results, axis=0)
    return float(threshold), float(mean_accuracy)


def cross_person_similarities(embeddings: Embeddings, people: Indices) -> Similarities:
    """Returns the cosine of every pair of faces of different people, each pair once."""
    order = np.argsort(people, kind="stable")
    embeddings, people = embeddings[order], people[order]
    blocks = []
    for start in range(0, len(people), 512):
        rows = slice(start, start + 512)
        blocks.append((embeddings[rows] @ embeddings[start:].T)[people[rows, None] < people[start:]])
    return np.concatenate(blocks)


def false_accept_threshold(impostors: Similarities, rate: float) -> float | None:
    """Finds the lowest threshold that accepts at most `rate` of these pairs, or None if they are too few."""
    allowed = int(rate * len(impostors) + 1e-9)
    if allowed < MIN_FALSE_ACCEPTS:
        return None
    first_refused = np.partition(impostors, -allowed - 1)[-allowed - 1]
    return float(np.nextafter(first_refused, np.inf, dtype=impostors.dtype))


def choose_threshold(
    fitted: float,
    stored: float | None,
    similarities: Similarities,
    same: Outcomes,
    impostors: Float[np.ndarray, " crossed"],
) -> tuple[float, str]:
    """Returns the threshold to use, and its source: "fitted", "stored" or "strangers".

    On a small or easy set the most accurate threshold lies anywhere in a wide gap, and a high one passes
    recognised faces off as protected. Such a set may lower the stored threshold, but never raise it.

    Args:
        fitted: The most accurate threshold on the pairs.
        stored: The model's own threshold, if it has one.
        similarities: The pairs' cosines.
        same: Whether each pair shows one person.
        impostors: The cosines of all pairs of different people among the same faces.
    """
    usual, highest = np.quantile(impostors, [0.99, 0.999]).tolist()
    right = (similarities >= fitted) == same
    large = min(same.sum(), (~same).sum()) >= LARGE_SET
    if large and np.sum(~right) >= FEWEST_ERRORS and fitted <= highest:
        return fitted, "fitted"
    if stored is not None:
        changes = right.astype(int) - ((similarities >= stored) == same)
        if fitted >= stored or changes.sum() <= 2 * np.sqrt(np.abs(changes).sum()):  # McNemar's test
            return stored, "stored"
    return (fitted, "fitted") if fitted <= usual else (usual, "strangers")


def separation(
    embeddings: Embeddings, people: Indices, counts: Int[np.ndarray, "draws people"]
) -> Float[np.ndarray, "2 draws"]:
    """Measures how far one person's cosines lie above those of two people, for each draw of people.

    The first row is d': the gap between the means, in standard deviations. The second is that gap as a share
    of the most that it could be, which varies less from one set of people to the next.

    Args:
        embeddings: Unit vectors.
        people: Whose each one is, numbered from 0.
        counts: How often each person is in each draw.
    """
    scores, members = (embeddings @ embeddings.T).astype(float), np.eye(counts.shape[1])[people]
    others = 1 - np.eye(len(people))
    sums = np.array([members.T @ (others * scores**power) @ members for power in range(3)])
    own = np.einsum("kpp->kp", sums)
    same = own @ counts.T
    different = np.sum((counts @ sums) * counts[None], axis=2) - own @ np.square(counts).T
    size, total, squares = np.stack([same, different], axis=1)
    means = total / np.maximum(size, 1)
    variances = squares / np.maximum(size, 1) - np.square(means)
    scales = np.array([np.sqrt(np.abs(variances).mean(axis=0)), 1 - means[1]])
    return (means[:1] - means[1:]) / np.maximum(scales, 1e-6)
