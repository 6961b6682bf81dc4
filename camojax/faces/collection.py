"""The types that hold aligned faces, their pairs, and their split into search, validation and test."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from camojax.types import Crops, Indices, Json, Masks


class Pairs(NamedTuple):
    """Pairs of faces, by index. The first is the one that gets painted; the second is its anchor."""

    first: Indices
    second: Indices
    same: Bool[np.ndarray, " n"]  # whether both show one person
    fold: Int[np.ndarray, " n"]  # from 0, for the ten-fold protocol

    def take(self, index: np.ndarray | slice) -> "Pairs":
        return Pairs(*(column[index] for column in self))

    @property
    def matching(self) -> "Pairs":
        return self.take(self.same)


@dataclass(frozen=True)
class Faces:
    """Aligned crops with their masks and people, in the same order in every field."""

    names: tuple[str, ...]  # each photo's path within its folder
    people: Indices  # the same number for each photo of one person
    crops: Crops  # n x 112 x 112 x 3 bytes, RGB
    masks: Masks  # n x 112 x 112 bytes, 255 on skin
    meshes: Float[np.ndarray, "n 468 3"] | None  # in crop pixels; None without the mesh model
    digests: tuple[str, ...]  # of each crop's pixels
    mask_kind: str  # "drawn", "mesh", "parser" or "files"
    skipped: dict[str, str] = field(default_factory=dict)  # photo -> why it is not here
    paths: tuple[Path, ...] = ()  # of the photos, for faces that came from a folder
    transforms: Float[np.ndarray, "n 3 3"] | None = None  # from each of those photos to its crop

    def without(self, reasons: dict[str, str]) -> "Faces":
        """Returns these faces with the named ones moved to `skipped`."""
        kept = [index for index, name in enumerate(self.names) if name not in reasons]

        def take(column: Any) -> Any:
            return tuple(column[i] for i in kept) if isinstance(column, tuple) else column[kept]

        columns = {name: each for name, each in vars(self).items() if isinstance(each, tuple | np.ndarray)}
        taken = {name: take(column) for name, column in columns.items() if len(column)}
        return replace(self, **taken, skipped=self.skipped | reasons)


@dataclass(frozen=True)
class Split:
    """Faces, and their pairs for the search, for validation (`choose`) and for the test (`report`)."""

    faces: Faces  # that the pairs index
    pairs: Pairs  # all of them
    search: Pairs  # of the search people
    choose: Pairs  # of the validation people
    report: Pairs  # of the test people
    protocol: str  # "held-out", or "paper" where everybody is in every part
    description: Json  # for results.json: source, hash, kind of mask, counts
    notes: tuple[str, ...] = ()  # what a reader of the result must be told
    by: str = "fold"  # what keeps the parts apart: "fold", "person", "photo" or "nothing"
    pair_list: Path | None = None  # the pair list that came with the faces, if any
    built_in: bool = False  # whether the faces are the built-in portraits
