"""Finds PyTorch's fastest way to do the work, by trying each."""

from dataclasses import asdict, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch._dynamo.exc import TorchDynamoException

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

BATCHES = {"cpu": (2, 4, 8, 16, 32, 64), "cuda": (64, 256, 512, 1024)}  # faces
PAST_THE_PEAK = 0.8  # of the fastest batch's rate: below this, larger batches have outgrown the cache
MOST_COSINE_ERROR = 1e-3
TRIAL_SECONDS = 0.5


class Trial(NamedTuple):
    """A form and a batch size that were tried, and their evaluations a second."""

    rate: float
    form: Form
    job: Job


def plain_job(task: Task) -> Job:
    """Returns a step of the paper's method in eager float32. Raises `NoTwin` unless its scores are ours."""
    if on_cpu() != (Form().device.type == "cpu"):
        raise NoTwin("PyTorch and JAX do not see the same kind of device")
    torch.backends.cudnn.benchmark = True
    plain = Baseline(task, Form())
    _require_agreement(plain)
    return _job(plain, SCHEDULES["paper"].rounds[0].faces)


def tune(task: Task, half: bool) -> tuple[dict[str, Job], Json]:
    """Returns the plain job, the fastest in float32 and the fastest of all, and a record of the trials."""
    jobs, trials = {"plain": plain_job(task)}, list[Trial]()
    for in_bfloat16 in {False, half}:
        trials += _try_forms(task, Form(channels_last=True, half=in_bfloat16, frozen_prelu=True))
    chosen = {"tuned_float32": _fastest([t for t in trials if not t.form.half]), "tuned": _fastest(trials)}
    return jobs | {name: trial.job for name, trial in chosen.items()}, {
        "forms": {name: _describe(trial) for name, trial in chosen.items()},
        "trials": [_describe(trial) for trial in trials],
    }


def _try_forms(task: Task, form: Form) -> list[Trial]:
    """Tries each batch size. At the fastest, it then tries PyTorch's own `prelu`, and compiling."""
    trials: list[Trial] = []
    for faces in BATCHES[form.device.type]:
        trials += _try(task, form, faces)
        if trials[2:] and trials[-1].rate < PAST_THE_PEAK * _fastest(trials).rate:
            break
    faces = _fastest(trials).job.evaluations
    trials += _try(task, replace(form, frozen_prelu=False), faces)
    torch._dynamo.config.recompile_limit += 1  # each form and model counts against it
    return trials + _try(task, replace(_fastest(trials).form, compiled=True), faces)


def _fastest(trials: list[Trial]) -> Trial:
    if not trials:
        raise NoTwin("PyTorch ran out of memory")
    return max(trials, key=lambda trial: trial.rate)


def _describe(trial: Trial) -> Json:
    return asdict(trial.form) | {"batch": trial.job.evaluations, "rate": trial.rate}


def _try(task: Task, form: Form, faces: int) -> list[Trial]:
    try:
        job = _job(Baseline(task, form), faces)
        return [Trial(rate(job, TRIAL_SECONDS), form, job)]
    except (torch.OutOfMemoryError, TorchDynamoException) as error:
        note(f"PyTorch could not run as {form}: {str(error).splitlines()[0]}")
        return []


def _job(baseline: Baseline, faces: int) -> Job:
    """To the baseline's gain, a batch renders only one pattern, and the optimiser takes no step."""
    parameters = baseline.parameters(_patterns(1))

    def run() -> float:
        baseline.backward(parameters, 0, faces)
        # pyrefly: ignore[missing-attribute]
        return parameters["width"].grad.sum().item()

    run()  # so that no timing includes compiling
    return Job(run, faces)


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
