"""Results on standard output; notes and progress on standard error. Users' text is never markup."""

import re
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from functools import partial

from rich.box import SIMPLE_HEAD
from rich.console import Console, JustifyMethod
from rich.progress import Progress
from rich.table import Table

SECONDS_BETWEEN_LINES = 10
# What steers a terminal or reverses the text, and Python's stand-ins for undecodable bytes.
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\udc80-\udcff]")

_plain_console = partial(Console, markup=False, emoji=False, highlight=False)
_console = _plain_console(stderr=True, soft_wrap=True)


def printable(text: str, encoding: str = "utf-8") -> str:
    """Escapes control characters, and whatever the encoding lacks, in forms such as `\\x1b`.

    Line breaks stay. A byte of a file's name that is not UTF-8 is shown as that byte.
    """

    def escape(match: re.Match[str]) -> str:
        code = ord(match[0])
        return f"\\x{code & 0xFF:02x}" if code < 0x100 or code >= 0xDC80 else f"\\u{code:04x}"

    return _CONTROLS.sub(escape, text).encode(encoding, "backslashreplace").decode(encoding)


def counted(count: int, thing: str) -> str:
    """Writes a count with its noun, as in "1 photo" and "1,200 photos"."""
    plural = "people" if thing == "person" else f"{thing}s"
    return f"{count:,} {thing if count == 1 else plural}"


def note(text: str) -> None:
    """Prints a remark on standard error."""
    _console.print(printable(text, _console.encoding))


def show(text: str, style: str | None = None) -> None:
    """Prints a result on standard output."""
    console = _plain_console()
    console.print(printable(text, console.encoding), style=style, soft_wrap=True)


def show_table(
    labels: Sequence[str], figures: Sequence[str], rows: Iterable[Sequence[str]], whole_names: bool = False
) -> None:
    """Prints a table on standard output. `labels` head the columns of text, and `figures` the rest."""
    console = _plain_console()
    if not (fancy := console.is_terminal or console.is_jupyter):
        console.width = 10_000  # a line for each row, whatever its length
    table = Table(box=SIMPLE_HEAD if fancy else None, pad_edge=False)
    for number, heading in enumerate([*labels, *figures]):
        side: JustifyMethod = "left" if number < len(labels) else "right"
        table.add_column(printable(heading, console.encoding), justify=side, overflow="fold")
    table.columns[0].no_wrap = whole_names
    for row in rows:
        table.add_row(*(printable(cell, console.encoding) for cell in row))
    console.print(table)


@contextmanager
def progress(label: str, total: float) -> Generator[Callable[[float], None]]:
    """Yields a function to call with each amount of work as it is done."""
    if not (_console.is_terminal or _console.is_jupyter):
        yield _line_printer(label, total)
        return
    with Progress(console=_console, transient=True) as bar:
        task = bar.add_task(printable(label, _console.encoding).replace("[", r"\["), total=total)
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
