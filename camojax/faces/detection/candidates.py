"""Finds every face in a photo, and says whether the wearer's face is surely among them.

Paint can hide the wearer from the detector, and it shifts the detector's landmarks. So a painted face is also
aligned by a network that learnt from painted faces.
"""

from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from camojax.faces.alignment import (
    TEMPLATE,
    Photo,
    Transform,
    drift,
    fit_transform,
    move_points,
    view,
    zoom_of,
)
from camojax.faces.detection.aligner import align_painted
from camojax.faces.detection.detectors import (
    TURNS,
    Detections,
    Detector,
    YuNet,
    detect,
    landmarks_of,
    refine,
    turn_of,
)
from camojax.faces.photos import UnusablePhoto, read_photo
from camojax.faces.preparation import NO_FACE, WORKING_SIDE, FacePreprocessor
from camojax.types import CROP

FAINT_SCORE = 0.02  # At this score, YuNet still sees a trace of nearly every painted face.
LIKELY_SCORE = 0.3  # A trace this strong may be the wearer, wherever it is.
MOST_TRACES = 4
SAME_FACE, SAME_HEAD = 40, 60  # crop pixels from the middle of a face
# Changes to the detector's alignment, which may take brow paint for eyes, or a nose and mouth for a face.
STARTS = (view(0, 0, 1), view(0, 10, 1), view(0, -10, 1), view(-45, -64, 0.55))
MAX_SPREAD = 2  # crop pixels between the aligner's results from two of those starts
MAX_DISSENT = 8  # crop pixels from its best result to any other that it is sure of
MAX_MOVE = 30  # crop pixels from the detector's alignment to the aligner's
# The aligner expects an error of about 2 crop pixels on a painted face, and of over 5 on background.
SURE_ERROR, FACE_ERROR = 2.4, 5


class Doubt(Enum):
    """Why a photo that does not match cannot be called "not recognised"."""

    UNREADABLE = auto()
    NO_FACE = auto()
    BYSTANDER = auto()
    UNLOCATED = auto()
    TOO_CLOSE = auto()
    NO_ANCHOR = auto()
    UNSURE_ANCHOR = auto()
    STRAY = auto()


class Candidate(NamedTuple):
    """A face that may be the wearer's."""

    detected: Transform  # the detector's alignment
    bare: Transform  # the best estimate of its alignment without paint


class Candidates(NamedTuple):
    """The faces in a photo, with the central one first."""

    photo: Photo
    faces: list[Candidate]
    doubt: Doubt | None = None


class _Located(NamedTuple):
    """A detection that the aligner has refined."""

    face: Candidate
    is_face: bool
    is_sure: bool  # whether the alignment is good enough for a verdict of "not recognised"


class FaceFinder:
    """Finds all the faces in a photo, where `FacePreprocessor` takes only the central one."""

    def __init__(self, preprocessor: FacePreprocessor) -> None:
        self._preprocessor = preprocessor

    def find(self, path: Path, painted: bool) -> Candidates:
        """Returns the faces in a photo, or raises `UnusablePhoto` if it cannot be read."""
        try:
            photo, central = self._preprocessor.align(path)
        except UnusablePhoto as error:
            if error.reason != NO_FACE:
                raise
            photo = read_photo(path, WORKING_SIDE)
            searched = painted and photo.shape[:2] != (CROP, CROP)  # crops must cause no download
            faint = self._faint_faces(photo, []) if searched else []
            return Candidates(photo, faint, Doubt.NO_FACE)
        if central.crop is photo:
            return Candidates(photo, [Candidate(central.transform, central.transform)])
        detector, turn = self._preprocessor.detector_for(path), turn_of(central)
        rows = detect(photo, detector, turn, every_size=True)
        rows = rows[_apart(rows, [central.transform], SAME_FACE)]
        detected = [central.transform, *(refine(photo, detector, row).face.transform for row in rows)]
        doubt = Doubt.BYSTANDER if _is_aside(photo, central.transform, turn, len(detected) == 1) else None
        if not painted:
            return Candidates(photo, [Candidate(each, each) for each in detected], doubt)

        located = [_locate(photo, each) for each in detected]
        faces = [each.face for each in located if each.is_face]
        traces = detect(photo, self._keen, turn, every_size=True)
        hidden = traces[_apart(traces, [*detected, *(face.bare for face in faces)], SAME_HEAD)]
        if _may_hide_wearer(photo, central.transform, turn, hidden):
            doubt = Doubt.BYSTANDER
        if not all(each.is_sure for each in located):
            doubt = doubt or Doubt.UNLOCATED
        return Candidates(photo, faces + (self._faint_faces(photo, faces) if doubt else []), doubt)

    def _faint_faces(self, photo: Photo, known: list[Candidate]) -> list[Candidate]:
        """Returns those of the strongest traces, at any turn of the photo, that prove to be further faces."""
        turned = [detect(photo, self._keen, float(turn))[:2] for turn in TURNS]
        traces = np.concatenate([detect(photo, self._keen, every_size=True), *turned])
        traces = traces[_apart(traces, [face.bare for face in known], SAME_HEAD)]
        strongest = traces[np.argsort(-traces[:, 14])[:MOST_TRACES]]
        faces = list(known)
        for row in strongest:
            face, is_face, _ = _locate(photo, fit_transform(landmarks_of(row)))
            # From a trace beside a face, the aligner finds that face again.
            if is_face and all(drift(face.bare, other.bare) > MAX_MOVE for other in faces):
                faces.append(face)
        return faces[len(known) :]

    @cached_property
    def _keen(self) -> Detector:
        return YuNet(least_score=FAINT_SCORE)


