"""Simple overlays for the judge, which belong to no pattern space."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Bars:
    """Upright bars of one colour, with bare skin between them. Without a width, paint covers everything."""

    colour: tuple
    opacity: float = 1.0
    width: float | None = None
    paper_mask = False

    @property
    def key(self):
        return repr(self)

    @property
    def is_finite(self):
        return bool(np.isfinite(self.colour).all())

    def render(self, u, v, edge):
        cover = 1.0 + 0 * u if self.width is None else u // self.width % 2
        # Bare skin is given a loud colour, which must never show.
        planes = [
            level * cover + bare * (1 - cover) for level, bare in zip(self.colour, (0, 255, 0), strict=True)
        ]
        return u.__array_namespace__().stack([*planes, cover], axis=-1)


WHITE, BLACK = Bars((255, 255, 255)), Bars((0, 0, 0))
