"""Measures how much of a pattern's effect is left when it is out of place, in other colours or thinner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Float

from camojax.calibration.models import CalibratedModel, spread_over
from camojax.faces.alignment import TEMPLATE
from camojax.faces.collection import Pairs
from camojax.metrics.rates import Rate
from camojax.patterns.overlay import Overlay
from camojax.scoring.judge import Judge
from camojax.scoring.scenes import Paintable
from camojax.types import CROP

# In millimetres, degrees, per cent of the size, and per cent of white or black mixed in.
ERRORS = {"shift": (2, 4, 8), "turn": (3, 6, 12), "scale": (5, 10, 20), "colour": (10, 20, 40)}
OPACITIES = (0.2, 0.4, 0.6, 0.8)
ENOUGH = 0.9  # of the effect, for an error to count as tolerated
LEAST_EFFECT = 0.02  # a smaller fall in the cosine has no share worth stating
_NOSE = (TEMPLATE[2] + 0.5) / CROP - 0.5  # where one starts to paint, so turns and scales are about it


@dataclass(frozen=True)
class Misapplied:
    """An overlay that is painted with one error."""

    exact: Paintable
    shift: tuple[float, float] = (0.0, 0.0)  # crop widths
    turn: float = 0.0  # degrees
    scale: float = 1.0
    tint: float = 0.0  # the share of white that is mixed in, or of black if it is negative
    paper_mask: bool = False

    @property
    def opacity(self) -> float:
        return self.exact.opacity

    @property
    def key(self) -> str:
        return f"{self.exact.key} {self.shift} {self.turn} {self.scale} {self.tint}"

    @property
    def is_finite(self) -> bool:
        return self.exact.is_finite

    def render(
        self, u: Float[np.ndarray, "*points"], v: Float[np.ndarray, "*points"], edge: float
    ) -> Float[np.ndarray, "*points 4"]:
        """Returns the colour and cover at each point, with the error."""
        back = cv2.getRotationMatrix2D(_NOSE.tolist(), self.turn, 1 / self.scale).tolist()
        u, v = (row[0] * (u - self.shift[0]) + row[1] * (v - self.shift[1]) + row[2] for row in back)
        rgba = np.array(self.exact.render(u, v, edge))
        rgba[..., :3] += (255 * (self.tint > 0) - rgba[..., :3]) * abs(self.tint)
        return rgba


@dataclass(frozen=True)
class ErrorEffect:
    """The share of the effect that is left under errors of up to one size."""

    size: int
    kept: float | None  # None where the pattern has next to no effect


@dataclass(frozen=True)
class OpacityEffect:
    """The share of the effect that is left at one opacity, and each operator's rates there."""

    opacity: float
    kept: float | None
    rates: dict[str, Rate]
    determined: dict[str, Rate]


@dataclass(frozen=True)
class Tolerance:
    """How exactly a pattern must be painted. Rates and effects are by model. Fields are JSON keys."""

    clean: dict[str, Rate]
    painted: dict[str, Rate]
    effect: dict[str, float]
    errors: dict[str, list[ErrorEffect]]  # by the kinds in `ERRORS`
    tolerated: dict[str, int] | None  # the largest size of each kind that keeps `ENOUGH`
    opacities: list[OpacityEffect]
    forward_passes: int


def misapply(exact: Paintable, kind: str, size: int, pixel_mm: float) -> list[Misapplied]:
    """Returns each way of making an error of one kind and size, where a crop pixel is `pixel_mm` wide."""
    ways = []
    for signed in (size, -size):
        step = signed / pixel_mm / CROP
        ways += {
            "shift": [Misapplied(exact, shift=(step, 0.0)), Misapplied(exact, shift=(0.0, step))],
            "turn": [Misapplied(exact, turn=float(signed))],
            "scale": [Misapplied(exact, scale=1 + signed / 100)],
            "colour": [Misapplied(exact, tint=signed / 100)],
        }[kind]
    return ways


def measure_tolerance(
    judge: Judge,
    models: Sequence[CalibratedModel],
    pairs: Pairs,
    most_pairs: int,
    overlay: Overlay,
    pixel_mm: float,
) -> Tolerance:
    """Judges a pattern under each of `ERRORS`, on top of the judge's usual ones, and at each of `OPACITIES`.

    The effect is the fall in the mean cosine from the unpainted photo's. `kept` is the share of it, from 0
    to 1, that is left on the worst model, and for an error in the worst direction at any size up to its own.
    """
    pairs = spread_over(pairs.matching, most_pairs)
    levels = {level: replace(overlay, opacity=level) for level in sorted({0.0, *OPACITIES, overlay.opacity})}
    misapplied = {
        (kind, size): misapply(overlay, kind, size, pixel_mm) for kind in ERRORS for size in ERRORS[kind]
    }
    tried: list[Paintable] = [*levels.values(), *(way for ways in misapplied.values() for way in ways)]
    scores = judge.score(models, pairs, tried)
    means = scores.similarities.mean(axis=2).T
    falls = {attempt.key: means[0] - mean for attempt, mean in zip(tried, means, strict=True)}
    effect = falls[overlay.key]
    moved = effect >= LEAST_EFFECT

    def kept(attempts: Sequence[Paintable]) -> float | None:
        shares = [falls[attempt.key][moved] / effect[moved] for attempt in attempts]
        return float(np.clip(np.min(shares), 0, 1)) if moved.any() else None

    # A shift by a whole period does no harm, but a smaller one would. So each size includes smaller ones.
    errors = {
        kind: [
            ErrorEffect(n, kept([way for less in sizes if less <= n for way in misapplied[kind, less]]))
            for n in sizes
        ]
        for kind, sizes in ERRORS.items()
    }
    tolerated = {
        kind: max((error.size for error in each if (error.kept or 0) >= ENOUGH), default=0)
        for kind, each in errors.items()
    }
    rates = {level: scores.rates(row) for row, level in enumerate(levels)}
    _, *painted = levels.values()
    determined = judge.score(models, pairs, painted, "determined")
    return Tolerance(
        clean=rates[0],
        painted=rates[overlay.opacity],
        effect={model.name: float(fall) for model, fall in zip(models, effect, strict=True)},
        errors=errors,
        tolerated=tolerated if moved.any() else None,
        opacities=[
            OpacityEffect(c.opacity, kept([c]), rates[c.opacity], determined.rates(n))
            for n, c in enumerate(painted)
        ],
        forward_passes=len(tried) * len(pairs.first),
    )
