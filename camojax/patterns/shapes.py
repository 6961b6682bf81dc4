"""Shapes that a hand can paint: from a map of which paint goes where, to smooth outlines.

A map has 0 for bare skin and n for the n-th paint, on the pixels of a zone's mask.
"""

from dataclasses import dataclass
from functools import cached_property

import contourpy
import cv2
import jax
import numpy as np
import skimage.measure
from jaxtyping import Bool, Float, UInt8

from camojax.patterns.colours import LUMA
from camojax.patterns.pictures import REACH, SIDE, grid, sample_picture
from camojax.patterns.zones import MASK_MM, MASK_SIDE, mean_skin, nearest_inside
from camojax.types import Json

type Labels = UInt8[np.ndarray, "280 280"]
type Region = Bool[np.ndarray, "280 280"]

MIN_FEATURE_MM, MAX_SHAPES = 6, 20
# Limits of a file, which are ten times what a search draws or more. The length is in crop widths.
MAX_OUTLINES, MAX_POINTS, MAX_OUTLINE_LENGTH = 500, 20_000, 150
MID_GREY = 128
_MIDDLE = 2 * 0.2**2  # twice the variance of the weight that the face's middle gets, in crop widths
_MOST_OVERHANG_MM, _MOST_IN_A_CORNER_MM = 1.4, 3.2  # the second is for where paints meet
_BRUSH = (np.hypot(*np.mgrid[-4:5, -4:5]) <= (MIN_FEATURE_MM / 2 + 0.4) / MASK_MM).view(np.uint8)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Shapes:
    """A finished pattern of free shapes."""

    colours: np.ndarray  # shapes x 3
    outlines: list[list[np.ndarray]]  # each shape's edge, then its holes, as points (u, v)

    @cached_property
    def picture(self) -> UInt8[np.ndarray, "side side 4"]:
        """The outlines, filled."""
        canvas = np.zeros((2 * SIDE, 2 * SIDE, 4), np.uint8)
        for colour, rings in zip(self.colours.tolist(), self.outlines, strict=True):
            corners = [
                np.round(16 * ((ring + REACH) * SIDE / REACH - 0.5)).astype(np.int32) for ring in rings
            ]
            cv2.fillPoly(canvas, corners, (*colour, 255), shift=4)
        smooth = cv2.resize(canvas, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        # Outlines leave a pinhole where three paints meet.
        pinholes = cv2.morphologyEx(smooth[..., 3], cv2.MORPH_BLACKHAT, np.ones((3, 3), np.uint8)) > 64
        smooth[pinholes] = cv2.medianBlur(smooth, 5)[pinholes]
        return cv2.cvtColor(smooth, cv2.COLOR_mRGBA2RGBA)

    @cached_property
    def coverage(self) -> float:
        """The share of the mean face's skin that carries paint."""
        cover = cv2.resize(self.picture[..., 3], (MASK_SIDE, MASK_SIDE), interpolation=cv2.INTER_AREA)
        return float(cover[mean_skin()].mean() / 255)

    @cached_property
    def has_slivers(self) -> bool:
        """Whether a mark or a gap reaches further from where the brush fits than the tip of a corner does."""
        painted, pixel_mm = self.picture[..., 3] > 127, MASK_MM * MASK_SIDE / SIDE
        paints = [
            painted & (self.picture[..., :3] == c[None, None]).all(axis=2)
            for c in np.unique(self.colours, axis=0)
        ]

        def distance(region: np.ndarray) -> np.ndarray:
            return cv2.distanceTransform(region.view(np.uint8), cv2.DIST_L2, 0) * pixel_mm

        def overhang(region: np.ndarray) -> float:
            centres = distance(region) >= MIN_FEATURE_MM / 2
            return float(distance(~centres)[region].max(initial=0)) - MIN_FEATURE_MM / 2

        return max(map(overhang, (painted, ~painted))) > _MOST_OVERHANG_MM or any(
            overhang(each) > _MOST_IN_A_CORNER_MM for each in paints
        )

    def to_json(self) -> list[Json]:
        """Returns the shapes as a pattern's file holds them."""
        pairs = zip(self.colours.astype(int).tolist(), self.outlines, strict=True)
        return [{"colour": colour, "outlines": [ring.tolist() for ring in rings]} for colour, rings in pairs]

    @staticmethod
    def from_json(shapes: list[Json]) -> "Shapes":
        """Raises KeyError, TypeError or ValueError where these are not shapes."""
        colours = np.array([shape["colour"] for shape in shapes], np.float32).reshape(len(shapes), 3)
        outlines = [[np.array(ring, float) for ring in shape["outlines"]] for shape in shapes]
        rings = [ring for each in outlines for ring in each]
        if not ((colours >= 0) & (colours <= 255)).all():
            raise ValueError("each shape's colour must be three levels from 0 to 255")
        if not all(ring.shape[1:] == (2,) and len(ring) > 2 and (abs(ring) <= 1).all() for ring in rings):
            raise ValueError("each outline must be three points [u, v] or more, from -1 to 1")
        if not all(outlines):
            raise ValueError("each shape must have an outline")
        length = sum(np.hypot(*(ring - np.roll(ring, 1, axis=0)).T).sum() for ring in rings)
        if len(rings) > MAX_OUTLINES or sum(map(len, rings)) > MAX_POINTS or length > MAX_OUTLINE_LENGTH:
            raise ValueError(
                f"it may have up to {MAX_OUTLINES} outlines, with {MAX_POINTS:,} points and a length of "
                f"{MAX_OUTLINE_LENGTH} crop widths in all, so simplify them"
            )
        return Shapes(colours, outlines)


def make_paintable(labels: Labels, allowed: Region, symmetric: bool = False) -> Labels:
    """Returns the nearest map of few shapes in which a brush of `MIN_FEATURE_MM` fits every mark and gap."""
    for _ in range(4):
        brushable = np.any([_brushable(labels == n) for n in np.unique(labels)], axis=0)
        labels = labels[nearest_inside(brushable)] * allowed
        if (extra := _extra_pieces(labels)).any():
            labels = labels[nearest_inside(~extra)] * allowed
    if symmetric:
        labels[:, MASK_SIDE // 2 :] = labels[:, MASK_SIDE // 2 - 1 :: -1]
    # From here on paint is only taken away, so this ends.
    while True:
        before, gaps = labels, (labels == 0) & ~_grown(_brushable(labels == 0))
        labels = labels * _brushable((labels > 0) & ~_grown(gaps, 2))
        for paint in np.unique(labels[labels > 0]):  # where three paints meet, no round brush fits the corner
            labels[(labels == paint) & ~_grown(_brushable(labels == paint), 3)] = 0
        labels[_extra_pieces(labels)] = 0
        if np.array_equal(labels, before):
            return labels


def trace(labels: Labels, colours: Float[np.ndarray, "paints 3"]) -> Shapes:
    """Traces a map into smooth outlines. Two paints that touch share their edge."""
    axis, present = grid(MASK_SIDE, REACH)[0][0], np.union1d(labels, [0, 1])
    blurred = np.array([cv2.GaussianBlur((labels == n).astype(np.float32), (0, 0), 1) for n in present])
    paints, outlines = [], []
    for place, paint in enumerate(present[1:], 1):
        lead = blurred[place] - np.delete(blurred, place, axis=0).max(axis=0)
        tracer = contourpy.contour_generator(axis, axis, lead, fill_type="OuterOffset")
        for points, offsets in zip(*tracer.filled(1e-6, 2), strict=True):
            rings = (
                cv2.approxPolyDP(r.astype(np.float32), 3e-4, True)[:, 0]
                for r in np.split(points, offsets[1:-1])
            )
            if kept := [ring.astype(float).round(4) for ring in rings if len(ring) > 2]:
                paints.append(paint - 1)
                outlines.append(kept)
    return Shapes(np.asarray(colours, np.float32)[paints], outlines)


def contrast_error(
    shapes: Shapes, labels: np.ndarray, colours: Float[np.ndarray, "paints 3"], where: Region
) -> float:
    """Measures how far shapes are from a map in lightness, from 0 to 2. The face's middle counts most."""
    u, v = grid(MASK_SIDE, REACH)
    rgba, wanted = sample_picture(shapes.picture, u, v, 0), np.pad(colours @ LUMA - MID_GREY, (1, 0))[labels]
    errors = abs((rgba[..., :3] @ LUMA - MID_GREY) * rgba[..., 3] - wanted) / MID_GREY
    return float(np.average(errors, weights=np.exp(-(u**2 + (v - 0.05) ** 2) / _MIDDLE) * where))


def _brushable(region: Region) -> Region:
    return cv2.morphologyEx(region.view(np.uint8), cv2.MORPH_OPEN, _BRUSH) > 0


def _grown(region: Region, pixels: int = 1) -> Region:
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    return cv2.dilate(region.view(np.uint8), cross, iterations=pixels) > 0


def _extra_pieces(labels: Labels) -> Region:
    """Returns the smallest shapes, beyond the number that is allowed."""
    pieces = skimage.measure.label(labels, connectivity=1)
    areas = np.bincount(pieces.ravel(), minlength=MAX_SHAPES + 2)
    return (pieces > 0) & (areas <= np.sort(areas[1:])[-MAX_SHAPES - 1])[pieces]
