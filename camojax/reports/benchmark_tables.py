"""A benchmark's results as tables."""

from camojax.reports.tables import Cell, Table, share
from camojax.types import Json

SIDES = {"ours": "camojax", "plain": "plain PyTorch", "tuned_float32": "tuned, float32", "tuned": "tuned"}
STAGES = {
    "baseline": "The paper's method in plain PyTorch",
    "faster_steps": "+ our steps",
    "halving": "+ halving",
    "narrow_starts": "+ narrow starts: our search",
    "few_restarts": "+ 8 restarts at a time",
}
METHODS = {"ours": "Our search", "random": "Random search, with halving", "cma_es": "CMA-ES"}


def benchmark_tables(results: Json) -> list[Table]:
    makers = {
        "equal_work": (_equal_work, _costs),
        "time_to_quality": (_time_to_quality,),
        "without_gradients": (_without_gradients,),
        "scaling": (_scaling,),
    }
    return [make(results[part]) for part, each in makers.items() if results.get(part) for make in each]


def stage_name(name: str, stage: Json) -> str:
    return STAGES[name] + (" (estimate)" if stage.get("estimated") else "")


def _figure(value: float | None, missing: str = "never") -> str:
    return (
        missing
        if value is None
        else f"{value:,.0f}"
        if value >= 100 or value % 1 == 0
        else f"{value:#.3g}".rstrip(".")
    )


def _spread(values: Json | None) -> Cell:
    if values is None:
        return Cell("not measured")
    ends = f"{_figure(values['low'])} to {_figure(values['high'])}"
    return Cell(_figure(values["median"]), ends if len(values["each"]) > 1 else "")


def _equal_work(models: Json) -> Table:
    rows = [
        (
            [name + " (made-up weights)" * work["made_up"]],
            [
                *(_spread(work.get(side)) for side in SIDES),
                *(_spread(work.get("ratios", {}).get(side)) for side in ("tuned_float32", "tuned")),
            ],
        )
        for name, work in models.items()
    ]
    headings = [*SIDES.values(), "ratio to tuned, float32", "ratio to tuned"]
    caption = "Gradient evaluations a second: the median of the repeats, and their range."
    return Table("equal_work", "Equal work", caption, ["model"], headings, rows)


def _costs(models: Json) -> Table:
    rows = [
        (
            [name, work["precision"]],
            [
                *(Cell(f"{work[key]:.1%}") for key in ("share_of_peak", "outside_recogniser")),
                *(Cell(_figure(work["compile"][cache])) for cache in ("cold", "warm")),
            ],
        )
        for name, work in models.items()
    ]
    headings = ["share of matmul peak", "time outside the recogniser", "start, cold (s)", "start, warm (s)"]
    caption = "A start traces, compiles or loads the programs, and checks the precision."
    return Table("costs", "Where our time goes", caption, ["model", "precision"], headings, rows)


def _time_to_quality(race: Json) -> Table:
    rows = [
        (
            [stage_name(name, stage)],
            [
                *(_spread(stage[key]) for key in ("evaluations", "searching")),
                *(Cell(_figure(stage[cache]["median"])) for cache in ("cold", "warm")),
                *(Cell(_figure(stage.get("ratios", {}).get(cache), "none")) for cache in ("cold", "warm")),
                Cell(str(stage["never"])),
            ],
        )
        for name, stage in race["stages"].items()
    ]
    headings = ["evaluations", "searching (s)", "cold (s)", "warm (s)", "ratio, cold", "ratio, warm", "never"]
    caption = (
        f"Until a search holds a pattern that leaves the first model at {race['goal']:g} on the choosing "
        f"people: the median of {race['seeds']} seeds, their range, and how many never got there."
    )
    return Table("time_to_quality", "Time to quality", caption, ["search"], headings, rows)


def _without_gradients(comparison: Json) -> Table:
    rows = [
        ([METHODS[name]], [Cell(share(rates["median"]), f"{share(rates['low'])} to {share(rates['high'])}")])
        for name, rates in comparison["rates"].items()
    ]
    caption = (
        f"The first model's rate on the choosing people, at the cost of {comparison['forward_passes']:,} "
        "forward passes: the median over seeds, and the range."
    )
    return Table("without_gradients", "What gradients buy", caption, ["search"], ["still recognised"], rows)


def _scaling(scaling: Json) -> Table:
    rows = [
        (
            [f"{count} {kind}".removesuffix("s" * (int(count) == 1))],
            [
                _spread(entry["rate"]),
                *(Cell(_figure(entry.get(key), "")) for key in ("process_mib", "device_mib")),
            ],
        )
        for kind, entries in scaling.items()
        for count, entry in entries.items()
    ]
    headings = ["evaluations a second", "peak MiB, process", "peak MiB, device"]
    return Table("scaling", "Scaling", "One step on the first model.", ["size"], headings, rows)
