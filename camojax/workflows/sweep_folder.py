"""Ends a sweep: chooses and scores its winners, and writes its folder."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jax

from camojax.calibration.models import CalibratedModel
from camojax.evaluation.summary import Summary, SweepResults, summarise
from camojax.faces.collection import Split
from camojax.files.writing import as_json, write_json, write_png
from camojax.patterns.storage import NamedPattern, write_pattern
from camojax.recognisers.zoo import BUILT_IN
from camojax.reports.page import write_report
from camojax.reports.restarts import Restart, describe_restarts, write_restarts
from camojax.reports.wording import ONLY_BUILT_IN, with_sentences
from camojax.runtime.populations import count_evaluations
from camojax.runtime.run_folder import RESULTS, RunFolder
from camojax.runtime.task import Task
from camojax.scoring.flat import FlatScorer
from camojax.scoring.scorer import Scorer
from camojax.sweep.resumable import Outcome
from camojax.sweep.run_record import RunRecord
from camojax.sweep.winners import choose_winners

REPORTED_WINNERS = 6
SAMPLED_PAIRS = 100  # for controls and the determined operator. `evaluate` uses all the pairs


def conclude(
    folder: RunFolder,
    task: Task,
    outcome: Outcome,
    models: Sequence[CalibratedModel],
    held_out: Sequence[CalibratedModel],
    split: Split,
    scorer: Scorer,
    record: RunRecord,
    prepared: float,
) -> SweepResults:
    """Chooses a finished search's winners with `models`, scores them with `held_out` too, and writes both."""
    started, scoring = time.monotonic(), [*models, *held_out]
    as_searched = FlatScorer(split.faces) if task.surfaces is None else scorer
    winners = choose_winners(task, outcome.states, models, split, as_searched)
    restarts = describe_restarts(task, outcome.states, winners)
    write_winners(folder.path, winners, restarts)
    shown = winners[:REPORTED_WINNERS]
    summary = summarise(scoring, split, shown, task.seed, scorer, sample=SAMPLED_PAIRS)
    summary = with_sentences(summary, scoring, split, shown, scorer)
    stages = {"preparing": prepared, "search": outcome.seconds, "scoring": time.monotonic() - started}
    results = with_cost(summary, task, outcome, record, count_evaluations(task, outcome.states), stages)
    write_results(folder, results, shown, restarts)
    return results


def write_best(folder: Path, named: NamedPattern) -> None:
    """Writes best.png and best.json."""
    write_png(folder / "best.png", named.overlay.picture())
    write_pattern(folder / "best.json", named)


def write_winners(folder: Path, winners: Sequence[NamedPattern], restarts: Sequence[Restart]) -> None:
    """Writes the patterns, best first, and restarts.jsonl."""
    write_best(folder, winners[0])
    for winner in winners:
        write_pattern(folder / "winners" / f"{winner.name}.json", winner)
    write_restarts(folder / "restarts.jsonl", restarts)


def with_cost(
    summary: Summary,
    task: Task,
    outcome: Outcome,
    record: RunRecord,
    evaluations: int,
    stages: dict[str, float],
) -> SweepResults:
    """Adds to a summary how it was searched for. `stages` gives the seconds of each."""
    if list(summary.models) == [BUILT_IN]:
        summary = replace(summary, notes=[*summary.notes, ONLY_BUILT_IN])
    rounds = [each._asdict() for each in task.schedule.rounds]
    return SweepResults(
        **vars(summary),
        gradient_evaluations=evaluations,
        seconds=sum(stages.values()),
        seconds_by_stage=stages,
        settings=record.flags | outcome.tuning._asdict() | {"rounds": rounds},
        devices={"kind": jax.devices()[0].device_kind, "count": jax.device_count()},
    )


def write_results(
    folder: RunFolder, results: SweepResults, shown: Sequence[NamedPattern], restarts: Sequence[Restart]
) -> None:
    """Writes report.html, and last results.json, which marks the run as finished."""
    write_report(folder.path, results, shown, restarts)
    folder.wait()
    write_json(folder.path / RESULTS, as_json(results))
