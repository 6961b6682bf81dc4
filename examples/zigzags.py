"""A family of one's own: chevrons that turn again after each leg, about an apex that can leave the middle.

Importing this file registers it. `python examples/zigzags.py` searches it on the built-in model.
"""

import jax.numpy as jnp
from jax import Array

import camojax


def zigzags(u: Array, v: Array, angle: Array, apex: Array, leg: Array) -> Array:
    from_apex = u - apex
    folded = jnp.abs(from_apex - 2 * leg * jnp.round(from_apex / (2 * leg)))
    return folded * jnp.cos(angle) + v * jnp.sin(angle)


camojax.register_family(camojax.Family("zigzags", zigzags, {"apex": (-0.1, 0.1), "leg": (0.125, 0.4)}))

if __name__ == "__main__":
    camojax.workflows.sweep(families="zigzags")
