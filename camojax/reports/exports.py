"""LaTeX and Markdown tables, and CSV files, in which users' names stay text."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from camojax.evaluation.full import Listing
from camojax.files.writing import replacing, write_text
from camojax.metrics.rates import recognised
from camojax.reports.tables import Cell, Table

_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "#$%&_{}"}
    | {mark: "{" + mark + "}" for mark in "[]*"}  # or a row's first cell is read as an option of \\
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def latex_text(text: str) -> str:
    """Text on one line, with no command in it."""
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text).translate(_LATEX)


def latex_table(table: Table) -> str:
    """A floating table that shrinks to the width of the page."""
    lines = [
        " & ".join([*map(latex_text, labels), *map(_latex_cell, cells)]) + r" \\"
        for labels, cells in table.rows
    ]
    marks = r" $^\dagger$The search saw this model." if table.marks_seen else ""
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,graphicx}.",
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{latex_text(f'{table.title}. {table.caption}')}{marks}}}",
            rf"\label{{tab:camojax-{table.key}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * len(table.labels)}{'r' * len(table.headings)}}}",
            r"\toprule",
            *_latex_headings(table),
            r"\midrule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}}",
            "\\end{table}\n",
        ]
    )


def _latex_headings(table: Table) -> Iterator[str]:
    headings, left = [*table.headings], len(table.labels)
    if table.spans:
        width = len(headings) // len(table.spans)
        spans = [rf"\multicolumn{{{width}}}{{c}}{{{latex_text(span)}}}" for span in table.spans]
        rules = [
            rf"\cmidrule(l){{{left + n + 1}-{left + n + width}}}" for n in range(0, len(headings), width)
        ]
        yield " & ".join([""] * left + spans) + r" \\ " + "".join(rules)
        headings = [h.removeprefix(f"{table.spans[n // width]}: ") for n, h in enumerate(headings)]
    yield " & ".join(map(latex_text, [*table.labels, *headings])) + r" \\"


def _latex_cell(cell: Cell) -> str:
    text = rf"\textbf{{{latex_text(cell.text)}}}" if cell.bold else latex_text(cell.text)
    text += r"$^\dagger$" if cell.seen else ""
    # Aligned at its top, so that the rate, and not its interval, is level with the row's labels.
    stacked = rf"{text}\\[-1ex]\tiny {latex_text(cell.detail)}"
    return r"\begin{tabular}[t]{@{}r@{}}" + stacked + r"\end{tabular}" if cell.detail else text


def write_tables(folder: Path, tables: Iterable[Table]) -> None:
    """Writes a .tex file and a .csv file for each table."""
    for table in tables:
        write_text(folder / f"{table.key}.tex", latex_table(table))
        rows = [(labels, dict(_csv_fields(table.headings, cells))) for labels, cells in table.rows]
        used = [key for key in rows[0][1] if any(row[key] != "" for _, row in rows)] if rows else []
        lines = ([*labels, *(row[key] for key in used)] for labels, row in rows)
        write_csv(folder / f"{table.key}.csv", [*table.labels, *used], lines)


def _csv_fields(headings: Sequence[str], cells: Sequence[Cell]) -> Iterator[tuple[str, object]]:
    """Yields a row's values by column, with a rate and the ends of its interval as numbers."""
    for heading, cell in zip(headings, cells, strict=True):
        low, high = (cell.rate and cell.rate["interval"]) or ("", "")
        yield heading, cell.rate["rate"] if cell.rate else cell.text
        yield from ((f"{heading} (low)", low), (f"{heading} (high)", high))
        yield f"{heading} (detail)", "" if cell.rate else cell.detail
    yield "seen by the search", "; ".join(h for h, cell in zip(headings, cells, strict=True) if cell.seen)


def markdown_table(table: Table) -> str:
    """The table under its title and caption."""

    def line(cells: Iterable[str]) -> str:
        escaped = (re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(cell.split())) for cell in cells)
        return f"| {' | '.join(escaped)} |"

    rows = (
        [*labels, *(f"{cell.text} ({cell.detail})" if cell.detail else cell.text for cell in cells)]
        for labels, cells in table.rows
    )
    rule = "|" + "---|" * (len(table.labels) + len(table.headings))
    head = [f"## {table.title}", "", table.caption, "", line([*table.labels, *table.headings]), rule]
    return "\n".join([*head, *map(line, rows), ""])


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes UTF-8 in which no text is a formula to a spreadsheet."""
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        # Quoted, or a spreadsheet that splits at semicolons would find a formula inside a name.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_not_a_formula, header))
        writer.writerows(map(_not_a_formula, row) for row in rows)


def write_pairs(path: Path, names: Sequence[str], listings: Iterable[Listing]) -> None:
    """Writes an evaluation's pairs.csv. `names` are those of the faces."""

    def rows() -> Iterator[Sequence[object]]:
        for *labels, pairs, cosines, thresholds in listings:
            columns = (*pairs[:3], cosines, thresholds, recognised(cosines, thresholds))
            for first, second, same, *scores, match in zip(*(c.tolist() for c in columns), strict=True):
                rounded = (round(score, 7) for score in scores)
                yield *labels, names[first], names[second], int(same), *rounded, int(match)

    photos = "first", "second", "same_person"
    write_csv(path, ("model", "paint", "pattern", "opacity", *photos, "cosine", "threshold", "match"), rows())


def _not_a_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
