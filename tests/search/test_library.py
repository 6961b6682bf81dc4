"""The library as a JAX user meets it: a space, a model and an optimiser of their own."""

import itertools
import json
import os
import re
import runpy
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen, nnx
from PIL import Image

import camojax
from camojax import Bands, InputError, Recogniser, search, workflows
from camojax.calibration.embeddings import CleanEmbeddings
from camojax.patterns.palettes import load_palette
from camojax.patterns.pictures import grid
from camojax.patterns.space import take
from tests.tiny_search import faces, make_task, run, target, tiny_recogniser
from tests.toy_faces import toy_faces, write_crops

EXAMPLES = Path(__file__).parents[2] / "examples"


@dataclass
class Dot:
    """Not hashable, and its params hold a whole number."""

    radius: float = 0.2
    name = "dot"

    def init(self, key):
        return {"at": jax.random.uniform(key, (2,), minval=-0.2, maxval=0.2), "level": jnp.int32(30)}

    def render(self, params, u, v, edge):
        distance = jnp.hypot(u - params["at"][0], v - params["at"][1])
        cover = jnp.clip((self.radius - distance) / edge + 0.5, 0, 1)
        return jnp.stack([jnp.full_like(cover, params["level"])] * 3 + [cover], -1)

    def project(self, params):
        return params | {"at": jnp.clip(params["at"], -0.3, 0.3)}


def batch():
    return search.Batch(faces().crops, faces().masks, target(tiny_recogniser()).anchors)


def sweep(out, **flags):
    return workflows.sweep(**{"models": [tiny_recogniser()], "restarts": 4, "steps": 6, "out": out} | flags)


@pytest.mark.parametrize("optimiser", [optax.adam(0.01), optax.lbfgs()])
def test_steps_under_jit_and_vmap_lower_the_loss_and_keep_to_the_space(optimiser):
    space, model = Dot(), tiny_recogniser()
    step = partial(search.step, loss_fn=search.flat_loss(space, model), space=space, optimiser=optimiser)
    states = jax.vmap(lambda key: search.init(key, space, optimiser))(jax.random.split(jax.random.key(0), 3))
    step_all, losses = jax.jit(jax.vmap(step, (0, None, None))), []
    for _ in range(6):
        states, info = step_all(states, batch(), model.weights)
        losses.append(info.loss.mean())
    assert losses[-1] < losses[0]
    assert abs(states.params["at"]).max() <= 0.3
    assert states.params["level"].tolist() == [30] * 3


@pytest.mark.parametrize("optimiser", [optax.adam(0.01), optax.lbfgs()])
def test_a_step_keeps_the_types_of_a_new_state_so_that_it_compiles_once(optimiser):
    space = Dot()
    space.init = lambda key: {"at": jnp.full(2, 0.1), "level": 30}
    state = search.init(jax.random.key(0), space, optimiser)
    step = partial(search.step, loss_fn=lambda p, *_: p["at"].sum(), space=space, optimiser=optimiser)
    after, _ = jax.eval_shape(step, state, None, None)
    assert jax.tree.map(jax.typeof, after) == jax.tree.map(jax.typeof, state)


def test_a_nan_moves_nothing():
    space, optimiser = Dot(), optax.adam(0.1)
    state = search.init(jax.random.key(0), space, optimiser)
    after, info = search.step(state, None, None, lambda p, *_: p["at"].sum() * jnp.nan, space, optimiser)
    assert info.dead
    jax.tree.map(np.testing.assert_array_equal, after[:2], state[:2])


def test_the_paper_preset_takes_the_steps_of_algorithm_1():
    space = Bands(colours=6, palette=load_palette("face-paint"), free_phase=False, uniform_init=True)
    task, model = make_task((1, 14, 12, 0.004), space=space, patience=12), tiny_recogniser()
    fixed = type("Fixed", (Bands,), {"init": lambda self, key: take(task.starts[0], 0)})(**vars(space))
    loss, state = search.flat_loss(space, model), run(task)
    found = search.algorithm_1(
        jax.random.key(0), itertools.repeat(batch()), model.weights, loss, fixed, 14, 12, 0.004
    )
    assert abs(found.angle - task.starts[0].angle[0]) > 0.01
    assert state.search.step[0] > 10  # so the colours were projected
    for ours, wanted in zip(found, space.finalise(take(state.found, 0)), strict=True):
        np.testing.assert_allclose(ours, wanted, rtol=1e-3)


