"""What `--faces` names, as a folder of photos with their people, and the lists that lie among them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from camojax.errors import InputError
from camojax.faces.datasets.archives import fetch_lfw, unpack_once, unpack_pack, unzip
from camojax.faces.datasets.lists import (
    ListedPair,
    find_files,
    match_photos,
    parse_pairs,
    read_list_file,
    read_pair_list,
)
from camojax.faces.datasets.people import owners, read_identities
from camojax.faces.folders import MAX_FILES, PREPARED_RECORD, is_photo, list_photos
from camojax.files.hashing import hash_file
from camojax.files.locations import cache_folder, user_path

_IDENTITY_FILE = r"(identities|identity(_\w+)?)\.(txt|csv)"
_PAIR_LIST = r"pairs\.(txt|csv)"
_SETS_LIST = r".+_ann\.txt"  # one for each set of a val/ folder
_FLAT_FOLDERS_LIST = r"(.+_)?pairs?(_.+)?\.(txt|csv|list)"


class PairList(NamedTuple):
    path: Path
    pairs: list[ListedPair]


class Identities(NamedTuple):
    path: Path
    people: dict[str, str]  # by the photo's path as the file gives it


class Source(NamedTuple):
    given: str | Path  # as the user typed it
    folder: Path
    people: dict[str, str]  # each photo's name, in order, and its person; "" for a photo in no folder
    identity_file: Path | None = None
    unlisted: int = 0  # photos that the identity file leaves out

    @property
    def holds_crops(self) -> bool:
        """Whether it is a pack, whose pictures are aligned by definition."""
        return user_path(self.given).suffix.lower() == ".bin" and user_path(self.given).is_file()

    def with_identities(self, identities: Identities) -> "Source":
        """Only the photos that the file lists, with the people that it gives."""
        photo_of = match_photos(identities.people, list(self.people))
        if not photo_of:
            raise InputError(
                f"{identities.path} names photos that are not in {self.folder}, such as "
                f"{min(identities.people)}: give the file that belongs to these photos."
            )
        person = {photo: identities.people[path] for path, photo in photo_of.items()}
        people = {name: person[name] for name in self.people if name in person}
        return Source(self.given, self.folder, people, identities.path, len(self.people) - len(people))


def find_folder(faces: str | Path) -> Path:
    """The folder that holds the photos. An archive is unpacked in the cache.

    The word `lfw` is the download, unless the working folder has a folder of that name.
    """
    path = user_path(faces)
    if str(faces).lower() == "lfw" and not path.is_dir():
        return fetch_lfw()
    fill = {".bin": unpack_pack, ".zip": _unzip}.get(path.suffix.lower())
    if not (fill and path.is_file()):
        return path
    folder = unpack_once(cache_folder("unpacked") / hash_file(path)[:32], lambda scratch: fill(path, scratch))
    inside = list(folder.iterdir())
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder


@contextmanager
def naming_archive(faces: str | Path, folder: Path) -> Iterator[None]:
    """Makes refusals name the user's archive, in place of the cache's folder where it was unpacked."""
    try:
        yield
    except InputError as error:
        if folder == user_path(faces):
            raise
        raise InputError(str(error).replace(str(folder), str(faces))) from None


def open_source(
    faces: str | Path, masks: str | Path | None = None, identities: Identities | None = None
) -> Source:
    """Lists the photos. Their people come from `identities`, an identity file among them, or the folders."""
    folder = find_folder(faces)
    with naming_archive(faces, folder):
        names = list_photos(folder, besides=user_path(masks) if masks else None, most=MAX_FILES)
        source = Source(faces, folder, dict(zip(names, owners(names), strict=True)))
        if identities is None and (files := find_files(folder, names, _IDENTITY_FILE)):
            if not isinstance(found := read_list(files[0]), Identities):
                raise InputError(
                    f"{files[0]} holds pairs, not rows of a photo and its person: name it pairs.txt."
                )
            identities = found
        return source.with_identities(identities) if identities else source


def read_list(path: Path) -> PairList | Identities:
    """What `--pairs` names."""
    if path.is_dir():
        return PairList(path, read_pair_list(path))
    file = read_list_file(path)
    people = read_identities(file)
    return Identities(path, people) if people else PairList(path, parse_pairs(file))


def find_pair_list(source: Source) -> PairList | Identities | None:
    """What the list among the photos holds, if there is one."""
    usual, others = _pair_list_files(source)
    if len(others) > 1 and not usual:
        names = ", ".join(sorted(path.name for path in others))
        raise InputError(f"--faces {source.given} holds several lists ({names}): say which with --pairs.")
    return read_list((usual or others)[0]) if usual or others else None


def list_files_of(source: Source) -> list[Path]:
    """The files that a copy of the photos needs, to be read as these are."""
    usual, others = _pair_list_files(source)
    return (usual[:1] or others) + ([source.identity_file] if source.identity_file else [])


def _pair_list_files(source: Source) -> tuple[list[Path], list[Path]]:
    """Those with the usual name, and those of sets that would be misread without their list."""
    names, is_flat = list(source.people), not any(source.people.values())
    others = f"{_SETS_LIST}|{_FLAT_FOLDERS_LIST}" if is_flat else _SETS_LIST
    return find_files(source.folder, names, _PAIR_LIST), find_files(source.folder, names, others)


def _unzip(archive: Path, folder: Path) -> None:
    def is_wanted(name: str) -> bool:
        is_list = name.lower().endswith((".txt", ".csv", ".list", PREPARED_RECORD))
        return (is_list or is_photo(name)) and not name.startswith("__MACOSX/")

    unzip(archive, folder, is_wanted)
