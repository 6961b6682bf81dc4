"""What gradients buy: random search and CMA-ES, in our space and at our cost.

A gradient evaluation does the arithmetic of two forward passes, so they get two for each of ours.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import jax
import numpy as np
from jaxtyping import Float

from camojax.benchmark.engine import Engine, Snapshot
from camojax.benchmark.time_to_quality import TimeToQuality
from camojax.benchmark.timing import Spread, spread
from camojax.console import note
from camojax.patterns.bands import MAX_WIDTH, MIN_WIDTH, Bands
from camojax.patterns.pattern import Pattern
from camojax.patterns.space import take
from camojax.runtime.gradients import Gradients
from camojax.runtime.task import Task
from camojax.search.algorithm import trainable, with_trainable
from camojax.search.halving import successive_halving
from camojax.types import Indices, Params

POPULATION, FACES = 16, 8  # of a generation
FIRST_STEP = 0.3  # of CMA-ES, as a share of each number's range


@dataclass(frozen=True)
class WithoutGradients:
    """The rate that each method ends at, for the same cost."""

    forward_passes: int  # that each method may spend
    rates: dict[str, Spread]  # by method, on the validation people


def compare_without_gradients(race: TimeToQuality, engine: Engine) -> WithoutGradients:
    """Runs each method once for each of `--repeats` seeds."""
    methods: dict[str, Callable[[Task], Iterator[Snapshot]]] = {
        "ours": engine.snapshots,
        "random": partial(_at_random, engine),
    }
    methods |= {"cma_es": partial(by_cma_es, engine)} if find_spec("evosax") else {}
    tasks, rates = [race.task(race.flags.search, seed) for seed in range(race.flags.repeats)], {}
    for name, method in methods.items():
        note(f"With and without gradients: {name}.")
        rates[name] = spread([race.rate([*method(task)][-1].pattern) for task in tasks])
    return WithoutGradients(2 * engine.task.schedule.evaluations, rates)


class _Losses:
    """The search's own losses, for a batch of patterns on the next few faces. Gradients are thrown away."""

    def __init__(self, engine: Engine, task: Task) -> None:
        self.task, self.space = task, task.populations[0].space
        self._evaluate = Gradients(task, task.populations[0], engine.devices, engine.in_bfloat16)
        self._calls = self._faces = self._passes = 0
        self._seconds = 0.0

    def __call__(self, patterns: Params, faces: int) -> Float[np.ndarray, " patterns"]:
        count, began = len(jax.tree.leaves(patterns)[0]), time.perf_counter()
        models = self.task.schedule.models_at(self._calls, len(self.task.populations[0].models))
        scores, _ = self._evaluate(patterns, self._faces, faces, models)
        self._calls, self._faces = self._calls + 1, self._faces + faces
        self._passes += count * faces * len(models)
        self._seconds += time.perf_counter() - began
        return scores.loss

    def snapshot(self, params: Params) -> Snapshot:
        """Returns a pattern at half of the cost so far, since the gradients were not needed."""
        return Snapshot.of(self.task, self._seconds / 2, self._passes // 2, params)


def _at_random(engine: Engine, task: Task) -> Iterator[Snapshot]:
    """Halves random starts as our search does: each round keeps a quarter, on four times the faces."""
    losses, a_round = _Losses(engine, task), 2 * task.schedule.evaluations // 4
    starts = losses.space.starts(np.random.default_rng(task.seed), count := max(a_round // 2, 1))

    def play(alive: Indices, _: int) -> tuple[list[np.ndarray], int]:
        return [losses(take(starts, alive), a_round // len(alive))], -(-len(alive) // 4)

    yield losses.snapshot(take(starts, successive_halving(count, range(4), play)[0][0]))


def by_cma_es(engine: Engine, task: Task) -> Iterator[Snapshot]:
    """Runs CMA-ES from the best of one generation of our own starts, and yields after each generation."""
    from evosax.algorithms import CMA_ES

    losses, space = _Losses(engine, task), task.populations[0].space
    starts = space.starts(np.random.default_rng(task.seed), POPULATION)
    _Losses(engine, task)(starts, FACES)  # so that the clock does not include compiling
    start = take(starts, np.argmin(losses(starts, FACES)))
    origin = jax.tree.map(np.zeros_like, trainable(start))
    units = jax.tree.broadcast(space.lr_scale, origin)
    if isinstance(space, Bands):  # width has a fifth of its range, since wider bands are known to lose
        units = Pattern(None, (MAX_WIDTH - MIN_WIDTH) / 5, math.pi / 4, space.colours, 255, 0.5)

    @jax.jit
    @jax.vmap
    def moved(offsets: Params) -> Params:
        numbers = jax.tree.map(lambda x, by, unit: x + unit * by, trainable(start), offsets, units)
        return space.project(with_trainable(start, numbers))

    lenient = partial(jax.numpy_rank_promotion, "allow")  # evosax relies on it
    generations = max(2 * task.schedule.evaluations // (POPULATION * FACES) - 1, 1)
    first, *keys = jax.random.split(jax.random.key(task.seed), 1 + 2 * generations)
    with lenient():
        strategy = CMA_ES(population_size=POPULATION, solution=origin)
        settings = strategy.default_params.replace(std_init=FIRST_STEP)
        state = strategy.init(first, origin, settings)
    for ask, tell in zip(keys[::2], keys[1::2], strict=True):
        with lenient():
            offsets, state = strategy.ask(ask, state, settings)
            state, _ = strategy.tell(
                tell, offsets, losses(jax.device_get(moved(offsets)), FACES), state, settings
            )
            mean = moved(jax.tree.map(lambda x: x[None], strategy.get_mean(state)))
        yield losses.snapshot(take(jax.device_get(mean), 0))
