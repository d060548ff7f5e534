"""A field that is not linear in one coil's current, as a few fixed fields in changing shares.

    B(r) = B₀(r) + Σ I Bᶜ(r) + Σₖ uₖ(state) Fₖ(r)

A state is that coil's current, and whether it was rising or falling. The uₖ are the leading singular vectors
of what the readings of each state leave of the linear part. The joint fit then finds the fields. Between the
states, the strength follows `excitation_curve`, and the small change of shape a spline in the strength.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from magmapper.errors import InputError
from magmapper.fit.bayes.fitting import BayesOptions, fit_together
from magmapper.fit.excitation_curve import strength_at
from magmapper.maps.field_map import FieldMap
from magmapper.physics.arrays import Array, Indices, spread_sample
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.model import channel_values
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.readings import Readings

BRANCHES = {"rising": 1, "falling": -1}
_FEWEST_LEVELS, _MOST_SHAPES, _MOST_POINTS = 3, 3, 2000
_ABOVE_NOISE, _NEGLIGIBLE = 1.3, 1e-5
"""A shape counts above this many times the largest that noise gives, and this share of the field."""
_LONE = 0.25
"""One value that holds this share of a shape is an outlier."""
_SPLINE_DOUBT = 0.3
"""The error of a change of shape, as a share of the gap between the spline and a straight line."""


@dataclass(frozen=True, eq=False)
class Saturation:
    """The states of the coil that is not linear, in the order of their currents."""

    coil: str
    currents_A: Array
    ways: Indices
    """1 if rising, −1 if falling, and 0 on both branches."""
    shares: Array
    """(states, k): the uₖ."""
    strengths: Array
    """The size of the field, in units of its rise from the first state to the last."""
    std_strength: float

    @property
    def branches(self) -> tuple[str, ...]:
        """Empty if the order of the rows shows none."""
        names = (name for name, way in BRANCHES.items() if np.sum(self.ways != -way) >= _FEWEST_LEVELS)
        return tuple(names) if self.ways.any() else ()

    @property
    def departure(self) -> float:
        """Of the strength from a straight line, as a share of its rise."""
        line = np.polyval(np.polyfit(self.currents_A, self.strengths, 1), self.currents_A)
        return float(np.abs(self.strengths - line).max())

    def on_branch(self, branch: str | None) -> Indices:
        """Its states; by default those of the first branch."""
        if branch is not None and branch not in self.branches:
            shown = " and ".join(self.branches) or "none"
            raise InputError(f"There is no branch {branch!r}. The order of the rows shows {shown}.")
        return np.flatnonzero(self.ways != -BRANCHES[branch or (*self.branches, "rising")[0]])

    def at(self, current_A: float, branch: str | None = None) -> Array:
        """(3, 1 + k): the share of the field per ampere and the uₖ, then two independent errors of those."""
        from scipy.interpolate import CubicSpline, make_interp_spline

        own = self.on_branch(branch)
        currents, strengths, each = self.currents_A[own], self.strengths[own], np.eye(len(own))
        # Currents that were read back are a little off their set values.
        if max(currents[0] - current_A, current_A - currents[-1]) > 1e-3 * np.abs(currents).max():
            raise InputError(
                f"The field is not linear in coil {self.coil}, so it is known only from {currents[0]:g} to "
                f"{currents[-1]:g} A, where it was measured; not at {current_A:g} A."
            )
        rise = (each[-1] - each[0]) / (strengths[-1] - strengths[0])
        strength, error = strength_at(current_A, currents, strengths, self.std_strength)
        # The shape changes with the flux in the iron, more smoothly than with the current.
        knots, here = (strengths, strength) if (np.diff(strengths) > 0).all() else (currents, current_A)
        splines = CubicSpline(knots, each, bc_type="natural"), make_interp_spline(knots, each, 1)
        smooth, straight = (one(here) + (strength - one(here) @ strengths) * rise for one in splines)
        return (
            np.array([smooth, error * rise, _SPLINE_DOUBT * (smooth - straight)])
            @ np.c_[currents, self.shares[own]]
        )


def find_saturation(
    readings: Readings, names: Sequence[str], currents_A: Array, volume: Volume, options: BayesOptions
) -> tuple[Saturation, Indices] | None:
    """The coil that is furthest from linear, if any seems so, and the state of each reading.

    `currents_A` is (n, coils). Check readings have a state too, but tell nothing else.
    """
    is_fitted, count = readings.roles != "check", len(names)
    groups, group = np.unique(np.c_[currents_A, ways_of(readings, currents_A)], axis=0, return_inverse=True)
    used, fitted_group = np.unique(group[is_fitted], return_inverse=True)
    best, best_size, values = None, 0.0, None
    for coil, name in enumerate(names):
        states, state = np.unique(groups[:, [coil, count + coil]], axis=0, return_inverse=True)
        design = np.c_[np.eye(len(states))[state], np.delete(groups[:, :count], coil, axis=1)][used]
        if len(np.unique(states[:, 0])) < _FEWEST_LEVELS or np.linalg.matrix_rank(design) < design.shape[1]:
            continue
        if values is None:
            try:
                values, noise_uT = _on_common_points(
                    readings.select(is_fitted), fitted_group, volume, options
                )
            except InputError:  # no setting has enough points for a map of its own
                return None
        table = np.linalg.lstsq(design, values)[0][: len(states)]
        line = np.linalg.qr(np.vander(states[:, 0], 2))[0]
        table, shapes, sizes = _without_outliers(table, line)
        floor = max(_ABOVE_NOISE * noise_uT * np.sqrt(table.shape).sum(), _NEGLIGIBLE * np.linalg.norm(table))
        if sizes[0] > max(floor, best_size):
            shares, rise = shapes[:, sizes > floor][:, :_MOST_SHAPES], table[-1] - table[0]
            # What the shapes leave out is doubt about each state, and need not average away.
            error = np.hypot(noise_uT, np.linalg.norm(sizes[shares.shape[1] :]) / np.sqrt(len(states)))
            strengths, error = table @ rise / (rise @ rise), float(error / np.linalg.norm(rise))
            found = Saturation(name, states[:, 0], states[:, 1].astype(int), shares, strengths, error)
            best, best_size = (found, state[group]), sizes[0]
    return best


def ways_of(readings: Readings, currents_A: Array) -> Array:
    """(n, coils) as `Saturation.ways`, from (n, coils) currents."""
    return np.reshape([_ways(readings, own) for own in currents_A.T], currents_A.T.shape).T


def _ways(readings: Readings, currents_A: Array) -> Array:
    """The branches show only if the current turns back at its extremes alone."""
    order = np.arange(len(readings)) if readings.t_s is None else np.argsort(readings.t_s, kind="stable")
    starts = np.flatnonzero(np.diff(currents_A[order], prepend=np.nan))
    levels, ways = currents_A[order][starts], np.zeros(len(readings))
    steps = np.sign(np.diff(levels))
    is_extreme = (levels == levels.min()) | (levels == levels.max())
    steps = np.r_[steps[:1], steps]
    if len(levels) < 2 or not is_extreme[:-1][np.diff(steps) != 0].all() or len(set(steps[~is_extreme])) < 2:
        return ways
    # Where the current turns, one branch ends and the other begins.
    steps[np.isin(levels, levels[:-1][np.diff(steps) != 0])] = 0
    ways[order] = np.repeat(steps, np.diff(starts, append=len(readings)))
    return ways


def _on_common_points(
    readings: Readings, group: Indices, volume: Volume, options: BayesOptions
) -> tuple[Array, float]:
    """(groups, values) as if all were read at the same points, and the noise of one value.

    A fit of the strongest group carries each group's nearest reading to those points.
    """
    from scipy.spatial import KDTree

    values, where = channel_values(readings), Placement.of(readings)
    is_pilot = group == np.bincount(group, np.nansum(values**2, axis=1)).argmax()
    pilot = readings.select(is_pilot)
    fit = fit_together(
        pilot, volume, np.ones((len(pilot), 1)), [pilot.context.currents_A(pilot.setting[0])], options
    )
    shape = FieldMap("bayes", fit.model(), fit.coverage, pilot).expected(where)
    # A residual is too small by the share by which the miss of a reading left out is too large.
    products = (fit.residuals_uT * fit.misses_uT)[~fit.is_outlier]
    size_mm = volume.half_size_mm.max()
    turns = (
        np.empty((len(values), 0)) if readings.orientation is None else readings.orientation.reshape(-1, 9)
    )
    keys = np.c_[readings.positions_mm / size_mm, readings.probe, turns, np.isnan(values)]
    common, rows = np.flatnonzero(is_pilot)[spread_sample(len(pilot), _MOST_POINTS)], []
    for own in (np.flatnonzero(group == one) for one in range(group.max() + 1)):
        scale = np.nansum(values[own] * shape[own]) / np.sum(shape[own] ** 2, where=~np.isnan(values[own]))
        nearest = own[KDTree(keys[own]).query(keys[common])[1]]
        rows.append((values[nearest] + scale * (shape[common] - shape[nearest])).ravel())
    return np.array(rows)[:, np.isfinite(rows).all(axis=0)], float(np.sqrt(np.abs(products).mean()))


def _without_outliers(table: Array, line: Array) -> tuple[Array, Array, Array]:
    """The columns that are kept, and the singular vectors and values of what `line` leaves of them."""
    fewest = max(0.9 * table.shape[1], 10 / _LONE)
    while True:
        shapes, sizes, patterns = np.linalg.svd(table - line @ (line.T @ table), full_matrices=False)
        is_lone = (patterns[: len(table) - 2] ** 2 > _LONE).any(axis=0)
        if not is_lone.any() or table.shape[1] <= fewest:
            return table, shapes, sizes
        table = table[:, ~is_lone]
