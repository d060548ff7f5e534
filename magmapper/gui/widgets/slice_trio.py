"""Three slices through one point, on one colour scale. They zoom and pan together."""

from functools import partial

import numpy as np
from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QSlider, QWidget

from magmapper.analysis.field_lines import field_lines
from magmapper.errors import InputError
from magmapper.gui.state.bench import Bench
from magmapper.gui.state.origin import Origin
from magmapper.gui.widgets.basics import STRETCH, Label, column, holder, row, shared
from magmapper.gui.widgets.fields import Number
from magmapper.gui.widgets.plots import ColourBar
from magmapper.gui.widgets.slice_picture import Look, Painter, Picture, Wish
from magmapper.gui.widgets.slice_view import Overlays, SliceView
from magmapper.gui.widgets.veil import WORKING, Veil
from magmapper.gui.widgets.volume_view import VolumeView
from magmapper.maps.field_map import FieldMap
from magmapper.maps.preview import Preview
from magmapper.maps.slices import middle_mm
from magmapper.physics.arrays import AXES, Array

LAYOUTS = {"three": "Three slices", "z": "x–y slice", "y": "x–z slice", "x": "y–z slice", "3d": "3D"}
MOST_ZOOM = 200
FIELD_LINES = 36
KEY_STEP, KEY_PAN = 1 / 40, 1 / 8
"""Of the part in view."""
WHEEL_REST_MS = 200
"""After this long without a turn of the wheel, rough slices are replaced by exact ones."""


class PlaneSlider(QWidget):
    """Where a plane cuts one axis: dragged, or typed."""

    STEPS = 320
    WIDEST_PX = 340
    moved = Signal(float)

    def __init__(self, axis: str) -> None:
        super().__init__()
        self.axis, self._limits_mm = axis, (0.0, 1.0)
        self.caption, self.typed = Label(role="strong"), Number()
        self.typed.setFixedWidth(72)
        self.typed.box.editingFinished.connect(self._take_typed)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setMaximum(self.STEPS)
        self.slider.setSingleStep(2)
        self.slider.setPageStep(20)
        self.slider.valueChanged.connect(self._slid)
        self.setLayout(row(self.caption, self.typed, self.slider, gap=6))
        self.setContentsMargins(6, 0, 6, 0)
        self.setMaximumWidth(self.WIDEST_PX)
        self.slider.setFixedHeight(22)
        self.place(0.0, np.array([np.zeros(3), np.ones(3)]))

    def place(self, at_mm: float, bounds_mm: Array) -> None:
        low, high = self._limits_mm = tuple(bounds_mm[:, AXES.index(self.axis)])
        self.caption.setText(f"{self.axis} (mm)")
        for control in (self.slider, self.typed):
            control.setAccessibleName(f"Position along {self.axis}")
        if not self.typed.box.isModified():
            self.typed.put(rounded(at_mm, high - low))
        self.slider.blockSignals(True)
        self.slider.setValue(round(self.STEPS * (at_mm - low) / (high - low)))
        self.slider.blockSignals(False)

    def _slid(self, step: int) -> None:
        self.moved.emit(float(np.interp(step, (0, self.STEPS), self._limits_mm)))

    def _take_typed(self) -> None:
        if self.typed.box.isModified():
            self.typed.box.setModified(False)
            self.moved.emit(float(np.clip(self.typed.number(), *self._limits_mm)))


def rounded(value: float, span: float) -> float:
    """To a few parts in 10⁵ of `span`."""
    return round(float(value), 4 - int(np.floor(np.log10(span)))) + 0.0


