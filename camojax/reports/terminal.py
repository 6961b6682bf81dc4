"""The closing table and the verdict, on standard output."""

from collections.abc import Sequence

from camojax.console import show, show_table
from camojax.reports.study_tables import study_tables
from camojax.reports.tables import Cell, Table, closing_table
from camojax.types import Json


def show_results(results: Json) -> None:
    """For a sweep or an evaluation. Of the intervals, only the leading rate's is shown."""
    table = closing_table(results)
    lead = "judged" if "judged" in results else "painted"
    place = list(table.headings).index(lead)
    rows = [(labels, [*cells[:-1], Cell(cells[place].detail or "none")]) for labels, cells in table.rows]
    _show([table._replace(headings=[*table.headings[:-1], f"95 % interval ({lead})"], rows=rows)], results)


def show_study(results: Json) -> None:
    wanted = ("rates", "photos") if results["faces"]["people"] == 1 else ("rates",)
    _show([table for table in study_tables(results) if table.key in wanted], results)


def show_tables(tables: Sequence[Table]) -> None:
    for table in tables:
        show(f"{table.title}:")
        rows = ([*labels, *(cell.text for cell in cells)] for labels, cells in table.rows)
        show_table(table.labels, table.headings, rows)
        show("")


def _show(tables: Sequence[Table], results: Json) -> None:
    show_tables(tables)
    show(" ".join(results["verdict"]), style="bold")
    for text in results["warnings"]:
        show(f"Warning: {text}", style="yellow")
    for text in [*results["notes"], results["caveat"]]:
        show(text)
