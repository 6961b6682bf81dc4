from dataclasses import replace

import numpy as np
import pytest

from camojax.calibration.embeddings import CleanEmbeddings
from camojax.calibration.models import CalibratedModel
from camojax.patterns.palettes import load_palette
from camojax.patterns.regions import Regions
from camojax.patterns.storage import NamedPattern
from camojax.patterns.zones import Zones
from camojax.personal.folds import choose, make_folds
from camojax.personal.results import Answer, Recognised
from camojax.personal.starts import fit_published, fit_starts, stack
from camojax.personal.tasks import make_personal_task
from camojax.personal.views import augment
from camojax.personal.wording import personal_notes, personal_verdict
from camojax.sweep.config import make_settings
from tests.tiny_search import faces, tiny_recogniser

SPACE = Regions(1, load_palette("#202020,#e0e0e0,#802020"), 0.25)


@pytest.fixture(scope="module")
def marks():
    (shapes,) = Regions(coverage=0.2).controls("random", np.random.default_rng(0), 1)
    return NamedPattern("blobs", Regions(1), shapes, 0.85)


def calibrated(seed, of=None):
    model = tiny_recogniser(seed)
    return CalibratedModel(model, of or faces(), 0.5, "stored", None, CleanEmbeddings(model))


def make_task(marks, models, **options):
    settings = replace(make_settings(preset="personal", families="regions"), spaces=(SPACE,))
    return make_personal_task(settings, models, np.arange(3), stack(fit_starts(SPACE, [marks], 1)), **options)


def test_starts_follow_the_published_shapes_in_each_paint(marks):
    starts = fit_starts(SPACE, [marks], 4)
    assert {tuple(start.fields.colours[0]) for start in starts} == set(map(tuple, SPACE.palette.colours))
    assert [start.source for start in starts] == [marks] * 3 + [None]
    one, other = (
        shapes.picture[..., 3] > 127 for shapes in (SPACE.finalise(starts[0].fields), marks.pattern)
    )
    assert (one & other).sum() > 0.7 * (one | other).sum()


def test_a_published_pattern_is_redrawn_only_where_it_must_be(marks):
    fitted = fit_published(SPACE, marks, 0.7)
    assert fitted.pattern.outlines is marks.pattern.outlines and (fitted.pattern.colours == 32).all()
    assert fit_published(replace(SPACE, coverage=0.1), marks, 0.7).pattern.coverage <= 0.1
    bare = fit_published(replace(SPACE, zones=Zones(("cheeks", "forehead"))), marks, 0.7)
    assert bare.pattern.coverage < marks.pattern.coverage


def test_a_mirrored_view_wears_the_pattern_the_right_way_round():
    views = augment(faces(), np.arange(1), np.random.default_rng(0))
    u = views.surfaces.uv[:, 0, 56]
    assert (u[:, 10] < -0.3).all() and (u[:, -10] > 0.3).all()
    mirrored = [np.corrcoef(crop.ravel(), views.crops[0].ravel())[0, 1] for crop in views.crops[:, :, ::-1]]
    plain = [np.corrcoef(crop.ravel(), views.crops[0].ravel())[0, 1] for crop in views.crops]
    assert 0.3 < np.mean(np.greater(mirrored, plain)) < 0.7


def test_other_photos_have_no_part_in_a_task(marks):
    crops = faces().crops.copy()
    crops[3:] = 255 - crops[3:]
    changed = replace(faces(), crops=crops, digests=(*faces().digests[:3], *map(str, range(3, len(crops)))))
    one, other = (
        make_task(marks, [calibrated(0, each)], earlier=[marks.overlay]) for each in (faces(), changed)
    )
    np.testing.assert_array_equal(one.crops, other.crops)
    np.testing.assert_array_equal(*(task.populations[0].models[0].anchors for task in (one, other)))


def test_choosing_among_equals_does_not_flatter():
    rng, folds, chosen, estimated = np.random.default_rng(0), make_folds(np.arange(8), ["a"]), [], []
    for cosines in rng.uniform(size=(300, 1, 4, 8)):
        best, picks = choose(cosines, [0.5], folds)
        chosen.append(np.mean(cosines[0, best] >= 0.5))
        estimated.append(np.mean(cosines[0, picks, np.arange(8)] >= 0.5))
    assert np.mean(chosen) < 0.4 and np.mean(estimated) > 0.47


def test_the_better_candidate_is_chosen_and_nan_is_never_better():
    cosines = np.array([[[0.6] * 4, [np.nan] * 4, [0.1, 0.1, 0.1, 0.7]]])
    assert choose(cosines, [0.5], make_folds(np.arange(4), ["a"]))[0] == 2


def answer(count=0, total=8, model="opencv-sface", **fields):
    rate = {"rate": count / total, "count": count, "total": total, "people": 1, "interval": None}
    outcome = Recognised(rate, {model: rate})
    return replace(Answer("own", None, outcome, None, [], {"own": outcome}, [], {}, [], 0, False), **fields)


@pytest.mark.parametrize(
    ("given", "step"),
    [
        (answer(model="scout"), "--models opencv-sface"),
        (answer(4, turned=3), "from the front"),
        (answer(total=3), "too few"),
        (answer(one_sitting=True), "much alike"),
        (answer(4), "--coverage 0.4"),
        (answer(1), "camojax study"),
    ],
)
def test_the_next_step_suits_the_outcome(given, step):
    verdict = personal_verdict(given, 0.25, "runs/me")
    assert step in verdict[1] and "no evidence about others" in verdict[3]
    assert ("opencv-sface (" in personal_notes(given)[0]) == ("scout" in given.estimate.by_model)
