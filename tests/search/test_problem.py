"""`Problem`, `save_pattern` and the constructors, as a loop of one's own uses them."""

import json
import re
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import camojax
from camojax import Bands, InputError, Regions, Strokes, search, workflows
from camojax.patterns.palettes import load_palette
from camojax.patterns.space import take
from camojax.patterns.zones import Zones
from tests.tiny_search import tiny_recogniser
from tests.toy_faces import toy_faces, write_crops

EXAMPLES = Path(__file__).parents[2] / "examples"


@dataclass
class Spot:
    """It has three methods and no name, and is not hashable."""

    reach: float = 0.3

    def init(self, key):
        return jax.random.uniform(key, (2,), minval=-0.2, maxval=0.2)

    def render(self, params, u, v, edge):
        cover = jnp.clip((0.2 - jnp.hypot(u - params[0], v - params[1])) / edge + 0.5, 0, 1)
        return jnp.stack([jnp.full_like(cover, 30)] * 3 + [cover], -1)

    def project(self, params):
        return params.clip(-self.reach, self.reach)


def models():
    return [tiny_recogniser(0), tiny_recogniser(1, features=8)]


@pytest.fixture(scope="module")
def problem():
    return camojax.Problem(models=models(), opacity=0.6, seed=3)


@pytest.mark.parametrize(
    "space",
    [pytest.param(Bands(colours=4), marks=pytest.mark.slow), Spot()],
    ids=["on each face", "as a texture"],
)
def test_the_sweep_takes_the_steps_of_the_library(space, problem, tmp_path):
    """Plain SGD shows the gradient's size, which Adam would hide."""
    optimiser, reports = optax.sgd(1e-4), []
    flags = {"restarts": 3, "steps": 3, "batch": 8, "models_per_step": 2, "precision": "float32", "seed": 3}
    inputs = {"models": models(), "families": space, "opacity": 0.6, "realism": "camera"}
    results = workflows.sweep(optimiser=optimiser, on_step=reports.append, out=tmp_path, **inputs, **flags)

    @jax.jit
    def step(problem, params, indices):
        state, batch = search.init_from(params, optimiser), problem.batch(indices)
        return search.step(state, batch, problem.weights, problem.loss(space), space, optimiser)

    first, second, third = (stage["faces"] for stage in results["settings"]["rounds"])
    (row,) = reports[2].running
    for before, after, indices in [
        (reports[0], reports[1], first + np.arange(second)),
        (reports[1], reports[2], first + second + np.arange(third)),
    ]:
        state, info = step(problem, take(before.params, row), indices)
        np.testing.assert_allclose(after.losses[row], info.loss, rtol=1e-5)
        trees = (take(before.params, row), take(after.params, row), state.params)
        start, ours, wanted = (np.hstack([*map(np.ravel, jax.tree.leaves(tree))]) for tree in trees)
        assert abs(wanted - start).max() > 1e-5
        np.testing.assert_allclose(ours, wanted, rtol=2e-7, atol=1e-4 * abs(wanted - start).max())


def test_a_problem_is_an_argument_and_its_faces_are_not_compiled_in(problem):
    space, key = Bands(), jax.random.key(0)

    def loss(problem):
        return problem.loss(space)(space.init(key), problem.sample(key, 2), problem.weights)

    text = jax.jit(loss).lower(problem).as_text()
    assert len(text) < problem.faces.crops.nbytes / 4
    assert "callback" not in text


@pytest.mark.parametrize("uniform", [False, True])
def test_bands_start_alike_from_a_key_and_from_a_generator(uniform):
    space = Bands(palette="face-paint", slants="diagonal", uniform_init=uniform)
    ours = jax.jit(jax.vmap(space.init))(jax.random.split(jax.random.key(0), 4000))
    for field, wanted in zip(ours, space.starts(np.random.default_rng(0), 4000), strict=True):
        for measure in (np.mean, np.std):
            np.testing.assert_allclose(measure(field, 0), measure(wanted, 0), atol=0.1 * wanted.std() + 1e-5)


