"""Presets, and the rounds of successive halving that they stand for."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from camojax.search import paper
from camojax.types import Indices


class Round(NamedTuple):
    """One round of a search."""

    restarts: int
    steps: int
    faces: int  # for each restart at each step
    learning_rate: float  # in units of the space's `lr_scale`; it anneals to 0 within the round


@dataclass(frozen=True)
class Schedule:
    """How a search spends its steps."""

    rounds: tuple[Round, ...]
    method: str = "halving"  # or "paper": each restart stops early, and gives its best iterate
    patience: int = paper.PATIENCE  # of the paper's method
    models: int | None = None  # of an ensemble, that each step uses. None is all

    @property
    def steps(self) -> int:
        """The steps of a restart that lasts through every round."""
        return sum(stage.steps for stage in self.rounds)

    @property
    def spans(self) -> list[range]:
        """Each round's steps."""
        ends = itertools.accumulate((stage.steps for stage in self.rounds), initial=0)
        return list(itertools.starmap(range, itertools.pairwise(ends)))

    @cached_property
    def samples_before(self) -> Indices:
        """For each step, and for the end, how many faces a restart has been tried on."""
        faces = np.repeat([stage.faces for stage in self.rounds], [stage.steps for stage in self.rounds])
        return np.concatenate([[0], faces.cumsum()])

    @property
    def evaluations(self) -> int:
        """The gradient evaluations for one population and one model, if nothing stops early."""
        return sum(stage.restarts * stage.steps * stage.faces for stage in self.rounds)

    def models_at(self, step: int, count: int) -> list[int]:
        """Returns the places of the models that a step uses. An ensemble's models take turns."""
        used = min(self.models or count, count)
        return sorted((step * used + place) % count for place in range(used))

    def scaled(
        self,
        restarts: int | None = None,
        steps: int | None = None,
        batch: int | None = None,
        learning_rate: float | None = None,
    ) -> "Schedule":
        """Keeps the rounds' proportions. `steps` is their sum, `batch` the last's, the others the first's."""
        first, last, steps = self.rounds[0], self.rounds[-1], steps or self.steps
        kept = self.rounds[:steps]
        # Each round keeps a step, and the rest are shared out as before.
        shares = np.cumsum([0] + [stage.steps - 1 for stage in kept])
        lengths = 1 + np.diff(np.round(shares * (steps - len(kept)) / max(int(shares[-1]), 1)))
        rounds = (
            Round(
                math.ceil(stage.restarts * (restarts or first.restarts) / first.restarts),
                int(length),
                math.ceil(stage.faces * (batch or last.faces) / last.faces),
                stage.learning_rate * ((learning_rate or first.learning_rate) / first.learning_rate),
            )
            for stage, length in zip(kept, lengths, strict=True)
        )
        return replace(self, rounds=tuple(rounds))

    def filling(self, samples: int, most_faces: int) -> "Schedule":
        """Raises each step to about this many samples, with more faces first and then more restarts."""

        def filled(stage: Round) -> Round:
            faces = max(stage.faces, min(samples // stage.restarts, most_faces))
            return stage._replace(restarts=max(stage.restarts, samples // faces), faces=faces)

        return replace(self, rounds=tuple(map(filled, self.rounds)))

    def within(self, faces: int) -> "Schedule":
        """Returns the schedule for so few faces that a step would otherwise use one twice."""
        return replace(
            self, rounds=tuple(stage._replace(faces=min(stage.faces, faces)) for stage in self.rounds)
        )


SCHEDULES = {
    "quick": Schedule((Round(64, 4, 1, 0.4), Round(16, 8, 2, 0.25), Round(4, 16, 8, 0.15)), models=2),
    "thorough": Schedule((Round(64, 30, 4, 0.4), Round(16, 40, 16, 0.2), Round(4, 60, 64, 0.1))),
    "paper": Schedule((Round(10, paper.STEPS, 32, paper.LEARNING_RATE),), "paper"),
}
# Free shapes have hundreds of numbers, so steps pay more than restarts do. Shapes are cleaned between rounds.
SHAPE_SCHEDULES = {
    "quick": Schedule((Round(4, 12, 4, 0.3), Round(1, 420, 8, 0.3), Round(1, 100, 8, 0.09)), models=1),
    "thorough": Schedule(
        (Round(32, 24, 4, 0.3), Round(6, 240, 8, 0.3), Round(2, 500, 16, 0.2), Round(2, 160, 16, 0.07)),
        models=1,
    ),
    # One step picks among the published patterns.
    "personal": Schedule((Round(6, 1, 8, 0.02), Round(1, 150, 8, 0.3), Round(1, 42, 8, 0.1)), models=1),
}
STROKE_SCHEDULES = {
    "quick": Schedule((Round(8, 12, 4, 0.1), Round(1, 360, 4, 0.1)), models=1),
    "thorough": Schedule((Round(32, 40, 4, 0.1), Round(6, 240, 8, 0.1), Round(2, 500, 16, 0.06)), models=1),
    "personal": Schedule((Round(6, 1, 8, 0.01), Round(1, 192, 8, 0.08)), models=1),
}
