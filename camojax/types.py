"""Array aliases, and the frame that faces and patterns share."""

from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Float, Int, Shaped, UInt8

CROP = 112  # pixels along each side of an aligned face
DEFAULT_OPACITY = 0.4

Crops: TypeAlias = UInt8[np.ndarray, "n 112 112 3"]
Pixels: TypeAlias = Shaped[np.ndarray, "n 112 112 3"]  # RGB from 0 to 255, whole or not
Masks: TypeAlias = UInt8[np.ndarray, "n 112 112"]  # 255 is skin
Embeddings: TypeAlias = Float[np.ndarray, "n features"]  # unit length
Indices: TypeAlias = Int[np.ndarray, " n"]
Weights: TypeAlias = Any  # a pytree of arrays
Json: TypeAlias = dict[str, Any]
