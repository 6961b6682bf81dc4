"""Sets JAX up for a workflow: a device for each core, and compiled programs kept between runs."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import cv2
import jax

from camojax.files.locations import cache_folder

MOST_CPU_DEVICES = 4  # the restarts of a last round. Each holds the weights, and uses any spare cores
_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([\w.-]+)'")


@contextmanager
def configured_jax() -> Iterator[None]:
    """Leaves alone whatever the caller has set."""
    _share_out_cores()
    with _cached_programs():
        yield


def _share_out_cores() -> None:
    """Layers are too small to split between cores well, so each core gets faces of its own."""
    if jax.config.values["jax_num_cpu_devices"] < 0 and "device_count" not in os.environ.get("XLA_FLAGS", ""):
        with suppress(RuntimeError):  # JAX has started already
            jax.config.update("jax_num_cpu_devices", min(cv2.getNumberOfCPUs(), MOST_CPU_DEVICES))


@contextmanager
def _cached_programs() -> Iterator[None]:
    """Turns JAX's persistent cache on, unless the caller has, and drops entries that a kill cut off."""
    folder = cache_folder("programs")
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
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
