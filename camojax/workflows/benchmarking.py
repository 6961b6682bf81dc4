"""`benchmark`: the search's speed, beside the paper's method in PyTorch."""

import os
import platform
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import jax

from camojax.benchmark.compile_for_gpu import compile_for_gpus
from camojax.benchmark.embedding import measure_embedding
from camojax.benchmark.engine import Engine, measure_scaling, time_starts
from camojax.benchmark.equal_work import EqualWork, geometric_means, measure_equal_work
from camojax.benchmark.gpu_targets import load_cuda_plugin
from camojax.benchmark.judged_quality import PATIENCE, measure_judged_quality
from camojax.benchmark.race import GOAL, Race
from camojax.benchmark.results import BenchmarkResults
from camojax.benchmark.step_cost import measure_step_cost
from camojax.benchmark.time_to_quality import measure_time_to_quality
from camojax.benchmark.transfer import measure_transfer
from camojax.benchmark.whole_run import measure_whole_run
from camojax.benchmark.without_gradients import compare_without_gradients
from camojax.calibration.models import calibrate, calibrate_all
from camojax.console import note, show
from camojax.errors import InputError, require_choice, require_range
from camojax.evaluation.summary import describe_versions
from camojax.faces.loading import Preparation, load_split
from camojax.files.outputs import claimed, claims_output
from camojax.files.writing import as_json, write_json, write_text
from camojax.ops.platforms import on_cpu
from camojax.recognisers.loading import Spec, load_recognisers, made_up_recogniser
from camojax.recognisers.onnx_files import OnnxNetwork
from camojax.recognisers.recogniser import Recogniser
from camojax.recognisers.specs import parse_specs
from camojax.recognisers.zoo import BUILT_IN, ZOO
from camojax.reports.benchmark_plot import write_benchmark_plot, write_race_plot
from camojax.reports.benchmark_tables import benchmark_tables, benchmark_verdict
from camojax.reports.exports import markdown_table
from camojax.reports.terminal import show_tables
from camojax.runtime.autotune import autotune, require_machine_flags
from camojax.runtime.task import Task
from camojax.scoring.judge import load_judge
from camojax.sweep.config import SweepConfig, SweepFlags
from camojax.sweep.tasks import make_task
from camojax.types import Json
from camojax.workflows.evaluating import evaluate
from camojax.workflows.jax_setup import configured_jax
from camojax.workflows.options import take_fields, words
from camojax.workflows.sweeping import sweep

PARTS = ("scaling", "equal_work", "time_to_quality", "time_to_judged_quality", "without_gradients")
MADE_UP = ("ir50", "transface")
FLAT_LEARNING_RATE, JUDGED_LEARNING_RATE = 0.3, 0.1  # of the paper's method, tuned for each race


