"""Matrix products, and the CPU's convolutions as gathered pixels times a matrix.

XLA's own CPU convolutions cannot use bfloat16, and with a stride their gradient is up to fifty times slower.
XLA compiles a weighted sum of gathered rows to one loop, but runs pads, stacks and strided slices apart.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, DTypeLike, Float, Int

from camojax.ops.platforms import on_cpu
from camojax.ops.windows import Maps, Window, unfused

Term = tuple[Int[np.ndarray, "*sums"], np.ndarray]  # which row each sum takes, and its weight

# Along one axis, each of a Winograd tile's 4 transformed inputs is the sum of 2 pixels with signs,
_PIXELS, _PIXEL_SIGNS = np.array([[0, 1, 2, 1], [2, 2, 1, 3]]), np.array([[1, 1, 1, 1], [-1, 1, -1, -1]])
# and each of its 2 outputs is the sum of 3 neighbouring products with signs.
_PRODUCT_SIGNS = np.array([[1, 1], [1, -1], [1, -1]])
_TAPS = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)


def cast(x: Float[Array, "*shape"], dtype: DTypeLike) -> Float[Array, "*shape"]:
    """Casts with no gradient. It rounds to bfloat16 by hand, since XLA's rounding halves a CPU's speed."""
    if not (on_cpu() and x.dtype == jnp.float32 and dtype == jnp.bfloat16):
        return x.astype(dtype)
    # Half of the last place is added as a float, since a carry in the bits could turn NaN into zero.
    power = lax.bitcast_convert_type(x.view(jnp.uint32) & jnp.uint32(0xFF800000), jnp.float32)
    return ((x + power * 2**-8).view(jnp.uint32) >> 16).astype(jnp.uint16).view(dtype)


def product(
    x: Float[Array, "*batch inputs"], matrix: Float[Array, "inputs outputs"]
) -> Float[Array, "*batch outputs"]:
    """A matrix product that multiplies in the matrix's type and sums in the type of `x`."""
    rows = cast(x.reshape(-1, x.shape[-1]), matrix.dtype)
    return jnp.dot(rows, matrix, preferred_element_type=x.dtype).reshape(*x.shape[:-1], -1)


