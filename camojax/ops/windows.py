"""Depthwise convolutions and max pools as sums and maxima of shifted copies of their input.

XLA's own CPU kernels are up to fifty times slower for grouped convolutions. On an accelerator, XLA fuses
shifted copies with the activations on both sides, which it cannot do with cuDNN's kernels.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

type Maps = Float[Array, "batch *_space _channels"]  # layers keep only the batch
type Sizes = tuple[int, ...]  # one for each spatial axis
type Padding = Sequence[tuple[int, int]]  # (before, after) for each spatial axis


class Window(NamedTuple):
    """How a window slides over maps. Each field has an entry for each spatial axis."""

    sides: Sizes  # of the maps, before they are padded
    size: Sizes
    strides: Sizes
    padding: Padding

    @staticmethod
    def over(x: Maps, size: Sequence[int], strides: Sequence[int], padding: Padding) -> "Window":
        """A window for these maps, in a form that can be a static argument of `jit`."""
        return Window(x.shape[1:-1], tuple(size), tuple(strides), tuple((low, high) for low, high in padding))

    @property
    def counts(self) -> list[int]:
        """The sides of the output."""
        axes = zip(*self, strict=True)
        return [(side + low + high - size) // step + 1 for side, size, step, (low, high) in axes]

    def transposed(self) -> "Window":
        """The window that carries a gradient back through this one, if its strides are 1."""
        axes = zip(self.size, self.padding, strict=True)
        margins = tuple((size - 1 - low, size - 1 - high) for size, (low, high) in axes)
        return self._replace(sides=tuple(self.counts), padding=margins)


def pad(x: Maps, padding: Padding, value: float = 0.0) -> Maps:
    """Pads the spatial axes. Negative padding crops them."""
    return lax.pad(x, jnp.asarray(value, x.dtype), [(0, 0, 0), *((*pair, 0) for pair in padding), (0, 0, 0)])


def shifts(x: Maps, window: Sequence[int], strides: Sequence[int]) -> Iterator[Maps]:
    """Yields, for each place in the window, the pixels that it covers as the window slides over `x`."""
    for place in np.ndindex(*window):
        stops = (side - size + at + 1 for side, size, at in zip(x.shape[1:-1], window, place, strict=True))
        yield lax.slice(x, (0, *place, 0), (len(x), *stops, x.shape[-1]), (1, *strides, 1))


def tiles(x: Maps, window: Sequence[int]) -> Maps:
    """Moves each of the non-overlapping windows into the channels."""
    counts = [side // size for side, size in zip(x.shape[1:-1], window, strict=True)]
    x = x[:, *(slice(count * size) for count, size in zip(counts, window, strict=True))]
    x = x.reshape(len(x), *itertools.chain(*zip(counts, window, strict=True)), x.shape[-1])
    last = x.ndim - 1
    return x.transpose(0, *range(1, last, 2), *range(2, last, 2), last).reshape(len(x), *counts, -1)


def unfused(function: Callable[..., Array], *operands: Array) -> Array:
    """Calls a function so that XLA fuses nothing into it, and so computes each operand only once.

    On a CPU, XLA fuses across its own barrier, but not into a branch that it cannot tell is taken.
    """
    function = jax.jit(function)
    result = function.eval_shape(*operands)
    never_taken = lambda *_: jnp.zeros(result.shape, result.dtype)  # noqa: E731
    return lax.cond(lax.optimization_barrier(True), function, never_taken, *operands)


@partial(jax.jit, static_argnums=2)
def conv_kernel_gradient(grad: Maps, x: Maps, window: Window) -> Float[Array, "*window inputs outputs"]:
    rows = grad.reshape(-1, grad.shape[-1])
    seen = map(lax.optimization_barrier, shifts(pad(x, window.padding), window.size, window.strides))
    taps = jnp.stack([part.reshape(len(rows), -1).T @ rows for part in seen])
    return taps.reshape(*window.size, x.shape[-1], -1)


def add_taps(padded: Maps, taps: Float[Array, "*window channels"], strides: Sizes) -> Maps:
    """A depthwise convolution of maps that are already padded. It sums in at least float32."""
    dtype = jnp.promote_types(padded.dtype, jnp.float32)
    rows = taps.reshape(-1, taps.shape[-1]).astype(dtype)
    seen = zip(shifts(padded, taps.shape[:-1], strides), rows, strict=True)
    terms = (part.astype(dtype) * lax.broadcast(tap, part.shape[:-1]) for part, tap in seen)
    return reduce(lax.add, terms).astype(padded.dtype)


def add_taps_gradient(grad: Maps, taps: Float[Array, "*window channels"], window: Window) -> Maps:
    """The input gradient of a depthwise convolution, in the form that an accelerator fuses best."""
    spacing = [
        (size - 1 - low, side + low - (count - 1) * step - 1, step - 1)
        for side, size, step, (low, _), count in zip(*window, window.counts, strict=True)
    ]
    spread = lax.pad(grad, jnp.zeros((), grad.dtype), [(0, 0, 0), *spacing, (0, 0, 0)])
    return add_taps(spread, jnp.flip(taps, range(len(spacing))), (1,) * len(spacing))


@partial(jax.jit, static_argnums=2)
def depthwise(x: Maps, taps: Float[Array, "*window channels"], window: Window) -> Maps:
    """A depthwise convolution for a CPU. It drops the taps that only ever cover padding."""
    cuts = [
        (-min(max(size - side - high, 0), low), -min(max(size - side - low, 0), high))
        for side, size, _, (low, high) in zip(*window, strict=True)
    ]
    taps, kept = pad(taps[None], cuts)[0], np.add(window.padding, cuts).tolist()
    return unfused(partial(add_taps, strides=window.strides), pad(x, kept), taps.astype(x.dtype))


@partial(jax.jit, static_argnums=2)
def depthwise_input_gradient(grad: Maps, taps: Float[Array, "*window channels"], window: Window) -> Maps:
    if set(window.strides) == {1}:
        return depthwise(grad, jnp.flip(taps, range(len(window.size))), window.transposed())
    return _spread(operator.mul, [grad], taps.astype(grad.dtype), window)


def _spread(
    term: Callable[..., Array], outputs: list[Maps], taps: Float[Array, "*window channels"], window: Window
) -> Maps:
    """Gives each input pixel the sum of `term(*outputs, tap)` over the windows that hold it."""
    strides, rank = window.strides, len(window.strides)
    # A strided window is a smaller, unstrided one over tiles.
    spare = [(0, -size % step) for size, step in zip(window.size, strides, strict=True)]
    tiled = jnp.flip(tiles(pad(taps[None], spare), strides)[0], range(rank))
    reach = tiled.shape[:rank]
    taps = tiled.reshape(-1, 1, *itertools.chain(*((1, step) for step in strides)), taps.shape[-1])
    seen = (shifts(pad(maps, [(size - 1,) * 2 for size in reach]), reach, (1,) * rank) for maps in outputs)
    terms = (
        term(*(jnp.expand_dims(part, range(2, 2 * rank + 1, 2)) for part in parts), tap)
        for tap, *parts in zip(taps, *seen, strict=True)
    )
    spread = reduce(lax.add, terms)
    sizes = [math.prod(spread.shape[axis : axis + 2]) for axis in range(1, 2 * rank, 2)]
    crop = [(-low, side + low - size) for side, _, _, (low, _), size in zip(*window, sizes, strict=True)]
    return pad(spread.reshape(len(spread), *sizes, -1), crop)


@partial(jax.jit, static_argnums=1)
def _maxima(x: Maps, window: Window) -> tuple[Maps, Maps]:
    """Returns the maxima, and the place in its window that each came from, counted from 1."""
    seen = shifts(pad(x, window.padding, -math.inf), window.size, window.strides)
    highest = next(seen)
    winners = jnp.ones_like(highest)
    for place, part in enumerate(seen, 2):
        highest, winners = jnp.maximum(highest, part), jnp.where(highest < part, place, winners)
    return highest, winners


@partial(jax.jit, static_argnums=0)
def _max_pool_backward(window: Window, winners: Maps, grad: Maps) -> tuple[Maps]:
    numbers = jnp.arange(1, math.prod(window.size) + 1, dtype=grad.dtype).reshape(*window.size, 1)
    return (_spread(lambda g, won, place: g * (won == place), [grad, winners], numbers, window),)


max_pool = jax.custom_vjp(lambda x, window: _maxima(x, window)[0], nondiff_argnums=(1,))
max_pool.defvjp(_maxima, _max_pool_backward)
