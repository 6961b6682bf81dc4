"""The params of a pattern of bands, and their differentiable renderer."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from camojax.patterns.families import FAMILIES, SHAPE_NUMBERS
from camojax.types import Field, Numbers, Rgba


class Pattern(NamedTuple):
    """One pattern of bands, or with leading axes a batch of them."""

    family: Int[Numbers, "*batch"]  # 0 for stripes, 1 for chevrons, then any that were registered
    width: Float[Numbers, "*batch"]  # of a band, in crop widths
    angle: Float[Numbers, "*batch"]  # radians
    phase: Float[Numbers, "*batch"]  # bands
    colours: Float[Numbers, "*batch colours 3"]  # RGB from 0 to 255
    shape: Float[Numbers, "*batch numbers"]  # the family's own, in its order, then zeros

    @property
    def family_name(self) -> str:
        """Such as `chevrons`."""
        return list(FAMILIES)[int(self.family)]

    @property
    def named_shape(self) -> dict[str, float]:
        """The family's own numbers."""
        return dict(zip(FAMILIES[self.family_name].shape, self.shape.tolist(), strict=False))


def make_pattern(
    family: str,
    width: float,
    angle: float,
    phase: float,
    colours: Any,
    shape: Mapping[str, float] | None = None,
) -> Pattern:
    """A pattern from plain numbers."""
    own = [(shape or {})[name] for name in FAMILIES[family].shape]
    padded = own + [0] * (SHAPE_NUMBERS - len(own))
    numbers = (np.asarray(value, np.float32) for value in (width, angle, phase, colours, padded))
    return Pattern(np.asarray(list(FAMILIES).index(family), np.int32), *numbers)


def band_position(pattern: Pattern, u: Field, v: Field) -> Field:
    """A number whose floor is that of the band at (u, v)."""
    choices = []
    for family in FAMILIES.values():
        # Another family's numbers could divide by zero here, and spoil the gradient though never chosen.
        bounds = enumerate(family.shape.values())
        own = (
            jnp.where((pattern.shape[i] >= low) & (pattern.shape[i] <= high), pattern.shape[i], high)
            for i, (low, high) in bounds
        )
        choices.append(family.across(u, v, pattern.angle, *own))
    across = jax.lax.select_n(pattern.family, *choices)
    return across / pattern.width + pattern.phase


def render_bands(pattern: Pattern, u: Field, v: Field, edge: Any) -> Rgba:
    """Colour and cover at each point. Edges ramp over `edge` crop widths, which gives shape a gradient."""
    position = band_position(pattern, u, v)
    count = len(pattern.colours)
    # Colours come first throughout: as the last axis, three would fill no vector.
    offsets = position[None] - (jnp.arange(count) + 0.5).reshape(-1, *[1] * position.ndim)
    from_middle = jnp.abs(offsets - count * jnp.round(offsets / count))
    coverage = jnp.clip((0.5 - from_middle) * (pattern.width / edge) + 0.5, 0, 1)
    planes = jnp.matmul(pattern.colours.T, coverage.reshape(count, -1), precision="highest")
    return jnp.pad(planes.T, [(0, 0), (0, 1)], constant_values=1).reshape(*position.shape, 4)
