import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads

import examples.zigzags  # noqa: F401  (a family with numbers of its own)
from camojax.painting.flat import paint_face
from camojax.patterns.bands import Bands
from camojax.patterns.families import FAMILIES, PAPER_FAMILIES, Family, register_family
from camojax.patterns.overlay import Overlay
from camojax.patterns.pattern import band_position, make_pattern, render_bands
from camojax.patterns.pictures import grid
from camojax.patterns.storage import NamedPattern, load_patterns, write_pattern


def render(pattern):
    return render_bands(pattern, *(jnp.asarray(x, pattern.width.dtype) for x in grid()), 1 / 112)[..., :3]


RGB = 255 * np.eye(3)
draw = jax.jit(render)
patterns = st.builds(
    make_pattern,
    st.sampled_from(PAPER_FAMILIES),
    st.floats(1 / 16, 1 / 2),
    st.floats(0, math.pi),
    st.floats(0, 3),
    st.lists(st.tuples(*[st.integers(0, 255)] * 3), min_size=2, max_size=4),
)


def test_stripes_by_hand():
    row = np.asarray(draw(make_pattern("stripes", 0.25, 0, 0, RGB)))[7]
    np.testing.assert_allclose(row, np.repeat(RGB[[1, 2, 0, 1]], 28, axis=0), atol=0.01)


@given(patterns)
def test_away_from_edges_the_colour_is_the_formulas(pattern):
    u, v = np.meshgrid(*[(np.arange(112) + 0.5) / 112 - 0.5] * 2)
    u = np.abs(u) if pattern.family_name == "chevrons" else u
    position = (u * np.cos(pattern.angle) + v * np.sin(pattern.angle)) / pattern.width + pattern.phase
    inside = np.abs(position - position.round()) * pattern.width * 112 > 0.51
    wanted = pattern.colours[np.floor(position).astype(int) % len(pattern.colours)]
    np.testing.assert_allclose(np.asarray(draw(pattern))[inside], wanted[inside], atol=0.02)


@given(patterns)
def test_the_saved_picture_is_the_scored_one(pattern):
    shrunk = Overlay(Bands(), pattern, 1).picture().reshape(112, 4, 112, 4, 3).mean(axis=(1, 3))
    assert np.abs(shrunk - draw(pattern)).mean() < 1


@pytest.mark.parametrize("family", FAMILIES)
def test_gradients_match_finite_differences(family):
    weights = np.random.default_rng(0).normal(size=(112, 112, 3))
    with jax.enable_x64():
        shape = {name: 0.3 * low + 0.7 * high for name, (low, high) in FAMILIES[family].shape.items()}
        pattern = make_pattern(family, 0.11, 0.9, 0.4, [[200, 30, 90], [10, 220, 40], [70, 80, 250]], shape)
        numbers = tuple(jnp.asarray(field, float) for field in pattern[1:])
        score = jax.jit(lambda *numbers: (render(type(pattern)(pattern.family, *numbers)) * weights).sum())
        check_grads(score, numbers, 1, ["rev"], eps=1e-8, rtol=1e-4)
        assert all(np.all(part != 0) for part in jax.grad(score, (0, 1, 2, 3))(*numbers))


@pytest.mark.parametrize("family", FAMILIES)
def test_no_band_is_narrower_than_its_width(family):
    rng = np.random.default_rng(0)
    drawn, (u, v) = Bands((family,)).sample(rng, 500), rng.uniform(-0.5, 0.5, (2, 500)).astype(np.float32)
    slopes = jax.jit(jax.vmap(jax.grad(band_position, (1, 2))))(drawn, u, v)
    assert 0.9 < (np.hypot(*slopes) * drawn.width).max() < 1.0001


def test_a_family_of_ones_own(monkeypatch, tmp_path):
    monkeypatch.setitem(FAMILIES, "level", None)  # so that it is removed afterwards
    register_family(Family("level", lambda u, v, angle, height: v - height, {"height": (0, 0.25)}))
    write_pattern(
        tmp_path / "p.json",
        NamedPattern("p", Bands(), make_pattern("level", 0.25, 0, 0, RGB, {"height": 0.25})),
    )
    (loaded,) = load_patterns(tmp_path / "p.json")
    np.testing.assert_allclose(
        draw(loaded.pattern)[:, 7], np.repeat(RGB[[0, 1, 2, 0]], 28, axis=0), atol=0.01
    )


def test_paint_goes_on_the_skin_alone():
    mask = np.zeros((112, 112), np.uint8)
    mask[:56] = 255
    white = make_pattern("stripes", 0.2, 1, 0, [[255] * 3] * 2)
    painted = paint_face(partial(render_bands, white), np.full((112, 112, 3), 100, np.uint8), mask, 0.4)
    np.testing.assert_allclose(painted[:56], 162, atol=0.01)
    np.testing.assert_array_equal(painted[56:], 100)
