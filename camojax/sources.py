"""Notes the state of the source files when camojax is imported, so that a later update can be noticed."""

from pathlib import Path


def source_times() -> dict[Path, int]:
    """When each of camojax's source files was last changed."""
    return {path: path.stat().st_mtime_ns for path in sorted(Path(__file__).parent.rglob("[!.]*.py"))}


AT_IMPORT = source_times()
