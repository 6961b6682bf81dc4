"""Searches a gallery that holds one photo of each person."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from camojax.metrics.rates import Similarities
from camojax.types import Embeddings, Indices

SCORES_AT_ONCE = 2**23


class Hits(NamedTuple):
    rank: Indices  # of the probe's own person, from 1
    own: Similarities  # with that person's photo; minus infinity if there is none
    other: Similarities  # with the closest photo of anybody else


def search_gallery(probes: Embeddings, people: Indices, gallery: Embeddings, enrolled: Indices) -> Hits:
    """Ranks each probe's own person. Ties and NaN go to the recogniser, so neither counts as protection."""
    parts = []
    rows = max(SCORES_AT_ONCE // len(gallery), 1)
    for start in range(0, len(probes), rows):
        scores = probes[start : start + rows] @ gallery.T
        mine = people[start : start + rows, None] == enrolled
        own = scores.max(axis=1, where=mine, initial=-np.inf)
        other = scores.max(axis=1, where=~mine, initial=-np.inf)
        parts.append((1 + (scores > own[:, None]).sum(axis=1), own, other))
    return Hits(*map(np.concatenate, zip(*parts, strict=True)))


def mean_embeddings(embeddings: Embeddings, people: Indices) -> Embeddings:
    """Averages each person's embeddings. The product of such a mean with a face is their mean cosine."""
    sums = np.zeros((people.max() + 1, embeddings.shape[1]), np.float32)
    np.add.at(sums, people, embeddings)
    return sums / np.bincount(people)[:, None].astype(np.float32)


def similar_pairs(embeddings: Embeddings, level: float) -> Int[np.ndarray, "pairs 2"]:
    """Finds every two rows whose product reaches `level`, the earlier one first."""
    rows = max(SCORES_AT_ONCE // len(embeddings), 1)
    blocks = [
        np.argwhere(np.triu(embeddings[start : start + rows] @ embeddings[start:].T >= level, 1)) + start
        for start in range(0, len(embeddings), rows)
    ]
    return np.concatenate(blocks)
