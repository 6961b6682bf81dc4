import math
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from camojax import load_recogniser
from camojax.devices import Devices
from camojax.ops.platforms import lowering_for
from camojax.painting.flat import paint_face
from camojax.patterns.bands import MAX_WIDTH, MIN_WIDTH, Bands
from camojax.patterns.palettes import load_palette
from camojax.patterns.space import concatenate, take, unstack
from camojax.recognisers.recogniser import BuiltInNetwork, cast_to_bf16
from camojax.runtime import hoisting
from camojax.runtime.autotune import choose_chunk, faces_that_fit, models_for_bfloat16
from camojax.runtime.gradients import MARGINS, Gradients, MarginGradient
from camojax.runtime.populations import count_evaluations, init_populations, run_populations, standings
from camojax.search.losses import mean_margin
from camojax.sweep.surfaces import surfaces
from tests.tiny_search import faces, make_task, run, target, tiny_recogniser


def found_patterns(task, state):
    finished = map(task.populations[0].space.finalise, unstack(state.found))
    return concatenate([take(pattern, None) for pattern in finished])


def test_a_batched_step_equals_each_restart_alone():
    """The lone step is written out with plain optax. Two of the three models share a graph."""
    models = [tiny_recogniser(0), tiny_recogniser(1, features=8), tiny_recogniser(2)]
    targets = [target(model, threshold) for model, threshold in zip(models, (0.5, 0.2, 0.8), strict=True)]
    task = make_task((5, 2, 3, 0.02), targets=targets)

    def loss(numbers, family, shown):
        pattern = numbers._replace(family=family)
        images = jax.vmap(partial(paint_face, partial(Bands().render, pattern), opacity=0.4))(
            task.crops[shown], task.masks[shown]
        )
        cosines = [
            optax.cosine_similarity(t.recogniser.network(t.recogniser.weights, images), t.anchors[shown])
            for t in targets
        ]
        return jnp.mean(
            jnp.array([(c - t.threshold) / (1 - t.threshold) for c, t in zip(cosines, targets, strict=True)])
        )

    @jax.jit
    def alone(pattern):
        adam, losses = optax.adam(optax.cosine_decay_schedule(0.02, 2)), []
        state = adam.init(pattern._replace(family=None))
        for shown in (slice(0, 3), slice(3, 6)):
            value, gradient = jax.value_and_grad(loss)(pattern._replace(family=None), pattern.family, shown)
            updates, state = adam.update(gradient, state)
            moves = zip(pattern[1:], updates[1:], Bands().lr_scale[1:], strict=True)
            pattern = Bands().project(
                type(pattern)(pattern.family, *(x + u * reach for x, u, reach in moves))
            )
            losses.append(value)
        return pattern, jnp.array(losses)

    progress = run(task)
    for row in range(5):
        pattern, losses = alone(take(task.starts[0], row))
        np.testing.assert_allclose(progress.losses[row], losses, atol=1e-4)
        for ours, wanted in zip(take(progress.search.params, row), pattern, strict=True):
            np.testing.assert_allclose(ours, wanted, rtol=1e-3, atol=1e-4)
    assert count_evaluations(task, [progress]) == 5 * 2 * 3 * 3


def test_a_loss_of_ones_own_has_the_gradient_of_finite_differences():
    def worst_and_pale(margins, pattern):
        return margins.max() + 1e-3 * pattern.colours.mean()

    targets = [target(tiny_recogniser(0), 0.5), target(tiny_recogniser(1, features=8), 0.2)]
    task = make_task((2, 1, 1, 0.1), targets=targets, loss=worst_and_pale)
    gradients, patterns = Gradients(task, task.populations[0], Devices.every(2)), task.starts[0]

    def evaluate(colours):
        return gradients(patterns._replace(colours=colours), 0, 1, [0, 1])

    scores, gradient = evaluate(patterns.colours)
    plain = Gradients(replace(task, loss=mean_margin), task.populations[0], Devices.every(2))
    margins = [plain(patterns, 0, 1, [model])[0].loss for model in (0, 1)]
    np.testing.assert_allclose(
        scores.loss, np.max(margins, 0) + 1e-3 * patterns.colours.mean((1, 2)), rtol=1e-5
    )
    nudge = np.random.default_rng(0).normal(size=patterns.colours.shape).astype(np.float32)
    up, down = (evaluate(patterns.colours + sign * nudge)[0].loss for sign in (1, -1))
    np.testing.assert_allclose((gradient.colours * nudge).sum((1, 2)), (up - down) / 2, rtol=0.02)


