"""`generate`: have an image model repaint the faces, and score what it returns."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from camojax.console import note
from camojax.errors import InputError
from camojax.faces.folders import KITS_RECORD
from camojax.files.locations import user_path
from camojax.files.outputs import claimed, claims_output
from camojax.patterns.storage import load_patterns
from camojax.recognisers.loading import Spec, load_recognisers
from camojax.study.generating.edit_requests import EditRequest, export_requests, list_requests
from camojax.study.generating.plan import Plan, PlanSettings, draw_plan, read_plan
from camojax.study.generating.results import score_requests
from camojax.study.generating.service import ImageService, describe_load
from camojax.types import Json
from camojax.workflows.jax_setup import configured_jax
from camojax.workflows.studying import read_thresholds, write_study

IMAGE_MODEL = "gpt-image-2.6-sunburst"


@configured_jax()
@claims_output(record=KITS_RECORD, private=True)
def generate(
    *,
    pattern: str | Path | Sequence[str | Path] | None = None,
    out: str | Path | None = None,
    models: Spec | Sequence[Spec] | None = None,
    thresholds: str | Path | None = None,
    send: bool = False,
    image_model: str | None = None,
    **options: Any,
) -> Json:
    """Writes kits for an image model, with `send` has them filled, and with `models` scores the results.

    Returns:
        `folder`, the counts `kits` and `results`, and after scoring what results.json holds.
    """
    if image_model and not send:
        raise InputError("--image_model needs --send, which lets the faces leave this machine.")
    if thresholds and not models:
        raise InputError("--thresholds needs --models: name the recognisers to score with.")
    service = ImageService(image_model or IMAGE_MODEL) if send else None
    recognisers = load_recognisers(models) if models else []
    given = read_thresholds(thresholds, recognisers)
    folder = claimed(out)
    plan = _open_plan(folder, pattern, options)
    requests = list_requests(folder, plan)
    export_requests(plan, requests)
    if service and (waiting := _waiting(requests)):
        service.send(waiting)
    found = [request for request in requests if request.result()]
    state = {"folder": str(folder), "kits": len(requests), "results": len(found)}
    note(f"{len(found)} of the {len(requests)} kits in {folder / 'kits'} hold a result.")
    if waiting := _waiting(requests):
        note(
            "Give a kit's pictures and prompt to an image model, save the result in its folder, and "
            f"run this again with --out {folder}. Or --send would upload {describe_load(waiting)}."
        )
    if not recognisers:
        note("--models scores the results.")
        return state
    if not any(request.named is named for request in found for named in plan.chosen):
        note("There is nothing to score until a kit with your pattern holds a result.")
        return state
    study = score_requests(plan, requests, recognisers, given)
    settings = dataclasses.asdict(plan.settings) | {"thresholds": thresholds and str(thresholds)}
    scores = next(path for n in itertools.count(1) if not (path := folder / f"scores-{n}").exists())
    return write_study(scores, study, study.plan.chosen, settings=settings) | state


def _open_plan(folder: Path, pattern: Any, options: Json) -> Plan:
    flags = {flag: value for flag, value in options.items() if value is not None}
    for flag in {"faces", "detector"} & flags.keys():  # so that a rerun works from any folder
        path = user_path(flags[flag])
        flags[flag] = str(path.resolve() if path.exists() else flags[flag])
    patterns = load_patterns(pattern) if pattern else []
    if plan := read_plan(folder):
        plan.require_same(folder, patterns, flags)
        return plan
    if not patterns or "faces" not in flags:
        raise InputError("Give --pattern and --faces to make kits, or the --out of a run that made some.")
    flags.setdefault("seed", patterns[0].seed)
    plan = draw_plan(patterns, PlanSettings(**flags))
    plan.save(folder)
    return plan


def _waiting(requests: Sequence[EditRequest]) -> list[EditRequest]:
    return [request for request in requests if not (request.result() or request.refused)]
