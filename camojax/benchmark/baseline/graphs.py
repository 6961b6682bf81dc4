"""A converted ONNX graph as the calls that the usual PyTorch module of that network would make.

The graph's axes are channels-last. That is only a view: the `Form` decides the order in memory.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from camojax.benchmark.baseline.forms import Form, NoTwin
from camojax.convert.graph import Node
from camojax.convert.model import Program
from camojax.types import Weights

Layer = Callable[..., Any]

# The constant factors and terms that follow a layer, and that PyTorch's own takes as arguments.
_TAILS = {"Conv": ["Add"], "MatMul": ["Add"], "Normalise": ["Mul", "Add"]}
_PLAIN: dict[str, Layer] = {
    "Add": torch.add,
    "Div": torch.div,
    "Dropout": lambda x: x,
    "HardSwish": functional.hardswish,
    "Identity": lambda x: x,
    "MatMul": torch.matmul,
    "Mul": torch.mul,
    "Relu": functional.relu,
    "Sigmoid": torch.sigmoid,
    "Sqrt": torch.sqrt,
    "Sub": torch.sub,
    "Tanh": torch.tanh,
}


def translate(program: Program, weights: Weights, form: Form, output: int) -> Callable[[Tensor], Tensor]:
    """Returns the graph as a function. It takes any batch that the graph keeps on the first axis."""
    uses = Counter([name for node in program.nodes for name in node.inputs] + list(program.outputs))
    constants: dict[str, Tensor] = {}
    steps, nodes = [], list(program.nodes)
    while nodes:
        node = nodes.pop(0)
        outputs, tail = node.outputs, []
        for op in _TAILS.get(node.op, []) if node.op != "MatMul" or node.inputs[1] in weights else []:
            if not (
                nodes and nodes[0].op == op and nodes[0].inputs[0] == outputs[0] and uses[outputs[0]] == 1
            ):
                break
            if (constant := weights.get(nodes[0].inputs[1])) is None or set(constant.shape[:-1]) - {1}:
                break
            outputs = nodes.pop(0).outputs
            tail.append(form.tensor(constant.reshape(-1)))
        layer, inputs = _layer(node, weights, tail, form)
        constants |= {name: form.tensor(weights[name]) for name in inputs if name in weights}
        steps.append((layer, inputs, outputs))
    last_read = {name: number for number, (_, inputs, _) in enumerate(steps) for name in inputs}
    result = program.outputs[output]

    def run(x: Tensor) -> Tensor:
        values = {**constants, program.inputs[0]: x}
        for number, (layer, inputs, outputs) in enumerate(steps):
            made = layer(*[values[name] for name in inputs])
            # Freed as a module's locals would be, so that the memory is used again while it is in the cache.
            for name in inputs:
                if last_read[name] == number and name != result:
                    values.pop(name, None)
            values.update(zip(outputs, made if isinstance(made, tuple) else [made], strict=False))
        return values[result]

    return run


def _layer(node: Node, weights: Weights, tail: list[Tensor], form: Form) -> tuple[Layer, Sequence[str]]:
    attrs, constant = node.attrs, weights.get(node.inputs[-1])
    if node.op == "Conv":
        return _conv(node, form.kernel(constant), *tail), node.inputs[:1]
    if node.op == "MatMul" and constant is not None:
        weight = form.kernel(constant)
        return lambda x: functional.linear(x, weight, *tail), node.inputs[:1]
    if node.op == "PRelu" and constant is not None:
        slope = form.tensor(constant.reshape(-1))
        return lambda x: form.prelu(x.movedim(-1, 1), slope).movedim(1, -1), node.inputs[:1]
    if node.op == "Normalise" and len(attrs["axes"]) == 1:
        return partial(_layer_norm, attrs["axes"][0], attrs.get("epsilon", 1e-5), tail), node.inputs
    return _PLAIN.get(node.op) or _with_attributes(node), node.inputs


def _layer_norm(axis: int, epsilon: float, affine: list[Tensor], x: Tensor) -> Tensor:
    weight, bias = [*affine, None, None][:2]
    return functional.layer_norm(x.movedim(axis, -1), [x.shape[axis]], weight, bias, epsilon).movedim(
        -1, axis
    )


def _windowed(node: Node, apply: Layer, **more: Any) -> Layer:
    attrs = node.attrs
    top, left, *after = attrs.get("pads", [0] * 4)
    if after != [top, left] or attrs.get("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        raise NoTwin(f"one of its {node.op} nodes has uneven padding")
    apply = partial(apply, stride=attrs.get("strides", [1, 1]), padding=[top, left], **more)
    return lambda x: apply(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def _conv(node: Node, weight: Tensor, bias: Tensor | None = None) -> Layer:
    dilation, groups = node.attrs.get("dilations", [1, 1]), node.attrs.get("group", 1)
    return _windowed(node, functional.conv2d, weight=weight, bias=bias, dilation=dilation, groups=groups)


def _with_attributes(node: Node) -> Layer:
    attrs = node.attrs
    axes, keep = tuple(attrs.get("axes", ())), bool(attrs.get("keepdims", 1))
    match node.op:
        case "MaxPool" | "AveragePool":
            window = {"kernel_size": attrs["kernel_shape"], "ceil_mode": bool(attrs.get("ceil_mode"))}
            average = partial(functional.avg_pool2d, count_include_pad=bool(attrs.get("count_include_pad")))
            return _windowed(node, functional.max_pool2d if node.op == "MaxPool" else average, **window)
        case "Clip":
            low, high = (np.asarray(attrs.get(*end)).item() for end in (("min", -np.inf), ("max", np.inf)))
            clip = functional.hardtanh if np.isfinite([low, high]).all() else torch.clamp
            return lambda x: clip(x, low, high)
        case "Concat":
            return lambda *parts: torch.cat(parts, axes[0])
        case "Expand":
            return lambda x: x.expand(torch.broadcast_shapes(x.shape, attrs["shape"]))
        case "Flatten":
            return lambda x: x.flatten(attrs.get("axis", 1))
        case "Gelu":
            return partial(functional.gelu, approximate=attrs.get("approximate", "none"))
        case "LeakyRelu":
            return partial(functional.leaky_relu, negative_slope=attrs.get("alpha", 0.01))
        case "Pad" if attrs.get("mode", "constant") == "constant":
            sides = dict(zip(axes, np.reshape(attrs["pads"], (2, -1)).T.tolist(), strict=True))
            value = np.asarray(attrs.get("value", 0)).item()
            return lambda x: functional.pad(
                x, [side for axis in range(x.ndim)[::-1] for side in sides.get(axis, (0, 0))], value=value
            )
        case "ReduceL2":
            return partial(torch.linalg.vector_norm, dim=axes, keepdim=keep)
        case "ReduceMean":
            return partial(torch.mean, dim=axes, keepdim=keep)
        case "Reshape":
            return lambda x: x.reshape(len(x), *attrs["shape"][1:])
        case "Slice":
            bounds = zip(attrs["starts"], attrs["ends"], attrs.get("steps", [1] * len(axes)), strict=True)
            cuts = {axis: slice(*ends) for axis, ends in zip(axes, bounds, strict=False)}
            return lambda x: x[tuple(cuts.get(axis, slice(None)) for axis in range(x.ndim))]
        case "Softmax" if len(axes) == 1:
            return partial(torch.softmax, dim=axes[0])
        case "Split":
            sizes, parts = attrs.get("split"), len(node.outputs)
            return lambda x: tuple(x.split(sizes, axes[0]) if sizes else x.chunk(parts, axes[0]))
        case "Squeeze":
            return lambda x: x.squeeze(axes)
        case "Transpose":
            return lambda x: x.permute(tuple(attrs["perm"]))
    raise NoTwin(f"the baseline has no {node.op} operator")
