"""Works on many photos at once. Threads are enough, since OpenCV, Pillow and hashlib release the GIL."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import cv2
import psutil

from camojax.console import progress

WORKER_BYTES = 2**30  # of the machine's memory for each thread, which may hold a full-size photo
_BATCH = 128


def map_in_batches[Item, Result](
    label: str, function: Callable[[Item], Result], items: dict[str, Item]
) -> Iterator[dict[str, Result]]:
    """Runs on all cores, one item a thread, with a progress bar. Yields results by key, a batch at a time."""
    keys = list(items)
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    workers = min(cv2.getNumberOfCPUs(), psutil.virtual_memory().available // WORKER_BYTES)
    pool = ThreadPoolExecutor(max(workers, 1))

    def submit(start: int) -> dict[str, Future[Result]]:
        return {key: pool.submit(function, items[key]) for key in keys[start : start + _BATCH]}

    try:
        with progress(label, len(keys)) as advance:
            ahead = submit(0)
            for start in range(0, len(keys), _BATCH):
                futures, ahead = ahead, submit(start + _BATCH)  # it runs while the caller stores this one
                results = {}
                for key, future in futures.items():
                    results[key] = future.result()
                    advance(1)
                yield results
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(threads)
