"""The layers that the networks share, and the publishers' checkpoints from which they take their weights."""

import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from camojax.convert.canonicalise import batch_norm_affine
from camojax.ops import kernels
from camojax.ops.platforms import on_cpu
from camojax.ops.windows import Maps
from camojax.types import CROP

# Buffers, and the classifiers and losses that trainers keep beside any network.
_UNUSED = r".*\.num_batches_tracked|(head|classifier|logits|loss|criterion|margin|metric|arc|cosface)\w*\..*"


class WeightError(Exception):
    """A weight is missing, unknown, misshapen or not finite."""


class Affine(NamedTuple):
    factor: Float[np.ndarray, " channels"]
    term: Float[np.ndarray, " channels"]


class Linear(NamedTuple):
    kernel: Float[np.ndarray, "*window inputs outputs"]
    bias: Float[np.ndarray, " outputs"]

    def times(self, factor: Float[np.ndarray, " outputs"] | float) -> "Linear":
        return Linear(self.kernel * factor, self.bias * factor)

    def then(self, affine: Affine) -> "Linear":
        return Linear(self.kernel * affine.factor, self.bias * affine.factor + affine.term)

    def after(self, affine: Affine) -> "Linear":
        """Folds in an affine map of the input. That is wrong for a padded convolution's border."""
        shift = (affine.term @ self.kernel).reshape(-1, len(self.bias)).sum(axis=0)
        return Linear(self.kernel * affine.factor[:, None], self.bias + shift)


class Checkpoint:
    """Checks each weight as a network takes it, by PyTorch's key and shape, and makes it channels-last."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays
        self.taken: dict[str, np.ndarray] = {}

    def shape(self, key: str) -> tuple[int, ...]:
        """A weight's shape, which is empty if there is no such weight."""
        return self._arrays[key].shape if key in self._arrays else ()

    def take(self, key: str, *shape: int) -> np.ndarray:
        if key not in self._arrays:
            raise WeightError(f"it lacks the weight {key}")
        array = np.asarray(self._arrays[key], np.float32)
        if array.shape != shape:
            raise WeightError(f"its weight {key} has the shape {list(array.shape)}, not {list(shape)}")
        if not np.isfinite(array).all() or (key.endswith("running_var") and array.min() < 0):
            raise WeightError(f"its weight {key} holds NaN, infinity or a negative variance")
        self.taken[key] = array
        return array

    def require_all_taken(self, optional: str) -> None:
        """Refuses weights that the network left unused, unless their keys match the pattern `optional`."""
        left = self._arrays.keys() - self.taken.keys()
        if unknown := sorted(k for k in left if not re.fullmatch(f"{_UNUSED}|{optional}", k)):
            more = f", and {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
            raise WeightError(f"it has the unknown weight {unknown[0]}{more}")

    def linear(self, key: str, inputs: int, outputs: int, *window: int, bias: bool = True) -> Linear:
        """A dense layer or, given a window, a convolution."""
        weight = self.take(f"{key}.weight", outputs, inputs, *window)
        offset = self.take(f"{key}.bias", outputs) if bias else np.zeros(outputs, np.float32)
        return Linear(np.moveaxis(weight, (0, 1), (-1, -2)), offset)

    def affine(self, key: str, channels: int) -> Affine:
        return Affine(self.take(f"{key}.weight", channels), self.take(f"{key}.bias", channels))

    def batch_norm(self, key: str, channels: int, epsilon: float, affine: bool = True) -> Affine:
        mean, variance = (self.take(f"{key}.running_{name}", channels) for name in ("mean", "var"))
        scale, offset = self.affine(key, channels) if affine else (np.ones_like(mean), np.zeros_like(mean))
        return Affine(*batch_norm_affine(scale, offset, mean, variance, epsilon))


