"""A field with no symmetry, so that a mirrored or transposed picture shows."""

import numpy as np


def true_field(points_mm):
    away = np.atleast_2d(points_mm) - (260.0, -170.0, 210.0)
    distance, moment = np.linalg.norm(away, axis=1, keepdims=True), np.array([1.0, 2.5, -2.0]) * 1e9
    return 3 * away * (away @ moment)[:, None] / distance**5 - moment / distance**3 + (20.0, 100.0, 0.0)
