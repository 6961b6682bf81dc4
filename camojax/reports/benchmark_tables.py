"""A benchmark's results as tables. Repeats are shown as their median and their range."""

from collections.abc import Iterator, Mapping
from typing import Any

from camojax.benchmark.equal_work import EqualWork
from camojax.benchmark.parts import BenchmarkResults
from camojax.benchmark.races import CLOSE, FamilyResults
from camojax.benchmark.time_to_quality import DEADLINES, Stage
from camojax.benchmark.timing import Spread
from camojax.benchmark.transfer import REFERENCE
from camojax.reports.tables import Cell, Table, tabulate

SIDES = {"ours": "camojax", "plain": "plain PyTorch", "tuned_float32": "tuned, float32", "tuned": "tuned"}
FLAT_STAGES = {
    "baseline": "The paper's method in plain PyTorch",
    "faster_steps": "+ our steps",
    "halving": "+ halving",
    "narrow_starts": "+ narrow starts: our search",
    "few_restarts": "+ 8 restarts at a time",
}
JUDGED_STAGES = FLAT_STAGES | {
    "halving": "+ halving, narrow starts, all models",
    "painter": "+ the camera painter: the default",
    "space": "+ free shapes",
    "strokes": "Strokes, in place of free shapes",
    "cma_es": "Strokes by CMA-ES",
    "tuned_pytorch": "Strokes in tuned PyTorch",
}
METHODS = {"ours": "Our search", "random": "Random search, with halving", "cma_es": "CMA-ES"}
FAMILY_METHODS = {"gradients": "gradients", "cma_es": "CMA-ES"}

# Each table's columns: the field of the results, and its heading.
ARRIVAL = {"evaluations": "evaluations", "searching": "searching (s)", "cold": "cold (s)", "warm": "warm (s)"}
RATIOS = {"cold_ratio": "ratio, cold", "warm_ratio": "ratio, warm"}
EMBED = {"ours": "camojax", "onnxruntime": "onnxruntime", "ratio": "ratio"}
SCALING = {
    "rate": "evaluations a second",
    "process_mib": "peak MiB, process",
    "device_mib": "peak MiB, device",
}
STEP = {
    "faces": "faces",
    "sweep": "sweep (ms)",
    "scan": "scan (ms)",
    "ratio": "sweep over scan",
    "scan_compile_seconds": "compiling the scan (s)",
}
ON_A_GPU = {
    "precision": "precision",
    "chunk": "chunk",
    "compile_seconds": "compile (CPU s)",
    "kernels": "kernels",
    "megabytes_per_evaluation": "MB an evaluation",
    "painter_megabytes": "of which the painter",
    "memory_megabytes": "memory (MB)",
}


def benchmark_tables(results: BenchmarkResults) -> Iterator[Table]:
    """Yields the tables of the parts that were measured."""
    if race := results.time_to_judged_quality:
        stages = in_words(race.stages, JUDGED_STAGES)
        yield _over_time("judged_rate", "Judged rate over time", stages)
        goal = f"a judged rate within {CLOSE} of {race.level:.3f}, the best that the paper's method gets"
        yield _arrivals("time_to_judged_quality", "Time to judged quality", stages, goal)
    if families := results.families:
        yield from _families(families)
    if results.equal_work:
        yield from _equal_work(results.equal_work)
    if race := results.time_to_quality:
        goal = f"a flat rate of {race.goal:g} for the first model"
        yield _arrivals("time_to_quality", "Time to quality", in_words(race.stages, FLAT_STAGES), goal)
    rows: dict[str, dict[str, Any]]
    if transfer := results.transfer:
        kinds, rows = {"reference": REFERENCE, "searched": "searched", "left_out": "left out"}, {}
        for operator, rates in ("determined", transfer.determined), ("standard", vars(transfer)):
            for kind, words in kinds.items():
                rows[f"{words}, {operator}"] = {model: f"{r['rate']:.3f}" for model, r in rates[kind].items()}
        caption = "The test people's pairs still recognised. A left-out model had no part in its search."
        yield _table("transfer", "Transfer", caption, "pattern", rows)
    if results.embed:
        yield _table(
            "embed", "Faces embedded a second", "In float32.", "model", _fields(results.embed, EMBED)
        )
    if rivals := results.without_gradients:
        caption = f"The first model on the validation people, after {rivals.forward_passes:,} forward passes."
        rows = {METHODS[name]: {"still recognised": rate} for name, rate in rivals.rates.items()}
        yield _table("without_gradients", "What gradients buy", caption, "search", rows)
    if results.scaling:
        sizes = {f"{kind}: {n}": each for kind, by_n in results.scaling.items() for n, each in by_n.items()}
        yield _table(
            "scaling", "Scaling", "One step on the first model.", "size", _fields(sizes, SCALING), ""
        )
    if results.step:
        caption, rows = "One restart on one device, with the camera painter.", _fields(results.step, STEP)
        yield _table("step", "A sweep's step beside a plain scan", caption, "network", rows)
    if models := results.compile_for_gpu:
        rows = _fields(
            {f"{name}, {e.gpu}": e for name, h100 in models.items() for e in (h100, h100.t4)}, ON_A_GPU
        )
        caption = "Read from the search's program, compiled here without autotuning. Nothing ran on a GPU."
        yield _table("compile_for_gpu", "Compiled for a GPU (estimate)", caption, "model and GPU", rows)
    if run := results.whole_run:
        same = {name: "yes" if each else "no" for name, each in run.same_pattern.items()}
        rows = {name: {"seconds": s, "same pattern": same.get(name, "")} for name, s in run.seconds.items()}
        caption = f"Embeddings lie within {max(run.embedding_errors.values()):.1e} of the CPU's."
        yield _table("whole_run", "From start to report", caption, "run", rows)


