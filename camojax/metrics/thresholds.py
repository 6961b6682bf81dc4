"""Where a recogniser's cosine turns from "different people" into "the same person"."""

import numpy as np

from camojax.metrics.rates import Outcomes, Similarities
from camojax.types import Embeddings, Indices

MIN_FALSE_ACCEPTS = 30  # with fewer expected, a false-accept rate is not known to within a third


def best_threshold(similarities: Similarities, same: Outcomes) -> float:
    """The most accurate threshold: the middle of its gap, and of the middle gap where several tie."""
    values, position = np.unique(similarities.astype(float), return_inverse=True)
    # A threshold raised past a score puts its different-person pairs right and the others wrong.
    gained = np.concatenate([[0], np.bincount(position, np.where(same, -1, 1)).cumsum()])
    cuts = np.concatenate([values[:1], (values[:-1] + values[1:]) / 2, values[-1:] + 1e-6])
    tied = cuts[gained == gained.max()]
    return float(tied[(len(tied) - 1) // 2])


def accuracy(similarities: Similarities, same: Outcomes, threshold: float) -> float:
    return float(np.mean((similarities >= threshold) == same))


def cross_validate(similarities: Similarities, same: Outcomes, folds: Indices) -> tuple[float, float]:
    """LFW's protocol: each fold is tried at the others' threshold. Gives the mean threshold and accuracy."""
    results = []
    for fold in np.unique(folds):
        held = folds == fold
        threshold = best_threshold(similarities[~held], same[~held])
        results.append((threshold, accuracy(similarities[held], same[held], threshold)))
    threshold, mean_accuracy = np.mean(results, axis=0)
    return float(threshold), float(mean_accuracy)


def cross_person_similarities(embeddings: Embeddings, people: Indices) -> Similarities:
    """The cosine of every pair of faces of different people, once."""
    order = np.argsort(people, kind="stable")
    embeddings, people = embeddings[order], people[order]
    blocks = [
        (embeddings[start : start + 512] @ embeddings[start:].T)[
            people[start : start + 512, None] < people[start:]
        ]
        for start in range(0, len(people), 512)
    ]
    return np.concatenate(blocks)


def false_accept_threshold(impostors: Similarities, rate: float) -> float | None:
    """The lowest threshold that accepts at most `rate` of these pairs, or None if they are too few."""
    allowed = int(rate * len(impostors) + 1e-9)
    if allowed < MIN_FALSE_ACCEPTS:
        return None
    first_refused = np.partition(impostors, -allowed - 1)[-allowed - 1]
    return float(np.nextafter(first_refused, np.inf, dtype=impostors.dtype))
