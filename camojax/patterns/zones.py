"""The mean face's skin, and the zones of it that stay bare. Masks are pictures that cover `REACH`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

import cv2
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, UInt8
from scipy import ndimage

from camojax.patterns.mean_face import DRAWN_EYES, DRAWN_FACE, DRAWN_LIPS, EYE_CLEARANCE_MM
from camojax.patterns.pictures import REACH, decode_picture, encode_picture, grid
from camojax.types import CROP, PIXEL_MM, Field, Json, Numbers, Params, Rgba

MASK_SIDE = 280
MASK_MM = 2 * REACH * CROP * PIXEL_MM / MASK_SIDE  # of face in each of a mask's pixels

# In crop pixels: x is the distance from the middle of the face, and y runs down. The eyes are at y = 52.
ZONES: dict[str, Callable[[Field, Field], Numbers]] = {
    "forehead": lambda x, y: y < 39,
    "brows": lambda x, y: (y > 37) & (y < 48) & (x < 33),
    "glasses": lambda x, y: (y > 42) & (y < 65),
    "nose": lambda x, y: (y > 48) & (y < 80) & (x < 5 + (y - 48) / 4),
    "cheeks": lambda x, y: (y > 57) & (y < 90) & (x > 5 + (y - 48) / 4),
    "upper-lip": lambda x, y: (y > 77) & (y < 92) & (x < 18),
    "chin": lambda x, y: (y > 97) & (x < 20),
    "beard": lambda x, y: y > np.minimum(77, 120 - 1.6 * x),
}


@dataclass(frozen=True)
class Zones:
    """The parts of the face that stay bare."""

    names: tuple[str, ...] = ()  # keys of `ZONES`
    picture: str = ""  # a PNG file in base64, over the crop's frame, that is white on further parts

    def __bool__(self) -> bool:
        return bool(self.names or self.picture)

    @cached_property
    def bare(self) -> Bool[np.ndarray, "280 280"]:
        """A mask that is true inside the zones."""
        x, y = ((w + 0.5) * CROP for w in grid(MASK_SIDE, REACH))
        parts = [ZONES[name](abs(x - CROP / 2), y) for name in self.names]
        if self.picture:
            picture = decode_picture(self.picture, "L")
            columns, rows = (
                np.clip(w * len(picture) / CROP, 0, len(picture) - 1).astype(int) for w in (x, y)
            )
            parts.append(picture[rows, columns] > 127)
        return np.any([np.zeros_like(x, bool), *parts], axis=0)

    @property
    def is_symmetric(self) -> bool:
        """Whether the same parts stay bare on the left and on the right."""
        return np.array_equal(self.bare, self.bare[:, ::-1])

    def with_picture(self, picture: UInt8[np.ndarray, "side side"]) -> "Zones":
        """Adds the zones that are white in a picture over the crop's frame."""
        pictures = [picture, *([decode_picture(self.picture, "L")] if self.picture else [])]
        joined = np.max([cv2.resize(p, (2 * CROP,) * 2, interpolation=cv2.INTER_AREA) for p in pictures], 0)
        bare = joined > 127
        return Zones(self.names, encode_picture(np.uint8(255) * bare)) if bare.any() else self

    def to_json(self) -> Json:
        """Returns the zones as the `space` of a pattern's file holds them."""
        return {"avoid": self.names, "bare": self.picture} if self else {}

    @staticmethod
    def from_json(data: Json) -> "Zones":
        """Raises ValueError or TypeError where the zones cannot be drawn."""
        zones = Zones(tuple(data.get("avoid", ())), str(data.get("bare", "")))
        if set(zones.names) - set(ZONES) or zones.bare.all():
            raise ValueError(f"it may avoid {', '.join(ZONES)}, but not the whole face")
        return zones


@cache
def mean_skin() -> Bool[np.ndarray, "280 280"]:
    """Returns the mean face's skin that may be painted. Coverage is a share of this."""
    eyes = _fill(DRAWN_EYES)
    distance = cv2.distanceTransform((~eyes).view(np.uint8), cv2.DIST_L2, 0) * MASK_MM
    return _fill([DRAWN_FACE]) & ~_fill([DRAWN_LIPS]) & (distance > EYE_CLEARANCE_MM + MASK_MM / 2)


def nearest_inside(area: Bool[np.ndarray, "rows columns"]) -> tuple[np.ndarray, ...]:
    """Returns the row and the column of the area's nearest pixel to each pixel, as an index."""
    # pyrefly: ignore[bad-argument-type]
    return tuple(ndimage.distance_transform_edt(~area, return_distances=False, return_indices=True))


def look_up(mask: Bool[np.ndarray, "280 280"], u: Field, v: Field) -> Field:
    """Looks up a mask's value at each point, in JAX."""
    x, y = (jnp.clip((w + REACH) * (MASK_SIDE / 2 / REACH), 0, MASK_SIDE - 1).astype(int) for w in (u, v))
    return jnp.asarray(mask.ravel(), jnp.float32)[y * MASK_SIDE + x]


@lru_cache(64)
def avoiding(render: Callable[..., Rgba], zones: Zones) -> Callable[..., Rgba]:
    """Returns a space's `render`, with no paint in the zones."""

    def masked(params: Params, u: Field, v: Field, edge: Any) -> Rgba:
        rgba = render(params, u, v, edge)
        return jnp.concatenate(
            [rgba[..., :3], rgba[..., 3:] * look_up(~zones.bare, u, v)[..., None]], axis=-1
        )

    return masked if zones else render


def _fill(outlines: Sequence[Float[np.ndarray, "points 2"]]) -> Bool[np.ndarray, "280 280"]:
    places = [((outline + 0.5) / CROP - 0.5 + REACH) * (MASK_SIDE / 2 / REACH) - 0.5 for outline in outlines]
    corners = [np.round(16 * points).astype(np.int32) for points in places]
    return cv2.fillPoly(np.zeros((MASK_SIDE, MASK_SIDE), np.uint8), corners, (1,), shift=4) > 0
