"""Dates and clock times as seconds."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from magmapper.errors import InputError
from magmapper.files.tables.options import OptionNeeded, Question
from magmapper.files.tables.table import Table
from magmapper.physics.arrays import Array

_DAY_S = 86_400.0
_FARTHEST_S = 200 * 365 * _DAY_S
"""From 1970. A date beyond this is mistyped."""
_EPOCH = pd.Timestamp(0, tz="UTC")
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30")
_CLOCK = re.compile(
    r"^(?P<before>.*?)[\sT_,]*(?<![\d:])(?P<first>\d{1,3}):(?P<second>[0-5]?\d)(?::(?P<third>[0-6]?\d))?"
    r"(?P<fraction>[.,]\d+)?\s*(?P<half>[ap]\.?m\b\.?)?\s*(?:z\b|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<zone_h>\d\d):?(?P<zone_min>\d\d)?)?(?P<after>(?:\s.*)?)$",
    re.IGNORECASE,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.+Z-]*")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-./])(\d\d?)\2(\d\d|\d{4})")


@dataclass(frozen=True, eq=False)
class Times:
    t_s: Array
    """NaN where a cell is no time."""
    started: str | None = None
    """The moment at which `t_s` is zero, in ISO 8601, where the table has dates."""


def is_clock(table: Table, column: int) -> bool:
    """Whether the column holds times of day, with or without their dates, and so needs no unit."""
    cells = (table.cell(row, column) for row in range(min(len(table.lines), 20)))
    return _is_packed_clock(table, column) or any(_CLOCK.match(cell) for cell in cells)


def read_times(table: Table, clock: int, date: int | None, order: str | None, started: str | None) -> Times:
    """Seconds since `started` or else the earliest row; without dates, since the first midnight."""
    if order is not None and order.lower() not in ("dmy", "mdy"):
        raise InputError(f"--date-order must be dmy or mdy, not {order}.")
    if _is_packed_clock(table, clock):
        t_s, dates = _packed_seconds(table.numbers([clock])[:, 0]), None
    elif _ISO.fullmatch(table.cell(0, clock)) and np.isfinite(t_s := _iso_seconds(table.texts(clock))).all():
        return _since(t_s, started)
    else:
        t_s, dates = _clock_seconds(table.texts(clock), table.header[clock])
    if dates is None and date is not None:
        dates = table.texts(date).str.strip().str.replace(r"\.0$|[T ]00:00:00$", "", regex=True)
    if dates is None:
        return Times(_across_midnight(t_s))
    midnights_s, is_sure = _midnights(table, dates, table.header[clock if date is None else date], order)
    times = _since(t_s + midnights_s, started)
    return times if is_sure else Times(t_s)


def _is_packed_clock(table: Table, column: int) -> bool:
    """9:29:24 saved as 92924, under a name that says so."""
    return bool(re.search("hh:?mm:?ss", table.header[column].lower())) and ":" not in table.cell(0, column)


def _packed_seconds(packed: Array) -> Array:
    packed = np.where((packed >= 0) & (packed <= 240_000), packed, np.nan)
    hours, minutes, seconds = np.floor(packed / 10_000), np.floor(packed / 100) % 100, packed % 100
    return np.where((minutes < 60) & (seconds < 61), 3600 * hours + 60 * minutes + seconds, np.nan)


def _iso_seconds(texts: pd.Series) -> Array:
    return _seconds(pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce"))


def _seconds(moments: pd.Series) -> Array:
    since_1970 = moments.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64("1970-01-01")
    t_s = since_1970 / np.timedelta64(1, "s")
    return np.where(np.abs(t_s) < _FARTHEST_S, t_s, np.nan)


def _since(t_s: Array, started: str | None) -> Times:
    if np.isnan(t_s).all():
        return Times(t_s)
    zero = (
        pd.to_datetime(started, utc=True) if started else _EPOCH + pd.Timedelta(seconds=np.nanmin(t_s) // 1)
    )
    # Seconds since 1970 have only six sound decimals.
    return Times(np.round(t_s - zero.timestamp(), 6), started or zero.tz_localize(None).isoformat())


def _clock_seconds(texts: pd.Series, name: str) -> tuple[Array, pd.Series | None]:
    """Seconds since midnight, and the dates that stand in the same cells."""
    parts = texts.str.strip().str.extract(_CLOCK)

    def number(group: str) -> Array:
        return pd.to_numeric(parts[group].str.replace(",", ".")).to_numpy(float, na_value=np.nan)

    first, second, third, fraction = map(number, ("first", "second", "third", "fraction"))
    half = parts["half"].fillna("").str[:1].str.lower().to_numpy()
    hours = np.where(half == "", first, first % 12 + 12 * (half == "p"))
    t_s = 3600 * hours + 60 * second + np.nan_to_num(third)
    has_no_hours = np.isnan(third) & (~np.isnan(fraction) | ("mm:ss" in name.lower()))
    t_s = np.where(has_no_hours, 60 * first + second, t_s) + np.nan_to_num(fraction)
    zone_s = 3600 * np.nan_to_num(number("zone_h")) + 60 * np.nan_to_num(number("zone_min"))
    t_s -= np.where(parts["sign"].fillna("") == "-", -zone_s, zone_s)
    dates = (parts["before"].fillna("") + parts["after"].fillna("")).str.strip()
    return t_s, dates if dates.str.contains(r"\d").any() else None


def _across_midnight(t_s: Array) -> Array:
    unwrapped, known = t_s.copy(), ~np.isnan(t_s)
    unwrapped[known] += _DAY_S * np.cumsum(np.diff(t_s[known], prepend=-np.inf) < -_DAY_S / 2)
    return unwrapped if (np.diff(unwrapped[known]) >= 0).all() else t_s


def _midnights(table: Table, dates: pd.Series, name: str, order: str | None) -> tuple[Array, bool]:
    """Seconds since 1970, and whether day and month can be told apart."""
    codes, spellings = pd.factorize(dates)
    stated = re.search(r"(dd\W?mm|mm\W?dd)\W?yy", name.lower())
    order = (order or (stated[0][0] if stated else ""))[:1].lower()
    days = [re.sub(r"^(\d\d?)(\d\d)(\d{4})$", r"\1/\2/\3", day) if stated else day for day in spellings]
    numeric = [found for day in days if (found := _DAY_AND_MONTH.fullmatch(day))]
    if not order and any(int(found[1]) > 12 or found[2] == "." for found in numeric):
        order = "d"
    elif not order and any(int(found[3]) > 12 for found in numeric):
        order = "m"
    is_sure = bool(order) or all(int(found[1]) == int(found[3]) for found in numeric)
    if not is_sure and len(numeric) > 1:
        text = f"the date {numeric[0][0]} may start with its day or its month. Give --date-order dmy or mdy."
        raise OptionNeeded(table.path, [Question("date_order", text, ("dmy", "mdy"))], table.preview())
    year_first = pd.Series([_year_first(day, order == "d") for day in days])
    return _seconds(pd.to_datetime(year_first, format="mixed", utc=True, errors="coerce"))[codes], is_sure


def _year_first(day: str, day_first: bool) -> str:
    if re.fullmatch(r"[3-7]\d{4}", day):
        return str(_SPREADSHEET_EPOCH + int(day))
    if not (found := _DAY_AND_MONTH.fullmatch(day)):
        return day if re.search(r"\d", day) else ""
    month, date = (found[3], found[1]) if day_first else (found[1], found[3])
    return f"{'20' * (len(found[4]) == 2)}{found[4]}-{month:0>2}-{date:0>2}" if int(month) <= 12 else ""
