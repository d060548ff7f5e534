"""Text into a Table. pandas parses the cells; this module accounts for every line."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from magmapper.errors import InputError
from magmapper.files.tables.dialects import read_preamble
from magmapper.files.tables.layout import (
    COMMENT,
    RULE,
    SAMPLE_ROWS,
    SPACES,
    Layout,
    numeric_columns,
    sample_rows,
    separator_of,
    split,
    uncommented,
)
from magmapper.files.tables.limits import MAX_COLUMNS, MAX_LINE_LENGTH, MAX_ROWS, MAX_TITLE_LINES
from magmapper.files.tables.names import parse_name
from magmapper.files.tables.options import OptionNeeded, Preview, Question
from magmapper.files.tables.table import (
    PREVIEW_ROWS,
    Table,
    as_numbers,
    is_in_doubt,
    is_number,
    listed,
    mark_of,
)
from magmapper.files.tables.writing import SIMULATED_TITLE
from magmapper.physics.arrays import Indices

_BLOCK_ROWS = 50_000
_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}


def decoded(path: Path, encoding: str | None) -> str:
    try:
        text = path.read_text(encoding or "utf-8")
    except LookupError:
        raise InputError(f"--encoding {encoding}: there is no such encoding. Try cp1252 or utf-16.") from None
    except UnicodeError as error:
        line = getattr(error, "object", b"").count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise _other_encoding(path, encoding, line) from None
    if (index := text.find("\0")) >= 0:
        raise _other_encoding(path, encoding, text.count("\n", 0, index) + 1)
    return text


def parse_text(path: Path, text: str, decimal: str | None = None) -> Table:
    if not text.isascii():
        text = text.replace("\ufeff", "").replace("\xa0", " ").replace("\u202f", " ").replace("\u2009", " ")
    text = text.removesuffix("\x1a")
    if (line_count := text.count("\n") + (not text.endswith("\n"))) > MAX_ROWS + MAX_TITLE_LINES:
        raise InputError(f"{path} has {line_count:,} lines, and the limit for a table is {MAX_ROWS:,} rows.")
    head = _opening_lines(path, text)
    preamble = read_preamble(path, head)
    rows = sample_rows(head[preamble.layout.first_row :], preamble.layout.separator) if preamble else []
    if not preamble or not rows:
        where = f" in its first {MAX_TITLE_LINES:,} lines" * (line_count > MAX_TITLE_LINES)
        raise InputError(f"{path} holds no rows of numbers{where}.")
    layout, title = preamble.layout, head[: preamble.layout.first_row]
    if len(layout.header) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(layout.header):,} columns, and the limit is {MAX_COLUMNS}.")
    mark = _decimal_mark(path, layout, rows, decimal)
    body = _Body(path, text[sum(len(line) + 1 for line in title) :], layout, line_count - len(title))
    blocks = body.blocks(mark)
    table = Table(path, layout.header, blocks, body.lines(blocks), mark, bool(decimal), preamble.units)
    table.simulated = any(SIMULATED_TITLE in line for line in title)
    table.notes += [*preamble.notes, *_title_notes(title, layout)]
    _sort_out_rows(table, body, numeric_columns(rows), head)
    if preamble.promised_rows not in (None, count := len(table.lines)):
        missing = " Rows are missing." * (count < (preamble.promised_rows or 0))
        table.notes.append(
            f"The header promises {preamble.promised_rows:,} rows, and {count:,} follow.{missing}"
        )
    return table


def _other_encoding(path: Path, encoding: str | None, line: int) -> OptionNeeded:
    text = (
        f"line {line} is not {encoding or 'UTF-8'} text. Give --encoding: older Windows programs write "
        "cp1252, and Excel's Unicode text is utf-16. If the file is not text, save it as CSV or xlsx."
    )
    with path.open("rb") as file:
        opening = (
            file.read(2000).decode("ascii", errors="replace").replace("\0", "").splitlines()[:PREVIEW_ROWS]
        )
    preview = Preview(("text",), tuple((line,) for line in opening))
    return OptionNeeded(path, [Question("encoding", text, ("cp1252", "utf-16", "mac-roman"))], preview)


def _opening_lines(path: Path, text: str) -> list[str]:
    lines: list[str] = []
    start = 0
    while start < len(text) and len(lines) < MAX_TITLE_LINES + SAMPLE_ROWS:
        lines.append(text[start : start + MAX_LINE_LENGTH + 1].partition("\n")[0])
        if len(lines[-1]) > MAX_LINE_LENGTH:
            raise InputError(
                f"{path}, line {len(lines)}: longer than the limit, {MAX_LINE_LENGTH:,} characters."
            )
        start += len(lines[-1]) + 1
    return lines


def _decimal_mark(path: Path, layout: Layout, rows: list[list[str]], given: str | None) -> str:
    if given:
        if given.lower() not in _MARKS:
            raise InputError(f"--decimal must be point or comma, not {given}.")
        return _MARKS[given.lower()]
    cells = [cell for row in rows for cell in row]
    if proven := Counter(filter(None, map(mark_of, cells))):
        return proven.most_common(1)[0][0]
    usual = "," if layout.separator == ";" else "."
    doubtful = [cell for cell in cells if is_in_doubt(cell)]
    unusual = [cell for cell in doubtful if usual not in cell]
    if not unusual:
        return usual if doubtful else "."
    text = f"{unusual[0]} may have three decimals or a thousands separator. Give --decimal point or comma."
    preview = Preview(tuple(layout.header), tuple(map(tuple, rows[:PREVIEW_ROWS])))
    raise OptionNeeded(path, [Question("decimal", text, ("point", "comma"))], preview)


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
    if layout.unmatched_header:
        notes.append(f"The names in '{layout.unmatched_header}' do not line up with the columns below them.")
    return notes


class _Body:
    """The text below the header."""

    def __init__(self, path: Path, text: str, layout: Layout, line_count: int) -> None:
        self.path, self.text, self.layout, self.line_count = path, text, layout, line_count
        self._lines: list[str] = []

    def line(self, number: int) -> str:
        self._lines = self._lines or self.text.split("\n")
        return self._lines[number - self.layout.first_row - 1]

    def blocks(self, decimal: str) -> list[pd.DataFrame]:
        """One row for each line, with one column beyond the header's to show a row that is too long."""
        separator, columns = self.layout.separator, list(range(len(self.layout.header) + 1))
        # Under a header line of full width, pandas takes rows of any length.
        content = (separator.join(map(str, columns)) + "\n" + self.text).encode(errors="replace")
        try:
            with pd.read_csv(
                io.BytesIO(content),
                sep=r"\s+" if separator == SPACES else separator,
                decimal="." if separator == "," else decimal,
                header=0,
                names=columns,
                usecols=columns,
                index_col=False,
                skipinitialspace=separator != SPACES,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                chunksize=_BLOCK_ROWS,
                low_memory=False,
            ) as reader:
                return list(reader)
        except (pd.errors.ParserError, OverflowError) as error:
            if row := re.search(r"inside string starting at row (\d+)", str(error)):
                raise self._open_quote(self.layout.first_row + int(row[1])) from None
            raise InputError(f"{self.path} cannot be read as a table: {error}") from None

    def lines(self, blocks: list[pd.DataFrame]) -> Indices:
        """The line on which each row starts. Only a quoted cell can run over several."""
        first = self.layout.first_row + 1
        if sum(map(len, blocks)) == self.line_count:
            return np.arange(self.line_count) + first
        reader = csv.reader(io.StringIO(self.text), delimiter=self.layout.separator, skipinitialspace=True)
        starts = [first]
        try:
            for _ in reader:
                if any(separator_of(self.line(n)) for n in range(starts[-1] + 1, first + reader.line_num)):
                    raise self._open_quote(starts[-1])
                starts.append(first + reader.line_num)
        except csv.Error:
            raise self._open_quote(starts[-1]) from None
        if len(starts) - 1 != sum(map(len, blocks)):
            raise self._open_quote(first + self.text.count("\n", 0, self.text.find('"')))
        return np.array(starts[:-1])

    def _open_quote(self, line: int) -> InputError:
        return InputError(
            f"{self.path}, line {line}: a quotation mark is not closed, and hides the rows below."
        )


