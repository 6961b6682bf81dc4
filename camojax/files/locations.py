"""Where the cache and the shipped checkpoints are."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the folder inside the package; a clone holds it beside the package.
CHECKPOINTS = (_PACKAGE if (_PACKAGE / "checkpoints").is_dir() else _PACKAGE.parent) / "checkpoints"


def cache_folder(name: str) -> Path:
    """A folder of the cache that only this user can open: it may hold biometric data."""
    root = Path(os.environ.get("CAMOJAX_CACHE") or platformdirs.user_cache_dir("camojax"))
    folder = root.expanduser().absolute() / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
