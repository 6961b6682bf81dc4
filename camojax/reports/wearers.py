"""The face that a guide is drawn on: the mean face, or the one in a photo. Points are as in `outlines`."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from jaxtyping import Float
from scipy import ndimage
from scipy.interpolate import RBFInterpolator

from camojax.faces.alignment import TEMPLATE, Photo, Transform, move_points, warp
from camojax.faces.detection.masks import (
    Mask,
    Outline,
    fill_outlines,
    mesh_mask,
    paintable_mask,
    place_drawn_mask,
)
from camojax.faces.detection.mesh import LEFT_EYE, RIGHT_EYE, Mesh, load_mean_face, move_mesh, yaw
from camojax.patterns.mean_face import DRAWN_EYES, EYE_CLEARANCE_MM
from camojax.patterns.overlay import Overlay
from camojax.patterns.pictures import REACH, SIDE, grid
from camojax.patterns.space import Space
from camojax.reports.outlines import FROM_CROP, Area, depth_in
from camojax.types import CROP, Field, Params, Rgba

# Each feature's vertices in a mesh, and its place on the drawn face. Left and right are the wearer's.
FEATURES = {
    "Right pupil": (RIGHT_EYE, TEMPLATE[0] + 0.5),
    "Left pupil": (LEFT_EYE, TEMPLATE[1] + 0.5),
    "Nose tip": ([4], TEMPLATE[2] + 0.5),
    "Right mouth corner": ([61], TEMPLATE[3] + 0.5),
    "Left mouth corner": ([291], TEMPLATE[4] + 0.5),
    "Inner right brow": ([55, 107], (48.8, 42.5)),
    "Inner left brow": ([285, 336], (64.2, 42.5)),
    "Outer right brow": ([70, 46], (26.5, 44.5)),
    "Outer left brow": ([300, 276], (86.5, 44.5)),
    "Bottom of chin": ([152], (56.5, 117.8)),
}
MAX_YAW = 15  # degrees
# A grin is a mouth this wide with the lips this far apart, as shares of the distance between the pupils.
GRIN_WIDTH, GRIN_GAP = 0.94, 0.05
_WARP_SIDE = 70  # points along each side at which the fit to a mesh is worked out
_WARP_STIFFNESS = 0.005  # smooths away the mesh's jitter


@dataclass(frozen=True, eq=False)
class Wearer:
    """A face in the guide's frame."""

    skin: Area  # where paint may go
    eyes: list[Outline]
    features: dict[str, Float[np.ndarray, "2"]]
    pixel_mm: float  # the millimetres of face that one crop pixel covers
    mesh: Mesh | None = None
    photo: Photo | None = None  # warped to the guide's frame

    @property
    def face(self) -> Area:
        """All that lies within the face's outline, with the eyes and the lips."""
        # pyrefly: ignore[bad-return]
        return ndimage.binary_fill_holes(self.skin)

    @property
    def can_be_measured(self) -> bool:
        """Whether this is the face that a mirror shows while painting: not turned, and with no wide grin."""
        if self.mesh is None:
            return True
        pupils = np.linalg.norm(self.features["Left pupil"] - self.features["Right pupil"])
        spans = self.mesh[[61, 13], :2] - self.mesh[[291, 14], :2]
        width, gap = np.linalg.norm(spans, axis=1) / pupils
        return bool(abs(yaw(self.mesh)) <= MAX_YAW and (width < GRIN_WIDTH or gap < GRIN_GAP))

    def place(self, points: Float[np.ndarray, "points 2"]) -> Float[np.ndarray, "points 2"]:
        """Where points (u, v) of a pattern lie on this face."""
        if self.mesh is not None:
            mean, own = load_mean_face().uv, (self.mesh[:, :2] + 0.5) / CROP - 0.5
            points = RBFInterpolator(mean, own, smoothing=_WARP_STIFFNESS)(points)
        return (points + 0.5) * CROP


def make_wearer(eye_distance: float, mesh: Mesh | None = None) -> Wearer:
    """The face with this mesh, or else the drawn one, whose pupils are `eye_distance` millimetres apart."""
    shape = SIDE, SIDE
    if mesh is None:
        mask, eyes = place_drawn_mask(FROM_CROP, shape), DRAWN_EYES
        features = {name: np.array(place) for name, (_, place) in FEATURES.items()}
    else:
        mask, eyes = mesh_mask(move_mesh(mesh, FROM_CROP), shape), [mesh[RIGHT_EYE, :2], mesh[LEFT_EYE, :2]]
        features = {name: mesh[ring, :2].mean(axis=0) + 0.5 for name, (ring, _) in FEATURES.items()}
    pixel_mm = eye_distance / float(np.linalg.norm(features["Left pupil"] - features["Right pupil"]))
    # The simulation's clearance is for a face of the usual size, and would shrink with a smaller one.
    lids = fill_outlines([move_points(eye, FROM_CROP) for eye in eyes], [], shape)
    clear = depth_in(lids < 128) * pixel_mm >= EYE_CLEARANCE_MM
    skin = clear & (paintable_mask(mask, mesh, FROM_CROP) > 127)
    return Wearer(skin, [eye + 0.5 for eye in eyes], features, pixel_mm, mesh)


def photographed(wearer: Wearer, photo: Photo, to_crop: Transform, skin: Mask) -> Wearer:
    """The wearer, with the part of the photo that lies in the frame, and only the skin that it shows."""
    photo, skin = (warp(each, FROM_CROP @ to_crop, SIDE, cv2.BORDER_REPLICATE) for each in (photo, skin))
    return replace(wearer, photo=photo, skin=wearer.skin & (skin > 127))


@dataclass(frozen=True, eq=False)
class _Fitted(Space):
    """Draws the patterns of another space through a smooth warp."""

    space: Space
    shifts: Float[np.ndarray, "2 side side"] = field(repr=False)

    def draw(self, params: Params, u: Field, v: Field, edge: float) -> Rgba:
        places = (np.stack([v, u]) / REACH + 1) * _WARP_SIDE / 2 - 0.5
        du, dv = (ndimage.map_coordinates(plane, places, order=1, mode="nearest") for plane in self.shifts)
        return self.space.draw(params, u + du, v + dv, edge)


def fit_to_mesh(overlay: Overlay, mesh: Mesh) -> Overlay:
    """Moves a pattern from the mean face's features to this face's, as the judge does. For drawing only."""
    own = (mesh[:, :2] + 0.5) / CROP - 0.5
    spline = RBFInterpolator(own, load_mean_face().uv - own, smoothing=_WARP_STIFFNESS)
    shifts = spline(np.reshape(grid(_WARP_SIDE, REACH), (2, -1)).T).T.reshape(2, _WARP_SIDE, _WARP_SIDE)
    # pyrefly: ignore[bad-instantiation]
    fitted = _Fitted(overlay.space, shifts.astype(np.float32))
    return replace(overlay, space=fitted)
