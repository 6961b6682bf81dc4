"""Finds the same photo under two names."""

from collections.abc import Callable

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from camojax.faces.alignment import Photo
from camojax.faces.collection import Faces
from camojax.faces.parallel import map_in_batches
from camojax.faces.photos import read_photo
from camojax.files.store import open_store
from camojax.types import Indices

type Thumbnail = UInt8[np.ndarray, "28 28"]
type Thumbnails = UInt8[np.ndarray, "n 28 28"]

SAME_CROP = 0.982  # the correlation of two crops' thumbnails, once one is fitted on the other
SAME_PHOTO = 0.25  # the most by which the thumbnails of a photo and its copy differ, in standard deviations
_WORTH_COMPARING = 0.5  # the correlation before any fit
_NEIGHBOURS = 300  # in order of brightness, which a copy keeps. This bounds the work for each photo
_THUMBNAIL = (28, 28)
_FITTING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-4)


def exact_originals(faces: Faces) -> Indices:
    """Returns, for each face, the index of the first one with the same pixels."""
    first: dict[str, int] = {}
    return np.array([first.setdefault(digest, index) for index, digest in enumerate(faces.digests)])


def drop_copies(faces: Faces, albums: list[Indices]) -> list[Indices]:
    """Returns each person's photos without those that are another one resized, mirrored or saved again.

    A detector may align a copy several pixels away from its original, so whole photos are compared too.
    """
    albums = [
        album[_originals(np.array([_thumbnail(faces.crops[n]) for n in album]), _are_same_crop)]
        for album in albums
    ]
    if not faces.paths or faces.transforms is None or (faces.transforms == np.eye(3)).all():
        return albums  # the pictures came as crops
    whole = _photo_thumbnails(faces)
    return [album[_originals(whole[album], _are_same_photo)] for album in albums]


def _originals(thumbnails: Thumbnails, are_same: Callable[[Thumbnail, Thumbnail], bool]) -> Indices:
    """Returns the indices of the thumbnails that are no copy of a darker one, mirrored or not."""
    order = thumbnails.mean(axis=(1, 2)).argsort(kind="stable")
    plain = thumbnails[order]
    rows, is_copy = _unit_rows(plain), np.zeros(len(order), bool)
    for views in (plain, plain[:, :, ::-1]):
        for index, row in enumerate(_unit_rows(views)):
            start = max(0, index - _NEIGHBOURS)
            alike = rows[start:index] @ row
            nearest = [start + other for other in alike.argsort()[:-4:-1] if alike[other] > _WORTH_COMPARING]
            is_copy[index] = is_copy[index] or any(are_same(plain[n], views[index]) for n in nearest)
    return np.sort(order[~is_copy])


def _photo_thumbnails(faces: Faces) -> Thumbnails:
    """Returns a thumbnail of each face's whole photo. They are cached, since large photos decode slowly."""
    with open_store("faces", "thumbnails") as store:
        missing = {
            key: path for key, path in zip(faces.digests, faces.paths, strict=True) if key not in store
        }
        for batch in map_in_batches("Looking for copies", lambda p: _thumbnail(read_photo(p, 448)), missing):
            store.put({key: thumbnail.tobytes() for key, thumbnail in batch.items()})
        return np.frombuffer(b"".join(map(store.get, faces.digests)), np.uint8).reshape(-1, *_THUMBNAIL)


def _thumbnail(picture: Photo) -> Thumbnail:
    return cv2.resize(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), _THUMBNAIL, interpolation=cv2.INTER_AREA)


def _unit_rows(thumbnails: Thumbnails) -> Float[np.ndarray, "n pixels"]:
    """Flattens and scales the thumbnails, so that the product of two rows is their correlation."""
    rows = thumbnails.reshape(len(thumbnails), -1).astype(np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)


def _are_same_photo(one: Thumbnail, other: Thumbnail) -> bool:
    """Goes by the largest difference, since two photos from a tripod differ only at the face."""
    return bool(abs(one.astype(int) - other).max() <= SAME_PHOTO * one.std())


def _are_same_crop(one: Thumbnail, other: Thumbnail) -> bool:
    """Fits both ways, since the fit softens the picture that it moves."""
    return _fitted_correlation(one, other) > SAME_CROP or _fitted_correlation(other, one) > SAME_CROP


def _fitted_correlation(one: Thumbnail, other: Thumbnail) -> float:
    """Returns the correlation after the affine map that lays one thumbnail best on the other."""
    inner, outer = (np.ascontiguousarray(each, np.float32) for each in (one[2:-2, 2:-2], other))
    start, everywhere = np.array([[1, 0, 2], [0, 1, 2]], np.float32), np.ones(_THUMBNAIL, np.uint8)
    try:
        return cv2.findTransformECC(inner, outer, start, cv2.MOTION_AFFINE, _FITTING, everywhere, 1)[0]
    except cv2.error:  # no fit
        return 0
