"""The paper's space: stripes and chevrons over the whole face."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from camojax.errors import InputError, to_choice
from camojax.patterns.arguments import set_fields, to_levels, to_names, to_number, to_palette, to_zones
from camojax.patterns.colours import LUMA, MAX_COLOURS, nearest_paints
from camojax.patterns.families import FAMILIES, PAPER_FAMILIES, SHAPE_NUMBERS
from camojax.patterns.palettes import Palette, load_palette
from camojax.patterns.pattern import Pattern, make_pattern, render_bands
from camojax.patterns.space import Space, take, unstack
from camojax.patterns.zones import Zones, avoiding
from camojax.types import CROP, Json, Numbers

MIN_WIDTH, MAX_WIDTH = 1 / 16, 1 / 2
NARROW_WIDTH = 1.5 * MIN_WIDTH
# How far the angle may be from pi / 2, where bands are level.
SLANTS = {"any": (0, math.pi / 2), "diagonal": (math.radians(25), math.radians(48))}
PAINT_TOLERANCE = 4  # levels that each channel may stray from its paint
RANDOM_FOR_EACH_NARROW, MAX_PLAIN = 5, 8


@dataclass
class _KeyGenerator:
    """Draws as NumPy's generator does, but from a JAX key, so that one sampler serves both."""

    key: PRNGKeyArray

    def uniform(self, low: Any, high: Any, size: Any) -> jax.Array:
        self.key, key = jax.random.split(self.key)
        return jax.random.uniform(key, np.atleast_1d(size).tolist(), float, low, high)

    def integers(self, high: int, size: tuple[int, ...] = ()) -> jax.Array:
        self.key, key = jax.random.split(self.key)
        return jax.random.randint(key, size, 0, high)


type Generator = np.random.Generator | _KeyGenerator


