"""The methods that race: the paper's and each of our changes to it, or gradients and CMA-ES in one space."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec

from camojax.benchmark.engine import Engine, Snapshot
from camojax.benchmark.equal_work import plain_rate
from camojax.benchmark.time_to_quality import Runs, Searches, Stage, Starts, TimeToQuality
from camojax.benchmark.timing import Spread, rate, spread
from camojax.benchmark.without_gradients import by_cma_es
from camojax.console import note
from camojax.patterns.bands import Bands
from camojax.patterns.families import PAPER_FAMILIES
from camojax.runtime.schedule import SCHEDULES
from camojax.runtime.task import Task
from camojax.sweep.config import SweepFlags
from camojax.sweep.spaces import OWN_FLAGS
from camojax.types import Json

FLAT_LEARNING_RATE, JUDGED_LEARNING_RATE = 0.3, 0.1  # of the paper's method, tuned for each race
CLOSE = 0.03  # a judged rate this near to the paper's level counts as reaching it
FEW_RESTARTS = 8
MOST_ATTEMPTS = 8  # of the search with few restarts, which makes the evaluations of one with many
NOT_FOR_STROKES = {*itertools.chain(*OWN_FLAGS.values())} - {*OWN_FLAGS["strokes"]}
# Each adds one change to the one before. "painter" is the default search.
JUDGED_CHANGES: dict[str, Json] = {
    "halving": {"realism": "flat"},
    "painter": {"realism": "camera"},
    "space": {"realism": "camera", "families": "regions", "slants": None, "strokes": None, "base": None},
    "strokes": {"realism": "camera", "families": "strokes"} | dict.fromkeys(NOT_FOR_STROKES),
}


@dataclass(frozen=True)
class RaceResults:
    """The paper's method beside ours. The ratios are those of our default search, and need PyTorch."""

    models: list[str]  # their names
    level: float  # `--goal` on flat paint. Under the judge, the median of the paper's best rates
    goal: float  # the rate that counts as reaching that level
    learning_rate: float  # of the paper's method
    restarts: list[int]  # that the paper's method took for each seed
    stages: dict[str, Stage]
    ratio: float | None  # the same as `cold_ratio`
    cold_ratio: float | None
    warm_ratio: float | None


@dataclass(frozen=True)
class FamilyResults:
    """The searches in one space, under the judge."""

    opacity: float
    evaluations_per_second: Spread  # in the round that spends the most
    goal: float
    stages: dict[str, Stage]  # "gradients", and "cma_es" if evosax is installed


def race_on_flat_paint(race: TimeToQuality) -> RaceResults:
    """Times each method until flat paint leaves `--goal`."""
    search = race.flags.search

    def from_uniform_starts(seed: int) -> list[Task]:
        task = race.task(SweepFlags(opacity=search.resolve().opacity, slants="any"), seed)
        return [replace(task, populations=[replace(task.populations[0], space=Bands(uniform_init=True))])]

    def with_few_restarts(seed: int) -> Iterator[Task]:
        seeds = range(seed * MOST_ATTEMPTS, (seed + 1) * MOST_ATTEMPTS)
        return map(partial(race.task, replace(search, restarts=FEW_RESTARTS)), seeds)

    note("Racing on flat paint.")
    ours = {
        "halving": race.run(from_uniform_starts),
        "narrow_starts": race.run(lambda seed: [race.task(search, seed)]),
        "few_restarts": race.run(with_few_restarts),
    }
    return _beside_the_paper(race, ours, "narrow_starts", FLAT_LEARNING_RATE)


def race_under_the_judge(race: TimeToQuality, tuned_rates: Sequence[float] = ()) -> RaceResults:
    """Follows each method to its end. The goal is the level that the paper's method gets to.

    With tuned PyTorch's evaluations a second on each model, the last search is also given at that speed. That
    flatters PyTorch, which pays nothing for compiling, the camera painter or the optimiser.
    """
    ours, opacity = {}, race.flags.search.resolve().opacity
    for name, changes in JUDGED_CHANGES.items():
        note(f"Judging our search: {name}.")
        engine, ours[name] = _by_gradients(race, replace(race.flags.search, opacity=opacity, **changes))
    ours |= _by_cma_es(race, engine, ours[name].start)
    if tuned_rates:
        speed, last = statistics.harmonic_mean(tuned_rates), ours[name]
        curves = [[p._replace(seconds=p.evaluations / speed) for p in curve] for curve in last.curves]
        ours["tuned_pytorch"] = Runs(curves, dict.fromkeys(last.start, 0.0), True, last.determined)
    return _beside_the_paper(race, ours, "painter", JUDGED_LEARNING_RATE)


