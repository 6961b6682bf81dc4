"""Recognition rates group by group, and the groups that a pattern protects clearly less."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from camojax.calibration.models import CalibratedModel
from camojax.evaluation.groups import Factor
from camojax.faces.collection import Pairs
from camojax.metrics.rates import Rate, estimate_rate, recognised


@dataclass(frozen=True)
class GroupRates:
    factor: str  # such as "skin tone"
    group: str
    rates: dict[str, Rate]  # by model
    others: dict[str, Rate]  # of all the other pairs; empty if there are none


class Disparity(NamedTuple):
    group: GroupRates
    model: str


def break_down(
    models: Sequence[CalibratedModel],
    pairs: Pairs,
    similarities: Float[np.ndarray, "models pairs"],
    factors: Sequence[Factor],
) -> list[GroupRates]:
    """Each model's rate in every group that has a pair."""
    people = models[0].faces.people[pairs.first]

    def rates(chosen: np.ndarray) -> dict[str, Rate]:
        rows = zip(models, similarities[:, chosen], strict=True) if chosen.any() else []
        return {
            model.name: estimate_rate(recognised(row, model.threshold), people[chosen]) for model, row in rows
        }

    return [
        GroupRates(factor.name, group, rates(inside), rates(~inside))
        for factor in factors
        for number, group in enumerate(factor.groups)
        if (inside := factor.members == number).any()
    ]


def clearly_worse(groups: Sequence[GroupRates]) -> list[Disparity]:
    """Groups whose interval lies wholly above that of the other pairs, each on its model with the widest gap.

    Intervals that do not overlap are a stricter test than one at 5 %, which suits the many comparisons.
    """
    found = []
    for group in groups:
        gaps = {
            model: own[0] - others[1]
            for model, rest in group.others.items()
            if (own := group.rates[model]["interval"]) and (others := rest["interval"])
        }
        if gaps and max(gaps.values()) > 0:
            found.append(Disparity(group, max(gaps, key=gaps.__getitem__)))
    return found
