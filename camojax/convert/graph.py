"""The converter's own small graph, which its passes rewrite in place."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

type Shape = tuple[int, ...]

MAX_NUMBERS = 2**27  # in one layer's output for one picture: 512 MiB


class ConversionError(Exception):
    """A graph that cannot be run. The message says why, in one line."""


@dataclass
class Node:
    op: str
    inputs: list[str]  # "" is an optional input left out
    outputs: list[str]
    attrs: dict[str, Any] = field(default_factory=dict)  # also the inputs that must be known when tracing
    opset: int = 0


@dataclass
class Graph:
    inputs: list[str]
    outputs: list[str]
    nodes: list[Node] = field(default_factory=list)  # only those that depend on the inputs' values
    constants: dict[str, np.ndarray] = field(default_factory=dict)
    shapes: dict[str, Shape] = field(default_factory=dict)  # of every value that is not a constant

    def add_constant(self, value: np.ndarray | np.generic) -> str:
        name = f"\0constant {len(self.constants)}"  # no exporter writes a NUL
        self.constants[name] = np.asarray(value)
        return name

    def shape(self, name: str) -> Shape:
        return self.shapes[name] if name in self.shapes else self.constants[name].shape


def upstream(nodes: Sequence[Node], names: Iterable[str]) -> list[Node]:
    """The nodes that the named values are computed from, in their order."""
    needed, kept = set(names), []
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            kept.append(node)
            needed.update(node.inputs)
    return kept[::-1]
