"""The `models` command: list, download and check recognisers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from camojax.console import show, show_table
from camojax.errors import InputError
from camojax.files.downloads import fetch, find_on_disk
from camojax.recognisers.specs import Choice, Spec, parse_specs
from camojax.recognisers.zoo import BUILT_IN, GROUPS, ZOO
from camojax.types import Json


def models(
    *,
    models: Spec | Sequence[Spec] | None = None,
    download: bool = False,
    check: bool = False,
    faces: str | Path | None = None,
    pairs: str | Path | None = None,
    **preparation: Any,
) -> list[Json]:
    """Lists, downloads or checks recognisers, and returns a dictionary for each."""
    if models is None and (download or check):
        raise InputError(f"--{'check' if check else 'download'} needs --models: say which.")
    if not check and (faces or pairs or preparation):
        raise InputError("--faces, --pairs and the flags for detection are for --check: add it.")
    choices = parse_specs(list(ZOO) if models is None else models)
    if check:
        return _check(choices, faces or "lfw", pairs, preparation)
    for choice in choices:
        if download and not choice.path and choice.entry and choice.entry.download:
            fetch(choice.entry.download)
    rows = [_describe(choice) for choice in choices]
    table = []
    for row, choice in zip(rows, choices, strict=True):
        about = (str(row[key] or "") for key in ("name", "family", "licence", "megabytes"))
        state = "yes" if row["on_disk"] else "fetch by hand" if choice.is_missing else "no"
        table.append([*about, state, row["verified"]])
    show_table(["name", "family", "licence", "MB", "on disk", "verified"], [], table, whole_names=True)
    if models is None:
        lines = [f"--models {group} stands for {', '.join(names)}." for group, names in GROUPS.items()]
        lines.append("`camojax models --models NAME` says where to fetch a model by hand.")
    else:
        lines = [choice.directions for choice in choices if choice.is_missing]
    for line in lines:
        show(line)
    if download and (missing := [choice.name for choice in choices if choice.is_missing]):
        raise InputError(f"Not downloaded: {', '.join(missing)}. Fetch by hand, as described above.")
    return rows


def _file(choice: Choice) -> Path | None:
    asset = choice.entry and choice.entry.download
    return choice.path or (find_on_disk(asset) if asset else None)


def _describe(choice: Choice) -> Json:
    entry, file = choice.entry, _file(choice)
    size = max(round(file.stat().st_size / 1e6), 1) if file and file.is_file() else entry and entry.megabytes
    return {
        "name": choice.name,
        "family": entry and entry.family,
        "licence": entry and entry.licence,
        "megabytes": size,
        "on_disk": bool(file or choice.loaded or choice.name == BUILT_IN),
        "file": file and str(file),
        "verified": entry.verified if entry and not choice.path else "your own weights: try --check",
        "published_lfw": entry and entry.published_lfw,
    }


def _check(choices: Sequence[Choice], faces: str | Path, pairs: str | Path | None, flags: Json) -> list[Json]:
    # A plain listing should not wait for JAX and OpenCV.
    from camojax.calibration.models import calibrate
    from camojax.faces.loading import Preparation, load_split
    from camojax.metrics.rates import MIN_PEOPLE
    from camojax.recognisers.loading import load_choice, require_loadable

    preparation = Preparation(skin="drawn", **flags)  # nothing is painted
    require_loadable(choices)
    recognisers = [load_choice(choice) for choice in choices]
    split = load_split(faces, pairs=pairs, protocol="paper", preparation=preparation)
    rows: list[Json] = []
    for choice in choices:
        fitted = calibrate(recognisers.pop(0), split)
        if fitted.accuracy is None:
            raise InputError(f"--check needs {MIN_PEOPLE} people with two photos each: try --faces lfw.")
        figures = {"accuracy": fitted.accuracy, "threshold": fitted.threshold, "method": fitted.source}
        rows.append(_describe(choice) | figures)
    show(f"On {len(split.pairs.first):,} pairs of {faces}:")
    table = []
    for row in rows:
        published = f"{row['published_lfw']:.2f}%" if row["published_lfw"] else "none"
        table.append([row["name"], f"{row['accuracy']:.2%}", row["method"], published])
    show_table(["name", "accuracy", "source of threshold", "published on LFW"], [], table, whole_names=True)
    for row in rows:
        stored = row["file"] and Path(row["file"]).is_file()
        where = f", to store in {Path(row['file']).with_suffix('.toml')}" if stored else ""
        show(f"\n# {row['name']}{where}\nthreshold = {row['threshold']:.3f}")
    return rows
