"""The guide for strokes is followed here by its words alone, on MediaPipe's mean face."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.interpolate import PchipInterpolator

from camojax import Strokes, load_patterns
from camojax.calibration.models import calibrate_all
from camojax.faces.detection.mesh import load_mean_face
from camojax.faces.loading import load_split
from camojax.patterns.pictures import REACH, SIDE, encode_picture, grid
from camojax.patterns.storage import named_from_json
from camojax.patterns.strokes import CROP_MM
from camojax.patterns.zones import MASK_SIDE, mean_skin
from camojax.recognisers.loading import load_recognisers
from camojax.reports.paints import choose_paints
from camojax.reports.stroke_steps import list_steps, name_place
from camojax.reports.wearers import make_wearer
from camojax.scoring.judge import load_judge
from camojax.scoring.scorer import OPERATORS
from camojax.workflows import paint
from tests.toy_faces import toy_recogniser

VERTICES = {
    "the middle of the forehead": [10, 151],
    "the temple": [301, 368],
    "the point between the brows": [9, 8],
    "the inner end of the brow": [285, 336],
    "the middle of the brow": [296, 282],
    "the outer end of the brow": [300, 276],
    "the bridge of the nose": [168, 6],
    "the inner corner of the eye": [362],
    "the outer corner of the eye": [263],
    "the cheekbone": [346, 347, 352],
    "the tip of the nose": [4, 1],
    "the wing of the nose": [358],
    "the corner of the mouth": [291],
    "the bottom of the lower lip": [17],
    "the middle of the chin": [199, 200],
    "the bottom of the chin": [152],
    "the jawline below the corner of the mouth": [400],
    "the jawline level with the mouth": [288],
    "the side of the face level with the tip of the nose": [323],
    "the side of the face level with the eye": [356],
}
FINGERS = {"half a finger": 0.5, "a finger": 1, "one and a half fingers": 1.5, "two fingers": 2}
WAYS = {"up": (0, -1), "down": (0, 1), "in": (-1, 0), "out": (1, 0)}
WIDTHS = {"a pencil": 7, "your little fingernail": 11, "a finger": 16, "your thumb": 20}


def find(phrase, uv):
    if halfway := re.fullmatch("halfway between (.*) and (.*)", phrase):
        return (find(halfway[1], uv) + find(halfway[2], uv)) / 2
    moves, _, feature = phrase.rpartition(" from ")
    steps = re.findall(f"({'|'.join(FINGERS)}) ({'|'.join(WAYS)})", moves)
    return (
        uv[VERTICES[feature]].mean(axis=0)
        + sum(np.multiply(WAYS[w], 16 * FINGERS[n]) for n, w in steps) / CROP_MM
    )


def test_the_words_lead_to_within_a_few_millimetres_of_any_place_on_the_skin(assets):
    (u, v), uv = grid(MASK_SIDE, REACH), load_mean_face().uv
    points = np.stack([u, v], axis=-1)[mean_skin() & (u > 0)][::37]
    errors = CROP_MM * np.linalg.norm([find(name_place(point), uv) - point for point in points], axis=1)
    assert errors.mean() < 4
    assert errors.max() < 9


def test_following_the_words_paints_the_published_strokes(assets):
    (named,), wearer, uv = load_patterns("strokes"), make_wearer(63.0), load_mean_face().uv
    canvas, scale = np.zeros((SIDE, SIDE), np.uint8), SIDE / 2 / REACH
    for step in list_steps(named.pattern, choose_paints(named, wearer.skin), wearer):
        dots = np.round((np.array([find(place, uv) for place in step.places]) + REACH) * scale)
        cv2.polylines(canvas, [dots.astype(np.int32)], False, 1, round(WIDTHS[step.width] / CROP_MM * scale))
    ink = named.overlay.render(*grid(SIDE, REACH), 1 / SIDE)[..., 0] < 128
    assert (ink == (canvas | canvas[:, ::-1]))[wearer.skin].mean() > 0.75


def draw_from_words(page, uv):
    """Follows the steps in a guide's text with Pillow, and returns the drawing as a pattern."""
    picture, scale = Image.new("RGB", (SIDE, SIDE), "#f5f5f0"), SIDE / 2 / REACH
    pen = ImageDraw.Draw(picture)
    for width, step in re.findall(r"In black, as wide as (.*?)</h2>.*?<ol>(.*?)</ol>", page, re.DOTALL):
        dots = [find(place, uv) for place in re.findall(r"</b> (?:at )?(.*?)\.</li>", step)]
        along = np.cumsum([0, *np.linalg.norm(np.diff(dots, axis=0), axis=1) + 1e-6])
        line = PchipInterpolator(along, dots)(np.linspace(0, along[-1], 200))
        for point in (*line, *(line * [[-1, 1]])):
            pen.circle(((point + REACH) * scale).tolist(), WIDTHS[width] / CROP_MM * scale / 2, "#141414")
    # The guide says to lift the brush between the nose and the lips.
    (_, top), (right, _), (_, bottom) = (uv[[2, 358, 0]] + REACH) * scale
    pen.rectangle([SIDE - right, top, right, bottom], "#f5f5f0")
    drawing = {"format": 2, "family": "drawing", "picture": encode_picture(np.asarray(picture))}
    return named_from_json("drawing", drawing | {"opacity": 0.85})


