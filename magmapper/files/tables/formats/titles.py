"""What the lines above a header state for all the rows.

A statement counts only if it is understood from its start to its end. "Background field (uT): 48" and
"Field in T, scaled by 1e6" state no unit.
"""

import re
from collections.abc import Sequence

from magmapper.physics.labels.units import Unit, folded, parse_unit

_START = r"(?:^|[,;:\t(\"]|\band |\bwith | - |\. )[^\w\n]*"
_END = r"(?= *(?:$|[,;\t)\"]|\.(?: |$)| and ))"
_NO_VALUE = r"(?![ ,;\t\"]*[-+.]?\d)"
_QUALIFIERS = r"(?:(?:all|the|magnetic|measured|stage|probe|b)[ -])*"
_SUBJECTS = {
    "length": r"lengths?|positions?|coordinates?|distances?|dimensions|x, ?y, ?z",
    "field": r"fields?|flux densit(?:y|ies)|b|bx, ?by, ?bz",
}
_UNIT = r"[^,;\t\n()\[\]\"]{1,30}?"
_STATEMENT = (
    r"(?: values| components| strength)?"
    rf"(?:(?:[ _]units?[ :=,;\t\"]+|(?: are| is)?(?: given)? in )({_UNIT})| ?[(\[]({_UNIT})[)\]])"
)
_RESCALED = re.compile(r"scal(?:e|ing)|factor|multipl|divid|[x*] ?(?:1e|10)")
_LISTING = re.compile(r"^[^\w\n]*units?[ ]*[:=,;\t](.*)", re.MULTILINE)


class Title:
    def __init__(self, lines: Sequence[str]) -> None:
        self._text = folded("\n".join(line.rstrip() for line in lines))

    @property
    def units(self) -> dict[str, Unit]:
        """By kind."""
        stated: list[tuple[str, Unit | None]] = []
        rest = self._text
        for kind, subjects in _SUBJECTS.items():
            pattern = rf"{_START}{_QUALIFIERS}(?:{subjects}){_STATEMENT}{_END}{_NO_VALUE}"
            for found in re.finditer(pattern, self._text, re.MULTILINE):
                stated.append((kind, parse_unit(text := found[1] or found[2], multiples=True)))
                rest = rest.replace(text, "") if stated[-1][1] and _RESCALED.search(text) else rest
        for listing in _LISTING.findall(self._text):
            listed = [parse_unit(item) for item in re.split(r"[,;\t\"]|\band\b", listing)]
            stated += [(unit.kind, unit) for unit in listed if unit and unit.kind in _SUBJECTS]
        if _RESCALED.search(rest):
            return {}
        sizes = {kind: {unit and unit.size for of, unit in stated if of == kind} for kind in _SUBJECTS}
        return {kind: unit for kind, unit in stated if unit and unit.kind == kind and len(sizes[kind]) == 1}

    @property
    def nodes(self) -> int | None:
        found = re.search(r"^% nodes\W+(\d{1,12})\b", self._text, re.MULTILINE)
        return int(found[1]) if found else None

    @property
    def is_comsols(self) -> bool:
        """Labs copy COMSOL's header for measured maps, so its layout alone proves nothing."""
        return bool(re.search(r"^% (?:version\W+comsol|model\W.*\.mph\b)", self._text, re.MULTILINE))
