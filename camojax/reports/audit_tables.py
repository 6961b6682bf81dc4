"""The tables of `audit`, which checks the judge."""

from collections.abc import Sequence

from camojax.evaluation.audit import PAPER_FLAT, PAPER_REAL, Comparison, Sensitivity, mean_rate
from camojax.metrics.rates import Rate
from camojax.painting.assumptions import ASSUMPTIONS
from camojax.reports.tables import Cell, Table, share


def comparison_table(comparisons: Sequence[Comparison]) -> Table:
    """The judge beside the paper's study."""
    rows = [
        (
            [each.pattern, ", ".join(each.flat), "the paper's" if each.paper_mask else "clear of the eyes"],
            [
                Cell(f"{each.opacity:.2f}"),
                *map(_mean_cell, (each.flat, each.determined, each.judged, each.random)),
            ],
        )
        for each in comparisons
    ]
    title = f"Mean rates. The paper's pattern left {PAPER_FLAT} flat and {PAPER_REAL} on people"
    labels = ["pattern", "models", "mask of the flat paint"]
    headings = [
        "opacity",
        "pattern laid flat",
        "determined operator",
        "standard operator",
        "random paint, standard",
    ]
    return Table("comparison", title, "", labels, headings, rows)


def sensitivity_table(pattern: str, drawn: dict[str, Rate], found: Sequence[Sensitivity]) -> Table:
    """How the judged rate, which is `drawn` with every assumption free, moves with each."""
    rows = [
        (
            [each.assumption, "{:g} to {:g}".format(*ASSUMPTIONS[each.assumption][:2])],
            [_mean_cell(each.at_low), _mean_cell(each.at_high)],
        )
        for each in found
    ]
    title = f"Mean standard rate of {pattern}, which is {share(mean_rate(drawn))} with every assumption drawn"
    return Table(
        "sensitivity", title, "", ["assumption", "range"], ["at its low end", "at its high end"], rows
    )


def _mean_cell(rates: dict[str, Rate]) -> Cell:
    return Cell(share(mean_rate(rates)))
