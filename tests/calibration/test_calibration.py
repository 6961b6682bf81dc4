import os
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from camojax.calibration.embeddings import CleanEmbeddings
from camojax.calibration.models import calibrate
from camojax.errors import InputError
from camojax.faces.loading import Preparation, load_split
from camojax.metrics.thresholds import best_threshold, choose_threshold, cross_person_similarities
from camojax.recognisers.loading import load_recogniser
from camojax.recognisers.recogniser import Recogniser
from tests.toy_faces import toy_faces, toy_recogniser, toy_split, write_crops

CROPS = Preparation(aligned=True, skin="drawn")


def test_the_threshold_comes_from_the_search_people_alone():
    split, toy = toy_split(), toy_recogniser(threshold=0.99)
    model = calibrate(toy, split)
    assert set(toy.shown) == set(split.faces.digests[:40])
    strangers = cross_person_similarities(model.clean(np.arange(40)), split.faces.people[:40])
    assert (model.threshold, model.source) == (pytest.approx(np.quantile(strangers, 0.99)), "strangers")


@pytest.mark.parametrize("protocol", ["held-out", "paper"])
@pytest.mark.parametrize("people", [30, 300])
def test_photos_of_one_sitting_never_lift_the_threshold(people, protocol):
    split = toy_split(people, protocol=protocol, noise=1)
    assert calibrate(toy_recogniser(threshold=0.35), split).threshold == 0.35
    assert 0.2 < calibrate(toy_recogniser(), split).threshold < 0.35  # the middle of the gap is over 0.6


@pytest.mark.parametrize(
    ("pairs", "same_mean", "stored", "source"),
    [
        (3000, 0.55, 0.2, "fitted"),
        (3000, 0.95, 0.2, "stored"),
        (3000, 0.95, None, "strangers"),
        (30, 0.55, 0.2, "stored"),
        (30, 0.7, 0.4, "stored"),
        (300, 0.35, 0.4, "fitted"),
    ],
)
def test_only_a_large_hard_set_lifts_a_threshold_and_any_may_lower_it(pairs, same_mean, stored, source):
    random, same = np.random.default_rng(0), np.arange(2 * pairs) < pairs
    scores, impostors = random.normal(same * same_mean, 0.1), random.normal(0, 0.1, 100_000)
    fitted = best_threshold(scores, same)
    expected = {"fitted": fitted, "stored": stored, "strangers": pytest.approx(0.233, abs=0.005)}[source]
    assert choose_threshold(fitted, stored, scores, same, impostors) == (expected, source)


def test_the_papers_protocol_uses_ten_folds():
    assert calibrate(toy_recogniser(), toy_split(protocol="paper", noise=20)).source == "ten-fold"


def test_one_persons_photo_meets_the_closest_of_all_their_others(tmp_path):
    faces = toy_faces(1, 8)
    split = load_split(write_crops(tmp_path, faces.names, faces.crops), preparation=CROPS)
    model, pairs = calibrate(toy_recogniser(threshold=0.5), split), split.report.matching
    clean = model.clean(np.arange(8))
    others = (clean @ clean.T - 2 * np.eye(8))[pairs.first]
    assert model.counts_photos
    assert model.clean_similarities(pairs) == pytest.approx(others.max(axis=1))
    painted = np.stack([clean[pairs.first], clean[split.search.first[:2]], clean[:2] * np.nan])
    expected = [others.max(axis=1), [1, 1], [np.nan] * 2]
    np.testing.assert_allclose(model.match(painted, pairs), expected, rtol=1e-5)
    assert (model.anchors(painted, pairs)[:2] == [others.argmax(axis=1), split.search.first[:2]]).all()

    (tmp_path / "list.txt").write_text("p0/0.png p0/1.png 1\np0/2.png p0/3.png 1\n")
    listed = load_split(tmp_path, pairs=tmp_path / "list.txt", protocol="paper", preparation=CROPS)
    for other in (listed, load_split(None)):
        assert not calibrate(toy_recogniser(threshold=0.5, random_init=True), other).counts_photos


@pytest.mark.parametrize("people", [1, 6])
def test_few_people_take_the_stored_threshold_or_are_told_how_to_get_one(people):
    split = toy_split(people, 4)
    model = calibrate(toy_recogniser(threshold=0.5), split)
    assert (model.threshold, model.source) == (0.5, "stored")
    with pytest.raises(InputError, match=r"no stored threshold.*--faces lfw"):
        calibrate(toy_recogniser(), split)


@pytest.mark.parametrize(
    ("people", "noise", "offset", "evidence"),
    [(40, 200, 0, "pairs right"), (1, 8, 1e5, "different people"), (1, 200, 0, "one person")],
)
def test_a_model_that_cannot_tell_faces_apart_stops_unless_made_up(people, noise, offset, evidence):
    split, toy = toy_split(people, 3, noise=noise), toy_recogniser(offset=offset, threshold=0.5)
    with pytest.raises(InputError, match=f"toy cannot tell these faces apart.*{evidence}"):
        calibrate(toy, split)
    assert np.isfinite(calibrate(replace(toy, random_init=True), split).threshold)


def test_the_cache_is_keyed_by_model_and_pixels():
    faces, toy, everyone = toy_faces(5), toy_recogniser(), np.arange(10)
    first = CleanEmbeddings(toy)(faces, everyone)
    reordered = replace(faces, crops=faces.crops[::-1], digests=faces.digests[::-1])
    assert (CleanEmbeddings(toy)(reordered, everyone) == first[::-1]).all()
    assert len(toy.shown) == 10
    assert not np.allclose(CleanEmbeddings(toy_recogniser(seed=1))(faces, everyone), first)
    assert stat.S_IMODE(Path(os.environ["CAMOJAX_CACHE"], "embeddings").stat().st_mode) == 0o700


def test_runs_can_fill_the_cache_at_once():
    faces, toy = toy_faces(30), toy_recogniser()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda start: CleanEmbeddings(toy)(faces, np.arange(start, start + 10)), range(51)))
    cache = CleanEmbeddings(toy)
    assert not cache.missing(faces, np.arange(60))
    assert cache(faces, np.arange(60)) == pytest.approx(toy.embed(faces.crops), abs=1e-5)


def test_a_damaged_cache_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CAMOJAX_CACHE", str(tmp_path))
    faces, toy = toy_faces(1), toy_recogniser()
    CleanEmbeddings(toy)(faces, np.arange(2))
    (file,) = tmp_path.glob("embeddings/*")
    file.write_text("damaged" * 100)
    with pytest.raises(InputError, match=f"{file.name}.*delete that file"):
        CleanEmbeddings(toy)(faces, np.arange(2))


@pytest.mark.parametrize("people", [30, 1])
def test_a_real_model_passes_and_stops_once_its_scaling_is_wrong(data, tmp_path, people):
    lines = (data / "lfw/aligned/pairs.txt").read_text().splitlines()[4201:4801]
    one_each = list({line.split()[0]: line for line in lines[:300]}.values())
    (tmp_path / "pairs.txt").write_text("\n".join(one_each[:people] + lines[300:][: people - 1]))
    split = load_split(data / "lfw/aligned", pairs=tmp_path / "pairs.txt", protocol="paper")
    right = load_recogniser(data / "models/mobilefacenet.onnx")
    assert 0.15 < calibrate(right, split).threshold < 0.5

    unscaled = Recogniser(
        "unscaled", lambda w, x: right.network(w, x * 58 + 115), right.weights, threshold=right.threshold
    )
    with pytest.raises(InputError, match="cannot tell these faces apart"):
        calibrate(unscaled, split)
