"""Checks who is who by the unpainted scores, since folders and numbered lists are often wrong about it.

A stranger's photo in a person's folder passes for protection. One person under two names may be both
searched on and tested on.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
from jaxtyping import Bool, Int

from camojax.calibration.embeddings import CleanEmbeddings
from camojax.calibration.preprocessing_check import check_preprocessing
from camojax.console import note
from camojax.errors import InputError
from camojax.faces.collection import Pairs, Split
from camojax.faces.loading import count_pairs
from camojax.faces.portraits import vary_portraits
from camojax.faces.splitting import link
from camojax.files.downloads import find_on_disk
from camojax.metrics.identification import mean_embeddings, similar_pairs
from camojax.metrics.rates import cosines
from camojax.metrics.thresholds import cross_person_similarities
from camojax.recognisers.loading import load_recogniser
from camojax.recognisers.recogniser import Recogniser
from camojax.recognisers.zoo import ZOO
from camojax.types import Embeddings, Indices, Json

PARTS = ("search", "choose", "report")
CHECKER = "opencv-sface"  # stands in for distilled models, which are too weak to judge single photos
# Both are shares of the distance from a stranger's usual score up to the threshold.
SURELY_SAME = 1.75
SURELY_OTHER = 0.5
MOST_STRAYS = 1 / 3  # with more, the run stops: the model may be at fault
_SHOWN = 5


def portrait_embeddings(cache: CleanEmbeddings) -> Embeddings:
    """Returns the embeddings of the built-in portraits, who are strangers to any user."""
    portraits = vary_portraits(count=1)
    return cache(portraits, np.arange(len(portraits.names)))


def check_identities(recognisers: Sequence[Recogniser], split: Split) -> Split:
    """Merges people who are one, and sets aside photos that are not of their folder's person.

    The faces keep their places, and the description its hash. A pair list whose photos lie in people's
    folders, as LFW's do, is believed. Raises `InputError` if a part would be left with nobody.
    """
    faces, pairs, listed = split.faces, split.pairs, bool(split.pair_list)
    photos = np.unique(pairs.matching[:2])
    people = np.unique(faces.people[photos], return_inverse=True)[1]
    in_folders = 2 * len({PurePosixPath(faces.names[i]).parent for i in photos}) > people.max() + 1
    trained = [recogniser for recogniser in recognisers if not recogniser.random_init]
    if not trained or len(photos) < 3 or split.built_in or (listed and in_folders):
        return split
    checker = choose_checker(trained)
    cache = CleanEmbeddings(checker)
    embeddings = cache(faces, photos)
    strangers = embeddings @ portrait_embeddings(cache).T
    floor, matching = float(strangers.mean()), np.searchsorted(photos, pairs.matching[:2])
    high = float(np.quantile(cosines(*embeddings[matching]), 0.75))
    is_sound = checker.name == CHECKER and not checker.user_preprocessing
    if is_sound and not listed and high < (checker.threshold or 0):
        raise InputError(
            f"A folder of --faces holds several people: by {CHECKER}, most photos do not match the others "
            "in their folder even unpainted. Put each person's photos in a folder of their own, or say who "
            "is who with an identity file or a pair list in --pairs."
        )
    halfway, spread = (floor + high) / 2, float(strangers.std())
    threshold = min(halfway, floor + 4 * spread if checker.threshold is None else checker.threshold)
    if threshold <= floor + spread:  # a broken model, which calibration stops
        return split

    means, weak = mean_embeddings(embeddings, people), bool(checker.teachers)
    across = cross_person_similarities(means[:500], np.arange(len(means))[:500])
    if len(across) > 1 and np.median(across) >= max(threshold, floor + 2 * spread):
        twins = np.array([(0, person) for person in range(1, len(means))])
    else:
        twins = similar_pairs(means, np.inf if weak else floor + SURELY_SAME * (threshold - floor))
    if len(twins):
        split = _merge(split, photos[np.unique(people, return_index=True)[1]][twins], listed)
    if weak or listed:
        return split
    strays = np.zeros(len(photos), bool)
    for album in _albums(split.faces.people[photos]):
        strays[album] = _strays(embeddings[album], threshold, floor + SURELY_OTHER * (threshold - floor))
    if strays.mean() > MOST_STRAYS:
        check_preprocessing(checker, faces, pairs)
        raise InputError(
            f"By {checker.name}, {strays.sum()} of {len(photos)} photos do not match the others in their "
            f"folder even unpainted ({listing([faces.names[i] for i in photos[strays]])}): give each person "
            "a folder that holds nobody else. If they have one already, use another model."
        )
    return _set_aside(split, photos[strays]) if strays.any() else split


def choose_checker(recognisers: Sequence[Recogniser]) -> Recogniser:
    """Returns the model that says who is who. It does not depend on the order of the models."""
    best = min(recognisers, key=lambda each: (bool(each.teachers), each.name != CHECKER, each.name))
    asset = ZOO[CHECKER].download
    return load_recogniser(CHECKER) if best.teachers and asset and find_on_disk(asset) else best


def _albums(people: Indices) -> list[Indices]:
    order = np.argsort(people, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(people[order])) + 1)


def _strays(album: Embeddings, threshold: float, surely_other: float) -> Bool[np.ndarray, " photos"]:
    """Returns the photos that no chain of matches joins to the album's main person."""
    groups = link(np.arange(len(album)), similar_pairs(album, threshold).tolist())
    sizes = np.bincount(groups)
    if np.sum(sizes == sizes.max()) == 1:
        return groups != sizes.argmax()
    # With no majority, a merely hard pair must stay.
    return ~np.isin(np.arange(len(album)), similar_pairs(album, surely_other))


