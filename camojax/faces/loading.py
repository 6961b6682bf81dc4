"""Loads `--faces` and `--pairs` as faces and as a split."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from camojax.console import note
from camojax.errors import InputError, require_choice, require_range
from camojax.faces.collection import Faces, Pairs, Split
from camojax.faces.datasets.archives import PAIRS, find_folder, naming_archive
from camojax.faces.datasets.lists import FOLDS, ListedPair, PairList, fold_numbers, match_photos, read_list
from camojax.faces.datasets.people import from_person_down, owners_by_list
from camojax.faces.datasets.sources import Source, find_pair_list, open_source
from camojax.faces.duplicates import exact_originals
from camojax.faces.folders import MASKS_FOLDER, MAX_PHOTOS, PREPARED_RECORD
from camojax.faces.portraits import vary_portraits
from camojax.faces.preparation import Preparation, prepare_files
from camojax.faces.splitting import Parts, link, link_copies, split_by_photo, split_drawn, split_listed
from camojax.files.hashing import hash_values
from camojax.files.locations import user_path
from camojax.files.reading import read_json

__all__ = ["Preparation", "find_folder", "load_faces", "load_split"]

PROTOCOLS = ("held-out", "paper")
BUILT_IN = "built-in portraits"
_SKIPPED_SHOWN = 10


def load_faces(folder: str | Path, preparation: Preparation = Preparation()) -> Faces:
    """Turns the photos of a folder, a zip file, a .bin pack or `lfw` into `Faces`."""
    return prepare_source(open_source(folder, preparation.masks), preparation)


def load_split(
    faces: str | Path | None,
    *,
    pairs: str | Path | None = None,
    protocol: str = "held-out",
    seed: int = 0,
    preparation: Preparation = Preparation(),
    select: Callable[[Faces], Faces] = lambda faces: faces,
) -> Split:
    """Loads faces, and splits their pairs between the search, validation and the test.

    Args:
        faces: What `load_faces` takes. None gives the built-in portraits.
        pairs: A pair list or an identity file, in place of one that lies among the faces.
        protocol: "held-out" keeps the three parts apart. "paper" puts everybody in each; with LFW's own
            pairs.txt among the faces, that is everybody with two photos or more.
        seed: Draws the pairs where there is no list. It moves nobody between the parts.
        preparation: How photos become crops and masks.
        select: Where there is no pair list, it may replace or drop faces before they are paired.
    """
    require_choice("protocol", protocol, PROTOCOLS)
    require_range("seed", seed, 0, 2**63 - 1)
    pair_list, papers_set = None, False
    if faces is None:
        if pairs or preparation not in (Preparation(), Preparation(skin="drawn")):
            raise InputError("--pairs and the flags for detection and masks need --faces: give a folder.")
        loaded, parts = _split_portraits(seed)
    else:
        given = read_list(user_path(pairs)) if pairs else None
        source = open_source(faces, preparation.masks, None if isinstance(given, PairList) else given)
        with naming_archive(faces, source.folder):
            found = given or find_pair_list(source)
            if isinstance(found, PairList):
                pair_list = found.path
                papers_set = protocol == "paper" and not given and found.path.name == PAIRS.name
                loaded, parts = _split_by_list(source, found, seed, protocol, preparation, papers_set)
            else:
                source = source.with_identities(found) if found and not given else source
                loaded = select(prepare_source(source, preparation))
                parts = split_drawn(loaded, seed, everybody=protocol == "paper")
                parts = parts._replace(notes=(*_layout_notes(source), *parts.notes))
    notes = list(parts.notes)
    if loaded.skipped:
        notes.append(f"Photos skipped: {len(loaded.skipped)}. results.json lists them, with the reasons.")
    hashed = [*parts.pairs, *parts.search] if papers_set and parts.search is not parts.pairs else parts.pairs
    if protocol == "paper":
        used = parts.search if papers_set else parts.pairs
        parts = Parts(parts.pairs, used, used, used, "nothing")
        notes.append("The rates are in-sample: --protocol paper reports on the faces that it searched on.")
    description = {
        "source": BUILT_IN if faces is None else str(faces),
        "hash": hash_values(loaded.digests, *hashed),
        "pair_list": pair_list and str(pair_list),
        "mask_kind": loaded.mask_kind,
        "split_by": parts.by,
        "photos": len(loaded.names),
        "people": len(np.unique(loaded.people)),
        "skipped": loaded.skipped,
        **{part: count_pairs(loaded, getattr(parts, part)) for part in ("search", "choose", "report")},
    }
    return Split(loaded, *parts[:4], protocol, description, tuple(notes), parts.by, pair_list, faces is None)


def prepare_source(source: Source, preparation: Preparation) -> Faces:
    """Turns the source's usable photos into faces. A folder that `prepare` wrote brings its own masks."""
    folder, names, people = source.folder, list(source.people), list(source.people.values())
    if len(names) > MAX_PHOTOS:
        raise InputError(
            f"--faces {source.given} holds more than {MAX_PHOTOS:,} photos: give a part of it, or --pairs "
            "with a pair list or an identity file that names a part."
        )
    is_pack = user_path(source.given).suffix.lower() == ".bin" and user_path(source.given).is_file()
    mask_kind = _recorded_mask_kind(source)
    if is_pack or mask_kind:
        preparation = replace(preparation, aligned=True)
    if preparation.masks or preparation.parser or preparation.skin or not (folder / MASKS_FOLDER).is_dir():
        mask_kind = None
    elif mask_kind:
        preparation = replace(preparation, masks=folder / MASKS_FOLDER)
    faces = prepare_files([folder / name for name in names], preparation, names=names, people=people)
    if not faces.names:
        name, reason = next(iter(faces.skipped.items()))
        raise InputError(
            f"--faces {source.given} holds no usable photo ({len(names)} tried; {name}: {reason}). "
            "Give photos that show a face."
        )
    for name, reason in list(faces.skipped.items())[:_SKIPPED_SHOWN]:
        note(f"Skipped {name}: {reason}.")
    if (more := len(faces.skipped) - _SKIPPED_SHOWN) > 0:
        note(f"Skipped {more} more, which the output folder's JSON file lists.")
    paths = tuple(folder / name for name in faces.names)
    return replace(faces, mask_kind=mask_kind or faces.mask_kind, paths=paths)


