"""How the test people fare: the results that a sweep and an evaluation share. Fields are JSON keys."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from typing import TypedDict

import numpy as np

from camojax.calibration.models import CalibratedModel, spread_over
from camojax.faces.collection import Pairs, Split
from camojax.metrics.rates import Rate, Similarities, estimate_difference, estimate_rate
from camojax.patterns.overlay import Overlay
from camojax.patterns.storage import NamedPattern, named_to_json
from camojax.scoring.flat import FlatScorer
from camojax.scoring.scorer import Operator, Rows, Scorer, Scores
from camojax.types import Indices, Json

FORMAT = 1
HISTOGRAM_BINS = 40
# For each stage of simulation, the keys in `estimates` of random paint's rate and of the first pattern's.
ESTIMATES = {
    "flat": ("random", "painted"),
    "judged": ("judged_random", "judged"),
    "determined": ("determined_random", "determined"),
}


class Histogram(TypedDict):
    range: list[float]
    counts: dict[str, list[int]]  # by series


@dataclass(frozen=True)
class Gain:
    """A pattern's rate less a control's, on one model."""

    model: str
    pattern: str
    control: str
    difference: Rate
    only_flat: bool = False  # both were laid flat, in results that are otherwise the judge's


@dataclass(frozen=True)
class PatternResults:
    """One pattern on every model."""

    pattern: Json  # as in its file
    opacity: float
    seen: list[str]  # the models that its search saw
    rates: dict[str, dict[str, Rate]]  # by stage, with the one that gives the verdict first; then by model
    by_any: dict[str, Rate]  # by stage: the share that at least one model recognises
    searched_photos: list[str]  # the scored photos of an album that its search saw
    # By stage and model, a character for each test pair: 1 if it is recognised, 0 if not, - if not scored.
    outcomes: dict[str, dict[str, str]] = field(default_factory=dict)
    verdict: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class JudgedRates:
    """How one overlay did under the judge."""

    rates: dict[str, Rate]  # by model
    lost: int  # pairs on which the detector was asked, and lost the face
    turned: int  # pairs whose face is too far turned to paint. They count as recognised
    pairs: int

    @staticmethod
    def of(scores: Scores, row: int = 0) -> "JudgedRates":
        """Counts one row of a judge's scores."""
        lost, turned = int(scores.lost[row].sum()), int(scores.turned.sum())
        return JudgedRates(scores.rates(row), lost, turned, len(scores.people))


@dataclass(frozen=True)
class JudgedResults:
    """One operator's rates under the judge, with the faces that it lost."""

    random: JudgedRates
    patterns: dict[str, JudgedRates]
    opacities: dict[str, JudgedRates] = field(default_factory=dict)  # of the first pattern, in an evaluation


@dataclass(frozen=True, kw_only=True)
class Sentences:
    """What a reader is told about some results. `reports.wording` fills them in."""

    verdict: list[str] = field(default_factory=list)
    caveat: str = ""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Headline(Sentences):
    """The first pattern's outcome, which the terminal shows."""

    estimates: dict[str, dict[str, Rate]]  # by model; then "clean", and the keys in `ESTIMATES`
    unit: str = "pairs"  # what rates count: "photos" in one person's album
    by_any: Rate | None = None  # of an album's photos, those that at least one model recognises

    @staticmethod
    def from_json(results: Json) -> "Headline":
        """Reads a results.json of any release. Those of 0.2.0 have judged rates under `judged` alone."""
        estimates = {model: dict(row) for model, row in results["estimates"].items()}
        if judged := results.get("judged"):
            lead = next(iter(judged["patterns"].values()))
            for model, row in estimates.items():
                row.update(judged=lead["rates"][model], judged_random=judged["random"]["rates"][model])
        sentences = {key: results[key] for key in ("verdict", "caveat", "warnings", "notes")}
        by_any = results["personal"]["estimate"]["by_any"] if "personal" in results else results.get("by_any")
        return Headline(**sentences, estimates=estimates, unit=results.get("unit", "pairs"), by_any=by_any)


