"""The next step of a scan that runs until it meets a target. It depends on the readings alone, so it
resumes."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist
from scipy.special import chdtrc
from threadpoolctl import threadpool_limits

from magmapper.design.optimal_points import VOLUME_POINTS, Design, design_before_measuring
from magmapper.fit.bayes.fitting import BayesOptions, fit_bayes
from magmapper.fit.bayes.result import BayesFit
from magmapper.physics.arrays import Array, spread_sample
from magmapper.physics.measurement.model import channel_values
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.readings import Readings

CONFIRMING_POINTS = 3
_FIRST_FIT = 16
"""Fewer points cannot tell the noise from the field, so they are chosen by what was known beforehand."""
_FIRST_VERDICT = 30
"""Points needed before a target is called out of reach."""
_MARGIN = 1.35
"""The true error scatters about the predicted one, so the prediction must beat the target by this factor."""
_LEAST_CHANCE = 0.01
_POINTS_BETWEEN_CHECKS = 4
_AS_GOOD = 0.85
"""A point that gains this share of the best one's will do, if it saves the stage a journey."""
_MOST_CANDIDATES = 400
_NOTHING = np.array([], dtype=np.intp)


@dataclass(frozen=True, eq=False)
class Advice:
    point_mm: Array | None
    """None when the scan should end."""
    role: str = "map"
    met: bool = False
    message: str = ""


@threadpool_limits.wrap(limits=1, user_api="blas")
def next_step(
    readings: Readings, candidates: Array, target_uT: float, *, noise_uT: float, field_uT: float = 0.0
) -> Advice:
    """`target_uT` is for the mean vector error over the volume, apart from the sensor's common errors."""
    volume, measured = readings.context.volume, readings.select(readings.roles != "reference")
    assert volume is not None
    fresh = candidates[spread_sample(len(candidates), _MOST_CANDIDATES + len(measured))]
    if len(measured):
        fresh = fresh[cdist(fresh, measured.positions_mm).min(axis=1) > 0.01 * volume.half_size_mm.min()]
    if not len(fresh):
        return Advice(None, message=f"The target of {target_uT:g} µT is not met, and no fresh point is left.")
    count = int(np.sum(measured.roles == "map"))
    if count < _FIRST_FIT:
        design = design_before_measuring(
            readings.context, np.r_[fresh, measured.positions_mm], noise_uT, field_uT
        )
        return Advice(_handiest(fresh, design.gains(len(fresh) + np.arange(len(measured))), readings))
    fit = fit_bayes(readings.select(readings.roles != "check"), volume, BayesOptions(has_all_modes=True))
    design = _design_after(fit, fresh)
    predicted = design.error_uT(_NOTHING)
    is_check = measured.roles == "check"
    checks = measured.select(np.flatnonzero(~is_check)[-1] < np.arange(len(measured)))
    was_refuted = not len(checks) and is_check[-_POINTS_BETWEEN_CHECKS:].any()
    if _MARGIN * predicted <= target_uT and not was_refuted:
        if len(checks) < CONFIRMING_POINTS:
            # Where a wrong map would show most, away from the check points already taken.
            taken = cdist(checks.positions_mm, fresh).argmin(axis=1)
            return Advice(_handiest(fresh, design.gains(taken), readings), "check")
        chi_square = _chi_square(fit, checks)
        values = len(fit.channels) * len(checks)
        if chdtrc(values, chi_square) > _LEAST_CHANCE:
            message = (
                f"The target of {target_uT:g} µT is met with {count} points: "
                f"{predicted:.2g} µT is predicted, "
                f"and {len(checks)} fresh points agree (χ² = {chi_square:.1f} for {values} values)."
            )
            return Advice(None, met=True, message=message)
    elif count >= _FIRST_VERDICT and _MARGIN * (best := design.error_uT(np.arange(len(fresh)))) > target_uT:
        return Advice(None, message=_out_of_reach(fit, design, target_uT, predicted, best))
    return Advice(_handiest(fresh, design.gains(_NOTHING), readings))


def _design_after(fit: BayesFit, candidates: Array) -> Design:
    model, times = fit.model(), fit.readings.t_s
    assert model.error_modes is not None
    _, modes, noise = fit.foresee(
        Placement(candidates, None if times is None else np.full(len(candidates), times.max()))
    )
    in_map = model.combine(fit.volume.even_points(VOLUME_POINTS), model.error_modes)
    return Design(in_map, np.linalg.inv(np.linalg.cholesky(noise)) @ modes)


def _handiest(candidates: Array, gains: Array, readings: Readings) -> Array:
    """Of the most informative candidates, the one nearest to where the probe is."""
    good = candidates[gains[: len(candidates)] >= _AS_GOOD * gains.max()]
    return good[cdist(readings.positions_mm[-1:], good).argmin() if len(readings) else 0]


def _chi_square(fit: BayesFit, checks: Readings) -> float:
    expected, modes, noise = fit.foresee(Placement.of(checks))
    misses = np.nan_to_num(
        channel_values(checks.with_probe_calibration(None))[:, fit.channels] - expected
    ).ravel()
    modes = modes.reshape(len(misses), -1)
    return float(misses @ np.linalg.solve(modes @ modes.T + block_diag(*noise), misses))


def _out_of_reach(fit: BayesFit, design: Design, target_uT: float, predicted: float, best: float) -> str:
    count = len(design.in_readings)
    squares = np.sum(design.remaining(np.arange(count)) ** 2, axis=(0, 1))
    causes = fit.error_causes()
    limit = {
        "probe": "what is known of the probe: calibrate it",
        "drift": "drift: let the rig warm up first",
        "stage": "flaws of the stage: check the data",
    }.get(
        max(causes, key=lambda cause: squares[causes[cause]].sum()), "the noise, or the points within reach"
    )
    return (
        f"The target of {target_uT:g} µT is out of reach. The predicted error is {predicted:.2g} µT, "
        f"and {count} "
        f"more points would bring it to {best:.2g} µT; to be met with confidence, a target must be "
        f"{_MARGIN:g} times that. The limit is {limit}."
    )
