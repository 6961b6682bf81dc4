"""Follows searches over time: how good a pattern each one holds, and how soon it reaches a goal."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from scipy import stats

from camojax.benchmark.engine import Engine, Snapshot, time_starts
from camojax.benchmark.flags import BenchmarkFlags
from camojax.benchmark.timing import Spread, spread
from camojax.calibration.models import CalibratedModel, spread_over
from camojax.faces.collection import Split
from camojax.patterns.overlay import Overlay
from camojax.runtime.task import Task
from camojax.scoring.ranking import RANKING_PAIRS
from camojax.scoring.scorer import Operator, Scorer
from camojax.sweep.config import SweepFlags
from camojax.sweep.tasks import make_task

DEADLINES = (10, 60, 600)  # seconds after which the rate that a search holds is reported
FIRST_LOOK = 128  # evaluations before a search's pattern is first judged
LEAST_GAIN = 0.01  # restarts stop when `--patience` of them in a row have gained less
HOPELESS = 1e-3  # the chance that a pattern at a bound is turned away on a part of the pairs

type Searches = Iterable[Iterable[Snapshot]]  # that run one after another
type Starts = dict[str, float]  # the seconds before a first step, with a "cold" and a "warm" cache


class Point(NamedTuple):
    """The rate of the pattern that a search held, and what it had cost by then."""

    seconds: float  # with a warm start
    evaluations: float
    rate: float


NEVER = Point(math.inf, math.inf, math.inf)


@dataclass(frozen=True)
class Stage:
    """What one method achieved, over the seeds."""

    curves: list[list[Point]]
    start: Starts
    rates_after: dict[str, dict[int, Spread]]  # by cache, then by deadline. Never means no pattern yet
    best: Spread  # the rate at the end of each curve
    determined: Spread | None  # the same with the determined operator; None on flat paint
    never: int  # how many seeds did not reach the goal
    evaluations: Spread  # to reach the goal, as are the next three
    searching: Spread  # seconds, without the start
    cold: Spread
    warm: Spread
    estimated: bool  # its seconds were worked out from its evaluations
    cold_ratio: float | None = None  # the baseline's median seconds to the goal, over this method's
    warm_ratio: float | None = None


class Runs(NamedTuple):
    """One method's curve for each seed."""

    curves: list[list[Point]]
    start: Starts
    estimated: bool = False
    determined: Spread | None = None  # the rate of each seed's last pattern

    def summarise(self, goal: float) -> Stage:
        """Reads the time to the goal, and the rate at each deadline, off the curves."""
        arrivals = [next((point for point in curve if point.rate <= goal), NEVER) for curve in self.curves]

        def held(seconds: float) -> Spread:
            so_far = ([NEVER, *(p for p in curve if p.seconds <= seconds)] for curve in self.curves)
            return spread([points[-1].rate for points in so_far])

        delays = {cache: start - self.start["warm"] for cache, start in self.start.items()}
        return Stage(
            self.curves,
            self.start,
            {cache: {each: held(each - delay) for each in DEADLINES} for cache, delay in delays.items()},
            held(math.inf),
            self.determined,
            arrivals.count(NEVER),
            spread([point.evaluations for point in arrivals]),
            spread([point.seconds - self.start["warm"] for point in arrivals]),
            spread([point.seconds + delays["cold"] for point in arrivals]),
            spread([point.seconds for point in arrivals]),
            self.estimated,
        )


