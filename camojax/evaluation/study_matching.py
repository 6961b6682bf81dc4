"""Compares each photo of a study with its person's unpainted photos, one model at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Float

from camojax.console import progress
from camojax.errors import InputError
from camojax.evaluation.alignment_search import AlignmentSearch, Attempt
from camojax.evaluation.calibration import CalibratedModel, calibrate_on
from camojax.evaluation.embeddings import CleanEmbeddings
from camojax.evaluation.manifest import UNPAINTED, Shot
from camojax.faces.alignment import Crop
from camojax.faces.collection import Faces, Pairs
from camojax.faces.detection.candidates import Doubt, FaceFinder
from camojax.faces.parallel import map_in_batches
from camojax.faces.photos import UnusablePhoto
from camojax.faces.preparation import NO_FACE, Preparation, make_preprocessor
from camojax.files.hashing import hash_values
from camojax.metrics.rates import Similarities
from camojax.recognisers.recogniser import Recogniser
from camojax.types import CROP, Indices

NEAR_MISS = 1.15  # a cosine distance up to this many times the threshold's may be the alignment's fault


@dataclass(frozen=True)
class PhotoScore:
    """What one model made of one photo."""

    recognised: bool = False
    doubt: Doubt | None = None  # if there is one, the photo is neither recognised nor protected
    attempt: Attempt | None = None  # its best crop
    anchors: Indices = field(default_factory=lambda: np.arange(0))  # the faces that it was compared with


@dataclass(frozen=True)
class ModelScores:
    """What one model made of a study."""

    model: CalibratedModel
    photos: dict[str, PhotoScore]  # by name, for each that could be read
    strangers: Similarities  # of unpainted photos of different people


class StudyPhotos:
    """A study's photos, with every face that the detector finds in them."""

    def __init__(self, shots: Sequence[Shot], preparation: Preparation) -> None:
        # Nothing is painted, so no mask is needed.
        preprocessor = make_preprocessor([shot.path for shot in shots], replace(preparation, skin="drawn"))
        self._finder, self._shots = FaceFinder(preprocessor), {shot.name: shot for shot in shots}
        self._rows: dict[str, Indices] = {}  # each photo's faces, the central one first
        names: list[str] = []
        crops: list[Crop] = []
        unread = {}
        for batch in map_in_batches("Finding faces", self._crops, self._shots):
            for name, found in batch.items():
                if isinstance(found, str):
                    unread[name] = found
                    continue
                self._rows[name] = len(crops) + np.arange(len(found))
                names += [name] * len(found)
                crops += found
        self.faces = Faces(
            names=tuple(names),
            people=np.unique([self._shots[name].person for name in names], return_inverse=True)[1],
            crops=np.array(crops, np.uint8).reshape(-1, CROP, CROP, 3),
            masks=np.broadcast_to(np.uint8(0), (len(crops), CROP, CROP)),
            meshes=None,
            digests=tuple(map(hash_values, crops)),
            mask_kind="drawn",
            skipped=unread,
        )
        albums: dict[str, dict[str | None, str]] = defaultdict(dict)
        for name, shot in self._shots.items():
            if shot.pattern == UNPAINTED and (digest := self._digest(name)):
                albums[shot.person].setdefault(digest, name)
        self._albums = {person: list(album.values()) for person, album in albums.items()}
        if not any(s.pattern != UNPAINTED and s.name in self._rows and self._others(s) for s in shots):
            faceless = (shot.name for shot in shots if not self._digest(shot.name))
            why = next((f" ({name}: {unread.get(name, NO_FACE)})" for name in faceless), "")
            raise InputError(
                f"No painted photo could be compared with an unpainted one{why}. That is no sign of "
                "protection: add photos in which the face is found, or for crops give --aligned."
            )

    def score(self, recogniser: Recogniser, threshold: float | None, seed: int) -> ModelScores:
        """Scores every photo. Without a threshold, the unpainted photos calibrate the recogniser."""
        cache = CleanEmbeddings(recogniser)
        embeddings = cache(self.faces, np.arange(len(self.faces.names)))
        closest = {person: self._closest(album, embeddings) for person, album in self._albums.items()}
        # In an unpainted photo, the wearer is the face most like those of the other unpainted photos.
        wearers = [
            np.array([self._rows[name][closest[person][name].sum(axis=1).argmax()] for name in album])
            for person, album in self._albums.items()
        ]
        pairs = _unpainted_pairs(self.faces, wearers, seed)
        if threshold is None:
            model = calibrate_on(recogniser, self.faces, pairs)
        else:
            given = replace(recogniser, threshold=threshold)
            model = replace(
                calibrate_on(given, self.faces, pairs.take(slice(0)), False, pairs), source="given"
            )
        confirmed = {
            name: np.asarray((cosines >= model.threshold).any(axis=1))
            for album in closest.values()
            for name, cosines in album.items()
        }
        search, photos = AlignmentSearch(recogniser, model.threshold), {}
        with progress(f"Photos through {model.name}", len(self._rows)) as advance:
            for name in self._rows:
                photos[name] = self._score_photo(self._shots[name], embeddings, confirmed, search)
                advance(1)
        return ModelScores(model, photos, model.clean_similarities(pairs.take(~pairs.same)))

    def _crops(self, shot: Shot) -> list[Crop] | str:
        try:
            return [face.crop for face in self._finder.faces(shot.path)[1]]
        except UnusablePhoto as error:
            return error.reason

    def _digest(self, name: str) -> str | None:
        rows = self._rows.get(name, np.arange(0))
        return self.faces.digests[rows[0]] if len(rows) else None

    def _others(self, shot: Shot) -> list[str]:
        """Its person's unpainted photos, but for itself, its source and their copies."""
        own = (self._digest(shot.name), self._digest(shot.source))
        return [name for name in self._albums.get(shot.person, ()) if self._digest(name) not in own]

    def _closest(
        self, album: Sequence[str], embeddings: np.ndarray
    ) -> dict[str, Float[np.ndarray, "_faces other_photos"]]:
        """For each photo, its faces' cosines with the closest face of each other photo."""
        rows = [self._rows[name] for name in album]
        vectors, starts = embeddings[np.concatenate(rows)], np.cumsum([0, *map(len, rows[:-1])])
        tables = np.split(np.maximum.reduceat(vectors @ vectors.T, starts, axis=1), starts[1:])
        return {name: np.delete(tables[place], place, axis=1) for place, name in enumerate(album)}

    def _score_photo(
        self, shot: Shot, embeddings: np.ndarray, confirmed: dict[str, np.ndarray], search: AlignmentSearch
    ) -> PhotoScore:
        """`confirmed` says which faces of each unpainted photo match a face in another."""
        if not (others := self._others(shot)):
            return PhotoScore(doubt=Doubt.NO_ANCHOR)
        # Any face that may be the wearer's is an anchor: one too many can only raise the rate.
        anchors = np.concatenate([self._rows[name][_may_be_wearer(confirmed[name])] for name in others])
        rows, doubt, searched = self._rows[shot.name], None, False
        attempts = [Attempt(self.faces.crops[row], embeddings[anchors] @ embeddings[row]) for row in rows]
        if not any(attempt.similarity >= search.threshold for attempt in attempts):
            photo, starts, doubt = self._finder.candidates(shot.path)
            if searched := bool(starts):
                attempts.append(search(photo, starts, embeddings[anchors]))
        best = max(attempts, key=lambda attempt: attempt.similarity, default=None)
        if best and not best.similarity < search.threshold:
            return PhotoScore(True, None, best, anchors)
        doubt = doubt or self._anchor_doubt(shot, confirmed)
        near = best and 1 - best.similarity < NEAR_MISS * (1 - search.threshold)
        if near and searched and shot.pattern != UNPAINTED:
            doubt = doubt or Doubt.NEAR_MISS
        return PhotoScore(False, doubt, best, anchors)

    def _anchor_doubt(self, shot: Shot, confirmed: dict[str, np.ndarray]) -> Doubt | None:
        """For a photo that does not match: whether the unpainted photos may be to blame."""
        album = self._albums[shot.person]
        agree = any(confirmed[name].any() for name in album)
        if shot.pattern == UNPAINTED:
            return Doubt.STRAY if agree else None
        if len(album) == 1:
            return Doubt.UNSURE_ANCHOR if self._finder.is_aside(self._shots[album[0]].path) else None
        return None if agree else Doubt.UNSURE_ANCHOR


def _may_be_wearer(confirmed: np.ndarray) -> np.ndarray:
    """The central face and those that recur in other photos; all of them, if none does."""
    return confirmed | (np.arange(len(confirmed)) == 0) | ~confirmed.any()


def _unpainted_pairs(faces: Faces, albums: Sequence[Indices], seed: int) -> Pairs:
    """Every two faces of an album, and as many pairs of strangers, as in LFW."""
    everybody = np.concatenate(albums)
    same = np.hstack([album[np.array(np.triu_indices(len(album), 1))] for album in albums])
    drawn = np.random.default_rng(seed).choice(everybody, (2, 4 * same.shape[1]))
    strangers = drawn[:, faces.people[drawn[0]] != faces.people[drawn[1]]][:, : same.shape[1]]
    # A lone photo is its own pair, so that a stored threshold is still tried on strangers.
    first, second = np.hstack([same if same.size else np.array([everybody] * 2), strangers])
    return Pairs(first, second, faces.people[first] == faces.people[second], np.zeros(len(first), int))
