"""SHA-256 of files, and of arrays with their settings."""

import hashlib
from pathlib import Path

import numpy as np


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_values(*values: object) -> str:
    """Hashes arrays by shape, type and content, and anything else by its repr."""
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            digest.update(repr((value.shape, value.dtype.name)).encode())
            digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        else:
            digest.update(repr(value).encode() + b"\0")
    return digest.hexdigest()
