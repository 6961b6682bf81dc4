"""Search in a gallery that holds one photo a person."""

from typing import NamedTuple

import numpy as np

from camojax.metrics.rates import Similarities
from camojax.types import Embeddings, Indices

SCORES_AT_ONCE = 2**23


class Hits(NamedTuple):
    rank: Indices  # of the probe's own person, from 1
    own: Similarities  # with that person's photo; minus infinity if there is none
    other: Similarities  # with the closest photo of anybody else


def search_gallery(probes: Embeddings, people: Indices, gallery: Embeddings, enrolled: Indices) -> Hits:
    """Ties and NaN go to the recogniser: neither counts as protection."""
    parts = []
    rows = max(SCORES_AT_ONCE // len(gallery), 1)
    for start in range(0, len(probes), rows):
        scores = probes[start : start + rows] @ gallery.T
        mine = people[start : start + rows, None] == enrolled
        own = scores.max(axis=1, where=mine, initial=-np.inf)
        other = scores.max(axis=1, where=~mine, initial=-np.inf)
        parts.append((1 + (scores > own[:, None]).sum(axis=1), own, other))
    return Hits(*map(np.concatenate, zip(*parts, strict=True)))
