"""What is assumed of paint, the hand that applies it, the light and the camera.

The search's painter and the judge both draw each quantity evenly from its range, once for each photo.
"""

from collections.abc import Mapping
from typing import NamedTuple

from camojax.patterns.colours import REFLECTANCE_RANGE


class Assumption(NamedTuple):
    """A physical quantity, and the range that it is drawn from."""

    low: float
    high: float
    meaning: str  # with its unit
    source: str | None = None  # None where the range is a guess


type Assumptions = Mapping[str, Assumption]

ASSUMPTIONS: Assumptions = {
    "exposure": Assumption(-0.5, 0.5, "Error of the measured exposure, in stops"),
    "white_balance": Assumption(0, 0.15, "Colour cast of the light, in stops for each channel"),
    "black": Assumption(
        REFLECTANCE_RANGE[0],
        0.04,
        "Reflectance of the darkest paint",
        "ColorChecker's matte black paint reflects 0.031",
    ),
    "white": Assumption(
        0.6,
        REFLECTANCE_RANGE[1],
        "Reflectance of the lightest paint",
        "ColorChecker's matte white paint reflects 0.90",
    ),
    "colour_error": Assumption(0, 20, "Error in mixing a colour, in levels for each channel"),
    "relief": Assumption(0.5, 1, "Share of the skin's fine light and shade that shows in the paint"),
    "gloss": Assumption(0.5, 1.5, "Highlights on paint, as a multiple of those on the skin"),
    "brush": Assumption(0, 2, "Softness of an edge, from a stencil's to a sponge's: Gaussian sigma, in mm"),
    "unevenness": Assumption(0.05, 0.2, "Patchiness of the coat: standard deviation, as a share of opacity"),
    "placement": Assumption(0, 5, "Shift of the whole pattern, in mm"),
    "turn": Assumption(0, 3.5, "Turn of the whole pattern, in degrees"),
    "scale": Assumption(0, 0.05, "Error of the pattern's size, as a share"),
    "wobble": Assumption(0.5, 1.5, "Wander of a line: standard deviation, in mm"),
    "lens": Assumption(0.5, 1, "Blur that the photo has and paint must share: Gaussian sigma, in its pixels"),
    "jpeg": Assumption(60, 90, "JPEG quality (the judge only)"),
}
PATCHES = 7  # across a face: wobble and unevenness change every 25 mm or so
