"""Keeps compiled programs on disk, and the traces that they are found by.

JAX's own cache needs a trace to look a program up, and tracing a network takes longer than loading it.
"""

import functools
import importlib.metadata
import secrets
import sys
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from camojax.devices import full_precision
from camojax.files.hashing import hash_file, hash_values
from camojax.files.writing import write_bytes
from camojax.ops.platforms import on_cpu
from camojax.sources import AT_IMPORT, source_times

_LIBRARIES = ("jax", "jaxlib", "flax", "optax")
_PRECISION_SETTINGS = ("jax_default_matmul_precision", "jax_enable_x64")
_folders: list[Path | None] = [None]  # the last is in use
_DIGEST = 64  # characters at the head of a trace's file, by which a damaged one is known


@contextmanager
def program_cache(folder: str | Path | None) -> Generator[None]:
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
    """Specialises a function to arguments of these shapes. Within `program_cache`, its trace is kept on disk.

    Args:
        function: Hashable and pure. It returns arrays, in tuples and lists.
        name: A name that no other function has. With None, the trace is not kept.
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
        _folders[-1] or "", f"trace-{hash_values(name, tree, shapes, platform, on_cpu(), code_key())}"
    )
    saved = path.read_bytes() if path.exists() else b""
    if saved[:_DIGEST] != hash_values(data := saved[_DIGEST:]).encode():
        flat = jax.jit(lambda *leaves: function(*tree.unflatten(leaves)))
        with full_precision(platform):
            data = bytes(jax.export.export(flat)(*shapes).serialize())
        write_bytes(path, hash_values(data).encode() + data)
    exported = jax.export.deserialize(bytearray(data))
    return lambda *arguments: exported.call(*jax.tree.leaves(arguments))


def code_key() -> str:
    """Identifies the code that this process runs, and its precision. Every cached result has it in its key.

    If a source file has changed since camojax was imported, the process may hold old modules, new ones or
    both. The key is then random, so that nothing is read from a cache or written under another's key.
    """
    try:
        sources = _hash_sources()
        if source_times() != AT_IMPORT:
            return secrets.token_hex()
    except FileNotFoundError:
        return secrets.token_hex()
    # The version of a library that is already imported may no longer be the one on disk.
    versions = [
        getattr(sys.modules.get(name), "__version__", None) or importlib.metadata.version(name)
        for name in _LIBRARIES
    ]
    precision = [jax.config.values[name] for name in _PRECISION_SETTINGS]
    return hash_values(sources, versions, jax.default_backend(), precision)


@functools.cache
def _hash_sources() -> str:
    return hash_values(*map(hash_file, AT_IMPORT))


def trim_cache(folder: Path, most_bytes: int) -> None:
    """Deletes the files that were used longest ago, until those left in the folder fit the limit."""
    files = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # another run may be trimming too
            status = path.stat()
            files.append((max(status.st_atime, status.st_mtime), status.st_size, path))
    for _, size, path in sorted(files, reverse=True):
        if (most_bytes := most_bytes - size) < 0:
            with suppress(OSError):  # Windows cannot delete a file that another run has open
                path.unlink()
