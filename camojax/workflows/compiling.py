"""Keeps compiled programs between runs."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax

from camojax.files.locations import cache_folder

_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([\w.-]+)'")


@contextmanager
def cached_programs() -> Iterator[None]:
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