def _recorded_mask_kind(source: Source) -> str | None:
    record = source.folder / PREPARED_RECORD
    try:
        return str(read_json(record)["mask_kind"]) if record.is_file() else None
    except (InputError, ValueError, LookupError, TypeError):
        raise InputError(f"{source.given} was not prepared to the end: run prepare again.") from None


def _split_portraits(seed: int) -> tuple[Faces, Parts]:
    faces = vary_portraits(seed)
    albums = [np.flatnonzero(faces.people == person) for person in np.unique(faces.people)]
    text = (
        "The faces are two built-in portraits (Grace Hopper and Eileen Collins) under varied pose and light. "
        "Search and report use different variations of the same two photos: give --faces for real evidence."
    )
    return faces, split_by_photo(albums, np.random.default_rng(seed))._replace(notes=(text,))


def _split_by_list(
    source: Source, pair_list: PairList, seed: int, protocol: str, preparation: Preparation, papers_set: bool
) -> tuple[Faces, Parts]:
    """Splits a list's pairs. With `papers_set` they only set thresholds, and new pairs are painted."""
    listed, paths = pair_list.pairs, {path for pair in pair_list.pairs for path in pair[:2]}
    photo_of = match_photos(paths, list(source.people))
    found = [ListedPair(photo_of[a], photo_of[b], same) for a, b, same in listed if {a, b} <= photo_of.keys()]
    if not any(pair.same for pair in found):
        raise InputError(
            f"{pair_list.path} names photos that are not in {source.folder}, such as "
            f"{min(paths - photo_of.keys())}: give the list that belongs to these photos."
        )
    owner_of = source.people if source.identity_file else owners_by_list(list(source.people), found)
    wanted, folds, photos = set(photo_of.values()), fold_numbers(listed), Counter(source.people.values())
    agree_with_folders = all(owner_of.get(name) == source.people[name] != "" for name in wanted)
    if papers_set := papers_set and folds is not None and agree_with_folders:
        wanted |= {name for name, person in source.people.items() if person and photos[person] > 1}
    # A photo of no known person is whoever the list's matches make it.
    people = {
        name: owner_of.get(name, owner) or name for name, owner in source.people.items() if name in wanted
    }
    people_known = 2 * sum(person == name for name, person in people.items()) < len(people)
    faces = prepare_source(source._replace(people=people), preparation)

    index_of = {name: index for index, name in enumerate(faces.names)}
    index_of_path = {path: index_of.get(photo_of.get(path, ""), -1) for path in paths}
    first, second = np.array([(index_of_path[a], index_of_path[b]) for a, b, _ in listed]).T
    same = np.array([pair.same for pair in listed])
    pairs = Pairs(first, second, same, np.array(folds or np.arange(len(listed)) % FOLDS))
    pairs = pairs.take((first >= 0) & (second >= 0))
    faces = replace(faces, people=link(faces.people, zip(*pairs.matching[:2], strict=True)))
    original = exact_originals(faces)
    distinct = pairs.take(original[pairs.first] != original[pairs.second])

    notes = []
    if not people_known:
        faces = replace(faces, people=link_copies(faces))
        notes.append(
            "Who is who is known only from the list's matches and from copies of a photo, so one person may "
            "count as several. An identity file, or a folder for each person, would settle it."
        )
    if lost := len(listed) - len(pairs.same):
        notes.append(f"Pairs left out for a missing or unusable photo: {lost:,} of {len(listed):,}.")
    if copies := len(pairs.same) - len(distinct.same):
        notes.append(f"Pairs left out for holding the same photo twice: {copies:,}.")
    if papers_set and distinct.same.any():
        drawn = split_drawn(faces, seed, everybody=True).pairs
        painted = drawn.matching.first[drawn.matching.first != drawn.matching.second]
        drawn = drawn.take(np.isin(drawn.first, painted) & np.isin(drawn.second, painted))
        parts = Parts(distinct, drawn, drawn, drawn, "nothing")
        notes.append("As in the paper, everybody with two photos is painted. pairs.txt sets the thresholds.")
    elif protocol == "paper" and distinct.same.any():
        parts = Parts(distinct, distinct, distinct, distinct, "nothing")
    elif by_list := split_listed(faces, distinct, folded=folds is not None):
        parts = by_list
        # Such a list does not tie a person's pairs together, so only its own folds can keep people apart.
        if not people_known and parts.by == "person" and len(paths) > 1.9 * len(listed):
            raise InputError(
                f"--faces {source.given} does not say who is who, since each pair has photos of its own, "
                "so test people could be search people too. Put each person's photos in a folder of their "
                "own, add an identities.csv of 'photo,person' rows, or use --protocol paper (in-sample)."
            )
    else:
        notes.append("The pair list has too few people to split, so new pairs were drawn.")
        parts = split_drawn(faces, seed, everybody=protocol == "paper")
    return faces, parts._replace(notes=(*notes, *parts.notes))


def _layout_notes(source: Source) -> list[str]:
    """Returns notes on how the photos were assigned to people, where the layout is unusual."""
    if source.identity_file:
        text = f"Photos left out since the identity file does not list them: {source.unlisted:,}."
        return [text] if source.unlisted else []
    names, people, notes = list(source.people), list(source.people.values()), []
    if (loose := people.count("")) and loose < len(names):
        notes.append(f"Photos that lie beside the people's folders, taken as one more person's: {loose}.")
    if deep := [pair for pair in zip(people, from_person_down(names), strict=True) if pair[1].count("/") > 1]:
        note("Everything under {} is taken as one person's, {} included.".format(*deep[0]))
        notes.append(f"Photos in folders within a person's folder, taken as that person's: {len(deep):,}.")
    return notes


def count_pairs(faces: Faces, pairs: Pairs) -> dict[str, int]:
    """Counts the people, the matching pairs and the other pairs of one part of a split."""
    return {
        "people": len(np.unique(faces.people[pairs.matching.first])),
        "matching_pairs": int(pairs.same.sum()),
        "other_pairs": int((~pairs.same).sum()),
    }
