"""A face recogniser: aligned RGB crops in, unit vectors out."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from camojax.devices import BLOCK, Block, Devices, Kernel
from camojax.errors import InputError
from camojax.files.fingerprints import hash_function, hash_tree
from camojax.files.hashing import hash_values
from camojax.ops.platforms import on_cpu
from camojax.program_cache import traced_once
from camojax.recognisers.preprocessing import Preprocessing
from camojax.types import CROP, Embeddings, Numbers, Weights

# Pure, with its preprocessing inside. Equal for models that share a graph, which then compile once.
Network: TypeAlias = Callable[[Weights, Float[Array, "n 112 112 3"]], Float[Array, "n features"]]

CPU_CHUNK = 4  # faces in a network at once: more would not stay in the cache


class BuiltInNetwork:
    """Marks a network of our own. Its repr identifies it, and its kernels may be cast to bfloat16."""


@dataclass(frozen=True, eq=False)
class Recogniser:
    """A face recogniser. Call it inside JAX for gradients, or use `embed` for many faces.

    Args:
        name: Its name in reports.
        network: Maps n x 112 x 112 x 3 RGB values from 0 to 255 to n vectors. It is a pure function of
            `(weights, faces)`, a function of `faces` alone, a Flax NNX module, or a Flax Linen module.
        weights: The function's first argument, or a Linen module's variables.
        digest: What patterns remember it by. By default, a hash of the weights and the function.
        threshold: The cosine from which two faces match, for sets that are too small to fit one on.
        teachers: The name and digest of each model that it was distilled from.
        random_init: Whether it is untrained, and so excused from telling faces apart.
    """

    name: str
    network: Any
    weights: Weights = None
    digest: str = ""
    threshold: float | None = None
    teachers: dict[str, str] = field(default_factory=dict)
    random_init: bool = False
    user_preprocessing: Preprocessing | None = None  # if it came from a user's TOML file, which may be wrong

    def __post_init__(self) -> None:
        for name, value in zip(("network", "weights"), _as_function(self.network, self.weights), strict=True):
            object.__setattr__(self, name, value)
        object.__setattr__(self, "digest", self.digest or self.cache_key)

    def __call__(self, faces: Shaped[Numbers, "n 112 112 3"]) -> Float[Array, "n features"]:
        """Unit vectors, by a computation that JAX can jit and differentiate."""
        vectors = self.network(self.weights, jnp.asarray(faces, float))
        return vectors / jnp.linalg.norm(vectors, axis=1, keepdims=True)

    def embed(self, faces: Numbers | Block) -> Embeddings:
        """Unit vectors for aligned crops of RGB values from 0 to 255, computed on every local device."""
        devices, kernel = scoring_devices(), self._kernel()
        if isinstance(faces, Block):
            vectors = faces.apply(kernel, self._placed_weights).collect()
        elif np.shape(faces)[1:] == (CROP, CROP, 3):
            vectors = devices.map(kernel, self._placed_weights, np.asarray(faces), np.float32)
        else:
            raise InputError(
                f"embed takes N x {CROP} x {CROP} x 3 aligned crops, not an array of shape {np.shape(faces)}."
            )
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if not (np.isfinite(lengths) & (lengths > 0)).all():
            raise InputError(
                f"{self.name} gave an embedding that is zero or not finite: check its weights and scaling."
            )
        return vectors / lengths

    def compile(self) -> None:
        """Compiles `embed`'s program ahead of its first use."""
        nothing = np.zeros((0, CROP, CROP, 3), np.float32)
        scoring_devices().compile(self._kernel(), self._placed_weights, nothing)

    def _kernel(self) -> Kernel:
        chunk = jax.ShapeDtypeStruct((scoring_devices().chunk, CROP, CROP, 3), np.float32)
        name = self.graph_name and f"embeddings of {self.graph_name}"
        return traced_once(_Embed(self.network), name, self._placed_weights, chunk)

    @property
    def graph_name(self) -> str | None:
        """What identifies a network of our own, whatever its weights. A user's function has none."""
        return repr(self.network) if isinstance(self.network, BuiltInNetwork) else None

    @cached_property
    def cache_key(self) -> str:
        """A hash of the weights and the function themselves, whatever `digest` says."""
        if isinstance(self.network, BuiltInNetwork):
            return hash_values(self.network, hash_tree(self.weights))
        faces = jax.ShapeDtypeStruct((2, CROP, CROP, 3), np.float32)
        if len(shape := jax.eval_shape(self.network, self.weights, faces).shape) != 2 or shape[0] != 2:
            raise InputError(f"{self.name} gave the shape {shape} for 2 faces: return one vector for each.")
        return hash_values(hash_function(self.network, self.weights, faces), hash_tree(self.weights))

    @cached_property
    def _placed_weights(self) -> Weights:
        return scoring_devices().put(self.weights)


def scoring_devices() -> Devices:
    """Where faces are embedded."""
    return Devices.local(CPU_CHUNK if on_cpu() else BLOCK)


def cast_to_bf16(recogniser: Recogniser) -> Recogniser:
    """A built-in network with bfloat16 kernels. They have float32's range, where float16's would overflow."""

    def cast(path: tuple, leaf: np.ndarray) -> np.ndarray:
        is_kernel = jax.tree_util.keystr(path, simple=True).endswith("kernel")
        return leaf.astype(jnp.bfloat16) if is_kernel else leaf

    if not isinstance(recogniser.network, BuiltInNetwork):
        return recogniser
    return replace(recogniser, weights=jax.tree.map_with_path(cast, recogniser.weights))


@dataclass(frozen=True)
class _Embed:
    network: Network

    def __call__(self, weights: Weights, faces: Array) -> Array:
        return self.network(weights, faces).astype(jnp.float32)


def _as_function(network: Any, weights: Weights) -> tuple[Any, Weights]:
    """Any kind of network as a function of (weights, faces), and its weights."""
    packages = {kind.__module__.rpartition(".")[0] for kind in type(network).__mro__}
    if "flax.nnx" in packages:
        from flax import nnx  # slow to import

        frozen = nnx.clone(network)
        frozen.eval()
        graph, state = nnx.split(frozen)
        return lambda state, faces: nnx.merge(graph, state, copy=True)(faces), nnx.to_pure_dict(state)
    if "flax.linen" in packages:
        if weights is None:
            raise InputError("A Linen module needs its variables: pass them as `weights`.")
        return network.apply, weights
    return (lambda _, faces: network(faces), {}) if weights is None else (network, weights)
