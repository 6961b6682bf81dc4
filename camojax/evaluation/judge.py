"""The judge: paints a photo, compresses it, and gives each recogniser the better of two alignments."""

import copy
import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from jaxtyping import Bool, Float

from camojax.console import note
from camojax.errors import InputError
from camojax.evaluation.calibration import CalibratedModel
from camojax.evaluation.judge_wording import judge_notes
from camojax.evaluation.scenes import MARGIN, Paintable, Scene, Texture, make_scene, render_texture
from camojax.faces.alignment import Crop, Photo, Transform, drift, view, warp
from camojax.faces.collection import Faces, Pairs
from camojax.faces.detection.detectors import align_photo
from camojax.faces.detection.masks import too_turned
from camojax.faces.detection.mesh import MeshFinder, load_mean_face
from camojax.faces.exposure import measure_exposure
from camojax.faces.parallel import map_in_batches
from camojax.faces.photos import UnusablePhoto, read_photo
from camojax.faces.preparation import WORKING_SIDE, load_detector
from camojax.metrics.rates import Rate, estimate_rate, recognised
from camojax.painting.assumptions import ASSUMPTIONS, Assumptions
from camojax.types import Indices

Rows: TypeAlias = Sequence[Paintable | Sequence[Paintable]]  # each is one overlay, or one for each pair

# These bound memory. A scene takes 0.3 to 1 MB, and a texture 1 MB.
MAX_SCENES, MAX_TEXTURES, OVERLAYS_IN_A_JOB = 640, 64, 8
MAX_DRIFT = 12  # crop pixels: a face that the detector finds further off counts as lost
_SAME_CROP = 1  # mean difference in levels, beyond which a photo no longer gives its prepared crop


class Judged(NamedTuple):
    similarities: Float[np.ndarray, "models overlays pairs"]
    lost: Bool[np.ndarray, "overlays pairs"]  # some model needed the detector's alignment, and it had none


@dataclass(frozen=True)
class JudgedRates:
    """How one overlay did under the judge."""

    rates: dict[str, Rate]  # by model
    lost: int  # pairs on which the detector was asked, and lost the face
    turned: int  # pairs whose face is too far turned to paint. They count as recognised
    pairs: int


class _Trial(NamedTuple):
    """One overlay, by its key, on one pair."""

    overlay: str
    first: int
    second: int


