"""`paint`: a pattern on a photo, and the guide for painting it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from camojax.calibration.models import calibrate_all
from camojax.console import note
from camojax.errors import InputError, require_range
from camojax.evaluation.summary import describe_models
from camojax.evaluation.tolerance import measure_tolerance
from camojax.faces.alignment import USUAL_EYE_DISTANCE, Photo
from camojax.faces.loading import load_split
from camojax.faces.preparation import FacePreprocessor, Preparation, load_detector
from camojax.files.locations import user_path
from camojax.files.outputs import claimed, claims_output
from camojax.files.writing import as_json, write_json, write_png
from camojax.painting.photos import paint_photo
from camojax.patterns.overlay import Overlay
from camojax.patterns.storage import PatternSpec, load_patterns, named_to_json
from camojax.recognisers.loading import Spec, load_recognisers
from camojax.recognisers.zoo import BUILT_IN
from camojax.reports.drawing import Drawing, draw_pattern
from camojax.reports.guide import (
    GUIDE,
    OWN_GUIDE,
    Evidence,
    describe_approximation,
    describe_evidence,
    describe_verdict,
    write_guide,
)
from camojax.reports.paints import Paint, choose_paints
from camojax.reports.verdicts import find_verdict
from camojax.reports.wearers import fit_to_mesh, make_wearer, photographed
from camojax.reports.wording import PAPER_GAP
from camojax.scoring.judge import load_judge
from camojax.types import Json
from camojax.workflows.jax_setup import configured_jax

PORTRAIT_PAIRS, MOST_PAIRS = 12, 50  # that tolerance is measured on


@configured_jax()
@claims_output()
def paint(
    *,
    pattern: PatternSpec,
    photo: str | Path | None = None,
    opacity: float | None = None,
    eye_distance: float = USUAL_EYE_DISTANCE,
    models: Spec | Sequence[Spec] = BUILT_IN,
    faces: str | Path | None = None,
    detector: str | Path | None = None,
    skin: str | None = None,
    aligned: bool = False,
    out: str | Path | None = None,
) -> Json:
    """Writes a guide to painting a pattern, and returns how exact the painting must be (results.json)."""
    require_range("eye_distance", eye_distance, 40, 85)
    preparation = Preparation(detector=detector, skin=skin, aligned=aligned)
    if detector:
        load_detector(detector)  # a wrong file is refused even where no photo needs it
    named = load_patterns([pattern])[0]  # a run's winners come best first
    verdict = find_verdict(user_path(pattern), named) if isinstance(pattern, str | os.PathLike) else None
    opacity = named.opacity if opacity is None else opacity
    require_range("opacity", opacity, 0.01, 1)
    opacity, eye_distance = float(opacity), float(eye_distance)
    overlay, wearer = replace(named.overlay, opacity=opacity), make_wearer(eye_distance)
    paints = choose_paints(named, wearer.skin)
    if not (paints and (drawing := draw_pattern(overlay, paints, wearer)).shapes):
        raise InputError(f"--pattern {named.name} has no shape on the face that is large enough to paint.")
    painted, own = None, None
    if photo:
        painted, own = _try_on(user_path(photo), preparation, overlay, paints, eye_distance)
    recognisers = load_recognisers(models)
    split = load_split(faces, seed=named.seed, preparation=preparation if faces else Preparation())
    calibrated, split = calibrate_all(recognisers, split)
    most = MOST_PAIRS if faces else PORTRAIT_PAIRS
    judge = load_judge(split.faces, named.seed, detector, None)
    tolerance = measure_tolerance(judge, calibrated, split.report, most, overlay, wearer.pixel_mm)
    seen = [model.name for model in recognisers if named.has_seen(model.name, model.digest)]
    evidence = Evidence(tolerance, opacity, eye_distance, seen, split.built_in)
    results = {"pattern": named_to_json(named), **as_json(evidence), "faces": split.description}
    results |= describe_models(calibrated)

    folder = claimed(out)
    write_json(folder / "results.json", results)
    write_guide(folder, named, drawing, verdict, evidence)
    note(" ".join([*describe_verdict(verdict, named, opacity), PAPER_GAP]))
    note(f"{describe_evidence(evidence)} {describe_approximation(drawing)}".strip())
    note(f"The guide to {named.name} is {folder / GUIDE}. It holds no photo.")
    if painted is not None:
        write_png(folder / "painted.png", painted, private=True)  # from pixels alone, so it has no EXIF
        note(f"The painted photo is {folder / 'painted.png'}")
    if own:
        write_guide(folder, named, own, verdict, evidence)
        note(f"The guide on your own face is {folder / OWN_GUIDE}. It holds your photo, so keep it private.")
    elif photo:
        note(
            f"There is no {OWN_GUIDE}: give a photo in which you look straight at the camera and do not grin."
        )
    return results


def _try_on(
    path: Path, preparation: Preparation, overlay: Overlay, paints: Sequence[Paint], eye_distance: float
) -> tuple[Photo, Drawing | None]:
    """Returns the painted photo, and the drawing on its face if that face can be measured."""
    preprocessor = FacePreprocessor(preparation, [path])
    photo, face = preprocessor.align(path, least_side=None)
    mesh, skin = preprocessor.mesh_of(face), preprocessor.skin_in(photo, face)
    if not skin.any():
        raise InputError(f"The head in {path} is turned too far to paint: give a photo from the front.")
    overlay = overlay if mesh is None else fit_to_mesh(overlay, mesh)
    painted = paint_photo(overlay, photo, skin, face.transform)
    wearer = make_wearer(eye_distance, mesh)
    if not wearer.can_be_measured:
        return painted, None
    return painted, draw_pattern(overlay, paints, photographed(wearer, photo, face.transform, skin))
