"""Whole graphs as exporters write them, against onnxruntime."""

import jax
import numpy as np
import onnx
import pytest
from jax.test_util import check_grads
from onnx import helper

from camojax.convert.graph import ConversionError
from camojax.convert.model import convert
from camojax.errors import InputError
from tests.graphs import make_model, run_oracle, tiny_model

VARIANCE = np.linspace(0.5, 2, 4, dtype=np.float32)
NORM = {"s": (4,), "o": (4,), "m": (4,), "v": VARIANCE}
HALF = {name: np.random.default_rng(1).normal(size=(4, 4, 1, 1)).astype(np.float16) for name in "w"}
BYTES = np.arange(-72, 72, dtype=np.int8).reshape(4, 4, 3, 3)
f32 = np.float32

# Name -> (opset, body, weights). Most begin with a convolution, so that the rest meets a channels-last map.
CONV = "c = Conv<pads=[1,1,1,1]>(x, w, b) "
LAYER = {"w": (4, 4, 3, 3), "b": (4,)}
GRAPHS = {
    "batch norm, opset 7": (7, CONV + "y = BatchNormalization<spatial=1>(c, s, o, m, v)", LAYER | NORM),
    "batch norm for each element": (
        7,
        "y = BatchNormalization<spatial=0>(x, s, o, m, v)",
        {"s": (4, 9, 8), "o": (4, 9, 8), "m": (4, 9, 8), "v": np.full((4, 9, 8), 2, f32)},
    ),
    "batch norm before padding": (
        9,
        "n = BatchNormalization(x, s, o, m, v) y = Conv<pads=[1,1,1,1]>(n, w)",
        LAYER | NORM,
    ),
    "batch norm of a shared map": (
        11,
        CONV + "n = BatchNormalization(c, s, o, m, v) y = Add(n, c)",
        LAYER | NORM,
    ),
    "scale of a shared product": (
        13,
        "c = Conv(x, w) a = Add(c, t) n = Mul(a, t) y = Sub(n, c)",
        {"w": (4, 4, 1, 1), "t": (4, 1, 1)},
    ),
    "scale by column": (13, CONV + "y = Mul(t, c)", LAYER | {"t": (8,)}),
    "prelu, opset 7": (7, CONV + "y = PRelu(c, t)", LAYER | {"t": (4, 1, 1)}),
    "clip attributes": (7, CONV + "y = Clip<min=0.0, max=6.0>(c)", LAYER),
    "pad attributes": (7, CONV + "y = Pad<pads=[0,1,0,2,0,0,3,1], value=0.5>(c)", LAYER),
    "negative pads": (13, CONV + "y = Pad(c, p)", LAYER | {"p": [0, 0, -1, 2, 0, -1, 1, -3]}),
    "slice attributes": (9, CONV + "y = Slice<starts=[0,1,2], ends=[1,3,-1]>(c)", LAYER),
    "split and concat": (
        11,
        CONV + "p, q = Split<axis=1, split=[1,3]>(c) y = Concat<axis=-3>(q, x, p)",
        LAYER,
    ),
    "flattening softmax": (11, CONV + "y = Softmax<axis=2>(c)", LAYER),
    "axes attributes": (
        11,
        CONV + "r = ReduceSum<axes=[2]>(c) q = Squeeze<axes=[2]>(r) y = Unsqueeze<axes=[0]>(q)",
        LAYER,
    ),
    "dropped axes": (
        11,
        CONV + "r = Transpose<perm=[2,0,3,1]>(c) y = ReduceMean<axes=[2], keepdims=0>(r)",
        LAYER,
    ),
    "upsample, opset 7": (7, CONV + 'y = Upsample<scales=[1.0,1.0,2.0,3.0], mode="nearest">(c)', LAYER),
    "upsample, opset 9": (9, CONV + 'y = Upsample<mode="linear">(c, t)', LAYER | {"t": f32([1, 1, 2, 2])}),
    "resize, opset 10": (10, CONV + 'y = Resize<mode="nearest">(c, t)', LAYER | {"t": f32([1, 1, 0.6, 1.7])}),
    "resize to sizes": (
        11,
        CONV + 'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(c, e, e, t)',
        LAYER | {"e": f32([]), "t": [1, 4, 14, 5]},
    ),
    "uneven padding": (11, "y = Conv<pads=[0,2,1,0], strides=[2,1]>(x, w)", LAYER),
    "same upper": (11, 'y = Conv<auto_pad="SAME_UPPER", strides=[2,2], group=4>(x, w)', {"w": (4, 1, 3, 3)}),
    "same lower": (11, 'y = Conv<auto_pad="SAME_LOWER", strides=[2,2], group=2>(x, w)', {"w": (6, 2, 2, 3)}),
    "dilation": (11, "y = Conv<dilations=[2,2], group=4>(x, w)", {"w": (8, 1, 3, 3)}),
    "pooling": (
        10,
        "p = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x) "
        "y = AveragePool<kernel_shape=[2,2], pads=[1,1,0,0]>(p)",
        {},
    ),
    "pooling past the padding": (
        19,
        "y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,0,1], "
        "ceil_mode=1, count_include_pad=1>(x)",
        {},
    ),
    "baked batch": (
        7,
        CONV + "r = Reshape(c, t) y = Gemm<transB=1>(r, g, b)",
        LAYER | {"t": [1, -1], "g": (4, 288)},
    ),
    "computed shape": (
        13,
        CONV + "s = Shape(c) n = Gather(s, i) t = Concat<axis=0>(n, rest) y = Reshape(c, t)",
        LAYER | {"i": [0, 1], "rest": [-1]},
    ),
    "half precision": (13, "h = Cast<to=10>(x) c = Conv(h, w) y = Cast<to=1>(c)", HALF),
    "dequantised, opset 10": (10, "w = DequantizeLinear(q, t) y = Conv(x, w)", {"q": BYTES, "t": f32(0.01)}),
    "dequantised by channel": (
        13,
        "w = DequantizeLinear<axis=0>(q, t, z) y = Conv(x, w)",
        {"q": BYTES, "t": VARIANCE, "z": np.int8([0, 1, 2, 3])},
    ),
    "layer norm in pieces": (
        11,
        CONV + "h = Transpose<perm=[0,2,3,1]>(c) u = ReduceMean<axes=[-1]>(h) d = Sub(h, u) p = Pow(d, two) "
        "r = ReduceMean<axes=[-1]>(p) a = Add(r, e) q = Sqrt(a) n = Div(d, q) y = Mul(n, s)",
        LAYER | {"two": f32(2), "e": f32(1e-5), "s": (4,)},
    ),
    "layer norm": (
        17,
        CONV + "h = Transpose<perm=[0,2,3,1]>(c) y = LayerNormalization(h, s, o)",
        LAYER | NORM,
    ),
    "gelu in pieces": (
        13,
        CONV + "d = Div(c, root) e = Erf(d) a = Add(e, one) p = Mul(c, a) y = Mul(p, half)",
        LAYER | {"root": f32(2**0.5), "one": f32(1), "half": f32(0.5)},
    ),
    "nearly gelu": (
        13,
        CONV + "d = Div(x, root) e = Erf(d) a = Add(e, one) p = Mul(c, a) y = Mul(p, half)",
        LAYER | {"root": f32(2**0.5), "one": f32(1), "half": f32(0.5)},
    ),
    "squeeze and excite": (13, CONV + "g = GlobalAveragePool(c) s = Sigmoid(g) y = Mul(s, c)", LAYER),
    "view by batch size, opset 11": (
        11,
        CONV + "s = Shape(c) n = Gather(s, i) u = Unsqueeze<axes=[0]>(n) t = Concat<axis=0>(u, rest) "
        "y = Reshape(c, t)",
        LAYER | {"i": 0, "rest": [-1]},
    ),
    "nodes out of order": (13, "y = Add(r, c) r = Relu(c) " + CONV, LAYER),
    "group norm": (21, CONV + "y = GroupNormalization<num_groups=2>(c, s, o)", LAYER | NORM),
    "rms norm": (23, CONV + "y = RMSNormalization<axis=2>(c, s)", LAYER | {"s": (9, 8)}),
    "attention": (23, CONV + "y = Attention(x, c, x, t)", LAYER | {"t": (9, 9)}),
    "attention with learned queries": (23, "y = Attention<scale=0.1>(q, x, x)", {"q": (1, 4, 2, 8)}),
    "local response norm": (13, CONV + "y = LRN<size=3, alpha=0.3, beta=0.6, bias=2.0>(c)", LAYER),
    "local response norm wider than the channels": (13, "y = LRN<size=11>(x)", {}),
    "mirror image": (
        13,
        "p = Transpose<perm=[3,1,0,2]>(x) y = ReverseSequence<time_axis=0, batch_axis=1>(p, t)",
        {"t": [8, 8, 8, 8]},
    ),
    "sequences of unequal lengths": (
        13,
        "p = Transpose<perm=[1,2,0,3]>(x) y = ReverseSequence<time_axis=1, batch_axis=0>(p, t)",
        {"t": [9, 1, 4, 7]},
    ),
    "constant branch": (
        13,
        "y = If(k) <then_branch = a () => (p) { p = Relu(x) }, else_branch = b () => (q) { q = Neg(x) }>",
        {"k": False},
    ),
}


