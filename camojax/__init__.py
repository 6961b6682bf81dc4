"""Finds face-paint patterns that keep face recognisers from matching the wearer."""

import lazy_loader

import camojax.sources  # noqa: F401  (it must look at the files before any other module is imported)

# Lazy, so that `--help` and a mistyped flag answer without importing JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
