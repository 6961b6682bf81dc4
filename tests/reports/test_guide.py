import re
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from matplotlib.path import Path as Polygon
from scipy.spatial.distance import cdist

import examples.zigzags  # noqa: F401  (a family with numbers of its own)
from camojax.faces.detection.masks import drawn_mask, paintable_mask
from camojax.faces.detection.mesh import load_mean_face
from camojax.patterns.bands import Bands
from camojax.patterns.mean_face import DRAWN_EYES
from camojax.patterns.palettes import Palette, to_hex
from camojax.patterns.pattern import make_pattern
from camojax.patterns.saved_picture import Placement, SavedPicture
from camojax.patterns.storage import NamedPattern, load_patterns, write_pattern
from camojax.reports.directions import direct
from camojax.reports.drawing import MOST_PIECES, draw_pattern
from camojax.reports.guide import describe_approximation, describe_verdict
from camojax.reports.outlines import AXIS
from camojax.reports.paints import MOST_PAINTS, choose_paints
from camojax.reports.verdicts import find_verdict
from camojax.reports.wearers import fit_to_mesh, make_wearer

COLOURS = [[250, 0, 0], [0, 250, 0], [0, 0, 250]]
WEARER = make_wearer(70.48)  # 2 mm to a crop pixel
X, Y = np.meshgrid(AXIS, AXIS)
FINISHED = Path(__file__).parents[1] / "stored/0.2.0/finished"


def pictured(*layers, palette=None):
    """A saved picture of (area, RGBA) layers, each over the last."""
    picture = np.zeros((*X.shape, 4), np.uint8)
    for area, rgba in layers:
        picture[:] = np.where(area[..., None], np.broadcast_to(rgba, picture.shape), picture)
    return NamedPattern("own", SavedPicture("own", picture, {}, palette), Placement(), 0.8)


def disc(x, y, radius):
    return np.hypot(X - x, Y - y) < radius


def drawn(named, wearer=WEARER):
    return draw_pattern(named.overlay, choose_paints(named, wearer.skin), wearer)


def rings(path):
    return [np.array(re.findall(r"[-\d.]+", ring), float).reshape(-1, 2) for ring in path.split("Z")[:-1]]


def inside(path, points):
    """matplotlib decides, by the even-odd rule."""
    return sum(Polygon(ring).contains_points(points).astype(int) for ring in rings(path)) % 2 == 1


BLACK = (40, 40, 40, 255)
MARKS = pictured(
    (disc(80, 76, 3), BLACK),  # on the wearer's left cheek
    (disc(32, 78, 9) & ~disc(32, 78, 5), BLACK),
    ((abs(Y - 32) < 2) & (abs(X - 54) < 20), BLACK),
    (disc(39, 52, 12), BLACK),  # over the right eye
)
CASES = {
    "stripes": NamedPattern("", Bands(), make_pattern("stripes", 0.1, 0.7, 0.3, COLOURS)),
    "chevrons": NamedPattern("", Bands(), make_pattern("chevrons", 1 / 16, 2.1, 0.4, COLOURS)),
    "zigzags": NamedPattern(
        "", Bands(), make_pattern("zigzags", 1 / 8, 1, 0, COLOURS, {"apex": 1 / 16, "leg": 1 / 4})
    ),
    "marks": MARKS,
}


@pytest.mark.parametrize("named", CASES.values(), ids=CASES)
def test_shapes_are_the_rendered_pattern_where_the_simulation_paints(named):
    drawing, centres = drawn(named), np.indices((112, 112))[::-1].reshape(2, -1).T + 0.5
    traced = np.zeros((112, 112, 4))
    for shape in drawing.shapes:
        traced[inside(shape.path, centres).reshape(112, 112)] = *shape.paint.colour, 1
        assert inside(shape.path, shape.labels).all()
        assert all(WEARER.skin[np.isclose(X, x) & np.isclose(Y, y)] for x, y in direct(shape, WEARER).dots)
    rgba = named.overlay.render(*np.float32(centres.T.reshape(2, 112, 112) / 112 - 0.5), 1 / 112)
    mask = paintable_mask(drawn_mask())
    expected = np.where(rgba[..., 3:] * mask[..., None] > 0, rgba, 0)
    pure = np.isin(mask, (0, 255)) & np.isin(expected.round(2), (0, 1, 40, 250)).all(axis=2)
    assert (pure & (expected[..., 3] == 1)).sum() > 400
    assert (abs(traced - expected).max(axis=2) > 1)[pure].sum() <= 10  # slivers too small to paint
    assert not describe_approximation(drawing)


@pytest.mark.parametrize("eye_distance", [50.0, 63.0, 75.0])
def test_paint_stays_4_mm_from_the_eyes_on_a_face_of_any_size(eye_distance):
    wearer = make_wearer(eye_distance)
    (shape,) = drawn(pictured((X > -99, BLACK)), wearer).shapes
    gap = cdist(np.vstack(rings(shape.path)), np.vstack(DRAWN_EYES) + 0.5).min() * wearer.pixel_mm
    assert 3.85 < gap < 5.2


