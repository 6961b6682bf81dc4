"""Tables as plain data, which the terminal, the page and LaTeX each lay out."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from camojax.metrics.rates import Rate
from camojax.types import Json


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


def share(value: float) -> str:
    """Three decimals, and more where a small rate would round away."""
    return f"{value:.{5 if 0 < abs(value) < 0.002 else 3}f}"


def rate_cell(rate: Rate | None, seen: bool = False, counted: bool = False) -> Cell:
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


def closing_table(results: Json) -> Table:
    """Where there is a judge, its rates come first."""
    name, lead = next(iter(results["patterns"].items()))
    estimates = results["estimates"]
    columns = {
        kind: {model: row[kind] for model, row in estimates.items()}
        for kind in next(iter(estimates.values()))
    }
    painted = next(iter(columns["painted"].values()))
    people = f"{painted['people']:,} {'person' if painted['people'] == 1 else 'people'}"
    caption = (
        f"The share of {painted['total']:,} same-person pairs, of {people}, that still match: "
        f"unpainted (clean), with a random pattern on the first photo, and with {name} on it (painted). "
    )
    if "judged" in results:
        columns = {
            "judged": lead["rates"]["judged"],
            "judged random": results["judged"]["random"]["rates"],
        } | columns
        caption += "The judge wraps the paint on the whole photo, compresses that, and finds the face again. "
    rows = [
        (
            [model],
            [
                *(
                    rate_cell(rates[model], kind in ("judged", "painted") and model in lead["seen"])
                    for kind, rates in columns.items()
                ),
                Cell(f"{threshold:.3f}", results["models"][model]["threshold_source"]),
            ],
        )
        for model, threshold in results["thresholds"].items()
    ]
    caption += "Lower is better for the wearer."
    return Table("rates", "Still recognised", caption, ["model"], [*columns, "threshold"], rows)


def transfer_table(results: Json, stage: str) -> Table:
    rows = [
        (
            [
                entry["pattern"]["mode"],
                entry["pattern"]["family"],
                ", ".join(entry["pattern"]["searched_on"]) or "unknown",
                name,
            ],
            rate_cells(results, entry["rates"][stage], entry["seen"]),
        )
        for name, entry in results["patterns"].items()
    ]
    return Table(
        *(("transfer", "Transfer") if stage == "flat" else ("judged_transfer", "Transfer under the judge")),
        "The share of pairs still recognised, for each pattern on each model.",
        ["mode", "family", "searched on", "pattern"],
        list(results["thresholds"]),
        sorted(rows, key=lambda row: row[0][:3]),
    )
