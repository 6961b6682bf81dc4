"""Reads a photo as upright sRGB. HDR photos (PQ and HLG) are converted, or they would look dull."""

import io
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
import pillow_heif
from jaxtyping import Float
from PIL import Image, ImageCms, ImageFile, ImageOps, UnidentifiedImageError

from camojax.errors import InputError
from camojax.faces.alignment import Photo

MAX_PIXELS = 210_000_000  # phones go up to 200 million
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM")  # and HEIF, which Pillow lacks
# Pillow reads none of these, or only the small preview inside. They are listed so that none is missed.
UNREADABLE_SUFFIXES = tuple(".jxl .dng .cr2 .cr3 .nef .nrw .arw .raf .orf .rw2 .pef .srw".split())  # noqa: SIM905
_JPEG_ENDINGS = (b"\xff\xd9", b"\xaa" * 256 + b"\xff\xd9")  # the end marker alone, and after padding

PQ, HLG = 16, 18  # transfer functions, as H.273 numbers them
WHITE_NITS = 203  # diffuse white (BT.2408). Brighter highlights are clipped

# Linear light to sRGB's primaries, by H.273's number: from BT.2020, and from Display P3.
_TO_SRGB = {
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    12: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],
}


class UnusablePhoto(InputError):
    """Raised for a photo that cannot be used. A run over many skips it, and lists its `reason`."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"Cannot use {path}: {reason}.")
        self.reason = reason


def read_photo(path: Path, least_side: int | None = None) -> Photo:
    """Reads a picture file's pixels, turned as its EXIF tag says. Raises `UnusablePhoto`.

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
    """Returns the width and height from the header alone, or None if that cannot be read."""
    try:
        with path.open("rb") as file:
            return _open(file).size
    except Exception:
        return None


def _open(file: IO[bytes]) -> ImageFile.ImageFile:
    """Opens a picture. `Image.open` would need its size limit raised and HEIF registered process-wide."""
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
    """Decodes a JPEG that lacks only its end marker. Padding changes the pixels of one that lacks more."""
    if not data.startswith(b"\xff\xd8"):
        return None
    plain, padded = (_decode(io.BytesIO(data + end), least_side) for end in _JPEG_ENDINGS)
    is_filled_in = (plain[[0, 0, -1, -1], [0, -1, 0, -1]] == 128).all(axis=1).any()  # libjpeg's grey
    return plain if np.array_equal(plain, padded) and not is_filled_in else None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)
    return image if image.mode == "RGB" else image.convert("RGB")


def colour_encoding(image: Image.Image, file: IO[bytes]) -> tuple[int, int]:
    """Returns the primaries and the transfer function of an HDR picture, as H.273 numbers them, or zeros."""
    profile, tags = image.info.get("icc_profile") or b"", []
    # Pillow reports neither PNG's tag nor AVIF's, and pillow-heif hides HEIF's behind an ICC profile.
    file.seek(0)
    start = file.read(2**18)
    if nclx := image.info.get("nclx_profile"):
        tags.append(bytes([nclx["color_primaries"], nclx["transfer_characteristics"]]))
    elif image.format == "PNG":
        tags.append(start.partition(b"\0\0\0\4cICP")[2][:2])
    elif image.format in ("HEIF", "AVIF") and not (profile and b"tmap" in start.partition(b"mdat")[0]):
        # The first box is the main picture's, unless that has only a profile and a gain map comes with it.
        tags.append(start.partition(b"colrnclx")[2][1:4:2])
    tags.append(profile.partition(b"cicp\0\0\0\0")[2][:2] or _tag_from_name(profile))
    return next(((tag[0], tag[1]) for tag in tags if len(tag) == 2 and tag[1] in (PQ, HLG)), (0, 0))


def _tag_from_name(profile: bytes) -> bytes:
    """Reads HDR from an ICC profile's name, such as `BT.2100 PQ`. Before version 4.4 there was no tag."""
    try:
        words = set(re.split(r"[\W_]", ImageCms.getProfileDescription(io.BytesIO(profile)).upper()))
    except ImageCms.PyCMSError:
        return b""
    transfer = PQ if words & {"PQ", "2084", "ST2084"} else HLG if "HLG" in words else 0
    return bytes([12 if "P3" in words else 1 if words & {"709", "SRGB"} else 9, transfer])


def to_srgb(photo: Photo, primaries: int, transfer: int) -> Photo:
    """Converts a PQ or HLG photo. Any other is returned as it is."""
    if transfer not in (PQ, HLG):
        return photo
    levels = np.linspace(0, 1, 256)
    curve, white = (_pq_nits, WHITE_NITS) if transfer == PQ else (_hlg_light, _hlg_light(np.array(0.75)))
    light = curve(levels) / white
    matrix, result = np.array(_TO_SRGB.get(primaries, np.eye(3))).T, np.empty_like(photo)
    for row, pixels in enumerate(photo):  # whole, a large photo would take gigabytes as floats
        linear = (light[pixels] @ matrix).clip(0, 1)
        encoded = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
        result[row] = 255 * encoded + 0.5
    return result


def _pq_nits(signal: Float[np.ndarray, "*n"]) -> Float[np.ndarray, "*n"]:
    power = signal ** (32 / 2523)
    return 10_000 * (np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)) ** (8192 / 1305)


def _hlg_light(signal: Float[np.ndarray, "*n"]) -> Float[np.ndarray, "*n"]:
    """Converts an HLG signal to scene light, up to 1. Diffuse white is at a signal of 0.75."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, bright)