def test_a_space_of_ones_own_is_saved_with_its_picture(tmp_path):
    reports = []
    sweep(tmp_path, families=Dot(), on_step=reports.append, opacity=0.9)
    assert [(report.step, report.losses.shape) for report in reports] == [(n, (4,)) for n in range(1, 7)]
    assert np.isfinite(reports[-1].losses).all()
    (restarts,), (best,) = camojax.load_restarts(tmp_path), camojax.load_patterns(tmp_path)
    np.testing.assert_array_equal(restarts.params["at"], reports[-1].params["at"])
    params = take(restarts.params, best.origin["restart"])
    assert json.loads((tmp_path / "best.json").read_text())["params"]["at"] == params["at"].tolist()
    ours, wanted = best.overlay.render(*grid(), 1 / 112), Dot().render(params, *grid(), 1 / 112)
    assert abs(ours[..., 3] - wanted[..., 3]).max() < 0.15
    np.testing.assert_allclose(ours[ours[..., 3] > 0.5, :3], 30, atol=1)
    assert Image.open(tmp_path / "best.png").getpixel((0, 0))[3] == 0


@pytest.mark.parametrize(
    ("flag", "before", "after", "named"),
    [
        ("loss", lambda m, p: m.mean(), lambda m, p: -m.mean(), "loss function"),
        ("optimiser", optax.sgd(0.1), optax.sgd(0.2), "optimiser"),
        ("families", Dot(0.2), Dot(0.1), "space of patterns"),
    ],
)
def test_an_edited_function_of_the_same_name_is_another_run(tmp_path, flag, before, after, named):
    results = sweep(tmp_path, **{flag: before})
    assert sweep(tmp_path, **{flag: before})["rates"] == results["rates"]
    with pytest.raises(InputError, match=f"the {named} changed"):
        sweep(tmp_path, **{flag: after})


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"families": Dot}, "not its class"),
        ({"families": object()}, "has no init"),
        ({"families": Dot(), "colours": 3}, "does nothing"),
        ({"families": type("Rgb", (Dot,), {"render": lambda *inputs: inputs[2]})()}, "5 x 7 x 4"),
        ({"optimiser": optax.adam}, "optax optimiser"),
        ({"optimiser": optax.lbfgs()}, "line search"),
        ({"optimiser": optax.lookahead(optax.adam(0.1), 3, 0.5)}, "Lookahead"),
    ],
)
def test_a_mistake_is_named(tmp_path, flags, words):
    with pytest.raises(InputError, match=words):
        sweep(tmp_path, **flags)


def test_gradients_can_be_accumulated_over_steps(tmp_path):
    reports = []
    sweep(tmp_path, optimiser=optax.MultiSteps(optax.adam(0.02), 2), restarts=1, on_step=reports.append)
    angles = [report.params.angle[0] for report in reports]
    assert angles[0] != angles[1] == angles[2] != angles[3]


def convolve(weights, images):
    maps = jax.lax.conv(images.transpose(0, 3, 1, 2) / 128 - 1, weights["kernel"], (16, 16), "VALID")
    return maps.reshape(len(images), -1)


KERNEL = np.random.default_rng(0).normal(size=(2, 3, 16, 16)).astype(np.float32)


def test_a_plain_convolution_is_searched_in_float32(tmp_path):
    model = Recogniser("mine", convolve, {"kernel": KERNEL}, threshold=0.5, random_init=True)
    results = sweep(tmp_path, models=model, precision="bfloat16")
    assert results["settings"]["bfloat16"] == []
    with pytest.raises(InputError, match="weights or function of mine changed"):
        sweep(tmp_path, models=replace(model, weights={"kernel": -KERNEL}), precision="bfloat16")


