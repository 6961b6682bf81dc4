"""Sliding windows for the CPU, as shifted adds.

XLA's own CPU kernels are up to fifty times slower for grouped convolutions.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, DTypeLike, Float

from camojax.ops.platforms import on_cpu

Maps: TypeAlias = Float[Array, "batch *_space _channels"]  # layers keep only the batch
Sizes: TypeAlias = tuple[int, ...]  # one for each spatial axis
Padding: TypeAlias = tuple[tuple[int, int], ...]  # (before, after) for each spatial axis


def pad(x: Maps, padding: Iterable[tuple[int, int]], value: float = 0.0) -> Maps:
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


def _tile_kernel(kernel: Float[Array, "*window channels"], strides: Sizes) -> Float[Array, "*steps tile"]:
    """A strided window is a smaller, unstrided one over tiles."""
    spare = [(0, -size % step) for size, step in zip(kernel.shape[:-1], strides, strict=True)]
    return tiles(pad(kernel[None], spare), strides)[0]


def _crop_to_input(spread: Maps, sides: Sizes, padding: Padding) -> Maps:
    sizes = zip(spread.shape[1:-1], sides, padding, strict=True)
    return pad(spread, [(-low, side + low - size) for size, side, (low, _) in sizes])


def cast(x: Float[Array, "*shape"], dtype: DTypeLike) -> Float[Array, "*shape"]:
    """`astype` without a gradient. XLA's own rounding to bfloat16 halves the speed of a CPU's loop."""
    if not (on_cpu() and x.dtype == jnp.float32 and dtype == jnp.bfloat16):
        return x.astype(dtype)
    # Half of the last place is added as a float, since a carry in the bits could turn NaN into zero.
    power = lax.bitcast_convert_type(x.view(jnp.uint32) & jnp.uint32(0xFF800000), jnp.float32)
    return ((x + power * 2**-8).view(jnp.uint32) >> 16).astype(jnp.uint16).view(dtype)


def product(
    x: Float[Array, "*batch inputs"], matrix: Float[Array, "inputs outputs"]
) -> Float[Array, "*batch outputs"]:
    """Multiplies in the matrix's type, and sums in x's."""
    rows = cast(x.reshape(-1, x.shape[-1]), matrix.dtype)
    return jnp.dot(rows, matrix, preferred_element_type=x.dtype).reshape(*x.shape[:-1], -1)


def laid_out(matrix: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Keeps a transpose out of the product, where it would force float32. XLA lifts it out of loops."""
    if matrix.dtype != jnp.bfloat16:
        return matrix
    return lax.optimization_barrier(matrix.reshape(-1)).reshape(matrix.shape)  # flat, it has one layout


def apart(function: Callable[..., Array], *operands: Array) -> Array:
    """Calls it with no fusion in or out. XLA would compute an operand again for each read of it.

    On a CPU it fuses across its own barrier, but not into a branch that it cannot tell is taken.
    """
    function = jax.jit(function)
    result = function.eval_shape(*operands)
    never_taken = lambda *_: jnp.zeros(result.shape, result.dtype)  # noqa: E731
    return lax.cond(lax.optimization_barrier(True), function, never_taken, *operands)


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
    # Taps that only ever see padding are dropped: a wide window over a small map has many.
    idle = [
        (max(size - side - high, 0), max(size - side - low, 0))
        for size, side, (low, high) in zip(kernel.shape, x.shape[1:-1], padding, strict=False)
    ]
    idle = [
        (min(first, low), min(last, high)) for (first, last), (low, high) in zip(idle, padding, strict=True)
    ]
    kernel = pad(kernel[None, ..., 0, :], [(-first, -last) for first, last in idle])[0]
    kept = [(low - first, high - last) for (first, last), (low, high) in zip(idle, padding, strict=True)]

    def add_taps(padded: Maps, taps: Float[Array, "*window channels"]) -> Maps:
        seen = zip(shifts(padded, taps.shape[:-1], strides), taps.reshape(-1, taps.shape[-1]), strict=True)
        return reduce(lax.add, (part * lax.broadcast(tap, part.shape[:-1]) for part, tap in seen))

    return apart(add_taps, pad(x, kept), kernel.astype(x.dtype))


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
    return _spread(operator.mul, [grad], kernel[..., 0, :].astype(grad.dtype), sides, strides, padding)


def _spread(
    term: Callable[..., Array],
    outputs: Sequence[Maps],
    taps: Float[Array, "*window channels"],
    sides: Sizes,
    strides: Sizes,
    padding: Padding,
) -> Maps:
    """For each input pixel, the sum of `term(*outputs, tap)` over the windows that hold it."""
    rank, ones = len(strides), (1,) * len(strides)
    tiled = jnp.flip(_tile_kernel(taps, strides), range(rank))
    window = tiled.shape[:rank]
    taps = tiled.reshape(-1, 1, *itertools.chain(*((1, step) for step in strides)), taps.shape[-1])
    seen = (shifts(pad(maps, [(size - 1, size - 1) for size in window]), window, ones) for maps in outputs)
    spread = reduce(
        lax.add,
        (
            term(*(jnp.expand_dims(part, range(2, 2 * rank + 1, 2)) for part in parts), tap)
            for tap, *parts in zip(taps, *seen, strict=True)
        ),
    )
    sizes = (math.prod(spread.shape[axis : axis + 2]) for axis in range(1, 2 * rank, 2))
    return _crop_to_input(spread.reshape(len(spread), *sizes, -1), sides, padding)


@partial(jax.jit, static_argnums=(1, 2, 3))
def max_pool(x: Maps, window: Sizes, strides: Sizes, padding: Padding) -> tuple[Maps, Maps]:
    """The maxima, and the place in its window that each came from, counted from 1."""
    seen = shifts(pad(x, padding, -math.inf), window, strides)
    highest = next(seen)
    winners = jnp.ones_like(highest)
    for place, part in enumerate(seen, 2):
        highest, winners = jnp.maximum(highest, part), jnp.where(highest < part, place, winners)
    return highest, winners


@partial(jax.jit, static_argnums=(2, 3, 4, 5))
def max_pool_gradient(
    grad: Maps, winners: Maps, sides: Sizes, window: Sizes, strides: Sizes, padding: Padding
) -> Maps:
    numbers = jnp.arange(1, math.prod(window) + 1, dtype=grad.dtype).reshape(*window, 1)
    return _spread(
        lambda g, won, place: g * (won == place), [grad, winners], numbers, sides, strides, padding
    )
