"""The judge: paints a photo as a hand would, compresses it, and lets an operator try to match it."""

import copy
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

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
from camojax.metrics.rates import recognised
from camojax.painting.assumptions import ASSUMPTIONS, Assumptions
from camojax.scoring.flat import FlatScorer
from camojax.scoring.operators import alignments_around, determined_threshold
from camojax.scoring.scenes import MARGIN, Paintable, Scene, Texture, make_scene, render_texture
from camojax.scoring.scorer import Operator, Rows, Scorer, Scores
from camojax.types import Crops, Indices

# These bound memory. A scene takes 0.3 to 1 MB, a texture 1 MB, and a painted photo up to 0.4 MB.
MAX_SCENES, MAX_TEXTURES, MAX_PHOTOS = 640, 64, 1024
MAX_DRIFT = 12  # crop pixels: a face that the detector finds further off counts as lost
FEWEST_PROBES, MOST_PROBES = 16, 64  # painted photos on which the determined operator fits a threshold
_SAME_CROP = 1  # mean difference in levels, beyond which a photo no longer gives its prepared crop


class _Edge(NamedTuple):
    """The tries that an operator makes on one painted photo. A try's number is its place among all tries."""

    brush: float | None  # the edge's softness, as a share of its range; None for the photo's own draw
    around: range  # the bare photo's alignment, and those about it
    detected: int  # the detector's alignment, which costs the most and so comes last


_STANDARD = _Edge(None, range(1), 1)
_CRISP, _SOFT = _Edge(0, range(2, 9), 9), _Edge(1, range(10, 17), 17)
_TRIES = _SOFT.detected + 1
_UNTRIED, _LOST = -3, -2  # in place of a cosine, and below any


class _Trial(NamedTuple):
    """One overlay, by its key, on one pair."""

    overlay: str
    first: int
    second: int


