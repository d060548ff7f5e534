"""The lines below a header into blocks of cells. pandas parses them; this module accounts for every line."""

import csv
import io
import re
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from magmapper.errors import InputError
from magmapper.files.tables.formats.layout import (
    COMMENT,
    RULE,
    SPACES,
    Layout,
    separator_of,
    split,
    uncommented,
)
from magmapper.files.tables.limits import MAX_LINE_LENGTH
from magmapper.files.tables.options import OptionNeeded, Preview, choice
from magmapper.files.tables.table import as_numbers, is_number
from magmapper.physics.arrays import Indices, Mask
from magmapper.physics.labels.names import parse_name
from magmapper.progress import pulse


@dataclass
class TextRows:
    path: Path
    layout: Layout
    decimal: str
    numeric: list[int]
    """The columns that hold numbers in the first rows."""
    header_lines: list[str]
    span: tuple[int, int | None]
    """The first and last of the file's lines that are read."""
    blocks: list[pd.DataFrame] = field(default_factory=list)
    lines: list[Indices] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)
    """By line: rows whose cells may have shifted."""
    remarks: list[int] = field(default_factory=list)
    lines_read: int = 0

    def add_whole_file(self, line_count: int) -> bool:
        """Take all the rows of a UTF-8 file if none needs a closer look. pandas reads a file on all cores."""
        first = self.layout.first_row
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", pd.errors.ParserWarning)  # a row is too long
                warnings.simplefilter("error", pd.errors.DtypeWarning)  # text among numbers
                block = self._cells(self.path.resolve(), skiprows=first, header=None, compression=None)
        except (Warning, ValueError, OverflowError):
            return False
        if len(block) != line_count - first or any(block[c].dtype.kind not in "iuf" for c in self.numeric):
            return False
        lines = np.arange(first + 1, line_count + 1)
        if (odd := self._looks_odd(block)).any():
            if block[odd].notna().any(axis=None):
                return False
            block, lines = block[~odd], lines[~odd]
        self._keep(block, lines)
        return True

    def add(self, text: str) -> None:
        """Take the next piece, which holds whole lines."""
        pulse()
        piece, separator = _Piece(text, self.layout.first_row + self.lines_read + 1), self.layout.separator
        # Under a header line of full width, and with `usecols`, pandas takes rows of any length.
        columns = range(len(self.layout.header) + 1)
        content = io.BytesIO(f"{separator.join(map(str, columns))}\n{text}".encode(errors="replace"))
        padded = separator != SPACES and f"{separator} " in text
        try:
            block = self._cells(content, header=0, usecols=columns, skipinitialspace=padded, low_memory=False)
        except (pd.errors.ParserError, OverflowError) as error:
            if start := re.search(r"inside string starting at row (\d+)", str(error)):
                raise self._open_quote(piece.first - 1 + int(start[1])) from None
            raise InputError(f"{self.path} cannot be read as a table: {error}") from None
        starts = self._row_starts(piece, len(block))
        self.lines_read += int(starts[-1]) - piece.first
        lines = starts[:-1]
        if (odd := self._looks_odd(block)).any():
            kept = block.notna().any(axis=1).to_numpy(copy=True)
            for row in np.flatnonzero(odd & kept):
                kept[row] = self._is_row(int(lines[row]), piece.line(lines[row])[:MAX_LINE_LENGTH])
            block, lines = block[kept], lines[kept]
        self._keep(block, lines)

    def _cells(self, source: Path | io.BytesIO, **settings: Any) -> pd.DataFrame:
        """A row for each line, with one column beyond the header's to show a row that is too long."""
        separator = self.layout.separator
        return pd.read_csv(
            source,
            sep=r"\s+" if separator == SPACES else separator,
            decimal="." if separator == "," else self.decimal,
            names=list(range(len(self.layout.header) + 1)),
            index_col=False,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=[""],
            **settings,
        )

    def _keep(self, block: pd.DataFrame, lines: Indices) -> None:
        del block[len(self.layout.header)]
        self.blocks.append(block)
        self.lines.append(lines)

    def _row_starts(self, piece: "_Piece", count: int) -> Indices:
        """The line on which each row starts, and the next line. Only a quoted cell runs over several."""
        if '"' not in piece.text or piece.text.count("\n") == count:
            return np.arange(piece.first, piece.first + count + 1)
        reader = csv.reader(io.StringIO(piece.text), delimiter=self.layout.separator, skipinitialspace=True)
        starts = [piece.first]
        try:
            for _ in reader:
                inside = range(starts[-1] + 1, piece.first + reader.line_num)
                if any(separator_of(piece.line(number)) for number in inside):
                    raise self._open_quote(starts[-1])
                starts.append(inside.stop)
        except csv.Error:
            raise self._open_quote(starts[-1]) from None
        if len(starts) != count + 1:
            raise self._open_quote(piece.first + piece.text.count("\n", 0, piece.text.find('"')))
        return np.array(starts)

    def _open_quote(self, line: int) -> InputError:
        return InputError(
            f"{self.path}, line {line}: a quotation mark is not closed, and hides the rows below."
        )

    def _looks_odd(self, block: pd.DataFrame) -> Mask:
        first, last, beyond = self.numeric[0], self.numeric[-1], len(self.layout.header)
        odd = np.isnan(as_numbers(block[first], self.decimal))
        odd |= pd.isna(block[last].to_numpy()) | pd.notna(block[beyond].to_numpy())
        if first > 0 and block[0].dtype.kind not in "iuf":
            odd |= np.isin(block[0].to_numpy("U1"), list("#%/!"))
        return odd

    def _is_row(self, number: int, line: str) -> bool:
        cells, width = split(line, self.layout.separator), len(self.layout.header)
        if RULE.fullmatch(line) or any(line.split() == again.split() for again in self.header_lines):
            return False
        if not any(map(is_number, cells)) and self._is_header(line):
            parts = [f"{self.span[0]}-{number - 1}", f"{number}-{self.span[1] or ''}"]
            text = f"a second table starts on line {number}, under other names or units."
            raise OptionNeeded(self.path, [choice("lines", text, "choose one", parts)], Preview())
        if COMMENT.match(line) or self._is_remark([cell for cell in cells if cell]):
            self.remarks.append(number)
            return False
        beyond = [is_number(cell) for cell in cells[width:]]
        is_long = any(beyond[:1]) or sum(beyond) > 2  # a remark may hold a number or two
        if is_long or len(cells) <= self.numeric[-1]:
            self.faults[number] = f"the row has {len(cells)} cells, but the table has {width} columns."
            if is_long and self.layout.separator == ",":
                self.faults[number] += " Is a decimal comma taken for a separator?"
        return True

    def _is_header(self, line: str) -> bool:
        found = {parse_name(name).quantity for name in split(uncommented(line), self.layout.separator)}
        quantities = {parse_name(name).quantity for name in self.layout.header} - {None}
        return len(quantities & found) >= max(min(len(quantities), 6), 3)

    def _is_remark(self, cells: list[str]) -> bool:
        """Words such as "End of scan"."""
        if not any(character.isdigit() for character in "".join(cells)) and len(cells) <= 1:
            return True
        if self.layout.separator != SPACES:
            return len(cells) == 1 and cells[0][0].isalpha()
        return cells[0][0].isalpha() and 2 * sum(map(is_number, cells)) < len(set(cells)) - 1


@dataclass
class _Piece:
    text: str
    first: int
    """The number of its first line."""

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def line(self, number: int) -> str:
        return self._lines[number - self.first]
