"""Fixes a graph's input shapes, and works out everything that does not depend on the input's values."""

import math
import re
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from camojax.convert.canonicalise import REWRITES, standard_form
from camojax.convert.graph import MAX_NUMBERS, ConversionError, Graph, Node, upstream
from camojax.convert.operators import FLOAT_TYPES, OPERATORS, WINDOWED, run_in_onnx_order
from camojax.convert.reading import names_read

SUPPORTED = {*OPERATORS, *REWRITES, "CastLike", "If", "Shape", "Size"} - {"Normalise", "RmsNormalise"}
OLDEST_OPSET = 7
_STANDARD_DOMAINS = ("", "ai.onnx")
# These are refused even on constants: a loop could run for ever, and random numbers differ at each load.
_NEVER = re.compile("Loop|Scan|SequenceMap|Random|Bernoulli|Multinomial")
_ROUNDING = re.compile("Quantize|QLinear|Integer|Ceil|Floor|Round|Sign")
# On constants too these run as our own operators: onnx's reference lacks or misreads some of their opsets.
_OWN = {*WINDOWED, "BatchNormalization", "GroupNormalization", "LogSoftmax", "Resize", "Softmax", "Upsample"}
_COMPUTED_PER_STORED = 8  # a weight may be cast, dequantised, reshaped and transposed
_LONGEST_SETTING = 64  # inputs that decide a shape, such as pads, hold no more numbers


def specialise(model: onnx.ModelProto, inputs: dict[str, jax.ShapeDtypeStruct]) -> Graph:
    """The nodes that depend on the inputs' values, in standard form, with the shape of each result."""
    opset = next((entry.version for entry in model.opset_import if entry.domain in _STANDARD_DOMAINS), 0)
    if opset < OLDEST_OPSET:
        raise ConversionError(f"its opset is {opset}: export it again with opset {OLDEST_OPSET} or later")
    outputs = [output.name for output in model.graph.output]
    graph = Graph(list(inputs), outputs, shapes={name: spec.shape for name, spec in inputs.items()})
    most = MAX_NUMBERS * max([1, *(spec.shape[0] for spec in inputs.values() if spec.shape)])
    if any(spec.size > most for spec in inputs.values()):
        raise ConversionError(f"its input has over {MAX_NUMBERS:,} numbers: export it with a smaller one")
    jax.eval_shape(lambda traced: _Builder(graph, opset, dict(traced), most).add_graph(model.graph), inputs)
    if absent := [name for name in outputs if name not in graph.shapes and name not in graph.constants]:
        raise ConversionError(f"its output {absent[0]!r} is one that only training uses")
    return graph


@dataclass
class _Builder:
    """Fills a graph from ONNX's nodes. Its limits keep a small file from taking all of the memory."""

    graph: Graph
    opset: int
    traced: dict[str, Any]  # the values that depend on the inputs
    most_in_layer: int  # numbers in one node's outputs
    constants_left: int = MAX_NUMBERS  # numbers that may still be computed at load

    def add_graph(self, proto: onnx.GraphProto) -> None:
        sources = _needed_nodes(proto)
        _check_operators(sources, set(self.traced))
        for tensor in proto.initializer:
            try:
                self.graph.constants[tensor.name] = _as_float32(numpy_helper.to_array(tensor))
            except Exception:
                raise ConversionError(f"its weight {tensor.name!r} is damaged: export it again") from None
            self.constants_left += _COMPUTED_PER_STORED * self.graph.constants[tensor.name].size
        for source in sources:
            try:
                self._add(source)
            except Exception as error:  # NumPy, JAX and onnx raise many kinds for a node that makes no sense
                reason = f"it needs {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
                name = source.name or source.output[0]
                raise ConversionError(f"{source.op_type} node {name!r} cannot run: {reason}") from error

    def _value(self, name: str) -> Any:
        return self.traced[name] if name in self.traced else self.graph.constants[name]

    def _add(self, source: onnx.NodeProto) -> None:
        attrs = {attr.name: _attribute(attr) for attr in source.attribute}
        node = Node(source.op_type, list(source.input), list(source.output), attrs, self.opset)
        inputs = {name: self._value(name) for name in node.inputs if name}
        varies = any(name in self.traced for name in inputs)
        if node.op == "If":
            if varies:
                raise ConversionError("its condition depends on the picture")
            branch = attrs["then_branch" if inputs[node.inputs[0]].item() else "else_branch"]
            self.add_graph(branch)
            for inner, outer in zip(branch.output, node.outputs, strict=True):
                self._add(helper.make_node("Identity", [inner.name], [outer]))
        elif node.op == "CastLike":
            to = helper.np_dtype_to_tensor_dtype(np.dtype(inputs[node.inputs[1]].dtype))
            self._add(helper.make_node("Cast", node.inputs[:1], node.outputs, to=to))
        elif node.op in ("Shape", "Size"):
            shape = np.array(inputs[node.inputs[0]].shape, np.int64)[attrs.get("start") : attrs.get("end")]
            self.graph.constants[node.outputs[0]] = shape if node.op == "Shape" else np.asarray(shape.prod())
        elif varies:
            _require_at_most(_count_outputs(source, self.opset, inputs), self.most_in_layer)
            self._add_layers(node)
        else:
            self._add_constants(node, source, inputs)

    def _add_layers(self, node: Node) -> None:
        for part in standard_form(node, self.graph):
            results = run_in_onnx_order(part, list(map(self._value, part.inputs)))
            _require_at_most(sum(result.size for result in results), self.most_in_layer)
            part.outputs = part.outputs[: len(results)]
            self.traced |= zip(part.outputs, results, strict=True)
            self.graph.shapes |= {name: self.traced[name].shape for name in part.outputs}
            self.graph.nodes.append(part)

    def _add_constants(self, node: Node, source: onnx.NodeProto, inputs: dict[str, np.ndarray]) -> None:
        constants = self.graph.constants
        if inputs:
            _require_at_most(_count_outputs(source, self.opset, inputs), self.constants_left)
        if node.op in _OWN:
            for part in standard_form(node, self.graph):
                with jax.ensure_compile_time_eval(), jax.default_matmul_precision("highest"):
                    (result,) = run_in_onnx_order(part, list(map(self._value, part.inputs)))
                constants[part.outputs[0]] = np.asarray(result)
        else:
            constants |= zip(filter(None, node.outputs), _evaluate(source, self.opset, inputs), strict=True)
        # A node without inputs is a Constant, which counts as stored in the file.
        self.constants_left += constants[node.outputs[0]].size * (-1 if inputs else _COMPUTED_PER_STORED)


