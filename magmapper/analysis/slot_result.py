"""A placement of shim magnets: its prediction, its parts list, and its file."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np

from magmapper.analysis.results import NOT_IN_JSON, Result, Table, cells, place_text
from magmapper.analysis.slot_pieces import Piece
from magmapper.errors import InputError
from magmapper.files.outputs import Content, require_output
from magmapper.files.slots import Slots, write_slots
from magmapper.files.tables.writing import SIMULATED_COLUMN
from magmapper.maps.posterior import component_name
from magmapper.maps.slices import Source
from magmapper.physics.arrays import AXES, Array, Mask, chunks
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.units import field_text, size_text

_POINTS_AT_ONCE = 1000


def ring_axis(positions_mm: Array) -> int:
    """The axis along which the slots have the fewest different places. A tie goes to z."""
    return min((2, 1, 0), key=lambda axis: len(np.unique(positions_mm[:, axis].round(1))))


@dataclass(frozen=True, eq=False)
class WithPieces:
    """A map's field once some pieces are changed: a `Source` without error bars."""

    source: Source
    piece: Piece
    positions_mm: Array
    present_Am2: Array
    moments_Am2: Array
    has_std = False

    @property
    def volume(self) -> Volume:
        return self.source.volume

    def covers(self, points: Array) -> Mask:
        return self.source.covers(points)

    def added(self, points: Array) -> Array:
        """(n, 3) in µT: what the changes add."""
        changed, added = (self.present_Am2 != self.moments_Am2).any(axis=1), np.zeros(points.shape)
        for part in chunks(len(points), _POINTS_AT_ONCE):
            for sign, own in ((1, self.moments_Am2), (-1, self.present_Am2)):
                added[part] += sign * self.piece.fields(
                    self.positions_mm[changed], own[changed], points[part]
                ).sum(axis=0)
        return added

    def field(self, points: Array, *, extrapolate: bool = False) -> Array:
        return self.source.field(points, extrapolate=extrapolate) + self.added(points)

    def std(self, points: Array, *, extrapolate: bool = False) -> Array:
        raise InputError("This prediction has no error bars.")


@dataclass(frozen=True, eq=False)
class Misplaced:
    """A piece that is not as the earlier placement says."""

    row: int
    """Among the slots, from 1."""
    name: str
    position_mm: Array
    fault: str
    """backwards or missing."""

    def text(self) -> str:
        """One sentence."""
        return f"The piece for {self.name}, at {place_text(self.position_mm.round(1))}, is {self.fault}."


@dataclass(frozen=True, eq=False, kw_only=True)
class SlotShim(Result):
    """What `shim_slots` gives. Figures in ppm are peak to peak, over the region."""

    before_ppm: float
    std_before_ppm: float | None
    after_ppm: float
    """With perfect pieces."""
    std_after_ppm: float | None
    """The rms by which a real build misses that. It is mostly worse."""
    interval_ppm: Array | None
    """What 95 of 100 real builds lie between."""
    mean_uT: float
    """Afterwards."""
    component: str
    region: Volume
    region_text: str
    scatter_percent: float
    scatter_deg: float
    pieces: int
    changes: int
    misplaced: tuple[Misplaced, ...]
    positions_mm: Array
    moments_Am2: Array
    """(slots, 3): all that is to be in the magnet."""
    present_Am2: Array = field(metadata=NOT_IN_JSON)
    """What is there now, with any misplaced piece as it was found."""
    turn: str | None = field(metadata=NOT_IN_JSON)
    slots: Slots = field(metadata=NOT_IN_JSON)
    inputs: tuple[Path, ...] = field(metadata=NOT_IN_JSON)
    before: Source = field(metadata=NOT_IN_JSON)
    after: Source = field(metadata=NOT_IN_JSON)
    """The field that is predicted."""

    @property
    def is_changed(self) -> Mask:
        """(slots,): where there is something to do."""
        return np.linalg.norm(self.moments_Am2 - self.present_Am2, axis=1) > 0

    def states(self, moments_Am2: Array | None = None) -> dict[str, Array]:
        """Each slot's `state`, and for turned pieces its `turn_deg`, anticlockwise about the axis."""
        first, own = self.slots.moments_Am2, self.moments_Am2 if moments_Am2 is None else moments_Am2
        if self.turn is None:
            return {"state": (np.vecdot(own, first) / np.vecdot(first, first)).round(6) + 0.0}
        axis = AXES.index(self.turn)
        start, end = (one[:, axis - 2] + 1j * one[:, axis - 1] for one in (first, own))
        return {
            "state": (np.linalg.norm(own, axis=1) / np.linalg.norm(first, axis=1)).round(6),
            "turn_deg": np.angle(end * start.conj() + 0.0, deg=True).round(4) % 360,
        }

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the slots' table with the chosen moments. It replaces only an earlier placement."""
        require_output(Path(path), Content.PLACEMENT, inputs=self.inputs, overwrite=overwrite)
        mark = {SIMULATED_COLUMN: np.ones(len(self.positions_mm))} if self.simulated else {}
        write_slots(Path(path), replace(self.slots, moments_Am2=self.moments_Am2), self.states() | mark)

    def tables(self, unit: str | None = None) -> list[Table]:
        """The prediction, the parts list, and what to do at each slot."""
        rows = [
            ("Before (ppm)", *cells(self.before_ppm, self.std_before_ppm)),
            ("After, with perfect pieces (ppm)", size_text(self.after_ppm, 3)),
        ]
        if self.interval_ppm is not None:
            rows.append(
                (
                    "After, in 95 of 100 builds (ppm)",
                    " to ".join(size_text(own, 3) for own in self.interval_ppm),
                )
            )
        rows += [
            ("Mean field after", field_text(self.mean_uT, None, unit, 5)),
            ("Pieces", f"{self.pieces} in {len(self.positions_mm)} slots"),
            *([("Slots to change", str(self.changes))] if self.present_Am2.any() else []),
        ]
        note = (
            f"Peak to peak of {component_name(self.component)}, over {self.region_text}. Builds count the "
            f"map's error, and pieces off by {self.scatter_percent:g} % and {self.scatter_deg:g}°."
        )
        wanted, there = (
            Counter(float(f"{size:.3g}") for size in np.linalg.norm(own, axis=1) if size)
            for own in (self.moments_Am2, self.present_Am2)
        )
        parts = [
            (f"{size:g}", str(wanted[size]), str(max(wanted[size] - there[size], 0)))
            for size in sorted(wanted)
        ]
        now, then = self._texts(self.present_Am2), self._texts(self.moments_Am2)
        steps = [
            (self.slots.name(slot), place_text(self.positions_mm[slot].round(1)), now[slot], then[slot])
            for slot in np.flatnonzero(self.is_changed).tolist()
        ]
        meaning = "A number multiplies the slot's own moment, so −1 is reversed."
        if self.turn:
            meaning = f"Angles turn the slot's own moment anticlockwise, as seen from +{self.turn}."
        return [
            Table("Shim magnets", ("", ""), rows, note),
            *([Table("Parts", ("Moment (A·m²)", "In all", "To add"), parts)] if parts else []),
            *([Table("What to change", ("Slot", "Place", "Now", "Put in"), steps, meaning)] if steps else []),
        ]

    def _texts(self, moments_Am2: Array) -> list[str]:
        states = self.states(moments_Am2)
        angles: Iterable[str] = (
            [f" at {own:g}°" for own in states["turn_deg"]] if self.turn else [""] * len(moments_Am2)
        )
        return [
            f"{state:+g}{angle}" if state else "empty"
            for state, angle in zip(states["state"], angles, strict=True)
        ]
