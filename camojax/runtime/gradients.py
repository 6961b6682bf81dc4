"""A step's gradients, accumulated on the devices over chunks of samples.

A sample is one restart's pattern on one face. For each chunk the host queues one program that paints, one
for each model, and one that goes back through the painter. All have fixed shapes, so they compile once for a
whole search, and none takes anything from the host or returns anything to it.
"""

from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int

from camojax.devices import AXIS, EACH, SAME, Devices, Kernel, Program, side_by_side
from camojax.patterns.space import take
from camojax.recognisers.recogniser import Network, cast_to_bf16
from camojax.runtime.hoisting import hoist
from camojax.runtime.task import MAX_FACES, AnchoredModel, Population, SearchFaces, Task
from camojax.search.algorithm import trainable, with_trainable
from camojax.search.objective import Anchors, Images, Objective, Rendered, Scores, margins_of
from camojax.types import CROP, Numbers, Params, Weights

FEWEST_ROWS = 64  # in a `Workspace`, so that most searches share their compiled painter
RENDERED_AT_ONCE = 8  # patterns, which bounds the memory of a dear space
# XLA's CPU client deadlocks in a collective once 32 programs are queued. A model's comes with up to four.
MODELS_QUEUED_ON_CPU = 5


class Position(NamedTuple):
    """Which samples come next. A step tries every running restart on the same faces."""

    restarts: Int[Numbers, ""]  # that are running
    faces: Int[Numbers, ""]  # for each restart at each step
    first: Int[Numbers, ""]  # the index of this step's first face
    done: Int[Numbers, ""]  # samples of this step


class Workspace(NamedTuple):
    """What the programs of a step pass on. It has a row for each restart, and more rows that are unused."""

    position: Position
    patterns: Rendered
    sums: tuple[Scores, Rendered]  # each device's own, of its samples' scores and gradients


# pyrefly: ignore[bad-argument-type]
WORKSPACE = Workspace(SAME, SAME, EACH)


