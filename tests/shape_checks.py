"""Holds every function to its arrays' annotated shapes and types. Other annotations are Pyrefly's job."""

from typing import TypeAliasType, get_args

from beartype import BeartypeConf, beartype


def has_arrays(hint):
    if isinstance(hint, TypeAliasType):
        return has_arrays(hint.__value__)
    return "jaxtyping." in repr(hint) or any(map(has_arrays, get_args(hint)))


def check_arrays(function):
    hints = function.__annotations__.items()
    function.__annotations__ = {name: hint for name, hint in hints if has_arrays(hint)}
    return beartype(function, conf=BeartypeConf(is_pep484_tower=True))
