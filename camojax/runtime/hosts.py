"""Several processes as one search. With one process, all of this does nothing."""

import itertools
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import jax
import numpy as np
from jax._src.distributed import global_state  # its key-value store has no public name
from jax.experimental import multihost_utils

from camojax.errors import InputError, require_range
from camojax.program_cache import disable_program_cache
from camojax.types import Json

Tree = TypeVar("Tree")

_WAITS = itertools.count()  # a process may run several sweeps


def join(distributed: str | None, processes: int | None, process_id: int | None) -> None:
    """Connects the processes. `distributed` is `auto`, or the coordinator's `host:port`."""
    explicit = distributed not in (None, "auto")
    if (processes is not None, process_id is not None) != (explicit, explicit):
        raise InputError(
            "--distributed HOST:PORT, --processes and --process_id go together: give all three, or none."
        )
    if distributed is not None and not jax.distributed.is_initialized():
        _initialise(distributed, processes, process_id)
    if jax.distributed.is_initialized() and jax.process_count() > 1:
        # Only the first process writes JAX's cache, and GPUs share out autotuning. On a second run the
        # first would load a program, and the others would wait for its share of the autotuning.
        disable_program_cache()


def _initialise(distributed: str, processes: int | None, process_id: int | None) -> None:
    options: dict[str, Any] = {}
    if processes is not None and process_id is not None:
        host, _, port = distributed.rpartition(":")
        if not (host and port.isdigit()):
            raise InputError(
                f"--distributed is {distributed!r}: give auto, or the first process's HOST:PORT."
            )
        require_range("processes", processes, 1, 65_536)
        require_range("process_id", process_id, 0, processes - 1)
        options = {
            "coordinator_address": distributed,
            "num_processes": processes,
            "process_id": process_id,
            "cluster_detection_method": "deactivate",
            # JAX would listen on every interface.
            "coordinator_bind_address": distributed if host in ("127.0.0.1", "localhost", "[::1]") else None,
        }
    try:
        jax.distributed.initialize(**options)
    except (RuntimeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"--distributed {distributed} failed ({reason}): see docs/research.md.") from None


def is_first() -> bool:
    """Whether this is the process that reads and writes the run folder."""
    return jax.process_index() == 0


@contextmanager
def waiting_for_first() -> Iterator[None]:
    """The other processes leave this block only after the first has, however long that takes.

    JAX aborts every process five minutes after any one exits, and collectives have time limits too.
    """
    client, folder = global_state.client, f"camojax/left/{next(_WAITS)}"
    try:
        yield
    finally:
        if client and is_first():
            client.key_value_set(f"{folder}/first", "yes")
        while client and not is_first() and not client.key_value_dir_get(folder):
            time.sleep(0.5)


def anywhere(condition: bool) -> bool:
    """Whether the condition holds on any process."""
    if jax.process_count() == 1:
        return condition
    return bool(multihost_utils.process_allgather(np.array(condition)).any())


def broadcast(tree: Tree) -> Tree:
    """The first process's arrays. The others pass arrays of the same shapes."""
    if jax.process_count() == 1:
        return tree
    shared = multihost_utils.broadcast_one_to_all(tree)
    return jax.tree.map(lambda new, old: np.array(new, old.dtype), shared, tree)


def decide_on_first(decide: Callable[[], Any]) -> Any:
    """Gives every process the JSON value that the first works out, or its refusal."""
    if jax.process_count() == 1:
        return decide()
    try:
        outcome = {"value": decide() if is_first() else None}
    except (InputError, OSError) as error:
        outcome = {"refusal": str(error)}
    message = np.frombuffer(json.dumps(outcome).encode(), np.uint8)
    length = broadcast(np.array(len(message), np.int32))
    outcome = json.loads(broadcast(np.resize(message, int(length))).tobytes())
    if "refusal" in outcome:
        raise InputError(outcome["refusal"])
    return outcome["value"]


def on_first(action: Callable[[], Tree]) -> Tree | None:
    """Runs `action` on the first process alone, and stops them all if it refuses."""
    results: list[Tree] = []
    decide_on_first(lambda: results.append(action()))
    return results[0] if results else None


def require_alike(values: Json) -> None:
    """Processes that were given different work would give a wrong result, or wait for ever."""
    first = decide_on_first(lambda: values)
    different = [key for key, value in values.items() if json.dumps(first.get(key)) != json.dumps(value)]
    if anywhere(bool(different)):
        raise InputError(
            f"The processes differ in {', '.join(different) or 'their input'}: give all the same."
        )
