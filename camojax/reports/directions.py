"""How to place a shape: a few dots, each measured from the nearest feature of the wearer's face.

Left and right are the wearer's, and so also as a mirror shows them. Points are as in `outlines`.
"""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int
from scipy import ndimage
from skimage.graph import MCP_Geometric
from skimage.morphology import skeletonize

from camojax.reports.drawing import LEAST_AREA, Shape
from camojax.reports.outlines import AXIS, SAMPLES, Area, depth_in, middle_of, pieces_of
from camojax.reports.wearers import Wearer

MOST_DOTS = 5
SPOT_MM = 18  # a shape no larger than this takes one dot
_STRAY_MM = 3  # by which the line through the dots may leave the shape's own


class Directions(NamedTuple):
    """How to place one shape: what it is, and where its dots go."""

    what: str
    dots: list[tuple[float, float]]
    places: list[tuple[str, str]]  # for each dot, a feature and the way from it


def direct(shape: Shape, wearer: Wearer) -> Directions:
    """Describes a shape as a spot, a line of some width or a patch. No dot lies on an eye or the lips."""
    mm, parts = wearer.pixel_mm / SAMPLES, pieces_of(shape.pieces[0] & wearer.skin)
    piece = shape.pieces[0] if parts[1:] and parts[1].sum() >= LEAST_AREA else parts[0]
    _, _, wide, tall = cv2.boundingRect(piece.astype(np.uint8))
    size = f"{wide * mm:.0f} mm wide and {tall * mm:.0f} mm tall"
    if max(wide, tall) * mm <= SPOT_MM:
        what, dots = f"A spot {size}, around the dot.", middle_of(parts[0])[None]
    elif line := _as_line(piece, wearer.skin, _STRAY_MM / mm):
        what, dots = f"A line about {line[0] * mm:.0f} mm wide, through the dots.", line[1]
    else:
        (edge,), _ = cv2.findContours(piece.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        dots = _corners(edge[:, 0], wearer.skin, _STRAY_MM / mm, closed=True)
        what = f"A patch {size}, with the dots on its edge."
        if (ndimage.binary_fill_holes(piece) & ~piece & wearer.skin).sum() >= LEAST_AREA:
            what += " Leave its holes as drawn."
    if len(shape.pieces) > 1:
        what += " Repeat it on your right."
    points = AXIS[dots]
    return Directions(what, list(map(tuple, points.tolist())), [locate(point, wearer) for point in points])


def locate(point: Float[np.ndarray, "2"], wearer: Wearer) -> tuple[str, str]:
    """Returns the nearest feature, and how many millimetres the point lies from it in each direction."""
    name = min(wearer.features, key=lambda name: np.linalg.norm(point - wearer.features[name]))
    across, down = np.round((point - wearer.features[name]) * wearer.pixel_mm).astype(int).tolist()
    steps = (down, "down" if down > 0 else "up"), (across, "left" if across > 0 else "right")
    return name, ", ".join(f"{abs(mm)} mm {way}" for mm, way in steps if mm) or "on it"


def _as_line(piece: Area, skin: Area, stray: float) -> tuple[float, Int[np.ndarray, "dots 2"]] | None:
    """Returns the width and the dots of a brush stroke that paints the piece, or None if no stroke does."""
    skeleton = skeletonize(piece)
    search, end = MCP_Geometric(np.where(skeleton, 1.0, -1)), tuple(np.argwhere(skeleton)[0])
    for _ in range(2):  # the farthest point from any other is one end of the longest path
        costs, _ = search.find_costs([end])
        end = np.unravel_index(np.where(np.isfinite(costs), costs, -1).argmax(), costs.shape)
    path = np.array(search.traceback(end), np.int32)
    depths = depth_in(piece)[tuple(path.T)] * SAMPLES
    width = 2 * float(np.median(depths))
    path = path[depths >= 0.35 * width]  # a skeleton runs into corners that the brush cannot reach
    if len(path) < width or not skin[tuple(path.T)].any():
        return None
    dots = _corners(path[:, ::-1], skin, stray, closed=False)
    stroke = cv2.polylines(np.zeros(piece.shape, np.uint8), [dots], False, (1,), round(width)) > 0
    # A short line must fit the piece more closely than a long one, or the piece is called a patch.
    gaps = depth_in(~stroke) + depth_in(~piece)
    slack = stray / SAMPLES / (1 if len(path) > 3 * width else 3)
    if np.quantile(gaps[(stroke | piece) & skin], 0.9) > slack:
        return None
    return width, dots if dots[0, 0] > dots[-1, 0] else dots[::-1]


def _corners(
    curve: Int[np.ndarray, "points 2"], skin: Area, stray: float, closed: bool
) -> Int[np.ndarray, "dots 2"]:
    """Simplifies the part of a curve that lies on the skin to at most `MOST_DOTS` points."""
    columns, rows = curve.T
    on_skin = skin[rows, columns]
    curve = curve[on_skin]
    while len(corners := cv2.approxPolyDP(curve, stray, closed)[:, 0]) > MOST_DOTS:
        stray *= 1.15
    return corners