def build(opset, body, weights):
    return make_model(f"(float[1,4,9,8] x) => (float[] y) {{ {body} }}", opset, **weights)


def sample(shape=(1, 4, 9, 8)):
    return np.random.default_rng(5).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("name", GRAPHS)
def test_graph_matches_onnxruntime_under_vmap(name):
    model, batches = build(*GRAPHS[name]), sample((3, 1, 4, 9, 8))
    converted = convert(model)
    (ours,) = jax.jit(jax.vmap(converted.apply, (None, 0)))(converted.weights, batches)
    theirs = np.array([outputs[0] for outputs in run_oracle(model, batches)])
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, atol=np.abs(theirs).max() * (3e-3 if "half" in name else 1e-5))


@pytest.mark.parametrize("name", GRAPHS)
def test_constants_are_worked_out_by_the_rules_of_their_opset(name):
    opset, body, weights = GRAPHS[name]
    text = f"(float[1] zero) => (float[] sum) {{ {body} sum = Add(y, zero) }}"
    converted = convert(make_model(text, opset, **weights, x=sample()))
    ((theirs,),) = run_oracle(build(opset, body, weights), [sample()])
    (ours,) = converted.apply(converted.weights, np.zeros(1, f32))
    np.testing.assert_allclose(ours, theirs, atol=np.abs(theirs).max() * (3e-3 if "half" in name else 1e-5))