def _merge(split: Split, twins: Int[np.ndarray, "pairs 2"], listed: bool) -> Split:
    """Makes one person of each two photos' people, who then stays in the first part that holds them."""
    faces = replace(split.faces, people=link(split.faces.people, twins.tolist()))
    names = [faces.names[i] if listed else str(PurePosixPath(faces.names[i]).parent) for i in twins.flat]
    merged = [f"{one} and {other}" for one, other in zip(names[::2], names[1::2], strict=True)]

    def consistent(pairs: Pairs) -> Pairs:
        return pairs.take(pairs.same | (faces.people[pairs.first] != faces.people[pairs.second]))

    parts, used = {}, np.arange(0)
    for name in PARTS:
        parts[name] = pairs = consistent(getattr(split, name))
        if split.protocol != "paper" and split.by not in ("photo", "nothing"):
            parts[name] = pairs.take(
                ~np.isin(faces.people[pairs.first], used) & ~np.isin(faces.people[pairs.second], used)
            )
            used = np.union1d(used, faces.people[pairs.matching.first])
    if not all(pairs.same.any() for pairs in parts.values()):
        kind = "photos that the pair list does not join" if listed else "several folders of --faces"
        raise InputError(
            f"One person is in {kind}, such as {merged[0]}, so the same face would be both searched on and "
            "tested on: put all the photos of each person in one folder."
        )
    what = "Pairs of people taken as one, as their unpainted photos match"
    return _changed(replace(split, faces=faces), consistent(split.pairs), parts, what, merged=merged)


def _set_aside(split: Split, strays: Indices) -> Split:
    """Drops the pairs that paint a stray photo, and gives those that it anchors another anchor."""
    people, names = split.faces.people, [split.faces.names[index] for index in strays]
    kept = np.setdiff1d(split.pairs.matching[:2], strays)

    def without(pairs: Pairs) -> Pairs:
        second = pairs.second.copy()
        choices = kept[np.argsort(~np.isin(kept, pairs.first), kind="stable")]  # the part's own come first
        for row in np.flatnonzero(pairs.same & np.isin(second, strays)):
            others = choices[(people[choices] == people[second[row]]) & (choices != pairs.first[row])]
            second[row] = next(iter(others), second[row])
        return pairs._replace(second=second).take(~np.isin(pairs.first, strays) & ~np.isin(second, strays))

    parts = {name: without(getattr(split, name)) for name in PARTS}
    if not all(pairs.same.any() for pairs in parts.values()):
        raise InputError(
            f"Some photos do not match the others in their folder even unpainted ({listing(names)}), and "
            "too few are left without them: take them out of --faces, or add more photos of each person."
        )
    what = "Photos set aside, as they do not match the others in their folder unpainted"
    return _changed(split, without(split.pairs), parts, what, set_aside=names)


def _changed(split: Split, pairs: Pairs, parts: dict[str, Pairs], what: str, **found: list[str]) -> Split:
    faces, (names,) = split.faces, found.values()
    note(f"{what}: {listing(names)}.")
    notes = (*split.notes, f"{what}: {len(names):,}.")  # these go into files for sharing, so they name nobody
    counts = {name: count_pairs(faces, part) for name, part in parts.items()}
    description = split.description | counts | found | {"people": len(np.unique(faces.people))}
    changes: Json = {**parts, "pairs": pairs, "description": description, "notes": notes}
    return replace(split, **changes)


def listing(names: Sequence[str]) -> str:
    """Lists the first few names, and counts the rest."""
    more = f"; and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return "; ".join(names[:_SHOWN]) + more
