"""The public-domain portraits of matplotlib and scikit-image: built-in faces, and a model of a crop."""

import functools
import importlib.util
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float

from camojax.faces.alignment import Crop, Photo, Transform, fit_transform, warp
from camojax.faces.collection import Faces
from camojax.faces.detection.masks import drawn_mask
from camojax.faces.photos import read_photo
from camojax.files.hashing import hash_values
from camojax.types import CROP

VARIATIONS = 56  # of each portrait

# Each one's package, file and five landmarks.
PORTRAITS = {
    "grace-hopper": (
        "matplotlib",
        "mpl-data/sample_data/grace_hopper.jpg",
        [[222.0, 189.5], [307.0, 186.5], [266.5, 242.0], [233.5, 278.0], [303.0, 276.0]],
    ),
    "eileen-collins": (
        "skimage",
        "data/astronaut.png",
        [[203.5, 101.5], [246.0, 103.5], [224.0, 127.5], [203.0, 141.5], [243.5, 143.5]],
    ),
}

# LFW's crops have a median of 0.45; its photos, shrunk or cut to that size, at most 0.15.
ALIGNED_LIKENESS = 0.25


@functools.cache
def read_portrait(name: str) -> tuple[Photo, Transform]:
    """Returns a portrait, and the transform from it to the crop."""
    package, file, landmarks = PORTRAITS[name]
    spec = importlib.util.find_spec(package)  # without the time that importing it takes
    assert spec and spec.origin
    return read_photo(Path(spec.origin).parent / file), fit_transform(np.array(landmarks))


def vary_portraits(seed: int = 0, count: int = VARIATIONS) -> Faces:
    """Returns `count` variations of each portrait in pose and light, half of them mirrored."""
    random, skin = np.random.default_rng(seed), drawn_mask()
    crops, masks = [], []
    for name in PORTRAITS:
        photo, transform = read_portrait(name)
        for number in range(count):
            pose = draw_pose(random, mirrored=number % 2 == 1)
            crops.append(relight(warp(photo, pose @ transform), random))
            masks.append(warp(skin, pose, border=cv2.BORDER_REPLICATE))
    return Faces(
        names=tuple(f"{name}/{number:03}" for name in PORTRAITS for number in range(count)),
        people=np.repeat(np.arange(len(PORTRAITS)), count),
        crops=np.stack(crops),
        masks=np.stack(masks),
        meshes=None,
        digests=tuple(map(hash_values, crops)),
        mask_kind="drawn",
    )


def draw_pose(random: np.random.Generator, mirrored: bool, extent: float = 1) -> Transform:
    """Draws about as much turn, stretch and shift as is left between aligned photos of one person."""
    linear = np.diag([-1 if mirrored else 1, 1]) + extent * random.uniform(-0.07, 0.07, (2, 2))
    middle = np.array([(CROP - 1) / 2, 70])
    pose = np.eye(3)
    pose[:2] = np.column_stack([linear, middle - linear @ middle + extent * random.uniform(-3, 3, 2)])
    return pose


def relight(crop: Crop, random: np.random.Generator, extent: float = 1) -> Crop:
    across, down = random.uniform(-0.25, 0.25, (2, 1)) * np.linspace(-1, 1, CROP)
    light = (1 + across[None] + down[:, None] / 2) * random.uniform(0.7, 1.1)
    curves = 255 * np.linspace(0, 1, 256)[:, None] ** random.uniform(0.8, 1.3) * random.uniform(0.92, 1.08, 3)
    lit = cv2.LUT(crop, curves[None].astype(np.float32)) * light[..., None]
    return (crop + extent * (lit - crop)).clip(0, 255).round().astype(np.uint8)


def likeness(crop: Crop) -> float:
    """Scores how well a picture's edges agree with those of an aligned face, up to 1."""
    return float(_edges(crop) @ _aligned_edges())


@functools.cache
def _aligned_edges() -> Float[np.ndarray, " features"]:
    crops = [warp(*read_portrait(name)) for name in PORTRAITS]
    total = np.sum([_edges(side) for crop in crops for side in (crop, cv2.flip(crop, 1))], axis=0)
    return total / np.linalg.norm(total)


def _edges(crop: Crop) -> Float[np.ndarray, " features"]:
    """Measures the direction and strength of edges from brows to chin, whatever the light and skin tone."""
    grey = np.log(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype(np.float32) + 16)
    down, across = np.gradient(cv2.GaussianBlur(grey, (0, 0), 1.5))
    strength = np.hypot(across, down)
    scale = strength + strength.mean() + 1e-4
    x, y = across / scale, down / scale
    maps = (x, y, x * x - y * y, 2 * x * y, strength / scale)
    edges = np.array([cv2.GaussianBlur(each, (0, 0), 2)[36:108:3, 26:87:3] for each in maps])
    edges = (edges - edges.mean(axis=(1, 2), keepdims=True)).ravel()
    return edges / (np.linalg.norm(edges) + 1e-3)
