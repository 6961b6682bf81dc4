"""Presets, and the rounds of successive halving that they stand for."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import optax

from camojax.patterns.pattern import Pattern
from camojax.patterns.space import MAX_WIDTH, MIN_WIDTH, Space
from camojax.search.step import Tick


class Round(NamedTuple):
    restarts: int
    steps: int
    faces: int  # for each restart at each step
    learning_rate: float  # as a share of each number's range; it anneals to 0 within the round


@dataclass(frozen=True)
class Schedule:
    rounds: tuple[Round, ...]
    projection_interval: int  # steps between projections onto the palette
    narrow_starts: bool = True
    patience: int | None = None  # with it, a restart stops early and gives its best iterate, not its last
    focus: float = 0.0
    shape_rate: float = 1.0  # how fast width and angle move, beside phase and colours

    @property
    def steps(self) -> int:
        return sum(stage.steps for stage in self.rounds)

    @property
    def faces_shown(self) -> int:
        return sum(stage.steps * stage.faces for stage in self.rounds)

    @property
    def evaluations(self) -> int:
        """For one population and one model, if nothing stops early."""
        return sum(stage.restarts * stage.steps * stage.faces for stage in self.rounds)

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
        lengths = 1 + np.diff(np.round(shares * (steps - len(kept)) / max(shares[-1], 1)))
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

    def within(self, faces: int) -> "Schedule":
        """No step shows a face twice."""
        return replace(
            self, rounds=tuple(stage._replace(faces=min(stage.faces, faces)) for stage in self.rounds)
        )

    def ticks(self, constrained: bool) -> Tick:
        """Every step of every round. All restarts see the same faces, so their losses can be compared."""
        rates = [
            optax.cosine_decay_schedule(r.learning_rate, r.steps)(np.arange(r.steps)) for r in self.rounds
        ]
        faces = np.repeat([stage.faces for stage in self.rounds], [stage.steps for stage in self.rounds])
        projects = constrained & (np.arange(1, self.steps + 1) % self.projection_interval == 0)
        counts = (np.array(values, np.int32) for values in (faces.cumsum() - faces, faces))
        return Tick(np.concatenate(rates, dtype=np.float32), *counts, projects)  # type: ignore[call-arg]

    def reach(self, space: Space) -> Pattern:
        width, angle, shape = self.shape_rate * np.array([MAX_WIDTH - MIN_WIDTH, math.pi, 0.5])
        return Pattern(
            None, *np.array([width, angle, space.colours * space.free_phase, 255, shape], np.float32)
        )


SCHEDULES = {
    "quick": Schedule(
        (Round(64, 10, 1, 0.25), Round(16, 12, 2, 0.15), Round(4, 30, 8, 0.08)), 1, shape_rate=0.3
    ),
    "thorough": Schedule(
        (Round(64, 30, 4, 0.25), Round(16, 40, 16, 0.1), Round(4, 60, 64, 0.05)), 1, shape_rate=0.3
    ),
    "paper": Schedule((Round(10, 500, 32, 0.03),), 10, narrow_starts=False, patience=100),
}
