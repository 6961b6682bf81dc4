"""Splits people between the search, validation and the test, and draws their pairs by seed.

The seed moves nobody between parts, so a pattern can be scored under another seed than it was found with.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from camojax.console import counted
from camojax.faces.collection import Faces, Pairs
from camojax.faces.datasets.lists import FOLDS
from camojax.faces.datasets.people import from_person_down
from camojax.faces.duplicates import drop_copies, exact_originals
from camojax.faces.folders import plain_name
from camojax.files.hashing import hash_values
from camojax.types import Indices

PART_OF_FOLD = np.array([0, 0, 0, 0, 0, 0, 0, 1, 2, 2])  # search, validation, test
LEAST_PEOPLE = 3  # one for each part
SHARED_ANCHORS = "With so few photos, the search saw the report's photos as anchors. Give six or more."
_ONE_PHOTO = "The search and the report use the same photo, so the rates are in-sample. Give six or more."
_LEAST_STRANGERS = 100  # pairs of two people to draw for each part


class Parts(NamedTuple):
    pairs: Pairs  # all of them
    search: Pairs
    choose: Pairs
    report: Pairs
    by: str  # "fold", "person" or "photo"; "nothing" where a single photo is in every part
    notes: tuple[str, ...] = ()


def link(labels: Indices, links: Iterable[tuple[int, int]]) -> Indices:
    """Returns new labels from 0, equal for items that had equal labels or that a chain of links joins."""
    parent = list(range(labels.max() + 1))

    def root(label: int) -> int:
        while parent[label] != label:
            parent[label] = parent[parent[label]]
            label = parent[label]
        return label

    for one, other in links:
        parent[root(labels[one])] = root(labels[other])
    return np.unique([root(label) for label in labels.tolist()], return_inverse=True)[1]


def split_listed(faces: Faces, pairs: Pairs, folded: bool) -> Parts | None:
    """Splits a list by fold if that keeps people apart, or else by person. Too few people give None."""
    group = link_copies(faces)
    first, second = group[pairs.first], group[pairs.second]
    part_of = np.full(group.max() + 1, -1)
    notes: tuple[str, ...] = ()
    if folded:
        part = PART_OF_FOLD[pairs.fold]
        part_of[first], part_of[second] = part, part
        keeps_people_apart = (part_of[first] == part).all() and (part_of[second] == part).all()
        if keeps_people_apart and len({*part[pairs.same]}) == 3:
            return Parts(pairs, pairs.take(part == 0), pairs.take(part == 1), pairs.take(part == 2), "fold")
        notes = ("The list's folds share people or lack usable pairs, so the split is by person instead.",)
    matched = np.unique(first[pairs.same])
    if len(matched) < LEAST_PEOPLE:
        return None
    rank = _ranks(faces, group)
    for members in (matched, np.setdiff1d(group, matched)):
        for number, share in enumerate(_shares(members[rank[members].argsort()], least=1)):
            part_of[share] = number
    part = np.where(part_of[first] == part_of[second], part_of[first], -1)
    return Parts(pairs, pairs.take(part == 0), pairs.take(part == 1), pairs.take(part == 2), "person", notes)


def split_drawn(faces: Faces, seed: int, everybody: bool = False) -> Parts:
    """Pairs each photo with another of that person, and splits the pairs unless `everybody` is set."""
    random, group = np.random.default_rng(seed), link_copies(faces)
    photos = np.unique(exact_originals(faces))
    digests, ranks = np.array(faces.digests)[photos], _ranks(faces, group)[group[photos]]
    photos = photos[np.lexsort((digests, ranks))]
    albums = np.split(photos, np.flatnonzero(np.diff(group[photos])) + 1)
    albums = drop_copies(faces, albums)
    notes = []
    if copies := len(faces.names) - sum(map(len, albums)):
        notes.append(f"Photos left out as copies of others: {copies}.")
    if alone := sum(len(album) == 1 for album in albums):
        notes.append(
            f"People with one photo, which is then its own anchor: {alone} of {len(albums)}. "
            "A photo matches itself more easily than it matches another."
        )
    if len(albums) < LEAST_PEOPLE:
        who = "one person" if len(albums) == 1 else "two people"
        photos_left = counted(sum(map(len, albums)), "photo")
        notes.append(f"This rests on {photos_left} of {who}, and says nothing about anybody else.")
    if everybody:
        pairs = _draw_pairs(albums, random)
        return Parts(pairs, pairs, pairs, pairs, "nothing", tuple(notes))
    if len(albums) < LEAST_PEOPLE:
        parts = split_by_photo(albums, random)
        return parts._replace(notes=(*notes, *parts.notes))
    shares = _shares(np.arange(len(albums)), least=1)
    search, choose, report = (_draw_pairs([albums[i] for i in share], random) for share in shares)
    return Parts(_join([search, choose, report]), search, choose, report, "person", tuple(notes))


def split_by_photo(albums: Sequence[Indices], random: np.random.Generator) -> Parts:
    """Splits each album, which is one person's photos. With six or more, no photo is in two parts."""
    shares = [_shares(album, least=2) for album in albums]
    search, choose, report = (_draw_pairs(part, random) for part in zip(*shares, strict=True))
    pairs = _join([search, choose, report])
    notes = []
    if not choose.same.any():
        choose = search
    if not report.same.any():
        # Two or three photos: the last is never painted in the search, and shares its anchor.
        spare = [album for album in albums if len(album) > 1]
        if not spare:
            return Parts(pairs, pairs, pairs, pairs, "nothing", (_ONE_PHOTO,))
        held = np.isin(pairs.first, [album[-1] for album in spare])
        search = choose = pairs.take(~held)
        report = pairs.take(held)
        notes.append(SHARED_ANCHORS)
    return Parts(pairs, search, choose, report, "photo", tuple(notes))


