"""TransFace (Dan et al., 2023) and SwinFace (Qin et al., 2023), which share one kind of block."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Num

from camojax.ops.kernels import clip, gelu, normalise, relu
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

EPSILON, HEAD_EPSILON = 1e-5, 2e-5
TRANSFACE_SIZES = {"s": (512, 12), "b": (512, 24), "l": (768, 24)}  # width and depth
TRANSFACE_HEADS, TOKENS = 8, 144
SWIN_DEPTHS, WINDOW, SHIFT = (2, 2, 6, 2), 7, 3


def _relu6(x: Array) -> Array:
    return clip(x, 0.0, 6.0)


class Block(nnx.Module):
    def __init__(
        self,
        checkpoint: Checkpoint,
        key: str,
        width: int,
        heads: int,
        activation: Callable[[Array], Array] = _relu6,
        qkv_bias: bool = False,
    ) -> None:
        qkv = checkpoint.linear(f"{key}.attn.qkv", width, 3 * width, bias=qkv_bias)
        on_queries = np.repeat(np.array([(width // heads) ** -0.5, 1, 1], np.float32), width)
        self.qkv = Dense(qkv.after(checkpoint.affine(f"{key}.norm1", width)).times(on_queries))
        self.project = Dense(checkpoint.linear(f"{key}.attn.proj", width, width))
        widen = checkpoint.linear(f"{key}.mlp.fc1", width, 4 * width)
        narrow = checkpoint.linear(f"{key}.mlp.fc2", 4 * width, width)
        self.mlp = Mlp(widen.after(checkpoint.affine(f"{key}.norm2", width)), narrow, activation, EPSILON)
        self.heads = heads

    def __call__(self, x: Float[Array, "*groups tokens width"]) -> Float[Array, "*groups tokens width"]:
        qkv = self.qkv(normalise(x, EPSILON)).reshape(*x.shape[:-1], 3, self.heads, -1)
        queries, keys, values = jnp.moveaxis(qkv, (-3, -4), (0, -2))
        shares = jax.nn.softmax(self.biased(widened(queries @ keys.swapaxes(-1, -2)))).astype(x.dtype)
        x = x + self.project((shares @ values).swapaxes(-2, -3).reshape(x.shape))
        return x + self.mlp(x)

    def biased(self, scores: Float[Array, "*groups heads tokens tokens"]) -> Array:
        return scores


def _head(checkpoint: Checkpoint, first: Linear) -> Chain:
    width = len(first.bias)
    second = checkpoint.linear("feature.2", width, 512, bias=False)
    first = first.then(checkpoint.batch_norm("feature.1", width, HEAD_EPSILON))
    return Chain([Dense(first), Dense(second.then(checkpoint.batch_norm("feature.3", 512, HEAD_EPSILON)))])


def transface_size(checkpoint: Checkpoint) -> str:
    if checkpoint.shape("pos_embed")[-1:] == (TRANSFACE_SIZES["l"][0],):
        return "l"
    return "b" if any(checkpoint.shape(f"blocks.{i}.attn.qkv.weight") for i in range(12, 24)) else "s"


class TransFace(Backbone):
    LANDMARK = "patch_embed.proj.weight"
    OPTIONAL = "mask_token"

    def __init__(self, checkpoint: Checkpoint) -> None:
        width, depth = TRANSFACE_SIZES[transface_size(checkpoint)]
        self.patches = Conv(checkpoint.linear("patch_embed.proj", 3, width, 9, 9), stride=9)
        self.positions = checkpoint.take("pos_embed", 1, TOKENS, width)
        self.blocks = Chain(Block(checkpoint, f"blocks.{i}", width, TRANSFACE_HEADS) for i in range(depth))
        self.norm = LayerNorm(checkpoint, "norm", width, EPSILON)
        self.squeeze = Dense(checkpoint.linear("senet.0", TOKENS * width, TOKENS, bias=False))
        self.excite = Dense(checkpoint.linear("senet.2", TOKENS, TOKENS, bias=False))
        self.head = _head(checkpoint, checkpoint.linear("feature.0", TOKENS * width, width, bias=False))

    def __call__(self, x: Float[Array, "n 112 112 3"]) -> Float[Array, "n 512"]:
        x = self.patches(x).reshape(len(x), TOKENS, -1)
        x = self.norm(self.blocks(x + per_channel(self.positions, x)))
        gates = jax.nn.sigmoid(self.excite(relu(self.squeeze(x.reshape(len(x), -1)))))
        return self.head((x * gates[..., None]).reshape(len(x), -1))


def _windows(x: Num[Array, "n side side channels"]) -> Num[Array, "n windows 49 channels"]:
    count = x.shape[1] // WINDOW
    by_window = x.reshape(len(x), count, WINDOW, count, WINDOW, -1).swapaxes(2, 3)
    return by_window.reshape(len(x), count**2, WINDOW**2, -1)


class WindowBlock(Block):
    def __init__(self, checkpoint: Checkpoint, key: str, width: int, shift: int) -> None:
        super().__init__(checkpoint, key, width, width // 32, gelu, qkv_bias=True)
        span = 2 * WINDOW - 1
        table = checkpoint.take(f"{key}.attn.relative_position_bias_table", span**2, self.heads)
        places = np.divmod(np.arange(WINDOW**2), WINDOW)
        rows, columns = (np.subtract.outer(at, at) + WINDOW - 1 for at in places)
        self.position_bias = np.ascontiguousarray(table.T[:, span * rows + columns])
        self.shift = shift

    def __call__(self, x: Maps) -> Maps:
        count = x.shape[1] // WINDOW
        windows = super().__call__(_windows(jnp.roll(x, (-self.shift,) * 2, (1, 2))))
        rolled = windows.reshape(len(x), count, count, WINDOW, WINDOW, -1).swapaxes(2, 3).reshape(x.shape)
        return jnp.roll(rolled, (self.shift,) * 2, (1, 2))

    def biased(self, scores: Float[Array, "n windows heads 49 49"]) -> Array:
        scores = scores + per_channel(self.position_bias, scores)
        if not self.shift:
            return scores
        # Tokens that the roll brought round from the far edge are no neighbours of the rest.
        side = round(scores.shape[1] ** 0.5) * WINDOW
        wrapped = jnp.arange(side) >= side - self.shift
        regions = _windows((2 * wrapped[:, None] + wrapped[None])[None, ..., None])[:, :, None]
        return jnp.where(regions == regions.swapaxes(-1, -2), scores, scores - 100)


class Merging(nnx.Module):
    def __init__(self, checkpoint: Checkpoint, key: str, width: int) -> None:
        reduction = checkpoint.linear(f"{key}.reduction", 4 * width, 2 * width, bias=False)
        self.reduce = Dense(reduction.after(checkpoint.affine(f"{key}.norm", 4 * width)))

    def __call__(self, x: Maps) -> Maps:
        n, half = len(x), x.shape[1] // 2
        by_column = x.reshape(n, half, 2, half, 2, -1).transpose(0, 1, 3, 4, 2, 5)
        return self.reduce(normalise(by_column.reshape(n, half, half, -1), EPSILON))


class SwinFace(Backbone):
    LANDMARK = "patch_embed.proj.weight"
    OPTIONAL = r".*\.(relative_position_index|attn_mask)"

    def __init__(self, checkpoint: Checkpoint) -> None:
        blocks: list[nnx.Module] = [
            Conv(checkpoint.linear("patch_embed.proj", 3, 96, 2, 2), stride=2),
            LayerNorm(checkpoint, "patch_embed.norm", 96, EPSILON),
        ]
        for stage, depth in enumerate(SWIN_DEPTHS):
            key, width, last = f"layers.{stage}", 96 << stage, stage == len(SWIN_DEPTHS) - 1
            for index in range(depth):
                shift = SHIFT if index % 2 and not last else 0
                blocks.append(WindowBlock(checkpoint, f"{key}.blocks.{index}", width, shift))
            if not last:
                blocks.append(Merging(checkpoint, f"{key}.downsample", width))
        self.blocks = Chain(blocks)
        first = checkpoint.linear("feature.0", width, width, bias=False)
        self.head = _head(checkpoint, first.after(checkpoint.affine("norm", width)))

    def __call__(self, x: Float[Array, "n 112 112 3"]) -> Float[Array, "n 512"]:
        return self.head(normalise(self.blocks(x), EPSILON).mean(axis=(1, 2)))