class RandomCheckpoint(Checkpoint):
    """Draws each weight that is asked for, at a scale that neither swamps the input nor overflows."""

    def __init__(self, seed: str, conv_gain: float) -> None:
        super().__init__({})
        self._seed, self._conv_gain = seed, conv_gain

    def take(self, key: str, *shape: int) -> np.ndarray:
        rng = np.random.default_rng(zlib.crc32(f"{self._seed} {key}".encode()))
        values = rng.random(shape, np.float32) - np.float32(0.5)  # uniform draws are the quickest
        if len(shape) > 1:
            values *= (self._conv_gain if len(shape) == 4 else 1) * (12 * shape[0] / values.size) ** 0.5
        else:
            centre = 0 if key.endswith(("bias", "mean")) else 1 if key.endswith("var") else 0.6
            values = 0.1 * values + centre
        self.taken[key] = values
        return values


class Backbone(nnx.Module):
    """Maps normalised, channels-last pictures to embeddings."""

    LANDMARK: ClassVar[str]  # a key by which to find the network in a checkpoint
    SIDE: ClassVar[int] = CROP
    OPTIONAL: ClassVar[str] = ""  # a regular expression for the keys that it leaves unused
    RANDOM_INIT_GAIN: ClassVar[float] = 1.0  # on randomly drawn convolutions


def per_channel(
    values: Float[Array, "..."] | np.ndarray, x: Float[Array, "*shape"]
) -> Float[Array, "*shape"]:
    return jnp.broadcast_to(jnp.asarray(values, x.dtype), x.shape)


def widened(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Casts bfloat16 to float32, for softmaxes, lengths and the embedding itself."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


class Dense(nnx.Module):
    def __init__(self, linear: Linear) -> None:
        self.kernel: Any = np.ascontiguousarray(linear.kernel)
        self.bias = linear.bias

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        is_head = x.ndim == 2  # one vector a face: rounding it would save nothing
        x = kernels.dense(widened(x) if is_head else x, jnp.asarray(self.kernel))
        return x + per_channel(self.bias, x)


class Conv(Dense):
    def __init__(self, linear: Linear, stride: int = 1, padded: bool = False) -> None:
        super().__init__(linear)
        self.stride, self.padded = stride, padded

    def __call__(self, x: Maps) -> Maps:
        if self.kernel.dtype == jnp.bfloat16 and not on_cpu():
            x = x.astype(jnp.bfloat16)  # later layers keep this type: moving bytes limits an accelerator
        *window, inputs, _ = self.kernel.shape
        padding = [(size // 2 * self.padded,) * 2 for size in window]
        strides, groups = (self.stride,) * 2, x.shape[-1] // inputs
        x = kernels.conv(x, jnp.asarray(self.kernel), strides, padding, groups=groups)
        return x + per_channel(self.bias, x)


class LayerNorm(nnx.Module):
    """A layer norm whose scale and offset cannot be folded into the next layer."""

    def __init__(self, checkpoint: Checkpoint, key: str, channels: int, epsilon: float) -> None:
        self.factor, self.term = checkpoint.affine(key, channels)
        self.epsilon = epsilon

    def __call__(self, x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return kernels.normalise(x, self.epsilon) * per_channel(self.factor, x) + per_channel(self.term, x)


class Mlp(nnx.Module):
    """A layer norm and two dense layers. The norm's scale and offset are folded into `widen`."""

    def __init__(
        self, widen: Linear, narrow: Linear, activation: Callable[[Array], Array], epsilon: float
    ) -> None:
        self.widen, self.narrow = Dense(widen), Dense(narrow)
        self.activation, self.epsilon = activation, epsilon

    def __call__(self, x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return self.narrow(self.activation(self.widen(kernels.normalise(x, self.epsilon))))


class Chain(nnx.Module):
    """Runs blocks in turn. Those that differ only in their weights are traced once."""

    def __init__(self, blocks: Iterable[nnx.Module]) -> None:
        self.blocks = nnx.List(blocks)

    def __call__(self, x: Array) -> Array:
        for block in self.blocks:
            x = _apply(block, x)
        return x


_apply = jax.jit(lambda block, x: block(x))
