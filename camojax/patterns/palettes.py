"""Reference colours for the constrained mode: named palettes, and a user's own paints."""

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from camojax.console import note, printable
from camojax.errors import InputError, did_you_mean, to_list
from camojax.files.locations import user_path
from camojax.files.reading import read_rows, read_text

MAX_PAINTS = 1000
MAX_FILE_BYTES = 2**20

NAMED_PALETTES = {
    "face-paint": {
        "black": "#141414",
        "white": "#f5f5f0",
        "red": "#d21e28",
        "yellow": "#fad71e",
        "green": "#148c46",
        "blue": "#1446b4",
        "orange": "#f0781e",
        "purple": "#6e2d96",
    },
    "woodland": {
        "black": "#1c1c1a",
        "forest green": "#2f4a2c",
        "olive": "#6b7140",
        "earth brown": "#5a4029",
        "khaki": "#b5a678",
    },
    "desert": {
        "pale sand": "#e3d5b0",
        "tan": "#c2a172",
        "sage": "#8f9474",
        "clay": "#96603c",
        "dark brown": "#4a3524",
    },
}

_HEX = re.compile(r"#?([0-9a-f]{6})|#([0-9a-f]{3})", re.IGNORECASE)
_LEVEL = re.compile(r"(\d{1,3})([.,]0+)?")
_GIMP_ROW = re.compile(r"(\d{1,3})\s+(\d{1,3})\s+(\d{1,3})(?:\s+(.*))?")
_CHANNELS = (("red", "green", "blue"), ("r", "g", "b"))
_HEADING = re.compile(r"hex|colou?r|rgb|code|name|paint")
# Columns under these headings hold numbers that are not RGB: product codes, prices and other colour models.
_OTHER_NUMBERS = re.compile(
    r"sku|product|item|article|part|id|no|nr|number|price|qty|quantity|h|hue|l|c|cyan|m|magenta"
)
_HOW_TO_WRITE = "Write 'name,#rrggbb' or 'name,red,green,blue' with levels from 0 to 255."


@dataclass(frozen=True)
class Palette:
    name: str
    paints: tuple[tuple[str, str], ...]  # (name, "#rrggbb")

    @property
    def colours(self) -> Float[np.ndarray, "paints 3"]:
        return np.array([list(bytes.fromhex(code[1:])) for _, code in self.paints], np.float32)

    def nearest_paint(self, colour: Float[np.ndarray, "3"]) -> str:
        return self.paints[np.square(self.colours - colour).sum(axis=1).argmin()][0]


def to_hex(colour: Float[np.ndarray, "3"]) -> str:
    return "#" + bytes(round(float(level)) for level in colour).hex()


def load_palette(spec: str, fewest: int = 2) -> Palette:
    """Reads `--palette`: a palette's name, hex codes with commas between, a table or a GIMP palette."""
    if named := NAMED_PALETTES.get(spec.lower()):
        return Palette(spec.lower(), tuple(named.items()))
    codes = [parse_hex(word) for word in to_list(spec)]
    path = user_path(spec)
    if codes and all(codes):
        palette = Palette("own paints", tuple((code, code) for code in codes if code))
    elif os.path.isfile(path):  # noqa: PTH113 (a long list of colours is too long for a name)
        lines = read_text(path, MAX_FILE_BYTES).splitlines()
        is_gimp = any(line.startswith("GIMP Palette") for line in lines)
        palette = Palette(
            printable(path.stem), tuple(_read_gimp(path, lines) if is_gimp else _read_table(path))
        )
    else:
        raise InputError(
            f"--palette {spec} is not a file, a list such as '#102030,#f0e0d0', or one of "
            f"{', '.join(NAMED_PALETTES)}.{did_you_mean(spec, NAMED_PALETTES)}"
        )
    if len({code for _, code in palette.paints}) < fewest or len(palette.paints) > MAX_PAINTS:
        raise InputError(
            f"--palette {spec} must hold from {fewest} to {MAX_PAINTS} different paints, as 'name,#rrggbb'."
        )
    return palette


def _read_gimp(path: Path, lines: list[str]) -> Iterator[tuple[str, str]]:
    """Yields the name and the hex code of each paint in a .gpl file."""
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith(("GIMP Palette", "Name:", "Columns:", "#")):
            continue
        match = _GIMP_ROW.fullmatch(line)
        if not (match and (code := _parse_levels(list(match.groups()[:3])))):
            raise InputError(
                f"{path}, line {number}: {line[:100]!r} holds no colour. "
                "Write three levels from 0 to 255, and then the name."
            )
        yield printable(" ".join((match[4] or code).split())), code


