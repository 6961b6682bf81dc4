"""Unpacks zip files, InsightFace's .bin packs and the download of LFW, once, into the private cache."""

import functools
import io
import pickle
import pickletools
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from camojax.errors import InputError
from camojax.faces.folders import MAX_DEPTH, MAX_FILES, PREPARED_RECORD, is_photo
from camojax.files.downloads import Asset, fetch
from camojax.files.hashing import hash_file
from camojax.files.locations import cache_folder, make_private, make_private_folder, user_path
from camojax.files.writing import PARTIAL

MAX_BYTES, MAX_PACK_BYTES = 32 * 2**30, 2 * 2**30
_LIST_ENDINGS = (".txt", ".csv", ".list", PREPARED_RECORD)
_MOST_SWELLING = 50  # photos barely compress

PHOTOS = Asset(
    "lfw.tgz",
    "https://ndownloader.figshare.com/files/5976018",
    "055f7d9c632d7370e6fb4afc7468d40f970c34a80d4c6f50ffec63f5a8d536c0",
    "It holds 180 MB of news photos, gathered for research by Huang, Ramesh, Berg and Learned-Miller.",
)
PAIRS = Asset(
    "pairs.txt",
    "https://ndownloader.figshare.com/files/5976006",
    "ea42330c62c92989f9d7c03237ed5d591365e89b3e649747777b70e692dc1592",
)


def find_folder(faces: str | Path) -> Path:
    """Returns the folder that holds the photos. An archive is first unpacked in the cache.

    The word `lfw` means the download, unless the working folder has a folder of that name.
    """
    path = user_path(faces)
    if str(faces).lower() == "lfw" and not path.is_dir():
        return _unpack_once(cache_folder("lfw") / PHOTOS.sha256[:16], _unpack_lfw)
    unpack = {".bin": _unpack_pack, ".zip": _unzip}.get(path.suffix.lower())
    if not (unpack and path.is_file()):
        return path
    return _unpack_once(cache_folder("unpacked") / hash_file(path)[:32], functools.partial(unpack, path))


@contextmanager
def naming_archive(faces: str | Path, folder: Path) -> Generator[None]:
    """Makes refusals name the user's archive, in place of the cache's folder where it was unpacked."""
    try:
        yield
    except InputError as error:
        if folder == user_path(faces):
            raise
        raise InputError(str(error).replace(str(folder), str(faces))) from None


