"""One step of training the student."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import optax
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Float

from camojax.devices import AXIS, Devices, compiler_options
from camojax.distilling.batches import Batch
from camojax.ops.platforms import on_cpu
from camojax.recognisers.scout import scout_network
from camojax.types import CROP, Weights

FACES_A_STEP = 24
CPU_FACES_AT_ONCE = 2  # more would not stay in the cache
SIMILARITY_WEIGHT = 8.0
LEARNING_RATE, WEIGHT_DECAY = 3e-3, 0.05

TrainingStep = Callable[[Weights, optax.OptState, Batch], tuple[Weights, optax.OptState, Float[Array, ""]]]


def make_optimiser(steps: int) -> optax.GradientTransformation:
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


def loss(weights: Weights, batch: Batch) -> Float[Array, ""]:
    """Give the teacher's embeddings, and lose as much similarity to each pattern as it does."""
    vectors = scout_network(weights, batch.views.reshape(-1, CROP, CROP, 3).astype(float))
    vectors = (vectors / jnp.linalg.norm(vectors, axis=1, keepdims=True)).reshape(batch.targets.shape)
    agreement = (vectors * batch.targets).sum(axis=-1)
    errors = batch._replace(targets=vectors).similarities - batch.similarities
    return 1 - agreement.mean() + SIMILARITY_WEIGHT * jnp.square(errors).mean()


def make_step(optimiser: optax.GradientTransformation) -> TrainingStep:
    """A step in which up to four devices share the faces."""
    devices = Devices.local(CPU_FACES_AT_ONCE, most=4)
    at_once = CPU_FACES_AT_ONCE if on_cpu() else FACES_A_STEP // devices.mesh.size

    @partial(jax.shard_map, mesh=devices.mesh, in_specs=(P(), P(AXIS)), out_specs=P(), check_vma=False)
    def mean_gradient(weights: Weights, batch: Batch) -> tuple[Array, Weights]:
        parts = jax.tree.map(lambda leaf: leaf.reshape(-1, at_once, *leaf.shape[1:]), batch)
        results = jax.lax.map(lambda part: jax.value_and_grad(loss)(weights, part), parts)
        return jax.lax.pmean(jax.tree.map(lambda leaf: sum(leaf) / len(leaf), results), AXIS)

    @partial(jax.jit, compiler_options=compiler_options(devices.platform))
    def step(weights: Weights, state: optax.OptState, batch: Batch) -> tuple[Weights, optax.OptState, Array]:
        value, gradient = mean_gradient(weights, batch)
        updates, state = optimiser.update(gradient, state, weights)
        return optax.apply_updates(weights, updates), state, value

    return lambda weights, state, batch: step(*devices.put((weights, state)), devices.put(batch, split=True))
