"""Presets, and the rounds of successive halving that they stand for."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from camojax.patterns.pattern import Pattern
from camojax.patterns.space import MAX_WIDTH, MIN_WIDTH, Space
from camojax.search.losses import Loss, mean_margin
from camojax.search.step import Tick


class Round(NamedTuple):
    restarts: int
    steps: int
    faces: int  # for each restart at each step
    learning_rate: float  # as a share of each number's range; it anneals to 0 within the round


class Pace(NamedTuple):
    """How far the geometry moves at a learning rate of 1, where a colour crosses its whole range."""

    width: float = 1  # as a share of its range
    angle: float = 1
    shape: float = 1
    bands: float = math.inf  # of phase, whose range is one band for each colour


@dataclass(frozen=True)
class Schedule:
    rounds: tuple[Round, ...]
    projection_interval: int  # steps between projections onto the palette
    narrow_starts: bool = True
    patience: int | None = None  # with it, a restart stops early and gives its best iterate, not its last
    focus: float = 0.0
    loss: Loss = mean_margin
    pace: Pace = Pace()  # noqa: RUF009
    widest_start: float = MAX_WIDTH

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
        # optax's own schedule would compile for each length, which takes longer than a short round.
        rates = [
            r.learning_rate * (1 + np.cos(np.pi * np.arange(r.steps) / r.steps)) / 2 for r in self.rounds
        ]
        faces = np.repeat([stage.faces for stage in self.rounds], [stage.steps for stage in self.rounds])
        projects = constrained & (np.arange(1, self.steps + 1) % self.projection_interval == 0)
        counts = (np.array(values, np.int32) for values in (faces.cumsum() - faces, faces))
        return Tick(np.concatenate(rates, dtype=np.float32), *counts, projects)  # type: ignore[call-arg]

    def draw_starts(self, space: Space, rng: np.random.Generator, count: int) -> Pattern:
        drawn = space.sample(rng, count, self.narrow_starts)
        return drawn._replace(width=np.minimum(drawn.width, self.widest_start))

    def reach(self, space: Space) -> Pattern:
        width, angle, shape = np.multiply(self.pace[:3], [MAX_WIDTH - MIN_WIDTH, math.pi, 0.5])
        phase = min(space.colours, self.pace.bands) * space.free_phase
        return Pattern(None, *np.array([width, angle, phase, 255, shape], np.float32))


def _halving(*rounds: tuple[int, int, int, float], pace: Pace, widest_start: float) -> Schedule:
    return Schedule(tuple(Round(*stage) for stage in rounds), 1, pace=pace, widest_start=widest_start)


# Thin bands are a band out of place after a turn of a few degrees. If they move that far in a step, the
# colours are fitted to a blur of places, and a restart's loss says little about where it ends.
_steady = partial(_halving, pace=Pace(0.01, 0.1, 0.3, 0.7), widest_start=MIN_WIDTH)
SCHEDULES = {
    "quick": _steady((64, 4, 1, 0.4), (16, 8, 2, 0.25), (4, 16, 8, 0.15)),
    "thorough": _steady((64, 30, 4, 0.4), (16, 40, 16, 0.2), (4, 60, 64, 0.1)),
    "paper": Schedule((Round(10, 500, 32, 0.03),), 10, narrow_starts=False, patience=100),
}

# A run keeps the presets that it began with, by the format of its run.json.
_first = partial(_halving, pace=Pace(0.3, 0.3, 0.3), widest_start=MAX_WIDTH)
EARLIER_SCHEDULES = {
    1: SCHEDULES
    | {
        "quick": _first((64, 10, 1, 0.25), (16, 12, 2, 0.15), (4, 30, 8, 0.08)),
        "thorough": _first((64, 30, 4, 0.25), (16, 40, 16, 0.1), (4, 60, 64, 0.05)),
    }
}
