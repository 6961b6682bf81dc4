"""Algorithm 1 of "Adversarial Camouflage". `--preset paper` runs these same pieces on many restarts."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from camojax.patterns.space import PatternSpace, Space, as_space
from camojax.search.algorithm import LossFn, SearchState, init, step, where
from camojax.search.optimisers import default_optimiser
from camojax.types import Numbers, Params, Weights

STEPS, PATIENCE, PROJECTION_INTERVAL, LEARNING_RATE = 500, 100, 10, 0.03


def algorithm_1(
    key: PRNGKeyArray,
    batches: Iterable[Any],
    weights: Weights,
    loss_fn: LossFn,
    space: PatternSpace,
    steps: int = STEPS,
    patience: int = PATIENCE,
    learning_rate: float = LEARNING_RATE,
) -> Params:
    """Runs one restart of the paper's method, and returns the pattern with the lowest recognition rate.

    `loss_fn` returns the loss and the rate, as `flat_loss` does. `batches` gives one batch for each step.
    """
    space = as_space(space)
    adam = default_optimiser(space, ((steps, learning_rate),), adam=True)

    @jax.jit
    def iterate(state: SearchState, best: Best, batch: Any, weights: Weights) -> tuple[SearchState, Best]:
        moved, info = step(state, batch, weights, loss_fn, space.relaxed, adam)  # blend, embed, step, clip
        return project_colours(moved, space), keep_best(best, state.params, info.aux, info.loss)

    state = init(key, space, adam)
    best = Best(state.params)
    for _, batch in zip(range(steps), batches, strict=False):
        state, best = iterate(state, best, batch, weights)
        if best.stale >= patience:
            break
    return space.finalise(best.params)


class Best(NamedTuple):
    """The iterate with the lowest recognition rate so far."""

    params: Params
    rate: Numbers = float("inf")
    loss: Numbers = float("inf")
    stale: Numbers = 0  # steps since the rate last fell


def keep_best(best: Best, params: Params, rate: Numbers, loss: Numbers) -> Best:
    """Keeps the iterate with the lower rate, then the lower loss. One that is not finite never wins."""
    lower = jnp.isfinite(loss) & (rate < best.rate)
    better = lower | (jnp.isfinite(loss) & (rate == best.rate) & (loss < best.loss))
    params, rate, loss = where(better, (params, rate, loss), best[:3])
    return Best(params, rate, loss, jnp.where(lower, 0, best.stale + 1))


def project_colours(state: SearchState, space: Space) -> SearchState:
    """In the constrained mode, every tenth step moves each colour to its nearest paint."""
    due = state.step % PROJECTION_INTERVAL == 0
    return state._replace(params=where(due, space.project(state.params), state.params))
