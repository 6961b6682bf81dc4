import functools
from dataclasses import replace

import numpy as np
import pytest

from camojax.calibration.preprocessing_check import check_preprocessing
from camojax.errors import InputError
from camojax.faces.collection import Pairs
from camojax.faces.preparation import Preparation, prepare_files
from camojax.metrics.thresholds import separation
from camojax.recognisers.loading import load_recogniser
from camojax.recognisers.preprocessing import Preprocessing
from tests.toy_faces import Toy, toy_recogniser, toy_split

MODELS = ["edgeface_xs", "mobilefacenet", "dlib", "opencv-sface"]


@functools.cache
def albums(data, people, seed=0):
    """Three photos each of some of LFW's search and validation people."""
    lines = (data / "lfw/aligned/pairs.txt").read_text().splitlines()[1:4801]
    found = [
        sorted((data / "lfw/aligned" / name).iterdir()) for name in sorted({n.split()[0] for n in lines})
    ]
    found = [album[:3] for album in found if len(album) > 2]
    paths = [path for n in np.random.default_rng(seed).permutation(len(found))[:people] for path in found[n]]
    faces = prepare_files(paths, Preparation(aligned=True, skin="drawn"), people=[p.parent for p in paths])
    first = np.arange(len(paths))
    return faces, Pairs(first, first // 3 * 3, first >= 0, first * 0)


def load(data, folder, model, channels="rgb", factor=1):
    """The model from a file of the user's, with these mistakes in its TOML file."""
    source = next(data.glob("assets/*sface*" if model == "opencv-sface" else f"models/{model}.onnx"))
    right = Preprocessing("rgb", (0,) * 3, (1,) * 3, "arcface")
    if model != "opencv-sface":
        right = load_recogniser(source).user_preprocessing
    (folder / "m.onnx").symlink_to(source)
    (folder / "m.toml").write_text(
        f'channels = "{channels}"\nmean = {list(right.mean)}\nstd = {[factor * s for s in right.std]}\n'
        f'template = "{right.template}"'
    )
    return load_recogniser(folder / "m.onnx")


def test_separation_is_d_prime_of_the_drawn_people():
    faces = toy_split(6, 3).faces
    vectors = toy_recogniser().embed(faces.crops)
    scores, same = vectors[:12] @ vectors[:12].T, faces.people[:12, None] == faces.people[:12]
    one, two = scores[same & ~np.eye(12, dtype=bool)], scores[~same]
    expected = (one.mean() - two.mean()) / np.sqrt((one.var() + two.var()) / 2)
    assert separation(vectors, faces.people, np.array([[1, 1, 1, 1, 0, 0]]))[0] == pytest.approx(
        [expected], 1e-4
    )


@pytest.mark.parametrize(("people", "sure"), [(1, False), (10, False), (100, True)])
def test_a_pass_is_remembered_and_few_people_are_noted(people, sure, monkeypatch):
    plain = Toy.embed
    monkeypatch.setattr(Toy, "embed", lambda toy, x: plain(toy, x - x.mean((1, 2), keepdims=True) + 128))
    split = toy_split(people)
    toy = toy_recogniser(user_preprocessing=Preprocessing("rgb", (127.5,) * 3, (127.5,) * 3, "arcface"))
    assert check_preprocessing(toy, split.faces, split.pairs) is sure
    toy.shown.clear()
    assert check_preprocessing(toy, split.faces, split.pairs) is sure
    assert not toy.shown


def test_the_zoos_own_settings_need_no_check(assets):
    assert load_recogniser("opencv-sface").user_preprocessing is None


def test_a_wrong_channel_order_is_named(data, tmp_path):
    with pytest.raises(InputError, match='With channels = "rgb", it separates'):
        check_preprocessing(load(data, tmp_path, "edgeface_xs", "bgr"), *albums(data, 25))


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("channels", "factor"), [("bgr", 1), ("rgb", 2), ("rgb", 0.5)])
def test_each_mistake_is_named_on_each_model(data, tmp_path, model, channels, factor, request):
    if (model, factor) == ("opencv-sface", 2):
        request.applymarker(pytest.mark.xfail(reason="too small a loss of separation to be sure of"))
    with pytest.raises(InputError, match="With channels" if factor == 1 else "With std") as stop:
        check_preprocessing(load(data, tmp_path, model, channels, factor), *albums(data, 150))
    print(stop.value)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_a_right_file_passes_on_small_large_and_dim_sets(data, tmp_path, model):
    right = load(data, tmp_path, model)
    for seed, (people, light) in enumerate([(5, 1), (5, 1), (6, 1), (8, 1), (12, 1), (25, 0.4), (100, 1)]):
        faces, pairs = albums(data, people, seed)
        faces = replace(faces, crops=(faces.crops * light).astype(np.uint8))
        assert check_preprocessing(right, faces, pairs) == (people >= 100)
