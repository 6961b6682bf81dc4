"""Writes a benchmark's folder: its figures as data, as tables and as plots."""

import itertools
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from camojax.benchmark.parts import BenchmarkResults
from camojax.benchmark.time_to_quality import Stage
from camojax.files.writing import as_json, replacing, write_json, write_text
from camojax.reports import benchmark_tables as tables
from camojax.reports.charts import COLOURS
from camojax.reports.exports import markdown_table


def write_benchmark(folder: Path, results: BenchmarkResults) -> None:
    """Writes the files of the parts that have been measured."""
    write_json(folder / "benchmark.json", as_json(results))
    parts = [*tables.benchmark_verdict(results), "", *map(markdown_table, tables.benchmark_tables(results))]
    write_text(folder / "benchmark.md", "\n".join(["# Benchmark\n", *parts]))
    figures = {"benchmark": _repeats(results)} if results.equal_work or results.time_to_quality else {}
    if race := results.time_to_judged_quality:
        figures["judged-quality"] = _curves(tables.in_words(race.stages, tables.JUDGED_STAGES), race.goal)
    if results.families:
        figures["families"] = _curves(tables.family_stages(results.families))
    for name, figure in figures.items():
        with replacing(folder / f"{name}.png") as temporary:
            figure.savefig(temporary, dpi=100)


def _repeats(results: BenchmarkResults) -> Figure:
    """Draws a dot for each repeat of equal work, and for each seed of the race on flat paint."""
    works, race = results.equal_work, results.time_to_quality
    figure = Figure(figsize=(7 * (count := bool(works) + bool(race)), 4.5), layout="constrained")
    (panels,) = figure.subplots(1, count, squeeze=False)
    if works:
        _dots(panels[0], works, tables.SIDES, "Gradient evaluations a second, for each repeat")
    if race:
        caches = {cache: f"{cache} compile cache" for cache in ("cold", "warm")}
        quantity = f"Seconds to a rate of {race.goal:g}, for each seed that got there"
        _dots(panels[-1], tables.in_words(race.stages, tables.FLAT_STAGES), caches, quantity)
    return figure


def _dots(axes: Axes, rows: Mapping[str, object], labels: dict[str, str], quantity: str) -> None:
    """Draws the spreads that each row has as its fields. `labels` gives each field's name in words."""
    for number, (field, label) in enumerate(labels.items()):
        repeats = (getattr(getattr(row, field), "each", []) for row in rows.values())
        shift = (number + 0.5) / len(labels) / 2 - 0.25
        if points := [
            (value, row + shift) for row, values in enumerate(repeats) for value in values if value
        ]:
            axes.plot(*np.transpose(points), "o", c=COLOURS[3 - number], label=label, alpha=0.7, markersize=5)
    axes.set_yticks(range(len(rows)), list(rows), parse_math=False)
    axes.set(xlabel=quantity, ylim=(len(rows) - 0.5, -0.5))
    axes.grid(axis="x", alpha=0.3)
    if axes.lines:
        axes.set_xscale("log")
        axes.legend()


def _curves(stages: dict[str, Stage], goal: float | None = None) -> Figure:
    """Draws each seed's judged rate against its seconds, and against its evaluations."""
    figure = Figure(figsize=(11, 5), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for column, quantity in enumerate(("Seconds, from a warm start", "Gradient evaluations")):
        for colour, (name, stage) in zip(itertools.cycle(COLOURS), stages.items()):
            for seed, curve in enumerate(map(np.array, stage.curves)):
                style, label = ".:" if stage.estimated else ".-", None if seed or column else name
                panels[column].plot(curve[:, column], curve[:, 2], style, c=colour, lw=1, label=label)
        if goal is not None:
            panels[column].axhline(goal, c="black", ls="--", lw=1, label=None if column else "The goal")
        panels[column].set(xscale="log", xlabel=quantity)
        panels[column].grid(alpha=0.3)
    panels[0].set_ylabel("Share still recognised, under the judge")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
