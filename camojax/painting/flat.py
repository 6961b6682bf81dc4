"""The paper's painting: the pattern laid flat over the skin of an aligned crop."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from camojax.patterns.pattern import Pattern
from camojax.patterns.rendering import render


def blend(
    face: Shaped[ArrayLike, "height width 3"],
    mask: Shaped[ArrayLike, "height width"],
    paint: Float[Array, "height width 3"],
    opacity: Float[ArrayLike, ""],
) -> Float[Array, "height width 3"]:
    """(1 - opacity) * face + opacity * paint, where the mask (0 to 255) says skin."""
    face = jnp.asarray(face, paint.dtype)
    cover = jnp.asarray(mask, paint.dtype)[..., None] * (opacity / 255)
    return face + cover * (paint - face)


def paint_face(
    pattern: Pattern,
    face: Shaped[ArrayLike, "112 112 3"],
    mask: Shaped[ArrayLike, "112 112"],
    opacity: Float[ArrayLike, ""],
) -> Float[Array, "112 112 3"]:
    return blend(face, mask, render(pattern), opacity)
