"""What the words of `--models` mean, worked out without loading or fetching anything."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from camojax.errors import InputError, did_you_mean, to_list
from camojax.files.downloads import assets_folder, fetch
from camojax.files.locations import user_path
from camojax.recognisers.recogniser import Recogniser
from camojax.recognisers.state_dicts import TORCH_SUFFIXES
from camojax.recognisers.zoo import BUILT_IN, GROUPS, ZOO, Entry

type Spec = str | os.PathLike[str] | Recogniser

CHECKPOINT_SUFFIXES = (".safetensors", *TORCH_SUFFIXES)
MAX_MODELS = 64


class Choice(NamedTuple):
    """One model that the user named: a zoo entry, a file, both, or a recogniser that is loaded already."""

    name: str
    entry: Entry | None = None
    path: Path | None = None  # the user's own file, or scout's folder
    loaded: Recogniser | None = None

    @property
    def is_missing(self) -> bool:
        """Whether its weights can be fetched only by hand, and have not been."""
        return bool(self.entry and self.entry.by_hand and not self.path)

    def fetch(self) -> Path | None:
        """Returns its file, after downloading it if need be, or None for a model that has none."""
        return self.path or (fetch(self.entry.download) if self.entry and self.entry.download else None)

    @property
    def directions(self) -> str:
        assert self.entry
        return (
            f"{self.name} cannot be downloaded for you. Fetch {self.entry.by_hand}, then pass --models "
            f"{self.name}=FILE, or rename it {self.name} (keep its suffix) in the folder that CAMOJAX_ASSETS "
            f"names. {self.entry.terms}"
        )


def parse_specs(specs: Spec | Sequence[Spec]) -> list[Choice]:
    """Lists the models named. One that is also named singly replaces its namesake in a group."""
    by_name: dict[str, Choice] = {}
    single_names = set()
    for item in to_list(specs):
        if isinstance(item, str) and item.lower() in GROUPS:
            by_name |= {name: _from_zoo(ZOO[name]) for name in GROUPS[item.lower()] if name not in by_name}
            continue
        choice = _parse(item)
        if (name := choice.name) in single_names:
            cure = f"write {name}@LABEL=FILE to tell them apart" if name in ZOO else "rename one"
            raise InputError(f"--models has two models called {name}: drop one, or {cure}.")
        single_names.add(name)
        by_name[name] = choice
    choices = list(by_name.values())
    if not 1 <= len(choices) <= MAX_MODELS:
        raise InputError(f"--models names {len(choices)} models: give from 1 to {MAX_MODELS}.")
    return choices


def _parse(spec: Spec) -> Choice:
    if isinstance(spec, Recogniser):
        return Choice(spec.name, loaded=spec)
    if not isinstance(spec, str | os.PathLike):
        raise InputError(f"--models takes names, paths and recognisers, not {type(spec).__name__}.")
    text = os.fspath(spec)
    path = user_path(text)
    if entry := ZOO.get(_zoo_name(text)):
        return _from_zoo(entry)
    if not path.is_file() and (parts := re.fullmatch(r"([\w-]+)(@[\w.-]+)?\s*=\s*(.*)", text)):
        return _with_weights(*parts.groups(""))
    if path.suffix.lower() in CHECKPOINT_SUFFIXES:
        raise InputError(f"--models {text} does not say which network it is for: write, say, ir50={text}.")
    if not path.is_file():
        raise InputError(
            f"--models {text} is neither a file nor a zoo name."
            f"{did_you_mean(text, [*ZOO, *GROUPS])} `camojax models` lists the names."
        )
    if path.suffix.lower() != ".onnx":
        raise InputError(f"--models {text} is not a .onnx file: give one, or zoo-name=weights-file.")
    return Choice(path.stem, path=path)


def _zoo_name(text: str) -> str:
    return text.lower().replace("_", "-")


def _suffixes(entry: Entry) -> tuple[str, ...]:
    return (*CHECKPOINT_SUFFIXES, ".onnx") if entry.network else (".onnx",)


def _from_zoo(entry: Entry) -> Choice:
    if entry.by_hand and (folder := assets_folder()):
        saved = (folder / f"{entry.name}{suffix}" for suffix in _suffixes(entry))
        return Choice(entry.name, entry, next(filter(Path.is_file, saved), None))
    return Choice(entry.name, entry)


def _with_weights(name: str, label: str, file: str) -> Choice:
    flag, path = f"--models {name}{label}={file}", user_path(file)
    if not (entry := ZOO.get(_zoo_name(name))):
        hint = did_you_mean(name, ZOO)
        raise InputError(f"{flag}: {name} is not a zoo model.{hint} `camojax models` lists them.")
    if entry.name == BUILT_IN:
        if not (file and (path / "model.json").is_file()):
            raise InputError(f"{flag}: give a folder that `camojax distil` wrote.")
    elif not path.is_file():
        raise InputError(f"{flag}: there is no such file. Check the path.")
    elif path.suffix.lower() not in _suffixes(entry):
        raise InputError(f"{flag}: give a file that ends in {' or '.join(_suffixes(entry))}.")
    elif not path.stat().st_size:
        raise InputError(f"{flag}: the file is empty. Fetch or save it again.")
    return Choice(entry.name + label, entry, path)
