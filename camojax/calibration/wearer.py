"""Finds the wearer in one person's photos, which may also show friends who are nearer to the middle."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from camojax.calibration.embeddings import CleanEmbeddings
from camojax.calibration.identities import choose_checker, listing, portrait_embeddings
from camojax.console import note
from camojax.errors import InputError
from camojax.faces.alignment import warp, zoom_of
from camojax.faces.collection import Faces
from camojax.faces.detection.candidates import FaceFinder
from camojax.faces.detection.detectors import Aligned
from camojax.faces.preparation import FacePreprocessor, Preparation, make_preprocessor
from camojax.files.hashing import hash_values
from camojax.recognisers.recogniser import Recogniser
from camojax.types import Crops, Indices

MAX_ALBUM = 5000  # photos of one person
OWN_PHOTO = "me"  # the stem of a photo that shows the wearer alone
BACKGROUND = 3  # A face that is this many times smaller than its photo's largest is a passer-by or a poster.
SAME_PERSON = 0.9  # of the way from a stranger's usual score up to the threshold, on average over two groups


def find_wearer(recognisers: Sequence[Recogniser], preparation: Preparation, faces: Faces) -> Faces:
    """Returns one person's photos with the wearer's face taken from each. Other sets of faces are unchanged.

    The wearer is the one person who recurs, or the person in a photo named me.jpg.
    Raises `InputError` if that leaves two people who could be the wearer.
    """
    trained = [recogniser for recogniser in recognisers if not recogniser.random_init]
    if faces.people.any() or len(faces.names) < 2 or not trained:
        return faces
    if len(faces.names) > MAX_ALBUM:
        raise InputError(
            f"--faces holds more than {MAX_ALBUM:,} photos that count as one person's: give fewer, or put "
            "each person's photos in a folder of their own."
        )
    preprocessor, checker = make_preprocessor(faces.paths, preparation), choose_checker(trained)
    others = [
        (photo, face) for photo in range(len(faces.names)) for face in _others(faces, photo, preprocessor)
    ]
    photos = np.array([*range(len(faces.names)), *(photo for photo, _ in others)])
    if checker.teachers:
        if others:
            raise InputError(
                f"{faces.names[others[0][0]]} shows several people, and {checker.name} is too weak to tell "
                "which is the wearer: add --models opencv-sface, or crop the others out."
            )
        return faces
    groups = _group(checker, np.array([*faces.crops, *(face.crop for _, face in others)]), photos)
    alone = np.flatnonzero(np.bincount(photos) == 1)
    named = [photo for photo in alone if Path(faces.names[photo]).stem.lower() == OWN_PHOTO]
    wearer = groups[named[0]] if named else _recurring(groups, [faces.names[photo] for photo in photos])
    if named and np.sum(groups == wearer) == 1:
        raise InputError(
            f"{faces.names[named[0]]} says who the wearer is, but matches no face in the other photos: "
            "give that name to a clearer photo of the wearer."
        )
    for (photo, face), group in zip(others, groups[len(faces.names) :], strict=True):
        if group == wearer:
            note(f"In {faces.names[photo]}, the wearer is not the face in the middle.")
            faces = _with_face(faces, photo, face, preprocessor)
    # Otherwise `check_identities` decides, by a rule that keeps a hard photo of the wearer.
    absent = np.setdiff1d(photos, photos[groups == wearer]) if named else photos[:0]
    return faces.without({faces.names[photo]: "it does not show the wearer" for photo in absent})


def _others(faces: Faces, index: int, preprocessor: FacePreprocessor) -> list[Aligned]:
    """Returns the faces in a photo that are neither the central one nor in the background."""
    if faces.mask_kind == "files" or faces.transforms is None or (faces.transforms[index] == np.eye(3)).all():
        return []  # The user has already chosen this crop.
    photo, candidates, _ = FaceFinder(preprocessor).find(faces.paths[index], painted=False)
    found = [Aligned(warp(photo, each.detected), each.detected) for each in candidates]
    zooms = [zoom_of(face.transform) for face in found]
    return [face for face, zoom in zip(found[1:], zooms[1:], strict=True) if zoom < BACKGROUND * min(zooms)]


def _group(checker: Recogniser, crops: Crops, photos: Indices) -> Indices:
    """Labels each face with its person. By average linkage, one chance match does not join two people."""
    embeddings = checker.embed(crops)
    strangers = embeddings @ portrait_embeddings(CleanEmbeddings(checker)).T
    floor = strangers.mean()
    threshold = floor + 4 * strangers.std() if checker.threshold is None else checker.threshold
    distances = np.nan_to_num(1 - embeddings @ embeddings.T, nan=2).clip(0)
    distances[photos[:, None] == photos[None]] = 1e9  # Two faces in one photo are two people.
    tree = linkage(squareform(distances, checks=False), "average")
    return fcluster(tree, 1 - floor - SAME_PERSON * (threshold - floor), "distance")


def _recurring(groups: Indices, names: Sequence[str]) -> int | None:
    """Returns the group that is in far more photos than any other, or None if no group stands out."""
    sizes = np.bincount(groups)
    first, second = np.argsort(-sizes, kind="stable")[:2]
    if sizes[first] < 2 or 2 * (sizes[first] + sizes[second]) <= len(set(names)):
        return None
    if sizes[second] > max(1, sizes[first] / 3):
        one, other = (listing(sorted(np.array(names)[groups == g].tolist())) for g in (first, second))
        where = f"both in {one}" if one == other else f"one in {one}, and the other in {other}"
        raise InputError(
            f"Two people recur in --faces ({where}). To say who wears the paint, add a photo of that person "
            f"alone, named {OWN_PHOTO}.jpg. Or crop the other person out, and take away their own photos."
        )
    return int(first)


def _with_face(faces: Faces, index: int, face: Aligned, preprocessor: FacePreprocessor) -> Faces:
    """Returns the faces with another one taken from one of the photos."""
    (photo, _), mesh = preprocessor.align(faces.paths[index]), preprocessor.mesh_of(face)
    new = {"crops": face.crop, "transforms": face.transform, "meshes": mesh}
    new["masks"] = preprocessor.mask_of(photo, face, mesh)
    columns = {name: getattr(faces, name).copy() for name, value in new.items() if value is not None}
    for name, column in columns.items():
        column[index] = new[name]
    digests = (*faces.digests[:index], hash_values(face.crop), *faces.digests[index + 1 :])
    return replace(faces, digests=digests, **columns)
