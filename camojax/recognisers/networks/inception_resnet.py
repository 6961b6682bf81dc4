"""Inception-ResNet-v1, the network of FaceNet as facenet-pytorch publishes it (Szegedy et al., 2017)."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from camojax.ops.kernels import max_pool, relu
from camojax.ops.windows import Maps, Window
from camojax.recognisers.networks.layers import Backbone, Chain, Checkpoint, Conv, Dense

EPSILON = 1e-3


class Unit(NamedTuple):
    """A convolution, a batch norm and a ReLU."""

    outputs: int
    window: tuple[int, int] = (1, 1)
    stride: int = 1
    padded: bool = True


def _halving(outputs: int) -> Unit:
    return Unit(outputs, (3, 3), 2, padded=False)


STEM = {"1a": _halving(32), "2a": Unit(32, (3, 3), padded=False), "2b": Unit(64, (3, 3))}
AFTER_POOL = {"3b": Unit(80), "4a": Unit(192, (3, 3), padded=False), "4b": _halving(256)}
BLOCK_35 = [[Unit(32)], [Unit(32), Unit(32, (3, 3))], [Unit(32), Unit(32, (3, 3)), Unit(32, (3, 3))]]
BLOCK_17 = [[Unit(128)], [Unit(128), Unit(128, (1, 7)), Unit(128, (7, 1))]]
BLOCK_8 = [[Unit(192)], [Unit(192), Unit(192, (1, 3)), Unit(192, (3, 1))]]
MIXED_6 = [[_halving(384)], [Unit(192), Unit(192, (3, 3)), _halving(256)]]
MIXED_7 = [
    [Unit(256), _halving(384)],
    [Unit(256), _halving(256)],
    [Unit(256), Unit(256, (3, 3)), _halving(256)],
]


def _pool(x: Maps) -> Maps:
    return max_pool(x, Window.over(x, (3, 3), (2, 2), [(0, 0)] * 2))


class Units(nnx.Module):
    def __init__(self, checkpoint: Checkpoint, inputs: int, units: dict[str, Unit]) -> None:
        self.convs: nnx.List[Conv] = nnx.List()
        for key, unit in units.items():
            linear = checkpoint.linear(f"{key}.conv", inputs, unit.outputs, *unit.window, bias=False)
            norm = checkpoint.batch_norm(f"{key}.bn", unit.outputs, EPSILON)
            self.convs.append(Conv(linear.then(norm), unit.stride, unit.padded))
            inputs = unit.outputs

    def __call__(self, x: Maps) -> Maps:
        for conv in self.convs:
            x = relu(conv(x))
        return x


def _branches(checkpoint: Checkpoint, key: str, inputs: int, layout: Sequence[list[Unit]]) -> nnx.List[Units]:
    def named(branch: str, units: list[Unit]) -> dict[str, Unit]:
        return {f"{branch}.{i}" if len(units) > 1 else branch: unit for i, unit in enumerate(units)}

    return nnx.List(
        Units(checkpoint, inputs, named(f"{key}.branch{i}", units)) for i, units in enumerate(layout)
    )


class Residual(nnx.Module):
    def __init__(
        self, checkpoint: Checkpoint, key: str, width: int, layout: Sequence[list[Unit]], scale: float
    ) -> None:
        self.branches = _branches(checkpoint, key, width, layout)
        joined = sum(units[-1].outputs for units in layout)
        self.join = Conv(checkpoint.linear(f"{key}.conv2d", joined, width, 1, 1).times(scale))
        self.last = key == "block8"

    def __call__(self, x: Maps) -> Maps:
        x = x + self.join(jnp.concatenate([branch(x) for branch in self.branches], axis=-1))
        return x if self.last else relu(x)


class Reduction(nnx.Module):
    def __init__(self, checkpoint: Checkpoint, key: str, inputs: int, layout: Sequence[list[Unit]]) -> None:
        self.branches = _branches(checkpoint, key, inputs, layout)

    def __call__(self, x: Maps) -> Maps:
        return jnp.concatenate([*(branch(x) for branch in self.branches), _pool(x)], axis=-1)


class InceptionResNet(Backbone):
    SIDE = 160
    LANDMARK = "conv2d_1a.conv.weight"
    RANDOM_INIT_GAIN = 2.2

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.stem = Units(checkpoint, 3, {f"conv2d_{name}": unit for name, unit in STEM.items()})
        self.blocks = Chain(
            [
                Units(checkpoint, 64, {f"conv2d_{name}": unit for name, unit in AFTER_POOL.items()}),
                *(Residual(checkpoint, f"repeat_1.{i}", 256, BLOCK_35, 0.17) for i in range(5)),
                Reduction(checkpoint, "mixed_6a", 256, MIXED_6),
                *(Residual(checkpoint, f"repeat_2.{i}", 896, BLOCK_17, 0.1) for i in range(10)),
                Reduction(checkpoint, "mixed_7a", 896, MIXED_7),
                *(Residual(checkpoint, f"repeat_3.{i}", 1792, BLOCK_8, 0.2) for i in range(5)),
                Residual(checkpoint, "block8", 1792, BLOCK_8, 1.0),
            ]
        )
        head = checkpoint.linear("last_linear", 1792, 512, bias=False)
        self.head = Dense(head.then(checkpoint.batch_norm("last_bn", 512, EPSILON)))

    def __call__(self, x: Float[Array, "n 160 160 3"]) -> Float[Array, "n 512"]:
        """Leaves out the publisher's closing normalisation, which every caller does itself."""
        return self.head(self.blocks(_pool(self.stem(x))).mean(axis=(1, 2)))
