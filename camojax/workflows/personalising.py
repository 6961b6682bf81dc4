"""`sweep --preset personal`: searches on one person's photos, cross-validates, and writes the run folder."""

import time
from collections.abc import Sequence
from dataclasses import replace

from camojax.calibration.models import CalibratedModel
from camojax.console import note
from camojax.evaluation.summary import summarise
from camojax.faces.collection import Split
from camojax.faces.folders import CONTACT_SHEET
from camojax.personal.folds import every_photo_a_test, make_folds
from camojax.personal.results import PersonalResults
from camojax.personal.searches import Searches
from camojax.personal.starts import fit_published, ladder, published_patterns
from camojax.personal.validation import CrossValidation
from camojax.reports.contact_sheet import album_sheet, write_sheet
from camojax.reports.personal import with_answer
from camojax.reports.restarts import describe_restarts
from camojax.reports.wording import with_sentences
from camojax.runtime.populations import count_evaluations
from camojax.scoring.scorer import Scorer
from camojax.workflows.sweep_folder import with_cost, write_results, write_winners


def personal_sweep(
    searches: Searches, models: Sequence[CalibratedModel], split: Split, scorer: Scorer, prepared: float
) -> PersonalResults:
    """Runs a personal sweep, after `prepared` seconds of preparing. Raises KeyboardInterrupt if stopped."""
    folder, config, count = searches.folder, searches.config, searches.config.variants
    models, split = every_photo_a_test(searches.in_order(models), split)
    write_sheet(folder.path / CONTACT_SHEET, album_sheet(split.faces, split.report.first))
    note(f"Check that every face in {folder.path / CONTACT_SHEET} is yours. Keep that file private.")
    folds = make_folds(split.report.first, [model.name for model in models], count)
    own, *held_out = searches.run(models, split, scorer, folds, count)

    started, (task, outcome), published = time.monotonic(), searches.done[0], published_patterns()
    fitted = fit_published(config.spaces[0], published, config.opacity)
    validation = CrossValidation(models, split.report, scorer, folds, held_out)
    winners, rows, answer = validation.conclude(own, fitted, ladder(published))
    # Every model had a say in the recommendation.
    winners = [replace(named, seen=named.seen | own[0].seen) for named in winners]
    restarts = describe_restarts(task, outcome.states, [] if answer.fitted_from else own[:1])
    write_winners(folder.path, winners, restarts)
    summary = summarise(models, split, winners, config.seed, scorer, held_out=rows)
    summary = with_answer(with_sentences(summary, models, split, winners, scorer), answer, config.spaces[0])
    searching = sum(each.seconds for _, each in searches.done)
    stages = {"preparing": prepared, "search": searching, "scoring": time.monotonic() - started}
    evaluations = sum(count_evaluations(each, searched.states) for each, searched in searches.done)
    cost = with_cost(summary, task, outcome, searches.record, evaluations, stages)
    results = PersonalResults(**vars(cost), personal=answer)
    write_results(folder, results, [*winners, *ladder(published)], restarts)
    return results
