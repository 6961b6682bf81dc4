"""Turns what `--models` takes into recognisers."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from camojax.errors import InputError
from camojax.files.downloads import Asset, fetch
from camojax.recognisers.onnx_files import load_onnx
from camojax.recognisers.preprocessing import ModelSettings, Preprocessing, read_settings
from camojax.recognisers.recogniser import Recogniser

Spec: TypeAlias = str | os.PathLike[str] | Recogniser

_SFACE = Asset(
    "face_recognition_sface_2021dec_int8bq.onnx",
    "https://github.com/opencv/opencv_zoo/raw/main/models/face_recognition_sface/face_recognition_sface_2021dec_int8bq.onnx",
    "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
)


def load_recogniser(spec: Spec) -> Recogniser:
    """A zoo name, `file.onnx` with `file.toml` beside it, or `zoo-name=weights-file`."""
    if isinstance(spec, Recogniser):
        return spec
    if spec == "opencv-sface":
        return load_onnx(
            "opencv-sface",
            fetch(_SFACE),
            ModelSettings(Preprocessing("rgb", (0.0,) * 3, (1.0,) * 3, "arcface"), 0.327),
        )
    path = Path(spec).expanduser()
    if not path.is_file():
        raise InputError(f"--models {spec} is neither a file nor a zoo name.")
    return load_onnx(path.stem, path, read_settings(path))


def load_recognisers(specs: Spec | Sequence[Spec]) -> list[Recogniser]:
    listed = specs.split(",") if isinstance(specs, str) else specs if isinstance(specs, Sequence) else [specs]
    recognisers = [load_recogniser(spec) for spec in listed]
    for name, count in Counter(recogniser.name for recogniser in recognisers).items():
        if count > 1:
            raise InputError(f"--models has {count} models called {name}: drop or rename one.")
    return recognisers
