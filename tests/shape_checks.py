"""Holds every function to its arrays' annotated shapes and types. Other annotations are Pyrefly's job."""

from typing import TypeAliasType, get_args

from beartype import BeartypeConf, beartype
from jaxtyping import jaxtyped


def has_arrays(hint):
    if isinstance(hint, TypeAliasType):
        return has_arrays(hint.__value__)
    return "jaxtyping." in repr(hint) or any(map(has_arrays, get_args(hint)))


def check_arrays(function):
    hints = function.__annotations__.items()
    function.__annotations__ = {name: hint for name, hint in hints if has_arrays(hint)}
    return beartype(function, conf=BeartypeConf(is_pep484_tower=True))


def jaxtyped_if_needed(typechecker):
    """jaxtyping's wrapper is slow to build and to call, so a function without arrays goes unwrapped."""

    def decorate(target):
        needed = isinstance(target, type) or any(map(has_arrays, target.__annotations__.values()))
        return jaxtyped(typechecker=typechecker)(target) if needed else target

    return decorate
