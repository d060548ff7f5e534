"""The scatter of readings: what is stated, what the misses show beyond that, and its long tails.

A value's ordinary variance is its stated error plus the `scatter` of the measurement model. Its true variance
is that times one of a ladder of factors, whose shares are fitted. Gaussian noise, long tails and outliers are
all such mixtures. Each value then gets the one variance under which it pulls on the fit as it does on
average.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax

from magmapper.fit.bayes.linearisation import Comparison, Problem
from magmapper.physics.arrays import Array, Indices, Mask, absurd_rows, chunks, spread_sample
from magmapper.physics.measurement.model import channel_sigmas

_FACTORS = 6.0 ** np.arange(16)
_PRIOR_COUNTS = np.r_[10.0, np.full(len(_FACTORS) - 1, 0.002)]
"""Of values on each rung, before any is seen. A lone miss then needs about five deviations to lose its
pull."""
_OUTLIER = 20.0
"""A value is reported if it is given this many times the variance that its miss should have."""
_FIELD_TAIL = 4.0
"""On the fit's own variance in judging a miss: near sources spring more surprises than a Gaussian."""
_NEIGHBOURS, _MEDIAN_SQUARE = 12, 0.455
_COST_PER_KIND = 3.0
"""Log prior odds against one more kind of scatter."""
_MOST_TO_LEARN_FROM, _UPDATES = 2000, 12
_WHITE = np.array([1.0, 1, 1, 1, 0, 0])


