"""A sweep's checkpoints: written in the background, and read to resume it or to look at its restarts."""

import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from camojax.errors import InputError
from camojax.files.locations import user_path
from camojax.files.trees import load_tree, save_tree
from camojax.patterns.space import leaf_name
from camojax.runtime.populations import PopulationState
from camojax.types import Indices

RECORD, RESULTS, CHECKPOINT = "run.json", "results.json", "checkpoint"

# The start of each array's name in a checkpoint of run format 2, and what it is now.
_FORMAT_2 = {
    "restarts-pattern": ["search-params"],
    "restarts-adam-count": ["search-opt_state-0-count", "search-opt_state-2-count"],
    "restarts-adam": ["search-opt_state-0"],
    "restarts-steps": ["search-step"],
    "restarts-best_": ["best-"],
    "restarts-best": ["best-params"],
    "restarts-stale": ["best-stale"],
    "restarts-": [""],
    "": [""],
}


class Restarts(NamedTuple):
    """The arrays of one population's restarts, with a row for each."""

    params: dict[str, np.ndarray]  # after the last step, by their names in the space's params
    losses: Float[np.ndarray, "restarts steps"]  # NaN where a restart took no step
    rates: Float[np.ndarray, "restarts steps"]  # on each step's own faces
    steps: Indices  # that each restart took


class RunFolder:
    """The folder of a sweep that this process has claimed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._saved_at = time.monotonic()

    @property
    def is_finished(self) -> bool:
        """results.json is written last."""
        return (self.path / RESULTS).is_file()

    def close(self) -> None:
        """Waits for any checkpoint that is being written."""
        self._writer.shutdown()

    def open(self, blank: list[PopulationState]) -> tuple[list[PopulationState], float]:
        """Returns the checkpoint and the seconds that it took, or `blank` without one."""
        if not (self.path / CHECKPOINT).exists():
            return blank, 0.0
        arrays = _read_checkpoint(self.path)
        states = jax.tree.map_with_path(
            lambda path, x: np.array(arrays[leaf_name(path)] if x.size else x), blank
        )
        return states, float(arrays["seconds"])

    def save(self, states: list[PopulationState], seconds: float, if_older_than: float | None = None) -> None:
        """Starts to write a checkpoint in the background. Raises what the last write raised."""
        busy = self._writing is not None and not self._writing.done()
        if if_older_than is not None and (busy or time.monotonic() - self._saved_at < if_older_than):
            return
        self.wait()
        arrays = {leaf_name(path): x.copy() for path, x in jax.tree.leaves_with_path(states) if x.size}
        arrays["seconds"] = np.array(seconds)
        self._writing = self._writer.submit(save_tree, self.path / CHECKPOINT, arrays)
        self._saved_at = time.monotonic()

    def wait(self) -> None:
        """Waits for the last write, and raises what it raised."""
        if self._writing is not None:
            self._writing.result()


def last_saved(path: Path) -> float:
    """Returns when the run in a folder was last saved, or 0 if there is none."""
    return max(
        (file.stat().st_mtime for name in (RECORD, CHECKPOINT) if (file := path / name).exists()), default=0
    )


def load_restarts(run: str | os.PathLike[str]) -> list[Restarts]:
    """Reads a sweep's folder, finished or not, and returns the `Restarts` of each population."""
    if not ((folder := user_path(run)) / RECORD).is_file():
        raise InputError(f"{run} is not a sweep's folder: give a sweep's `out`.")
    arrays = _read_checkpoint(folder)
    return [
        Restarts(
            {k.removeprefix(at).lstrip("-"): x for k, x in arrays.items() if k.startswith(at)},
            *(arrays[f"{n}-{name}"] for name in ("losses", "rates", "search-step")),
        )
        for n in range(sum(name.partition("-")[2] == "done" for name in arrays))
        for at in [f"{n}-search-params"]
    ]


def _read_checkpoint(folder: Path) -> dict[str, np.ndarray]:
    arrays = load_tree(folder / CHECKPOINT)
    if "done" not in arrays:
        return arrays
    # Format 2 holds all the populations in each array.
    migrated, count = {"seconds": arrays.pop("seconds")}, len(arrays["done"])
    for name, array in arrays.items():
        old = next(start for start in _FORMAT_2 if name.startswith(start))
        for number, part in enumerate(array if name == "done" else np.split(array, count)):
            migrated |= {f"{number}-{new}{name.removeprefix(old)}": part for new in _FORMAT_2[old]}
    return migrated
