"""The error that users can cure, and the reading and checking of flags that raises it."""

import difflib
from collections.abc import Collection, Iterable
from dataclasses import fields
from typing import Any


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


def to_list(given: Any) -> list[Any]:
    """Takes a list, one string with commas between its items, or a single item. Blank words are dropped."""
    items = given.split(",") if isinstance(given, str) else given if isinstance(given, Iterable) else [given]
    stripped = (item.strip() if isinstance(item, str) else item for item in items)
    return [item for item in stripped if not isinstance(item, str) or item]


def take_fields(kind: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """Removes from `keywords` those that are fields of a dataclass, and returns them."""
    return {field.name: keywords.pop(field.name) for field in fields(kind) if field.name in keywords}


def did_you_mean(word: str, known: Collection[str]) -> str:
    """Returns a sentence that offers the nearest known word, or nothing."""
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f" Did you mean {close[0]}?" if close else ""
