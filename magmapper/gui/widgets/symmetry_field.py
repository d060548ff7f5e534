"""Stating a field's symmetry."""

from typing import Any

from magmapper.gui.widgets.basics import Label, column, row
from magmapper.gui.widgets.fields import Field, Number, OneOf
from magmapper.physics.arrays import AXES
from magmapper.physics.fields.symmetry import Symmetry

MIRRORS = {None: "No mirror plane", "normal": "The field crosses it", "tangential": "The field lies in it"}
PLACE_PX = 56


class SymmetryField(Field):
    """Its value is a list of statements, as `reconstruct` takes them."""

    def __init__(self) -> None:
        super().__init__()
        self.mirrors = {axis: OneOf(MIRRORS) for axis in AXES}
        self.places = {axis: Number(hint="0") for axis in AXES}
        self.axial = OneOf({None: "No axis"} | {axis: f"The same all round the {axis} axis" for axis in AXES})
        self.axial.setAccessibleName("Axis of symmetry")
        lines = []
        for axis, mirror in self.mirrors.items():
            place = self.places[axis]
            place.setFixedWidth(PLACE_PX)
            place.setAccessibleName(f"The mirror plane's {axis} (mm)")
            mirror.setAccessibleName(f"Mirror plane across {axis}")
            lines.append(row(Label(f"{axis} =", "muted"), place, mirror, grow=mirror, gap=4))
        for field in (*self.mirrors.values(), *self.places.values(), self.axial):
            field.edited.connect(self.edited)
        self.setLayout(column(*lines, self.axial, gap=4))

    def get(self) -> Any:
        planes = [(one.get(), axis) for axis, one in self.mirrors.items() if one.get()]
        stated = [f"{kind}:{axis}={self.places[axis].number_if_any() or 0}" for kind, axis in planes]
        return [*stated, f"axial:{self.axial.get()}"] if self.axial.get() else stated

    def put(self, value: Any) -> None:
        symmetry = Symmetry.of(value or ())
        mirrors = {AXES[mirror.axis]: mirror for mirror in symmetry.mirrors}
        for axis in AXES:
            mirror = mirrors.get(axis)
            self.mirrors[axis].put(mirror and ("normal" if mirror.parity < 0 else "tangential"))
            self.places[axis].put(mirror and mirror.at_mm)
        self.axial.put(None if symmetry.axis is None else AXES[symmetry.axis])
