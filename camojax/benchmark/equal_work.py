"""Gradient evaluations a second on one model: ours, and each form of the PyTorch baseline."""

import statistics
from importlib.util import find_spec

from camojax.benchmark.engine import Engine
from camojax.benchmark.timing import Job, rates_in_turn, seconds, spread
from camojax.console import note
from camojax.types import Json

RIVALS = ("plain", "tuned_float32", "tuned")


def measure_equal_work(engine: Engine, repeats: int, least_seconds: float) -> Json:
    jobs, forms = _baselines(engine)
    # Where the fastest form is a float32 one, it is timed once and listed twice.
    distinct = {name: job for name, job in jobs.items() if name == "tuned" or job is not jobs["tuned"]}
    jobs = {"ours": engine.steady(least_seconds), **distinct, "matmul": engine.matmul()}
    rates = rates_in_turn(jobs, repeats, least_seconds)
    peak, operations = rates.pop("matmul"), engine.operations()
    measured = {
        "precision": "bfloat16" if engine.in_bfloat16 else "float32",
        "chunk": engine.devices.chunk,
        "ours": spread(rates["ours"]),
        "operations": operations,
        "matmul_peak": max(peak),
        "share_of_peak": statistics.median(rates["ours"]) * operations / max(peak),
        "outside_recogniser": _share_outside(engine, statistics.median(rates["ours"])),
        "ratio": None,
    }
    if "tuned" not in rates:
        return measured | forms
    rates.setdefault("tuned_float32", rates["tuned"])
    if statistics.median(rates["tuned_float32"]) > statistics.median(rates["tuned"]):  # a trial was lucky
        rates["tuned"], forms["forms"]["tuned"] = rates["tuned_float32"], forms["forms"]["tuned_float32"]
    ratios = {
        name: spread([a / b for a, b in zip(rates["ours"], rates[name], strict=True)]) for name in RIVALS
    }
    rivals = {name: spread(rates[name]) for name in RIVALS}
    return measured | rivals | {"ratio": ratios["tuned"]["median"], "ratios": ratios} | forms


def _share_outside(engine: Engine, steady_rate: float) -> float:
    """Of a whole search: its time with the recogniser taken out, over its time with it."""
    idle = engine.without_recogniser()
    idle.step(idle.devices.mesh.size, 1).run()
    return seconds(idle.search) * steady_rate / idle.task.schedule.evaluations


def _baselines(engine: Engine) -> tuple[dict[str, Job], Json]:
    if not find_spec("torch"):
        return {}, {"no_baseline": "PyTorch is not installed: pip install torch evosax"}
    from camojax.benchmark.baseline.forms import NoTwin
    from camojax.benchmark.baseline.tuning import tune

    try:
        return tune(engine.task, half=bool(engine.in_bfloat16))
    except NoTwin as reason:
        note(f"Timing our side alone, since {reason}.")
        return {}, {"no_baseline": str(reason)}
