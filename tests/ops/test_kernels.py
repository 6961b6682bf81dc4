"""Our lowerings against XLA's own convolution and pooling."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax

from camojax.ops import gathering, kernels
from camojax.ops.platforms import lowering_for
from camojax.ops.windows import Window


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def reference(x, kernel, strides, padding, groups):
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel.astype(x.dtype), strides, padding, None, None, layout, groups)


def value_and_gradients(function, *arguments):
    def run(*arguments):
        y, back = jax.vjp(function, *arguments)
        return y, *back(jnp.cos(jnp.arange(y.size, dtype=float)).reshape(y.shape))

    return jax.jit(run)(*arguments)


def compare_conv(size, window, strides, padding, channels, groups, dtype, tolerance, outputs=4):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, *size, channels)).astype(np.float32)
    kernel = rng.normal(size=(*window, channels // groups, outputs)).astype(dtype)
    ours = value_and_gradients(lambda x, k: kernels.conv(x, k, strides, padding, groups=groups), x, kernel)
    theirs = value_and_gradients(lambda x, k: reference(x, k, strides, padding, groups), x, kernel)
    for mine, wanted in zip(ours, theirs, strict=True):
        assert (mine.shape, mine.dtype) == (wanted.shape, wanted.dtype)
        mine, wanted = np.asarray(mine, float), np.asarray(wanted, float)
        np.testing.assert_allclose(mine, wanted, atol=tolerance * np.abs(wanted).max())


@settings(max_examples=20)
@given(
    pairs(5, 9),
    pairs(1, 4),
    pairs(1, 3),
    st.tuples(pairs(0, 2), pairs(0, 2)),
    st.sampled_from([(3, 1), (5, 1), (4, 4)]),
)
def test_convolution_and_its_gradients(size, window, strides, padding, channels_and_groups):
    compare_conv(size, window, strides, padding, *channels_and_groups, np.float32, 1e-5)


@pytest.mark.parametrize(("window", "strides"), [((3, 2), (3, 2)), ((1, 1), (2, 2))])
def test_convolutions_that_are_matrix_products(window, strides):
    compare_conv((7, 9), window, strides, ((0, 0), (0, 0)), 3, 1, np.float32, 1e-5)


@pytest.mark.parametrize("strides", [(1, 1), (2, 2)])
def test_bfloat16_kernels(strides):
    compare_conv((6, 7), (3, 2), strides, ((1, 0), (0, 2)), 64, 1, jnp.bfloat16, 2e-2)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (jnp.bfloat16, 2e-2)])
@pytest.mark.parametrize(
    ("strides", "dilation", "groups"), [((1, 1), (1, 1), 1), ((2, 1), (1, 1), 4), ((1, 2), (2, 1), 2)]
)
def test_an_accelerators_convolution_against_its_definition(strides, dilation, groups, dtype, tolerance):
    def by_definition(x, kernel):
        padded = jnp.pad(x, [(0, 0), (1, 2), (0, 1), (0, 0)]).reshape(2, 10, 7, groups, -1)
        rows, columns = (
            np.add.outer(np.arange(0, side - (size - 1) * gap, step), np.arange(size) * gap)
            for side, size, step, gap in zip((10, 7), (3, 2), strides, dilation, strict=True)
        )
        taps = kernel.astype(x.dtype).reshape(*kernel.shape[:3], groups, -1)
        y = jnp.einsum("nhiwjgc,ijcgo->nhwgo", padded[:, rows][:, :, :, columns], taps)
        return y.reshape(*y.shape[:3], -1)

    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 7, 6, 4)).astype(np.float32)
    kernel = rng.normal(size=(3, 2, 4 // groups, 8)).astype(dtype)
    with lowering_for("gpu"):
        ours = value_and_gradients(
            lambda x, k: kernels.conv(x, k, strides, [(1, 2), (0, 1)], dilation, groups), x, kernel
        )
    for mine, wanted in zip(ours, value_and_gradients(by_definition, x, kernel), strict=True):
        assert mine.dtype == wanted.dtype
        mine, wanted = np.asarray(mine, float), np.asarray(wanted, float)
        np.testing.assert_allclose(mine, wanted, atol=tolerance * np.abs(wanted).max())


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_one_function_lowers_as_each_platform_needs(platform):
    @jax.jit
    @jax.value_and_grad
    def gradient(x, kernel):
        y = kernels.conv(x, kernel, (1, 1), [(1, 1)] * 2)
        return kernels.max_pool(y, Window.over(y, (2, 2), (2, 2), [(0, 0)] * 2)).sum()

    arguments = np.zeros((1, 8, 8, 32), np.float32), np.zeros((3, 3, 32, 32), jnp.bfloat16)
    assert "stablehlo.convolution" not in gradient.lower(*arguments).as_text()
    with lowering_for(platform):
        module = jax.export.export(gradient, platforms=[platform])(*arguments).mlir_module()
    convolutions = [line for line in module.splitlines() if "stablehlo.convolution" in line]
    assert len(convolutions) == 2 and all("3x3x32x32xbf16" in line for line in convolutions)
    assert "gather" not in module


def test_the_default_device_outranks_the_default_backend(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert not kernels.on_cpu()
    for device in ("cpu", jax.devices("cpu")[0]):
        with jax.default_device(device):
            assert kernels.on_cpu()


@settings(max_examples=6)
@given(pairs(3, 8), st.tuples(pairs(0, 3), pairs(0, 3)), st.sampled_from([np.float32, jnp.bfloat16]))
def test_winograd_convolutions(size, padding, dtype):
    compare_conv(
        size, (3, 3), (1, 1), padding, 32, 1, dtype, 1e-5 if dtype == np.float32 else 2e-2, outputs=40
    )


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
def test_winograd_convolutions_under_vmap(axes):
    rng = np.random.default_rng(0)
    x, kernel = (
        rng.normal(size=(3, *shape) if axis == 0 else shape).astype(np.float32)
        for shape, axis in zip([(2, 5, 4, 32), (3, 3, 32, 32)], axes, strict=True)
    )
    ours = value_and_gradients(
        jax.vmap(lambda x, k: kernels.conv(x, k, (1, 1), [(1, 1)] * 2), axes), x, kernel
    )
    theirs = value_and_gradients(jax.vmap(lambda x, k: reference(x, k, (1, 1), "SAME", 1), axes), x, kernel)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), ours, theirs)


@settings(max_examples=10)
@given(pairs(1, 3), pairs(1, 2), st.tuples(pairs(3, 5), pairs(3, 5)))
def test_a_depthwise_window_wider_than_its_map(size, strides, padding):
    compare_conv(size, (7, 6), strides, padding, 4, 4, np.float32, 1e-5)


@settings(max_examples=8)
@given(pairs(2, 3), pairs(1, 3), st.tuples(pairs(0, 1), pairs(0, 1)))
def test_max_pooling_and_its_gradient(window, strides, padding):
    x = np.random.default_rng(0).normal(size=(2, 9, 8, 3)).astype(np.float32)
    ours = value_and_gradients(lambda x: kernels.max_pool(x, Window.over(x, window, strides, padding)), x)
    sides = [(0, 0), *padding, (0, 0)]
    theirs = value_and_gradients(
        lambda x: lax.reduce_window(x, -np.inf, lax.max, (1, *window, 1), (1, *strides, 1), sides), x
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), ours, theirs)


@pytest.mark.parametrize("axes", [(-1,), (1, 2)])
def test_normalising_and_its_gradient(axes):
    x = np.random.default_rng(0).normal(3, 2, size=(2, 5, 4, 6)).astype(np.float32)
    ours = value_and_gradients(lambda x: kernels.normalise(x, 1e-3, axes), x)
    theirs = value_and_gradients(lambda x: jax.nn.standardize(x, axes, epsilon=1e-3), x)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), ours, theirs)


def test_activations_do_not_hide_a_nan():
    x = jnp.array([np.nan])
    assert np.isnan([kernels.relu(x), kernels.clip(x, 0, 6), kernels.prelu(x, jnp.zeros(1))]).all()


@settings(max_examples=10)
@given(pairs(5, 9), pairs(1, 3), pairs(1, 3), st.tuples(pairs(0, 2), pairs(0, 2)))
def test_depthwise_layers_on_bfloat16_maps(size, window, strides, padding):
    rng = np.random.default_rng(0)
    x, kernel = (rng.normal(size=shape).astype(jnp.bfloat16) for shape in ((2, *size, 4), (*window, 1, 4)))
    with lowering_for("gpu"):
        ours = value_and_gradients(
            lambda x, k: kernels.conv(x, k, strides, padding, groups=4).astype(float), x, kernel
        )
    theirs = value_and_gradients(lambda x, k: reference(x.astype(float), k, strides, padding, 4), x, kernel)
    for mine, wanted in zip(ours, theirs, strict=True):
        mine, wanted = np.asarray(mine, float), np.asarray(wanted, float)
        np.testing.assert_allclose(mine, wanted, atol=2e-2 * np.abs(wanted).max())


def test_the_cast_to_bfloat16_rounds_to_nearest_and_keeps_what_is_not_finite():
    numbers = np.random.default_rng(0).integers(0, 2**32, 100_000, np.uint32).view(np.float32)
    numbers = numbers[(abs(numbers) > 1e-30) & (numbers.view(np.uint32) & 0xFFFF != 0x8000)]  # no ties
    odd = np.array([0, 0x7F800000, 0xFF800000, 0x7FC00000, 0x7FFFFFFF, 0xFFFFFFFF], np.uint32).view(
        np.float32
    )
    x = np.concatenate([numbers, odd])
    ours = jax.jit(lambda x: gathering.cast(x, jnp.bfloat16))(x)
    np.testing.assert_array_equal(np.asarray(ours, np.float32), x.astype(jnp.bfloat16).astype(np.float32))
