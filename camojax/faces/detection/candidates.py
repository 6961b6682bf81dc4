"""Finds every face of a photo and every likely alignment, and says whether the wearer may be missing.

Paint often hides the wearer from the detector or shifts its landmarks. What is scored then is a bystander
or a bad crop, which no model recognises.
"""

from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from camojax.faces.alignment import (
    TEMPLATE,
    Photo,
    Transform,
    drift,
    fit_transform,
    move_points,
    warp,
    zoom_of,
)
from camojax.faces.detection.detectors import (
    TURNS,
    Aligned,
    Detections,
    Detector,
    YuNet,
    detect,
    is_confirmed,
    landmarks_of,
    refine,
    turn_of,
)
from camojax.faces.detection.mesh import MeshFinder, mesh_landmarks
from camojax.faces.photos import UnusablePhoto, read_photo
from camojax.faces.preparation import NO_FACE, WORKING_SIDE, FacePreprocessor
from camojax.types import CROP

FAINT_SCORE = 0.02  # at which YuNet still sees a trace of nearly every painted face
LIKELY_SCORE = 0.3  # a trace this strong may be the wearer, wherever it is
MOST_TRACES = 8
MAX_DISAGREEMENT = 7  # crop pixels between the detector and the mesh, which on bare faces differ by about 2


class Doubt(Enum):
    """Why a photo that does not match cannot be called "not recognised"."""

    NO_FACE = auto()
    BYSTANDER = auto()
    UNLOCATED = auto()
    NEAR_MISS = auto()
    NO_ANCHOR = auto()
    UNSURE_ANCHOR = auto()
    STRAY = auto()


class Candidates(NamedTuple):
    """A photo, with every alignment that may show the wearer's face."""

    photo: Photo
    transforms: list[Transform]  # none for a picture that came as a crop
    doubt: Doubt | None


class FaceFinder:
    """Finds all the faces in a photo, where `FacePreprocessor` takes only one."""

    def __init__(self, preprocessor: FacePreprocessor) -> None:
        self._preprocessor = preprocessor

    def faces(self, path: Path) -> tuple[Photo, list[Aligned]]:
        """Returns the photo and all its faces, the central one first. Raises `UnusablePhoto`."""
        try:
            photo, central = self._preprocessor.align(path)
        except UnusablePhoto as error:
            if error.reason != NO_FACE:
                raise
            return read_photo(path, WORKING_SIDE), []
        if central.crop is photo:
            return photo, [central]
        detector = self._preprocessor.detector_for(path)
        rows = detect(photo, detector, turn_of(central), every_size=True)
        return photo, [central, *(refine(photo, detector, row).face for row in rows[~_on(central, rows)])]

    def candidates(self, path: Path) -> Candidates:
        """Aligns the faces and faint detections at any turn, each both by YuNet and by the mesh."""
        photo, faces = self.faces(path)
        if faces and faces[0].crop is photo:
            return Candidates(photo, [], None)
        if not faces and photo.shape[:2] == (CROP, CROP):
            return Candidates(photo, [], Doubt.NO_FACE)
        turn = turn_of(faces[0]) if faces else 0.0
        traces = detect(photo, self._keen, turn, every_size=True)
        turned = np.concatenate([detect(photo, self._keen, turn + more)[:2] for more in TURNS])
        rows = np.concatenate([traces[:MOST_TRACES], turned[np.argsort(-turned[:, 14])][:MOST_TRACES]])
        confirmed = [is_confirmed(photo, self._preprocessor.detector_for(path), face) for face in faces]
        starts = [face.transform for face in faces[:1]]
        for face, clear in zip(faces[1:], confirmed[1:], strict=True):
            if clear:  # it was scored well aligned, and would draw the search away from a painted face
                rows = rows[~_on(face, rows)]
            else:
                starts.append(face.transform)
        starts += [fit_transform(landmarks_of(row)) for row in rows]
        meshed = [self._by_mesh(photo, self._by_mesh(photo, start)) for start in starts]
        doubt = _doubt(photo, faces, traces) if faces else Doubt.NO_FACE
        if not doubt and (not all(confirmed) or drift(meshed[0], starts[0]) > MAX_DISAGREEMENT):
            doubt = Doubt.UNLOCATED
        return Candidates(photo, [*starts, *meshed], doubt)

    def is_aside(self, path: Path) -> bool:
        """Whether the face of an unpainted photo is far from the middle. The photo must have a face."""
        photo, faces = self.faces(path)
        return faces[0].crop is not photo and bool(_doubt(photo, faces, np.empty((0, 15))))

    def _by_mesh(self, photo: Photo, transform: Transform) -> Transform:
        return fit_transform(mesh_landmarks(self._find_mesh(warp(photo, transform)))) @ transform

    @cached_property
    def _keen(self) -> Detector:
        return YuNet(least_score=FAINT_SCORE)

    @cached_property
    def _find_mesh(self) -> MeshFinder:
        return MeshFinder()


def _doubt(photo: Photo, faces: list[Aligned], traces: Detections) -> Doubt | None:
    """Suspects a bystander if the central face is far from the middle, or another face is half hidden."""
    central, size = faces[0], np.array(photo.shape[1::-1])
    back = np.linalg.inv(central.transform)
    side, offset = CROP * zoom_of(back), move_points(TEMPLATE, back).mean(axis=0) - size / 2
    angle = np.radians(turn_of(central))
    sideways = np.array([np.cos(angle), np.sin(angle)])
    hidden = traces[~np.any([_on(face, traces) for face in faces], axis=0)]
    hidden = hidden[hidden[:, 2:4].max(axis=1) > side / 3]
    # Only sideways: below a portrait's face, a collar or a badge is often a faint trace.
    across = abs(offset @ sideways)
    nearer = np.abs((_centres(hidden) - size / 2) @ sideways) < across - side / 6
    # A face near the edge is a portrait's only if it is alone, and straight above the middle.
    portrait = len(faces) == 1 and across < np.abs(sideways) @ size / 8
    aside = across > side or ((np.abs(offset) > size / 4).any() and not portrait)
    return Doubt.BYSTANDER if aside or nearer.any() or (hidden[:, 14] >= LIKELY_SCORE).any() else None


def _centres(rows: Detections) -> np.ndarray:
    return rows[:, 4:14].reshape(-1, 5, 2).mean(axis=1)


def _on(face: Aligned, rows: Detections) -> Bool[np.ndarray, " faces"]:
    """Returns which detections are of this same face."""
    return np.linalg.norm(move_points(_centres(rows), face.transform) - TEMPLATE.mean(axis=0), axis=1) < 40
