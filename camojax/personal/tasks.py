"""Makes the search's task for some of one person's photos."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from camojax.calibration.models import CalibratedModel
from camojax.metrics.rates import cosines
from camojax.patterns.overlay import Overlay
from camojax.personal.views import VIEWS, augment
from camojax.runtime.task import AnchoredModel, Population, Task
from camojax.scoring.scorer import Scorer
from camojax.sweep.config import SweepConfig
from camojax.types import Indices, Params


def make_personal_task(
    config: SweepConfig,
    models: Sequence[CalibratedModel],
    scorer: Scorer,
    photos: Indices,
    starts: Params,
    earlier: Sequence[Overlay] = (),
) -> Task:
    """Returns a search that sees only these photos. It moves away from anchors that all show the wearer.

    Args:
        config: The sweep's configuration.
        models: The models to search against.
        scorer: Paints the anchors that wear an earlier variant.
        photos: The photos to paint. A view's anchor is the mean embedding of the other photos.
        starts: A batch of patterns, with a row for each restart.
        earlier: Variants to be unlike. Each photo meets bare anchors and each of these in turn.
    """
    faces, rng = models[0].faces, np.random.default_rng([config.seed, len(earlier)])
    views, anchored = augment(faces, photos, rng), []
    others = (views.photos[:, None] != photos) | (len(photos) == 1)
    turn, place = np.divmod(np.arange(VIEWS), len(np.unique(views.photos)))
    # 0 is no paint, and n is the n-th variant.
    worn = (turn + place) % 2 * (1 + (turn + place) // 2 % len(earlier)) if earlier else np.zeros(VIEWS, int)
    painted = embed_variants(models, scorer, earlier, photos) if earlier else [np.zeros(0)] * len(models)
    for model, in_variants in zip(models, painted, strict=True):
        means = others @ np.array([model.clean(photos), *in_variants])
        means /= np.linalg.norm(means, axis=2, keepdims=True)
        clean = cosines(model.clean(views.photos), means[0])
        anchored.append(
            AnchoredModel(model.recogniser, model.threshold, means[worn, np.arange(VIEWS)], clean)
        )
    return Task(
        views.crops,
        views.masks,
        [Population(tuple(anchored), config.spaces[0])],
        config.schedule,
        config.opacity,
        config.seed,
        views.surfaces if config.realism == "camera" else None,
        config.loss,
        config.focus,
        config.optimiser,
        [starts],
        adam=True,  # In so few steps from a good start, it gets further than the optimiser of regions.
    )


def embed_variants(
    models: Sequence[CalibratedModel], scorer: Scorer, variants: Sequence[Overlay], photos: Indices
) -> list[Float[np.ndarray, "variants photos _features"]]:
    """Returns each model's embeddings of every photo in every variant, aligned as the bare photo is."""
    crops = scorer.crops(variants, photos)
    return [model.recogniser.embed(crops).reshape(len(variants), len(photos), -1) for model in models]