@dataclass(frozen=True)
class Bands(Space):
    """Bands whose colours take turns. Its params are a `Pattern`.

    Args:
        families: Their names, such as "stripes". Restarts take them in turn.
        colours: How many colours take turns.
        palette: The paints to keep to, if any, as `--palette` takes them.
        free_phase: Whether the bands may slide. The paper's do not.
        levels: The lowest and the highest of each channel.
        slants: "any", or "diagonal" for bands that are 25 to 48 degrees from level.
        uniform_init: Start anywhere, as the paper does, and not from narrow bands of strong contrast.
        zones: The names of the zones that stay bare.
    """

    families: tuple[str, ...] = PAPER_FAMILIES
    colours: int = 3
    # pyrefly: ignore[bad-override]
    palette: Palette | None = None
    free_phase: bool = True
    levels: tuple[int, int] = (0, 255)
    slants: str = "any"
    uniform_init: bool = False
    zones: Zones = Zones()

    name = "bands"
    is_cheap = True
    CONTROLS: ClassVar[dict[str, str]] = {
        "random": "random",
        "narrow": "narrow, saturated random",
        "plain": "plain one-colour",
    }

    def __post_init__(self) -> None:
        set_fields(
            self,
            families=to_names("families", self.families, FAMILIES),
            colours=to_number("colours", self.colours, 2, MAX_COLOURS, whole=True),
            palette=to_palette(self.palette, 2),
            levels=to_levels(self.levels),
            slants=to_choice("slants", str(self.slants), SLANTS),
            zones=to_zones(self.zones),
        )
        if not self.families:
            raise InputError(f"`families` is empty: give one or more of {', '.join(FAMILIES)}.")

    @property
    # pyrefly: ignore[bad-override]
    def render(self) -> Any:
        """One function for all spaces with the same zones, so that they share a compiled search."""
        return avoiding(render_bands, self.zones)

    def init(self, key: PRNGKeyArray) -> Pattern:
        rng, count = _KeyGenerator(key), len(self.families)
        return take(jax.tree.map(jnp.asarray, self.starts(rng, count)), rng.integers(count))

    def project(self, params: Pattern) -> Pattern:
        least, most = SLANTS[self.slants]
        side = jnp.where(params.angle < math.pi / 2, -1, 1)
        near, far = math.pi / 2 + side * least, math.pi / 2 + side * most
        colours = jnp.clip(params.colours, *self.levels)
        if self.palette:
            nearest = nearest_paints(colours, self.palette.colours)
            colours = jnp.clip(colours, nearest - PAINT_TOLERANCE, nearest + PAINT_TOLERANCE)
        return params._replace(
            width=jnp.clip(params.width, MIN_WIDTH, MAX_WIDTH),
            angle=jnp.clip(params.angle, jnp.minimum(near, far), jnp.maximum(near, far)),
            phase=jnp.mod(params.phase, params.colours.shape[-2]),
            colours=colours,
            shape=jnp.clip(params.shape, *jnp.asarray(_shape_bounds())[:, params.family]),
        )

    @property
    # pyrefly: ignore[bad-override]
    def lr_scale(self) -> Pattern:
        # Turned a few degrees, a narrow band is a whole band out of place, so from such starts the geometry
        # moves slowly enough for the colours to follow.
        width, angle, shape, bands = (1, 1, 1, math.inf) if self.uniform_init else (0.01, 0.1, 0.3, 0.7)
        phase = min(self.colours, bands) * self.free_phase
        return Pattern(None, width * (MAX_WIDTH - MIN_WIDTH), angle * math.pi, phase, 255, shape / 2)

    @property
    def label(self) -> str:
        paints = f"of {self.palette.name}" if self.palette else "colours"
        return f"{self.families[0]}, {self.colours} {paints}"

    @property
    def relaxed(self) -> "Bands":
        return replace(self, palette=None)

    def sample(self, rng: Generator, count: int, narrow: bool = False) -> Pattern:
        """Draws each family in turn. `narrow` gives thin bands of strong contrast, as winners have."""
        families = np.resize([list(FAMILIES).index(name) for name in self.families], count)
        width = rng.uniform(MIN_WIDTH, NARROW_WIDTH if narrow else MAX_WIDTH, count)
        xp, side, (least, most) = width.__array_namespace__(), rng.uniform(-1, 1, count), SLANTS[self.slants]
        angle = math.pi / 2 + xp.sign(side) * least + side * (most - least)
        phase = rng.uniform(0, self.colours * self.free_phase, count)
        corners = np.take(self.levels, np.indices((2, 2, 2)).reshape(3, 8).T)
        paints = self.palette.colours if self.palette else corners
        if narrow:
            by_brightness = xp.asarray(paints[np.argsort(paints @ LUMA)])
            colours = by_brightness[_contrasting_ranks(len(paints), rng, count, self.colours)]
        elif self.palette:
            colours = xp.asarray(paints)[rng.integers(len(paints), size=(count, self.colours))]
        else:
            colours = rng.uniform(*self.levels, (count, self.colours, 3))
        low, high = _shape_bounds()[:, families]
        shape = rng.uniform(low, high, (count, SHAPE_NUMBERS))
        numbers = (field.astype(np.float32) for field in (width, angle, phase, colours, shape))
        return Pattern(families.astype(np.int32), *numbers)

    def starts(self, rng: Generator, count: int) -> Pattern:
        drawn = self.sample(rng, count, narrow=not self.uniform_init)
        return drawn if self.uniform_init else drawn._replace(width=np.full(count, MIN_WIDTH, np.float32))

    def finalise(self, params: Pattern) -> Pattern:
        inside = super().finalise(params)
        return inside._replace(colours=inside.colours.round())

    def around(self, params: Pattern) -> "Bands":
        return replace(self, families=(params.family_name,), uniform_init=False)

    def controls(self, kind: str, rng: np.random.Generator, count: int) -> list[Pattern]:
        if kind == "plain":
            paints = (self.palette or load_palette("face-paint")).colours[:MAX_PLAIN]
            return [make_pattern("stripes", MAX_WIDTH, 0, 0, [paint, paint]) for paint in paints]
        narrow = kind == "narrow"
        return unstack(
            self.sample(rng, math.ceil(count / RANDOM_FOR_EACH_NARROW) if narrow else count, narrow)
        )

    def family(self, params: Pattern) -> str:
        return params.family_name

    def describe(self, params: Pattern) -> str:
        return (
            f"{self.mode.capitalize()} {params.family_name}, with bands {params.width * CROP:.1f} of {CROP} "
            f"pixels wide at {math.degrees(params.angle):.0f}°."
        )

    def directions(self, params: Pattern, pixel_mm: float) -> str:
        rise = round(90 - math.degrees(params.angle))
        course = f"{'rise' if rise > 0 else 'fall'} at {abs(rise)}° from level"
        towards = {"stripes": "your left", "chevrons": "each side"}.get(params.family_name)
        width = f"{params.width * CROP * pixel_mm:.0f} mm wide"
        if not towards:
            return f"Each band is at least {width}."
        return f"Each band is {width}. The bands {f'{course} towards {towards}' if rise else 'run level'}."

    def paints(self, params: Pattern) -> Float[np.ndarray, "paints 3"]:
        return params.colours

    def summary(self, params: Pattern) -> Json:
        return {
            "family": params.family_name,
            **{key: float(getattr(params, key)) for key in ("width", "angle", "phase")},
            "shape": params.named_shape,
            "colours": [[int(x) if x.is_integer() else x for x in rgb] for rgb in params.colours.tolist()],
        }

    def to_json(self, params: Pattern) -> Json:
        searched = {"levels": self.levels, "slants": self.slants, "free_phase": self.free_phase}
        return {"format": 1, **self.summary(params), "space": searched | self.zones.to_json()}

    @staticmethod
    def from_json(data: Json, palette: Palette | None) -> tuple["Bands", Pattern]:
        """Reads a file's space and pattern. Raises KeyError, TypeError or ValueError if it has none."""
        if (family := str(data["family"]).lower()) not in FAMILIES:
            raise ValueError(f"family must be one of {', '.join(FAMILIES)}, or the file must hold a picture")
        width, angle, phase = (float(data[key]) for key in ("width", "angle", "phase"))
        pattern = make_pattern(family, width, angle, phase, data["colours"], data.get("shape"))
        _check_bounds(pattern)
        # Without `space`, the defaults of 0.2.0 say what was searched.
        realism, (least, most) = dict(data.get("origin", {})).get("realism"), SLANTS["diagonal"]
        diagonal = realism == "flat" and least - 1e-6 <= abs(angle - math.pi / 2) <= most + 1e-6
        usual = {"levels": (24, 236) if realism == "camera" else (0, 255), "free_phase": True}
        searched: Json = usual | {"slants": "diagonal" if diagonal else "any"} | dict(data.get("space", {}))
        low, high = map(int, searched["levels"])
        if searched["slants"] not in SLANTS or not 0 <= low < high <= 255:
            raise ValueError(f"its space must have levels from 0 to 255, and slants of {' or '.join(SLANTS)}")
        limits = bool(searched["free_phase"]), (low, high), searched["slants"]
        zones = Zones.from_json(searched)
        return Bands((family,), len(pattern.colours), palette, *limits, zones=zones), pattern


