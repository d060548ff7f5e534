"""Handing a map to other programs: as a grid, as multipole coefficients or as a Magpylib source."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from magmapper.errors import InputError
from magmapper.files.exports import hdf5_grids, nifti, text_grids, tracking_codes, vti
from magmapper.files.exports.formats import MULTIPOLES, Format, choose_format
from magmapper.files.exports.grid import Grid, GridField
from magmapper.files.exports.multipoles import write_multipoles
from magmapper.files.outputs import Content, require_output
from magmapper.files.tables.regions import parse_region
from magmapper.files.tables.writing import SIMULATED_TITLE
from magmapper.maps.field_map import FieldMap
from magmapper.maps.interpolation import Interpolation, interpolation_error
from magmapper.maps.projection import DEFAULT_ORDER, multipoles
from magmapper.maps.sampling import GridSampler, MaskedMap
from magmapper.physics.arrays import Array, nodes_of
from magmapper.physics.geometry.volumes import Sphere, Volume
from magmapper.physics.labels.units import PROTON_HZ_PER_uT
from magmapper.physics.units import field_text
from magmapper.progress import stage
from magmapper.remedies import Remedy
from magmapper.version import VERSION

if TYPE_CHECKING:
    from magpylib.misc import CustomSource

MAX_NAME_LENGTH = 200
_WRITERS: dict[str, Callable[[Path, GridField], None]] = {
    "csv": text_grids.write_csv,
    "nexus": hdf5_grids.write_nexus,
    "vti": vti.write_vti,
    "openpmd": hdf5_grids.write_openpmd,
    "g4beamline": text_grids.write_g4beamline,
    "opera": text_grids.write_opera,
    "opera-native": partial(text_grids.write_opera, native=True),
}
_USAGE = {
    "openpmd": tracking_codes.for_bmad,
    "g4beamline": tracking_codes.for_g4beamline,
    "opera": tracking_codes.for_topas,
}
_BALL_TICKS = np.linspace(-1, 1, 21)
_FOR_MASKED_NODES = (
    Remedy("choose a box within the map", region=None),
    Remedy("fill the masked nodes", extrapolate=True),
)


@dataclass(frozen=True)
class Export:
    """What was written."""

    path: Path
    format: str
    simulated: bool
    lines: tuple[str, ...]
    """All that the user should be told."""
    grid: Grid | None = None
    masked_nodes: int = 0
    interpolation: Interpolation | None = None
    warnings: tuple[str, ...] = ()
    """The map's own. They are among `lines`, and in the file if its format has a place for them."""
    remedies: tuple[Remedy, ...] = ()
    """For the masked nodes."""


@stage("Exporting")
def export(
    field_map: FieldMap,
    path: str | PathLike[str],
    format: str | None = None,
    *,
    step_mm: ArrayLike | None = None,
    shape: ArrayLike | None = None,
    region: str | Volume | None = None,
    errors: bool = True,
    extrapolate: bool = False,
    order: int | None = None,
    unit: str | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], object] | None = None,
) -> Export:
    """Write the map in `format`, or in the one that the file's name tells.

    `step_mm` or `shape`, each one number or three, sets the grid. It spans `region`, or the map's volume.
    Nodes outside either are masked; `extrapolate` fills those that are only outside the map.
    For multipoles, `region` is the reference sphere and `order` the highest degree.
    A CSV table's fields are in `unit`, such as "T" or "G", or else in µT.
    An earlier export at `path` is replaced; a map, calibration or table only with `overwrite`.
    `progress` is called with the nodes done and the nodes in all. `on_progress` does this for any job.
    """
    path = Path(path)
    chosen = choose_format(path, format)
    require_output(path, Content.EXPORT, source=field_map.readings.context.source, overwrite=overwrite)
    if chosen.name == "nifti":
        require_output(nifti.sidecar_path(path), Content.SIDECAR, overwrite=overwrite)
    volume = parse_region(region, field_map.volume.bounds_mm) if isinstance(region, str) else region
    if unit is not None and chosen.name != "csv":
        raise InputError(
            f"Only a CSV table has a choice of unit. A {chosen.title} has its own.",
            remedies=[Remedy("write a table", format="csv")],
        )
    if chosen is MULTIPOLES:
        if step_mm is not None or shape is not None or extrapolate or not errors:
            raise InputError(
                "A step, a shape, extrapolation and leaving out errors are for grids, not multipoles."
            )
        return _export_multipoles(field_map, path, volume, DEFAULT_ORDER if order is None else order)
    if order is not None:
        raise InputError(
            "Only multipoles have an order.", remedies=[Remedy("write those", format=MULTIPOLES.name)]
        )
    grid = Grid.within((volume or field_map.volume).bounds_mm, step_mm, shape)
    masked_map = MaskedMap(field_map, volume, extrapolate)
    interpolation = interpolation_error(grid, masked_map.field)
    sampler = GridSampler(masked_map, grid, errors and chosen.holds_errors and field_map.has_std)

    def sample(points: Array) -> tuple[Array, Array | None]:
        values = sampler.sample(points)
        if progress:
            progress(sampler.done, grid.nodes)
        return values

    title, warnings = _title(field_map), _warnings(field_map)
    source = GridField(grid, sample, sampler.with_errors, title, field_map.simulated, warnings)
    lines = [f"Wrote {path}: {chosen.title}, {grid.describe()}."]
    if chosen.name == "nifti":
        resonance_hz = nifti.write_nifti(path, source, PROTON_HZ_PER_uT)
        lines.append(
            f"Its values are the proton frequency less {resonance_hz / 1e6:.6f} MHz, which is their mean. "
            f"{nifti.sidecar_path(path)} says so too."
        )
    elif unit is not None:
        text_grids.write_csv(path, source, unit)
    else:
        _WRITERS[chosen.name](path, source)
    lines += _grid_notes(chosen, sampler, interpolation)
    if usage := _USAGE.get(chosen.name):
        lines += usage(path, grid, masked_map.wanted)
    return Export(
        path,
        chosen.name,
        field_map.simulated,
        tuple(lines),
        grid,
        sampler.masked,
        interpolation,
        warnings,
        _FOR_MASKED_NODES if sampler.masked else (),
    )


