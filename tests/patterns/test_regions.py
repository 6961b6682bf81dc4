"""Free shapes: what is returned can be painted by hand and worn, and is what was saved."""

import json

import cv2
import jax
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage.morphology import disk

from camojax import InputError, Regions, load_patterns, workflows
from camojax.faces.detection.masks import drawn_mask
from camojax.faces.portraits import vary_portraits
from camojax.files.writing import write_png
from camojax.patterns.overlay import Overlay
from camojax.patterns.palettes import load_palette
from camojax.patterns.pictures import REACH, SIDE, grid
from camojax.patterns.regions import SPACING
from camojax.patterns.storage import NamedPattern, write_pattern
from camojax.patterns.zones import ZONES, Zones, mean_skin
from camojax.sweep.config import SweepFlags
from camojax.types import CROP, PIXEL_MM
from tests.tiny_search import tiny_recogniser
from tests.toy_faces import write_crops

MM = 2 * REACH * CROP * PIXEL_MM / SIDE  # in a pixel of a pattern's picture
SPACES = [
    Regions(1, coverage=0.25),
    Regions(4, load_palette("woodland"), symmetric=True),
    Regions(3, coverage=0.6, zones=Zones(("beard", "glasses"))),
    Regions(1, load_palette("#101010", 1)),
]
UPPER_LIP, FOREHEAD, CHIN = np.s_[80:86, 44:68], np.s_[:37], np.s_[100:]


def rough(space, seed):
    """Fields that change at every control point, which is the hardest case to clean."""
    params = space.init(jax.random.key(seed))
    return params._replace(
        weights=np.random.default_rng(seed).normal(0.3, 1, params.weights.shape).astype("f")
    )


def cover(overlay):
    return overlay.render(*grid(), 1 / CROP)[..., 3]


def thinner_than_6_mm(region):
    """The farthest, in millimetres, that any of it lies from where a round brush of 6 mm fits."""
    fits = ndimage.binary_opening(np.pad(region, 9, "edge"), disk(int(3 / MM), strict_radius=False))[
        9:-9, 9:-9
    ]
    return ndimage.distance_transform_edt(~fits)[region].max() * MM


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("space", SPACES)
def test_finished_shapes_can_be_painted_and_worn(space, seed):
    shapes = space.finalise(rough(space, seed))
    painted = shapes.picture[..., 3] > 127
    assert 1 <= len(shapes.outlines) <= 20
    assert 0.5 * min(space.coverage, 0.5) < shapes.coverage <= space.coverage
    assert max(thinner_than_6_mm(painted), thinner_than_6_mm(~painted)) < 1.5
    for colour in space.paints(shapes):
        assert thinner_than_6_mm(painted & (shapes.picture[..., :3] == colour).all(axis=2)) < 3.5
        assert not space.palette or colour.tolist() in space.palette.colours.tolist()
    dark = painted & (cv2.cvtColor(shapes.picture[..., :3], cv2.COLOR_RGB2GRAY) < 100)
    assert dark[::2, ::2].sum() <= 0.5 * mean_skin().sum()
    assert cover(Overlay(space, shapes, 1))[UPPER_LIP].max() < 0.01
    assert not space.symmetric or np.mean(painted != painted[:, ::-1]) < 0.002


def test_the_outlines_follow_the_fields_that_were_searched():
    space = SPACES[0]
    params = rough(space, 0)
    params = space.project(params._replace(weights=3 * ndimage.gaussian_filter(params.weights - 0.3, 1)))
    searched, traced = (
        space.render(params, *grid(), 1 / CROP)[..., 3],
        cover(Overlay(space, space.finalise(params), 1)),
    )
    assert np.minimum(searched, traced).sum() > 0.75 * np.maximum(searched, traced).sum()


def test_compiled_fields_are_scipys_splines():
    space, (u, v) = Regions(4, zones=Zones()), grid()
    params = rough(space, 0)._replace(colours=60 * np.arange(4, dtype="f")[:, None].repeat(3, 1))
    rgba = np.asarray(jax.jit(space.render)(params, u, v, 1e-4))
    points = (v + 0.34) / SPACING, u / SPACING + params.weights.shape[2] // 2
    fields = np.array([ndimage.map_coordinates(w, points, prefilter=False) for w in params.weights])
    sure = (rgba[..., 3] > 0.99) & (abs(u) < 0.3) & (abs(v - 0.1) < 0.3)
    assert sure.sum() > 2000
    assert np.mean(abs(rgba[sure, 0] - 60 * fields.argmax(axis=0)[sure]) < 1) > 0.97


def test_saved_shapes_come_back_exactly(tmp_path):
    space = SPACES[1]
    shapes = space.finalise(rough(space, 0))
    write_pattern(tmp_path / "p.json", NamedPattern("p", space.around(shapes), shapes))
    (loaded,) = load_patterns(tmp_path / "p.json")
    assert loaded.space == space.around(shapes)
    np.testing.assert_array_equal(loaded.pattern.picture, shapes.picture)


