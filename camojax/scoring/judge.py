"""The judge: paints a photo as a hand would, compresses it, and lets an operator try to match it."""

import copy
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float

from camojax.calibration.models import CalibratedModel
from camojax.console import note
from camojax.errors import InputError
from camojax.faces.alignment import Crop, Photo, Transform, drift, view, warp
from camojax.faces.collection import Faces, Pairs
from camojax.faces.detection.detectors import Detector, align_photo
from camojax.faces.detection.masks import too_turned
from camojax.faces.detection.mesh import MeanFace, MeshFinder, load_mean_face
from camojax.faces.exposure import measure_exposure
from camojax.faces.parallel import map_in_batches
from camojax.faces.photos import UnusablePhoto, read_photo
from camojax.faces.preparation import WORKING_SIDE, load_detector
from camojax.files.hashing import hash_values
from camojax.files.locations import cache_folder
from camojax.painting.assumptions import ASSUMPTIONS, Assumptions
from camojax.scoring.flat import FlatScorer
from camojax.scoring.operators import alignments_around, determined_threshold
from camojax.scoring.scenes import (
    MARGIN,
    Paintable,
    Scene,
    Texture,
    load_scene,
    make_scene,
    render_texture,
    save_scene,
)
from camojax.scoring.scorer import Operator, Rows, Scorer, Scores
from camojax.scoring.tries import CRISP, LOST, SOFT, STANDARD, Aligned, Attempt, Job, Trial, new_record
from camojax.types import Crops, Indices

# These bound memory. A scene takes 0.3 to 1 MB, a texture 1 MB, and a painted photo up to 0.4 MB.
MAX_SCENES, MAX_TEXTURES, MAX_PHOTOS = 640, 64, 1024
SCENE_VERSION = 1  # part of the cache's keys: raise it when a change alters scenes
MAX_DRIFT = 12  # crop pixels: a face that the detector finds further off counts as lost
FEWEST_PROBES, MOST_PROBES = 16, 64  # painted photos on which the determined operator fits a threshold
_BRUSHES = {STANDARD: None, CRISP: 0, SOFT: 1}
_SAME_CROP = 1  # mean difference in levels, beyond which a photo no longer gives its prepared crop


