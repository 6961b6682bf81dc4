"""Channels-last layers, lowered for a fast input gradient. Converted graphs and Flax networks share them.

A kernel's type sets the precision of its products. A layer's result has its input's type: float32, except
between the layers of a bfloat16 network on an accelerator.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Num

from camojax.ops import gathering, windows
from camojax.ops.platforms import on_cpu
from camojax.ops.windows import Maps, Padding, Sizes, Window

_STRIP = 4  # columns of output that a window over few channels gives at once
_MOST_TAPS = 9  # of a window that is quicker as shifted copies


@jax.custom_vjp
def dense(
    x: Float[Array, "*batch inputs"], kernel: Float[Array, "inputs outputs"]
) -> Float[Array, "*batch outputs"]:
    """A matrix product in the kernel's precision, forwards and backwards."""
    return gathering.product(x, kernel)


def _dense_backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    # JAX's own rule would cast the kernel to float32, and not the gradient to bfloat16.
    x, kernel = saved
    to_x = gathering.product(grad, gathering.laid_out(kernel.T) if on_cpu() else kernel.T)
    return to_x, jnp.einsum("...i,...o->io", x, grad).astype(kernel.dtype)


dense.defvjp(lambda x, kernel: (dense(x, kernel), (x, kernel)), _dense_backward)


def conv(
    x: Maps,
    kernel: Float[Array, "*window inputs_in_group outputs"],
    strides: Sequence[int],
    padding: Padding,
    dilation: Sequence[int] | None = None,
    groups: int = 1,
) -> Maps:
    """A convolution without a bias, in any number of spatial axes."""
    window = Window.over(x, kernel.shape[:-2], strides, padding)
    size, plain = window.size, dilation is None or set(dilation) == {1}
    if plain and groups == 1 and not any(map(any, padding)) and (size == window.strides or set(size) == {1}):
        patches = windows.tiles(x, size) if size == window.strides else next(windows.shifts(x, size, strides))
        return dense(patches, kernel.reshape(-1, kernel.shape[-1]))
    is_small = x.dtype == jnp.bfloat16 and math.prod(size) <= _MOST_TAPS
    if plain and groups == x.shape[-1] == kernel.shape[-1] > 1 and (on_cpu() or is_small):
        return _depthwise(x, kernel, window)
    if not on_cpu():
        return _xla_conv(x.astype(kernel.dtype), kernel, window, dilation, groups).astype(x.dtype)
    if not plain or groups > 1:
        return _xla_conv(x, kernel, window, dilation, groups)
    return (_conv_in_strips if len(size) == 2 and x.shape[-1] <= _STRIP else _cpu_conv)(x, kernel, window)


