"""Channels-last layers, lowered for a fast input gradient. Converted graphs and Flax networks share them.

A kernel's type sets the precision of its products. A layer's result has its input's type: float32, except
between the layers of a converted graph on an accelerator.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Num

from camojax.ops import bfloat16, cpu_windows, gathering, winograd
from camojax.ops.cpu_windows import Maps, Padding, Sizes
from camojax.ops.platforms import on_cpu

Sides = Sequence[tuple[int, int]]  # padding (before, after) for each spatial axis

_STRIP = 4  # columns of output that a window over few channels gives at once
_MOST_TAPS = 9  # of a window that is quicker as shifted copies


@jax.custom_vjp
def dense(
    x: Float[Array, "*batch inputs"], kernel: Float[Array, "inputs outputs"]
) -> Float[Array, "*batch outputs"]:
    """A matrix product in the kernel's precision, forwards and backwards."""
    return cpu_windows.product(x, kernel)


def _dense_backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    # JAX's own rule would widen the kernel instead of narrowing the gradient.
    x, kernel = saved
    to_x = cpu_windows.product(grad, cpu_windows.laid_out(kernel.T) if on_cpu() else kernel.T)
    return to_x, jnp.einsum("...i,...o->io", x, grad).astype(kernel.dtype)


dense.defvjp(lambda x, kernel: (dense(x, kernel), (x, kernel)), _dense_backward)


def conv(
    x: Maps,
    kernel: Float[Array, "*window inputs_in_group outputs"],
    strides: Sequence[int],
    padding: Sides,
    dilation: Sequence[int] | None = None,
    groups: int = 1,
) -> Maps:
    """A convolution without a bias, in any number of spatial axes."""
    window, steps, sides = kernel.shape[:-2], tuple(strides), tuple((low, high) for low, high in padding)
    plain = dilation is None or set(dilation) == {1}
    if plain and groups == 1 and not any(map(any, sides)) and (window == steps or set(window) == {1}):
        patches = (
            cpu_windows.tiles(x, window) if window == steps else next(cpu_windows.shifts(x, window, steps))
        )
        return dense(patches, kernel.reshape(-1, kernel.shape[-1]))
    is_depthwise = groups == x.shape[-1] == kernel.shape[-1]
    if x.dtype == jnp.bfloat16 and plain and is_depthwise and math.prod(window) <= _MOST_TAPS:
        return bfloat16.depthwise(x, kernel, steps, sides)
    if not on_cpu():
        return _xla_conv(x.astype(kernel.dtype), kernel, steps, sides, dilation, groups).astype(x.dtype)
    if plain and groups == 1 and len(window) == 2 and x.shape[-1] <= _STRIP:
        return _conv_in_strips(x, kernel, steps, sides)
    if plain and (groups == 1 or is_depthwise):
        return _cpu_conv(x, kernel, steps, sides, groups)
    return _xla_conv(x, kernel, steps, sides, dilation, groups)


