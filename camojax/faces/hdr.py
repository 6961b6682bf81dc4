"""HDR photos (BT.2100's PQ and HLG) as sRGB. Read as they are stored, they look dull and flat."""

import io
import re
from typing import IO

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageCms

from camojax.faces.alignment import Photo

PQ, HLG = 16, 18  # transfer functions, as H.273 numbers them
WHITE_NITS = 203  # diffuse white (BT.2408). Brighter highlights are clipped

# Linear light to sRGB's primaries, by H.273's number: from BT.2020, and from Display P3.
_TO_SRGB = {
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    12: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],
}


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
    """ICC profiles before version 4.4 show HDR only by a name such as `Rec. ITU-R BT.2100 PQ`."""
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
    light = (
        _pq_nits(levels) / WHITE_NITS if transfer == PQ else _hlg_light(levels) / _hlg_light(np.array(0.75))
    )
    matrix, result = np.array(_TO_SRGB.get(primaries, np.eye(3))).T, np.empty_like(photo)
    for row, pixels in enumerate(photo):  # whole, a large photo would take gigabytes as floats
        linear = (light[pixels] @ matrix).clip(0, 1)
        result[row] = (
            255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055) + 0.5
        )
    return result


def _pq_nits(signal: Float[np.ndarray, "*n"]) -> Float[np.ndarray, "*n"]:
    power = signal ** (32 / 2523)
    return 10_000 * (np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)) ** (8192 / 1305)


def _hlg_light(signal: Float[np.ndarray, "*n"]) -> Float[np.ndarray, "*n"]:
    """Scene light, up to 1. Diffuse white is at a signal of 0.75."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, bright)
