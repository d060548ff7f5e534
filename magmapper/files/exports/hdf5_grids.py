"""NeXus NXdata and the openPMD FieldMesh. In both, arrays are indexed by x, y, z."""

from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from magmapper.errors import InputError
from magmapper.files import hdf5
from magmapper.files.exports.grid import BLOCK_NODES, GridField
from magmapper.files.exports.text_grids import TESLA_PER_UT
from magmapper.files.hdf5 import GRID_FORMAT
from magmapper.physics.arrays import AXES, Array, nodes_of
from magmapper.version import VERSION

if TYPE_CHECKING:
    from magmapper.files.tables.table import Table

FORMAT_VERSION = 1
_METRES_PER_MM = 1e-3
_NEXUS_DATA, _MESH = "entry/data", "ExternalFieldPath/1"
_NEXUS_NAMES = [f"B{axis}{ending}" for ending in ("", "_errors") for axis in AXES]
_MESH_NAMES = [f"magneticField{ending}/{axis}" for ending in ("", "Errors") for axis in AXES]
_TESLA_DIMENSION = np.array([0, 1, -2, -1, 0, 0, 0], dtype=float)


def write_nexus(path: Path, source: GridField) -> None:
    with hdf5.writing(path, GRID_FORMAT, FORMAT_VERSION) as file:
        file.attrs.update(NX_class="NXroot", default="entry", creator="magmapper", creator_version=VERSION)
        file.attrs["simulated"] = int(source.simulated)
        data = file.create_group(_NEXUS_DATA)
        data.parent.attrs.update(NX_class="NXentry", default="data")
        data.parent["title"] = data["title"] = source.title
        if source.warnings:
            note = data.parent.create_group("warnings")
            note.attrs["NX_class"] = "NXnote"
            note["description"] = "\n".join(source.warnings)
        data.attrs.update(NX_class="NXdata", signal="Bz", auxiliary_signals=["Bx", "By"], axes=list(AXES))
        for index, axis in enumerate(AXES):
            data.attrs[f"{axis}_indices"] = index
            ticks = data.create_dataset(axis, data=source.grid.ticks_mm(index), fletcher32=True)
            ticks.attrs.update(units="mm", long_name=f"{axis} (mm)")
            ticks.make_scale(axis)  # netCDF readers, such as xarray, go by HDF5's own scales
        for name, dataset in _filled(file, data, _NEXUS_NAMES, source, 1.0, float).items():
            dataset.attrs.update(units="uT", long_name=f"{name.replace('_errors', ' standard error')} (uT)")
            for dimension, axis in zip(dataset.dims, AXES, strict=True):
                dimension.attach_scale(data[axis])


def write_openpmd(path: Path, source: GridField) -> None:
    """Its readers need text as bytes of fixed length. Bmad takes a field that is not complex for zero."""
    grid = source.grid
    with hdf5.writing(path, GRID_FORMAT, FORMAT_VERSION) as file:
        file.attrs.update(
            openPMD=np.bytes_("2.0.0"),
            openPMDextension=np.bytes_("BeamPhysics"),
            dataType=np.bytes_("openPMD"),
            externalFieldPath=np.bytes_("/ExternalFieldPath/%T/"),
            software=np.bytes_("magmapper"),
            softwareVersion=np.bytes_(VERSION),
            simulated=int(source.simulated),
        )
        if source.warnings:
            file.attrs["comment"] = np.bytes_("\n".join(source.warnings).encode())
        mesh = file.create_group(_MESH)
        mesh.attrs.update(
            name=np.bytes_(source.title.encode()),
            eleAnchorPt=np.bytes_("center"),
            gridGeometry=np.bytes_("rectangular"),
            axisLabels=np.array(list(AXES), dtype="S1"),
            gridLowerBound=np.zeros(3, dtype=int),
            gridOriginOffset=np.multiply(grid.origin_mm, _METRES_PER_MM),
            gridSpacing=np.multiply(grid.step_mm, _METRES_PER_MM),
            gridSize=grid.shape,
            harmonic=0,
            fieldScale=1.0,
            fundamentalFrequency=0.0,
            RFphase=0.0,
        )
        for dataset in _filled(file, mesh, _MESH_NAMES, source, TESLA_PER_UT, complex).values():
            dataset.attrs.update(unitSI=1.0, unitDimension=_TESLA_DIMENSION, unitSymbol=np.bytes_("T"))


def _filled(
    file: hdf5.NewFile, group: h5py.Group, names: list[str], source: GridField, scale: float, field_type: type
) -> dict[str, h5py.Dataset]:
    """The components and any errors. Each chunk is written whole, and checksummed."""
    _, ny, nz = shape = source.grid.shape
    chunk = (1, min(ny, BLOCK_NODES // nz), nz)
    types = [field_type] * 3 + ([float] * 3 if source.has_errors else [])
    datasets = {
        name: group.create_dataset(name, shape, dtype, chunks=chunk, fletcher32=True)
        for name, dtype in zip(names, types, strict=False)
    }
    for block in source.blocks():
        columns = [*block.field_uT.T, *(() if block.sigma_uT is None else block.sigma_uT.T)]
        slabs = block.where[0].stop - block.where[0].start
        for dataset, values in zip(datasets.values(), columns, strict=True):
            dataset[block.where] = (scale * values.reshape(slabs, -1, nz)).astype(dataset.dtype)
        file.raise_failure()
    return datasets


def is_hdf5(path: Path) -> bool:
    return path.suffix.lower() in (".h5", ".hdf5", ".nxs") or h5py.is_hdf5(path)


def read_grid(path: Path) -> "Table":
    from magmapper.files.exports.grid_table import grid_table, require_readable_size

    if hdf5.format_of(path) == hdf5.MAP_FORMAT:
        raise InputError(
            f"{path} is a magmapper map, which is already fitted. Give the scan or table instead."
        )
    with hdf5.reading(path, GRID_FORMAT, FORMAT_VERSION) as file:
        is_nexus = _NEXUS_DATA in file
        group, names = (file[_NEXUS_DATA], _NEXUS_NAMES) if is_nexus else (file[_MESH], _MESH_NAMES)
        require_readable_size(path, group[names[0]].size)
        ticks = [group[axis][()] for axis in AXES] if is_nexus else _mesh_ticks_mm(group)
        present = names if names[-1] in group else names[:3]
        values = np.column_stack([group[name][()].real.ravel() for name in present])
        if not is_nexus:
            values *= group.attrs["fieldScale"] / TESLA_PER_UT
        sigma = values[:, 3:] if len(present) > 3 else None
        return grid_table(path, nodes_of(ticks), values[:, :3], sigma, bool(file.attrs["simulated"]))


def _mesh_ticks_mm(mesh: h5py.Group) -> list[Array]:
    axes = zip(
        mesh.attrs["gridOriginOffset"], mesh.attrs["gridSpacing"], mesh[_MESH_NAMES[0]].shape, strict=True
    )
    return [((origin + step * np.arange(count)) / _METRES_PER_MM).round(10) for origin, step, count in axes]