def test_under_the_camera_restarts_share_draws_and_steps_do_not():
    task = replace(make_task((3, 13, 1, 0.0)), surfaces=surfaces(faces(), np.arange(12)))
    progress = init_populations(task)[0]
    for field in progress.search.params:
        field[2] = field[0]
    run(task, state=progress)
    np.testing.assert_allclose(progress.losses[0], progress.losses[2], atol=1e-5)
    assert abs(progress.losses[0, 0] - progress.losses[0, 12]) > 1e-3  # the same face again
    assert not progress.dead.any()


def test_chunks_and_blocks_change_nothing():
    task = make_task((170, 1, 3, 0.05))  # more restarts than a device holds at once
    small, large = run(task, chunk=4), run(task, chunk=7)
    np.testing.assert_allclose(small.losses, large.losses, atol=1e-5)
    np.testing.assert_allclose(
        small.search.opt_state[0].mu.angle, large.search.opt_state[0].mu.angle, atol=1e-4
    )
    assert len(np.unique(small.losses)) == 170


@dataclass(frozen=True, eq=False)
class Watched(BuiltInNetwork):
    """Counts its traces, and gives NaN where `broken` says."""

    traces: list
    broken: object = lambda images, weights: False

    def __repr__(self):
        return f"watched {id(self)}"

    def __call__(self, weights, images):
        self.traces.append(images.shape)
        vectors = tiny_recogniser().network(weights, images)
        return vectors * jnp.where(jnp.reshape(self.broken(images, weights), (-1, 1)), jnp.nan, 1)


def watched_target(network):
    return replace(target(tiny_recogniser()), recogniser=replace(tiny_recogniser(), network=network))


def test_one_trace_serves_every_round_and_any_number_of_restarts():
    network = Watched([])
    for restarts in (16, 200):
        run(
            make_task(
                (restarts, 2, 1, 0.2), (4, 20, 2, 0.1), (1, 3, 8, 0.1), targets=[watched_target(network)]
            )
        )
    assert len(network.traces) == 1
    run(
        make_task(
            (2, 1, 1, 1),
            targets=[watched_target(network)],
            space=Bands(slants="diagonal"),
            optimiser=optax.sgd(1),
        )
    )
    assert len(network.traces) == 1


def test_a_long_round_of_short_steps_does_not_deadlock_the_cpu_devices():
    # The host queues these faster than the devices take them. A deadlock aborts the process.
    assert run(make_task((2, 400, 1, 0.01))).done == 400


def test_halving_keeps_the_best_and_lowers_the_loss():
    task = make_task((16, 6, 4, 0.1), (4, 12, 12, 0.002))
    progress = run(task)
    survivors = np.flatnonzero(progress.search.step == 18)
    assert set(survivors) == set(np.argsort(progress.losses[:, 3:6].mean(axis=1))[:4])
    assert progress.losses[survivors, -1].mean() < progress.losses[survivors, 6].mean()


@pytest.mark.parametrize("palette", [None, "woodland"])
@pytest.mark.parametrize("patience", [None, 5])
def test_results_are_in_bounds_and_on_the_palette(palette, patience):
    space = Bands(palette=palette and load_palette(palette), uniform_init=True)
    task = make_task((16, 13, 1, 1.0), space=space, patience=patience)
    found = found_patterns(task, run(task))
    assert ((found.width >= MIN_WIDTH) & (found.width <= MAX_WIDTH)).all()
    assert ((found.angle >= 0) & (found.angle <= np.float32(math.pi))).all()
    assert np.isin(found.colours, np.arange(256)).all()
    if palette:
        gaps = np.abs(found.colours.reshape(-1, 1, 3) - space.palette.colours[None]).max(axis=-1)
        assert gaps.min(axis=-1).max() <= 4


def test_early_stopping_keeps_the_best_iterate():
    task = make_task((6, 40, 12, 0.1), patience=4, space=Bands(uniform_init=True))
    progress = run(task)
    best_step = np.nanargmin(progress.rates, axis=1)
    assert (progress.search.step == np.minimum(best_step + 5, 40)).all()
    assert count_evaluations(task, [progress]) == 12 * progress.search.step.sum() < task.schedule.evaluations
    again = init_populations(task)[0]
    again = again._replace(search=again.search._replace(params=jax.tree.map(np.copy, progress.best.params)))
    run(task, state=again)
    np.testing.assert_allclose(again.rates[:, 0], np.nanmin(progress.rates, axis=1))
    np.testing.assert_allclose(again.losses[:, 0], progress.best.loss, atol=1e-5)


