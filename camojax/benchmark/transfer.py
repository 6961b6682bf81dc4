"""Leave-one-model-out: how a search does on a recogniser that had no part in it."""

from collections.abc import Sequence
from dataclasses import dataclass

from camojax.benchmark.race import Race
from camojax.calibration.models import CalibratedModel
from camojax.console import progress
from camojax.metrics.rates import Rate
from camojax.patterns.overlay import Overlay
from camojax.patterns.storage import load_patterns
from camojax.runtime.populations import count_evaluations, init_populations, run_populations
from camojax.scoring.judge import Judge
from camojax.sweep.config import SweepConfig
from camojax.sweep.tasks import make_task
from camojax.sweep.winners import choose_winners

REFERENCE = "chevrons"


@dataclass(frozen=True)
class Transfer:
    """Judged rates on the test people, by model."""

    reference: dict[str, Rate]  # of the published `REFERENCE`, at its own opacity
    searched: dict[str, Rate]  # of one search on all the models
    left_out: dict[str, Rate]  # each of a search on all the other models
    evaluations: int  # of the search on all


def measure_transfer(race: Race, judge: Judge, config: SweepConfig) -> Transfer:
    """Searches once with all of the race's models, and once without each."""

    def search(models: Sequence[CalibratedModel]) -> tuple[Overlay, int]:
        task = make_task(config, models, race.split)
        states = init_populations(task)
        with progress(f"Searching on {', '.join(m.name for m in models)}", task.evaluations) as advance:
            for reading in run_populations(task, states, race.devices, race.in_bfloat16):
                advance(reading.evaluations)
        return choose_winners(task, states, models, race.split, judge)[0].overlay, count_evaluations(
            task, states
        )

    def rates(overlay: Overlay, models: Sequence[CalibratedModel]) -> dict[str, Rate]:
        return judge.score(models, race.split.report.matching, [overlay]).rates()

    (together, evaluations), left_out = search(race.models), dict[str, Rate]()
    for model in race.models:
        left_out |= rates(search([other for other in race.models if other is not model])[0], [model])
    (reference,) = load_patterns(REFERENCE)
    return Transfer(
        rates(reference.overlay, race.models), rates(together, race.models), left_out, evaluations
    )
