"""Finds the same photo under two names."""

import cv2
import numpy as np

from camojax.faces.collection import Faces
from camojax.types import Indices

SAME_PICTURE = 0.99  # correlation of thumbnails
_THUMBNAIL = 14


def exact_originals(faces: Faces) -> Indices:
    """For each face, the first one with the same pixels."""
    first: dict[str, int] = {}
    return np.array([first.setdefault(digest, index) for index, digest in enumerate(faces.digests)])


def distinct_photos(faces: Faces, photos: Indices) -> Indices:
    """Those of one person's photos that are not an earlier one resized or saved again."""
    if len(photos) < 2:
        return photos
    shrunk = [
        cv2.resize(faces.crops[i], (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA) for i in photos
    ]
    grey = np.array(shrunk, np.float32).sum(axis=3).reshape(len(photos), -1)
    grey -= grey.mean(axis=1, keepdims=True)
    grey /= np.linalg.norm(grey, axis=1, keepdims=True) + 1e-6
    return photos[[not (grey[:i] @ grey[i] > SAME_PICTURE).any() for i in range(len(photos))]]
