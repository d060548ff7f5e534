"""The data check: what is wrong with a set of readings, and whether a fit can put it right."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from magmapper.fit.bayes.fitting import BayesOptions, fit_bayes
from magmapper.fit.bayes.result import BayesFit
from magmapper.fit.bayes.solution import QUIET
from magmapper.fit.checks.arrangement import Arrangement, better_arrangements
from magmapper.fit.checks.diagnosis import fit_findings, strong_part_alone
from magmapper.fit.checks.findings import DataFaultError, Finding
from magmapper.fit.checks.surrounded import with_outside_offer
from magmapper.fit.flaws.probe import offset
from magmapper.fit.selecting import (
    at_setting,
    setting_names,
    volume_of,
    with_motion,
    with_statements,
    without_repeats,
)
from magmapper.physics.arrays import AXES, spread_sample
from magmapper.physics.cores import one_blas_thread
from magmapper.physics.geometry.outline import require_enough_points
from magmapper.physics.measurement.repairs import (
    axes_matrix,
    axes_text,
    lag_pairs,
    length_unit_for,
    with_axes,
    with_lag,
    with_stretch,
)
from magmapper.physics.readings import Readings
from magmapper.progress import stage
from magmapper.remedies import Remedy

_PLAIN = 0.4
"""Axes that leave less than this share of the patches' misfit need no second opinion. A lag always does,
since it may only move sharp detail out of a patch."""
_MOST_TO_CONFIRM_BY, _CONFIRMED, _CONFIRMED_PER_VALUE = 200, 10.0, 0.1
"""The readings on which a whole fit gives that opinion, and the log evidence that it must gain."""


@stage("Checking the data")
@one_blas_thread()
def check(readings: Readings, *, symmetry: Iterable[str] = ()) -> list[Finding]:
    """Everything found in all the readings, check points included, each coil setting on its own.

    A `symmetry` is stated as for `reconstruct`, and is tested too.
    """
    readings = with_statements(readings, symmetry)
    names, findings = setting_names(readings), []
    for name in names:
        found, repaired = check_arrangement(at_setting(readings, name))
        fit = fit_bayes(without_repeats(with_motion(repaired)), volume_of(repaired))
        found += fit_findings(fit)
        label = f"Setting {name}: " if len(names) > 1 else ""
        findings += [replace(finding, message=label + finding.message) for finding in found]
    return findings


def check_arrangement(readings: Readings) -> tuple[list[Finding], Readings]:
    """Findings of wrong axes, lag and units, and the readings with the likeliest repair."""
    require_enough_points(readings.positions_mm)
    # A scan stores each reading with its own position, and several probes share no order of rows.
    try_lags = readings.context.source.get("kind") != "scan" and not readings.probe.any()
    found = better_arrangements(readings, try_lags)
    while found and not _is_confirmed(readings, found[0]):
        found = found[1:] if found[0].stretch is not None else []
    if not found:
        return [], readings
    if (best := found[0]).lag and not np.array_equal(best.axes, np.eye(3)):
        # What the axes gain says nothing for the lag, so that must show by itself once they are right.
        turned = _repaired(readings, replace(best, lag=0))
        if not any(
            _is_confirmed(turned, one) for one in better_arrangements(turned, try_lags)[:1] if one.lag
        ):
            found = [replace(one, lag=0) for one in found if one.lag == best.lag]
    return with_outside_offer(list(_findings(readings, found)), readings), _repaired(readings, found[0])


def check_wiring(readings: Readings) -> list[Finding]:
    """The arrangement findings of the first coil setting that shows any: one wiring serves them all."""
    each = [at_setting(readings, name) for name in setting_names(readings)]
    for own in each:
        require_enough_points(own.positions_mm)
    return next(filter(None, (check_arrangement(own)[0] for own in each)), [])


def stop_at_faults(findings: list[Finding], accepted: set[str]) -> None:
    """Raise `DataFaultError` for the faults whose kind is not accepted."""
    if faults := [one for one in findings if one.severity == "fault" and one.kind not in accepted]:
        raise DataFaultError(faults)


def _repaired(readings: Readings, arrangement: Arrangement) -> Readings:
    if arrangement.stretch is not None:
        return with_stretch(readings, arrangement.stretch)
    readings = with_lag(readings, arrangement.lag)
    if np.array_equal(arrangement.axes, np.eye(3)):
        return readings
    return with_axes(readings, axes_text(arrangement.axes)).with_context(probe_calibration=None)


def _is_confirmed(readings: Readings, arrangement: Arrangement) -> bool:
    """A few harmonics may prefer a wrong arrangement of a field that only the whole fit can follow."""
    if arrangement.misfit < _PLAIN and not arrangement.lag and arrangement.stretch is None:
        return True

    repaired = _repaired(readings, arrangement)
    used = np.arange(len(repaired))
    if len(used) > _MOST_TO_CONFIRM_BY and arrangement.plainest is not None:
        # That patch was picked for its luck, so its neighbours have a say too.
        patch = KDTree(repaired.positions_mm[np.isin(repaired.rows, arrangement.plainest)])
        used = np.sort(np.argsort(patch.query(repaired.positions_mm)[0], kind="stable")[:_MOST_TO_CONFIRM_BY])
    used = used[spread_sample(len(used), _MOST_TO_CONFIRM_BY)]

    def fitted(own: Readings) -> BayesFit:
        some = without_repeats(own.select(used))
        return fit_bayes(some, volume_of(some), BayesOptions(flaws=(offset,)))

    # Evidence can be compared only for the same values.
    logged = fitted(readings.select(lag_pairs(readings, arrangement.lag)[1]))
    # Some fields obey Maxwell's equations either way. Wrong wiring is a gross error, so it leaves a misfit.
    # Only a lag can leave that in a few rows alone: the ends of a raster's lines.
    counted = ~logged.is_outlier | bool(arrangement.lag)
    if np.sqrt(np.mean(logged.misses_uT[counted] ** 2)) < QUIET * logged.inference.variation:
        return False
    needed = _CONFIRMED + _CONFIRMED_PER_VALUE * logged.misses_uT.size
    return fitted(repaired).log_evidence > logged.log_evidence + needed


def _findings(readings: Readings, found: list[Arrangement]) -> Iterator[Finding]:
    """The remedies replace any axes, lag and length unit that the readings were read with."""
    best, given = found[0], readings.context.source.get("options", {})
    gain = f"Put right, the readings fit Maxwell's equations {1 / best.misfit:.0f} times better."
    if best.stretch is not None:
        axis = int(np.argmax(best.stretch != 1))
        factor = best.stretch[axis]
        message = (
            f"The positions in {AXES[axis]} are {max(factor, 1 / factor):g} times too "
            f"{'small' if factor > 1 else 'large'} against the other two, as when one axis has another "
            f"unit. {gain} Only you can know which are right."
        )
        units = (length_unit_for(readings, factors) for factors in (best.stretch, best.stretch / factor))
        remedies = tuple(Remedy("give each axis its unit", length_unit=unit) for unit in units if unit)
        yield Finding("units", "fault", message, remedies=remedies)
        return
    if not np.array_equal(best.axes, np.eye(3)):
        before = axes_matrix(given.get("axes") or "x,y,z")
        alike = [one.axes @ before for one in found if one.lag == best.lag and one.stretch is None]
        message = (
            f"The field's axes are swapped or reversed against the positions. {gain} Each repair comes "
            "in two overall signs, which only you can tell apart."
        )
        remedies = tuple(
            Remedy("put the axes right", axes=axes_text(sign * axes)) for axes in alike for sign in (1, -1)
        )
        strong = np.nan_to_num(np.abs(readings.values_uT)).sum(axis=0).argmax()
        if best.axes[strong, strong]:  # the repair concerns only the weak components
            remedies += tuple(strong_part_alone(readings))
        yield Finding("axes", "fault", message, remedies=remedies)
    if best.lag:
        rows = f"{abs(best.lag)} row{'s' if abs(best.lag) > 1 else ''} {'late' if best.lag > 0 else 'early'}"
        message = f"The readings are logged {rows}, beside another row's position. {gain}"
        remedy = Remedy("give each position its own field", lag=best.lag + given.get("lag", 0))
        yield Finding("lag", "fault", message, remedies=(remedy,))
