"""Where paint may go: on a face's bare skin, clear of the eyes and off the background of a turned head."""

from typing import TypeAlias

import cv2
import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage

from camojax.faces.alignment import Crop, Photo, Transform, move_points, warp, zoom_of
from camojax.faces.collection import Faces
from camojax.faces.masks import (
    LEFT_EYE,
    RIGHT_EYE,
    Mask,
    Outline,
    convex_hull,
    drawn_mask,
    fill_outlines,
)
from camojax.faces.mesh import Mesh, yaw
from camojax.patterns.mean_face import CIRCLE, DRAWN_EYES, EYE_CLEARANCE_MM
from camojax.types import CROP, PIXEL_MM, Indices, Masks

Area: TypeAlias = Bool[np.ndarray, "112 112"]

MAX_YAW = 35  # degrees, as `yaw` gives them: beyond this the mesh no longer fits the face
# The mesh overshoots the far cheek by about a crop pixel for every four degrees beyond the first ten.
_FREE_YAW, _OVERSHOOT = 10, 0.25
_MOST_OVERSHOOT = 16  # crop pixels, where the fit is poor and the colours show it

_ABOVE_BROWS, _BROWS, _BRIDGE, _MID_NOSE, _UPPER_LIP = 151, 9, 168, 195, 0  # vertices down the mesh's middle
_LEAST_SPREAD = np.array([0.1, 0.025, 0.025, 0.12])  # of each of `_describe_pixels`, for the plainest skin
_NOT_SKIN = 3  # a Mahalanobis distance from the face's own skin


def paintable_masks(faces: Faces, indices: Indices) -> Masks:
    """The masks of these faces, less what may not be painted. A face that is `too_turned` gets no paint."""
    masks = np.empty((len(indices), CROP, CROP), np.uint8)
    for mask, index in zip(masks, indices, strict=True):
        mesh = None if faces.meshes is None else faces.meshes[index]
        crop = faces.crops[index] if faces.mask_kind == "mesh" else None
        mask[:] = paintable_mask(faces.masks[index], mesh, photo=crop)
    return masks


def left_bare(faces: Faces) -> Mask | None:
    """White where a user's own masks keep paint off most faces, as on a beard. None for camojax's masks."""
    if faces.mask_kind not in ("files", "parser"):
        return None
    # Slivers along the outline, the eyes and the lips only show that two masks differ a little.
    bare = (faces.masks.mean(axis=0) < 128) & (drawn_mask() > 128)
    return cv2.dilate(cv2.erode(bare * np.uint8(255), np.ones((5, 5))), np.ones((7, 7)))


def too_turned(faces: Faces, indices: Indices) -> Bool[np.ndarray, " n"]:
    """Which of these faces are turned too far to paint. They never count as protected."""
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
    """The part of a skin mask that may be painted, in a picture of any size.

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
            bare = np.uint8(255) * ~_covered(warp(photo, to_crop), warp(skin, to_crop) > 127, mesh)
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
    """The outline that paint stays outside of, in crop pixels. `DRAWN_EYES` are the mean face's eyes."""
    reach = EYE_CLEARANCE_MM / PIXEL_MM
    return convex_hull((eye[:, None] + reach * CIRCLE[None, ::2]).reshape(-1, 2))


