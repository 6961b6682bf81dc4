"""What a search lowers."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Shaped

from camojax.painting.flat import paint_face
from camojax.patterns.space import PatternSpace
from camojax.recognisers.recogniser import Recogniser
from camojax.search.algorithm import LossFn
from camojax.types import DEFAULT_OPACITY, Numbers, Params, Scalar, Weights

# A sweep's loss for one painted face, from its margins and the pattern's params. There is a margin for each
# model: 1 for a typical unpainted pair, and 0 at the model's threshold.
type MarginLoss = Callable[[Float[Array, " models"], Params], Scalar]

FOCUS = 3  # or the mean margin is ruled by whichever model falls furthest


class Batch(NamedTuple):
    """Faces to paint."""

    crops: Shaped[Numbers, "n 112 112 3"]  # RGB from 0 to 255
    masks: Shaped[Numbers, "n 112 112"]  # 255 is skin
    anchors: Float[Numbers, "n features"]  # the embedding of another, unpainted photo of each person


def flat_loss(space: PatternSpace, model: Recogniser, opacity: float = DEFAULT_OPACITY) -> LossFn:
    """Returns the paper's loss for `step`: the mean cosine of a `Batch`'s painted faces with their anchors.

    The loss function also returns the share of the faces that reach the model's stored threshold. That is 1
    for a model without one.
    """

    def loss(params: Params, batch: Batch, weights: Weights) -> tuple[Scalar, Scalar]:
        paint = partial(paint_face, partial(space.render, params), opacity=opacity)
        painted = jax.vmap(paint)(batch.crops, batch.masks)
        cosines = optax.cosine_similarity(model.network(weights, painted), batch.anchors)
        return cosines.mean(), 1 - (cosines < (-1 if model.threshold is None else model.threshold)).mean()

    return loss


def mean_margin(margins: Float[Array, " models"], params: Params) -> Scalar:
    """Averages the models' margins. It is the default `MarginLoss`."""
    return margins.mean()


def focused(margins: Float[Array, "*shape"], focus: float) -> Float[Array, "*shape"]:
    """Applies a softplus through the origin, which flattens where a face no longer matches. 0 is none."""
    return (jax.nn.softplus(focus * margins) - jnp.log(2)) / focus if focus else margins
