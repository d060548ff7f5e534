"""A map along a line, with its error band and its integral."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from PySide6.QtWidgets import QApplication, QSizePolicy

from magmapper.acquire.wording import triple_text
from magmapper.analysis.derived import Estimate, line_integral
from magmapper.analysis.quantity_errors import quantity_errors
from magmapper.errors import InputError
from magmapper.gui.state.bench import Bench
from magmapper.gui.state.origin import Origin
from magmapper.gui.widgets.basics import STRETCH, Button, Card, Choice, Label, OneLine, Paragraph, holder, row
from magmapper.gui.widgets.charts import Curves
from magmapper.gui.widgets.fields import Triple
from magmapper.gui.widgets.panes import EnlargeButton
from magmapper.gui.widgets.picture_button import PictureButton, caption_of
from magmapper.gui.widgets.plots import unit_for
from magmapper.gui.widgets.slice_trio import SliceTrio, rounded
from magmapper.gui.widgets.veil import WORKING, Veil
from magmapper.maps.field_map import FieldMap
from magmapper.maps.slices import QUANTITIES, Line, line, line_along
from magmapper.maps.summary import open_above_uT
from magmapper.physics.arrays import AXES, Array
from magmapper.physics.units import NOT_MEASURED, entry_texts, field_unit, left_open

PROFILE_POINTS = 201
INTEGRALS_PX = 240


@dataclass(frozen=True, eq=False)
class _Profile:
    cut: Line
    axis: str
    quantity: str
    values: Array
    errors: Array | None
    integral: Estimate | None
    """Over the part of the line that the map covers, unless that part has gaps."""

    @classmethod
    def of(cls, field_map: FieldMap, cut: Line, axis: str, quantity: str) -> "_Profile":
        covered, integral = np.flatnonzero(cut.covered), None
        if len(covered) > 1 and np.ptp(covered) + 1 == len(covered):
            with suppress(InputError):  # a gap between two of the points
                integral = line_integral(field_map, *cut.points_mm[covered[[0, -1]]])
        errors = quantity_errors(field_map, cut.points_mm, quantity)
        return cls(cut, axis, quantity, cut.values(quantity), errors, integral)

    @property
    def along_mm(self) -> Array:
        return self.cut.points_mm[:, AXES.index(self.axis)] if self.axis else self.cut.distance_mm


class ProfileCard(Card):
    def __init__(self, bench: Bench, slices: SliceTrio) -> None:
        ways = {axis: f"Along {axis}" for axis in AXES} | {"": "Any line"}
        self.way = Choice(ways, 6)
        self._through = OneLine("through the crosshair. Shift-drag for any line.", "muted")
        self.start, self.end, self.plot = Triple(), Triple(), Curves("", "")
        words = [Label(word, "muted") for word in ("from", "to", "mm")]
        self._ends = holder(row(words[0], self.start, words[1], self.end, words[2], gap=6))
        self.copy = Button("Copy", self._copy, "quiet", "Copy the numbers, for a spreadsheet")
        self.picture = PictureButton(bench, self.plot, "profile", self._caption)
        buttons = row(self.copy, self.picture, EnlargeButton(), gap=0)
        super().__init__("Profile", self.way, self._through, self._ends, STRETCH, buttons)
        self._bench, self._slices = bench, slices
        self._profile: _Profile | None = None
        self.way.setAccessibleName("Profile")
        for field, title in ((self.start, "From"), (self.end, "to")):
            field.setAccessibleName(title)
            field.setFixedWidth(156)
            field.edited.connect(self.refresh)
        self._ends.hide()
        self.integrals = Paragraph()
        self.integrals.setFixedWidth(INTEGRALS_PX)
        self.integrals.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Ignored)
        body = holder(row(self.plot, self.integrals, grow=self.plot))
        self.veil, self._drawn = Veil(body), Origin()
        self.add(body, grow=body)
        self.way.activated.connect(self._way_chosen)
        slices.asked.connect(self._mark)
        slices.settled.connect(self.refresh)
        slices.line_drawn.connect(self._take_line)
        self._show_nothing(" ")

    def suit(self, field_map: FieldMap, *, is_other_magnet: bool) -> None:
        """Along a new volume's longest side. A line that was drawn in another magnet is dropped."""
        before = self._slices.field_map
        if is_other_magnet or (self.way.value and (before is None or before.volume != field_map.volume)):
            self.way.choose(AXES[int(field_map.volume.half_size_mm.round(3).argmax())])
            for end in (self.start, self.end):
                end.put(None)
            self._slices.show_line(None)
            self._show_way()

    def refresh(self) -> None:
        field_map, quantity, axis = self._slices.field_map, self._slices.look.quantity, self.way.value
        if field_map is None:
            self._show_nothing(" ")
            return
        try:
            if axis:
                cut = line_along(field_map, axis, self._slices.point_mm, PROFILE_POINTS)
            else:
                cut = line(field_map, self.start.vector(), self.end.vector(), PROFILE_POINTS)
        except InputError as error:
            self._show_nothing(error.message)
            return
        self._slices.show_line(None if axis else cut.points_mm[[0, -1]])
        draw = partial(self._draw, self._slices.origin())
        self._bench.sampler.request(self, partial(_Profile.of, field_map, cut, axis, quantity), draw)

    def _mark(self) -> None:
        self.veil.say(WORKING if self._profile and self._drawn.change else "")
        for button in (self.copy, self.picture):
            button.setEnabled(self._profile is not None and not self.veil.words)

    def _take_line(self, start_mm: Array, end_mm: Array) -> None:
        self._put_ends(np.array([start_mm, end_mm]))
        self.way.choose("")
        self._way_chosen()

    def _put_ends(self, ends_mm: Array) -> None:
        span_mm = 10 * np.ptp(self._slices.bounds_mm, axis=0)
        for field, point in zip((self.start, self.end), ends_mm, strict=True):
            field.put(list(map(rounded, point, span_mm)))

    def _show_way(self) -> None:
        self._ends.setVisible(not self.way.value)
        self._through.setVisible(bool(self.way.value))

    def _way_chosen(self) -> None:
        self._show_way()
        if self._profile and self.start.get() is None and not self.way.value:
            self._put_ends(self._profile.cut.points_mm[[0, -1]])
        self.refresh()

    def _show_nothing(self, words: str) -> None:
        self._profile = None
        self.plot.show_only(words)
        self.integrals.setText("")
        self._mark()

    def _draw(self, origin: Origin, profile: _Profile) -> None:
        if origin.change:
            return
        self._drawn = origin
        if not np.isfinite(profile.values).any():
            self._show_nothing("The map does not cover this line.")
            return
        self._profile, name = profile, QUANTITIES[profile.quantity].name
        unit = unit_for(profile.quantity, profile.values, self._bench.preferences.unit)
        errors = {} if profile.errors is None else {name: unit.of(profile.errors)}
        self.plot.show_curves(profile.along_mm, {name: unit.of(profile.values)}, errors)
        band = ". Shaded: ± 2 standard errors" if errors else ""
        self.plot.name_axis("bottom", f"{name} against {profile.axis or 'distance'} (mm){band}")
        self.plot.name_axis("left", unit.symbol)
        self.integrals.setText(self._integral_text(profile))
        self._mark()

    def _integral_text(self, profile: _Profile) -> str:
        if profile.integral is None:
            return "The map leaves gaps in this line, so it gives no integral."
        (values, errors), (first, last) = profile.integral, profile.along_mm[profile.cut.covered][[0, -1]]
        assert self._slices.field_map is not None
        errors = left_open(values, errors, open_above_uT(self._slices.field_map.summary) * abs(last - first))
        unit = field_unit(values, self._bench.preferences.unit, length_power=1)
        lines = [f"From {first:z.5g} to {last:z.5g} mm:"]
        numbers = entry_texts(unit.of(values), unit.of(errors), digits=5)
        for axis, number in zip(AXES, numbers, strict=True):
            amount = number if number == NOT_MEASURED else f"{number} {unit.symbol}"
            lines.append(f"∫B{axis} d{profile.axis or 's'} = {amount}")
        return "\n".join(lines).replace("-", "−")

    def _caption(self) -> str:
        entry = self._bench.analysis.current
        assert entry is not None and self._profile is not None
        start, end = map(triple_text, self._profile.cut.points_mm[[0, -1]])
        return caption_of(f"{entry.title}, from {start} to {end} mm", simulated=entry.field_map.simulated)

    def _copy(self) -> None:
        assert self._profile is not None
        profile, quantity = self._profile, QUANTITIES[self._profile.quantity]
        columns = {f"{axis} (mm)": values for axis, values in zip(AXES, profile.cut.points_mm.T, strict=True)}
        columns[quantity.label] = profile.values
        if profile.errors is not None:
            columns[f"Standard error ({quantity.unit})"] = profile.errors
        rows = np.column_stack(list(columns.values()))[profile.cut.covered]
        lines = ["\t".join(columns), *("\t".join(f"{value:.10g}" for value in one) for one in rows)]
        QApplication.clipboard().setText("\n".join(lines))
        self._bench.messages.post("good", f"Copied {len(rows)} rows.")
