"""Scores each fold's patterns on the photos that it held out, beside the delivered and published patterns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float

from camojax.calibration.models import CalibratedModel
from camojax.faces.collection import Pairs
from camojax.faces.detection.masks import too_turned
from camojax.metrics.rates import Rate, estimate_rate, recognised
from camojax.patterns.overlay import Overlay
from camojax.patterns.storage import NamedPattern
from camojax.personal.folds import Fold, choose
from camojax.personal.results import Answer, Recognised
from camojax.personal.tasks import embed_variants
from camojax.scoring.operators import NEAR_MISS
from camojax.scoring.scorer import Operator, Rows, Scorer, Scores
from camojax.types import Indices, Numbers

# The share of the way from a threshold up to 1. Among 100 people in LFW, no album's median pair passed 0.73.
ONE_SITTING = 0.85

Row = list[Overlay]  # one for each photo


@dataclass(frozen=True)
class CrossValidation:
    """One person's photos, each painted with patterns from the fold that held it out."""

    models: Sequence[CalibratedModel]
    pairs: Pairs  # one for each photo, in the order of the folds
    scorer: Scorer
    folds: Sequence[Fold]
    found: Sequence[Sequence[NamedPattern]]  # by fold, then variant

    def conclude(
        self, own: Sequence[NamedPattern], fitted: dict[str, NamedPattern], ladder: Sequence[NamedPattern]
    ) -> tuple[list[NamedPattern], Rows, Answer]:
        """Returns the winners, the overlays that give each one's count, and the answer.

        Args:
            own: The variants that were searched on every photo.
            fitted: Published patterns in this person's paints, by name. One may replace a lone variant.
            ladder: Published patterns that are only compared.
        """
        photos, faces = self.pairs.first, self.models[0].faces
        of_photo = [n for n, fold in enumerate(self.folds) for _ in fold.held_out]
        rows = {each.name: [[each.overlay] * len(photos)] for each in (*own, *fitted.values(), *ladder)}
        # A variant is judged as it is delivered, and by the folds' patterns. The worse count stands.
        for number, named in enumerate(own):
            rows[named.name].insert(0, [self.found[fold][number].overlay for fold in of_photo])
        self._score([row for each in rows.values() for row in each])  # One batch is quicker than many.

        sources, candidates = [None, *fitted], [own[0], *(() if own[1:] else fitted.values())]
        worst = [self._worst(rows[named.name]) for named in candidates]
        best, picks = choose(self._score(worst), self.folds)
        estimating = [[worst[pick][place] for place, pick in enumerate(picks)], *rows[candidates[best].name]]
        unseen = [rows[candidates[pick].name][0][place] for place, pick in enumerate(picks)]
        tested = [candidates[best] if best else patterns[0] for patterns in self.found]
        answer = Answer(
            recommended=candidates[best].name,
            fitted_from=sources[best],
            estimate=self._count(estimating),
            left_out=self._by_left_out(unseen, of_photo) if self.models[1:] else None,
            known_to_start=[
                model.name
                for model in self.models
                if any(
                    fold.left_out == model.name and named.has_seen(model.name, model.recogniser.digest)
                    for fold, named in zip(self.folds, tested, strict=True)
                )
            ],
            compared={name: self._count(each) for name, each in rows.items()},
            ladder=[named.name for named in ladder],
            variants=[named.name for named in own] if own[1:] else [],
            linked=self._linked() if own[1:] else {},
            folds=[
                {"photos": [faces.names[i] for i in f.held_out], "left_out": f.left_out} for f in self.folds
            ],
            turned=int(too_turned(faces, photos).sum()),
            one_sitting=self._is_one_sitting(),
        )
        counted = [self._worst(each) for each in (estimating, *(rows[named.name] for named in own[1:]))]
        return [candidates[best], *own[1:]], counted, answer

    def _score(self, rows: Sequence[Row], operator: Operator = "determined") -> Scores:
        """Scores the rows. As in a study, the determined operator's near miss counts as recognised."""
        scores = self.scorer.score(self.models, self.pairs, rows, operator)
        if operator == "standard" or not self.scorer.is_judge:
            return scores
        return replace(scores, thresholds=1 - NEAR_MISS * (1 - scores.thresholds))

    def _matched(self, row: Row, operator: Operator = "determined") -> Bool[np.ndarray, "models photos"]:
        return self._score([row], operator).matched[:, 0]

    def _worst(self, rows: Sequence[Row]) -> Row:
        """Returns the row under which most photos are recognised."""
        return max(
            rows, key=lambda row: [self._matched(row, o).any(0).sum() for o in ("determined", "standard")]
        )

    def _count(self, rows: Sequence[Row]) -> Recognised:
        """Counts the recognised photos under whichever of the rows is worst for each operator."""
        matched = self._matched(self._worst(rows))
        by_model = {model.name: _rate(row) for model, row in zip(self.models, matched, strict=True)}
        standard = max(
            (self._matched(row, "standard").any(axis=0) for row in rows), key=lambda each: each.sum()
        )
        return Recognised(
            _rate(matched.any(axis=0)), by_model, _rate(standard) if self.scorer.is_judge else None
        )

    def _by_left_out(self, row: Row, fold_of_photo: Sequence[int]) -> Rate:
        names = [model.name for model in self.models]
        left_out = [names.index(str(self.folds[fold].left_out)) for fold in fold_of_photo]
        return _rate(self._matched(row)[left_out, np.arange(len(row))])

    def _linked(self) -> dict[str, Rate]:
        album, outcomes = self.pairs.first, []
        for fold, variants in zip(self.folds, self.found, strict=True):
            painted = embed_variants(self.models, self.scorer, [named.overlay for named in variants], album)
            outcomes.append(
                [linked(*each, album, fold.held_out) for each in zip(self.models, painted, strict=True)]
            )
        return {m.name: _rate(row) for m, row in zip(self.models, np.hstack(outcomes), strict=True)}

    def _is_one_sitting(self) -> bool:
        def likeness(model: CalibratedModel) -> float:
            vectors = model.clean(self.pairs.first)
            usual = np.median((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)])
            return float(usual - model.threshold) / max(1 - model.threshold, 1e-6)

        return bool(np.median(list(map(likeness, self.models))) > ONE_SITTING)


def across_variants(
    probes: Float[np.ndarray, "variants probes features"],
    gallery: Float[np.ndarray, "variants photos features"],
) -> Float[np.ndarray, "pairs_of_variants probes photos"]:
    """Returns the cosine of each probe in each variant with each gallery photo in each other variant."""
    return np.einsum("apf,bgf->abpg", probes, gallery)[~np.eye(len(probes), dtype=bool)]


def linked(
    model: CalibratedModel,
    painted: Float[np.ndarray, "variants photos features"],
    album: Indices,
    tests: Indices,
) -> Bool[np.ndarray, " pairs"]:
    """Whether each test photo matches each other photo of the album, in two different variants.

    A pair with a face that is too far turned to paint counts as a match.
    """
    rows, turned = np.isin(album, tests), too_turned(model.faces, album)
    matched = recognised(across_variants(painted[:, rows], painted), model.threshold)
    return (matched | (turned[rows, None] | turned[None])[None])[:, album[rows, None] != album[None]].ravel()


def _rate(outcomes: Numbers) -> Rate:
    return estimate_rate(outcomes, np.zeros(len(outcomes), int))
