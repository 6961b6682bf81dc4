"""The search's differentiable painter: a pattern applied by an unsteady hand, under the photo's own light."""

from typing import NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Shaped

from camojax.ops.painting import blur, for_storage, gaussian_taps, in_memory
from camojax.painting.assumptions import ASSUMPTIONS, PATCHES
from camojax.painting.surface import Surface
from camojax.patterns.space import Render
from camojax.types import CROP, GAMMA, PIXEL_MM, Field


class _Draw(NamedTuple):
    """One draw of the assumptions, in the form that the work on each pixel needs."""

    misplacement: Float[Array, "2 3"]  # an affine map of (u, v)
    patches: Float[Array, "3 patches patches"]  # wobble in u and in v, then the coat's thickness
    colour_error: Float[Array, "3"]
    pigment: Float[Array, "2"]  # the darkest and the lightest level
    gain: Float[Array, "3"]  # of exposure and white balance
    relief: Float[Array, ""]
    gloss: Float[Array, ""]
    taps: Float[Array, " taps"]  # of the blur of brush and lens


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
    # Without the barriers, XLA repeats the work before them inside each kernel that reads its results.
    draw = jax.lax.optimization_barrier(_draw(key))
    uv, light, white, colourfulness = surface
    upsample = cv2.resize(np.eye(PATCHES, dtype=np.float32), (PATCHES, CROP), interpolation=cv2.INTER_CUBIC)
    *wobble, unevenness = (
        sum(column[:, None] * row[None] for column, row in zip(upsample.T, rows, strict=True))
        for rows in draw.patches @ upsample.T
    )
    u, v = jnp.asarray(uv, float)
    u, v = (row[0] * u + row[1] * v + row[2] + by for row, by in zip(draw.misplacement, wobble, strict=True))
    thickness = jnp.asarray(mask, float) / 255 * jnp.clip(opacity * (1 + unevenness), 0, 1)

    # The way back works out each pixel's intermediate values again, which costs less than storing them.
    @jax.checkpoint
    def apply_paint(u: Field, v: Field, thickness: Field) -> list[Field]:
        *rgb, cover = jnp.unstack(pattern(u, v, 1 / CROP), axis=-1)
        mixed = (
            jnp.clip(x + error, *draw.pigment)
            for x, error in zip(in_memory(rgb), draw.colour_error, strict=True)
        )
        rgb = [x * gain for x, gain in zip(mixed, draw.gain * white / 255, strict=True)]
        grey, cover = sum(rgb) / 3, cover * thickness
        return [*map(for_storage, [*((grey + colourfulness * (x - grey)) * cover for x in rgb), cover])]

    @jax.checkpoint
    def illuminate(coat: list[Field]) -> list[Field]:
        *rgb, cover = (jnp.asarray(x, float) for x in coat)
        shading, relief, highlights = jnp.asarray(light, float)
        # The small constant keeps the root's gradient finite on bare skin.
        diffuse, gloss = shading + draw.relief * relief, cover**2 * draw.gloss * highlights + 1e-4
        paint = [jnp.sqrt((x * diffuse) ** 2 + gloss) for x in rgb]
        return [jnp.minimum((1 - cover) * bare + x, 255) for x, bare in zip(paint, skin, strict=True)]

    skin = jnp.unstack(jnp.asarray(face), axis=-1)
    coat = apply_paint(*jax.lax.optimization_barrier((u, v, thickness)))
    return jnp.stack(in_memory(illuminate([blur(plane, draw.taps) for plane in coat])), axis=-1)


def _draw(key: PRNGKeyArray) -> _Draw:
    sizes = np.cumsum([len(ASSUMPTIONS), 3, 3, 3, 3 * PATCHES**2])
    uniform = jax.lax.optimization_barrier(jax.random.uniform(key, (int(sizes[-1]),), minval=-1))
    shares, (direction, turning, scaling), mixing, cast, patches = jnp.split(uniform, sizes[:-1])
    low, high = np.array([assumption[:2] for assumption in ASSUMPTIONS.values()]).T
    drawn = dict(zip(ASSUMPTIONS, low + (high - low) * (shares + 1) / 2, strict=True))

    millimetre = 1 / PIXEL_MM / CROP
    turn, scale = jnp.radians(drawn["turn"]) * jnp.sign(turning), 1 + drawn["scale"] * jnp.sign(scaling)
    shift = drawn["placement"] * millimetre * jnp.stack([f(np.pi * direction) for f in (jnp.cos, jnp.sin)])
    spreads = 3**0.5 * jnp.stack([drawn["wobble"] * millimetre] * 2 + [drawn["unevenness"]])
    return _Draw(
        misplacement=jnp.array([[scale, -turn, shift[0]], [turn, scale, shift[1]]]),
        patches=patches.reshape(3, PATCHES, PATCHES) * spreads[:, None, None],
        colour_error=drawn["colour_error"] * mixing,
        pigment=255 * jnp.stack([drawn["black"], drawn["white"]]) ** (1 / GAMMA),
        gain=jnp.exp2((drawn["exposure"] + drawn["white_balance"] * cast) / GAMMA),
        relief=drawn["relief"],
        gloss=drawn["gloss"],
        taps=gaussian_taps((drawn["brush"] / PIXEL_MM) ** 2 + drawn["lens"] ** 2),
    )