def _covered(crop: Crop, face: Area, mesh: Mesh) -> Area:
    """Where a fringe or a cap comes down over the face, and where a face mask comes up over it.

    Pixels are compared with this face's own skin, in this photo's light, so no skin tone is favoured.
    """
    pixels, (rows, columns) = _describe_pixels(crop), np.indices(face.shape)
    above, brows, bridge, nose, lip = mesh[[_ABOVE_BROWS, _BROWS, _BRIDGE, _MID_NOSE, _UPPER_LIP], 1]
    inner = cv2.erode(face.astype(np.uint8), np.ones((7, 7))) > 0
    middle = abs(columns - mesh[_BRIDGE, 0]) < 14
    cheeks = pixels[inner & (rows > nose) & (rows < lip)]
    glabella = pixels[inner & middle & (rows > (above + brows) / 2) & (rows < bridge + 3)]
    if min(len(cheeks), len(glabella)) < 30:
        return np.zeros_like(face)
    masked = _is_face_mask(np.median(cheeks, axis=0), np.median(glabella, axis=0))
    evidence = face * np.clip(_distance(pixels, glabella if masked else cheeks) - _NOT_SKIN, -1.5, 1.5)
    hair = _from_top(evidence * (rows < bridge))
    # A shadow on a temple stops short of the middle of the forehead.
    parts, _ = ndimage.label(hair & face)
    wide = np.flatnonzero(np.bincount(parts[middle])[1:] > 60) + 1
    hair &= np.isin(parts, wide).any(axis=0)[None]
    return hair | _from_top((evidence * (rows > bridge))[::-1])[::-1] if masked else hair


def _describe_pixels(crop: Crop) -> Float[np.ndarray, "112 112 4"]:
    """Each pixel's log level, its hue as log red/green and log green/blue, and how streaked it is."""
    levels = crop.astype(np.float32) + 24  # or the noise in dark pixels would pass for a hue
    logs = np.log(cv2.GaussianBlur(levels, (0, 0), 1.2))
    streaks = abs(cv2.Sobel(np.log(levels.mean(axis=2)), -1, 2, 0)) / 4
    streaks = np.log(cv2.medianBlur(cv2.blur(streaks, (3, 3)), 5) + 0.02)
    return np.dstack([logs.mean(axis=2), logs[..., :2] - logs[..., 1:], streaks])


def _is_face_mask(cheeks: Float[np.ndarray, "4"], glabella: Float[np.ndarray, "4"]) -> bool:
    """Whether the cheeks differ from the skin between the brows by a hue that no skin has, or are black."""
    (level, red, green), gap = cheeks[:3], np.linalg.norm((cheeks - glabella)[1:3])
    skin_hue = 0.08 < red < 0.9 and green > -0.15
    return bool((gap > 0.15 and not skin_hue and glabella[1] > 0.08) or glabella[0] - level > 0.9)


def _distance(
    pixels: Float[np.ndarray, "112 112 4"], skin: Float[np.ndarray, "samples 4"]
) -> Float[np.ndarray, "112 112"]:
    """Each pixel's Mahalanobis distance from a sample of skin, which may hold glasses or a moustache."""
    for _ in range(2):
        mean, precision = skin.mean(axis=0), np.linalg.inv(np.cov(skin.T) + np.diag(_LEAST_SPREAD**2))
        skin = skin[np.sum((skin - mean) @ precision * (skin - mean), axis=1) < 7]
    gaps = pixels - mean
    gaps[..., 3] = gaps[..., 3].clip(0)  # a forehead is often smoother than the cheeks
    # Glare is brighter and paler than the skin, but still reddish and smooth. Dark skin shows it most.
    paler = (gaps[..., 0] > 0) & (gaps[..., 1] + gaps[..., 2] < 0)
    glare = paler & (pixels[..., 1] > 0.03) & (gaps[..., 3] < 0.3)
    return np.sqrt(np.sum(gaps @ precision * gaps, axis=2)) / (1 + glare)


def _from_top(evidence: Float[np.ndarray, "112 112"]) -> Area:
    """In each column, the pixels from the top down to the row at which their summed evidence peaks."""
    sums = cv2.blur(evidence, (7, 1)).cumsum(axis=0)
    depths = ndimage.median_filter(np.where(sums.max(axis=0) > 3, sums.argmax(axis=0) + 1, 0), 13)
    return np.arange(CROP)[:, None] < depths[None]


def _trim_left(skin: Mask, photo: Photo, turn: float, scale: float) -> None:
    """Clears, in each row, the mesh's usual overshoot, or all that has the colour of what lies beside it."""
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
    """Each drawn eye, together with any small hole that the mask has beside it, as a posed mask does."""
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
