"""Skin masks, in which 255 is skin, and the part of the skin where paint may go."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8
from scipy import ndimage

from camojax.faces.alignment import Photo, Transform, move_points, view, warp, zoom_of
from camojax.faces.collection import Faces
from camojax.faces.detection.mesh import LEFT_EYE, LIPS, RIGHT_EYE, Mesh, yaw
from camojax.faces.detection.occlusion import covered
from camojax.faces.photos import UnusablePhoto, read_photo
from camojax.patterns.mean_face import CIRCLE, DRAWN_EYES, DRAWN_FACE, DRAWN_LIPS, EYE_CLEARANCE_MM
from camojax.types import CROP, PIXEL_MM, Indices, Masks

type Mask = UInt8[np.ndarray, "height width"]
type Outline = Float[np.ndarray, "_points 2"]

_SUBPIXEL_BITS = 4

MAX_YAW = 35  # degrees, as `yaw` gives them: beyond this the mesh no longer fits the face
# The mesh overshoots the far cheek by about a crop pixel for every four degrees beyond the first ten.
_FREE_YAW, _OVERSHOOT = 10, 0.25
_MOST_OVERSHOOT = 16  # crop pixels, where the fit is poor and the colours show it


def drawn_mask(side: int = CROP) -> Mask:
    """Returns the one mask that fits every aligned face roughly, and needs no model."""
    return place_drawn_mask(view(0, 0, side / CROP), (side, side))


def place_drawn_mask(from_crop: Transform, shape: Sequence[int]) -> Mask:
    """Places the drawn mask in a picture of `shape` (height, width)."""
    outlines = [DRAWN_FACE, *DRAWN_EYES, DRAWN_LIPS]
    face, *holes = (move_points(outline, from_crop) for outline in outlines)
    return fill_outlines([face], holes, shape)


def mesh_mask(mesh: Mesh, shape: Sequence[int] = (CROP, CROP)) -> Mask:
    """Draws the mask of a picture of `shape` (height, width), from a mesh in that picture's pixels."""
    points = mesh[:, :2]
    # The hull, since the nose and the far cheek of a turned head stand out beyond the oval.
    return fill_outlines([convex_hull(points)], [points[LIPS], points[RIGHT_EYE], points[LEFT_EYE]], shape)


def read_mask(path: Path) -> Mask:
    """Reads a user's mask, which has the crop's frame at any size and is white, or 1, on skin."""
    mask = read_photo(path).max(axis=2)
    if mask.shape[0] != mask.shape[1]:
        raise UnusablePhoto(path, "it is not square, so it was not made from the crop")
    if mask.max() == 1:
        mask = mask * np.uint8(255)
    if mask.max() < 128:
        raise UnusablePhoto(path, "it has no white, which stands for skin")
    return cv2.resize(mask, (CROP, CROP), interpolation=cv2.INTER_AREA)


def convex_hull(points: Outline) -> Float[np.ndarray, "corners 2"]:
    """Returns the smallest convex outline around the points."""
    return cv2.convexHull(np.ascontiguousarray(points, np.float32))[:, 0]


def fill_outlines(areas: Sequence[Outline], holes: Sequence[Outline], shape: Sequence[int]) -> Mask:
    """Draws an anti-aliased mask of `shape` (height, width), which is 255 in the areas but not the holes."""
    # OpenCV's polygons take in the pixels along their edge, so small masks are drawn larger and shrunk.
    height, width = shape[:2]
    zoom = max(1, 4 * CROP // max(height, width))
    canvas = np.zeros((height * zoom, width * zoom), np.uint8)
    for level, outlines in ((255, areas), (0, holes)):
        for outline in outlines:
            corners = np.round(move_points(outline, view(0, 0, zoom)) * 2**_SUBPIXEL_BITS).astype(np.int32)
            cv2.fillPoly(canvas, [corners], (level,), shift=_SUBPIXEL_BITS)
    return cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA)


def paintable_masks(faces: Faces, indices: Indices) -> Masks:
    """Returns where each of these faces may be painted. A face that is `too_turned` gets no paint."""
    masks = np.empty((len(indices), CROP, CROP), np.uint8)
    for mask, index in zip(masks, indices, strict=True):
        mesh = None if faces.meshes is None else faces.meshes[index]
        crop = faces.crops[index] if faces.mask_kind == "mesh" else None
        mask[:] = paintable_mask(faces.masks[index], mesh, photo=crop)
    return masks


def left_bare(faces: Faces) -> Mask | None:
    """Returns where a user's own masks keep paint off most faces, as on a beard, or None for other masks."""
    if faces.mask_kind not in ("files", "parser"):
        return None
    # Slivers along the outline, the eyes and the lips only show that two masks differ a little.
    bare = (faces.masks.mean(axis=0) < 128) & (drawn_mask() > 128)
    return cv2.dilate(cv2.erode(bare * np.uint8(255), np.ones((5, 5))), np.ones((7, 7)))


