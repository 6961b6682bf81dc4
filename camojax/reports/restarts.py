"""restarts.jsonl: where each restart began, where it ended, and how it scored."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from camojax.files.writing import write_text
from camojax.patterns.storage import NamedPattern, pattern_to_json
from camojax.search.halving import Progress, found_patterns
from camojax.search.task import Task
from camojax.types import Json


def describe_restarts(task: Task, progress: Progress, winners: Sequence[NamedPattern]) -> list[Json]:
    """`loss` and `rate` are on the search faces: at the best step, or over the last round's later half."""
    starts, found = task.starts(), found_patterns(task, progress)
    names = {winner.origin["restart"]: winner.name for winner in winners}
    ends = np.cumsum([0] + [stage.steps for stage in task.schedule.rounds])
    records = []
    for row, steps in enumerate(progress.restarts.steps.tolist()):
        population = task.populations[row // task.schedule.rounds[0].restarts]
        rounds = int(np.searchsorted(ends, steps))
        if task.schedule.patience:
            loss, rate = progress.restarts.best_loss[row], progress.restarts.best_rate[row]
        else:
            late = slice((ends[rounds - 1] + steps) // 2, steps)
            loss, rate = progress.losses[row, late].mean(), progress.rates[row, late].mean()
        records.append(
            {
                "restart": row,
                "models": list(population.models),
                "mode": population.space.mode,
                "start": pattern_to_json(starts.take(row)),
                "final": pattern_to_json(found.take(row)),
                "rounds": rounds,
                "steps": steps,
                "loss": _number(loss),
                "rate": _number(rate),
                "curve": [_number(value) for value in progress.losses[row, :steps].tolist()],
                "winner": names.get(row),
            }
        )
    return records


def write_restarts(path: Path, records: Sequence[Json]) -> None:
    write_text(path, "".join(json.dumps(record, allow_nan=False) + "\n" for record in records))


def _number(value: float) -> float | None:
    return round(float(value), 5) if math.isfinite(value) else None
