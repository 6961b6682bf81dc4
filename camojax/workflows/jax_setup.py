"""Sets JAX up for a workflow: a device for each core, and compiled programs kept between runs."""

import ctypes
import os
import platform
import re
import warnings
from collections.abc import Generator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import cv2
import jax

from camojax.errors import InputError
from camojax.files.locations import cache_folder
from camojax.program_cache import program_cache, trim_cache

MOST_CACHE_BYTES = 2 * 10**9  # in each folder whose entries a change of code leaves behind
MOST_CPU_DEVICES = 4  # each holds the weights, and uses any spare cores
# mallopt's M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD and M_MMAP_MAX: ours, and where glibc's own settle.
_MALLOC = {-1: (256 << 20, 64 << 20), -2: (64 << 20, 128 << 10), -3: (32 << 20, 32 << 20), -4: (0, 65536)}
_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([\w.-]+)'")


@contextmanager
def configured_jax() -> Generator[None]:
    """Leaves alone whatever the caller has set, and restores the rest afterwards."""
    for name in ("programs", "embeddings", "scenes"):
        trim_cache(cache_folder(name), MOST_CACHE_BYTES)
    folder, theirs = cache_folder("programs"), jax.config.values["jax_compilation_cache_dir"]
    with (
        _a_device_a_core(),
        _reusing_memory(),
        nullcontext() if theirs else program_cache(folder),
        _repairing(folder),
    ):
        yield


@contextmanager
def _a_device_a_core() -> Generator[None]:
    """Layers are too small to split between cores well. JAX reads this once, when it starts its devices."""
    flags = os.environ.get("XLA_FLAGS")
    if "device_count" not in (stated := _read_xla_flags(flags or "")):
        count = min(cv2.getNumberOfCPUs(), MOST_CPU_DEVICES)
        os.environ["XLA_FLAGS"] = f"{stated} --xla_force_host_platform_device_count={count}".strip()
    try:
        yield
    finally:
        os.environ.pop("XLA_FLAGS") if flags is None else os.environ.update(XLA_FLAGS=flags)


def _read_xla_flags(value: str) -> str:
    """XLA takes a value that does not start with a dash as the name of a file that holds the flags."""
    if not value.strip() or value.lstrip().startswith("-"):
        return value
    try:
        return os.fsdecode(Path(value).read_bytes())
    except OSError:
        raise InputError(
            f"XLA_FLAGS is {value!r}: set it to flags that start with --, or to a file that holds them."
        ) from None


@contextmanager
def _reusing_memory() -> Generator[None]:
    """XLA allocates scratch space anew for each call, and by default each 4 kB of it costs a page fault."""
    if platform.libc_ver()[0] != "glibc" or any(name.startswith("MALLOC_") for name in os.environ):
        yield
        return
    libc = ctypes.CDLL(None)
    for parameter, (ours, _) in _MALLOC.items():
        libc.mallopt(parameter, ours)
    try:
        yield
    finally:
        for parameter, (_, usual) in _MALLOC.items():
            libc.mallopt(parameter, usual)
        libc.malloc_trim(0)


@contextmanager
def _repairing(folder: Path) -> Generator[None]:
    """Drops compiled programs that a kill cut off."""
    show = warnings.showwarning

    def repair_or_show(message: Warning | str, *details: Any, **more: Any) -> None:
        # JAX only warns, compiles again, and never replaces a file that exists.
        if found := _UNREADABLE.match(str(message)):
            for entry in folder.glob(f"{found[1]}-*"):
                entry.unlink(missing_ok=True)
        else:
            show(message, *details, **more)

    warnings.showwarning = repair_or_show
    try:
        yield
    finally:
        warnings.showwarning = show
