"""A benchmark's results as tables."""

from collections.abc import Iterator

from camojax.benchmark.compile_for_gpu import Estimates
from camojax.benchmark.judged_quality import CLOSE, Entrant
from camojax.benchmark.results import BenchmarkResults
from camojax.benchmark.time_to_quality import Stage
from camojax.benchmark.timing import Spread
from camojax.benchmark.transfer import REFERENCE
from camojax.reports.tables import Cell, Row, Table, tabulate

SIDES = {"ours": "camojax", "plain": "plain PyTorch", "tuned_float32": "tuned, float32", "tuned": "tuned"}
STAGES = {
    "baseline": "The paper's method in plain PyTorch",
    "faster_steps": "+ our steps",
    "halving": "+ halving",
    "narrow_starts": "+ narrow starts: our search",
    "few_restarts": "+ 8 restarts at a time",
}
ENTRANTS = {
    "baseline": STAGES["baseline"],
    "faster_steps": STAGES["faster_steps"],
    "halving": "+ halving, narrow starts, all models",
    "painter": "+ the camera painter: the default",
    "space": "+ free shapes",
    "cma_es": "Free shapes by CMA-ES",
}
METHODS = {"ours": "Our search", "random": "Random search, with halving", "cma_es": "CMA-ES"}


def benchmark_tables(results: BenchmarkResults) -> Iterator[Table]:
    """The tables of the parts that were measured."""
    rates, costs, rows = list[Row](), list[Row](), list[Row]()
    for name, work in (results.equal_work or {}).items():
        cells = {words: _spread(getattr(work, side)) for side, words in SIDES.items()}
        cells |= {f"ratio to {SIDES[side]}": _spread(work.ratios.get(side)) for side in list(SIDES)[2:]}
        rates.append(([name + " (made-up weights)" * work.made_up], cells))
        cost = {"share of matmul peak": f"{work.share_of_peak:.1%}"}
        cost["time outside the recogniser"] = f"{work.outside_recogniser:.1%}"
        cost |= {f"start, {cache} (s)": _figure(seconds) for cache, seconds in work.compile.items()}
        costs.append(([name, work.precision], cost))
    if results.equal_work:
        caption = "Gradient evaluations a second: the median of the repeats, and their range."
        yield tabulate("equal_work", "Equal work", caption, ["model"], rates)
        caption = "A start traces, compiles or loads the programs, and checks the precision."
        yield tabulate("costs", "Where our time goes", caption, ["model", "precision"], costs)
    if race := results.time_to_quality:
        caption = (
            f"Until a search holds a pattern that leaves the first model at {race.goal:g} on the validation "
            f"people: the median of {race.seeds} seeds, their range, and how many never got there."
        )
        stages = (([stage_name(name, stage)], _stage(stage)) for name, stage in race.stages.items())
        yield tabulate("time_to_quality", "Time to quality", caption, ["search"], stages)
    if judged := results.time_to_judged_quality:
        caption = (
            f"Until a search is within {CLOSE} of {judged.level:.3f}, the best judged rate of the paper's "
            "method on the validation people: the median over seeds, and the range."
        )
        entrants = (([entrant_name(*each)], _entrant(each[1])) for each in judged.stages.items())
        yield tabulate("time_to_judged_quality", "Time to judged quality", caption, ["search"], entrants)
    if transfer := results.transfer:
        kinds = {REFERENCE: transfer.reference, "searched": transfer.searched, "left out": transfer.left_out}
        shares = (
            ([kind], {model: f"{r['rate']:.3f}" for model, r in row.items()}) for kind, row in kinds.items()
        )
        caption = "The test people's pairs still recognised. A left-out model had no part in its search."
        yield tabulate("transfer", "Transfer", caption, ["pattern"], shares)
    if results.embed:
        speeds = (
            ([name], {SIDES.get(side, side): _spread(rates) for side, rates in vars(each).items()})
            for name, each in results.embed.items()
        )
        yield tabulate("embed", "Faces embedded a second", "In float32.", ["model"], speeds)
    if rivals := results.without_gradients:
        caption = (
            f"The first model's rate on the validation people, at the cost of {rivals.forward_passes:,} "
            "forward passes: the median over seeds, and the range."
        )
        methods = (([METHODS[name]], {"still recognised": _spread(r)}) for name, r in rivals.rates.items())
        yield tabulate("without_gradients", "What gradients buy", caption, ["search"], methods)
    for kind, entries in (results.scaling or {}).items():
        for count, entry in entries.items():
            cells = {"evaluations a second": _spread(entry.rate)}
            for where, mib in ("process", entry.process_mib), ("device", entry.device_mib):
                cells[f"peak MiB, {where}"] = Cell(_figure(mib, ""))
            rows.append(([f"{count} {kind}".removesuffix("s" * (count == 1))], cells))
    if results.scaling:
        yield tabulate("scaling", "Scaling", "One step on the first model.", ["size"], rows)
    if results.step:
        headings = ["faces", "sweep (ms)", "scan (ms)", "sweep over scan", "compiling the scan (s)"]
        costs = [
            ([name], [Cell(_figure(x)) for x in vars(cost).values()]) for name, cost in results.step.items()
        ]
        caption = "One restart on one device, with the camera painter."
        yield Table("step", "A sweep's step beside a plain scan", caption, ["network"], headings, costs)
    if results.compile_for_gpu:
        yield _compiled(results.compile_for_gpu)
    if run := results.whole_run:
        same = {name: "yes" if each else "no" for name, each in run.same_pattern.items()}
        runs = (
            ([k], {"seconds": _figure(s), "same pattern": same.get(k, "")}) for k, s in run.seconds.items()
        )
        caption = f"Embeddings lie within {max(run.embedding_errors.values()):.1e} of the CPU's."
        yield tabulate("whole_run", "From start to report", caption, ["run"], runs)


