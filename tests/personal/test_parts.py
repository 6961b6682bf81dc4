from dataclasses import replace

import numpy as np
import pytest

from camojax.calibration.embeddings import CleanEmbeddings
from camojax.calibration.models import CalibratedModel
from camojax.faces.collection import Pairs
from camojax.patterns.palettes import load_palette
from camojax.patterns.regions import Regions
from camojax.patterns.space import stack
from camojax.patterns.storage import NamedPattern
from camojax.patterns.strokes import StrokePattern, Strokes
from camojax.patterns.zones import Zones
from camojax.personal.folds import choose, make_folds
from camojax.personal.preset import as_personal
from camojax.personal.results import Answer, Recognised
from camojax.personal.starts import fit_published, fit_starts
from camojax.personal.tasks import make_personal_task
from camojax.personal.validation import CrossValidation
from camojax.personal.views import VIEWS, augment
from camojax.reports.personal import _choice, next_step
from camojax.scoring.flat import FlatScorer
from camojax.scoring.scorer import Scores
from camojax.sweep.config import SweepFlags
from tests.tiny_search import faces, tiny_recogniser

SPACE = Regions(1, load_palette("#202020,#e0e0e0,#802020"), 0.25)


@pytest.fixture(scope="module")
def marks():
    (shapes,) = Regions(coverage=0.2).controls("random", np.random.default_rng(0), 1)
    return NamedPattern("blobs", Regions(1), shapes, 0.85)


def calibrated(seed, of=None):
    model = tiny_recogniser(seed)
    return CalibratedModel(model, of or faces(), 0.5, "stored", None, CleanEmbeddings(model))


def make_task(marks, models, photos=3, earlier=()):
    settings = replace(SweepFlags(preset="personal", families="regions").resolve(), spaces=(SPACE,))
    starts, scorer = stack([fit_starts(SPACE, [marks], 1)[0].params]), FlatScorer(models[0].faces)
    return make_personal_task(settings, models, scorer, np.arange(photos), starts, earlier)


def strokes(seed, count=8):
    """Strokes on the cheek."""
    points = np.random.default_rng(seed).uniform((0.15, 0.08), (0.25, 0.2), (count, 4, 2)).astype(np.float32)
    pattern = StrokePattern(points, np.full(count, 8, np.float32), np.full((1, 3), 20, np.float32))
    return NamedPattern(f"strokes{seed}", Strokes(count), pattern, 0.85)


def scores_of(cosines):
    nothing = np.zeros(cosines.shape, int)
    lost = nothing[0] > 0
    return Scores(["a"], nothing[0, 0], cosines, nothing + 0.5, nothing, lost, lost[0])


@pytest.mark.parametrize(
    ("flags", "family"),
    [
        ({}, "strokes"),
        ({"palette": "#161412,#f2efe8"}, "strokes"),
        ({"palette": "#161412,#803020"}, "regions"),
        ({"palette": "#161412"}, "regions"),
        ({"palette": "#161412", "strokes": 5}, "strokes"),
        ({"coverage": 0.3}, "regions"),
        ({"symmetric": True}, "regions"),
    ],
)
def test_strokes_are_the_default_for_a_light_and_a_dark_paint(flags, family):
    assert as_personal(SweepFlags(faces="selfies", **flags)).families == family


def test_strokes_start_from_the_published_ones_in_the_persons_paints(marks):
    space, published = Strokes(palette=load_palette("#302020,#e0d0c0")), [marks, strokes(0, 5), strokes(1)]
    starts = fit_starts(space, published, 3)
    assert [start.source for start in starts] == [published[2], None, None]
    np.testing.assert_allclose(starts[0].params.points, published[2].pattern.points, atol=0.005)
    assert all((start.params.colours == [48, 32, 32]).all() for start in starts)


@pytest.mark.parametrize(("photos", "models"), [(6, 2), (8, 4), (12, 3)])
def test_every_photo_meets_every_model_and_anchor(marks, photos, models):
    earlier = [replace(marks.overlay, opacity=opacity) for opacity in (0.3, 0.6, 0.9)]
    task = make_task(marks, [calibrated(0)], photos, earlier)
    shown = augment(faces(), np.arange(photos), np.random.default_rng([0, 3])).photos
    # Each photo has an anchor of its own for the bare face and for each variant.
    vectors = task.populations[0].models[0].anchors
    anchors = (abs(vectors[:, None] - vectors[None]).max(axis=2) < 1e-5).argmax(axis=1)
    met, ends = [set() for _ in range(models)], task.schedule.samples_before
    for step in range(task.schedule.steps):
        views = np.arange(*ends[step : step + 2]) % VIEWS
        for model in task.schedule.models_at(step, models):
            met[model] |= set(zip(shown[views], anchors[views], strict=True))
    assert [len(each) for each in met] == [photos * 4] * models


class Scripted:
    """A judge under which each pattern is recognised on its first few photos, by one operator or by both."""

    is_judge = True

    def __init__(self, counts):
        self.counts = {named.overlay.key: each for named, each in counts}

    def score(self, models, pairs, rows, operator="standard"):
        limits = np.array([[self.counts[each.key][operator == "standard"] for each in row] for row in rows])
        return scores_of((np.arange(len(pairs.first)) < limits)[None].astype(float))