class Gradients:
    """Queues the work on one population's samples."""

    def __init__(
        self, task: Task, population: Population, devices: Devices, in_bfloat16: Collection[str] = ()
    ) -> None:
        self.devices, self.objective = devices, task.objective(population)
        self._most_restarts = task.schedule.rounds[0].restarts
        self._faces = devices.put(task.faces)
        self._models = margin_programs(population.models, devices, in_bfloat16)
        self._paint = devices.program(PAINT, self.objective, devices.chunk)
        self._backpropagate = devices.program(BACKPROPAGATE, self.objective, devices.chunk)
        self._queued: deque[Array] = deque()

    def start(self, params: Params, position: Position) -> Workspace:
        """Returns a workspace for patterns that are on the devices."""
        rows = 1 << (max(FEWEST_ROWS, self._most_restarts, position.restarts) - 1).bit_length()
        program = self.devices.program(START, self.objective, rows)
        return program(params, self.devices.put(jax.tree.map(np.int32, position)))

    def chunks(self, samples: int) -> int:
        """Returns how many calls of `accumulate` a step of so many samples takes."""
        return -(-samples // (self.devices.mesh.size * self.devices.chunk))

    def accumulate(self, workspace: Workspace, models: Sequence[int]) -> Workspace:
        """Queues the next chunk on each device. `models` are the places of those that look at it."""
        images, faces, pullback = self._paint(self._faces, workspace)
        by_model = []
        for number in models:
            by_model.append(self._models[number]((images, faces)))
            if self.devices.platform == "cpu":
                self._limit_queue(by_model[-1][0])
        return self._backpropagate(workspace, pullback, by_model)

    def _limit_queue(self, result: Array) -> None:
        """Waits for an earlier model's result, while later ones keep the devices busy."""
        self._queued.append(result)
        if len(self._queued) > MODELS_QUEUED_ON_CPU:
            self._queued.popleft().block_until_ready()

    def __call__(
        self, params: Params, first: int, faces: int, models: Sequence[int]
    ) -> tuple[Scores, Params]:
        """Returns each pattern's mean scores and gradient on some faces. It waits for the devices."""
        count, params = len(jax.tree.leaves(params)[0]), self.devices.put(params)
        workspace = self.start(params, Position(count, faces, first, 0))
        for _ in range(self.chunks(count * faces)):
            workspace = self.accumulate(workspace, models)
        average = self.devices.program(Program(means, (SAME, WORKSPACE), SAME), self.objective)
        return jax.device_get(average(params, workspace))


@dataclass(frozen=True)
class MarginGradient:
    """Gives one model's margin for each image, and its gradient with respect to the image."""

    network: Network

    def __call__(
        self, shared: tuple[Weights, Anchors], items: tuple[Images, Int[Array, " n"]]
    ) -> tuple[Float[Array, " n"], Images]:
        (weights, anchors), (images, faces) = shared, items
        anchors = anchors._replace(embeddings=anchors.embeddings[faces])
        margins, pullback = jax.vjp(lambda x: margins_of(self.network, weights, x, anchors), images)
        return margins, pullback(jnp.ones_like(margins))[0]


def margin_programs(
    models: Sequence[AnchoredModel], devices: Devices, in_bfloat16: Collection[str]
) -> list[Callable[[tuple[Images, Numbers]], tuple[Float[Array, " n"], Images]]]:
    """Compiles each model's `MarginGradient`, side by side, and puts its weights on the devices."""
    count = devices.mesh.size * devices.chunk
    blank = devices.put((np.zeros((count, CROP, CROP, 3), np.float32), np.zeros(count, np.int32)), split=True)

    def prepare(model: AnchoredModel) -> Callable[..., Any]:
        recogniser = model.recogniser
        weights = (cast_to_bf16(recogniser) if recogniser.name in in_bfloat16 else recogniser).weights
        # With as many rows whatever the faces, one compiled network serves every search.
        anchors = model.all_anchors
        padded = np.pad(anchors.embeddings, [(0, -len(anchors.embeddings) % MAX_FACES), (0, 0)])
        shared, name = (weights, anchors._replace(embeddings=padded)), recogniser.graph_name
        kernel: Kernel = MarginGradient(recogniser.network)
        kernel, shared = hoist(kernel, name and f"margins of {name}", devices, shared, blank)
        program = devices.program(MARGINS, kernel)
        program.lower(shared, blank).compile()
        return partial(program, shared)

    return side_by_side(prepare, models, lambda model: model.recogniser.network)


def paint(objective: Objective, chunk: int, faces: SearchFaces, workspace: Workspace) -> tuple[Any, ...]:
    """Returns a device's next images, the face that each shows, and the pullback to their patterns."""
    rows, indices, _ = _next_samples(workspace.position, chunk)
    patterns, samples = take(workspace.patterns, rows), faces.samples(indices)
    images, pullback = jax.vjp(
        lambda numbers: jax.vmap(objective.paint)(with_trainable(patterns, numbers), samples),
        trainable(patterns),
    )
    # Some of its arrays are scalars, which need an axis to be sharded along.
    return images, indices % len(faces.crops), take(pullback, None)


def backpropagate(
    objective: Objective,
    chunk: int,
    workspace: Workspace,
    pullback: Any,
    by_model: Sequence[tuple[Float[Array, " n"], Images]],
) -> Workspace:
    """Adds the scores and gradients of a device's chunk to its sums, given each model's `MarginGradient`."""
    position, patterns, sums = workspace
    rows, _, is_real = _next_samples(position, chunk)

    def score(params: Params, margins: Float[Array, " models"]) -> tuple[Any, Scores]:
        def loss(numbers: Params, margins: Float[Array, " models"]) -> Scores:
            return objective.score(with_trainable(params, numbers), margins)

        scores, gradients = jax.value_and_grad(loss, (0, 1), has_aux=True)(trainable(params), margins)
        return gradients, Scores(*scores)

    margins = jnp.stack([margins for margins, _ in by_model], axis=1)
    (direct, to_margins), scores = jax.vmap(score)(take(patterns.params, rows), margins)
    to_images = sum(to_margins[:, n, None, None, None] * each for n, (_, each) in enumerate(by_model))
    (gradients,) = take(pullback, 0)(to_images)
    gradients = gradients._replace(params=jax.tree.map(jnp.add, gradients.params, direct))
    # Padding goes to a row past the end, where it is dropped.
    rows = jnp.where(is_real, rows, sums[0].loss.shape[1])
    sums = jax.tree.map(lambda total, new: total.at[0, rows].add(new, mode="drop"), sums, (scores, gradients))
    done = position.done + chunk * jax.lax.axis_size(AXIS)
    return Workspace(position._replace(done=done), patterns, sums)


def means(objective: Objective, params: Params, workspace: Workspace) -> tuple[Scores, Params]:
    """Returns each restart's mean scores and gradient over all the devices, with one collective."""
    count = len(jax.tree.leaves(params)[0])
    scores, to_rendered = jax.tree.map(lambda total: total[0, :count], workspace.sums)

    def to_params(params: Params, cotangent: Rendered) -> Params:
        _, pullback = jax.vjp(
            lambda x: trainable(objective.prepare(with_trainable(params, x))), trainable(params)
        )
        return pullback(cotangent)[0]

    flat, unravel = ravel_pytree((scores, _for_each(objective, to_params, params, to_rendered)))
    return unravel(jax.lax.psum(flat, AXIS) / workspace.position.faces)


def next_step(objective: Objective, params: Params, workspace: Workspace) -> Workspace:
    """Returns the workspace with new patterns, empty sums and the next step's faces."""
    (position, patterns, sums), count = workspace, len(jax.tree.leaves(params)[0])
    rendered = _for_each(objective, objective.prepare, params)
    return Workspace(
        position._replace(first=position.first + position.faces, done=jnp.int32(0)),
        jax.tree.map(lambda table, new: table.at[:count].set(new), patterns, rendered),
        jax.tree.map(lambda total: total.at[:, :count].set(0), sums),
    )


def start(objective: Objective, rows: int, params: Params, position: Position) -> Workspace:
    """Returns a workspace of so many rows, which holds these patterns."""
    shapes = jax.eval_shape(objective.prepare, take(params, 0))
    patterns = jax.tree.map(lambda x: jnp.zeros((rows, *x.shape), x.dtype), shapes)
    sums = take((Scores(jnp.zeros(rows), jnp.zeros(rows)), trainable(patterns)), None)
    return next_step(objective, params, Workspace(position, patterns, sums))._replace(position=position)


def _next_samples(position: Position, chunk: int) -> tuple[Array, Array, Array]:
    """Returns the restart and the face of each of this device's next samples, and which are not padding."""
    places = position.done + chunk * jax.lax.axis_index(AXIS) + jnp.arange(chunk)
    rows, faces = jnp.divmod(places, position.faces)
    return jnp.minimum(rows, position.restarts - 1), position.first + faces, rows < position.restarts


def _for_each(objective: Objective, function: Callable[..., Any], *batches: Any) -> Any:
    if not objective.textured:
        return jax.vmap(function)(*batches)
    return jax.lax.map(lambda each: function(*each), batches, batch_size=RENDERED_AT_ONCE)


def run_model(kernel: Kernel, shared: Any, items: Any) -> Any:
    """Runs one model's `MarginGradient`, or a kernel that stands for it."""
    return kernel(shared, items)


START = Program(start, (SAME, SAME), WORKSPACE)
PAINT = Program(paint, (SAME, WORKSPACE), EACH)
MARGINS = Program(run_model, (SAME, EACH), EACH)
BACKPROPAGATE = Program(backpropagate, (WORKSPACE, EACH, EACH), WORKSPACE, donated=(0,))
