"""Runs a search so that stopping it, however roughly, loses little."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import jax

from camojax import console
from camojax.devices import Devices
from camojax.runtime import hosts
from camojax.runtime.autotune import Tuning, autotune
from camojax.runtime.populations import (
    PopulationState,
    StepReport,
    count_evaluations,
    init_populations,
    run_populations,
)
from camojax.runtime.run_folder import RunFolder
from camojax.runtime.run_record import RunRecord, read_record
from camojax.runtime.task import Task


@dataclass(frozen=True)
class Outcome:
    """Where a search got to."""

    states: list[PopulationState]
    finished: bool
    seconds: float  # of search, compiling included, over all sittings
    tuning: Tuning


def run_search(
    task: Task,
    folder: RunFolder | None,
    record: RunRecord,
    chunk: int | None,
    precision: str,
    checkpoint_seconds: float,
    on_step: Callable[[StepReport], object] | None = None,
) -> Outcome:
    """Starts or resumes. Of several processes, only the first has a `folder`."""
    started, device = time.monotonic(), jax.devices()[0].device_kind
    earlier = read_record(folder.path) if folder else None
    # On the same kind of device the same choices give the same result. Another kind needs its own.
    stored = hosts.decide_on_first(lambda: earlier and earlier.device == device and earlier.tuning)
    tuning = Tuning(chunk or stored[0], stored[1]) if stored else autotune(task, chunk, precision)
    record = replace(record, tuning=tuning, device=device)

    states, before = init_populations(task), 0.0
    if restored := hosts.on_first(lambda: folder and folder.open(record, states)):
        states, before = restored
    states = hosts.broadcast(states)
    if done := sum(int(state.done) for state in states):
        console.note(f"Resuming after step {done} of {len(states) * task.schedule.steps}.")

    with (
        _stop_requests() as stop,
        console.progress("Searching", task.evaluations - count_evaluations(task, states)) as advance,
    ):
        for event in run_populations(task, states, Devices.every(tuning.chunk), tuning.bfloat16):
            if not isinstance(event, StepReport):
                advance(event)
            elif folder:
                folder.save(states, before + time.monotonic() - started, checkpoint_seconds)
                if on_step:
                    on_step(event)
            if hosts.anywhere(stop.is_set()):
                break
        seconds = before + time.monotonic() - started
        if folder:
            folder.save(states, seconds)
    # Read only now, since a request can still come while the last save waits for the one before it.
    finished = not hosts.anywhere(stop.is_set())
    if folder and not finished:
        folder.wait()
    return Outcome(states, finished, seconds, tuning)


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turns the first Ctrl-C or SIGTERM into a request to stop. A second one acts as usual."""
    stop = threading.Event()
    can_listen = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if can_listen else ()
    usual = {number: signal.getsignal(number) or signal.SIG_DFL for number in numbers}

    def request(number: int, frame: object) -> None:
        stop.set()
        signal.signal(number, usual[signal.Signals(number)])

    for number in numbers:
        signal.signal(number, request)
    try:
        yield stop
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
