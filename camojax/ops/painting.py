"""The painter's linear steps, on pictures that are held as a list of planes.

XLA vectorises and fuses work on whole planes. It does neither well for a short axis of channels, nor for the
pads and sums that automatic differentiation would make of these steps, so their gradients are written out.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier
from jaxtyping import Array, Float

from camojax.ops.platforms import on_cpu
from camojax.types import Field, Numbers

BLUR_RADIUS = 4  # pixels
_SUMMED_AT_ONCE = 28  # a CPU fuses a product into its sum only if the sum has at most 32 terms


@jax.custom_vjp
def mix(weights: Float[Array, "outputs inputs"], planes: list[Field]) -> list[Field]:
    """Returns a weighted sum of the planes for each row of weights."""
    return [sum(weight * plane for weight, plane in zip(row, planes, strict=True)) for row in weights]


def _mix_backward(inputs: tuple[Array, list[Field]], cotangents: list[Field]) -> tuple[Array, list[Field]]:
    weights, planes = inputs
    if not on_cpu():
        # One reduction with many results reads each plane once. Stacked planes would be written to memory.
        terms = [cotangent * plane for cotangent in cotangents for plane in planes]
        zeros, axes = [jnp.zeros((), term.dtype) for term in terms], range(terms[0].ndim)
        sums = jax.lax.reduce(terms, zeros, partial(jax.tree.map, jnp.add), axes)
        return jnp.reshape(jnp.stack(sums), weights.shape), mix(weights.T, cotangents)
    cotangents = in_memory(cotangents)
    left, right = (jnp.stack(each).reshape(len(each), -1) for each in (cotangents, planes))
    if left.shape[1] % _SUMMED_AT_ONCE == 0:
        left, right = (in_memory(x).reshape(len(x), _SUMMED_AT_ONCE, -1) for x in (left, right))
        products = in_memory((left[:, None] * right[None]).sum(axis=2))
    else:
        products = left[:, None] * right[None]
    return products.sum(axis=2), mix(weights.T, cotangents)


mix.defvjp(lambda weights, planes: (mix(weights, planes), (weights, planes)), _mix_backward)


def gaussian_taps(variance: Float[Array, ""]) -> Float[Array, " taps"]:
    """Returns the weights of a Gaussian blur along one axis."""
    return jax.nn.softmax(-0.5 * np.arange(-BLUR_RADIUS, BLUR_RADIUS + 1) ** 2 / variance)


@jax.custom_vjp
def blur(plane: Field, taps: Float[Array, " taps"]) -> Field:
    """Convolves both axes with symmetric taps, which get no gradient. Beyond the edges the plane is zero."""
    padded = in_memory(jnp.pad(optimization_barrier(plane), BLUR_RADIUS))
    for axis, side in enumerate(plane.shape):
        shifted = (jax.lax.slice_in_dim(padded, n, n + side, axis=axis) for n in range(len(taps)))
        total = sum(tap * each.astype(taps.dtype) for tap, each in zip(taps, shifted, strict=True))
        padded = optimization_barrier(jnp.asarray(total, plane.dtype))
    return padded


blur.defvjp(lambda plane, taps: (blur(plane, taps), taps), lambda taps, grad: (blur(grad, taps), None))


def straight_through(value: Numbers, surrogate: Numbers) -> Array:
    """Returns `value`, with the gradient of `surrogate`."""
    return surrogate + jax.lax.stop_gradient(value - surrogate)


def in_memory(arrays: Any) -> Any:
    """Has a CPU store these arrays, where it would work them out again in each kernel that reads them."""
    return optimization_barrier(arrays) if on_cpu() else arrays


def for_storage(plane: Field) -> Field:
    """On an accelerator, rounds a plane to bfloat16, which is about as exact as a photo's 8 bits."""
    return plane if on_cpu() else plane.astype(jnp.bfloat16)
