"""report.html: one file that works offline and holds no photo, because people share it."""

import base64
import math
from collections.abc import Sequence
from pathlib import Path

from camojax.files.writing import png_bytes
from camojax.patterns.palettes import to_hex
from camojax.patterns.rendering import render_picture
from camojax.patterns.storage import NamedPattern
from camojax.reports import charts
from camojax.reports.evaluation_tables import simulation_tables
from camojax.reports.study_tables import study_tables
from camojax.reports.tables import Table
from camojax.reports.templating import write_page
from camojax.types import CROP, Json


def write_report(
    out: Path, results: Json, patterns: Sequence[NamedPattern], restarts: Sequence[Json] = ()
) -> None:
    """Writes `out`/report.html for a sweep or an evaluation."""
    title = "Evaluation" if "evaluation" in results else "Search"
    cards = [_card(named) for named in patterns]
    _write(
        out, f"{title} report", results, simulation_tables(results), cards, charts.restart_charts(restarts)
    )


def write_study_report(out: Path, results: Json) -> None:
    title = "Simulated study" if results["simulated"] else "Study of painted faces"
    _write(out, "Generated photos" if "generated" in results else title, results, study_tables(results))


def _write(
    out: Path,
    title: str,
    results: Json,
    tables: Sequence[Table],
    cards: Sequence[Json] = (),
    restarts: Sequence[charts.Chart] = (),
) -> None:
    histograms = [
        charts.histogram_chart(model, histogram, results["thresholds"][model])
        for model, histogram in results["histograms"].items()
    ]
    parts = {"tables": tables, "cards": cards, "histograms": histograms, "restarts": restarts}
    write_page(out / "report.html", title=title, results=results, **parts)


def _card(named: NamedPattern) -> Json:
    pattern = named.pattern
    return {
        "name": named.name,
        "picture": base64.b64encode(png_bytes(render_picture(pattern))).decode(),
        "shape": f"{named.space.mode.capitalize()} {pattern.family_name}, with bands "
        f"{pattern.width * CROP:.1f} of {CROP} pixels wide at {math.degrees(pattern.angle):.0f}°.",
        "colours": [
            (to_hex(colour), named.palette.nearest_paint(colour) if named.palette else to_hex(colour))
            for colour in pattern.colours
        ],
    }
