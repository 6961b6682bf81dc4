"""Trains the student in stages. Each finds patterns, has the teacher label them, trains and validates."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Float
from scipy import stats

from camojax.console import progress
from camojax.devices import AXIS, Devices, compiler_options
from camojax.distilling import mining
from camojax.distilling.batches import Batch, label, paint_views, varied_views
from camojax.faces.collection import Split
from camojax.metrics.rates import cosines
from camojax.metrics.thresholds import accuracy, best_threshold
from camojax.ops.platforms import on_cpu
from camojax.patterns.space import concatenate, take
from camojax.recognisers.recogniser import Recogniser, cast_to_bf16
from camojax.recognisers.scout import random_init_weights, scout_network
from camojax.runtime.autotune import bfloat16_is_faster
from camojax.types import CROP, Json, Params, Weights

# Each stage's share of the labels and of the training. Labels come early, so that all are seen often.
STAGES = ((0.28, 0.1), (0.22, 0.15), (0.2, 0.2), (0.17, 0.25), (0.13, 0.3))
VALIDATION_FACES, VALIDATION_PATTERNS = 8, 16  # the patterns are of each style
AT_ONCE = 128  # faces that are painted and labelled together
FACES_A_STEP = 24
CPU_FACES_AT_ONCE = 2  # more would not stay in the cache
SIMILARITY_WEIGHT = 8.0
LEARNING_RATE, WEIGHT_DECAY = 3e-3, 0.05

TrainingStep = Callable[[Weights, optax.OptState, Batch], tuple[Weights, optax.OptState, Float[Array, ""]]]


def train_student(
    teacher: Recogniser, split: Split, labels: int, examples: int, seed: int, start: Recogniser | None = None
) -> Iterator[tuple[Weights, Json]]:
    """Yields the student after each stage, with its scores on the validation people."""
    rng, views = np.random.default_rng(seed), 1 + len(mining.STYLES)
    labeller = cast_to_bf16(teacher) if bfloat16_is_faster() else teacher
    validation = label(labeller, _validation_views(split, rng))
    counts = [math.ceil(share * labels / views) for share, _ in STAGES]
    steps = [math.ceil(share * examples / (FACES_A_STEP * views)) for _, share in STAGES]
    optimiser, student = _make_optimiser(sum(steps)), start
    features = validation.targets.shape[-1]
    weights = start.weights if start else random_init_weights(features, int(rng.integers(2**31)))
    step, state = _make_step(optimiser), optimiser.init(weights)
    data = Batch(*(np.empty((sum(counts), *part.shape[1:]), part.dtype) for part in validation))
    searched, tried, shown = np.unique(split.search[:2]), list[list[Params]](), np.zeros(0)
    for number, (count, length) in enumerate(zip(counts, steps, strict=True), 1):
        known = take(data, slice(len(shown)))
        tried.append(_plan(split, tried and concatenate(tried), known, student, count, rng))
        with progress(f"Stage {number} of {len(STAGES)}, labelling", count) as advance:
            for first in range(0, count, AT_ONCE):
                patterns = take(tried[-1], slice(first, first + AT_ONCE))
                new = label(labeller, varied_views(split.faces, searched, mining.STYLES, patterns, rng))
                rows = len(shown) + first + np.arange(len(new.views))
                data.views[rows], data.targets[rows] = new
                advance(len(rows))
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
    """Draws patterns for each style, in equal parts from each source that is available at this stage."""
    plans, faces, pairs = [], split.faces, split.search.matching
    for place, style in enumerate(mining.STYLES):
        sources = [mining.random_patterns(style, count, rng)]
        if student:
            sources.append(mining.fooling_patterns(style, student, faces, pairs, count, rng))
        if earlier:
            similarities = known.similarities[:, place]
            sources.append(mining.hard_patterns(style, earlier[place], similarities, count, rng))
        plans.append(take(concatenate(sources), rng.permutation(len(sources) * count)[:count]))
    return plans


def _validation_views(split: Split, rng: np.random.Generator) -> np.ndarray:
    """Paints the same patterns on each of a few of the validation people."""
    shown = rng.choice(split.choose.first, VALIDATION_FACES).repeat(VALIDATION_PATTERNS)
    patterns = [mining.random_patterns(style, VALIDATION_PATTERNS, rng) for style in mining.STYLES]
    repeated = take(patterns, np.tile(np.arange(VALIDATION_PATTERNS), VALIDATION_FACES))
    return paint_views(split.faces, shown, split.faces.crops[shown], mining.STYLES, repeated, 0)


def _validate(student: Recogniser, split: Split, validation: Batch) -> Json:
    """Scores the student and fits its threshold on the validation people, whom it was not trained on."""
    pairs = split.choose
    similarities = cosines(*(student.embed(split.faces.crops[side]) for side in (pairs.first, pairs.second)))
    threshold, answers = best_threshold(similarities, pairs.same), label(student, validation.views)
    theirs, ours = (
        each.similarities.reshape(VALIDATION_FACES, VALIDATION_PATTERNS, -1).mean(axis=0).T
        for each in (validation, answers)
    )
    correlations = [stats.spearmanr(*style).statistic for style in zip(theirs, ours, strict=True)]
    return {
        "threshold": threshold,
        "accuracy": accuracy(similarities, pairs.same, threshold),
        "agreement": float((validation.targets * answers.targets).sum(axis=-1).mean()),
        "rank_correlation": float(np.mean(correlations)),
    }


def _make_optimiser(steps: int) -> optax.GradientTransformation:
    """Muon, which needs far fewer examples than Adam does. Biases take Adam."""
    warm_up = steps // 50 + 1
    rates = [
        optax.linear_schedule(0, LEARNING_RATE, warm_up),
        optax.linear_schedule(LEARNING_RATE, 0, steps - warm_up),
    ]

    def matrix_axes(path: tuple, weight: Array) -> optax.contrib.MuonDimensionNumbers | None:
        axes = optax.contrib.MuonDimensionNumbers(tuple(range(weight.ndim - 1)), weight.ndim - 1)
        return axes if path[-1].key == "kernel" else None

    return optax.contrib.muon(
        optax.join_schedules(rates, [warm_up]),
        weight_decay=WEIGHT_DECAY,
        consistent_rms=0.2,
        muon_weight_dimension_numbers=lambda weights: jax.tree.map_with_path(matrix_axes, weights),
    )


def _loss(weights: Weights, batch: Batch) -> Float[Array, ""]:
    """Asks the student for the teacher's embeddings, and to lose as much similarity to each pattern."""
    vectors = scout_network(weights, batch.views.reshape(-1, CROP, CROP, 3).astype(float))
    vectors = (vectors / jnp.linalg.norm(vectors, axis=1, keepdims=True)).reshape(batch.targets.shape)
    agreement = (vectors * batch.targets).sum(axis=-1)
    errors = batch._replace(targets=vectors).similarities - batch.similarities
    return 1 - agreement.mean() + SIMILARITY_WEIGHT * jnp.square(errors).mean()


