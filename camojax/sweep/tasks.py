"""Turns calibrated models and the search people into a search's task."""

from collections.abc import Sequence

import numpy as np

from camojax.calibration.models import CalibratedModel
from camojax.faces.collection import Split
from camojax.faces.exposure import skin_tones
from camojax.faces.paintable import paintable_masks, too_turned
from camojax.metrics.rates import cosines
from camojax.runtime.task import MAX_FACES, AnchoredModel, Population, Task
from camojax.sweep.config import Settings
from camojax.sweep.surfaces import surfaces


def make_task(settings: Settings, models: Sequence[CalibratedModel], split: Split) -> Task:
    """Picks the search's faces in a seeded order, and embeds their anchors."""
    faces, pairs, paper = split.faces, split.search.matching, settings.preset == "paper"
    if not paper and not (turned := too_turned(faces, pairs.first)).all():
        pairs = pairs.take(~turned)
    if settings.darkest < 1:
        tones = skin_tones(faces, pairs.first)
        pairs = pairs.take(tones <= np.quantile(tones, settings.darkest))
    order = np.random.default_rng(settings.seed).permutation(len(pairs.first))
    pairs = pairs.take(order[: min(settings.schedule.samples_before[-1], MAX_FACES)])
    anchored = [
        AnchoredModel(model.recogniser, model.threshold, anchors, cosines(model.clean(pairs.first), anchors))
        for model in models
        for anchors in [model.clean(pairs.second)]
    ]
    teams = [(model,) for model in anchored] if settings.objective == "each" else [tuple(anchored)]
    return Task(
        faces.crops[pairs.first],
        faces.masks[pairs.first] if paper else paintable_masks(faces, pairs.first),
        [Population(team, space) for team in teams for space in settings.spaces],
        settings.schedule.within(len(pairs.first)),
        settings.opacity,
        settings.seed,
        surfaces(faces, pairs.first) if settings.realism == "camera" else None,
        settings.loss,
        settings.focus,
        settings.optimiser,
    )
