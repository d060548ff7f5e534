"""All that a table says of each row. Every question about its columns is asked at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from magmapper.errors import InputError
from magmapper.files.tables.meaning import beside
from magmapper.files.tables.meaning.cells import Cells
from magmapper.files.tables.meaning.columns import CARTESIAN
from magmapper.files.tables.meaning.components import Components, Field, expect_sigmas
from magmapper.files.tables.meaning.places import Places
from magmapper.files.tables.meaning.times import Clock
from magmapper.files.tables.meaning.turning import hidden_turn, tilts_from_z, turn_back, turns_about_z
from magmapper.files.tables.options import ReadOptions
from magmapper.files.tables.table import Table
from magmapper.physics.arrays import Array, Indices, Mask
from magmapper.physics.labels.units import unit_symbol


@dataclass(frozen=True, eq=False)
class Quantities:
    """One entry for each row of the table. Those that are `unusable` hold zeros."""

    positions_mm: Array
    field: Field | None
    t_s: Array | None
    probe: Indices
    probe_names: tuple[str, ...]
    orientation: Array | None
    logged: dict[str, Array]
    unusable: Mask
    is_axial: bool
    source: dict[str, Any]
    """What was read from where, as JSON values."""


def read_quantities(table: Table, options: ReadOptions, *, with_field: bool) -> Quantities:
    cells = Cells(table, options, (*CARTESIAN, "Bx", "By", "Bz", "t"))
    if not with_field and table.header == [""] * 3 and not options.columns:
        cells = Cells(table, options, CARTESIAN)
    places = Places(cells)
    components = Components(cells, is_axial=places.is_axial) if with_field else None
    clock = Clock(cells)
    cells.note_unused_errors()
    cells.columns.settle()
    positions, azimuth = places.read()
    field = components.read() if components else None
    probe, probe_names = beside.read_probes(cells)
    t_s, started = clock.read(probe)
    logged = beside.read_logged(cells, t_s)
    cells.report_bad_rows()
    if field and "reference_uT" in logged:
        values = field.values_uT if field.magnitude_uT is None else np.c_[field.values_uT, field.magnitude_uT]
        beside.require_fixed_reference(cells, logged["reference_uT"], values)
    is_turned = not places.is_axial and (not places.is_spherical or "Br" in cells.columns.frame("B"))
    angles = _probe_angles(cells, positions, azimuth, field) if is_turned else None
    if angles is not None and t_s is not None and probe_names and not places.is_spherical:
        angles = angles + _turn_of_central_probes(cells, positions, angles, probe, t_s, field)
    orientation = None if angles is None else turns_about_z(angles)
    if orientation is not None and places.polar_rad is not None and "Bpolar" in cells.columns.frame("B"):
        orientation = orientation @ tilts_from_z(places.polar_rad)
    source = _source(cells) | {"fixed_mm": places.fixed_mm, "length_units_mm": places.length_units_mm()}
    source["row_noun"] = table.row_noun != "line" and table.row_noun
    return Quantities(
        positions,
        field,
        t_s,
        probe,
        probe_names,
        orientation,
        logged,
        cells.bad | components.empty if components else cells.bad,
        places.is_axial,
        {key: value for key, value in (source | {"started": started}).items() if value},
    )


def read_lone_vectors(table: Table, options: ReadOptions) -> tuple[Array, Array | None, Mask, dict[str, Any]]:
    """Fields, errors, bad rows and source. With no positions, plain x, y and z can only be components."""
    quantities = [f"B{axis}" for axis in CARTESIAN]
    cells = Cells(table, options, quantities)
    if not any(map(cells.columns.has, quantities)) and all(map(cells.columns.has, CARTESIAN)):
        quantities = list(CARTESIAN)
    if missing := [quantity for quantity in quantities if not cells.columns.has(quantity)]:
        cells.columns.ask_for(missing)
    for quantity in quantities:
        if quantity not in missing:
            cells.expect(quantity, "field")
    sigmas = expect_sigmas(cells, [f"B{axis}" for axis in CARTESIAN])
    cells.note_unused_errors()
    cells.columns.settle()
    field_uT, sigma_uT = cells.numbers(quantities), cells.numbers(sigmas) if sigmas else None
    cells.report_bad_rows()
    return field_uT, sigma_uT, cells.bad, _source(cells)


def _source(cells: Cells) -> dict[str, Any]:
    columns = cells.columns
    return {
        "columns": {quantity: cells.table.label(column) for quantity, column in columns.used.items()},
        "units": {quantity: unit_symbol(unit) for quantity, unit in columns.units.items()},
        "negated": [quantity for quantity in columns.units if columns.sign(quantity) < 0],
    }


def _probe_angles(cells: Cells, positions: Array, azimuth: Array | None, field: Field | None) -> Array | None:
    """Of the axes along which the field is given, about z. None if they are Cartesian."""
    is_cylindrical = "Br" in cells.columns.frame("B")
    if azimuth is not None:
        is_cartesian = not is_cylindrical and (cells.columns.has("Bx") or cells.columns.has("By"))
        return None if is_cartesian else azimuth
    if not is_cylindrical:
        return None
    if field is not None:
        is_undefined = ~positions[:, :2].any(axis=1) & np.nan_to_num(field.values_uT[:, :2]).any(axis=1)
        if (is_undefined := is_undefined & ~cells.bad).any():
            raise InputError(
                f"{cells.table.path}, {cells.table.where(is_undefined)}: on the axis, Br and Bphi have no "
                "direction unless the position is given as r, phi and z."
            )
    return np.arctan2(positions[:, 1], positions[:, 0])


def _turn_of_central_probes(
    cells: Cells, positions: Array, angles: Array, probe: Indices, t_s: Array, field: Field | None
) -> Array:
    turn, good = np.zeros(len(angles)), ~cells.bad
    if cells.columns.has("Br") and cells.columns.has("Bphi") and not cells.options.time_from_rows:
        turn[good] = hidden_turn(positions[good], angles[good], probe[good], t_s[good])
    if field is not None and turn.any():
        turn[np.isnan(field.values_uT[:, :2]).any(axis=1)] = 0  # one component cannot be turned
        turn_back(field, turn)
        cells.table.notes.append("The probe on the axis is taken to turn with those read at the same time.")
    return turn
