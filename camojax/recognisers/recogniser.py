"""A face recogniser: aligned RGB crops in, unit vectors out."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from camojax.devices import BLOCK, Block, Devices, Kernel, full_precision
from camojax.errors import InputError
from camojax.files.fingerprints import hash_function, hash_tree
from camojax.files.hashing import hash_values
from camojax.ops.platforms import on_cpu
from camojax.program_cache import traced_once
from camojax.recognisers.preprocessing import Preprocessing
from camojax.types import CROP, Embeddings, Numbers, Weights

# A pure function with its preprocessing inside. Models that share a graph have equal ones, and compile once.
type Network = Callable[[Weights, Float[Array, "n 112 112 3"]], Float[Array, "n features"]]

CPU_CHUNK = 4  # faces in a network at once: more would not stay in the cache
# The arguments and attributes by which Flax code asks for inference.
_INFERENCE = dict.fromkeys(["train", "training", "is_training"], False)
_INFERENCE |= dict.fromkeys(["deterministic", "use_running_average"], True)
_SAME_EMBEDDING = 0.999  # the least cosine that rounding alone can explain


class BuiltInNetwork:
    """Marks a network of our own. Its repr identifies it, and its kernels may be cast to bfloat16."""

    may_mix_faces = False  # whether a face's embedding could depend on the rest of its batch


@dataclass(frozen=True, eq=False)
class Recogniser:
    """A face recogniser. Call it inside JAX for gradients, or use `embed` for many faces.

    Args:
        name: Its name in reports.
        network: Maps n x 112 x 112 x 3 RGB values from 0 to 255 to n vectors. It is a pure function of
            `(weights, faces)`, a function of `faces` alone, a Flax NNX module, or a Flax Linen module.
            Arguments such as `train` and `deterministic` are set for inference.
        weights: The function's first argument, or a Linen module's variables.
        digest: The identity that patterns store for it. The default hashes the weights and the function.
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
        if not isinstance(self.network, BuiltInNetwork | _UserNetwork):
            function, weights = _as_function(self.network, self.weights)
            object.__setattr__(self, "network", _UserNetwork(function, self.name))
            object.__setattr__(self, "weights", weights)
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
        elif (shape := np.shape(faces))[1:] == (CROP, CROP, 3):
            vectors = devices.map(kernel, self._placed_weights, np.asarray(faces), np.float32)
        else:
            raise InputError(f"embed takes N x {CROP} x {CROP} x 3 aligned crops, not the shape {shape}.")
        vectors = np.asarray(vectors, np.float32)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if not (np.isfinite(lengths) & (lengths > 0)).all():
            raise InputError(f"{self.name}'s embedding is zero or not finite: check its weights and scaling.")
        return vectors / lengths

    def compile(self) -> None:
        """Compiles `embed`'s program ahead of its first use."""
        nothing = np.zeros((0, CROP, CROP, 3), np.float32)
        scoring_devices().compile(self._kernel(), self._placed_weights, nothing)

    def _kernel(self) -> Kernel:
        chunk = jax.ShapeDtypeStruct((scoring_devices().chunk, CROP, CROP, 3), np.float32)
        name = self.graph_name and f"embeddings of {self.graph_name}"
        return traced_once(self.network, name, self._placed_weights, chunk)

    @property
    def graph_name(self) -> str | None:
        """A name for a built-in network's graph, whatever its weights. A user's function has none."""
        return repr(self.network) if isinstance(self.network, BuiltInNetwork) else None

    @cached_property
    def cache_key(self) -> str:
        """A hash of the weights and the function, whatever `digest` says. Runs store it, to resume by."""
        if isinstance(self.network, BuiltInNetwork):
            return hash_values(self.network, hash_tree(self.weights))
        faces = jax.ShapeDtypeStruct((2, CROP, CROP, 3), np.float32)
        return hash_values(hash_function(self.network, self.weights, faces), hash_tree(self.weights))

    @cached_property
    def _placed_weights(self) -> Weights:
        """The weights on the devices. They are placed once, so the network is checked here too."""
        weights = scoring_devices().put(self.weights)
        if self.network.may_mix_faces:
            _require_repeatable(self, weights)
        return weights


