"""Runs a task's restarts: rounds of steps, after each of which only the best go on.

Within a round the restarts' state stays on the devices, and each step donates it to the next. The host queues
about a second of work, and then reads the results of the second before, so the devices do not wait for it.
"""

import operator
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from camojax.devices import SAME, Devices, Program
from camojax.files.fingerprints import keys_to_bits
from camojax.patterns.space import Space, take
from camojax.runtime import hosts
from camojax.runtime.gradients import WORKSPACE, Gradients, Position, Workspace, means, next_step
from camojax.runtime.task import Population, Task
from camojax.search.algorithm import SearchState, init_from, update
from camojax.search.halving import successive_halving
from camojax.search.objective import Objective, Scores
from camojax.search.paper import Best, keep_best, project_colours
from camojax.types import Indices, Params

READING_SECONDS = 1.0
MOST_GROWTH = 4  # of the work between two readings, since one timing may mislead


class PopulationState(NamedTuple):
    """The host's copy of all that a population has done. Its arrays are updated in place."""

    search: SearchState  # with a row for each restart, as all but `done` have
    best: Best | None  # kept under the paper's method alone
    dead: Int[np.ndarray, " restarts"]  # steps whose gradient was zero or not finite
    losses: Float[np.ndarray, "restarts steps"]  # NaN where no step was taken
    rates: Float[np.ndarray, "restarts steps"]
    done: Int[np.ndarray, ""]  # steps of the schedule

    @property
    def found(self) -> Params:
        """Each restart's result: its best iterate under the paper's method, and otherwise its last."""
        return (self.best or self.search).params

    @property
    def latest_losses(self) -> Float[np.ndarray, " restarts"]:
        """Each restart's loss at its last step."""
        return self.losses[np.arange(len(self.losses)), self.search.step - 1]


class StepReport(NamedTuple):
    """What `on_step` is told about each step. Reports arrive in order, in a group about once a second."""

    step: int  # from 1, over all the populations
    losses: Float[np.ndarray, " restarts"]  # a restart that has stopped keeps its last
    running: Indices  # the restarts that took this step
    params: Params  # with a row for each restart
    population: int  # which group of restarts took it, from 0


class Reading(NamedTuple):
    """What the devices have done since the host last looked."""

    evaluations: int
    steps: list[StepReport]  # empty unless reports were asked for


def init_populations(task: Task) -> list[PopulationState]:
    """Returns the state before the first step."""
    states = []
    for population, starts in zip(task.populations, task.starts, strict=True):
        search = _init_each(starts, task.optimiser_for(population.space))
        count = task.schedule.rounds[0].restarts
        never, unscored = np.zeros(count, np.int32), np.full(count, np.inf, np.float32)
        best = Best(starts, unscored, unscored, never) if task.schedule.method == "paper" else None
        blank = np.full((count, task.schedule.steps), np.nan, np.float32)
        state = PopulationState(search, best, never, blank, blank, np.zeros((), np.int32))
        states.append(jax.tree.map(np.copy, state))
    return states


def run_populations(
    task: Task,
    states: list[PopulationState],
    devices: Devices,
    in_bfloat16: Collection[str] = (),
    reports: bool = False,
    seconds: float = READING_SECONDS,
) -> Iterator[Reading]:
    """Carries `states` to the end. At each yield they are whole, and can be saved or left.

    Args:
        in_bfloat16: The names of the models that are searched in that precision.
        reports: Whether readings hold a `StepReport` for each step.
        seconds: About how long the devices work between two readings. At 0, every step is read.
    """
    for number, (population, state) in enumerate(zip(task.populations, states, strict=True)):
        if state.done < task.schedule.steps:
            gradients = Gradients(task, population, devices, in_bfloat16)
            yield from Runner(task, number, state, gradients, reports, seconds).run()


@dataclass
class _Queued:
    """Work that the devices were given, and the arrays in which its results will appear."""

    evaluations: int = 0
    steps: list[tuple[Float[Array, "restarts 3"], Params]] = field(default_factory=list)
    state: Any = None  # after the last of those steps


