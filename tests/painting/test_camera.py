import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy.spatial import Delaunay

from camojax.faces.detection.mesh import MeshFinder, load_mean_face
from camojax.faces.portraits import vary_portraits
from camojax.painting.camera import photograph
from camojax.painting.surface import Surface, flat_uv, split_light, wrap_uv

FACE, SKIN = np.full((112, 112, 3), 120, np.uint8), np.full((112, 112), 255, np.uint8)
LIT = Surface(flat_uv().transpose(2, 0, 1), split_light(FACE, 120.0), np.full(3, 200.0), np.array(1.0))


def bands(width, colour, cover):
    def render(u, v, edge):
        ramp = jax.nn.sigmoid(8 * jnp.sin((u + v) / width))
        return jnp.stack([ramp * 0 + colour, ramp * 0 + 90, ramp * 100 + 80, cover * ramp], axis=-1)

    return render


@pytest.mark.parametrize("turn", [0, 0.7])
def test_places_on_a_turned_cylinder_are_those_of_the_geometry(turn):
    around, down = (grid.ravel() for grid in np.meshgrid(np.linspace(-1.5, 1.5, 25), np.linspace(0, 111, 9)))
    mesh = np.column_stack([55.5 + 50 * np.sin(around + turn), down, -50 * np.cos(around + turn)])
    uv = np.column_stack([around, down])
    wrapped = wrap_uv(mesh, uv, Delaunay(uv * (50, 1)).simplices)
    columns = np.arange(30, 98)  # with a turn, the far side lies behind some of these
    np.testing.assert_allclose(wrapped[60, columns, 0], np.arcsin((columns - 55.5) / 50) - turn, atol=0.03)
    np.testing.assert_allclose(wrapped[:, 60, 1], np.arange(112), atol=0.6)


def test_on_a_frontal_face_the_wrapped_pattern_lies_near_the_flat_one(assets):
    faces = vary_portraits(count=1)
    wrapped = wrap_uv(MeshFinder()(faces.crops[1]), *load_mean_face())
    assert np.median(np.linalg.norm(wrapped - flat_uv(), axis=-1)[faces.masks[1] > 0]) < 5 / 112


def test_shading_follows_light_and_not_skin_tone():
    light = np.broadcast_to(np.linspace(0.3, 1, 112)[None, :, None], (112, 112, 3))
    pale, dark = (split_light((tone * light).round().astype(np.uint8), tone)[0] for tone in (230.0, 80.0))
    np.testing.assert_allclose(pale, dark, atol=0.02)
    np.testing.assert_allclose(pale[50, 5:-5], light[50, 5:-5, 0], atol=0.02)


def test_bare_skin_is_untouched_and_has_a_finite_gradient():
    def painted(cover):
        return photograph(jax.random.key(0), bands(0.05, 200, cover), FACE, SKIN, LIT, 0.85)

    with jax.numpy_rank_promotion("raise"):
        crop, slope = jax.jit(lambda: (painted(0.0), jax.grad(lambda cover: painted(cover).sum())(0.0)))()
    np.testing.assert_allclose(crop, FACE, atol=0.02)
    assert np.isfinite(slope)


def test_gradients_match_finite_differences():
    weights = np.random.default_rng(0).normal(size=(112, 112, 3))

    def score(*numbers):
        return (photograph(jax.random.key(1), bands(*numbers), FACE, SKIN, LIT, 0.6) * weights).sum()

    with jax.enable_x64():
        check_grads(jax.jit(score), tuple(jnp.array([0.05, 150, 0.8])), 1, ["rev"], eps=1e-7, rtol=1e-4)
