"""ONNX operators on values that depend on the input. Constants are worked out at load instead."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Shaped
from onnx import TensorProto

from camojax.convert.graph import MAX_NUMBERS, ConversionError, Node
from camojax.ops import kernels
from camojax.ops.windows import Maps, Window

type Operator = Callable[..., Any]  # (node, *inputs) -> an array or a list of them

FLOAT_TYPES = {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE}


def _plain(function: Callable[..., Array]) -> Operator:
    return lambda node, *inputs: function(*inputs)


def _binary(function: Callable[[Array, Array], Array]) -> Operator:
    """Broadcasts the inputs to one rank only, since XLA would store and read a bias broadcast in full."""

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
    low, high = node.attrs.get("min", -math.inf), node.attrs.get("max", math.inf)
    return kernels.clip(x, np.asarray(low).item(), np.asarray(high).item())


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
    return lambda node, x: function(x, tuple(node.attrs["axes"]), keepdims=node.attrs.get("keepdims") != 0)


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


def _local_response_norm(node: Node, x: Array) -> Array:
    size, channels = node.attrs["size"], [axis in node.attrs["axes"] for axis in range(x.ndim)]
    total = lax.reduce_window(x * x, 0.0, lax.add, [size if c else 1 for c in channels], [1] * x.ndim, "SAME")
    divisor = node.attrs.get("bias", 1.0) + node.attrs.get("alpha", 1e-4) / size * total
    return x * divisor ** -node.attrs.get("beta", 0.75)


def _slice(node: Node, x: Array) -> Array:
    index = [slice(None)] * x.ndim
    steps = node.attrs.get("steps", [1] * x.ndim)
    cuts = map(slice, node.attrs["starts"], node.attrs["ends"], steps)
    for axis, cut in zip(node.attrs["axes"], cuts, strict=False):
        index[axis] = cut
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


_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _resize(node: Node, x: Array) -> Array:
    """Resizes by a product with one small matrix for each axis."""
    axes = node.attrs["axes"]
    sides = [x.shape[axis] for axis in axes]
    for axis, side, (size, scale) in zip(axes, sides, _new_sides(node, sides), strict=True):
        if (size, scale) != (side, 1):
            if max(size, side) * side > MAX_NUMBERS:
                raise ConversionError(f"an axis of {side:,} to {size:,} pixels is too long")
            matrix = _interpolation(node, _sources(node, side, size, scale), side, scale)
            resized = jnp.tensordot(x, matrix.astype(x.dtype), (axis, 1), precision="highest")
            x = jnp.moveaxis(resized, -1, axis)
    return x


def _new_sides(node: Node, sides: list[int]) -> list[tuple[int, float]]:
    """The new size and the scale of each axis."""
    if not (sizes := node.attrs.get("sizes")):
        scales = zip(sides, node.attrs["scales"], strict=True)
        return [(math.floor(np.float32(side) * np.float32(scale)), scale) for side, scale in scales]
    ratios = [size / side for size, side in zip(sizes, sides, strict=True)]
    policy = node.attrs.get("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return list(zip(sizes, ratios, strict=True))
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return [(int(side * scale + 0.5), scale) for side in sides]


def _sources(node: Node, side: int, size: int, scale: float) -> Float[np.ndarray, " size"]:
    """Where on the input each output pixel lies."""
    index = np.arange(size)
    centred = (index + 0.5) / scale - 0.5
    match node.attrs.get("coordinate_transformation_mode", "half_pixel" if node.opset > 10 else "asymmetric"):
        case "half_pixel":
            return centred
        case "half_pixel_symmetric":
            return centred + side / 2 * (1 - size / (scale * side))
        case "pytorch_half_pixel":
            return centred * (size > 1)
        case "tf_half_pixel_for_nn":
            return centred + 0.5
        case "align_corners":
            return index * (side - 1) / max(size - 1, 1)
        case "asymmetric":
            return index / scale
        case other:
            raise ConversionError(f"its mode {other} is not supported")


def _interpolation(
    node: Node, sources: Float[np.ndarray, " size"], side: int, scale: float
) -> Float[np.ndarray, "size side"]:
    mode = node.attrs.get("mode", "nearest")
    if mode == "nearest":
        default = "round_prefer_floor" if node.opset > 10 else "floor" if scale >= 1 else "ceil"
        nearest = _ROUNDINGS[node.attrs.get("nearest_mode", default)](sources)
        return np.eye(side)[nearest.clip(0, side - 1).astype(int)]
    stretch = min(scale, 1) if node.attrs.get("antialias") else 1
    margin = math.ceil(2 / stretch) + 1
    places = np.arange(-margin, side + margin)
    gap = np.abs(sources[:, None] - places) * stretch
    if mode == "cubic":
        a = node.attrs.get("cubic_coeff_a", -0.75)
        near, far = np.polyval([a + 2, -a - 3, 0, 1], gap), np.polyval([a, -5 * a, 8 * a, -4 * a], gap)
        weights = np.where(gap < 1, near, far * (gap < 2))
    else:
        weights = np.maximum(1 - gap, 0)
    if node.attrs.get("exclude_outside"):
        weights *= (places >= 0) & (places < side)
    return weights / weights.sum(axis=1, keepdims=True) @ np.eye(side)[places.clip(0, side - 1)]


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
    "LRN": _local_response_norm,
    "Normalise": lambda node, x: kernels.normalise(x, node.attrs.get("epsilon", 1e-5), node.attrs["axes"]),
    "Pad": _pad,
    "Resize": _resize,
    "RmsNormalise": _rms_normalise,
    "Slice": _slice,
    "Softmax": lambda node, x: jax.nn.softmax(x, tuple(node.attrs["axes"])),
    "Split": _split,
}


def _window(node: Node, x: Maps, size: Sequence[int]) -> tuple[Window, list[int]]:
    """A node's window, padded by ONNX's rules, and its dilation."""
    rank, padding = len(size), []
    strides, dilation = (node.attrs.get(name, [1] * rank) for name in ("strides", "dilations"))
    pads, mode = node.attrs.get("pads", [0] * 2 * rank), node.attrs.get("auto_pad", "NOTSET")
    for axis, (side, step) in enumerate(zip(x.shape[1:-1], strides, strict=True)):
        reach = (size[axis] - 1) * dilation[axis] + 1
        low, high = (0, 0) if mode == "VALID" else (pads[axis], pads[axis + rank])
        if mode.startswith("SAME"):
            total = max((math.ceil(side / step) - 1) * step + reach - side, 0)
            low = (total + (mode == "SAME_LOWER")) // 2
            high = total - low
        elif node.attrs.get("ceil_mode") and mode != "VALID":
            last = math.ceil((side + low + high - reach) / step) * step
            if last >= side + low:  # a window may not start in the far padding
                last -= step
            high = last + reach - side - low
        padding.append((low, high))
    return Window.over(x, size, strides, padding), dilation


def _conv(node: Node, x: Maps, kernel: Float[Array, "*window inputs outputs"]) -> Maps:
    window, dilation = _window(node, x, kernel.shape[:-2])
    return kernels.conv(x, kernel, window.strides, window.padding, dilation, node.attrs.get("group", 1))


def _average_pool(node: Node, x: Maps) -> Maps:
    window, dilation = _window(node, x, node.attrs["kernel_shape"])
    total = kernels.pool(x, 0.0, lax.add, window, dilation)
    # The padding that `ceil_mode` adds is never counted.
    stated, _ = _window(replace(node, attrs=node.attrs | {"ceil_mode": 0}), x, window.size)
    counts = np.ones((), np.float32)
    for axis, (side, size, step, (before, _)) in enumerate(zip(*window, strict=True)):
        low, high = stated.padding[axis] if node.attrs.get("count_include_pad") else (0, 0)
        starts = np.arange(total.shape[axis + 1]) * step - before
        places = np.add.outer(starts, np.arange(size) * dilation[axis])
        counts = np.multiply.outer(counts, ((places >= -low) & (places < side + high)).sum(axis=1))
    return total * jnp.asarray(1 / counts, x.dtype)[None, ..., None]


# These take and give channels-last maps.
WINDOWED: dict[str, Operator] = {
    "AveragePool": _average_pool,
    "Conv": _conv,
    "MaxPool": lambda node, x: kernels.max_pool(x, *_window(node, x, node.attrs["kernel_shape"])),
}


def _reshape(node: Node, x: Array) -> Array:
    copies, shape = not node.attrs.get("allowzero"), node.attrs["shape"]
    return x.reshape([x.shape[i] if size == 0 and copies else size for i, size in enumerate(shape)])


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


def _reverse_sequence(node: Node, x: Array) -> Array:
    time, batch = node.attrs.get("time_axis", 0), node.attrs.get("batch_axis", 1)
    places, lengths = np.indices(x.shape, sparse=True), np.array(node.attrs["sequence_lens"])
    if lengths.shape != (x.shape[batch],) or not 0 <= lengths.min() <= lengths.max() <= x.shape[time]:
        raise ConversionError("its lengths do not fit its input")
    if lengths.min() == x.shape[time]:  # a mirror image, which needs no gather
        return jnp.flip(x, time)
    steps, ends = places[time], lengths[places[batch]]
    return jnp.take_along_axis(x, np.where(steps < ends, ends - 1 - steps, steps), time)


def _attention(
    node: Node,
    queries: Float[Array, "batch ..."],
    keys: Float[Array, "batch ..."],
    values: Float[Array, "batch ..."],
    mask: Shaped[Array, "..."] | None = None,
) -> Float[Array, "batch ..."]:
    """Each input is batch x heads x tokens x size, or batch x tokens x (heads x size)."""
    attrs, packed = node.attrs, queries.ndim == 3
    if max(attrs.get("left_window_size", -1), attrs.get("right_window_size", -1)) >= 0:
        raise ConversionError("sliding windows are not supported")
    if packed:
        queries, keys, values = (
            x.reshape(*x.shape[:2], attrs[f"{kind}_num_heads"], -1).swapaxes(1, 2)
            for x, kind in ((queries, "q"), (keys, "kv"), (values, "kv"))
        )
    keys, values = (jnp.repeat(x, queries.shape[1] // x.shape[1], axis=1) for x in (keys, values))
    scores = queries * attrs.get("scale", queries.shape[-1] ** -0.5) @ keys.mT
    if cap := attrs.get("softcap"):
        scores = cap * jnp.tanh(scores / cap)
    allowed = None
    if mask is not None:
        mask = jnp.broadcast_to(mask, scores.shape)
        scores, allowed = (scores, mask) if mask.dtype == bool else (scores + mask, mask != -jnp.inf)
    if attrs.get("is_causal"):
        earlier = jnp.tri(scores.shape[2], scores.shape[3], dtype=bool)[None, None]
        allowed = earlier if allowed is None else allowed & earlier
    mixed = jax.nn.softmax(scores, where=allowed) @ values
    return mixed.swapaxes(1, 2).reshape(len(mixed), mixed.shape[2], -1) if packed else mixed


# These need their inputs' axes in ONNX's own order.
ORDERED: dict[str, Operator] = {
    "Attention": _attention,
    "Einsum": lambda node, *inputs: jnp.einsum(node.attrs["equation"], *inputs),
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": _gather,
    "MatMul": _matmul,
    "Reshape": _reshape,
    "ReverseSequence": _reverse_sequence,
    "Squeeze": lambda node, x: jnp.squeeze(x, node.attrs.get("axes")),
    "Tile": lambda node, x: jnp.tile(x, node.attrs["repeats"]),
    "Transpose": lambda node, x: x.transpose(node.attrs["perm"]),
    "Unsqueeze": lambda node, x: jnp.expand_dims(x, node.attrs["axes"]),
}

OPERATORS = ELEMENTWISE | ALONG_AXES | WINDOWED | ORDERED


def run_node(node: Node, inputs: list[Any]) -> list[Array]:
    """Computes a node's outputs. Convolutions and pools take and give channels-last maps."""
    results = OPERATORS[node.op](node, *map(jnp.asarray, inputs))
    return results if isinstance(results, list) else [results]


def run_in_onnx_order(node: Node, inputs: list[Any]) -> list[Array]:
    """Computes a node's outputs in a graph whose maps are still channels-first."""
    if node.op not in WINDOWED:
        return run_node(node, inputs)
    return [jnp.moveaxis(y, -1, 1) for y in run_node(node, [jnp.moveaxis(inputs[0], 1, -1), *inputs[1:]])]
