"""Excel workbooks. A sheet is handed on as tab-separated text, so that its rows are its lines."""

import csv
import datetime
import io
import warnings
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from magmapper.errors import InputError
from magmapper.files.tables.formats.layout import separator_of
from magmapper.files.tables.limits import MAX_TITLE_LINES, require_cells, require_unpacked_size
from magmapper.files.tables.options import OptionNeeded, Preview, choice
from magmapper.files.tables.table import PREVIEW_ROWS
from magmapper.progress import pulse


def sheet_text(path: Path, name: str | None) -> str:
    """The sheet called `name`, or else the only one that holds rows of numbers."""
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which say nothing of the values
        try:
            require_unpacked_size(path, sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()))
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            return _text(path, _chosen(path, sheets, name))
        except InputError:
            raise
        except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
            raise InputError(f"{path} is damaged or not an xlsx workbook: {error}") from None


def _chosen(path: Path, sheets: list[Any], name: str | None) -> Any:
    if name is None:
        openings = [(sheet, _text(path, sheet, MAX_TITLE_LINES).splitlines()) for sheet in sheets]
        counts = {sheet: list(map(separator_of, lines)).count("\t") for sheet, lines in openings}
        fitting = sorted(filter(counts.get, sheets), key=lambda sheet: -counts[sheet]) or sheets[:1]
    else:
        fitting = [sheet for sheet in sheets if sheet.title.casefold() == name.casefold()]
    if len(fitting) == 1:
        return fitting[0]
    titles = tuple(sheet.title for sheet in fitting or sheets)
    cause = "several sheets hold numbers" if fitting else f"no sheet is called {name}"
    rows = tuple(
        tuple(line.split("\t")) for line in _text(path, (fitting or sheets)[0], PREVIEW_ROWS).splitlines()
    )
    question = choice("sheet", f"{cause}.", "choose one", titles)
    raise OptionNeeded(path, [question], Preview(rows=rows))


def _text(path: Path, sheet: Any, row_limit: int | None = None) -> str:
    sheet.reset_dimensions()  # some programs state a wrong size, which would hide rows
    text, cells = io.StringIO(), 0
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    for row in islice(sheet.iter_rows(values_only=True), row_limit):
        pulse()
        require_cells(path, cells := cells + len(row))
        writer.writerow(map(_cell, row))
    return text.getvalue()


def _cell(value: Any) -> str:
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return "" if value is None else " ".join(str(value).split())
