"""`sweep`: search for a pattern, score it, and write the run folder."""

import shlex
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from camojax.calibration.models import calibrate, calibrate_all
from camojax.console import note
from camojax.errors import InputError
from camojax.evaluation.summary import Headline
from camojax.faces.detection.masks import left_bare
from camojax.files.reading import read_json
from camojax.files.writing import as_json
from camojax.personal.folds import is_one_person
from camojax.personal.preset import PERSONAL, as_personal, asks_for_personal, may_be_personal
from camojax.personal.searches import Searches
from camojax.recognisers.zoo import BUILT_IN
from camojax.reports.terminal import show_first_run, show_results
from camojax.reports.wording import NO_MESH
from camojax.runtime import hosts
from camojax.runtime.autotune import count_accelerators
from camojax.runtime.run_folder import RECORD, RESULTS
from camojax.scoring.judge import choose_scorer
from camojax.sweep.config import SweepFlags
from camojax.sweep.inputs import load_inputs
from camojax.sweep.resumable import claim_run, run_search
from camojax.sweep.run_record import RunRecord
from camojax.sweep.tasks import make_task
from camojax.sweep.winners import finalists
from camojax.types import Json
from camojax.workflows.comparing import compare, families_to_compare
from camojax.workflows.jax_setup import configured_jax
from camojax.workflows.personalising import personal_sweep
from camojax.workflows.seeds import sweep_seeds
from camojax.workflows.sweep_folder import conclude, write_best


def sweep(*, out: str | Path | None = None, seeds: Any = None, **flags: Any) -> Json:
    """Searches for a pattern, scores it, and writes the run folder. With the same `out` again, it resumes.

    The keywords are the flags of `camojax sweep`. Python also takes these:

    Args:
        families: A `PatternSpace` of your own, in place of names; or a list of spaces and names to compare.
        optimiser: An optax optimiser that needs only the loss and the gradient. It is used as it is given.
        loss: A function of one painted face's margins and the pattern's params.
        on_step: Is called for each step with a `StepReport`, which has `step`, `losses` and `params`.

    Returns:
        What results.json holds, and the folder as `out`. With `seeds`, what seeds.json holds, and for a
        comparison of families, what families.json holds. Of several processes,
        only the one that writes the folder returns this, and the others return {}.
    """

    def one_of_several(out: Path, **flags: Any) -> Json:
        return _sweep_once(SweepFlags.of(flags), out, lambda results, _: note(results.verdict[0]))

    if families := families_to_compare(flags):
        return compare(one_of_several, families, seeds, out, flags)
    if seeds is not None:
        return sweep_seeds(one_of_several, seeds, out, flags)
    given = SweepFlags.of(flags)
    is_trial = given.faces is None and given.models in (BUILT_IN, [BUILT_IN]) and not given.held_out
    return _sweep_once(given, out, show_first_run if is_trial else show_results)


def _sweep_once(flags: SweepFlags, out: str | Path | None, show: Callable[[Headline, Path], None]) -> Json:
    started, given = time.monotonic(), sorted(flags.given)
    with configured_jax(), ExitStack() as cleanup:
        hosts.join(flags.distributed, flags.processes, flags.process_id)
        folder, earlier = claim_run(out, cleanup)
        resumed = earlier.families if earlier and earlier.preset == PERSONAL else None
        if asks_for_personal(flags) or (resumed and may_be_personal(flags)):
            flags = as_personal(flags, resumed)
        undecided = may_be_personal(flags) and not earlier
        flags = flags.continuing(earlier) if earlier else flags
        _check_early(flags, undecided)

        inputs = load_inputs(flags, earlier)
        split = inputs.split
        if flags.preset == PERSONAL and not is_one_person(split):
            raise InputError(
                "--preset personal and --variants need two or more different photos of one person, and "
                f"nobody else's: put only those in {flags.faces}."
            )
        flags = as_personal(flags) if undecided and is_one_person(split) else flags
        scorer = choose_scorer(split.faces, flags.seed, flags.preparation.detector)
        faces = len(split.search.matching.first)
        config = flags.resolve(scorer.is_judge, left_bare(split.faces), count_accelerators(), faces)
        hashes = config.check_for(len(inputs.searched)) | inputs.hashes
        record = RunRecord(config.recorded | inputs.recorded, given, config.schedule, hashes)
        hosts.require_alike(record.flags | record.inputs)
        record = record.continuing(earlier, out)
        config = replace(config, schedule=record.schedule)
        if any(hosts.gather(bool(folder and folder.is_finished))):
            return _recall(folder.path, show) if folder else {}

        if config.realism == "camera" and split.faces.meshes is None:
            split = replace(split, notes=(*split.notes, NO_MESH))
        models, split = calibrate_all(inputs.searched, split)
        held_out = [calibrate(recogniser, split) for recogniser in inputs.held_out]
        search = partial(
            run_search,
            chunk=flags.chunk,
            precision=flags.precision,
            checkpoint_seconds=flags.checkpoint_seconds,
        )
        try:
            if config.preset == PERSONAL and folder:
                on_leader = partial(write_best, folder.path)
                searches = Searches(folder, config, record, search, flags.on_step, on_leader)
                results: Headline = personal_sweep(
                    searches, models, split, scorer, time.monotonic() - started
                )
            else:
                task = make_task(config, models, split, record.headroom_of_all)
                prepared = time.monotonic() - started
                outcome = search(task, folder, record, on_step=flags.on_step)
                cleanup.enter_context(hosts.leaving_together())
                if folder and (leaders := finalists(task, outcome.states, 0, models, split, most=1)):
                    write_best(folder.path, leaders[0])
                if not outcome.finished:
                    raise KeyboardInterrupt
                if folder is None:
                    return {}
                results = conclude(folder, task, outcome, models, held_out, split, scorer, record, prepared)
        except KeyboardInterrupt:
            if folder and not (folder.path / RECORD).exists():
                raise
            where = shlex.quote(str(folder.path if folder else out))
            raise KeyboardInterrupt(
                f"Stopped and saved. To go on, run the same command with --out {where}"
            ) from None
    show(results, folder.path)
    note(f"Wrote {folder.path}: the pattern is best.json and best.png, and report.html has the rest.")
    return as_json(results) | {"out": str(folder.path)}


def _check_early(flags: SweepFlags, undecided: bool) -> None:
    """Refuses flags that no faces could make right, before the slow work of reading them."""
    try:
        flags.resolve()
    except InputError:
        if not undecided:
            raise
        as_personal(flags).resolve()


def _recall(folder: Path, show: Callable[[Headline, Path], None]) -> Json:
    try:
        show(Headline.from_json(results := read_json(folder / RESULTS)), folder)
    except (AttributeError, LookupError, StopIteration, TypeError, ValueError):
        raise InputError(f"{folder / RESULTS} is damaged: delete it, and run this again.") from None
    note(f"The run in {folder} is finished already. For another, name a new --out.")
    return results | {"out": str(folder)}
