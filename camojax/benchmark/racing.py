"""Time to quality: the paper's method, then each of our changes to it in turn."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from camojax.benchmark.course import Course, Moment, in_turn
from camojax.benchmark.timing import spread
from camojax.console import progress
from camojax.search.schedule import SCHEDULES
from camojax.search.task import Task
from camojax.types import Json

FEW_RESTARTS = 8
MOST_ATTEMPTS = 8  # of the search with few restarts, which makes the evaluations of one with many


def race(
    course: Course, seeds: int, learning_rate: float, flags: Json, work: Json, run_baseline: bool
) -> Json:
    """`work` is what equal work measured on the same model. `flags` are for our search alone."""

    def from_even_starts(seed: int) -> Task:
        task, paper = course.task(seed=seed, slants="any"), SCHEDULES["paper"]
        even = replace(task.schedule, narrow_starts=False, widest_start=paper.widest_start, pace=paper.pace)
        return replace(task, schedule=even)

    def few(seed: int) -> Iterator[Task]:
        first = seed * MOST_ATTEMPTS
        return (
            course.task(**flags | {"restarts": FEW_RESTARTS, "seed": first + n}) for n in range(MOST_ATTEMPTS)
        )

    entrants = {
        "faster_steps": lambda seed: course.paper_tasks(seed, learning_rate),
        "halving": lambda seed: [from_even_starts(seed)],
        "narrow_starts": lambda seed: [course.task(**flags, seed=seed)],
        "few_restarts": few,
    }
    stages = {
        name: _stage(
            course, name, [map(course.moments, tasks(seed)) for seed in range(seeds)], work["compile"]
        )
        for name, tasks in entrants.items()
    }
    result = {"model": course.model.name, "goal": course.goal, "seeds": seeds, "learning_rate": learning_rate}
    if "plain" not in work:
        return result | {"stages": stages, "ratio": None}
    if run_baseline:
        searches = [_in_torch(course.paper_tasks(seed, learning_rate)) for seed in range(seeds)]
        baseline = _stage(course, "baseline", searches, {"cold": 0, "warm": 0})
    else:
        counted = stages["faster_steps"]
        times = spread(
            [(count or math.inf) / work["plain"]["median"] for count in counted["evaluations"]["each"]]
        )
        baseline = counted | {"searching": times, "cold": times, "warm": times}
    stages = {"baseline": baseline | {"estimated": not run_baseline}} | stages
    for stage in stages.values():
        pairs = {cache: (baseline[cache]["median"], stage[cache]["median"]) for cache in ("cold", "warm")}
        stage["ratios"] = {cache: a / b if a and b else None for cache, (a, b) in pairs.items()}
    ours = stages["narrow_starts"]["ratios"]
    return result | {"stages": stages, "ratio": ours["cold"], "warm_ratio": ours["warm"]}


def _stage(course: Course, name: str, seeds: list[Iterator[Iterable[Moment]]], start: Json) -> Json:
    arrivals = []
    with progress(f"Time to quality, {name.replace('_', ' ')}", len(seeds)) as advance:
        for searches in seeds:
            arrivals.append(course.first_at_goal(in_turn(searches)))
            advance(1)
    times = [moment.seconds if moment else math.inf for moment in arrivals]
    return {
        "never": arrivals.count(None),
        "evaluations": spread([moment.evaluations if moment else math.inf for moment in arrivals]),
        "searching": spread(times),
        **{cache: spread([start[cache] + time for time in times]) for cache in ("cold", "warm")},
    }


def _in_torch(tasks: Iterable[Task]) -> Iterator[Iterable[Moment]]:
    from camojax.benchmark.baseline.forms import Form
    from camojax.benchmark.baseline.search import Baseline

    return (Baseline(task, Form()).moments() for task in tasks)