def laid_out(matrix: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Keeps a transpose out of the product, where it would force float32. XLA lifts it out of loops."""
    if matrix.dtype != jnp.bfloat16:
        return matrix
    return lax.optimization_barrier(matrix.reshape(-1)).reshape(matrix.shape)  # flat, it has one layout


def weighted_sum(
    values: Float[Array, "*rows channels"], terms: Iterable[Term]
) -> Float[Array, "sums channels"]:
    rows = values.reshape(-1, values.shape[-1])
    weighted = (
        rows.at[taken.reshape(-1)].get(mode="promise_in_bounds", wrap_negative_indices=False)
        * np.broadcast_to(weights, taken.shape).astype(rows.dtype).reshape(-1, 1)
        for taken, weights in terms
    )
    return reduce(operator.add, weighted)


def pick(coordinates: Sequence[np.ndarray], shape: Sequence[int]) -> Term:
    """Selects the rows at these coordinates, with a weight of 0 for any that lie outside."""
    inside = reduce(operator.and_, ((at >= 0) & (at < n) for at, n in zip(coordinates, shape, strict=True)))
    return np.ravel_multi_index(tuple(coordinates), tuple(shape), mode="clip").astype(np.int32), inside


def run_layer(layer: Callable[[Maps, Array], Maps], x: Maps, matrix: Array) -> Maps:
    """Runs a layer unfused. `vmap`'s axis joins the batch, since in the gathers it would cost transposes."""
    run = jax.custom_batching.custom_vmap(partial(unfused, layer))

    @run.def_vmap
    def _(size: int, mapped: list[bool], x: Array, matrix: Array) -> tuple[Array, bool]:
        if mapped[1]:
            return jax.vmap(layer, (0 if mapped[0] else None, 0))(x, matrix), True
        y = run(x.reshape(-1, *x.shape[2:]), matrix)
        return y.reshape(size, -1, *y.shape[1:]), True

    return run(x, laid_out(matrix))


def suits_winograd(kernel: Array, window: Window) -> bool:
    return (window.size, window.strides) == ((3, 3), (1, 1)) and min(kernel.shape[-2:]) >= 32


@partial(jax.jit, static_argnums=2)
def conv(x: Maps, kernel: Float[Array, "*window inputs outputs"], window: Window) -> Maps:
    if suits_winograd(kernel, window):
        taps = jnp.matmul(np.kron(_TAPS, _TAPS), kernel.reshape(9, -1), precision="highest")
        taps = taps.astype(kernel.dtype).reshape(16, *kernel.shape[2:])
        return run_layer(partial(_conv, window=window), x, taps)
    rank = len(window.size)

    def layer(x: Maps, matrix: Array) -> Maps:
        face, *axes = np.indices((len(x), *window.counts, *window.size), sparse=True)
        seen = [axes[n] * window.strides[n] + axes[rank + n] - window.padding[n][0] for n in range(rank)]
        patches = weighted_sum(x, [pick([face, *seen], x.shape[:-1])])
        return product(patches.reshape(len(x), *window.counts, -1), matrix)

    return run_layer(layer, x, kernel.reshape(-1, kernel.shape[-1]))


@partial(jax.jit, static_argnums=2)
def conv_input_gradient(grad: Maps, kernel: Float[Array, "*window inputs outputs"], window: Window) -> Maps:
    """Each input pixel adds up its shares of the windows that hold it."""

    def layer(grad: Maps, matrix: Array) -> Maps:
        shares = product(grad, matrix).reshape(*grad.shape[:-1], *window.size, -1)
        face, *axes = np.indices((len(grad), *window.sides), sparse=True)
        terms = []
        for backs in np.ndindex(*(-(-size // step) for _, size, step, _ in zip(*window, strict=True))):
            along = list(zip(axes, backs, window.strides, window.padding, strict=True))
            holders = [(at + low) // step - back for at, back, step, (low, _) in along]
            taps = [(at + low) % step + back * step for at, back, step, (low, _) in along]
            terms.append(pick([face, *holders, *taps], shares.shape[:-1]))
        return weighted_sum(shares, terms).reshape(len(grad), *window.sides, -1)

    return run_layer(layer, grad, jnp.moveaxis(kernel, -1, 0).reshape(kernel.shape[-1], -1))


def _conv(maps: Maps, taps: Float[Array, "16 inputs outputs"], window: Window) -> Maps:
    """Convolves by Winograd's F(2 x 2, 3 x 3), in 16 products and not 36. Larger tiles spoil bfloat16."""
    (rows, columns), ((top, _), (left, _)) = window.counts, window.padding
    tiles = (4, 4, len(maps), -(-rows // 2), -(-columns // 2))
    i, j, face, y, x = np.indices(tiles, sparse=True)
    pixels = []
    for a, b in np.ndindex(2, 2):
        place = [face, 2 * y + _PIXELS[a, i] - top, 2 * x + _PIXELS[b, j] - left]
        taken, inside = pick(place, maps.shape[:-1])
        pixels.append((taken, inside * _PIXEL_SIGNS[a, i] * _PIXEL_SIGNS[b, j]))
    transformed = cast(weighted_sum(maps, pixels), taps.dtype).reshape(16, -1, maps.shape[-1])
    products = jnp.matmul(transformed, taps, preferred_element_type=maps.dtype)

    face, y, x = np.indices((len(maps), rows, columns), sparse=True)
    terms = []
    for a, b in np.ndindex(3, 3):
        taken, _ = pick([a + y % 2, b + x % 2, face, y // 2, x // 2], tiles)
        terms.append((taken, _PRODUCT_SIGNS[a, y % 2] * _PRODUCT_SIGNS[b, x % 2]))
    return weighted_sum(products, terms).reshape(len(maps), rows, columns, -1)
