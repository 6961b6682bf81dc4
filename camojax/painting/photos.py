"""The flat painting on a photo of any size, with the pattern drawn at the photo's own sharpness."""

import itertools

import jax
import numpy as np
from jaxtyping import Float, UInt8

from camojax.painting.flat import blend
from camojax.patterns.overlay import Overlay
from camojax.types import CROP

TILE = 256  # pixels a side: one compiled program serves every size of photo, in little memory


def paint_photo(
    overlay: Overlay,
    photo: UInt8[np.ndarray, "height width 3"],
    mask: UInt8[np.ndarray, "height width"],
    to_crop: Float[np.ndarray, "3 3"],
) -> UInt8[np.ndarray, "height width 3"]:
    """Paints a whole photo. `to_crop` maps its pixels to those of the aligned crop."""
    height, width = mask.shape
    padding = [(0, -height % TILE), (0, -width % TILE)]
    photo, mask = np.pad(photo, [*padding, (0, 0)]), np.pad(mask, padding)
    y, x = np.indices((TILE, TILE))
    for top, left in itertools.product(range(0, height, TILE), range(0, width, TILE)):
        if mask[tile := np.s_[top : top + TILE, left : left + TILE]].any():
            u, v = (
                np.float32((a * (left + x) + b * (top + y) + c + 0.5) / CROP - 0.5) for a, b, c in to_crop[:2]
            )
            rgba = overlay.render(u, v, float(np.hypot(*to_crop[0, :2])) / CROP)
            painted = jax.jit(blend)(photo[tile], mask[tile], rgba[..., :3], overlay.opacity * rgba[..., 3])
            photo[tile] = np.asarray(painted).round().clip(0, 255)
    return photo[:height, :width]
