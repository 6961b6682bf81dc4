"""Finds faces in a photo that is turned any way, and aligns them."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from camojax.faces.alignment import (
    MIRRORED_LANDMARKS,
    Crop,
    Landmarks,
    Photo,
    Transform,
    fit_transform,
    move_points,
    rotate,
    view,
    warp,
)
from camojax.faces.portraits import likeness
from camojax.files.downloads import Asset, fetch

# A row is the box's left, top, width and height, five (x, y) landmarks, and a score.
type Detections = Float[np.ndarray, "_faces 15"]
type Detector = Callable[[Photo], Detections]

YUNET = Asset(
    "face_detection_yunet_2023mar.onnx",
    "https://huggingface.co/opencv/face_detection_yunet/resolve/"
    "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310/face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    mirrors=(
        "https://github.com/opencv/opencv_zoo/raw/25f423d0e04c31a17254620e58febd7386da523b/"
        "models/face_detection_yunet/face_detection_yunet_2023mar.onnx",
    ),
)
LEAST_SCORE = 0.6
TURNS = range(45, 360, 45)  # detectors cope with about 30 degrees of tilt
_UPRIGHT_TILT, _LEANING = 30, 43  # degrees
_PLAIN_SCORE, _PLAIN_LIKENESS = 0.9, 0.27  # nine upright faces in ten reach both, and hardly any others
_ROUGH_SCORE = 0.75
_CONVINCING, _CLEARLY_BETTER = 0.9, 0.04  # a `Found.quality`, and a gain in it
_OVERLAP = 0.3
_CLOSE_SIDE = 96
_CLOSE = view(-24, -12, 0.6)  # from the crop to a frame that holds the whole head
_MIRROR = np.array([[-1, 0, _CLOSE_SIDE - 1], [0, 1, 0], [0, 0, 1]])
_LOG_LOCK = threading.Lock()


class Aligned(NamedTuple):
    crop: Crop
    transform: Transform  # from the photo to the crop


class YuNet(threading.local):
    """The default `Detector`. OpenCV's networks hold state, so each thread gets its own."""

    def __init__(self, least_score: float = LEAST_SCORE) -> None:
        weights, create = np.fromfile(fetch(YUNET), np.uint8), cv2.FaceDetectorYN.create
        log = cv2.utils.logging
        with _LOG_LOCK:
            level = log.getLogLevel()
            log.setLogLevel(min(level, 2))  # OpenCV 5 warns about its own default target at each load
            try:
                self._network = create("onnx", weights, weights[:0], (32, 32), least_score, _OVERLAP)
            finally:
                log.setLogLevel(level)

    def __call__(self, photo: Photo) -> Detections:
        self._network.setInputSize((photo.shape[1], photo.shape[0]))
        _, found = self._network.detect(cv2.cvtColor(photo, cv2.COLOR_RGB2BGR))
        return np.empty((0, 15)) if found is None else found


class Found(NamedTuple):
    """An aligned face, with the evidence that it is one and is the right way up."""

    face: Aligned
    score: float  # the detector's, at its last look
    likeness: float

    @property
    def quality(self) -> float:
        return self.score + self.likeness / 2


def align_photo(photo: Photo, detector: Detector, upright: bool = False) -> Aligned | None:
    """Returns the central face as an upright crop, or None where the detector finds no face.

    Detectors take a sideways or upside-down face for an upright one, with wrong landmarks. So unless the
    face is plainly right, the photo is also searched at other turns.

    Args:
        photo: The picture, turned any way.
        detector: YuNet or another.
        upright: The photo is known to be upright, so no other turn is tried.
    """
    found = _central_face(photo, detector, 0.0)
    if not upright:
        found = _find_turned(photo, detector, found)
    return found.face if found else None


def detect(photo: Photo, detector: Detector, turn: float = 0.0, every_size: bool = False) -> Detections:
    """Finds the faces that a turn of `turn` degrees anticlockwise sets upright, in the photo's own frame.

    Detectors know faces of about 10 to 300 pixels, so this looks at several sizes: until it finds a face,
    or with `every_size` at them all.
    """
    longest, found = max(photo.shape[:2]), np.empty((0, 15))
    usual = [(min(longest, 160), 0), *([(min(longest, 640), 0)] if longest > 256 else [])]
    padded, large = [(128, 48)], [(min(longest, 1600), 0)]
    for looks in (usual, padded, [look for look in large if look not in usual]):
        rows = [_look(photo, detector, side / longest, margin, turn) for side, margin in looks]
        found = np.concatenate([found, *rows])
        if len(found) and not every_size:
            break
    return _distinct(found)


def refine(photo: Photo, detector: Detector, row: Float[np.ndarray, " 15"]) -> Found:
    """Aligns the face of one detection."""
    landmarks, score = landmarks_of(row), float(row[14])
    if isinstance(detector, YuNet):
        # Its landmarks wander with the face's size, place and tilt. Closer looks halve that.
        upright, _ = _look_closer(photo, detector, landmarks, mirrored=False)
        mirrored, _ = _look_closer(photo, detector, upright, mirrored=True)
        last, score = _look_closer(photo, detector, mirrored, mirrored=False)
        landmarks = (mirrored + last) / 2
    transform = fit_transform(landmarks)
    crop = warp(photo, transform)
    return Found(Aligned(crop, transform), score, likeness(crop))


