"""Rings about two centres, one on each side of the face. The angle stretches them."""

import jax.numpy as jnp

from camojax.patterns.families.family import Family, Field, Scalar


def rings(u: Field, v: Field, angle: Scalar, spread: Scalar, level: Scalar) -> Field:
    stretch = jnp.cos(angle) / 2
    across, down = (
        (jnp.abs(u) - spread) * jnp.minimum(1 + stretch, 1),
        (v - level) * jnp.minimum(1 - stretch, 1),
    )
    return jnp.sqrt(across**2 + down**2 + 1e-8)


RINGS = Family("rings", rings, {"spread": (0, 0.35), "level": (-0.3, 0.45)})
