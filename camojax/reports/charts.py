"""Charts, drawn by matplotlib: as SVG for the report, and as PDF for papers. Users' names stay text."""

import io
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from camojax.console import printable
from camojax.evaluation.full import EvaluationResults
from camojax.evaluation.summary import Histogram
from camojax.reports.restarts import Restart
from camojax.reports.tables import PAINTS, STAGES
from camojax.types import CROP

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CURVES = 200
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
    draw: "Callable[[Axes], None]"  # each line or patch that it draws is in the legend

    def render(self, kind: str) -> bytes:
        """The chart as an "svg" or a "pdf" file."""
        import matplotlib  # slow to import
        from matplotlib.figure import Figure

        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a browser has fonts that matplotlib lacks
            figure, file = Figure((4.2, 2.8)), io.BytesIO()
            axes = figure.add_axes((0.14, 0.15, 0.83, 0.76), xlabel=self.x, ylabel=self.y)
            axes.set_title(printable(self.title), y=1)  # a fixed place saves a pass of layout
            self.draw(axes)
            marks = [*axes.patches, *axes.lines]
            # The space keeps a name that starts with an underscore from being left out.
            axes.legend(marks, [f" {printable(str(mark.get_label()))}" for mark in marks], frameon=False)
            figure.savefig(file, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
        return file.getvalue()

    def svg(self) -> str:
        """The chart as an element for a page, in which matplotlib has escaped all text."""
        return "<svg" + self.render("svg").decode().partition("<svg")[2]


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


def evaluation_charts(results: EvaluationResults) -> list[Chart]:
    """For a paper: the first pattern's rate against its opacity, and each model's cosines."""
    name = next(iter(results.patterns))

    def draw(axes: "Axes") -> None:
        axes.set_ylim(-0.02, 1.02)
        for number, (model, found) in enumerate(results.evaluation.items()):
            judged = results.judged.opacities if results.judged else {}
            rates = {level: row.rates[model] for level, row in judged.items()} or found.opacities[name]
            levels, colour = [*map(float, rates)], COLOURS[1 + number % (len(COLOURS) - 1)]
            ends = np.array([rate["interval"] or [rate["rate"]] * 2 for rate in rates.values()])
            axes.fill_between(levels, *ends.T, color=colour, alpha=0.15, lw=0)
            shares, style = [rate["rate"] for rate in rates.values()], "o-" if number < 6 else "^--"
            axes.plot(levels, shares, style, c=colour, ms=3, label=model)

    title = f"{name}, {STAGES['judged' if results.judged else 'flat']}"
    by_opacity = Chart("opacities", title, "opacity", "share still recognised", draw)
    return [by_opacity, *histogram_charts(results.histograms, results.thresholds, PAINTS)]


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
