"""A full evaluation: all that it paints is planned first, so its cost is known and nothing runs twice."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from camojax.calibration.models import CalibratedModel
from camojax.evaluation.comparison import MeanRate, Scored, means_by_run, paired_difference
from camojax.evaluation.controls import ControlRates, Controls, ControlSettings, Spread
from camojax.evaluation.gallery import Gallery, measure_gallery, strangers_among
from camojax.evaluation.groups import Factor, GroupRates, break_down
from camojax.evaluation.operating_points import OperatingPoint, measure_operating_points
from camojax.evaluation.same_paint import Attack, SamePaint, SamePaintPlan
from camojax.evaluation.stages import Correlation
from camojax.evaluation.summary import Gain, JudgedRates, Summary, random_paint, summarise
from camojax.faces.collection import Faces, Pairs, Split
from camojax.metrics.rates import Rate, Similarities, estimate_difference
from camojax.patterns.overlay import Overlay
from camojax.patterns.storage import NamedPattern
from camojax.scoring.flat import FlatScorer, embed_painted, on_faces
from camojax.scoring.scorer import OPERATORS, Scorer, Scores
from camojax.types import Json

JUDGED_OPACITIES = (0.0, 0.3, 0.5, 0.7, 0.9)  # at 0, the camera alone
MAX_EMBEDDINGS = 500_000  # of painted faces, held at once: 1 GiB


@dataclass(frozen=True)
class ModelResults:
    """What an evaluation measures on one model, with the paint laid flat."""

    controls: ControlRates
    neighbours: dict[str, Spread]
    opacities: dict[str, dict[str, Rate]]  # by pattern, then opacity
    operating_points: dict[str, OperatingPoint]
    gallery: Gallery | None
    same_paint: SamePaint
    # Each pattern's rate less each earlier one's. These are under the judge where it ran.
    differences: dict[str, dict[str, Rate]] = field(default_factory=dict)
    determined_differences: dict[str, dict[str, Rate]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class EvaluationResults(Summary):
    """A summary with an evaluation's further measures."""

    evaluation: dict[str, ModelResults]
    groups: list[GroupRates]  # of the first pattern
    forward_passes: dict[str, int]
    runs: dict[str, dict[str, dict[str, MeanRate]]]  # the means over seeds, by run, stage and model
    adversary: dict[str, dict[str, dict[str, Attack]]] | None = None  # by pattern, model and method
    stages: list[Correlation] = field(default_factory=list)
    settings: Json = field(default_factory=dict)
    seconds: float = 0


class Listing(NamedTuple):
    """Cosines for pairs.csv. The second of each pair is the anchor that gave the cosine."""

    model: str
    paint: str  # "none", "random", "first", "both", "judged" or "determined"
    pattern: str  # empty for no paint and random paint
    opacity: float
    pairs: Pairs
    similarities: Similarities
    thresholds: Similarities


