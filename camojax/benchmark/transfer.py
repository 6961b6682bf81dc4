"""Leave-one-model-out: how a search does on a recogniser that had no part in it."""

from collections.abc import Sequence
from dataclasses import dataclass

from camojax.benchmark.engine import Engine
from camojax.benchmark.time_to_quality import TimeToQuality
from camojax.calibration.models import CalibratedModel
from camojax.console import note
from camojax.metrics.rates import Rate
from camojax.patterns.overlay import Overlay
from camojax.patterns.storage import load_patterns
from camojax.runtime.populations import count_evaluations
from camojax.sweep.config import SweepFlags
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


def measure_transfer(race: TimeToQuality, flags: SweepFlags, can_judge: bool) -> Transfer:
    """Searches once with all of the race's models, and once without each."""

    def search(models: Sequence[CalibratedModel]) -> tuple[Overlay, int]:
        note(f"Searching on {', '.join(model.name for model in models)}.")
        task = make_task(flags.resolve(can_judge), models, race.split)
        states = Engine.tuned(task, flags.chunk, flags.precision).search(task)
        winner, *_ = choose_winners(task, states, models, race.split, race.scorer)
        return winner.overlay, count_evaluations(task, states)

    def rates(overlay: Overlay, models: Sequence[CalibratedModel] = race.models) -> dict[str, Rate]:
        return race.scorer.score(models, race.split.report.matching, [overlay]).rates()

    (together, evaluations), left_out = search(race.models), dict[str, Rate]()
    for model in race.models:
        left_out |= rates(search([other for other in race.models if other is not model])[0], [model])
    return Transfer(rates(load_patterns(REFERENCE)[0].overlay), rates(together), left_out, evaluations)
