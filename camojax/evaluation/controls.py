"""What a pattern is compared with: random paint, plain paint, and its own near neighbours."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool

from camojax.calibration.models import CalibratedModel, spread_over
from camojax.errors import require_range
from camojax.evaluation.summary import Gain
from camojax.faces.collection import Faces, Pairs, Split
from camojax.metrics.rates import Rate, estimate_difference, estimate_rate
from camojax.patterns.bands import Bands
from camojax.patterns.overlay import Overlay
from camojax.patterns.pattern import Pattern
from camojax.patterns.storage import NamedPattern
from camojax.scoring.flat import FlatScorer
from camojax.types import CROP


@dataclass(frozen=True)
class ControlSettings:
    """How many controls to score, as `evaluate`'s flags give it. The defaults are the paper's."""

    random_patterns: int = 100
    control_people: int = 100
    neighbours: int = 10
    neighbour_colour: float = 4  # levels
    neighbour_width: float = 5  # pixels of the crop
    neighbour_angle: float = 2  # degrees

    def __post_init__(self) -> None:
        require_range("random_patterns", self.random_patterns, 0, 10_000)
        require_range("control_people", self.control_people, 1, 100_000)
        require_range("neighbours", self.neighbours, 0, 1000)
        require_range("neighbour_colour", self.neighbour_colour, 0, 255)
        require_range("neighbour_width", self.neighbour_width, 0, CROP // 2)
        require_range("neighbour_angle", self.neighbour_angle, 0, 180)


@dataclass(frozen=True)
class Spread:
    """The rates of several patterns, on the same people."""

    name: str  # of their kind
    patterns: int
    mean: Rate
    std: float
    min: float
    max: float
    rates: list[float]
    change: float | None = None  # of neighbours: the mean absolute difference from the pattern's own rate


@dataclass(frozen=True)
class ControlRates:
    """Rates on the people of the controls."""

    clean: Rate
    patterns: dict[str, Rate]
    spaces: dict[str, dict[str, Spread]]  # then by the control's name in `Space.CONTROLS`


def draw_neighbours(overlay: Overlay, settings: ControlSettings, seed: int) -> list[Overlay]:
    """Draws copies of a pattern of bands that are a little off. Other spaces have no width or angle."""
    rng, pattern = np.random.default_rng([seed, 1003]), overlay.params
    if not isinstance(pattern, Pattern):
        return []
    reaches = {
        "width": settings.neighbour_width / CROP,
        "angle": math.radians(settings.neighbour_angle),
        "colours": settings.neighbour_colour,
    }

    def nudged(field: str) -> np.ndarray:
        value = getattr(pattern, field)
        return np.asarray(value + reaches[field] * rng.uniform(-1, 1, value.shape), np.float32)

    copies = (
        pattern._replace(**{field: nudged(field) for field in reaches}) for _ in range(settings.neighbours)
    )
    return [replace(overlay, params=Bands().finalise(copy)) for copy in copies]


def draw_controls(overlay: Overlay, count: int, seed: int) -> dict[str, list[Overlay]]:
    """Draws each kind of control from the pattern's space, at its opacity. Equal spaces get equal draws."""
    rng, space = np.random.default_rng([seed, 1002]), overlay.space
    kinds = space.CONTROLS if count else {}
    return {kind: [replace(overlay, params=p) for p in space.controls(kind, rng, count)] for kind in kinds}


def one_pair_each(pairs: Pairs, faces: Faces, most: int) -> Pairs:
    """Returns one same-person pair from each of a fixed sample of people."""
    shuffled = spread_over(pairs.matching, len(pairs.first))
    return shuffled.take(np.sort(np.unique(faces.people[shuffled.first], return_index=True)[1])[:most])


class Controls:
    """The paper's Table 3 and our further controls, on one pair from each of a sample of test people."""

    def __init__(
        self, split: Split, patterns: Sequence[NamedPattern], seed: int, settings: ControlSettings
    ) -> None:
        self.pairs = one_pair_each(split.report, split.faces, settings.control_people)
        self.people = split.faces.people[self.pairs.first]
        self.own = {named.name: named.overlay for named in patterns}
        near = {name: draw_neighbours(overlay, settings, seed) for name, overlay in self.own.items()}
        self.neighbours = {name: overlays for name, overlays in near.items() if overlays}
        self.space_of = _label_spaces(self.own)
        self.spaces = {
            label: draw_controls(overlay, settings.random_patterns, seed)
            for label, overlay in {self.space_of[name]: overlay for name, overlay in self.own.items()}.items()
        }

    @property
    def overlays(self) -> list[Overlay]:
        """The controls and neighbours that `measure` will paint."""
        groups = [*self.neighbours.values(), *(g for kinds in self.spaces.values() for g in kinds.values())]
        return list(itertools.chain(*groups))

    def measure(self, model: CalibratedModel) -> tuple[ControlRates, dict[str, Spread]]:
        """Measures the rates with no paint, each pattern and each control; and those of the neighbours."""
        own = {n: estimate_rate(self._outcomes(model, [o])[0], self.people) for n, o in self.own.items()}
        clean, neighbours = model.rate(model.clean_similarities(self.pairs), self.pairs), {}
        spaces = {
            label: {k: self._spread(model, g[0].space.CONTROLS[k], g) for k, g in kinds.items()}
            for label, kinds in self.spaces.items()
        }
        for name, overlays in self.neighbours.items():
            spread = self._spread(model, "near", overlays)
            change = np.abs(np.subtract(spread.rates, own[name]["rate"])).mean()
            neighbours[name] = replace(spread, change=float(change))
        return ControlRates(clean, own, spaces), neighbours

    def gains(self, model: CalibratedModel, judged: bool) -> Iterator[Gain]:
        """Compares each pattern with each control. Random paint is left to the judge, if there is one."""
        for name, overlay in self.own.items():
            for kind, overlays in self.spaces[self.space_of[name]].items():
                if not (judged and kind == "random"):
                    own, table = self._outcomes(model, [overlay])[0], self._outcomes(model, overlays)
                    repeated, people = (np.tile(values, len(table)) for values in (own, self.people))
                    difference = estimate_difference(repeated, table.ravel(), people)
                    yield Gain(model.name, name, overlay.space.CONTROLS[kind], difference, judged)

    def _outcomes(
        self, model: CalibratedModel, overlays: Sequence[Overlay]
    ) -> Bool[np.ndarray, "overlays pairs"]:
        return FlatScorer(model.faces).score([model], self.pairs, overlays).matched[0]

    def _spread(self, model: CalibratedModel, name: str, overlays: Sequence[Overlay]) -> Spread:
        table = self._outcomes(model, overlays)
        rates, (patterns, people) = table.mean(axis=1).tolist(), np.indices(table.shape).reshape(2, -1)
        mean = estimate_rate(table.ravel(), people, patterns)
        return Spread(name, len(rates), mean, float(np.std(rates)), min(rates), max(rates), rates)


def _label_spaces(overlays: dict[str, Overlay]) -> dict[str, str]:
    """Names each pattern's controls. Patterns of one space, opacity and mask share their controls."""
    labels: dict[object, str] = {}
    keys = {name: (overlay.space, overlay.opacity, overlay.paper_mask) for name, overlay in overlays.items()}
    for key in dict.fromkeys(keys.values()):
        label = key[0].label
        labels[key] = f"{label} ({len(labels) + 1})" if label in labels.values() else label
    return {name: labels[key] for name, key in keys.items()}
