"""Whether a painted face is still found in a gallery of unpainted ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from camojax.calibration.models import CalibratedModel
from camojax.evaluation.operating_points import faces_in
from camojax.faces.collection import Faces, Split
from camojax.metrics.identification import Hits, mean_embeddings, search_gallery
from camojax.metrics.rates import Rate, estimate_rate, recognised
from camojax.metrics.thresholds import false_accept_threshold
from camojax.patterns.overlay import Overlay
from camojax.scoring.flat import on_faces, painted_embeddings
from camojax.types import Embeddings, Indices

FALSE_ALARM_RATE = 1e-2
NOBODY = -1


@dataclass(frozen=True)
class Gallery:
    """The outcome of searches in a gallery. Rates are by measure: "rank 1", "rank 5" and "open set"."""

    size: int
    left_out: list[str]  # distractors who may be among the faces
    threshold: float  # of the open set
    threshold_source: str
    false_alarms: Rate
    clean: dict[str, Rate]
    patterns: dict[str, dict[str, Rate]]


def strangers_among(distractors: Faces, faces: Faces) -> Indices:
    """Returns the distractors that are neither copies of the faces nor in a folder named as one of theirs."""
    digests, folders = set(faces.digests), {_folder(name) for name in faces.names} - {""}
    return np.flatnonzero(
        [
            digest not in digests and _folder(name) not in folders
            for name, digest in zip(distractors.names, distractors.digests, strict=True)
        ]
    )


def _folder(name: str) -> str:
    return PurePosixPath(name).parent.name.casefold()


def sift_distractors(
    model: CalibratedModel, split: Split, distractors: Faces
) -> tuple[Embeddings, list[str]]:
    """Returns the embeddings of the distractors who are other people, and the names of the rest.

    Among many people any face has a look-alike. So a distractor is taken for one of them if it matches
    their unpainted photos, and more closely than 99 % of these people match any of the others.
    """
    candidates = strangers_among(distractors, split.faces)
    if not len(candidates):
        return model.clean([0])[:0], list(distractors.names)
    photos = np.union1d(faces_in(split.search), faces_in(split.report))
    people = np.unique(split.faces.people[photos], return_inverse=True)[1]
    known, vectors = model.clean(photos), model.cache(distractors, candidates)
    means = mean_embeddings(known, people)
    everybody = np.arange(len(means))
    look_alikes = search_gallery(known, people, means, everybody).other.clip(-1)
    level = max(model.threshold, float(np.quantile(look_alikes, 1 - FALSE_ALARM_RATE)))
    kept = search_gallery(vectors, np.full(len(vectors), NOBODY), means, everybody).other < level
    left_out = np.setdiff1d(np.arange(len(distractors.names)), candidates[kept])
    return vectors[kept], [distractors.names[index] for index in left_out]


def enrol(split: Split) -> tuple[Indices, Indices]:
    """Returns a gallery of one photo of each test person, an anchor if possible, and the photos to paint."""
    pairs = split.report.matching
    candidates = np.concatenate([pairs.second, split.report.second, split.report.first])
    gallery = candidates[np.unique(split.faces.people[candidates], return_index=True)[1]]
    return gallery, np.setdiff1d(pairs.first, gallery)


def measure_gallery(
    model: CalibratedModel, split: Split, overlays: Mapping[str, Overlay], distractors: Faces | None
) -> Gallery | None:
    """Searches for painted photos among unpainted ones. None if there is nobody to tell apart."""
    faces, (photos, probes) = split.faces, enrol(split)
    gallery, enrolled = model.clean(photos), faces.people[photos]
    others, left_out = sift_distractors(model, split, distractors) if distractors else (gallery[:0], [])
    gallery = np.concatenate([gallery, others])
    enrolled = np.pad(enrolled, (0, len(others)), constant_values=NOBODY)
    if len(gallery) < 2 or not len(probes):
        return None

    def search(embeddings: Embeddings, indices: Indices) -> Hits:
        return search_gallery(embeddings, faces.people[indices], gallery, enrolled)

    outsiders = faces_in(split.search)
    fitted = false_accept_threshold(search(model.clean(outsiders), outsiders).other, FALSE_ALARM_RATE)
    threshold, people = model.threshold if fitted is None else fitted, faces.people[probes]

    def rates(hits: Hits) -> dict[str, Rate]:
        found = {
            "rank 1": hits.rank == 1,
            "rank 5": hits.rank <= 5,
            "open set": (hits.rank == 1) & recognised(hits.own, threshold),
        }
        return {measure: estimate_rate(outcomes, people) for measure, outcomes in found.items()}

    clean = search(model.clean(probes), probes)
    painted = {name: painted_embeddings(model, faces, on_faces([o], probes)) for name, o in overlays.items()}
    source = "pairs" if fitted is None else f"false alarms {FALSE_ALARM_RATE:g}"
    false_alarms = estimate_rate(clean.other >= threshold, people)
    found = {name: rates(search(vectors, probes)) for name, vectors in painted.items()}
    return Gallery(len(gallery), left_out, threshold, source, false_alarms, rates(clean), found)
