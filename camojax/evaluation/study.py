"""A study of faces that were really painted: its rates by pattern and by the manifest's other columns."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from camojax.errors import InputError
from camojax.evaluation.manifest import UNPAINTED, Shot
from camojax.evaluation.study_matching import ModelScores, StudyPhotos
from camojax.faces.collection import Faces
from camojax.faces.detection.candidates import Doubt
from camojax.faces.preparation import Preparation
from camojax.metrics.rates import Rate, estimate_rate
from camojax.recognisers.recogniser import Recogniser

MAX_COMPARISONS = 1_000_000
MAX_VALUES = 50  # a column with more holds remarks or times, not groups


@dataclass(frozen=True)
class Condition:
    """How some photos fared, such as all those of one pattern."""

    photos: int  # that every model either recognised or did not
    lost: int  # of which some model cannot tell
    rates: dict[str, Rate]  # by model, over the photos of which it can tell; absent if there are none
    cannot_tell: dict[str, int]  # by model


@dataclass(frozen=True)
class Study:
    """A study's results."""

    shots: Sequence[Shot]
    faces: Faces  # every face that was found, under its photo's name; `skipped` has the unreadable photos
    scores: Sequence[ModelScores]
    seed: int

    def conditions(self, shots: Sequence[Shot] | None = None) -> dict[str, Condition]:
        """The rates of all the photos, or of these, by pattern. The unpainted ones come first."""
        ordered = sorted(self.shots if shots is None else shots, key=lambda shot: shot.pattern != UNPAINTED)
        return {pattern: self._measure(some) for pattern, some in group(ordered, "pattern").items()}

    def columns(self) -> dict[str, dict[str, list[Shot]]]:
        """The photos by each value of each of their labels, but for the pattern."""
        return {column: group(self.shots, column) for column in self.shots[0].labels if column != "pattern"}

    def breakdowns(self) -> dict[str, dict[str, dict[str, Condition]]]:
        """The rates by column, value and pattern."""
        return {
            column: {value: self.conditions(shots) for value, shots in values.items()}
            for column, values in self.columns().items()
            if 1 < len(values) <= MAX_VALUES
        }

    def compared(self, shots: Sequence[Shot]) -> list[Shot]:
        """Those that could be read, and that have an unpainted photo to be compared with."""
        scores = self.scores[0].photos
        return [s for s in shots if s.name in scores and scores[s.name].doubt is not Doubt.NO_ANCHOR]

    def _measure(self, shots: Sequence[Shot]) -> Condition:
        shots, rates = self.compared(shots), {}
        people = np.unique([shot.person for shot in shots], return_inverse=True)[1]
        sure = {
            each.model.name: np.array([not each.photos[shot.name].doubt for shot in shots], bool)
            for each in self.scores
        }
        for each in self.scores:
            if (kept := sure[each.model.name]).any():
                outcomes = np.array([each.photos[shot.name].recognised for shot in shots])
                rates[each.model.name] = estimate_rate(outcomes[kept], people[kept])
        scored = int(np.all(list(sure.values()), axis=0).sum())
        cannot_tell = {name: int(np.sum(~kept)) for name, kept in sure.items()}
        return Condition(scored, len(shots) - scored, rates, cannot_tell)


def run_study(
    shots: Sequence[Shot],
    recognisers: Sequence[Recogniser],
    thresholds: Mapping[str, float],
    preparation: Preparation,
    seed: int,
) -> Study:
    """Scores each photo against the closest unpainted photo of its person.

    Args:
        shots: The photos, with whom and which paint they show.
        recognisers: The models, each of which is scored on its own.
        thresholds: By model. Those that have none here are calibrated on the unpainted photos.
        preparation: How faces are found.
        seed: Draws the pairs of strangers.
    """
    photos = StudyPhotos(shots, preparation)
    scores = [photos.score(recogniser, thresholds.get(recogniser.name), seed) for recogniser in recognisers]
    return Study(shots, photos.faces, scores, seed)


def require_study_size(shots: Sequence[Shot]) -> None:
    """Refuses a study that would take too long."""
    photos = Counter(shot.person for shot in shots)
    comparisons = sum(photos[shot.person] for shot in shots if shot.pattern == UNPAINTED)
    if comparisons > MAX_COMPARISONS:
        raise InputError(
            f"This study would make {comparisons:,} comparisons, and the limit is {MAX_COMPARISONS:,}: "
            "give fewer unpainted photos of each person."
        )


def group(shots: Sequence[Shot], column: str) -> dict[str, list[Shot]]:
    """The photos by their label in a column."""
    groups = defaultdict(list)
    for shot in shots:
        groups[shot.labels[column]].append(shot)
    return dict(groups)
