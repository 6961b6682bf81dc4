"""A small network that estimates how a painted face would have been aligned without its paint.

Detectors and the face mesh take strokes for brows and eyes. This network learnt from painted faces.
"""

from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from safetensors.numpy import load_file

from camojax.faces.alignment import (
    MIRRORED_LANDMARKS,
    TEMPLATE,
    Photo,
    Transform,
    fit_transform,
    move_points,
    view,
    warp,
)
from camojax.files.locations import CHECKPOINTS
from camojax.types import CROP, Numbers, Weights

WEIGHTS = CHECKPOINTS / "aligner" / "weights.safetensors"
SIDE = 64  # pixels of the network's input
INPUT = view(-16, -12, SIDE / 144)  # from a crop to that input, which also shows the head's outline
# The window, stride and width of each convolution. One with a stride of 1 is added to its input.
LAYERS = ((4, 4, 40), (3, 2, 64), (3, 1, 64), (3, 2, 96))
HIDDEN = 96
PASSES = 3
MIRROR = np.array([[-1, 0, CROP - 1], [0, 1, 0], [0, 0, 1]], float)
_OFFSETS = TEMPLATE - TEMPLATE.mean(axis=0)
# How the template moves for each output: across, down, by a change of size and by a turn.
_MOVES = np.array([[[8, 0]] * 5, [[0, 8]] * 5, 0.2 * _OFFSETS, 0.2 * _OFFSETS[:, ::-1] * [-1, 1]])


class Estimate(NamedTuple):
    """An alignment, and how far off the network expects it to be."""

    transform: Transform
    error: float  # the mean distance of the five landmarks, in crop pixels


def predict_landmarks(
    weights: Weights, pictures: Float[Numbers, "n 64 64 3"]
) -> tuple[Float[Array, "n 5 2"], Float[Array, " n"]]:
    """Returns the bare face's landmarks in the frame of each picture's crop, and their expected error."""
    centred = pictures - pictures.mean((1, 2, 3), keepdims=True)
    x = centred / (centred.std((1, 2, 3), keepdims=True) + 8)
    for number, (_, stride, _) in enumerate(LAYERS):
        y = jax.lax.conv_general_dilated(
            x,
            weights[f"{number}.kernel"],
            (stride, stride),
            "SAME",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
        y = jax.nn.relu(y + weights[f"{number}.bias"])
        x = y if stride > 1 else x + y
    x = jax.nn.relu(x.reshape(len(x), -1) @ weights["hidden.kernel"] + weights["hidden.bias"])
    outputs = x @ weights["head.kernel"] + weights["head.bias"]
    return jnp.tensordot(outputs[:, :4], _MOVES, 1) + TEMPLATE[None], 4 * jnp.exp(outputs[:, 4])


def align_painted(photo: Photo, start: Transform) -> Estimate:
    """Refines a rough alignment a few times, each by the mean over the picture and its mirror image."""
    transform = start
    for _ in range(PASSES):
        pictures = np.array([warp(photo, INPUT @ each @ transform, SIDE) for each in (np.eye(3), MIRROR)])
        (seen, mirrored), errors = jax.device_get(_predict(_load_weights(), pictures))
        transform = fit_transform((seen + move_points(mirrored, MIRROR)[MIRRORED_LANDMARKS]) / 2) @ transform
    return Estimate(transform, float(errors.mean()))


@jax.jit
def _predict(weights: Weights, pictures: UInt8[Array, "2 64 64 3"]) -> tuple[Array, Array]:
    return predict_landmarks(weights, pictures.astype(jnp.float32))


@cache
def _load_weights() -> Weights:
    return jax.device_put({name: each.astype(np.float32) for name, each in load_file(WEIGHTS).items()})
