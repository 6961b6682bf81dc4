"""The flat scorer: paints aligned crops and embeds them, each once."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from camojax.calibration.models import CalibratedModel
from camojax.console import progress
from camojax.devices import Block
from camojax.faces.collection import Faces, Pairs
from camojax.faces.detection.masks import paintable_masks
from camojax.painting.flat import blend
from camojax.patterns.pictures import grid
from camojax.recognisers.recogniser import cast_to_bf16, scoring_devices
from camojax.runtime.autotune import bfloat16_is_faster
from camojax.scoring.scenes import Paintable
from camojax.scoring.scorer import Operator, Rows, Scores
from camojax.types import CROP, Crops, Embeddings, Indices

LEAST_FOR_BFLOAT16 = 4000  # faces: fewer do not repay another program's compiling
SAFETY_FACTOR = 3  # on the largest error that a sample shows


class PaintedFace(NamedTuple):
    """An overlay on one face."""

    overlay: Paintable
    face: int  # its index


@dataclass
class FlatScorer:
    """Lays patterns flat on the aligned crops. There is only one alignment, so both operators are alike."""

    faces: Faces
    is_judge: bool = False

    def score(
        self, models: Sequence[CalibratedModel], pairs: Pairs, rows: Rows, operator: Operator = "standard"
    ) -> Scores:
        """Scores every row on every pair."""
        each = [on_faces([row], pairs.first) for row in rows]
        embed_painted(models, self.faces, itertools.chain(*each))
        shape, nothing = (len(models), len(rows), len(pairs.first)), np.zeros(len(pairs.first), bool)
        cosines, anchors, thresholds = np.empty(shape), np.empty(shape, int), np.empty(shape)
        for (m, model), (r, painted) in itertools.product(enumerate(models), enumerate(each)):
            vectors, thresholds[m] = painted_embeddings(model, self.faces, painted), model.threshold
            cosines[m, r], anchors[m, r] = model.match(vectors, pairs), model.anchors(vectors, pairs)
        names, people = [model.name for model in models], self.faces.people[pairs.first]
        return Scores(names, people, cosines, thresholds, anchors, np.zeros(shape[1:], bool), nothing)

    def crops(self, overlays: Sequence[Paintable], indices: Indices, draw: int = 0) -> Crops:
        """Returns each overlay on every face. Flat paint is the same in every draw."""
        blocks = _painted_blocks(self.faces, on_faces(overlays, indices))
        return np.concatenate([block.collect() for block in blocks]).astype(np.uint8)

    def for_ranking(self) -> "FlatScorer":
        """Returns this scorer, which has no quicker form."""
        return self


def on_faces(rows: Iterable[Paintable | Sequence[Paintable]], indices: Indices) -> list[PaintedFace]:
    """Each row on every face. A row is one overlay, or one for each face."""
    return [
        PaintedFace(row[place] if isinstance(row, Sequence) else row, index)
        for row in rows
        for place, index in enumerate(indices.tolist())
    ]


def embed_painted(models: Sequence[CalibratedModel], faces: Faces, painted: Iterable[PaintedFace]) -> None:
    """Fills each model's `painted`. A face is painted once, for all the models that lack it."""
    missing: dict[tuple[CalibratedModel, ...], dict[tuple[str, str], PaintedFace]] = defaultdict(dict)
    for each in painted:
        key = each.overlay.key, faces.digests[each.face]
        if each.overlay.is_finite and (lacking := tuple(m for m in models if key not in m.painted)):
            missing[lacking][key] = each
    label = f"Painted faces through {', '.join(model.name for model in models)}"
    with progress(label, sum(len(lacking) * len(group) for lacking, group in missing.items())) as advance:
        for lacking, group in missing.items():
            keys = iter(group)
            for block in _painted_blocks(faces, group.values()):
                batch = list(itertools.islice(keys, block.total))
                for model in lacking:
                    model.painted.update(zip(batch, model.recogniser.embed(block), strict=True))
                    advance(block.total)


def embed_for_outcomes(
    models: Sequence[CalibratedModel], pairs: Pairs, overlays: Sequence[Paintable]
) -> None:
    """Fills `painted` from bfloat16, where that is faster, for faces of which only the outcome will be read.

    A sample goes through both precisions, which shows how far a cosine with any of the anchors may move.
    A face that lies within a few times that of the threshold is left for float32.
    """
    faces, painted = models[0].faces, on_faces(overlays, pairs.first)
    able = [model for model in models if model.recogniser.graph_name]
    if len(painted) < LEAST_FOR_BFLOAT16 or not (able and bfloat16_is_faster()):
        return
    twins = [replace(model, recogniser=cast_to_bf16(model.recogniser), painted={}) for model in able]
    embed_painted(twins, faces, painted)
    for model, twin in zip(able, twins, strict=True):
        vectors, sample = painted_embeddings(twin, faces, painted), slice(None, None, len(painted) // 32)
        errors = vectors[sample] - painted_embeddings(model, faces, painted[sample])
        error = SAFETY_FACTOR * np.abs(errors @ model.clean(pairs.second).T).max()
        cosines = model.match(vectors.reshape(len(overlays), len(pairs.first), -1), pairs)
        for row in np.flatnonzero(abs(cosines - model.threshold) > error):
            model.painted.setdefault(
                (painted[row].overlay.key, faces.digests[painted[row].face]), vectors[row]
            )
        twin.painted.clear()


def painted_embeddings(model: CalibratedModel, faces: Faces, painted: Sequence[PaintedFace]) -> Embeddings:
    """A pattern that is not finite gives NaN: rounded to pixels, it would pass for black paint."""
    embed_painted([model], faces, painted)
    return np.array(
        [
            model.painted[overlay.key, faces.digests[index]]
            if overlay.is_finite
            else model.clean([index])[0] * np.nan
            for overlay, index in painted
        ]
    )


def _painted_blocks(faces: Faces, painted: Iterable[PaintedFace]) -> Iterator[Block]:
    devices, queue = scoring_devices(), iter(painted)

    @cache
    def mask(index: int, paper: bool) -> np.ndarray:
        return faces.masks[index] if paper else paintable_masks(faces, np.array([index]))[0]

    while batch := list(itertools.islice(queue, devices.block)):
        render = cache(lambda overlay: overlay.render(*grid(), 1 / CROP))
        rows = [(faces.crops[i], mask(i, o.paper_mask), render(o), np.float32(o.opacity)) for o, i in batch]
        (block,) = devices.deal(tuple(map(np.array, zip(*rows, strict=True))))
        yield block.apply(_paint, None)


def _paint(shared: None, items: tuple[Array, Array, Array, Array]) -> Float[Array, "n 112 112 3"]:
    """In whole levels, as a saved photo has."""
    crops, masks, rgba, opacities = items
    blended = jax.vmap(blend)(crops, masks, rgba[..., :3], opacities[:, None, None] * rgba[..., 3])
    return jnp.round(blended).clip(0, 255)
