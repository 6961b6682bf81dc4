"""Reference colours for the constrained mode: named palettes, and a user's own paints."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from camojax.console import printable
from camojax.errors import InputError, did_you_mean
from camojax.files.locations import user_path
from camojax.files.reading import read_rows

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
_LEVEL = re.compile(r"\d{1,3}([.,]0+)?")
_CHANNELS = (("red", "green", "blue"), ("r", "g", "b"))
_HEADINGS = {"hex", "colour", "color", "rgb", "r", "red", "code", "name", "paint"}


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
    """A named palette, hex colours with commas between, or a table with one paint a row."""
    if named := NAMED_PALETTES.get(spec.lower()):
        return Palette(spec.lower(), tuple(named.items()))
    codes = [parse_hex(word.strip()) for word in spec.split(",") if word.strip()]
    path = user_path(spec)
    if codes and all(codes):
        palette = Palette("own paints", tuple((code, code) for code in codes if code))
    elif os.path.isfile(path):  # noqa: PTH113 (a long list of colours is too long for a name)
        palette = Palette(printable(path.stem), _read_paints(path))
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


def _read_paints(path: Path) -> tuple[tuple[str, str], ...]:
    paints: list[tuple[str, str]] = []
    channels: list[int] = []
    for line, cells in read_rows(path, MAX_FILE_BYTES):
        if not paints and (named := _channel_columns(cells)):
            channels = named
            continue
        filled = [printable(" ".join(cell.split())) for cell in _by_header(cells, channels) if cell]
        if paint := _parse_paint(filled):
            paints.append(paint)
        elif paints or not _is_heading(filled):
            raise InputError(
                f"{path}, line {line}: {', '.join(filled)!r} holds no colour. "
                "Write 'name,#rrggbb' or 'name,red,green,blue' with levels from 0 to 255."
            )
    return tuple(paints)


def _channel_columns(cells: list[str]) -> list[int]:
    """Where a header row puts red, green and blue, if it names all three."""
    words = [re.split(r"[^a-z]", cell.lower())[0] for cell in cells]
    names = next((names for names in _CHANNELS if set(names) <= set(words)), ())
    return [words.index(name) for name in names]


def _by_header(cells: list[str], channels: list[int]) -> list[str]:
    """The levels in the order red, green, blue, without other numbers such as a price or a product code."""
    if not channels or not all(column < len(cells) and cells[column] for column in channels):
        return cells
    others = [cell for column, cell in enumerate(cells) if column not in channels and not cell.isdigit()]
    return [*others, *(cells[column] for column in channels)]


def _is_heading(cells: list[str]) -> bool:
    """Tells a title or a header row from a first paint that was mistyped."""
    if any(re.fullmatch(r"#\w+|[\d.]+", cell) for cell in cells):
        return False
    return len(cells) == 1 or any(_HEADINGS & set(re.findall(r"[a-z]+", cell.lower())) for cell in cells[1:])


def _parse_paint(cells: list[str]) -> tuple[str, str] | None:
    if len(cells) == 1:  # "sea green #2e8b57"
        cells = cells[0].rsplit(maxsplit=1) if "#" in cells[0] else cells
    # A name can spell a colour ("facade"), so a cell with the # sign comes first.
    for cell in sorted(cells[::-1], key=lambda cell: not cell.startswith("#")):  # noqa: C415
        if code := parse_hex(cell):
            return next((other for other in cells if other != cell), code), code
    levels = [int(re.split("[.,]", cell)[0]) for cell in cells if _LEVEL.fullmatch(cell)]
    if len(levels) == 3 and max(levels) <= 255:
        code = "#" + bytes(levels).hex()
        return next((cell for cell in cells if not _LEVEL.fullmatch(cell)), code), code
    return None


def parse_hex(word: str) -> str | None:
    """The colour as "#rrggbb", or None if the word is not a hex colour."""
    match = _HEX.fullmatch(word)
    return "#" + (match[1] or "".join(2 * digit for digit in match[2])).lower() if match else None
