"""Tells a photo's exposure from the skin's tone, by things in it whose reflectance is roughly known."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from camojax.faces.alignment import Crop
from camojax.faces.collection import Faces
from camojax.faces.detection.masks import Mask, fill_outlines
from camojax.faces.detection.mesh import LEFT_EYE, LIPS, RIGHT_EYE, Mesh
from camojax.patterns.mean_face import DRAWN_EYES
from camojax.types import GAMMA, Indices

# Apparent reflectances: of the whites of the eyes and teeth (which lids and lips shade), of the brightest
# thing beside the face, and of the palest and the darkest skin. Their ratios are assumed. Their scale gives
# the lit skin of LFW's median face about the reflectance of ColorChecker's light skin, 0.36.
EYES_AND_TEETH, SURROUNDINGS, PALEST_SKIN, DARKEST_SKIN = 0.42, 0.63, 0.46, 0.05
LIT_PERCENTILE = 75  # skin this bright faces the light
# Red, green and blue over grey, for usual skin. Half of a face's departure from it is put down to the light.
_SKIN_HUE, _CAST_SHARE = np.array([1.26, 0.92, 0.72]), 0.5
_LEAST_COLOUR = 0.1  # the spread of those three: all skin has more, unless the photo lacks colour


class Exposure(NamedTuple):
    white: Float[np.ndarray, "3"]  # the RGB levels of a perfect white on the lit part of the face
    lit_skin: float  # the grey level of the skin there
    colourfulness: float  # 1, or down to 0 for a black-and-white photo
    tone: float  # CIE lightness L* of the median skin, once the exposure is taken out


def measure_exposure(crop: Crop, mask: Mask, mesh: Mesh | None = None) -> Exposure:
    """Averages two estimates of white: one from the eyes and teeth, and one from the surroundings.

    Either fails on the dark side (shut eyes, a dark room), so neither may imply skin paler than any is.
    """
    grey, is_skin = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), mask >= mask.max() / 2
    outlines = DRAWN_EYES if mesh is None else [mesh[ring, :2] for ring in (RIGHT_EYE, LEFT_EYE, LIPS)]
    features = fill_outlines(outlines, [], mask.shape) > 127
    median, lit = np.maximum(np.percentile(grey[is_skin], [50, LIT_PERCENTILE]), 1)
    cues = [_white(grey[features], EYES_AND_TEETH), _white(grey[~is_skin & ~features], SURROUNDINGS)]
    bounds = lit / np.array([PALEST_SKIN, DARKEST_SKIN]) ** (1 / GAMMA)
    white = np.clip(cues, *bounds).mean()
    hue = (crop[is_skin].mean(axis=0) + 1) / (grey[is_skin].mean() + 1)
    colourfulness, cast = min(np.ptp(hue) / _LEAST_COLOUR, 1), (hue / _SKIN_HUE) ** _CAST_SHARE
    tone = 116 * (median / white) ** (GAMMA / 3) - 16
    return Exposure((white * cast).astype(np.float32), float(lit), float(colourfulness), float(tone))


def skin_tones(faces: Faces, indices: Indices) -> Float[np.ndarray, " n"]:
    """Returns each face's `Exposure.tone`, where low is dark. One photo gives only a rough measure."""
    meshes = [None] * len(indices) if faces.meshes is None else faces.meshes[indices]
    pairs = zip(indices, meshes, strict=True)
    return np.array([measure_exposure(faces.crops[i], faces.masks[i], mesh).tone for i, mesh in pairs])


def _white(levels: UInt8[np.ndarray, " n"], reflectance: float) -> float:
    """Returns the level of white, if the brightest of these pixels (glints aside) have this reflectance."""
    return float(np.percentile(levels, 97)) / reflectance ** (1 / GAMMA) if len(levels) else 0.0
