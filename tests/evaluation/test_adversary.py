from dataclasses import replace

import jax
import numpy as np
import pytest

from camojax import InputError, Recogniser, load_recogniser, workflows
from camojax.evaluation.adaptation import fine_tune, split_weights, tuning_loss
from camojax.evaluation.adversary import Adversary
from camojax.faces.alignment import warp
from camojax.faces.portraits import vary_portraits
from camojax.ops.platforms import lowering_for
from camojax.patterns.storage import write_pattern
from camojax.scoring.flat import FlatScorer
from camojax.scoring.judge import Judge
from camojax.scoring.scenes import render_texture
from tests.graphs import make_model, save_model
from tests.toy_faces import LOUD, toy_faces, toy_split, write_crops

THICK = replace(LOUD, opacity=0.7)


def linear(weights, faces):
    return (faces[:, 4::8, 4::8].reshape(len(faces), -1) - 128) @ weights["kernel"]


def linear_recogniser():
    kernel = np.random.default_rng(0).normal(size=(14 * 14 * 3, 64)).astype(np.float32)
    return Recogniser("linear", linear, {"kernel": kernel})


def test_evaluate_reports_adversaries_who_undo_a_pattern_without_matching_strangers(tmp_path):
    faces = toy_faces(260)
    write_pattern(tmp_path / "p.json", THICK)
    results = workflows.evaluate(
        pattern=tmp_path / "p.json",
        faces=write_crops(tmp_path / "faces", faces.names, faces.crops),
        models=[linear_recogniser()],
        **{"aligned": True, "skin": "drawn", "random_patterns": 0, "neighbours": 0, "opacities": "0.7"},
        adversary=True,
        out=tmp_path / "out",
    )
    attacks = results["adversary"]["p"]["linear"]
    rates = {way: attack["recognised"]["rate"] for way, attack in attacks.items()}
    assert rates["threshold_only"] < 0.9 < min(rates["painted_gallery"], rates["corrected"])
    assert rates["threshold_only"] < rates["fine_tuned"]
    assert all(attack["false_matches"]["rate"] < 0.03 for attack in attacks.values())
    assert "An adversary who knows the pattern" in results["verdict"][-1]
    assert "fine-tunes the model & rank 1" in (tmp_path / "out" / "tables" / "adversary.tex").read_text()


def test_it_learns_from_other_people_and_other_draws_than_it_is_tested_on():
    split = toy_split(300)
    judge = Judge(split.faces, 0)
    adversary = Adversary(split, judge, 0, 140)
    parts = adversary.trained_on, adversary.fitted_on.first, adversary.split.report.first
    assert [len(part) for part in parts] == [80, 60, 140]
    assert len(set(split.faces.people[np.concatenate(parts)])) == 280
    probe, own, another = (judge.crops([LOUD.overlay], np.array([5]), draw)[0] for draw in range(3))
    photo = judge.photograph(5, render_texture(LOUD.overlay), LOUD.opacity)
    np.testing.assert_array_equal(probe, warp(photo, judge.scene(5).transform))
    assert len({crop.tobytes() for crop in (probe, own, another)}) == 3


def test_too_few_people_are_refused():
    with pytest.raises(InputError, match="120 search people or more, and these faces have 20"):
        Adversary(toy_split(), FlatScorer(toy_split().faces), 0)


def test_a_function_without_weights_is_not_fine_tuned():
    closed = Recogniser("closed", lambda faces: faces.mean(axis=(1, 3)))
    assert fine_tune(closed, toy_faces(2).crops, np.ones((4, 112)), 0) is None


def test_gradients_of_the_weights_are_those_of_plain_convolutions(tmp_path):
    """The graph takes each way that a CPU has: strips, Winograd, depthwise, strides and a dense layer."""
    text = """(float[N,3,112,112] x) => (float[N,8] y) {
        a = Conv<strides=[4,4], pads=[1,1,1,1]>(x, k1)
        b = Tanh(a)
        c = Conv<pads=[1,1,1,1]>(b, k2)
        d = Tanh(c)
        e = Conv<group=32, pads=[1,1,1,1]>(d, k3)
        f = Conv<strides=[2,2]>(e, k4)
        g = Flatten(f)
        y = MatMul(g, k5)
    }"""
    shapes = {
        "k1": (32, 3, 3, 3),
        "k2": (32, 32, 3, 3),
        "k3": (32, 1, 3, 3),
        "k4": (4, 32, 3, 3),
        "k5": (676, 8),
    }
    model = load_recogniser(save_model(make_model(text, **shapes), tmp_path / "m.onnx"))
    inputs = (
        *split_weights(model.weights),
        model.network,
        jax.numpy.asarray(vary_portraits(count=1).crops),
        np.eye(2, 8),
    )
    gradient = jax.jit(jax.grad(tuning_loss), static_argnums=2)
    ours = jax.tree.leaves(gradient(*inputs))
    with lowering_for("gpu"):
        plain = jax.tree.leaves(gradient(*inputs))
    assert len(ours) == 4
    for found, wanted in zip(ours, plain, strict=True):
        assert np.linalg.norm(found - wanted) < 1e-3 * np.linalg.norm(wanted)

    # Both share the dense layer's rule, so check that one against the loss itself.
    def moved(by):
        last = max(key for key, leaf in inputs[0].items() if leaf is not None)
        return tuning_loss(inputs[0] | {last: inputs[0][last] + by * ours[-1]}, *inputs[1:])

    step = 1e-2 / np.square(ours[-1]).sum()
    assert (moved(step) - moved(-step)) / 2 == pytest.approx(1e-2, rel=0.01)
