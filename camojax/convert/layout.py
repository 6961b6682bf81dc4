"""Keeps maps channels-last from layer to layer, and transposes only where an operator needs it."""

from dataclasses import replace
from typing import TypeAlias

from camojax.convert.graph import Graph, Node
from camojax.convert.operators import ALONG_AXES, ELEMENTWISE, WINDOWED

Order: TypeAlias = tuple[int, ...]  # for each axis as stored, which of ONNX's axes it is


def lay_out(graph: Graph) -> None:
    nodes: list[Node] = []
    held: dict[str, tuple[str, Order]] = {}  # ONNX's name -> the array that holds it, and how
    transposed: dict[tuple[str, Order], str] = {}

    def holder(name: str) -> tuple[str, Order]:
        return held.get(name, (name, tuple(range(len(graph.shapes[name])))))

    def in_order(name: str, order: Order | None) -> str:
        """The name of an array that holds `name` in that order, or in ONNX's own."""
        if name in graph.constants and order is not None:
            value = graph.constants[name]
            return graph.add_constant(value[(None,) * (len(order) - value.ndim)].transpose(order))
        if name not in graph.shapes:
            return name
        array, current = holder(name)
        order = order or tuple(sorted(current))
        perm = tuple(current.index(axis) for axis in order)
        if order != current and (array, perm) not in transposed:
            transposed[array, perm] = f"{array}\0{perm}"
            nodes.append(Node("Transpose", [array], [transposed[array, perm]], {"perm": perm}))
        return transposed.get((array, perm), array)

    for node in graph.nodes:
        varying = [name for name in node.inputs if name in graph.shapes]
        array, current = holder(varying[0])
        rank = len(graph.shapes[node.outputs[0]])
        if node.op == "Transpose":
            held[node.outputs[0]] = array, tuple(list(node.attrs["perm"]).index(axis) for axis in current)
            continue
        order, attrs = None, node.attrs
        if node.op in WINDOWED:
            order = (0, *range(2, rank), 1)
        elif node.op in ELEMENTWISE | ALONG_AXES and all(len(graph.shapes[name]) == rank for name in varying):
            order = current
            if node.op in ALONG_AXES:
                attrs = attrs | {"axes": [order.index(axis) for axis in attrs["axes"]]}
        ordered = 1 if node.op in WINDOWED else len(node.inputs)  # kernels are laid out already
        inputs = [in_order(name, order) for name in node.inputs[:ordered]] + node.inputs[ordered:]
        nodes.append(replace(node, inputs=inputs, attrs=attrs))
        if order is not None:
            held |= {name: (name, order) for name in node.outputs}
    graph.outputs = [in_order(name, None) for name in graph.outputs]
    graph.nodes = nodes
