"""MediaPipe's 468-point face mesh, and its mean face."""

import threading
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int

from camojax.faces.alignment import (
    Crop,
    Transform,
    fit_transform,
    move_points,
    view,
    warp,
    zoom_of,
)
from camojax.files.downloads import Asset, fetch
from camojax.types import CROP

type Mesh = Float[np.ndarray, "468 3"]  # x, y and depth in pixels; nearer is smaller

MESH_MODEL = Asset(
    "face_landmark.tflite",
    "https://storage.googleapis.com/mediapipe-assets/face_landmark.tflite?generation=1676316347980492",
    "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
)
LIPS = [61, 146, 91, 181, 84, 17, 314, 405, 321, 375, 291, 409, 270, 269, 267, 0, 37, 39, 40, 185]
RIGHT_EYE = [33, 7, 163, 144, 145, 153, 154, 155, 133, 173, 157, 158, 159, 160, 161, 246]
LEFT_EYE = [263, 249, 390, 373, 374, 380, 381, 382, 362, 398, 384, 385, 386, 387, 388, 466]
_RIGHT_TEMPLE, _LEFT_TEMPLE = 234, 454
_SIDE = 192
_LOOSE = view(-20, -12, _SIDE / 152)  # the model wants a margin around the face

MEAN_FACE = Asset(
    "canonical_face_model.obj",
    "https://raw.githubusercontent.com/google-ai-edge/mediapipe/v1.0.0/"
    "mediapipe/modules/face_geometry/data/canonical_face_model.obj",
    "8bac80443397e113f41a8b565ea72c59390bc031d9defab289dba7bc0c54e618",
)
_LANDMARKS = (RIGHT_EYE, LEFT_EYE, [4], [61], [291])  # the vertices around each of the template's points


class MeshFinder(threading.local):
    """Finds the mesh of an aligned crop. OpenCV's networks hold state, so each thread gets its own."""

    def __init__(self) -> None:
        self._network = cv2.dnn.readNetFromTFLite(np.fromfile(fetch(MESH_MODEL), np.uint8))

    def __call__(self, crop: Crop) -> Mesh:
        loose = warp(crop, _LOOSE, _SIDE, cv2.BORDER_REPLICATE)
        self._network.setInput(cv2.dnn.blobFromImage(loose, 1 / 255))
        return move_mesh(self._network.forward("conv2d_21").reshape(-1, 3), np.linalg.inv(_LOOSE))


def move_mesh(mesh: Mesh, transform: Transform) -> Mesh:
    """Moves a mesh to another frame. The inverse of a crop's transform takes it to the photo."""
    moved = np.column_stack([move_points(mesh[:, :2], transform), mesh[:, 2] * zoom_of(transform)])
    return moved.astype(np.float32)


def yaw(meshes: Float[np.ndarray, "*n 468 3"]) -> Float[np.ndarray, "*n"]:
    """Returns the degrees by which each head is turned, positive towards the picture's right.

    The model flattens strong turns, so 35 degrees here is nearer to half profile.
    """
    across = meshes[..., _LEFT_TEMPLE, :] - meshes[..., _RIGHT_TEMPLE, :]
    x, y, depth = np.moveaxis(across, -1, 0)
    radians = np.arctan2(depth, np.hypot(x, y))
    return np.asarray(np.degrees(radians))


class MeanFace(NamedTuple):
    uv: Float[np.ndarray, "468 2"]  # (u, v), as patterns measure them
    triangles: Int[np.ndarray, "898 3"]


def load_mean_face() -> MeanFace:
    """Reads the mean face, which is downloaded on first use, and aligns it as a photo would be."""
    lines = [line.split() for line in fetch(MEAN_FACE).read_text().splitlines()]
    points = np.array([line[1:3] for line in lines if line[:1] == ["v"]], float) * (1, -1)
    corners = [[int(word.partition("/")[0]) - 1 for word in line[1:]] for line in lines if line[:1] == ["f"]]
    to_crop = fit_transform(np.array([points[ring].mean(axis=0) for ring in _LANDMARKS]))
    return MeanFace((move_points(points, to_crop) + 0.5) / CROP - 0.5, np.array(corners))
