"""The fitted probes, runs and drift as JSON values, with their standard errors."""

import numpy as np

from magmapper.fit.bayes.result import BayesFit
from magmapper.fit.flaws.probe import gain_percent, tilt_deg
from magmapper.maps.summary_types import FittedProbe, Summary
from magmapper.physics.measurement.instrument import Instrument
from magmapper.physics.measurement.placement import Placement


def summarise_instrument(fit: BayesFit | None) -> Summary:
    """`fit` is None where the map corrects nothing."""
    if fit is None:
        return {"probe": None, "probes": [], "runs": [], "drift": None}
    probes = [_probe(fit, index) for index in range(len(fit.instrument.delays_s))]
    drifts = [one.largest_uT for one in fit.flaws if one.flaw.name == "drift"]
    summary: Summary = {"probe": probes[0], "probes": probes, "runs": []}
    summary["drift"] = {"largest_uT": max(drifts)} if drifts else None
    between = Instrument(
        tuple(one for one in fit.instrument.effects if getattr(one.regressor, "of", "") == "run")
    )
    for index, name in enumerate(fit.readings.context.runs):
        of_run = Placement(np.zeros((1, 3)), run=np.array([index]))
        growth, *offset = between.part("ambient", of_run)[0].tolist()
        shift = between.part("shift", of_run)[0].tolist()
        summary["runs"].append(
            {"name": name, "offset_uT": offset, "gain_percent": 100 * growth, "shift_mm": shift}
        )
    return summary


def _probe(fit: BayesFit, index: int) -> FittedProbe:
    """The matrix as a small rotation and a symmetric gain error, and the elements' positions."""
    instrument, sheets = fit.instrument, fit.readings.context.probes
    probe, residuals = (
        instrument.probe_of(index),
        fit.residuals_uT[(fit.readings.probe == index) & ~fit.is_outlier],
    )
    matrix_modes, offset_modes = np.split(instrument.probe_errors(index), 2)
    matrix_modes, offset_modes = (
        modes.reshape(3, 3, modes.shape[1]) for modes in (matrix_modes, offset_modes)
    )
    own = Placement(np.zeros((1, 3)), probe=np.array([index]))
    return {
        "name": sheets[index].name if sheets else str(index),
        "points": len(residuals),
        "rms_residual_uT": float(np.sqrt(np.sum(residuals**2) / len(residuals))) if len(residuals) else None,
        "fitted": list(dict.fromkeys(one.flaw.name for one in fit.flaws)),
        "tilt_deg": tilt_deg(probe.matrix).tolist(),
        "std_tilt_deg": np.linalg.norm(tilt_deg(matrix_modes), axis=-1).tolist(),
        "gain_percent": gain_percent(probe.matrix - np.eye(3)).tolist(),
        "std_gain_percent": np.linalg.norm(gain_percent(matrix_modes), axis=-1).tolist(),
        "element_offsets_mm": probe.offsets_mm.tolist(),
        "std_element_offsets_mm": np.linalg.norm(offset_modes, axis=-1).tolist(),
        "offsets_uT": instrument.part("offset", own)[0].tolist(),
        # An offset that the readings cannot show has no error mode. It is unknown, and not zero.
        "std_offsets_uT": [
            size or None for size in np.linalg.norm(instrument.part_errors("offset", own)[0], axis=1).tolist()
        ],
    }
