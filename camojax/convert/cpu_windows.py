"""Sliding windows for the CPU, as shifted adds and matrix products.

XLA's own CPU kernels are up to fifty times slower for grouped convolutions, and for the gradient of a
convolution that has a stride or few input channels.
"""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Maps: TypeAlias = Float[Array, "batch *space channels"]
Sizes: TypeAlias = tuple[int, ...]  # one for each spatial axis
Padding: TypeAlias = tuple[tuple[int, int], ...]  # (before, after) for each spatial axis


def pad(x: Maps, padding: Iterable[tuple[int, int]], value: float = 0) -> Maps:
    """Negative padding crops."""
    return lax.pad(x, jnp.asarray(value, x.dtype), [(0, 0, 0), *((*pair, 0) for pair in padding), (0, 0, 0)])


def places(window: Sequence[int]) -> Iterator[Sizes]:
    return itertools.product(*map(range, window))


def shifts(x: Maps, window: Sequence[int], strides: Sequence[int]) -> Iterator[Maps]:
    """For each place in the window, what it sees as the window slides over `x`."""
    for place in places(window):
        stops = (side - size + at + 1 for side, size, at in zip(x.shape[1:-1], window, place, strict=True))
        yield lax.slice(x, (0, *place, 0), (len(x), *stops, x.shape[-1]), (1, *strides, 1))


