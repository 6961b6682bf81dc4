"""Time to quality: the paper's method, then each of our changes to it in turn."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from camojax.benchmark.equal_work import EqualWork
from camojax.benchmark.race import Race, Snapshot, in_turn
from camojax.benchmark.timing import Spread, spread
from camojax.console import progress
from camojax.patterns.bands import Bands
from camojax.runtime.task import Task
from camojax.types import Json

FEW_RESTARTS = 8
MOST_ATTEMPTS = 8  # of the search with few restarts, which makes the evaluations of one with many


@dataclass(frozen=True)
class Stage:
    """What one search spent to reach the goal, over the seeds."""

    never: int  # seeds that did not reach it
    evaluations: Spread
    searching: Spread  # seconds
    cold: Spread  # the same with the start, from an empty compile cache
    warm: Spread
    estimated: bool = False  # from its evaluations and its rate, without running it
    ratios: dict[str, float | None] = field(
        default_factory=dict
    )  # the baseline's time over this, cold and warm


@dataclass(frozen=True)
class TimeToQuality:
    """The race on one model. The ratios are those of our search, and need PyTorch."""

    model: str
    goal: float
    seeds: int
    learning_rate: float  # of the paper's method
    stages: dict[str, Stage]
    ratio: float | None = None
    warm_ratio: float | None = None


def measure_time_to_quality(
    race: Race, seeds: int, learning_rate: float, flags: Json, work: EqualWork, run_baseline: bool
) -> TimeToQuality:
    """`work` is what equal work measured on the same model. `flags` are for our search alone."""

    def from_uniform_starts(seed: int) -> Task:
        task = race.task(seed=seed, slants="any")
        (population,) = task.populations
        return replace(task, populations=[replace(population, space=Bands(uniform_init=True))])

    def few(seed: int) -> Iterator[Task]:
        first = seed * MOST_ATTEMPTS
        return (
            race.task(**flags | {"restarts": FEW_RESTARTS, "seed": first + n}) for n in range(MOST_ATTEMPTS)
        )

    entrants = {
        "faster_steps": lambda seed: race.paper_tasks(seed, learning_rate),
        "halving": lambda seed: [from_uniform_starts(seed)],
        "narrow_starts": lambda seed: [race.task(**flags, seed=seed)],
        "few_restarts": few,
    }
    stages = {
        name: _stage(race, name, [map(race.snapshots, tasks(seed)) for seed in range(seeds)], work.compile)
        for name, tasks in entrants.items()
    }
    result = TimeToQuality(race.models[0].name, race.goal, seeds, learning_rate, stages)
    if not (work.plain and work.plain.median):
        return result
    if run_baseline:
        searches = [_in_torch(race.paper_tasks(seed, learning_rate)) for seed in range(seeds)]
        baseline = _stage(race, "baseline", searches, {"cold": 0.0, "warm": 0.0})
    else:
        counted = stages["faster_steps"]
        times = spread([(count or math.inf) / work.plain.median for count in counted.evaluations.each])
        baseline = replace(counted, searching=times, cold=times, warm=times, estimated=True)
    stages = {"baseline": baseline} | stages
    for name, stage in stages.items():
        pairs = {"cold": (baseline.cold, stage.cold), "warm": (baseline.warm, stage.warm)}
        ratios = {cache: a.median and b.median and a.median / b.median for cache, (a, b) in pairs.items()}
        stages[name] = replace(stage, ratios=ratios)
    ours = stages["narrow_starts"].ratios
    return replace(result, stages=stages, ratio=ours["cold"], warm_ratio=ours["warm"])


def _stage(
    race: Race, name: str, seeds: list[Iterator[Iterable[Snapshot]]], start: dict[str, float]
) -> Stage:
    arrivals = []
    with progress(f"Time to quality, {name.replace('_', ' ')}", len(seeds)) as advance:
        for searches in seeds:
            arrivals.append(race.first_at_goal(in_turn(searches)))
            advance(1)
    times = [snapshot.seconds if snapshot else math.inf for snapshot in arrivals]
    evaluations = spread([snapshot.evaluations if snapshot else math.inf for snapshot in arrivals])
    cold, warm = (spread([start[cache] + time for time in times]) for cache in ("cold", "warm"))
    return Stage(arrivals.count(None), evaluations, spread(times), cold, warm)


def _in_torch(tasks: Iterable[Task]) -> Iterator[Iterable[Snapshot]]:
    from camojax.benchmark.baseline.forms import Form
    from camojax.benchmark.baseline.search import Baseline

    return (Baseline(task, Form()).snapshots() for task in tasks)