def test_cached_embeddings_follow_the_weights_and_the_function_and_not_the_digest():
    def closing_over(kernel):
        return jax.jit(lambda images: convolve({"kernel": kernel}, images))

    first = Recogniser("m", convolve, {"kernel": KERNEL}, "old")
    for model in (
        first,
        replace(first, weights={"kernel": -KERNEL}),
        replace(first, network=lambda weights, images: convolve(weights, images) + 9),
        *(Recogniser("m", closing_over(sign * KERNEL), digest="old") for sign in (1, -1)),
    ):
        cached = CleanEmbeddings(model)(faces(), np.arange(2))
        np.testing.assert_allclose(cached, model(faces().crops[:2]), atol=1e-5)


class Nnx(nnx.Module):
    def __init__(self):
        self.conv = nnx.Conv(3, 2, (16, 16), 16, rngs=nnx.Rngs(0))
        self.norm, self.dropout = nnx.BatchNorm(2, rngs=nnx.Rngs(0)), nnx.Dropout(0.5, rngs=nnx.Rngs(0))

    def __call__(self, images):
        return self.dropout(self.norm(self.conv(images / 255))).reshape(len(images), -1)


def test_flax_modules_embed_in_evaluation_mode_and_have_gradients():
    module, crops = Nnx(), faces().crops[:3].astype(np.float32)
    dense = linen.Sequential([lambda x: x[:, ::16, ::16].reshape(len(x), -1), linen.Dense(4)])
    variables = dense.init(jax.random.key(0), crops)
    models = Recogniser("nnx", module), Recogniser("linen", dense, variables)
    module.eval()
    for model, wanted in zip(models, (module(crops), dense.apply(variables, crops)), strict=True):
        np.testing.assert_allclose(optax.cosine_similarity(model.embed(crops), wanted), 1, atol=1e-5)
        assert jax.grad(lambda x, model=model: model(x)[0, 0])(crops).any()


def test_a_workflow_restores_jax_and_the_environment(tmp_path):
    before = dict(jax.config.values), dict(os.environ)
    sweep(tmp_path)
    assert (jax.config.values, os.environ) == before


@pytest.mark.slow
@pytest.mark.parametrize("name", ["zigzags", "own_loss"])
def test_an_example_of_a_sweep_finds_a_pattern(name, tmp_path):
    subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], cwd=tmp_path, check=True)
    (results,) = tmp_path.glob("runs/sweep-*/results.json")
    rates = json.loads(results.read_text())["rates"]["scout"]
    assert rates["painted"] < rates["random"]


@pytest.mark.slow
def test_the_search_example_lowers_its_loss(capsys):
    runpy.run_path(str(EXAMPLES / "own_search.py"))
    first, *_, last = map(float, re.findall(r"cosine (\S+)", capsys.readouterr().out))
    assert last < first - 0.02
    assert len((EXAMPLES / "own_search.py").read_text().splitlines()) < 25


@pytest.mark.slow
def test_the_strokes_example_goes_through_evaluate_and_paint(short_searches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "strokes.py"))
    rates = json.loads(Path("runs/strokes/results.json").read_text())["rates"]["flax-model"]
    assert rates["painted"] < rates["random"]
    assert len((EXAMPLES / "strokes.py").read_text().splitlines()) < 40
    people = toy_faces(6)
    crops = write_crops(tmp_path / "faces", people.names, people.crops)
    results = workflows.evaluate(
        pattern="runs/strokes", faces=crops, aligned=True, models=tiny_recogniser(), random_patterns=2
    )
    assert results["opacity"] == 0.85
    assert results["evaluation"]["tiny0"]["controls"]["spaces"]["strokes"]["random"]["patterns"] == 2
    workflows.paint(pattern="runs/strokes", faces=crops, aligned=True, models=tiny_recogniser(), out="guide")
    guide = Path("guide/guide.html").read_text(encoding="utf-8")
    assert "flax-model still recognises" in guide
    assert "A line about" in guide
