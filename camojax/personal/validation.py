"""Scores each fold's patterns on the photos that it held out, beside the published patterns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from camojax.evaluation.calibration import CalibratedModel
from camojax.evaluation.judge import Judge
from camojax.evaluation.scoring import Rows, score_flat
from camojax.faces.collection import Pairs
from camojax.faces.detection.masks import too_turned
from camojax.metrics.rates import Rate, estimate_rate, recognised
from camojax.patterns.overlay import Overlay
from camojax.patterns.storage import NamedPattern
from camojax.personal.folds import Fold, choose
from camojax.personal.results import Answer, Recognised
from camojax.personal.variants import embed_variants, linked

ONE_SITTING = 0.7  # of the way from a threshold up to 1: two photos from different days seldom score so high


@dataclass(frozen=True)
class CrossValidation:
    """One person's photos, each painted with patterns from the fold that held it out."""

    models: Sequence[CalibratedModel]
    pairs: Pairs  # one for each photo, in the order of the folds
    judge: Judge | None
    folds: Sequence[Fold]
    found: Sequence[Sequence[NamedPattern]]  # by fold, then variant

    def conclude(
        self, own: Sequence[NamedPattern], fitted: Sequence[NamedPattern], published: Sequence[NamedPattern]
    ) -> tuple[list[NamedPattern], Rows, Answer]:
        """The winners, the overlays that estimate each one's rate, and the answer.

        Args:
            own: The variants that were searched on every photo. The folds' patterns stand in for them.
            fitted: Published patterns that keep to this person's flags. One may replace a lone variant.
            published: Patterns that are only compared.
        """
        photos, everything = self.pairs.first, [*own, *fitted, *published]
        sizes = [len(fold.held_out) for fold in self.folds]
        rows: list[list[Overlay]] = [
            [overlay for named, size in zip(each, sizes, strict=True) for overlay in [named.overlay] * size]
            for each in zip(*self.found, strict=True)
        ] + [[named.overlay] * len(photos) for named in everything[len(own) :]]
        inputs = self.models, self.pairs, rows
        cosines = self.judge.score(*inputs).similarities if self.judge else score_flat(*inputs)
        candidates = 1 if own[1:] else 1 + len(fitted)
        best, picks = choose(cosines[:, :candidates], [model.threshold for model in self.models], self.folds)
        estimate = cosines[:, picks, np.arange(len(photos))]

        names, faces = [model.name for model in self.models], self.models[0].faces
        left_out = np.repeat([names.index(fold.left_out or names[0]) for fold in self.folds], sizes)
        answer = Answer(
            recommended=everything[best].name,
            fitted_from=everything[best].origin["fitted_from"] if best else None,
            estimate=self._count(estimate),
            left_out=self._rate(self._matched(estimate)[left_out, np.arange(len(photos))])
            if names[1:]
            else None,
            known_to_start=[
                model.name
                for model in self.models
                for fold, patterns in zip(self.folds, self.found, strict=True)
                if fold.left_out == model.name
                and (everything[best] if best else patterns[0]).has_seen(model.name, model.recogniser.digest)
            ],
            compared={named.name: self._count(cosines[:, row]) for row, named in enumerate(everything)},
            variants=[named.name for named in own] if own[1:] else [],
            linked=self._linked() if own[1:] else {},
            folds=[
                {"photos": [faces.names[i] for i in f.held_out], "left_out": f.left_out} for f in self.folds
            ],
            turned=int(too_turned(faces, photos).sum()),
            one_sitting=self._is_one_sitting(),
        )
        answer = replace(answer, known_to_start=list(dict.fromkeys(answer.known_to_start)))
        estimating = [rows[pick][place] for place, pick in enumerate(picks)]
        return [everything[best], *own[1:]], [estimating, *rows[1 : len(own)]], answer

    def _matched(self, cosines: Float[np.ndarray, "models photos"]) -> np.ndarray:
        return np.array([recognised(row, m.threshold) for row, m in zip(cosines, self.models, strict=True)])

    def _count(self, cosines: Float[np.ndarray, "models photos"]) -> Recognised:
        matched = self._matched(cosines)
        by_model = {model.name: self._rate(row) for model, row in zip(self.models, matched, strict=True)}
        return Recognised(self._rate(np.asarray(matched.any(axis=0))), by_model)

    def _rate(self, outcomes: np.ndarray) -> Rate:
        return estimate_rate(outcomes, np.zeros(len(outcomes), int))

    def _linked(self) -> dict[str, Rate]:
        album, outcomes = self.pairs.first, []
        for fold, variants in zip(self.folds, self.found, strict=True):
            painted = embed_variants(self.models, self.judge, [named.overlay for named in variants], album)
            outcomes.append(
                [linked(*each, album, fold.held_out) for each in zip(self.models, painted, strict=True)]
            )
        return {m.name: self._rate(row) for m, row in zip(self.models, np.hstack(outcomes), strict=True)}

    def _is_one_sitting(self) -> bool:
        def likeness(model: CalibratedModel) -> float:
            vectors = model.clean(self.pairs.first)
            usual = np.median((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)])
            return float(usual - model.threshold) / max(1 - model.threshold, 1e-6)

        return bool(np.median(list(map(likeness, self.models))) > ONE_SITTING)
