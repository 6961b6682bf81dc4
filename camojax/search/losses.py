"""How one painted face's margins, one for each model, become the number that the search lowers."""

from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from camojax.errors import InputError
from camojax.patterns.pattern import Pattern
from camojax.patterns.space import Space

# A margin is 1 for a typical unpainted pair, and 0 at the model's threshold.
Loss: TypeAlias = Callable[[Float[Array, " models"], Pattern], Float[Array, ""]]


def mean_margin(margins: Float[Array, " models"], pattern: Pattern) -> Float[Array, ""]:
    return margins.mean()


def require_loss(loss: Loss, space: Space, models: int) -> None:
    pattern = space.sample(np.random.default_rng(0), 1).take(0)
    if not callable(loss) or jax.eval_shape(loss, np.zeros(models, np.float32), pattern).shape != ():
        raise InputError("`loss` takes a function of (margins, pattern) that returns one number.")


def focused(margins: Float[Array, "*shape"], focus: Float[Array, ""]) -> Float[Array, "*shape"]:
    """A softplus through the origin, which flattens where a face no longer matches."""
    sharpness = jnp.where(focus > 0, focus, 1)
    return jnp.where(focus > 0, (jax.nn.softplus(sharpness * margins) - jnp.log(2)) / sharpness, margins)
