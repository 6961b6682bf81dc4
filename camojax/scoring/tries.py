"""The record of an operator's tries at matching painted photos, from which the judge makes only new ones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from camojax.calibration.models import CalibratedModel
from camojax.devices import BLOCK
from camojax.faces.alignment import Crop
from camojax.faces.collection import Pairs
from camojax.scoring.precision import embed_for_outcomes


class Trial(NamedTuple):
    """One overlay, by its key, on one pair."""

    overlay: str
    first: int
    second: int


type Job = tuple[str, int]  # an overlay's key, and the face that it is painted on
type Aligned = dict[Job, list[Crop | None]]  # a crop for each try; None where the face was lost

# Tries are numbered in the order in which they are made. Each range is of one painted photo: the bare
# photo's alignment, any about it, and last the detector's, which costs the most.
STANDARD, CRISP, SOFT = range(2), range(2, 10), range(10, 18)
UNTRIED, LOST = -3, -2  # in place of a cosine, and below any


def new_record() -> dict[Trial, Float[np.ndarray, "3 tries"]]:
    """Returns one model's empty record: for each try, a cosine, its anchor and a bound on its error."""
    return defaultdict(lambda: np.full((3, SOFT.stop), UNTRIED, np.float32))


class Attempt:
    """One model's tries, of those in `numbers`, until each trial reaches its goal.

    Args:
        record: What the model has found before, which this adds to.
        goals: For each trial, the cosine at which to stop.
        keep: Whether to make every try anew in float32, and keep its embedding in `vectors`.
    """

    def __init__(
        self,
        model: CalibratedModel,
        record: dict[Trial, np.ndarray],
        goals: Mapping[Trial, float],
        numbers: range,
        keep: bool = False,
    ) -> None:
        self.model, self.record, self.goals, self.numbers, self.keep = model, record, goals, numbers, keep
        self.vectors: dict[Trial, list[np.ndarray]] = defaultdict(list)

    def pending(self, trials: Sequence[Trial], numbers: Sequence[int]) -> list[tuple[Trial, int]]:
        """Returns those of the numbered tries that are still needed."""
        cosines, _, errors = np.reshape([self.record[t] for t in trials], (-1, 3, SOFT.stop)).swapaxes(0, 1)
        goals = np.array([self.goals[trial] for trial in trials])[:, None]
        # A cosine from bfloat16 that was far from an earlier goal may be too close to this one.
        known = (cosines != UNTRIED) & (abs(cosines - goals) >= errors) & (not self.keep)
        matches = known & (cosines >= goals) & (np.arange(SOFT.stop) >= self.numbers.start)[None]
        needed = ~known & (matches.cumsum(axis=1) == 0)
        return [(trials[row], numbers[column]) for row, column in np.argwhere(needed[:, numbers]).tolist()]

    def make(self, trials: Sequence[Trial], crops: Aligned, numbers: range) -> None:
        """Makes one try at a time, or several where one has too few crops to keep the devices busy."""
        ready = [trial for trial in trials if trial[:2] in crops]
        for some in np.array_split(numbers, min(len(numbers), 1 + len(ready) * len(numbers) // BLOCK)):
            found = {}
            for trial, number in self.pending(ready, some.tolist()):
                self.record[trial][:, number] = LOST, trial.second, 0
                if (crop := crops[trial[:2]][number - numbers.start]) is not None:
                    found[trial, number] = crop
            if found:
                self._compare(found)

    def _compare(self, crops: dict[tuple[Trial, int], Crop]) -> None:
        """Embeds each distinct crop once, and records its cosine with each of its anchors."""
        model, distinct = self.model, {(trial[:2], number): crop for (trial, number), crop in crops.items()}
        row_of = {key: row for row, key in enumerate(distinct)}
        rows, first, second = np.array([(row_of[trial[:2], number], *trial[1:]) for trial, number in crops]).T
        pairs = Pairs(first, second, np.ones(len(rows), bool), np.zeros(len(rows), int))
        goals = np.array([self.goals[trial] for trial, _ in crops])
        planned = 0 if self.keep else len(self.goals) * len(self.numbers)
        vectors, errors = embed_for_outcomes(
            model, np.array([*distinct.values()]), rows, pairs, goals, planned
        )
        found = np.transpose([model.match(vectors, pairs), model.anchors(vectors, pairs), errors])
        for (trial, number), vector, result in zip(crops, vectors, found, strict=True):
            self.record[trial][:, number] = result
            if self.keep:
                self.vectors[trial].append(vector)
