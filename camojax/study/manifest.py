"""Which photo of a study shows whom, in which paint: from its folders, or from a CSV manifest."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from camojax.console import printable
from camojax.errors import InputError
from camojax.evaluation.groups import COLUMN_NAMES, NOT_GIVEN
from camojax.faces.folders import MAX_PHOTOS, list_photos
from camojax.files.reading import MAX_COLUMNS, Row, plain_label, read_rows

UNPAINTED = "none"
MAX_COMPARISONS = 1_000_000


class Shot(NamedTuple):
    """One photo of a study, with its labels."""

    name: str
    path: Path
    labels: dict[str, str]  # person, pattern and the manifest's other columns
    source: str = ""  # the shot that it was made from, which it is never compared with
    is_control: bool = False  # an image model remade it without paint

    @property
    def person(self) -> str:
        return self.labels["person"]

    @property
    def pattern(self) -> str:
        return self.labels["pattern"]


def read_folders(folder: Path) -> list[Shot]:
    """Lists the photos in folders `person/pattern/photo`, or for one person `pattern/photo`."""
    parts = {name: name.split("/") for name in list_photos(folder)}
    depth = next((len(p) for p in parts.values() if len(p) > 1 and plain_label(p[-2]) == UNPAINTED), None)
    layout = f"lay the photos out as person/pattern/photo, with the unpainted ones in person/{UNPAINTED}/."
    if depth is None:
        raise InputError(f"--faces {folder} has no photo in a folder named {UNPAINTED}: {layout}")
    if stray := [name for name, p in parts.items() if len(p) != depth]:
        raise InputError(f"{folder / stray[0]} is not in a pattern's folder: move it, or {layout}")
    shots = [
        Shot(name, folder / name, {"person": "/".join(p[:-2]) or "the wearer", "pattern": p[-2]})
        for name, p in parts.items()
    ]
    return _unify(shots, folder)


def read_manifest(manifest: Path, folder: Path) -> list[Shot]:
    """Reads a row for each photo, below a header and any title rows. Paths start from `folder`."""
    rows = read_rows(manifest, most_columns=MAX_COLUMNS)
    start = next((n for n, row in enumerate(rows) if COLUMN_NAMES.keys() <= set(_headings(row))), None)
    if start is None:
        raise InputError(f"{manifest} has no header row: it needs the columns {', '.join(COLUMN_NAMES)}.")
    headings = _headings(rows[start])
    if twice := [heading for heading in headings if heading and headings.count(heading) > 1]:
        raise InputError(f"{manifest}, line {rows[start].line}: two columns mean {twice[0]!r}. Rename one.")
    if len(rows) - start - 1 > MAX_PHOTOS:
        raise InputError(f"{manifest} lists more than {MAX_PHOTOS:,} photos: give a part of it.")
    shots: dict[Path, Shot] = {}
    listing = functools.cache(lambda parent: {plain_label(child.name): child for child in parent.glob("*")})
    for row in rows[start + 1 :]:
        if _headings(row) == headings:  # two tables pasted together
            continue
        where = f"{manifest}, line {row.line}"
        if len(row.cells) > len(headings):
            raise InputError(f"{where} has more cells than the header: name every column, or quote the cell.")
        cells = dict(zip(headings, row.cells, strict=False))
        if blank := [column for column in COLUMN_NAMES if not cells.get(column)]:
            raise InputError(
                f"{where}: the {blank[0]} is empty. Fill it in (for no paint, write {UNPAINTED}), "
                "or delete the row."
            )
        name = cells["photo"].replace("\\", "/")
        if (path := _find(folder, name, listing)) is None:
            raise InputError(f"{where}: {folder / name} is not a file. Fix the path, or give --faces.")
        if (real := path.resolve()) in shots:
            raise InputError(f"{where}: {name} is listed twice. Delete one row.")
        labels = {
            column: cells.get(column) or NOT_GIVEN for column in headings if column not in ("", "photo")
        }
        shots[real] = Shot(name, path, labels)
    return _unify(list(shots.values()), manifest)


def group(shots: Iterable[Shot], column: str) -> dict[str, list[Shot]]:
    """Groups photos by their label in a column."""
    groups: dict[str, list[Shot]] = {}
    for shot in shots:
        groups.setdefault(shot.labels[column], []).append(shot)
    return groups


def _find(path: Path, name: str, listing: Callable[[Path], dict[str, Path]]) -> Path | None:
    """Finds a file in a folder as Windows and macOS do, whatever the letter case."""
    for part in Path(name).parts:
        path = path / part if (path / part).exists() else listing(path).get(plain_label(part), path / part)
    return path if path.is_file() else None


def _headings(row: Row) -> list[str]:
    words = (plain_label(_one_line(cell)) for cell in row.cells)
    return [next((column for column, names in COLUMN_NAMES.items() if word in names), word) for word in words]


def _unify(shots: Sequence[Shot], source: Path) -> list[Shot]:
    """Gives labels that differ only in case or spaces one spelling, and refuses an empty or huge study."""
    spellings = {("pattern", UNPAINTED): UNPAINTED}
    for shot in shots:
        for column, text in shot.labels.items():
            shot.labels[column] = spellings.setdefault((column, plain_label(text)), _one_line(text))
    anchored = {shot.person for shot in shots if shot.pattern == UNPAINTED}
    if not any(shot.person in anchored and shot.pattern != UNPAINTED for shot in shots):
        raise InputError(
            f"{source} has nobody with both a painted photo and one whose pattern is {UNPAINTED}: "
            "add photos from before and after painting."
        )
    photos = Counter(shot.person for shot in shots)
    if (comparisons := sum(photos[s.person] for s in shots if s.pattern == UNPAINTED)) > MAX_COMPARISONS:
        raise InputError(
            f"This study would make {comparisons:,} comparisons, and the limit is {MAX_COMPARISONS:,}: "
            "give fewer unpainted photos of each person."
        )
    return [shot._replace(name=_one_line(shot.name)) for shot in shots]


def _one_line(text: str) -> str:
    return printable(re.sub(r"[\n\t]", " ", text))
