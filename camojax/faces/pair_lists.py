"""Lists of pairs: LFW's pairs.txt and development files, Kaggle's CSV files, and `path path label` rows."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from camojax.errors import InputError
from camojax.faces.folders import SUFFIXES, plain_name, without_suffix, wrapper
from camojax.files.reading import read_rows

FOLDS = 10
LIST_NAMES = ("pairs.txt", "pairs.csv")

_LABELS = {
    **dict.fromkeys(("1", "true", "yes", "y", "same", "match"), True),
    **dict.fromkeys(("0", "-1", "false", "no", "n", "different", "mismatch"), False),
}
_NUMBER = re.compile(r"(-?\d{1,9})([.,]0+)?")
# Paths may hold spaces, since each ends at its suffix.
_PATH = rf"(\S.{{0,999}}?\.(?:{'|'.join(SUFFIXES)}))"
_TWO_PATHS = re.compile(rf"{_PATH}\s+{_PATH}\s+(\S+)", re.IGNORECASE)


class ListedPair(NamedTuple):
    first: str
    second: str
    same: bool


def find_pair_list(folder: Path, names: Sequence[str]) -> Path | None:
    """The list in the folder, or in a folder between it and the people's."""
    inner = Path(wrapper(names))
    for level in (*reversed(inner.parents), inner):
        files = {path.name.lower(): path for path in (folder / level).iterdir()}
        for name in LIST_NAMES:
            if name in files:
                return files[name]
    return None


def read_pair_list(path: Path) -> list[ListedPair]:
    pairs: list[ListedPair] = []
    for line, cells in read_rows(path):
        if cells[0].startswith("#"):
            continue
        words = _words(cells)
        if pair := _parse_pair(words):
            pairs.append(pair)
        elif pairs or not _is_heading(cells, words):
            raise InputError(
                f"{path}, line {line}: {' '.join(cells)[:100]!r} is not a pair. Write 'path path 1' "
                "for one person and 'path path 0' for two, or LFW's 'name 1 2' and 'name 1 other 2'."
            )
    if not any(pair.same for pair in pairs):
        raise InputError(
            f"{path} holds no pair of one person: give a list with rows such as 'a/1.jpg a/2.jpg 1'."
        )
    return pairs


def fold_numbers(pairs: Sequence[ListedPair]) -> list[int] | None:
    """Each pair's fold, if the list is laid out as LFW's: ten equal blocks, matches first in each."""
    runs = [len(list(run)) for _, run in itertools.groupby(pair.same for pair in pairs)]
    if len(runs) != 2 * FOLDS or len(set(runs)) != 1:
        return None
    return [index // (2 * runs[0]) for index in range(len(pairs))]


def match_photos(listed: set[str], names: Sequence[str]) -> dict[str, str]:
    """The photo that each listed path means, where there is one.

    Leading folders, the suffix and letter case may differ, as they do once photos are moved or prepared.
    """
    start = len(wrapper(names))
    known: dict[str, str] = {}
    for name in names:
        known.setdefault(plain_name(name[start:]), name)
    # Of a.heic and a.jpg, a list that gives the suffix gets the one that it names.
    exact = {name[start:]: name for name in names}
    file_names = Counter(key.rpartition("/")[2] for key in known)
    bare = {file: name for key, name in known.items() if file_names[file := key.rpartition("/")[2]] == 1}
    matches = {}
    for path in listed:
        parts = path.replace("\\", "/").split("/")
        tails = ("/".join(parts[skip:]) for skip in range(len(parts)))
        found = (
            exact.get(tail) or known.get(tail.casefold()) or known.get(plain_name(tail)) for tail in tails
        )
        if photo := next(filter(None, found), bare.get(plain_name(path))):
            matches[path] = photo
    return matches


def _words(cells: list[str]) -> list[str]:
    filled = [cell for cell in cells if cell]
    if len(filled) > 2:
        return filled
    text = " ".join(filled)
    two_paths = _TWO_PATHS.fullmatch(text.replace('"', ""))
    return list(two_paths.groups()) if two_paths else text.split()


def _is_heading(cells: list[str], words: list[str]) -> bool:
    """Tells a title, a header or LFW's line of counts from a first pair that was mistyped."""
    numbers = [_number(word) is not None for word in words]
    if any(without_suffix(word) != word for word in words):
        return False
    is_sentence = len(cells) == 1 and not (len(words) > 1 and numbers[1] and len(words[1]) < 4)
    return is_sentence or not any(numbers) or (all(numbers) and len(words) <= 2)


def _parse_pair(words: list[str]) -> ListedPair | None:
    """Columns after a pair's own are ignored."""
    match [index for index, word in enumerate(words) if _is_path(word)]:
        case [one, two, *_] if labels := words[two + 1 :] or words[:one]:
            same = _LABELS.get(labels[0].lower(), _LABELS.get(str(_number(labels[0]))))
            return None if same is None else ListedPair(words[one], words[two], same)
    match words, [_number(word) for word in words]:
        case [name, _, other, *_], [_, int(first), _, int(second), *_]:
            return ListedPair(_lfw_path(name, first), _lfw_path(other, second), False)
        case [name, *_], [_, int(first), int(second), *_]:
            return ListedPair(_lfw_path(name, first), _lfw_path(name, second), True)
    return None


def _number(word: str) -> int | None:
    match = _NUMBER.fullmatch(word)
    return int(match[1]) if match else None


def _lfw_path(name: str, number: int) -> str:
    return f"{name}/{name}_{number:04}"


def _is_path(word: str) -> bool:
    return without_suffix(word) != word or "/" in word or "\\" in word
