"""The judge's physics and book-keeping, on made-up faces."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from camojax.calibration.models import calibrate
from camojax.faces.alignment import TEMPLATE, view, warp
from camojax.faces.collection import Faces
from camojax.faces.detection.detectors import Aligned
from camojax.faces.detection.masks import drawn_mask, paintable_masks
from camojax.faces.exposure import measure_exposure, skin_tones
from camojax.faces.portraits import vary_portraits
from camojax.files.hashing import hash_values
from camojax.painting.assumptions import ASSUMPTIONS
from camojax.painting.camera import photograph
from camojax.scoring import judge as judging
from camojax.scoring.judge import Judge
from camojax.scoring.operators import alignments_around, determined_threshold
from camojax.scoring.scenes import MARGIN, make_scene, render_texture
from camojax.sweep.surfaces import surfaces
from tests.toy_faces import toy_recogniser, toy_split
from tests.toy_heads import toy_mesh
from tests.toy_paint import BLACK, WHITE, Bars

PALE, DARK = (200, 146, 114), (100, 73, 57)
CHEEKS = np.s_[64:80, 30:82]


def plain_face(skin, light=1.0):
    """Even skin, with white eyes, in a light room."""
    crop = (np.where(drawn_mask()[..., None] > 127, skin, 190) * light).astype(np.uint8)[None]
    return Faces(("a",), np.zeros(1, int), crop, drawn_mask()[None], None, (hash_values(0),), "drawn")


def painted(faces, overlay, seed=0, brush=None):
    judge = Judge(faces, seed)
    photo = judge.photograph(0, render_texture(overlay), overlay.opacity, brush)
    return warp(photo, judge.scene(0).transform).astype(float)


def test_exposure_is_told_from_skin_tone():
    pale, dim, dark = plain_face(PALE), plain_face(PALE, 0.5), plain_face(DARK)
    assert (dim.crops[0][CHEEKS] == dark.crops[0][CHEEKS]).all()
    tones = [skin_tones(faces, np.zeros(1, int))[0] for faces in (pale, dim, dark)]
    assert tones[0] == pytest.approx(tones[1], abs=1) and tones[2] < tones[0] - 25
    on_pale, on_dim, on_dark = (painted(faces, WHITE)[CHEEKS].mean() for faces in (pale, dim, dark))
    assert on_dim == pytest.approx(on_pale / 2, rel=0.05)
    assert on_dark > 1.7 * on_dim


def test_black_paint_is_grey_and_stays_off_the_eyes_and_the_background():
    faces = plain_face(PALE)
    crop = painted(faces, BLACK)
    assert 35 < crop[CHEEKS].mean() < 80
    for x, y in [*TEMPLATE[:2].round().astype(int), (5, 60), (56, 10)]:
        assert abs((crop[y, x] - faces.crops[0, y, x]).mean()) < 12


def test_the_colour_of_bare_skin_in_a_pattern_never_shows():
    # The softest edge mixes most of the two sides.
    crop = painted(plain_face(PALE), Bars((0, 0, 0), width=0.1), brush=1)[CHEEKS]
    assert crop[..., 0].min() < 80 and crop[..., 0].max() > 190
    assert (crop[..., 1] - crop[..., 0]).max() < 15


def test_paint_has_no_colour_in_a_black_and_white_photo():
    assert np.ptp(painted(plain_face((150,) * 3), Bars((255, 0, 0)))[CHEEKS], axis=-1).max() <= 2


def test_the_search_and_the_judge_agree_on_average():
    faces, bars, first = vary_portraits(count=1), Bars((20, 40, 220), 0.7, 0.15), np.zeros(1, int)
    judge = Judge(faces, 0)
    texture, scene = render_texture(bars), judge.scene(0)
    photos = (judge.photograph(0, texture, bars.opacity, draw=draw) for draw in range(400))
    judged = np.mean([warp(photo, scene.transform) for photo in photos], axis=0)
    surface, mask = jax.tree.map(lambda x: x[0], surfaces(faces, first)), paintable_masks(faces, first)[0]
    paint = jax.vmap(lambda key: photograph(key, bars.render, faces.crops[0], mask, surface, bars.opacity))
    searched = jax.jit(paint)(jax.random.split(jax.random.key(0), 400)).mean(axis=0)
    # Only the judge has JPEG, which softens the face itself, so compare at a coarser scale.
    gap, effect = (gaussian_filter(judged - other, (2, 2, 0)) for other in (searched, faces.crops[0]))
    # Each mean is of 400 random draws of its own, and the gap measures 0.055 of the effect with them. The
    # search's painter has no JPEG, so no number of draws would close the gap.
    assert abs(gap)[mask > 127].mean() < 0.06 * abs(effect)[mask > 127].mean()


def test_a_photo_on_its_side_is_painted_as_the_upright_one():
    faces = vary_portraits(count=1)
    photo, transform = np.pad(faces.crops[0], [(40, 40), (40, 40), (0, 0)]), view(40, 40, 1)
    back = np.array([[0, -1, 191], [1, 0, 0], [0, 0, 1]])
    exposure, crops = measure_exposure(faces.crops[0], faces.masks[0]), []
    for picture, to_crop in ((photo, transform), (np.rot90(photo).copy(), transform @ back)):
        scene = make_scene(picture, to_crop, exposure, faces.masks[0])
        paint = scene.painter(ASSUMPTIONS, np.random.default_rng(0))
        crops.append(warp(paint(render_texture(Bars((0, 0, 0), width=0.1)), 0.8), scene.transform))
    np.testing.assert_allclose(*np.array(crops, float), atol=2)


@pytest.fixture
def toy():
    split = toy_split(40)
    return split.faces, calibrate(toy_recogniser(), split), split.report.matching


@pytest.mark.parametrize("finds", ["a better crop", "a worse crop", "nothing", "a bystander"])
def test_the_detector_can_only_help_the_recogniser(toy, monkeypatch, finds):
    faces, model, pairs = toy
    overlays = [Bars((0, 0, 0), 0.0), Bars((255, 255, 255), 1.0)]
    (true,) = Judge(faces, 0).score([model], pairs, overlays).similarities
    missed, asked = true < model.threshold, []
    assert missed[1].any() and not missed[0].any()

    def align(photo, detector, **_):
        asked.append(photo)
        crop = faces.crops[pairs.second[0]] if finds != "a worse crop" else 255 - faces.crops[pairs.second[0]]
        return (
            None
            if finds == "nothing"
            else Aligned(crop, view(MARGIN + 40 * (finds == "a bystander"), MARGIN, 1))
        )

    monkeypatch.setattr(judging, "align_photo", align)
    judge = Judge(faces, 0, lambda photo: None)
    assert (judge.for_ranking().score([model], pairs, overlays).similarities == true).all()
    scores = judge.score([model], pairs, overlays)
    (both,), lost = scores.similarities, scores.lost
    assert len(asked) == missed.sum() and missed[1, 0]
    assert (both >= true).all() and (both == true)[~missed].all()
    assert both[1, 0] == pytest.approx(1 if finds == "a better crop" else true[1, 0], abs=1e-5)
    assert (lost == (missed if finds in ("nothing", "a bystander") else False)).all()


def test_turned_faces_and_broken_patterns_count_as_recognised(toy):
    faces, model, pairs = toy
    meshes = np.array([toy_mesh(60 if i in pairs.first[:3] else 0) for i in range(len(faces.names))])
    judge, strict = Judge(replace(faces, meshes=meshes), 0), replace(model, threshold=0.9999)
    for operator in ("standard", "determined"):
        scores = judge.score([strict], pairs, [WHITE, Bars((np.nan, 0, 0))], operator)
        assert (scores.matched[0, 0] == scores.turned).all() and scores.turned.sum() == 3
        assert scores.matched[0, 1].all()


def test_scores_do_not_depend_on_grouping_and_nothing_is_scored_twice(toy, monkeypatch):
    faces, model, pairs = toy
    overlays = [Bars((200, 0, 0), 0.5, width) for width in (0.1, 0.2, 0.3)]
    whole = Judge(faces, 0).score([model], pairs, overlays).similarities
    monkeypatch.setattr(judging, "MAX_SCENES", 7)
    monkeypatch.setattr(judging, "MAX_TEXTURES", 2)
    judge, shown = Judge(faces, 0), len(model.recogniser.shown)
    judge.score([model], pairs.take(slice(5)), overlays[1:])
    np.testing.assert_allclose(judge.score([model], pairs, overlays).similarities, whole, atol=1e-5)
    assert len(model.recogniser.shown) - shown == whole.size and judge.scene.cache_info().currsize == 7


def every_try(judge, model, pairs, overlay):
    """The embeddings of each photo with crisp and with soft edges, under every alignment but a detector's."""
    crops = [
        warp(judge.photograph(index, render_texture(overlay), overlay.opacity, brush), alignment)
        for index in pairs.first.tolist()
        for brush in (0, 1)
        for alignment in alignments_around(judge.scene(index).transform)
    ]
    return model.recogniser.embed(np.array(crops)).reshape(len(pairs.first), 14, -1)


