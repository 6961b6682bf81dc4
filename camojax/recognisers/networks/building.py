"""Recognisers from a network's name and its weights."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from flax import nnx
from jaxtyping import Array, Float

from camojax.errors import InputError
from camojax.files.hashing import hash_values
from camojax.recognisers.networks.edgeface import EdgeFace
from camojax.recognisers.networks.inception_resnet import InceptionResNet
from camojax.recognisers.networks.iresnet import AdaFace, IResNet
from camojax.recognisers.networks.layers import Checkpoint, RandomCheckpoint, WeightError
from camojax.recognisers.networks.transformers import SwinFace, TransFace
from camojax.recognisers.preprocessing import ModelSettings, Preprocessing
from camojax.recognisers.recogniser import BuiltInNetwork, Recogniser
from camojax.recognisers.state_dicts import state_dict
from camojax.types import Weights

# A network's name is its family's, then a hyphen and the size where the family needs one.
FAMILIES: dict[str, Any] = {
    "iresnet": IResNet,
    "adaface": AdaFace,
    "facenet": InceptionResNet,
    "swinface": SwinFace,
    "transface": TransFace,
    "edgeface": EdgeFace,
}
RANDOM_INIT_THRESHOLD = 0.5  # any will do: it lets a run on a few faces go ahead


@dataclass(frozen=True)
class FlaxNetwork(BuiltInNetwork):
    architecture: str
    preprocessing: Preprocessing
    graph: nnx.GraphDef[Any] = field(repr=False, hash=False)  # slow to hash

    def __call__(self, weights: Weights, faces: Float[Array, "n 112 112 3"]) -> Float[Array, "n features"]:
        backbone = nnx.merge(self.graph, weights)
        return backbone(self.preprocessing(faces, backbone.SIDE, backbone.SIDE))


def load_network(name: str, architecture: str, path: Path, settings: ModelSettings) -> Recogniser:
    """Builds the named network with the weights in a safetensors or PyTorch file."""
    family = FAMILIES[architecture.split("-")[0]]
    if settings.size not in (None, (family.SIDE,) * 2) or settings.preprocessing.channels == "grey":
        raise InputError(f"{name} reads {family.SIDE} pixels in colour: correct the TOML file beside {path}.")
    with state_dict(path, family.LANDMARK) as (arrays, prefix):
        if family is AdaFace and prefix.split(".")[-2:-1] == ["net"] and "channels" not in settings.stated:
            raise InputError(
                f"{path} has CVLface's keys, and its models may read RGB where AdaFace's own read BGR: write "
                f'channels = "rgb" or "bgr", as its config says, in {path.with_suffix(".toml")}.'
            )
        try:
            return _build(name, architecture, Checkpoint(arrays), settings)
        except WeightError as error:
            cure = "Check the name and the file."
            raise InputError(f"{path} is not a checkpoint of {name}: {error}. {cure}") from None


def random_init_network(name: str, architecture: str, settings: ModelSettings, seed: int) -> Recogniser:
    """Builds the named network with seeded random weights."""
    checkpoint = RandomCheckpoint(f"{name} {seed}", FAMILIES[architecture.split("-")[0]].RANDOM_INIT_GAIN)
    untrained = _build(name, architecture, checkpoint, settings)
    return replace(untrained, threshold=RANDOM_INIT_THRESHOLD, random_init=True)


def _build(name: str, architecture: str, checkpoint: Checkpoint, settings: ModelSettings) -> Recogniser:
    family, *size = architecture.split("-")
    backbone = FAMILIES[family](checkpoint, *size)
    checkpoint.require_all_taken(backbone.OPTIONAL)
    graph, state = nnx.split(backbone)
    network, weights = FlaxNetwork(architecture, settings.preprocessing, graph), nnx.to_pure_dict(state)
    # The digest hashes the file's weights: folded ones could differ in their last bits between machines.
    digest = hash_values(network, *checkpoint.taken.values())
    return Recogniser(name, network, weights, digest, settings.threshold)
