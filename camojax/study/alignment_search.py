"""The search for the alignment under which a face matches best, as an adversary would make it.

A crop that shows no proper face scores fairly high with everybody, so a search for the highest cosine ends
on such crops and matches strangers. This one climbs the cosine with the anchors less that with non-faces.
"""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from camojax.faces.alignment import TEMPLATE, Crop, Photo, Transform, warp
from camojax.faces.portraits import PORTRAITS, read_portrait
from camojax.recognisers.recogniser import Recogniser
from camojax.types import Embeddings

STEPS = (8.0, 4.0)  # in crop pixels: paint shifts YuNet's landmarks by 10 to 20
MOVES_PER_STEP = 3


class Attempt(NamedTuple):
    """One crop, and its cosine with each anchor."""

    crop: Crop
    cosines: Float[np.ndarray, " anchors"]

    @property
    def similarity(self) -> float:
        return float(self.cosines.max())


class AlignmentSearch:
    """Call it on a photo, with the alignments to start from and the anchors' embeddings."""

    def __init__(self, recogniser: Recogniser, threshold: float) -> None:
        self._recogniser, self.threshold = recogniser, threshold

    def __call__(self, photo: Photo, starts: Sequence[Transform], anchors: Embeddings) -> Attempt:
        """Shifts, turns and scales the most promising start. Stops at the first match."""

        def most_promising(transforms: Sequence[Transform]) -> tuple[float, Transform, Attempt]:
            crops = np.array([warp(photo, transform) for transform in transforms])
            embeddings = self._recogniser.embed(crops)
            cosines = embeddings @ anchors.T
            promise = cosines.max(axis=1) - embeddings @ self._non_face
            best = promise.argmax()
            return float(promise[best]), transforms[best], Attempt(crops[best].copy(), cosines[best])

        promise, transform, best = most_promising(starts)
        for step in STEPS:
            for _ in range(MOVES_PER_STEP):
                if best.similarity >= self.threshold:
                    return best
                reached, moved, attempt = most_promising([move @ transform for move in _moves(step)])
                if reached <= promise:
                    break
                promise, transform = reached, moved
                best = max(best, attempt, key=lambda each: each.similarity)
        return best

    @cached_property
    def _non_face(self) -> Float[np.ndarray, " features"]:
        """The direction of crops that are no upright face: the built-in portraits, turned and rescaled."""
        ways = itertools.product(map(read_portrait, PORTRAITS), np.linspace(90, 270, 5), (0.6, 1.0, 1.5))
        crops = [
            warp(photo, _about_centre(degrees, zoom) @ aligned) for (photo, aligned), degrees, zoom in ways
        ]
        total = self._recogniser.embed(np.array(crops)).sum(axis=0)
        return total / np.linalg.norm(total)


def _moves(step: float) -> list[Transform]:
    """A shift each way, a turn each way and two zooms, which all move the face's edge by about `step`."""
    moves = []
    for size in (-step, step):
        moves += [_about_centre(1.25 * size, 1.0), _about_centre(0.0, 1.02**size)]
        moves += [np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float) for x, y in ((size, 0), (0, size))]
    return moves


def _about_centre(degrees: float, zoom: float) -> Transform:
    return np.vstack([cv2.getRotationMatrix2D(TEMPLATE.mean(axis=0).tolist(), degrees, zoom), [0, 0, 1]])
