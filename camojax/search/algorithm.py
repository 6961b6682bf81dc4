"""One restart's state, and one projected gradient step. The caller may jit and vmap all of it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from camojax.patterns.space import PatternSpace
from camojax.types import Numbers, Params, Scalar, Weights

type LossFn = Callable[[Params, Any, Weights], Any]  # (params, batch, weights) -> loss, or (loss, aux)


class SearchState(NamedTuple):
    """The state of one restart. With a leading axis, it holds many restarts."""

    params: Params  # the pattern
    opt_state: Any  # the optimiser's state
    step: Int[Numbers, "*batch"]  # steps taken


class StepInfo(NamedTuple):
    """What a step saw, before it moved the pattern."""

    loss: Float[Array, "*batch"]  # before the step
    dead: Bool[Array, "*batch"]  # the gradient was zero, or something was not finite
    aux: Any = None  # the loss function's second result


def init(key: PRNGKeyArray, space: PatternSpace, optimiser: optax.GradientTransformation) -> SearchState:
    """Returns the `SearchState` of a new restart, at a random pattern of the space."""
    return init_from(space.init(key), optimiser)


def init_from(params: Params, optimiser: optax.GradientTransformation) -> SearchState:
    """Returns the `SearchState` of a new restart, at a given pattern."""
    state = SearchState(params, optimiser.init(trainable(params)), jnp.int32(0))
    # A step makes weak types strong, and would then be compiled again, with all its models.
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), state)


def step(
    state: SearchState,
    batch: Any,
    weights: Weights,
    loss_fn: LossFn,
    space: PatternSpace,
    optimiser: optax.GradientTransformation,
) -> tuple[SearchState, StepInfo]:
    """Takes one optimiser step, and projects the pattern back into its space.

    Args:
        state: One restart's pattern and optimiser state. Use `jax.vmap` for many.
        batch: Faces to paint, in whatever form `loss_fn` takes.
        weights: The recogniser's. As an argument, they are not compiled into the program.
        loss_fn: `loss_fn(params, batch, weights)` returns a number, or a number and anything else.
        space: Its `project` follows the step.
        optimiser: Any optax optimiser.

    Returns:
        The next `SearchState`, and a `StepInfo`.
    """

    def loss_and_aux(numbers: Params) -> tuple[Scalar, Any]:
        result = loss_fn(with_trainable(state.params, numbers), batch, weights)
        return result if isinstance(result, tuple) else (result, None)

    (loss, aux), gradient = jax.value_and_grad(loss_and_aux, has_aux=True)(trainable(state.params))
    state, info = update(state, loss, gradient, space, optimiser, value_fn=lambda x: loss_and_aux(x)[0])
    return state, info._replace(aux=aux)


def update(
    state: SearchState,
    loss: Scalar,
    gradient: Params,
    space: PatternSpace,
    optimiser: optax.GradientTransformation,
    **extra: Any,
) -> tuple[SearchState, StepInfo]:
    """Does the second half of `step`, for a gradient that was computed elsewhere. A NaN moves nothing."""
    numbers = trainable(state.params)
    updates, opt_state = optax.with_extra_args_support(optimiser).update(
        gradient, state.opt_state, numbers, value=loss, grad=gradient, **extra
    )
    params = space.project(with_trainable(state.params, optax.apply_updates(numbers, updates)))

    size = sum(jnp.abs(leaf).sum() for leaf in jax.tree.leaves(gradient))
    finite = jnp.isfinite(loss + size)
    params, opt_state = where(finite, (params, opt_state), (state.params, state.opt_state))
    return SearchState(params, opt_state, state.step + 1), StepInfo(loss, ~finite | (size == 0))


def trainable(params: Params) -> Params:
    """Returns the params with None in place of whole numbers, which have no gradient."""
    return jax.tree.map(lambda x: x if jnp.issubdtype(jnp.result_type(x), jnp.floating) else None, params)


def with_trainable(params: Params, numbers: Params) -> Params:
    """Undoes `trainable`, with new numbers."""
    return jax.tree.map(lambda old, new: old if new is None else new, params, numbers)


def where(condition: Bool[Numbers, ""], if_true: Any, if_false: Any) -> Any:
    """Applies `jnp.where` to two pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
