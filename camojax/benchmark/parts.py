"""Runs a benchmark's parts on the user's models and faces, and gathers their results."""

import itertools
import platform
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import cv2
import jax

from camojax.benchmark import races
from camojax.benchmark.compile_for_gpu import Estimates, compile_for_gpus
from camojax.benchmark.embedding import Embedding, measure_embedding
from camojax.benchmark.engine import Engine, Scaled, measure_scaling
from camojax.benchmark.equal_work import EqualWork, geometric_means, measure_equal_work
from camojax.benchmark.flags import BenchmarkFlags
from camojax.benchmark.gpu_targets import load_cuda_plugin
from camojax.benchmark.step_cost import StepCost, measure_step_cost
from camojax.benchmark.time_to_quality import TimeToQuality
from camojax.benchmark.transfer import Transfer, measure_transfer
from camojax.benchmark.whole_run import WholeRun, Workflow, measure_whole_run
from camojax.benchmark.without_gradients import WithoutGradients, compare_without_gradients
from camojax.calibration.models import CalibratedModel, calibrate, calibrate_all
from camojax.console import note
from camojax.errors import InputError
from camojax.evaluation.summary import describe_versions
from camojax.faces.loading import load_split
from camojax.recognisers.loading import load_recognisers, made_up_recogniser
from camojax.recognisers.onnx_files import OnnxNetwork
from camojax.recognisers.specs import parse_specs
from camojax.scoring.flat import FlatScorer
from camojax.scoring.judge import load_judge
from camojax.sweep.config import SweepFlags
from camojax.sweep.tasks import make_task
from camojax.types import Json


@dataclass(frozen=True)
class BenchmarkResults:
    """What was run, and each part that has been measured so far. Fields are the keys of benchmark.json."""

    machine: Json
    versions: dict[str, str]
    settings: Json
    faces: Json
    models: dict[str, Json]
    scaling: dict[str, dict[int, Scaled]] | None = None  # by "restarts" and "devices", then by their number
    step: dict[str, StepCost] | None = None  # by model, after those of a network that costs nothing
    equal_work: dict[str, EqualWork] | None = None
    geometric_means: dict[str, float] | None = None  # of the ratios to each form of the baseline
    time_to_quality: races.RaceResults | None = None
    time_to_judged_quality: races.RaceResults | None = None
    families: dict[str, races.FamilyResults] | None = None  # by the space's name
    transfer: Transfer | None = None
    embed: dict[str, Embedding] | None = None
    without_gradients: WithoutGradients | None = None
    compile_for_gpu: dict[str, Estimates] | None = None
    whole_run: WholeRun | None = None
    format: int = 2


