"""Passes that make a graph quicker to run, without changing its results."""

import math
from collections import Counter
from dataclasses import replace

import jax
import numpy as np

from camojax.convert.graph import ConversionError, Graph, Node, Shape, upstream
from camojax.convert.operators import ALONG_AXES, ELEMENTWISE, WINDOWED, run_in_onnx_order

type Order = tuple[int, ...]  # for each axis as stored, which of ONNX's axes it is

_RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")


def unbatch(graph: Graph, spec: jax.ShapeDtypeStruct) -> Graph | None:
    """Rewrites a graph with a fixed batch for one item, or returns None if a node may mix the items.

    Merely giving it one item is not safe: a shape such as [8, 4, -1] would still fit, with wrong results.
    """
    batch, (source,) = spec.shape[0], graph.inputs
    single = Graph(graph.inputs, graph.outputs, [], dict(graph.constants), {source: (1, *spec.shape[1:])})
    axes = {source: 0}  # for each value, the axis whose outermost factor is the batch

    def trace(x: jax.Array) -> None:
        traced = {source: x}
        for node in graph.nodes:
            first = next(name for name in node.inputs if name in traced)
            before, axis = graph.shapes[first], axes[first]
            if node.op in _RESHAPES:
                shape = _reshaped(before, axis, graph.shapes[node.outputs[0]], batch)
                node = Node("Reshape", node.inputs, node.outputs, {"shape": shape}, node.opset)
            elif node.op in ELEMENTWISE or node.op == "Concat":
                inputs = [_one_row(name, single, len(before), axis, batch) for name in node.inputs]
                node = replace(node, inputs=inputs)
            values = [traced[name] if name in traced else single.constants[name] for name in node.inputs]
            for name, y in zip(node.outputs, run_in_onnx_order(node, values), strict=True):
                full = graph.shapes[name]
                (axes[name],) = (i for i, (a, b) in enumerate(zip(full, y.shape, strict=True)) if a != b)
                length = full[axes[name]]
                if length != batch * y.shape[axes[name]] or (node.op != "Reshape" and length != before[axis]):
                    raise ConversionError("it mixes the items of its batch")
                traced[name], single.shapes[name] = y, y.shape
            single.nodes.append(node)

    try:
        jax.eval_shape(trace, jax.ShapeDtypeStruct(single.shapes[source], spec.dtype))
    except Exception:  # any node may refuse the smaller shape, in any way
        return None
    return single


def _reshaped(before: Shape, axis: int, after: Shape, batch: int) -> list[int]:
    """The shape that `after` has for one item, if the batch leads that axis of `before`."""
    for place, size in enumerate(after):
        if size % batch == 0 and math.prod(after[:place]) == math.prod(before[:axis]):
            return [*after[:place], size // batch, *after[place + 1 :]]
    raise ConversionError("it merges the batch into another axis")


def _one_row(name: str, graph: Graph, rank: int, axis: int, batch: int) -> str:
    """Cuts down a constant that is repeated for each item, such as a class token."""
    value = graph.constants.get(name)
    if value is None or value.ndim != rank or value.shape[axis] != batch:
        return name
    row = np.take(value, [0], axis)
    return graph.add_constant(row) if (value == row).all() else name


def fold(graph: Graph) -> None:
    """Folds constant scales and offsets into the weights before them."""
    producers = {name: node for node in graph.nodes for name in node.outputs}
    _recognise_gelu(graph, producers)
    graph.nodes = upstream(graph.nodes, graph.outputs)
    uses = Counter([name for node in graph.nodes for name in node.inputs] + graph.outputs)
    for node in graph.nodes:
        if _put_constant_last(node, graph) and uses[node.inputs[0]] == 1 and node.inputs[0] in producers:
            _fold_into_producer(node, producers, uses, graph)
    graph.nodes = upstream(graph.nodes, graph.outputs)


def _put_constant_last(node: Node, graph: Graph) -> bool:
    """Whether the node is, or can be made, `x * constant` or `x + constant` with x's shape."""
    if node.op not in ("Mul", "Add"):
        return False
    if node.inputs[0] in graph.constants:
        node.inputs.reverse()
    return node.inputs[1] in graph.constants and graph.shapes[node.inputs[0]] == graph.shapes[node.outputs[0]]


def _fold_into_producer(node: Node, producers: dict[str, Node], uses: dict[str, int], graph: Graph) -> None:
    """Turns `node` into a copy of its producer that gives the same result."""
    before, constant = producers[node.inputs[0]], graph.constants[node.inputs[1]]
    if before.op == node.op and _put_constant_last(before, graph):
        combine = np.multiply if node.op == "Mul" else np.add
        combined = combine(graph.constants[before.inputs[1]], constant)
        node.inputs = [before.inputs[0], graph.add_constant(combined)]
    elif node.op == "Mul" and (kernel := _scaled_kernel(before, constant, graph)):
        node.op, node.attrs, node.inputs = before.op, before.attrs, [before.inputs[0], kernel]
    elif node.op == "Mul" and before.op == "Add" and _put_constant_last(before, graph):
        layer = producers.get(before.inputs[0])
        if layer and uses[layer.outputs[0]] == 1 and (kernel := _scaled_kernel(layer, constant, graph)):
            layer.inputs[1] = kernel
            bias = graph.add_constant(graph.constants[before.inputs[1]] * constant)
            node.op, node.inputs = "Add", [before.inputs[0], bias]


def _scaled_kernel(layer: Node, factor: np.ndarray, graph: Graph) -> str | None:
    """Adds the layer's kernel times `factor` as a constant, if that is one number for each output channel."""
    if layer.op not in ("Conv", "MatMul") or layer.inputs[1] not in graph.constants:
        return None
    kernel, rank = graph.constants[layer.inputs[1]], len(graph.shapes[layer.outputs[0]])
    if kernel.ndim < 2:
        return None
    sizes = (1,) * (rank - factor.ndim) + factor.shape
    if factor.size != sizes[1 if layer.op == "Conv" else -1]:
        return None
    return graph.add_constant(kernel * factor.reshape(-1))


def _recognise_gelu(graph: Graph, producers: dict[str, Node]) -> None:
    """Makes one node of x * (erf(x / sqrt 2) + 1) * 0.5, which is how GELU is exported before opset 20."""

    def other_input(name: str, op: str, number: float) -> str | None:
        """Returns the name of x, if the value `name` is `x op number`."""
        node = producers.get(name)
        if node is None or node.op != op:
            return None
        first, second = node.inputs if op == "Div" or node.inputs[1] in graph.constants else node.inputs[::-1]
        constant = graph.constants.get(second, np.zeros(2))
        fits = constant.size == 1 and graph.shapes.get(first) == graph.shapes[name]
        return first if fits and math.isclose(constant.item(), number, rel_tol=1e-6) else None

    for node in graph.nodes:
        product = producers.get(other_input(node.outputs[0], "Mul", 0.5) or "")
        if product is None or product.op != "Mul":
            continue
        for x, gate in (product.inputs, product.inputs[::-1]):
            erf = producers.get(other_input(gate, "Add", 1.0) or "")
            if erf and erf.op == "Erf" and other_input(erf.inputs[0], "Div", math.sqrt(2)) == x:
                node.op, node.inputs = "Gelu", [x]


def lay_out(graph: Graph) -> None:
    """Keeps maps channels-last from layer to layer, and transposes only where an operator needs it."""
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
