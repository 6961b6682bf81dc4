"""The guide's frame, and areas in it as smooth outlines.

The frame is the aligned crop with a margin, since a chin ends below the crop. Points are (x, y) in crop
pixels from the crop's top left corner, as others see the face.
"""

from collections.abc import Iterable

import contourpy
import cv2
import numpy as np
from jaxtyping import Bool, Float, Int

from camojax.faces.alignment import view
from camojax.faces.detection.masks import Outline
from camojax.patterns.pictures import REACH, SIDE
from camojax.types import CROP

type Area = Bool[np.ndarray, "side side"]  # on the grid of `AXIS`

MARGIN = (REACH - 0.5) * CROP
SAMPLES = SIDE / (CROP + 2 * MARGIN)  # in each crop pixel
AXIS = (np.arange(SIDE) + 0.5) / SAMPLES - MARGIN  # where the samples lie, along x and along y
FROM_CROP = view(-MARGIN, -MARGIN, SAMPLES)
SMOOTHING = 1.2  # samples of blur, which take the steps out of an edge
_STRAY = 0.05  # crop pixels by which an outline may leave the edge


def soften(area: Area, sigma: float = SMOOTHING) -> Float[np.ndarray, "side side"]:
    """Blurs an area with a Gaussian."""
    return cv2.GaussianBlur(area.astype(np.float32), (0, 0), sigma)


def trace(area: Area) -> str:
    """The area as an SVG path, to be filled by the even-odd rule."""
    tracer = contourpy.contour_generator(AXIS, AXIS, soften(area), fill_type="OuterOffset")
    return svg_path(
        cv2.approxPolyDP(ring.astype(np.float32), _STRAY, closed=True)[:, 0]
        for points, offsets in zip(*tracer.filled(0.5, 2), strict=True)
        for ring in np.split(points, offsets[1:-1])
    )


def svg_path(outlines: Iterable[Outline]) -> str:
    """Closed outlines as an SVG path."""
    return "".join("M" + " ".join(f"{x:.2f},{y:.2f}" for x, y in outline) + "Z" for outline in outlines)


def pieces_of(area: Area, least: float = 0.0) -> list[Area]:
    """The connected pieces of an area that have at least `least` samples, largest first."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(area.astype(np.uint8), connectivity=4)
    sizes = stats[1:, cv2.CC_STAT_AREA]
    return [labels == index + 1 for index in np.argsort(-sizes, kind="stable") if sizes[index] >= least]


def depth_in(area: Area) -> Float[np.ndarray, "side side"]:
    """How far each sample lies inside the area, in crop pixels."""
    return cv2.distanceTransform(area.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) / SAMPLES


def middle_of(area: Area) -> Int[np.ndarray, "2"]:
    """The column and row of the sample nearest to the area's centroid, among those deepest inside it."""
    depth = depth_in(area)
    deep = np.argwhere(depth >= 0.85 * depth.max())
    return deep[np.square(deep - np.argwhere(area).mean(axis=0)).sum(axis=1).argmin(), ::-1]
