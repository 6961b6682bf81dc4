"""Several processes as one search. With one process, all of this does nothing.

Processes talk through the coordinator's key-value store and not through their devices, so they never wait for
queued steps, and they may have different numbers of devices.
"""

import io
import itertools
import json
import socket
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax._src.distributed import global_state  # its key-value store has no public name

from camojax.errors import InputError, require_range
from camojax.program_cache import disable_program_cache
from camojax.types import Json

_EXCHANGES = itertools.count()  # every process makes the same ones, in the same order
_POLL_MILLISECONDS = 500  # Ctrl-C is heard between two waits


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


def gather(value: Any) -> list[Any]:
    """Returns every process's JSON value, in the order of the processes. It waits as long as they take."""
    if jax.process_count() == 1:
        return [value]
    return list(map(json.loads, _exchange(json.dumps(value).encode())))


def broadcast[Tree](tree: Tree, source: int) -> Tree:
    """Returns one process's NumPy arrays. The others pass a pytree of the same structure."""
    if jax.process_count() == 1:
        return tree
    (leaves, structure), file = jax.tree.flatten(tree), io.BytesIO()
    np.savez(file, *leaves * (jax.process_index() == source))
    return jax.tree.unflatten(structure, np.load(io.BytesIO(_exchange(file.getvalue())[source])).values())


def choose_writer(progress: float) -> tuple[int, str]:
    """Returns the index and host name of the process that will read and write the run's folder.

    It is the one whose folder holds most `progress`. A TPU pod may number its processes differently in each
    run, so ties go by the host's name first.
    """
    offers = gather([-progress, socket.gethostname(), jax.process_index()])
    _, host, index = min(offers)
    return index, host


def decide_on(source: int, decide: Callable[[], Any]) -> Any:
    """Gives every process the JSON value that one of them works out, or raises its refusal in all."""
    if jax.process_count() == 1:
        return decide()
    try:
        outcome = {"value": decide() if jax.process_index() == source else None}
    except (InputError, OSError) as error:
        outcome = {"refusal": str(error)}
    if "refusal" in (outcome := gather(outcome)[source]):
        raise InputError(outcome["refusal"])
    return outcome["value"]


def run_on[Tree](source: int, action: Callable[[], Tree]) -> Tree | None:
    """Runs `action` on one process alone, and stops them all if it refuses. The others get None."""
    results: list[Tree] = []
    decide_on(source, lambda: results.append(action()))
    return results[0] if results else None


@contextmanager
def leaving_together() -> Generator[None]:
    """No process leaves this block before all do, since JAX aborts the others soon after one exits."""
    try:
        yield
    finally:
        gather(None)


def require_alike(values: Json) -> None:
    """Refuses processes that were given different work: they would give a wrong result, or wait for ever."""
    first, *others = gather(values)
    if different := [key for key in first if any(other.get(key) != first[key] for other in others)]:
        raise InputError(f"The processes differ in {', '.join(different)}: give all the same.")


def _exchange(message: bytes) -> list[bytes]:
    client: Any = global_state.client
    folder = f"camojax/{next(_EXCHANGES)}"
    client.key_value_set_bytes(f"{folder}/{jax.process_index()}", message)

    def receive(process: int) -> bytes:
        while True:
            try:
                return bytes(client.blocking_key_value_get_bytes(f"{folder}/{process}", _POLL_MILLISECONDS))
            except jax.errors.JaxRuntimeError as error:
                if "DEADLINE_EXCEEDED" not in str(error):
                    raise

    return list(map(receive, range(jax.process_count())))
