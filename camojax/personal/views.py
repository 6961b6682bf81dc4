"""Data augmentation: turns a few photos into many views, so that a pattern fits more than one sitting."""

from typing import NamedTuple

import cv2
import numpy as np

from camojax.faces.collection import Faces
from camojax.faces.detection.masks import paintable_masks, too_turned
from camojax.painting.surface import Surface
from camojax.patterns.pictures import grid
from camojax.runtime.autotune import CHECKED_FACES
from camojax.sweep.surfaces import surfaces
from camojax.types import CROP, Crops, Indices, Masks

# A step takes eight views and one model. With a prime number of steps to a pass, each model meets every view.
VIEWS = 8 * 31
TURN, ZOOM, SHIFT = 3, 0.03, 1.5  # degrees, a share and crop pixels: about a detector's error
EXPOSURES, SIDE_LIGHT, TINT = (-0.45, 0.15), 0.6, 0.06  # powers of two, on pixel levels


class Views(NamedTuple):
    """Crops to search on, with a row for each view."""

    photos: Indices  # the face that each one shows
    crops: Crops
    masks: Masks
    surfaces: Surface


def augment(faces: Faces, photos: Indices, rng: np.random.Generator) -> Views:
    """Returns the photos in turn, each time relit, slightly misaligned, and half of the time mirrored.

    The first few views are unchanged, since the search's precision is checked on them.
    """
    if not (turned := too_turned(faces, photos)).all():
        photos = photos[~turned]
    photos = rng.permutation(photos)[:VIEWS]
    originals = zip(
        faces.crops[photos],
        paintable_masks(faces, photos),
        *map(np.asarray, surfaces(faces, photos)),
        strict=True,
    )
    rows, each = np.arange(VIEWS) % len(photos), list(originals)
    views = [each[row] if n < CHECKED_FACES else _vary(rng, *each[row]) for n, row in enumerate(rows)]
    crops, masks, *surface = map(np.array, zip(*views, strict=True))
    return Views(photos[rows], crops, masks, Surface(*surface))


def _vary(rng: np.random.Generator, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    crop, mask, uv, light, white, colourfulness = arrays
    if rng.random() < 0.5:
        crop, mask, light = crop[:, ::-1], mask[:, ::-1], light[..., ::-1]
        uv = np.array([-uv[0], uv[1]])[..., ::-1]  # the face is mirrored, and the pattern is not
    move = cv2.getRotationMatrix2D((CROP / 2,) * 2, rng.uniform(-TURN, TURN), 1 + rng.uniform(-ZOOM, ZOOM))
    move[:, 2] = move[:, 2] + rng.uniform(-SHIFT, SHIFT, 2)

    def moved(picture: np.ndarray) -> np.ndarray:
        return cv2.warpAffine(picture.astype(np.float32), move, (CROP, CROP), borderMode=cv2.BORDER_REPLICATE)

    shade = np.exp2(np.tensordot(rng.uniform(-SIDE_LIGHT, SIDE_LIGHT, 2), np.array(grid()), 1))
    gain = np.exp2(rng.uniform(*EXPOSURES) + colourfulness * rng.uniform(-TINT, TINT, 3))
    shading, relief, highlights = map(moved, light)
    highlights = np.minimum(highlights * np.square(shade * gain.mean()), 255**2)
    return (
        (moved(crop) * shade[..., None] * gain).round().clip(0, 255).astype(np.uint8),
        moved(mask).round().astype(np.uint8),
        np.array(list(map(moved, uv)), np.float16),
        np.array([shading * shade, relief * shade, highlights], np.float16),
        (white * gain).astype(np.float32),
        colourfulness,
    )
