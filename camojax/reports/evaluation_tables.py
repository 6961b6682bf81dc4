"""The tables of a full evaluation."""

import itertools
import statistics
from collections.abc import Callable, Iterator

from camojax.evaluation.full import EvaluationResults, ModelResults
from camojax.evaluation.same_paint import Attack
from camojax.metrics.rates import Rate
from camojax.reports.tables import (
    STAGES,
    Cell,
    Row,
    Table,
    difference_cell,
    mean_cell,
    rate_cell,
    share,
    summary_tables,
    tabulate,
)
from camojax.reports.wording import ADVERSARIES

# One model's column: each row's labels, and its cell or rate.
Column = Iterator[tuple[tuple[str, ...], Cell | Rate | None]]


def evaluation_tables(results: EvaluationResults) -> list[Table]:
    """Every table that has a row."""
    tables = [
        *summary_tables(results, transfer=True),
        *_comparing_tables(results),
        *_group_tables(results),
        *_further_tables(results),
    ]
    return [table for table in tables if table.rows]


def _comparing_tables(results: EvaluationResults) -> Iterator[Table]:
    rows: list[Row] = [
        ([run, STAGES[stage]], {model: mean_cell(rate.mean, rate.std) for model, rate in rates.items()})
        for run, stages in results.runs.items()
        for stage, rates in stages.items()
    ]
    caption = "The mean share still recognised under each seed's best pattern, and its standard deviation."
    yield tabulate("runs", "Each run, over its seeds", caption, ["run", "scored"], rows)

    caption = (
        "One pattern's rate less another's, on the same pairs. An interval that holds 0 shows no difference."
    )
    standard = "judged" if results.judged else "flat"
    for stage, key in ("determined", "determined_differences"), (standard, "differences"):
        columns = {model: _differences(getattr(found, key)) for model, found in results.evaluation.items()}
        title = f"Differences between patterns, {STAGES[stage]}"
        yield tabulate(key, title, caption, ["pattern", "less"], _rows(results, columns))


def _group_tables(results: EvaluationResults) -> Iterator[Table]:
    name, lead = next(iter(results.patterns.items()))
    for stage, key in ("determined", "determined_groups"), ("judged" if results.judged else "flat", "groups"):
        rows = [
            ([group.factor, group.group], {m: rate_cell(r, m in lead.seen, True) for m, r in rates.items()})
            for group in results.groups
            if (rates := group.determined if stage == "determined" else group.rates)
        ]
        caption = (
            f"The share still recognised with {name}. Skin tone is the lightness L* of a person's skin once "
            "each photo's exposure is taken out: a rough measure, which deep shade can lower."
        )
        yield tabulate(key, f"By group, {STAGES[stage]}", caption, ["by", "group"], rows)


def _further_tables(results: EvaluationResults) -> Iterator[Table]:
    (name, lead), rows = next(iter(results.patterns.items())), list[Row]()
    for level, row in results.judged.opacities.items() if results.judged else ():
        cells = {model: rate_cell(rate, model in lead.seen) for model, rate in row.rates.items()}
        rows.append(([level], cells | {"faces lost": Cell(f"{row.lost:,} of {row.pairs:,}")}))
    caption = f"The share that a standard operator recognises with {name}. Lost faces stay in the rate."
    yield tabulate("judged_opacities", "Opacity under the judge", caption, ["opacity"], rows)

    caption = (
        "The adversary practises on the search people, and refits each threshold so that 1 % of their "
        "painted strangers match. Rates are on one pair from each of a sample of test people, "
        f"{'painted by the judge' if results.judged else 'painted flat'}. A keener adversary may do better."
    )
    labels, title = ["pattern", "the adversary", "measure"], "An adversary who knows the pattern"
    columns = {model: _adversary(results, model) for model in results.thresholds}
    yield tabulate("adversary", title, caption, labels, _rows(results, columns))

    rows = []
    has_real_stage = any(stage not in lead.rates for each in results.stages for stage in each.stages)
    for each in results.stages if len(results.patterns) > 2 or has_real_stage else ():
        correlation = "not measured" if each.correlation is None else f"{each.correlation:.2f}"
        rows.append((each.stages, {"patterns": str(each.patterns), "correlation": correlation}))
    caption = (
        "Whether two stages put the patterns in the same order: Spearman's correlation of their mean rates. "
        "It takes three patterns that both stages name, and means little with fewer than ten."
    )
    yield tabulate("stages", "Order across stages", caption, ["stage", "and"], rows)

    for (key, title, column, *labels), caption in _SECTIONS.items():
        title += " (flat paint)" * bool(results.judged)
        columns = {model: column(found) for model, found in results.evaluation.items()}
        yield tabulate(key, title, caption, labels, _rows(results, columns))


def _rows(results: EvaluationResults, by_model: dict[str, Column]) -> Iterator[Row]:
    """A rate is marked if its row names a pattern whose search saw the model."""
    columns = {model: dict(column) for model, column in by_model.items()}
    for labels in dict.fromkeys(itertools.chain(*columns.values())):
        seen = [m for label in labels if label in results.patterns for m in results.patterns[label].seen]
        values = {model: cells.get(labels) for model, cells in columns.items()}
        yield labels, {m: v if isinstance(v, Cell) else rate_cell(v, m in seen) for m, v in values.items()}