def benchmark_verdict(results: BenchmarkResults) -> Iterator[str]:
    """The ratios of equal work, and why any model has none."""
    if results.geometric_means:
        yield (
            "Equal work, as a geometric mean: {tuned:.2f} times tuned PyTorch's rate, {tuned_float32:.2f} "
            "times its rate in float32, and {plain:.2f} times plain PyTorch's."
        ).format(**results.geometric_means)
    reasons = {work.no_baseline for work in (results.equal_work or {}).values() if work.no_baseline}
    yield from (f"No baseline: {reason}." for reason in sorted(reasons))


def stage_name(name: str, stage: Stage) -> str:
    """A stage of the race, in words."""
    return STAGES[name] + " (estimate)" * stage.estimated


def entrant_name(name: str, entrant: Entrant) -> str:
    """A search of the judged race, in words."""
    return ENTRANTS[name] + " (estimate)" * entrant.estimated


def _entrant(entrant: Entrant) -> dict[str, Cell | str]:
    spreads = {"evaluations": entrant.evaluations, "warm (s)": entrant.warm, "cold (s)": entrant.cold}
    ratios = {
        "ratio, warm": _figure(entrant.ratio, "none"),
        "ratio, cold": _figure(entrant.cold_ratio, "none"),
    }
    return {**{k: _spread(v) for k, v in spreads.items()}, **ratios, "rate at the end": _spread(entrant.best)}


def _figure(value: float | None, missing: str = "never") -> str:
    if value is None:
        return missing
    return f"{value:,.0f}" if value >= 100 or value % 1 == 0 else f"{value:#.3g}".rstrip(".")


def _spread(values: Spread | None) -> Cell:
    if values is None:
        return Cell("not measured")
    ends = f"{_figure(values.low)} to {_figure(values.high)}"
    return Cell(_figure(values.median), ends if len(values.each) > 1 else "")


def _stage(stage: Stage) -> dict[str, Cell | str]:
    times = {"cold (s)": _figure(stage.cold.median), "warm (s)": _figure(stage.warm.median)}
    ratios = {f"ratio, {cache}": _figure(stage.ratios.get(cache), "none") for cache in ("cold", "warm")}
    spent = {"evaluations": _spread(stage.evaluations), "searching (s)": _spread(stage.searching)}
    return {**spent, **times, **ratios, "never": str(stage.never)}


def _compiled(models: dict[str, Estimates]) -> Table:
    columns = {
        "chunk": "chunk",
        "compile_seconds": "compile (CPU s)",
        "kernels": "kernels",
        "megabytes_per_evaluation": "MB an evaluation",
        "painter_megabytes": "of which the painter",
        "memory_megabytes": "memory (MB)",
    }
    rows = [
        ([name, each.gpu, each.precision], [Cell(_figure(getattr(each, key))) for key in columns])
        for name, estimates in models.items()
        for each in (estimates, estimates.t4)
    ]
    caption = "Read from the search's program, compiled here without autotuning. Nothing ran on a GPU."
    labels = ["model", "GPU", "precision"]
    return Table(
        "compile_for_gpu", "Compiled for a GPU (estimate)", caption, labels, [*columns.values()], rows
    )
