"""Converts an ONNX model into a pure function and its weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnx.inliner
from jaxtyping import Array, ArrayLike

from camojax.convert.graph import ConversionError, Graph, Node, Shape
from camojax.convert.operators import FLOAT_TYPES, run_node
from camojax.convert.optimising import fold, lay_out, unbatch
from camojax.convert.reading import declared_shape, read_model, real_inputs
from camojax.convert.specialising import specialise
from camojax.errors import InputError
from camojax.files.hashing import hash_values
from camojax.ops.platforms import lowering_for, on_cpu

# These lose nothing in bfloat16 but the rounding of their result. Sums, quotients and the rest get float32.
_IN_BFLOAT16 = {
    *("Add", "Mul", "Clip", "Gelu", "LeakyRelu", "PRelu", "Relu", "MaxPool", "Normalise"),
    *("Concat", "Flatten", "Identity", "Pad", "Reshape", "Slice", "Split", "Transpose"),
}


@dataclass(frozen=True)
class Program:
    """A graph as a function of its weights and inputs. Models that differ only in weights share one."""

    signature: str
    nodes: Sequence[Node] = field(compare=False, repr=False)
    inputs: Sequence[str] = field(compare=False, repr=False)
    outputs: Sequence[str] = field(compare=False, repr=False)

    def __call__(self, weights: dict[str, ArrayLike], *inputs: ArrayLike) -> tuple[Array, ...]:
        values = weights | dict(zip(self.inputs, inputs, strict=True))
        for node in self.nodes:
            operands = [values[name] for name in node.inputs]
            results = run_node(node, operands if on_cpu() else _cast_inputs(node, operands))
            values.update(zip(node.outputs, results, strict=True))
        outputs = (jnp.asarray(values[name]) for name in self.outputs)
        return tuple(y.astype(jnp.float32) if y.dtype == jnp.bfloat16 else y for y in outputs)


def _cast_inputs(node: Node, inputs: list[Any]) -> list[Any]:
    """Keeps maps in bfloat16 between layers with such kernels, since moving bytes limits an accelerator."""
    inputs = [jnp.asarray(x) for x in inputs]
    if not any(x.dtype == jnp.bfloat16 for x in inputs):
        return inputs
    if node.inputs[-1].endswith("kernel"):
        x, kernel = inputs
        is_head = x.size == x.shape[-1]  # one vector: rounding it would save nothing
        return [x.astype(jnp.float32 if is_head else kernel.dtype), kernel]
    dtype = jnp.bfloat16 if node.op in _IN_BFLOAT16 else jnp.float32
    return [x.astype(dtype) if jnp.issubdtype(x.dtype, jnp.floating) else x for x in inputs]


@dataclass(frozen=True)
class Converted:
    apply: Program
    weights: dict[str, np.ndarray]  # those of matrix products and convolutions end in "kernel"
    input_shapes: list[Shape]
    output_shapes: list[Shape]
    output_names: list[str]


def convert(
    model: Path | onnx.ModelProto, input_shapes: Sequence[Shape] | None = None, *, one_item: bool = False
) -> Converted:
    """An ONNX model as a pure function of fixed shapes, and its weights. `jax.vmap` batches it.

    Args:
        model: The file, or the model itself.
        input_shapes: By default those declared, with a free batch as 1.
        one_item: Cuts the batch of a graph with one input down to 1, where that is certain to give the same
            results. The result's `input_shapes` say whether it was.
    """
    if not isinstance(model, onnx.ModelProto):
        try:
            return convert(read_model(model), input_shapes, one_item=one_item)
        except ConversionError as error:
            raise InputError(f"{model} cannot be used: {error}.") from None
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    inputs = real_inputs(model)
    shapes = [tuple(shape) for shape in input_shapes or map(_fixed_shape, inputs)]
    specs = {
        entry.name: jax.ShapeDtypeStruct(shape, _dtype(entry))
        for entry, shape in zip(inputs, shapes, strict=True)
    }
    with lowering_for("gpu"):  # only shapes are wanted, and the CPU's lowerings are slower to trace
        graph = specialise(model, specs)
        if one_item and shapes[0][0] > 1:
            graph = unbatch(graph, *specs.values()) or graph
    shapes, output_shapes = list(map(graph.shape, graph.inputs)), list(map(graph.shape, graph.outputs))
    fold(graph)
    lay_out(graph)
    program, weights = _extract(graph)
    return Converted(program, weights, shapes, output_shapes, [output.name for output in model.graph.output])


def _fixed_shape(entry: onnx.ValueInfoProto) -> Shape:
    shape = declared_shape(entry)
    if None in shape[1:]:
        raise ConversionError(f"its input {entry.name!r} has no fixed size: export it with one")
    return tuple(size or 1 for size in shape)


def _dtype(entry: onnx.ValueInfoProto) -> np.dtype:
    kind = entry.type.tensor_type.elem_type
    # Pictures declared as bytes are taken as floats, or they could have no gradient.
    if kind in FLOAT_TYPES or kind == onnx.TensorProto.UINT8:
        return np.dtype(np.float32)
    return jax.dtypes.canonicalize_dtype(onnx.helper.tensor_dtype_to_np_dtype(kind))


def _extract(graph: Graph) -> tuple[Program, dict[str, np.ndarray]]:
    """Names everything by its position, so that the exporter's names do not tell equal graphs apart."""
    names = {name: f"input {index}" for index, name in enumerate(graph.inputs)}
    weights: dict[str, np.ndarray] = {}

    def rename(name: str, role: str = "constant") -> str:
        if name not in graph.constants:
            return names.setdefault(name, str(len(names)))
        key = f"{len(weights):05} {role}"
        weights[key] = np.array(graph.constants[name], order="C", copy=None)
        return key

    nodes = []
    for node in graph.nodes:
        kernel = graph.constants.get(node.inputs[-1]) if node.op in ("Conv", "MatMul") else None
        is_kernel = kernel is not None and (node.op == "Conv" or kernel.ndim == 2)
        inputs = [rename(name, "kernel" if is_kernel else "constant") for name in node.inputs]
        nodes.append(Node(node.op, inputs, [rename(name) for name in node.outputs], node.attrs, node.opset))
    inputs, outputs = [names[name] for name in graph.inputs], [rename(name) for name in graph.outputs]
    attrs = (part for node in nodes for item in sorted(node.attrs.items()) for part in item)
    wiring = [(node.op, node.inputs, node.outputs, node.opset) for node in nodes]
    signature = hash_values(wiring, outputs, [weight.shape for weight in weights.values()], *attrs)
    return Program(signature, nodes, inputs, outputs), weights
