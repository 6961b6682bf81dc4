"""Chevrons that turn again after each leg, about an apex that can leave the middle."""

import jax.numpy as jnp

from camojax.patterns.families.family import Family, Field, Scalar
from camojax.patterns.families.straight import chevrons


def zigzags(u: Field, v: Field, angle: Scalar, apex: Scalar, leg: Scalar) -> Field:
    from_apex = u - apex
    return chevrons(from_apex - 2 * leg * jnp.round(from_apex / (2 * leg)), v, angle)


ZIGZAGS = Family("zigzags", zigzags, {"apex": (-0.1, 0.1), "leg": (0.125, 0.4)})
