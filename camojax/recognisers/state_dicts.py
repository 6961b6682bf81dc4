"""Reads safetensors and PyTorch files as arrays by name. Nothing in a file is ever run."""

import importlib.util
import pickle
import re
import shutil
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import safetensors.numpy

from camojax.console import note
from camojax.errors import InputError
from camojax.files.hashing import hash_file
from camojax.files.locations import cache_folder
from camojax.files.trees import load_tree, save_tree
from camojax.recognisers.old_checkpoints import ForeignObject, read_old_checkpoint

TORCH_SUFFIXES = (".pth", ".pt", ".ckpt", ".tar", ".bin")
_PREFERRED_ENTRIES = ("state_dict_backbone", "state_dict")  # where a file holds the network more than once
_COMPILED = "_orig_mod."  # torch.compile puts it in the keys of any module that it wraps
_OBJECTS = (
    "holds Python objects, and loading them could run code. If you trust it, load it yourself and save the "
    "network's state_dict() alone."
)


class StateDict(NamedTuple):
    """One network's weights, and what stood before each of their keys in the file."""

    arrays: dict[str, np.ndarray]
    prefix: str


def require_reader(path: Path, sha256: str | None = None) -> None:
    """Refuses a PyTorch file that nothing could read. Given its hash, the file need not be there yet."""
    if path.suffix.lower() not in TORCH_SUFFIXES or importlib.util.find_spec("torch"):
        return
    if not _converted(sha256 or hash_file(path)).is_dir():
        raise InputError(f"Reading {path.name} takes PyTorch, once: pip install torch.")


@contextmanager
def state_dict(path: Path, landmark: str) -> Generator[StateDict]:
    """Finds a network in a checkpoint, however a trainer nested it, prefixed its keys or added to it.

    Args:
        path: The checkpoint. A PyTorch file's arrays are cached if the `with` block accepts them.
        landmark: The key by which the network is found. None of its other keys may end with it.
    """
    if path.suffix.lower() not in TORCH_SUFFIXES:
        yield _find_network(path, _read_safetensors(path), landmark)
        return
    sha256 = hash_file(path)
    cached = _converted(sha256)
    try:
        found, fresh = _find_network(path, load_tree(cached), landmark), False
    except InputError:
        require_reader(path, sha256)
        found, fresh = _read_torch(path, landmark), True
    yield found
    if fresh:
        shutil.rmtree(cached, ignore_errors=True)
        save_tree(cached, {found.prefix + key: array for key, array in found.arrays.items()})


def _converted(sha256: str) -> Path:
    return cache_folder("weights") / sha256


def _read_safetensors(path: Path) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise InputError(f"{path} cannot be read as safetensors ({error}): fetch or save it again.") from None


class _Inert:
    """Stands in for each class and function that a checkpoint names, so that none is imported or called."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def _stand_in(name: str) -> tuple[type, str]:
    # PyTorch's reader puts items only into real dictionaries.
    is_dictionary = name.lower().endswith(("dict", "cfgnode"))
    return type("StandIn", (_Inert,), {"__new__": lambda *_: OrderedDict()} if is_dictionary else {}), name


def _read_torch(path: Path, landmark: str) -> StateDict:
    try:
        entries, names = _read_zipped(path) if zipfile.is_zipfile(path) else (read_old_checkpoint(path), [])
    except Exception as error:  # a damaged pickle can raise anything
        is_refusal = isinstance(error, pickle.UnpicklingError) and re.search("GLOBAL|StandIn", str(error))
        if is_refusal or isinstance(error, ForeignObject):
            raise InputError(f"{path} {_OBJECTS}") from None
        raise InputError(
            f"{path} cannot be read as a PyTorch state dict: it may be cut short, TorchScript, or a saved "
            "web page. Fetch it again."
        ) from None
    if names and not any(any(map(_holds_floats, dict.values(table))) for _, table in _tables(entries)):
        raise InputError(f"{path} {_OBJECTS}")
    tensors, prefix = _find_network(path, entries, landmark)
    arrays = {
        key: value.astype(np.float32) if isinstance(value, np.ndarray) else value.detach().float().numpy()
        for key, value in dict[str, Any](tensors).items()
        if _holds_floats(value)
    }
    return StateDict(arrays, prefix)


def _read_zipped(path: Path) -> tuple[object, list[str]]:
    """Returns what was saved, and the names of the classes and functions that were left out of it."""
    import torch  # slow to import, and optional

    # Trainers save their settings, callbacks and NumPy numbers beside the weights.
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stand_ins: list[Any] = [_stand_in(name) for name in names]
    with warnings.catch_warnings(action="ignore"), torch.serialization.safe_globals(stand_ins):
        return torch.load(path, map_location="cpu", weights_only=True), names


def _holds_floats(value: Any) -> bool:
    import torch

    if isinstance(value, np.ndarray):
        return bool(jnp.issubdtype(value.dtype, np.floating) and value.size)
    return bool(torch.is_tensor(value) and value.is_floating_point() and value.numel())


def _tables(entries: object) -> Iterator[tuple[str, dict]]:
    """Each dictionary among nested dictionaries, lists and tuples, once, with the name of its entry."""
    queue, seen = [("", entries)], set()
    for name, entry in queue:
        if isinstance(entry, dict | list | tuple) and id(entry) not in seen:
            seen.add(id(entry))
            if isinstance(entry, dict):
                yield name, entry
            items = dict.items(entry) if isinstance(entry, dict) else enumerate(entry)
            queue += [(str(key), value) for key, value in items if isinstance(key, str | int)]


def _find_network(path: Path, entries: object, landmark: str) -> StateDict:
    copies = []
    for name, table in _tables(entries):
        table = {
            key.replace(_COMPILED, ""): value for key, value in dict.items(table) if isinstance(key, str)
        }
        for prefix in (key.removesuffix(landmark) for key in table if f".{key}".endswith(f".{landmark}")):
            if hasattr(table[prefix + landmark], "shape"):
                copies.append((f"{name} {prefix}".strip(), prefix, table))
    if not copies:
        raise InputError(
            f"{path} is not a checkpoint of that network: it lacks the weight {landmark}. "
            "Check the name and the file."
        )
    places = " and ".join(repr(place) for place, _, _ in copies[:4])
    # A moving average of the weights is taken only where there is nothing else.
    plain = [copy for copy in copies if "ema" not in copy[0].lower()] or copies
    (place, prefix, table), *others = [c for c in plain if c[0].startswith(_PREFERRED_ENTRIES)] or plain
    if others:
        raise InputError(f"{path} holds the network more than once, under {places}: save one of them alone.")
    if len(copies) > 1:
        note(f"{path} holds the network under {places}: taking {place!r}.")
    arrays = {key.removeprefix(prefix): x for key, x in table.items() if key.startswith(prefix)}
    return StateDict(arrays, prefix)
