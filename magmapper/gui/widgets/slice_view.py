"""One plane of a map."""

from dataclasses import dataclass

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QResizeEvent, QWheelEvent

from magmapper.gui.theme import theme
from magmapper.gui.widgets.keyboard import navigation_of, wheel_zoom
from magmapper.gui.widgets.plots import ARROW_PX, Plot, coloured
from magmapper.gui.widgets.slice_picture import Sheet
from magmapper.maps.slices import ColourRange
from magmapper.physics.arrays import AXES, Array, spread_sample

MOST_ARROWS_PER_SIDE = 20
ARROW_SPACING_PX = 1.2 * ARROW_PX
MOST_MARKERS, FEW_MARKERS = 2000, 100
RIM = 0.025
"""Of the longer side, for the markers on the edge."""
_ARROW = np.array([-0.5, 0.5, 0.5, 0.18 + 0.17j, 0.5, 0.18 - 0.17j])
"""Three strokes, as pairs of complex numbers, of an arrow of length one."""
_LEFT_PX, _BOTTOM_PX, _TOP_PX, _RIGHT_PX = 48, 33, 6, 10


@dataclass(frozen=True, eq=False)
class Overlays:
    arrow_uT: float | None = None
    points_mm: Array | None = None
    contours_mm: Array | None = None


