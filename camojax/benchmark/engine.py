"""Our side of the benchmark: the search's own program, set up as a sweep sets it up."""

import math
import tempfile
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from camojax.benchmark.timing import MIB, Job, Spread, rate, seconds, spread, watching_memory
from camojax.devices import AXIS, Devices
from camojax.ops.platforms import on_cpu
from camojax.patterns.overlay import Overlay
from camojax.patterns.space import take
from camojax.program_cache import load_trace, program_cache
from camojax.runtime.autotune import autotune
from camojax.runtime.gradients import Gradients
from camojax.runtime.hoisting import hoisted_kernel
from camojax.runtime.populations import (
    PopulationState,
    Runner,
    count_evaluations,
    init_populations,
    run_populations,
    standings,
)
from camojax.runtime.schedule import Round
from camojax.runtime.task import Task
from camojax.types import CROP, Params

RESTART_COUNTS = (1, 4, 16, 64, 256, 1024)
SMALLEST_CALL = 256  # evaluations, as in each of quick's first rounds
_MATRIX_SIDE = {True: 1024, False: 8192}  # on a CPU, and elsewhere


class Snapshot(NamedTuple):
    """What a search has cost so far, and its leading pattern, which has yet to be finalised."""

    seconds: float
    evaluations: int
    pattern: Overlay

    @staticmethod
    def of(task: Task, seconds: float, evaluations: int, params: Params) -> "Snapshot":
        """Takes a pattern in the space of the task's first population."""
        pattern = Overlay(task.populations[0].space, params, task.opacity, task.schedule.method == "paper")
        return Snapshot(seconds, evaluations, pattern)


@dataclass(frozen=True)
class Engine:
    """A task on the devices."""

    task: Task
    devices: Devices
    in_bfloat16: Collection[str]  # the names of the models that are searched in that precision

    @staticmethod
    def tuned(task: Task, chunk: int | None, precision: str) -> "Engine":
        """Chooses the chunk and checks the precision, as a sweep does."""
        tuning = autotune(task, chunk, precision)
        return Engine(task, Devices.every(tuning.chunk), tuning.bfloat16)

    def search(self, task: Task) -> list[PopulationState]:
        """Runs a task's whole schedule."""
        deque(
            run_populations(task, states := init_populations(task), self.devices, self.in_bfloat16), maxlen=0
        )
        return states

    def warm_up(self, task: Task) -> None:
        """Takes one step of each round, which compiles every program of the search."""
        schedule = replace(
            task.schedule, rounds=tuple(each._replace(steps=1) for each in task.schedule.rounds)
        )
        self.search(replace(task, schedule=schedule, optimiser=task.optimiser_for(task.populations[0].space)))

    def snapshots(self, task: Task) -> Iterator[Snapshot]:
        """Runs a task step by step. Its clock stands still while it compiles, and while the caller looks."""
        self.warm_up(task)
        spent, counted, resumed = 0.0, 0, time.perf_counter()
        states = init_populations(task)
        for _ in run_populations(task, states, self.devices, self.in_bfloat16, seconds=0):
            if (evaluations := count_evaluations(task, states)) > counted:
                jax.block_until_ready(jax.live_arrays())  # or queued work would run off the clock
                spent, counted = spent + time.perf_counter() - resumed, evaluations
                leader = take(states[0].found, standings(task, states[0], int(states[0].done))[0])
                yield Snapshot.of(task, spent, evaluations, jax.tree.map(np.copy, leader))
                resumed = time.perf_counter()

    def step(self, restarts: int, faces: int, steps: int = 1) -> Job:
        """Returns a job that takes steps of every restart, as a search's round does."""
        rounds = (Round(restarts, steps, faces, 0.1),)
        task = replace(self.task, schedule=replace(self.task.schedule, rounds=rounds))
        gradients = Gradients(task, task.populations[0], self.devices, self.in_bfloat16)
        start, *_ = init_populations(task)
        runner = Runner(task, 0, start, gradients)

        def run() -> None:
            runner.state = jax.tree.map(np.copy, start)
            deque(runner.run(), maxlen=0)

        run()  # so that no timing includes compiling
        return Job(run, restarts * faces * steps * task.models_per_step[0])

    def steady(self, least_seconds: float, restarts: int = 0, faces: int = 0) -> Job:
        """Returns a job of about that long, and no smaller than a round. By default it fills the devices."""
        restarts, faces = restarts or 4 * self.devices.mesh.size, faces or self.devices.chunk
        wanted = rate(one := self.step(restarts, faces)) * least_seconds
        return self.step(restarts, faces, math.ceil(max(wanted, SMALLEST_CALL) / one.evaluations))

    def operations(self) -> float:
        """Counts the floating-point operations of one evaluation as twice those of a forward pass."""
        recogniser = self.task.populations[0].models[0].recogniser
        host = jax.sharding.make_single_device_sharding(jax.devices("cpu")[0])  # others must compile to count
        one, two = (
            # pyrefly: ignore[unsupported-operation]
            jax.jit(recogniser.network)
            .lower(
                recogniser.weights, jax.ShapeDtypeStruct((faces, CROP, CROP, 3), np.float32, sharding=host)
            )
            .cost_analysis()["flops"]
            for faces in (1, 2)
        )
        return 2 * (two - one)

    def matmul(self) -> Job:
        """Returns a job of large matrix products in the search's precision. It counts operations."""
        side, kind = _MATRIX_SIDE[on_cpu()], jnp.bfloat16 if self.in_bfloat16 else jnp.float32
        matrices = [
            jax.device_put(np.ones((side, side), kind), device) for device in self.devices.mesh.devices
        ]

        def multiply() -> None:
            jax.block_until_ready([_product(matrix) for _ in range(4) for matrix in matrices])

        multiply()
        return Job(multiply, 4 * len(matrices) * 2 * side**3)

    def without_recogniser(self) -> "Engine":
        """Returns the same search on a network that costs nothing. Painting, Adam and the host remain."""
        population = self.task.populations[0]
        (target,) = population.models
        recogniser = replace(target.recogniser, network=_one_row, weights={})
        stand_in = replace(target, recogniser=recogniser, anchors=np.ones((len(target.anchors), CROP * 3)))
        return replace(self, task=replace(self.task, populations=[replace(population, models=(stand_in,))]))


