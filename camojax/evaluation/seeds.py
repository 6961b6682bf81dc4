"""The mean and spread of several searches that differ only in their seed."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from camojax.evaluation.summary import FORMAT, Headline, Sentences
from camojax.metrics.rates import Rate


@dataclass(frozen=True)
class SeedsResults(Sentences):
    """The content of seeds.json. Figures are by model, then by the kinds of a sweep's `rates`."""

    seeds: list[int]
    rates: dict[str, dict[str, float]]  # the means
    std: dict[str, dict[str, float]]  # the sample standard deviations
    each: dict[str, dict[str, list[float]]]  # in the order of `seeds`
    by_any: list[Rate] | None  # of an album's photos, those that at least one model recognises in each run
    format: int = FORMAT


def summarise_seeds(runs: Mapping[int, Headline]) -> SeedsResults:
    """Combines the best pattern's rates from two or more searches, given by seed."""
    # A run that an older release finished has fewer kinds of rate.
    fewest = min((run.estimates for run in runs.values()), key=lambda rows: sum(map(len, rows.values())))
    each = {
        model: {kind: [run.estimates[model][kind]["rate"] for run in runs.values()] for kind in row}
        for model, row in fewest.items()
    }
    means, stds = (
        {model: {kind: measure(values) for kind, values in row.items()} for model, row in each.items()}
        for measure in (statistics.fmean, statistics.stdev)
    )
    by_any = [run.by_any for run in runs.values() if run.by_any]
    return SeedsResults(list(runs), means, stds, each, by_any if len(by_any) == len(runs) else None)
