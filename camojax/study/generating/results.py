"""Scores the results of edit requests as a study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from camojax.faces.photos import UnusablePhoto, read_photo
from camojax.recognisers.recogniser import Recogniser
from camojax.study.generating.edit_requests import BLEND, PHOTO, EditRequest
from camojax.study.generating.plan import Plan
from camojax.study.manifest import UNPAINTED, Shot
from camojax.study.results import Study, run_study

CONTROL, FLAT = "no paint (generated)", "{} (flat paint)"  # labels of conditions


@dataclass(frozen=True, kw_only=True)
class GeneratedStudy(Study):
    """A study of pictures that an image model painted."""

    plan: Plan
    kits: int
    missing: list[EditRequest]  # that have no result
    misfiled: dict[str, int]  # by kit, the other person's photo that its result looks like

    @property
    def patterns(self) -> list[str]:
        """The user's patterns, as the image model painted them."""
        return [label for named in self.plan.chosen if (label := label_of(named.name)) in self.conditions]


def label_of(pattern: str) -> str:
    """Labels generated paint by its pattern's name, unless another condition has that name."""
    return f"{pattern} (a pattern)" if pattern in (UNPAINTED, CONTROL) else pattern


def score_requests(
    plan: Plan, requests: Sequence[EditRequest], models: Sequence[Recogniser], thresholds: Mapping[str, float]
) -> GeneratedStudy:
    """Scores the original photos, each result, and the flat blend of each request that has a result."""
    shots, found = [], {request.folder: path for request in requests if (path := request.result())}
    for request in requests:
        kit, source, named = request.folder.name, f"{request.photo:04}-original", request.named
        pictures = [] if named else [(source, request.folder / PHOTO, UNPAINTED)]
        if result := found.get(request.folder):
            pictures.append((kit, result, label_of(named.name) if named else CONTROL))
        if result and named:
            pictures.append((f"{kit}-flat", request.folder / BLEND, FLAT.format(named.name)))
        shots += [
            Shot(name, path, {"person": f"person {request.person}", "pattern": label}, source, not named)
            for name, path, label in pictures
        ]
    study = run_study(shots, models, thresholds, plan.settings.preparation, plan.settings.seed)
    return GeneratedStudy(
        **vars(replace(study, simulated=True)),
        plan=plan,
        kits=len(requests),
        missing=[request for request in requests if request.folder not in found],
        misfiled=_misfiled(requests, found),
    )


def _misfiled(requests: Sequence[EditRequest], found: Mapping[Path, Path]) -> dict[str, int]:
    """Finds results that lie in somebody else's kit, where they would pass for protection."""
    controls = [request for request in requests if not request.named]
    layouts = np.array([_layout(request.folder / PHOTO) for request in controls])
    misfiled = {}
    for request in requests:
        if request.folder in found:
            likeness = layouts @ _layout(found[request.folder])
            nearest = controls[likeness.argmax()]
            if nearest.person != request.person and likeness.max() > likeness[request.photo - 1] + 0.2:
                misfiled[request.folder.name] = nearest.photo
    return misfiled


def _layout(path: Path) -> np.ndarray:
    """Returns a thumbnail, scaled so that the product of two is their correlation."""
    try:
        thumbnail = cv2.resize(read_photo(path, 64), (12, 12), interpolation=cv2.INTER_AREA).mean(axis=2)
    except UnusablePhoto:  # the study reports it
        thumbnail = np.zeros((12, 12))
    centred = thumbnail.ravel() - thumbnail.mean()
    return centred / (np.linalg.norm(centred) or 1)
