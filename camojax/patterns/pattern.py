"""The pattern: a handful of numbers that JAX can differentiate and batch."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from jaxtyping import Float, Int

from camojax.patterns.families import FAMILIES
from camojax.patterns.families.family import SHAPE_NUMBERS

Numbers: TypeAlias = Any  # a NumPy or a JAX array


class Pattern(NamedTuple):
    """One pattern, or with leading axes a batch of them."""

    family: Int[Numbers, "*batch"]  # position in FAMILIES
    width: Float[Numbers, "*batch"]  # of a band, in crop widths
    angle: Float[Numbers, "*batch"]  # radians
    phase: Float[Numbers, "*batch"]  # bands
    colours: Float[Numbers, "*batch colours 3"]  # RGB from 0 to 255
    shape: Float[Numbers, "*batch numbers"]  # the family's own, in its order, then zeros

    @property
    def family_name(self) -> str:
        return list(FAMILIES)[int(self.family)]

    @property
    def named_shape(self) -> dict[str, float]:
        return dict(zip(FAMILIES[self.family_name].shape, self.shape.tolist(), strict=False))

    def take(self, index: Any) -> "Pattern":
        """Indexes a batch."""
        return jax.tree.map(lambda field: field[index], self)


def make_pattern(
    family: str,
    width: float,
    angle: float,
    phase: float,
    colours: Any,
    shape: Mapping[str, float] | None = None,
) -> Pattern:
    own = [(shape or {})[name] for name in FAMILIES[family].shape]
    padded = own + [0] * (SHAPE_NUMBERS - len(own))
    numbers = (np.asarray(value, np.float32) for value in (width, angle, phase, colours, padded))
    return Pattern(np.asarray(list(FAMILIES).index(family), np.int32), *numbers)


def stack_patterns(patterns: Sequence[Pattern]) -> Pattern:
    """A batch from patterns that have the same number of colours."""
    return jax.tree.map(lambda *fields: np.stack(fields), *patterns)


def join_patterns(batches: Sequence[Pattern]) -> Pattern:
    return jax.tree.map(lambda *fields: np.concatenate(fields), *batches)
