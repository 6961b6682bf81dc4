"""Chevrons above a level line, and their mirror image below it."""

import jax.numpy as jnp

from camojax.patterns.families.family import Family, Field, Scalar
from camojax.patterns.families.straight import chevrons


def diamonds(u: Field, v: Field, angle: Scalar, apex: Scalar, level: Scalar) -> Field:
    return chevrons(u - apex, jnp.abs(v - level), angle)


DIAMONDS = Family("diamonds", diamonds, {"apex": (-0.1, 0.1), "level": (-0.2, 0.4)})
