"""Array aliases, and the frame that faces and patterns share."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int, Shaped, UInt8

CROP = 112  # pixels along each side of an aligned face
PIXEL_MM = 1.788  # of face in a crop pixel, where the pupils are the usual 63 mm apart
DEFAULT_OPACITY = 0.4
GAMMA = 2.2  # a level is 255 times the light to the power of 1 / GAMMA, which is close to sRGB

type Crops = UInt8[np.ndarray, "n 112 112 3"]
type Pixels = Shaped[np.ndarray, "n 112 112 3"]  # RGB from 0 to 255, whole or not
type Masks = UInt8[np.ndarray, "n 112 112"]  # 255 is skin
type Embeddings = Float[np.ndarray, "_ features"]  # unit length
type Indices = Int[np.ndarray, " _"]
Numbers = Any  # a NumPy or a JAX array. jaxtyping cannot see through a `type` statement
type Field = Float[Numbers, "*points"]  # a number at each point of a face
type Rgba = Float[Numbers, "*points 4"]  # RGB from 0 to 255, then cover from 0 to 1
type Scalar = Float[Numbers, ""]
type Params = Any  # a pytree of arrays that describes one pattern
type Weights = Any  # a pytree of arrays
type Json = dict[str, Any]
