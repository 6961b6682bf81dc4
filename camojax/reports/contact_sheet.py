"""One picture of many crops with their masks drawn on, to check alignment and skin by eye."""

import math

import numpy as np
from PIL import Image, ImageDraw

from camojax.faces.collection import Faces
from camojax.types import CROP

MOST_FACES = 120
COLUMNS = 12
_LABEL_HEIGHT, _LABEL_LETTERS, _GAP = 14, 19, 4
_TINT, _TINT_OPACITY = np.array([0, 230, 255]), 0.35


def contact_sheet(faces: Faces) -> Image.Image:
    """All the faces or, of a large set, an even sample."""
    shown = np.linspace(0, len(faces.names) - 1, min(len(faces.names), MOST_FACES)).round().astype(int)
    columns = min(len(shown), COLUMNS)
    width, height = CROP + _GAP, CROP + _LABEL_HEIGHT + _GAP
    sheet = Image.new(
        "RGB", (columns * width + _GAP, math.ceil(len(shown) / columns) * height + _GAP), "white"
    )
    pen = ImageDraw.Draw(sheet)
    for place, index in enumerate(shown):
        left, top = _GAP + place % columns * width, _GAP + place // columns * height
        cover = faces.masks[index][..., None] * (_TINT_OPACITY / 255)
        tinted = faces.crops[index] * (1 - cover) + _TINT * cover
        sheet.paste(Image.fromarray(tinted.round().astype(np.uint8)), (left, top))
        pen.text((left, top + CROP), faces.names[index][-_LABEL_LETTERS:], fill="black")
    return sheet
