"""Opening what a map is compared with: another map, a solver's table, described coils or a rig file."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from magmapper.acquire.quantities import Name, Number
from magmapper.acquire.rigs.rig_file import load_rig
from magmapper.acquire.rigs.rig_schema import PairGeometry
from magmapper.analysis.coil_fields import currents_of
from magmapper.analysis.design import DrivenCoils
from magmapper.errors import InputError
from magmapper.files.calibration_file import MAX_COILS
from magmapper.files.data import read
from magmapper.files.outputs import Content, content_of
from magmapper.files.yaml_file import Document, FileModel
from magmapper.maps.field_map import FieldMap, load_map
from magmapper.physics.readings import Readings
from magmapper.remedies import Remedy


class DescribedCoil(PairGeometry):
    current_A: Number | None = None


class CoilsFile(FileModel):
    coils: Annotated[dict[Name, DescribedCoil], Field(min_length=1, max_length=MAX_COILS)]


def load_model(
    path: str | PathLike[str],
    *,
    currents_A: Mapping[str, float] | None = None,
    measured: FieldMap | None = None,
    **options: Any,
) -> FieldMap | Readings | DrivenCoils:
    """Open a map, a table or a YAML file of coils, as the second argument of `compare`.

    Args:
        currents_A: For coils, by name. They replace those in the file.
        measured: A map whose currents the coils carry if neither the file nor `currents_A` gives any.
        options: For a table, those of `read`.
    """
    path = Path(path)
    if path.suffix.lower() in (".yaml", ".yml"):
        return _driven_coils(path, currents_A or {}, currents_of(measured) if measured else {})
    if currents_A:
        raise InputError(f"Currents are for a YAML file of coils, which {path} is not.")
    return load_map(path) if path.is_file() and content_of(path) is Content.MAP else read(path, **options)


def _driven_coils(path: Path, given: Mapping[str, float], recorded: Mapping[str, float]) -> DrivenCoils:
    document = Document.read(path)
    if document.has("stage"):
        coils, stated = load_rig(path, calibrated=False).coils, {}
    else:
        described = document.validate(CoilsFile).coils
        coils = tuple(one.coil(name) for name, one in described.items())
        stated = {name: one.current_A for name, one in described.items() if one.current_A is not None}
    currents = {name: current for name, current in ({**stated, **given} or recorded).items() if current}
    if unknown := sorted(currents.keys() - {coil.name for coil in coils}):
        raise InputError(f"{path} gives no geometry for coil {unknown[0]}.")
    if not currents:
        raise InputError(
            f"Neither {path} nor the map gives a current for any coil.",
            remedies=[Remedy("state them", currents_A=None)],
        )
    return DrivenCoils(coils, currents)
