"""Runs a task's restarts: rounds of steps, after each of which only the best go on.

A step's work is a list of (restart, face) samples, which the devices share. The optimiser's update is a small
program of its own, so another optimiser or schedule does not compile the networks again.
"""

import operator
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Float, Int

from camojax.devices import Devices
from camojax.files.fingerprints import keys_to_bits
from camojax.ops.platforms import on_cpu
from camojax.patterns.space import Space, concatenate, take
from camojax.runtime.gradients import Gradients
from camojax.runtime.task import Population, Task
from camojax.search.algorithm import SearchState, init_from, update
from camojax.search.halving import successive_halving
from camojax.search.objective import Samples, Scores
from camojax.search.paper import Best, keep_best, project_colours
from camojax.types import Indices, Params


class PopulationState(NamedTuple):
    """All that a population has done, on the host, in arrays that are updated in place."""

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
    """What `on_step` is told after each step, of the population that took it."""

    step: int  # from 1, over all the populations
    losses: Float[np.ndarray, " restarts"]  # a restart that has stopped keeps its last
    running: Indices  # the restarts that took this step
    params: Params  # with a row for each restart
    population: int  # which group of restarts took it, from 0


def init_populations(task: Task) -> list[PopulationState]:
    """The state before the first step."""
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
    task: Task, states: list[PopulationState], devices: Devices, in_bfloat16: Collection[str] = ()
) -> Iterator[int | StepReport]:
    """Carries `states` to the end. Yields each few seconds' gradient evaluations, and each step's report.

    At each yield `states` are whole, and can be saved or left.
    """
    schedule = task.schedule
    for number, (population, state) in enumerate(zip(task.populations, states, strict=True)):
        if state.done == schedule.steps:
            continue
        evaluate = Gradients(task, population, devices, in_bfloat16)
        for place, (stage, steps) in enumerate(zip(schedule.rounds, schedule.spans, strict=True)):
            rows = np.sort(standings(task, state, steps.start)[: stage.restarts])
            for step in range(max(int(state.done), steps.start), steps.stop):
                rows = rows[state.best.stale[rows] < schedule.patience] if state.best else rows
                if not len(rows):
                    break
                yield from run_step(task, population, state, rows, evaluate)
                if step + 1 == steps.stop < schedule.steps:
                    for row in standings(task, state, steps.stop)[: schedule.rounds[place + 1].restarts]:
                        tidied = population.space.between_rounds(take(state.search.params, row))
                        _assign(state.search.params, row, tidied)
                params = jax.tree.map(np.copy, state.search.params)
                yield StepReport(
                    number * schedule.steps + step + 1, state.latest_losses, rows, params, number
                )
        state.done[...] = schedule.steps


def run_step(
    task: Task, population: Population, state: PopulationState, rows: Indices, evaluate: Gradients
) -> Iterator[int]:
    """Takes the next step of the restarts `rows`, yielding the gradient evaluations as they are done."""
    indices, parts = task.schedule.sample_indices(int(state.done)), []
    models = task.schedule.models_at(int(state.done), len(population.models))
    # Few enough at a time that progress shows, and Ctrl-C is heard, every few seconds.
    at_once = max(1, jax.device_count() * (128 if on_cpu() else 4096) // len(indices))
    for some in np.split(rows, range(at_once, len(rows), at_once)):
        samples = Samples(take(state.search.params, some.repeat(len(indices))), np.tile(indices, len(some)))
        results = evaluate(samples, models)
        parts.append(jax.tree.map(lambda x: x.reshape(-1, len(indices), *x.shape[1:]).mean(axis=1), results))
        yield len(samples.sample_index) * len(models)
    scores, gradients = concatenate(parts)

    rule = _Update(population.space, task.optimiser_for(population.space))
    device = Devices.local(4 if on_cpu() else 64, most=1)
    moved, dead = device.map(rule, None, (*take(state[:2], rows), scores, gradients))
    _assign(state[:2], rows, moved)
    state.dead[rows] += dead
    state.losses[rows, state.done], state.rates[rows, state.done] = scores.loss, scores.rate
    state.done[...] += 1


def standings(task: Task, state: PopulationState, step: int) -> Indices:
    """The restarts that were in the round that led up to `step`, best first, and any NaN last."""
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
    """One is one face through one model, forward and back."""
    faces = (int(task.schedule.samples_before[state.search.step].sum()) for state in states)
    return sum(map(operator.mul, faces, task.models_per_step))


@dataclass(frozen=True)
class _Update:
    """The kernel that moves restarts. The host holds any random key of the optimiser's as plain bits."""

    space: Space
    optimiser: optax.GradientTransformation

    def __call__(self, shared: None, inputs: tuple[SearchState, Best | None, Scores, Params]) -> Any:
        return jax.vmap(self._move)(*inputs)

    def _move(self, state: SearchState, best: Best | None, scores: Scores, gradient: Params) -> Any:
        like = jax.eval_shape(lambda: init_from(state.params, self.optimiser))
        state = jax.tree.map(
            lambda x, y: x if x.shape == y.shape else jax.random.wrap_key_data(x), state, like
        )
        space = self.space.relaxed if best else self.space
        moved, info = update(state, scores.loss, gradient, space, self.optimiser)
        if best:
            moved = project_colours(moved, self.space)
            best = keep_best(best, state.params, scores.rate, scores.loss)
        return (keys_to_bits(moved), best), info.dead


def _assign(stored: Any, rows: Any, new: Any) -> None:
    for array, values in zip(jax.tree.leaves(stored), jax.tree.leaves(new), strict=True):
        array[rows] = values


@partial(jax.jit, static_argnums=1)
def _init_each(starts: Params, optimiser: optax.GradientTransformation) -> SearchState:
    return keys_to_bits(jax.vmap(lambda params: init_from(params, optimiser))(starts))
