"""Keeps compiled programs on disk, and the traces that they are found by.

JAX's own cache needs a trace to look a program up, and tracing a network takes longer than loading it.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from camojax.devices import full_precision
from camojax.files.hashing import hash_file, hash_values
from camojax.files.writing import write_bytes
from camojax.ops.platforms import on_cpu

_folders: list[Path | None] = [None]  # the last is in use
_DIGEST = 64  # characters at the head of a trace's file, by which a damaged one is known


@contextmanager
def program_cache(folder: str | Path | None) -> Iterator[None]:
    """Keeps programs in a folder, or nowhere, and restores JAX's settings afterwards."""
    path = None if folder is None else str(folder)
    ours = {"jax_compilation_cache_dir": path, "jax_persistent_cache_min_compile_time_secs": 0.05}
    usual = {name: jax.config.values[name] for name in ours}
    _folders.append(None if folder is None else Path(folder))
    try:
        _configure(ours)
        yield
    finally:
        _folders.pop()
        _configure(usual)


def disable_program_cache() -> None:
    """Turns the cache off for the rest of this process."""
    _configure({"jax_enable_compilation_cache": False})


def _configure(settings: Mapping[str, object]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


def shapes_of(tree: Any) -> Any:
    """A pytree with only the shape and type of each array."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, jax.dtypes.canonicalize_dtype(x.dtype)), tree)


def traced_once(function: Callable[..., Any], name: str | None, *arguments: Any) -> Callable[..., Any]:
    """The function for arguments of these shapes. Within `program_cache`, its trace comes from disk.

    Args:
        function: Hashable and pure. It returns arrays, in tuples and lists.
        name: Tells it from every other function of this camojax. With None, nothing is kept.
        arguments: Pytrees of arrays, or of their shapes.
    """
    if name is None or _folders[-1] is None or not jax.config.values["jax_enable_compilation_cache"]:
        return function
    shapes, tree = jax.tree.flatten(shapes_of(arguments))
    return load_trace(function, name, tree, tuple(shapes))


@functools.lru_cache(64)  # the same object again, so that it is not compiled again
def load_trace(function: Callable[..., Any], name: str, tree: Any, shapes: tuple) -> Callable[..., Any]:
    """Reads a trace from the folder in use, after writing it if need be."""
    platform = jax.export.default_export_platform()
    path = Path(
        _folders[-1] or "", f"trace-{hash_values(name, tree, shapes, platform, on_cpu(), _version())}"
    )
    saved = path.read_bytes() if path.exists() else b""
    if saved[:_DIGEST] != hash_values(data := saved[_DIGEST:]).encode():
        flat = jax.jit(lambda *leaves: function(*tree.unflatten(leaves)))
        with full_precision(platform):
            data = bytes(jax.export.export(flat)(*shapes).serialize())
        write_bytes(path, hash_values(data).encode() + data)
    exported = jax.export.deserialize(bytearray(data))
    return lambda *arguments: exported.call(*jax.tree.leaves(arguments))


@functools.cache
def _version() -> str:
    """Changes with JAX, and with any of our source files."""
    return hash_values(jax.__version__, *map(hash_file, sorted(Path(__file__).parent.rglob("*.py"))))
