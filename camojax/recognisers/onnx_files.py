"""Recognisers from ONNX files."""

import math
from dataclasses import astuple, dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jaxtyping import Array, Float

from camojax.console import note
from camojax.convert.graph import ConversionError
from camojax.convert.model import Converted, Program, convert, declared_shape, read_model, real_inputs
from camojax.convert.operators import FLOAT_TYPES
from camojax.errors import InputError
from camojax.files.hashing import hash_file, hash_values
from camojax.recognisers.preprocessing import TEMPLATE_SIDES, ModelSettings, Preprocessing
from camojax.recognisers.recogniser import Recogniser
from camojax.types import Weights


@dataclass(frozen=True)
class OnnxNetwork:
    program: Program
    preprocessing: Preprocessing
    batch: int  # that the graph was converted for
    size: tuple[int, int]
    channels_first: bool
    output: int

    def __call__(self, weights: Weights, faces: Float[Array, "n 112 112 3"]) -> Float[Array, "n features"]:
        x = self.preprocessing(faces, *self.size)
        if self.channels_first:
            x = x.transpose(0, 3, 1, 2)
        groups = jnp.pad(x, [(0, -len(x) % self.batch)] + [(0, 0)] * 3).reshape(-1, self.batch, *x.shape[1:])
        vectors = jax.vmap(lambda group: self.program(weights, group)[self.output])(groups)
        return vectors.reshape(len(groups) * self.batch, -1)[: len(x)]


def load_onnx(name: str, path: Path, settings: ModelSettings) -> Recogniser:
    model = read_model(path)
    try:
        batch, size, channels_first = _picture_input(model, settings.preprocessing)
        _keep_candidate_outputs(model, settings.output)
        converted = convert(model, [(batch, 3, *size) if channels_first else (batch, *size, 3)])
        output = _embedding_output(converted, path)
    except ConversionError as error:
        raise InputError(f"{path} cannot be used: {error}.") from None
    network = OnnxNetwork(converted.apply, settings.preprocessing, batch, size, channels_first, output)
    # Of what the user gave, which a later converter leaves the same. Tensors may come from other files.
    tensors = (np.frombuffer(tensor.raw_data, np.uint8) for tensor in model.graph.initializer)
    digest = hash_values(
        hash_file(path), astuple(settings.preprocessing), converted.output_names[output], *tensors
    )
    return Recogniser(name, network, converted.weights, digest, settings.threshold)


def _picture_input(model: onnx.ModelProto, preprocessing: Preprocessing) -> tuple[int, tuple[int, int], bool]:
    """Its batch size, its height and width, and whether channels come first."""
    shapes = [declared_shape(entry) for entry in real_inputs(model)]
    if len(shapes) != 1 or len(shapes[0]) != 4 or 3 not in shapes[0][1::2]:
        found = " and ".join(" x ".join(str(size or "N") for size in shape) or "a scalar" for shape in shapes)
        raise ConversionError(
            f"it takes {found or 'nothing'}: export it with one input, N x 3 x H x W or N x H x W x 3"
        )
    (shape,), default = shapes, TEMPLATE_SIDES[preprocessing.template]
    channels_first = shape[1] == 3
    height, width = (side or default for side in (shape[2:] if channels_first else shape[1:3]))
    try:
        preprocessing.sources(height, width)
    except ValueError as error:
        raise ConversionError(f"{error}: export it with a square input, or 112 x 96") from None
    return shape[0] or 1, (height, width), channels_first


def _keep_candidate_outputs(model: onnx.ModelProto, chosen: str | None) -> None:
    """Drops the other outputs, and with them any operators that only they need."""
    outputs = list(model.graph.output)
    if chosen is None:
        kept = [entry for entry in outputs if entry.type.tensor_type.elem_type in {*FLOAT_TYPES, 0}]
    elif not (kept := [entry for entry in outputs if entry.name == chosen]):
        raise ConversionError(
            f"it has no output {chosen!r}: choose from {', '.join(entry.name for entry in outputs)}"
        )
    del model.graph.output[:]
    model.graph.output.extend(kept)


def _embedding_output(converted: Converted, path: Path) -> int:
    batch, names = converted.input_shapes[0][0], converted.output_names
    vectors = [
        i
        for i, shape in enumerate(converted.output_shapes)
        if batch < math.prod(shape) == batch * max(shape[batch > 1 :], default=0)
    ]
    if not vectors:
        raise ConversionError("none of its outputs is one vector for each face: give a face recogniser")
    index = next((i for i in vectors if "emb" in names[i].lower()), vectors[0])
    if len(vectors) > 1:
        note(f"{path}: taking {names[index]!r} as the embedding. `output` in its TOML file can change that.")
    return index
