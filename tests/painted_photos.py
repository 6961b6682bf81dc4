"""LFW's photos with the published chevrons on the person in the middle."""

import json

import numpy as np

from camojax.faces.alignment import move_points
from camojax.faces.detection.detectors import YuNet, detect
from camojax.faces.photos import read_photo
from camojax.faces.preparation import FacePreprocessor, Preparation
from camojax.files.locations import CHECKPOINTS


def albums(data, photos, folds=range(1, 9)):
    """The people of these folds who have this many photos, in a fixed shuffled order."""
    every = (data / "lfw/photos/pairs.txt").read_text().splitlines()[1:]
    lines = [line for fold in folds for line in every[600 * (fold - 1) : 600 * fold]]
    names = sorted({word for line in lines for word in line.split() if not word.isdigit()})
    found = [sorted((data / "lfw/photos" / name).iterdir()) for name in names]
    found = [album for album in found if len(album) >= photos]
    return [found[number] for number in np.random.default_rng(0).permutation(len(found))]


class Painter:
    def __init__(self, sample):
        self.preprocessor, self.detector = FacePreprocessor(Preparation(), [sample]), YuNet()
        self.pattern = json.loads((CHECKPOINTS / "patterns/chevrons.json").read_text())

    def is_crowded(self, path):
        return len(detect(read_photo(path), self.detector, every_size=True)) > 1

    def __call__(self, path, opacity):
        """The painted photo, and the transform to its wearer's crop from before the paint."""
        (photo, face), shape = self.preprocessor.align(path), self.pattern
        pixels = np.stack(np.meshgrid(*map(np.arange, photo.shape[1::-1])), axis=-1)
        u, v = np.moveaxis((move_points(pixels.astype(float), face.transform) + 0.5) / 112 - 0.5, -1, 0)
        across = np.abs(u) * np.cos(shape["angle"]) + v * np.sin(shape["angle"])
        bands = np.floor(across / shape["width"] + shape["phase"]).astype(int)
        paint = np.take(shape["colours"], bands, axis=0, mode="wrap")
        cover = self.preprocessor.skin_in(photo, face)[..., None] * (opacity / 255)
        return (photo * (1 - cover) + paint * cover).round().astype(np.uint8), face.transform
