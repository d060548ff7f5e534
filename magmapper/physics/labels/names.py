"""What a column's name says: which quantity it holds, and in which unit."""

import re
from dataclasses import dataclass
from functools import lru_cache

from magmapper.physics.labels.units import Unit, folded, parse_unit

_DIRECTIONS = {"x": "x", "y": "y", "z": "z", "r": "r", "rho": "r", "ρ": "r", "radius": "r", "radial": "r"}
_DIRECTIONS |= dict.fromkeys(("phi", "φ", "theta", "θ", "azimuth", "azimuthal", "angle"), "phi")
_DIRECTIONS |= dict.fromkeys(("polar", "colatitude", "zenith"), "polar")
_DIRECTIONS |= dict.fromkeys(("elevation", "latitude"), "elevation")
ANGLES = ("phi", "polar", "elevation")
_FIELD = {"b", "field", "mag", "magn", "magnetic", "flux", "density", "magnetometer", "hall", "feld"}
_FIELD_INITIALS = {"m", "h"}
_UNSIGNED = {"abs", "mod", "modulus", "norm", "magnitude", "betrag"}
_MAGNITUDE = _UNSIGNED | {"tot", "total", "nmr", "scalar"}
_REFERENCE = {"ref", "reference", "monitor"}
_IMAGINARY = {"im", "imag"}
_ERROR = {"sigma", "σ", "sig", "err", "error", "std", "stdev", "stddev", "stderr", "sd", "se", "sem", "unc"}
_ERROR |= {"uncertainty"}
_ERROR_INITIALS = {"s", "e", "u"}
_MOVE = {"d", "δ", "delta", "move", "step"}
_NEGATED = {"minus", "neg", "negative"}
_PLAIN = {"pos", "position", "coord", "coordinate", "axis", "component", "comp", "mean", "avg", "of", "in"}
_PLAIN |= {"re", "real"} | _NEGATED
_FRAMES = {"stage", "magnet", "probe", "motor", "machine", "sensor", "lab", "set", "cmd", "meas", "actual"}
_FRAMES |= {"vec", "grid"}
_HARMLESS = {"raw", "corrected", "corr", "calibrated", "cal", "measured", "value", "average", "net", "local"}
_OTHER_SENSORS = {"acc", "accel", "acceleration", "gyro", "grav", "gravity", "grad", "gradient"}
_TIME = {"t", "time", "timestamp", "stamp", "elapsed", "clock", "epoch", "unix", "utc", "zeit", "uhrzeit"}
_DATE = {"date", "datum"}
_SAY_THE_QUANTITY = {*_DIRECTIONS} | _FIELD | _FIELD_INITIALS | _ERROR | _ERROR_INITIALS | _MOVE | _PLAIN
_SAY_THE_QUANTITY |= _REFERENCE | _IMAGINARY
_VOCABULARY = _SAY_THE_QUANTITY | _MAGNITUDE | _FRAMES | _TIME | _DATE | _OTHER_SENSORS
_VOCABULARY -= {"in", "of"}  # or index would be in, d, e, x
_UNDERSTOOD = (_VOCABULARY | _PLAIN | _HARMLESS) - _FIELD_INITIALS - _ERROR_INITIALS - {"d"}
_LONGEST_NAME = 120
_BRACKETS = re.compile(r"[(\[{<]([^()\[\]{}<>]*)[)\]}>]")
_INNER_UNIT = re.compile(r"(?<=[\s_])(mm|cm|[mun]t)(?=[\s_])|(?<=[xyz])(mm|cm|[mun]t)$|^(seconds|millis)$")
_SCALED = re.compile(
    r"[*^+/%]|10\d|(?<![a-z\d])(x? ?\d\d+|x \d|\de[-+]?\d+|\d*\.\d+)|(?<![a-z])(?:(?:mi[ck]ro|mill?i"
    r"|nano|pi[ck]o|femto|kilo|mega|centi|deci|tenth|hundred|thousand|scal(?!ar)|count|normali)[a-z]*"
    r"|per|times|lsb|mu|[kn])\b"
)
_CLEAN_GAP = re.compile(r"[_.]|\s*[/,:-]?\s*")
_PROBE = re.compile(r"(hall[ _]?)?(probe|sensor)[ _.-]?(id|no\.?|nr\.?|num(ber)?|name|index|#)?")
_TEMPERATURE = re.compile(
    r"(?:t\d?(?:[ _][a-z]{3,})?|(?:[a-z]+[ _]?)?temp(?:erature?)?\d?(?:[ _][a-z]{3,})??)"
    r"(?:[ _(\[/]+(?:deg(?:rees?)?|°|o)?[ _]?(c|celsius|k|kelvin|f|fahrenheit)[)\]_]?)?"
)
_THERMOMETERS = {
    "c": Unit("temperature", 1.0, "°C"),
    "k": Unit("temperature", 1.0, "K", zero=-273.15),
    "f": Unit("temperature", 5 / 9, "°F", zero=-160 / 9),
}
_CURRENT = re.compile(
    r"(?:(?:coil[ _]?)?current|i(?![a-z]{2}))[ _]?([\w .+-]*?)[ _(\[/]+([mk]?)a(?:mps?)?[)\]_]?",
    re.IGNORECASE,
)
_CURRENT_WITHOUT_UNIT = re.compile(r"(?:(?i:current)|I(?=_))(?:_([^\W_]+))?")
_AMPERES = {"": 1.0, "m": 1e-3, "k": 1e3}
UNNAMED_COIL = "coil"