def test_a_group_norm_of_opset_18_scales_each_group():
    body, scale = "y = GroupNormalization<num_groups=2>(x, s, s)", f32([2, 3])
    converted = convert(build(18, body, {"s": scale}))
    (theirs,) = run_oracle(build(21, body, {"s": scale.repeat(2)}), [sample()])
    np.testing.assert_allclose(converted.apply(converted.weights, sample()), theirs, atol=1e-5)


@pytest.mark.parametrize(
    ("body", "weights", "batch"),
    [
        (CONV + "y = Flatten(c)", LAYER, 1),
        ("r = Reshape(x, t) y = MatMul(r, g)", {"t": [6, -1], "g": (288, 5)}, 1),
        ("r = Reshape(x, t) s = Softmax(r) h = Shape(x) y = Reshape(s, h)", {"t": [6, 2, -1]}, 1),
        ("r = Reshape(x, t) s = Softmax(r) y = Reshape(s, u)", {"t": [24, 72], "u": [6, -1]}, 1),
        ("e = Expand(k, t) y = Concat<axis=1>(e, x)", {"k": (1, 1, 9, 8), "t": [6, 1, 9, 8]}, 1),
        ("g = GlobalAveragePool(x) y = Squeeze(g)", {}, 1),
        ("y = Add(x, k)", {"k": (6, 1, 1, 1)}, 6),
        ("p = Transpose<perm=[1,0,2,3]>(x) y = Reshape(p, t)", {"t": [24, -1]}, 6),
        ("c = Concat<axis=0>(x, x) y = Reshape(c, t)", {"t": [6, -1]}, 6),
    ],
)
def test_a_fixed_batch_is_cut_to_one_only_where_the_results_stay(body, weights, batch):
    model, x = make_model(f"(float[6,4,9,8] x) => (float[] y) {{ {body} }}", **weights), sample((6, 4, 9, 8))
    converted = convert(model, one_item=True)
    assert converted.input_shapes == [(batch, 4, 9, 8)]
    (ours,) = jax.jit(jax.vmap(converted.apply, (None, 0)))(converted.weights, x.reshape(-1, batch, 4, 9, 8))
    np.testing.assert_allclose(np.concatenate(ours), run_oracle(model, [x])[0][0], atol=1e-4)


