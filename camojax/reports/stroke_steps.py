"""A pattern of strokes as numbered steps, in words that need no ruler.

A pattern follows the wearer's features, so the words are the same for every face.
"""

import itertools
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.distance import cdist
from skimage.measure import approximate_polygon

from camojax.patterns.strokes import CROP_MM, StrokePattern, curves, paint_groups
from camojax.reports.paints import Paint, nearest_paint
from camojax.reports.wearers import Wearer
from camojax.types import PIXEL_MM

FINGER_MM = 16
MOST_POINTS = 4  # that a step names
STRAY_MM = 3  # by which a line through those points may leave the stroke, if so few are enough
WIDTHS_MM = {"a pencil": 7, "your little fingernail": 11, "a finger": FINGER_MM, "your thumb": 20}
# Millimetres out from the middle of the mean face, and down from its pupils.
FEATURES = {
    "the middle of the forehead": (0, -48),
    "the temple": (68, -18),
    "the point between the brows": (0, -19),
    "the inner end of the brow": (14, -19),
    "the middle of the brow": (34, -22),
    "the outer end of the brow": (57, -15),
    "the bridge of the nose": (0, 0),
    "the inner corner of the eye": (19, 1),
    "the outer corner of the eye": (46, 0),
    "the cheekbone": (56, 22),
    "the tip of the nose": (0, 36),
    "the wing of the nose": (19, 38),
    "the corner of the mouth": (26, 72),
    "the bottom of the lower lip": (0, 83),
    "the middle of the chin": (0, 105),
    "the bottom of the chin": (0, 125),
    "the jawline below the corner of the mouth": (25, 120),
    "the jawline level with the mouth": (71, 76),
    "the side of the face level with the tip of the nose": (79, 37),
    "the side of the face level with the eye": (80, 2),
}
_PUPILS_V = -0.031  # their height in a pattern's frame
_EYE_MM, _EYE_REACH_MM = (33, 0), (18, 7.5)  # the middle of the eye, and half its size with the clearance
_LENGTHS = {1: "half a finger", 2: "a finger", 3: "one and a half fingers", 4: "two fingers"}


class Step(NamedTuple):
    """One stroke, which is painted on both sides of the face."""

    paint: Paint
    width: str  # a key of `WIDTHS_MM`
    places: list[str]  # that it passes through, from its start to its end
    dots: list[list[float]]  # those places on the wearer's left, in the guide's frame
    lines: list[list[list[float]]]  # the stroke on the wearer's left and on their right, in that frame
    line_width: float  # in crop pixels
    label: list[float]  # where its number goes


def list_steps(params: StrokePattern, paints: Sequence[Paint], wearer: Wearer) -> list[Step]:
    """The strokes in the order of painting: one paint after another, from the top of the face down."""
    steps, lines = [], np.maximum(curves(params.points), np.array([[[0, -1]]]))
    for colour, strokes in zip(params.colours, paint_groups(params), strict=True):
        for stroke in sorted(strokes, key=lambda stroke: lines[stroke, :, 1].mean()):
            line, width, stray = lines[stroke], float(params.widths[stroke]), STRAY_MM / CROP_MM
            line = line if line[0, 0] <= line[-1, 0] else line[::-1]  # a hand draws outwards
            while len(dots := approximate_polygon(line, stray)) > MOST_POINTS:
                stray *= 1.1
            step = Step(
                nearest_paint(paints, colour),
                min(WIDTHS_MM, key=lambda name: abs(WIDTHS_MM[name] - width)),
                [name_place(dot) for dot in dots],
                wearer.place(dots).round(2).tolist(),
                [wearer.place(line * np.array([[side, 1]])).round(2).tolist() for side in (1, -1)],
                width / PIXEL_MM,
                wearer.place(_clearest(line, np.delete(lines, stroke, axis=0)))[0].tolist(),
            )
            steps.append(step)
    return steps


def name_place(point: Float[np.ndarray, "2"]) -> str:
    """The phrase that best trades its distance from the point (u, v) against the trouble of following it."""
    phrases, places, trouble = _phrases()
    errors = np.linalg.norm(places - (point - (0, _PUPILS_V))[None] * CROP_MM, axis=1)
    return phrases[np.argmin(errors + trouble)]


def _clearest(line: Float[np.ndarray, "points 2"], others: np.ndarray) -> Float[np.ndarray, "1 2"]:
    """The point of a stroke that is furthest from the other strokes, leaving out its ends."""
    return line[None, 1 + cdist(line[1:-1], others.reshape(-1, 2)).min(axis=1, initial=1).argmax()]


@cache
def _phrases() -> tuple[list[str], Float[np.ndarray, "phrases 2"], Float[np.ndarray, " phrases"]]:
    """Every way to name a place, where it lies, and the millimetres of error that it is worth to avoid it."""
    found: list[tuple[str, np.ndarray, float]] = []
    for (name, place), out, down in itertools.product(FEATURES.items(), range(-4, 5), range(-4, 5)):
        ways = (down, "down" if down > 0 else "up"), (out, "out" if out > 0 else "in")
        moves = [f"{_LENGTHS[abs(halves)]} {way}" for halves, way in ways if halves]
        phrase = f"{' and '.join(moves)} from {name}" if moves else name
        trouble = 0.8 * len(moves) ** 2 + 0.6 * (abs(out) + abs(down))
        found.append((phrase, np.add(place, np.multiply((out, down), FINGER_MM / 2)), trouble))
    for (first, one), (second, other) in itertools.combinations(FEATURES.items(), 2):
        trouble = float(np.linalg.norm(np.subtract(one, other))) / 20 + len(first + second) / 40
        found.append((f"halfway between {first} and {second}", np.add(one, other) / 2, trouble))
    # Nobody is told to put a dot on an eye, or across the middle of the face.
    usable = [
        each for each in found if each[1][0] >= 0 and np.hypot(*(each[1] - _EYE_MM) / _EYE_REACH_MM) > 1
    ]
    phrases, places, troubles = zip(*usable, strict=True)
    return list(phrases), np.array(places), np.array(troubles)
