"""Text into a Table."""

import io
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import charset_normalizer
import numpy as np

from magmapper.errors import InputError
from magmapper.files.tables.formats.comsol_grid import is_comsol_grid, read_comsol_grid
from magmapper.files.tables.formats.dialects import read_preamble
from magmapper.files.tables.formats.grids import add_nodes
from magmapper.files.tables.formats.layout import (
    SAMPLE_ROWS,
    Layout,
    numeric_columns,
    sample_rows,
    separator_of,
    split,
)
from magmapper.files.tables.formats.odd_texts import labelled_rows, labels_of, one_column, wide_matrix
from magmapper.files.tables.formats.rows import TextRows
from magmapper.files.tables.limits import (
    MAX_COLUMNS,
    MAX_LINE_LENGTH,
    MAX_ROWS,
    MAX_TITLE_LINES,
    require_cells,
)
from magmapper.files.tables.options import OptionNeeded, Preview, ReadOptions, choice
from magmapper.files.tables.table import PREVIEW_ROWS, Table, is_in_doubt, is_number, listed, mark_of
from magmapper.files.tables.writing import SIMULATED_TITLE
from magmapper.physics.arrays import Array
from magmapper.remedies import Remedy

PIECE_CHARACTERS = 2_000_000
_LINES_IN_A_CELL = 100
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""The first that fits is taken. A ranking by language would take a table's one Δ for two Windows letters."""
_SAMPLE_BYTES = 2**16
_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}


def read_text(path: Path, options: ReadOptions) -> Table | Array:
    """A matrix that is too wide for a table comes as an array."""
    line_count, encoding = _large_file_lines(path), options.encoding or _encoding_of(path)
    try:
        # What does not decode is harmless in a remark, and makes a bad cell or an unknown unit elsewhere.
        file = path.open(encoding=encoding, errors="replace")
    except LookupError:
        raise InputError(f"There is no such encoding as {encoding}. Try cp1252 or utf-16.") from None
    try:
        with file:
            start = file.readline(MAX_LINE_LENGTH + 1)
            if "\0" in start + file.readline(MAX_LINE_LENGTH) + file.readline(MAX_LINE_LENGTH):
                raise UnicodeError
            if not options.lines and (matrix := wide_matrix(path, _plain(start))) is not None:
                return matrix
            file.seek(0)
            return parse_text(path, file, options, line_count, is_utf_8=encoding == "utf_8")
    except UnicodeError:
        raise InputError(
            f"{path} is not text. It may be damaged, or of another kind: save it as CSV or xlsx.",
            remedies=[Remedy("read UTF-16 without a mark", encoding=f"utf-16-{end}") for end in ("le", "be")],
        ) from None


def _encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    while len(sample) > _SAMPLE_BYTES // 2 and sample[-1] > 127:
        sample = sample[:-2]  # cut between characters, in UTF-8 and UTF-16 alike
    fitting = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf)
    return min((match.encoding for match in fitting), key=_ENCODINGS.index, default="utf_8")


def parse_text(
    path: Path, file: TextIO, options: ReadOptions, line_count: int | None = None, *, is_utf_8: bool = False
) -> Table:
    """With `line_count`, `path` holds this same text."""
    first, last = _line_range(options.lines)
    if options.lines:
        file, line_count = io.StringIO("".join(islice(file, first - 1, last))), None
    head = [""] * (first - 1) + _opening_lines(path, file)
    if is_comsol_grid(head):
        return read_comsol_grid(path, chain(head, file))
    if labels := labels_of(head):
        return labelled_rows(path, labels, chain(head, map(_plain, file)))
    preamble = read_preamble(path, head)
    sample = sample_rows(head[preamble.layout.first_row :], preamble.layout.separator) if preamble else []
    if not preamble and (labels := labels_of(head, loosely=True)):
        return labelled_rows(path, labels, chain(head, map(_plain, file)), loosely=True)
    if not preamble and any(map(is_number, head[1:])):
        return one_column(path, chain(head, map(_plain, file)))
    if not preamble or not sample:
        if len(head) - first < MAX_TITLE_LINES:
            raise InputError(f"{path} holds no rows of numbers.")
        raise InputError(
            f"{path} holds no rows of numbers in its first {MAX_TITLE_LINES:,} lines.",
            remedies=[Remedy("say where they start", lines=None)],
        )
    layout, title = preamble.layout, head[: preamble.layout.first_row]
    if (width := len(layout.header)) > MAX_COLUMNS:
        raise InputError(f"{path} has {width:,} columns, and the limit is {MAX_COLUMNS}.")
    require_cells(path, (line_count or 0) * width)
    mark, grouped = _decimal_mark(
        path, layout, sample, options.decimal, head[layout.first_row + SAMPLE_ROWS :]
    )
    numeric = [column for column in numeric_columns(sample) if column < width] or [0]
    rows = TextRows(path, layout, mark, numeric, title[layout.header_line or 0 :], (first, last))
    if not (line_count and is_utf_8 and rows.add_whole_file(line_count)):
        for piece in _pieces(file, "".join(f"{line}\n" for line in head[layout.first_row :])):
            rows.add(piece)
            require_cells(path, rows.lines_read * width)
    lines = np.concatenate(rows.lines)
    if not len(lines):
        raise InputError(f"{path} holds no rows of numbers.")
    table = Table(path, layout.header, rows.blocks, lines, mark, grouped, preamble.units, rows.faults)
    table.simulated = any(SIMULATED_TITLE in line for line in title)
    table.computed = preamble.computed
    table.notes += [*preamble.notes, *_title_notes(title, layout)]
    if preamble.grid:
        add_nodes(table, preamble.grid)
    if rows.remarks:
        table.notes.append(f"Comments among the rows are passed over: {listed(rows.remarks)}.")
    if (promised := preamble.promised_rows) is not None and promised != len(lines):
        missing = " Rows are missing." if len(lines) < promised else ""
        table.notes.append(f"The header promises {promised:,} rows, and {len(lines):,} follow.{missing}")
    return table


