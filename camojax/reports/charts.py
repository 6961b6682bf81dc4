"""Charts, drawn by matplotlib: as SVG for the report, and as PDF for papers. Users' names stay text."""

import io
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from camojax.console import printable
from camojax.evaluation.full import EvaluationResults, Listing
from camojax.evaluation.summary import Histogram
from camojax.metrics.rates import Rate
from camojax.reports.restarts import Restart
from camojax.reports.tables import PAINTS, STAGES, Cell, pattern_cells, rate_cell, transfer_key
from camojax.reports.wording import percent
from camojax.types import CROP

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CURVES, MAX_GROUPS = 200, 16
ROW_HEIGHT = 0.22  # inches
# Okabe and Ito's, which colour-blind readers can tell apart.
GREY, RED = "#8a8f98", "#d55e00"
COLOURS = (GREY, "#0072b2", "#009e73", RED, "#cc79a7", "#e69f00", "#56b4e9")
_TEXT = {"font.size": 8, "text.parse_math": False, "text.usetex": False}
_STYLE: Any = _TEXT | {"svg.fonttype": "none", "pdf.fonttype": 42}  # letters, and not their outlines


class Chart(NamedTuple):
    """A chart that is yet to be drawn."""

    key: str  # a file's stem
    title: str
    x: str
    y: str
    draw: "Callable[[Axes], None]"  # each line or patch that it draws is in the legend, if it has a label
    height: float = 1.6  # of the axes, in inches

    def render(self, kind: str) -> bytes:
        """The chart as an "svg" or a "pdf" file."""
        import matplotlib  # slow to import
        from matplotlib.figure import Figure

        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a browser has fonts that matplotlib lacks
            # With the labels that a tight box adds, this is as wide as a paper's column.
            figure, file = Figure((2.7, self.height)), io.BytesIO()
            axes = figure.add_axes((0, 0, 1, 1), xlabel=self.x, ylabel=self.y)
            axes.set_title(printable(self.title), y=1, size=8)  # a fixed place saves a pass of layout
            self.draw(axes)
            if marks := [m for m in (*axes.patches, *axes.lines) if not str(m.get_label()).startswith("_")]:
                labels = [printable(str(mark.get_label())) for mark in marks]
                below = (0.45, -0.36 / self.height)
                columns = 2 if max(map(len, labels)) < 24 else 1
                axes.legend(
                    marks, labels, loc="upper center", bbox_to_anchor=below, ncols=columns, frameon=False
                )
            undated = {"Date" if kind == "svg" else "CreationDate": None}
            figure.savefig(file, format=kind, metadata=undated, bbox_inches="tight", pad_inches=0.03)
        return file.getvalue()

    def svg(self) -> str:
        """The chart as an element for a page, in which matplotlib has escaped all text."""
        return "<svg" + self.render("svg").decode().partition("<svg")[2]


def rate_chart(title: str, unit: str, rates: Mapping[str, Mapping[str, Rate]]) -> Chart:
    """A group of bars for each of the first rows, with a bar for each series. Intervals are thin lines."""
    rows = dict(itertools.islice(rates.items(), MAX_GROUPS))
    series = [*dict.fromkeys(itertools.chain(*rows.values()))]

    def draw(axes: "Axes") -> None:
        for number, (name, colour) in enumerate(zip(series, (RED, COLOURS[1], GREY), strict=False)):
            for row, rate in ((row, each[name]) for row, each in enumerate(rows.values()) if name in each):
                place, ends = row * (len(series) + 1) + number, rate["interval"] or [rate["rate"]] * 2
                (bar,) = axes.barh(place, 100 * rate["rate"], 0.9, color=colour)
                bar.set_label("_" if name in axes.get_legend_handles_labels()[1] else name)
                axes.hlines(place, 100 * ends[0], 100 * ends[1], "black", lw=0.7)
                text = percent(rate["rate"]) if rate["interval"] else f"{rate['count']} of {rate['total']}"
                axes.text(100 * ends[1] + 2, place, text, va="center", size=7)
        middles = np.arange(len(rows)) * (len(series) + 1) + (len(series) - 1) / 2
        axes.set_yticks(middles, map(printable, rows))
        axes.set(xlim=(0, 100), ylim=(len(rows) * (len(series) + 1) - 1, -1))
        axes.spines[["top", "right"]].set_visible(False)

    return Chart("rates", title, f"% of {unit}", "", draw, max(0.6, 0.11 * len(rows) * (len(series) + 1)))


