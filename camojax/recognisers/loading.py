"""Turns what `--models` takes into recognisers.

Flax, orbax and PyTorch are slow to import, so each kind of model imports its own loader.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from camojax.errors import InputError
from camojax.files.hashing import hash_file
from camojax.recognisers.preprocessing import ModelSettings, parse_settings, read_settings
from camojax.recognisers.recogniser import Recogniser
from camojax.recognisers.specs import Choice, Spec, parse_specs
from camojax.recognisers.state_dicts import require_reader
from camojax.recognisers.zoo import BUILT_IN, ZOO


def load_recogniser(spec: Spec) -> Recogniser:
    """Loads a `Recogniser` from a zoo name, `file.onnx` with its TOML file, or `zoo-name=weights-file`."""
    if isinstance(spec, list | tuple):
        raise InputError("load_recogniser takes one model, not a list: call it once for each.")
    if len(choices := parse_specs([spec])) > 1:
        raise InputError(f"{spec} names {len(choices)} models: call load_recogniser once for each.")
    return load_recognisers([spec])[0]


def load_recognisers(specs: Spec | Sequence[Spec]) -> list[Recogniser]:
    """Loads a list of models, or names with commas between. All are checked before any is fetched."""
    choices = parse_specs(specs)
    require_loadable(choices)
    return [load_choice(choice) for choice in choices]


def made_up_recogniser(name: str, seed: int = 0) -> Recogniser:
    """One of the zoo's Flax networks with untrained weights, for tests and benchmarks."""
    from camojax.recognisers.networks.building import random_init_network

    if name not in (known := [entry.name for entry in ZOO.values() if entry.network]):
        raise InputError(f"Random weights can be drawn for {', '.join(known)}, not for {name}.")
    return random_init_network(name, ZOO[name].network, parse_settings(ZOO[name].settings), seed)


def require_loadable(choices: Sequence[Choice]) -> None:
    """Refuses models whose weights, settings or reader are missing, without fetching anything."""
    missing = [choice for choice in choices if choice.is_missing]
    if len(missing) == 1:
        raise InputError(missing[0].directions)
    if missing:
        names = ",".join(choice.name for choice in missing)
        raise InputError(
            f"{len(missing)} of --models cannot be downloaded for you. `camojax models --models {names}` "
            f"says where to fetch each. Then add them to --models, as in {missing[0].name}=FILE."
        )
    for choice in choices:
        if choice.path and choice.path.is_file():
            _settings(choice, choice.path)
            require_reader(choice.path)
        elif choice.entry and (asset := choice.entry.download):
            require_reader(Path(asset.name), asset.sha256)


def load_choice(choice: Choice) -> Recogniser:
    name, entry, path, loaded = choice
    if loaded:
        return loaded
    if entry and entry.name == BUILT_IN:
        from camojax.recognisers.scout import load_scout

        return load_scout(name, path)
    path = choice.fetch()
    assert path
    settings = _settings(choice, path)
    if entry and path.suffix.lower() != ".onnx":
        from camojax.recognisers.networks.building import load_network

        recogniser = load_network(name, entry.network, path, settings)
    else:
        from camojax.recognisers.onnx_files import load_onnx

        recogniser = load_onnx(name, path, settings)
    published = entry and parse_settings(entry.settings).preprocessing == settings.preprocessing
    return recogniser if published else replace(recogniser, user_preprocessing=settings.preprocessing)


def _settings(choice: Choice, path: Path) -> ModelSettings:
    if choice.entry is None:
        return read_settings(path)
    known, asset = dict(choice.entry.settings), choice.entry.download
    if choice.path and "threshold" in known and not (asset and hash_file(path) == asset.sha256):
        del known["threshold"]  # it was fitted for other weights
    return read_settings(path, known)
