"""Patterns as JSON files, with what is known of how they were found."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from camojax.errors import InputError, did_you_mean
from camojax.files.locations import CHECKPOINTS, user_path
from camojax.files.reading import read_json
from camojax.files.writing import write_json
from camojax.patterns.arguments import to_number
from camojax.patterns.bands import Bands
from camojax.patterns.overlay import Overlay
from camojax.patterns.palettes import MAX_PAINTS, Palette
from camojax.patterns.regions import Regions
from camojax.patterns.saved_picture import SavedPicture
from camojax.patterns.shapes import Shapes
from camojax.patterns.space import PatternSpace, Space, as_space, same_shapes, shapes_in
from camojax.patterns.strokes import Strokes
from camojax.types import DEFAULT_OPACITY, Json, Params

FORMATS = (1, 2, 3)  # of bands, of shapes and pictures, and of strokes
SEED_FOLDER = "seed-{}"  # within a run of several seeds
COMPARISON = "families.json"  # marks a run of several families, each with a folder of seeds
PUBLISHED = CHECKPOINTS / "patterns"


@dataclass(frozen=True)
class NamedPattern:
    """A finished pattern, with the space that it came from and what is known of its search."""

    name: str  # its file's stem
    space: Space  # that draws it
    pattern: Params  # its params
    opacity: float = DEFAULT_OPACITY  # that it was searched at
    searched_on: tuple[str, ...] = ()  # models whose gradients shaped it
    seen: dict[str, str] = field(default_factory=dict)  # name -> hash of each model that shaped or chose it
    origin: Json = field(default_factory=dict)  # seed, restart, `dead_gradients`, command, scores

    @property
    def overlay(self) -> Overlay:
        """The pattern at its own opacity."""
        return Overlay(self.space, self.pattern, self.opacity, self.paper_mask)

    @property
    def paper_mask(self) -> bool:
        """Whether it was searched as in the paper, with paint right up to the eyes."""
        return self.origin.get("preset") == "paper"

    @property
    def searched_flat(self) -> bool:
        """Whether its search used flat paint."""
        return self.origin.get("realism") == "flat"

    @property
    def in_sample(self) -> bool:
        """Whether its search held nobody out."""
        return self.origin.get("protocol") == "paper"

    @property
    def dead_gradients(self) -> float:
        """The share of its search's steps whose gradient was zero or not finite."""
        share = self.origin.get("dead_gradients")
        return share if isinstance(share, int | float) else 0

    @property
    def is_personal(self) -> bool:
        """Whether a personal sweep searched for it."""
        return "started_from" in self.origin

    @property
    def photos(self) -> set[str]:
        """The digests of the photos that it was searched on, if those were of one or two people."""
        photos = self.origin.get("photos")
        return set(map(str, photos)) if isinstance(photos, list) else set()

    @property
    def palette(self) -> Palette | None:
        """The paints that it keeps to, if any."""
        return self.space.palette

    @property
    def seed(self) -> int:
        """The seed of the search that found this pattern."""
        seed = self.origin.get("seed")
        return seed if isinstance(seed, int) and 0 <= seed < 2**63 else 0

    def has_seen(self, model: str, digest: str) -> bool:
        """Whether that model, or a student of it, may have had a part in the search."""
        return "own_loop" in self.origin or model in self.seen or digest in self.seen.values()


type PatternSpec = str | os.PathLike[str] | NamedPattern | tuple[Any, Params]


def named_to_json(named: NamedPattern) -> Json:
    """Returns the content of a pattern's file."""
    return named.space.to_json(named.pattern) | {
        "mode": named.space.mode,
        "palette": named.palette and {"name": named.palette.name, "paints": named.palette.paints},
        "opacity": named.opacity,
        "searched_on": named.searched_on,
        "seen": named.seen,
        "origin": named.origin,
    }


@np.errstate(over="ignore")  # a number that overflows is then refused by its bounds
def named_from_json(name: str, data: Json) -> NamedPattern:
    """Raises KeyError, TypeError or ValueError where `data` is not a pattern."""
    if data["format"] not in FORMATS:
        raise ValueError(f"it has format {data['format']!r}, which needs a newer camojax")
    palette = None
    if stored := data.get("palette"):
        palette = Palette(str(stored["name"]), tuple((str(n), str(code)) for n, code in stored["paints"]))
        are_codes = all(re.fullmatch("#[0-9a-fA-F]{6}", code) for _, code in palette.paints)
        if not (are_codes and 0 < len(palette.paints) <= MAX_PAINTS):
            raise ValueError(f"its palette must have 1 to {MAX_PAINTS} paints, each a name and '#rrggbb'")
    kinds: Json = {"picture": SavedPicture, "shapes": Regions, "strokes": Strokes}
    kind = next((space for key, space in kinds.items() if key in data), Bands)
    opacity = float(data.get("opacity", DEFAULT_OPACITY))
    if not 0 < opacity <= 1:
        raise ValueError("opacity must be above 0 and at most 1")
    searched_on = tuple(map(str, data.get("searched_on", ())))
    seen = {str(model): str(digest) for model, digest in dict(data.get("seen", {})).items()}
    space, pattern = kind.from_json(data, palette)
    return NamedPattern(name, space, pattern, opacity, searched_on, seen, dict(data.get("origin", {})))