class Benchmark:
    """Has a method for each part, which yields its results, or those of one model or space at a time."""

    def __init__(self, flags: BenchmarkFlags, sweep: Workflow, evaluate: Workflow) -> None:
        self.flags, self.search, self._workflows = flags, flags.search, (sweep, evaluate)
        self._tuned_rates: dict[str, float] = {}  # PyTorch's, by model, once equal work has measured them
        if "compile_for_gpu" in flags.parts:
            load_cuda_plugin()
        self.recognisers = load_recognisers(self.search.models)
        if "transfer" in flags.parts and len(self.recognisers) < 2:
            raise InputError("--parts transfer leaves one model out at a time: give two --models or more.")
        self.search.resolve().check_for(1)

    def run(self) -> Iterator[BenchmarkResults]:
        """Yields all the results so far, after each measurement."""
        machine = {"device": jax.devices()[0].device_kind, "devices": jax.device_count()}
        machine |= {"cores": cv2.getNumberOfCPUs(), "system": platform.platform()}
        results = BenchmarkResults(
            machine, describe_versions("torch", "evosax"), self.search.resolve().recorded, {}, {}
        )
        if set(self.flags.chosen_parts) - {"embed", "whole_run", "compile_for_gpu"}:
            models = {model.name: model.describe() for model in self.flat.models}
            results = replace(results, faces=self.flat.split.description, models=models)
        yield results
        for part in self.flags.chosen_parts:
            for measured in getattr(self, part)():
                earlier = getattr(results, part)
                results = replace(results, **{part: earlier | measured if earlier else measured})
                yield replace(results, geometric_means=geometric_means((results.equal_work or {}).values()))

    @cached_property
    def flat(self) -> TimeToQuality:
        """The faces and all the calibrated models, with flat paint as the scorer."""
        split = load_split(self.search.faces, pairs=self.search.pairs, preparation=self.search.preparation)
        models, split = calibrate_all(self.recognisers, split)
        return TimeToQuality(models, split, FlatScorer(split.faces), self.flags)

    @cached_property
    def judged(self) -> TimeToQuality:
        """The same faces and models, with the judge as the scorer."""
        judge = load_judge(self.flat.split.faces, 0, self.search.preparation.detector, None)
        return replace(self.flat, scorer=judge)

    def scaling(self) -> Iterator[dict[str, dict[int, Scaled]]]:
        yield measure_scaling(self._engine(self.flat.models[0]), self.flags.repeats)

    def equal_work(self) -> Iterator[dict[str, EqualWork]]:
        # PyTorch paints only the paper's bands, flat and with its loss, so we do too, whatever the flags say.
        bands = SweepFlags(opacity=self.search.resolve().opacity, focus=0)
        trained = {model.name: model for model in self.flat.models}
        for name in [*trained, *self._untrained]:
            note(f"Equal work on {name}.")
            # A large model would take longer to embed the user's faces than to be timed.
            split = self.flat.split if name in trained else load_split(None)
            model = trained.get(name) or calibrate(made_up_recogniser(name), split)
            engine, start = self.flat.start(partial(make_task, bands.resolve(), [model], split))
            work = measure_equal_work(engine, start, self.flags.repeats, self.flags.seconds)
            self._tuned_rates[name] = (work.tuned and work.tuned.median) or 0
            yield {name: work}

    def time_to_quality(self) -> Iterator[races.RaceResults]:
        yield races.race_on_flat_paint(replace(self.flat, models=self.flat.models[:1]))

    def time_to_judged_quality(self) -> Iterator[races.RaceResults]:
        rates = [self._tuned_rates.get(model.name, 0) for model in self.flat.models]
        yield races.race_under_the_judge(self.judged, rates if all(rates) else ())

    def without_gradients(self) -> Iterator[WithoutGradients]:
        first = self.flat.models[0]
        yield compare_without_gradients(replace(self.flat, models=[first]), self._engine(first))

    def families(self) -> Iterator[dict[str, races.FamilyResults]]:
        configs = [search.resolve() for search in self.flags.by_family]
        names, opacity = [each.recorded["families"][0] for each in configs], max(c.opacity for c in configs)
        for number, (name, search) in enumerate(zip(names, self.flags.by_family, strict=True), 1):
            note(f"Judging searches in {name}.")
            key = f"{name}-{number}" if name in names[: number - 1] else name
            yield {key: races.race_in_family(self.judged, replace(search, opacity=opacity))}

    def step(self) -> Iterator[dict[str, StepCost]]:
        engines = {model.name: self._engine(model, can_judge=True) for model in self.flat.models}
        free = next(iter(engines.values())).without_recogniser()
        timed = {"free, one face": (free, 1), "free": (free, 8)} | {k: (e, 8) for k, e in engines.items()}
        for name, (engine, faces) in timed.items():
            yield {name: measure_step_cost(engine, faces, self.flags.repeats, self.flags.seconds)}

    def transfer(self) -> Iterator[Transfer]:
        yield measure_transfer(self.judged, self.search, can_judge=self.flat.split.faces.meshes is not None)

    def embed(self) -> Iterator[dict[str, Embedding]]:
        for model, choice in zip(self.recognisers, parse_specs(self.search.models), strict=True):
            if isinstance(model.network, OnnxNetwork) and (path := choice.fetch()):
                yield {model.name: measure_embedding(model, path, self.flags.repeats, self.flags.seconds)}

    def whole_run(self) -> Iterator[WholeRun]:
        yield measure_whole_run(*self._workflows, self.recognisers)

    def compile_for_gpu(self) -> Iterator[dict[str, Estimates]]:
        camera = self.search.resolve(can_judge=True)
        for model in itertools.chain(self.recognisers, map(made_up_recogniser, self._untrained)):
            note(f"Compiling {model.name} for GPUs.")
            yield {model.name: compile_for_gpus(model, camera, self.search.chunk, self.search.precision)}

    @property
    def _untrained(self) -> list[str]:
        """The networks of `--made_up` that are not among the models."""
        given = {"none", *(model.name for model in self.recognisers)}
        return [name for name in dict.fromkeys(self.flags.made_up) if name not in given]

    def _engine(self, model: CalibratedModel, can_judge: bool = False) -> Engine:
        task = make_task(self.search.resolve(can_judge), [model], self.flat.split)
        return Engine.tuned(task, self.search.chunk, self.search.precision)
