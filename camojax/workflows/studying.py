"""`study`: score photos of faces that were really painted."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from PIL.Image import Image

from camojax.console import note
from camojax.errors import InputError, require_range
from camojax.faces.loading import Preparation
from camojax.files.locations import user_path
from camojax.files.outputs import claimed, claims_output
from camojax.files.reading import read_json
from camojax.files.writing import write_json
from camojax.patterns.storage import NamedPattern, load_patterns
from camojax.recognisers.loading import Spec, load_recognisers
from camojax.recognisers.recogniser import Recogniser
from camojax.reports.contact_sheet import paint_check_sheets, study_sheets, write_sheet
from camojax.reports.exports import write_csv, write_tables
from camojax.reports.page import write_study_report
from camojax.reports.study_export import PAIR_COLUMNS, pair_rows, study_to_json
from camojax.reports.study_tables import study_tables
from camojax.reports.terminal import show_study
from camojax.study.manifest import Shot, read_folders, read_manifest
from camojax.study.paint_check import PaintChecker
from camojax.study.results import Study, run_study
from camojax.types import Json
from camojax.workflows.jax_setup import configured_jax


@configured_jax()
@claims_output()
def study(
    *,
    models: Spec | Sequence[Spec],
    faces: str | Path | None = None,
    manifest: str | Path | None = None,
    thresholds: str | Path | None = None,
    pattern: str | Path | None = None,
    simulated: bool = False,
    detector: str | Path | None = None,
    aligned: bool = False,
    seed: int = 0,
    out: str | Path | None = None,
) -> Json:
    """Scores photos of faces that were really painted, and returns what results.json holds."""
    started = time.monotonic()
    require_range("seed", seed, 0, 2**63 - 1)
    shots = _read_shots(faces, manifest)
    planned = load_patterns([pattern])[:1] if pattern else []
    checker = PaintChecker(*planned) if planned else None
    recognisers = load_recognisers(models)
    given = read_thresholds(thresholds, recognisers)
    scored = run_study(shots, recognisers, given, Preparation(detector, aligned=aligned), seed)
    scored = replace(scored, simulated=simulated)
    if checker:
        checks = dict(checker.check_study(scored))
        _write_sheets(claimed(out) / "crops", "plan", paint_check_sheets(checks))
        measured = {name: check.shares() for name, check in checks.items() if check.is_measured}
        scored = replace(scored, against_plan=measured, shown_beside_plan=len(checks))
    paths = {"faces": faces, "manifest": manifest, "thresholds": thresholds, "detector": detector}
    paths["pattern"] = pattern
    settings = {flag: path and str(path) for flag, path in paths.items()} | {"aligned": aligned}
    return write_study(claimed(out), scored, planned, settings=settings, seconds=time.monotonic() - started)


def write_study(folder: Path, scored: Study, patterns: Sequence[NamedPattern], **about: object) -> Json:
    """Writes a study's files and prints its verdict. Returns results.json, which includes `about`."""
    results, tables = study_to_json(scored) | about, list(study_tables(scored))
    _write_sheets(folder / "crops", "sheet", study_sheets(scored))
    write_csv(folder / "pairs.csv", (*PAIR_COLUMNS, *scored.shots[0].labels), pair_rows(scored))
    write_tables(folder / "tables", tables)
    write_study_report(folder, scored, tables, results, patterns)
    write_json(folder / "results.json", results)
    show_study(scored, tables, results)
    note(
        f"The report is {folder / 'report.html'}, and the faces that were compared are in {folder / 'crops'}"
    )
    return results


def _write_sheets(folder: Path, stem: str, sheets: Iterable[Image]) -> None:
    for number, sheet in enumerate(sheets, 1):
        write_sheet(folder / f"{stem}-{number}.jpg", sheet)


def _read_shots(faces: str | Path | None, manifest: str | Path | None) -> list[Shot]:
    folder = user_path(faces) if faces else None
    if manifest:
        path = user_path(manifest)
        return read_manifest(path, folder or path.parent)
    if folder is None or folder.is_file():
        raise InputError("Give --faces with folders person/pattern/photo, or --manifest with a CSV file.")
    return read_folders(folder)


def read_thresholds(run: str | Path | None, recognisers: Sequence[Recogniser]) -> dict[str, float]:
    """Reads each recogniser's threshold from an earlier run with the same weights, if a run is given."""
    if not run:
        return {}
    path = user_path(run)
    path = path / "results.json" if path.is_dir() else path
    thresholds = {}
    for recogniser in recognisers:
        try:
            results = read_json(path)
            threshold = float(results["thresholds"][recogniser.name])
            usable = (
                -1 <= threshold <= 1 and results["models"][recogniser.name]["digest"] == recogniser.digest
            )
        except (ValueError, LookupError, TypeError):
            usable = False
        if not usable:
            raise InputError(
                f"--thresholds {path} holds no threshold for these weights of {recogniser.name}: "
                "give the results.json of a run with the same --models."
            )
        thresholds[recogniser.name] = threshold
    return thresholds
