"""Strokes: what is searched can be painted by hand and worn, and is what was saved."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import jax
import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from camojax import InputError, Strokes, load_patterns, load_restarts, workflows
from camojax.patterns.pictures import REACH, SIDE, grid
from camojax.patterns.space import as_space
from camojax.patterns.storage import NamedPattern, write_pattern
from camojax.patterns.strokes import CROP_MM
from camojax.patterns.zones import MASK_SIDE, Zones, mean_skin
from camojax.search.losses import mean_margin
from camojax.search.objective import TEXTURE_SIDE, Objective
from camojax.sweep.config import SweepFlags
from tests.tiny_search import tiny_recogniser

STORED = Path(__file__).parents[1] / "stored" / "pattern-format-3-strokes.json"
WHITE, BLACK = [245, 245, 240], [20, 20, 20]
SPACE = Strokes(5)


def wild(space, seed):
    """Params far outside the space."""
    rng, params = np.random.default_rng(seed), space.init(jax.random.key(seed))
    points, widths = rng.normal(0.15, 0.25, params.points.shape), rng.uniform(-5, 40, params.widths.shape)
    return params._replace(points=points.astype("f"), widths=widths.astype("f"))


@pytest.mark.parametrize("seed", range(3))
def test_strokes_are_the_splines_that_opencv_draws_on_both_sides(seed):
    params, scale = SPACE.finalise(wild(SPACE, seed)), SIDE / 2 / REACH
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    for points, width in zip(params.points, params.widths, strict=True):
        curve = CubicSpline(range(4), points, bc_type="natural")(np.linspace(0, 3, 60))
        corners = np.round(16 * ((curve + REACH) * scale - 0.5)).astype(np.int32)
        cv2.polylines(canvas, [corners], False, 1, round(width / CROP_MM * scale), shift=4)
    canvas[:, : SIDE // 2] = canvas[:, : SIDE // 2 - 1 : -1]
    canvas[372:426, 240:320] = 0  # under the nose
    rgba = SPACE.draw(params, *grid(SIDE, REACH), 1 / SIDE)
    ink = rgba[..., 0] < 128
    assert (ink & (canvas > 0)).sum() > 0.9 * (ink | (canvas > 0)).sum()
    assert (rgba[..., 3] == 1).all()
    np.testing.assert_allclose(np.median(rgba[ink, :3], axis=0), BLACK, atol=0.01)
    np.testing.assert_allclose(rgba[0, 0, :3], WHITE, atol=0.01)


def test_half_a_texture_gives_the_whole_one_and_its_gradient():
    params, half = SPACE.finalise(wild(SPACE, 0)), Objective.of(SPACE, mean_margin, 0)
    weights = np.random.default_rng(0).normal(size=(TEXTURE_SIDE, TEXTURE_SIDE, 4)).astype("f")

    def rendered(objective):
        texture, pullback = jax.vjp(lambda params: objective.prepare(params).texture, params)
        return texture, *pullback(weights)[0]

    assert half.mirrored
    ours, whole = (
        jax.jit(rendered, static_argnums=0)(each) for each in (half, replace(half, mirrored=False))
    )
    for mine, wanted in zip(ours, whole, strict=True):
        np.testing.assert_allclose(mine, wanted, atol=1e-3 * abs(wanted).max())


def test_strokes_are_not_mirrored_onto_a_zone_that_is_bare_on_one_side():
    picture = np.zeros((112, 112), np.uint8)
    picture[60:80, 20:40] = 255
    space = Strokes(5, zones=Zones().with_picture(picture))
    texture = jax.jit(Objective.of(space, mean_margin, 0).prepare)(SPACE.finalise(wild(SPACE, 0))).texture
    assert (texture[84, 44, 3], texture[84, -45, 3]) == (0, 1)
    assert not as_space(SPACE, space.zones).is_mirrored
    assert as_space(SPACE, Zones(("glasses",))).is_mirrored


def test_a_subclass_that_renders_in_its_own_way_is_not_taken_to_be_mirrored():
    class Shifted(Strokes):
        def render(self, params, u, v, edge):
            return super().render(params, u + 0.1, v, edge)

    assert not Objective.of(Shifted(5), mean_margin, 0).mirrored


@pytest.mark.parametrize("space", [SPACE, Strokes(3, "none", zones=["nose", "cheeks", "chin"])])
def test_each_stroke_is_wide_enough_and_none_lies_on_the_upper_lip_alone(space):
    elsewhere = mean_skin() & ~Zones(("upper-lip",)).bare
    for seed in range(8):
        params = wild(space, seed)
        params.points[0] = np.random.default_rng(seed).normal((0.02, 0.24), 0.01, (4, 2))  # a moustache
        params = space.finalise(params)
        assert 6 <= params.widths.min() <= params.widths.max() <= 20
        first = params._replace(points=params.points[:1], widths=params.widths[:1])
        rgba = space.draw(first, *grid(MASK_SIDE, REACH), 1 / MASK_SIDE)
        ink = (rgba[..., 0] < 128) & (rgba[..., 3] > 0.5) & mean_skin()
        assert ink[elsewhere].sum() > 0.25 * ink.sum() > 0
        assert not ink[187:210, 122:158].any()  # under the nose
        assert not rgba[space.zones.bare, 3].any()


def test_wide_strokes_are_thinned_until_most_of_the_base_shows():
    params = SPACE.init(jax.random.key(0))._replace(widths=np.full(5, 20, "f"))
    ink = SPACE.draw(SPACE.finalise(params), *grid(MASK_SIDE, REACH), 0.001)[mean_skin(), 0] < 128
    assert ink.mean() == pytest.approx(0.45, abs=0.03)


def test_the_gradient_is_finite_and_pulls_a_stroke_towards_a_target():
    params, (u, v) = SPACE.init(jax.random.key(0)), grid(140, REACH)
    target = SPACE.render(params._replace(points=params.points + np.float32([[[0, 0.01]]])), u, v, 0.01)
    slope = jax.jit(jax.grad(lambda p: ((SPACE.render(p, u, v, 0.01) - target) ** 2).mean()))
    assert (slope(params).points[..., 1].sum(axis=1) < 0).all()
    assert np.isfinite(slope(params._replace(points=0 * params.points)).points).all()


@pytest.mark.parametrize(
    ("options", "base", "contrast"),
    [
        ({}, WHITE, True),
        ({"palette": "woodland"}, [181, 166, 120], True),
        ({"palette": "#101010,#303060"}, None, False),
        ({"palette": "#ffffff"}, None, False),
        ({"palette": "#ffffff,#f0e040"}, [255, 255, 255], False),
        ({"base": " Yellow"}, [250, 215, 30], True),
        ({"base": "black"}, BLACK, False),
        ({"base": "#fee", "palette": None}, [255, 238, 238], True),
    ],
)
def test_the_base_is_dark_only_when_it_is_named(options, base, contrast):
    space = Strokes(**options)
    assert (None if space.base_colour is None else space.base_colour.tolist()) == base
    assert space.has_contrast == contrast


def test_a_pattern_is_recoloured_into_another_palette_and_saved_whole(tmp_path):
    other = Strokes(5, palette="desert", zones=["glasses"])
    before = SPACE.finalise(SPACE.init(jax.random.key(1)))
    after = other.recolour(before)
    assert other.describe(after) == "5 mirrored strokes a side in dark brown, on a base of pale sand."
    assert np.median(abs(after.points - before.points)) == 0
    write_pattern(tmp_path / "a.json", NamedPattern("a", other, after))
    (read,) = load_patterns(tmp_path / "a.json")
    np.testing.assert_array_equal(read.overlay.render(*grid(), 0.01), other.draw(after, *grid(), 0.01))


def test_controls_use_the_paints_of_the_pattern():
    (named,) = load_patterns(STORED)
    for kind, count in (("random", 6), ("chevrons", 2)):
        controls = named.space.controls(kind, np.random.default_rng(0), 6)
        assert len({each.points.tobytes() for each in controls}) == count
        assert all(np.array_equal(each.colours, named.pattern.colours) for each in controls)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[("0.08,", f"{number},") for number in ("NaN", "1e999", "1e30", "9" * 400, '"a"', "null", "[]")],
        *[("12.5", number) for number in ("NaN", "Infinity", "5", "21", "9" * 400, "[8]")],
        *[
            ("[245, 245, 240]", base)
            for base in ("[NaN, 0, 0]", "[1, 2]", "[256, 0, 0]", '"white"', "[1,2,3]")
        ],
        ("[[210, 30, 40], [20, 20, 20]]", "[]"),
        ("[210, 30, 40]", "[0, 0, 255]"),
        (", [0.25, -0.21]", ""),
        ('"strokes": [', '"strokes": [' + '{"points": [[0,0],[0,0],[0,0],[0,0]], "width_mm": 6},' * 19),
        ('"strokes": [', '"strokes": [], "other": ['),
    ],
    ids=lambda text: text[:20],
)
def test_a_file_with_impossible_numbers_is_refused(old, new, tmp_path):
    (tmp_path / "bad.json").write_text(STORED.read_text().replace(old, new))
    with pytest.raises(InputError, match=r"bad\.json"):
        load_patterns(tmp_path / "bad.json")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"strokes": 0}, "--strokes is 0"),
        ({"base": "whit"}, "Did you mean white"),
        ({"base": "#123456"}, "not in the palette"),
        ({"base": "#ffffff", "palette": "#ffffff"}, "no paint for the strokes"),
        ({"coverage": 0.3}, "--coverage does nothing to strokes"),
        ({"families": "strokes,stripes"}, "searched alone"),
        ({"families": "regions", "base": "none"}, "add --families strokes"),
    ],
)
def test_bad_flags_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        SweepFlags(**{"families": "strokes"} | flags).resolve()


def test_a_sweep_of_strokes_halves_resumes_and_saves_strokes(tmp_path):
    flags = {"families": "strokes", "strokes": 3, "restarts": 4, "steps": 12, "models": tiny_recogniser()}

    def stop(now):
        if now.step == 5:
            raise KeyboardInterrupt

    workflows.sweep(out=tmp_path / "whole", **flags)
    with pytest.raises(KeyboardInterrupt):
        workflows.sweep(out=tmp_path / "parts", on_step=stop, checkpoint_seconds=0, **flags)
    workflows.sweep(out=tmp_path / "parts", **flags)
    whole, parts = (json.loads((tmp_path / name / "best.json").read_text()) for name in ("whole", "parts"))
    assert whole == parts
    assert (whole["format"], whole["opacity"], whole["base"], len(whole["strokes"])) == (3, 0.85, WHITE, 3)
    (restarts,) = load_restarts(tmp_path / "whole")
    assert restarts.steps.min() < restarts.steps.max() == 12
    assert "3 mirrored strokes a side" in (tmp_path / "whole" / "report.html").read_text()
