"""Compares each photo of a study with its person's unpainted photos, as the judge's two operators would."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float

from camojax.calibration.models import CalibratedModel, calibrate_on
from camojax.errors import InputError
from camojax.faces.alignment import warp
from camojax.faces.collection import Faces, Pairs
from camojax.faces.detection.candidates import Doubt, FaceFinder
from camojax.faces.parallel import map_in_batches
from camojax.faces.photos import UnusablePhoto
from camojax.faces.preparation import NO_FACE, Preparation, make_preprocessor
from camojax.files.hashing import hash_values
from camojax.metrics.rates import Similarities
from camojax.recognisers.recogniser import Recogniser
from camojax.scoring.operators import NEAR_MISS, alignments_around, determined_threshold
from camojax.study.manifest import UNPAINTED, Shot, group
from camojax.types import CROP, Crops, Indices

STANDARD_TRIES = 2  # the detector's alignment, and the estimate of the bare face's
TOO_CLOSE = 1.12  # like `NEAR_MISS`, but it also allows for the aligner's error
MOST_PROBES, MOST_STRANGERS = 256, 2000  # photos on which the determined operator fits its threshold


class Match(NamedTuple):
    """One face of a photo against the unpainted faces of its person. Faces go by their index."""

    face: int
    anchors: Indices
    cosines: Float[np.ndarray, " anchors"]  # at the determined operator's best alignment
    standard: float  # the standard operator's highest cosine

    @property
    def similarity(self) -> float:
        return float(self.cosines.max())


class PhotoScore(NamedTuple):
    """What one model made of one photo. It has no match if the wearer's face could not be scored."""

    match: Match | None = None
    doubt: Doubt | None = None
    standard: bool = False  # the standard operator recognises it
    determined: bool = False  # the determined operator recognises it, or nearly does
    near_miss: bool = False


@dataclass(frozen=True)
class ModelScores:
    """What one model made of a study."""

    model: CalibratedModel
    photos: dict[str, PhotoScore]  # by name
    raised: dict[str, float]  # the determined operator's threshold for each pattern
    strangers: Similarities  # of unpainted photos of different people


