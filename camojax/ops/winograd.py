"""3 x 3 convolutions by Winograd's F(2 x 2, 3 x 3), which takes 16 products in place of 36.

Larger tiles lose too much in bfloat16.
"""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from camojax.ops.cpu_windows import Maps, Padding, cast
from camojax.ops.gathering import pick, run_layer, weighted_sum

# Along one axis, each of a tile's 4 transformed inputs is the sum of 2 pixels with signs,
_PIXELS, _PIXEL_SIGNS = np.array([[0, 1, 2, 1], [2, 2, 1, 3]]), np.array([[1, 1, 1, 1], [-1, 1, -1, -1]])
# and each of its 2 outputs is the sum of 3 neighbouring products with signs.
_PRODUCT_SIGNS = np.array([[1, 1], [1, -1], [1, -1]])
_TAPS = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)


@partial(jax.jit, static_argnums=2)
def conv(x: Maps, kernel: Float[Array, "3 3 inputs outputs"], padding: Padding) -> Maps:
    """Unstrided."""
    taps = jnp.matmul(np.kron(_TAPS, _TAPS), kernel.reshape(9, -1), precision="highest")
    return run_layer(
        partial(_conv, padding=padding), x, taps.astype(kernel.dtype).reshape(16, *kernel.shape[2:])
    )


def _conv(maps: Maps, taps: Float[Array, "16 inputs outputs"], padding: Padding) -> Maps:
    count, height, width, inputs = maps.shape
    (top, bottom), (left, right) = padding
    rows, columns = height + top + bottom - 2, width + left + right - 2
    tiles = (4, 4, count, -(-rows // 2), -(-columns // 2))

    i, j, face, y, x = np.indices(tiles, sparse=True)
    pixels = []
    for a, b in itertools.product(range(2), repeat=2):
        taken, inside = pick(
            [face, 2 * y + _PIXELS[a, i] - top, 2 * x + _PIXELS[b, j] - left], maps.shape[:-1]
        )
        pixels.append((taken, inside * _PIXEL_SIGNS[a, i] * _PIXEL_SIGNS[b, j]))
    transformed = cast(weighted_sum(maps, pixels), taps.dtype).reshape(16, -1, inputs)
    products = jnp.matmul(transformed, taps, preferred_element_type=maps.dtype)

    face, y, x = np.indices((count, rows, columns), sparse=True)
    terms = []
    for a, b in itertools.product(range(3), repeat=2):
        taken, _ = pick([a + y % 2, b + x % 2, face, y // 2, x // 2], tiles)
        terms.append((taken, _PRODUCT_SIGNS[a, y % 2] * _PRODUCT_SIGNS[b, x % 2]))
    return weighted_sum(products, terms).reshape(count, rows, columns, -1)
