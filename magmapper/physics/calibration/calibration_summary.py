"""A calibration in plain words."""

import numpy as np

from magmapper.physics.arrays import AXES, Array
from magmapper.physics.calibration.calibrations import KINDS, Calibration, CoilCalibration, ProbeRecord
from magmapper.physics.calibration.sensor_calibration import Iron, Nonlinearity, SCALE_uT, SensorCalibration
from magmapper.physics.units import field_text, field_vector_text


def describe(calibration: Calibration) -> list[str]:
    origin = calibration.origin
    kind = KINDS[type(calibration)].removesuffix("s").capitalize()
    title = f"{kind} calibration of {origin.date[:10]}, from {origin.source}"
    if origin.simulated:
        title += " (SIMULATED)"
    if isinstance(calibration, SensorCalibration):
        rows = _iron(calibration.iron) | _nonlinearity(calibration.nonlinearity)
    elif isinstance(calibration, CoilCalibration):
        rows = _coils(calibration)
    else:
        rows = _probe(calibration)
    width = max(map(len, rows))
    return [title, *(f"  {label:<{width}}  {text}" for label, text in rows.items())]


def with_errors(values: Array, sigma: Array) -> str:
    """Such as "(1.20, -0.35, 7.09) ± 0.03", to the digits that the largest error warrants."""
    error = float(np.max(sigma))
    digits = int(np.clip(1 - np.floor(np.log10(max(error, 1e-9))), 0, 4))
    return f"({', '.join(f'{value:z.{digits}f}' for value in values)}) ± {error:.{digits}f}"


def _iron(iron: Iron | None) -> dict[str, str]:
    no_gain = "unknown: it needs a tumble in a stated reference field"
    if iron is None:
        return {"offset": "unknown: it needs a tumble or a flip", "gain": no_gain}
    rows = {"offset": field_vector_text(iron.offset_uT, iron.offset_sigma_uT)}
    mean_gain = np.linalg.det(iron.matrix) ** (-1 / 3)
    rows["gain"] = (
        no_gain if iron.gain_error is None else f"{mean_gain:.5f} ± {iron.gain_error:.5f} of nominal"
    )
    if iron.coverage is None:
        return rows | {
            "soft iron": "not measured: it needs a tumble",
            "residual": field_text(iron.residual_uT, digits=2),
        }
    shape, sigma = (
        100 * (np.linalg.inv(iron.matrix) / mean_gain - np.eye(3)),
        np.sqrt(np.diag(iron.covariance)),
    )
    skew_error = 100 * sigma[6:].max()
    return rows | {
        "soft iron": f"gains differ by {np.ptp(np.diag(shape)):.2f} %, skew up to "
        f"{np.abs(np.triu(shape, 1)).max():.2f} % (± {skew_error:.2f})",
        "coverage": f"{100 * iron.coverage:.0f} % of all directions",
        "residual": f"{iron.residual_uT:.2g} µT, {100 * iron.residual_uT / iron.field_uT:.2f} % of the "
        f"{iron.field_uT:.4g} µT field",
    }


def _nonlinearity(curve: Nonlinearity | None) -> dict[str, str]:
    if curve is None:
        return {"nonlinearity": "not measured: it needs a current sweep"}
    reading = np.full((1, 3), SCALE_uT)
    error = with_errors((reading - curve.linearised(reading))[0], curve.sigma_uT(reading))
    spans = ", ".join(
        f"{axis} {low:.0f} to {high:.0f}" for axis, (low, high) in zip(AXES, curve.span_uT, strict=True)
    )
    return {"nonlinearity": f"{error} µT at {SCALE_uT:g} µT", "swept": f"{spans} µT"}


def _coils(coils: CoilCalibration) -> dict[str, str]:
    rows = {
        "at": f"({', '.join(f'{value:z.1f}' for value in coils.position_mm)}) mm",
        "ambient": f"{with_errors(coils.ambient_uT, coils.sigma[0])} µT",
    }
    for name, field, sigma in zip(coils.names, coils.per_ampere.T, coils.sigma[1:], strict=True):
        rows[f"coil {name}"] = f"{with_errors(field, sigma)} µT/A"
    return rows


def _probe(record: ProbeRecord) -> dict[str, str]:
    matrix, covariance = record.calibration.probe.matrix, record.calibration.covariance
    tilt = np.zeros((3, 9))
    tilt[[0, 1, 2], [7, 2, 3]], tilt[[0, 1, 2], [5, 6, 1]] = 0.5, -0.5
    tilt_sigma = np.sqrt(np.diag(tilt @ covariance[:9, :9] @ tilt.T))
    sigma = np.sqrt(np.diag(covariance))
    rows = {
        "tilt": f"{with_errors(np.degrees(tilt @ matrix.ravel()), np.degrees(tilt_sigma))} degrees",
        "gains": with_errors(np.diag(matrix), sigma[:9:4]),
    }
    for axis, offset, error in zip(
        AXES, record.calibration.probe.offsets_mm, sigma[9:].reshape(3, 3), strict=True
    ):
        rows[f"{axis} element at"] = f"{with_errors(offset, error)} mm"
    return rows
