"""The search itself: rounds of steps, after each of which only the best restarts go on."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from camojax.patterns.pattern import Pattern, join_patterns
from camojax.search.devices import Devices, take
from camojax.search.step import Restart, begin
from camojax.search.task import Task
from camojax.types import Indices


class Progress(NamedTuple):
    """All that a search has done, on the host, in arrays that it updates in place."""

    restarts: Restart  # population after population
    losses: Float[np.ndarray, "restarts steps"]  # NaN where no step was taken
    rates: Float[np.ndarray, "restarts steps"]
    done: Int[np.ndarray, " populations"]  # steps of the schedule


def begin_search(task: Task) -> Progress:
    restarts = begin(task.starts())
    blank = np.full((len(restarts.steps), task.schedule.steps), np.nan, np.float32)
    return Progress(restarts, blank, blank.copy(), np.zeros(len(task.populations), np.int32))


def search(
    task: Task, progress: Progress, devices: Devices, in_bfloat16: Collection[str] = ()
) -> Iterator[int]:
    """Carries `progress` to the end, yielding the gradient evaluations since it last yielded.

    At each yield `progress` is whole, and can be saved or left.
    """
    for number, population in enumerate(task.populations):
        if progress.done[number] == task.schedule.steps:
            continue
        objective, rules = devices.put(
            (task.objective(population.targets, in_bfloat16), task.rules(population.space))
        )
        ticks = task.schedule.ticks(population.space.palette is not None)
        end = 0
        for stage in task.schedule.rounds:
            members = np.sort(standings(task, progress, number, end)[: stage.restarts])
            end += stage.steps
            a_step = stage.faces * len(population.targets)
            while (start := progress.done[number]) < end:
                steps = slice(start, min(end, start + devices.steps_a_call(len(members) * a_step)))
                blocks = []
                for block in devices.advance(
                    take(progress.restarts, members), take(ticks, steps), objective, rules
                ):
                    blocks.append(block)
                    yield len(block[0]) * (steps.stop - start) * a_step
                for seats, moved, scores in blocks:
                    rows = members[seats]
                    for stored, new in zip(*map(jax.tree.leaves, (progress.restarts, moved)), strict=True):
                        stored[rows] = new
                    progress.losses[rows, steps], progress.rates[rows, steps] = scores.loss, scores.rate
                progress.done[number] = steps.stop
                yield 0


def standings(task: Task, progress: Progress, population: int, step: int) -> Indices:
    """The restarts that were in the round that led up to `step`, best first, and any NaN last."""
    size = task.schedule.rounds[0].restarts
    members, start = np.arange(population * size, (population + 1) * size), 0
    for stage in task.schedule.rounds:
        if start >= step:
            break
        members, end = members[: stage.restarts], min(step, start + stage.steps)
        if task.schedule.patience:
            keys = (progress.restarts.best_loss[members], progress.restarts.best_rate[members])
        else:
            keys = (members, progress.losses[members, (start + end) // 2 : end].mean(axis=1))
        members, start = members[np.lexsort(keys)], start + stage.steps
    return members


def found_patterns(task: Task, progress: Progress) -> Pattern:
    """What each restart has found, as it would be saved."""
    size, restarts = task.schedule.rounds[0].restarts, progress.restarts
    patterns = restarts.best if task.schedule.patience else restarts.pattern
    return join_patterns(
        [
            p.space.settle(patterns.take(slice(n * size, (n + 1) * size)))
            for n, p in enumerate(task.populations)
        ]
    )


def count_evaluations(task: Task, progress: Progress) -> int:
    """One is one face through one model, forward and back."""
    shown = np.concatenate([[0], task.schedule.ticks(False).faces.cumsum()])
    models = np.repeat(
        [len(population.targets) for population in task.populations], task.schedule.rounds[0].restarts
    )
    return int((shown[progress.restarts.steps] * models).sum())
