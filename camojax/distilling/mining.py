"""Patterns to train on: random ones, the teacher's hardest, and those that fool the student."""

from dataclasses import replace

import jax
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Float

from camojax.devices import Devices
from camojax.distilling.batches import Style
from camojax.faces.collection import Faces, Pairs
from camojax.faces.detection.masks import paintable_masks
from camojax.patterns.bands import Bands
from camojax.patterns.colours import PIGMENT_RANGE
from camojax.patterns.regions import Fields, Regions
from camojax.patterns.space import concatenate, take
from camojax.recognisers.recogniser import Recogniser
from camojax.runtime.autotune import choose_chunk
from camojax.runtime.populations import init_populations, run_populations
from camojax.runtime.schedule import Round, Schedule
from camojax.runtime.task import AnchoredModel, Population, Task
from camojax.search.algorithm import trainable, with_trainable
from camojax.sweep.surfaces import surfaces
from camojax.types import DEFAULT_OPACITY, Params

_MARKS = Regions(colours=1, coverage=0.25, levels=PIGMENT_RANGE)
STYLES = (
    Style(Bands(), DEFAULT_OPACITY, False),
    Style(Bands(colours=6, levels=PIGMENT_RANGE), DEFAULT_OPACITY, True),
    Style(Regions(levels=PIGMENT_RANGE), DEFAULT_OPACITY, True),
    Style(_MARKS, 0.85, True),
    Style(_MARKS, 0.7, True),
)
HARDEST_SHARE = 0.05
_SEARCHES: dict[type, Schedule] = {
    Bands: Schedule((Round(48, 3, 1, 0.4), Round(12, 12, 2, 0.25))),
    Regions: Schedule((Round(2, 60, 4, 0.4),)),
}
_SEARCHED_FACES = 256


def random_patterns(style: Style, count: int, rng: np.random.Generator) -> Params:
    """Draws patterns, most of them like a search's starts and some from all over the space."""
    if isinstance(space := style.space, Bands):
        return near(style, concatenate([space.sample(rng, count, n > 0) for n in range(4)]), count, rng)
    weights, colours = space.starts(rng, 64)
    return near(style, Fields(5 * weights, colours), count, rng, reach=2)


def hard_patterns(
    style: Style, earlier: Params, similarities: Float[np.ndarray, " n"], count: int, rng: np.random.Generator
) -> Params:
    """Draws patterns near the earlier ones that lowered the teacher's similarity most."""
    hardest = np.argsort(similarities)[: max(1, round(HARDEST_SHARE * len(similarities)))]
    return near(style, take(earlier, hardest), count, rng)


def fooling_patterns(
    style: Style, student: Recogniser, faces: Faces, pairs: Pairs, count: int, rng: np.random.Generator
) -> Params:
    """Draws patterns near those that a search on the student visits, where its errors would matter."""
    pairs = pairs.take(rng.choice(len(pairs.first), _SEARCHED_FACES))
    crops, anchors = faces.crops[pairs.first], student.embed(faces.crops[pairs.second])
    model = AnchoredModel(student, 0.0, anchors, (student.embed(crops) * anchors).sum(axis=1))
    search = [Population((model,), style.space)], _SEARCHES[type(style.space)], style.opacity
    task = Task(crops, paintable_masks(faces, pairs.first), *search, int(rng.integers(2**31)))
    task = replace(task, surfaces=surfaces(faces, pairs.first) if style.camera else None)
    readings = run_populations(task, init_populations(task), Devices.every(choose_chunk(task)), reports=True)
    steps = [take(step.params, step.running) for reading in readings for step in reading.steps]
    return near(style, concatenate(steps[len(steps) // 4 :]), count, rng)


def near(style: Style, patterns: Params, count: int, rng: np.random.Generator, reach: float = 1) -> Params:
    """Draws patterns from a batch, and moves each at random by up to a few steps of the optimiser."""
    chosen = take(patterns, rng.integers(len(jax.tree.leaves(patterns)[0]), size=count))
    spread, numbers = 0.5 * reach * rng.random(count), trainable(chosen)

    def moved(values: np.ndarray, scale: float) -> np.ndarray:
        noise = rng.normal(size=values.shape) * spread.reshape(-1, *[1] * (values.ndim - 1))
        return np.asarray(values + scale * noise, np.float32)

    numbers = jax.tree.map(moved, numbers, jax.tree.broadcast(style.space.lr_scale, numbers))
    return Devices.local(4).map(_project, Partial(style.space.project), with_trainable(chosen, numbers))


def _project(project: Partial, patterns: Params) -> Params:
    return jax.vmap(project)(patterns)
