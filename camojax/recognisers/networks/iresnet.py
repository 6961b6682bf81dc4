"""IResNet, the network of ArcFace (Deng et al., 2019; Duta et al., 2020), and AdaFace's variant of it."""

from collections.abc import Sequence

from flax import nnx
from jaxtyping import Array, Float

from camojax.ops.kernels import prelu
from camojax.ops.windows import Maps
from camojax.recognisers.networks.layers import Backbone, Chain, Checkpoint, Conv, Dense, Linear, per_channel

DEPTHS = {"18": (2, 2, 2, 2), "50": (3, 4, 14, 3), "100": (3, 13, 30, 3)}
EPSILON = 1e-5


def _conv(
    checkpoint: Checkpoint, key: str, norm: str, inputs: int, outputs: int, size: int, stride: int = 1
) -> Conv:
    linear = checkpoint.linear(key, inputs, outputs, size, size, bias=False)
    return Conv(linear.then(checkpoint.batch_norm(norm, outputs, EPSILON)), stride, padded=True)


class Block(nnx.Module):
    """A residual block. `keys` name its norm, convolution, norm, PReLU, convolution, norm and shortcut."""

    def __init__(
        self, checkpoint: Checkpoint, keys: Sequence[str], inputs: int, width: int, stride: int
    ) -> None:
        norm, first, first_norm, slope, second, second_norm, *shortcut = keys
        self.factor, self.term = checkpoint.batch_norm(norm, inputs, EPSILON)
        self.first = _conv(checkpoint, first, first_norm, inputs, width, 3)
        self.slope = checkpoint.take(f"{slope}.weight", width)
        self.second = _conv(checkpoint, second, second_norm, width, width, 3, stride)
        self.shortcut = _conv(checkpoint, keys[6], keys[7], inputs, width, 1, stride) if shortcut else None

    def __call__(self, x: Maps) -> Maps:
        inner = self.first(x * per_channel(self.factor, x) + per_channel(self.term, x))
        inner = self.second(prelu(inner, per_channel(self.slope, inner)))
        stride = self.second.stride
        return inner + (x[:, ::stride, ::stride] if self.shortcut is None else self.shortcut(x))


class IResNet(Backbone):
    """IResNet, with the keys of InsightFace's checkpoints."""

    LANDMARK = "layer1.0.conv1.weight"
    STEM: tuple[str, ...] = ("conv1", "bn1", "prelu")
    HEAD: tuple[str, ...] = ("bn2", "fc", "features")
    LAST_NORM_IS_AFFINE = True

    def __init__(self, checkpoint: Checkpoint, size: str) -> None:
        conv, norm, slope = self.STEM
        self.stem = _conv(checkpoint, conv, norm, 3, 64, 3)
        self.slope = checkpoint.take(f"{slope}.weight", 64)
        blocks: list[Block] = []
        inputs = 64
        for stage, depth in enumerate(DEPTHS[size]):
            for index in range(depth):
                keys = self.block_keys(stage, index, len(blocks))
                blocks.append(Block(checkpoint, keys, inputs, 64 << stage, 1 if index else 2))
                inputs = 64 << stage
        self.blocks = Chain(blocks)
        norm, dense, last_norm = self.HEAD
        # The publisher flattens channels first.
        kernel, bias = checkpoint.linear(dense, 512 * 49, 512)
        head = Linear(kernel.reshape(512, 49, 512).swapaxes(0, 1), bias)
        head = head.after(checkpoint.batch_norm(norm, 512, EPSILON))
        head = head.then(checkpoint.batch_norm(last_norm, 512, EPSILON, self.LAST_NORM_IS_AFFINE))
        self.head = Dense(head._replace(kernel=head.kernel.reshape(-1, 512)))

    @staticmethod
    def block_keys(stage: int, index: int, number: int) -> list[str]:
        """The keys of the block that has this index in its stage, and this number in the whole network."""
        names = ["bn1", "conv1", "bn2", "prelu", "conv2", "bn3"]
        shortcut = [] if index else ["downsample.0", "downsample.1"]
        return [f"layer{stage + 1}.{index}.{name}" for name in names + shortcut]

    def __call__(self, x: Float[Array, "n 112 112 3"]) -> Float[Array, "n 512"]:
        x = self.stem(x)
        return self.head(self.blocks(prelu(x, per_channel(self.slope, x))).reshape(len(x), -1))


class AdaFace(IResNet):
    """AdaFace's IR network (Kim et al., 2022), without its closing division by the embedding's length.

    Its first shortcut takes every second pixel, and its last norm has no scale or offset.
    """

    LANDMARK = "input_layer.0.weight"
    STEM = ("input_layer.0", "input_layer.1", "input_layer.2")
    HEAD = ("output_layer.0", "output_layer.3", "output_layer.4")
    LAST_NORM_IS_AFFINE = False

    @staticmethod
    def block_keys(stage: int, index: int, number: int) -> list[str]:
        shortcut = ["shortcut_layer.0", "shortcut_layer.1"] if stage and not index else []
        return [f"body.{number}.{name}" for name in [*(f"res_layer.{i}" for i in range(6)), *shortcut]]
