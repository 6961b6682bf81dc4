"""The verdict and the first table, on standard output."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from camojax.console import show, show_table
from camojax.evaluation.summary import Headline, Sentences
from camojax.reports.tables import Row, Table, columns, rate_cell, tabulate
from camojax.reports.wording import FOR_EVIDENCE, RUN_FOLDER, in_words
from camojax.study.results import Study
from camojax.types import Json


def show_results(results: Headline, folder: Path | None = None) -> None:
    """Prints the outcome of a sweep or an evaluation in `folder`. Only the first rate gets its interval."""
    kinds, rows = columns(results.estimates), list[Row]()
    for model, rates in results.estimates.items():
        (heading, lead), *others = ((words, rate_cell(rates[kind])) for kind, words in kinds.items())
        interval = {"95 % interval": lead.detail} if lead.detail else {}
        rows.append(([model], {heading: lead, **interval, **dict(others)}))
    table = tabulate("rates", f"{results.unit.title()} still recognised", "", ["model"], rows)
    _show([table], vars(results), folder)


def show_first_run(results: Headline, folder: Path) -> None:
    """Prints the outcome of a sweep on the built-in model and portraits, and the command to try next."""
    ((model, rates),) = results.estimates.items()
    painted, clean = in_words(rates["painted"], "photos"), rates["clean"]["count"]
    show(
        f"Found a pattern: in it, {model} recognises {painted}, where it recognises {clean} unpainted.",
        style="bold",
    )
    for text in results.warnings:
        show(f"Warning: {text}", style="yellow")
    show(f"{model} is a small built-in model and the photos show two people, so this is only a trial run.")
    command = FOR_EVIDENCE.replace(RUN_FOLDER, shlex.quote(str(folder)))
    show(f"Next, score it on real faces and recognisers: {command}")


def show_summary(table: Table, results: Sentences, folder: Path) -> None:
    """Prints the outcome of several searches."""
    _show([table], vars(results), folder)


def show_study(study: Study, tables: Sequence[Table], results: Json) -> None:
    """Prints a study's verdict and rates and, if it is of one person, each photo's outcome."""
    wanted = ("rates", "photos") if study.people == 1 else ("rates",)
    _show([table for table in tables if table.key in wanted], results)


def show_tables(tables: Iterable[Table]) -> None:
    """Prints tables without their captions or intervals."""
    for table in tables:
        show(f"{table.title}:")
        rows = ([*labels, *(cell.text for cell in cells)] for labels, cells in table.rows)
        show_table(table.labels, table.headings, rows)
        show("")


def _show(tables: Sequence[Table], sentences: Json, folder: Path | None = None) -> None:
    def filled(text: str) -> str:
        return text.replace(RUN_FOLDER, shlex.quote(str(folder))) if folder else text

    between = "\n" if sentences.get("unit") == "photos" else " "  # one person reads an answer, then a step
    show(filled(between.join(sentences["verdict"])), style="bold")
    for text in sentences["warnings"]:
        show(f"Warning: {text}", style="yellow")
    show("")
    show_tables(tables)
    for text in [*sentences["notes"], sentences["caveat"]]:
        show(filled(text))