_product = jax.jit(lambda matrix: jnp.dot(matrix, matrix, preferred_element_type=jnp.float32))


def _one_row(weights: object, faces: jax.Array) -> jax.Array:
    return 1 + faces[:, CROP // 2].reshape(len(faces), -1)


def forget_programs() -> None:
    """Drops the traces and programs that this process holds, as a new one would have none."""
    jax.clear_caches()
    load_trace.cache_clear()
    hoisted_kernel.cache_clear()


def time_starts(
    make_task: Callable[[], Task], chunk: int | None, precision: str
) -> tuple[Engine, dict[str, float]]:
    """Times all that a search pays only once, with a "cold" cache of programs and with a "warm" one."""
    make_task()  # so that the faces' embeddings are cached both times
    times = {}
    with tempfile.TemporaryDirectory() as folder, program_cache(folder):
        for cache in ("cold", "warm"):
            forget_programs()
            began = time.perf_counter()
            engine = Engine.tuned(task := make_task(), chunk, precision)
            engine.warm_up(task)
            first = time.perf_counter() - began
            times[cache] = max(first - seconds(partial(engine.warm_up, task)), 0)  # less the steps themselves
    return engine, times


@dataclass(frozen=True)
class Scaled:
    """The rate at one size, and the peak memory where that was measured."""

    rate: Spread
    process_mib: float | None = None
    device_mib: float | None = None


def measure_scaling(engine: Engine, repeats: int) -> dict[str, dict[int, Scaled]]:
    """Measures the rate and memory for each number of restarts, and the rate for each number of devices."""
    every = engine.devices.mesh.devices
    a_call = max(SMALLEST_CALL, len(every) * engine.devices.chunk)
    by_restarts, by_devices = {}, {}
    for restarts in RESTART_COUNTS:
        job = engine.step(restarts, max(a_call // restarts, 1))
        with watching_memory() as most:
            rates = [rate(job) for _ in range(repeats if job.evaluations <= a_call else 1)]
        held = (device.memory_stats() or {} for device in every)
        on_device = max(stats.get("peak_bytes_in_use", 0) for stats in held) / MIB
        by_restarts[restarts] = Scaled(spread(rates), most(), on_device or None)
    for count in sorted({len(every), *(2**power for power in range(len(every).bit_length()))}):
        fewer = replace(engine, devices=replace(engine.devices, mesh=Mesh(every[:count], (AXIS,))))
        job = fewer.step(4 * len(every), -(-a_call // (4 * len(every))))
        by_devices[count] = Scaled(spread([rate(job) for _ in range(repeats)]))
    return {"restarts": by_restarts, "devices": by_devices}
