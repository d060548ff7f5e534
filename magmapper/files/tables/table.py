"""A table's cells, before anything is known of their meaning."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from magmapper.files.tables.options import Preview
from magmapper.files.tables.writing import SIMULATED_COLUMN
from magmapper.physics.arrays import Array, Indices, Mask, chunks
from magmapper.physics.labels.units import Unit

SPREADSHEET_ERRORS = ("#REF!", "#N/A", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!")
PREVIEW_ROWS = 8
LARGEST = 1e30
"""Instruments write values such as 9.9e37 for an overflow."""
_MOST_LISTED = 8
_SAMPLE_ROWS = 20_000


@dataclass(eq=False)
class Table:
    path: Path
    header: list[str]
    """One name for each column; empty where the file gives none."""
    blocks: list[pd.DataFrame]
    """The rows, in blocks, so that one cell of text does not slow down its whole column."""
    lines: Indices
    """Each row's line in the file, from 1."""
    decimal: str = "."
    grouped: bool = False
    """Whether the other mark is known to group thousands."""
    units: dict[str, Unit] = field(default_factory=dict)
    """By kind, where the lines above the header state them."""
    faults: dict[int, str] = field(default_factory=dict)
    """By line: what is wrong with a row as a whole."""
    notes: list[str] = field(default_factory=list)
    simulated: bool = False
    computed: bool = False
    """A field solver wrote it, or magmapper from a map."""
    row_noun: str = "line"

    def numbers(self, columns: Sequence[int]) -> Array:
        """(rows, columns), with NaN where a cell is not a number."""
        values, start = np.empty((len(self.lines), len(columns))), 0
        for block in self.blocks:
            parts = [as_numbers(block[column], self.decimal, self.grouped) for column in columns]
            # A few rows at a time stay in the processor's cache while their columns are interleaved.
            for rows in chunks(len(block), 8192):
                for index, part in enumerate(parts):
                    values[start:][rows, index] = part[rows]
            start += len(block)
        return values

    def blank(self, column: int) -> Mask:
        """The cells that are empty or say NaN, as opposed to those that hold something else than a number."""
        parts = [
            cells.isna()
            if cells.dtype.kind in "iufb"
            else cells.fillna("").astype(str).str.strip().str.lower().isin(("", "nan", "-nan"))
            for cells in (block[column] for block in self.blocks)
        ]
        return np.concatenate(parts)

    def drop(self, unwanted: Mask) -> None:
        starts = np.cumsum([len(block) for block in self.blocks])[:-1]
        self.blocks = [one[~part] for one, part in zip(self.blocks, np.split(unwanted, starts), strict=True)]
        self.faults = {line: text for line, text in self.faults.items() if line not in self.lines[unwanted]}
        self.lines = self.lines[~unwanted]

    def where(self, rows: Mask | Indices) -> str:
        """For messages: the lines of these rows."""
        return listed(self.lines[rows], self.row_noun)

    def texts(self, column: int) -> pd.Series:
        cells = pd.concat([block[column].astype(object) for block in self.blocks], ignore_index=True)
        return cells.astype(str).where(cells.notna(), "")

    def find(self, column: int, words: Sequence[str]) -> Indices:
        """The rows whose cell is one of `words`."""
        parts = [
            np.zeros(len(block), bool) if block[column].dtype.kind in "iufb" else block[column].isin(words)
            for block in self.blocks
        ]
        return np.flatnonzero(np.concatenate(parts))

    def cell(self, row: int, column: int) -> str:
        for block in self.blocks:
            if row < len(block):
                break
            row -= len(block)
        value = block[column].iloc[row]
        return "" if pd.isna(value) else f"{value:.12g}" if isinstance(value, float) else str(value).strip()

    def label(self, column: int) -> str:
        return self.header[column] or f"column {column + 1}"

    def either(self, columns: Sequence[int]) -> str:
        """For messages. A name that several columns bear is no help."""
        labels = [
            self.label(c) if self.header.count(self.header[c]) == 1 else f"column {c + 1}" for c in columns
        ]
        return " or ".join(labels[:_MOST_LISTED]) + " or another" * (len(labels) > _MOST_LISTED)

    def is_simulated(self) -> bool:
        marks = [column for column, name in enumerate(self.header) if name.lower() == SIMULATED_COLUMN]
        return self.simulated or bool((self.numbers(marks) == 1).any())

    def preview(self) -> Preview:
        columns, rows = range(len(self.header)), range(min(len(self.lines), PREVIEW_ROWS))
        cells = tuple(tuple(self.cell(row, column) for column in columns) for row in rows)
        return Preview(tuple(map(self.label, columns)), cells, tuple(map(self._range, columns)))

    def sample(self, columns: Sequence[int]) -> Array:
        """`numbers` of all the rows, or of a large table some at random: a stride might follow the grid's."""
        if (share := _SAMPLE_ROWS / len(self.lines)) >= 1:
            return self.numbers(columns)
        rng = np.random.default_rng(0)
        picks = [
            np.unique(rng.integers(len(one), size=int(share * len(one)) + 1))
            for one in self.blocks
            if len(one)
        ]
        blocks = [one.iloc[rows] for one, rows in zip(filter(len, self.blocks), picks, strict=True)]
        return replace(self, blocks=blocks, lines=np.concatenate(picks)).numbers(columns)

    def _range(self, column: int) -> str:
        values = self.sample([column])
        if not len(values := np.unique(values[np.isfinite(values)])):
            return ""
        return f"{values[0]:.5g} to {values[-1]:.5g}" if len(values) > 1 else f"always {values[0]:.5g}"