def _line_range(text: str | None) -> tuple[int, int | None]:
    found = re.fullmatch(r"([1-9]\d{0,6})?(?:[-:](\d{1,9})?)?", "".join((text or "").split()))
    if not found:
        raise InputError(f"The lines to read are given as 57-120, or as 57- for all from there; not {text}.")
    return int(found[1] or 1), int(found[2]) if found[2] else None


def _large_file_lines(path: Path) -> int | None:
    """The line count of a file that is worth handing to pandas whole. Too many lines are refused."""
    if path.stat().st_size < PIECE_CHARACTERS:
        return None
    lines, has_nul = 0, False
    with path.open("rb") as file:
        for piece in iter(lambda: file.read(2**18), b""):
            lines += int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord("\n")))
            has_nul = has_nul or b"\0" in piece
    if lines > MAX_ROWS + MAX_TITLE_LINES:
        raise InputError(f"{path} has {lines:,} lines, and the limit for a table is {MAX_ROWS:,} rows.")
    return None if has_nul else lines + (not piece.endswith(b"\n"))


def _plain(text: str) -> str:
    if "\0" in text:  # as a power cut leaves them. pandas would end a cell there
        text = re.sub("\0+", "\ufffd", text)
    if not text.isascii():
        text = text.replace("\ufeff", "").replace("\xa0", " ").replace("\u202f", " ").replace("\u2009", " ")
    return text.removesuffix("\x1a")


def _opening_lines(path: Path, file: TextIO) -> list[str]:
    lines: list[str] = []
    while len(lines) < MAX_TITLE_LINES + SAMPLE_ROWS and (line := file.readline(MAX_LINE_LENGTH + 1)):
        lines.append(_plain(line).removesuffix("\n"))
        if len(lines[-1]) > MAX_LINE_LENGTH:
            raise InputError(
                f"{path}, line {len(lines)}: longer than the limit, {MAX_LINE_LENGTH:,} characters."
            )
    return lines


def _pieces(file: TextIO, start: str) -> Iterator[str]:
    """`start` and the rest of the file, cut at line ends that are outside quotation marks."""
    for text in chain([start], iter(lambda: file.read(PIECE_CHARACTERS) + file.readline(), "")):
        more: list[str] = []
        quotes = '"' in text and text.count('"')
        while quotes % 2 and len(more) < _LINES_IN_A_CELL:
            more.append(file.readline())
            quotes += more[-1].count('"')
        whole = _plain("".join([text, *more]))
        yield whole if whole.endswith("\n") else whole + "\n"


def _decimal_mark(
    path: Path, layout: Layout, rows: list[list[str]], given: str | None, later_lines: list[str]
) -> tuple[str, bool]:
    """The mark, and whether the other one is known to group thousands."""
    if given:
        if given.lower() not in _MARKS:
            raise InputError(f"The decimal mark must be point or comma, not {given}.")
        return _MARKS[given.lower()], True
    cells = [cell for row in rows for cell in row]
    if not any(map(mark_of, cells)):
        cells += [cell for line in later_lines for cell in split(line, layout.separator)]
    if proven := Counter(filter(None, map(mark_of, cells))):
        mark = proven.most_common(1)[0][0]
        other = "." if mark == "," else ","
        return mark, any(other in cell and mark_of(cell) == mark for cell in cells)
    # A point is the decimal mark unless semicolons part the cells, which they do for the sake of commas.
    doubtful = [cell for cell in cells if is_in_doubt(cell) and ("," in cell or layout.separator == ";")]
    if not doubtful:
        return ".", False
    text = f"{doubtful[0]} may have three decimals or a thousands separator."
    preview = Preview(tuple(layout.header), tuple(map(tuple, rows[:PREVIEW_ROWS])))
    raise OptionNeeded(path, [choice("decimal", text, "name the decimal mark", ("point", "comma"))], preview)


def _title_notes(title: list[str], layout: Layout) -> list[str]:
    notes = []
    numeric = [
        number
        for number, line in enumerate(title[: layout.header_line or 0], 1)
        if separator_of(line)
        and sum(map(is_number, split(line, layout.separator))) >= min(len(layout.header), 6)
    ]
    if numeric:
        notes.append(f"Numbers above the header are not read: {listed(numeric)}.")
    if layout.counts:
        notes.append(f"Counts or limits above the rows are passed over: {listed(list(layout.counts))}.")
    if layout.unmatched_header:
        notes.append(f"The names in '{layout.unmatched_header}' do not line up with the columns below them.")
    return notes
