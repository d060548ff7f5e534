"""Text that is no rows under a header: one column, a label on each number, or a quantity on each line."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from magmapper.errors import InputError
from magmapper.files.tables.formats.layout import COMMENT
from magmapper.files.tables.limits import MAX_COLUMNS, require_cells
from magmapper.files.tables.table import Table, is_number, listed

_LABELLED = re.compile(
    r"([^\W\d_]{1,20}) ?[:=]? ?([-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?)(?:[,;]?\s+|[,;](?!\d)|$)"
)
_ONLY_NUMBERS = re.compile(r"[-+.\deE]+([,\t ])[-+.\deE]+(?:\1[-+.\deE]*)+\s*")


def one_column(path: Path, lines: Iterable[str]) -> Table:
    """A number on each line, perhaps under a name. It is of use only beside other files."""
    cells = {n: line.strip() for n, line in enumerate(lines, 1) if line.strip() and not COMMENT.match(line)}
    name = "" if is_number(cells[min(cells)]) else cells.pop(min(cells)).strip('"')
    return Table(path, [name], [pd.DataFrame({0: list(cells.values())})], np.array(list(cells)))


def labels_of(lines: Sequence[str]) -> tuple[str, ...]:
    """Those that most lines have before their numbers, as in `x1.5 y2` or `X: 1.5, Y: 2`; else none."""
    counts = Counter(tuple(label for label, _ in _pairs(line)) for line in lines if line.strip())
    labels, count = counts.most_common(1)[0] if counts else ((), 0)
    return labels if len(labels) > 1 and 2 * count > counts.total() else ()


def labelled_rows(path: Path, labels: tuple[str, ...], lines: Iterable[str]) -> Table:
    rows, faults, remarks = {}, {}, []
    for number, line in enumerate(lines, 1):
        if tuple(label for label, _ in _pairs(line)) == labels:
            rows[number] = [float(value) for _, value in _pairs(line)]
        elif rows and re.search(r"\d", line) and not COMMENT.match(line):
            rows[number] = [0.0] * len(labels)
            faults[number] = f"the row does not hold {', '.join(labels)}, each with a number."
        elif rows and line.strip():
            remarks.append(number)
        require_cells(path, len(rows) * len(labels))
    notes = [f"Comments among the rows are passed over: {listed(remarks)}."] if remarks else []
    cells = pd.DataFrame(list(rows.values()))
    return Table(path, list(labels), [cells], np.array(list(rows)), faults=faults, notes=notes)


def _pairs(line: str) -> list[tuple[str, str]]:
    return [] if _LABELLED.sub("", line := line.strip()) else _LABELLED.findall(line)


def transposed(path: Path, start: str) -> Table | None:
    """A matrix with one quantity on each line, if `start`, the beginning of a very long line, is of one."""
    if not (found := _ONLY_NUMBERS.fullmatch(start)):
        return None
    with path.open("rb") as file:
        require_cells(
            path, sum(piece.count(found[1].encode()) for piece in iter(lambda: file.read(2**20), b""))
        )
    try:
        values = np.loadtxt(path, delimiter=found[1].strip() or None, ndmin=2, encoding="utf-8-sig")
    except ValueError as error:
        raise InputError(
            f"{path} has a quantity on each line, and is no matrix of numbers: {error}"
        ) from None
    if len(values) > MAX_COLUMNS:
        raise InputError(
            f"{path} has {len(values):,} very long lines, and the limit for columns is {MAX_COLUMNS}."
        )
    return Table(
        path, [""] * len(values), [pd.DataFrame(values.T)], np.arange(values.shape[1]) + 1, row_noun="reading"
    )
