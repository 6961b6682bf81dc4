"""Runs a search so that stopping it, however roughly, loses little."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from camojax import console
from camojax.search import hosts
from camojax.search.devices import Devices
from camojax.search.fitting import fit_machine
from camojax.search.halving import Progress, begin_search, count_evaluations, search
from camojax.search.run_folder import RunFolder, read_record
from camojax.search.task import Task
from camojax.types import Json


@dataclass(frozen=True)
class Outcome:
    progress: Progress
    finished: bool
    seconds: float  # of search, compiling included, over all sittings
    automatic: Json  # what was chosen to suit the machine


def run_search(
    task: Task,
    folder: RunFolder | None,
    record: Json,
    chunk: int | None,
    precision: str,
    checkpoint_seconds: float,
) -> Outcome:
    """Starts or resumes. Of several processes, only the first has a `folder`."""
    started = time.monotonic()
    earlier = read_record(folder.path) if folder else None
    stored = hosts.decide_on_first(lambda: earlier and earlier.get("automatic"))
    automatic = stored or fit_machine(task, chunk, precision)
    if stored and chunk:  # a smaller device may need it, and it changes only rounding
        automatic = stored | {"chunk": chunk}
    progress, before = begin_search(task), 0.0
    if restored := hosts.on_first(
        lambda: folder and folder.open(record | {"automatic": automatic}, progress)
    ):
        progress, before = restored
    progress = hosts.broadcast(progress)
    if progress.done.any():
        console.note(
            f"Resuming after step {progress.done.sum()} of {len(progress.done) * task.schedule.steps}."
        )
    total = task.schedule.evaluations * sum(len(population.targets) for population in task.populations)
    with (
        _stop_requests() as stop,
        console.progress("Searching", total - count_evaluations(task, progress)) as advance,
    ):
        for evaluations in search(task, progress, Devices.every(automatic["chunk"]), automatic["bfloat16"]):
            advance(evaluations)
            if evaluations == 0 and folder:
                folder.save(progress, before + time.monotonic() - started, if_older_than=checkpoint_seconds)
            if hosts.anywhere(stop.is_set()):
                break
        seconds = before + time.monotonic() - started
        finished = not hosts.anywhere(stop.is_set()) and bool(np.all(progress.done == task.schedule.steps))
        if folder:
            folder.save(progress, seconds)
            if not finished:
                folder.wait()
    return Outcome(progress, finished, seconds, automatic)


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
