"""A face recogniser: aligned RGB crops in, unit vectors out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import jax
import numpy as np
from jaxtyping import Array, Float

from camojax.types import Embeddings, Pixels, Weights

# Pure, with its preprocessing inside. Equal for models that share a graph, which then compile once.
Network: TypeAlias = Callable[[Weights, Float[Array, "n 112 112 3"]], Float[Array, "n features"]]


@dataclass(frozen=True, eq=False)
class Recogniser:
    name: str
    network: Network
    weights: Weights
    digest: str  # of the weights and the preprocessing
    threshold: float | None = None  # stored with the model
    teachers: dict[str, str] = field(
        default_factory=dict
    )  # name -> digest of the models it was distilled from
    made_up: bool = False  # untrained weights, for tests and benchmarks: excused from telling faces apart

    def embed(self, faces: Pixels) -> Embeddings:
        """Unit vectors for aligned crops of RGB values from 0 to 255."""
        run = jax.jit(self.network)
        parts = [run(self.weights, np.asarray(faces[i : i + 8], np.float32)) for i in range(0, len(faces), 8)]
        vectors = np.concatenate(parts)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
