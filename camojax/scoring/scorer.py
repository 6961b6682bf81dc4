"""What every scorer takes and returns. There are two: flat paint, and the judge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from camojax.calibration.models import CalibratedModel
from camojax.faces.collection import Faces, Pairs
from camojax.metrics.rates import Rate, estimate_rate, recognised
from camojax.scoring.scenes import Paintable
from camojax.types import Crops, Indices, Json

type Rows = Sequence[Paintable | Sequence[Paintable]]  # each is one overlay, or one for each pair
type Operator = Literal["standard", "determined"]
OPERATORS: tuple[Operator, ...] = ("standard", "determined")


@dataclass(frozen=True)
class Scores:
    """What one operator finds with each model, under each row of overlays, on each pair.

    An operator stops at the first try that matches, so a similarity that matches may not be the highest.
    """

    models: list[str]  # their names
    people: Indices  # the person in each pair
    similarities: Float[np.ndarray, "models rows pairs"]  # NaN under a pattern that is not finite
    thresholds: Float[np.ndarray, "models rows pairs"]  # what each similarity is compared with
    anchors: Int[np.ndarray, "models rows pairs"]  # the unpainted photo that gave each similarity
    lost: Bool[np.ndarray, "rows pairs"]  # some model needed the detector's alignment, and there was none
    turned: Bool[np.ndarray, " pairs"]  # the face is too far turned to paint, so its similarity is 1

    @property
    def matched(self) -> Bool[np.ndarray, "models rows pairs"]:
        """Whether each pair is recognised. A similarity that is not a number counts as a match."""
        return recognised(self.similarities, self.thresholds)

    @staticmethod
    def join(parts: Sequence["Scores"]) -> "Scores":
        """Joins the scores of different models on the same rows and pairs."""
        fields = ("similarities", "thresholds", "anchors")
        joined: Json = {name: np.concatenate([getattr(each, name) for each in parts]) for name in fields}
        models, lost = [m for each in parts for m in each.models], np.any([p.lost for p in parts], axis=0)
        return replace(parts[0], models=models, lost=lost, **joined)

    def rates(self, row: int = 0, chosen: np.ndarray | slice = slice(None)) -> dict[str, Rate]:
        """Returns each model's recognition rate under one row, on all the pairs or the `chosen` ones."""
        outcomes = zip(self.models, self.matched[:, row, chosen], strict=True)
        return {model: estimate_rate(matched, self.people[chosen]) for model, matched in outcomes}


class Scorer(Protocol):
    """Paints the first photo of each pair, and compares it with the unpainted second."""

    faces: Faces
    is_judge: bool

    def score(
        self, models: Sequence[CalibratedModel], pairs: Pairs, rows: Rows, operator: Operator = "standard"
    ) -> Scores:
        """Scores every row on every pair. A scorer remembers its work, so asking again costs little."""

    def crops(self, overlays: Sequence[Paintable], indices: Indices, draw: int = 0) -> Crops:
        """Returns each overlay on every face, in that order. Draw 0 has the paint that `score` sees."""

    def for_ranking(self) -> "Scorer":
        """Returns a scorer that puts patterns in the same order sooner, but whose rates may be a bit low."""
