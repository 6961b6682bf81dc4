"""The whole distillation: stages of mining, labelling and training, each followed by validation."""

import math
from collections.abc import Iterator

import jax
import numpy as np
from scipy import stats

from camojax.console import progress
from camojax.distilling import mining
from camojax.distilling.batches import Batch, label, paint_views, varied_views
from camojax.distilling.training import FACES_A_STEP, make_optimiser, make_step
from camojax.faces.collection import Split
from camojax.metrics.rates import cosines
from camojax.metrics.thresholds import accuracy, best_threshold
from camojax.patterns.space import concatenate, take
from camojax.recognisers.recogniser import Recogniser, cast_to_bf16
from camojax.recognisers.scout import scout_network, untrained_weights
from camojax.runtime.autotune import bfloat16_is_faster
from camojax.types import Json, Params, Weights

# Each stage's share of the labels and of the training. Labels come early, so that all are seen often.
STAGES = ((0.28, 0.1), (0.22, 0.15), (0.2, 0.2), (0.17, 0.25), (0.13, 0.3))
VALIDATION_FACES, VALIDATION_PATTERNS = 8, 16  # the patterns are of each style
AT_ONCE = 128  # faces that are painted and labelled together


def train_student(
    teacher: Recogniser, split: Split, labels: int, examples: int, seed: int, start: Recogniser | None = None
) -> Iterator[tuple[Weights, Json]]:
    """Yields the student after each stage, with its scores on the validation people."""
    rng, views = np.random.default_rng(seed), 1 + len(mining.STYLES)
    labeller = cast_to_bf16(teacher) if bfloat16_is_faster() else teacher
    validation = label(labeller, _validation_views(split, rng))
    counts = [math.ceil(share * labels / views / AT_ONCE) * AT_ONCE for share, _ in STAGES]
    steps = [math.ceil(share * examples / (FACES_A_STEP * views)) for _, share in STAGES]
    optimiser, student = make_optimiser(sum(steps)), start
    weights = (
        start.weights if start else untrained_weights(validation.targets.shape[-1], int(rng.integers(2**31)))
    )
    step, state = make_step(optimiser), optimiser.init(weights)
    data = Batch(*(np.empty((sum(counts), *part.shape[1:]), part.dtype) for part in validation))
    searched, tried, shown = np.unique(split.search[:2]), list[list[Params]](), np.zeros(0)
    for number, (count, length) in enumerate(zip(counts, steps, strict=True), 1):
        known = take(data, slice(len(shown)))
        tried.append(_plan(split, tried and concatenate(tried), known, student, count, rng))
        with progress(f"Stage {number} of {len(STAGES)}, labelling", count) as advance:
            for first in range(0, count, AT_ONCE):
                patterns = take(tried[-1], slice(first, first + AT_ONCE))
                new = label(labeller, varied_views(split.faces, searched, mining.STYLES, patterns, rng))
                rows = slice(len(shown) + first, len(shown) + first + AT_ONCE)
                data.views[rows], data.targets[rows] = new
                advance(AT_ONCE)
        shown = np.concatenate([shown, np.zeros(count)])
        with progress(f"Stage {number} of {len(STAGES)}, training", length) as advance:
            for _ in range(length):
                chance = 1 / (1 + shown)  # new faces catch up
                chosen = rng.choice(len(shown), FACES_A_STEP, p=chance / chance.sum())
                shown[chosen] += 1
                weights, state, loss = step(weights, state, take(data, chosen))
                loss.block_until_ready()
                advance(1)
        student = Recogniser("student", scout_network, jax.device_get(weights))
        yield student.weights, {"stage": number, "loss": float(loss), **_validate(student, split, validation)}


def _plan(
    split: Split,
    earlier: list[Params],
    known: Batch,
    student: Recogniser | None,
    count: int,
    rng: np.random.Generator,
) -> list[Params]:
    """A batch of patterns for each style, in equal parts from each source that there is so far."""
    plans = []
    for place, style in enumerate(mining.STYLES):
        sources = [mining.random_patterns(style, count, rng)]
        if student:
            sources.append(
                mining.fooling_patterns(style, student, split.faces, split.search.matching, count, rng)
            )
        if earlier:
            sources.append(
                mining.hard_patterns(style, earlier[place], known.similarities[:, place], count, rng)
            )
        plans.append(take(concatenate(sources), rng.permutation(len(sources) * count)[:count]))
    return plans


def _validation_views(split: Split, rng: np.random.Generator) -> np.ndarray:
    """The same patterns on each of a few of the validation people."""
    shown = rng.choice(split.choose.first, VALIDATION_FACES).repeat(VALIDATION_PATTERNS)
    patterns = [mining.random_patterns(style, VALIDATION_PATTERNS, rng) for style in mining.STYLES]
    repeated = take(patterns, np.tile(np.arange(VALIDATION_PATTERNS), VALIDATION_FACES))
    return paint_views(split.faces, shown, split.faces.crops[shown], mining.STYLES, repeated, 0)


def _validate(student: Recogniser, split: Split, validation: Batch) -> Json:
    """The threshold is the validation people's: the student has learnt the search people by heart."""
    pairs = split.choose
    similarities = cosines(*(student.embed(split.faces.crops[side]) for side in (pairs.first, pairs.second)))
    threshold, answers = best_threshold(similarities, pairs.same), label(student, validation.views)
    theirs, ours = (
        each.similarities.reshape(VALIDATION_FACES, VALIDATION_PATTERNS, -1).mean(axis=0).T
        for each in (validation, answers)
    )
    return {
        "threshold": threshold,
        "accuracy": accuracy(similarities, pairs.same, threshold),
        "agreement": float((validation.targets * answers.targets).sum(axis=-1).mean()),
        "rank_correlation": float(
            np.mean([stats.spearmanr(*style).statistic for style in zip(theirs, ours, strict=True)])
        ),
    }
