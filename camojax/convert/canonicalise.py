"""Rewrites each ONNX node, whatever its opset, into the one form that the operators take."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from camojax.convert.graph import ConversionError, Graph, Node
from camojax.convert.operators import ALONG_AXES, REDUCTIONS

# Inputs after the first that must be known when tracing. Older opsets give them as attributes of these names.
_STATIC_INPUTS = dict.fromkeys([*REDUCTIONS, "Squeeze", "Unsqueeze"], ("axes",)) | {
    "Clip": ("min", "max"),
    "Dropout": ("ratio", "training_mode"),
    "Expand": ("shape",),
    "Pad": ("pads", "value", "axes"),
    "Reshape": ("shape",),
    "Resize": ("roi", "scales", "sizes"),
    "ReverseSequence": ("sequence_lens",),
    "Slice": ("starts", "ends", "axes", "steps"),
    "Split": ("split",),
    "Tile": ("repeats",),
    "Upsample": ("scales",),
}
_DEFAULT_AXIS = {"Concat": 0, "LogSoftmax": -1, "LpNormalization": -1, "LRN": 1, "Softmax": -1, "Split": 0}

Vector = Float[np.ndarray, "channels *places"]  # old opsets may keep statistics for each place


def batch_norm_affine(
    scale: Vector, offset: Vector, mean: Vector, variance: Vector, epsilon: float
) -> tuple[Vector, Vector]:
    """The factor and the term that a trained batch norm amounts to."""
    factor = scale / np.sqrt(variance.astype(np.float64) + epsilon)
    return factor.astype(np.float32), (offset - mean * factor).astype(np.float32)


def standard_form(node: Node, graph: Graph) -> Iterator[Node]:
    """Yields the nodes that stand for `node`. The caller records each one's shape before taking the next."""
    node = _with_static_inputs(node, graph)
    if node.attrs.get("training_mode"):
        raise ConversionError("it was exported in training mode")
    for part in REWRITES.get(node.op, lambda node, graph: iter([node]))(node, graph):
        yield _with_axes(part, graph) if part.op in ALONG_AXES else part


def _with_static_inputs(node: Node, graph: Graph) -> Node:
    names = ("scales",) if node.op == "Resize" and node.opset < 11 else _STATIC_INPUTS.get(node.op)
    if names is None:
        return node
    pairs = zip(names, node.inputs[1:], strict=False)
    given = {key: _known(name, graph).tolist() for key, name in pairs if name}
    return replace(node, inputs=node.inputs[:1], attrs=node.attrs | given)


def _known(name: str, graph: Graph) -> np.ndarray:
    if name not in graph.constants:
        raise ConversionError(f"its input {name!r} depends on the picture, and must be constant")
    return graph.constants[name]


def _rank(node: Node, graph: Graph) -> int:
    return len(graph.shape(node.inputs[0]))


def _with_axes(node: Node, graph: Graph) -> Node:
    rank = _rank(node, graph)
    axes = node.attrs.get("axes")
    if node.op.endswith("Softmax") and node.opset < 13:
        axes = range(node.attrs.get("axis", 1) % rank, rank)
    elif node.op in _DEFAULT_AXIS:
        axes = [node.attrs.get("axis", _DEFAULT_AXIS[node.op])]
    elif not axes:
        axes = [] if node.attrs.get("noop_with_empty_axes") else range(rank)
    return replace(node, attrs=node.attrs | {"axes": [axis % rank for axis in axes]})


def _chain(node: Node, *steps: tuple[str, list[str], dict]) -> Iterator[Node]:
    """Replaces `node` with nodes that each take the one before as their first input."""
    source = node.inputs[0]
    for number, (op, others, attrs) in enumerate(steps, 1):
        target = node.outputs[0] if number == len(steps) else f"{node.outputs[0]}\0{op} {number}"
        yield Node(op, [source, *others], [target], attrs, node.opset)
        source = target


def _per_channel(values: np.ndarray, node: Node, graph: Graph) -> list[str]:
    """Adds a constant that lines up with the input's axis 1."""
    trailing = (1,) * (_rank(node, graph) - 1 - values.ndim)
    return [graph.add_constant(values.reshape(values.shape + trailing))]


def _conv(node: Node, graph: Graph) -> Iterator[Node]:
    kernel = _known(node.inputs[1], graph)
    steps = [("Conv", [graph.add_constant(kernel.transpose(*range(2, kernel.ndim), 1, 0))], node.attrs)]
    if any(node.inputs[2:]):
        steps.append(("Add", _per_channel(_known(node.inputs[2], graph), node, graph), {}))
    return _chain(node, *steps)


