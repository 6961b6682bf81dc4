"""Users' text files and tables, as editors and spreadsheets save them."""

import csv
import io
import json
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

from camojax.errors import InputError

MAX_TEXT_BYTES = 256 * 2**20
MAX_TABLE_BYTES = 32 * 2**20
MAX_ROWS = 2**20  # as many as a spreadsheet has
MAX_COLUMNS = 100  # of a table in which every column is used
MAX_JSON_DEPTH = 64
MAX_JSON_NUMBER = 1e38  # float32 holds little more
SEPARATORS = "\t;,|"


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_text(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> str:
    """Reads a file in UTF-8, or in UTF-16 as PowerShell and Excel's "Unicode text" write it."""
    if not path.is_file():
        raise InputError(f"{path} is not a file: check the path.")
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path} is larger than {most_bytes >> 20} MiB: check that it is the right file.")
    data = path.read_bytes()
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8 (in Excel, 'CSV UTF-8').") from None


def read_json(path: Path) -> Any:
    """Returns the value in a JSON file.

    Raises ValueError if it is not JSON, is nested too deeply, or holds a number that is huge or not finite.
    """
    try:
        value = json.loads(read_text(path))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    _check_json(value, "it", MAX_JSON_DEPTH)
    return value


def _check_json(value: Any, key: str, levels_left: int) -> None:
    if levels_left == 0:
        raise ValueError("it is nested too deeply")
    if isinstance(value, dict):
        for inner_key, inner in value.items():
            _check_json(inner, repr(inner_key[:40]), levels_left - 1)
    elif isinstance(value, list):
        for inner in value:
            _check_json(inner, key, levels_left - 1)
    elif isinstance(value, int | float) and not abs(value) <= MAX_JSON_NUMBER:
        raise ValueError(f"{key} must hold finite numbers, of at most {MAX_JSON_NUMBER:g}")


def read_rows(path: Path, most_bytes: int = MAX_TABLE_BYTES, most_columns: int | None = None) -> list[Row]:
    """Returns the rows that hold something, with cells trimmed and empty cells at the end dropped."""
    text = read_text(path, most_bytes)
    lines = text.split("\n", 200)[:200]
    separator = max(SEPARATORS, key=lambda mark: sum(mark in line for line in lines))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = []
    if text.count("\n") > MAX_ROWS:
        raise InputError(f"{path} has more than {MAX_ROWS:,} lines: give a part of it.")
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if most_columns and len(cells) > most_columns:
                raise InputError(
                    f"{path} has more than {most_columns} columns: keep only those that you need."
                )
            if cells and not cells[0].lower().startswith(("sep=", "```")):
                rows.append(Row(reader.line_num, cells))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Save it again as CSV.") from None
    return rows


def plain_label(text: str) -> str:
    """Normalises the case, spacing and Unicode form of a label, so that two typings of it are equal."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").casefold().split())
