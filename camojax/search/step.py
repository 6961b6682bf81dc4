"""One restart's state, and one Adam step of it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int

from camojax.patterns.pattern import Numbers, Pattern
from camojax.patterns.space import clip, project
from camojax.search.objective import Scores

_ADAM = optax.scale_by_adam()


class Restart(NamedTuple):
    """One restart, or with a leading axis many."""

    pattern: Pattern
    adam: optax.ScaleByAdamState
    best: Pattern  # the iterate with the lowest rate; of equals, the lowest loss
    best_rate: Float[Numbers, "*batch"]
    best_loss: Float[Numbers, "*batch"]
    stale: Int[Numbers, "*batch"]  # steps since the rate last fell
    steps: Int[Numbers, "*batch"]
    dead: Int[Numbers, "*batch"]  # steps whose gradient was zero or not finite


class Rules(NamedTuple):
    """What holds for every step of a population."""

    reach: Pattern  # how far each number moves at a learning rate of 1
    paints: Float[Array, "paints 3"]
    limits: Float[Array, "2 2"]  # of colour levels, and of slant
    patience: Int[Array, ""]


class Tick(NamedTuple):
    """What changes from step to step. It is data, so that one compiled program serves every round."""

    learning_rate: Float[Numbers, "*steps"]
    first_showing: Int[Numbers, "*steps"]
    faces: Int[Numbers, "*steps"]  # for each restart; 0 skips the step
    projects: Bool[Numbers, "*steps"]


def begin(patterns: Pattern) -> Restart:
    """A batch of fresh restarts, on the host."""
    count = len(patterns.width)
    shapes = jax.eval_shape(jax.vmap(_ADAM.init), patterns._replace(family=None))
    adam = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    unscored, zero = np.full(count, np.inf, np.float32), np.zeros(count, np.int32)
    return jax.tree.map(np.copy, Restart(patterns, adam, patterns, unscored, unscored, zero, zero, zero))


def is_running(restart: Restart, rules: Rules) -> Bool[Array, "*batch"]:
    return restart.stale < rules.patience


def step(restart: Restart, scores: Scores, gradient: Pattern, tick: Tick, rules: Rules) -> Restart:
    """Moves one restart by one Adam step, then back into the paintable space. A NaN moves nothing."""
    size = sum(jnp.abs(leaf).sum() for leaf in jax.tree.leaves(gradient))
    sound = jnp.isfinite(scores.loss + size)
    direction, adam = _ADAM.update(gradient, restart.adam)
    updates = jax.tree.map(lambda way, reach: -tick.learning_rate * reach * way, direction, rules.reach)
    numbers: Any = optax.apply_updates(restart.pattern._replace(family=None), updates)
    moved = clip(numbers._replace(family=restart.pattern.family), rules.limits)
    moved = moved._replace(
        colours=jnp.where(tick.projects, project(moved.colours, rules.paints), moved.colours)
    )

    lower = sound & (scores.rate < restart.best_rate)
    better = lower | (sound & (scores.rate == restart.best_rate) & (scores.loss < restart.best_loss))
    pattern, adam = choose(sound, (moved, adam), (restart.pattern, restart.adam))
    best, rate, loss = choose(better, (restart.pattern, scores.rate, scores.loss), restart[2:5])
    stale, dead = jnp.where(lower, 0, restart.stale + 1), restart.dead + (~sound | (size == 0))
    return Restart(pattern, adam, best, rate, loss, stale, restart.steps + 1, dead)


def choose(condition: Bool[Array, ""], if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
