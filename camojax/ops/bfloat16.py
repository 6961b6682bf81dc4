"""Layers for an accelerator's bfloat16 maps, written so that XLA stores little between matrix products."""

from functools import partial, reduce

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from camojax.ops.cpu_windows import Maps, Padding, Sizes, pad, shifts


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def depthwise(x: Maps, kernel: Float[Array, "*window 1 channels"], strides: Sizes, padding: Padding) -> Maps:
    """As shifted adds, which XLA can fuse with the activations on both sides. It cannot fuse cuDNN's."""
    return _add_taps(pad(x, padding), kernel, strides)


def _add_taps(padded: Maps, kernel: Array, strides: Sizes) -> Maps:
    taps = kernel.reshape(-1, kernel.shape[-1]).astype(jnp.float32)
    seen = zip(shifts(padded, kernel.shape[:-2], strides), taps, strict=True)
    terms = (part.astype(jnp.float32) * lax.broadcast(tap, part.shape[:-1]) for part, tap in seen)
    return reduce(lax.add, terms).astype(padded.dtype)


def _depthwise_backward(
    strides: Sizes, padding: Padding, saved: tuple[Array, Array], grad: Maps
) -> tuple[Maps, Array]:
    x, kernel = saved
    axes = zip(kernel.shape[:-2], x.shape[1:-1], grad.shape[1:-1], strides, padding, strict=True)
    spacing = [
        (size - 1 - low, side + low - (count - 1) * step - 1, step - 1)
        for size, side, count, step, (low, _) in axes
    ]
    spread = lax.pad(grad, jnp.zeros((), grad.dtype), [(0, 0, 0), *spacing, (0, 0, 0)])
    (to_kernel,) = jax.linear_transpose(lambda k: _add_taps(pad(x, padding), k, strides), kernel)(grad)
    return _add_taps(spread, jnp.flip(kernel, range(len(strides))), (1,) * len(strides)), to_kernel


depthwise.defvjp(lambda x, kernel, *static: (depthwise(x, kernel, *static), (x, kernel)), _depthwise_backward)