def _locate(photo: Photo, detected: Transform) -> _Located:
    """Runs the aligner from several starts, and takes the result that it is surest of."""
    ends = [align_painted(photo, start @ detected) for start in STARTS]
    best, *others = sorted(ends, key=lambda end: end.error)
    # The lowest of several expected errors is too hopeful, so a second result must agree and be sure too.
    gaps = [drift(best.transform, end.transform) for end in others if end.error < SURE_ERROR]
    agrees = bool(gaps) and min(gaps) < MAX_SPREAD and max(gaps) < MAX_DISSENT
    # Further from the detection, it may have moved on to a neighbour's face.
    is_sure = agrees and drift(best.transform, detected) < MAX_MOVE
    return _Located(Candidate(detected, best.transform), best.error < FACE_ERROR, is_sure)


def _is_aside(photo: Photo, central: Transform, turn: float, alone: bool) -> bool:
    """Whether the most central face is so far from the middle that the photo may be of somebody else."""
    size, sideways = np.array(photo.shape[1::-1]), _sideways(turn)
    offset = move_points(TEMPLATE, np.linalg.inv(central)).mean(axis=0) - size / 2
    across = abs(offset @ sideways)
    # A face near the edge is a portrait's only if it is alone, and straight above the middle.
    portrait = alone and across < np.abs(sideways) @ size / 8
    return bool(across > CROP / zoom_of(central) or ((np.abs(offset) > size / 4).any() and not portrait))


def _may_hide_wearer(photo: Photo, central: Transform, turn: float, traces: Detections) -> bool:
    """Whether a large trace of a face is strong, or nearer to the middle than the central face is."""
    middle, side = np.array(photo.shape[1::-1]) / 2, CROP / zoom_of(central)
    # Only sideways distance counts: below a portrait's face, a collar or a badge is often a faint trace.
    across = abs((move_points(TEMPLATE, np.linalg.inv(central)).mean(axis=0) - middle) @ _sideways(turn))
    nearer = np.abs((_centres(traces) - middle) @ _sideways(turn)) < across - side / 6
    return bool(np.any((traces[:, 2:4].max(axis=1) > side / 3) & (nearer | (traces[:, 14] >= LIKELY_SCORE))))


def _sideways(turn: float) -> Float[np.ndarray, "2"]:
    return np.array([np.cos(np.radians(turn)), np.sin(np.radians(turn))])


def _centres(rows: Detections) -> Float[np.ndarray, "_faces 2"]:
    return rows[:, 4:14].reshape(-1, 5, 2).mean(axis=1)


def _apart(rows: Detections, faces: list[Transform], reach: float) -> Bool[np.ndarray, " rows"]:
    """Which detections lie at least `reach` crop pixels from each of these faces."""
    offsets = [move_points(_centres(rows), face) - TEMPLATE.mean(axis=0) for face in faces]
    return (np.linalg.norm(np.reshape(offsets, (len(faces), len(rows), 2)), axis=2) >= reach).all(axis=0)
