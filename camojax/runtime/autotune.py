"""The choices that depend on the machine: how many faces at once, and in what precision."""

import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from camojax.console import note
from camojax.devices import Devices, Kernel
from camojax.errors import require_choice, require_range
from camojax.ops.platforms import on_cpu
from camojax.recognisers.recogniser import CPU_CHUNK, Recogniser
from camojax.runtime import hosts
from camojax.runtime.gradients import margin_programs
from camojax.runtime.task import AnchoredModel, Task
from camojax.types import CROP

LARGEST_CHUNK = 256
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


def autotune(task: Task, chunk: int | None, precision: str) -> Tuning:
    """Chooses what the flags leave open, the same on every process."""
    size = hosts.decide_on_first(lambda: chunk or choose_chunk(task))
    narrow = hosts.decide_on_first(
        lambda: bfloat16_is_faster() if precision == "auto" else precision == "bfloat16"
    )
    faithful = models_for_bfloat16(task, Devices.every(size)) if narrow else []
    return Tuning(size, hosts.decide_on_first(lambda: faithful))


def choose_chunk(task: Task) -> int:
    """How many faces go through a network at once, on each device."""
    teams = [[model.recogniser for model in team] for team in {each.models for each in task.populations}]
    work = math.ceil(min(stage.restarts * stage.faces for stage in task.schedule.rounds) / jax.device_count())
    if on_cpu():
        return CPU_CHUNK if 2 * work > CPU_CHUNK else CPU_CHUNK // 2  # padding costs as much as faces
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", math.inf)
    most = min(faces_that_fit(team, memory) for team in teams)
    return math.ceil(work / math.ceil(work / most))  # equal chunks, so that the last is not mostly padding


def faces_that_fit(recognisers: Sequence[Recogniser], memory: float) -> int:
    """The largest power of two whose backward pass leaves half of the free memory spare."""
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
    """Told from the hardware, not by timing, so that a seed gives the same pattern each time."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        features = Path("/proc/cpuinfo")
        return features.is_file() and "avx512_bf16" in features.read_text()
    nvidia = re.fullmatch(r"(\d+)\.(\d+)\w*", str(getattr(device, "compute_capability", "")))
    return not nvidia or tuple(map(int, nvidia.groups())) >= FIRST_WITH_BFLOAT16


def models_for_bfloat16(task: Task, devices: Devices) -> list[str]:
    """Those whose own program for the search scores unpainted faces in bfloat16 as float32 did."""
    faces = np.arange(min(CHECKED_FACES, len(task.crops)))

    def is_accurate(model: AnchoredModel, program: tuple[Kernel, Any]) -> bool:
        margins, _ = devices.map(*program, (task.crops[faces].astype(np.float32), model.anchors_for(faces)))
        wanted = (model.clean[faces] - model.threshold) / model.headroom
        if not (accurate := bool(np.abs(margins - wanted).max() <= MAX_MARGIN_ERROR)):
            note(f"{model.recogniser.name} is not accurate in bfloat16, so it is searched in float32.")
        return accurate

    accurate: list[str] = []
    for team in dict.fromkeys(population.models for population in task.populations):
        able = {model.recogniser.name: model for model in team if model.recogniser.graph_name}
        programs = margin_programs([*able.values()], devices, able)
        accurate += itertools.compress(able, map(is_accurate, able.values(), programs))
    return accurate
