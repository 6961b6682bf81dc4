"""A few brush strokes over a base coat, mirrored left and right.

A stroke is a smooth curve through a few points on the wearer's left half of the face, where u is positive.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.interpolate import CubicSpline

from camojax.console import counted
from camojax.errors import InputError, did_you_mean
from camojax.ops.painting import in_memory, straight_through
from camojax.patterns.arguments import set_fields, to_number, to_palette, to_zones
from camojax.patterns.colours import DARK, LIGHT, LUMA, PIGMENT_RANGE, nearest_paints
from camojax.patterns.palettes import Palette, load_palette, parse_hex, to_hex
from camojax.patterns.pictures import REACH, grid
from camojax.patterns.space import Space, unstack
from camojax.patterns.zones import MASK_SIDE, Zones, look_up, mean_skin, nearest_inside
from camojax.types import CROP, PIXEL_MM, Field, Json, Numbers, Rgba

CROP_MM = CROP * PIXEL_MM
MAX_STROKES, MAX_PAINTS = 20, 4
MIN_WIDTH_MM, MAX_WIDTH_MM = 6, 20
POINTS = 4  # that a searched stroke passes through
PIECES = 4  # straight pieces that stand for the curve between two of its points
MOST_COVER = 0.45  # the share of the skin beyond which strokes are made thinner
SOFTNESS_MM = 1.6  # of the edges that gradients see


class StrokePattern(NamedTuple):
    """One pattern of strokes, or with leading axes a batch of them."""

    points: Float[Numbers, "*batch strokes points 2"]  # (u, v)
    widths: Float[Numbers, "*batch strokes"]  # millimetres
    colours: Float[Numbers, "*batch paints 3"]  # the strokes are shared out among these, in order


@dataclass(frozen=True)
class Strokes(Space):
    """Mirrored brush strokes over a base coat. Its params are a `StrokePattern`.

    Args:
        strokes: How many lie on each side of the face.
        base: The paint under the strokes: the name of one in the palette, a colour such as "#f5f5f0", or
            "none" for bare skin. "auto" takes the palette's lightest paint, or bare skin if none is light.
        palette: The paints to choose from, as `--palette` takes them. With None, strokes take any colour.
        colours: How many paints the strokes use, beside the base.
        zones: The names of the zones that stay bare.
    """

    strokes: int = 8
    base: str = "auto"
    # pyrefly: ignore[bad-override]
    palette: Palette | None = load_palette("face-paint")  # noqa: RUF009 (it is frozen)
    colours: int = 1
    zones: Zones = Zones()
    like: tuple[tuple[float, ...], ...] = ()  # the paints that its controls use

    name = "strokes"
    default_opacity = 0.85
    lr_scale = StrokePattern(0.04, 4, 40)
    CONTROLS: ClassVar[dict[str, str]] = {"random": "random", "chevrons": "chevron"}

    def __post_init__(self) -> None:
        set_fields(self, palette=to_palette(self.palette, 1), zones=to_zones(self.zones))
        to_number("strokes", self.strokes, 1, MAX_STROKES, whole=True)
        to_number("colours", self.colours, 1, min(MAX_PAINTS, self.strokes), whole=True)
        if not len(self._stroke_paints):
            raise InputError(f"--base {self.base} leaves no paint for the strokes: add one to --palette.")
        if not self._may_hold_points.any():
            raise InputError("--avoid leaves only the upper lip, where no stroke may lie alone: avoid less.")

    @cached_property
    def base_colour(self) -> Float[np.ndarray, "3"] | None:
        """The colour of the base coat, or None where the strokes lie on bare skin."""
        word, paints = str(self.base).strip().lower(), self.palette or load_palette("face-paint")
        if word == "none":
            return None
        if word == "auto":
            colours = np.unique(paints.colours, axis=0)
            lightest = colours[np.argmax(colours @ LUMA)]
            return lightest if len(colours) > 1 and lightest @ LUMA >= LIGHT else None
        names = {name.lower(): code for name, code in paints.paints}
        if not (code := names.get(word) or parse_hex(word)):
            raise InputError(
                f"--base {self.base} is not auto, none, a colour such as '#f5f5f0', or the name of a paint "
                f"in the palette.{did_you_mean(word, names)}"
            )
        if self.palette and code not in [each for _, each in paints.paints]:
            raise InputError(f"--base {self.base} is not in the palette: add it to --palette.")
        return Palette("", ((code, code),)).colours[0]

    @property
    def has_contrast(self) -> bool:
        """Whether the base is light and a dark paint is left for the strokes, which is what protects."""
        base = self.base_colour
        return base is not None and base @ LUMA >= LIGHT and min(self._stroke_paints @ LUMA) < DARK

    @property
    # pyrefly: ignore[bad-override]
    def is_mirrored(self) -> bool:
        return type(self).render is Strokes.render and self.zones.is_symmetric

    def init(self, key: PRNGKeyArray) -> StrokePattern:
        """Evenly spaced chevrons that point up or down, in the paint that contrasts most with the base."""
        slant, phase, jitter, paints = jax.random.split(key, 4)
        slope = jax.random.uniform(slant, minval=-1)
        slope = jnp.sign(slope) * jnp.tan(jnp.radians(25 + 23 * abs(slope)))
        across = np.linspace(0, 0.33, POINTS, dtype=np.float32)[None]
        heights = -0.3 + 0.82 * (jnp.arange(self.strokes) + jax.random.uniform(phase)) / self.strokes
        down = heights[:, None] + slope * (across - across.mean())
        points = jnp.stack(jnp.broadcast_arrays(across, down), axis=-1)
        points += 0.01 * jax.random.normal(jitter, points.shape)
        colours = jax.random.choice(paints, self._stroke_paints, (self.colours,))
        widths = jnp.full(self.strokes, 64 / self.strokes)
        return self.project(StrokePattern(points, widths, colours.at[-1].set(self._stroke_paints[0])))

    def render(self, params: StrokePattern, u: Field, v: Field, edge: Any) -> Rgba:
        paints = straight_through(self._in_palette(params.colours), params.colours)
        bare = self.base_colour is None
        under = paints[0] if self.base_colour is None else self.base_colour
        rgb, cover = under[:, None], jnp.full((1, u.size), 1.0 - bare)
        across, down = abs(u).ravel(), v.ravel()
        # No stroke is painted right under the nose, where even a part of one would look like a moustache.
        clear = CROP_MM * jnp.maximum(across - 0.09, abs(down - 0.265) - 0.06)
        for paint, strokes in zip(paints, paint_groups(params), strict=True):
            depth = _depth(params.points[strokes], params.widths[strokes], across, down)
            depth = jnp.minimum(depth, clear)[None]
            # The recogniser sees a sharp edge, but the gradient is that of a soft one, which reaches further.
            sharp = jnp.clip(depth / (edge * CROP_MM + 1e-6) + 0.5, 0, 1)
            ink = straight_through(sharp, jax.nn.sigmoid(depth / SOFTNESS_MM))
            cover += ink * (1 - cover)
            rgb += (paint[:, None] - rgb) * ink / jnp.maximum(cover, 0.01)
        if self.zones:
            cover *= look_up(~self.zones.bare, u.ravel(), v.ravel())[None]
        return jnp.concatenate([rgb, cover]).T.reshape(*u.shape, 4)

    def project(self, params: StrokePattern) -> StrokePattern:
        """Moves each point onto skin other than the upper lip, and thins strokes that cover too much."""
        points = jnp.clip(params.points, np.array([[[0, -REACH]]]), REACH)
        column, row = jnp.clip((points.T + REACH) * (MASK_SIDE / 2 / REACH), 0, MASK_SIDE - 1).astype(int)
        allowed = look_up(self._may_hold_points, points[..., 0], points[..., 1])[..., None] > 0
        points = jnp.where(allowed, points, jnp.asarray(self._nearest_places)[row.T, column.T])
        widths = jnp.clip(params.widths, MIN_WIDTH_MM, MAX_WIDTH_MM)
        excess = jnp.maximum(jnp.quantile(_depth(points, widths, *_skin_samples()), 1 - MOST_COVER), 0)
        widths = jnp.maximum(widths - 2 * excess, MIN_WIDTH_MM)
        return StrokePattern(points, widths, jnp.clip(params.colours, *PIGMENT_RANGE))

    def finalise(self, params: StrokePattern) -> StrokePattern:
        """Projects the pattern, gives it exactly the palette's paints, and rounds it as its file does."""
        inside = super().finalise(params)
        return _from_json(_to_json(inside._replace(colours=np.asarray(self._in_palette(inside.colours)))))

    def recolour(self, params: StrokePattern) -> StrokePattern:
        """Fits a finished pattern of any palette to this space's paints and zones.

        The result can be scored or saved as it is, or be the start of a search with as many strokes.
        """
        return self.finalise(params._replace(colours=np.resize(self._stroke_paints, (self.colours, 3))[::-1]))

    def around(self, params: StrokePattern) -> "Strokes":
        return replace(self, like=tuple(map(tuple, params.colours.tolist())))

    def controls(self, kind: str, rng: np.random.Generator, count: int) -> list[StrokePattern]:
        """As many strokes in the same paints: random walks, or the chevrons that a search starts from."""
        drawn = self.starts(rng, count if kind == "random" else -(-count // 5))
        if self.like:
            drawn = drawn._replace(colours=np.full(drawn.colours.shape, self.like, np.float32))
        if kind == "random":
            first = rng.uniform((0, -0.3), (0.33, 0.52), (count, self.strokes, 1, 2))
            points = first + rng.normal(0, 0.08, drawn.points.shape).cumsum(axis=2)
            drawn = drawn._replace(points=points.astype(np.float32))
        return [self.finalise(params) for params in unstack(drawn)]

    @property
    def label(self) -> str:
        return f"{self.strokes} strokes a side on {'bare skin' if self.base_colour is None else 'a base'}"

    def describe(self, params: StrokePattern) -> str:
        names = [self.palette.nearest_paint(c) if self.palette else to_hex(c) for c in self.paints(params)]
        base = "bare skin" if self.base_colour is None else f"a base of {names.pop(0)}"
        count, paints = len(params.widths), " and ".join(dict.fromkeys(names))
        return f"{counted(count, 'mirrored stroke')} a side in {paints}, on {base}."

    def paints(self, params: StrokePattern) -> Float[np.ndarray, "paints 3"]:
        """The base, if there is one, and then the paints of the strokes."""
        return np.array([*([] if self.base_colour is None else [self.base_colour]), *params.colours])

    def to_json(self, params: StrokePattern) -> Json:
        base = None if self.base_colour is None else self.base_colour.astype(int).tolist()
        space = self.zones.to_json()
        return {"format": 3, "family": self.name, "base": base, **_to_json(params), "space": space}

    @staticmethod
    def from_json(data: Json, palette: Palette | None) -> tuple["Strokes", StrokePattern]:
        """The space and the pattern in a file. Raises KeyError, TypeError or ValueError if it is not one."""
        params, zones = _from_json(data), Zones.from_json(dict(data.get("space", {})))
        base = "none" if data["base"] is None else to_hex(_read_colours([data["base"]])[0])
        try:
            space = Strokes(len(params.widths), base, palette, len(params.colours), zones)
        except InputError:
            raise ValueError(
                f"it must have 1 to {MAX_STROKES} strokes in up to {MAX_PAINTS} colours, skin to paint them "
                "on, and its base and one more paint in any palette"
            ) from None
        if not np.array_equal(space._in_palette(params.colours), params.colours):
            raise ValueError("its colours must be paints of its palette, other than the base")
        return space.around(params), params

    @cached_property
    def _stroke_paints(self) -> Float[np.ndarray, "paints 3"]:
        """The paints other than the base, with the one that contrasts most with it first."""
        paints = np.unique((self.palette or load_palette("face-paint")).colours, axis=0)
        if self.base_colour is None:
            return paints[np.argsort(paints @ LUMA)]
        paints = paints[(paints != self.base_colour[None]).any(axis=1)]
        return paints[np.argsort(-abs((paints - self.base_colour[None]) @ LUMA))]

    def _in_palette(self, colours: Numbers) -> Numbers:
        return nearest_paints(colours, self._stroke_paints) if self.palette else colours

    @cached_property
    def _may_hold_points(self) -> np.ndarray:
        """Where a stroke's points may lie. A stroke on the upper lip alone would look like a moustache."""
        allowed = mean_skin() & ~Zones(("upper-lip",)).bare & (~self.zones.bare | ~self.zones.bare[:, ::-1])
        return allowed & (grid(MASK_SIDE, REACH)[0] > 0)

    @cached_property
    def _nearest_places(self) -> Float[np.ndarray, "280 280 2"]:
        """For each pixel of a mask, (u, v) at the nearest pixel that may hold a point."""
        return np.stack(grid(MASK_SIDE, REACH), axis=-1)[nearest_inside(self._may_hold_points)]


def curves(points: Float[Numbers, "strokes points 2"], pieces: int = PIECES) -> Float[Array, "strokes _ 2"]:
    """The natural cubic spline through each stroke's points, with `pieces` steps from each to the next."""
    count = points.shape[1]
    spline = CubicSpline(np.arange(count), np.eye(count), bc_type="natural")
    basis = spline(np.arange(pieces * (count - 1) + 1) / pieces)
    return jnp.einsum("tp,spc->stc", basis, points, precision="highest")


def paint_groups(params: StrokePattern) -> list[np.ndarray]:
    """The numbers of the strokes in each paint. Later paints cover earlier ones."""
    return np.array_split(np.arange(len(params.widths)), len(params.colours))


def _depth(points: Numbers, widths: Numbers, u: Field, v: Field) -> Field:
    """How far each place (u, v) lies inside these strokes, in millimetres. Outside it is negative."""
    curve = curves(points)
    radii = jnp.broadcast_to(widths[:, None, None] / 2, (*curve[:, 1:].shape[:2], 1))
    pieces = jnp.concatenate([curve[:, :-1], jnp.diff(curve, axis=1), radii], axis=2).reshape(-1, 5).T

    def inside(x: Array, y: Array, dx: Array, dy: Array, radius: Array) -> Array:
        across, down = u[None] - x, v[None] - y
        along = jnp.clip((across * dx + down * dy) * (1 / (dx**2 + dy**2 + 1e-12)), 0, 1)
        along = jax.lax.stop_gradient(along)  # at the nearest point, moving along a piece changes nothing
        return radius - CROP_MM * jnp.sqrt((across - along * dx) ** 2 + (down - along * dy) ** 2 + 1e-10)

    # Only the deepest piece has a gradient, so it is found first. Its number rides in the low bits of a
    # whole-number depth, because a maximum is several times faster on a CPU than an argmax.
    ranks = (64 * inside(*pieces[..., None])).astype(int) * 1024 + jnp.arange(pieces.shape[1])[:, None]
    # Maxima of whole rows fuse with the work before them, where a reduction would have all the ranks stored.
    by_stroke = in_memory(reduce(jnp.maximum, jnp.unstack(ranks.reshape(len(points), -1, len(u)), axis=1)))
    return inside(*pieces[:, None, in_memory(reduce(jnp.maximum, by_stroke)) & 1023])[0]


@cache
def _skin_samples() -> tuple[Field, Field]:
    """u and v at points about 4 mm apart on one half of the mean face's skin."""
    (u, v), skin = (w[::4, ::4] for w in grid(MASK_SIDE, REACH)), mean_skin()[::4, ::4]
    return u[skin & (u > 0)], v[skin & (u > 0)]


def _to_json(params: StrokePattern) -> Json:
    points, widths, colours = (np.asarray(numbers, float) for numbers in params)
    strokes = zip(points.round(4).tolist(), widths.round(1).tolist(), strict=True)
    return {
        "colours": colours.round().astype(int).tolist(),
        "strokes": [{"points": places, "width_mm": width} for places, width in strokes],
    }


def _from_json(data: Json) -> StrokePattern:
    points, widths = (np.array([each[key] for each in data["strokes"]]) for key in ("points", "width_mm"))
    if not (points.ndim == 3 and 2 <= points.shape[1] <= 8 and points.shape[2] == 2):
        raise ValueError("each stroke must have the same number of points [u, v], from 2 to 8")
    if not (abs(points) <= 1).all():
        raise ValueError("each point of a stroke must have u and v from -1 to 1")
    if not (widths.ndim == 1 and ((widths >= MIN_WIDTH_MM) & (widths <= MAX_WIDTH_MM)).all()):
        raise ValueError(f"each stroke's width_mm must be from {MIN_WIDTH_MM} to {MAX_WIDTH_MM}")
    return StrokePattern(points.astype(np.float32), widths.astype(np.float32), _read_colours(data["colours"]))


def _read_colours(listed: Any) -> Float[np.ndarray, "paints 3"]:
    colours = np.array(listed)
    if not (colours.shape[1:] == (3,) and ((colours >= 0) & (colours <= 255)).all()):
        raise ValueError("its base and each of its colours must be three levels from 0 to 255")
    return colours.astype(np.float32)
