"""Channels-last layers, lowered for a fast input gradient. Converted graphs and Flax networks share them.

A kernel's type sets the precision of its products. Sums and activations are always float32.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Maps: TypeAlias = Float[Array, "batch *space channels"]
Padding: TypeAlias = Sequence[tuple[int, int]]  # (before, after) for each spatial axis


def dense(x: Float[Array, "*batch inputs"], kernel: Float[Array, "inputs outputs"]) -> Float[Array, "*batch outputs"]:
    return _matmul(x.reshape(-1, x.shape[-1]), kernel).reshape(*x.shape[:-1], kernel.shape[-1])


@jax.custom_vjp
def _matmul(x: Float[Array, "rows inputs"], kernel: Float[Array, "inputs outputs"]) -> Float[Array, "rows outputs"]:
    return jnp.dot(x.astype(kernel.dtype), kernel, preferred_element_type=x.dtype)


def _matmul_backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    # JAX's own rule would widen the kernel instead of narrowing the gradient.
    x, kernel = saved
    return _matmul(grad, kernel.T), jnp.dot(x.T, grad).astype(kernel.dtype)


_matmul.defvjp(lambda x, kernel: (_matmul(x, kernel), (x, kernel)), _matmul_backward)


def conv(
    x: Maps,
    kernel: Float[Array, "*window inputs_in_group outputs"],
    strides: Sequence[int],
    padding: Padding,
    dilation: Sequence[int] | None = None,
    groups: int = 1,
) -> Maps:
    window, strides, padding = kernel.shape[:-2], tuple(strides), tuple(padding)
    plain = dilation is None or set(dilation) == {1}
    unpadded = not any(map(any, padding))
    if plain and unpadded and groups == 1 and (window == strides or set(window) == {1}):
        patches = _tiles(x, window) if window == strides else next(_shifts(x, window, strides))[1]
        return dense(patches, kernel.reshape(-1, kernel.shape[-1]))

    if on_cpu():
        kernel = kernel.astype(x.dtype)  # XLA's CPU convolution gains nothing from bfloat16
        if plain and groups == x.shape[-1] == kernel.shape[-1]:
            return _depthwise(x, kernel[..., 0, :], strides, padding)
    axes = "HWD"[: len(window)]
    layout = (f"N{axes}C", f"{axes}IO", f"N{axes}C")
    y = lax.conv_general_dilated(x.astype(kernel.dtype), kernel, strides, padding, None, dilation, layout, groups)
    return y.astype(x.dtype)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _tiles(x: Maps, window: Sequence[int]) -> Maps:
    """Moves each of the non-overlapping windows into the channels."""
    counts = [side // size for side, size in zip(x.shape[1:-1], window, strict=True)]
    x = x[:, *(slice(count * size) for count, size in zip(counts, window, strict=True))]
    x = x.reshape(len(x), *itertools.chain(*zip(counts, window, strict=True)), x.shape[-1])
    last = x.ndim - 1
    return x.transpose(0, *range(1, last, 2), *range(2, last, 2), last).reshape(len(x), *counts, -1)


def _shifts(x: Maps, window: Sequence[int], strides: Sequence[int]) -> Iterator[tuple[tuple[int, ...], Maps]]:
    """For each place in the window, what it sees as the window slides over `x`."""
    for offset in itertools.product(*map(range, window)):
        stops = (side - size + at + 1 for side, size, at in zip(x.shape[1:-1], window, offset, strict=True))
        yield offset, lax.slice(x, (0, *offset, 0), (len(x), *stops, x.shape[-1]), (1, *strides, 1))


def _pad(x: Maps, padding: Padding, gaps: Sequence[int] | None = None, value: float = 0) -> Maps:
    sides = ((*pair, gap) for pair, gap in zip(padding, gaps or [0] * len(padding), strict=True))
    return lax.pad(x, jnp.asarray(value, x.dtype), [(0, 0, 0), *sides, (0, 0, 0)])


def _weighted_shifts(x: Maps, taps: Float[Array, "*window channels"], strides: Sequence[int]) -> Maps:
    terms = [seen * lax.broadcast(taps[at], seen.shape[:-1]) for at, seen in _shifts(x, taps.shape[:-1], strides)]
    return sum(terms[1:], terms[0])


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _depthwise(x: Maps, taps: Float[Array, "*window channels"], strides: Sequence[int], padding: Padding) -> Maps:
    """Shifted multiply-adds: XLA's grouped convolution is some fifty times slower on CPU."""
    return _weighted_shifts(_pad(x, padding), taps, strides)


def _depthwise_backward(
    strides: Sequence[int], padding: Padding, saved: tuple[Maps, Array], grad: Maps
) -> tuple[Maps, Array]:
    x, taps = saved
    window = taps.shape[:-1]
    sizes = zip(x.shape[1:-1], grad.shape[1:-1], window, strides, padding, strict=True)
    margins = [(k - 1 - low, side + low - 1 - (out - 1) * step) for side, out, k, step, (low, _) in sizes]
    spread = _pad(grad, margins, [step - 1 for step in strides])
    to_x = _weighted_shifts(spread, jnp.flip(taps, range(len(window))), [1] * len(window))
    (to_taps,) = jax.vjp(lambda taps: _weighted_shifts(_pad(x, padding), taps, strides), taps)[1](grad)
    return to_x, to_taps


_depthwise.defvjp(lambda x, taps, *static: (_depthwise(x, taps, *static), (x, taps)), _depthwise_backward)


def max_pool(
    x: Maps, window: Sequence[int], strides: Sequence[int], padding: Padding, dilation: Sequence[int] | None = None
) -> Maps:
    return _pool(x, -math.inf, lax.max, window, strides, padding, dilation)


def sum_pool(
    x: Maps, window: Sequence[int], strides: Sequence[int], padding: Padding, dilation: Sequence[int] | None = None
) -> Maps:
    return _pool(x, 0.0, lax.add, window, strides, padding, dilation)


def _pool(
    x: Maps,
    start: float,
    combine: Callable[[Array, Array], Array],
    window: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    dilation: Sequence[int] | None,
) -> Maps:
    spacing = dilation and (1, *dilation, 1)
    sides = ((0, 0), *padding, (0, 0))
    return lax.reduce_window(x, start, combine, (1, *window, 1), (1, *strides, 1), sides, None, spacing)


def prelu(x: Float[Array, "*shape"], slope: Float[Array, "..."]) -> Float[Array, "*shape"]:
    return jnp.where(x > 0, x, x * jnp.broadcast_to(slope, x.shape))


def relu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return jax.nn.relu(x)


def clip(x: Float[Array, "*shape"], low: float, high: float) -> Float[Array, "*shape"]:
    return jnp.clip(x, low, high)


def gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return 0.5 * x * (1 + lax.erf(x * math.sqrt(0.5)))


def normalise(x: Float[Array, "*shape"], epsilon: float, axes: Sequence[int] = (-1,)) -> Float[Array, "*shape"]:
    """Layer normalisation, before its scale and offset."""
    centred = x - x.mean(tuple(axes), keepdims=True)
    return centred * lax.rsqrt(jnp.square(centred).mean(tuple(axes), keepdims=True) + epsilon)
