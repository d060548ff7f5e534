"""The controls for how a map's slices look."""

from dataclasses import replace

from PySide6.QtCore import QObject

from magmapper.errors import InputError
from magmapper.gui.state.preferences import Preferences
from magmapper.gui.theme import COLOUR_MAPS, theme
from magmapper.gui.widgets.basics import STRETCH, Button, Choice, Label, holder, row
from magmapper.gui.widgets.fields import Number, Switch
from magmapper.gui.widgets.plots import QUANTITY_TITLES
from magmapper.gui.widgets.slice_picture import LIMITS, Look, suits_one_scale
from magmapper.gui.widgets.slice_trio import LAYOUTS, SliceTrio, rounded
from magmapper.maps.field_map import FieldMap
from magmapper.maps.slices import ColourRange, quantities_of

LIMIT_PX = 84


class LookControls(QObject):
    def __init__(self, slices: SliceTrio, preferences: Preferences) -> None:
        super().__init__(slices)
        self._slices, self._preferences = slices, preferences
        self.colour_map = Choice({name: name for name in COLOUR_MAPS}, 6)
        self.colour_map.choose(theme().colour_map)
        self.quantity = Choice(QUANTITY_TITLES, 18)
        self.layout = Choice(LAYOUTS, 9)
        self.limits = Choice(LIMITS, 10)
        self.arrows, self.points = Switch("Arrows", True), Switch("Points", True)
        self.contours, self.to_scale = Switch("Contours"), Switch("To scale", True)
        self.low, self.high, self.unit = Number(), Number(), Label(role="muted")
        self.unit.setFixedWidth(32)
        self.whole = Button(
            "Whole map", lambda: slices.zoom(0), "quiet", "The wheel zooms, and the right button pans"
        )
        names = {
            self.quantity: "Show",
            self.layout: "View",
            self.limits: "Colours",
            self.colour_map: "Colour map",
        }
        for control, name in (
            names | {self.low: "Lower colour limit", self.high: "Upper colour limit"}
        ).items():
            control.setAccessibleName(name)
        for limit in (self.low, self.high):
            limit.setFixedWidth(LIMIT_PX)
            limit.box.editingFinished.connect(self._take_limits)
        switches = (self.arrows, self.contours, self.points, self.to_scale)
        colours = row(
            Label("Colours", "muted"),
            self.colour_map,
            self.limits,
            self.low,
            Label("to", "muted"),
            self.high,
            self.unit,
            gap=6,
        )
        self.how = holder(row(*switches, STRETCH, colours, gap=12))
        self.how.hide()
        unfold = Button("Display…", self._unfold, "quiet", "Arrows, contours, points and colours")
        self.what = row(Label("Show", "muted"), self.quantity, self.layout, unfold, self.whole)
        self.colour_map.activated.connect(self._recolour)
        slices.enlarged.connect(self._enlarge)
        for switch in switches:
            switch.edited.connect(self._apply)
        self.quantity.activated.connect(self._apply)
        self.limits.activated.connect(self._apply)
        self.layout.activated.connect(self._arrange)
        slices.drawn.connect(self._show_limits)

    def suit(self, field_map: FieldMap, *, is_other_magnet: bool) -> None:
        """Before the slices are given this map."""
        if is_other_magnet and self.limits.value == "locked":
            self.limits.choose("slices")
        self.quantity.offer({key: QUANTITY_TITLES[key] for key in quantities_of(field_map)})
        if self._slices.field_map is None or self._slices.field_map.volume != field_map.volume:
            self.to_scale.put(suits_one_scale(field_map.volume))
            measured = field_map.summary.get("measured", [])
            if len(measured) == 1:  # the others may be all but unknown
                self.quantity.setCurrentText(measured[0])
            self.arrows.put(len(measured) != 1 or bool(field_map.summary.get("symmetry")))
        self._slices.look = self._look()

    def _unfold(self) -> None:
        self.how.setVisible(self.how.isHidden())

    def _recolour(self) -> None:
        self._preferences.keep("colour map", self.colour_map.value)
        theme().use_colour_map(self.colour_map.value)

    def _enlarge(self, axis: str) -> None:
        self.layout.choose(axis if self.layout.value == "three" else "three")
        self._arrange()

    def _look(self) -> Look:
        before, limits = self._slices.look, self.limits.value
        if limits == "locked" and self.quantity.value != before.quantity:
            self.limits.choose(limits := "slices")  # they are limits of another quantity
        arrows, points, contours, to_scale = (
            bool(one.get()) for one in (self.arrows, self.points, self.contours, self.to_scale)
        )
        locked = (before.locked or self._slices.bar.scale_shown) if limits == "locked" else None
        return Look(self.quantity.value, arrows, points, contours, to_scale, limits, locked)

    def _apply(self) -> None:
        self._slices.set_look(self._look())

    def _arrange(self) -> None:
        self.arrows.box.setText("Field lines" if self.layout.value == "3d" else "Arrows")
        self.contours.setEnabled(self.layout.value != "3d")
        self._slices.set_layout(self.layout.value)

    def _take_limits(self) -> None:
        if not (self.low.box.isModified() or self.high.box.isModified()):
            return
        for limit in (self.low, self.high):
            limit.box.setModified(False)
        low, high = (limit.number() * self._slices.bar.unit.size for limit in (self.low, self.high))
        if not low < high:
            raise InputError("The lower colour limit must be below the upper one.")
        self.limits.choose("locked")
        self._slices.set_look(replace(self._look(), locked=ColourRange(low, high, low == -high)))

    def _show_limits(self) -> None:
        bar = self._slices.bar
        assert bar.scale_shown is not None
        # A picture that was asked for earlier must not undo limits that have just been typed.
        low, high = bar.unit.of((self._slices.look.locked or bar.scale_shown)[:2])
        self.unit.setText(bar.unit.symbol)
        for limit, value in ((self.low, low), (self.high, high)):
            if not limit.box.isModified():
                limit.put(rounded(value, 10 * (high - low)))
