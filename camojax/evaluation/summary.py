"""How the test people fare: the results that a sweep and an evaluation share. Fields are JSON keys."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from importlib import metadata
from typing import TypedDict

import numpy as np
from jaxtyping import Float

from camojax.calibration.models import CalibratedModel, spread_over
from camojax.evaluation import wording
from camojax.faces.collection import Pairs, Split
from camojax.metrics.rates import Rate, Similarities
from camojax.patterns.overlay import Overlay
from camojax.patterns.storage import NamedPattern, named_to_json
from camojax.scoring.flat import FlatScorer
from camojax.scoring.judge import judge_notes
from camojax.scoring.scorer import Rows, Scorer, Scores
from camojax.types import Json

FORMAT = 1
HISTOGRAM_BINS = 40


class Histogram(TypedDict):
    range: list[float]
    counts: dict[str, list[int]]  # by series


@dataclass(frozen=True)
class PatternResults:
    """One pattern on every model."""

    pattern: Json  # as in its file
    opacity: float
    seen: list[str]  # the models that its search saw
    rates: dict[str, dict[str, Rate]]  # "judged" first, if it was, and "flat"; then by model
    verdict: list[str]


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
    """Rates under the judge, with the faces that it lost."""

    random: JudgedRates
    patterns: dict[str, JudgedRates]
    opacities: dict[str, JudgedRates] = field(default_factory=dict)  # of the first pattern, in an evaluation


@dataclass(frozen=True, kw_only=True)
class Headline:
    """The first pattern's outcome, which the terminal shows."""

    verdict: list[str]
    caveat: str
    warnings: list[str]
    notes: list[str]
    estimates: dict[str, dict[str, Rate]]  # by model: clean, random, painted, judged_random and judged
    unit: str = "pairs"  # what rates count: "photos" in one person's album

    @staticmethod
    def from_json(results: Json) -> "Headline":
        """Reads a results.json of any release. Those of 0.2.0 have judged rates under `judged` alone."""
        estimates = {model: dict(row) for model, row in results["estimates"].items()}
        if judged := results.get("judged"):
            lead = next(iter(judged["patterns"].values()))
            for model, row in estimates.items():
                row.update(judged=lead["rates"][model], judged_random=judged["random"]["rates"][model])
        sentences = {key: results[key] for key in ("verdict", "caveat", "warnings", "notes")}
        return Headline(**sentences, estimates=estimates, unit=results.get("unit", "pairs"))


@dataclass(frozen=True, kw_only=True)
class Summary(Headline):
    """Every pattern's rates, and what was run."""

    rates: dict[str, dict[str, float]]  # `estimates` as plain numbers
    thresholds: dict[str, float]
    judged: JudgedResults | None
    patterns: dict[str, PatternResults]
    histograms: dict[str, Histogram]  # of the judge's cosines, where there is one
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
    """Another random pattern for each pair, which gives the mean over patterns for one pass."""
    # Not the plain seed, whose first draws a search may have started from.
    drawn = like.space.controls("random", np.random.default_rng([seed, 1001]), len(pairs.first))
    return [replace(like.overlay, params=params) for params in drawn]


