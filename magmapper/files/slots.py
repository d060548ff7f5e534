"""The slots of shim trays: from a table or a description of rings, and back to a table."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np

from magmapper.errors import InputError
from magmapper.files.atomic import as_bad_input, replacing
from magmapper.files.tables.options import ReadOptions
from magmapper.files.tables.writing import POSITION_NAMES, SIMULATED_COLUMN
from magmapper.physics.arrays import AXES, Array, as_vectors
from magmapper.physics.labels.names import parse_name

MOST_SLOTS = 5000
COLUMNS = (*POSITION_NAMES, *(f"m{axis}_Am2" for axis in AXES))
_DERIVED = ("state", "turn_deg", SIMULATED_COLUMN)
_RINGS_USAGE = (
    "Rings are such as radius=138,count=48,z=-150:150:13,moment=0.22,along=radial, in mm and A·m². "
    "along is radial, tangential, halbach, x, y or z. Put ; between sets of rings."
)


@dataclass(frozen=True, eq=False)
class Slots:
    """Each slot's place, (n, 3) in mm, and the moment of its piece, (n, 3) in A·m²."""

    positions_mm: Array
    moments_Am2: Array
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The table's other columns."""
    path: Path | None = None

    def __post_init__(self) -> None:
        for name in ("positions_mm", "moments_Am2"):
            object.__setattr__(self, name, as_vectors(getattr(self, name), name))
        if not 0 < len(self.positions_mm) == len(self.moments_Am2) <= MOST_SLOTS:
            raise InputError(f"There must be 1 to {MOST_SLOTS:,} slots, each with a place and a moment.")
        _, first, counts = np.unique(self.positions_mm.round(3) + 0.0, True, False, True, axis=0)
        if counts.max() > 1:
            raise InputError(f"Two slots lie at {self.positions_mm[first[counts.argmax()]].tolist()} mm.")

    def name(self, slot: int) -> str:
        """By its labels, or else its row from 1."""
        return ", ".join(f"{key} {own[slot]}" for key, own in self.labels.items()) or f"slot {slot + 1}"


SlotSource = Slots | str | PathLike[str]


def load_slots(given: SlotSource) -> Slots:
    """From a table, or from text that describes rings."""
    if isinstance(given, Slots):
        return given
    if isinstance(given, str) and "=" in given and not re.search(r"\.[a-zA-Z]\w+$", given):
        return _rings(given)
    return _table(Path(given))


def write_slots(path: Path, slots: Slots, derived: Mapping[str, Array]) -> None:
    """A CSV file, with the `derived` columns between the moments and the labels."""
    numbers = np.column_stack([slots.positions_mm, slots.moments_Am2, *derived.values()]).round(12)
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*COLUMNS, *derived, *map(_as_text, slots.labels)])
        for row, *labels in zip(numbers, *slots.labels.values(), strict=True):
            writer.writerow([*(f"{value:z.9g}" for value in row), *map(_as_text, labels)])


def _as_text(label: str) -> str:
    """A spreadsheet must not take it for a formula."""
    return f"'{label}" if re.match(r"[=+@-](?![\d.]+$)", label) else label


def _table(path: Path) -> Slots:
    from magmapper.files.tables.formats.loading import load_table

    with as_bad_input():
        table = load_table(path, ReadOptions())
    found: dict[str, tuple[int, float]] = {}
    for column, text in enumerate(table.header):
        name, size = parse_name(text), 1.0
        if moment := re.fullmatch(r"m([xyz])am[2²]", re.sub(r"[\W_]", "", text.lower())):
            key = f"m{moment[1]}_Am2"
        elif name.quantity in tuple(AXES) and name.unit and name.unit.kind == "length":
            key, size = f"{name.quantity}_mm", name.unit.size
        else:
            continue
        if key in found:
            raise InputError(f"{path} has two columns for {key}.")
        found[key] = column, size
    if missing := [key for key in COLUMNS if key not in found]:
        raise InputError(f"{path} lacks {', '.join(missing)}. A table of slots has {','.join(COLUMNS)}.")
    columns, sizes = zip(*(found[key] for key in COLUMNS), strict=True)
    values = table.numbers(columns) * sizes
    if (is_bad := ~np.isfinite(values).all(axis=1) | np.isin(table.lines, list(table.faults))).any():
        raise InputError(f"{path}, {table.where(is_bad)}: a slot needs a number in each of its six columns.")
    labels = {
        table.label(column): [table.cell(row, column) for row in range(min(len(values), MOST_SLOTS))]
        for column, text in enumerate(table.header)
        if column not in columns and text not in _DERIVED
    }
    return Slots(values[:, :3], values[:, 3:], labels, path)


def _rings(text: str) -> Slots:
    try:
        rings = [ring for part in text.split(";") if part.strip() for ring in _ring_set(part)]
    except (ValueError, OverflowError) as error:
        raise InputError(f"The slots {text}: {error}. {_RINGS_USAGE}") from None
    labels = {
        "ring": [str(number) for number, ring in enumerate(rings, 1) for _ in ring],
        "slot": [str(number + 1) for ring in rings for number in range(len(ring))],
    }
    rows = np.concatenate(rings)
    return Slots(rows[:, :3], rows[:, 3:], labels)


def _ring_set(text: str) -> list[Array]:
    """(count, 6) for each ring. Angles run from the axis that follows the rings' own, as x follows z."""
    pairs = [item.partition("=")[::2] for item in text.lower().replace(" ", "").split(",")]
    given, needed = dict(pairs), {"radius", "count", "moment", "along"}
    if odd := (given.keys() - {*needed, *AXES, "axis", "start"}) or len(given) < len(pairs):
        raise ValueError("a key is given twice" if odd is True else f"there is no key {min(odd)!r}")
    if lacking := needed - given.keys():
        raise ValueError(f"{min(lacking)} is missing")
    if (axis_name := given.get("axis", "z")) not in tuple(AXES):
        raise ValueError("the axis must be x, y or z")
    count, radius, axis = int(given["count"]), float(given["radius"]), AXES.index(axis_name)
    *ends, rings = (
        given[axis_name].split(":")
        if ":" in given.get(axis_name, "")
        else [given.pop(axis_name, "0")] * 2 + ["1"]
    )
    if len(ends) != 2 or not (radius > 0 and count > 0 and 0 < count * int(rings) <= MOST_SLOTS):
        raise ValueError(
            f"{axis_name} takes FROM:TO:RINGS, the radius is positive, and the slots are 1 to {MOST_SLOTS:,}"
        )
    angles = np.radians(float(given.get("start", 0))) + 2 * np.pi * np.arange(count) / count

    def in_plane(own: Array) -> Array:
        return np.roll(np.c_[np.cos(own), np.sin(own), 0 * own], axis + 1, axis=1)

    directions = {name: np.tile(own, (count, 1)) for name, own in zip(AXES, np.eye(3), strict=True)}
    directions |= {
        "radial": in_plane(angles),
        "tangential": in_plane(angles + np.pi / 2),
        "halbach": in_plane(2 * angles),
    }
    if given["along"] not in directions:
        raise ValueError(f"there is no direction {given['along']!r}")
    around = radius * in_plane(angles) + [
        0 if name == axis_name else float(given.get(name, 0)) for name in AXES
    ]
    return [
        np.c_[around + height * np.eye(3)[axis], float(given["moment"]) * directions[given["along"]]]
        for height in np.linspace(float(ends[0]), float(ends[1]), int(rings))
    ]
