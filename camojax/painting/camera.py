"""The differentiable painter: a pattern wrapped on a face by an unsteady hand, and seen through a camera."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Shaped

from camojax.painting.flat import blend
from camojax.patterns.families.family import Field
from camojax.patterns.pattern import Pattern
from camojax.patterns.rendering import colour_at
from camojax.types import CROP

# Standard deviations. Lengths are in crop pixels, each about 1.8 mm of face.
PLACEMENT, TURN, SCALE, WOBBLE = 1.1, 0.035, 0.03, 0.55
COLOUR_ERROR, OPACITY_ERROR, LIGHT = 8, 0.1, 0.05
MISALIGNMENT, ZOOM, NOISE = 1.0, 0.02, 2
BLUR = (0.4, 1.0)  # its range, for focus and resolution together


def photograph(
    pattern: Pattern,
    face: Shaped[ArrayLike, "112 112 3"],
    mask: Shaped[ArrayLike, "112 112"],
    surface: Float[Array, "3 112 112"],  # u, v and shading
    opacity: Float[ArrayLike, ""],
    key: PRNGKeyArray,
) -> Float[Array, "112 112 3"]:
    """One draw of hand and camera."""
    count = pattern.colours.size
    draws = jax.random.normal(key, (20 + count + CROP * CROP,))
    hand, lens, (coverage, light), tints, grain = jnp.split(draws, [12, 18, 20, 20 + count])
    u, v, shade = surface.astype(pattern.width.dtype)
    mixed = pattern._replace(colours=pattern.colours + COLOUR_ERROR * tints.reshape(-1, 3))
    paint = colour_at(mixed, *_unsteady(u, v, hand), edge=1 / CROP) * (shade * (1 + LIGHT * light))[..., None]
    painted = blend(face, mask, paint, jnp.minimum(opacity * (1 + OPACITY_ERROR * coverage), 1))
    blur = BLUR[0] + (BLUR[1] - BLUR[0]) * jax.scipy.stats.norm.cdf(lens[0])
    rows, columns = (
        _lens(shift, 1 + ZOOM * (lens[1] + stretch / 2), blur) for shift, stretch in lens[2:].reshape(2, 2)
    )
    seen = jnp.einsum("yh,hwc,xw->yxc", rows, painted, columns)
    return jnp.clip(seen + NOISE * grain.reshape(CROP, CROP, 1), 0, 255)


def _unsteady(u: Field, v: Field, draws: Float[Array, "12"]) -> tuple[Field, Field]:
    """Where on the pattern the brush was, at each place on the face."""
    scale, turn = 1 + SCALE * draws[0], TURN * draws[1]

    def stray(shift: Array, along_u: Array, along_v: Array, phase: Array, size: Array) -> Field:
        wave = jnp.sin(15 * (along_u * u + along_v * v) + 10 * phase)
        return (PLACEMENT * shift + 2**0.5 * WOBBLE * size * wave) / CROP

    return scale * u - turn * v + stray(*draws[2:7]), scale * v + turn * u + stray(*draws[7:])


def _lens(shift: Float[Array, ""], zoom: Float[Array, ""], blur: Float[Array, ""]) -> Float[Array, "112 112"]:
    """Misaligns and blurs along one axis. As a matrix it is cheap in both directions, unlike a gather."""
    pixels = jnp.arange(CROP) - (CROP - 1) / 2
    gaps = (zoom * pixels + MISALIGNMENT * shift)[:, None] - pixels[None]
    return jax.nn.softmax(-0.5 * jnp.square(gaps / blur), axis=1)