def as_pattern(space: PatternSpace, params: Params, opacity: float | None = None) -> NamedPattern:
    """Finishes the params that a loop of one's own found. Finished shapes stay as they are."""
    space, params = as_space(space), jax.device_get(params)
    opacity = float(to_number("opacity", space.default_opacity if opacity is None else opacity, 0.01, 1))
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params)):
        raise InputError(f"These params of {space.name} are not finite: give those of another restart.")
    if same_shapes(params, shapes_in(space)):
        params = space.finalise(params)
    elif not isinstance(params, Shapes):
        raise InputError(f"These are not the params of one pattern of {space.name}: pick one restart's row.")
    return NamedPattern(
        space.family(params), space.around(params), params, opacity, origin={"own_loop": True}
    )


def save_pattern(
    path: str | os.PathLike[str], space: PatternSpace, params: Params, opacity: float | None = None
) -> None:
    """Writes one pattern of a space to a JSON file, which `evaluate` and `paint` take.

    Give the opacity that it was searched at. The file cannot say which models the search saw, so reports
    take it to have seen them all.
    """
    write_pattern(user_path(path), as_pattern(space, params, opacity))


def write_pattern(path: Path, named: NamedPattern) -> None:
    """Writes a pattern's file."""
    write_json(path, named_to_json(named))


def load_patterns(specs: PatternSpec | Sequence[PatternSpec]) -> list[NamedPattern]:
    """Reads pattern files, published names and run folders, and returns a list of `NamedPattern`.

    A run folder stands for its winners, best first, or for the best of each of its seeds and families. A
    pattern in memory may be a `NamedPattern`, or a pair of a space and its params.
    """
    if isinstance(specs, str | os.PathLike):
        specs = [specs] if Path(specs).exists() else os.fspath(specs).split(",")
    listed: list[Any] = list(specs) if isinstance(specs, Sequence) and not _is_pair(specs) else [specs]
    if not all(isinstance(spec, str | os.PathLike) for spec in listed):
        patterns = [named for spec in listed for named in _from_memory(spec)]
        distinct = len({named.name for named in patterns}) == len(patterns)
        return patterns if distinct else [replace(p, name=f"{n}-{p.name}") for n, p in enumerate(patterns, 1)]
    words = [word for spec in listed if (word := os.fspath(spec).strip())]
    paths = list(dict.fromkeys(path for word in words for path in _find_files(word)))
    if not paths:
        raise InputError("--pattern is empty: name a pattern's JSON file or a run folder.")
    patterns = [_read_pattern(path) for path in paths]
    if len({named.name for named in patterns}) == len(patterns):
        return patterns
    # Every run has a best.json: tell them apart by where they are.
    absolute = [path.absolute().with_suffix("") for path in paths]
    shared = os.path.commonpath([path.parent for path in absolute])
    return [
        replace(p, name=path.relative_to(shared).as_posix())
        for p, path in zip(patterns, absolute, strict=True)
    ]


def _is_pair(spec: Any) -> bool:
    return isinstance(spec, tuple) and len(spec) == 2 and hasattr(spec[0], "render")


def _from_memory(spec: Any) -> list[NamedPattern]:
    if isinstance(spec, str | os.PathLike):
        return load_patterns([spec])
    if not (isinstance(spec, NamedPattern) or _is_pair(spec)):
        raise InputError(f"`pattern` takes a file, a name or (space, params), not a {type(spec).__name__}.")
    return [spec if isinstance(spec, NamedPattern) else as_pattern(*spec)]


def _find_files(spec: str) -> list[Path]:
    path = user_path(spec)
    if path.is_file():
        return [path]
    if (path / "best.json").is_file():
        return sorted((path / "winners").glob("[!.]*.json")) or [path / "best.json"]
    families = "*/" if (path / COMPARISON).is_file() else ""
    if seeds := sorted(path.glob(f"{families}{SEED_FOLDER.format('*')}/best.json")):
        return seeds
    published = {file.stem: file for file in sorted(PUBLISHED.glob("*.json"))}
    if spec.lower() in published:
        return [published[spec.lower()]]
    raise InputError(
        f"--pattern {spec} is not a pattern's JSON file, a folder with a best.json, or a published pattern "
        f"({', '.join(published)}).{did_you_mean(spec, published)}"
    )


def _read_pattern(path: Path) -> NamedPattern:
    try:
        return named_from_json(path.stem, read_json(path))
    except KeyError as error:
        raise InputError(
            f"{path} has no {error} entry: give a pattern file, such as a run's best.json."
        ) from None
    except (InputError, TypeError, ValueError) as error:
        reason = str(error).removeprefix("--").removesuffix(".")
        raise InputError(f"{path} is not a usable pattern: {reason}.") from None
