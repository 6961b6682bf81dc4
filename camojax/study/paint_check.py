"""Where real paint differs from its plan. Photos are unwrapped onto the mean face, where the plan lies."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from scipy import ndimage

from camojax.faces.alignment import Crop
from camojax.faces.detection.masks import mesh_mask, paintable_mask
from camojax.faces.detection.mesh import Mesh, MeshFinder, load_mean_face
from camojax.faces.exposure import measure_exposure
from camojax.painting.surface import wrap_uv
from camojax.patterns.colours import PIGMENT_RANGE
from camojax.patterns.pictures import REACH, grid
from camojax.patterns.shapes import Region
from camojax.patterns.storage import NamedPattern
from camojax.patterns.zones import MASK_MM, MASK_SIDE, mean_skin, nearest_inside
from camojax.study.results import PaintErrors, Study
from camojax.types import CROP

TOLERANCE_MM = 9  # the mesh takes marks for brows or a nose, so it cannot place them more exactly
LEAST_CONTRAST = 30  # levels between paint and skin, below which a photo cannot tell them apart
RIM_MM = 12  # at the side of a face, shadow and hair would pass for dark paint
LEAST_FOUND = 0.5  # of the planned paint, that the check must find missing from an unpainted photo
MOST_UNPAINTED = 8  # photos that are averaged into the bare face


class PaintCheck(NamedTuple):
    """One painted photo against the plan, on the mean face."""

    photo: UInt8[np.ndarray, "280 280 3"]
    plan: UInt8[np.ndarray, "280 280 3"]  # on the person's unpainted face, in this photo's light
    planned: Region  # paint that this photo could show
    missing: Region  # planned paint that is absent, thin or of another colour
    extra: Region  # paint where the plan has none
    is_measured: bool = True  # if not, the last two are empty, and only the pictures can be compared

    def shares(self) -> PaintErrors:
        """Measures the missing and the extra paint against the planned paint."""
        return PaintErrors(*(float(each.sum() / self.planned.sum()) for each in (self.missing, self.extra)))


class _Unwrapped(NamedTuple):
    colours: Float[np.ndarray, "280 280 3"]
    seen: Region  # skin that the crop shows
    white: Float[np.ndarray, "3"]


class PaintChecker:
    """Compares painted crops with one pattern."""

    def __init__(self, named: NamedPattern) -> None:
        self._named, self._find_mesh, self._mean_face = named, MeshFinder(), load_mean_face()
        rgba = named.overlay.render(*grid(MASK_SIDE, REACH), 0.005)
        self._colours, self._painted = rgba[..., :3].clip(*PIGMENT_RANGE), (rgba[..., 3] > 0.5) & mean_skin()
        # Each bare place is tried with the nearest planned paint, as that is what would stray there.
        self._colours = self._colours[nearest_inside(self._painted)]

    def check_study(self, study: Study) -> Iterator[tuple[str, PaintCheck]]:
        """Checks the photos labelled with the pattern's name or, if there are none, every painted photo."""
        for shot in [shot for shot in study.painted if shot.pattern == self._named.name] or study.painted:
            if match := study.scores[0].photos[shot.name].match:
                unpainted = study.faces.crops[match.anchors[:MOST_UNPAINTED]]
                if check := self.check(study.faces.crops[match.face], list(unpainted)):
                    yield shot.name, check

    def check(self, painted: Crop, unpainted: Sequence[Crop]) -> PaintCheck | None:
        """Returns None if the head is turned too far, or the paint would not show on this skin."""
        meshes = list(map(self._find_mesh, unpainted))
        before = list(map(self._unwrap, unpainted, meshes))
        controls = filter(None, (self._compare(each, before) for each in before))
        if (control := next(controls, None)) and control.shares().missing >= LEAST_FOUND:
            return self._compare(self._unwrap(painted, self._find_mesh(painted)), before)
        # Paint on the whole face passes for a change of light, and misleads the mesh.
        if not (check := self._compare(self._unwrap(painted, np.mean(meshes, axis=0)), before)):
            return None
        nowhere = np.zeros_like(check.planned)
        return check._replace(missing=nowhere, extra=nowhere, is_measured=False)

    def _compare(self, photo: _Unwrapped, before: Sequence[_Unwrapped]) -> PaintCheck | None:
        counts = np.sum([each.seen for each in before], axis=0)
        if not (seen := photo.seen & (counts > 0) & mean_skin()).any():
            return None
        bare = sum(each.colours * each.seen[..., None] for each in before) / np.maximum(counts, 1)[..., None]
        white, opacity = np.mean([each.white for each in before], axis=0), self._named.opacity
        coated = (1 - opacity) * bare + opacity * self._colours * white[None, None] / 255
        plan = np.where(self._painted[..., None], coated, bare)
        light = _fit_light(photo.colours, plan, seen)
        bare, coated = bare * light, coated * light
        seen &= np.linalg.norm(coated - bare, axis=2) > LEAST_CONTRAST
        if not (planned := self._painted & seen).any():
            return None
        from_coated, from_bare = (np.linalg.norm(photo.colours - each, axis=2) for each in (coated, bare))
        # Each kind of fault is given the benefit of the doubt.
        perhaps = (from_coated < 1.5 * from_bare) & seen
        # pyrefly: ignore[unsupported-operation]
        inner = ndimage.distance_transform_edt(ndimage.binary_fill_holes(mean_skin())) * MASK_MM > RIM_MM
        surely = (1.5 * from_coated < from_bare) & seen & inner
        taken, wanted = (
            (each * mean_skin()[..., None]).clip(0, 255).astype(np.uint8)
            for each in (photo.colours, plan * light)
        )
        return PaintCheck(taken, wanted, planned, _stray(planned, perhaps), _stray(surely, self._painted))

    def _unwrap(self, crop: Crop, mesh: Mesh) -> _Unwrapped:
        skin, (uv, triangles) = mesh_mask(mesh, (CROP, CROP)), self._mean_face
        flat = np.column_stack([(uv + REACH) * MASK_SIDE / (2 * REACH) - 0.5, mesh[:, 2]])
        places = wrap_uv(flat, mesh[:, :2], triangles, (MASK_SIDE, MASK_SIDE))
        colours, mask = (
            cv2.remap(picture.astype(np.float32), places, None, cv2.INTER_LINEAR)
            for picture in (crop, paintable_mask(skin, mesh, photo=crop, painted=True))
        )
        return _Unwrapped(colours, mask > 250, measure_exposure(crop, skin, mesh).white)


