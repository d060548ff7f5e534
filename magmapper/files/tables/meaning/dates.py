"""Dates as seconds since 1970. The order of day, month and year is settled by the whole column."""

import re

import numpy as np
import pandas as pd

from magmapper.errors import InputError
from magmapper.files.tables.options import OptionNeeded, choice
from magmapper.files.tables.table import Table
from magmapper.physics.arrays import Array

DAY_S = 86_400.0
YEAR_JUMP_S = 300 * DAY_S
"""No series of readings pauses for as long."""
_FARTHEST_S = 200 * 365 * DAY_S
"""From 1970. A date beyond this is mistyped."""
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30")
_THREE_NUMBERS = re.compile(r"(\d\d?)([-./])(\d\d?)\2(\d\d?|\d{4})")
_ORDERS = ("dmy", "mdy", "ymd")


def seconds_of(moments: pd.Series) -> Array:
    since_1970 = moments.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64("1970-01-01")
    t_s = since_1970 / np.timedelta64(1, "s")
    return np.where(np.abs(t_s) < _FARTHEST_S, t_s, np.nan)


def midnights(table: Table, dates: pd.Series, name: str, order: str | None) -> tuple[Array, bool]:
    """Each row's, NaN for what is no date; and whether the dates are sure, or only known to be one day."""
    if order is not None and order.lower() not in _ORDERS:
        raise InputError(f"The date order must be {', '.join(_ORDERS)}; not {order}.")
    codes, spellings = pd.factorize(dates)
    stated = re.search(r"(dd\W?mm|mm\W?dd)\W?yy|yy\W?mm\W?dd", name.lower())
    days = [_unpacked(day, stated[0]) if stated else day for day in spellings]
    if order or stated:
        initial = (order or (stated[0] if stated else "")).lower()[0]
        return _read(days, next(one for one in _ORDERS if one[0] == initial))[codes], True
    readings = _likeliest(days)
    first, *others = readings.values()
    is_sure = all(np.array_equal(first, other, equal_nan=True) for other in others)
    if not is_sure and np.isfinite(first).sum() > 1:
        text = f"the date {days[0]} may be in the order {' or '.join(readings)} (day, month, year)."
        raise OptionNeeded(
            table.path, [choice("date_order", text, "say which", list(readings))], table.preview()
        )
    return first[codes], is_sure


def _likeliest(days: list[str]) -> dict[str, Array]:
    """The readings under which the most days are dates, and of those the ones that jump by no year."""
    numeric = [found for day in days if (found := _THREE_NUMBERS.fullmatch(day))]
    marks = {found[2] for found in numeric}
    # Nobody writes the month first with dots.
    readings = {order: _read(days, order) for order in _ORDERS if order != "mdy" or "." not in marks}
    most = max(np.isfinite(t_s).sum() for t_s in readings.values())
    readings = {order: t_s for order, t_s in readings.items() if np.isfinite(t_s).sum() == most}
    steady = {
        order: t_s for order, t_s in readings.items() if not (np.diff(np.sort(t_s)) > YEAR_JUMP_S).any()
    }
    readings = steady or readings
    if len(readings) > 1 and "-" not in marks:
        readings.pop("ymd", None)  # a short year comes first only by way of ISO 8601, with its dashes
    return readings


def _unpacked(day: str, pattern: str) -> str:
    """1032018, under a name such as DDMMYYYY."""
    if not day.isdecimal() or not 5 <= len(day) <= 8 or (pattern[0] == "y" and len(day) == 8):
        return day
    day = day.zfill(8 if len(day) > 6 else 6)
    return f"{day[:2]}/{day[2:4]}/{day[4:]}"


def _read(days: list[str], order: str) -> Array:
    texts = pd.Series([_year_first(day, order) for day in days])
    return seconds_of(pd.to_datetime(texts, format="mixed", utc=True, errors="coerce"))


def _year_first(day: str, order: str) -> str:
    if re.fullmatch(r"[3-7]\d{4}", day):
        return str(_SPREADSHEET_EPOCH + np.timedelta64(int(day), "D"))
    if not (found := _THREE_NUMBERS.fullmatch(day)):
        return day if re.search(r"\d", day) else ""
    parts = dict(zip(order, (found[1], found[3], found[4]), strict=True))
    if len(parts["y"]) == 1 or int(parts["m"]) > 12 or int(parts["d"]) > 31:
        return ""
    year = parts["y"] if len(parts["y"]) == 4 else f"20{parts['y']}"
    return f"{year}-{parts['m']:0>2}-{parts['d']:0>2}"