def _contrasting_ranks(paints: int, rng: Generator, count: int, colours: int) -> Numbers:
    """Picks dark and light paints in turn, the extremes most often. An odd one out is any paint."""
    depth = (rng.uniform(0, 1, (count, colours)) ** 2 * paints / 2).astype(int)
    xp = depth.__array_namespace__()
    ranks = xp.where(np.arange(colours)[None] % 2, paints - 1 - depth, depth)
    if colours % 2 == 0:
        return ranks
    odd = rng.integers(paints, size=(count, 1))
    return xp.concat(
        [xp.where(rng.uniform(0, 1, (count, 1)) < 0.5, ranks[:, :-1], ranks[:, -2::-1]), odd], axis=1
    )


def _shape_bounds() -> Float[np.ndarray, "2 families numbers"]:
    """Returns the lowest and the highest of each family's own numbers."""
    rows = [
        [*family.shape.values(), *[(0, 0)] * (SHAPE_NUMBERS - len(family.shape))]
        for family in FAMILIES.values()
    ]
    return np.array(rows, np.float32).transpose(2, 0, 1)


def _check_bounds(pattern: Pattern) -> None:
    if not MIN_WIDTH <= pattern.width <= MAX_WIDTH:
        raise ValueError(f"width must be from {MIN_WIDTH} to {MAX_WIDTH} crop widths")
    if not 0 <= pattern.angle <= math.pi + 1e-3:
        raise ValueError("angle must be from 0 to pi, in radians")
    if not abs(pattern.phase) <= 1000:  # float32 blurs the bands further out
        raise ValueError("phase must be from -1000 to 1000 bands")
    for name, value in pattern.named_shape.items():
        low, high = FAMILIES[pattern.family_name].shape[name]
        if not np.float32(low) <= value <= np.float32(high):
            raise ValueError(f"{name} must be from {low} to {high}")
    colours = pattern.colours
    shaped = colours.shape[1:] == (3,) and 2 <= len(colours) <= MAX_COLOURS
    if not (shaped and ((colours >= 0) & (colours <= 255)).all()):
        raise ValueError(f"colours must be 2 to {MAX_COLOURS} lists of three levels from 0 to 255")
