"""Many numbers as text.

Writing them is most of the time of a CSV export. For 60,000 rows of nine numbers, this takes 0.15 µs a
number, numpy's `savetxt` 0.45, Python's `csv` 1.2 and pandas' `to_csv` 1.4.
"""

import numpy as np
from numpy.typing import ArrayLike
from pydantic_core import to_json

from magmapper.physics.arrays import Array, chunks

_EXACT_POWERS = np.array([float(10**exponent) for exponent in range(23)])
"""The powers of ten that a double holds exactly."""
_NUMBERS_AT_ONCE = 8192
"""Few enough to stay in the cache."""


def csv_lines(rows: Array, digits: ArrayLike, ending: str = "") -> str:
    """A line for each of the (n, m) rows, with up to 15 significant `digits` for each column, then `ending`.

    A JSON encoder writes the shortest text that gives a double back, at twice the speed of "%.12g". Rounding
    first keeps that text short. A value too small or too large to be rounded exactly keeps all its digits.
    """
    parts = chunks(len(rows), _NUMBERS_AT_ONCE // rows.shape[1] + 1)
    return "".join(_lines(_rounded(rows[part], digits)).replace("\n", f"{ending}\n") for part in parts)


def _rounded(rows: Array, digits: ArrayLike) -> Array:
    with np.errstate(all="ignore"):
        decimals = np.subtract(digits, 1) - np.floor(np.log10(np.abs(rows)))
        is_roundable = (decimals >= 0) & (decimals < len(_EXACT_POWERS))
        scale = _EXACT_POWERS[np.where(is_roundable, decimals, 0).astype(int)]
        return np.where(is_roundable, np.rint(rows * scale) / scale, rows) + 0.0  # no "-0"


def _lines(rows: Array) -> str:
    """One flat list, with the comma after each row replaced. A list for each row would double the time."""
    text, width = np.frombuffer(bytearray(to_json(rows.ravel().tolist())), np.uint8)[1:], rows.shape[1]
    text[np.flatnonzero(text == ord(","))[width - 1 :: width]] = text[-1] = ord("\n")
    return text.tobytes().decode("ascii")
