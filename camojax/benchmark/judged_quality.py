"""Time to judged quality: how soon each search is as good, under the judge, as the paper's method gets."""

import itertools
import json
import math
import statistics
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import NamedTuple, TypeAlias

import numpy as np

from camojax.benchmark.engine import Engine, time_starts
from camojax.benchmark.equal_work import plain_and_our_rates
from camojax.benchmark.race import Race, Snapshot, doubling
from camojax.benchmark.timing import Spread, spread
from camojax.benchmark.without_gradients import by_cma_es
from camojax.console import note
from camojax.files.hashing import hash_values
from camojax.files.store import open_store
from camojax.patterns.bands import Bands
from camojax.patterns.families import PAPER_FAMILIES
from camojax.patterns.overlay import Overlay
from camojax.program_cache import code_key
from camojax.runtime.schedule import SCHEDULES
from camojax.runtime.task import Task
from camojax.types import Json

Record: TypeAlias = tuple[
    list[tuple[str, Snapshot]], float
]  # what was spent on each model, and the best rate

CLOSE = 0.03  # a rate this near to the baseline's level counts as reaching it
PATIENCE, LEAST_GAIN = 16, 0.01  # the baseline stops when so many restarts in a row have gained less
# Each adds one change to the one before. "painter" is the default search.
ENTRANTS: dict[str, Json] = {
    "halving": {"realism": "flat"},
    "painter": {"realism": "camera"},
    "space": {"realism": "camera", "families": "regions"},
}


class Point(NamedTuple):
    """The judged rate of the pattern that a search held, and what it had cost."""

    seconds: float  # with a warm start
    evaluations: int
    rate: float


@dataclass(frozen=True)
class Entrant:
    """One kind of search, over the seeds."""

    curves: list[list[Point]]
    best: Spread  # the rate at the end of each
    evaluations: Spread  # to come close to the level, as are the seconds
    warm: Spread
    cold: Spread
    ratio: float | None = None  # the baseline's seconds over these, warm
    cold_ratio: float | None = None
    estimated: bool = False  # from its evaluations and its rate


@dataclass(frozen=True)
class JudgedQuality:
    """The race on all the models. The ratios are those of the default search, and need PyTorch."""

    level: float  # the median of the baseline's best rates
    learning_rate: float  # of the paper's method
    restarts: list[int]  # that it took for each seed
    stages: dict[str, Entrant]
    ratio: float | None
    cold_ratio: float | None


def measure_judged_quality(
    race: Race,
    seeds: int,
    learning_rate: float,
    flags: Json,
    precision: str,
    run_baseline: bool,
    patience: int,
) -> JudgedQuality:
    """`race` has every model, and the judge. `flags` are for our searches alone."""
    speeds = {
        model.name: plain_and_our_rates(Engine(task, race.devices, race.in_bfloat16))
        for model in race.models
        for task in [race.alone(model.name).task(focus=0)]
    }
    plain = {name: each["plain"] for name, each in speeds.items() if "plain" in each}
    has_baseline = len(plain) == len(speeds)
    order = sorted(speeds, key=lambda name: -speeds[name]["plain" if has_baseline else "ours"])
    runs = [
        _paper(race, order, seed, learning_rate, run_baseline and has_baseline, patience)
        for seed in range(seeds)
    ]
    level = statistics.median(min(restart.rate for restart in run) for run in runs)
    goal, stages = level + CLOSE, {}
    records = [list(_records(race, run, goal)) for run in runs]

    for name, changes in ENTRANTS.items():
        options = {key: value for key, value in flags.items() if key != "slants" or name != "space"}
        began = time.perf_counter()
        tasks = [race.task(**options | changes, seed=seed) for seed in range(seeds)]
        wrapping = (time.perf_counter() - began) / seeds
        _, starts = time_starts(tasks[0], race.devices.chunk, precision)
        starts = {cache: start + wrapping for cache, start in starts.items()}
        note(f"Judging our search: {name}.")
        curves = [_curve(race, race.snapshots(task, thinned=True), starts["warm"]) for task in tasks]
        stages[name] = _entrant(curves, goal, starts["cold"] - starts["warm"])
        if name == "halving":
            ours = {model: each["ours"] for model, each in speeds.items()}
            curves = [_timed(each, ours, starts["warm"]) for each in records]
            stages = {"faster_steps": _entrant(curves, goal, starts["cold"] - starts["warm"], True)} | stages
    if find_spec("evosax"):
        curve = _curve(race, by_cma_es(race, tasks[0]), starts["warm"])
        stages["cma_es"] = _entrant([curve], goal, starts["cold"] - starts["warm"])
    if has_baseline:
        curves = [_timed(each, None if run_baseline else plain, 0) for each in records]
        stages = {"baseline": _entrant(curves, goal, 0, not run_baseline)} | stages
        theirs = stages["baseline"].warm.median or math.nan
        for name, each in stages.items():
            warm, cold = (times.median and theirs / times.median for times in (each.warm, each.cold))
            stages[name] = replace(each, ratio=warm, cold_ratio=cold)
    default = stages["painter"]
    return JudgedQuality(
        level, learning_rate, list(map(len, runs)), stages, default.ratio, default.cold_ratio
    )


