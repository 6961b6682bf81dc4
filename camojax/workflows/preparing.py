"""The `prepare` command: photos to aligned crops and skin masks."""

import time
from pathlib import Path
from typing import Any, NamedTuple

from camojax.console import counted, note
from camojax.faces.collection import Faces
from camojax.faces.datasets.sources import list_files_of, open_source
from camojax.faces.folders import CONTACT_SHEET, MASKS_FOLDER, PREPARED_RECORD, png_names
from camojax.faces.loading import Preparation, prepare_source
from camojax.faces.parallel import map_in_batches
from camojax.files.outputs import claimed, claims_output
from camojax.files.reading import read_json
from camojax.files.writing import write_bytes, write_json, write_png
from camojax.reports.contact_sheet import contact_sheet, write_sheet


class Prepared(NamedTuple):
    out: Path
    faces: Faces


@claims_output(private=True)
def prepare(faces: str | Path, *, out: str | Path | None = None, **preparation: Any) -> Prepared:
    """Writes a crop and a mask for each usable photo. Returns the folder, `out`, and the `faces`."""
    started = time.monotonic()
    settings = Preparation(**preparation)
    source = open_source(faces, settings.masks)
    loaded = prepare_source(source, settings)
    folder, names = claimed(out), png_names(loaded.names)
    _begin(folder, names)

    def write_face(index: int) -> None:
        write_png(folder / names[index], loaded.crops[index], private=True)
        write_png(folder / MASKS_FOLDER / names[index], loaded.masks[index], private=True)

    list(map_in_batches("Writing crops", write_face, {name: index for index, name in enumerate(names)}))
    lists = list_files_of(source)
    for path in reversed(lists):  # of two with one name, the one that is read
        write_bytes(folder / path.name.lower(), path.read_bytes())
    write_sheet(folder / CONTACT_SHEET, contact_sheet(loaded))
    people = len(set(loaded.people.tolist()))
    record = {
        "photos": len(names),
        "people": people,
        "mask_kind": loaded.mask_kind,
        "skipped": loaded.skipped,
    }
    write_json(folder / PREPARED_RECORD, record)
    whose = counted(people, "person")
    if lists and people == 1 and not source.identity_file:
        whose = f"the people in {lists[0].name}"
    if source.unlisted:
        note(f"Photos left out since the identity file does not list them: {source.unlisted:,}.")
    note(
        f"Prepared {len(names):,} of {len(names) + len(loaded.skipped):,} photos, of {whose}, in "
        f"{time.monotonic() - started:.1f} s. Masks: {loaded.mask_kind}. "
        f"Check them in {folder / CONTACT_SHEET}."
    )
    return Prepared(folder, loaded)


def _begin(folder: Path, names: list[str]) -> None:
    """Until the end the record only lists the crops, so that a stopped run cannot pass for a whole one."""
    record = folder / PREPARED_RECORD
    earlier = read_json(record).get("writing", []) if record.is_file() else []
    for name in set(earlier) - set(names):  # its photo has gone since that run was stopped
        (folder / name).unlink(missing_ok=True)
        (folder / MASKS_FOLDER / name).unlink(missing_ok=True)
    write_json(record, {"writing": names})
