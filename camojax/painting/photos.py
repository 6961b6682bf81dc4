"""The flat painting on a photo of any size, with the pattern drawn at the photo's own sharpness."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from camojax.painting.flat import blend
from camojax.patterns.pattern import Pattern
from camojax.patterns.rendering import colour_at
from camojax.types import CROP

RUN = 2**14  # pixels painted at once: one program serves every size, in little memory


def paint_photo(
    pattern: Pattern,
    photo: UInt8[np.ndarray, "height width 3"],
    mask: UInt8[np.ndarray, "height width"],
    to_crop: Float[np.ndarray, "3 3"],
    opacity: float,
) -> UInt8[np.ndarray, "height width 3"]:
    """`to_crop` takes the photo's pixels to those of the aligned crop, where the pattern is defined."""
    pixels, skin = photo.reshape(-1, 3).copy(), mask.reshape(-1)
    for start in range(0, len(skin), RUN):
        run = slice(start, start + RUN)
        if skin[run].any():
            padded = np.resize(pixels[run], (1, RUN, 3)), np.resize(skin[run], (1, RUN))
            painted = _paint_run(pattern, *padded, start, photo.shape[1], to_crop, opacity)
            pixels[run] = np.asarray(painted)[0, : len(skin[run])]
    return pixels.reshape(photo.shape)


@jax.jit
def _paint_run(
    pattern: Pattern, pixels: Array, skin: Array, start: int, width: int, to_crop: Array, opacity: float
) -> UInt8[Array, "1 run 3"]:
    y, x = jnp.divmod(start + jnp.arange(RUN)[None], width)
    u, v = ((row[0] * x + row[1] * y + row[2] + 0.5) / CROP - 0.5 for row in to_crop[:2])
    pixel = jnp.hypot(to_crop[0, 0], to_crop[0, 1]) / CROP
    return jnp.round(blend(pixels, skin, colour_at(pattern, u, v, pixel), opacity)).astype(jnp.uint8)
