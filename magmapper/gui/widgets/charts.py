"""Curves and dots against an axis. The wheel zooms, dragging pans, and a double click shows the whole."""

import html
import math
from collections.abc import Mapping

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPainter, QPainterPath, QPaintEvent, QPen
from PySide6.QtWidgets import QGraphicsPathItem

from magmapper.gui.theme import theme
from magmapper.gui.widgets.keyboard import navigation_of
from magmapper.gui.widgets.plots import Plot
from magmapper.gui.widgets.turntable import polygon
from magmapper.physics.arrays import Array, Indices

LEGEND_COLUMNS, LEGEND_ROW_PX = 4, 18
BAND_ERRORS, BAND_ALPHA = 2, 70
PAN_SHARE = 0.1
PICK_PX = 12
MANY_DOTS, CLOUD_PX = 4000, 2
"""More dots than this are painted as an image of small cells, which is quicker."""


class Chart(Plot):
    def __init__(self, across: str, up: str) -> None:
        super().__init__(empty=" ")
        self.frame.setMouseEnabled(True, True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.name_axis("bottom", across)
        self.name_axis("left", up)
        self._legend = pg.LegendItem(colCount=LEGEND_COLUMNS, horSpacing=2, verSpacing=-6)
        self._legend.setParentItem(self.frame)
        self._legend.anchor((1, 0), (1, 0), (0, -4))

    def show_whole(self) -> None:
        self.frame.enableAutoRange()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.show_whole()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        box = self.frame.getViewBox()
        if (wish := navigation_of(event)) is None:
            event.ignore()
        elif wish.resets:
            self.show_whole()
        else:
            box.translateBy(tuple(PAN_SHARE * np.ptp(box.viewRange(), axis=1) * wish.step))
            box.scaleBy((1 / wish.zoom, 1 / wish.zoom))

    def _list(self, marks: Mapping[str, pg.GraphicsObject]) -> None:
        """One series needs no legend."""
        marks = marks if len(marks) > 1 else {}
        self.frame.layout.setContentsMargins(
            1, 8 + LEGEND_ROW_PX * math.ceil(len(marks) / LEGEND_COLUMNS), 14, 1
        )
        self._legend.clear()
        self._legend.setLabelTextColor(theme().colours.text)
        for name, mark in marks.items():
            self._legend.addItem(mark, html.escape(name))


def _colour(index: int) -> QColor:
    series = theme().colours.series
    return QColor(series[index % len(series)])


class Curves(Chart):
    """Named curves in the theme's colours."""

    def __init__(self, across: str, up: str, *, log: bool = False, dotted: bool = False) -> None:
        super().__init__(across, up)
        self.curves: dict[str, pg.PlotDataItem] = {}
        self.bands: dict[str, QGraphicsPathItem] = {}
        self._is_logarithmic, self._is_dotted = log, dotted
        self.frame.setLogMode(y=log)

    def show_curves(
        self, x: Array, curves: Mapping[str, Array], errors: Mapping[str, Array] | None = None
    ) -> None:
        errors = errors or {}
        if (list(curves), list(errors)) != (list(self.curves), list(self.bands)):
            self.frame.clear()
            self.bands = {name: QGraphicsPathItem() for name in errors}
            for band in self.bands.values():
                self.frame.addItem(band)
            self.curves = {name: self.frame.plot(connect="finite", antialias=True) for name in curves}
            self.follow_theme()
            self.show_whole()
        for name, band in self.bands.items():
            lower, upper = (curves[name] + sign * BAND_ERRORS * errors[name] for sign in (-1, 1))
            if self._is_logarithmic:
                floor = np.nanmin(curves[name], initial=np.inf) / 2  # for an interval that includes zero
                lower, upper = np.log10(np.fmax(lower, floor)), np.log10(upper)
            band.setPath(_band(x, lower, upper))
        for name, values in curves.items():
            self.curves[name].setData(x, values)
        self.show_only("")

    def follow_theme(self) -> None:
        super().follow_theme()
        for index, (name, curve) in enumerate(self.curves.items()):
            curve.setPen(self.pen(colour := _colour(index), 2 if len(self.curves) == 1 else 1))
            if self._is_dotted:
                curve.setSymbol("o")
                curve.setSymbolSize(3)
                curve.setSymbolPen(None)
                curve.setSymbolBrush(colour)
            if band := self.bands.get(name):
                colour.setAlpha(BAND_ALPHA)
                band.setBrush(colour)
                band.setPen(pg.mkPen(None))
        self._list(self.curves)


def _band(x: Array, lower: Array, upper: Array) -> QPainterPath:
    path, known = QPainterPath(), np.flatnonzero(np.isfinite(lower + upper))
    for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
        path.addPolygon(polygon(np.r_[np.c_[x, lower][run], np.c_[x, upper][run[::-1]]]))
    return path


class Dots(Chart):
    """Named series of values, of n readings each. It stays quick with 10⁵ of them."""

    picked = Signal(int)
    """The index of a reading."""

    def __init__(self) -> None:
        super().__init__("", "")
        self.x_values, self.series = np.zeros(0), dict[str, Array]()
        self.chosen: int | None = None
        self._order: Indices = np.zeros(0, int)
        self._pressed = QPointF()

    def show_dots(self, x: Array, series: Mapping[str, Array]) -> None:
        """NaN is no dot."""
        self.x_values, self.series = x, dict(series)
        self._order = np.argsort(x, kind="stable")
        self.follow_theme()
        self.show_whole()
        self.show_only("")

    def choose(self, index: int | None) -> None:
        self.chosen = index
        self.viewport().update()

    def show_whole(self) -> None:
        values = np.array(list(self.series.values()))
        if np.isfinite(values).any():
            x_range = (self.x_values.min(), self.x_values.max())
            y_range = (np.nanmin(values), np.nanmax(values))
            self.frame.setRange(xRange=x_range, yRange=y_range, padding=0.04)

    def follow_theme(self) -> None:
        super().follow_theme()
        marks = {
            name: pg.ScatterPlotItem(pen=None, size=7, brush=_colour(index))
            for index, name in enumerate(self.series)
        }
        self._list(marks)

    def pixels(self, values: Array) -> Array:
        """(n, 2): where one series is on the screen."""
        (left, right), (bottom, top) = self.frame.getViewBox().viewRange()
        room = self._room()
        across = room.left() + (self.x_values - left) * room.width() / (right - left)
        return np.c_[across, room.bottom() - (values - bottom) * room.height() / (top - bottom)]

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.frame.isVisible():
            return
        with QPainter(self.viewport()) as painter:
            painter.setClipRect(self._room())
            places = [self.pixels(values) for values in self.series.values()]
            shown = [own[((own >= 0) & (own < self.size().toTuple())).all(axis=1)] for own in places]
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if sum(map(len, shown)) > MANY_DOTS:
                self._paint_cloud(painter, shown)
            else:
                for index, own in enumerate(shown):
                    painter.setPen(QPen(_colour(index), 5, Qt.PenStyle.SolidLine, Qt.PenCapStyle.RoundCap))
                    painter.drawPoints(polygon(own))
            painter.setPen(QPen(QColor(theme().colours.text), 2))
            for own in places:
                if self.chosen is not None and np.isfinite(own[self.chosen]).all():
                    painter.drawEllipse(QPointF(*own[self.chosen]), 7, 7)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        self._pressed = event.position()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        if self.series and (event.position() - self._pressed).manhattanLength() < 4:
            misses = [
                np.hypot(*(self.pixels(one) - event.position().toTuple()).T) for one in self.series.values()
            ]
            nearest = np.nan_to_num(misses, nan=np.inf).min(axis=0)
            if nearest.min() < PICK_PX:
                self.picked.emit(int(nearest.argmin()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        wish = navigation_of(event)
        if wish and wish.step[0] and not wish.pans and len(self._order):
            place = -1 if self.chosen is None else int(np.argmax(self._order == self.chosen))
            self.picked.emit(int(self._order[np.clip(place + wish.step[0], 0, len(self._order) - 1)]))
        else:
            super().keyPressEvent(event)

    def _room(self) -> QRectF:
        return self.frame.getViewBox().sceneBoundingRect()

    def _paint_cloud(self, painter: QPainter, series: list[Array]) -> None:
        rows, columns = self.height() // CLOUD_PX + 1, self.width() // CLOUD_PX + 1
        cells = np.zeros((rows, columns), np.uint32)
        for index, places in enumerate(series):
            across, down = (places / CLOUD_PX).astype(int).T
            cells[down, across] = _colour(index).rgba()
        image = QImage(cells.data, columns, rows, QImage.Format.Format_ARGB32_Premultiplied)
        painter.drawImage(QRectF(0, 0, CLOUD_PX * columns, CLOUD_PX * rows), image)