@dataclass(frozen=True, kw_only=True)
class Summary(Headline):
    """Every pattern's rates, and what was run."""

    rates: dict[str, dict[str, float]]  # `estimates` as plain numbers
    thresholds: dict[str, float]
    judged: JudgedResults | None  # with the standard operator
    determined: JudgedResults | None
    patterns: dict[str, PatternResults]
    pair_people: list[int]  # the number of the person in each test pair
    gains: list[Gain]
    not_numbers: dict[str, int]  # by model: how many scores were not finite
    histograms: dict[str, Histogram]  # of the standard operator's cosines
    format: int
    models: dict[str, Json]
    versions: dict[str, str]
    faces: Json
    protocol: str
    opacity: float
    seed: int


@dataclass(frozen=True, kw_only=True)
class SweepResults(Summary):
    """A summary of a search's winners, and its cost."""

    gradient_evaluations: int
    seconds: float
    seconds_by_stage: dict[str, float]
    settings: Json
    devices: Json


def random_paint(like: NamedPattern, pairs: Pairs, seed: int) -> list[Overlay]:
    """Draws another random pattern for each pair, so that one pass gives the mean over patterns."""
    # Not the plain seed, whose first draws a search may have started from.
    drawn = like.space.controls("random", np.random.default_rng([seed, 1001]), len(pairs.first))
    return [replace(like.overlay, params=params) for params in drawn]


