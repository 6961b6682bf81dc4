"""One photo as upright RGB."""

import warnings
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from camojax.errors import InputError
from camojax.faces.alignment import Photo

MAX_PIXELS = 210_000_000  # phones go up to 200 million
FORMATS = ("JPEG", "PNG", "HEIF", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM")

pillow_heif.register_heif_opener()
# Pillow warns above this size, and refuses twice as much from the header alone.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnusablePhoto(InputError):
    """A photo that a run over many skips, and lists with its `reason`."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"Cannot use {path}: {reason}.")
        self.reason = reason


def read_photo(path: Path, least_side: int | None = None) -> Photo:
    """With `least_side`, a large photo is shrunk by a whole factor, to a longer side of at least that."""
    try:
        with Image.open(path, formats=FORMATS) as file:
            if least_side and (factor := max(file.size) // least_side) > 1:
                file.draft(None, (max(file.width // factor, 1), max(file.height // factor, 1)))
            ImageOps.exif_transpose(file, in_place=True)
            image = _to_rgb(file)
            if least_side and (factor := max(image.size) // least_side) > 1:
                image = image.reduce(factor)
            return np.asarray(image)
    except Image.DecompressionBombError:
        raise UnusablePhoto(path, f"it is larger than {MAX_PIXELS // 10**6} megapixels") from None
    except UnidentifiedImageError:
        reason = "it is not a picture, or is cut off" if path.stat().st_size else "the file is empty"
        raise UnusablePhoto(path, reason) from None
    except MemoryError:
        raise
    except Exception as error:  # decoders raise many types
        reason = getattr(error, "strerror", None) or "the file is cut off or damaged"
        raise UnusablePhoto(path, reason.lower()) from None


def photo_size(path: Path) -> tuple[int, int] | None:
    """Width and height from the header alone, or None if that cannot be read."""
    try:
        with Image.open(path, formats=FORMATS) as file:
            return file.size
    except Exception:
        return None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)
    return image if image.mode == "RGB" else image.convert("RGB")
