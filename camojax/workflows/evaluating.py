"""`evaluate`: score saved patterns against recognisers."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from camojax.calibration.models import calibrate_all
from camojax.calibration.wearer import find_wearer
from camojax.console import note
from camojax.errors import InputError, require_range, take_fields, to_list
from camojax.evaluation.adversary import FEWEST_PEOPLE, MOST_PEOPLE, PEOPLE, Adversary
from camojax.evaluation.controls import ControlSettings
from camojax.evaluation.full import Evaluation
from camojax.evaluation.groups import find_factors, read_groups
from camojax.evaluation.stages import rank_correlations, read_stage, simulated_stages
from camojax.faces.loading import Preparation, load_faces, load_split
from camojax.files.locations import user_path
from camojax.files.outputs import claimed, claims_output
from camojax.files.writing import as_json, write_bytes, write_json, write_png
from camojax.patterns.storage import PatternSpec, load_patterns, named_to_json
from camojax.personal.folds import every_photo_a_test, is_one_person
from camojax.recognisers.loading import Spec, load_recognisers
from camojax.reports.charts import evaluation_charts
from camojax.reports.evaluation_tables import evaluation_tables
from camojax.reports.exports import write_pairs, write_tables
from camojax.reports.page import write_report
from camojax.reports.terminal import show_results
from camojax.reports.wording import with_sentences
from camojax.scoring.judge import choose_scorer
from camojax.types import Json
from camojax.workflows.jax_setup import configured_jax

MAX_PATTERNS = 128
MAX_OPACITIES = 20
PREVIEWED_FACES = 8


@configured_jax()
@claims_output()
def evaluate(
    *,
    pattern: PatternSpec | Sequence[PatternSpec],
    faces: str | Path,
    models: Spec | Sequence[Spec],
    pairs: str | Path | None = None,
    protocol: str = "held-out",
    opacity: float | None = None,
    opacities: str | Sequence[float | str] = (0.3, 0.4, 0.5),
    distractors: str | Path | None = None,
    judge: bool | None = None,
    adversary: bool = False,
    adversary_people: int = PEOPLE,
    groups: str | Path | None = None,
    stages: str | Sequence[str | Path] = (),
    previews: bool = False,
    seed: int | None = None,
    out: str | Path | None = None,
    **options: Any,
) -> Json:
    """Scores saved patterns, writes the report, and returns what results.json holds."""
    started = time.monotonic()
    settings = ControlSettings(**take_fields(ControlSettings, options))
    preparation = Preparation(**options)
    require_range("opacity", 1 if opacity is None else opacity, 0.01, 1)
    require_range("adversary_people", adversary_people, FEWEST_PEOPLE, MOST_PEOPLE)
    levels = _parse_opacities(opacities)
    saved = load_patterns(pattern)
    patterns = [replace(named, opacity=opacity or named.opacity) for named in saved]
    if len(patterns) > MAX_PATTERNS:
        raise InputError(f"--pattern names {len(patterns)} patterns: give at most {MAX_PATTERNS} at a time.")
    if distractors and not user_path(distractors).is_dir():
        raise InputError(
            f"--distractors {distractors} is not a folder: give a folder of other people's photos."
        )
    seed = patterns[0].seed if seed is None else seed
    later_stages = {str(folder): read_stage(folder) for folder in to_list(stages)}
    own_groups = read_groups(user_path(groups)) if groups else None
    recognisers = load_recognisers(models)
    wearer = partial(find_wearer, recognisers, preparation)
    split = load_split(
        faces, pairs=pairs, protocol=protocol, seed=seed, preparation=preparation, select=wearer
    )
    unmasked = Preparation(detector=preparation.detector, aligned=preparation.aligned, skin="drawn")
    others = load_faces(distractors, unmasked) if distractors else None
    calibrated, split = calibrate_all(recognisers, split)
    if calibrated[0].counts_photos and is_one_person(split):
        calibrated, split = every_photo_a_test(calibrated, split)

    scorer = choose_scorer(split.faces, seed, preparation.detector, judge)
    opponent = Adversary(split, scorer, seed, adversary_people) if adversary else None
    plan = Evaluation(split, patterns, levels, seed, settings, scorer, others)
    passes = plan.forward_passes()
    note(
        f"Forward passes for each model: {passes['painted']:,} painted, more for further alignments, and up "
        f"to {passes['unpainted']:,} unpainted unless cached."
    )
    results = plan.run(calibrated, find_factors(split.faces, plan.pairs, own_groups))
    if opponent:
        attacks = {named.name: opponent.measure(calibrated, named.overlay) for named in patterns}
        results = replace(results, adversary=attacks)
        options |= {"adversary_people": adversary_people}
    flags = {flag: str(value) if isinstance(value, Path) else value for flag, value in options.items()}
    results = replace(
        results,
        patterns={p.name: replace(results.patterns[p.name], pattern=named_to_json(p)) for p in saved},
        stages=rank_correlations(simulated_stages(results) | later_stages),
        settings={"opacities": plan.opacities, "distractors": distractors and str(distractors)}
        | vars(settings)
        | flags,
        seconds=time.monotonic() - started,
    )
    results = with_sentences(results, calibrated, split, patterns, scorer)

    folder = claimed(out)
    write_json(folder / "results.json", as_json(results))
    write_pairs(folder / "pairs.csv", split.faces.names, plan.listings)
    write_tables(folder / "tables", evaluation_tables(results))
    for chart in evaluation_charts(results, plan.listings):
        write_bytes(folder / "tables" / f"{chart.key}.pdf", chart.render("pdf"))
    write_report(folder, results, patterns)
    if previews:
        _write_previews(folder / "previews.png", plan)
    show_results(results)
    for name, each in results.patterns.items():
        if each.searched_photos:
            note(f"The search for {name} saw these photos: {', '.join(each.searched_photos)}.")
    note(f"The report is {folder / 'report.html'}")
    return as_json(results)


def _parse_opacities(opacities: str | Sequence[float | str]) -> list[float]:
    try:
        levels = [float(word) for word in to_list(opacities)]
    except ValueError as error:
        raise InputError(f"--opacities takes numbers with commas between, as 0.3,0.5: {error}.") from None
    if len(levels) > MAX_OPACITIES:
        raise InputError(f"--opacities has {len(levels)} values: give at most {MAX_OPACITIES}.")
    for level in levels:
        require_range("opacities", level, 0.01, 1)
    return levels


def _write_previews(path: Path, plan: Evaluation) -> None:
    """Draws a row of unpainted faces, and then a row for each pattern, painted as it was scored."""
    faces, shown = plan.split.faces, plan.controls.pairs.first[:PREVIEWED_FACES]
    rows = [
        faces.crops[shown],
        *(plan.scorer.crops([overlay], shown) for overlay in plan.overlays.values()),
    ]
    write_png(path, np.vstack([np.hstack(list(row)) for row in rows]), private=True)
