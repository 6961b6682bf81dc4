"""Rates in groups of the scored faces: by skin tone, by pose, by subfolder, and by a user's own columns."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from camojax.console import printable
from camojax.errors import InputError
from camojax.faces.collection import Faces, Pairs
from camojax.faces.detection.masks import MAX_YAW
from camojax.faces.detection.mesh import yaw
from camojax.faces.exposure import skin_tones
from camojax.files.reading import MAX_COLUMNS, read_rows
from camojax.metrics.rates import MIN_PEOPLE, Rate
from camojax.scoring.scorer import Scores

NOT_GIVEN = "not given"
COLUMN_NAMES = {  # each column of a manifest, and the headings that stand for it
    "photo": ("photo", "file", "filename", "file name", "path", "image"),
    "person": ("person", "subject", "participant", "identity"),
    "pattern": ("pattern", "paint"),
}
MAX_GROUPS = 50  # of one factor
FIFTHS = ("darkest fifth", "second fifth", "middle fifth", "fourth fifth", "lightest fifth")
POSES = {
    10: "turned up to 10°",
    20: "turned 10° to 20°",
    MAX_YAW: "turned over 20°",
    180: "too turned to paint",
}


class Factor(NamedTuple):
    """One way of sorting pairs, by the photo that gets painted."""

    name: str
    groups: list[str]
    members: Int[np.ndarray, " pairs"]  # each pair's place in `groups`


class GroupsFile(NamedTuple):
    path: Path
    labels: dict[str, dict[str, str]]  # column -> photo or folder, in `_plain` form -> group


@dataclass(frozen=True)
class GroupRates:
    """A pattern's rates in one group and in all the other pairs, by model. Fields are JSON keys."""

    factor: str  # such as "skin tone"
    group: str
    rates: dict[str, Rate]  # with the standard operator
    others: dict[str, Rate]  # empty if there are no other pairs
    determined: dict[str, Rate]  # the same two with the determined operator; empty without the judge
    determined_others: dict[str, Rate]

    @property
    def deciding(self) -> tuple[dict[str, Rate], dict[str, Rate]]:
        """The group's rates and the others', with the operator that gives the verdict."""
        return self.determined or self.rates, self.determined_others or self.others

    @property
    def clearly_worse_on(self) -> str | None:
        """The model on which the group's interval lies furthest above the others', if any lies wholly above.

        Intervals that do not overlap are a stricter test than one at 5 %, which suits the many comparisons.
        """
        inside, outside = self.deciding
        gaps = {
            model: own[0] - others[1]
            for model, rest in outside.items()
            if (own := inside[model]["interval"]) and (others := rest["interval"]) and own[0] > others[1]
        }
        return max(gaps, key=gaps.__getitem__, default=None)


def break_down(standard: Scores, determined: Scores | None, factors: Sequence[Factor]) -> list[GroupRates]:
    """Returns the rates of the scores' first row in every group that has a pair."""

    def rates(scores: Scores | None, inside: np.ndarray) -> list[dict[str, Rate]]:
        return [scores.rates(0, chosen) if scores and chosen.any() else {} for chosen in (inside, ~inside)]

    return [
        GroupRates(factor.name, group, *rates(standard, inside), *rates(determined, inside))
        for factor in factors
        for number, group in enumerate(factor.groups)
        if (inside := factor.members == number).any()
    ]


def find_factors(faces: Faces, pairs: Pairs, own: GroupsFile | None = None) -> list[Factor]:
    """The user's factors, and every other that splits these pairs into two groups or more."""
    found = [*_by_skin_tone(faces, pairs), *_by_pose(faces, pairs), *_by_subfolder(faces, pairs)]
    splitting = [factor for factor in found if len(np.unique(factor.members)) > 1]
    return splitting + (_by_column(faces, pairs, own) if own else [])


