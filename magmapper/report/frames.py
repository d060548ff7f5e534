"""Readings and maps as pandas DataFrames or an xarray Dataset, under the names of our own table's header."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from magmapper.analysis.summary_text import warning_lines
from magmapper.files.exports.grid import Grid, GridField
from magmapper.files.tables.regions import parse_region
from magmapper.files.tables.writing import FIELD_NAMES, POSITION_NAMES, SIGMA_NAMES, SIMULATED_COLUMN
from magmapper.maps.evaluation import Values, field_at
from magmapper.maps.field_map import FieldMap
from magmapper.maps.sampling import GridSampler, MaskedMap
from magmapper.physics.arguments import as_numbers
from magmapper.physics.arrays import AXES, Array, Mask, as_triple
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.readings import Readings
from magmapper.progress import stage

if TYPE_CHECKING:
    from pandas import DataFrame
    from xarray import Dataset


def readings_frame(readings: Readings) -> "DataFrame":
    """See `Readings.to_dataframe`."""
    from pandas import DataFrame

    context, own = readings.context, "" if readings.orientation is None else "probe_"
    columns: dict[str, Any] = dict(zip(POSITION_NAMES, readings.positions_mm.T, strict=True))
    columns |= zip(FIELD_NAMES, readings.field_uT.T, strict=True)
    for names, values in ((FIELD_NAMES, readings.values_uT), (SIGMA_NAMES, readings.sigma_uT)):
        if values is not None:
            columns |= {own + name: column for name, column in zip(names, values.T, strict=True)}
    columns |= {"B_uT": readings.magnitude_uT, "sigma_B_uT": readings.sigma_magnitude_uT, "t_s": readings.t_s}
    columns |= {name: values for name, values in readings.logged.items() if values.ndim == 1}
    for coil in dict.fromkeys(coil for setting in context.settings for coil in setting.currents_A):
        currents = np.array([setting.currents_A.get(coil, 0.0) for setting in context.settings])
        columns[f"I_{coil}_A"] = currents[readings.setting]
    for name, labels in (("probe", [sheet.name for sheet in context.probes]), ("run", context.runs)):
        if len(labels) > 1 or getattr(readings, name).any():
            columns[name] = np.array(labels)[getattr(readings, name)] if labels else getattr(readings, name)
    if (readings.roles != "map").any():
        columns["role"] = readings.roles
    frame = DataFrame({name: values for name, values in columns.items() if values is not None})
    if context.simulated:
        frame[SIMULATED_COLUMN] = 1
    return frame.dropna(axis="columns", how="all") if len(frame) else frame


def map_frame(field_map: FieldMap, positions_mm: Array, wanted: Mask, given: Any) -> "DataFrame":
    """With NaN at the positions that are not `wanted`. `given` is the points as they came."""
    from pandas import DataFrame

    columns = dict(zip(POSITION_NAMES, positions_mm.T, strict=True))
    for name, values in _named(field_at(field_map, positions_mm[wanted], extrapolate=True)).items():
        columns[name] = np.full(len(wanted), np.nan)
        columns[name][wanted] = values
    frame = DataFrame(columns, given.index if isinstance(given, DataFrame) else None)
    if field_map.simulated:
        frame[SIMULATED_COLUMN] = 1
    frame.attrs.update(_attributes(field_map))
    return frame


@stage("Evaluating the grid")
def map_grid(
    field_map: FieldMap,
    step_mm: ArrayLike | None,
    shape: ArrayLike | None,
    region: str | Volume | None,
    errors: bool,
    extrapolate: bool,
) -> "Dataset":
    """See `FieldMap.to_xarray`."""
    from xarray import Dataset

    volume = parse_region(region, field_map.volume.bounds_mm) if isinstance(region, str) else region
    grid = _grid(volume or field_map.volume, step_mm, shape)
    sampler = GridSampler(MaskedMap(field_map, volume, extrapolate), grid, errors and field_map.has_std)
    variables: dict[str, Array] = {}
    for block in GridField(grid, sampler.sample, sampler.with_errors, "", field_map.simulated).blocks():
        strength = [] if field_map.readings.magnitude_uT is None else [np.linalg.norm(block.field_uT, axis=1)]
        if strength and sampler.with_errors:
            strength.append(np.full(len(block.covered), np.nan))
            strength[1][block.covered] = field_map.std_strength(
                block.positions_mm[block.covered], extrapolate=True
            )
        for name, values in _named(Values(block.field_uT, block.sigma_uT, tuple(strength))).items():
            part = variables.setdefault(name, np.empty(grid.shape))[block.where]
            part[:] = values.reshape(part.shape)
    return Dataset(
        {
            name: (tuple(AXES), values, {"units": "µT", "long_name": name.removesuffix("_uT")})
            for name, values in variables.items()
        },
        {axis: (axis, grid.ticks_mm(index), {"units": "mm"}) for index, axis in enumerate(AXES)},
        _attributes(field_map),
    )


def _grid(volume: Volume, step_mm: ArrayLike | None, shape: ArrayLike | None) -> Grid:
    """Unlike a file's grid, it may have one node across a plane or line that is thinner than a step."""
    size = 2 * volume.half_size_mm
    if step_mm is None or (step := as_numbers(step_mm, "step_mm")).shape not in ((), (3,)):
        return Grid.within(volume.bounds_mm, step_mm, shape)
    grid = Grid.within(volume.bounds_mm, np.minimum(step, size), shape)
    is_thin = step > size * (1 + 1e-6)
    nx, ny, nz = np.where(is_thin, 1, grid.shape).tolist()
    return replace(
        grid, origin_mm=as_triple(np.where(is_thin, volume.center_mm, grid.origin_mm)), shape=(nx, ny, nz)
    )


def _named(values: Values) -> dict[str, Array]:
    named = dict(zip(FIELD_NAMES, values.field_uT.T, strict=True))
    if values.sigma_uT is not None:
        named |= zip(SIGMA_NAMES, values.sigma_uT.T, strict=True)
    return named | dict(zip(("B_uT", "sigma_B_uT"), values.strength_uT, strict=False))


def _attributes(field_map: FieldMap) -> dict[str, Any]:
    """Texts and whole numbers, which netCDF can store."""
    warnings = "\n".join(warning_lines(field_map.summary)) if field_map.summary else ""
    return {"method": field_map.method, "simulated": int(field_map.simulated), "warnings": warnings}
