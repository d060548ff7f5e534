"""Numbers as people read them: a field in a unit that suits its size, to the digits that its error allows.

Values stay in µT and mm everywhere else. A `wanted` unit is None for nT, µT, mT or T by size, "gauss" for
µG, mG, G or kG by size, or one of those symbols for that unit alone. An infinite error marks a value that the
data leave open, which reads "not measured".
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import floor, inf, isfinite, log10

import numpy as np
from numpy.typing import ArrayLike

from magmapper.errors import InputError

_TESLA = {"nT": 1e-3, "µT": 1.0, "mT": 1e3, "T": 1e6}
_GAUSS = {"µG": 1e-4, "mG": 0.1, "G": 1e2, "kG": 1e5}
UNIT_CHOICES = ("gauss", *(symbol.replace("µ", "u") for symbol in _TESLA | _GAUSS))
"""What `wanted` may be, besides None."""
NOT_MEASURED = "not measured"
_SIGNIFICANT = 3.0
"""In standard errors."""
_PLAIN_EXPONENTS = range(-5, 10)
"""Beyond these, zeros are too many to count."""
_MOST_DIGITS = 13
"""A fit's rounding spoils the rest of a double's 16."""
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Unit:
    """A unit to show values in. Its methods take them in µT and mm."""

    symbol: str
    size: float
    """In µT and mm."""

    @property
    def plain_symbol(self) -> str:
        """With u for µ, as in a column's name."""
        return self.symbol.replace("µ", "u")

    def of(self, values: ArrayLike) -> np.ndarray:
        """`values` as numbers of this unit."""
        return np.asarray(values, dtype=float) / self.size

    def number(self, value: float, error: float | None = None, digits: int = 7) -> str:
        """As `value_text`, for a table whose heading names the unit."""
        return value_text(value / self.size, error and error / self.size, digits)

    def text(self, value: float, error: float | None = None, digits: int = 7) -> str:
        """Such as "1.01300 ± 0.00012 T"."""
        return NOT_MEASURED if error == inf else f"{self.number(value, error, digits)} {self.symbol}"


def field_unit(values: ArrayLike, wanted: str | None = None, length_power: int = 0) -> Unit:
    """The unit in which the largest of `values` is at least 1 and below 1000, or the nearest to that.

    Args:
        values: Any shape, in µT·mm^`length_power`. NaN is ignored.
        wanted: See the module's description.
        length_power: −1 for a gradient, shown as in mT/m; 1 for a line integral, shown as in T·m.
    """
    per_metre = 1e3**length_power
    sizes = np.abs(np.asarray(values, dtype=float)) / per_metre
    largest = float(sizes[np.isfinite(sizes)].max(initial=0.0)) or 1.0
    family = _family(wanted)
    # What rounds to 1000 in three digits belongs to the next unit.
    fitting = [symbol for symbol, size in family.items() if size <= largest / 0.9995]
    symbol = fitting[-1] if fitting else next(iter(family))
    return Unit(symbol + _length_suffix(length_power), family[symbol] * per_metre)


def named_unit(symbol: str) -> Unit:
    """One fixed unit, as for a file. "gauss" is G."""
    return field_unit(_GAUSS["G"], symbol)


def field_text(
    value_uT: float,
    error_uT: float | None = None,
    wanted: str | None = None,
    digits: int = 7,
    length_power: int = 0,
) -> str:
    """One value in its own unit, as from `field_unit`. Give a size, such as an rms error, 2 or 3 `digits`."""
    return field_unit([value_uT, error_uT or 0.0], wanted, length_power).text(value_uT, error_uT, digits)


def share_unit(ppm: float) -> Unit:
    """For values in ppm: that, or from 10 % up per cent."""
    return Unit("%", 1e4) if abs(ppm) >= 1e5 else Unit("ppm", 1.0)


def lengths_text(lengths_mm: Iterable[float], size_mm: float, between: str = ", ") -> str:
    """Coordinates or sides in mm, with no unit, to the fourth digit of the size of what they describe."""
    places = max(3 - floor(log10(size_mm if size_mm > 0 else 1)), 0)
    return between.join(size_text(round(float(length), places), _MOST_DIGITS) for length in lengths_mm)


