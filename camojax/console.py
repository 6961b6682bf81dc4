"""Notes and progress on standard error: a bar on a terminal, plain lines elsewhere."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

SECONDS_BETWEEN_LINES = 10

_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def note(text: str) -> None:
    _console.print(text)


@contextmanager
def progress(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with each amount of work as it is done."""
    if not (_console.is_terminal or _console.is_jupyter):
        yield _line_printer(label, total)
        return
    with Progress(console=_console, transient=True) as bar:
        task = bar.add_task(label.replace("[", r"\["), total=total)
        yield lambda amount: bar.advance(task, amount)


def _line_printer(label: str, total: float) -> Callable[[float], None]:
    started = printed = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, printed
        done += amount
        now = time.monotonic()
        if now - printed >= SECONDS_BETWEEN_LINES and 0 < done < total:
            printed = now
            note(f"{label}: {done / total:.0%}, about {(now - started) * (total / done - 1):.0f} s left")

    return advance
