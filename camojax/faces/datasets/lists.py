"""Reads text files that name photos, in the forms that docs/faces.md shows, and finds those photos."""

import itertools
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from camojax.errors import InputError
from camojax.faces.folders import SUFFIXES, plain_name, without_suffix, wrapper
from camojax.files.reading import Row, plain_label, read_rows

_NUMBER = re.compile(r"(-?\d{1,9})([.,]0+)?")
_END_OF_PATH = re.compile(rf"(\.(?:{'|'.join(SUFFIXES)}))\s+", re.IGNORECASE)

FOLDS = 10

_LABELS = {
    **dict.fromkeys(("1", "true", "yes", "y", "same", "match"), True),
    **dict.fromkeys(("0", "-1", "false", "no", "n", "different", "mismatch"), False),
}
_LABEL_HEADINGS = (
    *("same", "issame", "sameperson", "sameid", "sameidentity", "match", "ismatch", "genuine", "isgenuine"),
    *("label", "target", "class", "y"),
)
_PERSON_HEADINGS = "identity person subject participant personid label class id name".split()  # noqa: SIM905
_OPPOSITE_HEADINGS = ("different", "isdifferent", "diff", "mismatch", "impostor", "imposter", "isimpostor")


class ListedPair(NamedTuple):
    first: str
    second: str
    same: bool


class PairList(NamedTuple):
    path: Path
    pairs: list[ListedPair]


class Identities(NamedTuple):
    path: Path
    people: dict[str, str]  # by the photo's path as the file gives it


class ListFile(NamedTuple):
    path: Path
    headers: list[list[str]]  # the rows above the data, in lower-case letters and digits alone
    rows: list[Row]

    @property
    def has_one_photo_a_row(self) -> bool:
        sample = self.rows[:100]
        return 2 * sum(len(path_columns(row.cells)) == 1 for row in sample) > len(sample)

    def column(self, headings: Sequence[str]) -> int | None:
        """Returns the column with the first of these headings, unless it holds photos."""
        first = self.rows[0].cells if self.rows else []
        columns = (row.index(heading) for heading in headings for row in self.headers if heading in row)
        return next((n for n in columns if n < len(first) and n not in path_columns(first)), None)

    def heading(self, column: int) -> str:
        """Returns a column's headings from all the header rows, joined."""
        return "".join(row[column] for row in self.headers if column < len(row))

    def error(self, row: Row, complaint: str) -> InputError:
        return InputError(f"{self.path}, line {row.line}: {' '.join(row.cells)[:100]!r} {complaint}")


def read_list(path: Path) -> PairList | Identities:
    """Reads `--pairs`: a pair list, an identity file, or a folder of CFP's protocol."""
    if path.is_dir():
        return PairList(path, _read_cfp(path))
    file = _read_list_file(path)
    people = _read_identities(file)
    return Identities(path, people) if people else PairList(path, _parse_pairs(file))


def _read_list_file(path: Path) -> ListFile:
    """Reads the rows, whose cells spaces may also separate. Drops comments, titles and repeated headers."""
    above: list[tuple[list[str], bool]] = []  # each row's headings, and whether it was a single cell
    rows: list[Row] = []
    for line, raw in read_rows(path):
        cells = _split(raw)
        is_comment = raw[0].startswith("#")
        if rows and (is_comment or any(_as_headings(cells) == each for each, _ in above)):
            continue
        if is_comment and len(raw) == 1:  # NumPy writes its header as a comment
            cells = raw[0].lstrip("#").split()
        if not rows and (is_comment or _is_heading(raw, [cell for cell in cells if cell])):
            above.append((_as_headings(cells), len(raw) == 1))
        else:
            rows.append(Row(line, cells))
    # A title's words are not headings.
    headers = [each for each, single in above if not single or (rows and len(each) == len(rows[0].cells))]
    return ListFile(path, headers, rows)


def find_files(folder: Path, names: Sequence[str], pattern: str) -> list[Path]:
    """Finds files whose lower-case names match, in the folder or in any between it and the people's."""
    inner = Path(wrapper(names))
    levels = map(folder.joinpath, (*reversed(inner.parents), inner, Path("Anno")))  # the last is CelebA's
    files = (path for level in levels if level.is_dir() for path in sorted(level.iterdir(), reverse=True))
    return [path for path in files if re.fullmatch(pattern, path.name.lower()) and path.is_file()]


