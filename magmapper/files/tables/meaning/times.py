"""A table's times in seconds, from numbers, clock times and dates."""

import re

import numpy as np
import pandas as pd

from magmapper.files.tables.meaning.cells import Cells
from magmapper.files.tables.meaning.clock_faults import HOUR_S, Stamps, asked, mended
from magmapper.files.tables.meaning.dates import DAY_S, midnights, seconds_of
from magmapper.files.tables.table import Table
from magmapper.physics.arrays import Array, Indices

_CLOCK = re.compile(
    r"^(?P<before>.*?)[\sT_,]*(?<![\d:])(?P<first>\d{1,3}):(?P<second>[0-5]?\d)(?::(?P<third>[0-6]?\d))?"
    r"(?P<fraction>[.,]\d+)?(?:\s*(?P<half>[ap]\.?m\b\.?))?"
    r"(?:\s*(?P<zone>z\b|utc|gmt|(?-i:(?!OCT|SAT)[A-Z]{2,4}[TZ]\b|[A-Z][a-z]+/\w+)))?"
    r"(?:\s*(?P<sign>[-+])(?P<zone_h>\d\d?):?(?P<zone_min>\d\d)?)?(?P<after>(?:\s.*)?)$",
    re.IGNORECASE,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(?P<zone>Z|[-+][\d:]+)?")
# Hours east of Greenwich in winter, with the names in winter and in summer.
_ZONES = [
    (0, "Z", ""),
    (0, "UTC", ""),
    (0, "GMT", "BST"),
    (0, "WET", "WEST"),
    (1, "CET", "CEST"),
    (1, "MEZ", "MESZ"),
    (2, "EET", "EEST"),
    (9, "JST", ""),
    (10, "AEST", "AEDT"),
    (12, "NZST", "NZDT"),
    (-5, "EST", "EDT"),
    (-6, "CST", "CDT"),
    (-7, "MST", "MDT"),
    (-8, "PST", "PDT"),
]
_ZONE_HOURS = {name: hours + n for hours, *names in _ZONES for n, name in enumerate(names) if name}
_ALSO_ELSEWHERE = {"CST", "BST", "PST"}
"""China, Bangladesh and the Philippines have these names too, so alone they give no offset."""
_FIRST_ROWS = 20


class Clock:
    """Finds its columns and asks its questions when made. `read` converts the cells once they are settled."""

    def __init__(self, cells: Cells) -> None:
        self._cells, columns, table = cells, cells.columns, cells.table
        self._is_numeric = False
        self._clock: int | None = None
        self._date: int | None = None
        if cells.options.time_from_rows or (columns.is_chosen("t") and not columns.has("t")):
            return
        clock = columns.find("t") if columns.has("t") else None
        if clock is not None and not _is_clock(table, clock):
            columns.settle_unit("t", "time", cells.options.time_unit)
            self._is_numeric = True
            return
        date = columns.find("date") if columns.has("date") else None
        if clock is None and date is not None and _is_clock(table, date):
            clock, date = date, None
        self._clock, self._date = clock, date

    def read(self, probe: Indices) -> tuple[Array | None, str | None]:
        """Times, and the moment at which they are zero, in ISO 8601, where the table has dates."""
        cells = self._cells
        if cells.options.time_from_rows:
            return np.arange(len(cells.bad), dtype=float), None
        if self._is_numeric:
            return mended(cells, Stamps(cells.numbers(["t"])[:, 0], is_count=True), probe), None
        if self._clock is None:
            self._note_unused()
            return None, None
        stamps, is_dated = self._stamps(self._clock)
        checked = stamps.clock_s + (0 if stamps.midnights_s is None else stamps.midnights_s)
        cells.check(checked, [c for c in (self._date, self._clock) if c is not None], "a time")
        t_s = mended(cells, stamps, probe)
        if stamps.midnights_s is None or cells.bad.all():
            return t_s, None
        if not is_dated:
            return np.where(cells.bad, 0, t_s - stamps.midnights_s), None
        zero = t_s[~cells.bad].min() // 1
        started = pd.Timestamp(zero, unit="s", tz="UTC" if stamps.has_zone else None).isoformat()
        # Seconds since 1970 have only six sound decimals.
        return np.where(cells.bad, 0, np.round(t_s - zero, 6)), started

    def _note_unused(self) -> None:
        """A name such as time_start may be a clock's, but settle_time is not, so neither is taken."""
        columns, table = self._cells.columns, self._cells.table
        labels = [table.label(c) for c in columns.unknown() if "time" in table.header[c].lower()]
        if labels and not columns.is_chosen("t"):
            table.notes.append(
                f"Not used: {', '.join(labels)}. To fit drift, choose the time as the column of t."
            )

    def _stamps(self, clock: int) -> tuple[Stamps, bool]:
        """With whether its dates are sure."""
        table, dates = self._cells.table, None
        if _is_packed_clock(table, clock):
            stamps = Stamps(_packed_seconds(table.numbers([clock])[:, 0]))
        elif (iso := _ISO.fullmatch(table.cell(0, clock))) and (
            found := _iso_stamps(table.texts(clock), iso)
        ):
            return found, True
        else:
            stamps, dates = self._clock_stamps(table.texts(clock), table.header[clock])
        if dates is None and self._date is not None:
            dates = table.texts(self._date).str.strip().str.replace(r"\.0$|[T ]00:00:00$", "", regex=True)
        if dates is None:
            return stamps, False
        name = table.header[clock if self._date is None else self._date]
        stamps.midnights_s, is_sure = midnights(table, dates, name, self._cells.options.date_order)
        return stamps, is_sure

    def _clock_stamps(self, texts: pd.Series, name: str) -> tuple[Stamps, pd.Series | None]:
        """With the dates that stand in the same cells."""
        parts = texts.str.strip().str.extract(_CLOCK)

        def number(group: str) -> Array:
            return pd.to_numeric(parts[group].str.replace(",", ".")).to_numpy(float, na_value=np.nan)

        first, second, third, fraction = map(number, ("first", "second", "third", "fraction"))
        half = parts["half"].fillna("").str[:1].str.lower().to_numpy()
        dates = (parts["before"].fillna("") + parts["after"].fillna("")).str.strip()
        days = pd.to_numeric(dates.str.extract(r"^(\d{1,5}) days?$")[0]).to_numpy(float, na_value=np.nan)
        dates = dates.where(np.isnan(days), "")  # those of a duration, as Python writes it
        has_dates = bool(dates.str.contains(r"\d").any())
        is_short = np.isnan(third) & ~np.isnan(first)
        is_open = is_short.any() and not (has_dates or self._date is not None or (half != "").any())
        has_no_hours = is_short & (~np.isnan(fraction) | (is_open and self._counts_minutes(first, name)))
        hours = np.where(half == "", first, first % 12 + 12 * (half == "p"))
        t_s = np.where(has_no_hours, 60 * first + second, HOUR_S * hours + 60 * second + np.nan_to_num(third))
        named_h, has_zone = _zone_hours(parts["zone"].fillna("").str.upper())
        zone_s = HOUR_S * np.nan_to_num(number("zone_h")) + 60 * np.nan_to_num(number("zone_min"))
        zone_s = np.where(parts["sign"].fillna("") == "-", -zone_s, zone_s)
        zone_s += np.where(parts["sign"].isna(), HOUR_S * named_h, 0)
        stamps = Stamps(
            t_s + np.nan_to_num(fraction) + DAY_S * np.nan_to_num(days) - zone_s,
            has_zone=has_zone or bool(parts["sign"].notna().any()),
            has_hours=not has_no_hours[~np.isnan(first)].all(),
        )
        return stamps, dates if has_dates else None

    def _counts_minutes(self, first: Array, name: str) -> bool:
        """Whether times such as 12:40 are minutes and seconds. A time of day is the usual meaning."""
        given, name, known = self._cells.options.clock, name.lower(), first[~np.isnan(first)]
        if given in ("minutes", "12-hour", "24-hour") or re.search("mm:ss|h:mm", name):
            return given == "minutes" if given else "h:mm" not in name
        if 24 <= known.max() < 60 and (np.diff(known) < 0).any():
            return True
        if known.max() >= 24 or known[0] == 0:
            text = "the times may be hours and minutes, or minutes and seconds."
            raise asked(self._cells, text, ("24-hour", "minutes"))
        return False


def _zone_hours(names: pd.Series) -> tuple[Array, bool]:
    """Each row's offset, NaN where it is needed and unknown; and whether there are any."""
    found = set(names) - {""}
    if len(found) <= 1 and not found & (_ZONE_HOURS.keys() - _ALSO_ELSEWHERE):
        return np.zeros(len(names)), False
    return names.map(_ZONE_HOURS).to_numpy(float, na_value=np.nan), True


def _is_clock(table: Table, column: int) -> bool:
    """Whether the column holds times of day, with or without their dates, and so needs no unit."""
    cells = (table.cell(row, column) for row in range(min(len(table.lines), _FIRST_ROWS)))
    return _is_packed_clock(table, column) or any(_CLOCK.match(cell) for cell in cells)


def _is_packed_clock(table: Table, column: int) -> bool:
    """9:29:24 saved as 92924, under a name that says so."""
    return bool(re.search("hh:?mm:?ss", table.header[column].lower())) and ":" not in table.cell(0, column)


def _packed_seconds(packed: Array) -> Array:
    packed = np.where((packed >= 0) & (packed <= 240_000), packed, np.nan)
    hours, minutes, seconds = np.floor(packed / 10_000), np.floor(packed / 100) % 100, packed % 100
    return np.where((minutes < 60) & (seconds < 61), HOUR_S * hours + 60 * minutes + seconds, np.nan)


def _iso_stamps(texts: pd.Series, first: re.Match[str]) -> Stamps | None:
    """The quick way, for a column without a fault."""
    t_s = seconds_of(pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce"))
    clock_s = t_s % DAY_S
    return Stamps(clock_s, t_s - clock_s, has_zone=bool(first["zone"])) if np.isfinite(t_s).all() else None
