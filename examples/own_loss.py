"""A loss of one's own, searched and then benchmarked on the built-in model: `python examples/own_loss.py`."""

import jax.numpy as jnp
from jax import Array

import camojax

SKIN = jnp.array([[200, 150, 125]]) / 255


def discreet(margins: Array, pattern: camojax.Pattern) -> Array:
    """Defeats the model that still recognises best, with paints as near to skin as that allows."""
    return margins.max() + 0.5 * jnp.square(pattern.colours / 255 - SKIN).mean()


if __name__ == "__main__":
    camojax.workflows.sweep(loss=discreet)
    camojax.workflows.benchmark(loss=discreet, parts="without_gradients", repeats=1)
