"""A hash of what a JAX function computes, so that an edited function is never taken for the old one."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend import core

from camojax.files.hashing import hash_values


def hash_function(function: Callable[..., Any], *arguments: Any) -> str:
    """Hashes the traced program, and every array that it closes over. Nothing is compiled."""
    traced = jax.make_jaxpr(function)(*arguments)
    return hash_values(re.sub(r" at 0x[0-9a-f]+", "", str(traced)), hash_tree(list(_constants(traced))))


def hash_tree(tree: Any) -> str:
    """Hashes a pytree's arrays."""
    return hash_values(*map(np.asarray, jax.tree.leaves(keys_to_bits(tree))))


def keys_to_bits(tree: Any) -> Any:
    """Replaces a pytree's random keys, which NumPy cannot hold, with plain arrays."""

    def is_key(leaf: Any) -> bool:
        return jax.dtypes.issubdtype(getattr(leaf, "dtype", float), jax.dtypes.prng_key)

    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if is_key(leaf) else leaf, tree)


def _constants(program: Any) -> Iterator[Any]:
    yield from getattr(program, "consts", ())
    for equation in getattr(program, "eqns", ()):
        yield from (atom.val for atom in equation.invars if isinstance(atom, core.Literal))
        for inner in jax.tree.leaves(equation.params):
            yield from _constants(inner)