def _fit_light(
    photo: Float[np.ndarray, "280 280 3"], plan: Float[np.ndarray, "280 280 3"], where: Region
) -> Float[np.ndarray, "280 280 3"]:
    """Fits a smooth gain from the plan to the photo, robustly, so that misplaced paint hardly moves it."""
    u, v = grid(MASK_SIDE, REACH)
    terms = np.stack([np.ones_like(u), u, v, u * u, u * v, v * v], axis=-1)
    inputs, ratios = terms[where][::7], np.log((photo[where][::7] + 8) / (plan[where][::7] + 8))
    weights = np.ones((len(inputs), 1))
    for _ in range(12):
        fit = np.linalg.lstsq(inputs * weights, ratios * weights, rcond=None)[0]
        weights = 1 / (0.15 + np.linalg.norm(inputs @ fit - ratios, axis=1, keepdims=True))
    return np.exp(terms @ fit)


def _stray(paint: Region, others: Region) -> Region:
    """Returns the patches of `paint` that reach beyond the tolerance from `others`. Specks are left out."""
    # pyrefly: ignore[unsupported-operation]
    far = ndimage.distance_transform_edt(~others) * MASK_MM > TOLERANCE_MM if others.any() else True
    cores = ndimage.binary_opening(paint & far, iterations=2)
    return ndimage.binary_dilation(cores, iterations=round(TOLERANCE_MM / MASK_MM), mask=paint & ~others)
