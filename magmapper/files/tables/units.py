"""The units that tables use, and their sizes in mm, µT, s and radians."""

import math
import re
import unicodedata
from dataclasses import dataclass

_MU_0_UT_PER_A_PER_M = 0.4 * math.pi
_SPELLINGS = {
    "length": {
        1.0: "mm millimetre millimeter",
        10.0: "cm centimetre centimeter",
        1e3: "m metre meter",
        1e-3: "um micron micrometre micrometer",
        25.4: "in inch inches",
    },
    # In air, H names the same field as B.
    "field": {
        1e6: "t tesla",
        1e3: "mt millitesla mtesla millit",
        1.0: "ut microtesla utesla microt",
        1e-3: "nt nanotesla nanot",
        1e-6: "pt picotesla",
        1e5: "kg kgs kgauss kilogauss koe",
        1e2: "g gs gauss oe oersted",
        0.1: "mg mgs mgauss milligauss moe",
        1e-4: "ug microgauss",
        _MU_0_UT_PER_A_PER_M: "a/m",
        _MU_0_UT_PER_A_PER_M * 1e3: "ka/m",
    },
    "time": {
        1.0: "s sec second",
        1e-3: "ms msec millis millisecond",
        1e-6: "us micros microsecond",
        1e-9: "ns nanosecond",
        60.0: "min minute",
        3600.0: "h hr hour",
        86_400.0: "day",
    },
    "angle": {math.pi / 180: "deg degree °", 1.0: "rad radian", 1e-3: "mrad"},
}
USUAL_UNITS = {
    "length": ("mm", "cm", "m", "in"),
    "field": ("uT", "nT", "mT", "T", "mG", "G", "kG"),
    "time": ("s", "ms", "min", "h", "day"),
    "angle": ("deg", "rad"),
}
_SIZES = {
    word + plural: (kind, size)
    for kind, spellings in _SPELLINGS.items()
    for size, words in spellings.items()
    for word in words.split()
    for plural in ("", "s" * (len(word) > 2))
}


@dataclass(frozen=True)
class Unit:
    kind: str
    size: float
    text: str


def folded(text: str) -> str:
    """Lower case, with one spelling for each look-alike character."""
    return unicodedata.normalize("NFKC", text).casefold().replace("μ", "u").strip()


def parse_unit(text: str, *, multiples: bool = False) -> Unit | None:
    """With `multiples`, a unit may have a factor, such as the 13 nT of a sensor's count."""
    word, factor = re.sub(r"[\s_]", "", folded(text)), 1.0
    if multiples and (number := re.match(r"(\d+\.?\d*|\.\d+)(e[-+]?\d\d?)?", word)):
        word, factor = word[number.end() :], float(number[0])
    if word not in _SIZES or not factor:
        return None
    kind, size = _SIZES[word]
    return Unit(kind, factor * size, text.strip())