def test_a_nan_neither_wins_nor_counts_as_unrecognised_nor_spreads():
    bright = faces().crops[0].mean() + 3
    network = Watched([], lambda images, weights: images.mean(axis=(1, 2, 3)) > bright)
    task = make_task((16, 1, 1, 0.1), targets=[replace(watched_target(network), threshold=0.999)])
    progress = run(task)
    broken = np.isnan(progress.losses[:, 0])
    assert 0 < broken.sum() < 16
    assert (progress.rates[:, 0] == broken).all()
    assert (progress.dead == broken).all()
    assert broken[standings(task, progress, 1)].tolist() == sorted(broken)
    assert all(np.isfinite(field).all() for field in progress.search.params)


def test_a_search_that_is_left_at_any_yield_ends_the_same():
    task = make_task((70, 3, 8, 0.2), (3, 20, 2, 0.1))
    whole, pieces = run(task), init_populations(task)[0]
    for yields in (1, 30, 75, 80, 75, 3, 5, 100):
        list(zip(range(yields), run_populations(task, [pieces], Devices.every(4), seconds=0), strict=False))
    jax.tree.map(np.testing.assert_array_equal, whole, pieces)


def test_a_model_that_fails_in_bfloat16_drops_back():
    narrow = Watched([], lambda images, weights: any(w.dtype == jnp.bfloat16 for w in weights.values()))
    task = make_task((4, 1, 1, 0.1), targets=[watched_target(narrow), target(tiny_recogniser(1))])
    assert models_for_bfloat16(task, Devices.every(4)) == ["tiny1"]


def test_chunks_shrink_to_fit_memory():
    fits = [faces_that_fit([tiny_recogniser()], memory) for memory in (1e3, 1e6, 4e6, 1e12)]
    assert fits[0] == 1 < fits[1] < fits[2] <= fits[3] == 256


def test_chunks_on_an_accelerator_divide_a_step_evenly():
    with lowering_for("gpu"):
        assert choose_chunk(make_task((10 * jax.device_count(), 1, 32, 0.1))) == 160


def test_the_search_lowers_for_a_tpu():
    scout = cast_to_bf16(load_recogniser("scout"))
    program = Devices.every(4).program(MARGINS, MarginGradient(scout.network))
    inputs = (scout.weights, target(scout).all_anchors), (faces().crops[:8].astype("f"), np.arange(8))
    with lowering_for("tpu"):
        text = program.trace(*inputs).lower(lowering_platforms=("tpu",)).as_text()
    assert "bf16" in text
    assert "stablehlo.convolution" in text


@pytest.mark.parametrize(
    "optimiser", [optax.lion(0.01), optax.noisy_sgd(1e-4, key=0), optax.polyak_sgd(1e-3, f_min=-5)]
)
def test_any_optimiser_moves_every_restart(optimiser):
    task = make_task((3, 2, 2, 0.0), optimiser=optimiser)
    assert (run(task).search.params.angle != task.starts[0].angle).all()


def test_diagonal_bands_stay_diagonal_on_both_sides():
    task = make_task((16, 5, 1, 1.0), space=Bands(slants="diagonal"))
    for patterns in (task.starts[0], found_patterns(task, run(task))):
        slants = np.degrees(patterns.angle) - 90
        assert (np.abs(np.abs(slants) - 36.5) <= 11.501).all()
        assert slants.min() < 0 < slants.max()


def test_weights_that_are_laid_out_once_give_the_same_gradients(monkeypatch):
    monkeypatch.setattr(hoisting, "LEAST_SIZE", 1000)
    scout, devices = load_recogniser("scout"), Devices.every(4)
    items, margins = (faces().crops[:8].astype("f"), np.arange(3, 11)), MarginGradient(scout.network)
    weights = scout.weights, target(scout).all_anchors
    kernel, shared = hoisting.hoist(margins, None, devices, weights, items)
    assert len(shared[1]) > 2
    ours, wanted = devices.program(MARGINS, kernel)(shared, items), jax.jit(margins)(weights, items)
    jax.tree.map(partial(np.testing.assert_allclose, rtol=2e-3, atol=1e-6), ours, wanted)


def test_models_that_take_turns_give_each_step_the_loss_of_its_own():
    targets = [target(tiny_recogniser(seed), 0.2 * seed) for seed in range(3)]
    task = make_task((2, 3, 2, 0.0), targets=targets)
    task = replace(task, schedule=replace(task.schedule, models=2))
    state = run(task)
    for step, turn in enumerate([(0, 1), (0, 2), (1, 2)]):
        alone = run(make_task((2, 3, 2, 0.0), targets=[targets[model] for model in turn]))
        np.testing.assert_allclose(state.losses[:, step], alone.losses[:, step], atol=1e-4)
    assert count_evaluations(task, [state]) == 2 * 3 * 2 * 2
