"""A magnet's strength between the currents at which it was measured.

A spline through six points misses the knee of a saturation curve by up to 1 %. So the curve is

    a(I) = offset + slope I + size s(I / I₀) + e(I)        s(x) = x / (1 + |x|ⁿ)^(m/n)

with a knee at I₀ of sharpness n, flatness m above it, and a small remainder e that is a Gaussian process.
All but I₀, n, m and the sizes of the priors are linear. Those lie on a grid, whose curves are averaged by
their evidence (Rasmussen and Williams, Gaussian Processes for Machine Learning), so their doubt is in the
error.
"""

import numpy as np

from magmapper.physics.arrays import Array

_KNEES, _SHARPNESS = np.geomspace(0.08, 2.5, 24), np.geomspace(1.3, 30, 10)
"""I₀ is in units of the largest current."""
_FLATNESS = (0.7, 0.85, 1.0)
_REMAINDERS, _REMAINDER_LENGTH = np.geomspace(5e-3, 0.1, 4), 0.25
"""No less, since real steel has a second knee, which the readings before it do not show."""
_OFFSETS = (0.002, 10.0)
"""Remanence alone, or a field of other origin. Like the remainders, in units of the curve's rise."""
_AIR_SLOPE, _IRON_SIZE = 0.3, 2.0
_NEAREST = 10


def strength_at(current_A: float, currents_A: Array, strengths: Array, noise: float) -> tuple[float, float]:
    """The value and standard error, from `strengths` with the error `noise` at `currents_A`."""
    near = np.argsort(np.abs(currents_A - current_A))[:_NEAREST]
    x, rise = np.r_[currents_A[near], current_A] / np.abs(currents_A).max(), np.ptp(strengths)
    y, logs, means, variances = strengths[near] / rise, [], [], []
    knees, sharpness, flatness = (one.reshape(-1, 1) for one in np.meshgrid(_KNEES, _SHARPNESS, _FLATNESS))

    def knee(at: Array, n: Array) -> Array:
        """1 at the largest current."""
        return x * ((1 + at**-n) / (1 + np.abs(x / at) ** n)) ** (flatness / n)

    iron = knee(knees, sharpness)
    # The changes to the next curves of the grid fill the gaps between them.
    steps = (
        knee(knees * _KNEES[1] / _KNEES[0], sharpness) - iron,
        knee(knees, sharpness * _SHARPNESS[1] / _SHARPNESS[0]) - iron,
    )
    terms = np.stack(
        [np.broadcast_to(_AIR_SLOPE * x, iron.shape), _IRON_SIZE * iron, *np.divide(steps, 2)], 2
    )
    # The remainder changes fastest where the field does, and vanishes with the current.
    along = (iron + x) / 2
    gaps = np.sqrt(5) * np.abs(along[:, :, None] - along[:, None]) / _REMAINDER_LENGTH
    matern = (1 + gaps + gaps**2 / 3) * np.exp(-gaps) * iron[:, :, None] * iron[:, None]
    for offset in _OFFSETS:
        for remainder in _REMAINDERS:
            prior = terms @ terms.mT + offset**2 + remainder**2 * matern
            root = np.linalg.cholesky(prior[:, :-1, :-1] + max(noise / rise, 1e-6) ** 2 * np.eye(len(y)))
            white = np.linalg.solve(root, np.stack(np.broadcast_arrays(y, prior[:, -1, :-1]), axis=2))
            logs += [-np.sum(white[..., 0] ** 2 / 2 + np.log(np.diagonal(root, 0, 1, 2)), axis=1)]
            means += [np.sum(white[..., 0] * white[..., 1], axis=1)]
            variances += [np.maximum(prior[:, -1, -1] - np.sum(white[..., 1] ** 2, axis=1), 0)]
    weights = np.exp(logs - np.max(logs))
    mean = np.average(means, weights=weights)
    return float(rise * mean), float(
        rise * np.sqrt(np.average(variances + (means - mean) ** 2, weights=weights))
    )