@pytest.mark.parametrize(
    ("body", "weights", "words"),
    [
        ("k = ConstantOfShape(t) y = Add(x, k)", {"t": [10**6, 10**6]}, "past the limit"),
        ("k = Range(o, t, s) y = Add(x, k)", {"o": f32(0), "t": f32(1e12), "s": f32(1)}, "past the limit"),
        ("k = Tile(o, t) y = Add(x, k)", {"o": (8,), "t": [10**12]}, "past the limit"),
        ("p = Transpose(o) k = Add(o, p) y = Add(x, k)", {"o": (10**6, 1)}, "past the limit"),
        ("y = Expand(x, t)", {"t": [10**12, 4, 9, 8]}, "past the limit"),
        ("y = Conv<pads=[0,0,999999,999999]>(x, w)", LAYER, "past the limit"),
        ("y = Resize(x, e, t)", {"e": f32([]), "t": f32([1, 1, 1e6, 1e6])}, "past the limit"),
        ("k = Loop(t) <body = b () => (p) { p = Neg(t) }> y = Add(x, k)", {"t": 10**15}, r"\(Loop\)"),
        (
            "y = If(o) <then_branch = a () => (k) { k = Loop(t) <body = b () => (p) { p = Neg(t) }> },"
            "else_branch = c () => (q) { q = Neg(x) }>",
            {"o": True, "t": 10**15},
            r"\(Loop\)",
        ),
        ("y = Add(x, r) r = Relu(y)", {}, "it needs"),
    ],
)
def test_a_small_graph_cannot_take_all_memory_or_time(body, weights, words):
    with pytest.raises(ConversionError, match=words):
        convert(build(13, body, weights))


def test_a_weight_that_claims_more_than_it_holds_is_named():
    model = build(13, "y = Conv(x, w)", LAYER)
    model.graph.initializer[0].dims[0] = 10**10
    with pytest.raises(ConversionError, match="weight 'w' is damaged"):
        convert(model)


@pytest.mark.parametrize("linked", [["m.onnx"], ["m.data"], ["m.onnx", "m.data"]])
@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_external_weights_behind_links(tmp_path, linked, link):
    model, blobs = build(13, CONV + "y = Relu(c)", LAYER), tmp_path / "blobs"
    (theirs,) = run_oracle(model, [sample()])
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    blobs.mkdir()
    for number, name in enumerate(linked):
        getattr(tmp_path / name, link)((tmp_path / name).rename(blobs / str(number)))
    converted = convert(tmp_path / "m.onnx")
    np.testing.assert_allclose(converted.apply(converted.weights, sample()), theirs, atol=1e-4)


