"""The onnx package's own cases, for every operator that the converter claims."""

import re
import warnings

import jax
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from camojax.convert.graph import ConversionError
from camojax.convert.model import convert
from camojax.convert.specialising import OLDEST_OPSET, SUPPORTED

FLOATS = "(FLOAT|FLOAT16|DOUBLE|BFLOAT16)"
# Name pattern -> why the converter does not give the case's answer.
EXCEPTIONS = {
    r"training": "training mode is refused",
    r"dropout.*mask|with_argmax": "outputs that only training uses are refused",
    r"tf_crop_and_resize": "this Resize mode crops detected regions, and is refused",
    rf"^test_cast(like)?_(?!{FLOATS}_to_{FLOATS}(_expanded)?$)": (
        "casts of the picture to narrow or whole numbers leave no gradient"
    ),
    r"gemm.*empty|reduce_m.._empty_set": "a picture is never empty",
    r"large_count_include_pad_is_1_ceil_mode_is_True": "onnxruntime disagrees with it, as we do",
    r"attention.*(past|present|pad|window|qk_matmul|cache)": "caches, windows and debug outputs are refused",
    r"uint8": "a byte input is taken as a float, so that it has a gradient",
    r"(?<!reverse)sequence|identity_opt|if_seq|if_opt|string": "only tensors of numbers are run",
}
# These take data in every input. In the others, inputs after the first are weights or settings.
ALL_DATA = {
    "Add",
    "And",
    "Concat",
    "Div",
    "Einsum",
    "Equal",
    "Greater",
    "Less",
    "MatMul",
    "Max",
    "Min",
    "Mul",
}
ALL_DATA |= {"Or", "Sub", "Sum", "Where"}


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in load_model_tests(kind="node") if len(case.model.graph.node) == 1]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def check(case):
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    model.opset_import[0].version = max(
        model.opset_import[0].version, OLDEST_OPSET
    )  # Not is unchanged since 1
    (node,), (inputs, expected) = model.graph.node, case.data_sets[0]
    arrays = dict(zip((entry.name for entry in model.graph.input), map(as_array, inputs), strict=True))
    data = len(arrays) if node.op_type in ALL_DATA else 0 if node.op_type == "If" else 1
    model.graph.initializer.extend(
        numpy_helper.from_array(x, name) for name, x in list(arrays.items())[data:]
    )
    if node.op_type == "LayerNormalization":  # its statistics are for training
        del model.graph.output[1:]
    given = [x.astype(np.float32) if x.dtype.kind in "fV" else x for x in list(arrays.values())[:data]]
    converted = convert(model, [x.shape for x in given])
    for result, wanted in zip(jax.jit(converted.apply)(converted.weights, *given), expected, strict=False):
        wanted = as_array(wanted)
        assert result.shape == wanted.shape
        tolerance = 1e-2 if wanted.dtype.itemsize == 2 else 1e-3
        np.testing.assert_allclose(
            np.asarray(result, float), wanted.astype(float), rtol=tolerance, atol=tolerance / 50
        )


@pytest.mark.parametrize("op", sorted(SUPPORTED))
def test_operator(op, cases):
    ours = [case for case in cases if case.model.graph.node[0].op_type == op]
    tried = [case for case in ours if not any(re.search(pattern, case.name) for pattern in EXCEPTIONS)]
    assert tried
    failures = []
    for case in tried:
        try:
            check(case)
        except (AssertionError, ConversionError) as error:
            failures.append(f"{case.name}: {' '.join(str(error).split())[:200]}")
    assert not failures, "\n".join(failures)
