"""Users' own detectors (RetinaFace, SCRFD) and face parsers, from ONNX files."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from camojax.errors import InputError
from camojax.faces.alignment import Photo, Transform, view, warp
from camojax.faces.detection.detectors import Detections, Detector
from camojax.faces.detection.masks import Mask
from camojax.files.locations import user_path
from camojax.types import CROP

MAX_SIDE = 2048

LEAST_SCORE = 0.5
_PRIOR_SIDES = {8: (16, 32), 16: (64, 128), 32: (256, 512)}  # for each stride

type Parser = Callable[[Photo, Transform], Mask]  # given the transform from the photo to its crop

# Skin, nose and brows. Both kinds have CelebAMask-HQ's 19 classes, in different orders.
PAINTED_CLASSES = {"bisenet": (1, 10, 2, 3), "segformer": (1, 2, 6, 7)}
_CLASSES = 19
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)
_LEFT, _TOP, _HEAD = -20, -20, CROP + 40  # the loose frame that they were trained on, in crop pixels


class PictureNetwork(NamedTuple):
    """A converted ONNX graph. `run` gives all its outputs for one picture of that height and width."""

    run: Callable[[Float[np.ndarray, "height width 3"]], list[np.ndarray]]
    height: int
    width: int
    output_shapes: list[tuple[int, ...]]


def load_network(flag: str, path: Path, free_side: int) -> PictureNetwork:
    """Loads an ONNX graph that reads one colour picture. Sides that it leaves free become `free_side`."""
    import jax

    from camojax.convert.graph import ConversionError
    from camojax.convert.model import convert
    from camojax.convert.reading import picture_input, read_model

    graph = read_model(path)
    try:
        declared = picture_input(graph, MAX_SIDE)
        if declared.channels == 1:
            raise ConversionError("it takes one grey channel: give a model that reads colour")
        height, width = declared.height or free_side, declared.width or free_side
        model = convert(graph, [declared.shape(declared.batch or 1, 3, height, width)], one_item=True)
        if (batch := model.input_shapes[0][0]) > 1:
            raise ConversionError(f"its batch is fixed at {batch:,}: export it with a free batch, or 1")
    except ConversionError as error:
        raise InputError(f"--{flag} {path} cannot be used: {error}.") from None
    apply, weights = jax.jit(model.apply), jax.device_put(model.weights)

    def run(picture: Float[np.ndarray, "height width 3"]) -> list[np.ndarray]:
        laid_out = picture.transpose(2, 0, 1) if declared.channels_first else picture
        results = jax.device_get(list(apply(weights, laid_out[None].astype(np.float32))))
        if not all(np.isfinite(result).all() for result in results):
            raise InputError(f"--{flag} {path} gave values that are not numbers: try a float32 export.")
        return results

    return PictureNetwork(run, height, width, model.output_shapes)


def load_onnx_detector(path: Path) -> Detector:
    """Loads RetinaFace or SCRFD with five landmarks. Their outputs tell the two apart."""
    network = load_network("detector", path, free_side=640)
    anchors = _anchors(network.height, network.width)
    sizes: dict[int, int] = {}
    for shape in network.output_shapes:
        sizes[shape[-1]] = sizes.get(shape[-1], 0) + math.prod(shape[:-1])
    if sizes == dict.fromkeys((1, 4, 10), len(anchors)):
        decode = _scrfd
    elif sizes == dict.fromkeys((2, 4, 10), len(anchors)):
        decode = _retinaface
    else:
        raise InputError(
            f"--detector {path} has the outputs of neither RetinaFace nor SCRFD with five landmarks: "
            "give one of those, or leave the flag out for YuNet."
        )

    def detect(photo: Photo) -> Detections:
        zoom = min(1, network.height / photo.shape[0], network.width / photo.shape[1])
        small = cv2.resize(photo, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        canvas = np.zeros((network.height, network.width, 3), np.float32)
        canvas[: small.shape[0], : small.shape[1]] = small
        found = decode(network, canvas, anchors)
        found = found[found[:, 14] >= LEAST_SCORE]
        found[:, :14] /= zoom
        return found

    return detect


def _anchors(height: int, width: int) -> Float[np.ndarray, "anchors 4"]:
    """Returns each anchor's cell corner (x, y), stride and prior side, row by row and finest first."""
    cells = [(x, y, s) for s in _PRIOR_SIDES for y in range(0, height, s) for x in range(0, width, s)]
    return np.array([(x, y, stride, side) for x, y, stride in cells for side in _PRIOR_SIDES[stride]], float)


def _by_width(outputs: list[np.ndarray]) -> dict[int, np.ndarray]:
    """Groups the outputs into scores, boxes and landmarks by their last axis, joined over the strides."""
    tables = sorted((output.reshape(-1, output.shape[-1]) for output in outputs), key=len, reverse=True)
    widths = {table.shape[1] for table in tables}
    return {width: np.concatenate([table for table in tables if table.shape[1] == width]) for width in widths}


def _scrfd(network: PictureNetwork, canvas: np.ndarray, anchors: np.ndarray) -> Detections:
    outputs = _by_width(network.run((canvas - 127.5) / 128))
    centre, stride = anchors[:, :2], anchors[:, 2:3]
    before, after = np.hsplit(outputs[4] * stride, 2)
    landmarks = np.tile(centre, 5) + outputs[10] * stride
    return np.hstack([centre - before, before + after, landmarks, outputs[1]])


def _retinaface(network: PictureNetwork, canvas: np.ndarray, anchors: np.ndarray) -> Detections:
    outputs = _by_width(network.run(canvas[..., ::-1] - np.array([104, 117, 123], np.float32)))
    centre, side = anchors[:, :2] + anchors[:, 2:3] / 2, anchors[:, 3:]
    shift, growth = np.hsplit(outputs[4], 2)
    size = side * np.exp(0.2 * growth)
    landmarks = np.tile(centre, 5) + 0.1 * side * outputs[10]
    return np.hstack([centre + 0.1 * side * shift - size / 2, size, landmarks, outputs[2][:, 1:]])


def split_parser(spec: str) -> tuple[str, Path]:
    """Splits `KIND=FILE` into the kind and the file, and checks both."""
    kind, _, file = str(spec).partition("=")
    if kind.lower() not in PAINTED_CLASSES:
        forms = " or ".join(f"{known}=file.onnx" for known in PAINTED_CLASSES)
        raise InputError(f"--parser is {spec}: give {forms}, since each numbers its classes differently.")
    if not (path := user_path(file)).is_file():
        raise InputError(f"--parser names {file}, which is not a file: check the path.")
    return kind.lower(), path


def load_parser(spec: str) -> Parser:
    """Loads the face parser that `KIND=FILE` names."""
    kind, path = split_parser(spec)
    network = load_network("parser", path, free_side=512)
    shape = network.output_shapes[0]
    if network.height != network.width or len(shape) != 4 or shape[1] != _CLASSES or shape[2] != shape[3]:
        raise InputError(f"--parser {path} does not give {_CLASSES} square class maps: give a {kind} model.")

    def parse(photo: Photo, transform: Transform) -> UInt8[np.ndarray, "112 112"]:
        to_head = view(_LEFT, _TOP, network.width / _HEAD) @ transform
        head = warp(photo, to_head, network.width, cv2.BORDER_REPLICATE)
        classes = network.run((head / np.float32(255) - _MEAN) / _DEVIATION)[0][0].argmax(axis=0)
        skin = np.isin(classes, PAINTED_CLASSES[kind]) * np.uint8(255)
        return warp(skin, np.linalg.inv(view(_LEFT, _TOP, len(skin) / _HEAD)))

    return parse
