"""A made-up head with the mesh's numbering, for tests that have no mesh model."""

import numpy as np

from camojax.faces.detection.mesh import LEFT_EYE, LIPS, RIGHT_EYE
from camojax.patterns.mean_face import DRAWN_EYES


def toy_mesh(turn=0.0):
    """Points on half an ellipsoid that fills the crop as a face does, turned by `turn` degrees."""
    number = np.arange(468)
    radius, angle = np.sqrt((number + 1) / 468), number * 2.39996
    points = np.column_stack([np.cos(angle), np.sin(angle)]) * radius[:, None] * (38, 44) + (56, 66)
    around = np.linspace(0, 2 * np.pi, len(LIPS), endpoint=False)
    points[LIPS] = np.column_stack([56 + 15 * np.cos(around), 92 + 6 * np.sin(around)])
    points[RIGHT_EYE], points[LEFT_EYE] = (eye[::4] for eye in DRAWN_EYES)
    points[[234, 454]] = (18, 66), (94, 66)
    x, y = (points - (56, 66)).T
    depth = -35 * np.sqrt(np.maximum(1 - (x / 38) ** 2 - (y / 44) ** 2, 0))
    sin, cos = np.sin(np.radians(turn)), np.cos(np.radians(turn))
    return np.column_stack([56 + cos * x - sin * depth, 66 + y, sin * x + cos * depth]).astype(np.float32)