def summarise(
    models: Sequence[CalibratedModel],
    split: Split,
    patterns: Sequence[NamedPattern],
    seed: int,
    scorer: Scorer,
    held_out: Rows = (),
    sample: int | None = None,
    flat: tuple[Scores, Scores] | None = None,
) -> Summary:
    """Scores patterns on the test people. The results have no sentences yet.

    Args:
        scorer: Gives the verdict and the histograms. Flat rates are measured whichever it is.
        held_out: Rows to score in place of each pattern, where that was searched on the test photos.
        sample: The most pairs for controls, and for flat paint beside the judge. The determined operator
            gets enough pairs for the standard one to miss this many. By default, everything gets all.
            The paper reports flat paint, so its patterns get the judge on only this many pairs, and only the
            first of them gets the determined operator.
        flat: The flat scores of `random_paint` and of the patterns on all the pairs, if they are at hand.
    """
    pairs, rows = split.report.matching, held_out or [named.overlay for named in patterns]
    shuffled = np.random.default_rng(0).permutation(len(pairs.first))
    few = np.sort(shuffled[:sample])
    random = [random_paint(patterns[0], pairs.take(few), seed)]

    def score(by: Scorer, most: int | None, operator: Operator = "standard") -> tuple[Scores, Scores]:
        scored = rows[:1] if as_paper and operator == "determined" else rows
        painted = by.score(models, pairs.take(np.sort(shuffled[:most])), scored, operator)
        return by.score(models, pairs.take(few), random, operator), painted

    as_paper = sample is not None and patterns[0].paper_mask
    flat_pairs = sample if scorer.is_judge and not patterns[0].searched_flat else None
    stages = {"flat": flat or score(FlatScorer(split.faces), flat_pairs)}
    control, standard = score(scorer, sample if as_paper else None) if scorer.is_judge else stages["flat"]
    if scorer.is_judge:
        missed = 1 if as_paper else max(1 - standard.matched[:, 0].mean(), 1e-6)
        most = sample and round(sample / missed)
        stages = {"determined": score(scorer, most, "determined"), "judged": (control, standard), **stages}

    def places(scores: Scores) -> Indices:
        """Where the pairs of these scores lie among all the test pairs."""
        return np.sort(shuffled[: len(scores.people)])

    def outcomes(scores: Scores, row: int) -> dict[str, str]:
        marks = np.full((len(models), len(pairs.first)), "-")
        matched = scores.matched[:, row]
        digits = np.where(matched, "1", "0")
        marks[:, places(scores)] = digits
        return dict(zip(scores.models, map("".join, marks), strict=True))

    def judged(stage: str) -> JudgedResults | None:
        if stage not in stages:
            return None
        random, painted = stages[stage]
        each = {patterns[row].name: JudgedRates.of(painted, row) for row in range(len(painted.lost))}
        return JudgedResults(JudgedRates.of(random), each)

    def describe(row: int, named: NamedPattern) -> PatternResults:
        painted = {stage: scores for stage, (_, scores) in stages.items() if row < len(scores.lost)}
        searched = () if held_out else named.photos
        return PatternResults(
            named_to_json(named),
            named.opacity,
            [model.name for model in models if named.has_seen(model.name, model.recogniser.digest)],
            {stage: scores.rates(row) for stage, scores in painted.items()},
            {stage: estimate_rate(s.matched[:, row].max(axis=0), s.people) for stage, s in painted.items()},
            [split.faces.names[i] for i in pairs.first if split.faces.digests[i] in searched],
            {stage: outcomes(scores, row) for stage, scores in painted.items()},
        )

    described = {named.name: describe(row, named) for row, named in enumerate(patterns)}
    by_kind = {
        k: s for stage in reversed(stages) for k, s in zip(ESTIMATES[stage], stages[stage], strict=True)
    }
    strangers = spread_over(split.report.take(~split.report.same), sample)
    estimates, histograms, gains, not_numbers = {}, {}, [], {}
    for n, model in enumerate(models):
        clean = model.clean_similarities(pairs)
        estimates[model.name] = {"clean": model.rate(clean, pairs)}
        estimates[model.name] |= {kind: scores.rates()[model.name] for kind, scores in by_kind.items()}
        series = {"different people": model.clean_similarities(strangers), "clean": clean}
        series |= {"random": control.similarities[n, 0], "painted": standard.similarities[n, 0]}
        histograms[model.name] = histogram(series, model.threshold)
        matched = standard.matched[n, 0, np.isin(places(standard), few)]
        gain = estimate_difference(matched, control.matched[n, 0], control.people)
        gains.append(Gain(model.name, patterns[0].name, "random", gain))
        not_numbers[model.name] = sum(int(np.isnan(s.similarities[n]).sum()) for s in (standard, control))
    is_album = models[0].counts_photos
    return Summary(
        estimates=estimates,
        unit="photos" if is_album else "pairs",
        by_any=described[patterns[0].name].by_any[next(iter(stages))] if is_album else None,
        rates={model: {kind: rate["rate"] for kind, rate in row.items()} for model, row in estimates.items()},
        judged=judged("judged"),
        determined=judged("determined"),
        patterns=described,
        pair_people=split.faces.people[pairs.first].tolist(),
        gains=gains,
        not_numbers=not_numbers,
        histograms=histograms,
        faces=split.description,
        protocol=split.protocol,
        opacity=patterns[0].opacity,
        seed=seed,
        **describe_models(models),
    )


def describe_versions(*optional: str) -> dict[str, str]:
    """Returns the versions of Python, of the packages that shape results, and of any `optional` ones."""
    versions = {"python": platform.python_version()}
    for package in ("camojax", "jax", "jaxlib", "numpy", "onnx", "optax", *optional):
        absent = "not installed" if package in optional else "from source"
        versions[package] = next((d.version for d in metadata.distributions(name=package)), absent)
    return versions


def describe_models(models: Sequence[CalibratedModel]) -> Json:
    """Returns what every results.json says of the models and the software."""
    return {
        "thresholds": {model.name: model.threshold for model in models},
        "format": FORMAT,
        "models": {model.name: model.describe() for model in models},
        "versions": describe_versions(),
    }


def histogram(series: Mapping[str, Similarities], threshold: float) -> Histogram:
    """Counts each series of cosines in the same bins, whose range includes the threshold."""
    finite = {name: values[np.isfinite(values)] for name, values in series.items() if len(values)}
    reach = np.concatenate([[threshold - 0.01, threshold + 0.01], *finite.values()])
    edges = np.histogram_bin_edges(reach, HISTOGRAM_BINS)
    counts = {name: np.histogram(values, edges)[0].tolist() for name, values in finite.items()}
    return Histogram(range=[float(edges[0]), float(edges[-1])], counts=counts)
