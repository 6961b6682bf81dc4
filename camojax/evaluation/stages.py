"""Whether simulation keeps the order of patterns: rank correlations between stages."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy  # it loads `stats`, which is slow, on first use

from camojax.errors import InputError
from camojax.evaluation.summary import Summary
from camojax.files.locations import user_path
from camojax.files.reading import read_json
from camojax.metrics.rates import Rate

FEWEST_PATTERNS = 3

Stage = Mapping[str, Mapping[str, float]]  # pattern -> model -> rate


@dataclass(frozen=True)
class Correlation:
    stages: list[str]
    patterns: int  # that both stages name
    correlation: float | None  # None with too few patterns, or with no order among them


def read_stage(folder: str | Path) -> Stage:
    """Reads the rates in the folder of a `study` or a `generate`."""
    path = user_path(folder) / "results.json"
    try:
        conditions = read_json(path)["conditions"]
        return {name: _plain(entry["rates"]) for name, entry in conditions.items()}
    except (AttributeError, InputError, KeyError, TypeError, ValueError):
        raise InputError(
            f"--stages {folder} is not the folder of a study or of generated photos: give one."
        ) from None


def simulated_stages(results: Summary) -> dict[str, Stage]:
    """Returns an evaluation's own stages: flat paint, and each operator under the judge."""
    kinds = next(iter(results.patterns.values())).rates
    return {
        kind: {name: _plain(each.rates[kind]) for name, each in results.patterns.items()} for kind in kinds
    }


def _plain(estimates: Mapping[str, Rate]) -> dict[str, float]:
    return {model: float(estimate["rate"]) for model, estimate in estimates.items()}


def rank_correlations(stages: Mapping[str, Stage]) -> list[Correlation]:
    """Returns Spearman's correlation, for each two stages, of mean rates over their shared models."""
    by_name = {
        stage: {name.casefold(): row for name, row in rates.items() if row} for stage, rates in stages.items()
    }
    found = []
    for (first, left), (second, right) in itertools.combinations(by_name.items(), 2):
        shared = {
            name: models
            for name in left
            if (models := sorted(left[name].keys() & right.get(name, {}).keys()))
        }
        means = [
            [np.mean([side[name][m] for m in models]) for name, models in shared.items()]
            for side in (left, right)
        ]
        ordered = len(shared) >= FEWEST_PATTERNS and all(np.ptp(side) > 0 for side in means)
        correlation = float(scipy.stats.spearmanr(*means).statistic) if ordered else None
        found.append(Correlation([first, second], len(shared), correlation))
    return found
