"""Trains the network by which `study` aligns painted faces, on the search people in random paint.

Usage: python examples/train_aligner.py LFW_PHOTOS WEIGHTS.safetensors
"""

import itertools
import sys

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import optax
from safetensors.numpy import save_file

from camojax.console import progress
from camojax.devices import AXIS, EACH, SAME, Devices, Program
from camojax.faces.alignment import TEMPLATE, move_points, view, warp
from camojax.faces.detection.aligner import HIDDEN, INPUT, LAYERS, MIRROR, SIDE, predict_landmarks
from camojax.faces.loading import load_split
from camojax.faces.parallel import map_in_batches
from camojax.faces.photos import read_photo
from camojax.scoring.judge import load_judge
from camojax.scoring.scenes import TEXTURE_SIDE
from camojax.workflows.jax_setup import configured_jax

PAINTS, STEPS, BATCH = 6, 10_000, 64
WIDE_SIDE = 128
WIDE = view(-72, -72, WIDE_SIDE / 256)  # from a crop to the picture that training inputs are cut from
OPTIMISER = optax.chain(
    optax.clip_by_global_norm(1),
    optax.adamw(optax.warmup_cosine_decay_schedule(0, 2e-3, 200, STEPS), weight_decay=0.05),
)


def random_texture(rng):
    """Draws lines or bands, often mirrored and often on a base coat. No published pattern is used."""

    def colour(grey):
        return [*(rng.uniform(0, 255, 3) if rng.random() < 0.25 else [grey + rng.uniform(0, 45)] * 3), 1]

    texture, has_base = np.zeros((TEXTURE_SIDE, TEXTURE_SIDE, 4), np.float32), rng.random() < 0.75
    if has_base:
        texture[:] = colour(210)
    if has_base and rng.random() < 0.25:
        across = np.tensordot(rng.normal(0, 0.06, 2), np.indices(texture.shape[:2]), 1) + rng.random()
        paints = np.float32([colour(210), colour(0), *([*rng.uniform(0, 255, 3), 1] for _ in range(2))])
        texture = paints[np.floor(across).astype(int) % rng.integers(2, 5)]
    else:
        paint, widest = colour(0), rng.integers(7, 20)
        for _ in range(rng.integers(4, 16) if has_base else rng.integers(0, 10)):
            points = rng.uniform((50, 40), (120, 220)) + rng.normal(0, 17, (4, 2)).cumsum(axis=0)
            cv2.polylines(
                texture, [np.int32(points - points[1] + points[0])], False, paint, rng.integers(5, widest)
            )
    if rng.random() < 0.85:
        texture[:, TEXTURE_SIDE // 2 :] = texture[:, TEXTURE_SIDE // 2 - 1 :: -1]
    return texture


def painted_pictures(photos):
    """Returns each search person's photos in several paints, at the alignment that they have when bare."""
    split = load_split(photos)
    faces, judge = split.faces, load_judge(split.faces, 0)

    def paint(index):
        rng, scene = np.random.default_rng(index), judge.scene(index)
        bare = warp(read_photo(faces.paths[index]), WIDE @ faces.transforms[index], WIDE_SIDE)
        pictures = np.repeat(bare[None], PAINTS, axis=0)
        for draw, picture in enumerate(pictures):
            head = judge.photograph(index, random_texture(rng), min(rng.uniform(0.5, 1.1), 1), draw=draw)
            # A hand leaves skin bare in places, so the paint's edge must not give the face away.
            patches = cv2.resize(rng.normal(1.5, 1, (16, 16)), (WIDE_SIDE,) * 2) * rng.choice([0.7, 9])
            cover = (patches + rng.choice([0, 99])).clip(0, 1)[24:104, 24:104, None]
            inner = picture[24:104, 24:104]
            inner[:] = (
                inner * (1 - cover) + cover * warp(head, WIDE @ scene.transform, WIDE_SIDE)[24:104, 24:104]
            )
        return pictures

    indices = np.union1d(split.search.first, split.search.second).tolist()
    batches = map_in_batches("Painting", paint, {str(index): index for index in indices})
    return np.concatenate([pictures for batch in batches for pictures in batch.values()])


def misaligned(picture, rng):
    """Returns an input that is cut with a random error and under other light, and its true landmarks."""
    x, y, size, turn = rng.normal(0, (7, 9, 0.15, 0.14)) * rng.choice(
        [0.3, 0.6, 1, 2], p=[0.35, 0.3, 0.27, 0.08]
    )
    error = np.vstack([cv2.getRotationMatrix2D((56, 72), np.degrees(turn), np.exp(size)), [0, 0, 1]])
    error[:2, 2] += x, y
    flip = MIRROR if rng.random() < 0.5 else np.eye(3)
    cut = cv2.warpAffine(picture, (INPUT @ error @ flip @ np.linalg.inv(WIDE))[:2], (SIDE, SIDE))
    if rng.random() < 0.3:
        corner = rng.integers(-16, SIDE, 2)
        cv2.rectangle(
            cut, corner, corner + rng.integers(4, 28, 2), rng.uniform(0, 255, 3) * rng.integers(2), -1
        )
    greyness = rng.choice([0, 0, -0.3, 0.4, 1])
    light = (
        ((1 - greyness) * np.eye(3) + greyness / 3) * rng.uniform(0.8, 1.2, (3, 1)) * rng.uniform(0.5, 1.2)
    )
    return cv2.transform(cut, light), move_points(TEMPLATE, error).astype(np.float32)


def random_weights(rng):
    widths = [3, *(width for _, _, width in LAYERS)]
    shapes = {n: (window, window, *widths[n : n + 2]) for n, (window, _, _) in enumerate(LAYERS)}
    last_side = SIDE // np.prod([stride for _, stride, _ in LAYERS])
    shapes |= {"hidden": (last_side**2 * widths[-1], HIDDEN), "head": (HIDDEN, 5)}
    weights = {}
    for name, shape in shapes.items():
        weights[f"{name}.kernel"] = np.float32(rng.normal(0, np.prod(shape[:-1]) ** -0.5, shape))
        weights[f"{name}.bias"] = np.zeros((1,) * (len(shape) - 1) + shape[-1:], np.float32)
    return weights


def train_step(state, pictures, landmarks):
    def loss(weights):
        found, expected = predict_landmarks(weights, pictures.astype(jnp.float32))
        errors = optax.safe_norm(found - landmarks, 0.01, axis=2).mean(axis=1)
        # The second term is the likelihood of an exponential distribution, whose mean is `expected`.
        fixed = jax.lax.stop_gradient(errors)
        return (jnp.log(2 + errors) + 0.2 * (fixed / expected + jnp.log(expected))).mean()

    weights, moments = state
    updates, moments = OPTIMISER.update(jax.lax.pmean(jax.grad(loss)(weights), AXIS), moments, weights)
    return optax.apply_updates(weights, updates), moments


def train(pictures):
    rng, devices = np.random.default_rng(0), Devices.every(BATCH)
    weights = random_weights(rng)
    state = devices.put((weights, OPTIMISER.init(weights)))
    step = devices.program(Program(train_step, (SAME, EACH, EACH), SAME))
    order = (index for _ in itertools.count() for index in rng.permutation(len(pictures)))
    with progress("Training", STEPS) as advance:
        for _ in range(STEPS):
            batch = zip(*(misaligned(pictures[i], rng) for i in itertools.islice(order, BATCH)), strict=True)
            batch = devices.put(tuple(map(np.array, batch)), split=True)
            state = step(jax.block_until_ready(state), *batch)
            advance(1)
    return {name: np.asarray(each, np.float16) for name, each in state[0].items()}


if __name__ == "__main__":
    with configured_jax():
        save_file(train(painted_pictures(sys.argv[1])), sys.argv[2])
