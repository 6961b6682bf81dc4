"""`sweep`: search for a pattern, score it, and write the run folder."""

import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from camojax.console import note
from camojax.errors import InputError, require_range
from camojax.evaluation.calibration import CalibratedModel, calibrate_all
from camojax.evaluation.judge import Judge, find_judge
from camojax.evaluation.summary import Headline, SweepResults, summarise
from camojax.evaluation.targets import make_task
from camojax.evaluation.winners import choose_winners, finalists
from camojax.faces.collection import Split
from camojax.faces.detection.masks import left_bare
from camojax.faces.loading import Preparation, load_split
from camojax.files.hashing import hash_values
from camojax.files.outputs import claim_output
from camojax.files.reading import read_json
from camojax.files.writing import as_json
from camojax.recognisers.loading import Spec, load_recognisers
from camojax.recognisers.recogniser import Recogniser
from camojax.recognisers.specs import parse_specs
from camojax.recognisers.zoo import BUILT_IN
from camojax.reports.restarts import describe_restarts
from camojax.reports.terminal import show_results
from camojax.runtime import hosts
from camojax.runtime.autotune import require_machine_flags
from camojax.runtime.populations import StepReport, count_evaluations
from camojax.runtime.resumable import Outcome, run_search
from camojax.runtime.run_folder import RESULTS, RunFolder
from camojax.runtime.run_record import RECORD, RunRecord, parse_record, read_record
from camojax.runtime.settings import PRESET_FLAGS, Settings, make_settings
from camojax.runtime.task import Task
from camojax.types import Json
from camojax.workflows.jax_setup import configured_jax
from camojax.workflows.options import take_fields
from camojax.workflows.personalising import (
    PERSONAL,
    PersonalSweep,
    is_one_person,
    may_be_personal,
    personal_defaults,
)
from camojax.workflows.seeds import sweep_seeds
from camojax.workflows.sweep_folder import with_cost, write_best, write_results, write_winners

REPORTED_WINNERS = 6
CONTROL_PAIRS = 150  # random paint hardly works, which few pairs show. `evaluate` uses them all
FACES = "the faces or their pairs"
NO_MESH = "These faces have no mesh, so the camera painter laid the pattern flat, and there was no judge."


def sweep(
    *,
    faces: str | Path | None = None,
    models: Spec | Sequence[Spec] = BUILT_IN,
    out: str | Path | None = None,
    pairs: str | Path | None = None,
    seeds: str | Sequence[int | str] | None = None,
    protocol: str = "held-out",
    chunk: int | None = None,
    precision: str = "auto",
    checkpoint_seconds: float = 30,
    distributed: str | None = None,
    processes: int | None = None,
    process_id: int | None = None,
    on_step: Callable[[StepReport], object] | None = None,
    **options: Any,
) -> Json:
    """Searches for a pattern, scores it, and writes the run folder. With the same `out` again, it resumes.

    The keywords are the flags of `camojax sweep`. Python also takes these:

    Args:
        families: A `PatternSpace` of your own, in place of names.
        optimiser: Any optax optimiser, which is used as it is given.
        loss: A function of one painted face's margins and the pattern's params.
        on_step: Called after each step with a `StepReport`, which has `step`, `losses` and `params`.

    Returns:
        What results.json holds, and the folder as `out`. Of several processes, all but the first return {}.
        With `seeds`, what seeds.json holds.
    """
    options |= {"faces": faces, "models": models, "pairs": pairs, "protocol": protocol, "chunk": chunk}
    options |= {"precision": precision, "checkpoint_seconds": checkpoint_seconds, "on_step": on_step}
    options |= {"distributed": distributed, "processes": processes, "process_id": process_id}
    if seeds is None:
        return _one_sweep(show_results, out=out, **options)
    return sweep_seeds(partial(_one_sweep, lambda results: note(results.verdict[0])), seeds, out, options)


