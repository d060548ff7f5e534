"""Telling misfit from noise: noise leaves residuals that are unrelated from point to point."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import eigh
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from magmapper.fit.bayes.linearisation import LeftOut
from magmapper.fit.bayes.noise import Noise
from magmapper.physics.arrays import Array, Indices, spread_sample

EXACT = 1e-5
"""A share of the field's variation. Layers aim no lower than a third of it."""
_ALIKE, _MOST_PAIRS = 3.0, 5000
"""Standard deviations by which neighbours' residuals must be alike, and the most pairs to look at."""
_MOST_FOR_PATTERN, _CLEAR_PATTERN = 400, 8.0
"""The readings in which to look for a smooth part, and the log likelihood that it must gain."""
_PATTERN_LENGTHS, _PATTERN_SHARES = (0.3, 0.6, 1.2), (0.2, 0.35, 0.5, 0.7, 0.9, 0.99)
"""In half sizes of the points' box, and of the residuals' variance."""


@dataclass(frozen=True, eq=False)
class Residuals:
    """What a fit leaves of the readings at (n, 3) `points`, in a field of this `variation`."""

    points: Array
    left_out: LeftOut
    noise: Noise
    variation: float

    def are_exact(self) -> bool:
        """Whether the readings are predicted better than any probe or field solver could give them."""
        misses = self.left_out.misses[~self.noise.is_wild]
        return bool(np.sqrt(np.mean(misses**2)) < EXACT * self.variation)

    @property
    def suspects(self) -> int:
        """The readings that miss by too much, and yet are fitted."""
        return int(np.sum(self.noise.is_suspect & ~self.noise.is_wild))

    def have_fine_pattern(self, allowed_suspects: int = 1) -> bool:
        """Whether those of neighbouring positions are alike, or more readings miss by too much."""
        if self.are_exact():
            return False
        rows = self._distinct_rows
        pulls = self.left_out.residuals[rows] / np.sqrt(
            np.einsum("nii->ni", self.noise.select(rows).ordinary())
        )
        return self.suspects > allowed_suspects or _neighbours_are_alike(self.points[rows], pulls)

    def have_pattern(self) -> bool:
        """Of any size."""
        return self.have_fine_pattern() or (not self.are_exact() and self.smooth_part_uT > 0)

    @cached_property
    def smooth_part_uT(self) -> float:
        """Its rms, if they clearly have one."""
        return _smooth_part(self.points[self._distinct_rows], self.left_out.residuals[self._distinct_rows])

    @cached_property
    def _distinct_rows(self) -> Indices:
        """Revisits of one point would look alike."""
        tame = np.flatnonzero(~self.noise.is_wild)
        return tame[np.unique(self.points[tame], axis=0, return_index=True)[1]]


def _neighbours_are_alike(points: Array, pulls: Array) -> bool:
    """Whether (n, c) standardised residuals at distinct points go with their nearest neighbours'."""
    some = spread_sample(len(points), _MOST_PAIRS)
    products = np.sum(pulls[some] * pulls[KDTree(points).query(points[some], k=2)[1][:, 1]], axis=1)
    # Most pairs are counted twice.
    return bool(products.sum() > _ALIKE * np.sqrt(2 * products @ products))


def _smooth_part(points: Array, residuals: Array) -> float:
    """The rms of the smooth part of (n, c) residuals, or 0 unless it is clear and as large as the noise.

    The residuals are taken as white noise plus a Gaussian process, whose share and length the likelihood
    picks.
    """
    some = spread_sample(len(points), _MOST_FOR_PATTERN)
    half_sizes = np.ptp(points, axis=0) / 2
    scaled, values = points[some] / np.maximum(half_sizes, 1e-2 * half_sizes.max()), residuals[some]
    squared_distances = cdist(scaled, scaled, "sqeuclidean")
    if not (total := np.sum(values**2)):
        return 0.0
    best_gain, best_share = 0.0, 0.0
    shares = np.array(_PATTERN_SHARES)[:, None]
    for length in _PATTERN_LENGTHS:
        # Single precision will do, since the white part is at least a hundredth.
        kernel = np.exp(-squared_distances / (2 * length**2), dtype=np.float32)
        strengths, shapes = eigh(kernel, driver="evd", check_finite=False)
        variances = 1 - shares + shares * np.maximum(strengths, 0)
        misfits = (np.sum((shapes.T @ values) ** 2, axis=1) / variances).sum(axis=1)
        gains = -values.shape[1] / 2 * (len(some) * np.log(misfits / total) + np.log(variances).sum(axis=1))
        if gains.max() > best_gain:
            best_gain, best_share = gains.max(), shares[gains.argmax(), 0]
    return (
        float(np.sqrt(best_share * total / len(some)))
        if best_gain > _CLEAR_PATTERN and best_share >= 0.5
        else 0.0
    )
