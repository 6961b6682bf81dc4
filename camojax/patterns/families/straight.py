"""The paper's two families."""

import jax.numpy as jnp

from camojax.patterns.families.family import Family, Field, Scalar


def stripes(u: Field, v: Field, angle: Scalar) -> Field:
    return u * jnp.cos(angle) + v * jnp.sin(angle)


def chevrons(u: Field, v: Field, angle: Scalar) -> Field:
    return stripes(jnp.abs(u), v, angle)


STRIPES, CHEVRONS = Family("stripes", stripes), Family("chevrons", chevrons)
