"""One photo as upright sRGB."""

import io
import struct
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
import pillow_heif
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from camojax.errors import InputError
from camojax.faces.alignment import Photo
from camojax.faces.hdr import colour_encoding, to_srgb

MAX_PIXELS = 210_000_000  # phones go up to 200 million
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM")  # and HEIF, which Pillow lacks
# Pillow reads none of these, or only the small preview inside. They are listed so that none is missed.
UNREADABLE_SUFFIXES = tuple(".jxl .dng .cr2 .cr3 .nef .nrw .arw .raf .orf .rw2 .pef .srw".split())  # noqa: SIM905
_END_OF_JPEG = b"\xff\xd9"


class UnusablePhoto(InputError):
    """A photo that a run over many skips, and lists with its `reason`."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"Cannot use {path}: {reason}.")
        self.reason = reason


def read_photo(path: Path, least_side: int | None = None) -> Photo:
    """The pixels of a picture file, turned as its EXIF tag says. Raises `UnusablePhoto`.

    Args:
        path: The file. Among the formats that are read, its content decides, and not its suffix.
        least_side: Shrinks a large photo by a whole factor, to a longer side of at least this.
    """
    if path.suffix.lower() in UNREADABLE_SUFFIXES:
        raise UnusablePhoto(path, "raw and JPEG XL files are not read, so export it as a JPEG or PNG file")
    try:
        with path.open("rb") as file:
            try:
                return _decode(file, least_side)
            except OSError:
                if (whole := _decode_unended_jpeg(path.read_bytes(), least_side)) is None:
                    raise
                return whole
    except Image.DecompressionBombError:
        limit = f"{MAX_PIXELS // 10**6} megapixels (178 for TIFF and WebP)"  # Pillow checks those itself
        raise UnusablePhoto(path, f"it is larger than {limit}") from None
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
        with path.open("rb") as file:
            return _open(file).size
    except Exception:
        return None


def _open(file: IO[bytes]) -> ImageFile.ImageFile:
    """`Image.open` would need Pillow's size limit raised and HEIF registered, for the whole process."""
    Image.init()
    start = file.read(16)
    openers = [Image.OPEN[name] for name in FORMATS]
    for opener, accepts in [(pillow_heif.HeifImageFile, _is_heif), *openers]:
        if accepts and accepts(start) is True:
            file.seek(0)
            with suppress(SyntaxError, IndexError, TypeError, struct.error):
                image = opener(file, "")
                if image.width * image.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                return image
    raise UnidentifiedImageError


def _is_heif(start: bytes) -> bool:
    return start[4:8] == b"ftyp" and start[8:12] not in (b"avif", b"avis") and pillow_heif.is_supported(start)


def _decode(file: IO[bytes], least_side: int | None) -> Photo:
    stored = _open(file)
    encoding = colour_encoding(stored, file)
    if least_side and (factor := max(stored.size) // least_side) > 1:
        stored.draft(None, (max(stored.width // factor, 1), max(stored.height // factor, 1)))
    stored.load()
    with suppress(Exception):  # odd EXIF data; Pillow turns the pixels before it fails to rewrite the tags
        ImageOps.exif_transpose(stored, in_place=True)
    image = _to_rgb(stored)
    if least_side and (factor := max(image.size) // least_side) > 1:
        image = image.reduce(factor)
    return to_srgb(np.asarray(image), *encoding)


def _decode_unended_jpeg(data: bytes, least_side: int | None) -> Photo | None:
    """A JPEG that lacks only its end marker. If pixels were missing too, what follows would change them."""
    if not data.startswith(b"\xff\xd8"):
        return None
    plain, padded = (
        _decode(io.BytesIO(data + pad + _END_OF_JPEG), least_side) for pad in (b"", b"\xaa" * 256)
    )
    is_filled_in = (plain[[0, 0, -1, -1], [0, -1, 0, -1]] == 128).all(axis=1).any()  # libjpeg's grey
    return plain if np.array_equal(plain, padded) and not is_filled_in else None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)
    return image if image.mode == "RGB" else image.convert("RGB")
