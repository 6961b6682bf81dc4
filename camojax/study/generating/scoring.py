"""Edit requests and their results as a study, and that study as the paper's Table 4."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from camojax.faces.photos import UnusablePhoto, read_photo
from camojax.recognisers.recogniser import Recogniser
from camojax.reports.wording import PAPER_GAP, in_words
from camojax.study.export import headline_rates, study_to_json
from camojax.study.generating.edit_requests import BLEND, PHOTO, EditRequest
from camojax.study.generating.plan import Plan
from camojax.study.manifest import UNPAINTED, Shot
from camojax.study.results import Study
from camojax.study.wording import verdicts
from camojax.types import Json

CONTROL = "no paint (generated)"
DRIFT = 0.05  # the control may fall this far below the originals; in the paper it does not fall
CAVEAT = "An image model painted these photos, and they were scored on {} only. " + PAPER_GAP
_FLAT = "{} (flat paint)"


def list_shots(requests: Sequence[EditRequest], found: Mapping[Path, Path]) -> list[Shot]:
    """The study's photos. `found` has the result in each request's folder; a blend needs a result."""
    shots = []
    for request in requests:
        source, result = f"{request.photo:04}-original", found.get(request.folder)
        pictures = [] if request.named else [(source, request.folder / PHOTO, UNPAINTED)]
        if result:
            pictures.append(
                (request.folder.name, result, _condition(request.named.name) if request.named else CONTROL)
            )
        if result and request.named:
            pictures.append(
                (f"{request.folder.name}-flat", request.folder / BLEND, _FLAT.format(request.named.name))
            )
        shots += [
            Shot(name, path, {"person": f"person {request.person}", "pattern": condition}, source)
            for name, path, condition in pictures
        ]
    return shots


def as_generated(
    scored: Study,
    plan: Plan,
    requests: Sequence[EditRequest],
    found: Mapping[Path, Path],
    models: Sequence[Recogniser],
) -> Json:
    """The study's results, with the verdict on the generated paint alone."""
    study, conditions = study_to_json(scored, simulated=True), scored.conditions()

    def column(name: str, condition: str, flat: str = "") -> Json:
        rates, flat_rates = (conditions[key].rates if key in conditions else {} for key in (condition, flat))
        return {"name": name, "rates": rates, "mean": _mean(rates), "flat_mean": _mean(flat_rates)}

    original, control = column("originals", UNPAINTED), column("control, no paint", CONTROL)
    painted = [column(p.name, _condition(p.name), _FLAT.format(p.name)) for p in plan.patterns]
    headline = {"clean": original["rates"], "control": control["rates"], "painted": painted[0]["rates"]}
    led = [key for named in plan.chosen if (key := _condition(named.name)) in conditions]
    missing = [request for request in requests if request.folder not in found]
    refused = [request.folder.name for request in missing if request.refused]
    notes = [*plan.notes, *study["notes"]]
    if missing:
        notes.append(
            f"Kits with no result, which are in no rate: {len(missing)} of {len(requests)}. "
            f"The service refused {len(refused)} of them."
        )
    for named in plan.chosen:
        if seen := [model.name for model in models if named.has_seen(model.name, model.digest)]:
            notes.append(f"The search for {named.name} saw {', '.join(seen)}.")
    return study | {
        "rates": headline_rates(scored, headline),
        "verdict": verdicts({key: conditions[key] for key in led}),
        "caveat": CAVEAT.format(", ".join(model.name for model in models)),
        "warnings": [
            *_identity_warnings(original["rates"], control["rates"]),
            *_misfiled_warnings(requests, found),
            *study["warnings"],
        ],
        "notes": notes,
        "breakdowns": {},
        "generated": {
            "columns": [original, control, *painted],
            "kits": len(requests),
            "results": len(found),
            "refused": refused,
        },
    }


def _condition(pattern: str) -> str:
    """Generated paint goes by its pattern's name, as real paint does in a study."""
    return f"{pattern} (a pattern)" if pattern in (UNPAINTED, CONTROL) else pattern


def _mean(rates: Json) -> float | None:
    return float(np.mean([rate["rate"] for rate in rates.values()])) if rates else None


def _identity_warnings(original: Json, control: Json) -> Iterator[str]:
    if not control:
        yield "No control was scored, so nothing shows that the image model keeps identity."
    for model, rate in control.items():
        if model in original and rate["rate"] < original[model]["rate"] - DRIFT:
            yield (
                f"The image model changes faces: with no paint, {model} recognises only "
                f"{in_words(rate, 'photos')}. The rates with paint overstate what the paint does."
            )


def _misfiled_warnings(requests: Sequence[EditRequest], found: Mapping[Path, Path]) -> Iterator[str]:
    """A result saved in somebody else's kit would pass for protection. Its layout gives it away."""
    controls = [request for request in requests if not request.named]
    layouts = np.array([_layout(request.folder / PHOTO) for request in controls])
    misfiled = []
    for request in requests:
        if request.folder in found:
            likeness = layouts @ _layout(found[request.folder])
            nearest = controls[likeness.argmax()]
            if nearest.person != request.person and likeness.max() > likeness[request.photo - 1] + 0.2:
                misfiled.append(f"{request.folder.name} (like photo {nearest.photo:04})")
    if misfiled:
        yield (
            f"Results that look like another person's photo, and may lie in the wrong kit: {len(misfiled)}, "
            f"such as {', '.join(misfiled[:5])}."
        )


def _layout(path: Path) -> np.ndarray:
    """A thumbnail, scaled so that the product of two is their correlation."""
    try:
        thumbnail = cv2.resize(read_photo(path, 64), (12, 12), interpolation=cv2.INTER_AREA).mean(axis=2)
    except UnusablePhoto:  # the study reports it
        thumbnail = np.zeros((12, 12))
    centred = thumbnail.ravel() - thumbnail.mean()
    return centred / (np.linalg.norm(centred) or 1)