def histogram_charts(
    histograms: Mapping[str, Histogram], thresholds: Mapping[str, float], labels: Mapping[str, str]
) -> list[Chart]:
    """Each model's cosines. `labels` has the words for any series whose key will not do."""

    def draw(model: str, axes: "Axes") -> None:
        series, (low, high) = histograms[model]["counts"], histograms[model]["range"]
        # Grey is kept for different people, whom one person's photos lack.
        for number, (name, counts) in enumerate(series.items(), "different people" not in series):
            shares, colour = np.divide(counts, max(sum(counts), 1)), COLOURS[number % len(COLOURS)]
            edges = np.linspace(low, high, len(counts) + 1)
            label = labels.get(name, name)
            axes.stairs(shares, edges, fill=True, fc=(colour, 0.2), ec=colour, lw=1, label=label)
        axes.axvline(thresholds[model], c="black", ls="--", lw=1, label=f"threshold {thresholds[model]:.3f}")

    return [
        Chart(f"similarities-{number}", model, "cosine similarity", "share", partial(draw, model))
        for number, model in enumerate(histograms, 1)
    ]


def heat_map(key: str, title: str, x: str, cells: Mapping[str, Mapping[str, Cell]]) -> Chart:
    """Rates by row and column, each with its figure. A dagger marks a model that the search saw."""
    columns = sorted({*itertools.chain(*cells.values())})

    def draw(axes: "Axes") -> None:
        rates = np.full((len(cells), len(columns)), np.nan)
        for row, found in enumerate(cells.values()):
            for column, cell in ((columns.index(name), cell) for name, cell in found.items()):
                rates[row, column] = rate = cell.rate["rate"] if cell.rate else np.nan
                text, ink = f"{rate:.2f}" + "†" * cell.seen, "white" if rate > 0.6 else "black"
                axes.text(column, row, text, c=ink, ha="center", va="center", size=min(8, 50 / len(columns)))
        axes.pcolormesh(range(len(columns)), range(len(cells)), rates, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(columns)), map(printable, columns), rotation=25, ha="right")
        axes.set_yticks(range(len(cells)), map(printable, cells))
        axes.invert_yaxis()

    return Chart(key, title, x, "", draw, ROW_HEIGHT * len(cells))


def evaluation_charts(results: EvaluationResults, listings: Sequence[Listing]) -> list[Chart]:
    """For a paper: rates by pattern and model, rates by opacity, and each model's cosines."""
    name, lead = next(iter(results.patterns.items()))

    def draw(axes: "Axes") -> None:
        axes.set_ylim(-0.02, 1.02)
        for number, (model, found) in enumerate(results.evaluation.items()):
            judged = results.judged.opacities if results.judged else {}
            rates = {level: row.rates[model] for level, row in judged.items()} or found.opacities[name]
            levels, colour = [*map(float, rates)], COLOURS[1 + number % (len(COLOURS) - 1)]
            ends = np.array([rate["interval"] or [rate["rate"]] * 2 for rate in rates.values()])
            axes.fill_between(levels, ends[:, 0], ends[:, 1], color=colour, alpha=0.15, lw=0)
            shares, style = [rate["rate"] for rate in rates.values()], "o-" if number < 6 else "^--"
            axes.plot(levels, shares, style, c=colour, ms=3, label=f" {model}")  # or "_name" is hidden

    title = f"{name}, {STAGES['judged' if results.judged else 'flat']}"
    by_opacity = Chart("opacities", title, "opacity", "share still recognised", draw)
    charts = [by_opacity, *histogram_charts(results.histograms, results.thresholds, PAINTS)]
    for stage in lead.rates:
        title, cells = f"Still recognised, {STAGES[stage]}", pattern_cells(results, stage)
        charts.append(heat_map(transfer_key(stage), title, "model († the search saw it)", cells))
    for number, model in enumerate(results.evaluation if len(results.patterns) > 1 else (), 1):
        opacities = results.evaluation[model].opacities
        cells = {p: {level: rate_cell(rate) for level, rate in row.items()} for p, row in opacities.items()}
        charts.append(heat_map(f"opacities-{number}", f"Recognised by {model}, laid flat", "opacity", cells))
        charts.append(_cosines_by_pattern(f"patterns-{number}", model, results, listings))
    return charts


