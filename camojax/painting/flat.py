"""The paper's painting: the pattern laid flat over the skin of an aligned crop."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from camojax.ops.painting import in_memory
from camojax.patterns.pictures import grid
from camojax.patterns.space import Render
from camojax.types import CROP, Numbers


def blend(
    face: Shaped[Numbers, "*points 3"],
    mask: Shaped[Numbers, "*points"],
    paint: Float[Numbers, "*points 3"],
    opacity: Numbers,
) -> Float[Array, "*points 3"]:
    """Returns (1 - opacity) * face + opacity * paint, where the mask (0 to 255) says skin."""
    cover = jnp.asarray(mask, paint.dtype) * (opacity / 255)
    planes = zip(jnp.unstack(jnp.asarray(face), axis=-1), jnp.unstack(paint, axis=-1), strict=True)
    return jnp.stack(in_memory([skin + cover * (colour - skin) for skin, colour in planes]), axis=-1)


def paint_face(
    pattern: Render, face: Shaped[Numbers, "112 112 3"], mask: Shaped[Numbers, "112 112"], opacity: Numbers
) -> Float[Array, "112 112 3"]:
    """Paints one crop. `pattern` is `functools.partial(space.render, params)`."""
    u, v = map(jnp.asarray, grid())
    *rgb, cover = jnp.unstack(pattern(u, v, 1 / CROP), axis=-1)
    return blend(face, mask, jnp.stack(rgb, axis=-1), opacity * cover)
