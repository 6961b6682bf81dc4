"""Our side of the benchmark: the search's own program, set up as a sweep sets it up."""

import math
import tempfile
import time
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, SingleDeviceSharding

from camojax.benchmark.timing import MIB, Job, Spread, rate, spread, watching_memory
from camojax.devices import AXIS, Devices
from camojax.ops.platforms import on_cpu
from camojax.program_cache import load_trace, program_cache
from camojax.runtime.autotune import autotune
from camojax.runtime.gradients import Gradients
from camojax.runtime.hoisting import hoisted_kernel
from camojax.runtime.populations import Runner, init_populations, run_populations
from camojax.runtime.schedule import Round
from camojax.runtime.task import Task
from camojax.types import CROP

RESTART_COUNTS = (1, 4, 16, 64, 256, 1024)
SMALLEST_CALL = 256  # evaluations, as in each of quick's first rounds
_MATRIX_SIDE = {True: 1024, False: 8192}  # on a CPU, and elsewhere


@dataclass(frozen=True)
class Engine:
    """A task on the devices. Its rates are for one with a single model."""

    task: Task
    devices: Devices
    in_bfloat16: Collection[str]

    @staticmethod
    def start(task: Task, chunk: int | None, precision: str) -> "Engine":
        """All that a sweep does before its first step: it checks the precision, and compiles."""
        tuning = autotune(task, chunk, precision)
        engine = Engine(task, Devices.every(tuning.chunk), tuning.bfloat16)
        engine.step(engine.devices.mesh.size, 1)
        return engine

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
        return Job(run, restarts * faces * steps)

    def steady(self, least_seconds: float) -> Job:
        """Returns a job of about that long, and no smaller than a search's round."""
        restarts, chunk = 4 * self.devices.mesh.size, self.devices.chunk
        wanted = rate(self.step(restarts, chunk)) * least_seconds
        return self.step(restarts, chunk, math.ceil(max(wanted, SMALLEST_CALL) / (restarts * chunk)))

    def search(self) -> None:
        """Runs the task's whole schedule."""
        states = init_populations(self.task)
        deque(run_populations(self.task, states, self.devices, self.in_bfloat16), maxlen=0)

    def operations(self) -> float:
        """Floating-point, in one evaluation. With frozen weights the way back costs what the way out does."""
        recogniser = self.task.populations[0].models[0].recogniser
        host = SingleDeviceSharding(jax.devices("cpu")[0])  # other backends count only what they compile
        one, two = (
            jax.jit(recogniser.network)
            .lower(
                recogniser.weights, jax.ShapeDtypeStruct((faces, CROP, CROP, 3), np.float32, sharding=host)
            )
            .cost_analysis()["flops"]  # type: ignore[index]
            for faces in (1, 2)
        )
        return 2 * (two - one)

    def matmul(self) -> Job:
        """Large matrix products on every device, in the search's precision. Its unit is operations."""
        side, kind = _MATRIX_SIDE[on_cpu()], jnp.bfloat16 if self.in_bfloat16 else jnp.float32
        matrices = [
            jax.device_put(np.ones((side, side), kind), device) for device in self.devices.mesh.devices
        ]

        def multiply() -> None:
            jax.block_until_ready([_product(matrix) for _ in range(4) for matrix in matrices])

        multiply()
        return Job(multiply, 4 * len(matrices) * 2 * side**3)

    def without_recogniser(self) -> "Engine":
        """The same search on a network that does next to nothing: painting, Adam and the host remain."""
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


def time_starts(task: Task, chunk: int | None, precision: str) -> tuple[Engine, dict[str, float]]:
    """With nothing compiled, and again with JAX's persistent cache filled."""
    times = {}
    with tempfile.TemporaryDirectory() as folder, program_cache(folder):
        for cache in ("cold", "warm"):
            forget_programs()
            began = time.perf_counter()
            engine = Engine.start(task, chunk, precision)
            times[cache] = time.perf_counter() - began
    return engine, times


@dataclass(frozen=True)
class Scaled:
    """The rate at one size, and the peak memory where that was measured."""

    rate: Spread
    process_mib: float | None = None
    device_mib: float | None = None


def measure_scaling(engine: Engine, repeats: int) -> dict[str, dict[int, Scaled]]:
    """Rates and memory by restarts, on every device; and rates by devices."""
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
