"""3 x 3 convolutions by Winograd's F(2 x 2, 3 x 3), with 16 products for each 36 (Lavin and Gray, 2016).

Both transforms are weighted sums of gathered pixels. XLA's CPU backend makes each one vectorised loop,
where it would run pads, stacks and strided slices apart. Larger tiles lose too much in bfloat16.
"""

import itertools
import operator
from collections.abc import Iterable
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from camojax.convert.cpu_windows import Maps, Padding, apart, laid_out

# Along one axis, each of a tile's 4 transformed inputs is the sum of 2 pixels with signs,
_PIXELS, _PIXEL_SIGNS = np.array([[0, 1, 2, 1], [2, 2, 1, 3]]), np.array([[1, 1, 1, 1], [-1, 1, -1, -1]])
# and each of its 2 outputs is the sum of 3 neighbouring products with signs.
_PRODUCT_SIGNS = np.array([[1, 1], [1, -1], [1, -1]])
_TAPS = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)


@partial(jax.jit, static_argnums=2)
def conv(x: Maps, kernel: Float[Array, "3 3 inputs outputs"], padding: Padding) -> Maps:
    """Unstrided. A mapped axis joins the batch: as an axis of the gathers it would cost transposes."""
    taps = jnp.matmul(np.kron(_TAPS, _TAPS), kernel.reshape(9, -1), precision="highest")
    taps = laid_out(taps.astype(kernel.dtype).reshape(16, *kernel.shape[2:]))
    convolve = jax.custom_batching.custom_vmap(partial(apart, partial(_conv, padding=padding)))

    @convolve.def_vmap
    def _(size: int, mapped: list[bool], x: Array, taps: Array) -> tuple[Array, bool]:
        if mapped[1]:
            return jax.vmap(partial(_conv, padding=padding), (0 if mapped[0] else None, 0))(x, taps), True
        y = convolve(x.reshape(-1, *x.shape[2:]), taps)
        return y.reshape(size, -1, *y.shape[1:]), True

    return convolve(x, taps)


def _conv(x: Maps, taps: Float[Array, "16 inputs outputs"], padding: Padding) -> Maps:
    count, height, width, inputs = x.shape
    (top, bottom), (left, right) = padding
    rows, columns = height + top + bottom - 2, width + left + right - 2
    down, across = -(-rows // 2), -(-columns // 2)

    i, j, face, tile_y, tile_x = np.ogrid[:4, :4, :count, :down, :across]
    pixels = []
    for a, b in itertools.product(range(2), repeat=2):
        y, x_ = 2 * tile_y + _PIXELS[a, i] - top, 2 * tile_x + _PIXELS[b, j] - left
        inside = (y >= 0) & (y < height) & (x_ >= 0) & (x_ < width)
        place = (face * height + y.clip(0, height - 1)) * width + x_.clip(0, width - 1)
        pixels.append((place, inside * _PIXEL_SIGNS[a, i] * _PIXEL_SIGNS[b, j]))
    tiles = _weighted_sum(x, pixels).astype(taps.dtype).reshape(16, -1, inputs)
    products = jnp.matmul(tiles, taps, preferred_element_type=x.dtype)

    face, y, x_ = np.ogrid[:count, :rows, :columns]
    tile = (face * down + y // 2) * across + x_ // 2
    terms = (
        (
            ((a + y % 2) * 4 + b + x_ % 2) * tiles.shape[1] + tile,
            _PRODUCT_SIGNS[a, y % 2] * _PRODUCT_SIGNS[b, x_ % 2],
        )
        for a, b in itertools.product(range(3), repeat=2)
    )
    return _weighted_sum(products, terms).reshape(count, rows, columns, -1)


def _weighted_sum(
    values: Float[Array, "*places channels"], terms: Iterable[tuple[Int[np.ndarray, "*sums"], np.ndarray]]
) -> Float[Array, "sums channels"]:
    rows = values.reshape(-1, values.shape[-1])
    return reduce(
        operator.add,
        (
            rows.at[places.reshape(-1)].get(mode="promise_in_bounds", wrap_negative_indices=False)
            * np.broadcast_to(weights, places.shape).astype(rows.dtype).reshape(-1, 1)
            for places, weights in terms
        ),
    )
