"""Finding field axes that are swapped or reversed, readings that belong to a neighbouring row, and a position
axis in another unit than the rest.

Each arrangement is scored by how well a modest harmonic fit follows it on compact patches. Only the right one
obeys Maxwell's equations, so it stands out whatever else is wrong with the data. It takes all three
components, and a gradient above the noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations, product
from math import isqrt
from typing import NamedTuple

import numpy as np

from magmapper.fit.flaws.probe import TURNS
from magmapper.physics.arrays import Array, Indices, absurd_rows, as_triple, spread_sample
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.readings import Readings

LAGS = (0, 1, -1, 2, -2, 3, -3)
AXIS_MATRICES = np.array(
    [
        np.diag([1, *signs]) @ np.eye(3)[list(order)]
        for order in permutations(range(3))
        for signs in product((1, -1), repeat=2)
    ]
)
"""The identity first. Reversing all three axes changes nothing that Maxwell can see, so only half are
listed."""
STRETCHES = np.array(
    [
        np.where(axis, ratio**power, 1.0)
        for ratio in (10, 25.4, 1000)
        for power in (1, -1)
        for axis in np.eye(3)
    ]
)
"""One axis against the other two, by the ratios of cm, inches and m to mm."""
_PATCH_POINTS, _FEWEST_IN_PATCH, _LONG_PATCH = 160, 20, 2.5
_MOST_PATCHES, _MOST_TO_STRETCH = 10, 2
_SAMPLES = (_PATCH_POINTS, 8 * _PATCH_POINTS)
"""Of dense readings, so many are tried before all are. Their patches are the wider for it."""
_ORDERS, _TERMS_PER_POINT = (2, 7), 1.3
"""Under half of a patch's values go to its harmonics."""
_FEWEST_FOR_TIME, _POINTS_PER_TREND = 24, 40
_OUTLIER_SHARE, _OUTLIER_MISFIT, _MOST_OUTLIERS = 0.1, 12, 8
"""The worst rows that do not count, an outlier's misfit against the median, and how many lose their pull."""
_FEWEST_SPARE = 8
_HARMLESS = 0.01
"""A share of the variation, which the probe's other flaws may well leave."""
_LARGEST_TILT = 0.1
"""In radians: more would be seen by eye."""
_BETTER, _BETTER_STRETCHED, _PLAINLY_RIGHT, _REFUTED = 1.4, 2.0, 2.0, 3.0
"""How many times smaller a misfit must be. A stretch also changes what the harmonics can follow."""


@dataclass(frozen=True, eq=False)
class Arrangement:
    """Attributes:
    axes: (3, 3) from logged to true components.
    lag: In rows.
    misfit: As a share of the misfit of the readings as logged.
    stretch: (3,) factors on the positions.
    plainest: The readings' `rows` in the patch where it gains most. None stands for all.
    """

    axes: Array
    lag: int
    misfit: float
    stretch: Array | None = None
    plainest: Indices | None = None


