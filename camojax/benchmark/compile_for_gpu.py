"""What a search would cost on a GPU, estimated from the program that XLA compiles for it. Nothing runs."""

import os
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from camojax.benchmark.gpu_targets import H100, T4, Gpu, compile_kernel
from camojax.benchmark.hlo_kernels import launches_in_loop
from camojax.devices import Kernel
from camojax.faces.portraits import vary_portraits
from camojax.ops.platforms import lowering_for
from camojax.program_cache import program_cache
from camojax.recognisers.recogniser import BuiltInNetwork, Recogniser, cast_to_bf16
from camojax.runtime.autotune import FIRST_WITH_BFLOAT16, faces_that_fit
from camojax.runtime.task import AnchoredModel, Population, Task
from camojax.search.objective import MarginGradient, Samples, backpropagate, paint_samples
from camojax.sweep.config import Settings
from camojax.sweep.surfaces import surfaces
from camojax.types import CROP

JAX_SHARE = 0.75  # of a GPU's memory, which JAX takes by default


@dataclass(frozen=True)
class Estimate:
    """One model's search, compiled for one GPU."""

    gpu: str
    realism: str
    precision: str
    chunk: int
    compile_seconds: float  # of CPU time on this machine, tracing included
    kernels: int  # that a chunk launches
    megabytes_per_evaluation: float  # those kernels' operands and results
    memory_megabytes: float  # the largest program's arguments, results and scratch space


@dataclass(frozen=True)
class Estimates(Estimate):
    """That for an H100, with that for Colab's T4."""

    t4: Estimate
    estimated: bool = True


def compile_for_gpus(
    recogniser: Recogniser, settings: Settings, chunk: int | None, precision: str
) -> Estimates:
    """Compiles a model's search for both GPUs."""
    h100, t4 = (estimate(recogniser, settings, gpu, chunk, precision) for gpu in (H100, T4))
    return Estimates(**vars(h100), t4=t4)


def estimate(
    recogniser: Recogniser, settings: Settings, gpu: Gpu, chunk: int | None = None, precision: str = "auto"
) -> Estimate:
    """Compiles a model's search, in the precision and the largest chunk that a sweep would choose there."""
    narrow = gpu.compute_capability >= FIRST_WITH_BFLOAT16 if precision == "auto" else precision == "bfloat16"
    narrow &= isinstance(recogniser.network, BuiltInNetwork)
    with lowering_for("gpu"):
        chunk = chunk or faces_that_fit([recogniser], JAX_SHARE * gpu.properties["device_memory_size"])
        task = _task_of_shapes(recogniser, settings)
    (model,), devices = task.populations[0].models, gpu.devices(1, chunk)
    objective, samples = task.objective(task.populations[0]), Samples(task.starts[0], np.zeros(1, np.int32))
    images, weights = (
        np.zeros((1, CROP, CROP, 3), np.float32),
        (cast_to_bf16(recogniser) if narrow else recogniser).weights,
    )
    stages: list[tuple[Kernel, Any, Any]] = [
        (paint_samples, objective, samples),
        (MarginGradient(recogniser.network), weights, (images, model.anchors_for(np.arange(1)))),
        (backpropagate, objective, (samples, [(np.zeros(1, np.float32), images)])),
    ]
    jax.clear_caches()
    with program_cache(None):
        started = _cpu_seconds()
        programs = [compile_kernel(kernel, devices, *arguments) for kernel, *arguments in stages]
        seconds = _cpu_seconds() - started
    launches = [launch for program in programs for launch in launches_in_loop(program.as_text() or "")]
    held = max(
        sum(
            getattr(program.memory_analysis(), f"{part}_size_in_bytes")
            for part in ("argument", "output", "temp")
        )
        for program in programs
    )
    moved = sum(launch.bytes for launch in launches) / chunk
    name = "bfloat16" if narrow else "float32"
    return Estimate(gpu.name, settings.realism, name, chunk, seconds, len(launches), moved / 1e6, held / 1e6)


def _task_of_shapes(recogniser: Recogniser, settings: Settings) -> Task:
    """A task on a few built-in portraits, whose anchors are blank."""
    faces = vary_portraits(count=4)
    anchors = np.zeros(jax.eval_shape(recogniser, faces.crops).shape, np.float32)
    model = AnchoredModel(recogniser, 0.0, anchors, np.ones(len(anchors)))
    return Task(
        faces.crops,
        faces.masks,
        [Population((model,), settings.spaces[0])],
        settings.schedule,
        settings.opacity,
        settings.seed,
        surfaces(faces, np.arange(len(anchors))) if settings.realism == "camera" else None,
        settings.loss,
    )


def _cpu_seconds() -> float:
    """With those of child processes, since NVIDIA's assembler is one."""
    return sum(os.times()[:4])
