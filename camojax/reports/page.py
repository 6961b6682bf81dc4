"""report.html: one file that works offline and holds no photo, because people share it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2

from camojax.evaluation.full import EvaluationResults
from camojax.evaluation.summary import Summary
from camojax.faces.alignment import USUAL_EYE_DISTANCE
from camojax.patterns.palettes import to_hex
from camojax.patterns.pictures import REACH, SIDE, encode_picture, grid, to_bytes
from camojax.patterns.storage import NamedPattern
from camojax.personal.results import PersonalResults
from camojax.reports.charts import Chart, histogram_charts, rate_chart, restart_charts
from camojax.reports.evaluation_tables import evaluation_tables
from camojax.reports.outlines import MARGIN, Area, trace
from camojax.reports.personal import personal_rates, personal_tables
from camojax.reports.restarts import Restart
from camojax.reports.study_tables import study_rates
from camojax.reports.tables import PAINTS, Table, leading_rates, summary_tables
from camojax.reports.templating import write_page
from camojax.reports.wearers import make_wearer
from camojax.reports.wording import RUN_FOLDER
from camojax.study.generating.results import GeneratedStudy
from camojax.study.results import Study
from camojax.types import Json

# A page explains each of these terms that it uses. The keys are regular expressions.
TERMS = {
    "determined": (
        "Determined operator",
        "Somebody who runs the recogniser and tries hard: eight alignments of each face, and in simulation "
        "whichever of crisp and soft edges of paint hides less.",
    ),
    "standard": ("Standard operator", "Somebody who tries only two alignments of each face."),
    "the judge": (
        "The judge",
        "The simulation that scores a pattern. It paints whole photos with the errors of a hand, under each "
        "photo's light, and compresses them as a camera would.",
    ),
    "laid flat|flat paint": (
        "Laid flat",
        "The paper's simpler simulation: the pattern is blended onto the face as it is, without shading or "
        "errors.",
    ),
    "the search (saw|did not see)|†": (
        "The search saw it (†)",
        "The pattern was optimised against that model, so it is likely to do worse against others.",
    ),
    r"\b\d+-(personal|stripes|chevrons|regions|strokes)": (
        "Names such as 1-personal",
        "The number is the pattern's rank in its run, and the name is that of its file in winners/. A "
        "personal pattern was searched on your own photos.",
    ),
    RUN_FOLDER.lower(): (RUN_FOLDER, "In a command, put the path of the folder that holds this report."),
    "pairs": ("Pair", "A painted photo, and another photo of the same person that it is compared with."),
}


def write_report(
    out: Path,
    results: Summary,
    patterns: Sequence[NamedPattern],
    restarts: Sequence[Restart] = (),
) -> None:
    """Writes `out`/report.html for a sweep or an evaluation."""
    chart = rate_chart(f"Still recognised with {patterns[0].name}", results.unit, leading_rates(results))
    if isinstance(results, EvaluationResults):
        title, tables = "Evaluation report", evaluation_tables(results)
    elif isinstance(results, PersonalResults):
        title, tables = "Your pattern", [*personal_tables(results.personal), next(summary_tables(results))]
        chart = rate_chart(
            "Recognised by at least one model", "your photos", personal_rates(results.personal)
        )
    else:
        title, tables = "Search report", list(summary_tables(results))
    charts = restart_charts(restarts) if restarts else ()
    _write(out, title, vars(results), PAINTS, patterns, chart, tables, restarts=charts)


def write_study_report(
    out: Path, study: Study, tables: Sequence[Table], results: Json, patterns: Sequence[NamedPattern]
) -> None:
    """Writes `out`/report.html for a study, or for generated photos. It shows the `patterns` as planned."""
    title = "Simulated study" if study.simulated else "Study of painted faces"
    title = "Generated photos" if isinstance(study, GeneratedStudy) else title
    chart = rate_chart("Still recognised, by the model that recognises most", "photos", study_rates(study))
    _write(out, title, results, {}, patterns, chart, tables, restarts=())


def _write(
    out: Path,
    title: str,
    results: Json,
    series: dict[str, str],
    patterns: Sequence[NamedPattern],
    chart: Chart,
    tables: Sequence[Table],
    **parts: Any,
) -> None:
    wearer = make_wearer(USUAL_EYE_DISTANCE)
    sentences = [results[key] for key in ("verdict", "caveat", "warnings", "notes")]
    words = str([sentences, [named.name for named in patterns], [table[1:5] for table in tables]]).lower()
    words += "†" * any(table.marks_seen for table in tables)
    write_page(
        out / "report.html",
        title=title,
        results=results,
        cards=[_card(named, wearer.skin) for named in patterns],
        outline=trace(wearer.face),
        margin=MARGIN,
        chart=chart,
        terms=[term for pattern, term in TERMS.items() if re.search(pattern, words)],
        tables=tables,
        histograms=histogram_charts(results["histograms"], results["thresholds"], series),
        **parts,
    )


def _card(named: NamedPattern, skin: Area) -> Json:
    paints, rgba = named.space.paints(named.pattern), named.overlay.render(*grid(SIDE, REACH), REACH / SIDE)
    picture = to_bytes(rgba)
    picture[..., 3] *= skin
    return {
        "name": named.name,
        "picture": encode_picture(cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)),
        "opacity": named.opacity,
        "shape": named.space.describe(named.pattern),
        "colours": [
            (to_hex(colour), named.palette.nearest_paint(colour) if named.palette else to_hex(colour))
            for colour in (() if paints is None else paints)
        ],
    }
