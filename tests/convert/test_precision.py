"""An accelerator's bfloat16 maps, traced for a GPU and run on the CPU, against float32."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from camojax import load_recogniser
from camojax.convert.model import convert
from camojax.faces.portraits import vary_portraits
from camojax.ops.platforms import lowering_for
from camojax.recognisers.loading import made_up_recogniser
from camojax.recognisers.recogniser import cast_to_bf16
from tests.graphs import make_model

EVERY_ROUNDING = {"xla_allow_excess_precision": False}

GRAPH = """(float[1,3,12,12] x) => (float[1,16] y) {
    a = Conv<pads=[1,1,1,1]>(x, stem, bias)
    b = PRelu(a, slope)
    c = Conv<group=8, pads=[1,1,1,1], strides=[2,2]>(b, depthwise, bias)
    d = Clip(c, low, high)
    e = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[0,0,1,1]>(d)
    f = AveragePool<kernel_shape=[2,2], strides=[2,2]>(d)
    gate = Sigmoid(f)
    g = Div(e, gate)
    h = Concat<axis=1>(e, g)
    i = Transpose<perm=[0,2,3,1]>(h)
    j = MatMul(i, widen)
    k = LayerNormalization(j, scale)
    l = Gelu(k)
    m = Relu(j)
    n = Add(l, m)
    o = Flatten(n)
    y = MatMul(o, head)
}"""


def cosine(first, second):
    first, second = np.ravel(first), np.ravel(second)
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


def value_and_gradient(network, weights, x, direction, platform):
    def run(weights, x):
        y, back = jax.vjp(lambda x: network(weights, x), x)
        return y, *back(jnp.asarray(direction))

    with lowering_for(platform):
        return jax.jit(run, compiler_options=EVERY_ROUNDING)(weights, x)


def test_maps_are_bfloat16_only_on_an_accelerator_and_give_nearly_the_same():
    shapes = {"stem": (8, 3, 3, 3), "bias": (8,), "slope": (8, 1, 1), "depthwise": (8, 1, 3, 3)}
    shapes |= {"widen": (16, 16), "scale": (16,), "head": (144, 16)}
    model = convert(make_model(GRAPH, opset=20, low=np.float32(-3), high=np.float32(6), **shapes))
    narrow = {k: w.astype(jnp.bfloat16) if k.endswith("kernel") else w for k, w in model.weights.items()}
    rng = np.random.default_rng(0)
    x, direction = (rng.normal(0, 0.1, shape).astype(np.float32) for shape in ((1, 3, 12, 12), (1, 16)))

    def network(weights, x):
        return model.apply(weights, x)[0]

    for platform, weights, wanted in (
        ("gpu", narrow, True),
        ("gpu", model.weights, False),
        ("cpu", narrow, False),
    ):
        with lowering_for(platform):
            assert ("bf16[1,3,3,16]" in str(jax.make_jaxpr(network)(weights, x))) == wanted
    y, gradient = value_and_gradient(network, narrow, x, direction, "gpu")
    exact, exact_gradient = value_and_gradient(network, model.weights, x, direction, "cpu")
    assert y.dtype == gradient.dtype == np.float32
    np.testing.assert_allclose(y, exact, atol=0.03 * np.abs(exact).max())
    assert cosine(gradient, exact_gradient) > 0.98


@pytest.mark.slow
@pytest.mark.parametrize("name", ["opencv-sface", "edgeface_xs", "mobilefacenet", "dlib"])
def test_trained_models_keep_their_cosines_and_gradients(name, data, assets):
    model = load_recogniser(name if name == "opencv-sface" else data / "models" / f"{name}.onnx")
    require_close_in_bfloat16(model)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ir18", "facenet-casia", "swinface", "transface", "edgeface-xxs"])
def test_our_own_networks_keep_their_cosines_and_gradients(name):
    require_close_in_bfloat16(made_up_recogniser(name))


def require_close_in_bfloat16(model):
    name, faces = model.name, vary_portraits(count=4).crops[:4].astype(np.float32)
    direction = np.random.default_rng(0).normal(size=jax.eval_shape(model, faces).shape).astype(np.float32)
    (exact, exact_gradient), (y, gradient) = (
        value_and_gradient(model.network, each.weights, faces, direction, "gpu")
        for each in (model, cast_to_bf16(model))
    )
    exact, y = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True) for vectors in (exact, y))
    error, agreement = np.abs(y @ exact.T - exact @ exact.T).max(), cosine(gradient, exact_gradient)
    print(f"{name}: cosines move by {error:.4f}, and the gradients' cosine is {agreement:.3f}")
    assert error < (0.0005 if name == "dlib" else 0.005)  # dlib's cosines span a tenth of the others' range
    # With random weights, FaceNet's ReLUs flip so easily that its kernels' rounding alone gives 0.92.
    assert agreement > (0.88 if name == "facenet-casia" else 0.96)
