"""What a sweep's search is given: faces, the models to defeat, and groups of restarts that compete."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import Float

from camojax.patterns.space import Space
from camojax.recognisers.recogniser import Recogniser
from camojax.runtime.schedule import Schedule
from camojax.search.losses import MarginLoss, mean_margin
from camojax.search.objective import Anchors, Objective
from camojax.search.optimisers import default_optimiser
from camojax.types import Crops, Embeddings, Indices, Masks, Params

MIN_HEADROOM = 0.01  # untrained weights leave none


@dataclass(frozen=True, eq=False)
class AnchoredModel:
    """A recogniser with its threshold, and an anchor for each of the task's faces."""

    recogniser: Recogniser
    threshold: float
    anchors: Embeddings
    clean: Float[np.ndarray, " faces"]  # each face's cosine with its anchor, unpainted

    @property
    def headroom(self) -> float:
        """From the threshold up to the typical unpainted pair: the unit of this model's margins."""
        return max(float(self.clean.mean()) - self.threshold, MIN_HEADROOM)

    def anchors_for(self, faces: Indices) -> Anchors:
        """What these of the task's faces are compared with."""
        levels = (np.full(len(faces), level, np.float32) for level in (self.threshold, self.headroom))
        return Anchors(np.asarray(self.anchors[faces], np.float32), *levels)


@dataclass(frozen=True)
class Population:
    """Restarts that face the same models in the same space, and are halved together."""

    models: tuple[AnchoredModel, ...]
    space: Space

    @property
    def names(self) -> tuple[str, ...]:
        """Of the models."""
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
        """Of the whole search, if nothing stops early."""
        return self.schedule.evaluations * sum(self.models_per_step)

    @property
    def models_per_step(self) -> list[int]:
        """For each population."""
        return [len(self.schedule.models_at(0, len(each.models))) for each in self.populations]

    def optimiser_for(self, space: Space) -> optax.GradientTransformation:
        """The user's, or else the space's own at the schedule's learning rates."""
        rounds = tuple((stage.steps, stage.learning_rate) for stage in self.schedule.rounds)
        return self.optimiser or default_optimiser(space, rounds, self.adam)

    def objective(self, population: Population) -> Objective:
        """The arrays and functions that a population's gradients are computed from."""
        return Objective(
            jax.tree_util.Partial(population.space.render),
            jax.tree_util.Partial(self.loss),
            self.crops,
            self.masks,
            self.surfaces,
            np.random.SeedSequence(self.seed).generate_state(2),
            np.array(self.opacity, np.float32),
            np.array(self.focus, np.float32),
        )