def to_magpylib(field_map: FieldMap, *, extrapolate: bool = False, **placement: Any) -> "CustomSource":
    """The map as a Magpylib source, in m, T and A/m. It gives NaN where the map does not hold.

    `placement` goes to `CustomSource`: position, orientation, style.
    """
    import magpylib

    masked_map = MaskedMap(field_map, None, extrapolate)
    per_tesla = {"B": 1.0, "H": 1 / magpylib.mu_0, "J": 0.0, "M": 0.0}

    def field_func(field: str, observers: Array) -> Array:
        return (
            per_tesla[field] * text_grids.TESLA_PER_UT * masked_map.field(1e3 * np.asarray(observers, float))
        )

    return magpylib.misc.CustomSource(
        field_func=field_func, **{"style_label": _title(field_map), **placement}
    )


def _title(field_map: FieldMap) -> str:
    """It never starts with users' text, and holds no control characters."""
    source = field_map.readings.context.source
    name = str(source.get("name") or PureWindowsPath(source.get("path", "")).name)
    title = f"magmapper {VERSION} {field_map.method} map"
    if name:
        title += f" of {_one_line(name)[:MAX_NAME_LENGTH]}"
    return f"{SIMULATED_TITLE}: {title}" if field_map.simulated else title


def _warnings(field_map: FieldMap) -> tuple[str, ...]:
    """Faults too, which a map holds only if they were accepted."""
    serious = [one for one in field_map.summary.get("findings", ()) if one["severity"] != "info"]
    return tuple(f"{one['severity'].capitalize()}: {_one_line(one['message'])}" for one in serious)


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _grid_notes(chosen: Format, sampler: GridSampler, interpolation: Interpolation | None) -> list[str]:
    notes = []
    if interpolation is None:
        notes.append(
            "No cell has all its corners in the map, so none can be interpolated. Take a finer step."
        )
    else:
        notes.append(
            f"Linear interpolation error at this step: {field_text(interpolation.rms_uT, digits=2)} rms, "
            f"{field_text(interpolation.largest_uT, digits=2)} at most. Half the step gives a quarter of it."
        )
    if sampler.masked:
        notes.append(
            f"{sampler.masked:,} of {sampler.done:,} nodes are masked, outside the map or region: "
            f"they {chosen.masking}."
        )
    if sampler.extrapolated:
        notes.append(f"{sampler.extrapolated:,} of {sampler.done:,} nodes are extrapolated beyond the map.")
    return notes + _map_notes(sampler.source.field_map, chosen)


def _map_notes(field_map: FieldMap, chosen: Format) -> list[str]:
    notes = []
    if not field_map.has_std:
        notes.append(f"A {field_map.method} map has no error bars.")
    elif not chosen.holds_errors:
        notes.append("This format has no place for the error bars. CSV, NeXus and VTK have.")
    if field_map.simulated:
        unmarked = "" if chosen.holds_simulated_mark else " This format has no place to say so."
        notes.append(f"The map is made from SIMULATED data.{unmarked}")
    if warnings := _warnings(field_map):
        notes += warnings
        if not chosen.holds_warnings:
            notes.append("This format has no place for the map's warnings. Pass them on with the file.")
    return notes


def _export_multipoles(field_map: FieldMap, path: Path, sphere: Volume | None, order: int) -> Export:
    if not isinstance(sphere, Sphere | None):
        raise InputError("Multipoles need a sphere as their region, such as r=50 or r=50,z=20.")
    terms = multipoles(field_map, order, sphere)
    ball = nodes_of([_BALL_TICKS] * 3)
    ball = terms.sphere.center_mm + terms.sphere.radius_mm * ball[np.linalg.norm(ball, axis=1) < 1]
    if not field_map.covers(ball).all():
        raise InputError(
            f"The map does not hold throughout the {terms.sphere.describe()}. It may enclose a source, and "
            "multipoles would invent the field there.",
            remedies=[Remedy("choose a sphere within the map", region=None)],
        )
    write_multipoles(path, terms, _title(field_map), field_map.simulated, _warnings(field_map))
    lines = [
        f"Wrote {path}: {len(terms.degree)} multipole coefficients up to degree {order}, "
        f"on a {terms.sphere.describe()}.",
        f"They leave out {field_text(terms.remainder_uT, digits=2)} rms of the field on that sphere.",
        *_map_notes(field_map, MULTIPOLES),
    ]
    return Export(path, MULTIPOLES.name, field_map.simulated, tuple(lines), warnings=_warnings(field_map))
