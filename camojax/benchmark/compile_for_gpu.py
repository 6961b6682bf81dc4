"""What a search would cost on a GPU, estimated from the program that XLA compiles for it. Nothing runs."""

import os
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from camojax.benchmark.gpu_targets import H100, T4, Gpu, compile_program, placed
from camojax.benchmark.hlo_kernels import count_launches
from camojax.devices import Devices, Program
from camojax.faces.portraits import vary_portraits
from camojax.ops.platforms import lowering_for
from camojax.program_cache import program_cache
from camojax.recognisers.recogniser import BuiltInNetwork, Recogniser, cast_to_bf16
from camojax.runtime.autotune import FIRST_WITH_BFLOAT16, faces_that_fit
from camojax.runtime.gradients import (
    BACKPROPAGATE,
    FEWEST_ROWS,
    MARGINS,
    PAINT,
    START,
    WORKSPACE,
    MarginGradient,
    Position,
)
from camojax.runtime.task import AnchoredModel, Population, Task
from camojax.sweep.config import SweepConfig
from camojax.sweep.surfaces import surfaces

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
    painter_megabytes: float  # the part of that which painting and its gradient take
    memory_megabytes: float  # the largest program's arguments, results and scratch space


@dataclass(frozen=True)
class Estimates(Estimate):
    """Estimates for an H100 and for Colab's T4."""

    t4: Estimate
    estimated: bool = True


def compile_for_gpus(
    recogniser: Recogniser, config: SweepConfig, chunk: int | None, precision: str
) -> Estimates:
    """Compiles a model's search for both GPUs."""
    h100, t4 = (estimate(recogniser, config, gpu, chunk, precision) for gpu in (H100, T4))
    return Estimates(**vars(h100), t4=t4)


def estimate(
    recogniser: Recogniser, config: SweepConfig, gpu: Gpu, chunk: int | None = None, precision: str = "auto"
) -> Estimate:
    """Compiles a model's search, in the precision and the largest chunk that a sweep would choose there."""
    in_bfloat16 = (
        gpu.compute_capability >= FIRST_WITH_BFLOAT16 if precision == "auto" else precision == "bfloat16"
    )
    in_bfloat16 &= isinstance(recogniser.network, BuiltInNetwork)
    with lowering_for("gpu"):
        chunk = chunk or faces_that_fit([recogniser], JAX_SHARE * gpu.properties["device_memory_size"])
    task = _task_of_shapes(cast_to_bf16(recogniser) if in_bfloat16 else recogniser, config)
    jax.clear_caches()
    with program_cache(None):
        started = _cpu_seconds()
        programs = compile_chunk(task, gpu.devices(1, chunk))
        seconds = _cpu_seconds() - started
    launches = [count_launches(program.as_text() or "") for program in programs]
    painting, network, way_back = (sum(launch.bytes for launch in each) / chunk / 1e6 for each in launches)
    held = max(
        sum(
            getattr(program.memory_analysis(), f"{part}_size_in_bytes")
            for part in ("argument", "output", "temp")
        )
        for program in programs
    )
    return Estimate(
        gpu=gpu.name,
        realism=config.realism,
        precision="bfloat16" if in_bfloat16 else "float32",
        chunk=chunk,
        compile_seconds=seconds,
        kernels=sum(map(len, launches)),
        megabytes_per_evaluation=painting + network + way_back,
        painter_megabytes=painting + way_back,
        memory_megabytes=held / 1e6,
    )


def compile_chunk(task: Task, devices: Devices) -> list[jax.stages.Compiled]:
    """Compiles the programs that a chunk of samples goes through: painting, the model and the way back."""
    (population,), compiled = task.populations, []
    objective, (model,) = task.objective(population), population.models

    def run(program: Program, settings: tuple[Any, ...], *arguments: Any) -> Any:
        compiled.append(compile_program(devices.program(program, *settings), *arguments))
        return compiled[-1].out_info

    starts = placed((task.starts[0], Position(*np.zeros(4, np.int32))), devices)
    workspace = devices.program(START, objective, FEWEST_ROWS).eval_shape(*starts)
    workspace = jax.tree.map(lambda spec, part: placed(part, devices, spec), WORKSPACE, workspace)
    images, faces, pullback = run(PAINT, (objective, devices.chunk), placed(task.faces, devices), workspace)
    shared = placed((model.recogniser.weights, model.all_anchors), devices)
    margins = run(MARGINS, (MarginGradient(model.recogniser.network),), shared, (images, faces))
    run(BACKPROPAGATE, (objective, devices.chunk), workspace, pullback, [margins])
    return compiled


def _task_of_shapes(recogniser: Recogniser, config: SweepConfig) -> Task:
    """A task on a few built-in portraits, whose anchors are blank."""
    faces = vary_portraits(count=4)
    anchors = np.zeros(jax.eval_shape(recogniser, faces.crops).shape, np.float32)
    model = AnchoredModel(recogniser, 0.0, anchors, np.ones(len(anchors)))
    return Task(
        faces.crops,
        faces.masks,
        [Population((model,), config.spaces[0])],
        config.schedule,
        config.opacity,
        config.seed,
        surfaces(faces, np.arange(len(anchors))) if config.realism == "camera" else None,
        config.loss,
    )


def _cpu_seconds() -> float:
    """With those of child processes, since NVIDIA's assembler is one."""
    return sum(os.times()[:4])
