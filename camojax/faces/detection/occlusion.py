"""Finds a fringe, a cap or a face mask within a face's outline, so that no paint lands on it."""

import cv2
import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage

from camojax.faces.alignment import Crop
from camojax.faces.detection.mesh import Mesh
from camojax.types import CROP

type Area = Bool[np.ndarray, "112 112"]

_ABOVE_BROWS, _BROWS, _BRIDGE, _MID_NOSE, _UPPER_LIP = 151, 9, 168, 195, 0  # vertices down the mesh's middle
_LEAST_SPREAD = np.array([0.1, 0.025, 0.025, 0.12])  # of each of `_describe_pixels`, for the plainest skin
_NOT_SKIN = 3  # a Mahalanobis distance from the face's own skin


def covered(crop: Crop, face: Area, mesh: Mesh) -> Area:
    """Returns where a fringe or a cap comes down over the face, and where a face mask comes up over it.

    Pixels are compared with this face's own skin, in this photo's light, so no skin tone is favoured.
    """
    pixels, (rows, columns) = _describe_pixels(crop), np.indices(face.shape)
    above, brows, bridge, nose, lip = mesh[[_ABOVE_BROWS, _BROWS, _BRIDGE, _MID_NOSE, _UPPER_LIP], 1]
    inner = cv2.erode(face.astype(np.uint8), np.ones((7, 7))) > 0
    middle = abs(columns - mesh[_BRIDGE, 0]) < 14
    cheeks = pixels[inner & (rows > nose) & (rows < lip)]
    glabella = pixels[inner & middle & (rows > (above + brows) / 2) & (rows < bridge + 3)]
    if min(len(cheeks), len(glabella)) < 30:
        return np.zeros_like(face)
    masked = _is_face_mask(np.median(cheeks, axis=0), np.median(glabella, axis=0))
    evidence = face * np.clip(_distance(pixels, glabella if masked else cheeks) - _NOT_SKIN, -1.5, 1.5)
    hair = _from_top(evidence * (rows < bridge))
    # A shadow on a temple stops short of the middle of the forehead.
    parts, _ = ndimage.label(hair & face)
    wide = np.flatnonzero(np.bincount(parts[middle])[1:] > 60) + 1
    hair &= np.isin(parts, wide).any(axis=0, keepdims=True)
    return hair | _from_top((evidence * (rows > bridge))[::-1])[::-1] if masked else hair


def _describe_pixels(crop: Crop) -> Float[np.ndarray, "112 112 4"]:
    """Each pixel's log level, its hue as log red/green and log green/blue, and how streaked it is."""
    levels = crop.astype(np.float32) + 24  # or the noise in dark pixels would pass for a hue
    logs = np.log(cv2.GaussianBlur(levels, (0, 0), 1.2))
    streaks = abs(cv2.Sobel(np.log(levels.mean(axis=2)), -1, 2, 0)) / 4
    streaks = np.log(cv2.medianBlur(cv2.blur(streaks, (3, 3)), 5) + 0.02)
    return np.dstack([logs.mean(axis=2), logs[..., :2] - logs[..., 1:], streaks])


def _is_face_mask(cheeks: Float[np.ndarray, "4"], glabella: Float[np.ndarray, "4"]) -> bool:
    """Whether the cheeks differ from the skin between the brows by a hue that no skin has, or are black."""
    (level, red, green), gap = cheeks[:3], np.linalg.norm((cheeks - glabella)[1:3])
    skin_hue = 0.08 < red < 0.9 and green > -0.15
    return bool((gap > 0.15 and not skin_hue and glabella[1] > 0.08) or glabella[0] - level > 0.9)


def _distance(
    pixels: Float[np.ndarray, "112 112 4"], skin: Float[np.ndarray, "samples 4"]
) -> Float[np.ndarray, "112 112"]:
    """Each pixel's Mahalanobis distance from a sample of skin, which may hold glasses or a moustache."""
    for _ in range(2):
        mean, precision = skin.mean(axis=0), np.linalg.inv(np.cov(skin.T) + np.diag(_LEAST_SPREAD**2))
        skin = skin[np.sum((skin - mean) @ precision * (skin - mean), axis=1) < 7]
    gaps = pixels - mean
    gaps[..., 3] = gaps[..., 3].clip(0)  # a forehead is often smoother than the cheeks
    # Glare is brighter and paler than the skin, but still reddish and smooth. Dark skin shows it most.
    paler = (gaps[..., 0] > 0) & (gaps[..., 1] + gaps[..., 2] < 0)
    glare = paler & (pixels[..., 1] > 0.03) & (gaps[..., 3] < 0.3)
    return np.sqrt(np.sum(gaps @ precision * gaps, axis=2)) / (1 + glare)


def _from_top(evidence: Float[np.ndarray, "112 112"]) -> Area:
    """In each column, the pixels from the top down to the row at which their summed evidence peaks."""
    sums = np.cumsum(cv2.blur(evidence, (7, 1)), axis=0)
    depths = ndimage.median_filter(np.where(sums.max(axis=0) > 3, sums.argmax(axis=0) + 1, 0), 13)
    return np.arange(CROP)[:, None] < depths[None]
