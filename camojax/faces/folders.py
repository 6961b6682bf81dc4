"""Lists the photos in a folder. A photo's name is its path within the folder, with `/`."""

import heapq
import itertools
import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from camojax.errors import InputError
from camojax.faces.photos import UNREADABLE_SUFFIXES
from camojax.files.outputs import UNFINISHED

MAX_PHOTOS = 100_000
MAX_FILES = 1_000_000
MAX_DEPTH = 64  # of folders in folders
MASKS_FOLDER = "masks"
CONTACT_SHEET = "contact-sheet.jpg"
PREPARED_RECORD = "prepared.json"
KITS_RECORD = "kits.json"
SUFFIXES = frozenset("jpg jpeg jpe jfif png heic heif hif webp avif tif tiff bmp gif ppm pgm".split())  # noqa: SIM905

_LITTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", CONTACT_SHEET}
# A folder that holds all the files of one of these sets was written by camojax.
_MARKS_OF_A_RUN = (
    {UNFINISHED},
    {PREPARED_RECORD, MASKS_FOLDER},
    {PREPARED_RECORD, CONTACT_SHEET},
    {KITS_RECORD, "kits"},
    {"results.json", "report.html"},
    {"results.json", "guide.html"},
    {"run.json", "checkpoint"},
    {"run.json", "best.json"},
    {"benchmark.json", "benchmark.md"},
)


def list_photos(folder: Path, besides: Path | None = None, most: int = MAX_PHOTOS) -> list[str]:
    """Returns the photos' sorted names, without hidden files, masks, `besides` and camojax's own runs."""
    if not folder.is_dir():
        raise InputError(
            f"--faces {folder} is not a folder: give a folder of photos, a .zip file, a .bin pack or lfw."
        )
    barred = {_inode(path) for path in (besides, folder / MASKS_FOLDER) if path and path.is_dir()}
    names = list(itertools.islice(_walk(folder, barred - {_inode(folder)}), most + 1))
    if len(names) > most:
        raise InputError(f"--faces {folder} holds more than {most:,} photos: give a part of it.")
    if not names:
        packed = [path for path in folder.iterdir() if path.suffix.lower() in (".bin", ".zip")]
        cure = f"an archive itself, as {min(packed)}" if packed else "JPEG, PNG, HEIC or other picture files"
        raise InputError(f"--faces {folder} holds no photos: give {cure}.")
    # A camera can save each shot twice, and then its raw file adds nothing.
    readable = {plain_name(name) for name in names if without_suffix(name) != name}
    names = [name for name in names if without_suffix(name) != name or plain_name(name)[:-4] not in readable]
    return sorted(names, key=lambda name: (plain_name(name), name))


def without_suffix(name: str) -> str:
    """Drops a photo's suffix from a name. Any other suffix stays."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot and suffix.lower() in SUFFIXES else name


def is_photo(name: str) -> bool:
    """Whether a file's suffix is a photo's, even of a format that cannot be read."""
    return without_suffix(name) != name or name.lower().endswith(UNREADABLE_SUFFIXES)


def plain_name(name: str) -> str:
    """Returns a name without what may change on another system or in a PNG crop: case, form and suffix."""
    return unicodedata.normalize("NFC", without_suffix(name)).casefold()


def png_names(names: Sequence[str]) -> list[str]:
    """Returns each photo's name as a crop or a mask. Of `a.heic` and `a.jpg`, the second is `a.jpg.png`."""
    taken: set[str] = set()
    results = []
    for name in names:
        result = f"{without_suffix(name)}.png"
        while plain_name(result) in taken:
            result = name = f"{name}.png"
        taken.add(plain_name(result))
        results.append(result)
    return results


def wrapper(names: Sequence[str]) -> str:
    """Returns the leading folders that all the photos share, such as `lfw/lfw/`."""
    shared = os.path.commonprefix(list(names))  # noqa: RUF071 (cut back to whole folders below)
    return shared[: shared.rfind("/") + 1]


def _walk(folder: Path, seen: set[tuple[int, int]]) -> Iterator[str]:
    """Visits each folder once, by the path with the fewest links."""
    waiting, entries_left = [(0, "")], MAX_FILES * 2
    while waiting:
        links, prefix = heapq.heappop(waiting)
        if (inode := _inode(path := folder / prefix)) in seen:
            continue
        seen.add(inode)
        with os.scandir(path) as listing:
            entries = {entry.name: entry for entry in itertools.islice(listing, entries_left)}
        if not (entries_left := entries_left - len(entries)):
            raise InputError(f"--faces {folder} holds {MAX_FILES * 2:,} files or more: give a part of it.")
        if prefix.count("/") > MAX_DEPTH:
            top = folder / prefix.partition("/")[0]
            raise InputError(f"{top} has folders more than {MAX_DEPTH} deep: move it out of --faces.")
        if prefix and any(marks <= entries.keys() for marks in _MARKS_OF_A_RUN):
            continue
        for name, entry in entries.items():
            if name[0] == "." or name in _LITTER:
                continue
            target = Path(entry) if entry.is_symlink() else entry  # an entry raises at a loop of links
            if target.is_dir():
                heapq.heappush(waiting, (links + entry.is_symlink(), f"{prefix}{name}/"))
            elif is_photo(name) and target.is_file():
                yield prefix + name


def _inode(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)  # noqa: PTH116 (thousands of calls)
    return status.st_dev, status.st_ino
