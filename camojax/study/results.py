"""The results of a study: its rates by pattern and by the manifest's other columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from camojax.faces.collection import Faces
from camojax.faces.preparation import Preparation
from camojax.metrics.rates import Rate, estimate_rate
from camojax.recognisers.recogniser import Recogniser
from camojax.study.manifest import UNPAINTED, Shot, group
from camojax.study.matching import ModelScores, StudyPhotos

MAX_VALUES = 50  # A column with more values holds remarks or times, not groups.


class PaintErrors(NamedTuple):
    """How a photo's paint differs from its plan, as shares of the planned paint."""

    missing: float
    extra: float


@dataclass(frozen=True)
class Condition:
    """How some photos fared, such as all those of one pattern. The dictionaries are by model.

    A painted photo that could not be scored counts as recognised. One without paint is in no rate. A photo
    that is too close to call counts as recognised by the determined operator.
    """

    photos: int  # that every model could score
    lost: int  # that some model could not
    rates: dict[str, Rate]  # with the standard operator
    determined: dict[str, Rate]
    near_misses: dict[str, int]
    cannot_tell: dict[str, int]


@dataclass(frozen=True)
class Study:
    """What each model made of each photo of a study."""

    shots: Sequence[Shot]
    faces: Faces  # every face that was found, under its photo's name; `skipped` has the unreadable photos
    scores: Sequence[ModelScores]
    seed: int
    simulated: bool = False  # software put the paint on
    against_plan: Mapping[str, PaintErrors] | None = None  # by photo, if the planned pattern was given
    shown_beside_plan: int = 0  # photos, with those whose errors could not be measured

    @property
    def painted(self) -> list[Shot]:
        return [shot for shot in self.shots if shot.pattern != UNPAINTED]

    @property
    def people(self) -> int:
        return len({shot.person for shot in self.painted})

    @property
    def patterns(self) -> list[str]:
        """The patterns that the verdict is about."""
        return list(group(self.painted, "pattern"))

    @cached_property
    def conditions(self) -> dict[str, Condition]:
        """The rates of each pattern, with the unpainted photos first."""
        return self._by_pattern(self.shots)

    @cached_property
    def breakdowns(self) -> dict[str, dict[str, dict[str, Condition]]]:
        """The rates by column, value and pattern."""
        return {
            column: {value: self._by_pattern(shots) for value, shots in group(self.shots, column).items()}
            for column in self.shots[0].labels
            if column != "pattern" and 1 < len(group(self.shots, column)) <= MAX_VALUES
        }

    def _by_pattern(self, shots: Sequence[Shot]) -> dict[str, Condition]:
        ordered = sorted(shots, key=lambda shot: shot.pattern != UNPAINTED)
        return {pattern: self._measure(some) for pattern, some in group(ordered, "pattern").items()}

    def _measure(self, shots: Sequence[Shot]) -> Condition:
        people = np.unique([shot.person for shot in shots], return_inverse=True)[1]
        painted = shots[0].pattern != UNPAINTED and not shots[0].is_control
        lost, rates, determined, near_misses, cannot_tell = np.zeros(len(shots), bool), {}, {}, {}, {}
        for each in self.scores:
            name, scores = each.model.name, [each.photos[shot.name] for shot in shots]
            unscored, doubted = np.transpose([(s.match is None, s.doubt is not None) for s in scores])
            outcomes = np.transpose([(s.standard, s.determined) for s in scores]) | [unscored, doubted]
            if (kept := ~unscored | painted).any():
                rates[name], determined[name] = (estimate_rate(row[kept], people[kept]) for row in outcomes)
            near_misses[name], cannot_tell[name] = sum(s.near_miss for s in scores), int(doubted.sum())
            lost |= unscored
        return Condition(int(np.sum(~lost)), int(lost.sum()), rates, determined, near_misses, cannot_tell)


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
        thresholds: The threshold of each model. One that has none here is calibrated on the unpainted photos.
        preparation: How faces are found.
        seed: The seed from which pairs of strangers are drawn.
    """
    photos = StudyPhotos(shots, preparation, recognisers)
    scores = [photos.score(recogniser, thresholds.get(recogniser.name), seed) for recogniser in recognisers]
    return Study(shots, photos.faces, scores, seed)