def _gemm(node: Node, graph: Graph) -> Iterator[Node]:
    matrix = _known(node.inputs[1], graph) * np.float32(node.attrs.get("alpha", 1))
    steps: list = []
    if node.attrs.get("transA"):
        *batch, rows, columns = range(_rank(node, graph))
        steps.append(("Transpose", [], {"perm": [*batch, columns, rows]}))
    steps.append(("MatMul", [graph.add_constant(matrix.mT if node.attrs.get("transB") else matrix)], {}))
    if any(node.inputs[2:]):
        bias = _known(node.inputs[2], graph) * np.float32(node.attrs.get("beta", 1))
        steps.append(("Add", [graph.add_constant(bias)], {}))
    return _chain(node, *steps)


def _batch_norm(node: Node, graph: Graph) -> Iterator[Node]:
    scale, offset, mean, variance = (_known(name, graph) for name in node.inputs[1:])
    factor, term = batch_norm_affine(scale, offset, mean, variance, node.attrs.get("epsilon", 1e-5))
    factors, terms = _per_channel(factor, node, graph), _per_channel(term, node, graph)
    return _chain(node, ("Mul", factors, {}), ("Add", terms, {}))


def _normalisation(node: Node, graph: Graph) -> Iterator[Node]:
    rank = _rank(node, graph)
    if node.op == "InstanceNormalization":
        first, factors = 2, [_per_channel(_known(name, graph), node, graph) for name in node.inputs[1:]]
    else:
        first, factors = node.attrs.get("axis", -1) % rank, [[name] for name in node.inputs[1:] if name]
    affine: list = [(op, names, {}) for op, names in zip(("Mul", "Add"), factors, strict=False)]
    op = "RmsNormalise" if node.op == "RMSNormalization" else "Normalise"
    return _chain(node, (op, [], node.attrs | {"axes": range(first, rank)}), *affine)


def _group_norm(node: Node, graph: Graph) -> Iterator[Node]:
    shape = graph.shape(node.inputs[0])
    # Opset 18 has one scale and offset for each group, and later ones for each channel.
    scale, offset = (
        _per_channel(np.repeat(values, shape[1] // len(values)), node, graph)
        for values in (_known(name, graph) for name in node.inputs[1:])
    )
    return _chain(
        node,
        ("Reshape", [], {"shape": [shape[0], node.attrs["num_groups"], -1]}),
        ("Normalise", [], node.attrs | {"axes": [2]}),
        ("Reshape", [], {"shape": list(shape)}),
        ("Mul", scale, {}),
        ("Add", offset, {}),
    )


def _attention(node: Node, graph: Graph) -> Iterator[Node]:
    if any(node.inputs[4:]):
        raise ConversionError("a cache of keys and values is not supported")
    yield replace(node, inputs=[name for name in node.inputs if name])


def _prelu(node: Node, graph: Graph) -> Iterator[Node]:
    slope, shape = graph.constants.get(node.inputs[1]), graph.shapes.get(node.inputs[0], ())
    # Old MXNet and Caffe exports give one slope a channel as a flat list, which cannot broadcast as it is.
    if slope is not None and len(shape) > 2 and slope.shape == shape[1:2] != shape[-1:]:
        node = replace(node, inputs=[node.inputs[0], *_per_channel(slope, node, graph)])
    yield node


def _global_pool(node: Node, graph: Graph) -> Iterator[Node]:
    op = "ReduceMax" if node.op == "GlobalMaxPool" else "ReduceMean"
    yield replace(node, op=op, attrs={"axes": range(2, _rank(node, graph))})


def _transpose(node: Node, graph: Graph) -> Iterator[Node]:
    yield replace(node, attrs={"perm": list(range(_rank(node, graph)))[::-1]} | node.attrs)


def _gather(node: Node, graph: Graph) -> Iterator[Node]:
    if (indices := graph.constants.get(node.inputs[1])) is not None:
        static = indices if indices.ndim else indices.item()  # a plain int becomes a slice
        node = replace(node, inputs=node.inputs[:1], attrs=node.attrs | {"indices": static})
    yield node


def _power(node: Node, graph: Graph) -> Iterator[Node]:
    # As an argument, the exponent would cost a logarithm an element.
    power = graph.constants.get(node.inputs[1])
    if power is not None and power.ndim <= _rank(node, graph) and power.size == 1 and power.item() in (2, 3):
        return _chain(node, *[("Mul", node.inputs[:1], {})] * (int(power.item()) - 1))
    return iter([node])


REWRITES: dict[str, Callable[[Node, Graph], Iterator[Node]]] = {
    "Attention": _attention,
    "BatchNormalization": _batch_norm,
    "Conv": _conv,
    "Gather": _gather,
    "Gemm": _gemm,
    "GlobalAveragePool": _global_pool,
    "GlobalMaxPool": _global_pool,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _normalisation,
    "LayerNormalization": _normalisation,
    "Pow": _power,
    "PRelu": _prelu,
    "RMSNormalization": _normalisation,
    "Transpose": _transpose,
    "Upsample": lambda node, graph: iter([replace(node, op="Resize")]),
}
