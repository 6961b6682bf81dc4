"""The pattern: a handful of numbers that JAX can differentiate and batch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

Numbers: TypeAlias = Any  # a NumPy or a JAX array
Field: TypeAlias = Float[Array, "*points"]

# Each family says how far across the bands the point (u, v) lies, given the angle.
FAMILIES: dict[str, Callable[[Field, Field, Float[Array, ""]], Field]] = {
    "stripes": lambda u, v, angle: u * jnp.cos(angle) + v * jnp.sin(angle),
    "chevrons": lambda u, v, angle: jnp.abs(u) * jnp.cos(angle) + v * jnp.sin(angle),
}


class Pattern(NamedTuple):
    """One pattern, or with leading axes a batch of them."""

    family: Int[Numbers, "*batch"]  # position in FAMILIES
    width: Float[Numbers, "*batch"]  # of a band, in crop widths
    angle: Float[Numbers, "*batch"]  # radians
    phase: Float[Numbers, "*batch"]  # bands
    colours: Float[Numbers, "*batch colours 3"]  # RGB from 0 to 255

    @property
    def family_name(self) -> str:
        return list(FAMILIES)[int(self.family)]

    def take(self, index: Any) -> "Pattern":
        """Indexes a batch."""
        return jax.tree.map(lambda field: field[index], self)


def make_pattern(family: str, width: float, angle: float, phase: float, colours: Any) -> Pattern:
    numbers = (np.asarray(value, np.float32) for value in (width, angle, phase, colours))
    return Pattern(np.asarray(list(FAMILIES).index(family), np.int32), *numbers)


def stack_patterns(patterns: Sequence[Pattern]) -> Pattern:
    """A batch from patterns that have the same number of colours."""
    return jax.tree.map(lambda *fields: np.stack(fields), *patterns)


def join_patterns(batches: Sequence[Pattern]) -> Pattern:
    return jax.tree.map(lambda *fields: np.concatenate(fields), *batches)
