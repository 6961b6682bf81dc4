"""Tells aligned crops from other pictures of their size, with no model."""

import functools

import cv2
import numpy as np
from jaxtyping import Float

from camojax.faces.alignment import Crop, warp
from camojax.faces.portraits import PORTRAITS, read_portrait

# LFW's crops have a median of 0.45; its photos, shrunk or cut to that size, at most 0.15.
ALIGNED_LIKENESS = 0.25


def likeness(crop: Crop) -> float:
    """Up to 1: how well a picture's edges agree with those of an aligned face."""
    return float(_edges(crop) @ _aligned_edges())


@functools.cache
def _aligned_edges() -> Float[np.ndarray, " features"]:
    crops = [warp(*read_portrait(name)) for name in PORTRAITS]
    total = np.sum([_edges(side) for crop in crops for side in (crop, cv2.flip(crop, 1))], axis=0)
    return total / np.linalg.norm(total)


def _edges(crop: Crop) -> Float[np.ndarray, " features"]:
    """The direction and strength of edges from brows to chin, whatever the light and the skin's colour."""
    grey = np.log(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype(np.float32) + 16)
    down, across = np.gradient(cv2.GaussianBlur(grey, (0, 0), 1.5))
    strength = np.hypot(across, down)
    scale = strength + strength.mean() + 1e-4
    x, y = across / scale, down / scale
    maps = (x, y, x * x - y * y, 2 * x * y, strength / scale)
    edges = np.array([cv2.GaussianBlur(each, (0, 0), 2)[36:108:3, 26:87:3] for each in maps])
    edges = (edges - edges.mean(axis=(1, 2), keepdims=True)).ravel()
    return edges / (np.linalg.norm(edges) + 1e-3)