def _one_sweep(
    show: Callable[[Headline], None],
    *,
    faces: str | Path | None,
    models: Spec | Sequence[Spec],
    out: str | Path | None,
    pairs: str | Path | None,
    protocol: str,
    chunk: int | None,
    precision: str,
    checkpoint_seconds: float,
    distributed: str | None,
    processes: int | None,
    process_id: int | None,
    on_step: Callable[[StepReport], object] | None,
    **options: Any,
) -> Json:
    started = time.monotonic()
    preparation = take_fields(Preparation, options)
    options = {flag: value for flag, value in options.items() if value is not None}
    require_machine_flags(chunk, precision)
    require_range("checkpoint_seconds", checkpoint_seconds, 0, 86_400)
    if on_step is not None and not callable(on_step):
        raise InputError("`on_step` takes a function of one argument.")

    given = {"faces": faces, "pairs": pairs, "protocol": protocol, "distributed": distributed, **options}
    given = {flag: value for flag, value in given.items() if value is not None}
    variants = options.pop("variants", 1)
    personal = "variants" in given or str(given.get("preset")).lower() == PERSONAL
    undecided = not personal and may_be_personal(given)

    def settle(personal: bool, **defaults: Any) -> Settings:
        return make_settings(**(personal_defaults(given) if personal else {}) | defaults | options)

    with configured_jax(), ExitStack() as cleanup:
        try:
            settings = settle(personal)  # so that a bad flag is refused before any work
        except InputError:
            if not undecided:
                raise
            settings = settle(True)
        hosts.join(distributed, processes, process_id)
        path = hosts.on_first(lambda: cleanup.enter_context(claim_output(out, "sweep", record=RECORD)))
        folder = cleanup.enter_context(closing(RunFolder(path))) if path else None
        stored = hosts.decide_on_first(lambda: (record := path and read_record(path)) and asdict(record))
        earlier = parse_record(stored) if stored else None

        def resolve(**of_faces: Any) -> tuple[Settings, RunRecord]:
            settings = settle(personal, **of_faces, **_inherited(earlier))
            flags = settings.flags | {"protocol": protocol, "precision": precision}
            flags |= {"variants": variants} if personal else {}
            record = RunRecord(flags, sorted(options), earlier.schedule if earlier else settings.schedule)
            record.require_same(earlier, out)
            return replace(settings, schedule=record.schedule), record

        if earlier:  # a run keeps to the kind of search that it began as
            personal, undecided = personal or (undecided and earlier.flags["preset"] == PERSONAL), False
            settings, _ = resolve()
        own_masks = preparation.skin or preparation.masks or preparation.parser
        if settings.realism == "camera" and faces is not None and not own_masks:
            preparation = replace(preparation, skin="mesh")  # paint needs a mesh to turn with the head
        recognisers = load_recognisers(models)
        settings.check_for(len(recognisers))
        split = load_split(faces, pairs=pairs, protocol=protocol, seed=settings.seed, preparation=preparation)
        if earlier and earlier.inputs.get(FACES) != split.description["hash"] and protocol == "paper":
            # A run that began on the list's own pairs, as those of 0.2.0 did, keeps to them.
            listed = split.description["pair_list"]
            split = load_split(
                faces, pairs=listed, protocol=protocol, seed=settings.seed, preparation=preparation
            )
        if personal and not is_one_person(split):
            raise InputError(
                "--preset personal and --variants need two or more different photos of one person, and "
                f"nobody else's: put only those in {faces}."
            )
        personal = personal or (undecided and is_one_person(split))
        judge = find_judge(split.faces, settings.seed, preparation.detector, None)
        settings, record = resolve(can_judge=judge is not None, bare=left_bare(split.faces))
        inputs = settings.check_for(len(recognisers)) | _fingerprints(models, recognisers, split)
        record = replace(record, inputs=inputs)
        hosts.require_alike(record.flags | record.inputs)
        record.require_same(earlier, out)
        if hosts.anywhere(bool(folder and folder.is_finished)):
            return _recall(folder.path, show) if folder else {}

        if settings.realism == "camera" and split.faces.meshes is None:
            split = replace(split, notes=(*split.notes, NO_MESH))
        calibrated, split = calibrate_all(recognisers, split)
        where = shlex.quote(str(path or out))
        stopped = KeyboardInterrupt(f"Stopped and saved. To go on, run the same command with --out {where}")
        search = partial(run_search, chunk=chunk, precision=precision, checkpoint_seconds=checkpoint_seconds)
        results: SweepResults
        try:
            if personal and folder:
                own = PersonalSweep(folder, settings, record, search, on_step)
                results = own.run(calibrated, split, judge, time.monotonic() - started)
            else:
                task = make_task(settings, calibrated, split)
                prepared = time.monotonic() - started
                outcome = search(task, folder, record, on_step=on_step)
                cleanup.enter_context(hosts.waiting_for_first())
                if folder and (leaders := finalists(task, outcome.states, 0, calibrated, split, most=1)):
                    write_best(folder.path, leaders[0])
                if not outcome.finished:
                    raise stopped
                if folder is None:
                    return {}
                results = _conclude(folder, task, outcome, calibrated, split, judge, record, prepared)
        except KeyboardInterrupt:
            if path and not (path / RECORD).exists():
                raise
            raise stopped from None

    show(results)
    note(f"Wrote {folder.path}: the pattern is best.json and best.png, and report.html has the rest.")
    return as_json(results) | {"out": str(folder.path)}


