"""The formats that a map is exported in, and how one is chosen."""

from dataclasses import dataclass
from pathlib import Path

from magmapper.errors import InputError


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


_FADES = ", so a tracked particle sees the field fade to zero in the cells next to them"
MULTIPOLES = Format("multipoles", "Multipole coefficients", (".multipoles.csv", ".json"))
FORMATS = {
    entry.name: entry
    for entry in (
        Format("csv", "CSV table", (".csv",), masking="are left out"),
        Format("nexus", "NeXus HDF5", (".nxs", ".nx5", ".nexus", ".h5", ".hdf5")),
        Format("vti", "VTK image", (".vti",)),
        Format("openpmd", "openPMD FieldMesh", (".pmd.h5", ".openpmd.h5", ".pmd")),
        Format("g4beamline", "G4beamline map", (".g4bl", ".blfieldmap"), False, "are left out" + _FADES),
        Format("opera", "Opera table", (".table", ".opera"), False, "hold zero" + _FADES, False),
        MULTIPOLES,
    )
}
_OTHER_NAMES = {"vtk": "vti", "g4bl": "g4beamline", "nxs": "nexus", "multipole": "multipoles"}


def choose_format(path: Path, name: str | None = None) -> Format:
    """The format called `name`, or else the one with the longest suffix that `path` ends in."""
    if name is not None:
        if (chosen := FORMATS.get(_OTHER_NAMES.get(name.lower(), name.lower()))) is None:
            raise InputError(f"There is no format {name}. Use {', '.join(FORMATS)}.")
        return chosen
    by_suffix = {suffix: entry for entry in FORMATS.values() for suffix in entry.suffixes}
    if not (fitting := [suffix for suffix in by_suffix if path.name.lower().endswith(suffix)]):
        raise InputError(
            f"The name {path.name} does not tell the format. Give --format: {', '.join(FORMATS)}."
        )
    return by_suffix[max(fitting, key=len)]
