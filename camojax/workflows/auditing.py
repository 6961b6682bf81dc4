"""`audit`: check the judge against the paper's study, or against its own assumptions."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from camojax.calibration.models import calibrate_all
from camojax.console import show
from camojax.errors import InputError, require_range
from camojax.evaluation.audit import compare_with_paper, measure_sensitivity
from camojax.evaluation.summary import JudgedRates, describe_models
from camojax.faces.loading import Preparation, load_split
from camojax.files.outputs import claimed, claims_output
from camojax.files.writing import write_json
from camojax.patterns.storage import load_patterns
from camojax.recognisers.loading import Spec, load_recognisers
from camojax.reports.audit_tables import comparison_table, sensitivity_table
from camojax.reports.terminal import show_tables
from camojax.reports.wording import ONE_STUDY
from camojax.scoring.judge import load_judge
from camojax.scoring.scorer import OPERATORS
from camojax.types import Json
from camojax.workflows.jax_setup import configured_jax


@configured_jax()
@claims_output()
def audit(
    *,
    pattern: str | Path | Sequence[str | Path],
    faces: str | Path,
    models: Spec | Sequence[Spec],
    sensitivity: bool = False,
    opacity: float | None = None,
    pairs: str | Path | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    **options: Any,
) -> Json:
    """Checks the judge on the validation people, prints a table, and returns what results.json holds."""
    preparation, patterns = Preparation(**options), load_patterns(pattern)
    if opacity is not None:
        require_range("opacity", opacity, 0.01, 1)
        if not sensitivity:
            raise InputError("--opacity needs --sensitivity: the comparison with the paper finds its own.")
    recognisers = load_recognisers(models)
    seen = [[n for n, r in enumerate(recognisers) if each.has_seen(r.name, r.digest)] for each in patterns]
    if not sensitivity and not all(seen):
        name = patterns[seen.index([])].name
        raise InputError(f"{name} was searched on none of --models: give those that it was searched on.")
    split = load_split(faces, pairs=pairs, seed=seed, preparation=preparation)
    judge = load_judge(split.faces, seed, preparation.detector)
    calibrated, split = calibrate_all(recognisers, split)
    validation = split.choose.matching
    results = {"faces": split.description, "seed": seed, **describe_models(calibrated)}

    if sensitivity:
        overlay = replace(patterns[0].overlay, opacity=opacity or patterns[0].opacity)
        drawn, determined = (
            JudgedRates.of(judge.score(calibrated, validation, [overlay], o)) for o in OPERATORS
        )
        found = measure_sensitivity(judge, calibrated, validation, overlay)
        results |= {"opacity": overlay.opacity, "judged": asdict(drawn), "determined": asdict(determined)}
        results["sensitivity"] = [*map(asdict, found)]
        table = sensitivity_table(patterns[0].name, drawn.rates, found)
    else:
        comparisons = [
            compare_with_paper(judge, [calibrated[n] for n in numbers], validation, named, paper_mask)
            for named, numbers in zip(patterns, seen, strict=True)
            for paper_mask in (False, True)
        ]
        results["comparisons"], table = [*map(asdict, comparisons)], comparison_table(comparisons)
    write_json(claimed(out) / "results.json", results)
    show_tables([table])
    show(f"On {len(validation.first):,} pairs of the validation people. {ONE_STUDY}")
    return results
