"""The formats that a map is exported in, and how one is chosen."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from magmapper.errors import InputError
from magmapper.remedies import Remedy


@dataclass(frozen=True)
class Format:
    name: str
    title: str
    suffixes: tuple[str, ...]
    """The usual one first."""
    holds_errors: bool = True
    masking: str = "hold NaN"
    """What becomes of nodes that the map does not cover."""
    holds_simulated_mark: bool = True
    holds_warnings: bool = True


_FADES = ", so a tracked particle sees the field fade to zero in the cells next to them"
_OPERA: dict[str, Any] = {
    "holds_errors": False,
    "masking": "hold zero" + _FADES,
    "holds_simulated_mark": False,
    "holds_warnings": False,
}
MULTIPOLES = Format("multipoles", "Multipole coefficients", (".multipoles.csv", ".json"))
FORMATS = {
    entry.name: entry
    for entry in (
        Format("csv", "CSV table", (".csv",), masking="are left out", holds_warnings=False),
        Format("nexus", "NeXus HDF5", (".nxs", ".nx5", ".nexus", ".h5", ".hdf5")),
        Format("vti", "VTK image", (".vti",)),
        Format("openpmd", "openPMD FieldMesh", (".pmd.h5", ".openpmd.h5", ".pmd")),
        Format(
            "g4beamline",
            "G4beamline map",
            (".g4bl", ".blfieldmap"),
            False,
            "are left out, and count as zero" + _FADES,
        ),
        Format("opera", "Opera table as TOPAS reads it", (".TABLE", ".opera"), **_OPERA),
        Format("opera-native", "Opera table as Opera writes it", (".native.table",), **_OPERA),
        Format("nifti", "NIfTI of B0 in Hz", (".nii.gz", ".nii"), holds_errors=False),
        MULTIPOLES,
    )
}
_OTHER_NAMES = {
    "vtk": "vti",
    "g4bl": "g4beamline",
    "nxs": "nexus",
    "nii": "nifti",
    "topas": "opera",
    "multipole": "multipoles",
}


def choose_format(path: Path, name: str | None = None) -> Format:
    """The format called `name`, or else the one with the longest suffix that `path` ends in."""
    if name is not None:
        if (chosen := FORMATS.get(_OTHER_NAMES.get(name.lower(), name.lower()))) is None:
            raise InputError(f"There is no format {name}. Use {', '.join(FORMATS)}.")
        return chosen
    by_suffix = {suffix.lower(): entry for entry in FORMATS.values() for suffix in entry.suffixes}
    if not (fitting := [suffix for suffix in by_suffix if path.name.lower().endswith(suffix)]):
        raise InputError(
            f"The name {path.name} does not tell the format, which may be {', '.join(FORMATS)}.",
            remedies=[Remedy("choose one", format=None)],
        )
    return by_suffix[max(fitting, key=len)]
