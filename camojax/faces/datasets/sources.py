"""Opens `--faces` as a folder of photos with their people, and finds the lists that lie among them."""

from pathlib import Path
from typing import NamedTuple

from camojax.errors import InputError
from camojax.faces.datasets.archives import find_folder, naming_archive
from camojax.faces.datasets.lists import Identities, PairList, find_files, match_photos, read_list
from camojax.faces.datasets.people import owners
from camojax.faces.folders import MAX_FILES, list_photos
from camojax.files.locations import user_path

_IDENTITY_FILE = r"(identities|identity(_\w+)?)\.(txt|csv)"
_PAIR_LIST = r"pairs\.(txt|csv)"
_SETS_LIST = r".+_ann\.txt"  # one for each set of a val/ folder
_FLAT_FOLDERS_LIST = r"(.+_)?pairs?(_.+)?\.(txt|csv|list)"


class Source(NamedTuple):
    given: str | Path  # as the user typed it
    folder: Path
    people: dict[str, str]  # each photo's name, in order, and its person; "" for a photo in no folder
    identity_file: Path | None = None
    unlisted: int = 0  # photos that the identity file leaves out

    def with_identities(self, identities: Identities) -> "Source":
        """Keeps only the photos that the file lists, and gives them the file's people."""
        photo_of = match_photos(identities.people, list(self.people))
        if not photo_of:
            raise InputError(
                f"{identities.path} names photos that are not in {self.folder}, such as "
                f"{min(identities.people)}: give the file that belongs to these photos."
            )
        person = {photo: identities.people[path] for path, photo in photo_of.items()}
        people = {name: person[name] for name in self.people if name in person}
        return Source(self.given, self.folder, people, identities.path, len(self.people) - len(people))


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


def find_pair_list(source: Source) -> PairList | Identities | None:
    """Reads the list that lies among the photos, if there is one."""
    usual, others = _pair_list_files(source)
    if len(others) > 1 and not usual:
        names = ", ".join(sorted(path.name for path in others))
        raise InputError(f"--faces {source.given} holds several lists ({names}): say which with --pairs.")
    return read_list((usual or others)[0]) if usual or others else None


def list_files_of(source: Source) -> list[Path]:
    """Returns the lists that a copy of the photos needs in order to be read as the originals are."""
    usual, others = _pair_list_files(source)
    return (usual[:1] or others) + ([source.identity_file] if source.identity_file else [])


def _pair_list_files(source: Source) -> tuple[list[Path], list[Path]]:
    """Finds the lists with the usual name, and those of sets that would be misread without their list."""
    names, is_flat = list(source.people), not any(source.people.values())
    others = f"{_SETS_LIST}|{_FLAT_FOLDERS_LIST}" if is_flat else _SETS_LIST
    return find_files(source.folder, names, _PAIR_LIST), find_files(source.folder, names, others)
