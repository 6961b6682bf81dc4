"""Pictures of many crops, to check by eye what was found and compared."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from camojax.faces.collection import Faces
from camojax.faces.detection.masks import paintable_masks
from camojax.files.writing import replacing
from camojax.reports.study_wording import outcome
from camojax.study.paint_check import PaintCheck
from camojax.study.results import Study
from camojax.types import CROP, Indices

MOST_FACES = 120
COLUMNS = 12
_LINE_HEIGHT, _LETTER_WIDTH, _GAP = 14, 5.8, 4
_TINT, _TINT_OPACITY = np.array([0, 230, 255]), 0.35
_MISSING, _EXTRA = (255, 140, 0), (0, 130, 255)

Tile = tuple[np.ndarray, Sequence[str]]  # a picture, and the lines below it


def write_sheet(path: Path, sheet: Image.Image) -> None:
    """Writes a JPEG file that only this user can open."""
    with replacing(path, private=True) as temporary:
        sheet.save(temporary, quality=92)


def contact_sheet(faces: Faces) -> Image.Image:
    """All the faces or, of a large set, an even sample, with their masks drawn on."""
    tiles = []
    for index in np.linspace(0, len(faces.names) - 1, min(len(faces.names), MOST_FACES)).round().astype(int):
        cover = faces.masks[index][..., None] * (_TINT_OPACITY / 255)
        tinted = faces.crops[index] * (1 - cover) + _TINT * cover
        tiles.append((tinted.round().astype(np.uint8), [faces.names[index]]))
    return _sheet(tiles)


def album_sheet(faces: Faces, album: Indices) -> Image.Image:
    """Returns the faces that a personal sweep used, tinted where paint may go."""
    names, masks = tuple(faces.names[index] for index in album), paintable_masks(faces, album)
    return contact_sheet(replace(faces, names=names, crops=faces.crops[album], masks=masks))


def study_sheets(study: Study) -> Iterator[Image.Image]:
    """For each photo and model, the face that was scored beside the unpainted face that was closest."""

    def tiles() -> Iterator[Tile]:
        for shot, each in itertools.product(study.shots, study.scores):
            if match := (score := each.photos[shot.name]).match:
                pair = study.faces.crops[[match.face, match.anchors[match.cosines.argmax()]]]
                said = f"{outcome(score)}, {match.similarity:.2f}"
                yield np.hstack(list(pair)), [shot.name, each.model.name, said]

    waiting = tiles()
    while page := list(itertools.islice(waiting, MOST_FACES)):
        yield _sheet(page)


def paint_check_sheets(checks: Mapping[str, PaintCheck]) -> Iterator[Image.Image]:
    """For each photo: itself and the plan on the mean face, then where the two differ."""
    tiles: list[Tile] = []
    for name, check in checks.items():
        marked = np.repeat(check.photo.mean(axis=2, keepdims=True), 3, axis=2).astype(np.uint8)
        marked[check.missing], marked[check.extra] = _MISSING, _EXTRA
        said = "The photo, the plan, and where paint seems missing (orange) or extra (blue). Not mirrored."
        if not check.is_measured:
            marked[:], said = 255, "The photo and the plan, to compare by eye. Not mirrored."
        tiles.append((np.hstack([check.photo, check.plan, marked]), [name, said]))
    return (_sheet(tiles[start : start + COLUMNS]) for start in range(0, len(tiles), COLUMNS))


def _sheet(tiles: Sequence[Tile]) -> Image.Image:
    (tall, side), lines = tiles[0][0].shape[:2], len(tiles[0][1])
    columns = min(len(tiles), COLUMNS * CROP // side)
    width, height = side + _GAP, tall + lines * _LINE_HEIGHT + _GAP
    size = columns * width + _GAP, math.ceil(len(tiles) / columns) * height + _GAP
    sheet = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(sheet)
    for place, (pixels, labels) in enumerate(tiles):
        left, top = _GAP + place % columns * width, _GAP + place // columns * height
        sheet.paste(Image.fromarray(pixels), (left, top))
        for line, label in enumerate(labels):
            pen.text(
                (left, top + tall + line * _LINE_HEIGHT), label[-int(side / _LETTER_WIDTH) :], fill="black"
            )
    return sheet
