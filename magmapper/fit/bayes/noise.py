"""The scatter of readings: stated errors, extra noise, position scatter, and wild readings."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import chdtri

from magmapper.physics.arrays import Array, Mask, absurd_rows
from magmapper.physics.readings import Readings

_FALSE_ALARMS = 0.003
"""The chance that a scan with only Gaussian noise has a reading marked as wild."""
_WILD_COST = 8.0
"""Log prior odds against a reading being wild, by as much as it is."""
_GAIN_PER_COMPONENT = 2.0
"""The log likelihood that one more kind of scatter must earn."""


@dataclass(frozen=True, eq=False)
class Noise:
    stated: Array
    """(n, 3) variances."""
    extra: Array
    """Variances of the three components in µT², and of the position in mm²."""
    smear: Array
    """(n, 3, 3): the covariance that unit position variance makes."""
    wild: Array
    """(n, 3) variances that let wild values be as far off as they are."""

    @classmethod
    def first_guess(cls, readings: Readings, extra_uT: float) -> "Noise":
        count = len(readings)
        stated = np.zeros((count, 3)) if readings.sigma_uT is None else readings.sigma_uT**2
        field = readings.field_uT
        wild = np.outer(
            absurd_rows(field) * np.sum((field - np.median(field, axis=0)) ** 2, axis=1), np.ones(3)
        )
        return cls(stated, np.array([*[extra_uT**2] * 3, 0]), np.zeros((count, 3, 3)), wild)

    @property
    def is_wild(self) -> Mask:
        return self.wild[:, 0] > 0

    @property
    def log_prior(self) -> float:
        return -_WILD_COST * float(self.is_wild.sum())

    @property
    def extra_variance(self) -> float:
        """In the mean component of the mean reading."""
        return float(self.extra[:3].mean() + self.extra[3] * np.einsum("nii", self.smear).mean() / 3)

    @property
    def stated_variance(self) -> float:
        return float(np.median(self.stated))

    @property
    def variance(self) -> float:
        return self.stated_variance + self.extra_variance

    def ordinary(self) -> Array:
        """(n, 3, 3) covariances, as if no reading were wild."""
        return (self.stated + self.extra[:3])[:, :, None] * np.eye(3) + self.extra[3] * self.smear

    def of_new(self, gradients: Array) -> Array:
        """The covariances of typical further readings, taken in these gradients."""
        white = np.diag(self.stated_variance + self.extra[:3])
        return white + self.extra[3] * gradients @ gradients.transpose(0, 2, 1)

    def covariances(self) -> Array:
        return self.ordinary() + self.wild[:, :, None] * np.eye(3)

    def without_clustered_wild(self, readings: Readings) -> "Noise":
        """With only those readings still wild that have no wild one among their nearest neighbours."""
        points, rows, wild = readings.positions_mm, np.flatnonzero(self.is_wild), self.wild.copy()
        nearest = np.argsort(cdist(points[rows], points), axis=1)[:, :5]
        wild[rows[self.is_wild[nearest].sum(axis=1) > 1]] = 0
        return replace(self, wild=np.maximum(wild, Noise.first_guess(readings, 0).wild))

    def scaled(self, factor: float) -> "Noise":
        """With the typical variance multiplied by `factor`. Only the extra scatter gives way."""
        extra = max(factor * self.variance - self.stated_variance, 1e-3 * self.stated_variance)
        return replace(self, extra=self.extra * extra / self.extra_variance)

    def revised(self, misses: Array, doubt: Array, gradients: Array, may_flag: bool) -> "Noise":
        """Learn from how each reading `misses` the fit of the others, whose own covariance there is
        `doubt`."""
        level = self.extra_variance
        noise = replace(self, smear=gradients @ gradients.transpose(0, 2, 1))
        tame = ~self.is_wild
        extra = _best_mixture(
            misses[tame], (doubt + self.stated[:, :, None] * np.eye(3))[tame], noise.smear[tame], level
        )
        noise = replace(noise, extra=extra)
        noise = replace(noise, extra=extra * level / noise.extra_variance)
        surprise = _mahalanobis(misses, doubt + noise.ordinary())
        # Wild readings inflate the estimated noise and hide behind it; the median sees through that.
        inflation = np.clip(chdtri(3, 0.5) / max(np.median(surprise), 1e-12), 0.5, 1e6) ** 0.5
        is_wild = surprise * inflation > 1.3 * chdtri(3, _FALSE_ALARMS / len(misses))
        # One wild reading makes its neighbours miss too, so only the worst are added in one round.
        fresh = is_wild & tame
        is_wild &= ~tame | may_flag & (surprise > 0.2 * surprise[fresh].max(initial=0))
        return replace(noise, wild=is_wild[:, None] * np.sum(misses**2, axis=1, keepdims=True) * np.ones(3))


def _mahalanobis(misses: Array, covariances: Array) -> Array:
    return np.sum(misses * np.linalg.solve(covariances, misses[:, :, None])[:, :, 0], axis=1)


def _best_mixture(misses: Array, fixed: Array, smear: Array, level: float) -> Array:
    """The extra variances under which the misses are likeliest, from the simplest mixture that will do."""
    axes = np.broadcast_to((np.eye(3)[:, :, None] * np.eye(3))[:, None], (3, *smear.shape))
    kinds = np.concatenate([axes, smear[None]])
    typical_smear = np.einsum("nii", smear).mean() / 3
    mixtures = [np.array([[1.0, 1, 1, 0]])]
    if typical_smear > 0:
        mixtures += [
            np.array([[1, 1, 1, 0], [0, 0, 0, 1 / typical_smear]]),
            np.diag([1, 1, 1, 1 / typical_smear]),
        ]
    best, best_score = level * mixtures[0][0], -np.inf
    for mixture in mixtures:
        components = np.tensordot(mixture, kinds, 1)
        amounts = np.full(len(mixture), level / min(len(mixture), 2))
        for _ in range(8):
            inverse = np.linalg.inv(fixed + np.tensordot(amounts, components, 1))
            pulls = np.einsum("nij,nj->ni", inverse, misses)
            seen = np.tensordot(components, pulls[:, :, None] * pulls[:, None], 3)
            amounts = np.maximum(amounts * seen / np.tensordot(components, inverse, 3), 1e-3 * level)
        covariances = fixed + np.tensordot(amounts, components, 1)
        misfit = _mahalanobis(misses, covariances).sum() + np.linalg.slogdet(covariances)[1].sum()
        if (score := -misfit / 2 - _GAIN_PER_COMPONENT * len(mixture)) > best_score:
            best, best_score = amounts @ mixture, score
    return best
