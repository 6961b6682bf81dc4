"""Writes files atomically, so that a failure leaves either the whole new file or the old one."""

import dataclasses
import json
import secrets
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jaxtyping import UInt8

from camojax.files.locations import make_private_folder

PARTIAL = ".partial-"  # starts the name of whatever is not yet whole


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Generator[Path]:
    """Yields a temporary path that becomes `path` if the block succeeds.

    Args:
        path: The file to make or replace. Missing folders are made.
        private: For a face or an embedding. Only this user can open the file and the folder that holds it.
    """
    make_private_folder(path.parent) if private else path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{PARTIAL}{secrets.token_hex(8)}{path.suffix}")
    try:
        if private:
            temporary.touch(0o600)
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes, *, private: bool = False) -> None:
    with replacing(path, private=private) as temporary:
        temporary.write_bytes(data)


def write_text(path: Path, text: str, *, private: bool = False) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"), private=private)


def as_json(results: Any) -> dict[str, Any]:
    """Turns a dataclass of results into a dict for JSON, without its own fields that are None."""
    return {key: value for key, value in dataclasses.asdict(results).items() if value is not None}


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def png_bytes(pixels: UInt8[np.ndarray, "height width *channels"]) -> bytes:
    """Encodes a grey, RGB or RGBA picture as PNG. OpenCV takes a third of Pillow's time."""
    order = cv2.COLOR_RGBA2BGRA if pixels.shape[-1] == 4 else cv2.COLOR_RGB2BGR
    stored = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, order)
    return cv2.imencode(".png", stored)[1].tobytes()


def write_png(
    path: Path, pixels: UInt8[np.ndarray, "height width *channels"], *, private: bool = False
) -> None:
    write_bytes(path, png_bytes(pixels), private=private)