def race_in_family(race: TimeToQuality, search: SweepFlags) -> FamilyResults:
    """Follows gradients and CMA-ES in one space. No PyTorch side takes part."""
    engine, runs = _by_gradients(race, replace(search, realism=search.realism or "camera"))
    main = max(engine.task.schedule.rounds, key=lambda each: each.restarts * each.steps * each.faces)
    job = engine.steady(race.flags.seconds, main.restarts, main.faces)
    speed = spread([rate(job) for _ in race.seeds])
    methods = {"gradients": runs} | _by_cma_es(race, engine, runs.start)
    stages = {name: each.summarise(race.flags.goal) for name, each in methods.items()}
    return FamilyResults(engine.task.opacity, speed, race.flags.goal, stages)


def _by_gradients(race: TimeToQuality, search: SweepFlags) -> tuple[Engine, Runs]:
    engine, start = race.start(partial(race.task, search))
    return engine, race.follow(lambda seed: [engine.snapshots(race.task(search, seed))], start)


def _by_cma_es(race: TimeToQuality, engine: Engine, start: Starts) -> dict[str, Runs]:
    def searches(seed: int) -> Searches:
        return [by_cma_es(engine, replace(engine.task, seed=seed))]

    return {"cma_es": race.follow(searches, start, estimated=True)} if find_spec("evosax") else {}


def _beside_the_paper(
    race: TimeToQuality, ours: dict[str, Runs], default: str, learning_rate: float
) -> RaceResults:
    """Runs the paper's method, and compares each method's time to the goal with its time in PyTorch."""
    learning_rate = race.flags.baseline_learning_rate or learning_rate
    paper, restarts = _run_paper(race, learning_rate)
    level = goal = race.flags.goal
    if race.scorer.is_judge:
        level = statistics.median(curve[-1].rate for curve in next(iter(paper.values())).curves)
        goal = level + CLOSE
    stages = {name: runs.summarise(goal) for name, runs in (paper | ours).items()}
    if theirs := "baseline" in stages and stages["baseline"].warm.median:
        for name, stage in stages.items():
            cold, warm = (times.median and theirs / times.median for times in (stage.cold, stage.warm))
            stages[name] = replace(stage, cold_ratio=cold, warm_ratio=warm)
    cold, warm, names = stages[default].cold_ratio, stages[default].warm_ratio, [m.name for m in race.models]
    return RaceResults(names, level, goal, learning_rate, restarts, stages, cold, cold, warm)


def _run_paper(race: TimeToQuality, learning_rate: float) -> tuple[dict[str, Runs], list[int]]:
    """Follows the paper's method on our engine and in PyTorch. Also counts each seed's restarts."""
    opacity = race.flags.search.resolve().opacity
    search = SweepFlags(
        preset="paper", mode="unconstrained", restarts=1, learning_rate=learning_rate, opacity=opacity
    )
    alone = [replace(race, models=[model]) for model in race.models]
    speeds = {each.models[0].name: plain_rate(each.task(search)) for each in alone}
    turn = sorted(alone, key=lambda each: -speeds[each.models[0].name])
    engine, start = race.start(partial(race.task, search))
    in_torch: dict[int, list[Iterable[Snapshot]]] = defaultdict(list)  # each seed's restarts, estimated

    def tasks(seed: int) -> Iterator[Task]:
        """Takes each family and model in turn, the fastest model first."""
        restarts = [*itertools.product(PAPER_FAMILIES[::-1], turn)] * SCHEDULES["paper"].rounds[0].restarts
        for number, (family, each) in enumerate(restarts, seed * len(restarts)):
            note(f"The paper's method, seed {seed}: {family} on {each.models[0].name}.")
            yield each.task(replace(search, families=family), number)

    def on_our_engine(seed: int) -> Searches:
        for task in tasks(seed):
            snapshots, again = itertools.tee(engine.snapshots(task))
            in_torch[seed].append(_at_speed(again, speeds[task.populations[0].names[0]]))
            yield snapshots

    runs, no_start = {"faster_steps": race.follow(on_our_engine, start)}, dict.fromkeys(start, 0.0)
    if all(speeds.values()):
        from camojax.benchmark.baseline.search import run_restart

        for_real = (
            engine.devices.platform != "cpu" if race.flags.run_baseline is None else race.flags.run_baseline
        )
        searches = (lambda seed: map(run_restart, tasks(seed))) if for_real else in_torch.__getitem__
        runs = {"baseline": race.follow(searches, no_start, estimated=not for_real)} | runs
    return runs, [len(in_torch[seed]) for seed in race.seeds]


def _at_speed(snapshots: Iterable[Snapshot], speed: float) -> Iterator[Snapshot]:
    return (snapshot._replace(seconds=snapshot.evaluations / speed) for snapshot in snapshots)