class Judge:
    """Scores patterns under `ASSUMPTIONS`. A photo meets the same draw under every pattern.

    Args:
        faces: The faces that pairs refer to.
        seed: Decides the draws.
        detector: A detector's ONNX file, in place of YuNet.
        flat: Lay patterns flat on the aligned crops, and use the true alignment only. It needs no download.
    """

    def __init__(
        self, faces: Faces, seed: int, detector: str | Path | None = None, *, flat: bool = False
    ) -> None:
        self.faces, self.seed, self.assumptions = faces, seed, ASSUMPTIONS
        self._detector = None if flat else load_detector(detector)
        self._realigns = not flat
        self._mean_face = None if flat else load_mean_face()
        self._find_mesh = MeshFinder() if faces.meshes is None and not flat else None
        self._cosines: dict[CalibratedModel, dict[_Trial, float]] = defaultdict(dict)
        self._lost: dict[CalibratedModel, set[_Trial]] = defaultdict(set)
        self._anchors: dict[tuple[CalibratedModel, _Trial, float], int] = {}  # that gave each cosine
        self._padded: set[int] = set()  # faces that had no whole photo
        self.scene = functools.lru_cache(MAX_SCENES)(self._make_scene)

    def assuming(self, assumptions: Assumptions) -> "Judge":
        """A judge with other ranges, which shares this one's scenes and random numbers."""
        other = copy.copy(self)
        other.assumptions, other._cosines, other._lost = assumptions, defaultdict(dict), defaultdict(set)
        return other

    def for_ranking(self) -> "Judge":
        """A faster judge, with the true alignment only. It orders patterns; its rates are a little low."""
        other = self.assuming(self.assumptions)
        other._realigns = False
        return other

    def score(self, models: Sequence[CalibratedModel], pairs: Pairs, overlays: Rows) -> Judged:
        """Each model's cosine on each pair, under each entry of `overlays`.

        A cosine that matches under the true alignment stands, so it may be lower than the detector's would
        be. Any other is the higher of the two. A face too far turned gets 1, and a pattern that is not
        finite gets NaN: both count as recognised.
        """
        ends = list(zip(pairs.first.tolist(), pairs.second.tolist(), strict=True))
        rows = [row if isinstance(row, Sequence) else [row] * len(ends) for row in overlays]
        table = [[_Trial(each.key, *end) for each, end in zip(row, ends, strict=True)] for row in rows]
        finite = {overlay.key: overlay for row in rows for overlay in row if overlay.is_finite}
        turned = too_turned(self.faces, pairs.first)
        wanted = {trial for row in table for trial, aside in zip(row, turned, strict=True) if not aside}
        self._run(models, {trial for trial in wanted if trial.overlay in finite}, finite)
        shape = len(models), len(rows), len(ends)
        cosines = [[self._cosines[m].get(trial, np.nan) for row in table for trial in row] for m in models]
        lost = [any(trial in self._lost[model] for model in models) for row in table for trial in row]
        return Judged(
            np.where(turned, 1, np.reshape(cosines, shape)), np.array(lost, bool).reshape(shape[1:])
        )

    def measure(self, models: Sequence[CalibratedModel], pairs: Pairs, overlays: Rows) -> list[JudgedRates]:
        """Each model's recognition rate, for each entry of `overlays`."""
        (tables, lost), people = self.score(models, pairs, overlays), self.faces.people[pairs.first]
        return [
            JudgedRates(
                rates={
                    model.name: estimate_rate(recognised(table[row], model.threshold), people)
                    for model, table in zip(models, tables, strict=True)
                },
                lost=int(lost[row].sum()),
                turned=int(too_turned(self.faces, pairs.first).sum()),
                pairs=len(people),
            )
            for row in range(len(overlays))
        ]

    def anchors(self, model: CalibratedModel, pairs: Pairs, overlay: Paintable) -> Indices:
        """The photo with which `score` found each of its cosines."""
        trials = [_Trial(overlay.key, *ends) for ends in np.transpose(pairs[:2]).tolist()]
        return np.array(
            [self._anchors.get((model, t, self._cosines[model].get(t, 1)), t.second) for t in trials]
        )

    def notes(self, measured: JudgedRates) -> list[str]:
        """What a reader of these rates must be told."""
        return judge_notes(measured.lost, measured.turned, measured.pairs, bool(self._padded))

    def photograph(self, index: int, coats: Sequence[tuple[Texture, float]]) -> list[Photo]:
        """One face's scene, painted with each texture at its opacity."""
        rng = np.random.default_rng([self.seed, int(self.faces.digests[index][:16], 16)])
        paint = self.scene(index).painter(self.assumptions, rng)
        return [paint(texture, opacity) for texture, opacity in coats]

    def _run(
        self, models: Sequence[CalibratedModel], trials: set[_Trial], overlays: dict[str, Paintable]
    ) -> None:
        """Scores the trials that are new, in groups whose scenes and textures fit in memory."""
        new = sorted(trial for trial in trials if any(trial not in self._cosines[m] for m in models))
        faces = {index: n // MAX_SCENES for n, index in enumerate(sorted({trial.first for trial in new}))}
        keys = {key: n // MAX_TEXTURES for n, key in enumerate(dict.fromkeys(trial.overlay for trial in new))}
        groups = defaultdict(list)
        for trial in new:
            groups[faces[trial.first], keys[trial.overlay]].append(trial)
        for _, group in sorted(groups.items()):
            used = {trial.overlay for trial in group}
            coats = {key: (render_texture(overlays[key]), float(overlays[key].opacity)) for key in used}
            todo = {
                model: [trial for trial in group if trial not in self._cosines[model]] for model in models
            }
            true = self._match(todo, coats, detect=False)
            # Where the true alignment matches, the detector's could not change the outcome.
            missed = {m: [t for t, cosine in true[m].items() if cosine < m.threshold] for m in models}
            detected = self._match(missed, coats, detect=True) if self._realigns else true
            for model in models:
                self._lost[model] |= set(missed[model]) - set(detected[model])
                better = {t: np.maximum(cosine, true[model][t]) for t, cosine in detected[model].items()}
                self._cosines[model] |= true[model] | better

    def _match(
        self, todo: dict[CalibratedModel, list[_Trial]], coats: dict[str, tuple[Texture, float]], detect: bool
    ) -> dict[CalibratedModel, dict[_Trial, float]]:
        """Each model's cosines on its trials under one alignment. Faces that the detector lost are absent."""
        by_face = defaultdict(list)
        for index, key in sorted({(t.first, t.overlay) for trials in todo.values() for t in trials}):
            by_face[index].append(key)
        jobs = {
            f"{index} {start}": (index, keys[start : start + OVERLAYS_IN_A_JOB])
            for index, keys in by_face.items()
            for start in range(0, len(keys), OVERLAYS_IN_A_JOB)
        }

        def crops_of(job: tuple[int, list[str]]) -> dict[tuple[str, int], Crop | None]:
            index, keys = job
            photos = self.photograph(index, [coats[key] for key in keys])
            return {
                (k, index): self._align(index, photo, detect) for k, photo in zip(keys, photos, strict=True)
            }

        cosines: dict[CalibratedModel, dict[_Trial, float]] = {model: {} for model in todo}
        for batch in map_in_batches("Detecting painted faces" if detect else "Judging", crops_of, jobs):
            crops = {key: crop for done in batch.values() for key, crop in done.items() if crop is not None}
            for model, trials in todo.items():
                if ready := [trial for trial in trials if trial[:2] in crops]:
                    rows = {key: row for row, key in enumerate(dict.fromkeys(trial[:2] for trial in ready))}
                    vectors = model.recogniser.embed(np.array([crops[key] for key in rows]))
                    first, second = np.array([trial[1:] for trial in ready]).T
                    pairs = Pairs(first, second, np.ones(len(ready), bool), np.zeros(len(ready), int))
                    vectors = vectors[[rows[trial[:2]] for trial in ready]]
                    matched = model.match(vectors, pairs).tolist(), model.anchors(vectors, pairs).tolist()
                    for trial, cosine, anchor in zip(ready, *matched, strict=True):
                        cosines[model][trial], self._anchors[model, trial, cosine] = cosine, anchor
        return cosines

    def _align(self, index: int, photo: Photo, detect: bool) -> Crop | None:
        true = self.scene(index).transform
        if not (detect and self._detector):
            return warp(photo, true)
        if (found := align_photo(photo, self._detector, upright=True)) is None:
            return None
        return found.crop if drift(found.transform, true) <= MAX_DRIFT else None

    def _make_scene(self, index: int) -> Scene:
        faces, crop = self.faces, self.faces.crops[index]
        if found := self._find_in_photo(index):
            photo, transform = found
        else:
            self._padded.add(index)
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
        """The photo and alignment that a crop came from, or None if they cannot be had again."""
        if not (self.faces.paths and self._detector) or self.faces.transforms is None:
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


def find_judge(faces: Faces, seed: int, detector: str | Path | None, wanted: bool | None) -> Judge | None:
    """A judge if one is `wanted`. By default, only for faces with meshes, which have had their downloads."""
    if wanted is False or (wanted is None and faces.meshes is None):
        return None
    try:
        return Judge(faces, seed, detector)
    except InputError as error:
        if wanted:
            raise
        note(f"Going on without the judge. {error}")
        return None