def _conv_in_strips(x: Maps, kernel: Array, window: Window) -> Maps:
    """Three channels fill no vector, so neighbouring columns become channels, of input and output alike."""
    (height, width, inputs, outputs), (down, step) = kernel.shape, window.strides
    (above_and_below, (left, _)), columns = window.padding, window.counts[1]
    strips, strip = -(-columns // _STRIP), _STRIP * step
    reach = -(-(width + strip - step) // strip)
    spare = reach * strip - width
    shifted = [jnp.pad(kernel, [(0, 0), (at, spare - at), (0, 0), (0, 0)]) for at in range(0, strip, step)]
    wide = jnp.concatenate(shifted, axis=-1).reshape(height, reach, strip * inputs, -1)
    x = windows.pad(x, [(0, 0), (left, (strips + reach - 1) * strip - x.shape[2] - left)])
    x = x.reshape(*x.shape[:2], -1, strip * inputs)
    y = _cpu_conv(x, wide, Window.over(x, (height, reach), (down, 1), [above_and_below, (0, 0)]))
    return y.reshape(*y.shape[:2], -1, outputs)[:, :, :columns]


def _xla_conv(x: Maps, kernel: Array, window: Window, dilation: Sequence[int] | None, groups: int) -> Maps:
    axes, kernel = "HWD"[: len(window.size)], kernel.astype(x.dtype)
    layout = (f"N{axes}C", f"{axes}IO", f"N{axes}C")
    return lax.conv_general_dilated(x, kernel, window.strides, window.padding, None, dilation, layout, groups)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _cpu_conv(x: Maps, kernel: Array, window: Window) -> Maps:
    if kernel.dtype == jnp.bfloat16 or gathering.suits_winograd(kernel, window):
        return gathering.conv(x, kernel, window)
    return _xla_conv(x, kernel, window, None, 1)


def _cpu_conv_backward(window: Window, saved: tuple[Maps, Array], grad: Maps) -> tuple[Maps, Array]:
    x, kernel = saved
    if gathering.suits_winograd(kernel, window):
        to_x = gathering.conv(grad, jnp.flip(kernel, (0, 1)).swapaxes(2, 3), window.transposed())
    else:
        to_x = gathering.conv_input_gradient(grad, kernel, window)
    return to_x, windows.conv_kernel_gradient(grad, x, window).astype(kernel.dtype)


_cpu_conv.defvjp(lambda x, kernel, window: (_cpu_conv(x, kernel, window), (x, kernel)), _cpu_conv_backward)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _depthwise(x: Maps, kernel: Array, window: Window) -> Maps:
    if x.dtype == jnp.bfloat16:
        return windows.add_taps(windows.pad(x, window.padding), kernel[..., 0, :], window.strides)
    return windows.depthwise(x, kernel[..., 0, :], window)


def _depthwise_backward(window: Window, saved: tuple[Maps, Array], grad: Maps) -> tuple[Maps, Array]:
    x, kernel = saved
    to_x = windows.add_taps_gradient if x.dtype == jnp.bfloat16 else windows.depthwise_input_gradient
    to_kernel = jax.linear_transpose(lambda k: _xla_conv(x, k, window, None, x.shape[-1]), kernel)
    return to_x(grad, kernel[..., 0, :], window), to_kernel(grad)[0]


_depthwise.defvjp(lambda x, kernel, window: (_depthwise(x, kernel, window), (x, kernel)), _depthwise_backward)


def max_pool(x: Maps, window: Window, dilation: Sequence[int] | None = None) -> Maps:
    is_small = math.prod(window.size) <= _MOST_TAPS and (dilation is None or set(dilation) == {1})
    if is_small and (on_cpu() or x.dtype == jnp.bfloat16):
        return windows.max_pool(x, window)
    return pool(x, -math.inf, lax.max, window, dilation)


def pool(x: Maps, start: float, combine: Callable, window: Window, dilation: Sequence[int] | None) -> Maps:
    """Reduces each window with `combine`, by XLA's own pooling."""
    size, strides, padding = (1, *window.size, 1), (1, *window.strides, 1), ((0, 0), *window.padding, (0, 0))
    return lax.reduce_window(x, start, combine, size, strides, padding, None, dilation and (1, *dilation, 1))


def _scale_unless(kept: Bool[Array, "*shape"], x: Array, slope: Array) -> Float[Array, "*shape"]:
    return jnp.where(kept, x, x * lax.broadcast_to_rank(slope, x.ndim).astype(x.dtype))


@jax.custom_jvp
def prelu(x: Float[Array, "*shape"], slope: Float[Array, "..."]) -> Float[Array, "*shape"]:
    """A parametric ReLU. For its gradient it keeps only the signs, which take a quarter of the bytes."""
    return _scale_unless(x > 0, x, slope)


@prelu.defjvp
def _prelu_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    positive = lax.optimization_barrier(primals[0] > 0)  # or XLA would keep x, and compare it again
    return prelu(*primals), jax.jvp(partial(_scale_unless, positive), primals, tangents)[1]


def relu(x: Num[Array, "*shape"]) -> Num[Array, "*shape"]:
    return clip(x, 0, math.inf)


@partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def clip(x: Num[Array, "*shape"], low: int | float, high: int | float) -> Num[Array, "*shape"]:
    """Clips as `jnp.clip` does, without the division by which that shares its gradient at ties."""
    raised = x if low == -math.inf else jnp.where(x <= low, low, x)
    return raised if high == math.inf else jnp.where(raised >= high, high, raised)


@clip.defjvp
def _clip_jvp(low: int | float, high: int | float, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (x,), y = primals, clip(primals[0], low, high)
    if x.dtype == jnp.bfloat16:  # the next layer needs the result in memory anyway
        return y, jnp.where((y > low) & (y < high), tangents[0], 0)
    return y, jnp.where(lax.optimization_barrier((x > low) & (x < high)), tangents[0], 0)


def gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    if x.dtype == jnp.bfloat16:
        return jax.checkpoint(lambda x: gelu(x.astype(jnp.float32)).astype(x.dtype))(x)  # saves only x
    return 0.5 * x * (1 + lax.erf(x * math.sqrt(0.5)))


def normalise(
    x: Float[Array, "*shape"], epsilon: float, axes: Sequence[int] = (-1,)
) -> Float[Array, "*shape"]:
    """Layer normalisation, before its scale and offset."""
    if x.dtype == jnp.bfloat16:
        return normalise(x.astype(jnp.float32), epsilon, axes).astype(x.dtype)
    return _normalise(x, epsilon, tuple(axes))


def _mean(x: Array, axes: Sizes) -> Array:
    if not on_cpu():  # or XLA spends a minute on ways to tile the norm with all its neighbours
        return lax.optimization_barrier(x.sum(axes, keepdims=True)) / math.prod(x.shape[a] for a in axes)
    return x.mean(axes, keepdims=True)


def _normalise_forward(x: Array, epsilon: float, axes: Sizes) -> tuple[Array, tuple[Array, Array]]:
    centred = x - _mean(x, axes)
    scale = lax.rsqrt(_mean(jnp.square(centred), axes) + epsilon)
    return centred * scale, (centred * scale, scale)


def _normalise_backward(epsilon: float, axes: Sizes, saved: tuple[Array, Array], grad: Array) -> tuple[Array]:
    normal, scale = saved
    return (scale * (grad - _mean(grad, axes) - normal * _mean(grad * normal, axes)),)


_normalise = jax.custom_vjp(lambda *arguments: _normalise_forward(*arguments)[0], nondiff_argnums=(1, 2))
_normalise.defvjp(_normalise_forward, _normalise_backward)
