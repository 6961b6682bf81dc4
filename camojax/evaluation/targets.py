"""Turns calibrated models and the search people into a search's task."""

from collections.abc import Sequence

import numpy as np

from camojax.evaluation.calibration import CalibratedModel
from camojax.evaluation.surfaces import surfaces
from camojax.faces.collection import Split
from camojax.faces.detection.masks import paintable_masks, too_turned
from camojax.faces.exposure import skin_tones
from camojax.metrics.rates import cosines
from camojax.runtime.settings import Settings
from camojax.runtime.task import AnchoredModel, Population, Task

MAX_FACES = 8192  # on each device, at 50 kB each, or 125 kB with a surface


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
