"""How a probe on a turning arm lies."""

import numpy as np

from magmapper.files.tables.meaning.components import Field
from magmapper.physics.arrays import Array, Indices, transformed


def turns_about_z(angles_rad: Array) -> Array:
    """(n, 3, 3) rotations."""
    turns = np.zeros((len(angles_rad), 3, 3))
    turns[:, 0, 0] = turns[:, 1, 1] = np.cos(angles_rad)
    turns[:, 1, 0] = np.sin(angles_rad)
    turns[:, 0, 1], turns[:, 2, 2] = -turns[:, 1, 0], 1.0
    return turns


def tilts_from_z(polar_rad: Array) -> Array:
    """(n, 3, 3) whose columns are the directions of r, the polar angle and phi, at an azimuth of zero."""
    sin, cos, zero = np.sin(polar_rad), np.cos(polar_rad), np.zeros(len(polar_rad))
    return np.moveaxis(np.array([[sin, cos, zero], [zero, zero, zero + 1], [cos, -sin, zero]]), -1, 0)


def hidden_turn(positions_mm: Array, azimuth: Array, probe: Indices, t_s: Array) -> Array:
    """(n,) by how much each reading's probe is turned beyond its azimuth.

    A probe at the centre of a disc turns with the others, but has no azimuth to show for it: its field is
    logged along fixed axes. The probes that were read at the same moment give its angle. Without it, an
    offset that is constant in the probe would look like a field that goes round in time.
    """
    turn, is_off_axis = np.zeros(len(azimuth)), np.hypot(*positions_mm[:, :2].T) > 0
    members = [probe == index for index in np.unique(probe)]
    turning = [rows for rows in members if is_off_axis[rows].all() and np.ptp(azimuth[rows]) > 0]
    if not turning:
        return turn
    guide = max(turning, key=np.sum)
    moments, first = np.unique(t_s[guide], return_index=True)
    for rows in members:
        is_central = not is_off_axis[rows].any() and np.ptp(azimuth[rows]) == 0
        if is_central and len(moments) == guide.sum() and np.isin(t_s[rows], moments).all():
            turn[rows] = azimuth[guide][first][np.searchsorted(moments, t_s[rows])] - azimuth[rows]
    return turn


def turn_back(field: Field, turn: Array) -> None:
    """Put the field along the axes of a probe that is turned by `turn` more."""
    back = turns_about_z(-turn)
    field.values_uT = transformed(back, field.values_uT)
    if field.sigma_uT is not None:
        field.sigma_uT = np.sqrt(transformed(back**2, field.sigma_uT**2))
