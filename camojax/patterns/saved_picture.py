"""Stands in for a user's own space, in a process that has only the pattern's file."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import UInt8

from camojax.patterns.palettes import Palette
from camojax.patterns.pictures import decode_picture, sample_picture
from camojax.patterns.space import Space
from camojax.types import Field, Json, Rgba

FACE_CENTRE = 0.12j  # (u, v) as a complex number


class Placement(NamedTuple):
    """A turn about the middle of the face in radians, then a shift in crop widths."""

    turn: Any = 0.0
    shift: Any = 0j


@dataclass(frozen=True, eq=False)
class SavedPicture(Space):
    """One picture. It cannot be searched, and its controls are the same picture, placed at random."""

    # pyrefly: ignore[bad-override]
    name: str
    picture: UInt8[np.ndarray, "side side 4"] = field(repr=False)
    stored: Json = field(repr=False)
    # pyrefly: ignore[bad-override]
    palette: Palette | None = None

    CONTROLS: ClassVar[dict[str, str]] = {"random": "randomly placed"}

    @staticmethod
    def from_json(data: Json, palette: Palette | None) -> tuple["SavedPicture", Placement]:
        """Reads a file's space and pattern. Raises KeyError, TypeError or ValueError if it has none."""
        stored: Json = {key: data[key] for key in ("format", "family", "picture", "params") if key in data}
        picture = decode_picture(data["picture"])
        # pyrefly: ignore[bad-instantiation]
        return SavedPicture(str(data["family"]), picture, stored, palette), Placement()

    def controls(self, kind: str, rng: np.random.Generator, count: int) -> list[Placement]:
        turns, shifts = rng.uniform(-np.pi, np.pi, count), rng.uniform(-0.1, 0.1, (count, 2)) @ [1, 1j]
        return list(map(Placement, turns.tolist(), shifts.tolist()))

    def draw(self, params: Placement, u: Field, v: Field, edge: float) -> Rgba:
        points = (u + 1j * v - FACE_CENTRE - params.shift) * np.exp(1j * params.turn) + FACE_CENTRE
        return sample_picture(self.picture, points.real, points.imag, edge)

    def to_json(self, params: Placement) -> Json:
        return self.stored if params == Placement() else super().to_json(params) | {"params": {}}
