"""Finds PyTorch's fastest way to do the work, by trying each."""

from dataclasses import asdict, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from camojax.benchmark.baseline.forms import Form, NoTwin
from camojax.benchmark.baseline.search import Baseline
from camojax.benchmark.timing import Job, rate
from camojax.console import note
from camojax.ops.platforms import on_cpu
from camojax.painting.flat import paint_face
from camojax.patterns.bands import Bands
from camojax.patterns.pattern import Pattern
from camojax.patterns.space import take
from camojax.runtime.schedule import SCHEDULES
from camojax.runtime.task import Task
from camojax.types import Json

FACES = 4  # for each of the batched restarts
BATCHED_RESTARTS = {"cpu": (2, 8, 16), "cuda": (16, 64)}
MOST_COSINE_ERROR = 1e-3
TRIAL_SECONDS = 1.0


class Trial(NamedTuple):
    rate: float
    form: Form
    restarts: int
    job: Job


def plain_job(task: Task) -> Job:
    """One step of the paper's method, in eager float32. Raises `NoTwin` unless its scores are ours."""
    if on_cpu() != (Form().device.type == "cpu"):
        raise NoTwin("PyTorch and JAX do not see the same kind of device")
    torch.backends.cudnn.benchmark = True
    plain = Baseline(task, Form())
    _require_agreement(plain)
    job = _job(plain, 1, SCHEDULES["paper"].rounds[0].faces)
    job.run()
    return job


def tune(task: Task, half: bool) -> tuple[dict[str, Job], Json]:
    """The plain form, the fastest in float32, and the fastest of all; and what each trial gave."""
    jobs = {"plain": plain_job(task)}
    trials: list[Trial] = []
    for form in [Form(channels_last=True), Form(channels_last=True, half=True)][: 1 + half]:
        eager = [_try(task, form, restarts) for restarts in BATCHED_RESTARTS[form.device.type]]
        trials += filter(None, [*eager, _try(task, replace(form, compiled=True), _fastest(eager).restarts)])
    chosen = {"tuned_float32": _fastest([t for t in trials if not t.form.half]), "tuned": _fastest(trials)}
    return jobs | {name: trial.job for name, trial in chosen.items()}, {
        "forms": {name: _describe(trial) for name, trial in chosen.items()},
        "trials": [_describe(trial) for trial in trials],
    }


def _fastest(trials: list[Trial] | list[Trial | None]) -> Trial:
    if not any(trials):
        raise NoTwin("PyTorch ran out of memory")
    return max(filter(None, trials), key=lambda trial: trial.rate)


def _describe(trial: Trial) -> Json:
    return asdict(trial.form) | {"batch": trial.job.evaluations, "rate": trial.rate}


def _try(task: Task, form: Form, restarts: int) -> Trial | None:
    if form.compiled:  # each form and model would count against torch's limit on compiling one function
        torch._dynamo.config.recompile_limit += 1
    try:
        job = _job(Baseline(task, form), restarts, FACES)
        job.run()
        return Trial(rate(job, TRIAL_SECONDS), form, restarts, job)
    except (torch.OutOfMemoryError, torch._dynamo.exc.TorchDynamoException) as error:
        note(f"PyTorch could not run as {form}: {str(error).splitlines()[0]}")
        return None


def _job(baseline: Baseline, restarts: int, faces: int) -> Job:
    """The optimiser's own step is left out, to the baseline's gain."""
    parameters = baseline.parameters(_patterns(restarts))

    def run() -> float:
        baseline.backward(parameters, 0, faces)
        return parameters["width"].grad.sum().item()  # type: ignore[union-attr]

    return Job(run, restarts * faces)


def _patterns(count: int) -> Pattern:
    return Bands().sample(np.random.default_rng(0), count, narrow=True)


def _require_agreement(baseline: Baseline) -> None:
    task, target, patterns = baseline.task, baseline.target, _patterns(2)
    painted = [
        paint_face(partial(Bands().render, take(patterns, n)), task.crops[0], task.masks[0], task.opacity)
        for n in range(2)
    ]
    try:
        margins = baseline.backward(baseline.parameters(patterns), 0, 1).numpy(force=True)[:, 0]
    except RuntimeError as error:
        raise NoTwin(f"PyTorch could not run it on a batch ({str(error).splitlines()[0]})") from None
    cosines = target.recogniser.embed(np.array(painted)) @ target.anchors[0]
    if not np.abs(margins * target.headroom + target.threshold - cosines).max() <= MOST_COSINE_ERROR:
        raise NoTwin("its PyTorch twin gives other scores")
