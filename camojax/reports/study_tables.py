"""The tables of a study of painted faces."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean

from camojax.metrics.rates import MIN_PEOPLE, Rate
from camojax.reports.study_wording import outcome
from camojax.reports.tables import Cell, Row, Table, rate_cell, share, tabulate
from camojax.reports.wording import most_recognising
from camojax.study.generating.results import CONTROL, FLAT, GeneratedStudy, label_of
from camojax.study.manifest import UNPAINTED
from camojax.study.results import Condition, Study


@dataclass(frozen=True)
class Column:
    """A column of the paper's Table 4. Its rates are by model, and its means are over the models."""

    name: str
    rates: Mapping[str, Rate]
    determined: Mapping[str, Rate]
    mean: float | None
    determined_mean: float | None
    flat_mean: float | None  # with flat paint on the same photos


def study_rates(study: Study) -> dict[str, dict[str, Rate]]:
    """Returns each operator's highest rate on any model, for each pattern."""
    return {
        name: {
            f"{operator} operator": rates[most_recognising(rates)]
            for operator, rates in (("determined", each.determined), ("standard", each.rates))
        }
        for name, each in study.conditions.items()
        if each.rates
    }


def study_tables(study: Study) -> Iterator[Table]:
    """Gives the rates, each photo's outcome if the people are few, and the breakdowns."""
    if isinstance(study, GeneratedStudy):
        yield _generated_table(study)
    caption = (
        "The share of photos that match the closest other unpainted photo of their person. A determined "
        "operator tries eight alignments of each face, and its near misses count as recognised. A standard "
        "one tries two. A painted photo that could not be scored counts as recognised by both."
    )
    rows = (row for name, condition in study.conditions.items() for row in _rows([name], condition))
    yield tabulate("rates", "Still recognised", caption, ["pattern", "model"], rows)
    if study.people < MIN_PEOPLE:
        caption = "Each painted photo against the unpainted photo of the same person that it most resembles."
        # An outcome is a label, since labels may wrap and figures may not.
        yield tabulate("photos", "Photo by photo", caption, ["photo", "model", "outcome"], _photo_rows(study))
    for number, (column, values) in enumerate(study.breakdowns.items(), 1):
        parts = ((name, value) for name in study.conditions for value in values if name in values[value])
        rows = (row for name, value in parts for row in _rows([name, value], values[value][name]))
        caption = f"The same, by the {column} of the photo that is being recognised."
        yield tabulate(f"breakdown-{number}", f"By {column}", caption, ["pattern", column, "model"], rows)


def generated_columns(study: GeneratedStudy) -> Iterator[Column]:
    """Gives the columns of the originals, of the control and of each pattern."""
    labels = [("originals", UNPAINTED, ""), ("control, no paint", CONTROL, "")]
    labels += [(named.name, label_of(named.name), FLAT.format(named.name)) for named in study.plan.patterns]
    for name, *conditions in labels:
        own, flat = (study.conditions.get(label, Condition(0, 0, {}, {}, {}, {})) for label in conditions)
        kinds = own.rates, own.determined, flat.rates
        means = (fmean(rate["rate"] for rate in rates.values()) if rates else None for rates in kinds)
        yield Column(name, own.rates, own.determined, *means)


def _rows(labels: list[str], condition: Condition) -> Iterator[Row]:
    for model, lost in condition.cannot_tell.items():
        operators = {"determined": condition.determined, "standard": condition.rates}
        cells = {
            heading: rate_cell(rates.get(model), with_count=True) for heading, rates in operators.items()
        }
        counts = {"near misses": str(condition.near_misses[model]), "cannot tell": str(lost)}
        yield [*labels, model], {**cells, **counts}


def _photo_rows(study: Study) -> Iterator[Row]:
    for shot in study.painted:
        for each in study.scores:
            score = each.photos[shot.name]
            similarity = f"{score.match.similarity:.3f}" if score.match else "none"
            labels = [shot.name, each.model.name, outcome(score) + " (a near miss)" * score.near_miss]
            yield labels, {"similarity": similarity, "threshold": f"{each.model.threshold:.3f}"}


def _generated_table(study: GeneratedStudy) -> Table:
    columns, models = list(generated_columns(study)), [each.model.name for each in study.scores]
    rows = [([model], [rate_cell(column.rates.get(model)) for column in columns]) for model in models]
    means = zip(*((column.mean, column.determined_mean, column.flat_mean) for column in columns), strict=True)
    for label, row in zip(("mean", "mean, determined", "mean with flat paint"), means, strict=True):
        rows.append(([label], [Cell("" if mean is None else share(mean)) for mean in row]))
    caption = (
        "The share of pictures that a standard operator matches with the closest of their person's other "
        "originals. The control is regenerated without paint: where it falls below the originals, the image "
        "model changed the faces. Flat paint is the simulation, on the same photos."
    )
    return Table("generated", "Generated photos", caption, ["model"], [c.name for c in columns], rows)
