"""The search's task for some of one person's photos."""

from collections.abc import Sequence

import numpy as np

from camojax.calibration.models import CalibratedModel
from camojax.metrics.rates import cosines
from camojax.patterns.overlay import Overlay
from camojax.patterns.regions import Fields
from camojax.personal.views import VIEWS, augment
from camojax.runtime.task import AnchoredModel, Population, Task
from camojax.scoring.flat import on_faces, painted_embeddings
from camojax.sweep.config import Settings
from camojax.types import Embeddings, Indices


def make_personal_task(
    settings: Settings,
    models: Sequence[CalibratedModel],
    photos: Indices,
    starts: Fields,
    earlier: Sequence[Overlay] = (),
) -> Task:
    """A search that knows of no photo but these. Every anchor shows the same person, and is moved away from.

    Args:
        settings: The sweep's.
        models: Those that have a say.
        photos: To paint. A view's anchor is the mean embedding of the other photos.
        starts: A row for each restart.
        earlier: Variants to be unlike. Every third view's anchor wears one of them.
    """
    faces, rng = models[0].faces, np.random.default_rng([settings.seed, len(earlier)])
    views, anchored = augment(faces, photos, rng), []
    others = (views.photos[:, None] != photos) | (len(photos) == 1)
    worn = np.zeros(VIEWS, int)  # 0 is no paint, and n the n-th variant
    worn[::3] = np.resize(np.arange(1, len(earlier) + 1), len(worn[::3]))
    for model in models:
        painted = [painted_embeddings(model, faces, on_faces([overlay], photos)) for overlay in earlier]
        means = np.array([_unit(others @ vectors) for vectors in (model.clean(photos), *painted)])
        clean = cosines(model.clean(views.photos), means[0])
        anchored.append(
            AnchoredModel(model.recogniser, model.threshold, means[worn, np.arange(VIEWS)], clean)
        )
    return Task(
        views.crops,
        views.masks,
        [Population(tuple(anchored), settings.spaces[0])],
        settings.schedule,
        settings.opacity,
        settings.seed,
        views.surfaces if settings.realism == "camera" else None,
        settings.loss,
        settings.focus,
        settings.optimiser,
        [starts],
        adam=True,  # in so few steps from a good start, it gets further than the shapes' own optimiser
    )


def _unit(vectors: Embeddings) -> Embeddings:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
