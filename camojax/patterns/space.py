"""What a space of patterns is, and what the rest of camojax may ask of one.

A point (u, v) is measured in crop widths from the crop's centre, on the mean frontal face. v points down.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Protocol

import jax
import numpy as np
import optax
from jaxtyping import Float, PRNGKeyArray

from camojax.errors import InputError
from camojax.patterns.palettes import Palette
from camojax.patterns.pictures import REACH, SIDE, encode_picture, grid, to_bytes
from camojax.patterns.zones import Zones, avoiding
from camojax.types import CROP, DEFAULT_OPACITY, Field, Json, Params, Rgba

type Render = Callable[[Field, Field, Any], Rgba]  # one pattern, as a function of u, v and edge


class PatternSpace(Protocol):
    """A set of patterns to search. One pattern is its params, which may be any pytree of arrays.

    These three methods are pure JAX, and are all that a space needs. It may also have any member of `Space`.
    """

    name: str  # for file names: letters, digits, spaces and hyphens. By default, the name of its class

    def init(self, key: PRNGKeyArray) -> Params:
        """Draws a pattern to start from."""

    def render(self, params: Params, u: Field, v: Field, edge: Any) -> Rgba:
        """Returns RGB from 0 to 255, then cover from 0 to 1, at each point. Edges ramp over `edge`."""

    def project(self, params: Params) -> Params:
        """Returns the nearest pattern that can be painted. It follows every step."""


class Space(PatternSpace):
    """A `PatternSpace` with every optional member filled in. These run on the host, and may use NumPy."""

    palette: Palette | None = None  # the paints that it keeps to
    lr_scale: Any = 0.1  # the default optimiser's step at a learning rate of 1; or a pytree, as the params
    preconditioner: optax.GradientTransformation = optax.scale_by_adam()  # the default optimiser's direction
    default_opacity: float = DEFAULT_OPACITY  # of a sweep that is given none
    is_cheap = False  # whether to render at each pixel of each face, and not once to a texture
    is_mirrored = False  # whether the left always mirrors the right, so that only half need be rendered
    margin_offset = 0.0  # added to margins before `focus`, so that faces just below the threshold still count
    CONTROLS: ClassVar[dict[str, str]] = {"random": "random"}  # each kind of control, and its name in words

    @property
    def mode(self) -> str:
        """The paper's word for whether it keeps to a palette."""
        return "constrained" if self.palette else "unconstrained"

    @property
    def label(self) -> str:
        """The space's name in tables."""
        return self.name

    @property
    def relaxed(self) -> "Space":
        """The space without its palette, which the paper's method enforces only at every tenth step."""
        return self

    def starts(self, rng: np.random.Generator, count: int) -> Params:
        """Returns a batch of patterns to start from."""
        keys = jax.random.split(jax.random.key(rng.integers(2**31)), count)
        # One at a time, `init` compiles sooner than under vmap, and only once for any count.
        return stack(jax.device_get([_call(self.init, key) for key in keys]))

    def between_rounds(self, params: Params) -> Params:
        """Changes a restart's params before the next round, for a projection that JAX cannot do."""
        return params

    def finalise(self, params: Params) -> Params:
        """Returns a searched pattern as it is scored and saved."""
        return jax.device_get(_call(self.project, params))

    def around(self, params: Params) -> "Space":
        """Returns the part of the space that this pattern's controls are drawn from."""
        return self

    def controls(self, kind: str, rng: np.random.Generator, count: int) -> list[Params]:
        """Draws up to `count` finished patterns of one of the kinds in `CONTROLS`."""
        return [self.finalise(params) for params in unstack(self.starts(rng, count))]

    def draw(self, params: Params, u: Field, v: Field, edge: float) -> Rgba:
        """Renders a finished pattern to a NumPy array."""
        return np.asarray(_call(self.render, params, u, v, edge))

    def family(self, params: Params) -> str:
        """Returns the kind of pattern, in a word."""
        return self.name

    def describe(self, params: Params) -> str:
        """Describes the pattern in a sentence, for a report."""
        return f"A pattern from the space {self.name}."

    def directions(self, params: Params, pixel_mm: float) -> str:
        """Tells a painter what the shapes' places do not, where a crop pixel is `pixel_mm` wide."""
        return ""

    def paints(self, params: Params) -> Float[np.ndarray, "paints 3"] | None:
        """Returns the pattern's colours, if it has a few."""
        return None

    def summary(self, params: Params) -> Json:
        """Returns a few numbers about a pattern, finished or not, for its line in restarts.jsonl."""
        return {"family": self.family(params)}

    def to_json(self, params: Params) -> Json:
        """Returns a finished pattern's file. Its picture lets a process that lacks this space use it."""
        leaves = jax.tree.leaves_with_path(params)
        return {
            "format": 2,
            "family": self.name,
            "picture": encode_picture(to_bytes(self.draw(params, *grid(SIDE, REACH), 2 * REACH / SIDE))),
            "params": {leaf_name(path): np.asarray(leaf).tolist() for path, leaf in leaves},
        }


