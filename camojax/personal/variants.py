"""Whether a photo in one variant matches a photo in another."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from camojax.evaluation.calibration import CalibratedModel
from camojax.evaluation.judge import Judge
from camojax.evaluation.scenes import render_texture
from camojax.evaluation.scoring import on_faces, paint_crops
from camojax.faces.alignment import warp
from camojax.faces.detection.masks import too_turned
from camojax.metrics.rates import recognised
from camojax.patterns.overlay import Overlay
from camojax.types import Indices


def embed_variants(
    models: Sequence[CalibratedModel], judge: Judge | None, variants: Sequence[Overlay], photos: Indices
) -> list[Float[np.ndarray, "variants photos _features"]]:
    """Each model's embeddings of every photo in every variant, at the photo's true alignment."""
    if judge:
        coats = [(render_texture(overlay), overlay.opacity) for overlay in variants]
        each = [
            [warp(p, judge.scene(i).transform) for p in judge.photograph(i, coats)] for i in photos.tolist()
        ]
        crops = np.concatenate(np.swapaxes(each, 0, 1))
    else:
        crops = paint_crops(models[0].faces, on_faces(variants, photos))
    return [model.recogniser.embed(crops).reshape(len(variants), len(photos), -1) for model in models]


def across_variants(
    probes: Float[np.ndarray, "variants probes features"],
    gallery: Float[np.ndarray, "variants photos features"],
) -> Float[np.ndarray, "pairs_of_variants probes photos"]:
    """The cosines of each probe in each variant with each photo of the gallery in each other variant."""
    return np.einsum("apf,bgf->abpg", probes, gallery)[~np.eye(len(probes), dtype=bool)]


def linked(
    model: CalibratedModel,
    painted: Float[np.ndarray, "variants photos features"],
    album: Indices,
    tests: Indices,
) -> Bool[np.ndarray, " pairs"]:
    """Whether each test photo matches each other photo of the album, in two different variants.

    A pair with a face too far turned to paint counts as a match.
    """
    rows, turned = np.isin(album, tests), too_turned(model.faces, album)
    matched = recognised(across_variants(painted[:, rows], painted), model.threshold)
    return (matched | (turned[rows, None] | turned[None])[None])[:, album[rows, None] != album[None]].ravel()