class SliceView(Plot):
    """Points and shifts are (3,) in mm."""

    hovered = Signal(object)
    """A point, or None."""
    picked = Signal(object)
    line_drawn = Signal(object, object)
    panned = Signal(object)
    stepped = Signal(object, bool)
    """By a key: the direction, and whether to pan."""
    zoomed = Signal(float, object)
    """By this factor, about this point or else the crosshair. Zero asks for the whole map."""
    released = Signal()
    double_clicked = Signal()

    def __init__(self, empty: str = " ", *, is_explored: bool = False) -> None:
        super().__init__(empty=empty)
        self.sheet: Sheet | None = None
        self._placeholder, self._scale, self._extent = empty, ColourRange(0, 0, False), QRectF()
        self.image = pg.ImageItem(axisOrder="row-major")
        self.arrows = pg.PlotCurveItem(connect="pairs", antialias=True)
        self.contours = pg.PlotCurveItem(connect="finite", antialias=True)
        self.markers = pg.ScatterPlotItem(size=7, pen=pg.mkPen("#101418"), brush=pg.mkBrush("white"))
        self.crosshair = pg.PlotCurveItem(connect="pairs")
        self.line = pg.PlotCurveItem(pen=self.pen("#ff7a1a", 2), antialias=True)
        for item in (self.image, self.contours, self.arrows, self.crosshair, self.markers, self.line):
            self.frame.addItem(item)
        self.frame.getViewBox().disableAutoRange()
        for side in ("left", "bottom"):
            self.frame.getAxis(side).setStyle(maxTextLevel=0)
        self.frame.getAxis("left").setWidth(_LEFT_PX)
        self.frame.getAxis("bottom").setHeight(_BOTTOM_PX)
        self._overlays, self._to_scale, self._is_explored = Overlays(), True, is_explored
        self._mm_per_px, self._grip = np.ones(2), QPointF()
        self._line_start_mm: Array | None = None
        theme().recoloured.connect(self._recolour)
        if is_explored:
            self.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    def clear_sheet(self) -> None:
        self.sheet = None
        self.show_only(self._placeholder)

    def show_sheet(
        self, sheet: Sheet, scale: ColourRange, overlays: Overlays | None = None, *, to_scale: bool = True
    ) -> None:
        is_new, before, self._overlays = sheet is not self.sheet, self._overlays, overlays or Overlays()
        if is_new or scale != self._scale:
            self.sheet, self._scale = sheet, scale
            self._draw_image(sheet)
        (left, right), (bottom, top) = sheet.plane.across_mm[[0, -1]], sheet.plane.up_mm[[0, -1]]
        extent = QRectF(left, bottom, right - left, top - bottom)
        if (extent, to_scale) != (self._extent, self._to_scale):
            self._extent, self._to_scale = extent, to_scale
            self._fit_frame()
        elif is_new or before.arrow_uT != self._overlays.arrow_uT:
            self._draw_arrows()
        if is_new or before.points_mm is not self._overlays.points_mm:
            self._draw_markers(sheet)
        if (contours := self._overlays.contours_mm) is not before.contours_mm:
            self.contours.setData(*(np.zeros((0, 2)) if contours is None else contours).T, connect="finite")

    def show_crosshair(self, point_mm: Array) -> None:
        box, (x, y) = self._extent, point_mm[self._axes]
        self.crosshair.setData([x, x, box.left(), box.right()], [box.top(), box.bottom(), y, y])

    def show_line(self, ends_mm: Array | None) -> None:
        """Its shadow on this plane."""
        self.line.setVisible(ends_mm is not None and self.sheet is not None)
        if ends_mm is not None and self.sheet:
            self.line.setData(*ends_mm[:, self._axes].T)

    def point_at(self, pixel: QPointF) -> Array | None:
        spot = self.frame.getViewBox().mapSceneToView(self.mapToScene(pixel.toPoint()))
        if self.sheet is None or not self._extent.contains(spot):
            return None
        plane = self.sheet.plane
        return np.insert([spot.x(), spot.y()], AXES.index(plane.normal), plane.at_mm)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        draws = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        self._grip, self._line_start_mm = event.position(), self.point_at(event.position()) if draws else None
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point = self.point_at(event.position())
        moved = event.position() - self._grip
        self._grip = event.position()
        self.hovered.emit(point)
        if self.sheet and event.buttons() & (Qt.MouseButton.RightButton | Qt.MouseButton.MiddleButton):
            self.panned.emit(self._in_space(self._mm_per_px * (-moved.x(), moved.y())))
        elif point is None or not event.buttons() & Qt.MouseButton.LeftButton:
            return
        elif self._line_start_mm is None:
            self.picked.emit(point)
        elif (point != self._line_start_mm).any():
            self.line_drawn.emit(self._line_start_mm, point)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.released.emit()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.double_clicked.emit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self._is_explored and self.sheet:
            self.zoomed.emit(wheel_zoom(event), self.point_at(event.position()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.sheet is None or (wish := navigation_of(event)) is None:
            event.ignore()
        elif any(wish.step):
            self.stepped.emit(self._in_space(np.array(wish.step)), wish.pans)
        else:
            self.zoomed.emit(0.0 if wish.resets else wish.zoom, None)

    def leaveEvent(self, event: QEvent) -> None:
        self.hovered.emit(None)

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        if event is not None:  # pyqtgraph also calls this by itself, before there is a frame
            self._fit_frame()

    def follow_theme(self) -> None:
        super().follow_theme()
        self._fit_frame()

    @property
    def _axes(self) -> list[int]:
        assert self.sheet is not None
        return [AXES.index(self.sheet.plane.across), AXES.index(self.sheet.plane.up)]

    def _in_space(self, shift_mm: Array) -> Array:
        return shift_mm @ np.eye(3)[self._axes]

    def _recolour(self) -> None:
        if self.sheet:
            self._draw_image(self.sheet)

    def _draw_image(self, sheet: Sheet) -> None:
        plane = sheet.plane
        self.show_only("")
        self.image.setImage(coloured(sheet.values, self._scale), levels=None, autoLevels=False)
        (left, next_across), (bottom, next_up) = plane.across_mm[:2], plane.up_mm[:2]
        width, height, cells = next_across - left, next_up - bottom, len(plane.up_mm)
        self.image.setRect(QRectF(left - width / 2, bottom - height / 2, cells * width, cells * height))
        self.name_axis("bottom", f"{plane.across} (mm)")
        self.name_axis("left", f"{plane.up} (mm)")
        ink = (20, 24, 30) if self._scale.diverging else (255, 255, 255)
        self.arrows.setPen(self.pen((*ink, 215)))
        # A diverging scale is dark at both ends and light between, so no one ink shows on all of it.
        self.arrows.setShadowPen(self.pen((255, 255, 255, 130), 3) if self._scale.diverging else None)
        self.contours.setPen(self.pen((20, 24, 30, 150)))
        self.crosshair.setPen(self.pen((*ink, 150), style=Qt.PenStyle.DashLine))

    def _fit_frame(self) -> None:
        """Shrink the frame to the plane's shape, so that the axes end where the picture does."""
        if self._extent.isEmpty():
            return
        self.frame.getViewBox().setBackgroundColor(theme().colours.well)
        room = np.array([self.width() - _LEFT_PX - _RIGHT_PX, self.height() - _TOP_PX - _BOTTOM_PX - 1]).clip(
            1
        )
        size = np.array(self._extent.size().toTuple())
        rim = RIM * (np.full(2, size.max()) if self._to_scale else size)
        self._mm_per_px = (size + 2 * rim) / room
        if self._to_scale:
            self._mm_per_px[:] = self._mm_per_px.max()
        # Qt takes a margin that rounds to below zero for a request for its default.
        spare_x, spare_y = (room - (size + 2 * rim) / self._mm_per_px).clip(0) / 2
        self.frame.layout.setContentsMargins(spare_x, _TOP_PX + spare_y, _RIGHT_PX + spare_x, 1 + spare_y)
        self.frame.layout.activate()
        self.frame.resize(self.width(), self.height())  # the old margins may have held it wider
        self.frame.setRange(self._extent.adjusted(*-rim, *rim), padding=0)
        self._draw_arrows()

    def _draw_markers(self, sheet: Sheet) -> None:
        points_mm = self._overlays.points_mm
        near = np.zeros((0, 2)) if points_mm is None else sheet.plane.near(points_mm)
        near = near[spread_sample(len(near), MOST_MARKERS)]
        if len(near) or len(self.markers.data):
            self.markers.setData(pos=near, size=7 if len(near) < FEW_MARKERS else 3)

    def _draw_arrows(self) -> None:
        """Their lengths and angles are true on the screen, also where the axes are stretched."""
        arrow_uT = self._overlays.arrow_uT
        self.arrows.setVisible(bool(arrow_uT))
        if self.sheet is None or not arrow_uT:
            return
        size_px, side = self._extent.size().toTuple() / self._mm_per_px, len(self.sheet.values)
        counts = np.clip(size_px // ARROW_SPACING_PX, 1, MOST_ARROWS_PER_SIDE)
        columns, rows = (((np.arange(count) + 0.5) / count * side).astype(int) for count in counts)
        some = np.ix_(rows, columns)
        places = self.sheet.plane.points_mm[some][..., self._axes].reshape(-1, 2)
        vectors = self.sheet.in_plane_uT[some].reshape(-1, 2) @ [1, 1j]
        shown = np.isfinite(vectors)
        strokes_px = ARROW_PX / arrow_uT * vectors[shown, None] * _ARROW
        x = places[shown, :1] + self._mm_per_px[0] * strokes_px.real
        y = places[shown, 1:] + self._mm_per_px[1] * strokes_px.imag
        self.arrows.setData(x.ravel(), y.ravel(), connect="pairs")
