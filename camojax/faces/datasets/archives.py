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
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from camojax.errors import InputError
from camojax.faces.folders import MAX_DEPTH, MAX_FILES
from camojax.files.downloads import Asset, fetch
from camojax.files.locations import cache_folder, make_private, make_private_folder
from camojax.files.writing import PARTIAL

MAX_BYTES = 32 * 2**30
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

MAX_PACK_BYTES = 2 * 2**30


def unpack_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Returns `folder`, which `fill` writes the first time. It is private, and whole or absent."""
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
    return folder


def require_room(archive: Path, sizes: list[int], folder: Path) -> None:
    """Refuses an archive whose files, of these sizes, are too many or too large to unpack in `folder`."""
    most = min(MAX_BYTES, max(_MOST_SWELLING * archive.stat().st_size, 2**26))
    if len(sizes) > MAX_FILES or sum(sizes) > most:
        raise InputError(
            f"{archive} unpacks to {len(sizes):,} files of {sum(sizes) >> 20:,} MiB, and its limits are "
            f"{MAX_FILES:,} and {most >> 20:,} MiB: give a folder with a part of it."
        )
    if sum(sizes) > shutil.disk_usage(folder).free:
        raise InputError(f"{archive} needs {sum(sizes) >> 20:,} MiB in {folder.parent}: move CAMOJAX_CACHE.")


def unzip(archive: Path, folder: Path, is_wanted: Callable[[str], bool]) -> None:
    """Extracts the wanted files. `zipfile` keeps each inside `folder` and to its stated size."""
    try:
        with _open_zip(archive) as files:
            for member in files.infolist():
                member.filename = member.filename.replace("\\", "/")  # as old PowerShell writes them
            members = [each for each in files.infolist() if not each.is_dir() and is_wanted(each.filename)]
            require_room(archive, [member.file_size for member in members], folder)
            if any(member.filename.count("/") > MAX_DEPTH for member in members):
                raise InputError(f"{archive} has folders more than {MAX_DEPTH} deep: give a flatter one.")
            files.extractall(folder, members)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError):
        raise InputError(
            f"{archive} is damaged, has a password or is compressed in a rare way: unpack it yourself, "
            "and give the folder."
        ) from None


def _open_zip(archive: Path) -> zipfile.ZipFile:
    """macOS and Linux write names in UTF-8 without saying so."""
    try:
        return zipfile.ZipFile(archive, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(archive)


def fetch_lfw() -> Path:
    """A folder of the cache with a folder a person and pairs.txt. It appears whole or not at all."""
    return unpack_once(cache_folder("lfw") / PHOTOS.sha256[:16], _unpack)


def _unpack(folder: Path) -> None:
    pairs, archive = fetch(PAIRS), fetch(PHOTOS)
    with tarfile.open(archive) as files:
        files.extraction_filter = getattr(tarfile, "data_filter", None)  # since Python 3.11.4
        files.extractall(folder)
    for person in (folder / "lfw").iterdir():
        person.rename(folder / person.name)
    (folder / "lfw").rmdir()
    (folder / PAIRS.name).write_bytes(pairs.read_bytes())


def unpack_pack(pack: Path, folder: Path) -> None:
    """Writes numbered photos and a pairs.txt."""
    photos, labels = _read_pack(pack)
    require_room(pack, [len(photo) for photo in photos], folder)
    for number, photo in enumerate(photos):
        (folder / f"{number:06}.jpg").write_bytes(photo)  # photos are read by content, whatever the suffix
    rows = (f"{2 * n:06}.jpg {2 * n + 1:06}.jpg {same:d}\n" for n, same in enumerate(labels))
    (folder / "pairs.txt").write_text("".join(rows))


def _read_pack(pack: Path) -> tuple[list[bytes], list[bool]]:
    if pack.stat().st_size > MAX_PACK_BYTES:
        raise InputError(
            f"{pack} is larger than {MAX_PACK_BYTES >> 30} GiB: check that it is a pack of pairs."
        )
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