def tiles(x: Maps, window: Sequence[int]) -> Maps:
    """Moves each of the non-overlapping windows into the channels."""
    counts = [side // size for side, size in zip(x.shape[1:-1], window, strict=True)]
    x = x[:, *(slice(count * size) for count, size in zip(counts, window, strict=True))]
    x = x.reshape(len(x), *itertools.chain(*zip(counts, window, strict=True)), x.shape[-1])
    last = x.ndim - 1
    return x.transpose(0, *range(1, last, 2), *range(2, last, 2), last).reshape(len(x), *counts, -1)


def _untile(x: Maps, window: Sequence[int]) -> Maps:
    counts, rank = x.shape[1:-1], len(window)
    order = itertools.chain(*((1 + axis, 1 + rank + axis) for axis in range(rank)))
    x = x.reshape(len(x), *counts, *window, -1).transpose(0, *order, 2 * rank + 1)
    return x.reshape(len(x), *map(operator.mul, counts, window), -1)


def _tile_kernel(kernel: Float[Array, "*window channels"], strides: Sizes) -> Float[Array, "*steps tile"]:
    """A strided window is a smaller, unstrided one over tiles."""
    spare = [(0, -size % step) for size, step in zip(kernel.shape[:-1], strides, strict=True)]
    return tiles(pad(kernel[None], spare), strides)[0]


def _crop_to_input(spread: Maps, sides: Sizes, padding: Padding) -> Maps:
    sizes = zip(spread.shape[1:-1], sides, padding, strict=True)
    return pad(spread, [(-low, side + low - size) for size, side, (low, _) in sizes])


def product(
    x: Float[Array, "*batch inputs"], matrix: Float[Array, "inputs outputs"]
) -> Float[Array, "*batch outputs"]:
    """Multiplies in the matrix's type, and sums in x's."""
    rows = x.reshape(-1, x.shape[-1]).astype(matrix.dtype)
    return jnp.dot(rows, matrix, preferred_element_type=x.dtype).reshape(*x.shape[:-1], -1)


def laid_out(matrix: Float[Array, "inputs outputs"]) -> Float[Array, "inputs outputs"]:
    """Keeps a transpose out of the product, where it would force float32. XLA lifts it out of loops."""
    return lax.optimization_barrier(matrix) if matrix.dtype == jnp.bfloat16 else matrix


def _scatter(x: Maps, kernel: Float[Array, "*window inputs outputs"]) -> Maps:
    """Each pixel adds its product with the kernel to the window that starts at it."""
    window, outputs = kernel.shape[:-2], kernel.shape[-1]
    products = product(x, laid_out(jnp.moveaxis(kernel, -2, 0).reshape(x.shape[-1], -1)))
    terms = (
        pad(part, [(at, size - 1 - at) for at, size in zip(place, window, strict=True)])
        for index, place in enumerate(places(window))
        for part in [lax.slice_in_dim(products, index * outputs, (index + 1) * outputs, axis=-1)]
    )
    return reduce(lax.add, terms)


@partial(jax.jit, static_argnums=(2, 3))
def conv_by_products(
    x: Maps, kernel: Float[Array, "*window inputs outputs"], strides: Sizes, padding: Padding
) -> Maps:
    """An unstrided convolution through one matrix product, which can use bfloat16."""
    window = kernel.shape[:-2]
    full = _scatter(x, jnp.flip(kernel, range(len(window))))
    return pad(
        full, [(low - size + 1, high - size + 1) for size, (low, high) in zip(window, padding, strict=True)]
    )


@partial(jax.jit, static_argnums=(2, 3, 4))
def conv_input_gradient(
    grad: Maps, kernel: Float[Array, "*window inputs outputs"], sides: Sizes, strides: Sizes, padding: Padding
) -> Maps:
    tiled = jax.vmap(lambda one: _tile_kernel(one, strides), in_axes=-1, out_axes=-2)(kernel)
    return _crop_to_input(_untile(_scatter(grad, tiled), strides), sides, padding)


@partial(jax.jit, static_argnums=(2, 3, 4))
def conv_kernel_gradient(
    grad: Maps, x: Maps, window: Sizes, strides: Sizes, padding: Padding
) -> Float[Array, "*window inputs outputs"]:
    rows = grad.reshape(-1, grad.shape[-1])
    seen = (lax.optimization_barrier(part) for part in shifts(pad(x, padding), window, strides))
    return jnp.stack([part.reshape(len(rows), -1).T @ rows for part in seen]).reshape(
        *window, x.shape[-1], -1
    )


@partial(jax.jit, static_argnums=(2, 3))
def depthwise(x: Maps, kernel: Float[Array, "*window 1 channels"], strides: Sizes, padding: Padding) -> Maps:
    taps = kernel.reshape(-1, kernel.shape[-1]).astype(x.dtype)
    seen = shifts(pad(x, padding), kernel.shape[:-2], strides)
    return reduce(
        lax.add, (part * lax.broadcast(tap, part.shape[:-1]) for part, tap in zip(seen, taps, strict=True))
    )


@partial(jax.jit, static_argnums=(2, 3, 4))
def depthwise_input_gradient(
    grad: Maps, kernel: Float[Array, "*window 1 channels"], sides: Sizes, strides: Sizes, padding: Padding
) -> Maps:
    rank, ones = len(strides), (1,) * len(strides)
    if strides == ones:
        window = kernel.shape[:rank]
        margins = tuple(
            (size - 1 - low, size - 1 - high) for size, (low, high) in zip(window, padding, strict=True)
        )
        return depthwise(grad, jnp.flip(kernel, range(rank)), ones, margins)
    tiled = jnp.flip(_tile_kernel(kernel[..., 0, :], strides), range(rank))
    window = tiled.shape[:rank]
    taps = tiled.reshape(-1, 1, *itertools.chain(*((1, step) for step in strides)), grad.shape[-1]).astype(
        grad.dtype
    )
    seen = shifts(pad(grad, [(size - 1, size - 1) for size in window]), window, ones)
    spread = reduce(
        lax.add,
        (
            jnp.expand_dims(part, range(2, 2 * rank + 1, 2)) * tap
            for part, tap in zip(seen, taps, strict=True)
        ),
    )
    sizes = (math.prod(spread.shape[axis : axis + 2]) for axis in range(1, 2 * rank, 2))
    return _crop_to_input(spread.reshape(len(grad), *sizes, -1), sides, padding)
