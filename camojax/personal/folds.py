"""Cross-validation over one person's photos, and over the models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from camojax.calibration.models import CalibratedModel
from camojax.faces.collection import Pairs, Split
from camojax.faces.loading import count_pairs
from camojax.faces.splitting import SHARED_ANCHORS
from camojax.scoring.scorer import Scores
from camojax.types import Indices

FOLDS, FOLDS_WITH_VARIANTS = 4, 2  # each fold searches for every variant


class Fold(NamedTuple):
    """The photos and the model that one search of the cross-validation does not see."""

    held_out: Indices  # photos, which it neither paints nor has as anchors
    left_out: str | None  # a model, if there are several


def album_of(split: Split) -> Indices:
    """Returns the usable photos in order of name, which tends to keep one sitting together."""
    return np.array(sorted(np.unique(split.pairs.matching[:2]), key=split.faces.names.__getitem__))


def is_one_person(split: Split) -> bool:
    """Whether the faces are two or more different photos of one person."""
    return not split.faces.people.any() and len(album_of(split)) > 1


def make_folds(album: Indices, models: Sequence[str], variants: int = 1) -> list[Fold]:
    """Cuts the album into runs of neighbouring photos. The models take turns to be left out."""
    parts = np.array_split(album, min(FOLDS if variants == 1 else FOLDS_WITH_VARIANTS, len(album)))
    return [Fold(part, models[n % len(models)] if models[1:] else None) for n, part in enumerate(parts)]


def every_photo_a_test(
    models: Sequence[CalibratedModel], split: Split
) -> tuple[list[CalibratedModel], Split]:
    """Returns models and a split that compare each photo with the closest of all the others."""
    album = album_of(split)
    pairs = Pairs(album, np.roll(album, 1), np.ones(len(album), bool), np.zeros(len(album), int))
    counts = dict.fromkeys(("search", "choose", "report"), count_pairs(split.faces, pairs))
    description = split.description | counts | {"split_by": "cross-validation"}
    notes = tuple(text for text in split.notes if text != SHARED_ANCHORS)
    split = replace(
        split, pairs=pairs, search=pairs, choose=pairs, report=pairs, description=description, notes=notes
    )
    return [replace(model, album=album) for model in models], split


def choose(scores: Scores, folds: Sequence[Fold]) -> tuple[int, Indices]:
    """Returns the best row of the scores, and for each photo the row that estimates how the best will do.

    The best of several looks too good on the photos that chose it. So each fold is also scored with the
    candidate that the other folds choose, and the worse of the two outcomes is the estimate.
    """
    matched, found = scores.matched, np.asarray(scores.matched.any(axis=0))
    fold_of = np.repeat(np.arange(len(folds)), [len(fold.held_out) for fold in folds])

    def best(photos: np.ndarray) -> int:
        keys = np.nan_to_num(scores.similarities, nan=1).mean(axis=0), matched.sum(axis=0), found
        return int(np.lexsort([key[:, photos].sum(axis=1) for key in keys])[0])

    chosen, nested = best(fold_of >= 0), np.array([best(fold_of != fold) for fold in fold_of])
    worse = found[nested, np.arange(len(nested))].sum() > found[chosen].sum()
    return chosen, nested if worse else np.full_like(nested, chosen)
