"""The choice between finished patterns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from camojax.calibration.models import CalibratedModel, spread_over
from camojax.faces.collection import Pairs
from camojax.patterns.overlay import Overlay
from camojax.scoring.scorer import Scorer
from camojax.search.halving import successive_halving
from camojax.types import Indices

RANKING_PAIRS = (32, 64, 128, 300)  # pairs in each of three rounds of halving, and then without halving


class Ranking(NamedTuple):
    """Patterns in order of merit."""

    order: Indices  # best first
    rates: Float[np.ndarray, "patterns models"]
    pairs: Indices  # how many pairs each pattern's rates rest on


def rank_patterns(
    scorer: Scorer,
    models: Sequence[CalibratedModel],
    pairs: Pairs,
    overlays: Sequence[Overlay],
    halving: bool = False,
) -> Ranking:
    """Orders patterns by their mean determined rate over the models, then by their mean similarity.

    With `halving`, each round drops the worse half and any clear loser.
    """
    pairs = spread_over(pairs.matching, RANKING_PAIRS[-1])
    rates, used = np.zeros((len(overlays), len(models))), np.zeros(len(overlays), int)

    def play(running: Indices, size: int) -> tuple[list[np.ndarray], int]:
        scores = scorer.score(models, pairs.take(slice(size)), [overlays[i] for i in running], "determined")
        outcomes, tables = scores.matched, scores.similarities
        rates[running], used[running] = outcomes.mean(axis=2).T, tables.shape[2]
        counts = outcomes.sum(axis=(0, 2))
        behind = outcomes.mean(axis=0) - outcomes.mean(axis=0)[counts.argmin()]
        close = behind.mean(axis=1) <= 2.5 * behind.std(axis=1) / np.sqrt(tables.shape[2])
        # Two close rivals both go on; and whoever is ahead of a survivor survives too.
        keep = min(int((counts <= counts[close].max()).sum()), max(2, len(running) // 2))
        return [counts, tables.mean(axis=(0, 2))], keep

    sizes = RANKING_PAIRS[:-1] if halving else RANKING_PAIRS[-1:]
    # The judge's tries are slow, and several models give each pair several outcomes.
    share = 2 if scorer.is_judge and models[1:] else 1
    order, _ = successive_halving(len(overlays), [size // share for size in sizes], play)
    return Ranking(order, rates, used)
