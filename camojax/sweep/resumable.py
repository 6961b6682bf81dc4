"""Runs a search so that stopping it, however roughly, loses little."""

import signal
import threading
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import jax

from camojax import console
from camojax.devices import Devices
from camojax.files.locations import user_path
from camojax.files.outputs import claim_output
from camojax.runtime import hosts
from camojax.runtime.autotune import Tuning, autotune
from camojax.runtime.populations import (
    READING_SECONDS,
    PopulationState,
    StepReport,
    count_evaluations,
    init_populations,
    run_populations,
)
from camojax.runtime.run_folder import RECORD, RunFolder, last_saved
from camojax.runtime.task import Task
from camojax.sweep.run_record import RunRecord, parse_record, read_record


@dataclass(frozen=True)
class Outcome:
    """The state that a search reached, and what it cost."""

    states: list[PopulationState]
    finished: bool
    seconds: float  # of search, compiling included, over all sittings
    tuning: Tuning


def claim_run(out: str | Path | None, cleanup: ExitStack) -> tuple[RunFolder | None, RunRecord | None]:
    """Has one process claim the run's folder. Returns it to that process, and any earlier record to all."""
    writer, host = hosts.choose_writer(last_saved(user_path(out)) if out else 0)
    path = hosts.run_on(writer, lambda: cleanup.enter_context(claim_output(out, "sweep", record=RECORD)))
    if jax.process_count() > 1:
        console.note(f"Process {writer}, on the host {host}, reads and writes the run's folder.")
    stored = hosts.decide_on(writer, lambda: (record := path and read_record(path)) and asdict(record))
    folder = cleanup.enter_context(closing(RunFolder(path))) if path else None
    return folder, parse_record(stored) if stored else None


def run_search(
    task: Task,
    folder: RunFolder | None,
    record: RunRecord,
    chunk: int | None,
    precision: str,
    checkpoint_seconds: float,
    on_step: Callable[[StepReport], object] | None = None,
) -> Outcome:
    """Starts or resumes a search. Of several processes, only one has a `folder`."""
    writer = hosts.gather(folder is not None).index(True)
    started, device = time.monotonic(), jax.devices()[0].device_kind
    earlier = read_record(folder.path) if folder else None
    # On the same kind of device the same choices give the same result. Another kind needs its own.
    stored = hosts.decide_on(writer, lambda: earlier and earlier.device == device and earlier.tuning)
    tuning = Tuning(chunk or stored[0], stored[1]) if stored else autotune(task, chunk, precision)
    record = replace(record, tuning=tuning, device=device)

    states, before = init_populations(task), 0.0
    hosts.run_on(writer, lambda: record.save(folder.path) if folder else None)
    if restored := hosts.run_on(writer, lambda: folder.open(states) if folder else None):
        states, before = restored
    states = hosts.broadcast(states, writer)
    if done := sum(int(state.done) for state in states):
        console.note(f"Resuming after step {done} of {len(states) * task.schedule.steps}.")

    with (
        _stop_requests() as stop,
        console.progress("Searching", task.evaluations - count_evaluations(task, states)) as advance,
    ):
        devices, reports = Devices.every(tuning.chunk), any(hosts.gather(on_step is not None))
        interval = min(READING_SECONDS, checkpoint_seconds)
        for reading in run_populations(task, states, devices, tuning.bfloat16, reports, interval):
            advance(reading.evaluations)
            if folder:
                folder.save(states, before + time.monotonic() - started, checkpoint_seconds)
                if on_step:
                    for report in reading.steps:
                        on_step(report)
            if any(hosts.gather(stop.is_set())):
                break
        seconds = before + time.monotonic() - started
        if folder:
            folder.save(states, seconds)
    # Read only now, since a request can still come while the last save waits for the one before it.
    finished = not any(hosts.gather(stop.is_set()))
    if folder and not finished:
        folder.wait()
    return Outcome(states, finished, seconds, tuning)


@contextmanager
def _stop_requests() -> Generator[threading.Event]:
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
