"""The `prepare` command: photos to aligned crops and skin masks."""

import time
from pathlib import Path
from typing import Any, NamedTuple

from camojax.console import note
from camojax.faces.collection import Faces
from camojax.faces.folders import CONTACT_SHEET, MASKS_FOLDER, PREPARED_RECORD, png_names
from camojax.faces.loading import Preparation, find_folder, load_faces
from camojax.faces.pair_lists import find_pair_list
from camojax.faces.parallel import map_in_batches
from camojax.files.writing import (
    make_output_folder,
    replacing,
    require_unused,
    write_bytes,
    write_json,
    write_png,
)
from camojax.reports.contact_sheet import contact_sheet


class Prepared(NamedTuple):
    out: Path
    faces: Faces


def prepare(faces: str | Path, *, out: str | Path | None = None, **preparation: Any) -> Prepared:
    """Writes a crop and a mask for each usable photo, in a folder that is itself a valid `faces`.

    `preparation` takes the fields of `Preparation`.
    """
    started = time.monotonic()
    settings = Preparation(**preparation)
    require_unused(out)
    source = find_folder(faces)
    loaded = load_faces(source, settings)
    folder = make_output_folder(out, "prepare")

    # Empty until the end, so that an interrupted run cannot pass for a whole one.
    write_json(folder / PREPARED_RECORD, {})
    names = png_names(loaded.names)

    def write_face(index: int) -> None:
        write_png(folder / names[index], loaded.crops[index])
        write_png(folder / MASKS_FOLDER / names[index], loaded.masks[index])

    list(map_in_batches("Writing crops", write_face, {name: index for index, name in enumerate(names)}))
    if pair_list := find_pair_list(source, loaded.names):
        write_bytes(folder / pair_list.name.lower(), pair_list.read_bytes())
    with replacing(folder / CONTACT_SHEET) as temporary:
        contact_sheet(loaded).save(temporary, quality=92)
    people = len(set(loaded.people.tolist()))
    record = {
        "photos": len(names),
        "people": people,
        "mask_kind": loaded.mask_kind,
        "skipped": loaded.skipped,
    }
    write_json(folder / PREPARED_RECORD, record)
    note(
        f"Prepared {len(names):,} of {len(names) + len(loaded.skipped):,} photos, of {people:,} "
        f"{'person' if people == 1 else 'people'}, in {time.monotonic() - started:.1f} s. "
        f"Masks: {loaded.mask_kind}. Check them in {folder / CONTACT_SHEET}."
    )
    return Prepared(folder, loaded)
