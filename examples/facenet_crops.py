"""How the crop, the mask and the threshold move FaceNet's rate under random patterns.

Usage: python examples/facenet_crops.py LFW_PHOTOS PAIR_LIST facenet_casia.onnx
"""

import sys

import cv2
import numpy as np

from camojax import Bands
from camojax.faces.detection.masks import paintable_masks
from camojax.faces.loading import load_split
from camojax.faces.photos import read_photo
from camojax.patterns.overlay import Overlay
from camojax.patterns.pictures import grid
from camojax.recognisers.loading import load_recognisers

DRAWS, OPACITY, SIDE = 5, 0.4, 112

photos, pair_list, model = sys.argv[1:]
split, (recogniser,) = load_split(photos, pairs=pair_list, protocol="paper"), load_recognisers(model)
faces, pairs, space = split.faces, split.report.matching, Bands(free_phase=False)
strangers = faces.people[pairs.first, None] != faces.people[pairs.second]

# Each face gets other patterns, which measures their mean far better than a few shared ones would.
drawn = space.controls("random", np.random.default_rng(0), DRAWS * len(pairs.first))
paints = np.array([Overlay(space, each, OPACITY).render(*grid(), 1 / SIDE)[..., :3] for each in drawn])
paints = paints.reshape(DRAWS, -1, SIDE, SIDE, 3)

usual_false_accepts = None
for name, scale, masks in [
    ("usual crop", 1, faces.masks[pairs.first]),
    ("crop 25 % wider", 0.8, faces.masks[pairs.first]),
    ("paint clear of the eyes", 1, paintable_masks(faces, pairs.first)),
]:
    zoom = cv2.getRotationMatrix2D(((SIDE - 1) / 2,) * 2, 0, scale)
    cuts = zoom @ faces.transforms
    first, second = (
        np.array([cv2.warpAffine(read_photo(faces.paths[i], None), cuts[i], (SIDE, SIDE)) for i in indices])
        for indices in pairs[:2]
    )
    cover = np.array([cv2.warpAffine(mask, zoom, (SIDE, SIDE)) for mask in masks])[..., None] * (
        OPACITY / 255
    )
    anchors = recogniser.embed(second)
    clean = recogniser.embed(first) @ anchors.T
    painted = (np.round(first * (1 - cover) + paint * cover).astype(np.uint8) for paint in paints)
    cosines = np.array([(recogniser.embed(crops) * anchors).sum(axis=1) for crops in painted])

    usual_false_accepts = usual_false_accepts or (clean[strangers] >= recogniser.threshold).mean()
    print(f"{name}: paint covers {cover.mean() / OPACITY:.2f} of the crop")
    for false_accepts in (usual_false_accepts, 0.02, 0.03, 0.05):
        threshold = np.quantile(clean[strangers], 1 - false_accepts)
        unpainted, random = (clean.diagonal() >= threshold).mean(), (cosines >= threshold).mean()
        print(f"  {false_accepts=:.3f} {threshold=:.3f} {unpainted=:.2f} {random=:.3f}")
