"""What a sweep's step costs on one device, beside the same step in one compiled `lax.scan`."""

import math
import statistics
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from camojax.benchmark.engine import Engine
from camojax.benchmark.timing import Job, rate, rates_in_turn, seconds
from camojax.devices import AXIS, Devices, compiler_options
from camojax.patterns.space import take
from camojax.recognisers.recogniser import cast_to_bf16
from camojax.search.algorithm import SearchState, init_from, step
from camojax.search.objective import ensemble_loss

FEWEST_STEPS = 16


@dataclass(frozen=True)
class StepCost:
    """The milliseconds of one step of one restart."""

    faces: int
    sweep: float
    scan: float
    ratio: float  # the sweep's time over the scan's, as the median of the repeats
    scan_compile_seconds: float  # which a scan pays again for each space, ensemble and round


def measure_step_cost(engine: Engine, faces: int, repeats: int, least_seconds: float) -> StepCost:
    """Times both loops in turn, on the first model of the engine's task."""
    one = Devices(Mesh(engine.devices.mesh.devices[:1], (AXIS,)), min(faces, engine.devices.chunk))
    engine = replace(engine, devices=one)
    steps = max(FEWEST_STEPS, math.ceil(rate(engine.step(1, faces, FEWEST_STEPS)) * least_seconds / faces))
    task, population = engine.task, engine.task.populations[0]
    model, space = population.models[0], population.space
    recogniser = cast_to_bf16(model.recogniser) if engine.in_bfloat16 else model.recogniser
    loss_fn = ensemble_loss(task.objective(population), [recogniser.network])
    optimiser = task.optimiser_for(space)

    def search(state: SearchState, search_faces: Any, anchors: Any, weights: Any) -> Any:
        def one_step(state: SearchState, indices: jax.Array) -> Any:
            chosen = anchors._replace(embeddings=anchors.embeddings[indices % len(anchors.embeddings)])
            return step(
                state, (search_faces.samples(indices), [chosen]), [weights], loss_fn, space, optimiser
            )

        return jax.lax.scan(one_step, state, jnp.arange(steps * faces).reshape(steps, faces))

    scan = jax.jit(search, compiler_options=compiler_options(one.platform))
    inputs = one.put(
        (init_from(take(task.starts[0], 0), optimiser), task.faces, model.all_anchors, recogniser.weights)
    )
    compiling = seconds(lambda: scan.lower(*inputs).compile())
    scanned = Job(lambda: jax.block_until_ready(scan(*inputs)), steps * faces)
    rates = rates_in_turn({"sweep": engine.step(1, faces, steps), "scan": scanned}, repeats, least_seconds)
    ours, theirs = (1000 * faces / statistics.median(each) for each in rates.values())
    ratio = statistics.median(b / a for a, b in zip(*rates.values(), strict=True))
    return StepCost(faces, ours, theirs, ratio, compiling)
