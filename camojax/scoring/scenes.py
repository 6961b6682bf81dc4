"""Paint on a photo, as the judge sees it.

This shares the assumed ranges and the face's geometry and light with the search's painter, and no other code,
so that a pattern cannot win by fitting that painter's quirks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from camojax.faces.alignment import Photo, Transform, move_points, view, zoom_of
from camojax.faces.detection.masks import Mask, mesh_mask, paintable_mask
from camojax.faces.detection.mesh import MeanFace, Mesh, move_mesh
from camojax.faces.exposure import Exposure
from camojax.files.writing import replacing
from camojax.painting.assumptions import PATCHES, Assumptions
from camojax.painting.surface import UV, split_light, wrap_uv
from camojax.patterns.pictures import REACH
from camojax.types import CROP, GAMMA, PIXEL_MM

type Texture = Float[np.ndarray, "side side 4"]  # a pattern's colour times its cover, then its cover
type Head = UInt8[np.ndarray, "head head 3"]  # a square cut from a photo

TEXTURE_SIDE = 240  # pixels, which cover `REACH`
MAX_SCALE = 2  # photo pixels to a crop pixel, beyond which a recogniser sees no more
MARGIN = 32  # crop pixels of the photo that are kept around the crop, as a detector needs room
_MILLIMETRE = 1 / PIXEL_MM / CROP  # in crop widths
_CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], float)


@runtime_checkable
class Paintable(Protocol):
    """The part of an `Overlay` that scorers use."""

    @property
    def paper_mask(self) -> bool: ...
    @property
    def opacity(self) -> float: ...
    @property
    def key(self) -> str: ...
    @property
    def is_finite(self) -> bool: ...
    def __hash__(self) -> int: ...
    def render(self, u: Any, v: Any, edge: float) -> np.ndarray: ...


def render_texture(overlay: Paintable) -> Texture:
    """Renders the pattern on a fixed grid over the mean face, which every photo then samples."""
    step = 2 * REACH / TEXTURE_SIDE
    centres = (np.arange(TEXTURE_SIDE, dtype=np.float32) + 0.5) * step - REACH
    u, v = np.meshgrid(centres, centres)
    texture = np.array(overlay.render(u, v, step), np.float32)
    texture[..., :3] *= texture[..., 3:]
    return texture


@dataclass(frozen=True)
class Scene:
    """A head cut from its photo, with all that painting it needs and that no pattern changes."""

    photo: Head
    transform: Transform  # to the unpainted crop: the true alignment
    exposure: Exposure
    window: tuple[slice, slice]  # of the photo, around the face. The rest are for this window
    uv: UV
    light: Float[np.ndarray, "3 height width"]  # from `split_light`
    mask: Mask

    def painter(self, assumptions: Assumptions, rng: np.random.Generator) -> Callable[[Texture, float], Head]:
        """Draws one hand, paint and camera. Returns a function of a texture and an opacity to the photo."""
        drawn = {name: rng.uniform(each.low, each.high) for name, each in assumptions.items()}
        patches = rng.standard_normal((PATCHES, PATCHES, 3), np.float32)
        fields = cv2.resize(patches, self.mask.shape[::-1], interpolation=cv2.INTER_CUBIC)
        turn, scale = rng.choice([-1, 1], 2) * (drawn["turn"], drawn["scale"])
        misplace, direction = cv2.getRotationMatrix2D((0, 0), turn, 1 + scale), rng.uniform(0, 2 * np.pi)
        misplace[:, 2] = drawn["placement"] * _MILLIMETRE * np.array([np.cos(direction), np.sin(direction)])
        wobble = drawn["wobble"] * _MILLIMETRE * fields[..., :2]
        uv = cv2.transform(self.uv.astype(np.float32), misplace) + wobble
        across, down = cv2.split(np.asarray((uv / REACH + 1) * (TEXTURE_SIDE / 2) - 0.5, np.float32))
        thickness, skin = 1 + drawn["unevenness"] * fields[..., 2], self.mask / np.float32(255)

        colour_error, cast = rng.uniform(-1, 1, (2, 3, 1, 1)).astype(np.float32)
        colour_error *= drawn["colour_error"]
        darkest, lightest = (255 * drawn[name] ** (1 / GAMMA) for name in ("black", "white"))
        gain = 2 ** ((drawn["exposure"] + drawn["white_balance"] * cast) / GAMMA)
        gain *= self.exposure.white[:, None, None] / 255
        shading, relief, highlights = self.light.astype(np.float32)
        light, gloss = shading + drawn["relief"] * relief, drawn["gloss"] * highlights
        blur = float(np.hypot(drawn["brush"] / PIXEL_MM / zoom_of(self.transform), drawn["lens"]))
        bare = np.array(cv2.split(self.photo[self.window]), np.float32)

        def paint(texture: Texture, opacity: float) -> Head:
            sampled = cv2.remap(texture, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            planes = np.array(cv2.split(sampled))
            colour = (planes[:3] / np.maximum(planes[3], 1e-6) + colour_error).clip(darkest, lightest) * gain
            if self.exposure.colourfulness < 1:
                colour += (1 - self.exposure.colourfulness) * (colour.mean(axis=0) - colour)
            cover = planes[3] * skin * (opacity * thickness).clip(0, 1)
            *coat, cover = (cv2.GaussianBlur(plane, (0, 0), blur) for plane in (*colour * cover, cover))
            painted = (1 - cover) * bare + np.sqrt(np.square(np.array(coat) * light) + cover**2 * gloss)
            photo = self.photo.copy()
            photo[self.window] = _compress(painted, round(drawn["jpeg"]))
            return photo

        return paint


def make_scene(
    photo: Photo,
    transform: Transform,
    exposure: Exposure,
    mask: UInt8[np.ndarray, "112 112"] | None,
    mesh: Mesh | None = None,
    mean_face: MeanFace | None = None,
) -> Scene:
    """Prepares a photo for painting.

    Args:
        photo: The whole photo.
        transform: From the photo to the aligned crop.
        exposure: Of that crop.
        mask: The crop's skin mask, or None to take the mesh's outline, which reaches beyond the crop.
        mesh: In the crop's pixels. Without it and `mean_face`, the pattern lies flat.
        mean_face: Where each of the mesh's vertices lies on the pattern.
    """
    photo, transform = _cut_out_head(photo, transform)
    outline = _CORNERS * (CROP - 1) if mesh is None else mesh[:, :2]
    points, last = move_points(outline, np.linalg.inv(transform)), np.array(photo.shape[1::-1])
    left, top = np.clip(points.min(axis=0) - 6, 0, last - 1).astype(int)
    right, bottom = np.clip(points.max(axis=0) + 7, (left + 1, top + 1), last).astype(int)
    window, size = np.s_[top:bottom, left:right], (int(bottom - top), int(right - left))
    from_crop = view(int(left), int(top), 1) @ np.linalg.inv(transform)
    if mesh is None or mean_face is None:
        pixels = np.indices(size, float)[::-1].transpose(1, 2, 0)
        uv = (move_points(pixels, np.linalg.inv(from_crop)) + 0.5) / CROP - 0.5
        skin = np.full(size, 255, np.uint8)
    else:
        local = move_mesh(mesh, from_crop)
        uv, skin = wrap_uv(local, *mean_face, size), mesh_mask(local, size)
    if mask is not None:
        skin = np.minimum(
            skin, cv2.warpAffine(mask, from_crop[:2], size[::-1], borderMode=cv2.BORDER_REPLICATE)
        )
    light = split_light(photo[window], exposure.lit_skin, zoom_of(from_crop))
    paintable = paintable_mask(skin, mesh, from_crop, photo[window] if mask is None else None)
    return Scene(photo, transform, exposure, window, uv.astype(np.float16), light, paintable)


def save_scene(path: Path, scene: Scene) -> None:
    """Writes a scene to a private file."""
    window = [(side.start, side.stop) for side in scene.window]
    arrays: dict[str, Any] = vars(scene) | scene.exposure._asdict() | {"exposure": (), "window": window}
    with replacing(path, private=True) as temporary:
        np.savez(temporary, **arrays)


def load_scene(path: Path) -> Scene:
    """Reads what `save_scene` wrote."""
    with np.load(path) as stored:
        exposure = Exposure(*(stored[name][()] for name in Exposure._fields))
        rows, columns = (slice(*ends) for ends in stored["window"].tolist())
        planes = (stored[name] for name in ("uv", "light", "mask"))
        return Scene(stored["photo"], stored["transform"], exposure, (rows, columns), *planes)


def _cut_out_head(photo: Photo, transform: Transform) -> tuple[Head, Transform]:
    """Cuts out the head with a margin, and stands it upright by quarter turns, which need no resampling."""
    if (shrink := MAX_SCALE * zoom_of(transform)) < 1:
        photo = cv2.resize(photo, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        transform = transform @ view(0, 0, 1 / shrink)
    turn = 1j ** round(np.arctan2(transform[1, 0], transform[0, 0]) / (np.pi / 2))
    cut = np.array([[turn.real, -turn.imag, 0], [turn.imag, turn.real, 0], [0, 0, 1]])
    side = round((CROP + 2 * MARGIN) / zoom_of(transform))
    cut[:2, 2] = np.round(side / 2 - move_points(np.full(2, CROP / 2), cut @ np.linalg.inv(transform)))
    head = cv2.warpAffine(photo, cut[:2], (side, side), flags=cv2.INTER_NEAREST)
    return head, transform @ np.linalg.inv(cut)


def _compress(
    planes: Float[np.ndarray, "3 height width"], quality: int
) -> UInt8[np.ndarray, "height width 3"]:
    levels = cv2.convertScaleAbs(cv2.merge(list(planes[::-1])))  # rounded and clipped, in OpenCV's order
    _, file = cv2.imencode(".jpg", levels, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR))[..., ::-1]
