"""A baseline that shares no code with the fit: magnetic poles on one surface round the points' convex hull.

The weights have Gaussian priors. MacKay updates set their variances, pooled among neighbours, and the noise
variance. Of several depths, the one with the greatest evidence is taken. It knows no flaw and no symmetry.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.distance import cdist

from magmapper.physics.arrays import Array

DEPTHS = np.geomspace(3, 0.3, 6)
"""In units of the shortest side of the points' bounding box."""
SPACING, MOST_POLES, UPDATES = 0.3, 1800, 8
"""The spacing of the poles is in units of their depth."""
_UNIFORM_WEIGHT = 30.0


@dataclass(frozen=True)
class PoleFit:
    poles_mm: Array
    depth_mm: float
    weights: Array
    log_evidence: float

    def field(self, points: Array) -> Array:
        return _members(points, self.poles_mm, self.depth_mm) @ self.weights


def fit_poles(points: Array, values_uT: Array) -> PoleFit:
    """Both are (n, 3). A value that was not measured is NaN."""
    fits = (_at_depth(points, values_uT, depth) for depth in DEPTHS * np.ptp(points, axis=0).min())
    return max(fits, key=lambda fit: fit.log_evidence)


def _at_depth(points: Array, values_uT: Array, depth_mm: float) -> PoleFit:
    poles, is_read = _layer(points, depth_mm), np.isfinite(values_uT)
    design, read = _members(points, poles, depth_mm)[is_read], values_uT[is_read]
    normal, pooling = design.T @ design, np.exp(-cdist(poles, poles, "sqeuclidean") / (2 * depth_mm**2))
    identity, own = np.eye(len(normal)), slice(len(poles))
    variances, noise_variance = np.full(len(normal), 0.1 * read.var()), 1e-6 * read.var()
    for _ in range(UPDATES):
        # In units of the prior, where the posterior precision is at least 1.
        scales = np.sqrt(variances / noise_variance)
        precision = np.outer(scales, scales) * normal
        lower = cholesky(precision + (1 + 1e-15 * np.trace(precision)) * identity, lower=True)
        root = solve_triangular(lower, identity, lower=True)
        weights = scales * (root.T @ (root @ (scales * (design.T @ read))))
        squares = np.sum((design @ weights - read) ** 2)
        chi_square = squares / noise_variance + np.sum(weights**2 / variances)
        log_determinant = 2 * np.log(np.diag(lower)).sum() + len(read) * np.log(noise_variance)
        determined = np.maximum(1 - np.sum(root**2, axis=0), 1e-9)
        variances[own] = pooling @ weights[own] ** 2 / (pooling @ determined[own]) + 1e-12 * read.var()
        noise_variance = squares / max(len(read) - determined.sum(), 1)
    return PoleFit(poles, depth_mm, weights, -(chi_square + log_determinant) / 2)


def _members(points: Array, poles: Array, depth_mm: float) -> Array:
    """(n, 3, poles + 3): the field of each pole, which is 1 at its depth, and three uniform fields."""
    radial = (points[:, None] - poles) * (depth_mm**2 / cdist(points, poles) ** 3)[..., None]
    return np.dstack([radial.transpose(0, 2, 1), np.tile(_UNIFORM_WEIGHT * np.eye(3), (len(points), 1, 1))])


def _layer(points: Array, depth_mm: float) -> Array:
    """Over the hull's faces, and round its edges and corners."""
    rng, hull = np.random.default_rng(0), ConvexHull(points)
    a, b, c = points[hull.simplices].transpose(1, 0, 2)
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    face = rng.choice(len(areas), 20_000, p=areas / areas.sum())
    u, v = np.sort(rng.random((2, len(face), 1)), axis=0)
    on_hull = np.r_[u * a[face] + (v - u) * b[face] + (1 - v) * c[face], points[hull.vertices]]
    outside = rng.normal(on_hull, 1.5 * depth_mm)
    outside = outside[(np.c_[outside, np.ones(len(outside))] @ hull.equations.T).max(axis=1) > depth_mm / 3]
    distances, feet = KDTree(on_hull).query(outside)
    candidates = on_hull[feet] + (outside - on_hull[feet]) * (depth_mm / distances)[:, None]
    # Each further pole goes where it is furthest from the others.
    poles, gaps = [], np.full(len(candidates), np.inf)
    while gaps.max() > SPACING * depth_mm and len(poles) < min(MOST_POLES, 3 * len(points) + 100):
        poles.append(candidates[gaps.argmax()])
        gaps = np.minimum(gaps, cdist(candidates, poles[-1:])[:, 0])
    return np.array(poles)