@pytest.mark.parametrize(
    "shape",
    [
        {"colour": [0, 0, 300], "outlines": [[[0, 0], [0, 0.1], [0.1, 0]]]},
        {"colour": [0, 0, 0], "outlines": [[[0, 0], [0, 1e9], [0.1, 0]]]},
        {"colour": [0, 0, 0], "outlines": [[[0, 0], [0, float("nan")], [0.1, 0]]]},
        {"colour": [0, 0, 0], "outlines": []},
        {"colour": 3, "outlines": 3},
    ],
)
def test_a_bad_shape_is_named(tmp_path, shape):
    (tmp_path / "p.json").write_text(json.dumps({"format": 2, "family": "regions", "shapes": [shape]}))
    with pytest.raises(InputError, match=r"p\.json is not a usable pattern"):
        load_patterns(tmp_path / "p.json")


@pytest.mark.parametrize("kind", ["random", "chevrons"])
def test_controls_have_as_much_of_the_same_paint_in_the_same_zones(kind):
    space = SPACES[2]
    shapes = space.finalise(rough(space, 1))
    for control in space.around(shapes).controls(kind, np.random.default_rng(0), 3):
        assert control.coverage == pytest.approx(shapes.coverage, abs=0.03)
        assert {*map(tuple, control.colours)} <= {*map(tuple, shapes.colours)}
        assert cover(Overlay(space, control, 1))[CHIN].max() < 0.01


@pytest.mark.slow
def test_two_restarts_try_a_dark_paint_and_a_light_one():
    for seed in range(4):
        darker, lighter = np.sort(SPACES[0].starts(np.random.default_rng(seed), 2).colours.mean(axis=(1, 2)))
        assert darker < 128 < lighter


def test_each_zone_holds_some_skin_and_leaves_some():
    for name in ZONES:
        assert 0.02 < Zones((name,)).bare[mean_skin()].mean() < 0.5


def sweep(out, **flags):
    return workflows.sweep(
        **{"models": tiny_recogniser(), "restarts": 2, "steps": 30, "batch": 2, "out": out} | flags
    )


@pytest.mark.slow
def test_one_paint_on_a_quarter_of_the_face_beats_random_shapes(tmp_path):
    flags = {"colours": 1, "palette": "#101010", "coverage": 0.25, "opacity": 0.85, "avoid": "Forehead"}
    results, (best,) = sweep(tmp_path, families="regions", **flags), load_patterns(tmp_path)
    assert results["rates"]["tiny0"]["painted"] < results["rates"]["tiny0"]["random"]
    assert 0.2 < best.pattern.coverage <= 0.25
    picture = np.asarray(Image.open(tmp_path / "best.png"))
    assert picture.shape == (448, 448, 4)
    assert {*map(tuple, picture[picture[..., 3] == 255])} == {(16, 16, 16, 255)}
    assert max(cover(best.overlay)[part].max() for part in (FOREHEAD, UPPER_LIP)) < 0.01


def test_bands_keep_their_zones_and_masks_in_their_file(tmp_path):
    faces, mask, zone = vary_portraits(count=6), drawn_mask(), np.zeros((50, 50), np.uint8)
    mask[95:], zone[:17] = 0, 255
    names = [f"{name}.png" for name in faces.names]
    write_png(tmp_path / "zone.png", zone)
    write_crops(tmp_path / "masks", names, [mask] * len(names))
    flags = {"faces": write_crops(tmp_path / "faces", names, faces.crops), "masks": tmp_path / "masks"}
    sweep(tmp_path / "run", aligned=True, steps=3, avoid=tmp_path / "zone.png", **flags)
    painted = cover(load_patterns(tmp_path / "run")[0].overlay)
    assert painted[FOREHEAD].max() == painted[100:110, 45:67].max() == 0
    assert painted[60:90].min() == 1


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"colours": 1}, "add --families regions"),
        ({"coverage": 0.3}, "add --families regions"),
        ({"families": "regions", "coverage": 25}, "--coverage is 25"),
        ({"families": "regions,stripes"}, "searched alone"),
        ({"families": "regions", "avoid": "forhead"}, "Did you mean forehead"),
        ({"families": "regions", "avoid": ",".join(ZONES)}, "no skin"),
    ],
)
def test_a_bad_flag_is_named(flags, words):
    with pytest.raises(InputError, match=words):
        SweepFlags(**flags).resolve()


def test_the_upper_lip_stays_bare_unless_the_list_says_none():
    zones = [
        SweepFlags(families="regions", avoid=avoid).resolve().spaces[0].zones.names
        for avoid in ("nose", "none,nose")
    ]
    assert zones == [("nose", "upper-lip"), ("nose",)]