def _require_repeatable(recogniser: Recogniser, placed_weights: Weights) -> None:
    """Embeds two pictures twice, in other places of another batch and with the network traced anew."""
    rng, devices = np.random.default_rng(0), scoring_devices()
    pictures = np.array([rng.uniform(0, top, (CROP, CROP, 3)) for top in (255, 190, 130, 70)], np.float32)
    first = devices.map(recogniser.network, placed_weights, pictures)[[3, 0]].astype(float)
    with full_precision(devices.platform):
        again = np.asarray(jax.jit(partial(recogniser.network))(recogniser.weights, pictures[[3, 0]]), float)
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(again, axis=1)
    if ((first * again).sum(axis=1) < _SAME_EMBEDDING * lengths).any():
        raise InputError(
            f"{recogniser.name}'s embedding of a face changes with its batch or between calls, as in "
            "training: turn its dropout off, and have its batch norms use their stored statistics."
        )


def scoring_devices() -> Devices:
    """The devices on which faces are embedded."""
    return Devices.local(CPU_CHUNK if on_cpu() else BLOCK)


def cast_to_bf16(recogniser: Recogniser) -> Recogniser:
    """Casts a built-in network's kernels to bfloat16, which has float32's range. float16 would overflow."""

    def cast(path: tuple, leaf: np.ndarray) -> np.ndarray:
        is_kernel = jax.tree_util.keystr(path, simple=True).endswith("kernel")
        return leaf.astype(jnp.bfloat16) if is_kernel else leaf

    if not isinstance(recogniser.network, BuiltInNetwork):
        return recogniser
    return replace(recogniser, weights=jax.tree.map_with_path(cast, recogniser.weights))


@dataclass(frozen=True)
class _UserNetwork:
    """A user's function, which may return other values beside the embeddings."""

    function: Callable[..., Any]
    name: str = field(compare=False)
    may_mix_faces = True

    def __call__(self, weights: Weights, faces: Array) -> Array:
        try:
            outputs = jax.tree.leaves(self.function(weights, faces))
        except Exception as error:
            reason = str(error).partition("\n")[0]
            cure = "Pass a function that calls it for inference, with every argument that it needs."
            raise InputError(f"{self.name} failed on a batch of faces ({reason}). {cure}") from error
        vectors = [y for y in outputs if jnp.ndim(y) == 2 and len(y) == len(faces) and y.shape[1] > 1]
        if len(vectors) != 1:
            found = f"the shapes {list(map(jnp.shape, outputs))} for {len(faces)} faces"
            raise InputError(f"{self.name} gave {found}: return one vector for each face, its embedding.")
        return vectors[0]


def _as_function(network: Any, weights: Weights) -> tuple[Any, Weights]:
    """Splits any kind of network into its weights and a function of (weights, faces) for inference."""
    packages = {kind.__module__.rpartition(".")[0] for kind in type(network).__mro__}
    if "flax.nnx" in packages:
        from flax import nnx  # slow to import

        frozen = nnx.clone(network)
        frozen.eval(training=False, is_training=False)
        (graph, state), modes = nnx.split(frozen), _inference_arguments(frozen)
        return lambda state, x: nnx.merge(graph, state, copy=True)(x, **modes), nnx.to_pure_dict(state)
    if "flax.linen" in packages:
        if weights is None:
            raise InputError("A Linen module needs its variables: pass them as `weights`.")
        frozen = network.clone(**{key: value for key, value in _INFERENCE.items() if key in vars(network)})
        return partial(frozen.apply, **_inference_arguments(frozen)), weights
    function = partial(network, **modes) if (modes := _inference_arguments(network)) else network
    return (lambda _, faces: function(faces), {}) if weights is None else (function, weights)


def _inference_arguments(network: Any) -> dict[str, bool]:
    """The arguments that a network needs to run in inference, because their defaults say otherwise."""
    defaults = {}
    with suppress(TypeError, ValueError):  # some callables have no signature
        defaults = {key: each.default for key, each in inspect.signature(network).parameters.items()}
    # In Flax, a default of None defers to the attribute of that name, and giving both is an error.
    defaults |= {key: getattr(network, key, None) for key in defaults if defaults[key] is None}
    return {key: value for key, value in _INFERENCE.items() if defaults.get(key, value) is not value}
