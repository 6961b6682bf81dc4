"""Rates over several searches, and paired differences, from outcomes that are already scored."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from camojax.evaluation.summary import FORMAT, PatternResults, Sentences
from camojax.metrics.rates import Rate, estimate_difference
from camojax.patterns.storage import SEED_FOLDER
from camojax.types import Json


class Scored(NamedTuple):
    """One pattern's results, and the person in each of its test pairs."""

    pattern: PatternResults
    people: Sequence[int]


@dataclass(frozen=True)
class MeanRate:
    """A rate over several seeds, on one model or as the mean of several."""

    mean: float
    std: float | None  # the sample standard deviation, which one seed does not give
    each: list[float]  # by seed
    less: dict[str, Rate] = field(default_factory=dict)  # the paired difference from each earlier family


@dataclass(frozen=True)
class FamilyResults:
    """One family's rates. They are by stage, with the one that gives the verdict first."""

    gradient_evaluations: int  # of one seed's search
    rates: dict[str, dict[str, MeanRate]]  # then by model
    means: dict[str, dict[str, MeanRate]]  # then by "searched" or "held_out"


@dataclass(frozen=True)
class Comparison(Sentences):
    """The content of families.json."""

    seeds: list[int]
    opacity: float
    models: dict[str, list[str]]  # by "searched" or "held_out"
    families: dict[str, FamilyResults]
    format: int = FORMAT


def paired_difference(
    these: Sequence[Scored], those: Sequence[Scored], stage: str, models: Sequence[str]
) -> Rate:
    """The rate of `these` less that of `those`, seed for seed, on the pairs that both were scored on."""
    first, second = (
        np.array([*"".join(run.pattern.outcomes[stage][model] for run in runs for model in models)])
        for runs in (these, those)
    )
    people = np.concatenate([run.people for run in these for _ in models])
    both = (first != "-") & (second != "-")
    return estimate_difference(first[both] == "1", second[both] == "1", people[both])


def mean_rate(
    runs: Sequence[Scored], stage: str, models: Sequence[str], others: Mapping[str, Sequence[Scored]]
) -> MeanRate:
    """Averages the runs' rates over these models, and compares them with each of `others`."""
    each = [statistics.fmean(run.pattern.rates[stage][model]["rate"] for model in models) for run in runs]
    less = {name: paired_difference(runs, theirs, stage, models) for name, theirs in others.items()}
    return MeanRate(statistics.fmean(each), statistics.stdev(each) if each[1:] else None, each, less)


def compare_families(sweeps: Mapping[str, Sequence[Json]]) -> Comparison:
    """Compares the best patterns of finished sweeps, given as each family's results.json for each seed."""
    runs = {
        family: [
            Scored(PatternResults(**next(iter(r["patterns"].values()))), r["pair_people"]) for r in found
        ]
        for family, found in sweeps.items()
    }
    first, every = next(iter(sweeps.values())), [run.pattern for found in runs.values() for run in found]
    stages = [stage for stage in every[0].rates if all(stage in pattern.rates for pattern in every)]
    alone, seen = {model: [model] for model in first[0]["models"]}, every[0].seen
    roles = {"searched": seen} | ({"held_out": rest} if (rest := [m for m in alone if m not in seen]) else {})
    families: dict[str, FamilyResults] = {}
    for family, own in runs.items():
        earlier = {name: runs[name] for name in families}
        rates, means = (
            {s: {key: mean_rate(own, s, models, earlier) for key, models in sets.items()} for s in stages}
            for sets in (alone, roles)
        )
        families[family] = FamilyResults(sweeps[family][0]["gradient_evaluations"], rates, means)
    return Comparison([results["seed"] for results in first], first[0]["opacity"], roles, families)


def means_by_run(scored: Mapping[str, Scored]) -> dict[str, dict[str, dict[str, MeanRate]]]:
    """Averages the patterns that come from the seeds of one run. The result is by run, stage and model."""
    runs = defaultdict(list)
    for name, each in scored.items():
        if (path := PurePosixPath(name)).match(f"{SEED_FOLDER.format('*')}/best"):
            runs["/".join(path.parts[:-2]) or "all seeds"].append(each)
    return {
        name: {
            stage: {model: mean_rate(own, stage, [model], {}) for model in rates}
            for stage, rates in own[0].pattern.rates.items()
        }
        for name, own in runs.items()
    }