def _needed_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes that the outputs need, each after those that it reads. Some tools append their nodes last."""
    nodes = [Node(node.op_type, names_read(node), list(node.output), {"source": node}) for node in graph.node]
    makers = {name: index for index, node in enumerate(nodes) for name in node.outputs}
    ordered, seen = [], set()
    stack = [(index, False) for index in reversed(range(len(nodes)))]
    while stack:
        index, ready = stack.pop()
        if ready:
            ordered.append(nodes[index])
        elif index not in seen:
            seen.add(index)
            stack.append((index, True))
            stack += [(makers[name], False) for name in nodes[index].inputs if name in makers]
    return [node.attrs["source"] for node in upstream(ordered, [output.name for output in graph.output])]


def _check_operators(nodes: list[onnx.NodeProto], varying: set[str]) -> None:
    """Refuses a graph whose operators cannot run, and names all of them at once."""
    missing = set()
    for node in nodes:
        op = node.op_type
        varies = op not in ("Shape", "Size") and not varying.isdisjoint(names_read(node))
        if node.domain not in _STANDARD_DOMAINS:
            missing.add(f"{node.domain}.{op}")
        elif op not in SUPPORTED and (varies or _NEVER.match(op) or not onnx.defs.has(op)):
            missing.add(op)
        if varies:
            varying.update(node.output)
    if rounding := sorted(op for op in missing if _ROUNDING.search(op)):
        others = f", and also needs {', '.join(sorted(rest))}" if (rest := missing - set(rounding)) else ""
        raise ConversionError(
            f"it rounds its activations ({', '.join(rounding)}), which leaves no gradient{others}: "
            "use the model's float export"
        )
    if missing:
        cure = "export it for inference, or write it in JAX and pass it as a camojax.Recogniser"
        raise ConversionError(f"it needs operators that camojax lacks ({', '.join(sorted(missing))}): {cure}")


def _evaluate(node: onnx.NodeProto, opset: int, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Runs one node with onnx's own reference implementation. Outputs that it leaves out are skipped."""
    if node.op_type.lower().endswith("quantizelinear"):
        opset = max(opset, 21)  # the reference lacks the older versions, which this one includes
    # Given a bare node, the evaluator ignores the opset.
    given, made = ([onnx.ValueInfoProto(name=n) for n in names if n] for names in (inputs, node.output))
    graph = helper.make_graph([node], "constant", given, made)
    graph.node[0].domain = ""
    return list(map(_as_float32, ReferenceEvaluator(graph, opsets={"": opset}).run(None, inputs)))


def _count_outputs(node: onnx.NodeProto, opset: int, inputs: dict[str, Any]) -> int:
    """Counts the numbers that a node would give, by onnx's shape inference. It is 0 if that cannot tell."""
    types = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype)), x.shape)
        for name, x in inputs.items()
    }
    settings = {
        name: numpy_helper.from_array(x)
        for name, x in inputs.items()
        if isinstance(x, np.ndarray) and x.size <= _LONGEST_SETTING
    }
    try:
        schema = onnx.defs.get_schema(node.op_type, opset)
        outputs = onnx.shape_inference.infer_node_outputs(schema, node, types, settings)
    except (onnx.defs.SchemaError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return 0
    return sum(math.prod(dim.dim_value for dim in kind.tensor_type.shape.dim) for kind in outputs.values())


def _as_float32(array: Any) -> np.ndarray:
    """Casts any array of floats to float32: half-precision graphs overflow, and doubles gain nothing."""
    array = np.asarray(array)
    is_float = helper.np_dtype_to_tensor_dtype(array.dtype) in FLOAT_TYPES
    return array.astype(np.float32, copy=False) if is_float else array


def _require_at_most(count: int, limit: int) -> None:
    if count > limit:
        raise ConversionError(f"it makes {count:,} numbers, past the limit of {limit:,}: check the export")


def _attribute(attr: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attr)
    return value.decode() if isinstance(value, bytes) else value
