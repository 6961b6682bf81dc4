"""The whole distillation: stages of mining, labelling and training, each followed by an exam."""

import math
from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np
from scipy import stats

from camojax.console import progress
from camojax.distilling import mining
from camojax.distilling.lessons import COATS, VIEWS, Lessons, draw_opacities, label, vary_faces
from camojax.distilling.training import LESSONS_A_STEP, make_optimiser, make_step
from camojax.faces.collection import Split
from camojax.metrics.rates import cosines
from camojax.metrics.thresholds import accuracy, best_threshold
from camojax.patterns.pattern import Pattern, join_patterns
from camojax.recognisers.recogniser import Recogniser
from camojax.recognisers.scout import scout_network, untrained_weights
from camojax.search.fitting import bfloat16_is_faster
from camojax.search.task import narrowed
from camojax.types import DEFAULT_OPACITY, Json, Weights

# Each stage's share of the labels and of the training. Labels come early, so that all are seen often.
STAGES = ((0.28, 0.1), (0.22, 0.15), (0.2, 0.2), (0.17, 0.25), (0.13, 0.3))
EXAM_FACES, EXAM_PATTERNS = 10, 12 * COATS


def teach(
    teacher: Recogniser, split: Split, labels: int, examples: int, seed: int
) -> Iterator[tuple[Weights, Json]]:
    """Yields the student after each stage, with its scores on the choosing people."""
    rng = np.random.default_rng(seed)
    labeller = replace(teacher, weights=narrowed(teacher.weights)) if bfloat16_is_faster() else teacher
    exam = label(labeller, _exam(split, rng, min(EXAM_FACES, 2 + labels // 10_000)), lambda done: None)
    steps = [math.ceil(share * examples / (LESSONS_A_STEP * VIEWS)) for _, share in STAGES]
    optimiser = make_optimiser(sum(steps))
    weights = untrained_weights(exam.targets.shape[-1], int(rng.integers(2**31)))
    step, state = make_step(optimiser), optimiser.init(weights)
    lessons: Lessons | None = None
    student, shown = None, np.zeros(0)
    for number, ((share, _), length) in enumerate(zip(STAGES, steps, strict=True), 1):
        count = math.ceil(share * labels / VIEWS)
        with progress(f"Stage {number} of {len(STAGES)}, labelling", count * VIEWS) as advance:
            new = label(labeller, _plan(split, lessons, student, count, rng), advance)
        lessons = (
            new if lessons is None else jax.tree.map(lambda *leaves: np.concatenate(leaves), lessons, new)
        )
        shown = np.concatenate([shown, np.zeros(count)])
        with progress(f"Stage {number} of {len(STAGES)}, training", length) as advance:
            for _ in range(length):
                chance = 1 / (1 + shown)  # new lessons catch up
                chosen = rng.choice(len(shown), LESSONS_A_STEP, p=chance / chance.sum())
                shown[chosen] += 1
                weights, state, loss = step(weights, state, lessons.take(chosen))
                loss.block_until_ready()
                advance(1)
        student = Recogniser("student", scout_network, jax.device_get(weights), digest="")
        yield student.weights, {"stage": number, "loss": float(loss), **_grade(student, split, exam)}


def _plan(
    split: Split, earlier: Lessons | None, student: Recogniser | None, count: int, rng: np.random.Generator
) -> Lessons:
    total = count * COATS
    sources = [mining.random_patterns(total, rng)]
    if earlier is not None and student is not None:
        fooling = mining.fooling_patterns(student, split.faces, split.search.matching, total, rng)
        sources += [mining.hard_patterns(earlier, total, rng), fooling]
    patterns: Pattern = join_patterns(sources).take(
        rng.permutation(len(sources) * total)[:total].reshape(count, COATS)
    )
    searched = np.unique([split.search.first, split.search.second])
    return Lessons(*vary_faces(split.faces, searched, count, rng), patterns, draw_opacities(count, rng), None)


def _exam(split: Split, rng: np.random.Generator, faces: int) -> Lessons:
    """The same patterns on each of a few of the choosing people."""
    rows = EXAM_PATTERNS // COATS
    shown = np.repeat(rng.choice(split.choose.first, faces), rows)
    patterns = mining.random_patterns(EXAM_PATTERNS, rng).take(
        np.tile(np.arange(EXAM_PATTERNS), faces).reshape(-1, COATS)
    )
    opacities = np.full((len(shown), COATS), DEFAULT_OPACITY, np.float32)
    return Lessons(split.faces.crops[shown], split.faces.masks[shown], patterns, opacities, None)


def _grade(student: Recogniser, split: Split, exam: Lessons) -> Json:
    """The threshold is the choosing people's: the student has learnt the search people by heart."""
    pairs = split.choose
    similarities = cosines(*(student.embed(split.faces.crops[side]) for side in (pairs.first, pairs.second)))
    threshold = best_threshold(similarities, pairs.same)
    answers = label(student, exam, lambda done: None)
    by_pattern = [paper.similarities.reshape(-1, EXAM_PATTERNS).mean(axis=0) for paper in (exam, answers)]
    return {
        "threshold": threshold,
        "accuracy": accuracy(similarities, pairs.same, threshold),
        "agreement": float((exam.targets * answers.targets).sum(axis=-1).mean()),
        "rank_correlation": float(stats.spearmanr(*by_pattern).statistic),
    }
