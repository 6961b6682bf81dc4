"""Works out each photo's person from a set's folders, or from what a pair list shows of its names."""

import re
from collections import Counter
from collections.abc import Sequence

from camojax.faces.datasets.lists import ListedPair
from camojax.faces.folders import without_suffix, wrapper

# Folders above the people's: the parts of a data set, and RFW's groups.
_PART = re.compile(r"(.*[\W_])?(train(ing)?|test(ing)?|val|valid|validation|dev|eval)([\W_]?(set|data))?")
_GROUPS = {"african", "asian", "caucasian", "indian"}
_NAME_IN_FILE = re.compile(r"\d+_([^_]+)_\d+_[mf]|(.+)[_ -]\d+")  # AgeDB's; LFW's, CALFW's and CPLFW's
_SLIPS = 0.1  # the share of a list's pairs that may disagree with its names


def from_person_down(names: Sequence[str]) -> list[str]:
    """Drops the folders above the people's: `set/train/ann/1.jpg` becomes `ann/1.jpg`."""
    start = len(wrapper(names))
    paths = [name[start:] for name in names]
    while _are_groups({path.partition("/")[0].lower() for path in paths if "/" in path}):
        paths = [path.split("/", 1)[-1] for path in paths]
    return paths


def owners(names: Sequence[str]) -> list[str]:
    """Returns each photo's person as the name of their folder, or "" for a photo in no folder."""
    return [path.partition("/")[0] if "/" in path else "" for path in from_person_down(names)]


def owners_by_list(names: Sequence[str], pairs: Sequence[ListedPair]) -> dict[str, str]:
    """Returns the person of each photo in the pairs, or "" where that is unknown.

    A folder in which the list pairs strangers is no person, so the folders inside it are tried, and last the
    files' own names.
    """
    listed = {name for pair in pairs for name in pair[:2]}
    paths = zip(names, from_person_down(names), strict=True)
    folders = {name: path.split("/")[:-1] for name, path in paths if name in listed}
    depth = dict.fromkeys(folders, 1)
    while True:
        owner = {
            name: "/".join(parts[: depth[name]]) * (depth[name] <= len(parts))
            for name, parts in folders.items()
        }
        groups = _mixed_folders(owner, pairs)
        if not groups:
            return owner if any(owner.values()) else _owners_by_file_name(pairs) or owner
        if 2 * sum(folder in groups for folder in owner.values()) > len(owner):  # then so are the rest
            groups = set(owner.values())
        depth = {name: level + (owner[name] in groups) for name, level in depth.items()}


def _are_groups(folders: set[str]) -> bool:
    """Whether these folders are parts of a data set. Val and Dev may be people, so it needs train or test."""
    are_parts = all(map(_PART.fullmatch, folders)) and any(re.search("train|test", name) for name in folders)
    return are_parts or (len(folders) > 1 and folders <= _GROUPS)


def _mixed_folders(owner: dict[str, str], pairs: Sequence[ListedPair]) -> set[str]:
    """Finds folders that are not people: strangers are paired within one, or across two that matches join."""
    counts = Counter((frozenset((owner[a], owner[b])), same) for a, b, same in pairs if owner[a] and owner[b])
    mixed: set[str] = set()
    for (folders, same), strangers in counts.items():
        matches = counts[folders, True]
        if not same and (len(folders) == 1 or matches > 1) and strangers > max(1, _SLIPS * matches):
            mixed |= folders
    return mixed


def _owners_by_file_name(pairs: Sequence[ListedPair]) -> dict[str, str] | None:
    """Takes people from names such as `Ann_Lee_0001.jpg`, if both kinds of pair agree with them."""
    owner = {}
    for name in (name for pair in pairs for name in pair[:2]):
        if not (match := _NAME_IN_FILE.fullmatch(without_suffix(name.rpartition("/")[2]))):
            return None
        owner[name] = match[1] or match[2]
    for kind in (True, False):
        slips = [(owner[a] == owner[b]) != kind for a, b, same in pairs if same == kind]
        if not slips or sum(slips) > _SLIPS * len(slips):
            return None
    return owner
