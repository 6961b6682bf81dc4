"""The differentiable renderer."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from camojax.patterns.families import FAMILIES
from camojax.patterns.families.family import Field
from camojax.patterns.pattern import Pattern
from camojax.types import CROP


def band_position(pattern: Pattern, u: Field, v: Field) -> Field:
    """Its floor is the number of the band at (u, v), measured from the crop's centre in crop widths."""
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


def colour_at(pattern: Pattern, u: Field, v: Field, edge: float | Array) -> Float[Array, "*points 3"]:
    """The pattern's RGB at each point. Edges ramp over `edge` crop widths, which gives shape a gradient."""
    position = band_position(pattern, u, v)
    count = len(pattern.colours)
    # Colours come first throughout: as the last axis, three would fill no vector.
    offsets = position[None] - (jnp.arange(count) + 0.5).reshape(-1, *[1] * position.ndim)
    from_middle = jnp.abs(offsets - count * jnp.round(offsets / count))
    coverage = jnp.clip((0.5 - from_middle) * (pattern.width / edge) + 0.5, 0, 1)
    planes = jnp.matmul(pattern.colours.T, coverage.reshape(count, -1), precision="highest")
    return planes.T.reshape(*position.shape, 3)


def render(pattern: Pattern, size: int = CROP) -> Float[Array, "size size 3"]:
    """The pattern over the whole frame of an aligned crop."""
    centres = (jnp.arange(size, dtype=pattern.width.dtype) + 0.5) / size - 0.5
    u, v = jnp.meshgrid(centres, centres)
    return colour_at(pattern, u, v, 1 / size)


def render_picture(pattern: Pattern, size: int = 4 * CROP) -> UInt8[np.ndarray, "size size 3"]:
    return np.asarray(jax.jit(render, static_argnums=1)(pattern, size)).round().astype(np.uint8)
