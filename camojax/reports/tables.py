"""Tables as plain data, which the terminal, the page and LaTeX each lay out."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from camojax.console import counted
from camojax.evaluation.seeds import SeedsResults
from camojax.evaluation.summary import Summary
from camojax.metrics.rates import Rate

PAINTS = {"painted": "with the pattern", "random": "with random paint", "clean": "unpainted"}
STAGES = {
    "determined": "with a determined operator",
    "judged": "with a standard operator",
    "flat": "laid flat",
}


class Cell(NamedTuple):
    text: str
    detail: str = ""  # an interval or a count, set smaller
    seen: bool = False  # the search saw this model
    rate: Rate | None = None  # that it shows, for a CSV file
    bold: bool = False


class Table(NamedTuple):
    key: str  # a file's stem
    title: str
    caption: str
    labels: Sequence[str]  # headings of the columns that say what a row is
    headings: Sequence[str]  # of the columns of figures
    rows: Sequence[tuple[Sequence[str], Sequence[Cell]]]
    spans: Sequence[str] = ()  # headings over equal runs of columns, whose own then read "span: heading"

    @property
    def marks_seen(self) -> bool:
        return any(cell.seen for _, cells in self.rows for cell in cells)


Row = tuple[Sequence[str], Mapping[str, Cell | str]]  # its labels, and its cells by heading


def tabulate(key: str, title: str, caption: str, labels: Sequence[str], rows: Iterable[Row]) -> Table:
    """Builds a table, whose headings are the keys of its first row."""
    given = list(rows)
    cells = [(row, [c if isinstance(c, Cell) else Cell(c) for c in each.values()]) for row, each in given]
    return Table(key, title, caption, labels, list(given[0][1]) if given else [], cells)


def share(value: float) -> str:
    """Writes three decimals, or more where a small rate would round away."""
    return f"{value:.{5 if 0 < abs(value) < 0.002 else 3}f}"


def rate_cell(rate: Rate | None, seen: bool = False, with_count: bool = False) -> Cell:
    """A rate with its interval, and its count if `with_count`. Without an interval, the count alone."""
    if rate is None:
        return Cell("not measured")
    count = f"{rate['count']:,} of {rate['total']:,}"
    if rate["interval"] is None:
        return Cell(count, seen=seen, rate=rate)
    interval = " to ".join(map(share, rate["interval"]))
    return Cell(share(rate["rate"]), f"{interval}; {count}" if with_count else interval, seen, rate)


def difference_cell(difference: Rate) -> Cell:
    """A paired difference with its interval, or its signed count."""
    count = Cell(f"{difference['count']:+} of {difference['total']}", rate=difference)
    return rate_cell(difference) if difference["interval"] else count


def mean_cell(mean: float, std: float | None, seen: bool = False) -> Cell:
    """A mean over seeds, with its standard deviation if there is one."""
    return Cell(share(mean) + ("" if std is None else f" (sd {std:.3f})"), seen=seen)


def columns(by_model: Mapping[str, Collection[str]]) -> dict[str, str]:
    """Returns the kinds of rate in the first table, with their headings. The verdict's rate comes first."""
    kinds = next(iter(by_model.values()))
    if "judged" not in kinds:
        return PAINTS
    operators = {"determined": "determined operator"} if "determined" in kinds else {}
    controls = {
        "judged_random": "random paint, standard",
        "clean": "unpainted",
        "painted": "pattern laid flat",
    }
    return operators | {"judged": "standard operator"} | controls


def leading_rates(results: Summary) -> dict[str, dict[str, Rate]]:
    """Returns the first pattern's two main rates on each model, and the rate without paint, by heading."""
    kinds = dict(list(columns(results.estimates).items())[:2]) | {"clean": PAINTS["clean"]}
    return {model: {w: row[k] for k, w in kinds.items()} for model, row in results.estimates.items()}


