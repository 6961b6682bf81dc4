"""Tables of rates by group, and of the checks on the judge."""

from collections.abc import Sequence

from camojax.evaluation.audit import PAPER_FLAT, PAPER_REAL, Comparison, Sensitivity, mean_rate
from camojax.evaluation.full import EvaluationResults
from camojax.metrics.rates import Rate
from camojax.painting.assumptions import ASSUMPTIONS
from camojax.reports.tables import Cell, Table, rate_cell, share


def group_table(results: EvaluationResults) -> Table:
    """The first pattern's rates in each group of an evaluation."""
    name, lead = next(iter(results.patterns.items()))
    rows = [
        ([row.factor, row.group], [rate_cell(r, m in lead.seen, counted=True) for m, r in row.rates.items()])
        for row in results.groups
    ]
    caption = (
        f"The share still recognised with {name}, {'under the judge' if results.judged else 'flat'}. "
        "Skin tone is the lightness L* of a person's skin once each photo's exposure is taken out: a rough "
        "measure, which deep shade can lower."
    )
    return Table("groups", "By group", caption, ["by", "group"], list(results.thresholds), rows)


def comparison_table(comparisons: Sequence[Comparison]) -> Table:
    """The judge beside the paper's study."""
    rows = [
        (
            [each.pattern, ", ".join(each.flat), "the paper's" if each.paper_mask else "clear of the eyes"],
            [Cell(f"{each.opacity:.2f}"), *map(_mean_cell, (each.flat, each.judged, each.random))],
        )
        for each in comparisons
    ]
    title = f"Mean rates. The paper's pattern left {PAPER_FLAT} flat and {PAPER_REAL} on people"
    labels = ["pattern", "models", "mask of the flat paint"]
    headings = ["opacity", "pattern laid flat", "pattern under the judge", "random paint under the judge"]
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
    title = f"Mean judged rate of {pattern}, which is {share(mean_rate(drawn))} with every assumption drawn"
    return Table(
        "sensitivity", title, "", ["assumption", "range"], ["at its low end", "at its high end"], rows
    )


def _mean_cell(rates: dict[str, Rate]) -> Cell:
    return Cell(share(mean_rate(rates)))
