"""Checks of the judge: against the paper's study of painted people, and against its own assumptions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from camojax.calibration.models import CalibratedModel
from camojax.console import note
from camojax.faces.collection import Pairs
from camojax.metrics.rates import Rate
from camojax.patterns.storage import NamedPattern
from camojax.scoring.flat import FlatScorer
from camojax.scoring.judge import Judge
from camojax.scoring.scenes import Paintable

PAPER_FLAT, PAPER_REAL = 0.292, 0.762  # its best pattern's mean rates, on the models that it was searched on
_CLOSE_ENOUGH, _MOST_TRIES = 0.02, 8


@dataclass(frozen=True)
class Comparison:
    """One pattern, at the opacity where its flat rate is nearest to the paper's. Rates are by model."""

    pattern: str
    paper_mask: bool  # whether the flat paint went right up to the eyes
    opacity: float
    flat: dict[str, Rate]
    judged: dict[str, Rate]
    random: dict[str, Rate]  # judged, at the same opacity
    determined: dict[str, Rate]


@dataclass(frozen=True)
class Sensitivity:
    """The judge's rates, by model, with one assumption held at each end of its range."""

    assumption: str
    at_low: dict[str, Rate]
    at_high: dict[str, Rate]


def mean_rate(rates: dict[str, Rate]) -> float:
    """The mean over models, as the paper gives it."""
    return float(np.mean([rate["rate"] for rate in rates.values()]))


def compare_with_paper(
    judge: Judge, models: Sequence[CalibratedModel], pairs: Pairs, named: NamedPattern, paper_mask: bool
) -> Comparison:
    """Bisects the opacity for the paper's flat rate, then judges the pattern and random ones there."""
    low, high = 0.0, 1.0
    overlay, tried = replace(named.overlay, paper_mask=paper_mask), []
    for _ in range(_MOST_TRIES):
        flat = FlatScorer(judge.faces).score(models, pairs, [overlay]).rates()
        tried.append((abs(mean_rate(flat) - PAPER_FLAT), overlay, flat))
        if tried[-1][0] <= _CLOSE_ENOUGH:
            break
        low, high = (overlay.opacity, high) if mean_rate(flat) > PAPER_FLAT else (low, overlay.opacity)
        overlay = replace(overlay, opacity=round((low + high) / 2, 3))
    _, overlay, flat = min(tried, key=lambda attempt: attempt[0])
    drawn = named.space.controls("random", np.random.default_rng([judge.seed, 1004]), len(pairs.first))
    scores = judge.score(models, pairs, [overlay, [replace(overlay, params=p) for p in drawn]])
    determined = judge.score(models, pairs, [overlay], "determined").rates()
    return Comparison(
        named.name, paper_mask, overlay.opacity, flat, scores.rates(0), scores.rates(1), determined
    )


def measure_sensitivity(
    judge: Judge, models: Sequence[CalibratedModel], pairs: Pairs, overlay: Paintable
) -> list[Sensitivity]:
    """Moves one assumption at a time. Each photo keeps its draw of all the others."""
    found = []
    for name, assumption in judge.assumptions.items():
        note(f"Varying {name}")
        ends = ({name: assumption._replace(low=end, high=end)} for end in (assumption.low, assumption.high))
        judges = (judge.assuming({**judge.assumptions, **end}) for end in ends)
        found.append(Sensitivity(name, *(each.score(models, pairs, [overlay]).rates() for each in judges)))
    return found
