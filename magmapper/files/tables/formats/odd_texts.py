"""Text that is no plain rows under a header: numbers among words, one column, or a wide matrix."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from magmapper.errors import InputError
from magmapper.files.tables.formats.layout import COMMENT
from magmapper.files.tables.limits import MAX_COLUMNS, require_cells
from magmapper.files.tables.table import PREVIEW_ROWS, Table, is_number, listed
from magmapper.physics.arrays import AXES, Array
from magmapper.physics.labels.units import parse_unit

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_LABELLED = re.compile(rf"([^\W\d_]{{1,20}}) ?[:=]? ?({_NUMBER})(?:[,;]?\s+|[,;](?!\d)|$)")
_ANY = re.compile(rf"(?:\b([^\W\d]\w{{0,20}})[\"\']? ?[:=] ?)?({_NUMBER})")
_WRAPPED = re.compile(rf"[\s\[({{]*({_NUMBER}(?:[\s,;]+{_NUMBER}){{0,8}})[\s\])}}]*([^\W\d_]{{0,9}})\s*")


def one_column(path: Path, lines: Iterable[str]) -> Table:
    """A number on each line, perhaps under a name."""
    cells = {n: line.strip() for n, line in enumerate(lines, 1) if line.strip() and not COMMENT.match(line)}
    first = next(n for n, cell in cells.items() if is_number(cell))
    name = ["", *(cells.pop(n) for n in range(first) if n in cells)][-1].strip('"')
    return Table(path, [name], [pd.DataFrame({0: list(cells.values())})], np.array(list(cells)))


def labels_of(lines: Sequence[str], *, loosely: bool = False) -> tuple[str, ...]:
    """Those that most lines have before their numbers, as in `x1.5 y2` or `X: 1.5, Y: 2`; else none.

    `loosely`, anything may stand between the numbers, and a number needs no label.
    """
    counts = Counter(tuple(label for label, _ in _pairs(line, loosely)) for line in lines if line.strip())
    labels, count = counts.most_common(1)[0] if counts else ((), 0)
    return labels if 1 < len(labels) <= MAX_COLUMNS and 2 * count > counts.total() else ()


def labelled_rows(
    path: Path, labels: tuple[str, ...], lines: Iterable[str], *, loosely: bool = False
) -> Table:
    rows, faults, remarks = {}, {}, []
    for number, line in enumerate(lines, 1):
        pairs = _pairs(line, loosely)
        if tuple(label for label, _ in pairs) == labels:
            rows[number] = [float(value) for _, value in pairs]
        elif rows and re.search(r"\d", line) and not COMMENT.match(line):
            rows[number] = [0.0] * len(labels)
            faults[number] = f"the row does not hold {len(labels)} numbers, as the others do."
        elif rows and line.strip():
            remarks.append(number)
        require_cells(path, len(rows) * len(labels))
    notes = [f"Comments among the rows are passed over: {listed(remarks)}."] if remarks else []
    cells = pd.DataFrame(list(rows.values()))
    return Table(path, list(labels), [cells], np.array(list(rows)), faults=faults, notes=notes)


def _pairs(line: str, loosely: bool) -> list[tuple[str, str]]:
    if loosely:
        return [] if COMMENT.match(line) else _ANY.findall(line)
    return [] if _LABELLED.sub("", line := line.strip()) else _LABELLED.findall(line)


def unwrap_cells(table: Table) -> None:
    """Columns such as `12.5 mT` and `[1, 2, 3]` as numbers. A cell unlike the first stays a bad one."""
    for column in range(len(table.header)):
        first = [table.cell(row, column) for row in range(min(len(table.lines), PREVIEW_ROWS))]
        found = [match for cell in first if not is_number(cell) and (match := _WRAPPED.fullmatch(cell))]
        if table.decimal != "." or not first or len(found) < len(first):
            continue
        count, unit, name = len(re.findall(_NUMBER, found[0][1])), found[0][2], table.header[column]
        if (unit and not parse_unit(unit)) or (count == 1 and re.fullmatch(r"\(.*\).*", found[0][0])):
            continue  # an accountant's (5) is -5
        texts, width = table.texts(column), len(table.header)
        parts = texts.str.extract(f"^{_WRAPPED.pattern}$")
        is_alike = (parts[1] == unit) & (parts[0].str.count(_NUMBER) == count)
        numbers = parts[0].where(is_alike).str.split(r"[\s,;]+", expand=True, regex=True)
        table.blocks = [cells := pd.concat(table.blocks, ignore_index=True)]
        table.header += [""] * (count - 1)
        for part, place in enumerate([column, *range(width, width + count - 1)]):
            cells[place] = numbers[part].where(is_alike, texts)
            label = name if count == 1 else f"{name} {AXES[part]}" if count == 3 else f"{name}:{part + 1}"
            table.header[place] = f"{label if name else ''}{f' ({unit})' if unit else ''}".strip()


def wide_matrix(path: Path, start: str) -> Array | None:
    """The whole file, if `start`, the beginning of its first line, holds more numbers than a table may."""
    separator = next((mark for mark in ",;\t" if mark in start), " ")
    if start.count(separator) < MAX_COLUMNS or len(re.findall(_NUMBER, start)) <= MAX_COLUMNS:
        return None
    if re.search(r"[^-+.,;\s\deEnNa]", start):
        return None
    with path.open("rb") as file:
        pieces = iter(lambda: file.read(2**20), b"")
        require_cells(path, sum(piece.count(separator.encode()) for piece in pieces))
    try:
        return np.loadtxt(
            path,
            delimiter=separator.strip() or None,
            converters=lambda cell: float(cell.strip() or "nan"),
            ndmin=2,
            encoding="utf-8-sig",
        )
    except ValueError as error:
        raise InputError(f"{path} has very long lines, and is no matrix of numbers: {error}") from None
