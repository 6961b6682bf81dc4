"""A full evaluation: all that it paints is planned first, so its cost is known and nothing runs twice."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from camojax.calibration.models import CalibratedModel
from camojax.evaluation.breakdown import GroupRates, break_down, clearly_worse
from camojax.evaluation.controls import ControlRates, Controls, ControlSettings, Spread
from camojax.evaluation.gallery import Gallery, measure_gallery, strangers_among
from camojax.evaluation.groups import Factor
from camojax.evaluation.judge_wording import group_verdict
from camojax.evaluation.operating_points import OperatingPoint, measure_operating_points
from camojax.evaluation.same_paint import Attack, SamePaint, SamePaintPlan
from camojax.evaluation.stages import Correlation
from camojax.evaluation.summary import JudgedRates, Summary, random_paint, summarise
from camojax.evaluation.wording import Gain, distractor_notes
from camojax.faces.collection import Faces, Pairs, Split
from camojax.metrics.rates import Rate, Similarities
from camojax.patterns.overlay import Overlay
from camojax.patterns.storage import NamedPattern
from camojax.scoring.flat import FlatScorer, embed_for_outcomes, embed_painted, on_faces, painted_embeddings
from camojax.scoring.scorer import Rows, Scorer
from camojax.types import Json

JUDGED_OPACITIES = (0.0, 0.3, 0.5, 0.7, 0.9)  # at 0, the camera alone
MAX_EMBEDDINGS = 500_000  # of painted faces, held at once: 1 GiB


@dataclass(frozen=True)
class ModelResults:
    """What an evaluation measures on one model, with the paint laid flat."""

    controls: ControlRates
    neighbours: dict[str, Spread]
    differences: dict[str, dict[str, Rate]]  # each pattern's rate less each earlier one's
    opacities: dict[str, dict[str, Rate]]  # by pattern, then opacity
    operating_points: dict[str, OperatingPoint]
    gallery: Gallery | None
    same_paint: SamePaint


@dataclass(frozen=True, kw_only=True)
class EvaluationResults(Summary):
    """A summary with an evaluation's further measures."""

    evaluation: dict[str, ModelResults]
    groups: list[GroupRates]  # of the first pattern
    forward_passes: dict[str, int]
    adversary: dict[str, dict[str, dict[str, Attack]]] | None = None  # by pattern, model and method
    stages: list[Correlation] = field(default_factory=list)
    settings: Json = field(default_factory=dict)
    seconds: float = 0