class Judge:
    """Scores patterns under `ASSUMPTIONS`. A photo gets the same random draw under every pattern.

    The standard operator tries the bare photo's alignment and the detector's. The determined one goes on to
    six more alignments, with crisp edges and with soft ones, at a threshold that may be higher.

    Args:
        faces: The faces that pairs refer to.
        seed: Decides the draws.
        detector: Finds the painted faces. Without one, the judge paints the aligned crops.
        mean_face: Wraps a pattern around each face's mesh. Without it, the pattern lies flat.
    """

    is_judge = True

    def __init__(
        self, faces: Faces, seed: int, detector: Detector | None = None, mean_face: MeanFace | None = None
    ) -> None:
        self.faces, self.seed, self.detector, self.assumptions = faces, seed, detector, ASSUMPTIONS
        self.padded: set[int] = set()  # faces that had no whole photo
        self.scene = functools.lru_cache(MAX_SCENES)(self._load_scene)
        self._mean_face, self._realigns, self._raises = mean_face, detector is not None, True
        self._find_mesh = MeshFinder() if faces.meshes is None and mean_face else None
        self._forget()

    def assuming(self, assumptions: Assumptions) -> "Judge":
        """Returns a judge with other ranges, which shares this one's scenes and random numbers."""
        other = copy.copy(self)
        other.assumptions = assumptions
        other._forget()
        return other

    def for_ranking(self) -> "Judge":
        """Returns a judge whose operators do without the detector, and keep each model's threshold."""
        other = self.assuming(self.assumptions)
        other._realigns = other._raises = False
        return other

    def score(
        self, models: Sequence[CalibratedModel], pairs: Pairs, rows: Rows, operator: Operator = "standard"
    ) -> Scores:
        """Scores every row on every pair. A face too far turned to paint counts as recognised."""
        ends = list(zip(pairs.first.tolist(), pairs.second.tolist(), strict=True))
        each = [row if isinstance(row, Sequence) else [row] * len(ends) for row in rows]
        overlays = {overlay.key: overlay for row in each for overlay in row if overlay.is_finite}
        trials = [Trial(overlay.key, *end) for row in each for overlay, end in zip(row, ends, strict=True)]
        shape, turned = (len(models), len(rows), len(ends)), too_turned(self.faces, pairs.first)
        paintable = np.reshape([trial.overlay in overlays for trial in trials], shape[1:]) & ~turned

        def attempt(edges: Sequence[range], thresholds: np.ndarray, wanted: np.ndarray) -> Scores:
            """Makes the tries that are `wanted`, and reports the first that matches or else the best."""
            attempts, numbers = [], range(edges[0].start, edges[-1].stop)
            for model, limits, chosen in zip(models, thresholds, wanted, strict=True):
                goals = {trials[place]: limits.flat[place] for place in np.flatnonzero(chosen)}
                attempts.append(Attempt(model, self._records[model], goals, numbers))
            self._try(attempts, edges, overlays)
            found = np.array([[each.record[t][:2, numbers] for t in trials] for each in attempts])
            cosines, anchors = (found[:, :, field].reshape(*shape, -1) for field in range(2))
            best = np.minimum(cosines, thresholds[..., None]).argmax(axis=3)[..., None]
            cosine, anchor = (np.take_along_axis(x, best, axis=3)[..., 0] for x in (cosines, anchors))
            return Scores(
                [model.name for model in models],
                self.faces.people[pairs.first],
                np.where(paintable, cosine, np.where(turned, 1, np.nan)),
                thresholds,
                np.where(paintable, anchor.astype(int), pairs.second),
                ((cosines == LOST).any(axis=3) & (cosine < thresholds)).any(axis=0),
                turned,
            )

        own = np.broadcast_to(np.reshape([model.threshold for model in models], (-1, 1, 1)), shape)
        standard = attempt([STANDARD], own, np.broadcast_to(paintable, shape))
        if operator == "standard":
            return standard
        raised = own.copy()
        for row, chosen in enumerate(paintable if self._raises else ()):
            painted = [trials[row * len(ends) + place] for place in np.flatnonzero(chosen)]
            raised[:, row] = self._raise_thresholds(models, painted, overlays)[:, None]
        further = attempt([CRISP, SOFT], raised, ~standard.matched)
        # The determined operator may always fall back on being a standard one.
        fields = ("similarities", "thresholds", "anchors")
        merged = {f: np.where(standard.matched, getattr(standard, f), getattr(further, f)) for f in fields}
        return replace(standard, **merged)

    def crops(self, overlays: Sequence[Paintable], indices: Indices, draw: int = 0) -> Crops:
        """Returns each overlay on every face, at the alignment of the bare photo."""
        textures = [(render_texture(overlay), overlay.opacity) for overlay in overlays]

        def crops_of(index: int) -> list[Crop]:
            transform = self.scene(index).transform
            return [warp(self.photograph(index, *each, draw=draw), transform) for each in textures]

        batches = map_in_batches("Painting", crops_of, {str(n): i for n, i in enumerate(indices.tolist())})
        return np.concatenate(np.swapaxes([crops for batch in batches for crops in batch.values()], 0, 1))

    def photograph(
        self, index: int, texture: Texture, opacity: float, brush: float | None = None, draw: int = 0
    ) -> Photo:
        """Paints one face's scene. `brush` sets the edges, from 0 for the crispest to 1 for the softest."""
        rng = np.random.default_rng([self.seed + draw, int(self.faces.digests[index][:16], 16)])
        assumptions, edges = dict(self.assumptions), self.assumptions["brush"]
        if brush is not None:
            softness = edges.low + brush * (edges.high - edges.low)
            assumptions["brush"] = edges._replace(low=softness, high=softness)
        return self.scene(index).painter(assumptions, rng)(texture, opacity)

    def _forget(self) -> None:
        self._records: dict[CalibratedModel, dict[Trial, np.ndarray]] = defaultdict(new_record)
        self._raised: dict[tuple[CalibratedModel, tuple[Trial, ...]], float] = {}  # by model and probes

    def _raise_thresholds(
        self, models: Sequence[CalibratedModel], trials: Sequence[Trial], overlays: dict[str, Paintable]
    ) -> Float[np.ndarray, " models"]:
        """Fits the determined operator's thresholds on an eighth of the photos, which get every try."""
        by_digest, people = {self.faces.digests[trial.first]: trial for trial in trials}, self.faces.people
        count = int(np.clip(len(by_digest) // 8, FEWEST_PROBES, MOST_PROBES))
        probes = tuple(by_digest[digest] for digest in sorted(by_digest)[:count])
        new = [m for m in models if probes and len(m.strangers) and (m, probes) not in self._raised]
        goals, first = dict.fromkeys(probes, np.inf), [trial.first for trial in probes]
        numbers = range(CRISP.start, SOFT.stop)
        attempts = [Attempt(model, self._records[model], goals, numbers, keep=True) for model in new]
        self._try(attempts, [CRISP, SOFT], overlays)
        for model, attempt in zip(new, attempts, strict=True):
            # Where the detector lost a face, another of its tries fills the gap.
            tries = np.array([(attempt.vectors[trial] * 2)[: len(numbers)] for trial in probes])
            gallery = model.clean(model.strangers)
            strangers = people[first, None] != people[model.strangers][None]
            self._raised[model, probes] = determined_threshold(
                model.threshold, tries, model.clean(first), gallery, strangers
            )
        return np.array([self._raised.get((model, probes), model.threshold) for model in models])

    def _try(
        self, attempts: Sequence[Attempt], edges: Sequence[range], overlays: dict[str, Paintable]
    ) -> None:
        """Makes the tries that are needed. A photo is painted once for each edge, for all the models."""

        def needed(todo: Sequence[Sequence[Trial]], numbers: Sequence[int]) -> list[Job]:
            each = (attempt.pending(trials, numbers) for attempt, trials in zip(attempts, todo, strict=True))
            return sorted({trial[:2] for tries in each for trial, _ in tries})

        steps = {edge: [edge[:-1], edge[-1:]] if self._realigns else [edge[:-1]] for edge in edges}
        every = [number for edge in edges for numbers in steps[edge] for number in numbers]
        for group in _in_groups(needed([[*attempt.goals] for attempt in attempts], every)):
            todo = [[trial for trial in attempt.goals if trial[:2] in group] for attempt in attempts]
            textures = {key: (render_texture(overlays[key]), overlays[key].opacity) for key in dict(group)}
            for edge in edges:
                photos: dict[Job, Photo] = {}
                for numbers in steps[edge]:
                    for crops in self._align(needed(todo, numbers), textures, photos, edge, numbers):
                        for attempt, trials in zip(attempts, todo, strict=True):
                            attempt.make(trials, crops, numbers)

    def _align(
        self,
        jobs: Sequence[Job],
        textures: dict[str, tuple[Texture, float]],
        photos: dict[Job, Photo],
        edge: range,
        numbers: range,
    ) -> Iterator[Aligned]:
        """Yields batches of crops. Threads paint the next while the caller embeds."""

        def crops_of(job: Job) -> tuple[Job, list[Crop | None]]:
            key, index = job
            if job not in photos:
                photos[job] = self.photograph(index, *textures[key], _BRUSHES[edge])
            true = self.scene(index).transform
            if not (self.detector and edge[-1] in numbers):
                return job, [warp(photos[job], each) for each in alignments_around(true)[: len(numbers)]]
            found = align_photo(photos[job], self.detector, upright=True)
            return job, [found.crop if found and drift(found.transform, true) <= MAX_DRIFT else None]

        for batch in map_in_batches("Judging", crops_of, {str(job): job for job in jobs}) if jobs else ():
            yield dict(batch.values())

    def _load_scene(self, index: int) -> Scene:
        """Returns a face's scene from the user's private cache, or makes it."""
        faces, has_photos = self.faces, bool(self.faces.paths and self.detector)
        given = [each[index] for each in (faces.masks, faces.meshes, faces.transforms) if each is not None]
        key = hash_values(SCENE_VERSION, faces.digests[index], *given, faces.mask_kind, not self._mean_face)
        path = cache_folder("scenes") / f"{key}.npz"
        if has_photos and path.is_file():
            return load_scene(path)
        scene = self._make_scene(index)
        if has_photos and index not in self.padded and self.scene.cache_info().misses <= 2 * MAX_SCENES:
            save_scene(path, scene)
        return scene

    def _make_scene(self, index: int) -> Scene:
        faces, crop = self.faces, self.faces.crops[index]
        if found := self._find_in_photo(index):
            photo, transform = found
        else:
            self.padded.add(index)
            photo = np.pad(crop, [(MARGIN, MARGIN)] * 2 + [(0, 0)], "edge")
            transform = view(MARGIN, MARGIN, 1)
        mesh = None if faces.meshes is None else faces.meshes[index]
        if self._find_mesh:
            mesh = self._find_mesh(crop)
        by_mesh = self._mean_face is not None and faces.mask_kind in ("mesh", "drawn")
        exposure = measure_exposure(crop, faces.masks[index], mesh)
        mask = None if by_mesh else faces.masks[index]
        return make_scene(photo, transform, exposure, mask, mesh, self._mean_face)

    def _find_in_photo(self, index: int) -> tuple[Photo, Transform] | None:
        """Returns the photo and alignment that a crop came from, or None if they cannot be had again."""
        if not (self.faces.paths and self.detector) or self.faces.transforms is None:
            return None
        crop, transform = self.faces.crops[index], self.faces.transforms[index]
        for least_side in (WORKING_SIDE, None):  # a small face was prepared from the photo at full size
            try:
                photo = read_photo(self.faces.paths[index], least_side)
            except UnusablePhoto:
                return None
            if np.array_equal(photo, crop):
                return None
            if cv2.absdiff(warp(photo, transform), crop).mean() <= _SAME_CROP:
                return photo, transform
        return None


def _in_groups(jobs: Sequence[Job]) -> list[set[Job]]:
    """Splits jobs into groups whose scenes, textures and painted photos fit in memory."""
    faces = {index: n // MAX_SCENES for n, index in enumerate(sorted({index for _, index in jobs}))}
    keys = {key: n // MAX_TEXTURES for n, key in enumerate(dict(jobs))}
    parts = defaultdict(list)
    for key, index in jobs:
        parts[faces[index], keys[key]].append((key, index))
    return [
        set(part[start : start + MAX_PHOTOS])
        for _, part in sorted(parts.items())
        for start in range(0, len(part), MAX_PHOTOS)
    ]


def load_judge(
    faces: Faces, seed: int, detector: str | Path | None = None, wanted: bool | None = True
) -> Judge:
    """Returns a judge with the detector and the mean face, which it may have to download.

    If `wanted` is None, only faces with meshes get those, and a failed download is not an error. The judge
    then does without them.
    """
    if wanted or (wanted is None and faces.meshes is not None):
        try:
            return Judge(faces, seed, load_detector(detector), load_mean_face())
        except InputError as error:
            if wanted:
                raise
            note(f"Going on without the judge. {error}")
    return Judge(faces, seed)


def choose_scorer(faces: Faces, seed: int, detector: str | Path | None, wanted: bool | None = None) -> Scorer:
    """Returns the judge if `load_judge` finds all that it needs, and flat paint otherwise."""
    judge = load_judge(faces, seed, detector, wanted)
    return judge if judge.detector else FlatScorer(faces)
