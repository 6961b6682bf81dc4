"""Gradient evaluations a second on one model, for us and for PyTorch. Both paint the same flat bands."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.util import find_spec

import numpy as np

from camojax.benchmark.engine import Engine
from camojax.benchmark.timing import Job, Spread, rate, rates_in_turn, seconds, spread
from camojax.console import note
from camojax.runtime.task import Task
from camojax.types import Json

RIVALS = ("plain", "tuned_float32", "tuned")


@dataclass(frozen=True, kw_only=True)
class EqualWork:
    """One model's rates. The fields from `plain` on need PyTorch, or else `no_baseline` says why not."""

    precision: str
    chunk: int
    ours: Spread
    operations: float  # in an evaluation
    matmul_peak: float  # operations a second
    share_of_peak: float
    outside_recogniser: float  # as a share of a search's time
    compile: dict[str, float]  # seconds, with a "cold" and a "warm" cache
    random_init: bool  # the model has untrained weights
    plain: Spread | None = None
    tuned_float32: Spread | None = None
    tuned: Spread | None = None
    ratio: float | None = None  # ours over tuned
    ratios: dict[str, Spread] = field(default_factory=dict)
    forms: dict[str, Json] = field(default_factory=dict)
    trials: list[Json] = field(default_factory=list)
    no_baseline: str | None = None


def measure_equal_work(
    engine: Engine, starts: dict[str, float], repeats: int, least_seconds: float
) -> EqualWork:
    """Times our search and each baseline in turn. `starts` are the engine's seconds to start."""
    jobs, forms = _baselines(engine.task, tuned=True, half=bool(engine.in_bfloat16))
    # Where the fastest form is a float32 one, it is timed once and listed twice.
    distinct = {name: job for name, job in jobs.items() if name == "tuned" or job is not jobs["tuned"]}
    jobs = {"ours": engine.steady(least_seconds), **distinct, "matmul": engine.matmul()}
    rates = rates_in_turn(jobs, repeats, least_seconds)
    peak, operations, ours = max(rates.pop("matmul")), engine.operations(), statistics.median(rates["ours"])
    if "tuned" in rates:
        rates.setdefault("tuned_float32", rates["tuned"])
        if statistics.median(rates["tuned_float32"]) > statistics.median(rates["tuned"]):  # a trial was lucky
            rates["tuned"], forms["forms"]["tuned"] = rates["tuned_float32"], forms["forms"]["tuned_float32"]
    ratios = {
        name: spread(np.divide(rates["ours"], rates[name]).tolist()) for name in RIVALS if name in rates
    }
    sides: Json = {side: spread(each) for side, each in rates.items()}
    return EqualWork(
        precision="bfloat16" if engine.in_bfloat16 else "float32",
        chunk=engine.devices.chunk,
        operations=operations,
        matmul_peak=peak,
        share_of_peak=ours * operations / peak,
        outside_recogniser=_share_outside(engine, ours),
        compile=starts,
        random_init=engine.task.populations[0].models[0].recogniser.random_init,
        ratio=ratios["tuned"].median if ratios else None,
        ratios=ratios,
        **sides | forms,
    )


def plain_rate(task: Task) -> float:
    """Returns plain PyTorch's evaluations a second on a task's first model, or 0 if it cannot run that."""
    jobs, _ = _baselines(task)
    return statistics.median(rate(jobs["plain"]) for _ in range(3)) if jobs else 0


def geometric_means(works: Iterable[EqualWork]) -> dict[str, float] | None:
    """Averages the median ratio to each form of the baseline, over the models that have one."""
    medians = [[work.ratios[side].median for side in RIVALS] for work in works if work.ratios]
    return dict(zip(RIVALS, map(statistics.geometric_mean, zip(*medians, strict=True)), strict=False)) or None


def _share_outside(engine: Engine, steady_rate: float) -> float:
    """Returns the share of a whole search's time that would remain if the recogniser cost nothing."""
    idle = engine.without_recogniser()
    inside = engine.task.evaluations * max(1 / steady_rate - 1 / rate(idle.steady(0)), 0)
    idle.warm_up(idle.task)
    outside = seconds(lambda: idle.search(idle.task))
    return outside / (outside + inside)


def _baselines(task: Task, tuned: bool = False, half: bool = False) -> tuple[dict[str, Job], Json]:
    if not find_spec("torch"):
        return {}, {"no_baseline": "PyTorch is not installed: pip install torch evosax"}
    from camojax.benchmark.baseline.forms import NoTwin
    from camojax.benchmark.baseline.tuning import plain_job, tune

    try:
        return tune(task, half) if tuned else ({"plain": plain_job(task)}, {})
    except NoTwin as reason:
        note(f"Timing our side alone, since {reason}.")
        return {}, {"no_baseline": str(reason)}
