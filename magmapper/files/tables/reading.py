"""One table as `Readings`, repaired and calibrated as the options say."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from magmapper.errors import InputError
from magmapper.files.checksum import sha256_of
from magmapper.files.tables.formats.pasting import load_side_by_side
from magmapper.files.tables.limits import require_table_file
from magmapper.files.tables.meaning.currents import with_settings
from magmapper.files.tables.meaning.quantities import read_quantities
from magmapper.files.tables.meaning.unmeasured import placeholders, unmeasured, with_padding_as_zeros
from magmapper.files.tables.options import ReadOptions, spoken
from magmapper.files.tables.table import listed
from magmapper.physics.arrays import AXES
from magmapper.physics.measurement.probe import ProbeSheet
from magmapper.physics.measurement.repairs import axes_matrix, lag_pairs, with_axes, with_lag
from magmapper.physics.readings import Context, Readings


def read_table(given: Sequence[Path | pd.DataFrame], options: ReadOptions) -> Readings:
    """From one file, or from several that lie side by side."""
    paths = [one for one in given if isinstance(one, Path)]
    for path in paths:
        require_table_file(path)
    with ThreadPoolExecutor(1) as beside:
        checksums = beside.map(sha256_of, paths)
        table = load_side_by_side(given, options)
        found = read_quantities(table, options, with_field=True)
    assert found.field is not None
    files = [
        {"path": str(path), "sha256": checksum, "kind": "table", "rows": len(table.lines)} | found.source
        for path, checksum in zip(paths, checksums, strict=True)
    ]
    if len(paths) < len(given):  # then no command can read the same again
        files = [{"kind": "table", "rows": len(table.lines)} | found.source]
    context = Context(
        simulated=table.is_simulated(),
        computed=table.computed,
        probes=tuple(map(ProbeSheet, found.probe_names)),
        symmetry=("axial:z",) if found.is_axial else (),
        notes=tuple(table.notes),
        source=files[0] | ({"files": files} if len(files) > 1 else {}),
    )
    for array in (found.positions_mm, found.field.values_uT, table.lines):
        array.flags.writeable = False  # so that Readings need not copy it
    readings = Readings(
        found.positions_mm,
        t_s=found.t_s,
        rows=table.lines,
        context=context,
        probe=found.probe,
        orientation=found.orientation,
        logged=found.logged,
        **vars(found.field),
    )
    unusable = found.unusable
    if options.lag:
        # A lag pairs rows, so bad ones must stay in their places until it is done.
        placed, logged = lag_pairs(readings, options.lag)
        readings, unusable = with_lag(readings, options.lag), unusable[placed] | unusable[logged]
    if unusable.all():
        raise InputError(f"{table.path}: no row is left that has both a position and a field.")
    readings = readings.select(~unusable) if unusable.any() else readings
    if not (options.keep_zeros or options.calibration or context.computed or context.simulated):
        readings = _without_placeholders(readings)
    readings = _without_unmeasured(readings, options.keep_zeros, table.row_noun)
    return _calibrated(with_settings(readings, options.columns), options)


def _without_placeholders(readings: Readings) -> Readings:
    """Zeros along r and phi are left alone, since axial symmetry is what they state."""
    positions, sigma = readings.positions_mm, readings.sigma_uT
    if readings.orientation is not None or readings.context.symmetry:
        return readings
    if not (is_empty := placeholders(positions, readings.values_uT)).any():
        return readings
    names, axis = [f"B{AXES[index]}" for index in np.flatnonzero(is_empty)], int(is_empty.argmin())
    note = (
        f"{' and '.join(names)} are exactly zero in every row. They count as not measured, "
        f"unless the option {spoken('keep_zeros')} is given."
    )
    if not np.ptp(positions[:, axis]):
        note += (
            f" If this is a magnet's midplane, state the symmetry normal:{AXES[axis]}={positions[0, axis]:g}."
        )
    return replace(
        readings,
        values_uT=np.where(is_empty, np.nan, readings.values_uT),
        sigma_uT=None if sigma is None else np.where(is_empty, np.nan, sigma),
    ).with_context(notes=(*readings.context.notes, note))


def _without_unmeasured(readings: Readings, keep: bool, noun: str) -> Readings:
    values = readings.values_uT
    if readings.magnitude_uT is not None:
        values = np.c_[values, readings.magnitude_uT]
    elif readings.context.computed and np.isnan(values).any():
        return readings  # by symmetry, a solver's component is exactly zero on whole planes
    if not (blank := unmeasured(readings.positions_mm, with_padding_as_zeros(values))).any():
        return readings
    fate = (
        "They are kept" if keep else f"They are left out, unless the option {spoken('keep_zeros')} is given"
    )
    note = (
        f"The field is {'nearly' if np.nansum(values[blank] ** 2) else 'exactly'} zero on "
        f"{listed(readings.rows[blank], noun)}, unlike the rows around. "
        f"These {blank.sum():,} rows look unmeasured. {fate}."
    )
    return (readings if keep else readings.select(~blank)).with_context(notes=(*readings.context.notes, note))


def _calibrated(readings: Readings, options: ReadOptions) -> Readings:
    if not options.calibration:
        return with_axes(readings, options.axes) if options.axes else readings
    from magmapper.files.calibration_file import with_files
    from magmapper.physics.calibration.calibrations import Calibrations

    if len(readings.context.probes) > 1 or np.isnan(readings.values_uT).any():
        raise InputError(
            f"{readings.context.source.get('path', 'DataFrame')}: a calibration is for one probe, "
            "and needs all three of its components on every row."
        )
    # A table's axes are its sensor's mounting, which comes after the iron and before the probe.
    chain = Calibrations(mounting=axes_matrix(options.axes or "x,y,z"), simulated=readings.context.simulated)
    unturned = with_files(chain, options.calibration).apply(replace(readings, orientation=None))
    return replace(unturned, orientation=readings.orientation)