def read_groups(path: Path) -> GroupsFile:
    """Reads `--groups`: a CSV file with a column `photo` or `person`, and a column for each factor."""
    if not path.is_file():
        raise InputError(f"--groups {path} is not a file: give a CSV file.")
    rows, keys = read_rows(path, most_columns=MAX_COLUMNS), COLUMN_NAMES["photo"] + COLUMN_NAMES["person"]
    headers = ((n, key) for n, row in enumerate(rows) for key in keys if key in map(_plain, row.cells))
    start, key = next((header for header in headers if len(rows[header[0]].cells) > 1), (None, ""))
    if start is None:
        raise InputError(f"{path} has no header row: it needs a column photo or person, and one of groups.")
    headings = [printable(cell) for cell in rows[start].cells]
    place = list(map(_plain, headings)).index(key)
    columns = {n: heading for n, heading in enumerate(headings) if heading and _plain(heading) not in keys}
    if not columns or len(set(columns.values())) < len(columns):
        raise InputError(f"{path}, line {rows[start].line}: give each column of groups a name of its own.")
    labels: dict[str, dict[str, str]] = {heading: {} for heading in columns.values()}
    spellings: dict[tuple[int, str], str] = {}
    for row in rows[start + 1 :]:
        cells = dict(enumerate(row.cells))
        if len(cells) > len(headings) or not cells.get(place):
            raise InputError(f"{path}, line {row.line}: give a {key}, and no more cells than the header has.")
        for n, heading in columns.items():
            if cell := cells.get(n):
                group = spellings.setdefault((n, _plain(cell)), printable(cell))
                if labels[heading].setdefault(_plain(cells[place]), group) != group:
                    raise InputError(f"{path}, line {row.line}: {cells[place]} is in two groups. Keep one.")
    for heading, groups in labels.items():
        if (count := len(set(groups.values()))) > MAX_GROUPS:
            raise InputError(
                f"{path} has {count} groups under {heading}: merge them to {MAX_GROUPS} at most."
            )
    return GroupsFile(path, labels)


def _by_skin_tone(faces: Faces, pairs: Pairs) -> list[Factor]:
    """Fifths of the people, each by the mean of their photos: one photo's light can mislead."""
    photos = np.unique([pairs.first, pairs.second])
    people, person = np.unique(faces.people[photos], return_inverse=True)
    if len(people) < MIN_PEOPLE:
        return []
    tones = np.bincount(person, skin_tones(faces, photos)) / np.bincount(person)
    edges = np.quantile(tones, np.linspace(0, 1, len(FIFTHS) + 1))
    groups = [f"{name} (L* {edges[n]:.0f} to {edges[n + 1]:.0f})" for n, name in enumerate(FIFTHS)]
    members = np.searchsorted(edges[1:-1], tones[np.searchsorted(people, faces.people[pairs.first])])
    return [Factor("skin tone", groups, members)]


def _by_pose(faces: Faces, pairs: Pairs) -> list[Factor]:
    if faces.meshes is None:
        return []
    return [Factor("pose", [*POSES.values()], np.searchsorted([*POSES], abs(yaw(faces.meshes[pairs.first]))))]


def _by_subfolder(faces: Faces, pairs: Pairs) -> list[Factor]:
    """Each level of folders that does more than name the person."""
    paths = [PurePosixPath(faces.names[index]).parent.parts for index in pairs.first]
    people = faces.people[pairs.first].tolist()
    factors: list[Factor] = []
    for level in range(max(map(len, paths))):
        labels = [printable(parts[level]) if level < len(parts) else NOT_GIVEN for parts in paths]
        names_people = len(set(people)) > 1 and len(set(zip(labels, people, strict=True))) == len(set(labels))
        if not names_people and len(set(labels)) <= MAX_GROUPS:
            factors.append(_factor(f"subfolder {level + 1}" if factors else "subfolder", labels))
    return factors


def _by_column(faces: Faces, pairs: Pairs, own: GroupsFile) -> list[Factor]:
    """A row may name a photo, with or without its folders and ending, or any folder that it lies in."""
    paths = [PurePosixPath(_plain(faces.names[index])) for index in pairs.first]
    names = [[str(p), p.name, p.stem, *map(str, p.parents), *p.parent.parts[::-1]] for p in paths]
    factors = []
    for column, groups in own.labels.items():
        labels = [next((groups[name] for name in each if name in groups), NOT_GIVEN) for each in names]
        if set(labels) == {NOT_GIVEN}:
            raise InputError(
                f"{own.path} gives no scored photo a group under {column}: name photos or their folders as "
                f"they lie in --faces, such as {faces.names[pairs.first[0]]}."
            )
        factors.append(_factor(column, labels))
    return factors


def _factor(name: str, labels: list[str]) -> Factor:
    groups, members = np.unique(labels, return_inverse=True)
    return Factor(name, groups.tolist(), members)


def _plain(text: str) -> str:
    """The same for two spellings that a person would take for one."""
    return " ".join(
        unicodedata.normalize("NFC", text).casefold().replace("\\", "/").replace("_", " ").split()
    )