class SliceTrio(QWidget):
    asked = Signal()
    """For other slices than those on show."""
    drawn = Signal()
    settled = Signal()
    """The slices have been redrawn or cleared, and not in the middle of a drag."""
    hovered = Signal(object)
    enlarged = Signal(str)
    """The axis across which a slice was double-clicked."""
    line_drawn = Signal(object, object)

    def __init__(self, bench: Bench, empty: str) -> None:
        super().__init__()
        self.field_map: FieldMap | None = None
        self.picture: Picture | None = None
        self.point_mm, self.bounds_mm, self.look = np.zeros(3), np.zeros((2, 3)), Look()
        self._sampler, self._preferences, self._painter = bench.sampler, bench.preferences, Painter()
        self._is_placed, self._layout = False, "three"
        self._line_mm: Array | None = None
        self._lined: FieldMap | None = None
        self._maps_shown, self._drawn = 0, Origin()
        self.views = [SliceView(words, is_explored=True) for words in (" ", empty, " ")]
        self.sliders, self.volume, self.bar = [PlaneSlider(axis) for axis in AXES], VolumeView(), ColourBar()
        for index, (view, slider) in enumerate(zip(self.views, self.sliders, strict=True)):
            view.setAccessibleName(f"The slice across {AXES[index]}")
            view.hovered.connect(self.hovered)
            view.line_drawn.connect(self.line_drawn)
            view.picked.connect(partial(self._drag, is_dragged=True))
            view.panned.connect(lambda shift_mm: self._look_at(self.bounds_mm + shift_mm))
            view.stepped.connect(self._step)
            view.double_clicked.connect(partial(self.enlarged.emit, AXES[index]))
            view.zoomed.connect(self.zoom)
            view.released.connect(self._redraw)
            slider.moved.connect(partial(self._slide, index))
            slider.slider.sliderReleased.connect(self._redraw)
        self._rest = QTimer(self, singleShot=True, interval=WHEEL_REST_MS)
        self._rest.timeout.connect(self._redraw)
        self._preferences.unit_changed.connect(self._redraw)
        centred = (shared(row(STRETCH, slider, STRETCH, gap=0), 1, 1000, 1) for slider in self.sliders)
        self._controls = holder(shared(row(*centred), 1, 1, 1))
        self._controls.setContentsMargins(0, 0, ColourBar.WIDTH_PX + 8, 0)
        self.pictures = holder(shared(row(*self.views, self.volume, self.bar), 1, 1, 1, 1))
        self.veil = Veil(self.pictures)
        self.setLayout(column(self.pictures, self._controls, grow=self.pictures, gap=2))
        self.show_map(None)

    def origin(self) -> Origin:
        """Of whatever is now drawn from this map and quantity."""
        return Origin(map=lambda: self._maps_shown, quantity=lambda: self.look.quantity)

    def show_map(self, field_map: FieldMap | None, *, has_grown: bool = False) -> None:
        """The point and the zoom stay as the user set them, as long as the volume is the same.

        A live map that `has_grown` is the same map still, and stays in view while it is redrawn.
        """
        before, self.field_map = self.field_map, field_map
        self._maps_shown += not (has_grown and before and field_map)
        self._controls.setVisible(field_map is not None)
        self._arrange()
        if field_map is None:
            self.picture = None
            for view in self.views:
                view.clear_sheet()
            self.bar.show_scale(None)
            self.veil.say("")
            self.settled.emit()
            return
        self._preview = Preview(field_map)
        if before is None or before.volume != field_map.volume:
            self._is_placed, self.bounds_mm = False, field_map.volume.bounds_mm
        try:
            self._place(self.point_mm if self._is_placed else middle_mm(field_map))
        except InputError:  # as after the first moments of a sweep
            self.show_map(None)
            self.views[1].show_only("The readings span too little of the volume to be drawn.")

    def set_look(self, look: Look) -> None:
        self.look = look
        self._redraw()

    def set_layout(self, layout: str) -> None:
        self._layout = layout
        self._arrange()
        self._redraw()

    def show_line(self, ends_mm: Array | None) -> None:
        self._line_mm = ends_mm
        for view in self.views:
            view.show_line(ends_mm)

    def zoom(self, factor: float, about_mm: Array | None = None) -> None:
        """Zero shows the whole map."""
        if self.field_map is None:
            return
        whole_mm = self.field_map.volume.bounds_mm
        if not factor:
            self.volume.reset_view()
            self._look_at(whole_mm)
            return
        now = np.ptp(whole_mm[:, 0]) / np.ptp(self.bounds_mm[:, 0])
        about_mm = self.point_mm if about_mm is None else about_mm
        self._look_at(about_mm + (self.bounds_mm - about_mm) * now / np.clip(now * factor, 1, MOST_ZOOM))

    def showEvent(self, event: QShowEvent) -> None:
        self._redraw()

    def _arrange(self) -> None:
        layout = self._layout if self.field_map else "three"
        for axis, view in zip(AXES, self.views, strict=True):
            view.setVisible(layout in ("three", axis))
        self.volume.setVisible(layout == "3d")

    def _look_at(self, bounds_mm: Array) -> None:
        assert self.field_map is not None
        low, high = self.field_map.volume.bounds_mm
        self.bounds_mm = bounds_mm + np.maximum(low - bounds_mm[0], 0) - np.maximum(bounds_mm[1] - high, 0)
        self._rest.start()
        self._redraw(is_dragged=True)

    def _step(self, direction: Array, pans: bool) -> None:
        across_mm = direction * np.ptp(self.bounds_mm, axis=0)
        if pans:
            self._look_at(self.bounds_mm + KEY_PAN * across_mm)
        else:
            self._drag(self.point_mm + KEY_STEP * across_mm, is_dragged=False)

    def _slide(self, index: int, at_mm: float) -> None:
        point = self.point_mm.copy()
        point[index] = at_mm
        self._drag(point, is_dragged=self.sliders[index].slider.isSliderDown())

    def _drag(self, point_mm: Array, *, is_dragged: bool) -> None:
        self._is_placed = True
        self._place(point_mm, is_dragged=is_dragged)

    def _place(self, point_mm: Array, *, is_dragged: bool = False) -> None:
        if self.field_map:
            self.point_mm = np.clip(point_mm, *self.field_map.volume.bounds_mm)
            for slider, at_mm in zip(self.sliders, self.point_mm, strict=True):
                slider.place(at_mm, self.field_map.volume.bounds_mm)
            self._redraw(is_dragged=is_dragged)

    def _redraw(self, *, is_dragged: bool = False) -> None:
        if self.field_map and self.isVisible():
            wish = Wish(self.field_map, self._preview, self.look, self.point_mm, self.bounds_mm, is_dragged)
            draw = partial(self._draw, self.origin())
            self._sampler.request(self, partial(self._painter.complete, wish), draw)
            self.veil.say(WORKING if self.picture is None or self._drawn.change else "")
            self.asked.emit()

    def _draw(self, origin: Origin, picture: Picture) -> None:
        if origin.change:
            return
        self._drawn = origin
        self.veil.say("")
        self.picture, wish, look = picture, picture.wish, picture.wish.look
        is_flat = self._layout != "3d"
        arrow_uT = picture.arrow_uT if look.arrows and is_flat else None
        points_mm = wish.field_map.readings.positions_mm if look.points else None
        for view, sheet, contours in zip(self.views, picture.sheets, picture.contours, strict=True):
            overlays = Overlays(arrow_uT, points_mm, contours)
            view.show_sheet(sheet, picture.scale, overlays, to_scale=look.to_scale)
            view.show_crosshair(wish.point_mm)
            view.show_line(self._line_mm)
        if not is_flat:
            self._draw_volume(picture)
        self.bar.show_scale(picture.scale, look.quantity, self._preferences.unit)
        self.bar.show_keys(arrow_uT, picture.contour_step if is_flat else None, self._preferences.unit)
        self.drawn.emit()
        if not wish.is_dragged:
            self.settled.emit()
            self._sampler.request(self.bar, partial(wish.preview.prepare, look.quantity), lambda _: None)

    def _draw_volume(self, picture: Picture) -> None:
        def take(lines: list[Array]) -> None:
            if self._lined is field_map:
                self.volume.lines = lines
                self.volume.update()

        if (field_map := picture.wish.field_map) is not self._lined:
            self._lined, self.volume.lines = field_map, []
            seeds_mm = field_map.volume.even_points(FIELD_LINES)
            self._sampler.request(self.volume, partial(field_lines, field_map, seeds_mm), take)
        self.volume.show_picture(picture)