@dataclass
class Runner:
    """Takes the steps of one population."""

    task: Task
    number: int  # the population's place in the task
    state: PopulationState
    gradients: Gradients
    reports: bool = False
    seconds: float = READING_SECONDS
    chunks: int = 1  # that are queued between two readings

    @property
    def population(self) -> Population:
        """The models and the space."""
        return self.task.populations[self.number]

    def run(self) -> Iterator[Reading]:
        """Runs what is left of every round."""
        schedule, state = self.task.schedule, self.state
        for stage, steps in zip(schedule.rounds, schedule.spans, strict=True):
            rows = np.sort(standings(self.task, state, steps.start)[: stage.restarts])
            while state.done < steps.stop:
                stale = state.best.stale[rows] if state.best else np.zeros(len(rows), int)
                if not (running := stale < schedule.patience).any():
                    break
                # No restart can run out of patience sooner than this, so the devices need not check.
                safe = schedule.patience - stale[running].max() if state.best else len(steps)
                stop = min(int(state.done + safe), steps.stop)
                ordered = rows[np.argsort(~running, kind="stable")]
                yield from self._run_until(stop, ordered, int(running.sum()), stage.faces)
        state.done[...] = schedule.steps

    def _run_until(self, stop: int, rows: Indices, running: int, faces: int) -> Iterator[Reading]:
        """Steps the first `running` of the rows. The others only keep the programs' shapes as they were."""
        schedule, gradients, devices = self.task.schedule, self.gradients, self.gradients.devices
        space, first = self.population.space, int(self.state.done)
        program = Program(_step, (SAME, WORKSPACE), (SAME, WORKSPACE, SAME), donated=(0, 1))
        take_step = devices.program(
            program, gradients.objective, space, self.task.optimiser_for(space), self.reports
        )
        state = devices.put(take(self.state[:2], rows))
        position = Position(running, faces, schedule.samples_before[first], 0)
        workspace = gradients.start(state[0].params, position)
        chunks, queued, earlier, count = gradients.chunks(running * faces), _Queued(), None, 0
        read_at = time.monotonic()
        for step in range(first, stop):
            models = schedule.models_at(step, len(self.population.models))
            for chunk, samples in enumerate(np.diff(np.linspace(0, running * faces, chunks + 1, dtype=int))):
                workspace = gradients.accumulate(workspace, models)
                queued.evaluations, count = queued.evaluations + int(samples) * len(models), count + 1
                if ends_step := chunk + 1 == chunks:
                    state, workspace, results = take_step(state, workspace)
                    queued.steps.append(results)
                if count >= self.chunks or (ends_step and step + 1 == stop):
                    queued.state = _local_copy((state, workspace.position))
                    if earlier:
                        yield self._read(earlier, rows[:running])
                        self._pace(count, time.monotonic() - read_at)
                    queued, earlier, count, read_at = _Queued(), queued, 0, time.monotonic()
        if earlier:
            yield self._read(earlier, rows[:running])

    def _pace(self, chunks: int, seconds: float) -> None:
        """Sets how much is queued between readings. All processes must queue the same."""
        wanted = int(np.clip(chunks * self.seconds / max(seconds, 1e-6), 1, MOST_GROWTH * self.chunks))
        self.chunks = min(hosts.gather(wanted))

    def _read(self, queued: _Queued, rows: Indices) -> Reading:
        """Waits for queued work, and brings the host's copy up to it."""
        state, schedule, reports = self.state, self.task.schedule, list[StepReport]()
        steps = jax.tree.map(lambda x: x.addressable_data(0), queued.steps)
        steps, (moved, _) = jax.device_get((steps, queued.state))
        for results, params in take(steps, slice(len(rows))):
            state.losses[rows, state.done], state.rates[rows, state.done], dead = results.T
            state.dead[rows] += dead > 0
            state.search.step[rows] += 1
            state.done[...] += 1
            if self.reports:
                _assign(state.search.params, rows, params)
                params = jax.tree.map(np.copy, state.search.params)
                step = self.number * schedule.steps + int(state.done)
                reports.append(StepReport(step, state.latest_losses, rows, params, self.number))
        _assign(state[:2], rows, take(moved, slice(len(rows))))
        for stage, span in zip(schedule.rounds[1:], schedule.spans[1:], strict=True):
            if steps and state.done == span.start:
                for row in standings(self.task, state, span.start)[: stage.restarts]:
                    tidied = self.population.space.between_rounds(take(state.search.params, row))
                    _assign(state.search.params, row, tidied)
        return Reading(queued.evaluations, reports)


def standings(task: Task, state: PopulationState, step: int) -> Indices:
    """Returns the restarts that were in the round that led up to `step`, best first, and any NaN last."""
    rounds, spans = task.schedule.rounds, task.schedule.spans
    played = [number for number, span in enumerate(spans) if span.start < step]

    def play(rows: Indices, number: int) -> tuple[list[np.ndarray], int]:
        keep = rounds[min(number + 1, played[-1])].restarts
        if state.best:
            return [state.best.rate[rows], state.best.loss[rows]], keep
        end = min(step, spans[number].stop)
        return [state.losses[rows, (spans[number].start + end) // 2 : end].mean(axis=1), rows], keep

    order, alive = successive_halving(rounds[0].restarts, played, play)
    return order[:alive]


def count_evaluations(task: Task, states: list[PopulationState]) -> int:
    """Counts gradient evaluations. Each takes one face through one model, forward and back."""
    faces = (int(task.schedule.samples_before[state.search.step].sum()) for state in states)
    return sum(map(operator.mul, faces, task.models_per_step))


def _step(
    objective: Objective,
    space: Space,
    optimiser: optax.GradientTransformation,
    reports: bool,
    state: tuple[SearchState, Best | None],
    workspace: Workspace,
) -> tuple[Any, Workspace, Any]:
    """Ends a step. Returns the new state and workspace, and what the host will want to know of the step."""

    def move(state: SearchState, best: Best | None, scores: Scores, gradient: Params) -> Any:
        # The host, which cannot hold an optimiser's random keys, keeps them as plain bits.
        like = jax.eval_shape(lambda: init_from(state.params, optimiser))
        state = jax.tree.map(
            lambda x, y: x if x.shape == y.shape else jax.random.wrap_key_data(x), state, like
        )
        moved, info = update(state, scores.loss, gradient, space.relaxed if best else space, optimiser)
        if best:
            moved = project_colours(moved, space)
            best = keep_best(best, state.params, scores.rate, scores.loss)
        return (keys_to_bits(moved), best), jnp.stack([*scores, info.dead])

    state, results = jax.vmap(move)(*state, *means(objective, state[0].params, workspace))
    params = state[0].params
    return state, next_step(objective, params, workspace), (results, params if reports else None)


def _local_copy(tree: Any) -> Any:
    """Copies replicated arrays within one device, so that the next step may take the originals."""
    return jax.device_put(jax.tree.map(lambda x: x.addressable_data(0), tree), may_alias=False)


def _assign(stored: Any, rows: Any, new: Any) -> None:
    for array, values in zip(jax.tree.leaves(stored), jax.tree.leaves(new), strict=True):
        array[rows] = values


@partial(jax.jit, static_argnums=1)
def _init_each(starts: Params, optimiser: optax.GradientTransformation) -> SearchState:
    return keys_to_bits(jax.vmap(lambda params: init_from(params, optimiser))(starts))