def _make_step(optimiser: optax.GradientTransformation) -> TrainingStep:
    """Builds a training step in which up to four devices share the faces."""
    devices = Devices.local(CPU_FACES_AT_ONCE, most=4)
    at_once = CPU_FACES_AT_ONCE if on_cpu() else FACES_A_STEP // devices.mesh.size

    @partial(jax.shard_map, mesh=devices.mesh, in_specs=(P(), P(AXIS)), out_specs=P(), check_vma=False)
    def mean_gradient(weights: Weights, batch: Batch) -> tuple[Array, Weights]:
        parts = jax.tree.map(lambda leaf: leaf.reshape(-1, at_once, *leaf.shape[1:]), batch)
        results = jax.lax.map(lambda part: jax.value_and_grad(_loss)(weights, part), parts)
        return jax.lax.pmean(jax.tree.map(lambda leaf: sum(leaf) / len(leaf), results), AXIS)

    @partial(jax.jit, compiler_options=compiler_options(devices.platform))
    def step(weights: Weights, state: optax.OptState, batch: Batch) -> tuple[Weights, optax.OptState, Array]:
        value, gradient = mean_gradient(weights, batch)
        updates, state = optimiser.update(gradient, state, weights)
        return optax.apply_updates(weights, updates), state, value

    return lambda weights, state, batch: step(*devices.put((weights, state)), devices.put(batch, split=True))
