"""Skin masks from FaRL, the paper's parser: `python examples/farl_masks.py CROPS MASKS`. This is untried.

CROPS is a folder that `camojax prepare` wrote. It needs https://github.com/FacePerceiver/facer.
"""

import sys
from pathlib import Path

import facer
import torch

from camojax.faces.alignment import TEMPLATE
from camojax.faces.folders import list_photos
from camojax.faces.photos import read_photo
from camojax.files.writing import write_png

crops, masks = map(Path, sys.argv[1:])
parse = facer.face_parser("farl/lapa/448", device="cpu")
landmarks = torch.tensor(TEMPLATE, dtype=torch.float32)[None]
for name in list_photos(crops):
    crop = torch.tensor(read_photo(crops / name)).permute(2, 0, 1)[None]
    with torch.inference_mode():
        face = parse(crop, {"image_ids": torch.tensor([0]), "points": landmarks})
    classes = face["seg"]["logits"][0].argmax(0)
    skin = torch.isin(classes, torch.tensor([1, 2, 3, 6]))  # skin, brows, nose
    write_png(masks / name, skin.numpy().astype("uint8") * 255)
