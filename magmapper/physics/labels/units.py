"""The units that tables use, and their sizes in mm, µT, s, radians and amperes.

A unit is parsed whole or not at all. Headers come in any letter case, so M is milli and never mega. Units
libraries take case at its word, and the gauss for a unit of another system than the tesla's.
"""

import math
import re
import unicodedata
from dataclasses import dataclass, replace

_MU_0_UT_PER_A_PER_M = 0.4 * math.pi
PROTON_HZ_PER_uT = 42.57638543
"""CODATA 2022, for protons in water."""
_HERTZ = re.compile(r"(?:^|(?<=[\s_(\[/]))([kmg]?)hz[)\]_]?$")
_PREFIXES = {
    0: "",
    3: "k kilo",
    -2: "c centi",
    -3: "m milli mili",
    -6: "u mu micro mikro",
    -9: "n nano",
    -12: "p pico piko",
    -15: "f femto",
}
# Kind, size, spellings, and the powers of ten whose prefixes it takes. In air, H names the same field as B.
_BASES = [
    ("length", 1e3, "m metre metres meter meters", (0, -2, -3, -6)),
    ("length", 1e-3, "micron microns", (0,)),
    ("length", 25.4, "in inch inches", (0,)),
    ("field", 1e6, "t tesla teslas", (0, -3, -6, -9, -12)),
    ("field", 1e6, "vs/m^2 vs/m2 wb/m^2 wb/m2", (0,)),
    ("field", 1e6, "tesla teslas", (-15,)),
    ("field", 1e2, "g gs gauss oe oersted oersteds", (0, 3, -3, -6)),
    ("field", _MU_0_UT_PER_A_PER_M, "a/m", (0, 3)),
    ("time", 1.0, "s sec secs second seconds", (0, -3, -6, -9)),
    ("time", 60.0, "min mins minute minutes", (0,)),
    ("time", 3600.0, "h hr hrs hour hours", (0,)),
    ("time", 86_400.0, "day days", (0,)),
    ("angle", math.pi / 180, "deg degs degree degrees °", (0,)),
    ("angle", 1.0, "rad rads radian radians", (0, -3)),
]
USUAL_UNITS = {
    "length": ("mm", "cm", "m", "in"),
    "field": ("uT", "nT", "mT", "T", "mG", "G", "kG"),
    "time": ("s", "ms", "min", "h", "day"),
    "angle": ("deg", "rad"),
}
_POWER = r"(?:10 ?(?:\^|\*\*) ?\{?|1(?:\.0*)?e)([-+]?\d\d?)\}?"
_LEADING_FACTOR = re.compile(
    rf"([x*] ?)?(?:{_POWER}|(?!10e)((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d\d?)?))[ *]*(\D.*)"
)
_TRAILING_FACTOR = re.compile(rf"(\D+?) ?[x*] ?{_POWER}")
_SIGNS = str.maketrans({"μ": "u", "−": "-", "–": "-", "‐": "-", "×": "x", "·": "*", "$": None})


@dataclass(frozen=True)
class Unit:
    kind: str
    size: float
    text: str
    has_prefix: bool = False
    zero: float = 0.0
    """What a reading of zero stands for. Only temperatures need it."""


_UNITS = {
    prefix + word: Unit(kind, float(f"{size!r}e{power}"), "", has_prefix=bool(power))
    for kind, size, words, powers in _BASES
    for word in words.split()
    for power in powers
    for prefix in _PREFIXES[power].split() or [""]
}


def folded(text: str) -> str:
    """Lower case, with one spelling for each look-alike character."""
    text = re.sub("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+", r"^\g<0>", text)  # or 10⁶ would become 106
    text = unicodedata.normalize("NFKC", text).casefold().translate(_SIGNS)
    return re.sub(r"\{?\\(?:up|text)?(?:mu|micro)(?:\{\}|\})?", "u", text).strip()


def parse_unit(text: str, *, multiples: bool = False) -> Unit | None:
    """With `multiples`, a unit may have a factor, such as the 13 nT of a sensor's count."""
    word, factor, is_times = folded(text), 1.0, False
    if multiples and (found := _LEADING_FACTOR.fullmatch(word)):
        word, factor, is_times = found[4], float(found[3] or f"1e{found[2]}"), bool(found[1])
    elif multiples and (found := _TRAILING_FACTOR.fullmatch(word)):
        word, factor, is_times = found[1], float(f"1e{found[2]}"), True
    unit = _UNITS.get(re.sub(r"[\s_]|(?<=[a-z])[-.*](?=[a-z])", "", word))
    if unit is None or not factor:
        return None
    # "mT × 10" may scale the unit or the numbers. Only for T and m is one of the two absurd.
    if is_times and not (factor < 1 and (unit.kind, unit.size) in (("field", 1e6), ("length", 1e3))):
        return None
    return replace(unit, size=float(f"{factor * unit.size:.15g}"), text=text.strip())


def frequency_unit(text: str) -> Unit | None:
    """The field for which a proton frequency stands, if `text` ends in such a unit.

    It is no unit of `parse_unit`, since Hz also names a component of H.
    """
    if not (found := _HERTZ.search(folded(text))):
        return None
    prefix, power = {"": ("", 0), "k": ("k", 3), "m": ("M", 6), "g": ("G", 9)}[found[1]]
    return Unit("field", 10**power / PROTON_HZ_PER_uT, f"{prefix}Hz")


def unit_symbol(unit: Unit) -> str:
    """What the unit was taken for, however it was spelt."""
    if unit.kind not in USUAL_UNITS or unit == frequency_unit(unit.text):
        return unit.text
    symbols = [*USUAL_UNITS[unit.kind], "um", "pT", "uG", "A/m", "kA/m", "us", "ns", "mrad"]
    for symbol in symbols:
        if (known := _UNITS[folded(symbol)]).kind == unit.kind and math.isclose(known.size, unit.size):
            return symbol.replace("u", "µ")
    own = {"length": "mm", "field": "µT", "time": "s", "angle": "rad"}
    return f"{unit.size:.6g} {own[unit.kind]}"
