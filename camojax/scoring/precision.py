"""Embeds faces in bfloat16 where only an outcome is needed, and again in float32 wherever that is close."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from camojax.calibration.models import CalibratedModel
from camojax.faces.collection import Pairs
from camojax.recognisers.recogniser import Recogniser, cast_to_bf16, scoring_devices
from camojax.runtime.autotune import bfloat16_is_faster
from camojax.types import Crops, Embeddings, Indices

LEAST_FOR_BFLOAT16 = 4000  # crops: fewer do not repay the compiling of another program
CHECKED_CROPS, CHECKED_ANCHORS = 32, 256  # the first crops go through both precisions, to measure the error
SAFETY_FACTOR = 3  # on the largest error seen so far


@dataclass
class _Twin:
    """A recogniser in bfloat16, and how far its cosines have been from those of float32."""

    recogniser: Recogniser
    checked: int = 0
    worst_error: float = 0


_twins: WeakKeyDictionary[Recogniser, _Twin] = WeakKeyDictionary()


def embed_for_outcomes(
    model: CalibratedModel,
    crops: Crops,
    rows: Indices,
    pairs: Pairs,
    thresholds: np.ndarray | float,
    planned: int,
) -> tuple[Embeddings, Float[np.ndarray, " pairs"]]:
    """Embeds each pair's painted photo, `crops[rows]`, so that it matches if and only if it would in float32.

    `planned` is about how many crops the caller has in all, which decides whether bfloat16 is worth using.

    Returns:
        An embedding for each pair, and a bound on the error of its cosine, which is 0 from float32.
    """
    exact = model.recogniser
    if not (exact.graph_name and planned >= LEAST_FOR_BFLOAT16 and bfloat16_is_faster()):
        return _embed(exact, crops)[rows], np.zeros(len(rows))
    twin = _twins.get(exact) or _twins.setdefault(exact, _Twin(cast_to_bf16(exact)))
    vectors, is_exact = _embed(twin.recogniser, crops), np.zeros(len(crops), bool)
    gaps = abs(model.match(vectors[rows], pairs) - thresholds)
    doubtful = np.arange(min(CHECKED_CROPS - twin.checked, len(crops)))
    # Every crop that goes through both precisions may widen the margin, and so put others in doubt.
    while len(
        doubtful := np.union1d(doubtful, rows[(gaps <= SAFETY_FACTOR * twin.worst_error) & ~is_exact[rows]])
    ):
        redone = _embed(exact, crops[doubtful])
        anchors = model.clean(np.append(pairs.second, model.strangers[:CHECKED_ANCHORS]))
        twin.worst_error = max(twin.worst_error, float(abs((redone - vectors[doubtful]) @ anchors.T).max()))
        twin.checked += len(doubtful)
        vectors[doubtful], is_exact[doubtful], doubtful = redone, True, doubtful[:0]
    return vectors[rows], np.where(is_exact[rows], 0, SAFETY_FACTOR * twin.worst_error)


def _embed(recogniser: Recogniser, crops: Crops) -> Embeddings:
    """Uploads the crops as bytes, which are a quarter of the size of floats."""
    blocks = scoring_devices().deal(crops)
    return np.concatenate([recogniser.embed(block.apply(_as_floats, None)) for block in blocks])


def _as_floats(shared: None, crops: Array) -> Array:
    return crops.astype(jnp.float32)