@pytest.mark.parametrize(
    ("key", "value", "words"), [("location", "../m.data", "outside"), ("length", "9" * 12, "cut short")]
)
def test_external_weights_must_lie_whole_in_the_models_folder(tmp_path, key, value, words):
    model, path = build(13, "y = Conv(x, w)", LAYER), tmp_path / "m.onnx"
    onnx.save(model, path, save_as_external_data=True, location="m.data", size_threshold=0)
    next(entry for entry in model.graph.initializer[0].external_data if entry.key == key).value = value
    path.write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match=words):
        convert(path)


def test_a_flat_prelu_slope_is_one_a_channel():
    slope = f32([0.1, 0.2, 0.3, 0.4])
    converted = convert(build(7, "y = PRelu(x, t)", {"t": slope}))
    (theirs,) = run_oracle(build(7, "y = PRelu(x, t)", {"t": slope.reshape(4, 1, 1)}), [sample()])
    np.testing.assert_allclose(converted.apply(converted.weights, sample())[0], theirs[0], rtol=1e-6)


def test_batch_norm_folds_away_and_maps_stay_channels_last():
    body = CONV + "n = BatchNormalization(c, s, o, m, v) r = Relu(n) y = Conv(r, w)"
    ops = [node.op for node in convert(build(13, body, LAYER | NORM)).apply.nodes]
    assert ops == ["Transpose", "Conv", "Add", "Relu", "Conv", "Transpose"]


def test_gradient_matches_finite_differences():
    body = (
        CONV + "t = Tanh(c) d = Conv<group=4, strides=[2,2], pads=[1,0,1,1]>(t, k) "
        "g = Gelu(d) y = Softmax<axis=1>(g)"
    )
    converted = convert(build(20, body, {"w": sample((4, 4, 3, 3)) / 6, "b": (4,), "k": (4, 1, 3, 3)}))
    check_grads(
        jax.jit(converted.apply), (converted.weights, sample()), 1, ["rev"], eps=1e-3, rtol=5e-3, atol=5e-3
    )


def test_weights_listed_as_inputs_external_data_and_several_outputs(tmp_path):
    text = """(float[4,4,3,3] w, float[N,4,9,8] x, float[2] unread) => (float[] c, float[] y) {
        c = Conv(x, w) y = Relu(c)
    }"""
    model = make_model(text, w=(4, 4, 3, 3))
    (theirs,) = run_oracle(model, [sample()])
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    converted = convert(tmp_path / "m.onnx")
    assert converted.output_names == ["c", "y"]
    np.testing.assert_allclose(converted.apply(converted.weights, sample()), theirs, atol=1e-4)
    (tmp_path / "m.data").unlink()
    with pytest.raises(InputError, match=r"m\.onnx keeps its weights in another file"):
        convert(tmp_path / "m.onnx")


def test_models_that_differ_only_in_weights_share_a_program():
    assert (
        convert(tiny_model(0)).apply
        == convert(tiny_model(1)).apply
        != convert(tiny_model(0, features=8)).apply
    )


def test_every_missing_operator_is_named():
    model = build(13, "a = Atan(x) b = Hardmax(a) k = Floor(t) y = Add(b, k)", {"t": (8,)})
    model.graph.node.append(helper.make_node("Fused", ["y"], ["z"], domain="com.example"))
    model.graph.output[0].name = "z"
    with pytest.raises(ConversionError, match=r"\(Atan, Hardmax, com.example.Fused\)"):
        convert(model)


@pytest.mark.parametrize(
    "body",
    [
        "q = QuantizeLinear(x, t) y = DequantizeLinear(q, t)",
        "y = Round(x)",
        "i = Cast<to=2>(x) y = Cast<to=1>(i)",
    ],
)
def test_rounding_is_refused(body):
    with pytest.raises(ConversionError, match="no gradient"):
        convert(build(13, body, {"t": f32(0.1)}))


@pytest.mark.parametrize(
    "content", [b"", b"version https://git-lfs.github.com/spec/v1", tiny_model().SerializeToString()[:999]]
)
def test_a_file_that_is_no_model_is_named(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"m\.onnx is not a whole ONNX model"):
        convert(tmp_path / "m.onnx")
