"""Where a personal search starts: the published patterns, in one person's paints and within their zones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from camojax.patterns.colours import LUMA, nearest_paints
from camojax.patterns.palettes import load_palette
from camojax.patterns.pictures import REACH, grid
from camojax.patterns.regions import Regions
from camojax.patterns.shapes import Shapes
from camojax.patterns.space import Space, unstack
from camojax.patterns.storage import PUBLISHED, NamedPattern, load_patterns
from camojax.patterns.strokes import Strokes
from camojax.patterns.zones import MASK_SIDE, mean_skin
from camojax.types import Params


class Start(NamedTuple):
    """A pattern to start from, and the published one that it was fitted to."""

    params: Params
    source: NamedPattern | None = None


def published_patterns() -> list[NamedPattern]:
    """Returns every published pattern: regions, then strokes from fewest to most, and then bands."""

    def place(named: NamedPattern) -> float:
        if isinstance(named.space, Strokes):
            return named.space.strokes
        return 0 if isinstance(named.space, Regions) else np.inf

    return sorted(load_patterns(sorted(PUBLISHED.glob("*.json"), key=lambda path: path.stem)), key=place)


def ladder(published: Sequence[NamedPattern]) -> list[NamedPattern]:
    """Returns those of the published patterns that are laid on thickly, from least paint to most."""
    return [named for named in published if named.opacity >= Strokes.default_opacity]


def fit_starts(space: Space, published: Sequence[NamedPattern], count: int) -> list[Start]:
    """Returns the published patterns that suit the space, in its paints, and then random ones."""
    if isinstance(space, Regions):
        starts = _fit_shapes(
            space, [named for named in published if not isinstance(named.space, Strokes)], count
        )
    else:
        fitted = fit_published(space, published, space.default_opacity)
        starts = [Start(fitted[named.name].pattern, named) for named in published if named.name in fitted]
    return starts[:count] + random_starts(space, starts, 0, count - len(starts))


def random_starts(space: Space, like: Sequence[Start], seed: int | list[int], count: int) -> list[Start]:
    """Returns the space's own random starts, in the paints of the first of `like` if there is one."""
    drawn = unstack(space.starts(np.random.default_rng(seed), count)) if count > 0 else []
    return [Start(each._replace(colours=like[0].params.colours) if like else each) for each in drawn]


def fit_published(space: Space, published: Sequence[NamedPattern], opacity: float) -> dict[str, NamedPattern]:
    """Returns the published patterns of the space's own kind, in its paints and zones, by their old names."""
    fitted = {}
    for named in published:
        if (pattern := _in_space(space, named)) is not None:
            fitted[named.name] = replace(
                named,
                name=f"{named.name}-fitted",
                space=space.around(pattern),
                pattern=pattern,
                opacity=opacity,
                origin={"fitted_from": named.name, "finished": True},
            )
    return fitted


def _in_space(space: Space, named: NamedPattern) -> Params | None:
    """Returns a published pattern in the space's paints and zones, or None if it is of another kind."""
    if isinstance(space, Regions) and isinstance(named.space, Regions):
        return _redraw(space, named)
    if isinstance(space, Strokes) and isinstance(named.space, Strokes):
        return space.recolour(named.pattern) if named.space.strokes == space.strokes else None
    return None


def _fit_shapes(space: Regions, published: Sequence[NamedPattern], count: int) -> list[Start]:
    """Returns the published shapes in the nearest paints, the first in each other paint, then any bands.

    No gradient takes a colour from light to dark, so only restarts can find the paint that suits a skin.
    """
    shapes = max(1, sum(isinstance(named.space, Regions) for named in published))
    starts = [_fit(space, named) for named in published[: min(shapes, count)]]
    paints = _far_apart(space)
    used = np.asarray(nearest_paints(starts[0].params.colours[0], paints))
    others = paints[(paints != used[None]).any(axis=1)]
    starts += [_fit(space, published[0], paint) for paint in others[: count - len(starts)]]
    return starts + [_fit(space, named) for named in published[shapes:][: count - len(starts)]]


def _redraw(space: Regions, named: NamedPattern) -> Shapes:
    """Returns published shapes in the nearest paints. They are redrawn only if the space rules them out."""
    shapes = named.pattern
    painted = named.overlay.render(*grid(MASK_SIDE, REACH), 0)[..., 3] > 0.9
    if (
        shapes.coverage <= min(space.coverage, space.dark_coverage)
        and len(space.paints(shapes)) <= space.colours
        and not (space.symmetric or (painted & space.zones.bare).any())
    ):
        return Shapes(_in_palette(space, shapes.colours), shapes.outlines)
    return space.finalise(_fit(space, named).params)


def _fit(space: Regions, named: NamedPattern, paint: np.ndarray | None = None) -> Start:
    """Turns a pattern into regions, all in `paint` if that is given. Spare paints start unused."""
    labels, colours = _label(named, space)
    labels, colours = (labels, _in_palette(space, colours)) if paint is None else (labels > 0, paint[None])
    spare = [each for each in _far_apart(space) if not (each[None] == colours).all(axis=1).any()]
    slots = np.resize(np.array([*colours, *spare], np.float32), (space.colours, 3))
    return Start(space.fitted_to(labels.astype(int), slots), named)


def _in_palette(space: Regions, colours: np.ndarray) -> np.ndarray:
    return np.asarray(nearest_paints(colours, space.palette.colours)) if space.palette else colours


def _label(named: NamedPattern, space: Regions) -> tuple[np.ndarray, Float[np.ndarray, "paints 3"]]:
    """Returns which paint goes where. A pattern that covers too much keeps only its darkest paints."""
    rgba = named.overlay.render(*grid(MASK_SIDE, REACH), 1 / MASK_SIDE)
    colours = np.unique(np.asarray(named.space.paints(named.pattern)), axis=0)
    colours = colours[np.argsort(colours @ LUMA)]
    gaps = np.abs(rgba[None, ..., :3] - colours[:, None, None]).sum(axis=-1)
    labels = (rgba[..., 3] > 0.5) * (1 + gaps.argmin(axis=0))
    covered = np.bincount(labels[mean_skin()], minlength=len(colours) + 1)[1:].cumsum() / mean_skin().sum()
    kept = min(1 + int(np.sum(covered < space.coverage)), len(colours), space.colours)
    return labels * (labels <= kept), colours[:kept]


def _far_apart(space: Regions, most: int = 16) -> Float[np.ndarray, "paints 3"]:
    """Returns the darkest paint, and then each time the one least like those before it."""
    paints = np.unique((space.palette or load_palette("face-paint")).colours, axis=0)
    order = [int(np.argmin(paints @ LUMA))]
    while len(order) < min(most, len(paints)):
        gaps = paints[:, None] - paints[order]
        nearest = np.linalg.norm(gaps, axis=2).min(axis=1)
        order.append(int(nearest.argmax()))
    return paints[order]