def summarise(
    models: Sequence[CalibratedModel],
    split: Split,
    patterns: Sequence[NamedPattern],
    seed: int,
    scorer: Scorer,
    flat: Float[np.ndarray, "models rows pairs"] | None = None,
    random: Sequence[Overlay] = (),
    gains: Sequence[wording.Gain] = (),
    held_out: Rows = (),
    control_pairs: int | None = None,
) -> Summary:
    """Scores patterns on the test people. A judge's scores decide the verdict, warnings and histograms.

    Args:
        flat: The flat scores of `random` and then of each pattern, if the caller has them already.
        random: What `random_paint` gave for all the pairs, with `flat`.
        gains: Further comparisons with controls, to warn of.
        held_out: To score in place of each pattern, where that was searched on the test photos.
        control_pairs: The most pairs that get random paint, and the most pairs of strangers to embed.
    """
    pairs, lead = split.report.matching, patterns[0].name
    strangers = spread_over(split.report.take(~split.report.same), control_pairs)
    rows: Rows = held_out or [named.overlay for named in patterns]
    sample = np.sort(np.random.default_rng(0).permutation(len(pairs.first))[:control_pairs])
    few = pairs.take(sample)
    control = [random or random_paint(patterns[0], few, seed)]
    if flat is None:
        flat_random, flat = (
            FlatScorer(split.faces).score(models, few, control).similarities[:, 0],
            FlatScorer(split.faces).score(models, pairs, rows).similarities,
        )
    else:
        flat_random, flat = flat[:, 0, sample], flat[:, 1:]
    judge = scorer if scorer.is_judge else None
    deciding = judge.score(models, pairs, rows).similarities if judge else flat
    deciding_random = judge.score(models, few, control).similarities[:, 0] if judge else flat_random
    unit, judged = "photos" if models[0].counts_photos else "pairs", None
    if judge:
        measured = {
            p.name: JudgedRates.of(judge.score(models, pairs, rows), n) for n, p in enumerate(patterns)
        }
        judged = JudgedResults(JudgedRates.of(judge.score(models, few, control)), measured)

    estimates, histograms, gains = {}, {}, list(gains)
    warnings = [text for named in patterns for text in wording.search_warnings(named, split.protocol)]
    for model, (on_flat, *_), (painted, *_), random_on_flat, at_random in zip(
        models, flat, deciding, flat_random, deciding_random, strict=True
    ):
        clean = model.clean_similarities(pairs)
        series = {"clean": clean, "random": random_on_flat, "painted": on_flat}
        series |= {"judged_random": at_random, "judged": painted} if judge else {}
        estimates[model.name] = {k: model.rate(v, few if "random" in k else pairs) for k, v in series.items()}
        shown = {"different people": model.clean_similarities(strangers), "clean": clean}
        histograms[model.name] = histogram(shown | {"random": at_random, "painted": painted}, model.threshold)
        gain = model.difference(painted[sample], at_random, few)
        gains.append(wording.Gain(model.name, lead, "random", gain))
    for model, own, at_random in zip(models, flat + deciding, flat_random + deciding_random, strict=True):
        warnings += wording.not_a_number_warnings(
            model.name, np.sum(~np.isfinite(np.append(own, at_random))).item()
        )

    described = {}
    for row, named in enumerate(patterns):
        stages = {"judged": judged.patterns[named.name].rates} if judged else {}
        stages["flat"] = {m.name: m.rate(table[row], pairs) for m, table in zip(models, flat, strict=True)}
        seen = [model.name for model in models if named.has_seen(model.name, model.recogniser.digest)]
        verdict = wording.transfer_verdict(stages.get("judged", stages["flat"]), seen, unit)
        warnings += wording.flat_paint_warnings(named.name, stages, unit)
        described[named.name] = PatternResults(named_to_json(named), named.opacity, seen, stages, verdict)
    return Summary(
        verdict=wording.lead_verdict(list(described), described[lead].verdict),
        caveat=wording.simulation_caveat(patterns, list(estimates), bool(judge)),
        warnings=warnings + wording.control_warnings(gains),
        notes=[
            *split.notes,
            *wording.few_people_notes(models, split.faces.people[pairs.first]),
            *(
                judge_notes(*astuple(judged.patterns[lead])[1:], bool(judge.padded))
                if judge and judged
                else ()
            ),
            *wording.untrained_notes(models),
        ],
        estimates=estimates,
        unit=unit,
        rates={model: {kind: rate["rate"] for kind, rate in row.items()} for model, row in estimates.items()},
        judged=judged,
        patterns=described,
        histograms=histograms,
        faces=split.description,
        protocol=split.protocol,
        opacity=patterns[0].opacity,
        seed=seed,
        **describe_models(models),
    )


def describe_versions(*optional: str) -> dict[str, str]:
    """The versions of Python, of the packages that shape results, and of any `optional` ones."""
    versions = {"python": platform.python_version()}
    for package in ("camojax", "jax", "jaxlib", "numpy", "onnx", "optax", *optional):
        absent = "not installed" if package in optional else "from source"
        versions[package] = next((d.version for d in metadata.distributions(name=package)), absent)
    return versions


def describe_models(models: Sequence[CalibratedModel]) -> Json:
    """What every results.json says of the models and the software."""
    return {
        "thresholds": {model.name: model.threshold for model in models},
        "format": FORMAT,
        "models": {model.name: model.describe() for model in models},
        "versions": describe_versions(),
    }


def histogram(series: Mapping[str, Similarities], threshold: float) -> Histogram:
    """Counts over shared bins, which reach to the threshold."""
    finite = {name: values[np.isfinite(values)] for name, values in series.items() if len(values)}
    reach = np.concatenate([[threshold - 0.01, threshold + 0.01], *finite.values()])
    edges = np.histogram_bin_edges(reach, HISTOGRAM_BINS)
    counts = {name: np.histogram(values, edges)[0].tolist() for name, values in finite.items()}
    return Histogram(range=[float(edges[0]), float(edges[-1])], counts=counts)