def test_a_pattern_in_memory_is_scored_as_its_file_is(problem, tmp_path):
    space, params, people = Spot(), jnp.array([0.0, 0.9]), toy_faces(6)
    camojax.save_pattern(tmp_path / "spot.json", space, params, opacity=0.6)
    assert json.loads((tmp_path / "spot.json").read_text())["params"][""] == pytest.approx([0, 0.3])
    crops = write_crops(tmp_path / "faces", people.names, people.crops)
    flags = {"faces": crops, "aligned": True, "models": tiny_recogniser(), "random_patterns": 0}
    saved = workflows.evaluate(pattern=tmp_path / "spot.json", out=tmp_path / "a", **flags)
    held = workflows.evaluate(pattern=(space, params), opacity=0.6, out=tmp_path / "b", **flags)
    assert held["rates"]["tiny0"]["painted"] == saved["rates"]["tiny0"]["painted"]
    assert saved["patterns"]["spot"]["seen"] == ["tiny0"]  # or its report would claim transfer
    assert workflows.paint(pattern=(space, params), models=tiny_recogniser(), out=tmp_path / "c")["pattern"]
    painted, bare = (problem.paint(space, jnp.array([0, v]), n=2) for v in (0.0, 0.3))
    assert painted[:, 45, 56].mean() < bare[:, 45, 56].mean() - 20


@pytest.mark.parametrize("params", [jnp.zeros((4, 2)), jnp.array([0, jnp.nan])])
def test_params_that_are_no_pattern_are_not_saved(params, tmp_path):
    with pytest.raises(InputError, match="restart"):
        camojax.save_pattern(tmp_path / "p.json", Spot(), params)


def test_a_space_whose_attribute_changed_is_projected_by_the_new_value(tmp_path):
    space = Spot()
    for space.reach in (0.1, 0.25):
        camojax.save_pattern(tmp_path / "p.json", space, jnp.ones(2))
        assert json.loads((tmp_path / "p.json").read_text())["params"][""] == pytest.approx([space.reach] * 2)


def test_constructors_take_what_people_type():
    assert Bands(families="Stripes", palette="face-paint") == Bands(
        ("stripes",), 3, load_palette("face-paint")
    )
    assert Bands(families=["stripes", "chevrons"], levels=[0, 255]) == Bands()
    assert Regions(zones=["glasses"]) == Regions(zones="glasses") == Regions(zones=Zones(("glasses",)))
    assert Strokes(palette=["#000000", "#ffffff"]).has_contrast
    assert search.default_optimiser(Spot(), [[3, 0.1]]).init(jnp.zeros(2))


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (Bands, {"families": "dots"}),
        (Bands, {"families": 3}),
        (Bands, {"families": []}),
        (Bands, {"colours": "3"}),
        (Bands, {"palette": [(0, 0, 0)]}),
        (Bands, {"levels": 255}),
        (Regions, {"zones": ["ears"]}),
        (Regions, {"coverage": 25}),
        (Strokes, {"strokes": 2.5}),
        (camojax.Problem, {"models": 3}),
        (camojax.Problem, {"opacity": 85}),
    ],
)
def test_anything_else_is_named(kind, arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        kind(**arguments)


def test_the_loop_example_is_judged_saved_and_painted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["own_loop.py"])
    found = runpy.run_path(str(EXAMPLES / "own_loop.py"))
    assert found["info"].loss[:, -10:].mean() < found["info"].loss[:, :3].mean()
    assert list(Path("runs").glob("paint-*/guide.html"))
    assert len((EXAMPLES / "own_loop.py").read_text().splitlines()) < 30


@pytest.mark.slow
def test_the_evolution_example_lowers_its_loss(capsys):
    with jax.numpy_rank_promotion("allow"):  # evosax relies on it
        runpy.run_path(str(EXAMPLES / "evolution.py"))
    losses = list(map(float, re.findall(r"loss (\S+)", capsys.readouterr().out)))
    assert np.mean(losses[-5:]) < np.mean(losses[:5])
