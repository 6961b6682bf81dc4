"""What paint needs of a face, worked out once: where on the pattern each pixel lies, and its light."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import ArrayLike, Float, Int, UInt8

from camojax.patterns.pictures import grid
from camojax.types import CROP

type UV = Float[np.ndarray, "height width 2"]  # (u, v) on the mean frontal face

SHADING_BLUR = 1.5  # crop pixels: finer detail is relief, which paint partly hides
MAX_SHADING = 1.1  # skin brighter than this, as a share of lit skin, is shining


class Surface(NamedTuple):
    """What the search's painter needs of a crop. With a leading axis, it holds many crops."""

    uv: Float[ArrayLike, "*faces 2 112 112"]
    light: Float[ArrayLike, "*faces 3 112 112"]  # from `split_light`
    white: Float[ArrayLike, "*faces 3"]  # the RGB levels of a perfect white on lit skin
    colourfulness: Float[ArrayLike, "*faces"]  # 1, or down to 0 for a black-and-white photo


def flat_uv() -> UV:
    """Returns the (u, v) of each pixel of a crop that has no mesh."""
    return np.stack(grid(), axis=-1)


def wrap_uv(
    mesh: Float[np.ndarray, "vertices 3"],
    uv: Float[np.ndarray, "vertices 2"],
    triangles: Int[np.ndarray, "triangles 3"],
    size: tuple[int, int] = (CROP, CROP),
) -> UV:
    """Interpolates each pixel's (u, v) from the mesh. A pixel off the mesh copies the nearest one on it."""
    corners, corner_uv = mesh[triangles], uv[triangles]
    owners = _rasterise(corners, size)
    if owners.max() < 0:  # the mesh lies outside the picture
        return np.zeros((*size, 2), np.float32)
    _, nearest = cv2.distanceTransformWithLabels(
        (owners < 0).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    rows, columns = np.divmod(np.flatnonzero(owners >= 0)[nearest.astype(int) - 1], size[1])
    # Each triangle's affine map, fitted about its middle. The ridge keeps one seen edge-on finite.
    middle, middle_uv = corners[..., :2].mean(axis=1), corner_uv.mean(axis=1)
    spans = (corners[..., :2] - middle[:, None]).transpose(0, 2, 1).astype(float)
    (xx, xy), (_, yy) = (spans @ spans.transpose(0, 2, 1) + 1e-4 * np.eye(2)[None]).transpose(1, 2, 0)
    inverses = np.array([[yy, -xy], [-xy, xx]]) / (xx * yy - xy**2)[None, None]
    slopes = inverses.transpose(2, 0, 1) @ spans @ corner_uv
    offset = middle_uv - np.einsum("tp,tpq->tq", middle, slopes)
    # A pixel on an edge may lie just outside its triangle, and must not be sent far.
    low, high = corner_uv.min(axis=1), corner_uv.max(axis=1)
    table = np.array([slopes[:, 0], slopes[:, 1], offset, low - (high - low) / 5, high + (high - low) / 5])
    by_x, by_y, offset, low, high = table.astype(np.float32).transpose(0, 2, 1).take(owners[rows, columns], 2)
    planes = np.clip(by_x * columns.astype(np.float32) + by_y * rows.astype(np.float32) + offset, low, high)
    return np.stack(list(planes), axis=-1)


def _rasterise(corners: Float[np.ndarray, "triangles 3 3"], size: tuple[int, int]) -> Int[np.ndarray, "_ _"]:
    """Finds the nearest triangle at each pixel, or -1. Many calls to OpenCV would hold other threads up."""

    def spans(low: np.ndarray, high: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
        """Lists every whole number within each range, with the index of its range."""
        first, end = np.ceil(low).clip(0, side).astype(int), (np.floor(high) + 1).clip(0, side).astype(int)
        counts = np.maximum(end - first, 0)
        which = np.arange(len(counts)).repeat(counts)
        return which, np.arange(len(which)) + (first + counts - counts.cumsum())[which]

    order = np.argsort(-corners[..., 2].mean(axis=1))
    x, y, _ = corners[order].T
    triangle, row = spans(y.min(axis=0), y.max(axis=0), size[0])
    (x, next_x), (y, next_y) = ((w[:, triangle], w[[1, 2, 0]][:, triangle]) for w in (x, y))
    along = (row[None] - y) / np.where(next_y == y, 1e-9, next_y - y)
    crossings = np.where((along >= 0) & (along <= 1), x + along * (next_x - x), np.nan)
    span, column = spans(np.fmin.reduce(crossings), np.fmax.reduce(crossings), size[1])
    nearest = np.full(size, -1)
    np.maximum.at(nearest.reshape(-1), row[span] * size[1] + column, triangle[span])
    return np.append(order, -1)[nearest]


def split_light(
    photo: UInt8[np.ndarray, "height width 3"], lit_skin: float, scale: float = 1.0
) -> Float[np.ndarray, "3 height width"]:
    """Splits a photo's brightness into shading, relief and highlights.

    Shading is the broad light on each pixel, which is 1 on lit skin of any tone. Relief is the finer light
    and shade to add to it. Highlights are in squared levels, in which light roughly adds.

    Args:
        photo: The face, at any size.
        lit_skin: The grey level of skin that faces the light.
        scale: The photo's pixels to a crop pixel.
    """
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY).astype(np.float32)
    diffuse = np.minimum(grey, np.float32(MAX_SHADING * lit_skin))
    smooth = cv2.GaussianBlur(diffuse, (0, 0), SHADING_BLUR * scale)
    return np.array([smooth / lit_skin, (diffuse - smooth) / lit_skin, grey**2 - diffuse**2], np.float16)
