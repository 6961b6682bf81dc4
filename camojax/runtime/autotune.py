"""The choices that depend on the machine: how many faces at once, and in what precision."""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from camojax.console import note
from camojax.devices import Devices
from camojax.errors import require_choice, require_range
from camojax.ops.platforms import on_cpu
from camojax.recognisers.recogniser import CPU_CHUNK, Recogniser
from camojax.runtime import hosts
from camojax.runtime.gradients import margin_programs
from camojax.runtime.task import AnchoredModel, Task
from camojax.types import CROP

LARGEST_CHUNK = 256
CHUNK_OVERHEAD = 32  # a guess at what launching a chunk's kernels costs an accelerator, in faces
CHECKED_FACES = 4
FIRST_WITH_BFLOAT16 = (8, 0)  # of NVIDIA's compute capabilities
MAX_MARGIN_ERROR = 0.1  # of the way from a model's threshold to its typical clean pair


class Tuning(NamedTuple):
    """What was chosen to suit the machine."""

    chunk: int  # faces in a network at once, on each device
    bfloat16: list[str]  # the models that are searched in it


def require_machine_flags(chunk: int | None, precision: str) -> None:
    """Checks `--chunk` and `--precision`."""
    require_choice("precision", precision, ("auto", "float32", "bfloat16"))
    require_range("chunk", 1 if chunk is None else chunk, 1, 4096)


def count_accelerators() -> int:
    """Counts the GPUs or TPU cores of all the processes."""
    return 0 if on_cpu() else jax.device_count()


def autotune(task: Task, chunk: int | None, precision: str) -> Tuning:
    """Chooses what the flags leave open, the same on every process."""
    size = min(hosts.gather(chunk or choose_chunk(task)))
    in_bfloat16 = all(hosts.gather(bfloat16_is_faster() if precision == "auto" else precision == "bfloat16"))
    accurate = models_for_bfloat16(task, Devices.every(size)) if in_bfloat16 else []
    everywhere = hosts.gather(accurate)
    return Tuning(size, [name for name in accurate if all(name in each for each in everywhere)])


def choose_chunk(task: Task) -> int:
    """Returns how many faces go through a network at once, on each device."""
    rounds = task.schedule.rounds
    work = np.array([math.ceil(stage.restarts * stage.faces / jax.device_count()) for stage in rounds])
    if on_cpu():
        return CPU_CHUNK if 2 * work.min() > CPU_CHUNK else CPU_CHUNK // 2  # padding costs as much as faces
    teams = [[model.recogniser for model in team] for team in {each.models for each in task.populations}]
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", math.inf)

    def cost(chunk: int) -> int:
        return int(-(-work // chunk) @ [stage.steps for stage in rounds]) * (chunk + CHUNK_OVERHEAD)

    return min(range(1, 1 + min(faces_that_fit(team, memory) for team in teams)), key=cost)


def faces_that_fit(recognisers: Sequence[Recogniser], memory: float) -> int:
    """Finds the largest power of two of faces whose backward pass leaves half of the free memory spare."""
    weights = sum(map(_bytes, (recogniser.weights for recogniser in recognisers)))
    graphs = {recogniser.network: recogniser for recogniser in recognisers}.values()
    # One model runs at a time. A graph with a fixed batch pads its faces to as many as 64.
    a_face = max(_saved_bytes(each, 128) - _saved_bytes(each, 64) for each in graphs) / 64
    # Weights are there twice: for the search, and in float32 for scoring.
    return 2 ** int(math.log2(np.clip((memory - 2 * weights) / (2 * a_face), 1, LARGEST_CHUNK)))


def _saved_bytes(recogniser: Recogniser, faces: int) -> int:
    images = jax.ShapeDtypeStruct((faces, CROP, CROP, 3), np.float32)
    return _bytes(
        jax.eval_shape(
            lambda w, x: jax.vjp(lambda x: recogniser.network(w, x), x), recogniser.weights, images
        )
    )


def _bytes(tree: object) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def bfloat16_is_faster() -> bool:
    """Decides by the hardware and not by timing, so that a seed gives the same pattern each time."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        features = Path("/proc/cpuinfo")
        return features.is_file() and "avx512_bf16" in features.read_text()
    nvidia = re.fullmatch(r"(\d+)\.(\d+)\w*", str(getattr(device, "compute_capability", "")))
    return not nvidia or tuple(map(int, nvidia.groups())) >= FIRST_WITH_BFLOAT16


def models_for_bfloat16(task: Task, devices: Devices) -> list[str]:
    """Returns the models whose search program scores unpainted faces in bfloat16 much as float32 did."""
    # Every device gets the same faces, so that each process can read the answer from its own.
    rows = np.resize(
        np.arange(min(CHECKED_FACES, len(task.crops)), dtype=np.int32), (CHECKED_FACES, devices.chunk)
    )
    rows = rows[: math.ceil(CHECKED_FACES / devices.chunk)]
    chunks = [np.tile(row, devices.mesh.size) for row in rows]
    inputs = [devices.put((task.crops[faces].astype(np.float32), faces), split=True) for faces in chunks]

    def is_accurate(model: AnchoredModel, program: Callable[..., Any]) -> bool:
        margins = np.array([program(each)[0].addressable_data(0) for each in inputs])
        wanted = (model.clean[rows] - model.threshold) / model.headroom
        if not (accurate := bool(np.abs(margins - wanted).max() <= MAX_MARGIN_ERROR)):
            note(f"{model.recogniser.name} is not accurate in bfloat16, so it is searched in float32.")
        return accurate

    accurate: list[str] = []
    for team in dict.fromkeys(population.models for population in task.populations):
        able = {model.recogniser.name: model for model in team if model.recogniser.graph_name}
        programs = margin_programs([*able.values()], devices, able)
        accurate += itertools.compress(able, map(is_accurate, able.values(), programs))
    return accurate
