"""The default optimiser."""

from collections.abc import Sequence
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
import optax

from camojax.patterns.space import PatternSpace, Space, as_space
from camojax.types import Params


def default_optimiser(
    space: PatternSpace, rounds: Sequence[tuple[int, float]], adam: bool = False
) -> optax.GradientTransformation:
    """Returns the space's `preconditioner`, with a cosine decay in each round of (steps, learning rate).

    That is Adam for most spaces, and for all if `adam` is set.
    """
    return _annealed(as_space(space), tuple(map(tuple, rounds)), adam)


@lru_cache(64)  # the same object again, so that its step is not compiled again
def _annealed(
    space: Space, rounds: tuple[tuple[int, float], ...], adam: bool
) -> optax.GradientTransformation:
    rates = np.concatenate([rate * (1 + np.cos(np.pi * np.arange(n) / n)) / 2 for n, rate in rounds])

    def scale(updates: Params, params: Params) -> Params:
        scales = jax.tree.broadcast(space.lr_scale, updates)
        return jax.tree.map(jnp.multiply, scales, updates)

    return optax.chain(
        optax.scale_by_adam() if adam else space.preconditioner,
        optax.stateless(scale),
        optax.scale_by_learning_rate(lambda count: jnp.asarray(rates, jnp.float32)[count]),
    )
