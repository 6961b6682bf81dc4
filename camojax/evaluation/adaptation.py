"""Two ways to adapt a recogniser to paint: correct its embeddings, or fine-tune a copy of it.

Both learn to give a painted face the embedding that the original model gives it unpainted. So a gallery
that the original model embedded stays as it is.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from camojax.recognisers.recogniser import Network, Recogniser
from camojax.types import Crops, Embeddings, Weights

BATCH = 8
LEARNING_RATE = 0.005  # as a share of each layer's typical weight


def fit_correction(
    painted: Embeddings, clean: Embeddings, penalty: float
) -> Callable[[Embeddings], Embeddings]:
    """Ridge regression of what the paint changed. A large `penalty` leaves only the mean change."""
    centre, shift = painted.mean(axis=0), (clean - painted).mean(axis=0)
    inputs = painted - centre
    weights = np.linalg.solve(inputs.T @ inputs + penalty * np.eye(len(centre)), inputs.T @ (clean - painted))

    def correct(vectors: Embeddings) -> Embeddings:
        moved = vectors + shift + (vectors - centre) @ weights
        return moved / np.linalg.norm(moved, axis=1, keepdims=True)

    return correct


def fine_tune(recogniser: Recogniser, painted: Crops, clean: Embeddings, seed: int) -> Recogniser | None:
    """A copy whose matrices and dense convolutions have had one pass of Adam over the painted faces.

    It is None for a function whose weights camojax was not given.
    """
    trained, frozen = split_weights(recogniser.weights)
    if not jax.tree.leaves(trained):
        return None
    order = np.random.default_rng(seed).permutation(len(painted))
    batches = np.resize(order, (-(-len(order) // BATCH), BATCH))
    trained, frozen = jax.device_put((trained, frozen))
    state = jax.jit(_optimiser().init)(trained)
    for step, rows in enumerate(batches):
        # A short warm-up, then a straight line down.
        rate = np.float32(LEARNING_RATE * min((step + 1) / 10, 1 - step / len(batches)))
        trained, state = _step(recogniser.network, trained, frozen, state, painted[rows], clean[rows], rate)
    return replace(recogniser, weights=_join(jax.device_get(trained), split_weights(recogniser.weights)[1]))


def split_weights(weights: Weights) -> tuple[Weights, Weights]:
    """Splits weights into those that are trained and the rest. Each tree has None where the other has one.

    Depthwise kernels stay, as their gradients are slow. So do vectors, which may be a graph's constants.
    """

    def is_trained(leaf: Array) -> bool:
        return np.ndim(leaf) >= 2 and min(leaf.shape[-2:]) > 1 and jnp.issubdtype(leaf.dtype, jnp.floating)

    trained = jax.tree.map(lambda leaf: leaf if is_trained(leaf) else None, weights)
    return trained, jax.tree.map(lambda leaf: None if is_trained(leaf) else leaf, weights)


def tuning_loss(trained: Weights, frozen: Weights, network: Network, faces: Array, clean: Array) -> Array:
    """Returns the mean cosine distance between the faces' embeddings and their `clean` ones."""
    vectors = network(_join(trained, frozen), faces.astype(jnp.float32))
    return optax.cosine_distance(vectors, clean).mean()


def _join(trained: Weights, frozen: Weights) -> Weights:
    return jax.tree.map(
        lambda a, b: b if a is None else a, trained, frozen, is_leaf=lambda leaf: leaf is None
    )


def _optimiser() -> optax.GradientTransformation:
    return optax.chain(optax.zero_nans(), optax.scale_by_adam(), optax.scale_by_param_block_rms())


@partial(jax.jit, static_argnums=0)
def _step(
    network: Network,
    trained: Weights,
    frozen: Weights,
    state: optax.OptState,
    faces: Array,
    clean: Array,
    rate: Array,
) -> tuple[Weights, optax.OptState]:
    gradients = jax.grad(tuning_loss)(trained, frozen, network, faces, clean)
    updates, state = _optimiser().update(gradients, state, trained)
    return jax.tree.map(lambda weight, update: weight - rate * update, trained, updates), state