def landmarks_of(row: Float[np.ndarray, " 15"]) -> Landmarks:
    """Returns the five landmarks of one detection."""
    return row[4:14].reshape(5, 2)


def turn_of(face: Aligned) -> float:
    """Returns the turn that sets the photo upright. It is a right angle, unless the face is far from any."""
    tilt = _tilt(face)
    right_angle = 90.0 * round(tilt / 90)
    return (right_angle if abs(tilt - right_angle) < _UPRIGHT_TILT else tilt) % 360


def _tilt(face: Aligned) -> float:
    cosine, sine, _ = face.transform[0]
    return math.degrees(math.atan2(sine, cosine))


def _turns_to_try(found: Found | None, detector: Detector) -> Sequence[int]:
    """Returns the turns at which to look for a better face. Most upright photos need none."""
    if found is None or abs(_tilt(found.face)) > _UPRIGHT_TILT / 2:
        return TURNS
    if not isinstance(detector, YuNet):  # whose scores have another scale
        return TURNS if found.likeness < _PLAIN_LIKENESS else ()
    if found.score < _PLAIN_SCORE:
        return TURNS
    return [180] if found.likeness < _PLAIN_LIKENESS else ()


def _find_turned(photo: Photo, detector: Detector, as_given: Found | None) -> Found | None:
    """Finds the central face at the turn that suits the photo best. Keeps `as_given` unless it is worse."""
    turns = _turns_to_try(as_given, detector)
    at_each_turn = (detect(photo, detector, float(turn)) for turn in turns)
    rows = [_central(found, photo.shape) for found in at_each_turn if len(found)]
    likeliest = [refine(photo, detector, row) for row in sorted(rows, key=lambda row: -row[14])[:2]]
    best = max(likeliest, key=lambda found: found.quality, default=None)
    if best is None or best.quality < _CONVINCING or (as_given and not _is_better(best, as_given)):
        return as_given
    straight = _central_face(photo, detector, turn_of(best.face))
    return straight if straight and straight.quality > best.quality - 2 * _CLEARLY_BETTER else best


def _is_better(turned: Found, as_given: Found) -> bool:
    if abs(_tilt(turned.face)) < _LEANING and (as_given.score > _ROUGH_SCORE or not turn_of(turned.face)):
        return False  # a head that leans in an upright photo, and was found well enough
    return turned.quality > as_given.quality + _CLEARLY_BETTER


def _central_face(photo: Photo, detector: Detector, turn: float) -> Found | None:
    found = detect(photo, detector, turn)
    return refine(photo, detector, _central(found, photo.shape)) if len(found) else None


def _look(photo: Photo, detector: Detector, zoom: float, margin: int, turn: float) -> Detections:
    if min(photo.shape[:2]) * zoom < 8:
        return np.empty((0, 15))
    small = cv2.resize(photo, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    small = cv2.copyMakeBorder(small, margin, margin, margin, margin, cv2.BORDER_CONSTANT)
    back = view(margin, margin, 1 / zoom)
    if turn:
        small, turning = rotate(small, turn)
        back = back @ np.linalg.inv(turning)
    found = detector(small)
    found = found[np.isfinite(found).all(axis=1) & (np.ptp(found[:, 4:14:2], axis=1) > 0)]
    points = move_points(found[:, :14].reshape(-1, 7, 2), back)
    points[:, 1] = found[:, 2:4] / zoom
    if turn:  # the box keeps its centre and size
        points[:, 0] = move_points(found[:, :2] + found[:, 2:4] / 2, back) - points[:, 1] / 2
    return np.column_stack([points.reshape(-1, 14), found[:, 14]])


def _look_closer(
    photo: Photo, detector: Detector, landmarks: Landmarks, mirrored: bool
) -> tuple[Landmarks, float]:
    """Finds the same face again, upright and at one size. Gives its landmarks and score."""
    close = (_MIRROR @ _CLOSE if mirrored else _CLOSE) @ fit_transform(landmarks)
    found = detector(warp(photo, close, _CLOSE_SIDE))
    if not len(found):
        return landmarks, 0.0
    row = _central(_distinct(found), (_CLOSE_SIDE, _CLOSE_SIDE))
    again = move_points(landmarks_of(row), np.linalg.inv(close))
    if np.linalg.norm((again - landmarks).mean(axis=0)) > np.ptp(landmarks, axis=0).max() / 2:
        return landmarks, 0.0  # it found a neighbour
    return again[MIRRORED_LANDMARKS] if mirrored else again, float(row[14])


def _distinct(found: Detections) -> Detections:
    """Keeps one detection of each face, the most confident first."""
    return found[np.asarray(cv2.dnn.NMSBoxes(found[:, :4].tolist(), found[:, 14].tolist(), 0, _OVERLAP), int)]


def _central(found: Detections, shape: tuple[int, ...]) -> Float[np.ndarray, " 15"]:
    size = found[:, 2:4].max(axis=1)
    distance = np.linalg.norm(found[:, :2] + found[:, 2:4] / 2 - np.array(shape[1::-1]) / 2, axis=1)
    # Somebody far behind a portrait's subject may well be nearer to the middle.
    background = (size < size.max() / 4) & (distance > size / 2)
    return found[np.where(background, np.inf, distance).argmin()]
