"""A benchmark's results. Fields are the keys of benchmark.json."""

from dataclasses import dataclass

from camojax.benchmark.compile_for_gpu import Estimates
from camojax.benchmark.embedding import Embedding
from camojax.benchmark.engine import Scaled
from camojax.benchmark.equal_work import EqualWork
from camojax.benchmark.judged_quality import JudgedQuality
from camojax.benchmark.step_cost import StepCost
from camojax.benchmark.time_to_quality import TimeToQuality
from camojax.benchmark.transfer import Transfer
from camojax.benchmark.whole_run import WholeRun
from camojax.benchmark.without_gradients import WithoutGradients
from camojax.types import Json


@dataclass(frozen=True)
class BenchmarkResults:
    """What was run, and each part that has been measured so far."""

    machine: Json
    versions: dict[str, str]
    settings: Json
    faces: Json
    models: dict[str, Json]
    scaling: dict[str, dict[int, Scaled]] | None = None  # by "restarts" and "devices", then by their number
    step: dict[str, StepCost] | None = None  # by model, after those of a network that costs nothing
    equal_work: dict[str, EqualWork] | None = None
    geometric_means: dict[str, float] | None = None  # of the ratios to each form of the baseline
    time_to_quality: TimeToQuality | None = None
    time_to_judged_quality: JudgedQuality | None = None
    transfer: Transfer | None = None
    embed: dict[str, Embedding] | None = None
    without_gradients: WithoutGradients | None = None
    compile_for_gpu: dict[str, Estimates] | None = None
    whole_run: WholeRun | None = None
    format: int = 1
