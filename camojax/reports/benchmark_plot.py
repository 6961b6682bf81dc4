"""A benchmark's rates and times as a picture."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from camojax.benchmark.equal_work import EqualWork
from camojax.benchmark.judged_quality import CLOSE, JudgedQuality
from camojax.benchmark.time_to_quality import TimeToQuality
from camojax.files.writing import replacing
from camojax.reports.benchmark_tables import SIDES, entrant_name, stage_name
from camojax.reports.charts import COLOURS


def write_benchmark_plot(path: Path, works: dict[str, EqualWork], race: TimeToQuality | None) -> None:
    """Draws a dot for each repeat of equal work and, if there was a race, for each of its seeds."""
    figure = Figure(figsize=(7 * (1 + bool(race)), 4.5), layout="constrained")
    (panels,) = figure.subplots(1, 1 + bool(race), squeeze=False)
    for colour, (side, label) in zip(COLOURS[3::-1], SIDES.items(), strict=True):
        rates = [getattr(getattr(work, side), "each", []) for work in works.values()]
        _dots(panels[0], rates, list(SIDES).index(side) / 6 - 0.25, label, colour)
    _label(panels[0], list(works), "Gradient evaluations a second, for each repeat")
    if race:
        for cache, shift, colour in (("cold", -0.1, COLOURS[1]), ("warm", 0.1, COLOURS[3])):
            times = [getattr(stage, cache).each for stage in race.stages.values()]
            _dots(panels[1], times, shift, f"{cache} compile cache", colour)
        names = [stage_name(*stage) for stage in race.stages.items()]
        _label(panels[1], names, f"Seconds to a rate of {race.goal:g}, for each seed that got there")
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=110)


def write_race_plot(path: Path, race: JudgedQuality) -> None:
    """Draws each seed's judged rate against its seconds, and against its evaluations."""
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for column, (axes, quantity) in enumerate(
        zip(panels, ("Seconds, from a warm start", "Gradient evaluations"), strict=True)
    ):
        for colour, (name, entrant) in zip(COLOURS, race.stages.items(), strict=False):
            for seed, curve in enumerate(map(np.array, entrant.curves)):
                label = None if seed else entrant_name(name, entrant)
                axes.plot(curve[:, column], curve[:, 2], ".-", c=colour, lw=1, label=label)
        axes.axhline(race.level + CLOSE, c="black", ls="--", lw=1, label=f"The paper's level + {CLOSE}")
        axes.set(xscale="log", xlabel=quantity)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("Share still recognised, under the judge")
    panels[0].legend(fontsize=8, loc="lower right")
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=90)


def _dots(axes: Axes, rows: list[list[float | None]], shift: float, label: str, colour: str) -> None:
    if points := [(value, row + shift) for row, values in enumerate(rows) for value in values if value]:
        axes.plot(*np.transpose(points), "o", color=colour, label=label, alpha=0.7, markersize=5)


def _label(axes: Axes, rows: list[str], quantity: str) -> None:
    axes.set_yticks(range(len(rows)), rows, parse_math=False)
    axes.set(xlabel=quantity, ylim=(len(rows) - 0.5, -0.5))
    axes.grid(axis="x", alpha=0.3)
    if axes.lines:
        axes.set_xscale("log")
        axes.legend()