@dataclass(frozen=True)
class Name:
    quantity: str | None = None
    """x, y, z, r, phi, polar, elevation; each of these after B, sigma_B, ref_B or d; B, sigma, ref_B;
    imaginary; t, date; probe; T_C; I_<coil>_A."""
    unit: Unit | None = None
    plain: bool = True
    """False if the name says more than the quantity, as in Z(stage)."""
    sign: float = 1.0
    is_unit_in_doubt: bool = False
    """Something in the name may be a unit or change it, so none that is stated elsewhere holds."""


@lru_cache(maxsize=4096)
def parse_name(text: str) -> Name:
    if len(text) > _LONGEST_NAME:
        return Name()
    name = re.sub(r"_\{(\w+)\}", r"_\1", folded(text)).strip("\"' ")
    if logged := _logged_name(text.strip("\"' "), name):
        return logged
    name = re.sub(r"(?<=[\s()\[\]])x ?(?=1(?:0|e))", "*", re.sub(r"\|(.*)\|", r" abs \1 ", name))
    stem, remarks, unit, is_sure = _without_unit(name)
    words, said = _words(stem), _words(remarks)
    if (words and set(words) <= _TIME | _DATE) or (not words and unit and unit.kind == "time"):
        # T (air) is a temperature.
        if (unit and unit.kind != "time") or (words == ["t"] and remarks and ":" not in remarks):
            return Name(unit=unit)
        unit = unit if is_sure else None
        return Name("date" if words and set(words) <= _DATE else "t", unit, plain=unit is not None)
    plain = set(words + said) <= _SAY_THE_QUANTITY
    is_bare = plain or stem in _DIRECTIONS  # x (counts) is a position, but x_counts may be anything
    quantity = _quantity(words + said, unit.kind if unit else None, plain, is_bare)
    if quantity == "B" and not is_sure and "/" in stem:
        quantity = None  # a ratio, such as Opera's BMOD/HMOD
    sign = -1.0 if re.match(r"\W*-", stem) or _NEGATED & set(words) else 1.0
    is_in_doubt = not is_sure or (unit is None and not set(said) <= _UNDERSTOOD)
    return Name(quantity, None if is_in_doubt else unit, plain, sign, is_in_doubt)


def takes_next_word(word: str) -> bool:
    """Whether this is only the start of a name, like the Field of Field X."""
    return folded(word) in (_FIELD | _ERROR | {"pos", "position"}) - {"b"}


def _logged_name(text: str, name: str) -> Name | None:
    if _PROBE.fullmatch(name):
        return Name("probe")
    if (found := _TEMPERATURE.fullmatch(name)) and (found[1] or "temp" in name):
        return Name("T_C", _THERMOMETERS[found[1][0]] if found[1] else None, plain=len(_words(name)) <= 2)
    if found := _CURRENT.fullmatch(text):
        unit = Unit("current", _AMPERES[found[2].lower()], f"{found[2].lower()}A")
        return Name(f"I_{found[1].strip('_ ') or UNNAMED_COIL}_A", unit)
    if found := _CURRENT_WITHOUT_UNIT.fullmatch(text):
        return Name(f"I_{found[1] or UNNAMED_COIL}_A")
    return None


