"""Lays out large weights once for a whole search, where XLA would do it again at every step.

On a CPU, transposing kernels and transforming them for Winograd's method costs as much as several faces do.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import jax
from jax.extend import core

from camojax.devices import Devices, Kernel
from camojax.program_cache import shapes_of, traced_once

LEAST_SIZE = 2**18  # elements of an array that is worth keeping
_CALLS = {"jit": "jaxpr", "custom_vjp_call": "call_jaxpr"}  # that are looked into, and where their body is
_CONSTANT, _SHARED, _DERIVED, _VARYING = range(4)  # what a value depends on; derived is on the shared alone


def hoist(kernel: Kernel, name: str | None, devices: Devices, shared: Any, items: Any) -> tuple[Kernel, Any]:
    """Puts `shared` on the devices, with its layouts worked out, and returns a kernel that takes those.

    `items` need only have the right shapes. A kernel with a `name` is traced once, as by `traced_once`.
    """
    shared = devices.put(shared)
    chunk = jax.tree.map(lambda x: x.update(shape=(devices.chunk, *x.shape[1:])), shapes_of(items))
    if devices.platform != "cpu":
        return traced_once(kernel, name, shared, chunk), shared
    specs, tree = jax.tree.flatten((shapes_of(shared), chunk))
    hoisted = hoisted_kernel(kernel, tree, tuple(specs))
    derive = traced_once(hoisted.derive, name and f"weights for {name} {chunk}", shared)
    fixed = shared, _call(derive, shared)
    return traced_once(hoisted, name, fixed, chunk), fixed


@dataclass(frozen=True, eq=False)
class _Hoisted:
    kernel: Kernel
    tree: Any  # of its arguments
    specs: tuple[jax.ShapeDtypeStruct, ...]

    @cached_property
    def _traced(self) -> tuple[core.ClosedJaxpr, Any]:
        return jax.make_jaxpr(self.kernel, return_shape=True)(*self.tree.unflatten(self.specs))

    def __call__(self, fixed: tuple[Any, list[jax.Array]], items: Any) -> Any:
        shared, kept = fixed[0], iter(fixed[1])
        inputs = [(x, _SHARED) for x in jax.tree.leaves(shared)]
        inputs += [(x, _VARYING) for x in jax.tree.leaves(items)]
        program, results = self._traced
        outputs = [x for x, _ in _evaluate(program, inputs, lambda _: next(kept), True)]
        return jax.tree.unflatten(jax.tree.structure(results), outputs)

    def derive(self, shared: Any) -> list[jax.Array]:
        kept: list[Any] = []
        inputs = [(x, _SHARED) for x in jax.tree.leaves(shared)]
        inputs += [(None, _VARYING)] * (len(self.specs) - len(inputs))
        list(_evaluate(self._traced[0], inputs, kept.append, False))
        return kept


hoisted_kernel = lru_cache(16)(_Hoisted)  # the same object again, so that it is not compiled again
_call = jax.jit(lambda function, shared: function(shared), static_argnums=0)


def _evaluate(
    program: core.ClosedJaxpr, inputs: list[tuple[Any, int]], swap: Callable[[Any], Any], whole: bool
) -> Iterator[tuple[Any, int]]:
    """Runs a program: the `whole`, or what does not vary. `swap` gets each value that is worth keeping."""
    jaxpr = program.jaxpr
    constants = [(x, _CONSTANT) for x in program.consts]
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))

    def read(atom: Any) -> tuple[Any, int]:
        return (atom.val, _CONSTANT) if isinstance(atom, core.Literal) else values[atom]

    for equation in jaxpr.eqns:
        operands = list(map(read, equation.invars))
        kind = max((kind for _, kind in operands), default=_CONSTANT)
        large = [x for x, its in operands if its in (_SHARED, _DERIVED) and x.size >= LEAST_SIZE]
        if large and (inner := _CALLS.get(equation.primitive.name)):
            results = _evaluate(equation.params[inner], operands, swap, whole)
            values.update(zip(equation.outvars, results, strict=True))
            continue
        arrays = [
            swap(x) if (kind, its) == (_VARYING, _DERIVED) and x.size >= LEAST_SIZE else x
            for x, its in operands
        ]
        outputs = [None] * len(equation.outvars)
        if whole or kind != _VARYING:
            outputs = equation.primitive.bind(*arrays, **equation.primitive.get_bind_params(equation.params))
            outputs = outputs if equation.primitive.multiple_results else [outputs]
        values.update(
            (var, (x, _DERIVED if kind == _SHARED else kind))
            for var, x in zip(equation.outvars, outputs, strict=True)
        )
    return map(read, jaxpr.outvars)
