"""Turns a sweep's configuration and its `Problem` into the task that the devices run."""

from collections.abc import Sequence
from dataclasses import replace

from camojax.calibration.models import CalibratedModel
from camojax.faces.collection import Split
from camojax.runtime.task import Population, Task
from camojax.sweep.config import SweepConfig
from camojax.sweep.problem import Problem


def make_task(
    config: SweepConfig, models: Sequence[CalibratedModel], split: Split, headroom_of_all: bool = True
) -> Task:
    """Prepares only as many of the search people's faces as the schedule will use."""
    problem = Problem.of(
        models,
        split,
        config.opacity,
        config.seed,
        camera=config.realism == "camera",
        most_faces=config.schedule.samples_before[-1],
        darkest=config.darkest,
        paper_masks=config.preset == "paper",
    )
    anchored = problem.models
    if not headroom_of_all:
        anchored = tuple(replace(model, clean=model.clean[: len(model.anchors)]) for model in anchored)
    teams = [(model,) for model in anchored] if config.objective == "each" else [anchored]
    return Task(
        problem.faces.crops,
        problem.faces.masks,
        [Population(team, space) for team in teams for space in config.spaces],
        config.schedule.within(len(problem.faces.crops)),
        config.opacity,
        config.seed,
        problem.faces.surfaces,
        config.loss,
        config.focus,
        config.optimiser,
    )
