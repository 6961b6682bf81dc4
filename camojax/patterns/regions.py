"""Free shapes in a few paints, with bare skin between them.

Each paint has a smooth field over the face. A point takes the paint whose field is highest, or stays bare if
none is above zero. The search moves the fields; what is scored and saved is the outlines traced from them.
"""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from camojax.console import counted
from camojax.ops.painting import straight_through
from camojax.patterns.arguments import set_fields, to_levels, to_number, to_palette, to_zones
from camojax.patterns.bands import MIN_WIDTH
from camojax.patterns.colours import DARK, LUMA, MAX_PAINTS_IN_SHAPES, nearest_paints
from camojax.patterns.palettes import Palette
from camojax.patterns.pictures import REACH, grid, sample_picture
from camojax.patterns.shapes import Labels, Shapes, contrast_error, make_paintable, trace
from camojax.patterns.space import Space
from camojax.patterns.zones import MASK_SIDE, Zones, look_up, mean_skin
from camojax.types import Field, Json, Numbers, Rgba

SPACING = 0.04  # crop widths between a field's control points: 8 mm
_ACROSS = SPACING * np.arange(-round(0.4 / SPACING), round(0.4 / SPACING) + 1, dtype=np.float32)
_DOWN = np.arange(-0.34, 0.6, SPACING, dtype=np.float32)
_FINER = 3  # cells of the grid that a search samples, between two control points
SLOPE = 6  # turns the width of an edge into a softmax's temperature
WARM = 0.15  # the temperature that gradients see, so that a shape can appear where there is none
MOST_CLEANINGS, NUDGE = 8, 0.06  # the second is the noise on the weights in each but the first
FAITHFUL = 0.035  # a `contrast_error` that needs no further cleaning
DISTINCT_CONTROLS = 100  # tracing takes time, so more controls than this repeat


class Fields(NamedTuple):
    """The params of a search for free shapes."""

    weights: Float[Numbers, "*batch paints rows columns"]  # each field at its control points
    colours: Float[Numbers, "*batch paints 3"]


def _to_unit_rms(gradient: Array, _: Array | None) -> Array:
    return gradient / (jnp.sqrt(jnp.square(gradient).mean()) + 1e-12)


