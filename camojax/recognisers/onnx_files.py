"""Recognisers from ONNX files."""

import math
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jaxtyping import Array, Float

from camojax.console import note
from camojax.convert.graph import ConversionError, upstream
from camojax.convert.model import Converted, Program, convert
from camojax.convert.operators import FLOAT_TYPES
from camojax.convert.reading import PictureInput, picture_input, read_model
from camojax.errors import InputError
from camojax.files.hashing import hash_file, hash_values
from camojax.recognisers.preprocessing import MAX_SIDE, TEMPLATE_SIDES, ModelSettings, Preprocessing
from camojax.recognisers.recogniser import BuiltInNetwork, Recogniser
from camojax.types import CROP, Weights

MAX_BATCH = 64  # every call is padded to the batch of a graph that cannot be cut down to one face


@dataclass(frozen=True)
class OnnxNetwork(BuiltInNetwork):
    """A converted graph with its preprocessing, for any number of faces."""

    program: Program
    preprocessing: Preprocessing
    batch: int  # 1, unless the graph insists on more
    size: tuple[int, int]
    channels_first: bool
    output: int

    @property
    # pyrefly: ignore[bad-override]
    def may_mix_faces(self) -> bool:
        return self.batch > 1

    def __call__(self, weights: Weights, faces: Float[Array, "n 112 112 3"]) -> Float[Array, "n features"]:
        x = self.preprocessing(faces, *self.size)
        if self.channels_first:
            x = x.transpose(0, 3, 1, 2)
        groups = jnp.pad(x, [(0, -len(x) % self.batch)] + [(0, 0)] * 3).reshape(-1, self.batch, *x.shape[1:])
        vectors = jax.vmap(lambda group: self.program(weights, group)[self.output])(groups)
        return vectors.reshape(len(groups) * self.batch, -1)[: len(x)]


def load_onnx(name: str, path: Path, settings: ModelSettings) -> Recogniser:
    """Loads the recogniser in an ONNX file, with the preprocessing that `settings` gives."""
    model = read_model(path)
    try:
        declared = picture_input(model, MAX_SIDE)
        preprocessing = _for_channels(settings.preprocessing, declared.channels)
        size, channels = _input_size(declared, settings), 1 if preprocessing.channels == "grey" else 3
        _keep_candidate_outputs(model, settings.output)
        converted = convert(model, [declared.shape(declared.batch or 1, channels, *size)], one_item=True)
        if (batch := converted.input_shapes[0][0]) > MAX_BATCH:
            raise ConversionError(f"its batch is fixed at {batch:,}: export it with a free batch, or 1")
        output = _embedding_output(converted, path)
    except ConversionError as error:
        raise InputError(f"{path} cannot be used: {error}.") from None
    free_sides = not (declared.height and declared.width)
    if free_sides and not settings.size:
        note(f"{path}: reading {size[0]} x {size[1]} pixels. `size` in its TOML file can change that.")
    network = OnnxNetwork(converted.apply, preprocessing, batch, size, declared.channels_first, output)
    # The digest hashes what the user gave, so a new converter keeps it. Tensors may come from other files.
    tensors = (np.frombuffer(tensor.raw_data, np.uint8) for tensor in model.graph.initializer)
    chosen_size = [size] if free_sides and settings.size else []
    output_name = converted.output_names[output]
    digest = hash_values(hash_file(path), astuple(preprocessing), output_name, *tensors, *chosen_size)
    return Recogniser(name, network, converted.weights, digest, settings.threshold)


def _for_channels(preprocessing: Preprocessing, channels: int | None) -> Preprocessing:
    """Fits the preprocessing to a graph's channels. One channel is grey, whatever order the user gave."""
    if channels == 3 and preprocessing.channels == "grey":
        raise ConversionError('it takes three channels: set channels to "rgb" or "bgr"')
    if channels != 1 and preprocessing.channels != "grey":
        return preprocessing
    if len({*preprocessing.mean}) > 1 or len({*preprocessing.std}) > 1:
        raise ConversionError("it takes one grey channel: give one number each for mean and std")
    return replace(preprocessing, channels="grey")


def _input_size(declared: PictureInput, settings: ModelSettings) -> tuple[int, int]:
    template = settings.preprocessing.template
    wanted = settings.size or (TEMPLATE_SIDES[template],) * 2
    size = declared.height or wanted[0], declared.width or wanted[1]
    if settings.size not in (None, size):
        raise ConversionError(f"its input is fixed at {size[0]} x {size[1]}: correct size, or leave it out")
    if size[0] != size[1] and (template, size) != ("arcface", (CROP, 96)):
        found = f"the {template} template does not fit an input of {size[0]} x {size[1]}"
        raise ConversionError(f"{found}: use a square input, or 112 x 96")
    return size


def _keep_candidate_outputs(model: onnx.ModelProto, chosen: str | None) -> None:
    """Drops the outputs that cannot be the embedding, and with them the operators that only they need."""
    outputs = list(model.graph.output)
    if chosen is None:
        kept = [entry for entry in outputs if entry.type.tensor_type.elem_type in {*FLOAT_TYPES, 0}]
    elif not (kept := [entry for entry in outputs if entry.name == chosen]):
        names = ", ".join(entry.name for entry in outputs)
        raise ConversionError(f"it has no output {chosen!r}: choose from {names}")
    del model.graph.output[:]
    model.graph.output.extend(kept)


def _embedding_output(converted: Converted, path: Path) -> int:
    """Finds the embedding among the outputs. One with layers of its own may be a classifier's scores."""
    batch, names, program = converted.input_shapes[0][0], converted.output_names, converted.apply
    widths = {
        index: math.prod(shape) // batch
        for index, shape in enumerate(converted.output_shapes)
        if batch < math.prod(shape) == batch * max(shape[batch > 1 :], default=0)
    }
    if not widths:
        raise ConversionError("none of its outputs is one vector for each face: give a face recogniser")

    def learned_layers(index: int) -> set[int]:
        nodes = upstream(program.nodes, [program.outputs[index]])
        return {id(node) for node in nodes if node.op in ("Conv", "Einsum", "MatMul")}

    candidates = [index for index in widths if "emb" in names[index].lower()] or list(widths)
    first = candidates[0]
    if any(learned_layers(first) - learned_layers(other) for other in candidates):
        found = " or ".join(f"{names[index]!r} ({widths[index]:,} numbers)" for index in candidates)
        cure = f'write output = "NAME" in {path.stem}.toml, and do not name a classifier\'s scores'
        raise ConversionError(f"its embedding could be {found}: {cure}")
    if len(widths) > 1:
        note(f"{path}: taking {names[first]!r} as the embedding. `output` in its TOML file can change that.")
    return first
