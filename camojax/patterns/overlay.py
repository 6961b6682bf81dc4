"""A pattern at an opacity: all that scoring, the judge and the guide need to know of it."""

from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
from jaxtyping import UInt8

from camojax.files.hashing import hash_values
from camojax.patterns.pictures import grid, to_bytes
from camojax.patterns.space import Space
from camojax.types import CROP, Field, Params, Rgba


@dataclass(frozen=True, eq=False)
class Overlay:
    """A finished pattern of some space, at an opacity."""

    space: Space
    params: Params
    opacity: float
    paper_mask: bool = False  # flat paint goes right up to the eyes, as in the paper

    def render(self, u: Field, v: Field, edge: float) -> Rgba:
        """Returns colour and cover at each point, before the opacity. It may compile for each new shape."""
        return self.space.draw(self.params, u, v, edge)

    def picture(self, side: int = 4 * CROP) -> UInt8[np.ndarray, "side side channels"]:
        """Returns the pattern over the crop's frame: RGB, or RGBA if it leaves any skin bare."""
        picture = to_bytes(self.render(*grid(side), 1 / side))
        return picture if picture[..., 3].min() < 255 else picture[..., :3]

    @cached_property
    def key(self) -> str:
        """Equal for overlays that look the same, within one process."""
        return hash_values(hash(self.space.render), float(self.opacity), self.paper_mask, *self._arrays)

    @cached_property
    def is_finite(self) -> bool:
        """A pattern that is not finite protects nobody."""
        return all(np.isfinite(array).all() for array in self._arrays)

    @property
    def _arrays(self) -> list[np.ndarray]:
        return [np.asarray(leaf) for leaf in jax.tree.leaves(self.params)]
