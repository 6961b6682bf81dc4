"""Made-up people, and a linear recogniser that tells them apart and that paint can fool."""

import secrets
from dataclasses import dataclass, field

import numpy as np

from camojax.devices import Block
from camojax.evaluation.summary import summarise
from camojax.faces.collection import Faces, Pairs, Split
from camojax.files.hashing import hash_values
from camojax.files.writing import write_png
from camojax.patterns.bands import Bands
from camojax.patterns.pattern import make_pattern
from camojax.patterns.storage import NamedPattern
from camojax.recognisers.recogniser import Recogniser
from camojax.reports.wording import with_sentences
from camojax.scoring.flat import FlatScorer

LOUD = NamedPattern(
    "loud", Bands(("chevrons",), 2), make_pattern("chevrons", 0.14, 0.3, 0, [[255] * 3, [0] * 3])
)
GREY = NamedPattern("grey", Bands(("stripes",)), make_pattern("stripes", 0.3, 1, 0, [[128] * 3] * 3))


@dataclass(frozen=True, eq=False)
class Toy(Recogniser):
    """Runs in NumPy, and remembers every face that went through it."""

    shown: list = field(default_factory=list)

    cache_key = property(lambda self: self.digest)

    def embed(self, faces):
        faces = faces.collect() if isinstance(faces, Block) else faces
        self.shown.extend(hash_values(np.asarray(face)) for face in faces)
        vectors = (faces[:, 4::8, 4::8].reshape(len(faces), -1) - np.float32(128)) @ self.weights[0]
        vectors += self.weights[1]
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def toy_recogniser(name="toy", offset=0, seed=0, **fields):
    """A large `offset` brings every cosine near 1, as wrong scaling does. Each starts with an empty cache."""
    weights = np.random.default_rng(seed).normal(size=(14 * 14 * 3, 64)).astype(np.float32)
    return Toy(name, None, (weights, offset), secrets.token_hex(), **fields)


def toy_faces(people, photos=2, seed=0, noise=8):
    rng = np.random.default_rng(seed)
    looks = rng.normal(128, 20, (people, 1, 14, 14, 3)) + rng.normal(0, noise, (people, photos, 14, 14, 3))
    crops = looks.reshape(-1, 14, 14, 3).clip(0, 255).astype(np.uint8).repeat(8, axis=1).repeat(8, axis=2)
    names = tuple(f"p{person}/{photo}.png" for person in range(people) for photo in range(photos))
    masks = np.full(crops.shape[:3], 255, np.uint8)
    return Faces(
        names, np.arange(people).repeat(photos), crops, masks, None, tuple(map(hash_values, crops)), "drawn"
    )


def toy_pairs(faces, people):
    """Each later photo with its person's first, and each first photo with the next person's."""
    anchors = np.searchsorted(faces.people, people)
    painted = np.setdiff1d(np.flatnonzero(np.isin(faces.people, people)), anchors)
    first = np.concatenate([painted, anchors[1:]])
    second = np.concatenate([np.searchsorted(faces.people, faces.people[painted]), anchors[:-1]])
    return Pairs(first, second, faces.people[first] == faces.people[second], faces.people[first] % 10)


def toy_split(people=40, photos=2, protocol="held-out", **options):
    faces = toy_faces(people, photos, **options)
    everybody = np.arange(people)
    groups = [everybody] * 2 if protocol == "paper" or people == 1 else np.array_split(everybody, 2)
    search, report = (toy_pairs(faces, group) for group in groups)
    return Split(faces, toy_pairs(faces, everybody), search, search, report, protocol, {"people": people})


def write_crops(folder, names, crops):
    for name, crop in zip(names, crops, strict=True):
        write_png(folder / name, crop)
    return folder


def worded(models, split, patterns, scorer=None, **options):
    """A summary with its sentences, of flat paint unless another scorer is given."""
    scorer = scorer or FlatScorer(split.faces)
    results = summarise(models, split, patterns, 0, scorer, **options)
    return with_sentences(results, models, split, patterns, scorer)
