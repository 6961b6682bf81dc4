"""Finds the cache, the shipped checkpoints and the paths that users type, and makes folders private."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from camojax.errors import InputError

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the folder inside the package; a clone holds it beside the package.
CHECKPOINTS = (_PACKAGE if (_PACKAGE / "checkpoints").is_dir() else _PACKAGE.parent) / "checkpoints"


def cache_folder(name: str) -> Path:
    """Returns a folder of the cache that only this user can open, since it may hold biometric data."""
    root = user_path(os.environ.get("CAMOJAX_CACHE") or platformdirs.user_cache_dir("camojax"))
    folder = root.absolute() / name
    make_private_folder(folder)
    return folder


def make_private_folder(folder: Path) -> None:
    """Makes the folder and its missing parents, and takes away other users' access to them."""
    if not folder.parent.exists():
        make_private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    make_private(folder)


def make_private(path: Path) -> None:
    """Takes away other users' access to a file or folder."""
    if (mode := path.stat().st_mode) & 0o077:
        with suppress(OSError):  # a FAT drive has no permissions
            path.chmod(mode & ~0o077)


def user_path(typed: str | os.PathLike[str]) -> Path:
    """Returns a typed path with `~` expanded, which a shell leaves undone after `--flag=`."""
    path = Path(typed)
    try:
        return path.expanduser()
    except RuntimeError:
        if path.exists():
            return path
        raise InputError(f"{typed} names an unknown user's home: for your own, start it with ~/") from None
