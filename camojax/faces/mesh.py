"""MediaPipe's 468-point face mesh."""

import threading
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
from jaxtyping import Float

from camojax.faces.alignment import Crop, Landmarks, Photo, Transform, move_points, view, warp, zoom_of
from camojax.files.downloads import Asset, fetch

Mesh: TypeAlias = Float[np.ndarray, "468 3"]  # x, y and depth in pixels; nearer is smaller

MESH_MODEL = Asset(
    "face_landmark.tflite",
    "https://storage.googleapis.com/mediapipe-assets/face_landmark.tflite?generation=1676316347980492",
    "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
)
_RIGHT_TEMPLE, _LEFT_TEMPLE = 234, 454
_SIDE = 192
_LOOSE = view(-20, -12, _SIDE / 152)  # the model wants a margin around the face


class MeshFinder(threading.local):
    """Finds the mesh of an aligned crop. OpenCV's networks hold state, so each thread gets its own."""

    def __init__(self, model: Path | None = None) -> None:
        self._network = cv2.dnn.readNetFromTFLite(np.fromfile(model or fetch(MESH_MODEL), np.uint8))

    def __call__(self, crop: Crop) -> Mesh:
        return self.in_photo(crop, np.eye(3))[0]

    def in_photo(self, photo: Photo, transform: Transform) -> tuple[Mesh, float]:
        """Returns the mesh in the frame of a crop of the photo, and the log-odds that a face is there."""
        loose = warp(photo, _LOOSE @ transform, _SIDE, cv2.BORDER_REPLICATE)
        self._network.setInput(cv2.dnn.blobFromImage(loose, 1 / 255))
        points, presence = self._network.forward(["conv2d_21", "conv2d_31"])
        return move_mesh(points.reshape(-1, 3), np.linalg.inv(_LOOSE)), presence.item()


def move_mesh(mesh: Mesh, transform: Transform) -> Mesh:
    """The mesh in another frame. The inverse of a crop's transform takes it to the photo."""
    moved = np.column_stack([move_points(mesh[:, :2], transform), mesh[:, 2] * zoom_of(transform)])
    return moved.astype(np.float32)


def yaw(meshes: Float[np.ndarray, "*n 468 3"]) -> Float[np.ndarray, "*n"]:
    """Degrees by which each head is turned, positive towards the picture's right.

    The model flattens strong turns, so 35 degrees here is nearer to half profile.
    """
    across = meshes[..., _LEFT_TEMPLE, :] - meshes[..., _RIGHT_TEMPLE, :]
    return np.asarray(np.degrees(np.arctan2(across[..., 2], np.hypot(across[..., 0], across[..., 1]))))


def mesh_landmarks(mesh: Mesh) -> Landmarks:
    """The five points that a detector would give."""
    return mesh[[[33, 133], [362, 263], [1, 1], [61, 61], [291, 291]], :2].mean(axis=1)