@dataclass(frozen=True)
class TimeToQuality:
    """Runs searches on some models, and scores their patterns on the validation people, off the clock."""

    models: Sequence[CalibratedModel]
    split: Split
    scorer: Scorer
    flags: BenchmarkFlags

    @property
    def seeds(self) -> range:
        """The seeds of each method. The judge is slow, so it gets fewer."""
        return range(self.flags.repeats if self.scorer.is_judge else self.flags.seeds)

    def task(self, search: SweepFlags, seed: int = 0) -> Task:
        """Returns the search that a sweep with these flags would run."""
        return make_task(replace(search, seed=seed).resolve(), self.models, self.split)

    def start(self, make: Callable[[], Task]) -> tuple[Engine, Starts]:
        """Times the start of a task, with the benchmark's chunk and precision."""
        return time_starts(make, self.flags.sweep.chunk, self.flags.sweep.precision)

    def run(self, tasks: Callable[[int], Iterable[Task]]) -> Runs:
        """Follows our engine through each seed's tasks."""
        engine, start = self.start(lambda: next(iter(tasks(0))))
        return self.follow(lambda seed: map(engine.snapshots, tasks(seed)), start)

    def follow(self, searches: Callable[[int], Searches], start: Starts, estimated: bool = False) -> Runs:
        """Follows each seed's searches: under the judge to their end, and on flat paint to `--goal`."""
        if not self.scorer.is_judge:
            return Runs([self._to_the_goal(searches(seed), start) for seed in self.seeds], start, estimated)
        curves, last = zip(*(self._to_the_end(searches(seed), start) for seed in self.seeds), strict=True)
        return Runs([*curves], start, estimated, spread([self.rate(p, operator="determined") for p in last]))

    def rate(self, pattern: Overlay, bound: float = 1, operator: Operator = "standard") -> float:
        """Returns the mean rate over the models. It stops at a few pairs if they show it above `bound`."""
        pairs = self.split.choose.matching
        finished = [replace(pattern, params=pattern.space.finalise(pattern.params))]
        total = min(len(pairs.first), RANKING_PAIRS[-1])
        for size in (*(size for size in (16, *RANKING_PAIRS) if size < total and bound < 1), total):
            rate = float(
                self.scorer.score(self.models, spread_over(pairs, size), finished, operator).matched.mean()
            )
            chance = stats.hypergeom.sf(round(rate * size) - 1, total, int(bound * total), size)
            if rate > bound and chance < HOPELESS:
                break
        return rate

    def _to_the_goal(self, searches: Searches, start: Starts) -> list[Point]:
        """Scores every step. The curve has only the first that reaches the goal, if any does."""
        point = Point(start["warm"], 0, 1)
        for snapshots in searches:
            before = point
            for snapshot in snapshots:
                point = _after(before, snapshot, self.rate(snapshot.pattern, self.flags.goal))
                if point.rate <= self.flags.goal:
                    return [point]
        return []

    def _to_the_end(self, searches: Searches, start: Starts) -> tuple[list[Point], Overlay]:
        """Keeps the best result until it stops falling, and returns it. A new best is scored on its way."""
        curve, results, before = list[Point](), list[float](), Point(start["warm"], 0, 1)
        patience = max(self.flags.patience, 2 * len(self.models))  # each model and family gets a restart
        for snapshots in searches:
            searched = before.seconds - start["warm"]
            deadlines = [each - seconds - searched for each in DEADLINES for seconds in start.values()]
            *earlier, last = thinned(snapshots, deadlines)
            results.append(self.rate(last.pattern, before.rate))
            if results[-1] <= before.rate:
                best = last.pattern
                for each in earlier:
                    curve.append(_after(before, each, min(before.rate, self.rate(each.pattern, before.rate))))
            curve.append(before := _after(before, last, min(results)))
            if min(results[:-patience], default=math.inf) < min(results) + LEAST_GAIN:
                break
        return curve, best


def thinned(snapshots: Iterable[Snapshot], deadlines: Sequence[float]) -> Iterator[Snapshot]:
    """Keeps those at which the evaluations have doubled, the last before each deadline, and the very last."""
    due, passed_over = FIRST_LOOK, None
    for snapshot in snapshots:
        if passed_over and any(passed_over.seconds <= each < snapshot.seconds for each in deadlines):
            yield passed_over
        passed_over = snapshot
        if snapshot.evaluations >= due:
            due, passed_over = 2 * snapshot.evaluations, None
            yield snapshot
    if passed_over:
        yield passed_over


def _after(before: Point, snapshot: Snapshot, rate: float) -> Point:
    return Point(before.seconds + snapshot.seconds, before.evaluations + snapshot.evaluations, rate)
