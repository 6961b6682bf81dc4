"""Each recogniser's twin: the same frozen weights, with batch norms folded, in PyTorch's usual layers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from camojax.benchmark.baseline.forms import Form, NoTwin
from camojax.benchmark.baseline.graphs import translate
from camojax.recognisers import scout
from camojax.recognisers.networks.building import FlaxNetwork
from camojax.recognisers.networks.transformers import EPSILON, TRANSFACE_HEADS
from camojax.recognisers.onnx_files import OnnxNetwork
from camojax.recognisers.preprocessing import Preprocessing, interpolation
from camojax.recognisers.recogniser import Recogniser
from camojax.types import CROP, Weights

type Maps = Float[Tensor, "n _channels _height _width"]
type Twin = Callable[[Float[Tensor, "n 112 112 3"]], Float[Tensor, "n features"]]


def make_twin(recogniser: Recogniser, form: Form) -> Twin:
    """Returns the recogniser as a PyTorch function of crops, or raises `NoTwin`."""
    network, size = recogniser.network, (CROP, CROP)
    modules: dict[str, Callable] = {"iresnet": partial(_iresnet, form), "transface": _transface}
    if isinstance(network, OnnxNetwork):
        graph = translate(network.program, recogniser.weights, form, network.output)
        order = (0, 1, 2, 3) if network.channels_first else (0, 2, 3, 1)
        backbone, reads, size = (lambda x: graph(x.permute(order))), network.preprocessing, network.size
    elif network is scout.scout_network:
        backbone, reads = partial(_scout, _tensors(recogniser.weights, form)), scout.READS
    elif isinstance(network, FlaxNetwork) and (module := modules.get(network.architecture.split("-")[0])):
        backbone, reads = partial(module, _tensors(recogniser.weights, form)), network.preprocessing
    else:
        raise NoTwin("the baseline has no PyTorch module of its network")
    prepare = _preprocessing(reads, size, form)
    return lambda faces: backbone(form.maps(prepare(faces))).flatten(1).float()


def _preprocessing(reads: Preprocessing, size: tuple[int, int], form: Form) -> Callable[[Tensor], Maps]:
    if reads.channels == "grey":
        raise NoTwin("the baseline reads no grey pictures")
    tensor = partial(torch.tensor, dtype=torch.float32, device=form.device)
    mean, std = (tensor(values)[:, None, None] for values in (reads.mean, reads.std))
    rows, columns = (tensor(interpolation(places)) for places in reads.sources(*size))

    def prepare(faces: Tensor) -> Maps:
        x = faces.permute(0, 3, 1, 2)
        if size != (CROP, CROP) or reads.template != "arcface":
            x = rows @ x @ columns.T
        return ((x.flip(1) if reads.channels == "bgr" else x) - mean) / std

    return prepare


def _tensors(weights: Weights, form: Form) -> Any:
    def convert(path: tuple, leaf: np.ndarray) -> Tensor:
        return form.kernel(leaf) if path[-1].key == "kernel" else form.tensor(np.squeeze(leaf))

    return jax.tree.map_with_path(convert, weights)


def _conv(layer: Any, x: Maps, stride: int = 1, padded: bool = True) -> Maps:
    return functional.conv2d(
        x, layer["kernel"], layer["bias"], stride, layer["kernel"].shape[-1] // 2 * padded
    )


def _linear(layer: Any, x: Tensor) -> Tensor:
    return functional.linear(x, layer["kernel"], layer["bias"])


def _in_order(chain: Any) -> list[Any]:
    return [chain["blocks"][number] for number in range(len(chain["blocks"]))]


def _scout(weights: Any, x: Maps) -> Tensor:
    for number, (window, stride, _) in enumerate(scout.LAYERS):
        y = functional.hardswish(_conv(weights["layers"][f"conv{number}"], x, stride, window % 2 == 1))
        x = y if stride > 1 else x + y
    return _linear(weights["head"], x.permute(0, 2, 3, 1).flatten(1))


def _iresnet(form: Form, weights: Any, x: Maps) -> Tensor:
    x = form.prelu(_conv(weights["stem"], x), weights["slope"])
    for block in _in_order(weights["blocks"]):
        stride = 2 if "shortcut" in block else 1
        inner = torch.addcmul(block["term"][:, None, None], x, block["factor"][:, None, None])
        inner = _conv(block["second"], form.prelu(_conv(block["first"], inner), block["slope"]), stride)
        x = inner + (_conv(block["shortcut"], x, stride) if "shortcut" in block else x)
    return _linear(weights["head"], x.permute(0, 2, 3, 1).flatten(1))


def _transface(weights: Any, x: Maps) -> Tensor:
    x = _conv(weights["patches"], x, 9, padded=False).flatten(2).transpose(1, 2) + weights["positions"]
    normalise = partial(functional.layer_norm, normalized_shape=x.shape[-1:], eps=EPSILON)
    for block in _in_order(weights["blocks"]):
        qkv = _linear(block["qkv"], normalise(x)).unflatten(-1, (3, TRANSFACE_HEADS, -1))
        queries, keys, values = qkv.permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(queries, keys, values, scale=1.0)
        x = x + _linear(block["project"], attended.transpose(1, 2).flatten(2))
        hidden = functional.relu6(_linear(block["mlp"]["widen"], normalise(x)))
        x = x + _linear(block["mlp"]["narrow"], hidden)
    x = normalise(x, weight=weights["norm"]["factor"], bias=weights["norm"]["term"])
    gates = _linear(weights["excite"], _linear(weights["squeeze"], x.flatten(1)).relu()).sigmoid()
    x = (x * gates[..., None]).flatten(1)
    for layer in _in_order(weights["head"]):
        x = _linear(layer, x)
    return x
