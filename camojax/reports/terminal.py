"""The closing table and the verdict, on standard output."""

from collections.abc import Sequence

import rich.box
import rich.table
from rich.console import Console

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


def _show(tables: Sequence[Table], results: Json) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not (fancy := console.is_terminal or console.is_jupyter):
        console.width = 10_000  # a line for each row, whatever its length
    for table in tables:
        grid = rich.table.Table(box=rich.box.SIMPLE_HEAD if fancy else None, pad_edge=False, title=None)
        for heading in table.labels:
            grid.add_column(heading, overflow="fold")
        for heading in table.headings:
            grid.add_column(heading, justify="right", overflow="fold")
        for labels, cells in table.rows:
            grid.add_row(*labels, *(cell.text for cell in cells))
        console.print(f"{table.title}:", grid, "", sep="\n")
    console.print(" ".join(results["verdict"]), style="bold")
    for text in results["warnings"]:
        console.print(f"Warning: {text}", style="yellow")
    for text in [*results["notes"], results["caveat"]]:
        console.print(text)
