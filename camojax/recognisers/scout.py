"""`scout`, the built-in recogniser: a small dense CNN that is quick to differentiate."""

import math
from dataclasses import dataclass
from pathlib import Path

import jax
from flax import nnx
from jaxtyping import Array, Float

from camojax.errors import InputError
from camojax.files.fingerprints import hash_tree
from camojax.files.locations import CHECKPOINTS
from camojax.files.reading import read_json
from camojax.files.trees import load_tree, save_tree
from camojax.files.writing import write_json
from camojax.ops import kernels
from camojax.recognisers.preprocessing import Preprocessing
from camojax.recognisers.recogniser import BuiltInNetwork, Recogniser
from camojax.types import CROP, Json, Weights

FORMAT = 1
# Window, stride and width of each convolution. One with a stride of 1 is added to its input.
LAYERS = ((4, 4, 32), (3, 2, 64), (3, 1, 64), (3, 2, 128), (3, 1, 128), (3, 2, 192))
LAST_SIDE = 4
READS = Preprocessing("rgb", (127.5,) * 3, (64.0,) * 3, "arcface")


class Layer(nnx.Module):
    def __init__(self, shape: tuple[int, ...], gain: float, rngs: nnx.Rngs) -> None:
        # A flat draw gives the same numbers, and compiles ten times sooner.
        noise = rngs.normal((math.prod(shape),)).reshape(shape)
        self.kernel = nnx.Param(noise * math.sqrt(gain / math.prod(shape[:-1])))
        self.bias = nnx.Param(jax.numpy.zeros((1,) * (len(shape) - 1) + shape[-1:]))


class Scout(nnx.Module):
    def __init__(self, features: int, rngs: nnx.Rngs) -> None:
        layers, inputs = {}, 3
        for number, (window, stride, width) in enumerate(LAYERS):
            layers[f"conv{number}"] = Layer((window, window, inputs, width), 2 if stride > 1 else 0.5, rngs)
            inputs = width
        self.layers = nnx.Dict(layers)
        self.head = Layer((LAST_SIDE**2 * inputs, features), 1, rngs)

    def __call__(self, faces: Float[Array, "n 112 112 3"]) -> Float[Array, "n features"]:
        x = READS(faces, CROP, CROP)
        for number, (window, stride, _) in enumerate(LAYERS):
            layer, margin = self.layers[f"conv{number}"], window % 2
            y = kernels.conv(x, layer.kernel[...], (stride, stride), [(margin, margin)] * 2) + layer.bias[...]
            y = jax.nn.hard_swish(y)
            x = y if stride > 1 else x + y
        return kernels.dense(x.reshape(len(x), -1), self.head.kernel[...]) + self.head.bias[...]


@dataclass(frozen=True)
class ScoutNetwork(BuiltInNetwork):
    """`Scout` as a function of its weights."""

    def __call__(self, weights: Weights, faces: Float[Array, "n 112 112 3"]) -> Float[Array, "n features"]:
        return scout_module(weights)(faces)


scout_network = ScoutNetwork()


def scout_module(weights: Weights) -> Scout:
    """Builds the Flax module with these weights."""
    model = nnx.eval_shape(lambda: Scout(weights["head"]["bias"].size, nnx.Rngs(0)))
    nnx.update(model, weights)
    return model


def random_init_weights(features: int, seed: int) -> Weights:
    return nnx.to_pure_dict(nnx.state(Scout(features, nnx.Rngs(seed))))


def save_scout(folder: Path, weights: Weights, card: Json) -> None:
    save_tree(folder / "weights", weights)
    write_json(folder / "model.json", {"format": FORMAT, **card})


def load_scout(name: str, folder: Path | None = None) -> Recogniser:
    """Loads the shipped model or, given its folder, one that `distil` wrote."""
    folder = folder or CHECKPOINTS / "scout"
    try:
        card = read_json(folder / "model.json")
        threshold, teachers = float(card["threshold"]), dict(card["teachers"])
        if card["format"] != FORMAT:
            raise ValueError
    except (InputError, KeyError, TypeError, ValueError):
        raise InputError(f"{folder} holds no model that distil wrote: give that command's --out.") from None
    weights = load_tree(folder / "weights")
    return Recogniser(name, scout_network, weights, hash_tree(weights), threshold, teachers)
