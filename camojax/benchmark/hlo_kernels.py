"""Reads the kernels of a program that XLA compiled for a GPU out of its text."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

_COMPUTATION = re.compile(r"^(ENTRY )?%([\w.-]+) .*\{\n((?:  .*\n)+)\}", re.MULTILINE)
_INSTRUCTION = re.compile(r"^  (?:ROOT )?%([\w.-]+) = (.*?) ([a-z][\w-]*)\((.*?)\)(.*)$", re.MULTILINE)
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")
_NAME = re.compile(r"%([\w.-]+)")
_CALLED = re.compile(
    r"(?:body|to_apply|true_computation|false_computation|branch_computations)=(\{.*?\}|\S+)"
)
_TRIPS = re.compile(r'"known_trip_count":\{"n":"(\d+)"')
_CONTROL_FLOW = {"while", "call", "conditional"}
_NO_KERNEL = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier", "after-all"}


class Launch(NamedTuple):
    """One run of a kernel."""

    name: str
    bytes: int  # of its operands and results, whole, whatever a cache might hold


def count_launches(text: str) -> list[Launch]:
    """Returns the kernels that one call of a program launches. Those in a loop count once for each turn."""
    found = _COMPUTATION.findall(text)
    computations = {name: _INSTRUCTION.findall(body) for _, name, body in found}

    def inside(attributes: str) -> list[Launch]:
        names = _NAME.findall(" ".join(_CALLED.findall(attributes)))
        return [launch for name in names for launch in launches(name)]

    def launches(computation: str) -> Iterator[Launch]:
        sizes = {name: _bytes(shape) for name, shape, *_ in computations[computation]}
        for name, _, operation, operands, attributes in computations[computation]:
            if operation in _CONTROL_FLOW:
                yield from inside(attributes) * int(trips[1] if (trips := _TRIPS.search(attributes)) else 1)
            elif operation not in _NO_KERNEL and not operation.endswith("-done"):
                yield Launch(name, sum(sizes[each] for each in (name, *_NAME.findall(operands))))

    (entry,) = (name for is_entry, name, _ in found if is_entry)
    return list(launches(entry))


def _bytes(shape: str) -> int:
    return sum(
        int(bits or 8) * math.prod(map(int, re.findall(r"\d+", sides))) // 8
        for bits, sides in _ARRAY.findall(shape)
    )
