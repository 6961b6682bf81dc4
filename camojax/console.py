"""Results on standard output; notes and progress on standard error. Users' text is never markup."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

SECONDS_BETWEEN_LINES = 10

_plain_console = partial(Console, markup=False, emoji=False, highlight=False)
_console = _plain_console(stderr=True, soft_wrap=True)


def note(text: str) -> None:
    _console.print(text)


def show(text: str, style: str | None = None) -> None:
    """A result, on standard output."""
    _plain_console().print(text, style=style, soft_wrap=True)


def show_table(
    labels: Sequence[str], figures: Sequence[str], rows: Iterable[Sequence[str]], whole_names: bool = False
) -> None:
    """Headings of the columns that are set left, then of those that are set right."""
    console = _plain_console()
    if not (fancy := console.is_terminal or console.is_jupyter):
        console.width = 10_000  # a line for each row, whatever its length
    table = Table(box=SIMPLE_HEAD if fancy else None, pad_edge=False)
    for number, heading in enumerate([*labels, *figures]):
        table.add_column(heading, justify="left" if number < len(labels) else "right", overflow="fold")
    table.columns[0].no_wrap = whole_names
    for row in rows:
        table.add_row(*row)
    console.print(table)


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
