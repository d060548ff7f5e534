"""One plane through two fields on one colour scale, and through their difference on its own."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtWidgets import QWidget

from magmapper.gui.state.bench import Bench
from magmapper.gui.state.origin import Origin
from magmapper.gui.widgets.basics import Choice, Label, OneLine, column, holder, row, shared
from magmapper.gui.widgets.plots import QUANTITY_TITLES, ColourBar
from magmapper.gui.widgets.slice_picture import Sheet, suits_one_scale
from magmapper.gui.widgets.slice_trio import PlaneSlider
from magmapper.gui.widgets.slice_view import SliceView
from magmapper.gui.widgets.veil import WORKING, Veil
from magmapper.maps.preview import Preview
from magmapper.maps.slices import QUANTITIES, Source, colour_range, middle_mm
from magmapper.physics.arrays import AXES
from magmapper.physics.geometry.volumes import Volume

HEADING_PX = 30
PLANES = {"z": "x–y plane", "y": "x–z plane", "x": "y–z plane"}


def _sheets(
    previews: list[Preview], volume: Volume, normal: str, at_mm: float, quantity: str, is_dragged: bool
) -> list[Sheet]:
    sheets = [
        Sheet.through(one, normal, at_mm, quantity, is_dragged=is_dragged, bounds_mm=volume.bounds_mm)
        for one in previews
    ]
    is_within = volume.contains(sheets[0].plane.points_mm.reshape(-1, 3)).reshape(sheets[0].values.shape)
    return [replace(one, values=np.where(is_within, one.values, np.nan)) for one in sheets]


class SideBySide(QWidget):
    def __init__(self, bench: Bench, quantities: list[str], *, with_difference: bool = False) -> None:
        super().__init__()
        self._bench, self._previews, self._at_mm = bench, list[Preview](), 0.0
        self._volume: Volume | None = None
        self._drawn: Origin | None = None
        self.quantity = Choice({key: QUANTITY_TITLES[key] for key in quantities}, 18)
        self.normal, self.slider = Choice(PLANES), PlaneSlider("z")
        self.quantity.setAccessibleName("Show")
        self.normal.setAccessibleName("Plane")
        self.slider.setMinimumWidth(PlaneSlider.WIDEST_PX - 60)
        self.views = [SliceView() for _ in range(2 + with_difference)]
        self.titles = [OneLine(role="strong") for _ in self.views]
        self.bars = [ColourBar(HEADING_PX) for _ in self.views[1:]]
        first, second, *third = (
            column(title, view, grow=view, gap=0) for title, view in zip(self.titles, self.views, strict=True)
        )
        self.pictures = holder(shared(row(first, second, self.bars[0], *third, *self.bars[1:]), 1, 1, 0, 1))
        self.veil = Veil(self.pictures)
        self.controls = row(Label("Show", "muted"), self.quantity, self.normal, self.slider)
        self.setLayout(column(self.pictures, self.controls, grow=self.pictures, gap=4))
        self.quantity.activated.connect(self._redraw)
        self.normal.activated.connect(self._centre)
        self.slider.moved.connect(self._move)
        self.slider.slider.sliderReleased.connect(self._redraw)
        bench.preferences.unit_changed.connect(self._redraw)

    @property
    def place(self) -> str:
        return f"{self.normal.value} = {self._at_mm:.6g} mm"

    def show_nothing(self, words: str = "") -> None:
        self._previews, self._volume, self._drawn = [], None, None
        for view, title in zip(self.views, self.titles, strict=True):
            view.clear_sheet()
            title.setText("")
        for bar in self.bars:
            bar.show_scale(None)
        self.slider.setEnabled(False)
        self.veil.say(words)

    def show_fields(self, fields: Mapping[str, Source], volume: Volume) -> None:
        """By title. Without `show_nothing` first, they are newer forms of those on show."""
        is_same, self._volume = volume == self._volume, volume
        self._previews = list(map(Preview, fields.values()))
        for label, title in zip(self.titles, fields, strict=True):
            label.setText(title)
        self.slider.setEnabled(True)
        (self._redraw if is_same else self._centre)()

    def _centre(self) -> None:
        self.slider.axis, index = self.normal.value, AXES.index(self.normal.value)
        if volume := self._volume:
            last = self._previews[-1].source
            self._move((middle_mm(last) if last.volume == volume else volume.center_mm)[index])

    def _move(self, at_mm: float) -> None:
        self._at_mm = at_mm
        self._redraw()

    def _redraw(self) -> None:
        if volume := self._volume:
            self.slider.place(self._at_mm, volume.bounds_mm)
            key, previews = self.quantity.value, self._previews
            view = self.normal.value, self._at_mm, key, self.slider.slider.isSliderDown()
            origin = Origin(view=lambda: (self.quantity.value, self.normal.value))
            draw = partial(self._draw, previews, key, origin)
            self._bench.sampler.request(self, partial(_sheets, previews, volume, *view), draw)
            self.veil.say("" if self._drawn and not self._drawn.change else WORKING)

    def _draw(self, previews: list[Preview], key: str, origin: Origin, sheets: list[Sheet]) -> None:
        if self._volume is None or previews is not self._previews or origin.change:
            return
        quantity, unit, self._drawn = QUANTITIES[key], self._bench.preferences.unit, origin
        common = colour_range(np.array([sheet.values for sheet in sheets[:2]]), quantity.is_signed)
        own = colour_range(sheets[-1].values, quantity.is_signed)
        for view, sheet, scale in zip(self.views, sheets, (common, common, own), strict=False):
            view.show_sheet(sheet, scale, to_scale=suits_one_scale(self._volume))
        self.bars[0].show_scale(common, key, unit)
        for bar in self.bars[1:]:
            bar.show_scale(own, key, unit, "|ΔB|" if key == "strength" else f"Δ{quantity.name}")
        self.veil.say("")
