"""Aligns faces to ArcFace's five points. Coordinates are (x, y), and are whole at the centres of pixels."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from camojax.types import CROP

type Photo = UInt8[np.ndarray, "height width 3"]  # RGB
type Crop = UInt8[np.ndarray, "112 112 3"]
type Landmarks = Float[np.ndarray, "5 2"]  # eyes, nose tip, mouth corners; the viewer's left first
type Transform = Float[np.ndarray, "3 3"]  # affine, on columns (x, y, 1)

TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)
MIRRORED_LANDMARKS = [1, 0, 2, 4, 3]  # their order once left and right have changed places
USUAL_EYE_DISTANCE = 63  # millimetres between an adult's pupils


def fit_transform(landmarks: Landmarks) -> Transform:
    """Fits the similarity transform from a photo to the crop, by least squares."""
    source, target = landmarks @ [1, 1j], TEMPLATE @ [1, 1j]
    centred = source - source.mean()
    turn = np.vdot(centred, target) / np.vdot(centred, centred)
    shift = target.mean() - turn * source.mean()
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]])


def view(left: float, top: float, zoom: float) -> Transform:
    """Returns the transform to a picture that starts at pixel (left, top) and is resized by `zoom`."""
    return np.array([[zoom, 0, (0.5 - left) * zoom - 0.5], [0, zoom, (0.5 - top) * zoom - 0.5], [0, 0, 1]])


def zoom_of(transform: Transform) -> float:
    """Returns the factor by which a transform enlarges."""
    return float(np.sqrt(abs(np.linalg.det(transform))))


def move_points(points: Float[np.ndarray, "*n 2"], transform: Transform) -> Float[np.ndarray, "*n 2"]:
    """Applies a transform to points."""
    return points @ transform[:2, :2].T + transform[:2, 2]


def drift(transform: Transform, other: Transform) -> float:
    """Returns the mean distance between a face's landmarks under two alignments, in crop pixels."""
    moved = move_points(TEMPLATE, transform @ np.linalg.inv(other))
    return float(np.linalg.norm(moved - TEMPLATE, axis=1).mean())


def warp(
    image: UInt8[np.ndarray, "height width *channels"],
    transform: Transform,
    side: int = CROP,
    border: int = cv2.BORDER_CONSTANT,
) -> UInt8[np.ndarray, "side side *channels"]:
    """Cuts a square from the transformed image. By default it is black beyond the image's edges."""
    # Bilinear sampling skips pixels when it shrinks much, and noise would come through as texture.
    while zoom_of(transform) < 0.6 and min(image.shape[:2]) > 1:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        transform = transform @ view(0, 0, 2)
    return cv2.warpAffine(image, transform[:2], (side, side), flags=cv2.INTER_LINEAR, borderMode=border)


def rotate(photo: Photo, degrees: float) -> tuple[UInt8[np.ndarray, "_ _ 3"], Transform]:
    """Turns the whole photo anticlockwise on black. Returns it, and the transform to it."""
    size = np.array(photo.shape[1::-1])
    turning = np.vstack([cv2.getRotationMatrix2D((0, 0), degrees, 1), [0, 0, 1]])
    new_size = (np.abs(turning[:2, :2]) @ size).round().astype(int)
    turning[:2, 2] = (new_size - 1) / 2 - turning[:2, :2] @ (size - 1) / 2
    return cv2.warpAffine(photo, turning[:2], new_size.tolist()), turning