class _UserSpace(Space):
    """A user's space, whose own members take the place of the defaults."""

    def __init__(self, space: PatternSpace, name: str, zones: Zones) -> None:
        # JAX knows a function by its identity, so it would keep using the values that a space once had.
        space, self.name = copy.copy(space), name
        for member in dir(Space):
            if member[0] != "_" and hasattr(space, member) and member not in ("mode", "label", "relaxed"):
                value = getattr(space, member)
                setattr(self, member, partial(value) if callable(value) else value)
        self.render = avoiding(self.render, zones)
        self.is_mirrored = self.is_mirrored and zones.is_symmetric


def as_space(space: PatternSpace, zones: Zones = Zones()) -> Space:
    """Checks a user's space without running it, and gives it the optional members that it lacks."""
    if isinstance(space, Space) and type(space).__module__.startswith("camojax.") and not zones:
        return space
    if missing := [member for member in ("init", "render", "project") if not hasattr(space, member)]:
        raise InputError(
            f"A space of patterns needs init, render and project, and {space!r:.40} has no "
            f"{', '.join(missing)}: give one such as camojax.Bands()."
        )
    if isinstance(space, type):
        raise InputError(f"Give a space, not its class: write {space.__name__}().")
    name = getattr(space, "name", type(space).__name__.lower())
    if not (isinstance(name, str) and name.replace("-", "_").replace(" ", "_").isidentifier()):
        raise InputError(f"A space's name goes into file names: use letters and digits, not {name!r}.")
    # pyrefly: ignore[bad-instantiation]
    wrapped = _UserSpace(space, name, zones)
    params, points = shapes_in(wrapped), jax.ShapeDtypeStruct((5, 7), np.float32)
    shape = jax.eval_shape(lambda p, u, v: space.render(p, u, v, 1 / CROP), params, points, points).shape
    if shape != (5, 7, 4):
        raise InputError(f"{name}.render gave the shape {shape} for 5 x 7 points: return 5 x 7 x 4.")
    if not same_shapes(params, jax.eval_shape(wrapped.project, params)):
        raise InputError(f"{name}.project must return params of the same structure and shapes.")
    is_frozen = getattr(getattr(space, "__dataclass_params__", None), "frozen", False)
    return space if isinstance(space, Space) and is_frozen and not zones else wrapped


def shapes_in(space: PatternSpace) -> Params:
    """Returns the shapes and types of a space's params."""
    return jax.eval_shape(lambda: space.init(jax.random.key(0)))


def same_shapes(first: Params, second: Params) -> bool:
    """Whether two pytrees have the same structure, and arrays of the same shapes."""
    return bool(jax.tree.map(np.shape, first) == jax.tree.map(np.shape, second))


def take(tree: Any, index: Any) -> Any:
    """Indexes every array of a batch."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def concatenate(batches: Sequence[Any]) -> Any:
    """Joins batches of the same structure."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *batches)


def stack(patterns: Sequence[Params]) -> Params:
    """Joins patterns into a batch."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *patterns)


def unstack(batch: Params) -> list[Params]:
    """Splits a batch into a list of patterns."""
    return [take(batch, row) for row in range(len(jax.tree.leaves(batch)[0]))]


def leaf_name(path: tuple) -> str:
    """Returns an array's place in a pytree, as a key for a file."""
    return jax.tree_util.keystr(path, simple=True, separator="-")


@partial(jax.jit, static_argnums=0)
def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