class StudyPhotos:
    """Every face in a study's photos, with its embeddings under each alignment that an operator tries."""

    def __init__(self, shots: Sequence[Shot], preparation: Preparation, models: Sequence[Recogniser]) -> None:
        # Nothing is painted, so no mask is needed.
        preprocessor = make_preprocessor([shot.path for shot in shots], replace(preparation, skin="drawn"))
        self._finder, self._shots = FaceFinder(preprocessor), {shot.name: shot for shot in shots}
        self._rows: dict[str, Indices] = {}  # each photo's faces, with the central one first
        self._doubts: dict[str, Doubt | None] = {}
        self._digests: dict[str, str] = {}  # of each photo's central face, by which copies are known
        self._tries: dict[str, list[Float[np.ndarray, "_tries features"]]] = {m.name: [] for m in models}
        self._unread: dict[str, str] = {}
        names, crops = [], list[np.ndarray]()
        for batch in map_in_batches("Scoring faces", self._cut_faces, self._shots):
            for name, faces in batch.items():
                self._rows[name] = len(crops) + np.arange(len(faces))
                if faces:
                    self._digests[name] = hash_values(faces[0][0])
                names += [name] * len(faces)
                crops += [tries[:STANDARD_TRIES][-1].copy() for tries in faces]
            cut = [tries for faces in batch.values() for tries in faces]
            for model in models if cut else ():
                ends = np.cumsum([len(tries) for tries in cut])
                self._tries[model.name] += np.split(model.embed(np.concatenate(cut)), ends[:-1])
        self.faces = Faces(
            names=tuple(names),
            people=np.unique([self._shots[name].person for name in names], return_inverse=True)[1],
            crops=np.array(crops, np.uint8).reshape(-1, CROP, CROP, 3),
            masks=np.broadcast_to(np.uint8(0), (len(crops), CROP, CROP)),
            meshes=None,
            digests=tuple(map(hash_values, crops)),
            mask_kind="drawn",
            skipped=dict(sorted(self._unread.items())),
        )
        albums: dict[str, dict[str, str]] = defaultdict(dict)
        for shot in shots:
            if shot.pattern == UNPAINTED and shot.name in self._digests:
                albums[shot.person].setdefault(self._digests[shot.name], shot.name)
        self._albums = {person: list(album.values()) for person, album in albums.items()}
        if not any(s.pattern != UNPAINTED and s.name not in self._unread and self._others(s) for s in shots):
            faceless = (shot.name for shot in shots if shot.name not in self._digests)
            why = next((f" ({name}: {self._unread.get(name, NO_FACE)})" for name in faceless), "")
            raise InputError(
                f"No painted photo could be compared with an unpainted one{why}. That is no sign of "
                "protection: add photos in which the face is found, or for crops give --aligned."
            )

    def score(self, recogniser: Recogniser, threshold: float | None, seed: int) -> ModelScores:
        """Scores every photo. Without a threshold, the unpainted photos calibrate the recogniser."""
        tries = self._tries[recogniser.name]
        embeddings = np.array([each[0] for each in tries])
        closest = {name: c for album in self._albums.values() for name, c in self._closest(album, embeddings)}
        # In an unpainted photo, the wearer is the face most like those of the other unpainted photos.
        wearers = {
            person: np.array([self._rows[name][closest[name].sum(axis=1).argmax()] for name in album])
            for person, album in self._albums.items()
        }
        pairs = _unpainted_pairs(self.faces, list(wearers.values()), seed)
        if threshold is None:
            model = calibrate_on(recogniser, self.faces, pairs)
        else:
            given = replace(recogniser, threshold=threshold)
            model = calibrate_on(given, self.faces, pairs.take(slice(0)), False, pairs)
            model = replace(model, source="given")
        recurs = {name: np.asarray((c >= model.threshold).any(axis=1)) for name, c in closest.items()}
        raised, photos = {}, {}
        for pattern, shots in group(self._shots.values(), "pattern").items():
            raised[pattern] = self._raise_threshold(model, shots, wearers, embeddings)
            for shot in shots:
                photos[shot.name] = self._score_photo(shot, model, raised[pattern], embeddings, recurs)
        return ModelScores(model, photos, raised, model.clean_similarities(pairs.take(~pairs.same)))

    def _cut_faces(self, shot: Shot) -> list[Crops]:
        """Cuts each face under every alignment to try. Without paint, the detector's is the true one."""
        painted = shot.pattern != UNPAINTED
        try:
            photo, faces, self._doubts[shot.name] = self._finder.find(shot.path, painted)
        except UnusablePhoto as error:
            self._unread[shot.name], self._doubts[shot.name] = error.reason, Doubt.UNREADABLE
            return []
        border = cv2.BORDER_REPLICATE if photo.shape[:2] == (CROP, CROP) else cv2.BORDER_CONSTANT
        tries = ([face.detected, *(alignments_around(face.bare) if painted else ())] for face in faces)
        return [np.array([warp(photo, transform, CROP, border) for transform in each]) for each in tries]

    def _others(self, shot: Shot) -> list[str]:
        """Lists the unpainted photos of a shot's person, but for the shot, its source and their copies."""
        own = (self._digests.get(shot.name), self._digests.get(shot.source))
        return [name for name in self._albums.get(shot.person, ()) if self._digests[name] not in own]

    def _closest(self, album: Sequence[str], embeddings: np.ndarray) -> list[tuple[str, np.ndarray]]:
        """Gives each photo with the cosines between its faces and the closest face of each other photo."""
        rows = [self._rows[name] for name in album]
        vectors, starts = embeddings[np.concatenate(rows)], np.cumsum([0, *map(len, rows[:-1])])
        tables = np.split(np.maximum.reduceat(vectors @ vectors.T, starts, axis=1), starts[1:])
        return [(name, np.delete(tables[place], place, axis=1)) for place, name in enumerate(album)]

    def _raise_threshold(
        self, model: CalibratedModel, shots: list[Shot], wearers: dict[str, Indices], embeddings: np.ndarray
    ) -> float:
        """Fits the determined operator's threshold on the photos of one pattern."""
        probes = [shot for shot in shots if shot.name in self._digests and shot.person in wearers]
        if shots[0].pattern == UNPAINTED or not (probes := probes[:: len(probes) // MOST_PROBES + 1]):
            return model.threshold
        gallery, people = np.concatenate(list(wearers.values()))[:MOST_STRANGERS], self.faces.people
        bare = np.array([wearers[shot.person][0] for shot in probes])
        rows = [self._tries[model.name][self._rows[shot.name][0]] for shot in probes]
        tries = np.array(rows)
        strangers = people[bare, None] != people[gallery][None]
        return determined_threshold(model.threshold, tries, embeddings[bare], embeddings[gallery], strangers)

    def _score_photo(
        self, shot: Shot, model: CalibratedModel, raised: float, embeddings: np.ndarray, recurs: dict
    ) -> PhotoScore:
        """Scores one photo. `recurs` says which faces of each unpainted photo match a face in another."""
        doubt, painted = self._doubts[shot.name], shot.pattern != UNPAINTED
        if shot.name not in self._digests:
            return PhotoScore(doubt=doubt)
        if not (others := self._others(shot)):
            return PhotoScore(doubt=Doubt.NO_ANCHOR)
        # Any face that may be the wearer's is an anchor: one too many can only raise the rate.
        anchors = np.concatenate([self._rows[name][_may_be_wearer(recurs[name])] for name in others])
        matches = []
        for row in self._rows[shot.name].tolist():
            cosines = self._tries[model.name][row] @ embeddings[anchors].T
            best = cosines[cosines.max(axis=1).argmax()]
            matches.append(Match(row, anchors, best, float(cosines[:STANDARD_TRIES].max())))
        closest = max(matches, key=lambda match: match.similarity)
        standard = any(match.standard >= model.threshold for match in matches)
        if standard or closest.similarity >= raised:
            return PhotoScore(closest, standard=standard, determined=True)
        if painted and 1 - closest.similarity < NEAR_MISS * (1 - model.threshold):
            return PhotoScore(closest, determined=True, near_miss=True)
        doubt = doubt or self._anchor_doubt(shot, recurs)
        if painted and not doubt and 1 - closest.similarity < TOO_CLOSE * (1 - model.threshold):
            return PhotoScore(closest, Doubt.TOO_CLOSE)
        return PhotoScore(doubt=doubt) if doubt else PhotoScore(matches[0])

    def _anchor_doubt(self, shot: Shot, recurs: dict[str, Bool[np.ndarray, " _faces"]]) -> Doubt | None:
        """Says whether the unpainted photos may be to blame for a photo that does not match them."""
        album = self._albums[shot.person]
        agree = any(recurs[name].any() for name in album)
        if shot.pattern == UNPAINTED:
            return Doubt.STRAY if agree else None
        sure = agree if len(album) > 1 else not self._doubts[album[0]]
        return None if sure else Doubt.UNSURE_ANCHOR


def _may_be_wearer(recurs: Bool[np.ndarray, " faces"]) -> Bool[np.ndarray, " faces"]:
    """Picks the central face and those that recur in other photos, or all the faces if none recurs."""
    return recurs | (np.arange(len(recurs)) == 0) | ~recurs.any()


def _unpainted_pairs(faces: Faces, albums: Sequence[Indices], seed: int) -> Pairs:
    """Pairs every two faces of an album, and draws as many pairs of strangers, as in LFW."""
    everybody = np.concatenate(albums)
    same = np.hstack([album[np.array(np.triu_indices(len(album), 1))] for album in albums])
    drawn = np.random.default_rng(seed).choice(everybody, (2, 4 * same.shape[1]))
    one, other = faces.people[drawn]
    strangers = drawn[:, one != other][:, : same.shape[1]]
    # A lone photo is its own pair, so that a stored threshold is still tried on strangers.
    first, second = np.hstack([same if same.size else np.array([everybody] * 2), strangers])
    return Pairs(first, second, faces.people[first] == faces.people[second], np.zeros(len(first), int))