class Listing(NamedTuple):
    """Cosines for pairs.csv. The second of each pair is the anchor that gave the cosine."""

    model: CalibratedModel
    paint: str  # "none", "random", "first", "both" or "judged"
    pattern: str  # empty for no paint and random paint
    opacity: float
    pairs: Pairs
    similarities: Similarities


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
        distractors: Faces | None = None,
        scorer: Scorer | None = None,
    ) -> None:
        self.split, self.patterns, self.seed, self.scorer = (
            split,
            patterns,
            seed,
            scorer or FlatScorer(split.faces),
        )
        self.judge = self.scorer if self.scorer.is_judge else None
        self.opacities, self.distractors = sorted(set(opacities)), distractors
        self.pairs = split.report.matching
        self.overlays = {named.name: named.overlay for named in patterns}
        self.controls = Controls(split, patterns, seed, settings)
        self.same_paint = SamePaintPlan(split, self.overlays)
        self.random = random_paint(patterns[0], self.pairs, seed)
        self.rows: Rows = [self.random, *self.overlays.values()]
        self.listings: list[Listing] = []
        at_each_opacity = [overlay for named in patterns for overlay in _at(named, self.opacities)]
        self.painted = on_faces([*self.rows, *at_each_opacity], self.pairs.first)
        self.painted += self.same_paint.painted()
        self.controls_painted = on_faces(self.controls.overlays, self.controls.pairs.first)

    def forward_passes(self) -> dict[str, int]:
        """For each model: `painted` faces, and at most how many `unpainted` ones (fewer once cached)."""
        faces, search, report = self.split.faces, self.split.search, self.split.report
        clean = {faces.digests[index] for index in np.concatenate([*search[:2], *report[:2]])}
        painted = {
            (overlay.key, faces.digests[index]) for overlay, index in self.painted + self.controls_painted
        }
        strangers = strangers_among(self.distractors, faces) if self.distractors else ()
        rows = len(self.patterns[1:]) + len(_at(self.patterns[0], JUDGED_OPACITIES))
        judged = (rows + len(self.controls.spaces)) * len(set(self.pairs.first)) if self.judge else 0
        return {"painted": len(painted) + judged, "unpainted": len(clean) + len(strangers)}

    def run(self, models: Sequence[CalibratedModel], factors: Sequence[Factor] = ()) -> EvaluationResults:
        """Measures everything, on as many models at a time as fit in memory. `factors` form the groups."""
        flat, found, gains = [], {}, list[Gain]()
        at_once = max(1, MAX_EMBEDDINGS // len(self.painted + self.controls_painted))
        for number, model in enumerate(models):
            if number % at_once == 0:
                some = models[number : number + at_once]
                embed_painted(some, self.split.faces, self.painted)
                embed_for_outcomes(some, self.controls.pairs, self.controls.overlays)
                embed_painted(some, self.split.faces, self.controls_painted)
            flat.append(FlatScorer(model.faces).score([model], self.pairs, self.rows).similarities[0])
            found[model.name] = self._measure(model, dict(zip(self.overlays, flat[-1][1:], strict=True)))
            gains += self.controls.gains(model, judged=bool(self.judge))
            model.painted.clear()
        judge, tables = self.judge, np.array(flat)
        gains += self._judged_gains(models, judge) if judge else []
        summary = summarise(
            models, self.split, self.patterns, self.seed, self.scorer, tables, self.random, gains
        )
        if judge and summary.judged:
            summary.judged.opacities.update(self._judge_opacities(models, judge))
            tables = judge.score(models, self.pairs, self.rows[:2]).similarities
        groups = break_down(models, self.pairs, tables[:, 1], factors)
        summary.verdict.extend(group_verdict(clearly_worse(groups)))
        summary.notes.extend(distractor_notes({m: f.gallery.left_out for m, f in found.items() if f.gallery}))
        passes = self.forward_passes()
        return EvaluationResults(**vars(summary), evaluation=found, groups=groups, forward_passes=passes)

    def _judged_gains(self, models: Sequence[CalibratedModel], judge: Scorer) -> Iterator[Gain]:
        """Each pattern against random paint from its own space."""
        random, pairs = {self.controls.space_of[self.patterns[0].name]: self.random}, self.pairs
        for named in self.patterns:
            if (space := self.controls.space_of[named.name]) not in random:
                random[space] = random_paint(named, pairs, self.seed)
            tables = judge.score(models, pairs, [named.overlay, random[space]]).similarities
            for model, (painted, control) in zip(models, tables, strict=True):
                yield Gain(model.name, named.name, "random", model.difference(painted, control, pairs))

    def _judge_opacities(self, models: Sequence[CalibratedModel], judge: Scorer) -> dict[str, JudgedRates]:
        """The first pattern at each opacity. Lists these cosines, and every pattern's at its own."""
        (lead, *others), pairs = self.patterns, self.pairs
        overlays = _at(lead, JUDGED_OPACITIES)
        measured = [JudgedRates.of(judge.score(models, pairs, overlays), n) for n in range(len(overlays))]
        tried = [(lead.name, overlay) for overlay in overlays] + [(p.name, p.overlay) for p in others]
        for model, (name, overlay) in itertools.product(models, tried):
            scores = judge.score([model], pairs, [overlay])
            values = scores.similarities[0, 0]
            anchored = pairs._replace(second=scores.anchors[0, 0])
            self.listings.append(Listing(model, "judged", name, overlay.opacity, anchored, values))
        return {f"{overlay.opacity:g}": row for overlay, row in zip(overlays, measured, strict=True)}

    def _list(self, model: CalibratedModel, paint: str, name: str, row: Sequence[Overlay]) -> Rate:
        """Lists the cosines of one overlay, one for each pair, or none. Returns their rate."""
        pairs = self.pairs if row else self.split.report
        painted = on_faces([row] if row[1:] else row, pairs.first)
        vectors = painted_embeddings(model, model.faces, painted) if row else model.clean(pairs.first)
        values, anchored = model.match(vectors, pairs), pairs._replace(second=model.anchors(vectors, pairs))
        self.listings.append(Listing(model, paint, name, row[0].opacity if row else 0, anchored, values))
        return model.rate(values, pairs)

    def _measure(self, model: CalibratedModel, flat: dict[str, Similarities]) -> ModelResults:
        self._list(model, "none", "", [])
        self._list(model, "random", "", self.random)
        opacities, differences, pairs = {}, dict[str, dict[str, Rate]](), self.pairs
        for named in self.patterns:
            name, overlays = named.name, _at(named, self.opacities)
            opacities[name] = {f"{o.opacity:g}": self._list(model, "first", name, [o]) for o in overlays}
            self._list(self.same_paint.adapt(model, named.overlay), "both", name, [named.overlay])
        for earlier, later in itertools.combinations(flat, 2):
            differences.setdefault(later, {})[earlier] = model.difference(flat[later], flat[earlier], pairs)
        return ModelResults(
            *self.controls.measure(model),
            differences,
            opacities,
            measure_operating_points(model, self.split, flat),
            measure_gallery(model, self.split, self.overlays, self.distractors),
            self.same_paint.measure(model),
        )


def _at(named: NamedPattern, opacities: Sequence[float]) -> list[Overlay]:
    """The pattern at these opacities and its own, thinnest first."""
    return [replace(named.overlay, opacity=level) for level in sorted({named.opacity, *opacities})]
