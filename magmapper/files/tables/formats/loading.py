"""Opening a file as a Table, by its kind."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from magmapper.errors import InputError
from magmapper.files import hdf5
from magmapper.files.exports import hdf5_grids, vti
from magmapper.files.outputs import Content, content_of
from magmapper.files.tables.formats.archives import is_archive, unpacked
from magmapper.files.tables.formats.array_files import ARRAY_SUFFIXES, load_variables
from magmapper.files.tables.formats.frames import frame_table
from magmapper.files.tables.formats.grids import add_nodes, of_rows, parse_axes, with_a_row_for_each_node
from magmapper.files.tables.formats.matrices import is_table, matrix_table
from magmapper.files.tables.formats.odd_texts import unwrap_cells
from magmapper.files.tables.formats.openpmd import is_openpmd, read_openpmd
from magmapper.files.tables.formats.summaries import leave_out_summaries
from magmapper.files.tables.formats.text import parse_text, read_text
from magmapper.files.tables.formats.workbooks import WORKBOOK_SUFFIXES, sheet_text
from magmapper.files.tables.limits import require_table_file
from magmapper.files.tables.options import OptionNeeded, ReadOptions, choice
from magmapper.files.tables.table import Table
from magmapper.physics.arrays import AXES
from magmapper.physics.calibration.tumble import EARTH_SPAN_uT
from magmapper.physics.labels.names import parse_name
from magmapper.physics.labels.units import Unit


def load_table(path: Path | pd.DataFrame, options: ReadOptions) -> Table:
    if not isinstance(path, Path):
        return _arranged(frame_table(path), options)
    require_table_file(path)
    if not is_archive(path):
        return _finished(path, _load(path, options))
    with unpacked(path, options.sheet) as (inner, member, sheet):
        try:
            table = _finished(inner, _load(inner, replace(options, sheet=sheet)))
        except OptionNeeded as needed:
            questions = [
                choice("sheet", one.text, "choose one", [member + name for name in one.choices])
                if one.option == "sheet"
                else one
                for one in needed.questions
            ]
            raise OptionNeeded(path, questions, needed.preview, needed.notes) from None
        except InputError as error:
            raise InputError(error.message.replace(str(inner), str(path)), remedies=error.remedies) from None
    table.path = path
    return table


def _finished(path: Path, table: Table) -> Table:
    # What a map predicts for a probe holds that probe's flaws, and has times or probes to show for it.
    is_of_a_probe = {"t", "probe"} & {parse_name(name).quantity for name in table.header}
    table.computed |= not is_of_a_probe and content_of(path) is Content.EXPORT
    return table


def _arranged(table: Table, options: ReadOptions) -> Table:
    """Its rows are readings, or else its cells are a matrix as a saved array is."""
    leave_out_summaries(table)
    unwrap_cells(table)
    table = with_a_row_for_each_node(table, axes := parse_axes(options.grid_axes))
    rows, width = len(table.lines), len(table.header)
    is_matrix = len(axes) == 2 and width > 1 and not of_rows(axes, rows)
    if not is_matrix and (any(table.header) or is_table(rows, width)):
        if axes:
            add_nodes(table, axes)
        return table
    if table.faults:
        line = min(table.faults)
        raise InputError(f"{table.path}, line {line}: {table.faults[line]} A matrix cannot do without a row.")
    cells = table.numbers(range(width))
    matrix = matrix_table(table.path, {"": cells[:, ~np.isnan(cells).all(axis=0)]}, None, options)
    return replace(matrix, units=table.units, notes=table.notes, simulated=table.simulated)


def _load(path: Path, options: ReadOptions) -> Table:
    suffix = path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        return _arranged(parse_text(path, io.StringIO(sheet_text(path, options.sheet)), options), options)
    if suffix in (".yaml", ".yml"):
        raise InputError(f"{path} is a YAML file, such as a plan. Give a scan (.h5) or a table.")
    if suffix in ARRAY_SUFFIXES:
        return _arrays(path, options)
    if vti.is_vti(path):
        return vti.read_vti(path)
    if hdf5_grids.is_hdf5(path):
        if hdf5.format_of(path) != "":
            return hdf5_grids.read_grid(path)
        return read_openpmd(path, options.sheet) if is_openpmd(path) else _arrays(path, options)
    text = read_text(path, options)
    return (
        _arranged(text, options) if isinstance(text, Table) else matrix_table(path, {"": text}, None, options)
    )


def _arrays(path: Path, options: ReadOptions) -> Table:
    table = matrix_table(path, variables := load_variables(path), options.sheet, options)
    is_mag_cal = (
        path.suffix.lower() == ".json" and set(variables) <= {"mag", "grav"} and "x mag" in table.header
    )
    if is_mag_cal and _spans_the_earths_field_in_uT(table):
        table.units["field"] = Unit("field", 1.0, "uT")
    return table


def _spans_the_earths_field_in_uT(table: Table) -> bool:
    """CircuitPython's mag_cal files should hold µT, but some of its sensor drivers stray."""
    vectors = pd.DataFrame(table.numbers([table.header.index(f"{axis} mag") for axis in AXES]))
    return bool(EARTH_SPAN_uT[0] < (vectors.max() - vectors.min()).max() / 2 < EARTH_SPAN_uT[1])
