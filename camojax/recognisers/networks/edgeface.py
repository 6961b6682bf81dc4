"""EdgeFace (George et al., 2024): EdgeNeXt, in some sizes with low-rank dense layers."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from camojax.ops.kernels import gelu, normalise
from camojax.ops.windows import Maps
from camojax.recognisers.networks.layers import (
    Backbone,
    Chain,
    Checkpoint,
    Conv,
    Dense,
    LayerNorm,
    Linear,
    Mlp,
    per_channel,
    widened,
)

EPSILON = 1e-6
SIDES = (28, 14, 7, 3)  # of each stage's maps


class Size(NamedTuple):
    widths: tuple[int, ...]
    depths: tuple[int, ...]
    heads: int
    rank_ratio: float | None = None


SIZES = {
    "xxs": Size((24, 48, 88, 168), (2, 2, 6, 2), 4),
    "xs": Size((32, 64, 100, 192), (3, 3, 9, 3), 4, 0.6),
    "s": Size((48, 96, 160, 304), (3, 3, 9, 3), 8, 0.5),
    "base": Size((80, 160, 288, 584), (3, 3, 9, 3), 8),
}


def _dense(checkpoint: Checkpoint, key: str, inputs: int, outputs: int, size: Size) -> Linear:
    """Reads a dense layer. Low-rank factors are multiplied out, so that it is one product."""
    if size.rank_ratio is None or checkpoint.shape(f"{key}.weight"):
        return checkpoint.linear(key, inputs, outputs)
    rank = max(2, int(min(inputs, outputs) * size.rank_ratio))
    first = checkpoint.linear(f"{key}.linear1", inputs, rank, bias=False)
    second = checkpoint.linear(f"{key}.linear2", rank, outputs)
    return Linear(first.kernel @ second.kernel, second.bias)


def _mlp(checkpoint: Checkpoint, key: str, width: int, size: Size) -> Mlp:
    widen = _dense(checkpoint, f"{key}.mlp.fc1", width, 4 * width, size)
    narrow = _dense(checkpoint, f"{key}.mlp.fc2", 4 * width, width, size)
    norm, gamma = checkpoint.affine(f"{key}.norm", width), checkpoint.take(f"{key}.gamma", width)
    return Mlp(widen.after(norm), narrow.times(gamma), gelu, EPSILON)


class ConvBlock(nnx.Module):
    def __init__(self, checkpoint: Checkpoint, key: str, stage: int, size: Size) -> None:
        width, window = size.widths[stage], 3 + 2 * stage
        kernel, bias = checkpoint.linear(f"{key}.conv_dw", 1, width, window, window)
        spare = max(window // 2 - SIDES[stage] + 1, 0)  # taps that only ever see padding
        self.conv = Conv(Linear(kernel[spare : window - spare, spare : window - spare], bias), padded=True)
        self.mlp = _mlp(checkpoint, key, width, size)

    def __call__(self, x: Maps) -> Maps:
        return x + self.mlp(self.conv(x))


def _position_code(side: int) -> Float[np.ndarray, "side side 64"]:
    features = np.arange(32)
    angles = np.outer(np.arange(1, side + 1) / (side + 1e-6) * 2 * np.pi, 10_000.0 ** -(features // 2 / 16))
    waves = np.where(features % 2, np.cos(angles), np.sin(angles)).astype(np.float32)
    return np.concatenate(np.broadcast_arrays(waves[:, None], waves[None]), axis=-1)


def _unit(x: Float[Array, "*groups tokens"]) -> Float[Array, "*groups tokens"]:
    return x * jax.lax.rsqrt(jnp.maximum(jnp.square(x).sum(-1, keepdims=True), 1e-24))


class ChannelAttentionBlock(nnx.Module):
    def __init__(self, checkpoint: Checkpoint, key: str, stage: int, size: Size) -> None:
        width = size.widths[stage]
        self.chunk = math.ceil(width / (stage + 1))
        self.convs = nnx.List(
            Conv(checkpoint.linear(f"{key}.convs.{i}", 1, self.chunk, 3, 3), padded=True)
            for i in range(stage)
        )
        self.positions = np.zeros(width, np.float32)
        if stage == 1:
            kernel, bias = checkpoint.linear(f"{key}.pos_embd.token_projection", 64, width, 1, 1)
            self.positions = _position_code(SIDES[stage]) @ kernel[0, 0] + bias
        qkv = _dense(checkpoint, f"{key}.xca.qkv", width, 3 * width, size)
        self.qkv = Dense(qkv.after(checkpoint.affine(f"{key}.norm_xca", width)))
        self.temperature = checkpoint.take(f"{key}.xca.temperature", size.heads, 1, 1)
        project = _dense(checkpoint, f"{key}.xca.proj", width, width, size)
        self.project = Dense(project.times(checkpoint.take(f"{key}.gamma_xca", width)))
        self.mlp = _mlp(checkpoint, key, width, size)

    def __call__(self, x: Maps) -> Maps:
        chunks = jnp.split(x, [self.chunk * (i + 1) for i in range(len(self.convs))], axis=-1)
        for i, conv in enumerate(self.convs):
            chunks[i] = conv(chunks[i] + chunks[i - 1] if i else chunks[i])
        mixed = jnp.concatenate(chunks, axis=-1) + per_channel(self.positions, x)
        tokens, heads = x.shape[1] ** 2, len(self.temperature)
        qkv = self.qkv(normalise(mixed, EPSILON)).reshape(len(x), tokens, 3, heads, -1)
        queries, keys, values = qkv.transpose(2, 0, 3, 4, 1)
        cosines = _unit(widened(queries)) @ _unit(widened(keys)).swapaxes(-1, -2)
        shares = jax.nn.softmax(cosines * self.temperature[None]).astype(x.dtype)
        return x + self.mlp(mixed + self.project((shares @ values).transpose(0, 3, 1, 2).reshape(x.shape)))


class Downsample(nnx.Module):
    def __init__(self, checkpoint: Checkpoint, key: str, inputs: int, outputs: int) -> None:
        conv = checkpoint.linear(f"{key}.1", inputs, outputs, 2, 2)
        self.conv = Conv(conv.after(checkpoint.affine(f"{key}.0", inputs)), stride=2)

    def __call__(self, x: Maps) -> Maps:
        return self.conv(normalise(x, EPSILON))


class EdgeFace(Backbone):
    LANDMARK = "stem.0.weight"

    def __init__(self, checkpoint: Checkpoint, name: str) -> None:
        size = SIZES[name]
        widths = size.widths
        blocks: list[nnx.Module] = [
            Conv(checkpoint.linear("stem.0", 3, widths[0], 4, 4), stride=4),
            LayerNorm(checkpoint, "stem.1", widths[0], EPSILON),
        ]
        for stage, depth in enumerate(size.depths):
            if stage:
                key = f"stages.{stage}.downsample"
                blocks.append(Downsample(checkpoint, key, widths[stage - 1], widths[stage]))
            for index in range(depth):
                kind = ChannelAttentionBlock if stage and index == depth - 1 else ConvBlock
                blocks.append(kind(checkpoint, f"stages.{stage}.blocks.{index}", stage, size))
        self.blocks = Chain(blocks)
        head = _dense(checkpoint, "head.fc", widths[-1], 512, size)
        self.head = Dense(head.after(checkpoint.affine("head.norm", widths[-1])))

    def __call__(self, x: Float[Array, "n 112 112 3"]) -> Float[Array, "n 512"]:
        return self.head(normalise(widened(self.blocks(x)).mean(axis=(1, 2)), EPSILON))
