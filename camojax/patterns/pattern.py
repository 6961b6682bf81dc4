"""The params of a pattern of bands, and their differentiable renderer."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from camojax.ops.painting import in_memory, mix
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
        """The name of the pattern's family, such as `chevrons`."""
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
    """Builds a pattern from plain numbers."""
    own = [(shape or {})[name] for name in FAMILIES[family].shape]
    padded = own + [0] * (SHAPE_NUMBERS - len(own))
    numbers = (np.asarray(value, np.float32) for value in (width, angle, phase, colours, padded))
    return Pattern(np.asarray(list(FAMILIES).index(family), np.int32), *numbers)


def band_position(pattern: Pattern, u: Field, v: Field) -> Field:
    """Returns a number whose floor is that of the band at (u, v)."""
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
    """Returns colour and cover at each point. Edges ramp over `edge` crop widths, to have a gradient."""
    position, count = band_position(pattern, u, v), len(pattern.colours)
    border = jnp.round(position)
    past = jnp.clip((position - border) * (pattern.width / edge) + 0.5, 0, 1)
    after = border - count * jnp.floor((border + 0.5) / count)
    after, past = in_memory((after, past))
    shares = [
        jnp.where(after == n, past, jnp.where(after == (n + 1) % count, 1 - past, 0)) for n in range(count)
    ]
    return jnp.stack([*mix(jnp.asarray(pattern.colours).T, shares), jnp.ones_like(position)], axis=-1)