def _inherited(earlier: RunRecord | None) -> Json:
    """What the preset chose when the run began, which holds until it ends."""
    chosen = earlier.flags.keys() - earlier.given if earlier else set()
    return {flag: earlier.flags[flag] for flag in PRESET_FLAGS if earlier and flag in chosen}


def _fingerprints(models: Spec | Sequence[Spec], recognisers: Sequence[Recogniser], split: Split) -> Json:
    """A model that came as an object may have new weights under an old digest, so it is hashed itself."""
    objects = [choice.loaded for choice in parse_specs(models) if choice.loaded]
    return {
        "the list of models": [recogniser.name for recogniser in recognisers],
        **{f"the weights or TOML file of {r.name}": hash_values(r.digest, r.threshold) for r in recognisers},
        **{f"the weights or function of {r.name}": r.cache_key for r in objects},
        FACES: split.description["hash"],
        "the skin masks": hash_values(split.faces.masks),
    }


def _recall(folder: Path, show: Callable[[Headline], None]) -> Json:
    try:
        show(Headline.from_json(results := read_json(folder / RESULTS)))
    except (AttributeError, LookupError, StopIteration, TypeError, ValueError):
        raise InputError(f"{folder / RESULTS} is damaged: delete it, and run this again.") from None
    note(f"The run in {folder} is finished already. For another, name a new --out.")
    return results | {"out": str(folder)}


def _conclude(
    folder: RunFolder,
    task: Task,
    outcome: Outcome,
    models: Sequence[CalibratedModel],
    split: Split,
    judge: Judge | None,
    record: RunRecord,
    prepared: float,
) -> SweepResults:
    started = time.monotonic()
    winners = choose_winners(task, outcome.states, models, split, None if task.surfaces is None else judge)
    restarts = describe_restarts(task, outcome.states, winners)
    write_winners(folder.path, winners, restarts)
    summary = summarise(
        models, split, winners[:REPORTED_WINNERS], task.seed, judge, control_pairs=CONTROL_PAIRS
    )
    stages = {"preparing": prepared, "search": outcome.seconds, "scoring": time.monotonic() - started}
    evaluations = count_evaluations(task, outcome.states)
    results = with_cost(summary, folder.path, task, outcome, record, evaluations, stages)
    write_results(folder, results, winners[:REPORTED_WINNERS], restarts)
    return results
