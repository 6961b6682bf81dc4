"""Reads checkpoints in the format before PyTorch 1.6, which PyTorch now opens only by running their code.

Such a file is five pickles and then its storages. The fourth pickle is the saved object, and the fifth lists
the storages' keys. Each storage is a count of numbers, followed by the numbers.
"""

import math
import pickle
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import jax.numpy as jnp
import numpy as np

_MAGIC = 0x1950A86A20F9469CFC6C
_TYPES: dict[str, Any] = {
    "DoubleStorage": np.float64,
    "FloatStorage": np.float32,
    "HalfStorage": np.float16,
    "BFloat16Storage": jnp.bfloat16,
    "LongStorage": np.int64,
    "IntStorage": np.int32,
    "ShortStorage": np.int16,
    "CharStorage": np.int8,
    "ByteStorage": np.uint8,
    "BoolStorage": np.bool_,
}


class ForeignObject(pickle.UnpicklingError):
    """The file names a class or a function that is no part of a state dict."""


class _Unpickler(pickle.Unpickler):
    """Builds only dictionaries, and arrays that are views of storages which have yet to be filled."""

    def __init__(self, file: IO[bytes], storages: dict[str, np.ndarray], most_bytes: int) -> None:
        super().__init__(file, encoding="latin1")
        self._storages, self._bytes_left = storages, most_bytes

    def find_class(self, module: str, name: str) -> Any:
        # Each function is new, because a pickle can set the attributes of whatever it is given.
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *fields: _view(*fields[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda array, *_: array
            case "torch" | "torch.cuda", _ if name in _TYPES:
                return name
        raise ForeignObject(f"{module}.{name}")

    def persistent_load(self, fields: Any) -> np.ndarray:
        _, kind, key, _, count, part = fields
        if key not in self._storages:
            self._bytes_left -= int(count) * np.dtype(_TYPES[kind]).itemsize
            if self._bytes_left < 0:
                raise ValueError("The storages are larger than the file.")
            self._storages[key] = np.zeros(int(count), _TYPES[kind])
        return self._storages[key][part[1] :][: part[2]] if part else self._storages[key]


def _view(storage: np.ndarray, offset: int, shape: Sequence[int], strides: Sequence[int]) -> np.ndarray:
    """NumPy refuses a view that reaches outside its storage."""
    if math.prod(map(int, shape)) > storage.size:
        raise ValueError("A tensor is larger than its storage.")
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, int(offset) * size, [int(n) * size for n in strides])


def read_old_checkpoint(path: Path) -> object:
    """Returns what was saved, with an array for each tensor. A damaged file can raise any exception."""
    storages: dict[str, np.ndarray] = {}
    with path.open("rb") as file:
        pickles = (_Unpickler(file, storages, path.stat().st_size).load() for _ in range(5))
        if next(pickles) != _MAGIC:
            raise ValueError("The file is no checkpoint.")
        _, _, saved, keys = pickles
        if sorted(keys) != sorted(storages):
            raise ValueError("The file does not list its storages.")
        for storage in map(storages.__getitem__, keys):
            count = int.from_bytes(file.read(8), "little")
            if count != storage.size or file.readinto(storage.view(np.uint8).data) != storage.nbytes:
                raise ValueError("A storage is cut short.")
    return saved