@dataclass(frozen=True, eq=False)
class Noise:
    """Of n readings in c channels.

    Attributes:
        problem: Whose readings.
        extra: (6,) variances beyond those stated, as `scatter` takes them.
        slope_squares: (n, c) of the readings by position.
        strengths: (n,) |B|.
        factors: (n, c) on each value's ordinary variance.
        doubt: (n, c) the variance with which the other values predict each.
    """

    problem: Problem
    extra: Array
    slope_squares: Array
    strengths: Array
    factors: Array
    doubt: Array

    @classmethod
    def white(cls, problem: Problem, extra_uT: float) -> "Noise":
        """A first guess, in which only absurd readings are outliers."""
        values, zeros = problem.values, np.zeros(problem.values.shape)
        excess = (
            absurd_rows(values)[:, None] * np.nan_to_num(values - np.nanmedian(values, axis=0)) / extra_uT
        )
        return cls(problem, extra_uT**2 * _WHITE, zeros, zeros[:, 0], 1 + (1e3 * excess) ** 2, zeros)

    @cached_property
    def _position_mm2(self) -> float:
        tolerances = self.problem.readings.context.tolerances
        return tolerances.position_mm**2 if tolerances else 0.0

    @cached_property
    def _stated(self) -> Array:
        return channel_sigmas(self.problem.readings)[:, self.problem.channels] ** 2

    def _of(self, variances: Array, rows: Indices | slice = slice(None)) -> Array:
        own = variances[self.problem.channels] + variances[5] * self.strengths[rows, None] ** 2
        return own + variances[4] * self.slope_squares[rows]

    @cached_property
    def _fixed(self) -> Array:
        return self._stated + self._position_mm2 * self.slope_squares

    @cached_property
    def ordinary(self) -> Array:
        """(n, c) variances, as if the noise had no tails."""
        return self._fixed + self._of(self.extra)

    @property
    def sigmas(self) -> Array:
        """(n, c) by which the fit weighs the values."""
        return np.sqrt(self.ordinary * self.factors)

    def _typical(self, variances: Array) -> float:
        """The median, since what grows with the field may be large in a small part of the volume alone."""
        return float(np.median(variances[self.problem.is_measured]))

    @cached_property
    def variance(self) -> float:
        return self._typical(self.ordinary)

    @cached_property
    def stated_variance(self) -> float:
        return self._typical(self._fixed)

    @property
    def of_new(self) -> Array:
        """(6,) the variances of a typical further reading, as `scatter` takes them."""
        return self.extra + self._typical(self._stated) * _WHITE + self._position_mm2 * np.eye(6)[4]

    @property
    def is_outlier(self) -> Mask:
        """(n,)."""
        return np.asarray((self.factors > _OUTLIER * (1 + self.doubt / self.ordinary)).any(axis=1))

    def scaled(self, factor: float) -> "Noise":
        """With the typical variance multiplied by `factor`. Only the extra scatter gives way."""
        wanted = max(factor * self.variance - self.stated_variance, 1e-3 * self.stated_variance)
        return replace(
            self, extra=self.extra * wanted / max(self._typical(self._of(self.extra)), 1e-3 * wanted)
        )

    def revised(self, problem: Problem, seen: Comparison, *, may_shape: bool) -> "Noise":
        """Learn from how the readings of `problem` miss the fit.

        A scatter that grows with the field or its gradient could stand in for detail that the field still
        lacks, so the noise stays white unless it `may_shape`.
        """
        noise = Noise(
            problem, self.extra, np.vecdot(seen.slopes, seen.slopes), seen.strengths, self.factors, seen.doubt
        )
        noise = replace(noise, factors=noise._tail_factors(seen))
        return replace(noise, extra=noise._likeliest_scatter(seen)) if may_shape else noise

    def _tail_factors(self, seen: Comparison) -> Array:
        problem, squares = self.problem, seen.misses**2
        is_measured, ordinary, doubt = problem.is_measured, self.ordinary, _FIELD_TAIL * seen.doubt
        some = problem.sample(10 * _MOST_TO_LEARN_FROM)
        # Outliers inflate the fitted noise and hide behind it. The median sees through that.
        level = np.median((squares / (seen.doubt + ordinary))[is_measured]) / _MEDIAN_SQUARE
        ordinary, doubt = np.clip(1, max(level, 1e-12), 1.5 * level + 1e-12) * ordinary, max(level, 1) * doubt
        # A miss that its neighbours share is detail of the field.
        points, suspects = (
            problem.readings.positions_mm,
            np.flatnonzero((squares > 4 * (doubt + ordinary)).any(axis=1)),
        )
        if len(suspects):
            nearest = some[KDTree(points[some]).query(points[suspects], min(_NEIGHBOURS, len(some)))[1]]
            shared = np.median(squares[nearest], axis=1) / _MEDIAN_SQUARE
            doubt[suspects] = np.maximum(doubt[suspects], shared - 3 * ordinary[suspects])

        def rungs(rows: Indices | slice) -> tuple[Array, Array]:
            """(n, c, rungs) variances of the misses, and their log likelihoods."""
            variances = doubt[rows, :, None] + ordinary[rows, :, None] * _FACTORS
            return variances, -(squares[rows, :, None] / variances + np.log(variances)) / 2

        likelihoods = softmax(rungs(some)[1][is_measured[some]], axis=1)
        counts = _PRIOR_COUNTS + len(likelihoods) / _FACTORS**2
        for _ in range(3 * _UPDATES):
            counts = counts * ((1 / (likelihoods @ counts)) @ likelihoods) + _PRIOR_COUNTS
        factors = np.empty_like(squares)
        for part in chunks(len(factors), _MOST_TO_LEARN_FROM):
            variances, log_likelihoods = rungs(part)
            shares = softmax(log_likelihoods + np.log(counts), axis=2) / variances
            factors[part] = (shares @ _FACTORS) / shares.sum(axis=2)
        beyond = squares / ordinary  # the ladder, as a logger's error value is
        factors = np.where(beyond > _FACTORS[-1], _FACTORS[-1] * beyond, factors)
        return np.where(is_measured, np.maximum(factors * np.minimum(ordinary / self.ordinary, 1), 1), 1)

    def _likeliest_scatter(self, seen: Comparison) -> Array:
        """By MacKay's updates of the misses' likelihood. A white noise keeps the level that it has."""
        problem = self.problem
        some = spread_sample(len(self.factors), _MOST_TO_LEARN_FROM)
        is_used = problem.is_measured[some] & (self.factors[some] < _OUTLIER)
        factors, squares = self.factors[some][is_used], seen.misses[some][is_used] ** 2
        fixed = seen.doubt[some][is_used] + factors * self._fixed[some][is_used]
        level, (*each, position, strength) = self._typical(self._of(self.extra)), np.eye(6)
        mixtures = [
            [_WHITE],
            [_WHITE, position],
            [_WHITE, strength],
            [*np.array(each)[problem.channels], position],
        ]
        best, best_score = level * _WHITE, -np.inf
        for mixture in mixtures:
            parts = np.array([factors * self._of(kind, some)[is_used] for kind in mixture])
            if not (means := parts.mean(axis=1)).all():
                continue
            amounts = level / means / len(mixture)
            for _ in range(_UPDATES):
                inverse = 1 / (fixed + amounts @ parts)
                amounts = np.maximum(
                    amounts * (parts @ (squares * inverse**2)) / (parts @ inverse), 1e-3 * level / means
                )
            variances = fixed + amounts @ parts
            score = -np.sum(squares / variances + np.log(variances)) / 2 - _COST_PER_KIND * len(mixture)
            if score > best_score:
                best, best_score = amounts @ np.array(mixture) if len(mixture) > 1 else best, score
        return best


def correlation_length(residuals: Array) -> float:
    """How many successive rows of (n, c) residuals are worth one independent row: 1 + 2 Σ ρₖ.

    The sum ends where the autocorrelation ρ is lost in its scatter (Geyer, Statistical Science 7, 473).
    """
    count = len(residuals)
    covariances = np.fft.irfft(np.sum(np.abs(np.fft.rfft(residuals, 2 * count, axis=0)) ** 2, axis=1))[:count]
    clear = covariances[1:] / (covariances[0] or 1) - 2 / np.sqrt(residuals.size)
    return float(1 + 2 * clear[np.logical_and.accumulate(clear > 0)].sum())


def neighbour_correlation(residuals: Array, positions_mm: Array) -> float:
    """Of (n, c) residuals with those of the nearest reading (Moran's I, Biometrika 37, 17).

    Noise has none, but detail that a fit has missed is shared. Only the first reading at a place counts.
    """
    places, first = np.unique(positions_mm, axis=0, return_index=True)
    own = residuals[first]
    nearest = KDTree(places).query(places, [min(2, len(places))])[1][:, 0]
    return float(np.sum(own * own[nearest]) / (np.sum(own**2) or 1))
