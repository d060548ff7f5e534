"""Spreadsheets. A sheet is handed on as tab-separated text, so that its rows are its lines."""

import csv
import datetime
import io
import zipfile
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CellError, load_workbook

from magmapper.errors import InputError
from magmapper.files.tables.formats.layout import separator_of
from magmapper.files.tables.limits import MAX_TITLE_LINES, require_unpacked_size
from magmapper.files.tables.options import OptionNeeded, Preview, choice
from magmapper.files.tables.table import PREVIEW_ROWS
from magmapper.progress import pulse

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def sheet_text(path: Path, name: str | None) -> str:
    """The sheet called `name`, or else the only one that holds rows of numbers."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                require_unpacked_size(path, sum(entry.file_size for entry in archive.infolist()))
        with path.open("rb") as file, load_workbook(file) as book:
            titles = book.sheet_names
            fitting = [one for one in titles if name is None or one.casefold() == name.casefold()]
            texts = {one: _text(book.get_sheet_by_name(one, load_merged_cells=False)) for one in fitting}
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise InputError(f"{path} is damaged, too large, or not a workbook: {error}") from None
    lines = {one: text.split("\n", MAX_TITLE_LINES)[:-1] for one, text in texts.items()}
    counts = {one: list(map(separator_of, own)).count("\t") for one, own in lines.items()}
    fitting = sorted(filter(counts.get, fitting), key=lambda one: -counts[one]) or fitting[:1]
    if len(fitting) == 1:
        return texts[fitting[0]]
    cause = "several sheets hold numbers." if fitting else f"no sheet is called {name}."
    header, *rows = (tuple(line.rstrip().split("\t")) for line in (lines[fitting[0]] if fitting else [""]))
    question = choice("sheet", cause, "choose one", fitting or titles)
    raise OptionNeeded(path, [question], Preview(header, tuple(rows[:PREVIEW_ROWS])))


def _text(sheet: Any) -> str:
    writer = csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n")
    for row in sheet.to_python(skip_empty_area=False, preserve_errors=True):
        pulse()
        writer.writerow(map(_cell, row))
    return text.getvalue()


def _cell(value: Any) -> str:
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if type(value) is datetime.date:  # a time stamp at midnight comes as one too
        return f"{value} 00:00:00"
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return value.value if isinstance(value, CellError) else " ".join(str(value).split())
