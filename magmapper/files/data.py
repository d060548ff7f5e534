"""Reading whatever holds field readings: scans, tables and exported grids."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from magmapper.errors import InputError
from magmapper.files.atomic import as_bad_input
from magmapper.files.checksum import sha256_if_readable
from magmapper.files.joining import joined
from magmapper.files.sources import files_of, seconds_between, summary_line
from magmapper.files.tables.limits import MAX_FILES
from magmapper.files.tables.options import OptionNeeded, Preview, ReadOptions
from magmapper.files.tables.questions import asking_all
from magmapper.files.tables.regions import cropped, region_text
from magmapper.physics.arrays import Array, Indices, as_triple
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.probe import ProbeSheet
from magmapper.physics.measurement.repairs import with_axes, with_lag
from magmapper.physics.readings import Readings
from magmapper.progress import stage

if TYPE_CHECKING:
    from pandas import DataFrame

FileName = str | PathLike[str]
Source: TypeAlias = "Path | DataFrame"


@dataclass(frozen=True, eq=False)
class Points:
    """Where, when and with which probe each row of a file was read."""

    positions_mm: Array
    """(n, 3) in the experiment frame."""
    t_s: Array | None
    rows: Indices
    """Each point's line in the file."""
    notes: tuple[str, ...]
    probe_names: NDArray[np.str_] | None = None
    """(n,), as in `ProbeSheet.name`."""
    orientation: Array | None = None
    """(n, 3, 3), as in `Readings`."""
    logged: Mapping[str, Array] = field(default_factory=dict)
    run: int | None = None
    """The file's place among those of the map, if it is one of them."""
    summary: str = ""
    """The columns and units that were taken, in one line."""


@dataclass(frozen=True, eq=False)
class Vectors:
    """The fields of a file, (n, 3) in µT, each with its line in the file."""

    field_uT: Array
    rows: Indices
    notes: tuple[str, ...]
    summary: str = ""
    """The columns and units that were taken, and the field's range, in one line."""
    sigma_uT: Array | None = None
    """(n, 3) standard errors, where the table states them."""


def read(path: "FileName | DataFrame | Iterable[FileName | DataFrame]", **options: Any) -> Readings:
    """The readings in a scan, table, DataFrame or grid; or in several, as the runs of one measurement.

    The options are the fields of `ReadOptions`, and hold for every file; `answers` names a file of saved
    ones. Raises `OptionNeeded` with all that a file leaves open. Whatever was left out or passed over is told
    in `context.notes`, which the caller should show.
    """
    if isinstance(options.get("region"), Volume):
        options["region"] = region_text(options["region"])
    paths, given = _paths(path), ReadOptions.of(options)
    with as_bad_input():
        scans = [one for one in paths if isinstance(one, Path) and _is_scan(one)]
        if len(scans) == len(paths):
            given.refuse_table_options(scans[0])
        if given.side_by_side and scans:
            raise InputError(f"Only tables can lie side by side, and {scans[0]} is a scan.")
        parts = asking_all(partial(_read_runs, paths), given)
    readings = joined(parts, given) if len(parts) > 1 else parts[0]
    readings = readings.with_context(source={**readings.context.source, "options": given.keywords()})
    if given.leave_out:
        readings = _without_listed(readings, given.leave_out)
    if given.element_positions_mm:
        readings = _with_elements(readings, given.element_positions_mm)
    return cropped(readings, given.region) if given.region else readings


def read_points(
    path: "FileName | DataFrame",
    *,
    started: str | None = None,
    source: Mapping[str, Any] | None = None,
    **options: Any,
) -> Points:
    """The positions in a table or scan, with each row's time, probe and angle if it has any.

    Args:
        started: Dated rows are counted from this moment, in ISO 8601.
        source: That of a map's readings, to count time on that map's clock.
    """
    (path,), given, source = _paths(path), ReadOptions.of(options), source or {}
    with as_bad_input():
        points, own_start = asking_all(
            partial(_scan_points if _is_scan(path) else _table_points, path), given
        )
    known = files_of(source)
    checksum = sha256_if_readable(path) if known and isinstance(path, Path) else None
    run = next((index for index, one in enumerate(known) if checksum and one.get("sha256") == checksum), None)
    started, shift_s = started or source.get("started"), 0.0
    if run is not None:
        shift_s = known[run].get("shift_s", 0.0)
    elif started and own_start:
        shift_s = seconds_between(started, own_start)
    return replace(points, run=run, t_s=None if points.t_s is None else points.t_s + shift_s)


def read_vectors(path: "FileName | DataFrame", **options: Any) -> Vectors:
    """Field vectors alone, as from a tumbled sensor."""
    (path,) = _paths(path)
    with as_bad_input():
        return asking_all(partial(_table_vectors, path), ReadOptions.of(options))


def _table_vectors(path: Source, options: ReadOptions) -> Vectors:
    from magmapper.files.tables.formats.loading import load_table
    from magmapper.files.tables.meaning.quantities import read_lone_vectors

    field_uT, sigma_uT, bad, source = read_lone_vectors(table := load_table(path, options), options)
    strength = np.linalg.norm(field_uT[~bad], axis=1)
    summary = summary_line({"path": str(table.path), **source}, {"|B|": strength})
    return Vectors(
        field_uT[~bad],
        table.lines[~bad],
        tuple(table.notes),
        summary,
        None if sigma_uT is None else sigma_uT[~bad],
    )


def _is_scan(path: Source) -> bool:
    from magmapper.files.scan_file import is_scan

    return isinstance(path, Path) and is_scan(path)