def _cosines_by_pattern(
    key: str, model: str, results: EvaluationResults, listings: Sequence[Listing]
) -> Chart:
    paint, stage = ("judged", "judged") if results.judged else ("first", "flat")
    found = {(e.pattern, e.opacity): e.similarities for e in listings if (e.model, e.paint) == (model, paint)}
    cosines = [found[name, each.opacity] for name, each in results.patterns.items()]

    def draw(axes: "Axes") -> None:
        rows = range(len(cosines))
        low, lower, median, upper, high = np.nanpercentile(cosines, [5, 25, 50, 75, 95], axis=1)
        axes.hlines(rows, low, high, COLOURS[1], lw=1)
        axes.hlines(rows, lower, upper, COLOURS[1], lw=4)
        axes.plot(median, rows, "|", c=RED, ms=9, label="median, middle 50 % and 90 %")
        axes.axvline(results.thresholds[model], c="black", ls="--", lw=1, label="threshold")
        axes.set_yticks(rows, map(printable, results.patterns))
        axes.set_ylim(len(rows) - 0.5, -0.5)

    return Chart(key, f"{model}, {STAGES[stage]}", "cosine similarity", "", draw, ROW_HEIGHT * len(cosines))


def restart_charts(restarts: Sequence[Restart]) -> list[Chart]:
    """The longest restarts' losses and, for bands, the width and angle at which each ended."""
    shown = sorted(restarts, key=lambda restart: (not restart.winner, -len(restart.curve)))[:MAX_CURVES]

    def curves(axes: "Axes") -> None:
        for won, label, colour in (False, "other restarts", GREY), (True, "winners", RED):
            # One line with gaps draws far faster than a line for each restart.
            lines = ([*enumerate(r.curve, 1), (None, None)] for r in shown if bool(r.winner) == won)
            points = np.array([*itertools.chain(*lines)], float).reshape(-1, 2)
            axes.plot(*points.T, c=colour, lw=0.5 + won, label=label)

    def ends(axes: "Axes") -> None:
        width, angle = np.array([[r.final["width"], r.final["angle"]] for r in restarts], float).T
        groups = np.array(["winners" if r.winner else r.final["family"] for r in restarts])
        for name, colour in zip(np.unique(groups), itertools.cycle(COLOURS[1:3] + COLOURS[4:])):
            own, (colour, size) = groups == name, (RED, 12) if name == "winners" else (colour, 5)
            axes.plot(width[own] * CROP, np.degrees(angle[own]), ".", c=colour, ms=size, label=name)

    title = "Loss by step" + f", the {len(shown)} longest of {len(restarts):,}" * (len(restarts) > len(shown))
    by_step = Chart("losses", title, "step", "loss", curves)
    ended = Chart("ends", "Where they ended", "band width, in pixels of the crop", "angle, in degrees", ends)
    return [by_step, ended] if all("width" in restart.final for restart in restarts) else [by_step]
