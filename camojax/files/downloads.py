"""Hash-checked downloads, for which a file in `CAMOJAX_ASSETS` can stand in."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pooch
import requests
from filelock import FileLock

from camojax.console import note, progress
from camojax.errors import InputError
from camojax.files.hashing import hash_file
from camojax.files.locations import cache_folder, user_path

TIMEOUT_SECONDS = 30
CHUNK_BYTES = 2**18


@dataclass(frozen=True)
class Asset:
    """A published file, known by its hash."""

    name: str  # the file name that its publisher gives it
    url: str
    sha256: str
    notice: str = ""  # shown before the download: licence terms, say
    mirrors: tuple[str, ...] = ()  # other addresses of the same file, tried in turn if `url` fails


def assets_folder() -> Path | None:
    if not (given := os.environ.get("CAMOJAX_ASSETS")):
        return None
    if not (folder := user_path(given)).is_dir():
        raise InputError(f"CAMOJAX_ASSETS is {given}, which is not a folder: correct it or unset it.")
    return folder


def find_on_disk(asset: Asset) -> Path | None:
    """Returns the asset's file, if an intact copy is in `CAMOJAX_ASSETS` or the cache."""
    if (folder := assets_folder()) and (stand_in := folder / asset.name).is_file():
        if hash_file(stand_in) == asset.sha256:
            return stand_in
        note(f"Ignoring {stand_in}: its sha256 is not {asset.sha256}.")
    cached = _cached_path(asset)
    return cached if cached.is_file() and hash_file(cached) == asset.sha256 else None


def fetch(asset: Asset, other_cure: str = "") -> Path:
    """Returns the asset's file, and downloads it if need be. `other_cure` ends the message of a failure."""
    if found := find_on_disk(asset):
        return found
    path = _cached_path(asset)
    failures: list[str] = []
    pooch.get_logger().setLevel("WARNING")
    downloader = partial(_download, asset.name)
    for url in (asset.url, *asset.mirrors):
        note(f"Downloading {asset.name} from {url}. {'' if failures else asset.notice}".strip())
        try:
            with FileLock(f"{path}.lock"):
                pooch.retrieve(url, f"sha256:{asset.sha256}", path.name, path.parent, downloader=downloader)
        except requests.HTTPError as error:
            failures.append(f"{url} answered {getattr(error.response, 'status_code', 'an error')}.")
        except requests.RequestException as error:
            failures.append(f"Could not download {url} ({type(error).__name__}).")
        except ValueError:
            failures.append(f"{url} sent a file with the wrong sha256, which was discarded.")
        else:
            return path
    cure = f"Try again, or put {asset.name} in the folder that CAMOJAX_ASSETS names.{other_cure}"
    raise InputError(" ".join([*failures, cure]))


def _download(name: str, url: str, temporary: str, _: object) -> None:
    """Stands in for pooch's own downloader, whose progress bar needs tqdm."""
    with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
        response.raise_for_status()
        size = int(response.headers.get("content-length", 0))
        with progress(name, size) as advance, Path(temporary).open("wb") as file:
            for chunk in response.iter_content(CHUNK_BYTES):
                advance(file.write(chunk))


def _cached_path(asset: Asset) -> Path:
    # Different publishers use the same file name.
    return cache_folder("downloads") / f"{asset.sha256[:16]}-{asset.name}"