def _quantity(words: list[str], kind: str | None, plain: bool, is_bare: bool) -> str | None:
    said = set(words)
    directions = [_DIRECTIONS[word] for word in words if word in _DIRECTIONS]
    if "angle" in said and len(directions) == 2 and set(directions) <= set(ANGLES):
        directions.remove("phi")  # as in polar angle
    is_field = bool(said & _FIELD or (plain and said & _FIELD_INITIALS and kind != "length"))
    is_field = is_field or kind == "field" or words == ["magnitude"]
    is_error = bool(said & _ERROR or ("b" in said and words[0] in _ERROR_INITIALS))
    if said & _OTHER_SENSORS or len(directions) > 1 or (is_field and kind not in (None, "field")):
        return None
    if is_field:
        return _field_quantity(said, "".join(directions), is_error, plain)
    if not directions or said & (_ERROR | _ERROR_INITIALS | _IMAGINARY):
        return None
    if kind not in (None, "angle" if directions[0] in ANGLES else "length"):
        return None
    if not ((is_bare and not said & _REFERENCE) or kind or said & (_FRAMES | _PLAIN)):
        return None
    return f"d{directions[0]}" if said & _MOVE else directions[0]


def _field_quantity(said: set[str], direction: str, is_error: bool, plain: bool) -> str | None:
    if said & _MOVE or (direction and said & _UNSIGNED) or (is_error and said & _REFERENCE):
        return None
    if said & _IMAGINARY:
        return "imaginary" if direction else None
    if said & _REFERENCE:
        return f"ref_B{direction}"
    if direction:
        return f"sigma_B{direction}" if is_error else f"B{direction}"
    if is_error:
        return "sigma" if plain else None
    # "Field (mT)" may as well be the one component of a Hall probe.
    return "B" if said & _MAGNITUDE or ("b" in said and said <= _FIELD | _PLAIN | {"0"}) else None


def _without_unit(name: str) -> tuple[str, str, Unit | None, bool]:
    """The name outside brackets, whatever else is in brackets, the unit, and whether that is beyond doubt."""
    bracketed = {
        text: parse_unit(text.removeprefix("in "), multiples=True) for text in _BRACKETS.findall(name)
    }
    remarks = " ".join(text for text, unit in bracketed.items() if not unit)
    stem, gap, ending = _without_unit_ending(_BRACKETS.sub(" ", name).strip())
    units = [unit for unit in (ending, *bracketed.values()) if unit]
    is_sure = not _SCALED.search(f"{stem} {remarks}".replace("_", " "))
    if not units:
        return stem, remarks, None, is_sure
    is_sure &= len({(unit.kind, unit.size) for unit in units}) == 1
    if not any(unit.has_prefix for unit in units):
        # Programs put a filler in place of a µ, as MATLAB does in Bx__T_.
        is_sure &= bool(_CLEAN_GAP.fullmatch(gap)) and _ends_understood(stem) and _ends_understood(remarks)
        is_sure &= not any(text[0] in " _" and text[-1] != text[0] for text in bracketed if bracketed[text])
    return stem, remarks, units[0], is_sure


def _ends_understood(text: str) -> bool:
    """Whether the last word is a known one, and so no prefix or factor of a unit that follows it."""
    tokens = re.findall(r"[^\W\d_]+|[^\w\s.,:-]", text)
    if not tokens:
        return True
    words = _split(tokens[-1]) or (tokens[-1],)
    return words[-1] in _UNDERSTOOD or len(tokens) == 1 or (len(words) > 1 and words[-1] in _VOCABULARY)


def _without_unit_ending(stem: str) -> tuple[str, str, Unit | None]:
    """The rest, what parts it from the unit, and the unit."""
    # The longest ending first: Bx_A/m is not in metres.
    for gap in re.finditer(r"[\s_/,.:-]+", stem):
        if gap.start() and (unit := parse_unit(stem[gap.end() :].rstrip("."))):
            return stem[: gap.start()], gap[0], unit
    if inner := _INNER_UNIT.search(stem):
        return f"{stem[: inner.start()]} {stem[inner.end() :]}", "", parse_unit(inner[0])
    return stem, "", None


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
