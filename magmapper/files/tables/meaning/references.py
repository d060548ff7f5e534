"""How the `columns` option refers to columns: by number, by name, or by their order."""

import re
from collections.abc import Sequence

from magmapper.physics.labels.units import folded, parse_unit

NO_COLUMN = ("none", "-", "_", "")


def reference_to(header: Sequence[str], column: int) -> str:
    """Its name where that is beyond doubt, else its number."""
    name = header[column]
    is_usable = columns_named(header, name) == [column] and not re.search(r"[,;=?']|^\d*$", name)
    return name if is_usable and name.lower() not in NO_COLUMN else str(column + 1)


def columns_named(header: Sequence[str], reference: str) -> list[int]:
    """By number, by name, or by name less its unit."""
    if reference.isdecimal() and len(reference) < 9:
        return [int(reference) - 1] if 0 < int(reference) <= len(header) else []
    wanted = folded(reference).replace(" ", "")
    names = [folded(name).replace(" ", "") for name in header]
    return [c for c, name in enumerate(names) if name == wanted] or [
        c
        for c, name in enumerate(names)
        if name.startswith(wanted) and parse_unit(name[len(wanted) :].strip("()[]_/"))
    ]


def chosen_pairs(header: Sequence[str], text: str, order: Sequence[str]) -> list[tuple[str, str]]:
    """Each quantity with its column. A plain list of the file's own columns stands for those in `order`."""
    items = [item.strip() for item in re.split(r",(?![^()\[\]]*[)\]])", text)]
    listed = [item for item in items if "=" not in item]
    pairs = [
        (item.partition("=")[0].strip(), item.partition("=")[2].strip()) for item in items if "=" in item
    ]
    is_own = all(item and columns_named(header, item) for item in listed)
    if is_own and len(listed) in (3, 6, 7) and len(listed) <= len(order):
        return [*zip(order, listed, strict=False), *pairs]
    return [(item, str(n)) for n, item in enumerate(listed, 1) if item.lower() not in NO_COLUMN] + pairs
