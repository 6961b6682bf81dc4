"""Turns any pattern into numbered shapes of a few paints, on one face, in the frame of `outlines`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from scipy import ndimage
from scipy.cluster.vq import vq

from camojax.patterns.overlay import Overlay
from camojax.patterns.pictures import REACH, SIDE, grid
from camojax.patterns.zones import nearest_inside
from camojax.reports.outlines import (
    AXIS,
    SAMPLES,
    SMOOTHING,
    Area,
    depth_in,
    middle_of,
    pieces_of,
    soften,
    trace,
)
from camojax.reports.paints import SAME_COLOUR, Paint
from camojax.reports.wearers import Wearer

MOST_PIECES = 48  # a pattern with more loses its finest detail
LEAST_AREA = 4 * SAMPLES**2  # of a piece, in samples: about 13 square millimetres
_BARE = -1
_ALIKE = 0.8  # crop pixels: two pieces mirror each other if no mismatch between them is deeper than this
_ROOM = 1.2  # crop pixels: a piece that is this deep has room for its shape's number


class Shape(NamedTuple):
    """A connected area of one paint, or two that mirror each other. It runs on across eyes and lips."""

    number: int
    paint: Paint
    pieces: list[Area]
    path: str  # for SVG, of the part that is painted
    labels: list[tuple[float, float]]  # where its number goes


@dataclass(frozen=True, eq=False)
class Drawing:
    """A pattern on a face, with its shapes in the order of painting."""

    wearer: Wearer
    shapes: list[Shape]
    opacity: float  # the overlay's, times the pattern's fullest cover
    altered: float  # share of the painted skin, away from edges, where the shapes differ from the pattern


def draw_pattern(overlay: Overlay, paints: Sequence[Paint], wearer: Wearer) -> Drawing:
    """Renders a pattern, gives each point the nearest paint or none, and traces the shapes."""
    rgba, face = overlay.render(*grid(SIDE, REACH), REACH / SIDE), wearer.face
    rgb, fullest = rgba[..., :3], float(rgba[wearer.skin, 3].max())
    cover = rgba[..., 3] / max(fullest, 1e-6)
    colours = np.array([paint.colour for paint in paints])
    nearest = np.where(cover > 0.5, vq(rgb.reshape(-1, 3), colours)[0].reshape(SIDE, SIDE), _BARE)
    for sigma in SMOOTHING * 2 ** np.arange(6):
        chosen = _tidy(nearest, face, sigma)
        pieces = [pieces_of(face & (chosen == index), LEAST_AREA) for index in range(len(paints))]
        if sum(map(len, pieces)) <= MOST_PIECES:
            break

    shapes: list[Shape] = []
    for paint, own in zip(paints, pieces, strict=True):
        shown = [piece for piece in own if (piece & wearer.skin).sum() >= LEAST_AREA]
        for group in _pair_up(sorted(shown, key=lambda piece: ndimage.center_of_mass(piece))):
            painted = np.any(group, axis=0) & wearer.skin
            shapes.append(Shape(len(shapes) + 1, paint, group, trace(painted), _labels(painted)))

    painted = chosen != _BARE
    wrong = painted & (np.linalg.norm(rgb - colours[chosen], axis=2) > SAME_COLOUR)
    wrong |= abs(cover - painted) > 0.15
    inner = wearer.skin & (ndimage.maximum_filter(chosen, 5) == ndimage.minimum_filter(chosen, 5))
    altered = (wrong & inner).sum() / max((inner & (painted | wrong)).sum(), 1)
    return Drawing(wearer, shapes, overlay.opacity * fullest, float(altered))


def _tidy(chosen: Int[np.ndarray, "side side"], face: Area, sigma: float) -> Int[np.ndarray, "side side"]:
    """Smooths the map of paints, and merges each speck into the area that is nearest to it."""
    present = np.unique(chosen)
    chosen = present[np.argmax([soften(chosen == index, sigma) for index in present], axis=0)]
    kept = np.zeros_like(face)
    for index in present:
        labels, _ = ndimage.label(face & (chosen == index))
        kept |= (labels > 0) & (np.bincount(labels.ravel()) >= LEAST_AREA)[labels]
    return chosen[nearest_inside(kept)]


def _pair_up(pieces: Sequence[Area]) -> list[list[Area]]:
    """Groups each piece with its mirror image, if it has one. The piece on the wearer's left comes first."""
    groups: list[list[Area]] = []
    for piece in pieces:
        image = piece[:, ::-1]
        for group in groups:
            if len(group) == 1 and (group[0] & image).any() and depth_in(group[0] ^ image).max() <= _ALIKE:
                # pyrefly: ignore[unsupported-operation]
                group.insert(int(ndimage.center_of_mass(piece)[1] < SIDE / 2), piece)
                break
        else:
            groups.append([piece])
    return groups


def _labels(area: Area) -> list[tuple[float, float]]:
    """Returns where a shape's number goes: in its largest piece, and in each other piece that has room."""
    largest, *others = pieces_of(area)
    roomy = [piece for piece in others if depth_in(piece).max() >= _ROOM]
    return [tuple(AXIS[middle_of(piece)].tolist()) for piece in (largest, *roomy)]