def too_turned(faces: Faces, indices: Indices) -> Bool[np.ndarray, " n"]:
    """Returns which of these faces are turned too far to paint. They never count as protected."""
    if faces.meshes is None:
        return np.zeros(len(indices), bool)
    return abs(yaw(faces.meshes[indices])) > MAX_YAW


def paintable_mask(
    skin: Mask,
    mesh: Mesh | None = None,
    from_crop: Transform | None = None,
    photo: Photo | None = None,
    painted: bool = False,
) -> Mask:
    """Returns the part of a skin mask that may be painted, in a picture of any size.

    Args:
        skin: The picture's skin mask.
        mesh: The face's mesh, in crop pixels. Without one, the eyes are the drawn face's.
        from_crop: From the crop's pixels to the picture's, where the picture is not the crop.
        photo: The picture itself, to find a fringe, a cap, a face mask and the far edge of a turned head.
            A parser's mask needs none.
        painted: The face in the photo wears paint, which must not be taken for a cap or a face mask.
    """
    from_crop = np.eye(3) if from_crop is None else from_crop
    if mesh is None:
        eyes = _eyes_in(skin, from_crop)
    else:
        eyes, turn = [mesh[RIGHT_EYE, :2], mesh[LEFT_EYE, :2]], float(yaw(mesh))
        if abs(turn) > MAX_YAW:
            return np.zeros_like(skin)
        if photo is not None and not painted:
            to_crop = np.linalg.inv(from_crop)
            bare = np.uint8(255) * ~covered(warp(photo, to_crop), warp(skin, to_crop) > 127, mesh)
            bare = cv2.warpAffine(bare, from_crop[:2], skin.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
            skin = np.minimum(skin, bare)
        if photo is not None and abs(turn) > _FREE_YAW:
            # On views that are turned so that the far side is on the left.
            ahead = np.sign(turn) * from_crop[:2, 0]
            quarters = 2 + round(np.arctan2(ahead[1], ahead[0]) / (np.pi / 2))
            skin = skin.copy()
            _trim_left(np.rot90(skin, quarters), np.rot90(photo, quarters), abs(turn), zoom_of(from_crop))
    holes = [move_points(eye_clearance(eye), from_crop) for eye in eyes]
    return np.minimum(skin, 255 - fill_outlines(holes, [], skin.shape))


def eye_clearance(eye: Outline) -> Outline:
    """Returns the outline around an eye that paint stays outside of, in crop pixels."""
    reach = EYE_CLEARANCE_MM / PIXEL_MM
    return convex_hull((eye[:, None] + reach * CIRCLE[None, ::2]).reshape(-1, 2))


def _trim_left(skin: Mask, photo: Photo, turn: float, scale: float) -> None:
    """Clears the left end of each row: the mesh's usual overshoot, or all in the background's colour."""
    rows = np.flatnonzero(skin.max(axis=1) > 127)
    if not len(rows):
        return
    starts, last = (skin[rows] > 127).argmax(axis=1), skin.shape[1] - 1
    steps = np.arange(-round(2 * scale), round(_MOST_OVERSHOOT * scale))
    colours = photo[rows[:, None], np.clip(starts[:, None] + steps[None], 0, last)].astype(np.float32)
    beside, inside = colours[:, :1], colours[:, steps >= 0]
    usual = np.array(cv2.mean(np.ascontiguousarray(photo), (skin > 127).astype(np.uint8))[:3])[None, None]
    background = 3 * np.linalg.norm(inside - beside, axis=2) < np.linalg.norm(inside - usual, axis=2)
    depths = ndimage.median_filter(background.cumprod(axis=1).sum(axis=1), round(9 * scale) | 1)
    edges = starts + np.maximum(depths, _OVERSHOOT * (turn - _FREE_YAW) * scale)
    skin[rows] = skin[rows] * np.clip(np.arange(last + 1)[None] + 1 - edges[:, None], 0, 1)


def _eyes_in(skin: Mask, from_crop: Transform) -> list[Outline]:
    """Returns each drawn eye's outline, joined with any small hole that the mask has beside it."""
    contours, _ = cv2.findContours((skin < 128).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    least_area = zoom_of(from_crop) ** 2
    holes = [
        move_points(contour[:, 0].astype(float), np.linalg.inv(from_crop))
        for contour in contours
        if cv2.contourArea(contour) >= least_area
    ]
    return [
        np.concatenate([eye, *(hole for hole in holes if (abs(hole - eye.mean(axis=0)) < (17, 11)).all())])
        for eye in DRAWN_EYES
    ]
