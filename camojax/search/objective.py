"""A sweep's loss and gradient for each pair of a pattern and a face, in three stages.

`paint_samples` gives the images, each model's `MarginGradient` looks at them, and `backpropagate` takes the
results back to the patterns. Each is a program of its own, so a model is compiled once for every space,
painter and ensemble.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt8, UInt32

from camojax.painting.camera import photograph
from camojax.painting.flat import paint_face
from camojax.recognisers.recogniser import Network
from camojax.search.algorithm import trainable, with_trainable
from camojax.search.losses import MarginLoss, focused
from camojax.types import Numbers, Params, Rgba, Scalar, Weights

Images: TypeAlias = Float[Numbers, "n 112 112 3"]


class Objective(NamedTuple):
    """All that stays the same through a search. It is an argument: closed over, it would be compiled in."""

    render: Callable[..., Rgba]  # the space's, as a `jax.tree_util.Partial`, which holds no array
    loss: MarginLoss  # likewise
    crops: UInt8[Numbers, "faces 112 112 3"]
    masks: UInt8[Numbers, "faces 112 112"]
    surfaces: Any  # the camera painter's arrays for each face; None paints flat
    key: UInt32[Numbers, "2"]  # of every error of hand and camera
    opacity: Scalar
    focus: Scalar  # 0 weighs all faces alike; more favours the faces and models that still match


class Samples(NamedTuple):
    """Patterns, each to be tried on one face."""

    params: Params
    sample_index: Int[Numbers, " n"]  # picks the face and the draw of hand and camera, for every restart


class Anchors(NamedTuple):
    """What one model compares each image with."""

    embedding: Float[Numbers, "n features"]
    threshold: Float[Numbers, " n"]
    headroom: Float[Numbers, " n"]  # from the threshold up to the typical unpainted pair


class Scores(NamedTuple):
    """How painted faces fare."""

    loss: Float[Numbers, "*batch"]  # 1 for a typical unpainted pair, 0 at the threshold
    rate: Float[Numbers, "*batch"]  # the share of the models that still match
    margins: Float[Numbers, "*batch models"]  # each model's, before `focus`


def paint_samples(objective: Objective, samples: Samples) -> Images:
    """Each pattern on its face."""

    def paint(params: Params, index: Int[Array, ""]) -> Float[Array, "112 112 3"]:
        faces = objective.crops, objective.masks, objective.surfaces
        crop, mask, surface = jax.tree.map(lambda leaf: leaf[index % len(leaf)], faces)
        pattern = partial(objective.render, params)
        if surface is None:
            return paint_face(pattern, crop, mask, objective.opacity)
        key = jax.random.fold_in(jax.random.wrap_key_data(objective.key, impl="threefry2x32"), index)
        return photograph(key, pattern, crop, mask, surface, objective.opacity)

    return jax.vmap(paint)(*samples)


@dataclass(frozen=True)
class MarginGradient:
    """One model's margin for each image, and its gradient with respect to the image."""

    network: Network

    def __call__(self, weights: Weights, items: tuple[Images, Anchors]) -> tuple[Float[Array, " n"], Images]:
        images, anchors = items

        def total(images: Images) -> tuple[Scalar, Float[Array, " n"]]:
            vectors = self.network(weights, images)
            cosines = (vectors * anchors.embedding).sum(axis=1) / jnp.linalg.norm(vectors, axis=1)
            margins = (cosines - anchors.threshold) / anchors.headroom
            return margins.sum(), margins

        gradient, margins = jax.grad(total, has_aux=True)(images)
        return margins, gradient


def backpropagate(
    objective: Objective, items: tuple[Samples, Sequence[tuple[Float[Array, " n"], Images]]]
) -> tuple[Scores, Params]:
    """Each sample's scores, and the gradient of its loss, from every model's `MarginGradient`."""
    samples, by_model = items
    numbers, margins = trainable(samples.params), jnp.stack([margins for margins, _ in by_model], axis=1)

    def loss(margins: Float[Array, " models"], numbers: Params, params: Params) -> Scalar:
        return objective.loss(focused(margins, objective.focus), with_trainable(params, numbers))

    def paint(numbers: Params) -> Images:
        return paint_samples(objective, samples._replace(params=with_trainable(samples.params, numbers)))

    losses, (to_margins, direct) = jax.vmap(jax.value_and_grad(loss, (0, 1)))(
        margins, numbers, samples.params
    )
    to_images = sum(to_margins[:, n, None, None, None] * each for n, (_, each) in enumerate(by_model))
    # Without the barrier, XLA adds up the models again inside each kernel that reads the sum.
    (through_paint,) = jax.vjp(paint, numbers)[1](jax.lax.optimization_barrier(to_images))

    matches = ~(jnp.isfinite(margins) & (margins < 0))
    # A loss that skips a model, as a maximum does, must not hide that model's NaN.
    losses = jnp.where(jnp.isfinite(margins).all(axis=1), losses, jnp.nan)
    scores = Scores(losses, matches.mean(axis=1, dtype=float), margins)
    return scores, jax.tree.map(jnp.add, through_paint, direct)