def _read_table(path: Path) -> list[tuple[str, str]]:
    """Returns the name and the hex code of each row's paint. Titles and a header may come first."""
    paints: list[tuple[str, str]] = []
    header: list[str] = []
    highest_level = 0
    for line, raw in read_rows(path, MAX_FILE_BYTES):
        if len(raw) == 1:  # "sea green #2e8b57"
            raw = [part for part in re.split(r"(#\w+)", raw[0]) if part.strip()]
        cells = [printable(" ".join(cell.split())) for cell in raw]
        where = f"{path}, line {line}: {', '.join(filter(None, cells))[:100]!r}"
        colours = _find_colours(cells, header)
        if len(colours) > 1:
            raise InputError(
                f"{where} could mean {' or '.join(list(colours)[:3])}. Put each paint on a row of its own, "
                "and name the colour's column 'hex' in a header."
            )
        headings = list(map(_as_heading, cells))
        if colours:
            code, columns = colours.popitem()
            paints.append((_find_name(cells, header, columns) or code, code))
            if len(columns) == 3:
                highest_level = max(highest_level, *bytes.fromhex(code[1:]))
        elif headings == header:  # two tables were pasted together
            continue
        elif paints or any(re.fullmatch(r"#\w{3,}|[\d.,]+", cell) for cell in cells):
            raise InputError(f"{where} holds no colour. {_HOW_TO_WRITE}")
        elif len(cells) > 1 and (_channel_columns(headings) or any(map(_HEADING.fullmatch, headings))):
            header = headings
        elif header:
            raise InputError(f"{where} holds no colour. {_HOW_TO_WRITE}")
        else:
            note(f"{where} holds no colour, so it is taken as a title or a header.")
    if highest_level == 1:
        raise InputError(f"{path} has levels from 0 to 1, but levels run to 255: multiply them by 255.")
    return paints


def _as_heading(cell: str) -> str:
    """Returns the word that says what a column holds: `Hex code` gives `hex`, and `R (0-255)` gives `r`."""
    words = re.findall(r"[^\W\d_]+", cell.lower())
    return next((known for known in ("hex", "name") if known in cell.lower()), "".join(words[:1]))


def _channel_columns(header: list[str]) -> list[int]:
    """Returns the columns of red, green and blue, if the header names all three."""
    names = next((names for names in _CHANNELS if set(names) <= set(header)), ())
    return [header.index(name) for name in names]


def _find_colours(cells: list[str], header: list[str]) -> dict[str, list[int]]:
    """Returns each hex code that a row could mean, with the columns that give it."""
    filled = {column: cell for column, cell in enumerate(cells) if cell}
    headings = dict(enumerate(header))
    singles = [column for column in filled if headings.get(column) == "hex"]
    triples = []
    if not singles and (channels := _channel_columns(header)):
        triples = [channels]
    elif "hex" not in header:
        columns = [column for column in filled if not _OTHER_NUMBERS.fullmatch(headings.get(column, ""))]
        # A name or a product code can spell a colour, so a # sign or a heading settles which cell is meant.
        singles = [column for column in columns if re.fullmatch(r"#\w{3,}", cells[column])] or [
            column
            for column in columns
            if headings.get(column) in ("colour", "color") and parse_hex(cells[column])
        ]
        if not singles:
            runs = itertools.groupby(columns, lambda n: bool(re.fullmatch(r"\d{1,3}([.,]\d+)?", cells[n])))
            singles, triples = columns, [list(run) for are_numbers, run in runs if are_numbers]
    found = [(parse_hex(cells[column]), [column]) for column in singles]
    found += [(_parse_levels([filled.get(column, "") for column in triple]), triple) for triple in triples]
    return {code: columns for code, columns in found if code}


def _find_name(cells: list[str], header: list[str], colour_columns: list[int]) -> str:
    """Returns the cell under `name`, or else the first beside the colour, with words before numbers."""
    named = [cell for cell, heading in zip(cells, header, strict=False) if cell and heading == "name"]
    others = [cell for column, cell in enumerate(cells) if cell and column not in colour_columns]
    return min(named or others, key=str.isdecimal, default="")


def _parse_levels(cells: list[str]) -> str | None:
    levels = [int(match[1]) for match in map(_LEVEL.fullmatch, cells) if match]
    return "#" + bytes(levels).hex() if len(cells) == len(levels) == 3 and max(levels) <= 255 else None


def parse_hex(word: str) -> str | None:
    """Returns the colour as "#rrggbb", or None if the word is not a hex colour."""
    match = _HEX.fullmatch(word)
    return "#" + (match[1] or "".join(2 * digit for digit in match[2])).lower() if match else None
