"""Training data: varied faces, each bare and under several patterns, with the teacher's embeddings."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import jax
import numpy as np
from jaxtyping import Float, UInt8

from camojax.devices import Devices, Kernel
from camojax.faces.alignment import warp
from camojax.faces.collection import Faces
from camojax.faces.detection.masks import paintable_masks
from camojax.faces.portraits import draw_pose, relight
from camojax.patterns.space import Space
from camojax.recognisers.recogniser import CPU_CHUNK, Recogniser
from camojax.search.losses import mean_margin
from camojax.search.objective import Objective, Rendered, Samples
from camojax.sweep.surfaces import surfaces
from camojax.types import CROP, Indices, Numbers, Params

BLENDED_SHARE = 0.5  # of faces, which are a blend of two: a few thousand people are too few


class Style(NamedTuple):
    """A kind of paint. Each face is labelled once in every style."""

    space: Space
    opacity: float
    camera: bool  # whether the camera painter paints it, or the flat one


class Batch(NamedTuple):
    """Faces with their labels. A face's first view is bare, and the others follow the styles."""

    views: UInt8[Numbers, "n views 112 112 3"]
    targets: Float[Numbers, "n views features"]

    @property
    def similarities(self) -> Float[Numbers, "n styles"]:
        """The teacher's cosine between each painted view and the bare one."""
        return (self.targets[:, 1:] * self.targets[:, :1]).sum(axis=-1)


def paint_views(
    faces: Faces,
    shown: Indices,
    crops: np.ndarray,
    styles: Sequence[Style],
    patterns: Sequence[Params],
    seed: int,
) -> UInt8[np.ndarray, "n views 112 112 3"]:
    """Paints each crop once in each style, with the masks of the faces `shown` and its row of `patterns`."""
    devices, masks, wrapped = Devices.local(CPU_CHUNK), paintable_masks(faces, shown), surfaces(faces, shown)
    views = [crops]
    for number, (style, params) in enumerate(zip(styles, patterns, strict=True)):
        keys = np.random.default_rng([seed, number]).integers(2**32, size=(len(crops), 2), dtype=np.uint32)
        samples = Samples(
            crops, masks, wrapped if style.camera else None, keys, np.full(len(crops), style.opacity)
        )
        painted = devices.map(_painter(style.space), None, (Rendered(params, None), samples))
        views.append(painted.round().clip(0, 255).astype(np.uint8))
    return np.stack(views, axis=1)


@cache  # the same kernel again, so that it is not compiled again
def _painter(space: Space) -> Kernel:
    return lambda _, items: jax.vmap(Objective.of(space, mean_margin, 0).paint)(*items)


def varied_views(
    faces: Faces,
    allowed: Indices,
    styles: Sequence[Style],
    patterns: Sequence[Params],
    rng: np.random.Generator,
) -> UInt8[np.ndarray, "n views 112 112 3"]:
    """Paints random faces with these patterns, then gives all of a face's views one new pose and light."""
    count = len(jax.tree.leaves(patterns)[0])
    first, second = rng.choice(allowed, (2, count))
    shares = (rng.uniform(0.25, 0.5, count) * (rng.random(count) < BLENDED_SHARE))[:, None, None, None]
    crops = ((1 - shares) * faces.crops[first] + shares * faces.crops[second]).round().astype(np.uint8)
    views = paint_views(faces, first, crops, styles, patterns, int(rng.integers(2**31)))
    for each in views:
        pose, seed, extent = draw_pose(rng, rng.random() < 0.5, 0.5), rng.integers(2**31), rng.random()
        for view in each:
            view[:] = relight(
                warp(view, pose, border=cv2.BORDER_REPLICATE), np.random.default_rng(seed), extent
            )
    return views


def label(teacher: Recogniser, views: UInt8[np.ndarray, "n views 112 112 3"]) -> Batch:
    """Pairs the views with the teacher's embeddings of them."""
    return Batch(views, teacher.embed(views.reshape(-1, CROP, CROP, 3)).reshape(*views.shape[:2], -1))
