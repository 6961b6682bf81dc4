"""The error that users can cure, and the checks that raise it."""

import difflib
from collections.abc import Collection


class InputError(Exception):
    """Bad input. The message is one line that names the file or flag and the cure."""


def require_range(flag: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:  # also catches NaN
        raise InputError(f"--{flag} is {value}: give a value from {low:,} to {high:,}.")


def require_choice(flag: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"--{flag} is {value!r}: give one of {', '.join(choices)}.")


def to_choice(flag: str, value: str, choices: Collection[str]) -> str:
    """Returns the choice that a value names, in any letter case."""
    require_choice(flag, value := value.strip().lower(), choices)
    return value


def did_you_mean(word: str, known: Collection[str]) -> str:
    """Returns a sentence that offers the nearest known word, or nothing."""
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f" Did you mean {close[0]}?" if close else ""
