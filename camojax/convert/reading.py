"""Reads an ONNX file, its external weights, and what it declares of its inputs."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from camojax.convert.graph import ConversionError
from camojax.errors import InputError


class PictureInput(NamedTuple):
    """The declared shape of a graph's one input. None is an axis that it leaves free."""

    batch: int | None
    channels: int | None
    height: int | None
    width: int | None
    channels_first: bool

    def shape(self, batch: int, channels: int, height: int, width: int) -> tuple[int, ...]:
        """Puts these sizes in the order of the graph's axes."""
        return (batch, channels, height, width) if self.channels_first else (batch, height, width, channels)


def read_model(path: Path) -> onnx.ModelProto:
    """Reads a model, with any weights that it keeps in other files and any training switch turned off."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        raise InputError(f"{path} is not a whole ONNX model: download or export it again.")
    for tensor in _tensors(model.graph):
        if tensor.data_location == tensor.EXTERNAL:
            _load_external(tensor, Path(path))
    for entry in real_inputs(model):
        shape, kind = declared_shape(entry), entry.type.tensor_type.elem_type
        if kind and shape in ((), (1,), (None,)) and re.search("train|learning_phase", entry.name.lower()):
            off = np.zeros((1,) * len(shape), onnx.helper.tensor_dtype_to_np_dtype(kind))
            model.graph.initializer.append(onnx.numpy_helper.from_array(off, entry.name))
    return model


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for attr in (attr for node in graph.node for attr in node.attribute):
        yield attr.t
        yield from _tensors(attr.g)


def _load_external(tensor: onnx.TensorProto, model: Path) -> None:
    """Reads a tensor from its own file. onnx's loader refuses links, which a model hub's cache uses."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = PurePath(entries.get("location", ""))
    problem = f"{model} keeps its weights in another file, {str(location)!r}"
    if location.anchor or ".." in location.parts:
        raise InputError(f"{problem}, outside its own folder: export it with the weights beside it.")
    try:
        places = (folder / location for folder in (model.parent, model.resolve().parent))
        path = next(filter(Path.is_file, places))
        offset, size = int(entries.get("offset", 0)), path.stat().st_size
        length = int(entries.get("length", 0)) or size - offset
        if not 0 <= offset <= offset + length <= size:
            raise ValueError
    except (StopIteration, OSError, ValueError):
        raise InputError(f"{problem}, which is missing or cut short: put all of it beside it.") from None
    with path.open("rb") as file:
        file.seek(offset)
        tensor.raw_data = file.read(length)
    tensor.data_location = tensor.DEFAULT
    del tensor.external_data[:]


def names_read(node: onnx.NodeProto) -> list[str]:
    """The values that a node reads, with those that its branches read."""
    inner = (name for attr in node.attribute for child in attr.g.node for name in names_read(child))
    return [*filter(None, node.input), *inner]


def real_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """The graph's inputs, less those that are weights, as in old exports, and those that nothing reads."""
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [entry for entry in model.graph.input if entry.name not in weights]
    read = {name for node in model.graph.node for name in names_read(node)}
    return [entry for entry in inputs if entry.name in read] or inputs


def declared_shape(entry: onnx.ValueInfoProto) -> tuple[int | None, ...]:
    return tuple(dim.dim_value if dim.dim_value > 0 else None for dim in entry.type.tensor_type.shape.dim)


def picture_input(model: onnx.ModelProto, max_side: int) -> PictureInput:
    """The layout of a graph's colour or grey input. Where the shape cannot tell, channels come first."""
    names, shapes = [entry.name for entry in real_inputs(model)], [*map(declared_shape, real_inputs(model))]
    sizes = (" x ".join(str(size or "N") for size in shape) or "a scalar" for shape in shapes)
    found = " and ".join(f"{size} as {name!r}" for name, size in zip(names, sizes, strict=True))
    if len(shapes) == 1 and len(shapes[0]) == 4:
        batch, first, middle, last = shapes[0]
        for channels in (3, 1, None):
            if channels in (first, last):
                height, width = (middle, last) if first == channels else (first, middle)
                if max(height or 0, width or 0) > max_side:
                    raise ConversionError(f"it takes {found}: export it with sides of at most {max_side:,}")
                return PictureInput(batch, channels, height, width, first == channels)
    raise ConversionError(
        f"it takes {found or 'nothing'}: export it with one input, N x 3 x H x W or N x H x W x 3"
    )