def match_photos(listed: Collection[str], names: Sequence[str]) -> dict[str, str]:
    """Returns the photo that each listed path means, where there is one.

    Leading folders, the suffix and letter case may differ, as they do once photos are moved or prepared.
    A number alone means the photo whose name starts with it.
    """
    start = len(wrapper(names))
    known: dict[str, str] = {}
    for name in names:
        known.setdefault(plain_name(name[start:]), name)
    # Of a.heic and a.jpg, a list that gives the suffix gets the one that it names.
    exact = {name[start:]: name for name in names}
    shortened: dict[str, str | None] = {}  # None where it could mean several photos
    for key, name in known.items():
        digits = re.match(r"\d{1,9}(?![^_])", key.rpartition("/")[2])
        for short in _tails(key)[1:] + ([_numbered(digits[0])] if digits else []):
            shortened[short] = None if short in shortened else name
    matches = {}
    for path in listed:
        tails = _tails(path.replace("\\", "/").removeprefix("./"))
        found = (exact.get(end) or known.get(end.casefold()) or known.get(plain_name(end)) for end in tails)
        last_resort = shortened.get(_numbered(path) if path.isdecimal() else plain_name(tails[0]))
        if photo := next(filter(None, found), last_resort):
            matches[path] = photo
    return matches


def photo_and_label(row: Row, column: int | None = None) -> tuple[str, str] | None:
    """Returns a row's one path, and its cell in `column` or else the cell beside the path."""
    match path_columns(row.cells):
        case [at]:
            beside = row.cells[at + 1 : at + 2] or row.cells[:at][-1:]
            label = "".join(beside if column is None else row.cells[column : column + 1])
            return (row.cells[at], label) if label else None
    return None


def as_number(cell: str) -> int | None:
    """Parses a whole number, also as a spreadsheet writes it with decimals."""
    match = _NUMBER.fullmatch(cell)
    return int(match[1]) if match else None


def path_columns(cells: Sequence[str]) -> list[int]:
    """Finds a row's photos by their suffixes, or else by slashes, which `n/a` and dates have too."""
    by_suffix = [n for n, cell in enumerate(cells) if without_suffix(cell) != cell]
    return by_suffix or [n for n, cell in enumerate(cells) if "/" in cell or "\\" in cell]


def _numbered(digits: str) -> str:
    """Returns a key for a photo's number that no path has, and that leading zeros do not change."""
    return "/" + digits.lstrip("0")


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[skip:]) for skip in range(len(parts))]


def _split(cells: list[str]) -> list[str]:
    """Splits a row at spaces if no other separator did. A path may hold spaces, as its suffix ends it."""
    filled = [cell for cell in cells if cell]
    text = " ".join(filled).replace('"', "")
    words, parts = text.split(), _END_OF_PATH.sub("\\1\n", text).split("\n")
    is_numbered = any(as_number(word) is not None for word in words) and not path_columns(words)  # as LFW's
    if len(filled) > 2 or (len(filled) == 2 and not (is_numbered or any(map(_END_OF_PATH.search, filled)))):
        return cells
    *paths, label = parts
    ends_in_label = paths and not path_columns([label]) and (len(paths) == 1 or " " not in label)
    starts_with_number = len(parts) > 2 and as_number(words[0]) is not None and path_columns(words[1:2])
    return parts if ends_in_label and not starts_with_number else words