def better_arrangements(readings: Readings, try_lags: bool) -> list[Arrangement]:
    """Those that explain the readings far better than the logged one, and about as well as the best."""
    readings = readings.select(np.flatnonzero(np.isfinite(readings.values_uT).all(axis=1)))
    lags = LAGS if try_lags and len(readings) >= _FEWEST_FOR_TIME else LAGS[:1]
    if len(rows := np.arange(max(lags), len(readings) - max(lags))) < 2:
        return []
    values = readings.values_uT
    values = np.where(absurd_rows(values)[:, None], np.median(values, axis=0), values)
    rounding = 1e-9 * np.abs(values).max() + 1e-300
    if (trial := _clearest_trial(readings, values, rows, lags, rounding)) is None:
        return []
    patches, each, misfits, spare_count = trial
    if misfits[0, 0] < _HARMLESS * np.sqrt(sum(len(own) * values[own].var(axis=0).sum() for own in patches)):
        return []
    # With few spare values, the luckiest of so many arrangements can beat the true one by a wide margin.
    luck = np.exp(3 / np.sqrt(spare_count))
    # Wiring is the same everywhere, so one patch can refute an arrangement.
    worst_shares = np.max([(own**0.5 + rounding) / (own[0, 0] ** 0.5 + rounding) for own in each], axis=0)
    found, misfits = [], np.where(worst_shares > _REFUTED, np.inf, misfits)
    if misfits[0, 0] > _BETTER * luck * misfits.min():
        alike = np.argwhere(misfits < np.sqrt(luck) * misfits.min())
        if (as_wired := alike[alike[:, 1] == 0]).size:
            alike = as_wired  # a lag alone does as well, so the axes are not to blame
        gains = np.array([own.flat[0] - own.flat[misfits.argmin()] for own in each])
        plainest = readings.rows[patches[gains.argmax()]]
        found = [
            Arrangement(AXIS_MATRICES[j], lags[i], misfits[i, j] / misfits[0, 0], None, plainest)
            for i, j in alike
        ]
    if readings.orientation is None and readings.context.volume is None:
        worst = np.argsort([-own[0, 0] for own in each])[:_MOST_TO_STRETCH]
        as_logged = np.sqrt(sum(each[index][0, 0] for index in worst)) + rounding
        shares = [
            np.sqrt(
                sum(
                    _misfits(readings, values, patches[i], LAGS[:1], AXIS_MATRICES[:1], by)[0][0, 0]
                    for i in worst
                )
            )
            / as_logged
            + rounding / as_logged
            for by in STRETCHES
        ]
        if _BETTER_STRETCHED * luck * min(shares) < min([1.0, *(one.misfit for one in found)]):
            found.append(Arrangement(AXIS_MATRICES[0], 0, min(shares), stretch=STRETCHES[np.argmin(shares)]))
    return sorted(found, key=lambda arrangement: arrangement.misfit)


class _Trial(NamedTuple):
    """Every arrangement on patches of one size."""

    patches: list[Indices]
    each: tuple[Array, ...]
    """The (lags, matrices) sums of squares on each patch."""
    misfits: Array
    """(lags, matrices) the roots of their totals."""
    spare: int

    @property
    def lead(self) -> float:
        """The logarithm of how many times better the logged arrangement is than any other."""
        return float(np.log(self.misfits.flat[1:].min() / self.misfits[0, 0]))


def _clearest_trial(
    readings: Readings, values: Array, rows: Indices, lags: tuple[int, ...], rounding: float
) -> _Trial | None:
    """Wide patches show a weak gradient above the noise, but only narrow ones can follow a sharp field.

    So a wide trial counts against the logged arrangement only if the narrowest leans the same way.
    """
    trials = []
    for most in [*(count for count in _SAMPLES if 2 * count < len(rows)), len(rows)]:
        patches = list(_patches(readings.positions_mm, rows[spread_sample(len(rows), most)]))
        patches = [patches[index] for index in spread_sample(len(patches), _MOST_PATCHES)]
        each, spare = zip(
            *[_misfits(readings, values, one, lags, AXIS_MATRICES) for one in patches], strict=True
        )
        if sum(spare) >= _FEWEST_SPARE:
            trials.append(_Trial(patches, each, np.sqrt(np.sum(each, axis=0)) + rounding, sum(spare)))
            if trials[-1].lead > np.log(_PLAINLY_RIGHT):
                return trials[-1]
    borne_out = [
        one for one in trials if trials[-1].misfits.flat[one.misfits.argmin()] <= trials[-1].misfits[0, 0]
    ]
    return max(borne_out, key=lambda trial: abs(trial.lead), default=None)


def _patches(points: Array, rows: Indices) -> Iterator[Indices]:
    """Compact groups of rows, each small enough for a few harmonics to describe."""
    extent = np.ptp(points[rows], axis=0)
    is_long = extent.max() > _LONG_PATCH * np.median(extent) and len(rows) >= 2 * _FEWEST_IN_PATCH
    if len(rows) <= _PATCH_POINTS and not is_long:
        yield rows
        return
    for half in np.array_split(rows[np.argsort(points[rows, extent.argmax()], kind="stable")], 2):
        yield from _patches(points, half)