@pytest.mark.slow
def test_a_drawing_from_the_guides_words_protects_as_the_pattern_does(data, assets, tmp_path):
    paint(pattern="strokes", out=tmp_path)
    drawing = draw_from_words((tmp_path / "guide.html").read_text(encoding="utf-8"), load_mean_face().uv)
    files = [data / "models" / f"{name}.onnx" for name in ("edgeface_xs", "mobilefacenet", "dlib")]
    models, split = calibrate_all(load_recognisers(["opencv-sface", *files]), load_split(data / "lfw/photos"))
    judge, overlays = load_judge(split.faces, 0), [load_patterns("strokes")[0].overlay, drawing.overlay]
    for operator in OPERATORS:
        scores = judge.score(models, split.choose.matching, overlays, operator)
        planned, drawn = scores.matched.mean(axis=(0, 2))
        print(f"With a {operator} operator, the pattern leaves {planned:.3f} and the drawing {drawn:.3f}.")
        assert abs(drawn - planned) <= 0.05


def test_the_guide_to_a_pattern_in_memory_opens_with_one_sentence_and_needs_no_ruler(tmp_path):
    (named,) = load_patterns("strokes")
    paints = tuple((f"<i>{name}", code) for name, code in named.palette.paints)
    named = replace(named, space=replace(named.space, palette=replace(named.palette, paints=paints)))
    paint(pattern=named, models=toy_recogniser(threshold=0.5), out=tmp_path)
    page = (tmp_path / "guide.html").read_text(encoding="utf-8")
    cover = re.search('<section class="cover">(.*?)</section>', page, re.DOTALL)[1]
    assert " ".join(re.sub("<.*?>", " ", cover).split()) == (
        "Sponge &lt;i&gt;white over your face, then paint the numbered strokes in &lt;i&gt;black, "
        "both sides alike. 2 3 4 5 6 7 8 9"
    )
    assert re.findall(r"<h2>(\d+)\. ", page) == list("123456789")
    assert not re.search(r"\d\smm", "".join(re.findall("<ol>.*?</ol>", page)))
    assert "<i>" not in page
    assert "You may still be recognised" in page


def test_two_paints_without_names_are_called_lighter_and_darker():
    (named,), space = load_patterns("strokes"), Strokes(palette="#161412,#f2efe8")
    named = replace(named, space=space, pattern=space.recolour(named.pattern))
    paints = choose_paints(named, make_wearer(63.0).skin)
    assert paints == [("your lighter paint", "#f2efe8"), ("your darker paint", "#161412")]


@pytest.mark.parametrize(("wider", "open_by", "measured"), [(1, 4, True), (1.3, 0, True), (1.3, 4, False)])
def test_a_wide_grin_is_not_measured_from(assets, wider, open_by, measured):
    mesh = np.column_stack([(load_mean_face().uv + 0.5) * 112 - 0.5, np.zeros(468)])
    mesh[[61, 291], 0] = 56 + wider * (mesh[[61, 291], 0] - 56)
    mesh[14, 1] = mesh[13, 1] + open_by
    assert make_wearer(63.0, mesh).can_be_measured == measured
