"""Whether the face that was found is the one that the photo is of.

Paint often hides the subject from the detector, which then finds a bystander, whom no model recognises.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from camojax.faces.alignment import TEMPLATE, move_points, zoom_of
from camojax.faces.parallel import map_in_batches
from camojax.faces.recipe import Recipe
from camojax.types import CROP

ASIDE = "the face found is off to one side, and may be a bystander's (crop the photo about the wearer)"


def photos_with_the_face_aside(recipe: Recipe, photos: Mapping[str, Path]) -> list[str]:
    """Those whose face is further from the middle than a quarter of their width, or than one crop."""

    def is_aside(path: Path) -> bool:
        photo, face = recipe.align(path)
        back, width = np.linalg.inv(face.transform), photo.shape[1]
        return abs(move_points(TEMPLATE, back)[:, 0].mean() - width / 2) > min(
            width / 4, CROP * zoom_of(back)
        )

    batches = map_in_batches("Checking for bystanders", is_aside, dict(photos))
    return [name for batch in batches for name, aside in batch.items() if aside]