def _misfits(
    readings: Readings,
    values: Array,
    rows: Indices,
    lags: tuple[int, ...],
    matrices: Array,
    stretch: Array | float = 1.0,
) -> tuple[Array, int]:
    """(lags, matrices) sums of squares on one patch without each one's worst rows, and the spare values."""
    points = readings.positions_mm[rows] * stretch
    distinct = len(np.unique(points, axis=0))
    center = points.mean(axis=0)
    radius = np.linalg.norm(points - center, axis=1).max() or 1.0
    order = int(np.clip(isqrt(int(_TERMS_PER_POINT * distinct) + 1) - 1, *_ORDERS))
    design = Harmonics(as_triple(center), radius, order).fields(points)
    # Without a clock, the order of the rows is the best guess at time.
    times = rows if readings.t_s is None else readings.t_s[rows]
    if np.ptp(times) > 0 and distinct >= _FEWEST_FOR_TIME:
        powers = np.arange(1, 2 + len(rows) // _POINTS_PER_TREND)
        trends = ((times - times.mean()) / np.ptp(times))[:, None] ** powers
        design = np.concatenate([design, np.kron(trends[:, None], np.eye(3))], axis=2)
    candidates = np.einsum("aij,lnj->nila", matrices, values[rows + np.array(lags)[:, None]]).reshape(
        len(rows), 3, -1
    )
    if readings.orientation is not None:
        candidates = readings.orientation[rows] @ candidates
    candidates = candidates - np.median(candidates, axis=0)
    directions, strengths, _ = np.linalg.svd(design.reshape(3 * len(rows), -1), full_matrices=False)
    directions = directions[:, strengths > 1e-6 * strengths[0]]
    kept = len(rows) - int(_OUTLIER_SHARE * len(rows))
    per_row = directions.reshape(len(rows), 3, -1)
    undo_pull = np.linalg.inv(1.01 * np.eye(3) - per_row @ per_row.transpose(0, 2, 1))
    for _ in range(_MOST_OUTLIERS):
        flat = candidates.reshape(3 * len(rows), -1)
        residuals = (flat - directions @ (directions.T @ flat)).reshape(candidates.shape)
        squares = np.sum(residuals**2, axis=1)
        # Moving the worst row onto the fit of the others takes away its pull.
        is_worst = (squares == squares.max(axis=0)) & (squares > _OUTLIER_MISFIT * np.median(squares, axis=0))
        if not is_worst.any():
            break
        candidates = candidates - undo_pull @ (residuals * is_worst[:, None])
    squares = np.sum(_less_tilt(residuals, candidates, directions) ** 2, axis=1)
    misfits = np.sort(squares, axis=0)[:kept].sum(axis=0)
    return misfits.reshape(len(lags), -1), max(3 * min(kept, distinct) - directions.shape[1] - len(TURNS), 0)


def _less_tilt(residuals: Array, candidates: Array, directions: Array) -> Array:
    """The (n, 3, candidates) residuals after the best small turn of the probe.

    On a midplane the weak components are mostly the strong one, seen through such a tilt.
    """
    turned = np.einsum("kij,njc->nick", TURNS, candidates).reshape(len(directions), -1)
    left = (turned - directions @ (directions.T @ turned)).reshape(len(directions), -1, 3).swapaxes(0, 1)
    flat = residuals.reshape(len(directions), -1).T[:, :, None]
    angles = np.linalg.pinv(left.mT @ left, 1e-9, hermitian=True) @ (left.mT @ flat)
    angles /= np.maximum(np.linalg.norm(angles, axis=1, keepdims=True) / _LARGEST_TILT, 1)
    return (flat - left @ angles)[:, :, 0].T.reshape(residuals.shape)
