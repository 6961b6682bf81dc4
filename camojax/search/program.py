"""The compiled search: a block of restarts takes several steps, on every device.

A step's work is a list of (restart, face) pairs, cut into chunks of one size. How many restarts and faces
there are only sets how often a loop runs, so every round shares the program, and its memory is one chunk's.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Bool, Int

from camojax.patterns.pattern import Pattern
from camojax.search.objective import Objective, Scores, score_and_gradient
from camojax.search.step import Restart, Rules, Tick, choose, is_running, step

AXIS = "devices"


@partial(jax.jit, static_argnames=("mesh", "chunk", "split_faces"))
def advance(
    restarts: Restart,
    occupied: Bool[Array, " slots"],
    ticks: Tick,
    objective: Objective,
    rules: Rules,
    *,
    mesh: Mesh,
    chunk: int,
    split_faces: bool,
) -> tuple[Restart, Scores]:
    """Takes one step for each tick. Scores are slots x ticks, and NaN where no step was taken.

    Each device has its own slots and never hears from the others; or, with `split_faces`, all hold the
    same slots and share out each step's work.
    """

    def on_device(restarts: Restart, occupied: Array, ticks: Tick, objective: Objective, rules: Rules) -> Any:
        def one_step(restarts: Restart, tick: Tick) -> tuple[Restart, Scores]:
            running = occupied & is_running(restarts, rules) & (tick.faces > 0)
            scores, gradients = _mean_over_faces(
                restarts.pattern, running, tick, objective, chunk, split_faces
            )
            moved = jax.vmap(step, (0, 0, 0, None, None))(restarts, scores, gradients, tick, rules)
            unscored = jax.tree.map(lambda leaf: jnp.full_like(leaf, jnp.nan), scores)
            return jax.vmap(choose)(running, (moved, scores), (restarts, unscored))

        restarts, scores = jax.lax.scan(one_step, restarts, ticks)
        return restarts, jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), scores)

    shared, own = PartitionSpec(), slot_sharding(split_faces)
    specs = (own, own, shared, shared, shared)
    sharded = jax.shard_map(on_device, mesh=mesh, in_specs=specs, out_specs=own, check_vma=False)
    return sharded(restarts, occupied, ticks, objective, rules)


def slot_sharding(split_faces: bool) -> PartitionSpec:
    return PartitionSpec() if split_faces else PartitionSpec(AXIS)


def _mean_over_faces(
    patterns: Pattern,
    running: Bool[Array, " slots"],
    tick: Tick,
    objective: Objective,
    chunk: int,
    split_faces: bool,
) -> tuple[Scores, Pattern]:
    slots, faces = len(running), jnp.maximum(tick.faces, 1)
    queue = jnp.argsort(~running, stable=True)
    work = running.sum() * faces
    sharers, turn = (jax.lax.axis_size(AXIS), jax.lax.axis_index(AXIS)) if split_faces else (1, 0)

    def add_chunk(number: Int[Array, ""], totals: tuple[Scores, Pattern]) -> tuple[Scores, Pattern]:
        items = (number * chunk + jnp.arange(chunk)) * sharers + turn
        owners = queue[jnp.minimum(items, work - 1) // faces]
        results = score_and_gradient(objective, patterns.take(owners), tick.first_showing + items % faces)
        belongs = jnp.arange(slots)[:, None] == jnp.where(items < work, owners, -1)[None]

        def add(total: Array, values: Array) -> Array:
            # A scatter's order varies on a GPU, and a matrix product would spread one restart's NaN.
            return total + jnp.where(jnp.expand_dims(belongs, range(2, total.ndim + 1)), values[None], 0).sum(
                1
            )

        return jax.tree.map(add, totals, results)

    models = sum(len(stack.thresholds) for stack in objective.stacks)
    scores = Scores(jnp.zeros(slots), jnp.zeros(slots), jnp.zeros((slots, models)))
    zeros = scores, jax.tree.map(jnp.zeros_like, patterns._replace(family=None))
    totals = jax.lax.fori_loop(0, -(-work // (chunk * sharers)), add_chunk, zeros)
    if split_faces:
        totals = jax.lax.psum(totals, AXIS)
    return jax.tree.map(lambda total: total / faces, totals)
