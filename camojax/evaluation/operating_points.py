"""Rates at the thresholds that deployed systems use: fixed false-accept rates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from camojax.calibration.models import CalibratedModel
from camojax.faces.collection import Faces, Pairs, Split
from camojax.metrics.rates import MIN_PEOPLE, Rate, Similarities, estimate_false_matches
from camojax.metrics.thresholds import cross_person_similarities, false_accept_threshold
from camojax.types import Embeddings, Indices

FALSE_ACCEPT_RATES = (1e-2, 1e-3)
MAX_CROSSED_FACES = 8192  # 33 million pairs; past this a fixed sample of faces stands for all


@dataclass(frozen=True)
class OperatingPoint:
    """The test people's rates at one threshold."""

    threshold: float
    false_accepts: Rate | None
    clean: Rate
    patterns: dict[str, Rate]


def faces_in(pairs: Pairs) -> Indices:
    """The faces that the pairs name, up to as many as can all be compared with each other."""
    named = np.unique([pairs.first, pairs.second])
    return np.sort(np.random.default_rng(0).permutation(named)[:MAX_CROSSED_FACES])


def false_matches(embeddings: Embeddings, faces: Faces, indices: Indices, threshold: float) -> Rate | None:
    """The share of pairs of different people that match; None if the faces are one person's."""
    people = faces.people[indices]
    return estimate_false_matches(embeddings, people, threshold) if np.ptp(people) else None


def measure_operating_points(
    model: CalibratedModel, split: Split, flat: Mapping[str, Similarities]
) -> dict[str, OperatingPoint]:
    """The test people's rates at the model's threshold, and at each false-accept rate that can be fitted."""
    faces, pairs = split.faces, split.report.matching
    thresholds = {
        "best accuracy" if model.source in ("fitted", "ten-fold") else model.source: model.threshold
    }
    fitted_on, tried_on = faces_in(split.search), faces_in(split.report)
    if len(np.unique(faces.people[fitted_on])) >= MIN_PEOPLE:
        impostors = cross_person_similarities(model.clean(fitted_on), faces.people[fitted_on])
        for rate in FALSE_ACCEPT_RATES:
            if (threshold := false_accept_threshold(impostors, rate)) is not None:
                thresholds[f"false accepts {rate:g}"] = threshold
    clean = model.clean_similarities(pairs)
    return {
        point: OperatingPoint(
            threshold,
            false_matches(model.clean(tried_on), faces, tried_on, threshold),
            moved.rate(clean, pairs),
            {name: moved.rate(values, pairs) for name, values in flat.items()},
        )
        for point, threshold in thresholds.items()
        for moved in [replace(model, threshold=threshold)]
    }
