"""Scoring a method on a measured map whose interior readings were kept out of the fit."""

from pathlib import Path

import numpy as np

import magmapper as mm


def percent_error(surface: Path, method: str, self_calibration: bool) -> float:
    """The rms error at the readings of interior.csv, beside `surface`, in per cent of their variation."""
    interior = mm.read(surface.with_name("interior.csv"))
    field_map = mm.reconstruct(mm.read(surface), method, self_calibration=self_calibration)
    misses = field_map.as_probe(interior.positions_mm, interior.t_s) - interior.field_uT
    return float(100 * np.sqrt(np.mean(misses**2) / interior.field_uT.var(axis=0).mean()))
