"""Repeats and their spread, and peak memory."""

import math
import statistics
import threading
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import psutil

MIB = 2**20


class Job(NamedTuple):
    """Work to be timed, and how much it does."""

    run: Callable[[], object]  # returns when the work is done
    evaluations: int


@dataclass(frozen=True)
class Spread:
    """Repeats of one measurement. None means never."""

    median: float | None
    low: float | None
    high: float | None
    each: list[float | None]


def seconds(action: Callable[[], object]) -> float:
    """Returns the wall time of one call."""
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def rate(job: Job, least_seconds: float = 0) -> float:
    """Returns evaluations a second, over as many runs as fill `least_seconds`."""
    times = [seconds(job.run)]
    while sum(times) < least_seconds:
        times.append(seconds(job.run))
    return len(times) * job.evaluations / sum(times)


def rates_in_turn(jobs: Mapping[str, Job], repeats: int, least_seconds: float) -> dict[str, list[float]]:
    """Each repeat runs every job, so that a machine whose speed drifts treats them alike."""
    rounds = [[rate(job, least_seconds) for job in jobs.values()] for _ in range(repeats)]
    return {name: list(column) for name, column in zip(jobs, zip(*rounds, strict=True), strict=True)}


def spread(values: Sequence[float]) -> Spread:
    """Summarises repeats, in which infinity stands for never."""
    summary = (statistics.median(values), min(values), max(values), *values)
    median, low, high, *each = (value if math.isfinite(value) else None for value in summary)
    return Spread(median, low, high, each)


@contextmanager
def watching_memory() -> Generator[Callable[[], float]]:
    """Yields a function that gives the most MiB that this process has held since the block began."""
    process, done = psutil.Process(), threading.Event()
    most = process.memory_info().rss

    def watch() -> None:
        nonlocal most
        while not done.wait(0.02):
            most = max(most, process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield lambda: most / MIB
    finally:
        done.set()
        watcher.join()
