"""`distil`: train the built-in recogniser from a teacher."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from camojax.calibration.models import calibrate_on
from camojax.console import note
from camojax.distilling.stages import STAGES, train_student
from camojax.errors import InputError, require_range
from camojax.faces.loading import Preparation, load_split
from camojax.files.outputs import claimed, claims_output
from camojax.recognisers.loading import Spec, load_recogniser, load_recognisers
from camojax.recognisers.scout import save_scout, scout_network
from camojax.types import Json
from camojax.workflows.jax_setup import configured_jax

MAX_LABELS = 1_000_000  # they take 38 kB each


@claims_output()
def distil(
    *,
    faces: str | Path,
    models: Spec | Sequence[Spec] = "opencv-sface",
    start: Spec | None = None,
    pairs: str | Path | None = None,
    labels: int = 130_000,
    examples: int = 800_000,
    seed: int = 0,
    out: str | Path | None = None,
    **preparation: Any,
) -> Json:
    """Trains a small recogniser to imitate another, and returns what its model.json holds."""
    started = time.monotonic()
    require_range("labels", labels, 100, MAX_LABELS)
    require_range("examples", examples, 100, 10**9)
    preprocessor = Preparation(**preparation)
    teacher, *others = load_recognisers(models)
    if others:
        raise InputError(f"--models names {len(others) + 1} teachers: give one.")
    first = load_recogniser(start) if start else None
    if first and (first.network != scout_network or first.teachers.get(teacher.name) != teacher.digest):
        raise InputError(f"--start takes `scout` or scout=FOLDER, distilled from this same {teacher.name}.")
    split = load_split(faces, pairs=pairs, seed=seed, preparation=preprocessor)
    if split.choose.same.all():
        raise InputError(f"--faces {faces} has too few people to set a threshold on: give a set such as lfw.")
    with configured_jax():
        calibrate_on(teacher, split.faces, split.choose)  # stops a teacher that tells nobody apart
        folder = claimed(out)
        settings = {"labels": labels, "examples": examples, "seed": seed, "start": first and first.digest}
        for weights, scores in train_student(teacher, split, labels, examples, seed, first):
            card = scores | {
                "teachers": {teacher.name: teacher.digest, **teacher.teachers},
                "settings": settings,
                "faces": {key: split.description[key] for key in ("hash", "mask_kind", "search")},
                "seconds": round(time.monotonic() - started),
            }
            save_scout(folder, weights, card)
            note(
                f"Stage {scores['stage']} of {len(STAGES)}, on the validation people: accuracy "
                f"{scores['accuracy']:.3f}, cosine with the teacher {scores['agreement']:.3f}, rank "
                f"correlation over patterns {scores['rank_correlation']:.3f}."
            )
    note(f"Wrote {folder}. Use it as --models scout={folder}")
    return card | {"out": str(folder)}
