"""Networks as users write them: with a training mode, or with more results than the embedding."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen, nnx

from camojax import InputError, Recogniser

RNG = np.random.default_rng(0)
FACES = RNG.integers(0, 256, (3, 112, 112, 3)).astype(np.float32)


def pixels(faces):
    return faces[:, ::28, ::28].reshape(len(faces), -1) - 100


def assert_embeds_as(model, wanted):
    for found in (model.embed(FACES), model(FACES)):
        np.testing.assert_allclose(optax.cosine_similarity(np.float32(found), wanted), 1, atol=1e-4)


class NnxWithArgument(nnx.Module):
    def __init__(self):
        self.norm, self.dropout = nnx.BatchNorm(48, rngs=nnx.Rngs(0)), nnx.Dropout(0.5, rngs=nnx.Rngs(0))
        self.training = True

    def __call__(self, faces, train=True):
        return self.norm(pixels(faces), use_running_average=not train)


class NnxDeterministic(NnxWithArgument):
    def __call__(self, faces, *, deterministic=False):
        return self.dropout(pixels(faces), deterministic=deterministic)


class NnxWithAttribute(NnxWithArgument):
    def __call__(self, faces):
        return super().__call__(faces, self.training)


@pytest.mark.parametrize("kind", [NnxWithArgument, NnxDeterministic, NnxWithAttribute])
def test_an_nnx_module_runs_in_inference(kind):
    module = kind()
    assert_embeds_as(Recogniser("m", module), pixels(FACES))
    assert module.training


class LinenRequired(linen.Module):
    @linen.compact
    def __call__(self, faces, train):
        return linen.BatchNorm(use_running_average=not train)(pixels(faces))


class LinenDefault(LinenRequired):
    def __call__(self, faces, train=True):
        return super().__call__(faces, train)


class LinenEither(linen.Module):
    """Flax's idiom for a setting that may come as an attribute or as an argument, but not as both."""

    deterministic: bool | None = None

    @linen.compact
    def __call__(self, faces, deterministic=None):
        deterministic = linen.merge_param("deterministic", self.deterministic, deterministic)
        return linen.Dropout(0.5, deterministic=deterministic)(pixels(faces))


@pytest.mark.parametrize(
    "module", [LinenRequired(), LinenDefault(), LinenEither(), LinenEither(False), LinenEither(True)]
)
def test_a_linen_module_runs_in_inference(module):
    variables = LinenRequired().init(jax.random.key(0), FACES, False)
    assert_embeds_as(Recogniser("m", module, variables), pixels(FACES))


@pytest.mark.parametrize(
    "network",
    [
        lambda faces, training=True: -pixels(faces) if training else pixels(faces),
        jax.jit(lambda faces, train=False: -pixels(faces) if train else pixels(faces)),
        lambda faces: (pixels(faces), jnp.linalg.norm(pixels(faces), axis=1, keepdims=True)),
        lambda faces: {"length": jnp.linalg.norm(pixels(faces), axis=1), "vector": pixels(faces)},
        lambda faces: pixels(faces).astype(jnp.bfloat16),
    ],
)
def test_a_function_gives_its_embedding(network):
    model = Recogniser("m", network)
    assert_embeds_as(model, pixels(FACES))
    assert model.embed(FACES).dtype == np.float32
    assert replace(model, threshold=0.5).network == model.network


@pytest.mark.parametrize(
    ("network", "words"),
    [
        (lambda faces: (pixels(faces), pixels(faces)[:, :10]), r"\(2, 48\), \(2, 10\).*one vector"),
        (lambda faces: faces, "one vector"),
        (lambda faces, mode: pixels(faces), "'mode'.*every argument"),
        ("model.onnx", "not callable"),
    ],
)
def test_a_network_that_gives_no_one_embedding_is_refused(network, words):
    with pytest.raises(InputError, match=f"mine .*{words}"):
        Recogniser("mine", network)


def noise(shape):
    return RNG.normal(0, 20, shape).astype(np.float32)


@pytest.mark.parametrize(
    "network",
    [
        lambda faces: pixels(faces) - pixels(faces).mean(axis=0, keepdims=True),
        lambda faces: pixels(faces) * jax.random.bernoulli(jax.random.key(0), 0.9, (len(faces), 48)),
        lambda faces: pixels(faces) + noise((1, 48)),
        lambda faces: (
            pixels(faces) + jax.pure_callback(lambda x: noise(x.shape), pixels(faces), pixels(faces))
        ),
    ],
    ids=["batch statistics", "dropout", "drawn at each trace", "drawn at each call"],
)
def test_a_network_whose_embedding_of_a_face_changes_is_refused(network):
    model = Recogniser("mine", network)
    for _ in range(2):
        with pytest.raises(InputError, match="mine's embedding of a face changes"):
            model.embed(FACES)
