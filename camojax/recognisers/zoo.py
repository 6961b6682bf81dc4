"""The recognisers that have names. The entries are in zoo.toml."""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

from camojax.files.downloads import Asset
from camojax.types import Json

BUILT_IN = "scout"
_STANDARD = {"channels": "rgb", "mean": 127.5, "std": 127.5, "template": "arcface"}


@dataclass(frozen=True)
class Entry:
    """A model of the zoo: what it is, what it reads, and where its weights come from."""

    name: str
    family: str
    licence: str
    megabytes: int  # of the published file, roughly
    verified: str  # how far this project has tried it
    settings: Json  # what a model's TOML file would say
    download: Asset | None = None
    by_hand: str = ""  # what to fetch and where, if no program can
    network: str = ""  # the Flax network that reads its checkpoints
    non_commercial: bool = False
    published_lfw: float | None = None  # accuracy, in per cent

    @property
    def terms(self) -> str:
        return f"Licence of {self.name}: {self.licence}." + " NOT FOR COMMERCIAL USE." * self.non_commercial


def _entry(name: str, table: Json) -> Entry:
    download = table.pop("download", None)
    entry = Entry(name, **table | {"settings": _STANDARD | table.get("settings", {})})
    if download:
        download["mirrors"] = tuple(download.get("mirrors", ()))
    return replace(entry, download=download and Asset(**download, notice=entry.terms))


_DATA = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
ZOO = {name: _entry(name, table) for name, table in _DATA["models"].items()}
GROUPS: dict[str, list[str]] = _DATA["groups"]