@claims_output()
def benchmark(
    *,
    faces: str | Path | None = None,
    models: Spec | Sequence[Spec] = BUILT_IN,
    out: str | Path | None = None,
    pairs: str | Path | None = None,
    parts: str | Sequence[str] = PARTS,
    made_up: str | Sequence[str] = MADE_UP,
    repeats: int = 3,
    seconds: float = 4,
    seeds: int = 9,
    goal: float = GOAL,
    baseline_learning_rate: float | None = None,
    patience: int = PATIENCE,
    run_baseline: bool | None = None,
    chunk: int | None = None,
    precision: str = "auto",
    **options: Any,
) -> Json:
    """Times the search, and returns what benchmark.json holds. Its files are written after each part.

    `families`, `optimiser` and `loss` may be your own, as in `sweep`. They apply to camojax's search, and the
    searches without gradients get the same space and loss.
    """
    parts, made_up = words(parts), [name for name in words(made_up) if name != "none"]
    preparation = take_fields(Preparation, options)
    config = SweepFlags(**options).resolve()
    for part in parts:
        require_choice("parts", part, (*PARTS, "step", "transfer", "embed", "compile_for_gpu", "whole_run"))
    for name in made_up:
        require_choice("made_up", name, ["none", *(entry.name for entry in ZOO.values() if entry.network)])
    if "seed" in options or len(config.spaces) > 1:
        raise InputError(
            "A benchmark takes --seeds in place of `seed`, and one mode of `quick` or `thorough`."
        )
    if "embed" in parts and not find_spec("onnxruntime"):
        raise InputError('--parts embed needs onnxruntime: pip install ".[benchmark]".')
    require_range("repeats", repeats, 1, 100)
    require_range("seconds", seconds, 0, 600)
    require_range("seeds", seeds, 1, 1000)
    require_range("patience", patience, 1, 10_000)
    require_range("goal", goal, 0, 1)
    if baseline_learning_rate is not None:
        require_range("baseline_learning_rate", baseline_learning_rate, 1e-6, 1)
    require_machine_flags(chunk, precision)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs the same GPU

    with configured_jax():
        if "compile_for_gpu" in parts:
            load_cuda_plugin()
        recognisers = load_recognisers(models)
        if "transfer" in parts and len(recognisers) < 2:
            raise InputError("--parts transfer leaves one model out at a time: give two --models or more.")
        config.check_for(1)
        folder, results = claimed(out), _describe(config)
        works: dict[str, EqualWork] = {}

        def record(**measured: Any) -> None:
            nonlocal results
            results = replace(results, **measured)
            _write(folder, results)

        def measure_work(task: Task) -> None:
            note(f"Equal work on {(name := task.populations[0].names[0])}.")
            works[name] = measure_equal_work(*time_starts(task, chunk, precision), repeats, seconds)
            record(equal_work=dict(works), geometric_means=geometric_means(works.values()))

        if set(parts) & {*PARTS, "step", "transfer"}:
            split = load_split(faces, pairs=pairs, preparation=preparation)
            calibrated, split = calibrate_all(recognisers, split)
            results = replace(
                results, faces=split.description, models={m.name: m.describe() for m in calibrated}
            )
            first, flat = (
                calibrated[0],
                SweepFlags(opacity=config.opacity, focus=0).resolve(),
            )  # the paper's loss
            engine = Engine.start(make_task(config, [first], split), chunk, precision)
            race = Race([first], split, engine.devices, engine.in_bfloat16, goal, config.opacity)
            flags = {flag: value for flag, value in options.items() if flag != "opacity"}
            for_real = not on_cpu() if run_baseline is None else run_baseline
            if "scaling" in parts:  # first, while the process holds little else
                record(scaling=measure_scaling(engine, repeats))
            if "step" in parts:
                camera = SweepFlags(**options).resolve(can_judge=True)
                engines = {
                    m.name: Engine.start(make_task(camera, [m], split), chunk, precision) for m in calibrated
                }
                free = engines[first.name].without_recogniser()
                timed = {"free, one face": (free, 1), "free": (free, 8)} | {
                    k: (e, 8) for k, e in engines.items()
                }
                record(
                    step={name: measure_step_cost(*each, repeats, seconds) for name, each in timed.items()}
                )
            if {"equal_work", "time_to_quality"} & set(parts):
                measure_work(make_task(flat, [first], split))
            if "time_to_quality" in parts:
                work = works[first.name]
                record(
                    time_to_quality=measure_time_to_quality(
                        race, seeds, baseline_learning_rate or FLAT_LEARNING_RATE, flags, work, for_real
                    )
                )
            if {"time_to_judged_quality", "transfer"} & set(parts):
                tuning = autotune(make_task(config, calibrated, split), chunk, precision)
                judge = load_judge(split.faces, 0, preparation.detector, None)
                meshed = judge.detector is not None
                on_all = replace(race, models=calibrated, in_bfloat16=tuning.bfloat16, judge=judge)
            if "time_to_judged_quality" in parts:
                rate = baseline_learning_rate or JUDGED_LEARNING_RATE
                raced = measure_judged_quality(on_all, repeats, rate, flags, precision, for_real, patience)
                record(time_to_judged_quality=raced)
            if "transfer" in parts:
                record(transfer=measure_transfer(on_all, judge, SweepFlags(**options).resolve(meshed)))
            if "without_gradients" in parts:
                record(without_gradients=compare_without_gradients(race, repeats, flags))
            if "equal_work" in parts:
                for model in calibrated[1:]:
                    measure_work(make_task(flat, [model], split))
                for name in (name for name in made_up if name not in works):
                    measure_work(_task_on_portraits(made_up_recogniser(name), flat))
        if "embed" in parts:
            from_files = {
                recogniser.name: measure_embedding(recogniser, path, repeats, seconds)
                for recogniser, choice in zip(recognisers, parse_specs(models), strict=True)
                if isinstance(recogniser.network, OnnxNetwork) and (path := choice.fetch())
            }
            record(embed=from_files)
        if "whole_run" in parts:
            inputs = {"faces": faces, "models": models, "pairs": pairs, **vars(preparation)}
            search: Json = {"preset": "thorough", "chunk": chunk, "precision": precision} | options
            workflows = partial(sweep, **inputs, **search), partial(evaluate, **inputs)
            record(whole_run=measure_whole_run(*workflows, recognisers))
        if "compile_for_gpu" in parts:
            camera = SweepFlags(**options).resolve(can_judge=True)
            for recogniser in recognisers:
                note(f"Compiling {recogniser.name} for GPUs.")
                compiled = {recogniser.name: compile_for_gpus(recogniser, camera, chunk, precision)}
                record(compile_for_gpu=(results.compile_for_gpu or {}) | compiled)
    for line in benchmark_verdict(results):
        show(line)
    show_tables(benchmark_tables(results))
    note(f"Wrote {folder}: benchmark.md has each figure's spread.")
    return as_json(results) | {"out": str(folder)}


def _task_on_portraits(recogniser: Recogniser, config: SweepConfig) -> Task:
    """A large model would take longer to embed the user's faces than to be timed."""
    split = load_split(None)
    return make_task(config, [calibrate(recogniser, split)], split)


def _describe(config: SweepConfig) -> BenchmarkResults:
    machine = {
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "cores": cv2.getNumberOfCPUs(),
        "system": platform.platform(),
    }
    return BenchmarkResults(machine, describe_versions("torch", "evosax"), config.recorded, {}, {})


def _write(folder: Path, results: BenchmarkResults) -> None:
    write_json(folder / "benchmark.json", as_json(results))
    tables = map(markdown_table, benchmark_tables(results))
    write_text(
        folder / "benchmark.md", "\n".join(["# Benchmark\n", *benchmark_verdict(results), "", *tables])
    )
    if results.time_to_judged_quality:
        write_race_plot(folder / "judged-quality.png", results.time_to_judged_quality)
    if results.equal_work:
        write_benchmark_plot(folder / "benchmark.png", results.equal_work, results.time_to_quality)