def _paths(given: Any) -> list[Source]:
    def is_frame(one: Any) -> bool:
        return hasattr(one, "columns") and hasattr(one, "iloc")

    try:
        several = [given] if isinstance(given, str | PathLike) or is_frame(given) else given
        paths = [one if is_frame(one) else Path(one) for one in several]
    except TypeError:
        raise InputError(
            f"Expected the name of a file, a pandas DataFrame or a list of them, not {type(given).__name__}."
        ) from None
    if not 0 < len(paths) <= MAX_FILES:
        raise InputError(f"Give from 1 to {MAX_FILES} files, not {len(paths)}.")
    if any("\0" in str(path) for path in paths if isinstance(path, Path)):
        raise InputError("The name of a file cannot hold a null character.")
    return paths


def _read_runs(paths: list[Source], given: ReadOptions) -> list[Readings]:
    if given.side_by_side:
        return [_read_table(paths, given)]
    parts = []
    try:
        for index, path in enumerate(paths):
            options = _for_file(given, index, len(paths))
            parts.append(_read_scan(path, options) if _is_scan(path) else _read_table([path], options))
    except OptionNeeded as needed:
        from magmapper.files.tables.formats.pasting import side_by_side_question

        is_short = {"columns", "fixed_mm", "grid_axes"} & set(needed.options)
        may_be_one = len(paths) > 1 and not parts and is_short and not any(map(_is_scan, paths))
        if may_be_one and (question := side_by_side_question(paths, given)):
            others = needed.questions if question.is_optional else ()
            raise OptionNeeded(
                needed.path, [question, *others], needed.preview if others else Preview()
            ) from None
        raise
    return parts


def _for_file(options: ReadOptions, index: int, count: int) -> ReadOptions:
    """With this file's own value from a list such as z=0/10/20."""

    def own(found: re.Match[str]) -> str:
        if len(values := found[0].split("/")) != count:
            raise InputError(f"The fixed coordinate {found[0]} has {len(values)} values for {count} files.")
        return values[index]

    return replace(options, fixed_mm=options.fixed_mm and re.sub(r"[^=,;]*/[^,;]*", own, options.fixed_mm))


def _read_scan(path: Path, options: ReadOptions) -> Readings:
    from magmapper.files.scan_file import read_scan

    with stage(f"Reading {path.name}"):
        readings = with_lag(read_scan(path, calibration=options.calibration), options.lag)
    return with_axes(readings, options.axes) if options.axes else readings


def _read_table(paths: list[Source], options: ReadOptions) -> Readings:
    from magmapper.files.tables.reading import read_table  # pandas is slow to load, and scans do without

    with stage(f"Reading {paths[0].name if isinstance(paths[0], Path) else 'a DataFrame'}"):
        return read_table(paths, options)


def _scan_points(path: Path, options: ReadOptions) -> tuple[Points, str | None]:
    options.refuse_table_options(path)
    scan = _read_scan(path, options)
    names = np.array([sheet.name for sheet in scan.context.probes])
    points = Points(
        *(scan.positions_mm, scan.t_s, scan.rows, scan.context.notes),
        *(names[scan.probe] if any(names) else None, scan.orientation, scan.logged),
        summary=summary_line(scan.context.source),
    )
    return points, scan.context.source.get("started")


def _table_points(path: Source, options: ReadOptions) -> tuple[Points, str | None]:
    from magmapper.files.tables.formats.loading import load_table
    from magmapper.files.tables.meaning.quantities import read_quantities

    table = load_table(path, options)
    found = read_quantities(table, options, with_field=False)
    good = ~found.unusable
    points = Points(
        found.positions_mm[good],
        None if found.t_s is None else found.t_s[good],
        table.lines[good],
        tuple(table.notes),
        np.array(found.probe_names)[found.probe[good]] if found.probe_names else None,
        None if found.orientation is None else found.orientation[good],
        {name: values[good] for name, values in found.logged.items()},
        summary=summary_line({"path": str(table.path), **found.source}),
    )
    return points, found.source.get("started")


def _without_listed(readings: Readings, text: str) -> Readings:
    unwanted, is_joined = np.zeros(len(readings), bool), len(readings.context.runs) > 1
    for item in re.findall(r"[^\s,;]+", text):
        found = re.fullmatch(r"(?:(\d{1,3}):)?(\d{1,9})(?:-(\d{1,9}))?", item)
        if not found or (is_joined and not found[1]):
            example = "2:17 or 1:20-25, with the file's place before the colon" if is_joined else "4 or 20-25"
            raise InputError(f"Rows to leave out are given as {example}; not {item}.")
        rows = (readings.rows >= int(found[2])) & (readings.rows <= int(found[3] or found[2]))
        if not (rows := rows & (readings.run == int(found[1] or 1) - 1)).any():
            raise InputError(f"There is no reading {item} to leave out.")
        unwanted |= rows
    if unwanted.all():
        raise InputError(f"Leaving out {text} leaves no readings.")
    note = f"{unwanted.sum():,} of the readings are left out on request: {text}."
    return readings.select(~unwanted).with_context(notes=(*readings.context.notes, note))


def _with_elements(readings: Readings, text: str) -> Readings:
    """One position serves all three elements, as for a probe of one axis."""
    try:
        numbers = np.array(re.findall(r"[^\s,;()\[\]]+", text.replace("−", "-")), dtype=float)
        x, y, z = map(as_triple, np.broadcast_to(np.asarray_chkfinite(numbers).reshape(-1, 3), (3, 3)))
    except ValueError:
        raise InputError(
            "Element positions are x,y,z in mm for each of the elements of Bx, By and Bz, "
            f"such as 2,0,0;0,2,0;0,0,2, or one x,y,z for all; not {text}."
        ) from None
    sheets = readings.context.probes or (ProbeSheet(),)
    return readings.with_context(probes=tuple(replace(one, element_positions_mm=(x, y, z)) for one in sheets))
