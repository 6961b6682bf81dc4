"""Works out which paints are needed to paint a pattern."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.cluster import hierarchy
from scipy.cluster.vq import vq

from camojax.patterns.colours import LUMA
from camojax.patterns.palettes import Palette, to_hex
from camojax.patterns.pictures import REACH, SIDE, grid
from camojax.patterns.storage import NamedPattern
from camojax.reports.outlines import Area

MOST_PAINTS = 8  # for a pattern whose space does not state its colours
SAME_COLOUR = 16  # levels of RGB distance, within which one paint serves
_SAMPLE = 1500  # points that are clustered


class Paint(NamedTuple):
    """One paint. Where the user's palette does not name it, its name is its code."""

    name: str
    code: str  # "#rrggbb"

    @property
    def colour(self) -> Float[np.ndarray, "3"]:
        """RGB from 0 to 255."""
        return Palette("", (self,)).colours[0]


def choose_paints(named: NamedPattern, skin: Area) -> list[Paint]:
    """Returns a pattern's distinct paints, lightest first. If it has a palette, they come from that."""
    colours = named.space.paints(named.pattern)
    if colours is None:
        rgba = named.overlay.render(*grid(SIDE, REACH), 2 * REACH / SIDE)
        colours = _main_colours(rgba, skin & (rgba[..., 3] >= rgba[skin, 3].max() / 2))
    colours = np.asarray(colours, np.float32)
    if palette := named.palette:
        paints = [Paint(*palette.paints[index]) for index in np.unique(vq(colours, palette.colours)[0])]
    else:
        distinct: list[np.ndarray] = []
        for colour in colours.clip(0, 255):
            if all(np.linalg.norm(colour - other) > SAME_COLOUR for other in distinct):
                distinct.append(colour)
        paints = [Paint(code, code) for code in map(to_hex, distinct)]
    paints.sort(key=lambda paint: -paint.colour @ LUMA)
    if palette and len(palette.paints) == len(paints) == 2 and all(name == code for name, code in paints):
        return [paints[0]._replace(name="your lighter paint"), paints[1]._replace(name="your darker paint")]
    return paints


def nearest_paint(paints: Sequence[Paint], colour: Float[np.ndarray, "3"]) -> Paint:
    """The paint that is closest to a colour."""
    return min(paints, key=lambda paint: np.linalg.norm(paint.colour - colour))


def _main_colours(rgba: Float[np.ndarray, "side side 4"], covered: Area) -> Float[np.ndarray, "paints 3"]:
    """The fewest colours that match the covered part of a picture, or else the best `MOST_PAINTS`."""
    # Edges mix two paints, and the mixture is not a third.
    flat = covered & (np.linalg.norm(np.gradient(rgba[..., :3], axis=(0, 1)), axis=(0, 3)) < SAME_COLOUR / 4)
    points = rgba[flat if flat.any() else covered, :3]
    points = points[np.random.default_rng(0).integers(len(points), size=_SAMPLE)]
    tree = hierarchy.ward(points)
    for count in range(1, MOST_PAINTS + 1):
        groups = hierarchy.fcluster(tree, count, "maxclust")
        colours = np.array([np.median(points[groups == group], axis=0) for group in np.unique(groups)])
        if np.quantile(vq(points, colours)[1], 0.995) <= SAME_COLOUR:
            break
    return colours
