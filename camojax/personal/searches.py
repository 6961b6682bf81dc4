"""Runs a personal sweep's searches in turn: first on all the photos, and then once for each fold."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from camojax.calibration.models import CalibratedModel
from camojax.console import note
from camojax.errors import InputError
from camojax.faces.collection import Split
from camojax.patterns.space import stack
from camojax.patterns.storage import NamedPattern
from camojax.personal.folds import Fold
from camojax.personal.starts import Start, fit_starts, published_patterns, random_starts
from camojax.personal.tasks import make_personal_task
from camojax.runtime.populations import StepReport, standings
from camojax.runtime.run_folder import RunFolder
from camojax.runtime.task import Task
from camojax.scoring.scorer import Scorer
from camojax.sweep.config import SweepConfig
from camojax.sweep.resumable import Outcome
from camojax.sweep.run_record import RunRecord, read_record
from camojax.sweep.winners import finalists

_SORTED = "the order of the models"  # an input in run.json that runs of 0.3.0 lack


@dataclass
class Searches:
    """The searches of one run. The first has its checkpoint in the run's folder, and the rest in searches/.

    Args:
        search: `run_search`, with the machine's flags filled in.
        on_step: Is called after each step of the first search.
        on_leader: Is given the first search's best pattern, even if that search was stopped.
    """

    folder: RunFolder
    config: SweepConfig
    record: RunRecord
    search: Callable[..., Outcome]
    on_step: Callable[[StepReport], object] | None
    on_leader: Callable[[NamedPattern], object]
    done: list[tuple[Task, Outcome]] = field(default_factory=list)

    def in_order(self, models: Sequence[CalibratedModel]) -> list[CalibratedModel]:
        """Sorts the models by name, unless a stopped run already left them out of folds in another order."""
        if (earlier := read_record(self.folder.path)) and _SORTED not in earlier.inputs:
            return list(models)
        self.record = replace(self.record, inputs=self.record.inputs | {_SORTED: "by name"})
        return sorted(models, key=lambda model: model.name)

    def run(
        self,
        models: Sequence[CalibratedModel],
        split: Split,
        scorer: Scorer,
        folds: Sequence[Fold],
        count: int,
    ) -> list[list[NamedPattern]]:
        """Returns `count` variants that were searched on all the photos, and then as many for each fold.

        Raises KeyboardInterrupt if it is stopped.
        """
        album, config, space = split.report.first, self.config, self.config.spaces[0]
        fitted = fit_starts(space, published_patterns(), config.schedule.rounds[0].restarts)
        found: list[list[NamedPattern]] = []
        for fold in (Fold(album[:0], None), *folds):
            photos = album[~np.isin(album, fold.held_out)]
            used = [model for model in models if model.name != fold.left_out]
            variants: list[NamedPattern] = []
            found.append(variants)
            for number in range(count):
                note(f"Search {len(self.done) + 1} of {count * (len(folds) + 1)}, on {len(photos)} photos.")
                starts = (
                    random_starts(space, fitted, [config.seed, number], len(fitted)) if number else fitted
                )
                earlier = [named.overlay for named in variants]
                batch = stack([start.params for start in starts])
                task = make_personal_task(config, used, scorer, photos, batch, earlier)
                named = self._search(task, starts, used, split)
                variants.append(replace(named, name=f"{number + 1:0{len(str(count))}}-personal"))
        return found

    def _search(
        self, task: Task, starts: Sequence[Start], models: Sequence[CalibratedModel], split: Split
    ) -> NamedPattern:
        """Runs or resumes the next search, and returns its best pattern."""
        if first := not self.done:
            outcome = self.search(task, self.folder, self.record, on_step=self.on_step)
        else:
            path = self.folder.path / "searches" / str(len(self.done) + 1)
            # With the first search's chunk and precision, nothing is compiled again.
            cast(RunRecord, read_record(self.folder.path)).save(path)
            with closing(RunFolder(path)) as folder:
                outcome = self.search(task, folder, self.record)
                folder.wait()
        leaders = finalists(task, outcome.states, 0, models, split, most=1)
        if first and leaders:
            self.on_leader(leaders[0])
        if not outcome.finished:
            raise KeyboardInterrupt
        if not leaders:
            raise InputError("No restart had a finite loss: try --precision float32.")
        self.done.append((task, outcome))
        source = starts[standings(task, outcome.states[0], task.schedule.steps)[0]].source
        origin = leaders[0].origin | {"finished": True, "started_from": source and source.name}
        return replace(leaders[0], seen=(source.seen if source else {}) | leaders[0].seen, origin=origin)
