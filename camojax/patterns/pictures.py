"""Patterns as RGBA pictures over the mean frontal face."""

import base64
import io

import cv2
import numpy as np
from jaxtyping import UInt8
from PIL import Image

from camojax.files.writing import png_bytes
from camojax.types import CROP, Field, Rgba

REACH = 0.625  # crop widths on each side of the centre: a chin ends below the crop
SIDE = 560  # four pixels to each of the crop's


def grid(side: int = CROP, reach: float = 0.5) -> tuple[Field, Field]:
    """Returns u and v at the pixels of a square picture, which by default is the aligned crop."""
    centres = (((np.arange(side) + 0.5) * 2 / side - 1) * reach).astype(np.float32)
    u, v = np.meshgrid(centres, centres)
    return u, v


def to_bytes(rgba: Rgba) -> UInt8[np.ndarray, "*points 4"]:
    """Rounds a rendered pattern to whole levels, with cover as alpha."""
    return np.nan_to_num(rgba * np.array([1, 1, 1, 255], np.float32)).round().clip(0, 255).astype(np.uint8)


def sample_picture(picture: UInt8[np.ndarray, "side side 4"], u: Field, v: Field, edge: float) -> Rgba:
    """Renders a picture that covers `REACH`, blurred until its edges ramp over `edge`."""
    pixel = 2 * REACH / len(picture)
    # Premultiplied, or the colour under bare skin would bleed into edges.
    planes: np.ndarray = cv2.cvtColor(picture, cv2.COLOR_RGBA2mRGBA).astype(np.float32)
    reach = np.arange(-int(edge / pixel) - 1, int(edge / pixel) + 2)
    box = np.clip(edge / pixel / 2 - np.abs(reach), 0, 1) + 1e-6 * (reach == 0)
    planes = cv2.sepFilter2D(planes, -1, box / box.sum(), box / box.sum(), borderType=cv2.BORDER_REPLICATE)
    x, y = (((np.reshape(w, (-1, np.shape(w)[-1])) + REACH) / pixel - 0.5).astype(np.float32) for w in (u, v))
    planes = cv2.remap(planes, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    cover = planes[..., 3:] / 255
    return np.concatenate([planes[..., :3] / np.maximum(cover, 1e-6), cover], -1).reshape(*np.shape(u), 4)


def encode_picture(picture: UInt8[np.ndarray, "side side *channels"]) -> str:
    """Encodes a picture as a PNG file in base64, for JSON."""
    return base64.b64encode(png_bytes(picture)).decode()


def decode_picture(text: str, mode: str = "RGBA") -> UInt8[np.ndarray, "side side *channels"]:
    """Reads what `encode_picture` wrote. Raises ValueError for anything else."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as image:
            if image.width == image.height <= 4 * SIDE:
                return np.asarray(image.convert(mode))
    except (OSError, SyntaxError, Image.DecompressionBombError):
        pass
    raise ValueError(f"its picture must be a square PNG file of up to {4 * SIDE} pixels a side, in base64")