_Goals: TypeAlias = dict[CalibratedModel, dict[_Trial, float]]  # the cosine at which to stop trying
_Vectors: TypeAlias = dict[tuple[CalibratedModel, _Trial, int], np.ndarray]  # the embedding of each try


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
        self.scene = functools.lru_cache(MAX_SCENES)(self._make_scene)
        self._mean_face, self._realigns = mean_face, detector is not None
        self._find_mesh = MeshFinder() if faces.meshes is None and mean_face else None
        self._forget()

    def assuming(self, assumptions: Assumptions) -> "Judge":
        """Returns a judge with other ranges, which shares this one's scenes and random numbers."""
        other = copy.copy(self)
        other.assumptions = assumptions
        other._forget()
        return other

    def for_ranking(self) -> "Judge":
        """Returns a judge whose operators do without the detector."""
        other = self.assuming(self.assumptions)
        other._realigns = False
        return other

    def score(
        self, models: Sequence[CalibratedModel], pairs: Pairs, rows: Rows, operator: Operator = "standard"
    ) -> Scores:
        """Scores every row on every pair. A face too far turned to paint counts as recognised."""
        ends = list(zip(pairs.first.tolist(), pairs.second.tolist(), strict=True))
        each = [row if isinstance(row, Sequence) else [row] * len(ends) for row in rows]
        overlays = {overlay.key: overlay for row in each for overlay in row if overlay.is_finite}
        trials = [_Trial(overlay.key, *end) for row in each for overlay, end in zip(row, ends, strict=True)]
        shape, turned = (len(models), len(rows), len(ends)), too_turned(self.faces, pairs.first)
        paintable = np.reshape([trial.overlay in overlays for trial in trials], shape[1:]) & ~turned

        def attempt(edges: Sequence[_Edge], thresholds: np.ndarray, wanted: np.ndarray) -> Scores:
            """Makes the tries that are `wanted`, and reports the first that matches or else the best."""
            goals = {
                model: {trials[place]: limits.flat[place] for place in np.flatnonzero(chosen)}
                for model, limits, chosen in zip(models, thresholds, wanted, strict=True)
            }
            self._try(edges, goals, overlays)
            found = np.reshape([[self._found[m][t] for t in trials] for m in models], (*shape, 2, _TRIES))
            cosines, anchors = np.moveaxis(found[..., edges[0].around.start : edges[-1].detected + 1], 3, 0)
            best = np.minimum(cosines, thresholds[..., None]).argmax(axis=3)[..., None]
            cosine, anchor = (np.take_along_axis(x, best, axis=3)[..., 0] for x in (cosines, anchors))
            return Scores(
                [model.name for model in models],
                self.faces.people[pairs.first],
                np.where(paintable, cosine, np.where(turned, 1, np.nan)),
                thresholds,
                np.where(paintable, anchor.astype(int), pairs.second),
                ((cosines == _LOST).any(axis=3) & (cosine < thresholds)).any(axis=0),
                turned,
            )

        own = np.broadcast_to(np.reshape([model.threshold for model in models], (-1, 1, 1)), shape)
        standard = attempt([_STANDARD], own, np.broadcast_to(paintable, shape))
        if operator == "standard":
            return standard
        raised = np.empty(shape)
        for row, chosen in enumerate(paintable):
            painted = [trials[row * len(ends) + place] for place in np.flatnonzero(chosen)]
            raised[:, row] = self._raise_thresholds(models, painted, overlays)[:, None]
        further = attempt([_CRISP, _SOFT], raised, ~standard.matched)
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
        # The cosine and the anchor of each try.
        self._found: dict[CalibratedModel, dict[_Trial, Float[np.ndarray, "2 tries"]]] = defaultdict(
            lambda: defaultdict(lambda: np.full((2, _TRIES), _UNTRIED, np.float32))
        )
        self._raised: dict[tuple[CalibratedModel, tuple[_Trial, ...]], float] = {}  # by model and probes

    def _raise_thresholds(
        self, models: Sequence[CalibratedModel], trials: Sequence[_Trial], overlays: dict[str, Paintable]
    ) -> Float[np.ndarray, " models"]:
        """Fits the determined operator's thresholds on a quarter of the photos, which get every try."""
        by_digest = {self.faces.digests[trial.first]: trial for trial in trials}
        count = int(np.clip(len(by_digest) // 4, FEWEST_PROBES, MOST_PROBES))
        probes = tuple(by_digest[digest] for digest in sorted(by_digest)[:count])
        new = [model for model in models if len(model.strangers) and (model, probes) not in self._raised]
        vectors: _Vectors = {}
        self._try([_CRISP, _SOFT], {model: dict.fromkeys(probes, np.inf) for model in new}, overlays, vectors)
        first, people, numbers = [trial.first for trial in probes], self.faces.people, _CRISP.around
        for model in new if probes else ():
            tries = [
                [vectors.get((model, t, n), vectors[model, t, numbers[0]]) for n in range(numbers[0], _TRIES)]
                for t in probes
            ]
            gallery, strangers = model.clean(model.strangers), people[first, None] != people[model.strangers]
            self._raised[model, probes] = determined_threshold(
                model.threshold, np.array(tries), model.clean(first), gallery, strangers
            )
        return np.array([self._raised.get((model, probes), model.threshold) for model in models])

    def _try(
        self,
        edges: Sequence[_Edge],
        goals: _Goals,
        overlays: dict[str, Paintable],
        vectors: _Vectors | None = None,
    ) -> None:
        """Makes each trial's tries until one reaches its goal. To fill `vectors`, it repeats old ones."""

        def pending(model: CalibratedModel, trials: Sequence[_Trial], numbers: Sequence[int]) -> list[_Trial]:
            """The trials that need one of these tries."""
            cosines = np.reshape([self._found[model][trial][0] for trial in trials], (-1, _TRIES))
            best = np.maximum.accumulate(cosines[:, edges[0].around.start :], axis=1)
            reached = recognised(best, np.array([goals[model][trial] for trial in trials])[:, None])
            untried = (cosines[:, numbers] == _UNTRIED) | (vectors is not None)
            needed = (untried & ~reached[:, np.subtract(numbers, edges[0].around.start)]).any(axis=1)
            return [trials[place] for place in np.flatnonzero(needed)]

        every = [n for edge in edges for n in (*edge.around, *[edge.detected] * self._realigns)]
        for group in _in_groups({model: pending(model, [*goals[model]], every) for model in goals}):
            used = {trial.overlay for trials in group.values() for trial in trials}
            textures = {key: (render_texture(overlays[key]), overlays[key].opacity) for key in used}
            for edge in edges:
                photos: dict[tuple[str, int], Photo] = {}
                for numbers in [edge.around, *[[edge.detected]] * self._realigns]:
                    todo = {model: pending(model, trials, numbers) for model, trials in group.items()}
                    for crops in self._align(todo, textures, photos, edge, numbers):
                        for model, trials in todo.items():
                            ready = [trial for trial in trials if trial[:2] in crops]
                            for place, number in enumerate(numbers):
                                tried = {t: crops[t[:2]][place] for t in pending(model, ready, [number])}
                                self._compare(model, tried, number, vectors)

    def _align(
        self,
        todo: dict[CalibratedModel, list[_Trial]],
        textures: dict[str, tuple[Texture, float]],
        photos: dict[tuple[str, int], Photo],
        edge: _Edge,
        numbers: Sequence[int],
    ) -> Iterator[dict[tuple[str, int], list[Crop | None]]]:
        """Yields batches of crops, by overlay and face. Threads paint the next while the caller embeds."""

        def crops_of(job: tuple[str, int]) -> tuple[tuple[str, int], list[Crop | None]]:
            key, index = job
            if job not in photos:
                photos[job] = self.photograph(index, *textures[key], edge.brush)
            true = self.scene(index).transform
            if not (self.detector and edge.detected in numbers):
                return job, [warp(photos[job], each) for each in alignments_around(true)[: len(numbers)]]
            found = align_photo(photos[job], self.detector, upright=True)
            return job, [found.crop if found and drift(found.transform, true) <= MAX_DRIFT else None]

        jobs = sorted({trial[:2] for trials in todo.values() for trial in trials})
        for batch in map_in_batches("Judging", crops_of, {str(job): job for job in jobs}) if jobs else ():
            yield dict(batch.values())

    def _compare(
        self, model: CalibratedModel, crops: dict[_Trial, Crop | None], number: int, kept: _Vectors | None
    ) -> None:
        """Embeds the crops of one try, each distinct one once, and records the cosines with their anchors."""
        for trial in crops:
            self._found[model][trial][0, number] = _LOST
        if not (trials := [trial for trial, crop in crops.items() if crop is not None]):
            return
        distinct = {trial[:2]: crops[trial] for trial in trials}
        embedded = dict(zip(distinct, model.recogniser.embed(np.array([*distinct.values()])), strict=True))
        vectors = np.array([embedded[trial[:2]] for trial in trials])
        first, second = np.array([trial[1:] for trial in trials]).T
        pairs = Pairs(first, second, np.ones(len(trials), bool), np.zeros(len(trials), int))
        found = np.transpose([model.match(vectors, pairs), model.anchors(vectors, pairs)])
        for trial, vector, result in zip(trials, vectors, found, strict=True):
            self._found[model][trial][:, number] = result
            if kept is not None:
                kept[model, trial, number] = vector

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
        """The photo and alignment that a crop came from, or None if they cannot be had again."""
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


def _in_groups(todo: dict[CalibratedModel, list[_Trial]]) -> list[dict[CalibratedModel, list[_Trial]]]:
    """Splits trials into groups whose scenes, textures and painted photos fit in memory."""
    jobs = sorted({trial[:2] for trials in todo.values() for trial in trials})
    faces = {index: n // MAX_SCENES for n, index in enumerate(sorted({index for _, index in jobs}))}
    groups: list[dict[CalibratedModel, list[_Trial]]] = []
    group_of, part, keys, count = {}, None, set[str](), 0
    for key, index in sorted(jobs, key=lambda job: faces[job[1]]):
        if faces[index] != part or count == MAX_PHOTOS or len(keys | {key}) > MAX_TEXTURES:
            part, keys, count = faces[index], set(), 0
            groups.append(defaultdict(list))
        keys.add(key)
        group_of[key, index], count = groups[-1], count + 1
    for model, trials in todo.items():
        for trial in trials:
            group_of[trial[:2]][model].append(trial)
    return groups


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
