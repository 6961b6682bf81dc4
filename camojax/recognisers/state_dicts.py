"""Reads safetensors and PyTorch files as arrays by name. Nothing in a file is ever run."""

import importlib.util
import pickle
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.numpy

from camojax.errors import InputError
from camojax.files.hashing import hash_file
from camojax.files.locations import cache_folder
from camojax.files.trees import load_tree, save_tree

TORCH_SUFFIXES = (".pt", ".pth")
WRAPPERS = ("state_dict_backbone", "state_dict")  # where training scripts keep the network among other things
PREFIXES = ("module.", "model.")  # left on every key by the module that held the network


def require_reader(path: Path, sha256: str | None = None) -> None:
    """Refuses a PyTorch file that nothing could read. Given its hash, the file need not be there yet."""
    if path.suffix.lower() not in TORCH_SUFFIXES or importlib.util.find_spec("torch"):
        return
    if not _converted(sha256 or hash_file(path)).is_dir():
        raise InputError(f"Reading {path.name} takes PyTorch, once: pip install torch.")


@contextmanager
def state_dict(path: Path) -> Iterator[dict[str, np.ndarray]]:
    """A PyTorch file's arrays go into the cache if the block, which checks them, succeeds."""
    if path.suffix.lower() not in TORCH_SUFFIXES:
        yield _without_prefixes(_read_safetensors(path))
        return
    sha256 = hash_file(path)
    cached = _converted(sha256)
    try:
        arrays, fresh = load_tree(cached), False
    except InputError:
        shutil.rmtree(cached, ignore_errors=True)
        require_reader(path, sha256)
        arrays, fresh = _read_torch(path), True
    yield _without_prefixes(arrays)
    if fresh:
        save_tree(cached, arrays)


def _converted(sha256: str) -> Path:
    return cache_folder("weights") / sha256


def _read_safetensors(path: Path) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise InputError(f"{path} cannot be read as safetensors ({error}): fetch or save it again.") from None


def _read_torch(path: Path) -> dict[str, np.ndarray]:
    import torch  # slow to import, and optional

    try:
        with warnings.catch_warnings(action="ignore"):
            entries = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise anything
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise InputError(
                f"{path} holds Python objects, and loading them could run code. If you trust it, load it "
                "yourself and save the network's state_dict() alone."
            ) from None
        raise InputError(
            f"{path} cannot be read as a PyTorch state dict: it may be cut short, TorchScript, or a saved "
            "web page. Fetch it again."
        ) from None
    if not isinstance(entries, Mapping):
        raise InputError(f"{path} holds a {type(entries).__name__}: save the network's state_dict() instead.")
    entries = next((entries[key] for key in WRAPPERS if isinstance(entries.get(key), Mapping)), entries)
    return {
        str(key): value.detach().float().numpy()
        for key, value in entries.items()
        if torch.is_tensor(value) and value.is_floating_point() and value.numel()
    }


def _without_prefixes(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    for prefix in PREFIXES:
        if all(key.startswith(prefix) for key in arrays):
            arrays = {key.removeprefix(prefix): array for key, array in arrays.items()}
    return arrays
