"""The search as pure functions, which need no file, folder or cache. See docs/library.md."""

from camojax.search.algorithm import SearchState, StepInfo, init, init_from, step, update
from camojax.search.halving import successive_halving
from camojax.search.losses import Batch, flat_loss
from camojax.search.optimisers import default_optimiser
from camojax.search.paper import algorithm_1

__all__ = [
    "Batch",
    "SearchState",
    "StepInfo",
    "algorithm_1",
    "default_optimiser",
    "flat_loss",
    "init",
    "init_from",
    "step",
    "successive_halving",
    "update",
]