def left_open(values: ArrayLike, errors: ArrayLike | None, limit: ArrayLike) -> np.ndarray:
    """`errors`, made infinite where they exceed `limit` and the value cannot be told from zero. None is 0."""
    errors = np.zeros(np.shape(values)) if errors is None else errors
    errors = np.asarray(errors, dtype=float)
    return np.where((errors > limit) & (np.abs(values) < _SIGNIFICANT * errors), inf, errors)


def field_vector_text(
    values_uT: ArrayLike, errors_uT: ArrayLike | None = None, wanted: str | None = None, digits: int = 7
) -> str:
    """Such as "(231.02 ± 0.02, 230.99 ± 0.02, −0.01 ± 0.02) µT"."""
    unit = field_unit(np.append(values_uT, [] if errors_uT is None else errors_uT), wanted)
    errors = None if errors_uT is None else unit.of(errors_uT)
    return f"{vector_text(unit.of(values_uT), errors, digits)} {unit.symbol}"


def vector_text(values: Iterable[float], errors: Iterable[float] | None = None, digits: int = 7) -> str:
    """Each entry as `value_text`, in brackets."""
    return f"({', '.join(entry_texts(values, errors, digits))})"


def entry_texts(values: Iterable[float], errors: Iterable[float] | None = None, digits: int = 7) -> list[str]:
    """Of one vector. An entry that is only the rounding of the others, as on a mirror plane, is plain 0."""
    entries = list(values)
    pairs = zip(entries, [0.0] * len(entries) if errors is None else errors, strict=True)
    rounding = max((abs(value) for value in entries if isfinite(value)), default=0.0) * 10.0**-_MOST_DIGITS
    return [
        "0" if abs(value) + error < rounding else value_text(value, error, digits) for value, error in pairs
    ]


def value_text(value: float, error: float | None = None, digits: int = 7) -> str:
    """To the second digit of the error, or to `digits` without one: 400.12 ± 0.03, or (1.90 ± 0.12)e-14."""
    if error == inf:
        return NOT_MEASURED
    if not error or not isfinite(error) or not isfinite(value):
        return size_text(value, digits)
    exponent = floor(log10(max(abs(value), error)))
    last = max(floor(log10(error)) - 1, exponent + 1 - _MOST_DIGITS)
    if exponent in _PLAIN_EXPONENTS:
        places = max(-last, 0)
        return f"{round(value, -last):z.{places}f} ± {round(error, -last):.{places}f}"
    places, scale = exponent - last, 10.0**exponent
    return f"({value / scale:z.{places}f} ± {error / scale:.{places}f})e{exponent}"


def size_text(size: float, digits: int = 2) -> str:
    """At most `digits` digits, with an exponent only where the number is tiny or huge: 0.017, or 1.9e-14."""
    if not size or not isfinite(size) or floor(log10(abs(size))) in _PLAIN_EXPONENTS:
        return np.format_float_positional(size + 0.0, digits, fractional=False, trim="-")
    mantissa, exponent = f"{size:.{digits - 1}e}".split("e")
    return f"{float(mantissa):.{digits}g}e{int(exponent)}"


def _family(wanted: str | None) -> dict[str, float]:
    if wanted is None:
        return _TESLA
    if wanted.casefold() == "gauss":
        return _GAUSS
    every = _TESLA | _GAUSS
    symbol = wanted.translate(str.maketrans("u\N{GREEK SMALL LETTER MU}", "µµ"))
    if symbol not in every:
        raise InputError(f"The unit must be one of {', '.join(UNIT_CHOICES)}, not {wanted!r}.")
    return {symbol: every[symbol]}


def _length_suffix(power: int) -> str:
    if not power:
        return ""
    exponent = str(abs(power)).translate(_SUPERSCRIPTS) if abs(power) > 1 else ""
    return f"{'·' if power > 0 else '/'}m{exponent}"
