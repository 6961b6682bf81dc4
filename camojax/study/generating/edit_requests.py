"""Requests to an image model. Each is a folder of pictures and a prompt: a "kit" to users."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from camojax.console import progress
from camojax.errors import InputError
from camojax.faces.alignment import Photo, move_points, view, zoom_of
from camojax.faces.detection.detectors import Aligned
from camojax.faces.folders import SUFFIXES
from camojax.faces.preparation import FacePreprocessor
from camojax.files.hashing import hash_file
from camojax.files.writing import png_bytes, write_bytes, write_png, write_text
from camojax.painting.photos import paint_photo
from camojax.patterns.storage import NamedPattern
from camojax.study.generating.plan import Plan
from camojax.types import CROP

PHOTO, PATTERN, BLEND = "1-photo.png", "2-pattern.png", "3-blend.png"
PROMPT, REFUSAL = "prompt.txt", "refused.txt"
MAX_SIDE = 1024

_KEEP = (
    "Keep the person, pose, expression, hair, lighting, background, framing and sharpness exactly as they "
    "are. Do not retouch, beautify or crop. Return one photograph, with no text."
)
CONTROL_PROMPT = f"Reproduce this photograph, and add nothing to it. {_KEEP}\n"
PAINT_PROMPT = (
    "Image 1 is a photograph. Image 2 is a face-paint pattern. Image 3 is a flat mock-up of that pattern on "
    "the face. Edit image 1 so that the person wears the pattern as real face paint. Take the colours from "
    "image 2, and the place, width and angle of the bands and the strength of the paint from image 3. The "
    "paint follows the shape of the face, takes its light and shadow, and lets the skin's texture show. "
    f"Leave the eyes, lips, hair, ears and neck unpainted. {_KEEP}\n"
)


class EditRequest(NamedTuple):
    """One photo to be repainted with one pattern, and the folder in which the result is saved."""

    folder: Path  # its name holds no name of a person
    photo: int  # counted from 1
    person: int
    named: NamedPattern | None  # None is the control

    @property
    def inputs(self) -> list[Path]:
        return [self.folder / name for name in ((PHOTO, PATTERN, BLEND) if self.named else (PHOTO,))]

    def result(self) -> Path | None:
        """Finds the picture that was added to the folder, under whatever name a chat window gave it."""
        added = [
            path
            for path in sorted(self.folder.glob("[!.]*"))
            if path.suffix[1:].lower() in SUFFIXES and path not in self.inputs
        ]
        if len(added) > 1:
            raise InputError(
                f"{self.folder} holds two results, {added[0].name} and {added[1].name}: keep one."
            )
        if added and hash_file(added[0]) in map(hash_file, self.inputs):
            raise InputError(
                f"{added[0]} is a copy of one of its kit's pictures: save the model's result there."
            )
        return added[0] if added else None

    @property
    def refused(self) -> bool:
        return (self.folder / REFUSAL).exists()


def list_requests(folder: Path, plan: Plan) -> list[EditRequest]:
    """Lists the plan's requests photo by photo, so that a stopped run has every pattern on the same faces."""
    kinds = {"control": None} | {f"pattern-{n}": named for n, named in enumerate(plan.patterns, 1)}
    return [
        EditRequest(folder / "kits" / f"{photo:04}-{kind}", photo, person, named)
        for photo, (person, _) in enumerate(plan.photos, 1)
        for kind, named in kinds.items()
    ]


def export_requests(plan: Plan, requests: Sequence[EditRequest]) -> None:
    """Writes the requests that lack a file. Pictures are made from pixels alone, so they have no EXIF."""
    todo = [
        request
        for request in requests
        if not all(path.is_file() for path in (*request.inputs, request.folder / PROMPT))
    ]
    if not todo:
        return
    paths = [Path(path) for _, path in plan.photos]
    preprocessor = FacePreprocessor(plan.settings.preparation, paths)
    pictures = {named.name: png_bytes(named.overlay.picture()) for named in plan.patterns}
    with progress("Writing kits", len(todo)) as advance:
        for number, group in itertools.groupby(todo, lambda request: request.photo):
            photo, face = cut_out_head(*preprocessor.align(paths[number - 1]))
            skin, unpainted = preprocessor.skin_in(photo, face), png_bytes(photo)
            for request in group:
                write_bytes(request.folder / PHOTO, unpainted, private=True)
                if request.named:
                    opacity = plan.settings.opacity or request.named.opacity
                    blend = paint_photo(
                        replace(request.named.overlay, opacity=opacity), photo, skin, face.transform
                    )
                    write_bytes(request.folder / PATTERN, pictures[request.named.name])
                    write_png(request.folder / BLEND, blend, private=True)
                write_text(request.folder / PROMPT, PAINT_PROMPT if request.named else CONTROL_PROMPT)
                advance(1)


def cut_out_head(photo: Photo, face: Aligned) -> tuple[np.ndarray, Aligned]:
    """Cuts out a square twice as wide as the crop, so that little of the surroundings is sent."""
    back = np.linalg.inv(face.transform)
    centre, reach = move_points(np.full(2, CROP / 2), back), CROP * zoom_of(back)
    (left, top), (right, bottom) = np.maximum([centre - reach, centre + reach], 0).astype(int)
    head = photo[top:bottom, left:right]
    if (zoom := min(1, MAX_SIDE / max(head.shape[:2]))) < 1:
        head = cv2.resize(head, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return head, face._replace(transform=face.transform @ np.linalg.inv(view(left, top, zoom)))
