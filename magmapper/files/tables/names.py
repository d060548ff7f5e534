"""What a column's name says: which quantity it holds, and in which unit."""

import re
from dataclasses import dataclass
from functools import lru_cache

from magmapper.files.tables.units import Unit, folded, parse_unit

_DIRECTIONS = {"x": "x", "y": "y", "z": "z", "r": "r", "rho": "r", "ρ": "r", "radius": "r", "radial": "r"}
_DIRECTIONS |= dict.fromkeys(("phi", "φ", "theta", "θ", "azimuth", "azimuthal", "angle"), "phi")
_FIELD = {"b", "field", "mag", "magn", "magnetic", "flux", "density", "magnetometer", "hall", "feld"}
_FIELD_INITIALS = {"m", "h"}
_ERROR = {"sigma", "σ", "sig", "err", "error", "std", "stdev", "stddev", "stderr", "sd", "se", "sem", "unc"}
_ERROR |= {"uncertainty"}
_ERROR_INITIALS = {"s", "e", "u"}
_MOVE = {"d", "δ", "delta", "move", "step"}
_PLAIN = {"pos", "position", "coord", "coordinate", "axis", "component", "comp", "mean", "avg", "of", "in"}
_FRAMES = {"stage", "magnet", "probe", "motor", "machine", "sensor", "lab", "set", "cmd", "meas", "actual"}
_OTHER_SENSORS = {"acc", "accel", "acceleration", "gyro", "grav", "gravity", "grad", "gradient"}
_TIME = {"t", "time", "timestamp", "stamp", "elapsed", "clock", "epoch", "unix", "utc", "zeit", "uhrzeit"}
_DATE = {"date", "datum"}
_VOCABULARY = {*_DIRECTIONS} | _FIELD | _FIELD_INITIALS | _ERROR | _ERROR_INITIALS | _MOVE | _PLAIN | _FRAMES
_VOCABULARY = (_VOCABULARY | _TIME | _DATE | _OTHER_SENSORS) - {"in", "of"}  # or index would be in, d, e, x
_LONGEST_NAME = 120
_BRACKETS = re.compile(r"[(\[{<]([^()\[\]{}<>]*)[)\]}>]")
_INNER_UNIT = re.compile(r"(?<=[\s_])(mm|cm|[mun]t)(?=[\s_])|(?<=[xyz])(mm|cm|[mun]t)$|^(seconds|millis)$")
_SCALED = re.compile(r"[*×^]|10\d|(?<![a-z\d])(x?10|\de[-+]?\d+|\d*\.\d+)(?![\d])")


@dataclass(frozen=True)
class Name:
    quantity: str | None = None
    """x, y, z, r, phi; each of these after B, sigma_B or d; sigma; t; date."""
    unit: Unit | None = None
    plain: bool = True
    """False if the name says more than the quantity, as in Z(stage)."""


@lru_cache(maxsize=4096)
def parse_name(text: str) -> Name:
    if len(text) > _LONGEST_NAME:
        return Name()
    stem, remarks, unit = _without_unit(folded(text))
    words, said = _words(stem), _words(remarks)
    if (words and set(words) <= _TIME | _DATE) or (not words and unit and unit.kind == "time"):
        # T (°C) is a temperature.
        if (unit and unit.kind != "time") or (words == ["t"] and remarks and ":" not in remarks):
            return Name(unit=unit)
        return Name("date" if words and set(words) <= _DATE else "t", unit, plain=unit is not None)
    if _SCALED.search(f"{stem} {remarks}"):
        unit = None  # as in Bx*1000 (T)
    known = {*_DIRECTIONS} | _FIELD | _FIELD_INITIALS | _ERROR | _ERROR_INITIALS | _MOVE | _PLAIN
    plain = set(words + said) <= known
    is_bare = plain or stem in _DIRECTIONS  # x (counts) is a position, but x_counts may be anything
    return Name(_quantity(words + said, unit.kind if unit else None, plain, is_bare), unit, plain)


def takes_next_word(word: str) -> bool:
    """Whether this is only the start of a name, like the Field of Field X."""
    return folded(word) in (_FIELD | _ERROR | {"pos", "position"}) - {"b"}


def _quantity(words: list[str], kind: str | None, plain: bool, is_bare: bool) -> str | None:
    said = set(words)
    directions = [_DIRECTIONS[word] for word in words if word in _DIRECTIONS]
    is_field = bool(said & _FIELD or (plain and said & _FIELD_INITIALS and kind != "length"))
    is_field = is_field or kind == "field"
    is_error = bool(said & _ERROR or ("b" in said and words[0] in _ERROR_INITIALS))
    if said & _OTHER_SENSORS or len(directions) > 1 or (is_field and kind not in (None, "field")):
        return None
    if not directions:
        return "sigma" if is_error and is_field and plain else None
    if is_field:
        return None if said & _MOVE else f"{'sigma_' * is_error}B{directions[0]}"
    if said & (_ERROR | _ERROR_INITIALS) or kind not in (
        None,
        "angle" if directions == ["phi"] else "length",
    ):
        return None
    if not (is_bare or kind or said & (_FRAMES | _PLAIN)):
        return None
    return "d" * bool(said & _MOVE) + directions[0]


def _without_unit(name: str) -> tuple[str, str, Unit | None]:
    """The name outside brackets, whatever else is in brackets, and the unit."""
    name = re.sub(r"_\{(\w+)\}", r"_\1", name).strip("\"' ")
    bracketed = {
        text: parse_unit(text.removeprefix("in "), multiples=True) for text in _BRACKETS.findall(name)
    }
    remarks = " ".join(text for text, unit in bracketed.items() if not unit)
    stem = _BRACKETS.sub(" ", name).strip()
    stem, ending = _without_unit_ending(stem)
    units = [unit for unit in (ending, *bracketed.values()) if unit]
    agree = len({(unit.kind, unit.size) for unit in units}) == 1
    return stem, remarks, units[0] if agree else None


def _without_unit_ending(stem: str) -> tuple[str, Unit | None]:
    # The longest ending first: Bx_A/m is not in metres.
    for gap in re.finditer(r"[\s_/,.:-]+", stem):
        if unit := parse_unit(stem[gap.end() :]):
            return stem[: gap.start()], unit
    if inner := _INNER_UNIT.search(stem):
        return f"{stem[: inner.start()]} {stem[inner.end() :]}", parse_unit(inner[0])
    return stem, None


def _words(text: str) -> list[str]:
    return [
        word
        for token in re.findall(r"[^\W\d_]+|\d+(?:e[-+]?\d+)?", text)
        for word in _split(token) or (token,)
    ]


@lru_cache(maxsize=4096)
def _split(token: str) -> tuple[str, ...] | None:
    """The fewest known words that `token` is run together from, such as sigma, b and x."""
    if token in _VOCABULARY:
        return (token,)
    ways = [
        (token[:end], *rest)
        for end in range(1, len(token))
        if token[:end] in _VOCABULARY and (rest := _split(token[end:]))
    ]
    # Any short word can be spelt from single letters.
    return min((way for way in ways if sum(len(word) == 1 for word in way) <= 3), key=len, default=None)
