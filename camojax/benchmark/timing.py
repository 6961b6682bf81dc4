"""Repeats and their spread, and peak memory."""

import math
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import psutil

from camojax.types import Json

MIB = 2**20


class Job(NamedTuple):
    run: Callable[[], object]  # returns when the work is done
    evaluations: int


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def rate(job: Job, least_seconds: float = 0) -> float:
    times = [seconds(job.run)]
    while sum(times) < least_seconds:
        times.append(seconds(job.run))
    return len(times) * job.evaluations / sum(times)


def rates_in_turn(jobs: Mapping[str, Job], repeats: int, least_seconds: float) -> dict[str, list[float]]:
    """Each repeat runs every job, so that a machine whose speed drifts treats them alike."""
    rounds = [[rate(job, least_seconds) for job in jobs.values()] for _ in range(repeats)]
    return {name: list(column) for name, column in zip(jobs, zip(*rounds, strict=True), strict=True)}


def spread(values: Sequence[float]) -> Json:
    """Infinity stands for never, and is written as null."""
    summary = {"median": statistics.median(values), "low": min(values), "high": max(values)}
    finite = [value if math.isfinite(value) else None for value in (*summary.values(), *values)]
    return dict(zip(summary, finite, strict=False)) | {"each": finite[len(summary) :]}


@contextmanager
def watching_memory() -> Iterator[Callable[[], float]]:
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