def _sort_out_rows(table: Table, body: _Body, numeric: list[int], head: list[str]) -> None:
    """Remove the lines that are no rows, and record the rows whose cells may have shifted."""
    layout, width = body.layout, len(table.header)
    numeric = [column for column in numeric if column < width] or [0]
    repeats = {_squeezed(line) for line in head[layout.header_line or 0 : layout.first_row]}
    kept, remarks, start = np.ones(len(table.lines), bool), [], 0
    for index, block in enumerate(table.blocks):
        lines, keep = table.lines[start : start + len(block)], kept[start : start + len(block)]
        odd = np.isnan(as_numbers(block[numeric[0]], table.decimal))
        if odd.any():
            keep &= block.notna().any(axis=1).to_numpy()
        odd |= block[numeric[-1]].isna().to_numpy() | block[width].notna().to_numpy()
        if numeric[0] > 0 and block[0].dtype.kind not in "iuf":
            odd |= np.isin(block[0].to_numpy("U1"), list("#%/!"))
        for row in np.flatnonzero(odd & keep):
            text = body.line(number := int(lines[row]))
            cells = split(text[:MAX_LINE_LENGTH], layout.separator)
            if RULE.fullmatch(text) or _squeezed(text) in repeats:
                keep[row] = False
            elif _is_header(text, layout):
                raise InputError(
                    f"{table.path}, line {number}: a second table starts here, under other names or units. "
                    "Save each table as a file of its own."
                )
            elif COMMENT.match(text) or _is_remark(cells, layout.separator):
                keep[row] = False
                remarks.append(number)
            elif len(cells) <= numeric[-1] or (len(cells) > width and is_number(cells[width])):
                hint = " Is a decimal comma taken for a separator?" * (
                    layout.separator == "," and len(cells) > width
                )
                table.faults[number] = (
                    f"the row has {len(cells)} cells, but the table has {width} columns.{hint}"
                )
        table.blocks[index] = block if keep.all() else block[keep]
        start += len(block)
    table.lines = table.lines[kept]
    if remarks:
        table.notes.append(f"Comments among the rows are passed over: {listed(remarks)}.")


def _squeezed(line: str) -> str:
    return "".join(line.split())


def _is_header(line: str, layout: Layout) -> bool:
    names = map(parse_name, split(uncommented(line[:MAX_LINE_LENGTH]), layout.separator))
    quantities = {parse_name(name).quantity for name in layout.header} - {None}
    return len(quantities & {name.quantity for name in names}) >= max(min(len(quantities), 6), 3)


def _is_remark(cells: list[str], separator: str) -> bool:
    """Words such as "End of scan"."""
    filled = [cell for cell in cells if cell]
    if not filled[0][0].isalpha():
        return False
    return len(filled) == 1 or (
        separator == SPACES and 2 * sum(map(is_number, filled)) < len(set(filled)) - 1
    )