def link_copies(faces: Faces) -> Indices:
    """Returns each face's person, with any two people who share a photo taken as one."""
    return link(faces.people, enumerate(exact_originals(faces).tolist()))


def _ranks(faces: Faces, group: Indices) -> Indices:
    """Ranks the groups by a hash of their folders' names, so that a new photo moves nobody."""
    keys: dict[int, str] = {}
    for number, name in zip(group.tolist(), from_person_down(faces.names), strict=True):
        key = hash_values(plain_name(name).partition("/")[0])
        keys[number] = min(keys.get(number, key), key)
    return np.argsort([keys[number] for number in range(len(keys))], kind="stable").argsort()


def _shares(items: Indices, least: int) -> list[Indices]:
    """Splits items 70 : 10 : 20. A part that cannot have `least` gets none, and the test is filled first."""
    report = max(least, round(0.2 * len(items))) if len(items) >= 2 * least else 0
    choose = max(least, round(0.1 * len(items))) if len(items) >= 3 * least else 0
    return np.split(items, [len(items) - report - choose, len(items) - report])


def _draw_pairs(albums: Sequence[Indices], random: np.random.Generator) -> Pairs:
    circles = [random.permutation(album) for album in albums]
    painted = np.concatenate(circles)
    anchors = np.concatenate([np.roll(circle, 1) for circle in circles])
    owner = np.repeat(np.arange(len(albums)), [len(album) for album in albums])
    count = len(painted)
    draws = random.integers(max(count, 1), size=(max(count, _LEAST_STRANGERS), 2))[: count**2]
    one, other = owner[draws.T]
    draws = draws[one != other]
    draws = np.unique(np.sort(draws, axis=1), axis=0)
    first, second = np.concatenate([np.column_stack([painted, anchors]), painted[draws]]).T
    order = np.arange(len(first))
    return Pairs(first, second, order < count, order % FOLDS)


def _join(parts: Sequence[Pairs]) -> Pairs:
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))
