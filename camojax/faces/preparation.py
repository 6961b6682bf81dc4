"""From photo files to `Faces`: on all cores, and through the cache."""

from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from camojax.faces.collection import Faces
from camojax.faces.folders import png_names
from camojax.faces.parallel import map_in_batches
from camojax.faces.preprocessor import NO_FACE, RECORD, FacePreprocessor, Preparation
from camojax.files.hashing import hash_file, hash_values
from camojax.files.locations import user_path
from camojax.files.store import open_store

_SAMPLE = 24  # photos that decide whether a set holds aligned crops


def prepare_files(
    paths: Sequence[Path],
    preparation: Preparation = Preparation(),
    *,
    names: Sequence[str] | None = None,
    people: Sequence[Hashable] | None = None,
) -> Faces:
    """The usable photos, in order. The others are in `skipped`, where `NO_FACE` is one of the reasons.

    A photo's mask in `preparation.masks` has the photo's name. Equal labels in `people` mean one person.
    """
    names = [str(path) for path in paths] if names is None else names
    masks: Sequence[Path | None] = [None] * len(paths)
    if preparation.masks:
        masks = [user_path(preparation.masks) / name.lstrip("/") for name in png_names(names)]
    contents = [_hash_files(photo, mask) for photo, mask in zip(paths, masks, strict=True)]
    preprocessor = make_preprocessor(paths, preparation, contents)
    keys = [preprocessor.digest + content for content in contents]

    # Filled in place, so that each face is in memory once.
    fields = ["crop", "mask", "digest", "transform", *(["mesh"] if preprocessor.mesh_model else [])]
    columns = {field: np.empty(len(keys), RECORD[field]) for field in fields}
    kept: list[int] = []
    skipped: dict[str, str] = {}
    with open_store("faces", "faces") as store:
        todo = {key: index for index, key in enumerate(keys) if key not in store}
        # Other failures are cheap to find again, and their cause may pass.
        passing: dict[str, str] = {}
        for batch in map_in_batches(
            "Preparing faces", lambda i: preprocessor.prepare(paths[i], masks[i]), todo
        ):
            passing |= {key: why for key, why in batch.items() if isinstance(why, str) and why != NO_FACE}
            store.put({key: value for key, value in batch.items() if key not in passing})
        for index, key in enumerate(keys):
            value = passing.get(key) or store.get(key)
            if isinstance(value, str):
                skipped[names[index]] = value
                continue
            record = np.frombuffer(value, RECORD)
            for field, column in columns.items():
                column[len(kept)] = record[field][0]
            kept.append(index)

    numbers: dict[Hashable, int] = {}
    labels = [None if people is None else people[index] for index in kept]
    return Faces(
        names=tuple(names[index] for index in kept),
        people=np.array([numbers.setdefault(label, len(numbers)) for label in labels], int),
        crops=columns["crop"][: len(kept)],
        masks=columns["mask"][: len(kept)],
        meshes=columns["mesh"][: len(kept)] if preprocessor.mesh_model else None,
        digests=tuple(digest.decode() for digest in columns["digest"][: len(kept)]),
        mask_kind=preprocessor.mask_kind,
        skipped=skipped,
        transforms=columns["transform"][: len(kept)],
    )


def make_preprocessor(
    paths: Sequence[Path], preparation: Preparation, contents: Sequence[str] = ()
) -> FacePreprocessor:
    """Its sample goes by the files' hashes, so that their names and order change nothing."""
    by_content = dict(zip(contents or map(_hash_files, paths), paths, strict=True))
    return FacePreprocessor(preparation, [by_content[content] for content in sorted(by_content)[:_SAMPLE]])


def _hash_files(*paths: Path | None) -> str:
    """A file that cannot be read stands for itself; preparing it then gives the reason."""
    digests = []
    for path in filter(None, paths):
        try:
            digests.append(hash_file(path))
        except OSError:
            digests.append(hash_values(path))
    return "".join(digests)
