"""The colours that a pattern may have."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from camojax.types import GAMMA, Numbers

MAX_COLOURS, MAX_PAINTS_IN_SHAPES = 64, 8
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
LIGHT, DARK = 150, 100  # the luma above which a paint counts as light, and below which as dark
REFLECTANCE_RANGE = (0.02, 0.9)  # of the darkest paint and of the lightest
# The levels, from 0 to 255, that any paint can reach in each channel.
PIGMENT_RANGE = (
    round(255 * REFLECTANCE_RANGE[0] ** (1 / GAMMA)),
    round(255 * REFLECTANCE_RANGE[1] ** (1 / GAMMA)),
)


def nearest_paints(
    colours: Float[Numbers, "*batch 3"], paints: Float[Numbers, "paints 3"]
) -> Float[Array, "*batch 3"]:
    """Returns the nearest paint to each colour."""
    gaps = jnp.reshape(colours, (-1, 1, 3)) - paints[None]
    return jnp.asarray(paints)[jnp.square(gaps).sum(axis=-1).argmin(axis=-1)].reshape(colours.shape)
