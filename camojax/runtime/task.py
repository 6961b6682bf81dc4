"""What a sweep's search is given: faces, the models to defeat, and groups of restarts that compete."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Float, Int, UInt8, UInt32

from camojax.patterns.space import Space
from camojax.recognisers.recogniser import Recogniser
from camojax.runtime.schedule import Schedule
from camojax.search.losses import MarginLoss, mean_margin
from camojax.search.objective import Anchors, Objective, Samples
from camojax.search.optimisers import default_optimiser
from camojax.types import Crops, Embeddings, Masks, Numbers, Params, Scalar

MAX_FACES = 8192  # on each device, at 50 kB each, or 175 kB with a surface
MAX_TEXTURES = 1024  # at 0.6 MB each. With more restarts, patterns are rendered on each face
MIN_HEADROOM = 0.01  # untrained weights leave none


@dataclass(frozen=True, eq=False)
class AnchoredModel:
    """A recogniser with its threshold, and an anchor for each of the task's faces."""

    recogniser: Recogniser
    threshold: float
    anchors: Embeddings
    clean: Float[np.ndarray, " pairs"]  # the unpainted cosines of the task's faces, and then of any others

    @property
    def headroom(self) -> float:
        """The unit of this model's margins: the distance from its threshold to a typical unpainted pair."""
        return max(float(self.clean.mean()) - self.threshold, MIN_HEADROOM)

    @property
    def all_anchors(self) -> Anchors:
        """What each of the task's faces is compared with."""
        return Anchors(*(np.asarray(x, np.float32) for x in (self.anchors, self.threshold, self.headroom)))


class SearchFaces(NamedTuple):
    """The faces that a search paints. They are an argument of its programs, or they would be compiled in."""

    crops: UInt8[Numbers, "faces 112 112 3"]
    masks: UInt8[Numbers, "faces 112 112"]
    surfaces: Any  # the camera painter's arrays for each face, or None for flat paint
    key: UInt32[Numbers, "2"]  # the bits of the random key of every error of hand and camera
    opacity: Scalar

    @staticmethod
    def of(crops: Crops, masks: Masks, surfaces: Any, opacity: float, seed: int) -> "SearchFaces":
        """Takes the opacity and the seed as plain numbers."""
        key = np.random.SeedSequence(seed).generate_state(2)
        return SearchFaces(crops, masks, surfaces, key, np.array(opacity, np.float32))

    def samples(self, indices: Int[Numbers, " n"]) -> Samples:
        """Returns a sample for each index. An index past the last face repeats a face, with new errors."""
        key = jax.random.wrap_key_data(self.key, impl="threefry2x32")
        keys = jax.random.key_data(jax.vmap(partial(jax.random.fold_in, key))(indices))
        faces = jax.tree.map(lambda leaf: jnp.asarray(leaf)[indices % len(leaf)], self[:3])
        # pyrefly: ignore[bad-argument-count]
        return Samples(*faces, keys, jnp.full(len(indices), self.opacity))


@dataclass(frozen=True)
class Population:
    """Restarts that face the same models in the same space, and are halved together."""

    models: tuple[AnchoredModel, ...]
    space: Space

    @property
    def names(self) -> tuple[str, ...]:
        """The names of this population's models."""
        return tuple(model.recogniser.name for model in self.models)


@dataclass(frozen=True)
class Task:
    """A whole search."""

    crops: Crops  # in the order that steps use them
    masks: Masks
    populations: Sequence[Population]
    schedule: Schedule
    opacity: float
    seed: int
    surfaces: Any = None  # with them, the camera painter is used
    loss: MarginLoss = mean_margin
    focus: float = 0
    optimiser: optax.GradientTransformation | None = None
    given_starts: Sequence[Params] = ()  # in place of random ones
    adam: bool = False  # in place of the space's own optimiser

    @cached_property
    def starts(self) -> list[Params]:
        """A batch of patterns for each population."""
        rng, count = np.random.default_rng(self.seed), self.schedule.rounds[0].restarts
        return list(self.given_starts) or [each.space.starts(rng, count) for each in self.populations]

    @property
    def evaluations(self) -> int:
        """The gradient evaluations of the whole search, if nothing stops early."""
        return self.schedule.evaluations * sum(self.models_per_step)

    @property
    def models_per_step(self) -> list[int]:
        """How many models a step uses, for each population."""
        return [len(self.schedule.models_at(0, len(each.models))) for each in self.populations]

    def optimiser_for(self, space: Space) -> optax.GradientTransformation:
        """Returns the user's optimiser, or else the space's own at the schedule's learning rates."""
        rounds = tuple((stage.steps, stage.learning_rate) for stage in self.schedule.rounds)
        return self.optimiser or default_optimiser(space, rounds, self.adam)

    @property
    def faces(self) -> SearchFaces:
        """The arrays that the painter needs."""
        return SearchFaces.of(self.crops, self.masks, self.surfaces, self.opacity, self.seed)

    def objective(self, population: Population) -> Objective:
        """Returns the functions that a population's loss is made of."""
        objective = Objective.of(population.space, self.loss, self.focus)
        too_many = self.schedule.rounds[0].restarts > MAX_TEXTURES
        return replace(objective, textured=False) if too_many else objective