def _as_headings(cells: list[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]


def _is_heading(raw: list[str], words: list[str]) -> bool:
    """Tells a title, a header or LFW's line of counts from a first row that was mistyped."""
    numbers = [as_number(word) is not None for word in words]
    if any(without_suffix(word) != word for word in words):
        return False
    is_sentence = len(raw) == 1 and not (len(words) > 1 and numbers[1] and len(words[1]) < 4)
    return (is_sentence and not all(numbers)) or not any(numbers) or (all(numbers) and len(words) <= 2)


def _read_identities(file: ListFile) -> dict[str, str] | None:
    """Returns each path's person from `photo person` rows, such as CelebA's, or None for a pair list."""
    if not file.has_one_photo_a_row or _has_two_line_pairs(file):
        return None
    column, people = file.column(_PERSON_HEADINGS), dict[str, str]()
    first = file.rows[0].cells
    has_header = any(re.search("file|photo|im(g|age)|path", file.heading(n)) for n in path_columns(first))
    if column is None and (has_header or sum(map(bool, first)) > 2):
        raise InputError(f"{file.path} has no column of people: name it 'person' in a header row.")
    for row in file.rows:
        found = photo_and_label(row, column)
        if found is None:
            raise file.error(row, "is not a photo and its person. Write it as 'ann/1.jpg Ann'.")
        path, person = found[0], re.sub(r"^(\d+)[.,]0+$", r"\1", plain_label(found[1]))
        if people.setdefault(path, person) != person:
            raise file.error(row, "gives a second person for that photo. Delete one row.")
    return people


def _parse_pairs(file: ListFile) -> list[ListedPair]:
    """Parses a pair list. Refuses a row that is no pair, and a list without a pair of one person."""
    pairs = _two_line_pairs(file) if _has_two_line_pairs(file) else _one_line_pairs(file)
    if not any(pair.same for pair in pairs):
        raise InputError(
            f"{file.path} holds no pair of one person: give a list with rows such as 'a/1.jpg a/2.jpg 1'."
        )
    return pairs


def fold_numbers(pairs: Sequence[ListedPair]) -> list[int] | None:
    """Returns each pair's fold if the list is laid out as LFW's: ten equal blocks, matches first in each."""
    runs = [len(list(run)) for _, run in itertools.groupby(pair.same for pair in pairs)]
    if len(runs) != 2 * FOLDS or len(set(runs)) != 1:
        return None
    return [index // (2 * runs[0]) for index in range(len(pairs))]


def _has_two_line_pairs(file: ListFile) -> bool:
    """Tells CALFW's rows of a photo and a fold, of which half are 0, from those of an identity file."""
    if not file.has_one_photo_a_row:
        return False
    labels = [as_number(found[1]) for found in map(photo_and_label, file.rows) if found]
    name, are_folds = file.path.name.lower(), set(labels) <= {None, *range(FOLDS + 1)} and any(labels)
    return are_folds and "ident" not in name and ("pair" in name or 2 * labels.count(0) == len(labels))


def _two_line_pairs(file: ListFile) -> list[ListedPair]:
    """Parses CALFW's and CPLFW's lists, which give all matches and then all others, each fold by fold."""
    pairs = []
    for one, other in itertools.zip_longest(file.rows[::2], file.rows[1::2]):
        first, second = photo_and_label(one), other and photo_and_label(other)
        if not (first and second) or (fold := as_number(first[1])) is None or fold != as_number(second[1]):
            raise file.error(one, "and the next line are not a pair: each needs a photo and the same number.")
        pairs.append(ListedPair(first[0], second[0], fold > 0))
    size, spare = divmod(len(pairs), 2 * FOLDS)
    if spare or [pair.same for pair in pairs] != [True] * (FOLDS * size) + [False] * (FOLDS * size):
        return pairs
    return [pairs[n] for n in sorted(range(len(pairs)), key=lambda n: n // size % FOLDS)]


def _one_line_pairs(file: ListFile) -> list[ListedPair]:
    column = file.column(_LABEL_HEADINGS)
    if column is None and (opposite := file.column(_OPPOSITE_HEADINGS)) is not None:
        raise InputError(
            f"{file.path} has a column {file.heading(opposite)!r}: use 'same', with 1 for one person."
        )
    sample = file.rows[:100]
    if 2 * sum(len(path_columns(row.cells)) > 1 for row in sample) >= len(sample):
        parse, form = _path_pair, "'path path 1' for one person and 'path path 0' for two"
    elif _has_index_rows(file, column):
        parse, form = _index_pair, "two photos' numbers, and 1 for one person or 0 for two"
    else:
        parse, form = _lfw_pair, "LFW's 'name 1 2' and 'name 1 other 2', or 'path path 1' and 'path path 0'"
    pairs = []
    for row in file.rows:
        if not (pair := parse(row.cells, column)):
            raise file.error(row, f"is not a pair. Write {form}.")
        pairs.append(pair)
    if not pairs or parse is not _path_pair:
        return pairs
    if column is None:
        _require_one_label_column(file, [pair.same for pair in pairs])
    ends = [file.heading(n)[-1:] for n in path_columns(file.rows[0].cells)]
    return [ListedPair(b, a, same) for a, b, same in pairs] if ends == ["2", "1"] else pairs


def _path_pair(cells: list[str], column: int | None) -> ListedPair | None:
    """Parses two paths and a label. Without a header, that is the cell after the paths, or else the first."""
    match path_columns(cells):
        case [one, two, *_]:
            beside = [cell for cell in cells[two + 1 :] or cells[:one] if cell]
            labels = beside if column is None else cells[column:]
            if labels and (same := _label(labels[0])) is not None:
                return ListedPair(cells[one], cells[two], same)
    return None


def _has_index_rows(file: ListFile, column: int | None) -> bool:
    """Tells two photos' numbers and a label from LFW's rows for numbered people, which never end in 0."""
    numbers = [[as_number(cell) for cell in row.cells if cell] for row in file.rows]
    if 2 * sum(None not in row[:2] for row in numbers) < len(numbers):
        return False
    labels = [_label(_label_cell(row.cells, column)) for row in file.rows]
    return column is not None or (False in labels and 10 * labels.count(None) <= len(labels))


def _index_pair(cells: list[str], column: int | None) -> ListedPair | None:
    same = _label(_label_cell(cells, column))
    match [as_number(cell) for index, cell in enumerate(cells) if cell and index != column]:
        case [int(first), int(second), *_] if same is not None:
            return ListedPair(str(first), str(second), same)
    return None


def _lfw_pair(cells: list[str], column: int | None) -> ListedPair | None:
    words = [cell for cell in cells if cell]
    match words, [as_number(word) for word in words]:
        case [name, _, other, *_], [_, int(first), _, int(second), *_]:
            return ListedPair(f"{name}/{name}_{first:04}", f"{other}/{other}_{second:04}", False)
        case [name, *_], [_, int(first), int(second), *_]:
            return ListedPair(f"{name}/{name}_{first:04}", f"{name}/{name}_{second:04}", True)
    return None


def _label_cell(cells: list[str], column: int | None) -> str:
    """Returns the cell that holds the label in a row of numbers."""
    return "".join([cell for cell in cells if cell][2:3] if column is None else cells[column : column + 1])


def _label(cell: str) -> bool | None:
    return _LABELS.get(cell.lower(), _LABELS.get(str(as_number(cell))))


def _require_one_label_column(file: ListFile, labels: list[bool]) -> None:
    """Refuses a list in which another column could as well be the label."""
    if len(file.rows) < 3:  # row numbers 0 and 1 would pass for labels
        return
    for index, cells in enumerate(zip(*(row.cells for row in file.rows), strict=False)):
        other = [_label(cell) for cell in cells]
        if set(other) == {True, False} and other != labels:
            raise InputError(
                f"{file.path} has two columns that could say whether a pair is one person, such as column "
                f"{index + 1}: add a header row that names the right one 'same'."
            )


def _read_cfp(folder: Path) -> list[ListedPair]:
    """Reads `Protocol/Split/FF` or `FP`, whose rows are numbers in CFP's frontal and profile lists."""
    folds = sorted((path.parent for path in folder.glob("*/same.txt")), key=lambda fold: fold.name.zfill(9))
    real = folder.resolve()
    if not folds or real.name.upper() not in ("FF", "FP"):
        raise InputError(f"--pairs {folder} is a folder: give a list, or CFP's Protocol/Split/FF or FP.")
    firsts, seconds = (_cfp_photos(real.parents[1] / f"Pair_list_{pose}.txt") for pose in real.name.upper())
    pairs = []
    for path in (fold / name for fold in folds for name in ("same.txt", "diff.txt")):
        for line, cells in read_rows(path):
            match [as_number(cell) for cell in cells]:
                case [first, second] if first in firsts and second in seconds:
                    pairs.append(ListedPair(firsts[first], seconds[second], path.stem == "same"))
                case _:
                    raise InputError(f"{path}, line {line}: write two numbers from CFP's Pair_list files.")
    return pairs


def _cfp_photos(path: Path) -> dict[int | None, str]:
    rows = (" ".join(row.cells).partition(" ") for row in read_rows(path))
    return {int(number): photo.strip() for number, _, photo in rows if number.isdecimal()}
