"""A map's values at the rows of a file."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from magmapper.errors import InputError
from magmapper.maps.field_map import FieldMap
from magmapper.physics.arrays import Array
from magmapper.physics.measurement.model import MAGNITUDE
from magmapper.physics.measurement.placement import Placement

if TYPE_CHECKING:
    from magmapper.files.data import Points


class Values(NamedTuple):
    """In µT, in the experiment frame."""

    field_uT: Array
    """(n, 3)."""
    sigma_uT: Array | None
    """(n, 3), if the map has error bars."""
    strength_uT: tuple[Array, ...]
    """(n,) |B| and its errors, if the map was fitted to |B|."""


def field_at(field_map: FieldMap, positions_mm: Array, *, extrapolate: bool = False) -> Values:
    """The field itself."""
    field = field_map.field(positions_mm, extrapolate=extrapolate)
    if not field_map.has_std:
        return Values(field, None, ())
    sigma = field_map.std(positions_mm, extrapolate=True)
    if field_map.readings.magnitude_uT is None:
        return Values(field, sigma, ())
    return Values(
        field, sigma, (np.linalg.norm(field, axis=1), field_map.std_strength(positions_mm, extrapolate=True))
    )


def as_probe_at(
    field_map: FieldMap, points: "Points", *, extrapolate: bool = False, with_noise: bool = False
) -> Values:
    """What each row's own probe would read, at its angle and time."""
    run = None if points.run is None else np.full(len(points.positions_mm), points.run)
    placement = Placement(
        points.positions_mm, points.t_s, _probes(field_map, points), run, points.orientation, points.logged
    )
    field = field_map.as_probe(placement, extrapolate=extrapolate)
    if not field_map.has_std:
        return Values(field, None, ())
    sigma = field_map.std_expected(placement, with_noise=with_noise)
    if field_map.readings.magnitude_uT is None:
        return Values(field, sigma[:, :3], ())
    return Values(field, sigma[:, :3], (field_map.expected(placement)[:, MAGNITUDE], sigma[:, MAGNITUDE]))


def _probes(field_map: FieldMap, points: "Points") -> np.ndarray | None:
    known = [sheet.name for sheet in field_map.readings.context.probes]
    if len(known) < 2:
        return None
    if points.probe_names is None:
        raise InputError(
            f"The map has the probes {', '.join(known)}, and the points do not say which reads each."
        )
    names, which = np.unique(points.probe_names, return_inverse=True)
    places = {name.casefold(): index for index, name in enumerate(known)}
    if unknown := [name for name in names.tolist() if name.casefold() not in places]:
        raise InputError(f"The map has no probe {unknown[0]!r}, only {', '.join(known)}.")
    return np.array([places[name.casefold()] for name in names])[which]
