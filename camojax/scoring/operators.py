"""The determined operator, who tries several alignments of a face and keeps the best match.

A video gives any operator that many tries. More tries also match more strangers, so this one raises the
threshold until strangers match no more often than they did unpainted.
"""

import numpy as np
from jaxtyping import Bool, Float

from camojax.faces.alignment import Transform
from camojax.metrics.thresholds import false_accept_threshold
from camojax.types import CROP

SHIFT, ZOOM = 2.5, 0.06  # crop pixels each way, and a share of the face's size
NEAR_MISS = 1.09  # A cosine distance up to this many times the threshold's may be the alignment's fault.


def alignments_around(transform: Transform) -> list[Transform]:
    """Returns an alignment, then that alignment shifted each of four ways, enlarged and shrunk."""
    shifts = [(1, 0, 0), (1, SHIFT, 0), (1, -SHIFT, 0), (1, 0, SHIFT), (1, 0, -SHIFT)]
    zooms = [(zoom, *[(1 - zoom) * (CROP - 1) / 2] * 2) for zoom in (1 + ZOOM, 1 - ZOOM)]
    return [np.array([[zoom, 0, x], [0, zoom, y], [0, 0, 1]]) @ transform for zoom, x, y in shifts + zooms]


def determined_threshold(
    threshold: float,
    tries: Float[np.ndarray, "probes tries features"],
    unpainted: Float[np.ndarray, "probes features"],
    gallery: Float[np.ndarray, "gallery features"],
    strangers: Bool[np.ndarray, "probes gallery"],
) -> float:
    """Raises a model's threshold only as far as keeps the matches between strangers where they were.

    With too few strangers to count those matches, the model keeps its own threshold.

    Args:
        threshold: The model's own.
        tries: The embeddings of each painted photo under every alignment that the operator tries.
        unpainted: An embedding of each of the same people without paint, under the usual alignment.
        gallery: The embeddings of unpainted photos.
        strangers: Which photos of the gallery show somebody other than each probe does.
    """
    if not strangers.any():
        return threshold
    usual_rate = float(np.mean((unpainted @ gallery.T)[strangers] >= threshold))
    best = np.max([each @ gallery.T for each in tries.swapaxes(0, 1)], axis=0)[strangers]
    return max(threshold, false_accept_threshold(best[np.isfinite(best)], usual_rate) or threshold)
