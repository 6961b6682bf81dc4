"""Leave-one-model-out: how a search does on a recogniser that had no part in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from camojax.benchmark.engine import Engine
from camojax.benchmark.time_to_quality import TimeToQuality
from camojax.calibration.models import CalibratedModel
from camojax.console import note
from camojax.metrics.rates import Rate
from camojax.patterns.overlay import Overlay
from camojax.patterns.storage import load_patterns
from camojax.runtime.populations import count_evaluations
from camojax.scoring.scorer import OPERATORS, Operator
from camojax.sweep.config import SweepFlags
from camojax.sweep.tasks import make_task
from camojax.sweep.winners import choose_winners

REFERENCE = "chevrons"

type Trials = list[tuple[Overlay, Sequence[CalibratedModel]]]  # each pattern, and the models that score it


@dataclass(frozen=True)
class Transfer:
    """Judged rates on the test people, by model. The first three are the standard operator's."""

    reference: dict[str, Rate]  # of the published `REFERENCE`, at the searches' opacity
    searched: dict[str, Rate]  # of one search on all the models
    left_out: dict[str, Rate]  # each of a search on all the other models
    determined: dict[str, dict[str, Rate]]  # by the names of those three fields
    evaluations: int  # of the search on all


def measure_transfer(race: TimeToQuality, flags: SweepFlags, can_judge: bool) -> Transfer:
    """Searches once with all of the race's models, and once without each."""

    def search(models: Sequence[CalibratedModel]) -> tuple[Overlay, int]:
        note(f"Searching on {', '.join(model.name for model in models)}.")
        task = make_task(flags.resolve(can_judge), models, race.split)
        states = Engine.tuned(task, flags.chunk, flags.precision).search(task)
        winner, *_ = choose_winners(task, states, models, race.split, race.scorer)
        return winner.overlay, count_evaluations(task, states)

    def rates(operator: Operator, trials: Trials) -> dict[str, Rate]:
        pairs = race.split.report.matching
        scores = (race.scorer.score(models, pairs, [overlay], operator) for overlay, models in trials)
        return {model: rate for each in scores for model, rate in each.rates().items()}

    together, evaluations = search(race.models)
    trials: dict[str, Trials] = {
        "reference": [(replace(load_patterns(REFERENCE)[0].overlay, opacity=together.opacity), race.models)],
        "searched": [(together, race.models)],
        "left_out": [(search([m for m in race.models if m is not one])[0], [one]) for one in race.models],
    }
    standard, determined = ({kind: rates(op, each) for kind, each in trials.items()} for op in OPERATORS)
    return Transfer(**standard, determined=determined, evaluations=evaluations)
