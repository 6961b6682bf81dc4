"""From a search's restarts to its winners, chosen on people that it did not see."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from camojax.calibration.models import CalibratedModel
from camojax.errors import InputError
from camojax.faces.collection import Split
from camojax.patterns.space import take
from camojax.patterns.storage import NamedPattern
from camojax.runtime.populations import PopulationState, standings
from camojax.runtime.task import Task
from camojax.scoring.ranking import rank_patterns
from camojax.scoring.scorer import Scorer

MAX_FINALISTS = 32


def choose_winners(
    task: Task,
    states: Sequence[PopulationState],
    models: Sequence[CalibratedModel],
    split: Split,
    scorer: Scorer,
) -> list[NamedPattern]:
    """Picks each population's best on its own models, and orders those by all the models."""
    scorer = scorer.for_ranking()

    def ranked(rivals: list[NamedPattern], voters: Sequence[CalibratedModel]) -> list[NamedPattern]:
        overlays, halving = [rival.overlay for rival in rivals], task.schedule.method == "halving"
        order = rank_patterns(scorer, voters, split.choose, overlays, halving).order if rivals[1:] else [0]
        return [rivals[place] for place in order]

    best = []
    for number, population in enumerate(task.populations):
        if not (rivals := finalists(task, states, number, models, split)):
            raise InputError(
                f"No restart on {', '.join(population.names)} had a finite loss: try --precision float32."
            )
        best.append(ranked(rivals, [model for model in models if model.name in population.names])[0])
    digits = len(str(len(best)))
    return [
        replace(winner, name=f"{place:0{digits}}-{winner.name}", origin=winner.origin | {"finished": True})
        for place, winner in enumerate(ranked(best, models), 1)
    ]


def finalists(
    task: Task,
    states: Sequence[PopulationState],
    number: int,
    models: Sequence[CalibratedModel],
    split: Split,
    most: int = MAX_FINALISTS,
) -> list[NamedPattern]:
    """Returns the leading restarts of one population so far, as finished patterns, lowest loss first."""
    population, state = task.populations[number], states[number]
    rows, space = standings(task, state, int(state.done)), population.space
    losses = (state.best.loss if state.best else state.latest_losses)[rows]
    is_finite = np.isfinite(losses)
    rows = rows[is_finite][:most]
    # Every model has a say in the order of the winners, so every one counts as seen.
    seen = {model.name: model.recogniser.digest for model in models}
    seen |= {name: digest for model in models for name, digest in model.recogniser.teachers.items()}
    photos = sorted({split.faces.digests[index] for index in np.ravel(split.search.matching[:2])})

    def named(row: int) -> NamedPattern:
        pattern = space.finalise(take(state.found, row))
        origin = {
            "seed": task.seed,
            "protocol": split.protocol,
            "realism": "flat" if task.surfaces is None else "camera",
            **({"preset": "paper"} if state.best else {}),
            **({"photos": photos} if models[0].counts_photos else {}),
            "restart": number * len(state.dead) + row,
            "dead_gradients": float(state.dead[row] / state.search.step[row]),
            "finished": False,
        }
        name = f"{space.family(pattern)}-{space.mode}"
        return NamedPattern(
            name, space.around(pattern), pattern, task.opacity, population.names, seen, origin
        )

    return list(map(named, rows.tolist()))
