"""report.html: one file that works offline and holds no photo, because people share it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from camojax.evaluation.full import EvaluationResults
from camojax.evaluation.summary import Summary
from camojax.patterns.palettes import to_hex
from camojax.patterns.pictures import encode_picture
from camojax.patterns.storage import NamedPattern
from camojax.personal.results import PersonalResults
from camojax.reports.charts import histogram_charts, restart_charts
from camojax.reports.evaluation_tables import evaluation_tables
from camojax.reports.personal import personal_tables
from camojax.reports.restarts import Restart
from camojax.reports.tables import PAINTS, Table, summary_tables
from camojax.reports.templating import write_page
from camojax.study.generating.results import GeneratedStudy
from camojax.study.results import Study
from camojax.types import Json


def write_report(
    out: Path, results: Summary, patterns: Sequence[NamedPattern], restarts: Sequence[Restart] = ()
) -> None:
    """Writes `out`/report.html for a sweep or an evaluation."""
    if isinstance(results, EvaluationResults):
        title, tables = "Evaluation report", evaluation_tables(results)
    elif isinstance(results, PersonalResults):
        title, tables = "Your pattern", [*personal_tables(results.personal), next(summary_tables(results))]
    else:
        title, tables = "Search report", list(summary_tables(results))
    parts = {"cards": list(map(_card, patterns)), "restarts": restart_charts(restarts) if restarts else ()}
    _write(out, title, vars(results), PAINTS, tables=tables, **parts)


def write_study_report(out: Path, study: Study, tables: Sequence[Table], results: Json) -> None:
    """Writes `out`/report.html for a study, or for generated photos."""
    title = "Simulated study" if study.simulated else "Study of painted faces"
    title = "Generated photos" if isinstance(study, GeneratedStudy) else title
    _write(out, title, results, {}, tables=tables, cards=(), restarts=())


def _write(out: Path, title: str, results: Json, series: dict[str, str], **parts: Any) -> None:
    histograms = histogram_charts(results["histograms"], results["thresholds"], series)
    write_page(out / "report.html", title=title, results=results, histograms=histograms, **parts)


def _card(named: NamedPattern) -> Json:
    paints = named.space.paints(named.pattern)
    return {
        "name": named.name,
        "picture": encode_picture(named.overlay.picture()),
        "shape": named.space.describe(named.pattern),
        "colours": [
            (to_hex(colour), named.palette.nearest_paint(colour) if named.palette else to_hex(colour))
            for colour in (() if paints is None else paints)
        ],
    }