def test_stopping_early_gives_the_outcomes_of_making_every_try():
    split, bars = toy_split(120), Bars((255, 255, 255), 1.0, 0.1)
    faces, pairs, judge = split.faces, split.report.matching, Judge(split.faces, 0)
    model = replace(calibrate(toy_recogniser(), split), threshold=0.25)
    standard = judge.score([model], pairs, [bars])
    shown = len(model.recogniser.shown)
    determined = judge.score([model], pairs, [bars], "determined")
    shown = len(model.recogniser.shown) - shown

    tries, probes = every_try(judge, model, pairs, bars), np.argsort(np.take(faces.digests, pairs.first))[:16]
    gallery = model.clean(model.strangers)
    raised = determined_threshold(
        0.25, tries[probes], model.clean(pairs.first[probes]), gallery, np.ones((16, len(gallery)), bool)
    )
    best = np.einsum("ptf,pf->pt", tries, model.clean(pairs.second)).max(axis=1)
    assert raised > 0.25 and determined.thresholds.max() == pytest.approx(raised, abs=1e-5)
    assert (determined.matched == standard.matched | (best >= raised)).all()
    assert standard.matched.sum() < determined.matched.sum() < len(best) and shown < 14 * len(best)
    missed = ~determined.matched[0, 0]
    np.testing.assert_allclose(determined.similarities[0, 0, missed], best[missed], atol=1e-5)


def test_without_strangers_the_determined_operator_keeps_the_models_threshold():
    split = toy_split(1, 6)
    model = calibrate(toy_recogniser(threshold=0.5), split)
    scores = Judge(split.faces, 0).score([model], split.report.matching, [WHITE], "determined")
    assert (scores.thresholds == 0.5).all() and not scores.matched.all()


def test_a_stencils_edge_is_crisper_than_a_sponges():
    crops = (painted(plain_face(PALE), Bars((0, 0, 0), width=0.1), brush=brush) for brush in (0, None, 1))
    crisp, drawn, soft = (np.square(np.diff(crop[CHEEKS], axis=1)).sum() for crop in crops)
    assert crisp > drawn > soft