@pytest.mark.parametrize(
    ("held_out", "delivered", "fitted", "recommended", "counts"),
    [
        ((0, 0), (3, 1), (5, 0), "strokes1", (3, 1)),
        ((4, 1), (3, 2), (5, 0), "strokes1", (4, 2)),
        ((0, 0), (5, 0), (2, 2), "strokes2", (2, 2)),
    ],
)
def test_the_delivered_pattern_is_judged_too_and_the_determined_count_chooses(
    held_out, delivered, fitted, recommended, counts
):
    patterns, album = [strokes(seed) for seed in range(3)], np.arange(6)
    scorer = Scripted(zip(patterns, (held_out, delivered, fitted), strict=True))
    pairs, folds = Pairs(album, np.roll(album, 1), album >= 0, album * 0), make_folds(album, ["tiny0"])
    validation = CrossValidation([calibrated(0)], pairs, scorer, folds, [patterns[:1]] * len(folds))
    (winner,), _, answer = validation.conclude(patterns[1:2], {"published": patterns[2]}, [])
    assert winner.name == answer.recommended == recommended
    assert (answer.estimate.by_any["count"], answer.estimate.standard["count"]) == counts


def test_starts_follow_the_published_shapes_in_each_paint(marks):
    starts = fit_starts(SPACE, [marks], 4)
    assert {tuple(start.params.colours[0]) for start in starts} == set(map(tuple, SPACE.palette.colours))
    assert [start.source for start in starts] == [marks] * 3 + [None]
    one, other = (
        shapes.picture[..., 3] > 127 for shapes in (SPACE.finalise(starts[0].params), marks.pattern)
    )
    assert (one & other).sum() > 0.7 * (one | other).sum()


def test_a_published_pattern_is_redrawn_only_where_it_must_be(marks):
    def fit(**changes):
        return fit_published(replace(SPACE, **changes), [marks], 0.7)["blobs"].pattern

    assert fit().outlines is marks.pattern.outlines and (fit().colours == 32).all()
    assert fit(coverage=0.1).coverage <= 0.1
    assert fit(zones=Zones(("cheeks", "forehead"))).coverage < marks.pattern.coverage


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
        best, picks = choose(scores_of(cosines), folds)
        chosen.append(np.mean(cosines[0, best] >= 0.5))
        estimated.append(np.mean(cosines[0, picks, np.arange(8)] >= 0.5))
    assert np.mean(chosen) < 0.4 and np.mean(estimated) > 0.47


def test_the_better_candidate_is_chosen_and_nan_is_never_better():
    cosines = np.array([[[0.6] * 4, [np.nan] * 4, [0.1, 0.1, 0.1, 0.7]]])
    assert choose(scores_of(cosines), make_folds(np.arange(4), ["a"]))[0] == 2


def outcome(count, total=8, model="opencv-sface"):
    rate = {"rate": count / total, "count": count, "total": total, "people": 1, "interval": None}
    return Recognised(rate, {model: rate}, rate)


def answer(*counted, **fields):
    own = outcome(*counted)
    return replace(Answer("own", None, own, None, [], {"own": own}, [], [], {}, [], 0, False), **fields)


@pytest.mark.parametrize(
    ("given", "space", "step"),
    [
        (answer(0, 8, "scout"), SPACE, "--models opencv-sface"),
        (answer(4, turned=3), SPACE, "from the front"),
        (answer(0, 3), SPACE, "too few"),
        (answer(0, one_sitting=True), SPACE, "much alike"),
        (answer(4), SPACE, "--coverage 0.4"),
        (answer(4), replace(SPACE, coverage=0.5), "--strokes 8"),
        (answer(4), Strokes(2), "--strokes 5"),
        (answer(4), Strokes(8), "do not rely"),
        (answer(1), SPACE, "camojax study"),
    ],
)
def test_the_next_step_suits_the_outcome_and_always_names_the_guide(given, space, step):
    assert step in next_step(given, space) and "camojax paint --pattern" in next_step(given, space)


@pytest.mark.parametrize(("rival", "named"), [(1, True), (2, False)])
def test_a_clearly_better_pattern_on_the_ladder_is_named(rival, named):
    compared = {"own": outcome(3), "marks": outcome(7), "bands": outcome(rival)}
    assert ("--pattern bands" in _choice(answer(3, compared=compared, ladder=["marks", "bands"]))) is named


@pytest.mark.parametrize(("cosine", "count"), [(0.47, 4), (0.44, 0)])
def test_a_near_miss_counts_as_recognised_as_in_a_study(cosine, count):
    scorer, album, patterns = Scripted([]), np.arange(4), [strokes(0)]
    scorer.score = lambda models, pairs, rows, operator: scores_of(np.full((1, len(rows), 4), cosine))
    pairs, folds = Pairs(album, np.roll(album, 1), album >= 0, album * 0), make_folds(album, ["tiny0"])
    answer = CrossValidation([calibrated(0)], pairs, scorer, folds, [patterns] * 4).conclude(
        patterns, {}, []
    )[2]
    assert (answer.estimate.by_any["count"], answer.estimate.standard["count"]) == (count, 0)
