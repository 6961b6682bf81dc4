"""What a family of patterns is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from jaxtyping import Array, Float

Field: TypeAlias = Float[Array, "*points"]
Scalar: TypeAlias = Float[Array, ""]

SHAPE_NUMBERS = 3  # the most that a family may have of its own


@dataclass(frozen=True)
class Family:
    """`across(u, v, angle, *shape)` is how far across the bands the point (u, v) lies.

    All lengths are in crop widths, from the crop's centre, with v pointing down. Its slope must not
    pass 1, or bands would be narrower than their width.
    """

    name: str
    across: Callable[..., Field]
    shape: dict[str, tuple[float, float]] = field(default_factory=dict)  # its own numbers, and their bounds