@dataclass(frozen=True)
class Regions(Space):
    """Free shapes. Its params are `Fields` during a search, and `Shapes` once they are finished.

    Args:
        colours: The most paints that a pattern uses.
        palette: The paints to choose from, if any, as `--palette` takes them.
        coverage: The largest share of the mean face's skin that may carry paint.
        dark_coverage: The same, for dark paints alone.
        zones: The names of the zones that stay bare.
        symmetric: Whether the left mirrors the right.
        levels: The lowest and the highest of each channel, without a palette.
    """

    colours: int = 3
    # pyrefly: ignore[bad-override]
    palette: Palette | None = None
    coverage: float = 1
    dark_coverage: float = 0.5
    zones: Zones = Zones(("upper-lip",))
    symmetric: bool = False
    levels: tuple[int, int] = (0, 255)
    like: tuple[tuple[tuple[int, ...], ...], float] | None = None  # the paints and coverage of its controls

    name = "regions"
    lr_scale = Fields(1.0, 20)
    # Adam would move every control point at one pace, where paint is best spent on those that matter most.
    # pyrefly: ignore[bad-argument-type]
    preconditioner = optax.chain(optax.stateless_with_tree_map(_to_unit_rms), optax.ema(0.8))
    CONTROLS: ClassVar[dict[str, str]] = {"random": "random", "chevrons": "equally covering chevron"}

    def __post_init__(self) -> None:
        set_fields(
            self,
            colours=to_number("colours", self.colours, 1, MAX_PAINTS_IN_SHAPES, whole=True),
            palette=to_palette(self.palette, 1),
            coverage=to_number("coverage", self.coverage, 0, 1),
            dark_coverage=to_number("dark_coverage", self.dark_coverage, 0, 1),
            zones=to_zones(self.zones),
            levels=to_levels(self.levels),
        )

    def init(self, key: PRNGKeyArray) -> Fields:
        """Draws faint blobs, which gradients soon overrule, in dark and light paints in turn."""
        blobs, tints, order = jax.random.split(key, 3)
        # A flat draw gives the same numbers, and compiles sooner.
        noise = jax.random.normal(blobs, (self.colours * len(_DOWN) * len(_ACROSS),))
        weights = 0.1 * noise.reshape(self.colours, len(_DOWN), len(_ACROSS))
        light = (jnp.arange(self.colours) + jax.random.bernoulli(order, 0.25)) % 2
        shares = 0.6 * light[:, None] + 0.4 * jax.random.uniform(tints, (self.colours, 3))
        return self.project(Fields(weights, self.levels[0] + np.ptp(self.levels) * shares))

    def starts(self, rng: np.random.Generator, count: int) -> Fields:
        """Makes sure that the first paint varies, since no gradient turns dark marks into light ones."""
        weights, colours = map(np.array, super().starts(rng, count))
        if count > 1 and np.ptp(colours[:, 0].mean(axis=1)) < np.ptp(self.levels) * 0.4:
            colours[-1] = sum(self.levels) - colours[-1]
        return Fields(weights, colours)

    def render(self, params: Fields, u: Field, v: Field, edge: Any) -> Rgba:
        fields = _at_points(params.weights, u.ravel(), v.ravel())
        fields = jnp.pad(fields, [(1, 0), (0, 0)])  # Bare skin has a field of 0.
        warm = jax.nn.softmax(fields / WARM, axis=0)
        shares = straight_through(jax.nn.softmax(fields / (SLOPE * edge), axis=0), warm)[1:]
        cover = shares.sum(axis=0, keepdims=True)
        # Where there is next to no paint, the colour is that of the paint that would come first.
        mix = shares + 0.01 * jax.lax.stop_gradient(warm[1:]) + 1e-9
        paints = straight_through(self._paints(params.colours), params.colours)
        rgb = jnp.matmul(paints.T, mix / mix.sum(axis=0, keepdims=True), precision="highest")
        cover *= look_up(self._allowed, u.ravel(), v.ravel())[None]
        return jnp.concatenate([rgb, cover]).T.reshape(*u.shape, 4)

    def project(self, params: Fields) -> Fields:
        """Lowers the fields until they keep to the coverage."""
        weights, colours = jnp.clip(params.weights, -1, 1), jnp.clip(params.colours, *self.levels)
        if self.symmetric:
            weights = (weights + weights[..., ::-1]) / 2
        dark = (self._paints(colours) @ LUMA < DARK)[:, None, None]
        allowed, skin = self._allowed[::4, ::4], mean_skin()[::4, ::4].sum()

        def excess(rivals: Array, floor: Any, share: float) -> Array:
            lead = _on_mask(jnp.where(rivals, weights, -9), 4).max(axis=0) - floor
            ordered, most = jnp.sort(lead[allowed], descending=True), int(share * skin)
            return jnp.maximum(ordered[most], 0) if most < len(ordered) else jnp.zeros(())

        weights -= excess(jnp.ones_like(dark), 0, self.coverage)
        if self.dark_coverage < self.coverage:
            light = jnp.maximum(_on_mask(jnp.where(dark, -9, weights), 4).max(axis=0), 0)
            weights -= dark * excess(dark, light, 0.94 * self.dark_coverage)  # cleaning adds some
        return Fields(weights, colours)

    def finalise(self, params: Fields) -> Shapes:
        """Traces outlines that a hand can paint, within the coverage.

        Cleaning one sliver can open a large hole, so it keeps the most faithful of a few nudged attempts,
        among those that leave no sliver.
        """
        weights, colours = super().finalise(params)
        paints, rng = np.asarray(self._paints(colours)).round(), np.random.default_rng(0)
        fields, tried = np.asarray(_on_mask(weights)), []
        wanted = (1 + fields.argmax(axis=0)) * (fields.max(axis=0) > 0)
        for attempt in range(MOST_CLEANINGS):
            noise = NUDGE * rng.normal(size=weights.shape).astype(np.float32) * (attempt > 0)
            noise = (noise + noise[..., ::-1]) / 2 if self.symmetric else noise
            shapes = self._outline(np.asarray(_on_mask(weights + noise)), paints)
            tried.append((contrast_error(shapes, wanted, paints, self._allowed) + shapes.has_slivers, shapes))
            if tried[-1][0] < FAITHFUL:
                break
        return min(tried, key=lambda each: each[0])[1]

    def between_rounds(self, params: Fields) -> Fields:
        """Fits the fields to their finished shapes, so that the next round makes up for the cleaning."""
        shapes, paints = self.finalise(params), np.asarray(self._paints(params.colours)).round()
        u, v = (w[::2, ::2] for w in grid(MASK_SIDE, REACH))
        rgba = sample_picture(shapes.picture, u, v, 0)
        gaps = np.abs(rgba[None, ..., :3] - paints[:, None, None]).sum(axis=-1)
        labels = (rgba[..., 3] > 0.5) * (1 + gaps.argmin(axis=0))
        return params._replace(weights=np.asarray(_fit(params.weights, labels, self._allowed[::2, ::2])))

    def fitted_to(self, labels: np.ndarray, colours: np.ndarray) -> Fields:
        """Fields that follow a map of which paint goes where, as far as the coverage and zones allow."""
        bare = np.full((self.colours, len(_DOWN), len(_ACROSS)), -0.5, np.float32)
        return super().finalise(Fields(_fit(bare, labels[::2, ::2], self._allowed[::2, ::2]), colours))

    def draw(self, params: Shapes, u: Field, v: Field, edge: float) -> Rgba:
        return sample_picture(params.picture, u, v, edge)

    @property
    def label(self) -> str:
        paints, coverage = self.like or ((None,) * self.colours, self.coverage)
        return f"regions, {counted(len(paints), 'paint')} on {coverage:.0%} of the skin"

    def around(self, params: Shapes) -> "Regions":
        paints = tuple(map(tuple, self.paints(params).astype(int).tolist()))
        return replace(self, like=(paints, params.coverage)) if paints else self

    def controls(self, kind: str, rng: np.random.Generator, count: int) -> list[Shapes]:
        """Draws random shapes, or chevrons, that use as much of the same paints."""
        paints, coverage = self.like or (((0, 0, 0),), self.coverage)
        colours, (u, v), drawn = np.array(paints, np.float32), grid(MASK_SIDE, REACH), []
        for _ in range(min(count, DISTINCT_CONTROLS) if kind == "random" else -(-count // 5)):
            if kind == "random":
                weights = rng.normal(size=(len(paints), len(_DOWN), len(_ACROSS))).astype(np.float32)
                fields = np.asarray(_on_mask(weights + self.symmetric * weights[..., ::-1]))
                drawn.append(self._outline(fields, colours, coverage))
            else:
                slant = rng.choice([-1, 1]) * np.radians(rng.uniform(25, 48))
                duty = min(coverage, 0.5 if len(paints) == 1 else 1)  # One paint needs gaps to make bands.
                bands = (abs(u) * np.sin(slant) + v * np.cos(slant)) * duty
                number, within = np.divmod(bands / MIN_WIDTH + rng.uniform(0, len(paints)), 1)
                labels = (within < self._level(within, coverage)) * self._allowed * (1 + number % len(paints))
                drawn.append(trace(labels.astype(np.uint8), colours))
        return list(itertools.islice(itertools.cycle(drawn), count)) if kind == "random" else drawn

    def describe(self, params: Shapes) -> str:
        shapes, paints = counted(len(params.outlines), "shape"), counted(len(self.paints(params)), "paint")
        return f"{shapes} in {paints}, on {params.coverage:.0%} of the skin."

    def paints(self, params: Shapes) -> Float[np.ndarray, "paints 3"]:
        return np.unique(params.colours, axis=0)

    def to_json(self, params: Shapes) -> Json:
        searched = {key: getattr(self, key) for key in _STORED} | self.zones.to_json()
        return {"format": 2, "family": self.name, "shapes": params.to_json(), "space": searched}

    @staticmethod
    def from_json(data: Json, palette: Palette | None) -> tuple["Regions", Shapes]:
        """Reads a file's space and pattern. Raises KeyError, TypeError or ValueError if it has none."""
        shapes, searched = Shapes.from_json(data["shapes"]), dict(data.get("space", {}))
        stored = {key: convert(searched[key]) for key, convert in _STORED.items() if key in searched}
        space = Regions(palette=palette, zones=Zones.from_json(searched), **stored)
        if len(space.paints(shapes)) > MAX_PAINTS_IN_SHAPES or not space._allowed.any():
            raise ValueError(f"its shapes must use up to {MAX_PAINTS_IN_SHAPES} paints, and leave some skin")
        return space.around(shapes), shapes

    @cached_property
    def _allowed(self) -> np.ndarray:
        allowed = mean_skin() & ~self.zones.bare
        return allowed & allowed[:, ::-1] if self.symmetric else allowed

    def _paints(self, colours: Numbers) -> Numbers:
        return nearest_paints(colours, self.palette.colours) if self.palette else colours

    def _level(self, values: np.ndarray, coverage: float) -> float:
        """Returns the value below which lies that share of the skin, within what may be painted."""
        share = np.clip(coverage * mean_skin().sum() / self._allowed.sum(), 0, 1)
        return float(np.quantile(values[self._allowed], share))

    def _outline(self, fields: np.ndarray, colours: np.ndarray, wanted: float | None = None) -> Shapes:
        """Traces the fields, and shifts them until the cleaned area is as `wanted`, or as it was before."""
        paints, same = np.unique(colours, axis=0, return_inverse=True)
        fields = np.array([fields[same.ravel() == paint].max(axis=0) for paint in range(len(paints))])
        dark, skin = np.flatnonzero(paints @ LUMA < DARK), mean_skin().sum()
        wanted = wanted or min(((fields.max(axis=0) > 0) & self._allowed).sum() / skin, self.coverage)
        aim, best = wanted, trace(np.zeros(fields.shape[1:], np.uint8), paints)
        for attempt in range(40):
            top = fields.max(axis=0)
            painted = (-top < self._level(-top, aim)) * self._allowed
            labels: Labels = (painted * (1 + fields.argmax(0))).astype(np.uint8)
            labels = make_paintable(labels, self._allowed, self.symmetric)
            if np.isin(labels, dark + 1).sum() > (self.dark_coverage - 0.01) * skin:
                fields[dark] -= 0.02 * (1 + attempt) * np.ptp(fields) / 2
                aim -= 0.01
                continue
            shapes = trace(labels, paints)
            is_closer = abs(shapes.coverage - wanted) < abs(best.coverage - wanted)
            if is_closer and shapes.coverage <= self.coverage:
                best = shapes
            if abs(best.coverage - wanted) < 0.01 or (attempt > 1 and best.outlines):
                break
            aim += wanted - 0.005 - shapes.coverage
        return best


_STORED: dict[str, Any] = {
    "colours": int,
    "coverage": float,
    "dark_coverage": float,
    "symmetric": bool,
    "levels": lambda levels: tuple(map(int, levels)),
}


def _basis(points: Numbers, centres: np.ndarray) -> Float[Array, "centres points"]:
    """Evaluates cubic B-splines. They add up to 1, so lowering every weight lowers the field by as much."""
    gaps = jnp.abs(jnp.clip(points, centres[1], centres[-2])[None] - centres[:, None]) / SPACING
    return (jnp.maximum(2 - gaps, 0) ** 3 - 4 * jnp.maximum(1 - gaps, 0) ** 3) / 6


def _at_points(weights: Numbers, u: Field, v: Field) -> Float[Numbers, "paints points"]:
    """Interpolates the fields from a finer grid, which is far faster than splines at each point."""
    down, across = (np.linspace(w[1], w[-2], _FINER * (len(w) - 3) + 1, dtype="f") for w in (_DOWN, _ACROSS))
    fine = jnp.einsum(
        "ry,prc,cx->yxp", _basis(down, _DOWN), weights, _basis(across, _ACROSS), precision="highest"
    )
    corners = jnp.concatenate([fine[:-1, :-1], fine[:-1, 1:], fine[1:, :-1], fine[1:, 1:]], axis=2)
    (row, y), (column, x) = (
        (jnp.floor(place), place - jnp.floor(place))
        for w, axis in ((v, down), (u, across))
        for place in [jnp.clip((w - axis[0]) * (_FINER / SPACING), 0, len(axis) - 1.001)]
    )
    cells = (row * corners.shape[1] + column).astype(int)
    shares = jnp.stack([(1 - y) * (1 - x), (1 - y) * x, y * (1 - x), y * x])
    cells, shares = jax.lax.optimization_barrier((cells, shares))  # or each reader works them out again
    taken = corners.reshape(-1, corners.shape[2]).at[cells].get(mode="promise_in_bounds")
    taken = jax.lax.optimization_barrier(taken.T)
    return sum(share[None] * corner for share, corner in zip(shares, jnp.split(taken, 4), strict=True))


@partial(jax.jit, static_argnums=1)
def _on_mask(weights: Numbers, stride: int = 1) -> Float[Array, "paints rows columns"]:
    """Returns the fields at the pixels of a zone's mask."""
    axis = grid(MASK_SIDE, REACH)[0][0, ::stride]
    return jnp.einsum("ry,prc,cx->pyx", _basis(axis, _DOWN), weights, _basis(axis, _ACROSS))


@jax.jit
def _fit(weights: Numbers, labels: Numbers, where: Numbers) -> Array:
    """Weights near these whose fields give each pixel its label."""

    def loss(weights: Array) -> Array:
        logits = jnp.pad(_on_mask(weights, 2), [(1, 0), (0, 0), (0, 0)]) / WARM
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels, axis=0).sum(where=where)

    return jax.lax.fori_loop(0, 100, lambda _, w: jnp.clip(w - 0.01 * jax.grad(loss)(w), -1, 1), weights)