def benchmark_verdict(results: BenchmarkResults) -> Iterator[str]:
    """Yields the ratios of equal work in words, and why any model has none."""
    if results.geometric_means:
        yield (
            "Equal work on flat bands, as a geometric mean: {tuned:.2f} times tuned PyTorch's rate, "
            "{tuned_float32:.2f} times its rate in float32, and {plain:.2f} times plain PyTorch's."
        ).format(**results.geometric_means)
    reasons = {work.no_baseline for work in (results.equal_work or {}).values() if work.no_baseline}
    yield from (f"No baseline: {reason}." for reason in sorted(reasons))


def in_words(stages: dict[str, Stage], names: dict[str, str], prefix: str = "") -> dict[str, Stage]:
    """Returns the stages of a race under the names that a reader sees."""
    return {prefix + names[key] + " (estimate)" * stage.estimated: stage for key, stage in stages.items()}


def family_stages(families: dict[str, FamilyResults]) -> dict[str, Stage]:
    """Returns the searches of every family, each under the names of its family and its method."""
    named = (in_words(family.stages, FAMILY_METHODS, f"{name}, by ") for name, family in families.items())
    return {name: stage for stages in named for name, stage in stages.items()}


def _equal_work(works: dict[str, EqualWork]) -> Iterator[Table]:
    works = {name + " (random weights)" * work.random_init: work for name, work in works.items()}
    rates, costs = _fields(works, SIDES), _fields(works, {"precision": "precision"})
    for name, work in works.items():
        rates[name] |= {f"ratio to {SIDES[side]}": work.ratios.get(side) for side in list(SIDES)[2:]}
        costs[name]["share of matmul peak"] = f"{work.share_of_peak:.1%}"
        costs[name]["time outside the recogniser"] = f"{work.outside_recogniser:.1%}"
        costs[name] |= {f"start, {cache} (s)": seconds for cache, seconds in work.compile.items()}
    caption = "Gradient evaluations a second. Both sides paint flat stripes and chevrons."
    yield _table("equal_work", "Equal work", caption, "model", rates, "not measured")
    caption = "A start traces, compiles or loads the programs, and checks the precision."
    yield _table("costs", "Where our time goes", caption, "model", costs)


def _families(families: dict[str, FamilyResults]) -> Iterator[Table]:
    rows = _fields(families, {"opacity": "opacity", "evaluations_per_second": "evaluations a second"})
    for name, family in families.items():
        rows[name] |= {f"start, {cache} (s)": s for cache, s in family.stages["gradients"].start.items()}
    stages, goal = family_stages(families), f"a judged rate of {family.goal:g}"
    yield _over_time("families_judged_rate", "Each family's judged rate over time", stages)
    yield _table("families", "Each family's speed", "With all the models.", "family", rows)
    yield _arrivals("families_time_to_quality", "Each family's time to quality", stages, goal)


def _over_time(key: str, title: str, stages: dict[str, Stage]) -> Table:
    rows = {
        name: {f"{s} s, {cache}": rates[s] for cache, rates in stage.rates_after.items() for s in DEADLINES}
        | {"at its end": stage.best, "at its end, determined": stage.determined}
        for name, stage in stages.items()
    }
    caption = (
        "The share of the validation people's pairs that a standard operator still recognises, under the "
        "pattern that a search holds after so many seconds with its start. A search that has ended keeps its "
        "pattern, which the last column scores with a determined operator."
    )
    return _table(key, title, caption, "search", rows, "no pattern")


def _arrivals(key: str, title: str, stages: dict[str, Stage], goal: str) -> Table:
    columns = ARRIVAL | (RATIOS if any(each.warm_ratio for each in stages.values()) else {})
    caption = f"Until a search holds a pattern with {goal}, on the validation people."
    return _table(key, title, caption, "search", _fields(stages, columns | {"never": "seeds that missed"}))


def _fields(results: Mapping[str, object], columns: dict[str, str]) -> dict[str, dict[str, Any]]:
    """Returns some fields of each result, under their headings."""
    return {name: {text: getattr(each, f) for f, text in columns.items()} for name, each in results.items()}


def _table(
    key: str, title: str, caption: str, label: str, rows: dict[str, dict[str, Any]], missing: str = "never"
) -> Table:
    """Builds a table of words, numbers and spreads. `missing` is written in place of None."""

    def text(value: str | float | None) -> str:
        if value is None or isinstance(value, str):
            return missing if value is None else value
        return f"{value:,.0f}" if value >= 100 or value % 1 == 0 else f"{value:#.3g}".rstrip(".")

    def cell(value: Spread | str | float | None) -> Cell:
        if not isinstance(value, Spread):
            return Cell(text(value))
        return Cell(text(value.median), f"{text(value.low)} to {text(value.high)}" if value.each[1:] else "")

    cells = (([name], {heading: cell(value) for heading, value in row.items()}) for name, row in rows.items())
    return tabulate(key, title, caption, [label], cells)