class _Restart(NamedTuple):
    model: str
    snapshots: list[Snapshot]
    rate: float  # of the last; from fewer pairs where it is clearly no record


def _paper(
    race: Race, order: Sequence[str], seed: int, learning_rate: float, in_torch: bool, patience: int
) -> list[_Restart]:
    """Every model and family in turn, the fastest model first, until the best rate stops falling."""
    turn, done = list(itertools.product(PAPER_FAMILIES[::-1], order)), list[_Restart]()
    most = SCHEDULES["paper"].rounds[0].restarts * len(turn)
    for number, (family, model) in zip(range(most), itertools.cycle(turn)):
        alone = race.alone(model)
        task = alone.paper_task(family, seed * most + number, learning_rate)
        snapshots = _in_torch(task) if in_torch else _counted(alone, task)
        rates = [restart.rate for restart in done]
        rates.append(race.rate_unless_above(snapshots[-1].pattern, min(rates, default=1)))
        done.append(_Restart(model, snapshots, rates[-1]))
        note(f"The paper's method, seed {seed}: {family} on {model} leave {rates[-1]:.2f}.")
        if min(rates[: -max(patience, len(turn))], default=math.inf) < min(rates) + LEAST_GAIN:
            break
    return done


def _counted(race: Race, task: Task) -> list[Snapshot]:
    """A restart on our engine. The count takes long, so its patterns are kept in the cache."""
    (model,), space = race.models, task.populations[0].space
    inputs = model.recogniser.cache_key, race.split.description["hash"], task.schedule, task.opacity
    key = hash_values(*inputs, task.seed, space.label, task.masks, code_key(), model.name in race.in_bfloat16)
    with open_store("benchmarks", "paper") as store:
        if key not in store:
            snapshots = race.snapshots(task, thinned=True)
            store.put(
                {key: json.dumps([(s.evaluations, space.to_json(s.pattern.params)) for s in snapshots])}
            )
        stored = json.loads(store.get(key))
    return [
        Snapshot(0, count, Overlay(*Bands.from_json(data, None), task.opacity, True))
        for count, data in stored
    ]


def _in_torch(task: Task) -> list[Snapshot]:
    from camojax.benchmark.baseline.forms import Form
    from camojax.benchmark.baseline.search import Baseline

    return list(doubling(Baseline(task, Form()).snapshots()))


def _records(race: Race, run: Sequence[_Restart], goal: float) -> Iterator[Record]:
    """One for each restart, and one for the first iterate that reaches the goal."""
    spent, best = list[tuple[str, Snapshot]](), math.inf
    for model, (*earlier, last), rate in run:
        if rate <= goal < best:
            for snapshot in earlier:
                if (early := race.rate_unless_above(snapshot.pattern, goal)) <= goal:
                    yield [*spent, (model, snapshot)], early
                    break
        spent, best = [*spent, (model, last)], min(best, rate)
        yield spent, best


def _timed(records: Iterable[Record], speeds: Mapping[str, float] | None, start: float) -> list[Point]:
    """At so many evaluations a second on each model, or else by the snapshots' own clocks."""
    return [
        Point(
            start
            + sum(each.evaluations / speeds[model] if speeds else each.seconds for model, each in spent),
            sum(each.evaluations for _, each in spent),
            rate,
        )
        for spent, rate in records
    ]


def _curve(race: Race, snapshots: Iterable[Snapshot], start: float) -> list[Point]:
    return [Point(start + each.seconds, each.evaluations, race.rate(each.pattern)) for each in snapshots]


def _entrant(curves: list[list[Point]], goal: float, compiling: float, estimated: bool = False) -> Entrant:
    never = Point(math.inf, math.inf, 1)  # type: ignore[arg-type]
    times, counts, _ = np.transpose([next((p for p in curve if p.rate <= goal), never) for curve in curves])
    best = spread([curve[-1].rate for curve in curves])
    evaluations, warm, cold = (spread(each.tolist()) for each in (counts, times, times + compiling))
    return Entrant(curves, best, evaluations, warm, cold, estimated=estimated)