def as_numbers(cells: pd.Series, decimal: str, grouped: bool = False) -> Array:
    if cells.dtype.kind in "iuf":
        return cells.to_numpy(float)
    text = cells.astype(str).where(cells.notna(), "")
    with_points = (
        [cell.replace(".", "?").replace(",", ".") for cell in text.tolist()] if decimal == "," else text
    )
    values = np.array(pd.to_numeric(with_points, errors="coerce"), dtype=float)
    if (again := np.isnan(values)).any():
        values[again] = [_number(cell, decimal, grouped) for cell in text[again].tolist()]
    return values


_NUMBER = re.compile(r"[-+]?(\d+[.]?\d*|[.]\d+)([eEdD][-+]?\d+)?", re.ASCII)
_THREE_AFTER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<gap>[.,' ’])\d{3}((?P=gap)\d{3})*((?!(?P=gap))[.,]\d+)?")


@lru_cache(maxsize=4096)
def is_number(cell: str) -> bool:
    return not np.isnan(_number(cell, ".", grouped=True))


def mark_of(cell: str) -> str | None:
    """The decimal mark that a cell proves. 1,234 proves none."""
    cell = _bare(cell)
    marks = re.findall("[.,]", cell)
    if not marks or _THREE_AFTER_MARK.fullmatch(cell) or not is_number(cell):
        return None
    return marks[-1] if marks.count(marks[-1]) == 1 else {".": ",", ",": "."}[marks[-1]]


def is_in_doubt(cell: str) -> bool:
    return bool(_THREE_AFTER_MARK.fullmatch(_bare(cell)))


def _bare(cell: str) -> str:
    return cell.partition(" #")[0].strip().replace("−", "-")


def _number(cell: str, decimal: str, grouped: bool) -> float:
    cell = _bare(cell)
    if _THREE_AFTER_MARK.fullmatch(cell):
        if decimal not in cell:
            return float(re.sub("[.,]", "", cell)) if grouped else np.nan
    elif groups := _GROUPED.fullmatch(cell):
        cell = cell.replace(groups["gap"], "")
    cell = cell.replace(",", ".")
    return float(cell.lower().replace("d", "e")) if _NUMBER.fullmatch(cell) else np.nan


def listed(lines: Indices | list[int], noun: str = "line") -> str:
    """For messages: "line 4", or "lines 4, 9, 10, 11, 15 and 20 more"."""
    shown = ", ".join(map(str, lines[:_MOST_LISTED]))
    if len(lines) > _MOST_LISTED:
        shown += f" and {len(lines) - _MOST_LISTED:,} more"
    return f"{noun}s {shown}" if len(lines) > 1 else f"{noun} {shown}"
