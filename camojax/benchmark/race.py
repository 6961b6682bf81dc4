"""When a search first holds a pattern that is good enough."""

import copy
import itertools
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
from scipy import stats

from camojax.calibration.models import CalibratedModel, spread_over
from camojax.devices import Devices
from camojax.faces.collection import Split
from camojax.patterns.families import PAPER_FAMILIES
from camojax.patterns.overlay import Overlay
from camojax.runtime.populations import (
    PopulationState,
    Reading,
    count_evaluations,
    init_populations,
    run_populations,
)
from camojax.runtime.schedule import SCHEDULES
from camojax.runtime.task import Task
from camojax.scoring.flat import FlatScorer
from camojax.scoring.judge import Judge
from camojax.scoring.ranking import RANKING_PAIRS
from camojax.sweep.config import SweepFlags
from camojax.sweep.tasks import make_task
from camojax.sweep.winners import finalists
from camojax.types import DEFAULT_OPACITY

GOAL = 0.40  # the share of the validation people's pairs that may still match
FIRST_LOOK = 128  # evaluations
HOPELESS = 1e-3  # the chance that a pattern at the goal is turned away on a part of the pairs


class Snapshot(NamedTuple):
    """What a search has cost so far, and the pattern that it would return."""

    seconds: float
    evaluations: int
    pattern: Any  # an `Overlay`


@dataclass(frozen=True)
class Race:
    """Models and faces. Patterns are scored on the validation people, off the clock: flat, or by a judge."""

    models: Sequence[CalibratedModel]
    split: Split
    devices: Devices
    in_bfloat16: Collection[str] = ()
    goal: float = GOAL
    opacity: float = DEFAULT_OPACITY
    judge: Judge | None = None

    def alone(self, name: str) -> "Race":
        """The race on one of the models."""
        return replace(self, models=[model for model in self.models if model.name == name])

    def task(self, **flags: Any) -> Task:
        """The search that a sweep with these flags would run."""
        return make_task(SweepFlags(opacity=self.opacity, **flags).resolve(), self.models, self.split)

    def rate(self, pattern: Overlay, most: int = RANKING_PAIRS[-1]) -> float:
        """The mean over the models."""
        scorer, pairs = (
            self.judge or FlatScorer(self.split.faces),
            spread_over(self.split.choose.matching, most),
        )
        return float(scorer.score(self.models, pairs, [pattern]).matched.mean())

    def rate_unless_above(self, pattern: Overlay, bound: float) -> float:
        """The rate on all the pairs, or on the first few if those show that it is above the bound."""
        total = min(len(self.split.choose.matching.first), RANKING_PAIRS[-1])
        for size in (size for size in (16, *RANKING_PAIRS) if size < total):
            rate = self.rate(pattern, size)
            unlikely = stats.hypergeom.sf(round(rate * size) - 1, total, int(bound * total), size) < HOPELESS
            if unlikely and rate > bound:
                return rate
        return self.rate(pattern)

    def first_at_goal(self, snapshots: Iterable[Snapshot]) -> Snapshot | None:
        """The first whose pattern leaves no more than the goal."""
        return next((s for s in snapshots if self.rate_unless_above(s.pattern, self.goal) <= self.goal), None)

    def snapshots(self, task: Task, thinned: bool = False) -> Iterator[Snapshot]:
        """Our search, step by step. Its clock stands still while it compiles, and while the caller looks.

        If `thinned`, they are only those that `doubling` keeps.
        """

        def each_step(states: list[PopulationState]) -> Iterator[Reading]:
            readings = run_populations(task, states, self.devices, self.in_bfloat16, reports=True, seconds=0)
            return (reading for reading in readings if reading.steps)

        short = tuple(stage._replace(steps=1) for stage in task.schedule.rounds)
        warm_up = replace(
            task,
            schedule=replace(task.schedule, rounds=short),
            optimiser=task.optimiser_for(task.populations[0].space),
        )
        list(
            run_populations(warm_up, init_populations(warm_up), self.devices, self.in_bfloat16, reports=True)
        )

        def steps() -> Iterator[Snapshot]:
            seconds, resumed, states = 0.0, time.perf_counter(), init_populations(task)
            for _ in each_step(states):
                jax.block_until_ready(jax.live_arrays())  # or queued work would run off the clock
                seconds += time.perf_counter() - resumed
                yield Snapshot(seconds, count_evaluations(task, states), copy.deepcopy(states))
                resumed = time.perf_counter()

        for step in doubling(steps()) if thinned else steps():
            for leader in finalists(task, step.pattern, 0, self.models, self.split, most=1):
                yield step._replace(pattern=leader.overlay)

    def paper_task(self, family: str, seed: int, learning_rate: float) -> Task:
        """One of the paper's unconstrained restarts."""
        flags = {"preset": "paper", "mode": "unconstrained", "restarts": 1}
        return self.task(**flags, families=family, learning_rate=learning_rate, seed=seed)

    def paper_tasks(self, seed: int, learning_rate: float) -> Iterator[Task]:
        """The paper's unconstrained restarts, one after another, its two families in turn."""
        restarts = SCHEDULES["paper"].rounds[0].restarts * len(PAPER_FAMILIES)
        for number, family in zip(range(restarts), itertools.cycle(PAPER_FAMILIES[::-1])):
            yield self.paper_task(family, seed * restarts + number, learning_rate)


def doubling(snapshots: Iterable[Snapshot]) -> Iterator[Snapshot]:
    """Those at which the evaluations have doubled, from `FIRST_LOOK` on, and the last."""
    due, passed_over = FIRST_LOOK, None
    for snapshot in snapshots:
        passed_over = snapshot
        if snapshot.evaluations >= due:
            due, passed_over = 2 * snapshot.evaluations, None
            yield snapshot
    if passed_over:
        yield passed_over


def in_turn(searches: Iterable[Iterable[Snapshot]]) -> Iterator[Snapshot]:
    """One search after another, on one clock."""
    seconds, evaluations = 0.0, 0
    for snapshots in searches:
        before, counted = seconds, evaluations
        for snapshot in snapshots:
            seconds, evaluations = before + snapshot.seconds, counted + snapshot.evaluations
            yield Snapshot(seconds, evaluations, snapshot.pattern)
