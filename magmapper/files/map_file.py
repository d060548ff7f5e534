"""The map file: groups of named arrays, the readings behind them, and a JSON description."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np

from magmapper.errors import InputError
from magmapper.files import hdf5
from magmapper.files.instrument_arrays import (
    instrument_from_arrays,
    instrument_from_version_1,
    instrument_to_arrays,
)
from magmapper.files.outputs import Content, require_output
from magmapper.files.sources import files_of
from magmapper.files.tables.options import stored_options
from magmapper.physics.arrays import as_triple
from magmapper.physics.fields.coils import Coil
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.instrument import Instrument
from magmapper.physics.measurement.probe import CommonErrors, Probe, ProbeCalibration, ProbeSheet, Tolerances
from magmapper.physics.readings import PER_ROW, Context, Readings, Setting

FORMAT_VERSION = 3
_FIELD_CHOICES = ("sheet", "columns", "setting", "currents_A", "per_ampere", "branch")
"""The options that pick one of the fields in a file."""
Built = TypeVar("Built")


@dataclass(frozen=True)
class StoredMap:
    description: Mapping[str, Any]
    groups: Mapping[str, Mapping[str, np.ndarray]]
    readings: Readings
    instrument: Instrument


def write_map(path: Path, stored: StoredMap, *, overwrite: bool = False) -> None:
    require_output(path, Content.MAP, source=stored.readings.context.source, overwrite=overwrite)
    rows = {name: values for name in PER_ROW if (values := getattr(stored.readings, name)) is not None}
    rows["context"] = np.array(json.dumps(_context_to_dict(stored.readings.context)))
    with hdf5.writing(path, hdf5.MAP_FORMAT, FORMAT_VERSION) as file:
        file.attrs.update(units="mm, uT, s, A", simulated=stored.readings.context.simulated)
        hdf5.write_array(file, "description", np.array(json.dumps(stored.description)))
        for group_name, arrays in {
            **stored.groups,
            "instrument": instrument_to_arrays(stored.instrument),
            "readings": rows,
            "logged": stored.readings.logged,
        }.items():
            group = file.create_group(group_name, track_order=True)
            for name, values in arrays.items():
                hdf5.write_array(group, name, np.asarray(values))


def read_map(path: Path, build: Callable[[StoredMap], Built]) -> Built:
    """`build` runs inside the guard against damage, so a missing part is reported as that."""
    with hdf5.reading(path, hdf5.MAP_FORMAT, FORMAT_VERSION) as file:
        groups = {
            group_name: {name: hdf5.read_array(dataset) for name, dataset in group.items()}
            for group_name, group in file.items()
            if isinstance(group, h5py.Group)
        }
        rows = groups.pop("readings")
        context = _context_from_dict(json.loads(str(rows.pop("context"))))
        description = json.loads(str(hdf5.read_array(file["description"])))
        readings = Readings(**rows, logged=groups.pop("logged", None), context=context)
        if file.attrs["format_version"] == 1:
            instrument = instrument_from_version_1(
                groups["instrument"], groups["instrument_errors"], description
            )
        else:
            instrument = instrument_from_arrays(groups["instrument"])
        return build(StoredMap(description, groups, readings, instrument))


def default_map_path(data: Sequence[Path], method: str, options: Mapping[str, Any]) -> Path:
    """NAME-METHOD.h5, or the next numbered name if that holds anything but a map of the same field.

    `options` are the keywords of the reading and of the fit.
    """
    endings = chain([""], (f"-{number}" for number in count(2)))
    paths = (Path(f"{data[0].stem}-{method}{ending}.h5") for ending in endings)
    return next(path for path in paths if not path.exists() or _is_map_of(path, data, options))


def _is_map_of(path: Path, data: Sequence[Path], options: Mapping[str, Any]) -> bool:
    def matches(stored: StoredMap) -> bool:
        source = stored.readings.context.source
        files = [Path(one["path"]).resolve() for one in files_of(source)]
        own = stored_options(source.get("options", {})) | stored.description["summary"].get("options", {})
        is_same_choice = all(own.get(name) == options.get(name) for name in _FIELD_CHOICES)
        return is_same_choice and files == [one.resolve() for one in data]

    try:
        return read_map(path, matches)
    except InputError:
        return False


def _context_to_dict(context: Context) -> dict[str, Any]:
    calibration = context.probe_calibration
    arrays = calibration and (calibration.probe.matrix, calibration.probe.offsets_mm, calibration.covariance)
    return {
        "volume": context.volume and context.volume.to_dict(),
        "simulated": context.simulated,
        "settings": [[setting.name, dict(setting.currents_A)] for setting in context.settings],
        "coils": [coil.to_dict() for coil in context.coils],
        "tolerances": context.tolerances and asdict(context.tolerances),
        "computed": context.computed,
        "probes": [asdict(sheet) for sheet in context.probes],
        "runs": context.runs,
        "symmetry": context.symmetry,
        "probe_calibration": arrays and [array.tolist() for array in arrays],
        "common_errors": asdict(context.common_errors),
        "notes": context.notes,
        "source": dict(context.source),
    }


def _context_from_dict(stored: dict[str, Any]) -> Context:
    arrays = [np.array(values) for values in stored["probe_calibration"] or ()]
    return Context(
        volume=stored["volume"] and Volume.from_dict(stored["volume"]),
        simulated=stored["simulated"],
        settings=tuple(Setting(*setting) for setting in stored["settings"]),
        coils=tuple(Coil.from_dict(coil) for coil in stored["coils"]),
        tolerances=stored["tolerances"] and Tolerances(**stored["tolerances"]),
        computed=stored.get("computed", False),
        probes=tuple(map(_sheet_from_dict, stored.get("probes", ()))),
        runs=tuple(stored.get("runs", ())),
        symmetry=tuple(stored.get("symmetry", ())),
        probe_calibration=ProbeCalibration(Probe(*arrays[:2]), arrays[2]) if arrays else None,
        common_errors=CommonErrors(**stored["common_errors"]),
        notes=tuple(stored["notes"]),
        source=_source_from_dict(stored["source"]),
    )


def _source_from_dict(stored: dict[str, Any]) -> dict[str, Any]:
    return stored | {"options": stored_options(stored["options"])} if "options" in stored else stored


def _sheet_from_dict(stored: dict[str, Any]) -> ProbeSheet:
    positions, tolerances = stored["element_positions_mm"], stored["tolerances"]
    return ProbeSheet(
        stored["name"],
        positions and tuple(map(as_triple, positions)),
        tolerances and Tolerances(**tolerances),
        as_triple(stored["delays_s"]),
    )