def summary_tables(results: Summary, transfer: bool = False) -> Iterator[Table]:
    """Yields the first pattern's rates; then every pattern's, if there are others or `transfer` is set."""
    (name, lead), *others = results.patterns.items()
    kinds, rows = columns(results.estimates), list[Row]()
    for model, rates in results.estimates.items():
        marked = ("determined", "judged", "painted") if model in lead.seen else ()
        cells = {words: rate_cell(rates[kind], kind in marked) for kind, words in kinds.items()}
        threshold = Cell(f"{results.thresholds[model]:.3f}", results.models[model]["threshold_source"])
        rows.append(([model], cells | {"threshold": threshold}))
    total, people = rates["clean"]["total"], counted(rates["clean"]["people"], "person")
    caption = (
        f"The share of {total:,} {results.unit}, of {people}, in which a face painted with {name} "
        "still matches another photo of that person. Lower is better for the wearer."
    )
    if results.judged:
        caption += " The judge's rates come first. Flat paint is the paper's simpler simulation."
    if samples := [f"{w} on {rates[k]['total']:,}" for k, w in kinds.items() if rates[k]["total"] < total]:
        caption += f" Some columns rest on a sample: {'; '.join(samples)}."
    yield tabulate("rates", "Still recognised", caption, ["model"], rows)

    for stage in lead.rates if others or transfer else ():
        yield transfer_table(results, stage)


def pattern_cells(results: Summary, stage: str) -> dict[str, dict[str, Cell]]:
    """Returns each pattern's rate on each model, with the white-box ones marked as seen."""
    cells = {}
    for name, each in results.patterns.items():
        # Where one sweep searched on each model alone, the other models only put its winners in order.
        same_run = [p.pattern for p in results.patterns.values() if p.pattern["seen"] == each.pattern["seen"]]
        others = {model for p in same_run for model in p["searched_on"]} - {*each.pattern["searched_on"]}
        if rates := each.rates.get(stage):
            cells[name] = {m: rate_cell(rate, m in {*each.seen} - others) for m, rate in rates.items()}
    return cells


def transfer_key(stage: str) -> str:
    """The stem of the files that have every pattern's rate on every model."""
    return "transfer" if stage == "flat" else f"{stage}_transfer"


def transfer_table(results: Summary, stage: str) -> Table:
    """The paper's Table 2. Unless its mode, family and model identify each pattern, each has its own row."""
    cells, rows = pattern_cells(results, stage), defaultdict[tuple[str, ...], dict[str, Cell]](dict)
    saved = {name: results.patterns[name].pattern for name in cells}
    places = {n: (p["mode"], p["family"], ", ".join(p["searched_on"]) or "unknown") for n, p in saved.items()}
    families = sorted({family for _, family, _ in places.values()})
    pivoted = 1 < len(places) == len({*places.values()}) and all(
        len(p["searched_on"]) == 1 for p in saved.values()
    )
    for name, (mode, family, searched) in sorted(places.items(), key=lambda item: item[1]):
        labels = (mode, searched) if pivoted else (mode, family, searched, name)
        rows[labels] |= {f"{family}: " * pivoted + model: cell for model, cell in cells[name].items()}
    headings = [f"{f}: {m}" for f in families for m in results.models] if pivoted else [*results.models]

    def marked(mode: str, heading: str, cell: Cell) -> Cell:
        rivals = [row.get(heading, cell).rate for labels, row in rows.items() if labels[0] == mode]
        rates = [rate["rate"] for rate in rivals if rate]
        return cell._replace(bold=len(rates) > 1 and bool(cell.rate and cell.rate["rate"] == min(rates)))

    return Table(
        transfer_key(stage),
        f"Each pattern, {STAGES[stage]}",
        "The share that each model still recognises. The lowest in each column and mode is in bold.",
        ["mode", "searched on"] if pivoted else ["mode", "family", "searched on", "pattern"],
        headings,
        [
            (at, [marked(at[0], h, row.get(h, Cell(""))) for h in headings])
            for at, row in sorted(rows.items())
        ],
        families if pivoted else (),
    )


def seeds_table(results: SeedsResults) -> Table:
    """The mean and spread of each rate over several searches."""
    kinds = columns(results.rates).items()
    rows = (
        ([model], {words: mean_cell(means[k], results.std[model][k]) for k, words in kinds})
        for model, means in results.rates.items()
    )
    caption = "The mean share still recognised under each seed's best pattern, and its standard deviation."
    return tabulate("seeds", f"Still recognised, over {len(results.seeds)} seeds", caption, ["model"], rows)
