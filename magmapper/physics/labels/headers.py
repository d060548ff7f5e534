"""What the names of a table's columns say together, that none says alone."""

import re
from collections.abc import Sequence
from dataclasses import replace

from magmapper.physics.labels.names import Name, parse_name

_OTHER_AXIS = re.compile(r"^((?:(?:[a-z]+[ _])?(?:d?b|pos)[ _]?)?)([uvw])(?![^\W_])", re.IGNORECASE)
_VECTORS = [[f"{prefix}{axis}" for axis in "xyz"] for prefix in ("", "B", "sigma_B")]
_UNIT_IN_BRACKETS = re.compile(r"[(\[][^()\[\]]+[)\]]\W*$")


def parse_header(header: Sequence[str]) -> tuple[list[Name], list[str]]:
    """Each column's name, and notes on what was taken from its neighbours."""
    names, notes = _with_any_axes(with_polar_angle(header)), []
    for last in range(2, len(names)):
        first, second, third = names[last - 2 : last + 1]
        is_vector = sorted(str(name.quantity) for name in (first, second, third)) in _VECTORS
        is_bare = all(name.plain and not (name.unit or name.is_unit_in_doubt) for name in (first, second))
        # "Bx By Bz [T]" has one unit for three. "Bx By Bz_T" has it for one.
        if is_vector and is_bare and third.unit and _UNIT_IN_BRACKETS.search(header[last]):
            names[last - 2 : last] = [replace(name, unit=third.unit) for name in (first, second)]
            notes.append(
                f"The unit of {header[last]} is taken for {' and '.join(header[last - 2 : last])} too."
            )
    return names, notes


def with_polar_angle(header: Sequence[str]) -> Sequence[str]:
    """Alone or with z, theta is an azimuth. Beside phi it is the polar angle, as in ISO 80000-2."""
    renamed = [re.sub("(?i)theta|θ", "polar", text) for text in header]
    found = {parse_name(text).quantity for text in renamed}
    return renamed if {"polar", "phi"} <= found and "z" not in found else header


def _with_any_axes(header: Sequence[str]) -> list[Name]:
    """u, v and w are the axes only if they name positions and components both, as in u and B_u."""
    names, wanted = list(map(parse_name, header)), {*_VECTORS[0], *_VECTORS[1]}
    renamed = [parse_name(_OTHER_AXIS.sub(_as_xyz, text)) for text in header]
    gained = {name.quantity for name in renamed} - {name.quantity for name in names}
    return renamed if wanted <= gained else names


def _as_xyz(found: re.Match[str]) -> str:
    return found[1] + "xyz"["uvw".index(found[2].lower())]
