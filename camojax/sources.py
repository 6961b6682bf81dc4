"""Notes the state of the source files when camojax is imported, so that a later update can be noticed."""

from pathlib import Path

# The code behind every cached trace, embedding and baseline. An edit to a report costs no cache.
_COMPUTING = (
    "convert",
    "devices.py",
    "ops",
    "painting",
    "patterns",
    "recognisers",
    "runtime",
    "search",
    "types.py",
)


def source_times() -> dict[Path, int]:
    """Returns when each source file that a cached result depends on was last changed."""
    root = Path(__file__).parent
    paths = (path for path in sorted(root.rglob("[!.]*.py")) if path.relative_to(root).parts[0] in _COMPUTING)
    return {path: path.stat().st_mtime_ns for path in paths}


AT_IMPORT = source_times()
