"""Writes what a finished sweep leaves in its folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jax

from camojax.evaluation.summary import Summary, SweepResults
from camojax.files.writing import as_json, write_json, write_png
from camojax.patterns.storage import NamedPattern, save_pattern
from camojax.recognisers.zoo import BUILT_IN
from camojax.reports.page import write_report
from camojax.reports.restarts import Restart, write_restarts
from camojax.reports.wording import RUN_FOLDER
from camojax.runtime.run_folder import RESULTS, RunFolder
from camojax.runtime.task import Task
from camojax.sweep.resumable import Outcome
from camojax.sweep.run_record import RunRecord

ONLY_BUILT_IN = (
    "This run used only the built-in model, whose own score is no evidence about other recognisers. "
    f"For evidence: python -m launch.evaluate --pattern {RUN_FOLDER} --faces lfw "
    "--models opencv-sface,auraface"
)


def write_best(folder: Path, named: NamedPattern) -> None:
    """Writes best.png and best.json."""
    write_png(folder / "best.png", named.overlay.picture())
    save_pattern(folder / "best.json", named)


def write_winners(folder: Path, winners: Sequence[NamedPattern], restarts: Sequence[Restart]) -> None:
    """Writes the patterns, best first, and restarts.jsonl."""
    write_best(folder, winners[0])
    for winner in winners:
        save_pattern(folder / "winners" / f"{winner.name}.json", winner)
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
