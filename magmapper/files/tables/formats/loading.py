"""Opening a file as a Table, by its kind."""

import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from magmapper.errors import InputError
from magmapper.files import hdf5
from magmapper.files.exports import hdf5_grids, vti
from magmapper.files.outputs import Content, content_of
from magmapper.files.tables.formats.archives import is_archive, is_zip, unpacked
from magmapper.files.tables.formats.frames import frame_table
from magmapper.files.tables.formats.matrices import MATRIX_SUFFIXES, read_matrices
from magmapper.files.tables.formats.openpmd import is_openpmd, read_openpmd
from magmapper.files.tables.formats.summaries import leave_out_summaries
from magmapper.files.tables.formats.text import parse_text, read_text
from magmapper.files.tables.limits import MAX_COLUMNS, require_cells, require_table_file
from magmapper.files.tables.options import OptionNeeded, ReadOptions
from magmapper.files.tables.table import Table
from magmapper.physics.arrays import AXES
from magmapper.physics.calibration.tumble import EARTH_SPAN_uT
from magmapper.physics.labels.names import parse_name
from magmapper.physics.labels.units import Unit


def load_table(path: Path | pd.DataFrame, options: ReadOptions) -> Table:
    if not isinstance(path, Path):
        leave_out_summaries(table := frame_table(path))
        return table
    require_table_file(path)
    if not is_archive(path):
        return _finished(path, _load(path, options))
    with unpacked(path, options.sheet) as inner:
        try:
            table = _finished(inner, _load(inner, replace(options, sheet=None) if is_zip(path) else options))
        except OptionNeeded as needed:
            raise OptionNeeded(path, needed.questions, needed.preview, needed.notes) from None
        except InputError as error:
            raise InputError(error.message.replace(str(inner), str(path)), remedies=error.remedies) from None
    table.path = path
    return table


def _finished(path: Path, table: Table) -> Table:
    # What a map predicts for a probe holds that probe's flaws, and has times or probes to show for it.
    is_of_a_probe = {"t", "probe"} & {parse_name(name).quantity for name in table.header}
    table.computed |= not is_of_a_probe and content_of(path) is Content.EXPORT
    leave_out_summaries(table)
    return table


def _load(path: Path, options: ReadOptions) -> Table:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        from magmapper.files.tables.formats.workbooks import sheet_text

        return parse_text(path, io.StringIO(sheet_text(path, options.sheet)), options.decimal)
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{path}: {suffix} workbooks are not read. Save it as xlsx or CSV.")
    if suffix in (".yaml", ".yml"):
        raise InputError(f"{path} is a YAML file, such as a plan. Give a scan (.h5) or a table.")
    if suffix == ".json":
        return _json_table(path)
    if suffix in MATRIX_SUFFIXES:
        return read_matrices(path, options.sheet, options.grid_axes)
    if vti.is_vti(path):
        return vti.read_vti(path)
    if hdf5_grids.is_hdf5(path):
        is_foreign = hdf5.format_of(path) == "" and is_openpmd(path)
        return read_openpmd(path, options.sheet) if is_foreign else hdf5_grids.read_grid(path)
    return read_text(path, options.encoding, options.decimal)


def _json_table(path: Path) -> Table:
    """A list of rows, or named lists of equal length. A list of vectors makes three columns."""
    try:
        content = json.loads(path.read_bytes())
        if isinstance(content, dict):
            content = {name: values for name, values in content.items() if isinstance(values, list)}
        elif isinstance(content, list):  # rows that are ragged, or have names of their own, are filled up
            names = {name for row in content if isinstance(row, dict) for name in row}
            widths = [len(row) for row in content if isinstance(row, list)]
            require_cells(path, len(content) * max([len(names), *widths]))
        frame = pd.DataFrame(content)
    except InputError:
        raise
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not JSON that holds rows, or lists of equal length: {error}.") from None
    if frame.empty or len(frame.columns) > MAX_COLUMNS:
        raise InputError(f"{path} holds no table of up to {MAX_COLUMNS} columns.")
    header, columns = [], []
    for name, cells in frame.items():
        if all(isinstance(cell, list) and len(cell) == 3 for cell in cells):
            header += [f"{axis}_{name}" for axis in AXES]
            columns += [pd.Series(component) for component in zip(*cells, strict=True)]
        else:
            header.append(name if isinstance(name, str) else "")
            columns.append(cells)
    table = Table(path, header, [pd.DataFrame(dict(enumerate(columns)))], np.arange(len(frame)) + 1)
    if set(frame) <= {"mag", "grav"} and "x_mag" in header and _spans_the_earths_field_in_uT(table):
        table.units["field"] = Unit("field", 1.0, "uT")
    return table


def _spans_the_earths_field_in_uT(table: Table) -> bool:
    """CircuitPython's mag_cal files should hold µT, but some of its sensor drivers stray."""
    vectors = pd.DataFrame(table.numbers([table.header.index(f"{axis}_mag") for axis in AXES]))
    return bool(EARTH_SPAN_uT[0] < (vectors.max() - vectors.min()).max() / 2 < EARTH_SPAN_uT[1])