def test_directions_match_hand_worked_cases():
    bar, eye, spot, ring = (direct(shape, WEARER) for shape in drawn(MARKS).shapes)
    # Their left is the picture's right. The spot is 8.8 pixels beyond that mouth corner, and 16.7 above.
    assert spot.what == "A spot 12 mm wide and 12 mm tall, around the dot."
    assert spot.places == [("Left mouth corner", "34 mm up, 17 mm left")]
    assert bar.what == "A line about 8 mm wide, through the dots."
    np.testing.assert_allclose(bar.dots, [(72, 32), (36, 32)], atol=1.5)
    assert re.fullmatch("A patch 36 mm wide and 36 mm tall, .* Leave its holes as drawn.", ring.what)
    assert min(np.hypot(x - 39.3, y - 52.7) for x, y in eye.dots) > 4


def test_mirror_images_share_a_number():
    twins, other = drawn(pictured((disc(30, 76, 4) | disc(82, 76, 4) | disc(66, 108, 4), BLACK))).shapes
    assert len(twins.labels) == 2
    assert direct(twins, WEARER).what.endswith("Repeat it on your right.")
    assert direct(twins, WEARER).places[0][0] == "Left mouth corner"
    assert "Repeat" not in direct(other, WEARER).what


@pytest.mark.parametrize(
    ("family", "degrees", "words"),
    [
        ("stripes", 90, "run level"),
        ("stripes", 60, "rise at 30° from level towards your left"),  # like "/" to an onlooker
        ("chevrons", 120, "fall at 30° from level towards each side"),
    ],
)
def test_bands_give_their_width_and_slant(family, degrees, words):
    pattern = make_pattern(family, 1 / 8, np.radians(degrees), 0, COLOURS)
    assert Bands().directions(pattern, 2.0) == f"Each band is 28 mm wide. The bands {words}."


def test_each_paint_is_named_once_with_its_owners_code():
    box = Palette("box", (("soot", "#202020"), ("unused", "#00ff00"), ("chalk", "#f0f0f0")))
    near = [[36, 28, 32], [244, 240, 236], [28, 32, 36], [236, 244, 240]]
    named = NamedPattern("", Bands(palette=box), make_pattern("stripes", 0.1, 1, 0, near))
    assert choose_paints(named, WEARER.skin) == [("chalk", "#f0f0f0"), ("soot", "#202020")]
    assert len(choose_paints(replace(named, space=Bands()), WEARER.skin)) == 2


def test_a_picture_of_few_colours_keeps_them_and_its_sheerness():
    layers = [(disc(30 + 12 * n, 72, 7), (*colour, 102)) for n, colour in enumerate(COLOURS)]
    drawing = drawn(pictured(*layers))
    assert {shape.paint.code for shape in drawing.shapes} == set(map(to_hex, np.float32(COLOURS)))
    assert drawing.opacity == pytest.approx(0.8 * 0.4)
    assert not describe_approximation(drawing)


def test_a_picture_that_cannot_be_painted_is_simplified_and_says_so():
    noise = np.random.default_rng(0).integers(256, size=(56, 56, 4), dtype=np.uint8) | np.uint8(
        [0, 0, 0, 255]
    )
    drawing = drawn(pictured((X > -99, cv2.resize(noise, X.shape))))
    assert 1 < len(drawing.shapes) <= MOST_PIECES
    assert len({shape.paint for shape in drawing.shapes}) <= MOST_PAINTS
    assert describe_approximation(drawing).startswith("The guide is approximate")


def test_a_mark_follows_the_wearers_features(assets):
    mean = (load_mean_face().uv + 0.5) * 112 - 0.5
    short_face = np.column_stack([mean[:, 0], 52 + 0.85 * (mean[:, 1] - 52), np.zeros(468)])
    named = pictured((disc(*mean[4] + 0.5, 3), BLACK))  # on the tip of the mean face's nose
    wearer = make_wearer(63.0, short_face)
    (shape,) = draw_pattern(
        fit_to_mesh(named.overlay, short_face), choose_paints(named, WEARER.skin), wearer
    ).shapes
    assert direct(shape, wearer).places == [("Nose tip", "on it")]
    assert wearer.pixel_mm == pytest.approx(63 / 36.5, abs=0.01)


def test_a_verdict_is_that_of_the_patterns_own_run(tmp_path):
    run = shutil.copytree(FINISHED, tmp_path / "run")
    best, second = load_patterns([run])
    for path in (run, run / "best.json", run / "winners" / f"{best.name}.json"):
        verdict = find_verdict(path, load_patterns([path])[0])
        assert verdict.sentences[-1] == "scout still recognises 1 of 22 pairs, and the search saw it."
    assert best.name not in " ".join(find_verdict(run / "winners" / f"{second.name}.json", second).sentences)
    assert "built-in portraits" in describe_verdict(verdict, best, best.opacity)[0]
    assert "does not hold at 0.2" in describe_verdict(verdict, best, 0.2)[-1]

    edited = replace(best, pattern=best.pattern._replace(phase=best.pattern.phase + 0.5))
    write_pattern(run / "edited.json", edited)
    assert find_verdict(run / "edited.json", edited) is None
    (run / "results.json").write_text("{")
    assert find_verdict(run, best) is None
