"""The paintable space: its bounds, draws from it, and the ways back into it."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from camojax.patterns.families import FAMILIES, PAPER_FAMILIES
from camojax.patterns.families.family import SHAPE_NUMBERS
from camojax.patterns.palettes import Palette
from camojax.patterns.pattern import Pattern

MIN_WIDTH, MAX_WIDTH = 1 / 16, 1 / 2
NARROW_WIDTH = 1.5 * MIN_WIDTH
MIN_COLOURS, MAX_COLOURS = 2, 64
PIGMENT_RANGE = (24, 236)  # the darkest and the brightest that paint is taken to be, in each channel
# How far the angle may be from pi / 2, where bands are level.
SLANTS = {"any": (0, math.pi / 2), "diagonal": (math.radians(25), math.radians(48))}
LUMA = np.array([0.299, 0.587, 0.114])
PAINT_TOLERANCE = 4  # levels that each channel may stray from its paint


@dataclass(frozen=True)
class Space:
    families: tuple[str, ...] = PAPER_FAMILIES
    colours: int = 3
    palette: Palette | None = None  # None is the unconstrained mode
    free_phase: bool = True
    levels: tuple[int, int] = (0, 255)  # of each channel
    slants: str = "any"

    @property
    def limits(self) -> Float[np.ndarray, "2 2"]:
        return np.array([self.levels, SLANTS[self.slants]], np.float32)

    @property
    def mode(self) -> str:
        return "constrained" if self.palette else "unconstrained"

    def sample(self, rng: np.random.Generator, count: int, narrow: bool = False) -> Pattern:
        """Even draws, families in turn. `narrow` gives thin bands of strong contrast, as winners have."""
        families = np.resize([list(FAMILIES).index(name) for name in self.families], count)
        width = rng.uniform(MIN_WIDTH, NARROW_WIDTH if narrow else MAX_WIDTH, count)
        side, (least, most) = rng.uniform(-1, 1, count), SLANTS[self.slants]
        angle = math.pi / 2 + np.sign(side) * least + side * (most - least)
        phase = rng.uniform(0, self.colours * self.free_phase, count)
        corners = np.take(self.levels, np.indices((2, 2, 2)).reshape(3, 8).T)
        paints = self.palette.colours if self.palette else corners
        if narrow:
            colours = _contrasting(paints, rng, count, self.colours)
        elif self.palette:
            colours = rng.choice(paints, (count, self.colours))
        else:
            colours = rng.uniform(*self.levels, (count, self.colours, 3))
        shape = rng.uniform(*shape_bounds()[:, families])
        numbers = (field.astype(np.float32) for field in (width, angle, phase, colours, shape))
        return Pattern(families.astype(np.int32), *numbers)

    def settle(self, patterns: Pattern) -> Pattern:
        """The patterns as they are scored and saved: in bounds, on the palette, in whole colour levels."""
        inside = clip(patterns, self.limits)
        colours = project(inside.colours, self.palette.colours) if self.palette else inside.colours
        return Pattern(*map(np.asarray, inside._replace(colours=np.round(colours))))


def _contrasting(
    paints: Float[np.ndarray, "paints 3"], rng: np.random.Generator, count: int, colours: int
) -> Float[np.ndarray, "count colours 3"]:
    """Dark and light in turn, the darkest and the lightest most often. An odd one out is any paint."""
    by_brightness = paints[np.argsort(paints @ LUMA)]
    depth = (rng.random((count, colours)) ** 2 * len(paints) / 2).astype(int)
    ranks = np.where(np.arange(colours)[None] % 2, len(paints) - 1 - depth, depth)
    if colours % 2:
        ranks[:, -1] = rng.integers(len(paints), size=count)
        ranks[:, :-1] = np.where(rng.random((count, 1)) < 0.5, ranks[:, :-1], ranks[:, -2::-1])
    return by_brightness[ranks]


def shape_bounds() -> Float[np.ndarray, "2 families numbers"]:
    """The lowest and the highest of each family's own numbers."""
    rows = [
        [*family.shape.values(), *[(0, 0)] * (SHAPE_NUMBERS - len(family.shape))]
        for family in FAMILIES.values()
    ]
    return np.array(rows, np.float32).transpose(2, 0, 1)


def clip(pattern: Pattern, limits: Float[ArrayLike, "2 2"] | None = None) -> Pattern:
    """Brings every number back within its bounds. Phase is periodic, so it wraps."""
    (darkest, lightest), (least, most) = jnp.asarray(Space().limits if limits is None else limits)
    side = jnp.where(pattern.angle < math.pi / 2, -1, 1)
    near, far = math.pi / 2 + side * least, math.pi / 2 + side * most
    return pattern._replace(
        width=jnp.clip(pattern.width, MIN_WIDTH, MAX_WIDTH),
        angle=jnp.clip(pattern.angle, jnp.minimum(near, far), jnp.maximum(near, far)),
        phase=jnp.mod(pattern.phase, pattern.colours.shape[-2]),
        colours=jnp.clip(pattern.colours, darkest, lightest),
        shape=jnp.clip(pattern.shape, *jnp.asarray(shape_bounds())[:, pattern.family]),
    )


def project(
    colours: Float[ArrayLike, "*batch 3"], paints: Float[ArrayLike, "paints 3"]
) -> Float[Array, "*batch 3"]:
    """Moves each colour to within the tolerance of its nearest paint."""
    colours, paints = jnp.asarray(colours), jnp.asarray(paints)
    gaps = colours.reshape(-1, 1, 3) - paints[None]
    nearest = paints[jnp.square(gaps).sum(axis=-1).argmin(axis=-1)].reshape(colours.shape)
    return jnp.clip(colours, nearest - PAINT_TOLERANCE, nearest + PAINT_TOLERANCE)
