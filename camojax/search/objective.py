"""A sweep's loss: paint each face, take each model's margin, and combine the margins.

`ensemble_loss` joins the three stages into one function. The sweep compiles them apart, so that a model is
compiled once for every space, painter and ensemble.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped, UInt32

from camojax.painting.camera import photograph
from camojax.painting.flat import paint_face
from camojax.patterns.pictures import REACH, grid
from camojax.patterns.space import Render, Space
from camojax.recognisers.recogniser import Network
from camojax.search.algorithm import LossFn
from camojax.search.losses import MarginLoss, focused
from camojax.types import CROP, Field, Numbers, Params, Rgba, Scalar, Weights

type Images = Float[Numbers, "n 112 112 3"]

TEXTURE_SIDE = round(2 * REACH * CROP)  # so a texel is as large as a pixel of the crop


class Samples(NamedTuple):
    """Faces to paint, each with its own errors of hand and camera."""

    crops: Shaped[Numbers, "*n 112 112 3"]
    masks: Shaped[Numbers, "*n 112 112"]
    surfaces: Any  # the camera painter's arrays for each face, or None for flat paint
    keys: UInt32[Numbers, "*n 2"]  # the bits of the random key that draws the errors
    opacities: Float[Numbers, "*n"]


class Anchors(NamedTuple):
    """What one model compares each painted face with."""

    embeddings: Float[Numbers, "n features"]
    threshold: Scalar
    headroom: Scalar  # from the threshold up to the typical unpainted pair


class Rendered(NamedTuple):
    """A pattern, with whatever of its rendering is the same on every face."""

    params: Params
    texture: Float[Numbers, "*batch side side 4"] | None


class Scores(NamedTuple):
    """How painted faces fare."""

    loss: Float[Numbers, "*batch"]  # 1 for a typical unpainted pair, and 0 at the threshold
    rate: Float[Numbers, "*batch"]  # the share of the models that still match


@dataclass(frozen=True)
class Objective:
    """The functions and settings of a loss. Equal objectives share their compiled programs."""

    render: Callable[..., Rgba]  # the space's
    textured: bool  # whether a pattern is rendered once to a texture, which every face then samples
    loss: MarginLoss
    focus: float  # 0 weighs all faces alike, and more favours the faces and models that still match
    margin_offset: float
    mirrored: bool  # whether half of the texture is rendered, and the other half copied from it

    @staticmethod
    def of(space: Space, loss: MarginLoss, focus: float) -> "Objective":
        """Returns the objective for the patterns of a space."""
        return Objective(
            space.render, not space.is_cheap, loss, focus, space.margin_offset, space.is_mirrored
        )

    def prepare(self, params: Params) -> Rendered:
        """Does the part of painting that all faces share."""
        if not self.textured:
            return Rendered(params, None)
        u, v = (jnp.asarray(w[:, self.mirrored * TEXTURE_SIDE // 2 :]) for w in grid(TEXTURE_SIDE, REACH))
        texture = self.render(params, u, v, 1 / CROP)
        return Rendered(params, jnp.hstack([texture[:, ::-1], texture]) if self.mirrored else texture)

    def paint(self, rendered: Rendered, sample: Samples) -> Float[Array, "112 112 3"]:
        """Paints one pattern on one face."""
        params, texture = rendered
        pattern: Render = partial(self.render, params) if texture is None else partial(_look_up, texture)
        if sample.surfaces is None:
            return paint_face(pattern, sample.crops, sample.masks, sample.opacities)
        key = jax.random.wrap_key_data(sample.keys, impl="threefry2x32")
        return photograph(key, pattern, sample.crops, sample.masks, sample.surfaces, sample.opacities)

    def score(self, params: Params, margins: Float[Array, " models"]) -> Scores:
        """Combines the models' margins on one painted face. A margin that is not finite is a match."""
        loss = self.loss(focused(margins + self.margin_offset, self.focus), params)
        finite = jnp.isfinite(margins)
        # A loss that skips a model, as a maximum does, must not hide that model's NaN.
        return Scores(jnp.where(finite.all(), loss, jnp.nan), (~finite | (margins >= 0)).mean(dtype=float))


def margins_of(network: Network, weights: Weights, images: Images, anchors: Anchors) -> Float[Array, " n"]:
    """Returns one model's margin for each image: 1 for a typical unpainted pair, and 0 at the threshold."""
    vectors = network(weights, images)
    cosines = (vectors * anchors.embeddings).sum(axis=1) / jnp.linalg.norm(vectors, axis=1)
    return (cosines - anchors.threshold) / anchors.headroom


def ensemble_loss(objective: Objective, networks: Sequence[Network]) -> LossFn:
    """Returns a loss function for `step`, which also gives the share of faces and models that still match."""

    def loss(params: Params, batch: tuple[Samples, Sequence[Anchors]], weights: Weights) -> Scores:
        samples, anchors = batch
        images = jax.vmap(partial(objective.paint, objective.prepare(params)))(samples)
        margins = [margins_of(n, w, images, a) for n, w, a in zip(networks, weights, anchors, strict=True)]
        scores = jax.vmap(partial(objective.score, params))(jnp.stack(margins, axis=1))
        return jax.tree.map(jnp.mean, scores)

    return loss


def _look_up(texture: Float[Array, "side side 4"], u: Field, v: Field, edge: Any) -> Rgba:
    """Takes the nearest texel. Interpolating would make edges softer than the painter means them to be."""
    x, y = (jnp.clip((w + REACH) * CROP, 0, TEXTURE_SIDE - 1).astype(int) for w in (u, v))
    return texture.reshape(-1, 4).at[y * TEXTURE_SIDE + x].get(mode="promise_in_bounds")
