"""ONNX operators on values that depend on the input. Constants are worked out at load instead."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array
from onnx import TensorProto

from camojax.convert import attention, resizing, windows
from camojax.convert.graph import ConversionError, Node
from camojax.ops import kernels

Operator: TypeAlias = Callable[..., Any]  # (node, *inputs) -> an array or a list of them

FLOAT_TYPES = {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE}
# What NumPy, JAX and onnx raise for a node that makes no sense.
NODE_ERRORS = (
    ConversionError,
    ArithmeticError,
    AssertionError,
    LookupError,
    MemoryError,
    RuntimeError,
    TypeError,
    ValueError,
)


def _plain(function: Callable[..., Array]) -> Operator:
    return lambda node, *inputs: function(*inputs)


def _binary(function: Callable[[Array, Array], Array]) -> Operator:
    """Only ranks are made equal: XLA would keep a bias that was broadcast in full, and read it all."""

    def apply(node: Node, *inputs: Array) -> Array:
        rank = max(x.ndim for x in inputs)
        return reduce(function, (lax.broadcast_to_rank(x, rank) for x in inputs))

    return apply


def _cast(node: Node, x: Array) -> Array:
    if node.attrs["to"] in FLOAT_TYPES:
        return x.astype(float)
    if node.attrs["to"] == TensorProto.BOOL:
        return x.astype(bool)
    if jnp.issubdtype(x.dtype, jnp.floating):
        raise ConversionError("it rounds values to integers, which leaves no gradient")
    return x.astype(int)


def _hard_sigmoid(node: Node, x: Array) -> Array:
    return jnp.clip(node.attrs.get("alpha", 0.2) * x + node.attrs.get("beta", 0.5), 0, 1)


def _gelu(node: Node, x: Array) -> Array:
    return jax.nn.gelu(x) if node.attrs.get("approximate") == "tanh" else kernels.gelu(x)


def _clip(node: Node, x: Array) -> Array:
    low, high = (
        np.asarray(node.attrs.get(*bound)).item() for bound in (("min", -math.inf), ("max", math.inf))
    )
    return kernels.clip(x, low, high)


# Each output element depends on the same element of each input alone, so any layout serves.
ELEMENTWISE: dict[str, Operator] = {
    "Abs": _plain(jnp.abs),
    "Add": _binary(jnp.add),
    "And": _binary(jnp.logical_and),
    "Cast": _cast,
    "Clip": _clip,
    "Cos": _plain(jnp.cos),
    "Div": _binary(lax.div),  # truncates integers, as ONNX does
    "Dropout": lambda node, x, *unused: x,
    "Elu": lambda node, x: jax.nn.elu(x, node.attrs.get("alpha", 1.0)),
    "Equal": _binary(jnp.equal),
    "Erf": _plain(lax.erf),
    "Exp": _plain(jnp.exp),
    "Gelu": _gelu,
    "Greater": _binary(jnp.greater),
    "GreaterOrEqual": _binary(jnp.greater_equal),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": _plain(jax.nn.hard_swish),
    "Identity": lambda node, x: x,
    "LeakyRelu": lambda node, x: kernels.prelu(x, jnp.asarray(node.attrs.get("alpha", 0.01))),
    "Less": _binary(jnp.less),
    "LessOrEqual": _binary(jnp.less_equal),
    "Log": _plain(jnp.log),
    "Max": _binary(jnp.maximum),
    "Min": _binary(jnp.minimum),
    "Mish": _plain(jax.nn.mish),
    "Mul": _binary(jnp.multiply),
    "Neg": _plain(jnp.negative),
    "Not": _plain(jnp.logical_not),
    "Or": _binary(jnp.logical_or),
    "Pow": _binary(lambda x, power: jnp.power(x, power).astype(x.dtype)),
    "PRelu": _plain(kernels.prelu),
    "Reciprocal": _plain(jnp.reciprocal),
    "Relu": _plain(kernels.relu),
    "Sigmoid": _plain(jax.nn.sigmoid),
    "Sin": _plain(jnp.sin),
    "Softplus": _plain(jax.nn.softplus),
    "Sqrt": _plain(jnp.sqrt),
    "Sub": _binary(jnp.subtract),
    "Sum": _binary(jnp.add),
    "Swish": lambda node, x: x * jax.nn.sigmoid(node.attrs.get("alpha", 1.0) * x),
    "Tanh": _plain(jnp.tanh),
    "Where": lambda node, *inputs: jnp.where(*jnp.broadcast_arrays(*inputs)),
}


def _reduction(function: Callable[..., Array]) -> Operator:
    return lambda node, x: function(
        x, tuple(node.attrs["axes"]), keepdims=bool(node.attrs.get("keepdims", 1))
    )


def _length(x: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    squared = jnp.square(x).sum(axes, keepdims=keepdims)
    # The square root has no finite gradient at zero.
    return jnp.where(squared == 0, 0, jnp.sqrt(jnp.where(squared == 0, 1, squared)))


def _lp_normalise(node: Node, x: Array) -> Array:
    axes = tuple(node.attrs["axes"])
    length = jnp.abs(x).sum(axes, keepdims=True) if node.attrs.get("p") == 1 else _length(x, axes, True)
    return x / jnp.where(length == 0, 1, length)


def _rms_normalise(node: Node, x: Array) -> Array:
    mean_square = jnp.square(x).mean(tuple(node.attrs["axes"]), keepdims=True)
    return x * lax.rsqrt(mean_square + node.attrs.get("epsilon", 1e-5))


def _slice(node: Node, x: Array) -> Array:
    index = [slice(None)] * x.ndim
    steps = node.attrs.get("steps", [1] * x.ndim)
    for axis, *bounds in zip(
        node.attrs["axes"], node.attrs["starts"], node.attrs["ends"], steps, strict=False
    ):
        index[axis] = slice(*bounds)
    return x[tuple(index)]


def _split(node: Node, x: Array) -> list[Array]:
    (axis,), parts = node.attrs["axes"], len(node.outputs)
    sizes = node.attrs.get("split") or [math.ceil(x.shape[axis] / parts)] * parts
    return jnp.split(x, np.cumsum(sizes)[:-1].tolist(), axis)


def _pad(node: Node, x: Array) -> Array:
    axes, pads, mode = node.attrs["axes"], node.attrs["pads"], node.attrs.get("mode", "constant")
    sides = np.zeros((x.ndim, 2), int)
    sides[list(axes)] = np.reshape(pads, (2, -1)).T
    if mode == "constant":
        value = np.asarray(node.attrs.get("value", 0), x.dtype).reshape(())
        return lax.pad(x, value, [(low, high, 0) for low, high in sides])
    cropped = lax.pad(x, np.zeros((), x.dtype), [(low, high, 0) for low, high in np.minimum(sides, 0)])
    return jnp.pad(cropped, np.maximum(sides, 0), mode)


REDUCTIONS: dict[str, Operator] = {
    "ReduceL2": _reduction(_length),
    "ReduceMax": _reduction(jnp.max),
    "ReduceMean": _reduction(jnp.mean),
    "ReduceMin": _reduction(jnp.min),
    "ReduceSum": _reduction(jnp.sum),
    "ReduceSumSquare": _reduction(lambda x, axes, keepdims: jnp.square(x).sum(axes, keepdims=keepdims)),
}

# These work along `attrs["axes"]`, so any layout serves once the axes are renumbered.
ALONG_AXES: dict[str, Operator] = {
    **REDUCTIONS,
    "Concat": lambda node, *inputs: jnp.concatenate(inputs, *node.attrs["axes"]),
    "LogSoftmax": lambda node, x: jax.nn.log_softmax(x, tuple(node.attrs["axes"])),
    "LpNormalization": _lp_normalise,
    "Normalise": lambda node, x: kernels.normalise(x, node.attrs.get("epsilon", 1e-5), node.attrs["axes"]),
    "Pad": _pad,
    "Resize": resizing.resize,
    "RmsNormalise": _rms_normalise,
    "Slice": _slice,
    "Softmax": lambda node, x: jax.nn.softmax(x, tuple(node.attrs["axes"])),
    "Split": _split,
}

# These take and give channels-last maps.
WINDOWED: dict[str, Operator] = {
    "AveragePool": windows.average_pool,
    "Conv": windows.conv,
    "MaxPool": windows.max_pool,
}


def _reshape(node: Node, x: Array) -> Array:
    copies = not node.attrs.get("allowzero")
    return x.reshape(
        [x.shape[i] if size == 0 and copies else size for i, size in enumerate(node.attrs["shape"])]
    )


def _with_attribute(function: Callable[..., Array], name: str) -> Operator:
    return lambda node, x: function(x, node.attrs.get(name))


def _expand(node: Node, x: Array) -> Array:
    return jnp.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(node.attrs["shape"])))


def _flatten(node: Node, x: Array) -> Array:
    axis = node.attrs.get("axis", 1)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def _matmul(node: Node, a: Array, b: Array) -> Array:
    if b.ndim == 2 and jnp.issubdtype(a.dtype, jnp.floating):
        return kernels.dense(a, b)
    with jax.numpy_rank_promotion("allow"):
        return jnp.matmul(a, b)


def _gather(node: Node, x: Array, indices: Array | None = None) -> Array:
    chosen = node.attrs["indices"] if indices is None else indices
    return x[(slice(None),) * (node.attrs.get("axis", 0) % x.ndim) + (chosen,)]


# These need their inputs' axes in ONNX's own order.
ORDERED: dict[str, Operator] = {
    "Attention": attention.attention,
    "Einsum": lambda node, *inputs: jnp.einsum(node.attrs["equation"], *inputs),
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": _gather,
    "MatMul": _matmul,
    "Reshape": _reshape,
    "Squeeze": _with_attribute(jnp.squeeze, "axes"),
    "Tile": _with_attribute(jnp.tile, "repeats"),
    "Transpose": _with_attribute(jnp.transpose, "perm"),
    "Unsqueeze": _with_attribute(jnp.expand_dims, "axes"),
}

OPERATORS = ELEMENTWISE | ALONG_AXES | WINDOWED | ORDERED


def run_node(node: Node, inputs: list[Any]) -> list[Array]:
    """The node's outputs. Convolutions and pools take and give channels-last maps."""
    results = OPERATORS[node.op](node, *map(jnp.asarray, inputs))
    return results if isinstance(results, list) else [results]


def run_in_onnx_order(node: Node, inputs: list[Any]) -> list[Array]:
    """The node's outputs, for a graph that has not been laid out yet."""
    if node.op not in WINDOWED:
        return run_node(node, inputs)
    return [jnp.moveaxis(y, -1, 1) for y in run_node(node, [jnp.moveaxis(inputs[0], 1, -1), *inputs[1:]])]
