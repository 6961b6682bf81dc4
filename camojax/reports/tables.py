"""Tables as plain data, which the terminal, the page and LaTeX each lay out."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from camojax.evaluation.seeds import SeedsResults
from camojax.evaluation.summary import Summary
from camojax.metrics.rates import Rate
from camojax.types import Json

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


class Table(NamedTuple):
    key: str  # a file's stem
    title: str
    caption: str
    labels: Sequence[str]  # headings of the columns that say what a row is
    headings: Sequence[str]  # of the columns of figures
    rows: Sequence[tuple[Sequence[str], Sequence[Cell]]]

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


def rate_cell(rate: Rate | None, seen: bool = False, counted: bool = False) -> Cell:
    """A rate with its interval, and its count if `counted`. Without an interval, the count alone."""
    if rate is None:
        return Cell("not measured")
    count = f"{rate['count']:,} of {rate['total']:,}"
    if rate["interval"] is None:
        return Cell(count, seen=seen)
    interval = " to ".join(map(share, rate["interval"]))
    return Cell(share(rate["rate"]), f"{interval}; {count}" if counted else interval, seen)


def rate_cells(
    results: Json, by_model: Mapping[str, Rate], seen: Collection[str] = (), counted: bool = False
) -> list[Cell]:
    """A cell for each of the run's models."""
    return [rate_cell(by_model.get(model), model in seen, counted) for model in results["thresholds"]]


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


def summary_tables(results: Summary, transfer: bool = False) -> Iterator[Table]:
    """Yields the first pattern's rates; then every pattern's, if there are others or `transfer` is set."""
    (name, lead), *others = results.patterns.items()
    kinds, rows = columns(results.estimates), list[Row]()
    for model, rates in results.estimates.items():
        marked = ("determined", "judged", "painted") if model in lead.seen else ()
        cells = {words: rate_cell(rates[kind], kind in marked) for kind, words in kinds.items()}
        threshold = Cell(f"{results.thresholds[model]:.3f}", results.models[model]["threshold_source"])
        rows.append(([model], cells | {"threshold": threshold}))
    counted = rates["clean"]
    people = f"{counted['people']:,} {'person' if counted['people'] == 1 else 'people'}"
    caption = (
        f"The share of {counted['total']:,} {results.unit}, of {people}, in which a face painted with {name} "
        "still matches another photo of that person. Lower is better for the wearer."
    )
    if results.judged:
        caption += " The judge's rates come first. Flat paint is the paper's simpler simulation."
    if samples := [
        f"{w} on {rates[k]['total']:,}" for k, w in kinds.items() if rates[k]["total"] < counted["total"]
    ]:
        caption += f" Some columns rest on a sample: {'; '.join(samples)}."
    yield tabulate("rates", "Still recognised", caption, ["model"], rows)

    for stage in lead.rates if others or transfer else ():
        rows = []
        for name, each in results.patterns.items():
            searched = ", ".join(each.pattern["searched_on"]) or "unknown"
            cells = {model: rate_cell(rate, model in each.seen) for model, rate in each.rates[stage].items()}
            rows.append(([each.pattern["mode"], each.pattern["family"], searched, name], cells))
        rows.sort(key=lambda row: list(row[0][:3]))
        key = "transfer" if stage == "flat" else f"{stage}_transfer"
        labels = ["mode", "family", "searched on", "pattern"]
        yield tabulate(key, f"Each pattern, {STAGES[stage]}", "The share still recognised.", labels, rows)


def seeds_table(results: SeedsResults) -> Table:
    """The mean and spread of each rate over several searches."""
    kinds = columns(results.rates).items()
    rows = (
        ([model], {words: f"{share(means[k])} (sd {results.std[model][k]:.3f})" for k, words in kinds})
        for model, means in results.rates.items()
    )
    caption = "The mean share still recognised under each seed's best pattern, and its standard deviation."
    return tabulate("seeds", f"Still recognised, over {len(results.seeds)} seeds", caption, ["model"], rows)
