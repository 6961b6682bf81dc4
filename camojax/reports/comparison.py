"""The sentences, table, figure and CSV file of a comparison of families."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from camojax.evaluation.comparison import Comparison
from camojax.files.writing import write_bytes, write_text
from camojax.reports.charts import COLOURS, RED, Chart
from camojax.reports.exports import latex_table, write_csv
from camojax.reports.tables import STAGES, Cell, Row, Table, difference_cell, mean_cell, tabulate
from camojax.reports.wording import UNMEASURED, percent
from camojax.types import Json

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ROLES = {"held_out": "held out", "searched": "searched"}
SCORINGS = {"determined": "determined", "judged": "standard", "flat": "flat"}
SAME_BUDGET = 1.1  # the largest ratio between two families' evaluations that passes without a warning


def comparison_with_sentences(results: Comparison, runs: Mapping[str, Json]) -> Comparison:
    """Leads with the held-out model that recognises most. `runs` has each subfolder's results.json."""
    stage, role, first = _stages(results)[0], _roles(results)[0], next(iter(runs.values()))
    worst = []
    for name, family in results.families.items():
        rate, model = max((family.rates[stage][model].mean, model) for model in results.models[role])
        worst.append(f"{percent(rate)} under {name} ({model})")
    how = STAGES[stage].capitalize() if stage != "flat" else "With the paint laid flat"
    verdict = f"{how}, the {ROLES[role].replace(' ', '-')} model that recognises most still recognises "
    warnings = [f"{path}: {text}" for path, run in runs.items() for text in run["warnings"]]
    spent = [family.gradient_evaluations for family in results.families.values()]
    if max(spent) > SAME_BUDGET * min(spent):
        warnings.append(
            f"The families got from {min(spent):,} to {max(spent):,} gradient evaluations, because there "
            "were too few steps or faces to even them out."
        )
    return replace(
        results,
        verdict=[f"{verdict}{', '.join(worst)}.", *[UNMEASURED] * (role == "searched")],
        caveat=first["caveat"],
        warnings=warnings,
        notes=[text for text in first["notes"] if all(text in run["notes"] for run in runs.values())],
    )


def comparison_table(results: Comparison) -> Table:
    """Each family's mean on the held-out and the searched models, and its difference from the first."""
    first, rows = next(iter(results.families)), list[Row]()
    for stage in _stages(results):
        for name, family in results.families.items():
            cells = {}
            for role in _roles(results):
                rate, span = family.means[stage][role], ROLES[role]
                cells[f"{span}: mean"] = mean_cell(rate.mean, rate.std)
                cells[f"{span}: less {first}"] = difference_cell(rate.less[first]) if rate.less else Cell("")
            rows.append(([SCORINGS[stage], name], cells))
    models = " ".join(f"{ROLES[r].capitalize()}: {', '.join(results.models[r])}." for r in _roles(results))
    caption = (
        f"The mean share still recognised at opacity {results.opacity:g}, and its standard deviation over "
        f"seeds ({', '.join(map(str, results.seeds))}). {models} A difference is on the pairs that both "
        "families were scored on, and its 95 % interval is over people, not seeds."
    )
    table = tabulate("families", "Each family", caption, ["scoring", "family"], rows)
    return table._replace(spans=[ROLES[role] for role in _roles(results)])


def write_comparison(folder: Path, results: Comparison) -> None:
    """Writes families.tex, families.pdf and families.csv."""
    write_text(folder / "families.tex", latex_table(comparison_table(results)))
    write_bytes(folder / "families.pdf", _chart(results).render("pdf"))
    rows = list(_csv_rows(results))
    write_csv(folder / "families.csv", list(rows[0]), ([*row.values()] for row in rows))


def _stages(results: Comparison) -> list[str]:
    """The judge's two operators, or flat paint where there was no judge."""
    return [*next(iter(results.families.values())).rates][:2]


def _roles(results: Comparison) -> list[str]:
    return [role for role in ROLES if role in results.models]


def _csv_rows(results: Comparison) -> Iterator[Json]:
    first = next(iter(results.families))
    roles = {model: role for role in _roles(results) for model in results.models[role]}
    for name, family in results.families.items():
        for model, role in roles.items():
            row: Json = {"family": name, "model": model, "role": role, "seeds": len(results.seeds)}
            row |= {"opacity": results.opacity, "gradient_evaluations": family.gradient_evaluations}
            for stage, rates in family.rates.items():
                rate, less = rates[model], rates[model].less.get(first)
                low, high = (less and less["interval"]) or (None, None)
                row |= {f"{stage}_mean": rate.mean, f"{stage}_std": rate.std}
                row |= {f"{stage}_difference": less and less["rate"]}
                row |= {f"{stage}_difference_low": low, f"{stage}_difference_high": high}
            yield row


def _chart(results: Comparison) -> Chart:
    series = [(stage, role) for stage in _stages(results) for role in _roles(results)]
    rows = range(len(results.families))

    def draw(axes: "Axes") -> None:
        for number, (stage, role) in enumerate(series):
            rates = [family.means[stage][role] for family in results.families.values()]
            places = [row + 0.18 * (number - (len(series) - 1) / 2) for row in rows]
            colour = RED if role == "held_out" else COLOURS[1]
            axes.hlines(places, [min(r.each) for r in rates], [max(r.each) for r in rates], colour, lw=1)
            fill, label = "white" if stage == "judged" else colour, f"{ROLES[role]}, {SCORINGS[stage]}"
            axes.plot([r.mean for r in rates], places, "o", c=colour, mfc=fill, ms=4, label=label)
        axes.hlines([row + 0.5 for row in rows], -1, 2, "0.85", lw=0.5)
        axes.set_yticks(rows, list(results.families))
        axes.set(xlim=(-0.02, 1.02), ylim=(len(rows) - 0.5, -0.5))

    return Chart(
        "families", "Mean and range over seeds", "share still recognised", "", draw, 0.45 * len(rows)
    )