def _unpack_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Has `fill` write `folder` once, privately and atomically. Returns it, or the one folder within it."""
    scratch = folder.with_name(PARTIAL + folder.name)
    with FileLock(f"{folder}.lock"):
        if not folder.is_dir():
            shutil.rmtree(scratch, ignore_errors=True)  # of a killed run
            make_private_folder(scratch)
            try:
                fill(scratch)
                for path in scratch.rglob("*"):
                    make_private(path)
                scratch.rename(folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    inside = list(folder.iterdir())
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder


def _require_room(archive: Path, sizes: list[int], folder: Path) -> None:
    """Refuses an archive whose files, of these sizes, are too many or too large to unpack in `folder`."""
    most = min(MAX_BYTES, max(_MOST_SWELLING * archive.stat().st_size, 2**26))
    if len(sizes) > MAX_FILES or sum(sizes) > most:
        raise InputError(
            f"{archive} unpacks to {len(sizes):,} files of {sum(sizes) >> 20:,} MiB, and its limits are "
            f"{MAX_FILES:,} and {most >> 20:,} MiB: give a folder with a part of it."
        )
    if sum(sizes) > shutil.disk_usage(folder).free:
        raise InputError(f"{archive} needs {sum(sizes) >> 20:,} MiB in {folder.parent}: move CAMOJAX_CACHE.")


def _unzip(archive: Path, folder: Path) -> None:
    """Extracts the wanted files. `zipfile` keeps each inside `folder` and to its stated size."""
    try:
        with _open_zip(archive) as files:
            members = []
            for member in files.infolist():
                member.filename = member.filename.replace("\\", "/")  # as old PowerShell writes them
                is_wanted = is_photo(member.filename) or member.filename.lower().endswith(_LIST_ENDINGS)
                if is_wanted and not member.filename.startswith("__MACOSX/"):
                    members.append(member)
            _require_room(archive, [member.file_size for member in members], folder)
            if any(member.filename.count("/") > MAX_DEPTH for member in members):
                raise InputError(f"{archive} has folders more than {MAX_DEPTH} deep: give a flatter one.")
            files.extractall(folder, members)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError):
        raise InputError(
            f"{archive} is damaged, has a password or is compressed in a rare way: unpack it yourself, "
            "and give the folder."
        ) from None


def _open_zip(archive: Path) -> zipfile.ZipFile:
    """Opens a zip file with UTF-8 names if it can, since macOS and Linux write those without saying so."""
    try:
        return zipfile.ZipFile(archive, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(archive)


def _unpack_lfw(folder: Path) -> None:
    pairs, archive = fetch(PAIRS), fetch(PHOTOS)
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    shutil.copyfile(pairs, folder / "lfw" / PAIRS.name)


def _unpack_pack(pack: Path, folder: Path) -> None:
    """Writes numbered photos and a pairs.txt."""
    photos, labels = _read_pack(pack)
    _require_room(pack, [len(photo) for photo in photos], folder)
    for number, photo in enumerate(photos):
        (folder / f"{number:06}.jpg").write_bytes(photo)  # photos are read by content, whatever the suffix
    rows = (f"{2 * n:06}.jpg {2 * n + 1:06}.jpg {same:d}\n" for n, same in enumerate(labels))
    (folder / "pairs.txt").write_text("".join(rows))


def _read_pack(pack: Path) -> tuple[list[bytes], list[bool]]:
    if pack.stat().st_size > MAX_PACK_BYTES:
        raise InputError(f"{pack} is larger than {MAX_PACK_BYTES >> 30} GiB: check that it is a pack.")
    data = pack.read_bytes()
    try:
        # The unpickler would allocate whatever lengths and memo sizes the file claims.
        if any("PUT" in op.name and int(str(index)) > len(data) for op, index, _ in pickletools.genops(data)):
            raise ValueError
        pictures, labels = _DataUnpickler(io.BytesIO(data), encoding="bytes").load()
        photos = [each.data if isinstance(each, _Array) else each for each in pictures]
        same = [label > 0 for label in (labels.values() if isinstance(labels, _Array) else labels)]
        if same and len(photos) == 2 * len(same) and all(isinstance(p, bytes | bytearray) for p in photos):
            return photos, same
    except Exception:  # a damaged pickle can raise any type
        pass
    raise InputError(
        f"{pack} is not an InsightFace pack, which holds only a list of picture files and a list of labels: "
        "give a pack such as lfw.bin, or a folder of photos."
    )


class _Dtype:
    def __init__(self, code: str | bytes, *_: object) -> None:
        self.code = code.decode() if isinstance(code, bytes) else code
        if not re.fullmatch("[biuf][1248]", self.code):
            raise pickle.UnpicklingError

    def __setstate__(self, state: object) -> None:
        pass


class _Array:
    def __init__(self, data: Any = b"", dtype: Any = None, *_: object) -> None:
        self.data, self.dtype = data, dtype

    def __setstate__(self, state: tuple) -> None:
        self.dtype, _, self.data = state[-3:]

    def values(self) -> list[float]:
        return np.frombuffer(self.data, self.dtype.code).tolist()


class _DataUnpickler(pickle.Unpickler):
    """Runs no code that a pack names. Bytes, and the NumPy arrays that hold them, are rebuilt here."""

    def find_class(self, module: str, name: str) -> Any:
        match module.partition(".")[0], name:
            case "_codecs", "encode":  # Python 3's bytes in protocol 2. Cached, since a text can be reused
                return functools.cache(lambda text, _: text.encode("latin-1"))
            case "__builtin__", "bytes":
                return lambda: b""
            case "numpy", "dtype":
                return _Dtype
            case "numpy", "ndarray" | "_reconstruct" | "_frombuffer":
                return _Array
            case "numpy", "scalar":
                return lambda dtype, data: _Array(data, dtype).values()[0]
        raise pickle.UnpicklingError
