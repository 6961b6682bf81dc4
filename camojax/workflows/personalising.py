"""`sweep --preset personal`: a search on all of one person's photos, and one more for each fold."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from camojax.calibration.models import CalibratedModel
from camojax.console import note
from camojax.errors import InputError, require_range
from camojax.evaluation.summary import summarise
from camojax.faces.collection import Split
from camojax.patterns.regions import Regions
from camojax.patterns.storage import NamedPattern
from camojax.personal.folds import Fold, album_of, every_photo_a_test, make_folds
from camojax.personal.results import PersonalResults
from camojax.personal.starts import fit_published, fit_starts, published_patterns, random_starts, stack
from camojax.personal.tasks import make_personal_task
from camojax.personal.validation import CrossValidation
from camojax.personal.wording import headline, personal_notes, personal_verdict
from camojax.reports.restarts import describe_restarts
from camojax.reports.wording import RUN_FOLDER, with_sentences
from camojax.runtime.populations import StepReport, count_evaluations
from camojax.runtime.run_folder import RunFolder
from camojax.runtime.task import Task
from camojax.scoring.scorer import Scorer
from camojax.sweep.config import Settings
from camojax.sweep.resumable import Outcome
from camojax.sweep.run_record import RunRecord, read_record
from camojax.sweep.winners import finalists
from camojax.types import Json
from camojax.workflows.sweep_folder import with_cost, write_best, write_results, write_winners

PERSONAL = "personal"
MAX_VARIANTS = 10
_DEFAULTS = {"families": "regions", "mode": "constrained", "coverage": 0.25, "opacity": 0.85, "focus": 3}
# Flags that ask for another kind of search: at these values, or at any.
_OTHER_VALUES = {"objective": "each", "mode": "both", "protocol": "paper"}
_OTHER_FLAGS = ("slants", "darkest", "pairs", "distributed")


def may_be_personal(flags: Json) -> bool:
    """Whether these flags, of which none is None, leave the kind of search to the faces."""
    named = flags.keys() & {"preset", "families", "loss"}
    return "faces" in flags and not (named or _clashes(flags) or str(flags.get("realism")).lower() == "flat")


def is_one_person(split: Split) -> bool:
    """Whether the faces are two or more different photos of one person."""
    return split.description["people"] == 1 and len(album_of(split)) > 1


def personal_defaults(flags: Json) -> Json:
    """The flags that the preset sets. Refuses those that do not go with it."""
    clashes = _clashes(flags) + ["--families"] * (
        flags.get("families", "regions") not in ("regions", ["regions"])
    )
    if str(flags.get("preset", PERSONAL)).lower() != PERSONAL:
        raise InputError("--variants is for --preset personal: drop the other preset.")
    if clashes or "faces" not in flags:
        cure = f"drop {clashes[0]}" if clashes else "give --faces"
        raise InputError(
            f"--preset personal and --variants search free shapes on one person's photos: {cure}."
        )
    require_range("variants", flags.get("variants", 1), 1, MAX_VARIANTS)
    return _DEFAULTS | {"preset": PERSONAL}


def _clashes(flags: Json) -> list[str]:
    values = [
        f"--{flag} {value}" for flag, value in _OTHER_VALUES.items() if str(flags.get(flag)).lower() == value
    ]
    return values + [f"--{flag}" for flag in _OTHER_FLAGS if flag in flags]


@dataclass
class PersonalSweep:
    """The searches of one run. The first has its checkpoint in the run's folder, and the rest in searches/.

    Args:
        search: `run_search`, with the machine's flags filled in.
        on_step: Hears of the first search alone.
    """

    folder: RunFolder
    settings: Settings
    record: RunRecord
    search: Callable[..., Outcome]
    on_step: Callable[[StepReport], object] | None
    done: list[tuple[Task, Outcome]] = field(default_factory=list)

    def run(
        self, models: Sequence[CalibratedModel], split: Split, scorer: Scorer, prepared: float
    ) -> PersonalResults:
        """Searches, cross-validates and writes the folder. Raises KeyboardInterrupt if it is stopped."""
        models, split = every_photo_a_test(models, split)
        album, settings, published = split.report.first, self.settings, published_patterns()
        space, count = cast(Regions, settings.spaces[0]), self.record.flags["variants"]
        folds = make_folds(album, [model.name for model in models], count)
        starts = fit_starts(space, published, settings.schedule.rounds[0].restarts)
        found: list[list[NamedPattern]] = []
        for fold in (Fold(album[:0], None), *folds):
            variants: list[NamedPattern] = []
            photos, used = (
                album[~np.isin(album, fold.held_out)],
                [m for m in models if m.name != fold.left_out],
            )
            for number in range(count):
                note(f"Search {len(self.done) + 1} of {count * (len(folds) + 1)}, on {len(photos)} photos.")
                tried = (
                    random_starts(space, starts[0], [settings.seed, number], len(starts))
                    if number
                    else starts
                )
                earlier = [named.overlay for named in variants]
                task = make_personal_task(settings, used, photos, stack(tried), earlier)
                named = self._search(task, used, split)
                source = tried[named.origin["restart"]].source
                origin = named.origin | {"finished": True, "started_from": source and source.name}
                name, seen = f"{number + 1:0{len(str(count))}}-personal", source.seen if source else {}
                variants.append(replace(named, name=name, seen=seen | named.seen, origin=origin))
            found.append(variants)

        started, (task, outcome), (own, *held_out) = time.monotonic(), self.done[0], found
        fitted = [
            fit_published(space, p, settings.opacity) for p in published if isinstance(p.space, Regions)
        ]
        validation = CrossValidation(models, split.report, scorer, folds, held_out)
        winners, rows, answer = validation.conclude(own, fitted, published)
        # Every model had a say in the recommendation.
        winners = [replace(named, seen=named.seen | own[0].seen) for named in winners]
        restarts = describe_restarts(task, outcome.states, [] if answer.fitted_from else own[:1])
        write_winners(self.folder.path, winners, restarts)
        summary = summarise(models, split, winners, settings.seed, scorer, held_out=rows)
        summary = with_sentences(summary, models, split, winners, scorer)
        verdict = personal_verdict(answer, space.coverage, RUN_FOLDER)
        patterns = {
            name: replace(each, verdict=[headline(answer.compared[name]), *verdict[3:]] if place else verdict)
            for place, (name, each) in enumerate(summary.patterns.items())
        }
        summary = replace(
            summary, verdict=verdict, patterns=patterns, notes=personal_notes(answer) + summary.notes
        )
        searching = sum(each.seconds for _, each in self.done)
        stages = {"preparing": prepared, "search": searching, "scoring": time.monotonic() - started}
        evaluations = sum(count_evaluations(each, searched.states) for each, searched in self.done)
        cost = with_cost(summary, task, outcome, self.record, evaluations, stages)
        results = PersonalResults(**vars(cost), personal=answer)
        write_results(self.folder, results, winners, restarts)
        return results

    def _search(self, task: Task, models: Sequence[CalibratedModel], split: Split) -> NamedPattern:
        """Runs or resumes the next search, and gives its best pattern."""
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
            write_best(self.folder.path, leaders[0])
        if not outcome.finished:
            raise KeyboardInterrupt
        if not leaders:
            raise InputError("No restart had a finite loss: try --precision float32.")
        self.done.append((task, outcome))
        return leaders[0]
