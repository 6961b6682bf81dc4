"""What a network reads: its crop, channel order and scaling, and the TOML file that says so."""

import math
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from camojax.errors import InputError, did_you_mean
from camojax.files.reading import read_text
from camojax.types import CROP, Json

TEMPLATE_SIDES = {"arcface": CROP, "dlib": 150}  # for graphs that leave their size free
MAX_SIDE = 1024
EXAMPLE = (
    'channels = "rgb" | mean = [127.5, 127.5, 127.5] | std = [127.5, 127.5, 127.5] | template = "arcface"'
)
_REQUIRED, _OPTIONAL = ("channels", "mean", "std", "template"), ("threshold", "output", "size")
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)  # as OpenCV and Pillow weigh red, green and blue


@dataclass(frozen=True)
class Preprocessing:
    """The network reads (pixel - mean) / std, with pixels from 0 to 255 and both in its own channel order."""

    channels: str  # "rgb", "bgr" or "grey"
    mean: tuple[float, ...]
    std: tuple[float, ...]
    template: str

    def __call__(
        self, faces: Float[Array, "n 112 112 3"], height: int, width: int
    ) -> Float[Array, "n {height} {width} channels"]:
        rows, columns = self.sources(height, width)
        faces = _resample(_resample(faces, rows, 1), columns, 2)
        if self.channels == "bgr":
            faces = faces[..., ::-1]
        elif self.channels == "grey":
            faces = jnp.tensordot(faces, _LUMA, 1, precision="highest")
        mean, std = np.array([self.mean, self.std], np.float32)[:, None, None, None, : faces.shape[-1]]
        return (faces - mean) * (1 / std)

    def sources(
        self, height: int, width: int
    ) -> tuple[Float[np.ndarray, " height"], Float[np.ndarray, " width"]]:
        """Where in the aligned crop each row and column of the network's input lies."""
        if self.template == "arcface" and (height, width) == (CROP, 96):
            return np.arange(CROP, dtype=float), np.arange(8.0, 104.0)
        side = TEMPLATE_SIDES[self.template]
        places = (np.arange(height) + 0.5) * side / height - 0.5
        return ((places + 30.9) / 1.5, (places + 8.85) / 1.5) if self.template == "dlib" else (places, places)


def _resample(
    faces: Float[Array, "..."], sources: Float[np.ndarray, " size"], axis: int
) -> Float[Array, "..."]:
    first = round(sources[0])
    if np.array_equal(sources, np.arange(first, first + len(sources))):
        return faces[(slice(None),) * axis + (slice(first, first + len(sources)),)]
    return jnp.moveaxis(jnp.tensordot(faces, interpolation(sources), (axis, 1)), -1, axis)


def interpolation(sources: Float[np.ndarray, " size"]) -> Float[np.ndarray, "size 112"]:
    """The matrix of a linear interpolation, which repeats the edges and averages where it shrinks."""
    gaps = np.abs(sources.clip(0, CROP - 1)[:, None] - np.arange(CROP)[None])
    weights = np.maximum(1 - gaps / max(np.diff(sources).mean(), 1), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True)
class ModelSettings:
    """What a model's TOML file or zoo entry says."""

    preprocessing: Preprocessing
    threshold: float | None = None
    output: str | None = None  # which of the graph's outputs is the embedding
    size: tuple[int, int] | None = None  # height and width, for a graph that leaves them free
    stated: frozenset[str] = field(default=frozenset(), compare=False)  # the keys in the user's own file


def read_settings(model: Path, known: Json | None = None) -> ModelSettings:
    """Reads the TOML file beside a model. With `known` settings it is optional, and overrides them."""
    wanted = model.with_suffix(".toml")
    namesakes = (each for each in model.parent.iterdir() if each.name.lower() == wanted.name.lower())
    path = next(filter(Path.is_file, (wanted, *namesakes)), None)
    if path is None and known:
        return parse_settings(known)
    if path is None:
        raise InputError(
            f"{model} needs {wanted.name} beside it, since preprocessing is never guessed. Write these four "
            f"lines with your model's values (it reads (pixel - mean) / std, pixels 0 to 255): {EXAMPLE}"
        )
    try:
        table = {key.strip().lower(): value for key, value in tomllib.loads(read_text(path)).items()}
        return replace(parse_settings((known or {}) | table), stated=frozenset(table))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        cure = f"Use plain quotes and decimal points, as in: {EXAMPLE}"
        raise InputError(f"{path} is not TOML: {error}. {cure}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def parse_settings(entries: Json) -> ModelSettings:
    """Reads settings from a table with lower-case keys. Its ValueError says how to mend a bad one."""
    for key in entries.keys() - {*_REQUIRED, *_OPTIONAL}:
        known = _REQUIRED + _OPTIONAL
        raise ValueError(f"{key!r} is not one of {', '.join(known)}.{did_you_mean(key, known)}")
    if missing := [key for key in _REQUIRED if key not in entries]:
        raise ValueError(f"add {' and '.join(missing)}, as in: {EXAMPLE}")
    channels, template = (str(entries[key]).strip().lower() for key in ("channels", "template"))
    channels = channels.replace("gray", "grey")
    if channels not in ("rgb", "bgr", "grey"):
        raise ValueError(f'channels is {channels!r}: write "rgb", "bgr" or "grey".')
    if template not in TEMPLATE_SIDES:
        raise ValueError(f"template is {template!r}: write one of {', '.join(TEMPLATE_SIDES)}.")
    mean, std = _triple("mean", entries["mean"]), _triple("std", entries["std"])
    if min(std) <= 0:
        raise ValueError("std must be above 0: write 1 for a network that reads raw pixels.")
    threshold = _number("threshold", entries["threshold"]) if "threshold" in entries else None
    if threshold is not None and not -1 < threshold < 1:
        raise ValueError(f"threshold is {threshold}: give a cosine between -1 and 1, not a distance.")
    size = _size(entries["size"]) if "size" in entries else None
    return ModelSettings(Preprocessing(channels, mean, std, template), threshold, entries.get("output"), size)


def _size(value: Any) -> tuple[int, int]:
    sides = [_number("size", side) for side in (value if isinstance(value, list) else [value])]
    if len(sides) not in (1, 2) or not all(side in range(2, MAX_SIDE + 1) for side in sides):
        raise ValueError(f"size is {value}: give one side or [height, width], from 2 to {MAX_SIDE:,} pixels.")
    return int(sides[0]), int(sides[-1])


def _triple(key: str, value: Any) -> tuple[float, ...]:
    values = value if isinstance(value, list) else [value]
    if len(values) not in (1, 3):
        raise ValueError(f"{key} has {len(values)} numbers: give one or three, with decimal points.")
    return tuple(_number(key, entry) for entry in values) * (3 // len(values))


def _number(key: str, value: Any) -> float:
    try:
        if not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    except (OverflowError, TypeError, ValueError):
        pass
    raise ValueError(f"{key} holds {value!r}: write a number such as 0.5.")
