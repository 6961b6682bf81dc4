"""A sweep from start to report on this machine's devices: cold, warm, and stopped and resumed."""

import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np

from camojax.benchmark.engine import forget_programs
from camojax.faces.portraits import vary_portraits
from camojax.program_cache import program_cache
from camojax.recognisers.recogniser import Recogniser
from camojax.runtime.populations import StepReport
from camojax.types import Json

Workflow = Callable[..., Json]


@dataclass(frozen=True)
class WholeRun:
    """Times, and checks that the devices give right answers. It holds no face, pattern or path."""

    settings: Json  # of the sweep, with the chunk and precision that it chose
    seconds: dict[str, float]  # of the "cold" and "warm" sweeps, the "resumed" one's sittings, and "evaluate"
    seconds_by_stage: dict[str, dict[str, float]]  # of the cold and warm sweeps
    rates: dict[str, Json]  # of the cold sweep's pattern, by model
    same_pattern: dict[str, bool]  # whether the warm and resumed sweeps found the cold one's, bit for bit
    embedding_errors: dict[str, float]  # each model's largest distance from its unit vectors on the CPU


class _Stopped(Exception):
    pass


def measure_whole_run(sweep: Workflow, evaluate: Workflow, recognisers: Sequence[Recogniser]) -> WholeRun:
    """Runs the workflows, which lack only their folders and pattern, with an empty cache of programs."""
    seconds: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as scratch, program_cache(Path(scratch, "programs")):

        def timed(name: str, workflow: Workflow, **options: object) -> Json:
            forget_programs()
            started = time.monotonic()
            try:
                return workflow(out=Path(scratch, name), **options)
            finally:
                seconds[name] = seconds.get(name, 0) + time.monotonic() - started

        def stop_halfway(report: StepReport) -> None:
            if 2 * report.step >= runs["cold"]["settings"]["steps"]:
                raise _Stopped

        runs = {name: timed(name, sweep) for name in ("cold", "warm")}
        with suppress(_Stopped):
            timed("resumed", sweep, on_step=stop_halfway, checkpoint_seconds=0)
        timed("resumed", sweep)
        timed("evaluate", evaluate, pattern=Path(scratch, "cold"))
        found = {name: Path(scratch, name, "best.json").read_bytes() for name in ("cold", "warm", "resumed")}
    return WholeRun(
        runs["cold"]["settings"],
        seconds,
        {name: run["seconds_by_stage"] for name, run in runs.items()},
        {
            name: {kind: rates[kind] for kind in ("clean", "painted")}
            for name, rates in runs["cold"]["rates"].items()
        },
        {name: found[name] == found["cold"] for name in ("warm", "resumed")},
        {recogniser.name: _embedding_error(recogniser) for recogniser in recognisers},
    )


def _embedding_error(recogniser: Recogniser) -> float:
    faces = vary_portraits(count=2).crops
    with jax.default_device(jax.devices("cpu")[0]):
        wanted = np.asarray(
            jax.jit(recogniser.network)(jax.device_get(recogniser.weights), np.float32(faces))
        )
    wanted = wanted / np.linalg.norm(wanted, axis=1, keepdims=True)
    return float(np.linalg.norm(recogniser.embed(faces) - wanted, axis=1).max())