def _adversary(results: EvaluationResults, model: str) -> Column:
    for name, attacks in (results.adversary or {}).items():
        for way, attack in attacks[model].items():
            yield from _attack(attack, name, ADVERSARIES[way])


def _differences(differences: dict[str, dict[str, Rate]]) -> Column:
    for name, earlier in differences.items():
        first, rate = next(iter(earlier.items()))
        yield (name, first), difference_cell(rate)


def _papers_controls(found: ModelResults) -> Column:
    def cell(measure: Callable[[list[float]], float], values: list[float]) -> Cell | None:
        return Cell(share(measure(values))) if values else None

    rates = [
        r for kinds in found.controls.spaces.values() if "random" in kinds for r in kinds["random"].rates
    ]
    yield ("random patterns", "baseline"), Cell(share(found.controls.clean["rate"]))
    for name, measure in {"mean": statistics.fmean, "std": statistics.pstdev, "min": min, "max": max}.items():
        yield ("random patterns", name), cell(measure, rates)
    near = found.neighbours.values()
    yield ("neighbourhood", "absolute change"), cell(statistics.fmean, [each.change or 0 for each in near])
    yield ("neighbourhood", "std of copies"), cell(statistics.fmean, [each.std for each in near])


def _controls(found: ModelResults) -> Column:
    yield ("unpainted", "", ""), found.controls.clean
    for space, kinds in found.controls.spaces.items():
        for each in kinds.values():
            label, ends = f"{each.patterns} {each.name}", f"{share(each.min)} to {share(each.max)}"
            yield (label, space, "mean"), rate_cell(each.mean)
            yield (label, space, "range"), Cell(ends, f"std {each.std:.3f}")
    yield from (((name, "", ""), rate) for name, rate in found.controls.patterns.items())


def _neighbours(found: ModelResults) -> Column:
    for name, near in found.neighbours.items():
        yield (name, "mean rate"), near.mean
        yield (name, "mean absolute change"), Cell(share(near.change or 0.0), f"std {near.std:.3f}")


def _opacities(found: ModelResults) -> Column:
    return (((name, level), rate) for name, rates in found.opacities.items() for level, rate in rates.items())


def _operating_points(found: ModelResults) -> Column:
    for at, point in found.operating_points.items():
        yield (at, "threshold"), Cell(f"{point.threshold:.3f}")
        rates = [("false accepts achieved", point.false_accepts), ("unpainted", point.clean)]
        yield from (((at, name), rate) for name, rate in [*rates, *point.patterns.items()])


def _gallery(found: ModelResults) -> Column:
    if gallery := found.gallery:
        yield ("gallery", "photos"), Cell(f"{gallery.size:,}")
        for measure, clean in gallery.clean.items():
            yield (measure, "unpainted"), clean
            yield from (((measure, name), rates[measure]) for name, rates in gallery.patterns.items())
        yield ("open set", "threshold"), Cell(f"{gallery.threshold:.3f}")
        yield ("open set", "false alarms achieved"), gallery.false_alarms


def _same_paint(found: ModelResults) -> Column:
    for name, attack in found.same_paint.patterns.items():
        yield from _attack(attack, name)


def _attack(attack: Attack, *labels: str) -> Column:
    yield (*labels, "still recognised"), attack.recognised
    yield (*labels, "rank 1"), attack.rank_1
    yield (*labels, "strangers matched"), attack.false_matches
    yield (*labels, "threshold"), Cell(f"{attack.threshold:.3f}")


# The caption of each table, by its key, title, column and labels.
_SECTIONS: dict[tuple[str, str, Callable[[ModelResults], Column], *tuple[str, ...]], str] = {
    ("controls", "Random patterns and neighbours", _papers_controls, "check", "measure"): (
        "The share still recognised, on one pair from each of a sample of people. The baseline is unpainted. "
        "Random patterns from all the patterns' spaces are pooled, and neighbourhoods are averaged."
    ),
    ("each_control", "Each control", _controls, "paint", "drawn from", "over patterns"): (
        "The share still recognised, on one pair from each of a sample of people. Narrow, saturated patterns "
        "look like winners, so they are the control to beat."
    ),
    ("neighbours", "Neighbourhood", _neighbours, "pattern", "measure"): (
        "Patterns a little off in colour, width and angle, on the people of the controls. The change is from "
        "the pattern's own rate on those people."
    ),
    ("opacities", "Opacity", _opacities, "pattern", "opacity"): "The share still recognised.",
    ("operating_points", "Other thresholds", _operating_points, "threshold at", "measure"): (
        "Thresholds are fitted on the search people, and every rate is measured on the test people. "
        "A false-accept rate that too few pairs would measure is left out."
    ),
    ("gallery", "Search in a gallery", _gallery, "search", "measure"): (
        "The share of photos whose person comes first, or among the first five, in a gallery of one "
        "unpainted photo a person. In the open set the match must also pass a threshold: that for "
        "1 % false alarms, or with too few faces to fit it, that for pairs."
    ),
    ("same_paint", "Both photos painted", _same_paint, "pattern", "measure"): (
        "An adversary paints the pattern on the gallery too. The threshold is refitted so that 1 % of the "
        "search people's painted strangers match, or with too few people it is the model's own."
    ),
}
