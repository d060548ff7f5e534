"""Finding the header and the first row among the opening lines of a text table."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from statistics import median_high

from magmapper.files.tables.table import SPREADSHEET_ERRORS, is_number
from magmapper.physics.labels.headers import parse_header
from magmapper.physics.labels.names import parse_name, takes_next_word
from magmapper.physics.labels.units import parse_unit

SPACES = " "
"""As a separator: any run of spaces and tabs."""
COMMENT = re.compile(rf"\s*\"?(?!{'|'.join(map(re.escape, SPREADSHEET_ERRORS))})(#|%|//|!)[#%/!]* ?")
RULE = re.compile(r"[\s,;|\"+:]*([-=_*~─][-=_*~─\s,;|\"+:]*)?")
"""An empty row, or a line of dashes."""
SAMPLE_ROWS = 100
_DELIMITERS = "\t;|,"
_HEADER_REACH = 30
_FULL_HEADER, _FULL_RUN = 6, 4
_MOST_COUNTS = 12
_LEGEND = re.compile(
    r"(?:^|[,;\t]|\s\s)\s*(?:col(?:umn)?s?[.:]?\s*#?)?[(\[]?(\d{1,3})"
    r"(?:[ -]?(?:st|nd|rd|th|\.)? col(?:umn)?)?"
    r"[\s:=.)\]–-]+(?:is\s+)?((?:(?!\s\s+(?:col\w* ?)?\d)[^,;\t])+)",
    re.IGNORECASE,
)
_DATE_AND_CLOCK = re.compile(r"\d+[-./]\d+[-./]\d+ \d+:\d\d\S*")


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    first_row: int
    """The index of the first line below the header."""
    header_line: int | None = None
    unmatched_header: str = ""
    """A header whose names cannot be lined up with the columns."""
    counts: tuple[int, ...] = ()
    """The numbers of the lines that hold counts or limits, between any header and the rows."""


def split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def uncommented(line: str) -> str:
    comment = COMMENT.match(line)
    return line[: comment.start(1)] + line[comment.end() :] if comment else line


def separator_of(line: str) -> str | None:
    """The separator with which this line is a row of numbers; None if it is no such row."""
    if COMMENT.match(line):
        return None
    for separator in (*(mark for mark in _DELIMITERS if mark in line), SPACES):
        cells = [cell for cell in split(line, separator) if cell]
        count = sum(map(is_number, cells))
        if count >= (3 if len(cells) > 4 else 2) and not any(
            _holds_several(cell, separator) for cell in cells
        ):
            return separator
    return None


def find_layout(lines: list[str]) -> Layout | None:
    """Of the blocks of numbers in `lines`, the first that has the best header."""
    best: tuple[tuple[int, int, bool], Layout] | None = None
    above = 0
    for index, line in enumerate(lines):
        if not (separator := separator_of(line)):
            continue
        if index > above or best is None:
            rows = sample_rows(lines[index:], separator)
            layout = _layout_above(lines, range(max(above, index - _HEADER_REACH), index), separator, rows)
            score = min(_recognised(layout.header), _FULL_HEADER)
            # A title may hold a few numbers too, but not as many as the first rows.
            run = takewhile(separator_of, lines[index : index + _FULL_RUN])
            size = _width(rows) * sum(1 for _ in run)
            rank = score, 0 if score else size, not score and any(layout.header)
            if best is None or rank > best[0]:
                best = rank, layout
            if score == _FULL_HEADER:
                break
        above = index + 1
    return _with_legend(lines, _below_counts(lines, best[1])) if best else None


def _below_counts(lines: list[str], layout: Layout) -> Layout:
    """The first few lines are no rows if they hold only numbers, and not nearly as many as all the others."""
    rows = {
        index: split(lines[index], layout.separator)
        for index in range(layout.first_row, min(len(lines), layout.first_row + SAMPLE_ROWS))
        if not RULE.fullmatch(lines[index]) and not COMMENT.match(lines[index])
    }
    width, counts = _width(list(rows.values()) or [[]]), []
    for index, cells in rows.items():
        # Under a header, a row that lacks one cell is a bad row.
        is_alike = len(cells) >= width - 1 if any(layout.header) else len(cells) == width
        if is_alike or not all(map(is_number, " ".join(cells).split())):
            break
        counts.append(index + 1)
    if not 0 < len(counts) <= min(_MOST_COUNTS, len(rows) / 2):
        return layout
    return replace(layout, first_row=counts[-1], counts=tuple(counts))


def _with_legend(lines: list[str], layout: Layout) -> Layout:
    """Comments may name the columns by number, or one on each line."""
    first = next((i for i in range(layout.first_row, len(lines)) if not COMMENT.match(lines[i])), 0)
    above = [uncommented(line).strip() for line in lines[:first]]
    width = _width(sample_rows(lines[first:], layout.separator) or [[]])
    numbered = {int(n): name.strip(" |#%*") for line in above for n, name in _LEGEND.findall(line)}
    comments = [text for text, line in zip(above, lines, strict=False) if text and COMMENT.match(line)]
    legends = (
        [[numbered.get(number, "") for number in range(1, width + 1)]]
        if set(numbered) <= set(range(1, width + 1))
        else []
    )
    if len(comments) >= width == _recognised(comments[-width:]):
        legends.append(comments[-width:])
    names = max(legends, key=_recognised, default=[])
    if _recognised(names) <= max(_recognised(layout.header), 1):
        return layout
    return Layout(layout.separator, names, first, counts=layout.counts)


def sample_rows(lines: list[str], separator: str) -> list[list[str]]:
    rows = (split(line, separator) for line in lines[:SAMPLE_ROWS] if not COMMENT.match(line))
    return [row for row in rows if sum(map(is_number, row)) > 1]


def numeric_columns(rows: list[list[str]]) -> list[int]:
    """The columns in which at least half of the rows hold a number."""
    columns = range(max(map(len, rows)))
    return [c for c in columns if 2 * sum(c < len(row) and is_number(row[c]) for row in rows) >= len(rows)]


def _holds_several(cell: str, separator: str) -> bool:
    pieces = cell.split()
    return len(pieces) > 1 and all(map(is_number, pieces)) and (separator == "," or not is_number(cell))


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def _width(rows: list[list[str]]) -> int:
    return median_high(len(_trimmed(row)) for row in rows)


def _recognised(names: list[str]) -> int:
    return len({name.quantity for name in parse_header(names)[0]} - {None})


def _layout_above(lines: list[str], above: range, separator: str, rows: list[list[str]]) -> Layout:
    filled = [[cell for cell in row if cell] for row in rows]
    if separator == "\t" and _is_aligned_with_tabs(rows, filled):
        separator, rows = SPACES, filled
    width, least = _width(rows), max(numeric_columns(rows), default=0) + 1

    def fits(names: list[str]) -> bool:
        return least <= len(names) and (separator != SPACES or len(names) <= width)

    candidates = [
        (known > 1 and fits(names), known, len(names) == width, index, -order, names)
        for index in above
        if not RULE.fullmatch(lines[index]) and not _units_row(lines[index], separator)
        for order, names in enumerate(_ways_to_split(lines[index], separator, rows[0]))
        if (known := _recognised(names)) > 1 or (len(names) == width and not any(map(is_number, names)))
    ]
    headless = Layout(separator, [""] * width, _first_headless_row(lines, above, separator, width))
    if not candidates:
        return headless
    *_, index, _, names = max(candidates)
    if separator == SPACES and not fits(names):
        return replace(headless, unmatched_header=" ".join(lines[index].split()))
    first_row = index + 1
    for line in lines[first_row : above.stop]:
        if units := _units_row(line, separator):
            if separator != SPACES or len(units) == len(names):
                units += [""] * len(names)
                names = [
                    f"{name} ({unit})" if unit else name for name, unit in zip(names, units, strict=False)
                ]
        elif not RULE.fullmatch(line):
            break
        first_row += 1
    return Layout(separator, names, first_row, index)


def _is_aligned_with_tabs(rows: list[list[str]], filled: list[list[str]]) -> bool:
    """Whether tabs pad the cells to a width, so that an empty cell means nothing."""
    patterns = {tuple(map(bool, _trimmed(row))) for row in rows}
    if len({len(row) for row in rows}) == 1:
        return False  # each row has a cell for each column, and leaves some empty
    if len({len(row) for row in filled}) > 1 or any(" " in cell for row in filled for cell in row):
        return False
    return len(patterns) > 1


def _first_headless_row(lines: list[str], above: range, separator: str, width: int) -> int:
    """A row with too many bad cells to be known as one must still not pass for a title."""
    first = above.stop
    while first > above.start and len(cells := split(lines[first - 1], separator)) == width:
        if not any(map(is_number, cells)):
            break
        first -= 1
    return first


def _units_row(line: str, separator: str) -> list[str] | None:
    cells = [cell.strip("()[]-– ") for cell in split(uncommented(line), separator)]
    units = sum(parse_unit(cell) is not None for cell in cells)
    return cells if units > 1 and 2 * units >= sum(map(bool, cells)) and _recognised(cells) < 2 else None


def _ways_to_split(line: str, separator: str, row: list[str]) -> Iterator[list[str]]:
    """The likeliest first. A leading # may be a comment mark or the name of a column of row numbers."""
    for text in dict.fromkeys([uncommented(line), line]):
        if separator != SPACES:
            yield _trimmed(split(text, separator))
        for names in (
            *([cell for cell in split(text, mark) if cell] for mark in _DELIMITERS if mark in text),
            re.split(r"\s{2,}|\t", text.strip()),
            _joined_words(split(text, SPACES)),
            split(text, SPACES),
        ):
            # Empty names are only padding if nothing stands under them.
            if separator == SPACES:
                yield _with_date_column(names, row)
            elif separator not in text.strip():
                yield names
            elif len(names) == sum(map(bool, row)):
                remaining = iter(names)
                yield [next(remaining) if cell else "" for cell in _trimmed(row)]


def _joined_words(words: list[str]) -> list[str]:
    """Names from words: Field X (T), x / mm and Bx in mT are one name each."""
    names: list[str] = []
    for word in words:
        last = names[-1] if names else ""
        is_open = last.count("(") + last.count("[") > last.count(")") + last.count("]")
        name, longer = parse_name(last), parse_name(f"{last} {word}")
        is_unit = name.quantity and not name.unit and longer.quantity and longer.unit and parse_unit(word)
        if last and (
            is_open
            or word[:1] in "([/"
            or (last.endswith(("/", " in")) and longer.unit != name.unit)
            or (is_unit and word != "t")
            or (takes_next_word(last.split()[-1]) and not name.quantity and longer.quantity)
        ):
            names[-1] = f"{last} {word}"
        else:
            names.append(word)
    return names


def _with_date_column(names: list[str], row: list[str]) -> list[str]:
    """The space in 2027-01-05 12:00 makes two columns under one name."""
    for index in range(min(len(names), len(row) - 1)):
        if len(names) == len(row) - 1 and _DATE_AND_CLOCK.fullmatch(f"{row[index]} {row[index + 1]}"):
            return [*names[:index], "date", "time", *names[index + 1 :]]
    return names