class Evaluation:
    """Measures patterns on the test people, and keeps every cosine in `listings`.

    Args:
        opacities: Those to score each pattern at, besides its own.
        distractors: Other people's faces, to enlarge the gallery.
    """

    def __init__(
        self,
        split: Split,
        patterns: Sequence[NamedPattern],
        opacities: Sequence[float],
        seed: int,
        settings: ControlSettings,
        scorer: Scorer,
        distractors: Faces | None = None,
    ) -> None:
        self.split, self.patterns, self.seed, self.scorer = split, patterns, seed, scorer
        self.opacities, self.distractors = sorted(set(opacities)), distractors
        self.pairs, self.flat = split.report.matching, FlatScorer(split.faces)
        self.overlays = {named.name: named.overlay for named in patterns}
        self.controls = Controls(split, patterns, seed, settings)
        self.same_paint = SamePaintPlan(split, self.overlays)
        self.random = random_paint(patterns[0], self.pairs, seed)
        self.listings: list[Listing] = []
        at_each_opacity = [overlay for named in patterns for overlay in _at(named, self.opacities)]
        self.painted = on_faces([self.random, *at_each_opacity], self.pairs.first) + self.same_paint.painted()
        self.controls_painted = on_faces(self.controls.overlays, self.controls.pairs.first)

    def forward_passes(self) -> dict[str, int]:
        """Counts, for each model, the `painted` faces before any further alignment, and `unpainted` ones."""
        faces, search, report = self.split.faces, self.split.search, self.split.report
        clean = {faces.digests[index] for index in np.concatenate([*search[:2], *report[:2]])}
        painted = {(each.key, faces.digests[index]) for each, index in self.painted + self.controls_painted}
        strangers = strangers_among(self.distractors, faces) if self.distractors else ()
        rows = (
            len(self.patterns[1:]) + len(_at(self.patterns[0], JUDGED_OPACITIES)) + len(self.controls.spaces)
        )
        judged = rows * len(set(self.pairs.first)) * self.scorer.is_judge
        return {"painted": len(painted) + judged, "unpainted": len(clean) + len(strangers)}

    def run(self, models: Sequence[CalibratedModel], factors: Sequence[Factor] = ()) -> EvaluationResults:
        """Measures everything, on as many models at a time as fit in memory. `factors` form the groups."""
        pairs, overlays, judged = self.pairs, [*self.overlays.values()], self.scorer.is_judge
        painted, random, found, gains = [], [], {}, list[Gain]()
        at_once = max(1, MAX_EMBEDDINGS // len(self.painted + self.controls_painted))
        for number, model in enumerate(models):
            if number % at_once == 0:
                some = models[number : number + at_once]
                embed_painted(some, self.split.faces, self.painted)
                embed_painted(some, self.split.faces, self.controls_painted, self.controls.pairs)
            painted.append(self.flat.score([model], pairs, overlays))
            random.append(self.flat.score([model], pairs, [self.random]))
            self._list("random", "", overlays[0], random[-1])
            found[model.name] = self._measure(model, painted[-1])
            gains += self.controls.gains(model, judged)
            model.painted.clear()
        flat = Scores.join(random), Scores.join(painted)
        summary = summarise(models, self.split, self.patterns, self.seed, self.scorer, flat=flat)
        standard, determined = flat[1], None
        if summary.judged:
            standard, determined = (self.scorer.score(models, pairs, overlays, each) for each in OPERATORS)
            summary.judged.opacities.update(self._judge_opacities(models))
            for row, (name, overlay) in enumerate(self.overlays.items()):
                self._list("determined", name, overlay, determined, row)
                if row:
                    self._list("judged", name, overlay, standard, row)
                    gains += self._gains_over_random(models, self.patterns[row])
        summary.gains.extend(gains)
        groups, passes = break_down(standard, determined, factors), self.forward_passes()
        scored = {name: Scored(each, summary.pair_people) for name, each in summary.patterns.items()}
        for name, own in found.items():
            own.differences.update(_differences(scored, "judged" if judged else "flat", name))
            own.determined_differences.update(_differences(scored, "determined", name) if judged else {})
        return EvaluationResults(
            **vars(summary), evaluation=found, groups=groups, forward_passes=passes, runs=means_by_run(scored)
        )

    def _gains_over_random(self, models: Sequence[CalibratedModel], named: NamedPattern) -> Iterator[Gain]:
        """Compares a pattern with random paint from its own space, under the judge."""
        scores = self.scorer.score(
            models, self.pairs, [named.overlay, random_paint(named, self.pairs, self.seed)]
        )
        for model, (painted, random) in zip(scores.models, scores.matched, strict=True):
            yield Gain(model, named.name, "random", estimate_difference(painted, random, scores.people))

    def _judge_opacities(self, models: Sequence[CalibratedModel]) -> dict[str, JudgedRates]:
        """Judges the first pattern at each opacity, and lists the cosines."""
        overlays = _at(self.patterns[0], JUDGED_OPACITIES)
        scores = self.scorer.score(models, self.pairs, overlays)
        for row, overlay in enumerate(overlays):
            self._list("judged", self.patterns[0].name, overlay, scores, row)
        return {f"{overlay.opacity:g}": JudgedRates.of(scores, row) for row, overlay in enumerate(overlays)}

    def _list(self, paint: str, name: str, overlay: Overlay, scores: Scores, row: int = 0) -> None:
        for n, model in enumerate(scores.models):
            found = self.pairs._replace(second=scores.anchors[n, row]), scores.similarities[n, row]
            self.listings.append(
                Listing(model, paint, name, overlay.opacity, *found, scores.thresholds[n, row])
            )

    def _measure(self, model: CalibratedModel, flat: Scores) -> ModelResults:
        every, opacities = self.split.report, dict[str, dict[str, Rate]]()
        anchored = every._replace(second=model.anchors(model.clean(every.first), every))
        clean = model.clean_similarities(every), np.full(len(every.first), model.threshold)
        self.listings.append(Listing(model.name, "none", "", 0, anchored, *clean))
        for named in self.patterns:
            for overlay in _at(named, self.opacities):
                self._list(
                    "first", named.name, overlay, scores := self.flat.score([model], self.pairs, [overlay])
                )
                opacities.setdefault(named.name, {})[f"{overlay.opacity:g}"] = scores.rates()[model.name]
            both = self.flat.score([self.same_paint.adapt(model, named.overlay)], self.pairs, [named.overlay])
            self._list("both", named.name, named.overlay, both)
        return ModelResults(
            *self.controls.measure(model),
            opacities,
            measure_operating_points(
                model, self.split, dict(zip(self.overlays, flat.similarities[0], strict=True))
            ),
            measure_gallery(model, self.split, self.overlays, self.distractors),
            self.same_paint.measure(model),
        )


def _differences(scored: dict[str, Scored], stage: str, model: str) -> dict[str, dict[str, Rate]]:
    found: dict[str, dict[str, Rate]] = {}
    for earlier, later in itertools.combinations(scored, 2):
        difference = paired_difference([scored[later]], [scored[earlier]], stage, [model])
        found.setdefault(later, {})[earlier] = difference
    return found


def _at(named: NamedPattern, opacities: Sequence[float]) -> list[Overlay]:
    """Returns the pattern at these opacities and its own, thinnest first."""
    return [replace(named.overlay, opacity=level) for level in sorted({named.opacity, *opacities})]
