"""Patterns as JSON files, with what is known of how they were found."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from camojax.errors import InputError, did_you_mean
from camojax.files.locations import CHECKPOINTS, user_path
from camojax.files.reading import read_json
from camojax.files.writing import write_json
from camojax.patterns.bands import Bands
from camojax.patterns.overlay import Overlay
from camojax.patterns.palettes import MAX_PAINTS, Palette
from camojax.patterns.regions import Regions
from camojax.patterns.saved_picture import SavedPicture
from camojax.patterns.space import Space
from camojax.types import DEFAULT_OPACITY, Json, Params

FORMATS = (1, 2)  # bands keep to the first
SEED_FOLDER = "seed-{}"  # within a run of several seeds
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
        return Overlay(self.space, self.pattern, self.opacity, self.origin.get("preset") == "paper")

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
        """Whether that model, or a student of it, had a part in the search."""
        return model in self.seen or digest in self.seen.values()


def named_to_json(named: NamedPattern) -> Json:
    """The content of a pattern's file."""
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
    kind = SavedPicture if "picture" in data else Regions if "shapes" in data else Bands
    opacity = float(data.get("opacity", DEFAULT_OPACITY))
    if not 0 < opacity <= 1:
        raise ValueError("opacity must be above 0 and at most 1")
    searched_on = tuple(map(str, data.get("searched_on", ())))
    seen = {str(model): str(digest) for model, digest in dict(data.get("seen", {})).items()}
    space, pattern = kind.from_json(data, palette)
    return NamedPattern(name, space, pattern, opacity, searched_on, seen, dict(data.get("origin", {})))


def save_pattern(path: Path, named: NamedPattern) -> None:
    write_json(path, named_to_json(named))


def load_patterns(specs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> list[NamedPattern]:
    """Reads pattern files, published names and run folders, and returns a list of `NamedPattern`.

    A run folder stands for its winners, best first, or after `seeds` for each seed's best.
    """
    if isinstance(specs, str | os.PathLike):
        specs = [specs] if Path(specs).exists() else os.fspath(specs).split(",")
    words = [word for spec in specs if (word := os.fspath(spec).strip())]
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


def _find_files(spec: str) -> list[Path]:
    path = user_path(spec)
    if path.is_file():
        return [path]
    if (path / "best.json").is_file():
        return sorted((path / "winners").glob("[!.]*.json")) or [path / "best.json"]
    if seeds := sorted(path.glob(f"{SEED_FOLDER.format('*')}/best.json")):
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
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is not a usable pattern: {error}.") from None