def _conv_in_strips(x: Maps, kernel: Array, strides: Sizes, padding: Padding) -> Maps:
    """Three channels fill no vector, so neighbouring columns become channels, of input and output alike."""
    (height, width, inputs, outputs), step, (left, right) = kernel.shape, strides[1], padding[1]
    columns = (x.shape[2] + left + right - width) // step + 1
    strips, strip = -(-columns // _STRIP), _STRIP * step
    reach = -(-(width + strip - step) // strip)
    spare = reach * strip - width
    shifted = [jnp.pad(kernel, [(0, 0), (at, spare - at), (0, 0), (0, 0)]) for at in range(0, strip, step)]
    wide = jnp.concatenate(shifted, axis=-1).reshape(height, reach, strip * inputs, -1)
    x = cpu_windows.pad(x, [(0, 0), (left, (strips + reach - 1) * strip - x.shape[2] - left)])
    y = _cpu_conv(x.reshape(*x.shape[:2], -1, strip * inputs), wide, (strides[0], 1), (padding[0], (0, 0)), 1)
    return y.reshape(*y.shape[:2], -1, outputs)[:, :, :columns]


def _xla_conv(
    x: Maps, kernel: Array, strides: Sizes, padding: Padding, dilation: Sequence[int] | None, groups: int
) -> Maps:
    axes = "HWD"[: len(strides)]
    layout = (f"N{axes}C", f"{axes}IO", f"N{axes}C")
    return lax.conv_general_dilated(
        x, kernel.astype(x.dtype), strides, padding, None, dilation, layout, groups
    )


@partial(jax.custom_vjp, nondiff_argnums=(2, 3, 4))
def _cpu_conv(x: Maps, kernel: Array, strides: Sizes, padding: Padding, groups: int) -> Maps:
    if groups > 1:
        return cpu_windows.depthwise(x, kernel, strides, padding)
    if _suits_winograd(kernel, strides):
        return winograd.conv(x, kernel, padding)
    if kernel.dtype == jnp.bfloat16:
        return gathering.conv(x, kernel, strides, padding)
    return _xla_conv(x, kernel, strides, padding, None, groups)


def _suits_winograd(kernel: Array, strides: Sizes) -> bool:
    return (kernel.shape[:-2], strides) == ((3, 3), (1, 1)) and min(kernel.shape[-2:]) >= 32


def _cpu_conv_backward(
    strides: Sizes, padding: Padding, groups: int, saved: tuple[Maps, Array], grad: Maps
) -> tuple[Maps, Array]:
    x, kernel = saved
    if groups == 1:
        if _suits_winograd(kernel, strides):
            margins = tuple((2 - low, 2 - high) for low, high in padding)
            to_x = winograd.conv(grad, jnp.flip(kernel, (0, 1)).swapaxes(2, 3), margins)
        else:
            to_x = gathering.conv_input_gradient(grad, kernel, x.shape[1:-1], strides, padding)
        to_kernel = cpu_windows.conv_kernel_gradient(grad, x, kernel.shape[:-2], strides, padding)
    else:
        to_x = cpu_windows.depthwise_input_gradient(grad, kernel, x.shape[1:-1], strides, padding)
        transposed = jax.linear_transpose(lambda k: _xla_conv(x, k, strides, padding, None, groups), kernel)
        (to_kernel,) = transposed(grad)
    return to_x, to_kernel.astype(kernel.dtype)


_cpu_conv.defvjp(lambda x, kernel, *static: (_cpu_conv(x, kernel, *static), (x, kernel)), _cpu_conv_backward)


def max_pool(
    x: Maps,
    window: Sequence[int],
    strides: Sequence[int],
    padding: Sides,
    dilation: Sequence[int] | None = None,
) -> Maps:
    small = math.prod(window) <= _MOST_TAPS and (dilation is None or set(dilation) == {1})
    if small and (on_cpu() or x.dtype == jnp.bfloat16):
        sides = tuple((low, high) for low, high in padding)
        return _shifted_max_pool(x, x.shape[1:-1], tuple(window), tuple(strides), sides)
    return _pool(x, -math.inf, lax.max, window, strides, padding, dilation)


@partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3, 4))
def _shifted_max_pool(x: Maps, sides: Sizes, window: Sizes, strides: Sizes, padding: Padding) -> Maps:
    return cpu_windows.max_pool(x, window, strides, padding)[0]


_shifted_max_pool.defvjp(
    lambda x, sides, *geometry: cpu_windows.max_pool(x, *geometry),
    lambda sides, window, strides, padding, winners, grad: (
        cpu_windows.max_pool_gradient(grad, winners, sides, window, strides, padding),
    ),
)


def sum_pool(
    x: Maps,
    window: Sequence[int],
    strides: Sequence[int],
    padding: Sides,
    dilation: Sequence[int] | None = None,
) -> Maps:
    return _pool(x, 0.0, lax.add, window, strides, padding, dilation)


def _pool(
    x: Maps,
    start: float,
    combine: Callable[[Array, Array], Array],
    window: Sequence[int],
    strides: Sequence[int],
    padding: Sides,
    dilation: Sequence[int] | None,
) -> Maps:
    spacing = dilation and (1, *dilation, 1)
    sides = ((0, 0), *padding, (0, 0))
    return lax.reduce_window(x, start, combine, (1, *window, 1), (1, *strides, 1), sides, None, spacing)


def _scale_unless(kept: Bool[Array, "*shape"], x: Array, slope: Array) -> Float[Array, "*shape"]:
    return jnp.where(kept, x, x * lax.broadcast_to_rank(slope, x.ndim).astype(x.dtype))


@jax.custom_jvp
def prelu(x: Float[Array, "*shape"], slope: Float[Array, "..."]) -> Float[Array, "*shape"]:
    """For its gradient it keeps only the signs, which are a quarter of the bytes."""
    return _scale_unless(x > 0, x, slope)


@prelu.defjvp
def _prelu_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    positive = lax.optimization_barrier(primals[0] > 0)  # or XLA would keep x, and compare it again
    return prelu(*primals), jax.jvp(partial(_scale_unless, positive), primals, tangents)[1]


def relu(x: Num[Array, "*shape"]) -> Num[Array, "*shape"]:
    return clip(x, 0, math.inf)


@partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def clip(x: Num[Array, "*shape"], low: int | float, high: int | float) -> Num[Array, "*shape"]:
    """`jnp.clip` pays for a division in its gradient, to share it at ties."""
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
