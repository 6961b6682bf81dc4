"""The flat scorer: paints aligned crops and embeds them, each once."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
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
from camojax.recognisers.recogniser import scoring_devices
from camojax.scoring.precision import embed_for_outcomes
from camojax.scoring.scenes import Paintable
from camojax.scoring.scorer import Operator, Rows, Scores
from camojax.types import CROP, Crops, Embeddings, Indices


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
    """Puts each row on every face. A row is one overlay, or one for each face."""
    return [
        PaintedFace(row[place] if isinstance(row, Sequence) else row, index)
        for row in rows
        for place, index in enumerate(indices.tolist())
    ]


def embed_painted(
    models: Sequence[CalibratedModel],
    faces: Faces,
    painted: Iterable[PaintedFace],
    only_for: Pairs | None = None,
) -> None:
    """Fills each model's `painted`. A face is painted once, for all the models that lack it.

    `only_for` says that only outcomes will be read, on these pairs. Each face must be first in one of them.
    """

    def embed(model: CalibratedModel, block: Block, indices: list[int], planned: int) -> Embeddings:
        if only_for is None:
            return model.recogniser.embed(block)
        crops = block.collect().astype(np.uint8)
        pairs = only_for.take(np.equal.outer(indices, only_for.first).argmax(1))
        return embed_for_outcomes(model, crops, np.arange(len(crops)), pairs, model.threshold, planned)[0]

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
                    vectors = embed(model, block, [group[key].face for key in batch], len(group))
                    model.painted.update(zip(batch, vectors, strict=True))
                    advance(block.total)


def painted_embeddings(model: CalibratedModel, faces: Faces, painted: Sequence[PaintedFace]) -> Embeddings:
    """Embeds painted faces. A pattern that is not finite gives NaN, or it would pass for black paint."""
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
    """Blends paint into crops, and rounds to whole levels as a saved photo would."""
    crops, masks, rgba, opacities = items
    blended = jax.vmap(blend)(crops, masks, rgba[..., :3], opacities[:, None, None] * rgba[..., 3])
    return jnp.round(blended).clip(0, 255)
