"""The search's differentiable painter: a pattern applied by an unsteady hand, under the photo's own light."""

from typing import NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Shaped

from camojax.painting.assumptions import ASSUMPTIONS, PATCHES
from camojax.painting.surface import Surface
from camojax.patterns.space import Render
from camojax.types import CROP, GAMMA, PIXEL_MM


class _Draw(NamedTuple):
    """One draw of the assumptions, in the form that the work on each pixel needs."""

    misplacement: Float[Array, "2 3"]  # an affine map of (u, v)
    fields: Float[Array, "3 112 112"]  # wobble in u and in v, then the coat's thickness
    colour_error: Float[Array, "3 1 1"]
    pigment: Float[Array, "2"]  # the darkest and the lightest level
    gain: Float[Array, "3 1 1"]  # of exposure and white balance
    relief: Float[Array, ""]
    gloss: Float[Array, ""]
    blur: Float[Array, "112 112"]  # along one axis: as a matrix, it is cheap in both directions


def photograph(
    key: PRNGKeyArray,
    pattern: Render,
    face: Shaped[ArrayLike, "112 112 3"],
    mask: Shaped[ArrayLike, "112 112"],
    surface: Surface,
    opacity: Float[ArrayLike, ""],
) -> Float[Array, "112 112 3"]:
    """Paints one crop under one random draw of `ASSUMPTIONS`. Bare skin stays as it is.

    Args:
        key: Decides the draw.
        pattern: Gives RGBA at (u, v). It is called once.
        face: The unpainted crop, from 0 to 255.
        mask: Where paint may go, from 0 to 255.
        surface: The face's geometry and light.
        opacity: Of the paint, from 0 to 1.
    """
    # Without the barriers, XLA repeats the generator inside each per-pixel kernel, and compiles for long.
    draw = jax.lax.optimization_barrier(_draw(key))
    (u, v), (shading, relief, highlights), white, colourfulness = (jnp.asarray(x, float) for x in surface)
    u, v = [row[0] * u + row[1] * v + row[2] + draw.fields[i] for i, row in enumerate(draw.misplacement)]
    u, v = jax.lax.optimization_barrier((u, v))
    rgba = jnp.moveaxis(pattern(u, v, 1 / CROP), -1, 0)

    colour = jnp.clip(rgba[:3] + draw.colour_error, *draw.pigment) * draw.gain * (white / 255)[:, None, None]
    grey = colour.mean(axis=0, keepdims=True)
    colour = grey + colourfulness * (colour - grey)
    cover = (rgba[3] * (jnp.asarray(mask, float) / 255) * jnp.clip(opacity * draw.fields[2], 0, 1))[None]
    coat = jnp.einsum("yh,chw,xw->cyx", draw.blur, jnp.concatenate([colour * cover, cover]), draw.blur)

    diffuse, cover = coat[:3] * (shading + draw.relief * relief)[None], coat[3:]
    # The small constant keeps the root's gradient finite on bare skin.
    paint = jnp.sqrt(diffuse**2 + cover**2 * (draw.gloss * highlights)[None] + 1e-4)
    skin = jnp.moveaxis(jnp.asarray(face, float), -1, 0)
    return jnp.moveaxis(jnp.minimum((1 - cover) * skin + paint, 255), 0, -1)


def _draw(key: PRNGKeyArray) -> _Draw:
    sizes = np.cumsum([len(ASSUMPTIONS), 3, 3, 3, 3 * PATCHES**2])
    uniform = jax.lax.optimization_barrier(jax.random.uniform(key, (sizes[-1],), minval=-1))
    shares, (direction, turning, scaling), mixing, cast, patches = jnp.split(uniform, sizes[:-1])
    low, high = np.array([assumption[:2] for assumption in ASSUMPTIONS.values()]).T
    drawn = dict(zip(ASSUMPTIONS, low + (high - low) * (shares + 1) / 2, strict=True))

    millimetre = 1 / PIXEL_MM / CROP
    turn, scale = jnp.radians(drawn["turn"]) * jnp.sign(turning), 1 + drawn["scale"] * jnp.sign(scaling)
    shift = drawn["placement"] * millimetre * jnp.stack([f(np.pi * direction) for f in (jnp.cos, jnp.sin)])
    spreads = 3**0.5 * jnp.stack([drawn["wobble"] * millimetre] * 2 + [drawn["unevenness"]])
    patches = patches.reshape(3, PATCHES, PATCHES) * spreads[:, None, None]
    upsample = cv2.resize(np.eye(PATCHES), (PATCHES, CROP), interpolation=cv2.INTER_CUBIC)
    gaps = np.subtract.outer(np.arange(CROP), np.arange(CROP))
    variance = (drawn["brush"] / PIXEL_MM) ** 2 + drawn["lens"] ** 2
    return _Draw(
        misplacement=jnp.array([[scale, -turn, shift[0]], [turn, scale, shift[1]]]),
        fields=jnp.einsum("yh,chw,xw->cyx", upsample, patches, upsample) + np.array([[[0]], [[0]], [[1]]]),
        colour_error=(drawn["colour_error"] * mixing)[:, None, None],
        pigment=255 * jnp.stack([drawn["black"], drawn["white"]]) ** (1 / GAMMA),
        gain=jnp.exp2((drawn["exposure"] + drawn["white_balance"] * cast) / GAMMA)[:, None, None],
        relief=drawn["relief"],
        gloss=drawn["gloss"],
        # Far taps are cut off before they become denormal numbers, which are slow on a CPU.
        blur=jax.nn.softmax(-0.5 * gaps**2 / variance, axis=1, where=abs(gaps) <= 4),
    )
