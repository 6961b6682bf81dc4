"""Nested dicts of arrays as orbax checkpoints. No call waits for another process of a multi-process job."""

import os
import re
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

from camojax.errors import InputError
from camojax.files.writing import PARTIAL
from camojax.types import Weights


def save_tree(path: Path, tree: Weights) -> None:
    """Makes or replaces the folder `path`. A kill at any moment leaves the old tree or the new one.

    Orbax writes NumPy arrays from a job's first process alone, so in the others this does nothing.
    """
    if jax.process_index() != 0:
        return
    path = path.absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=path.parent, ignore_cleanup_errors=True) as scratch:
        # A rename cannot replace a folder, so each save is a numbered one inside `path`.
        fresh = Path(scratch, "tree", "0")
        try:
            _call_orbax("save", fresh, jax.tree.map(np.asarray, tree))
        except (OSError, ValueError) as error:  # tensorstore's errors are ValueErrors that quote the system's
            if not (code := re.search(r"(?:os_error_code='|Errno )(\d+)", str(error))):
                raise
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(path)) from error
        older = _versions(path)
        try:
            if older:
                fresh.rename(path / str(int(older[-1].name) + 1))
            else:
                fresh.parent.rename(path)
        except OSError:
            if _versions(path) == older:  # otherwise another run saved there at the same moment
                raise
    for version in older:
        shutil.rmtree(version, ignore_errors=True)


def load_tree(path: Path) -> Weights:
    """Reads what `save_tree` last wrote, with every leaf a NumPy array."""
    if not (versions := _versions(path.absolute())):
        raise InputError(f"{path} holds no checkpoint: check the path.")
    try:
        return _call_orbax("restore", versions[-1])
    except Exception as error:  # orbax wraps tensorstore's errors in the base class
        raise InputError(f"The checkpoint {path} is damaged: delete it and make it again.") from error


def _versions(path: Path) -> list[Path]:
    return sorted((entry for entry in path.glob("*") if entry.name.isdecimal()), key=lambda p: int(p.name))


def _call_orbax(method: str, *arguments: Any) -> Any:
    """Calls a checkpointer's method in another thread: Ctrl-C inside orbax leaves its writers running."""
    import orbax.checkpoint as ocp  # slow to import

    this = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=this, active_processes={this})
    # Trained weights barely compress.
    handler = ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=alone)
    with (
        ocp.Checkpointer(handler, multiprocessing_options=alone) as checkpointer,
        ThreadPoolExecutor(1) as pool,
    ):
        return pool.submit(getattr(checkpointer, method), *arguments).result()
