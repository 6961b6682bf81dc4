"""Reads the arguments of a space's constructor as people type them."""

import os
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

from camojax.errors import InputError, require_range, to_choice
from camojax.patterns.palettes import Palette, load_palette
from camojax.patterns.zones import ZONES, Zones


def set_fields(space: object, **values: Any) -> None:
    """Replaces fields of a frozen dataclass while it is being built."""
    for name, value in values.items():
        object.__setattr__(space, name, value)


def to_names(argument: str, given: Any, choices: Collection[str]) -> tuple[str, ...]:
    """Takes a list of names or one string with commas between them, in any letter case."""
    words = given.split(",") if isinstance(given, str) else given
    if not (isinstance(words, Collection) and all(isinstance(word, str) for word in words)):
        raise InputError(f"`{argument}` is {given!r}: give names from {', '.join(choices)}.")
    return tuple(dict.fromkeys(to_choice(argument, word, choices) for word in words))


def to_number(argument: str, given: Any, low: float, high: float, whole: bool = False) -> Any:
    """Takes a number from `low` to `high`."""
    if not isinstance(given, Integral if whole else Real):
        raise InputError(f"`{argument}` is {given!r}: give a {'whole ' * whole}number from {low} to {high}.")
    require_range(argument, float(given), low, high)
    return given


def to_levels(given: Any) -> tuple[int, int]:
    """Takes the lowest and the highest level of a colour's channels."""
    if not (isinstance(given, Sequence) and len(given) == 2):
        raise InputError(f"`levels` is {given!r}: give the lowest and the highest, such as (0, 255).")
    low = to_number("levels", given[0], 0, 254)
    return low, to_number("levels", given[1], low + 1, 255)


def to_palette(given: Any, fewest: int) -> Palette | None:
    """Takes whatever `--palette` does, a list of colours such as "#102030", a `Palette` or None."""
    if given is None or isinstance(given, Palette):
        return given
    if isinstance(given, str | os.PathLike):
        return load_palette(os.fspath(given), fewest)
    if isinstance(given, Sequence) and all(isinstance(code, str) for code in given):
        return load_palette(",".join(given), fewest)
    raise InputError(f"`palette` is {given!r}: give a palette's name, a file, or colours such as '#102030'.")


def to_zones(given: Any) -> Zones:
    """Takes the names of zones, `Zones` or None."""
    return given if isinstance(given, Zones) else Zones(tuple(sorted(to_names("zones", given or (), ZONES))))
