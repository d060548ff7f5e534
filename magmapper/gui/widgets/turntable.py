"""Drawing in three dimensions with no OpenGL: a parallel projection, turned by mouse or arrow keys."""

from collections.abc import Iterable
from itertools import combinations, product

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, Qt
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF, QWheelEvent
from PySide6.QtWidgets import QWidget

from magmapper.gui.theme import FONT_PX, theme
from magmapper.gui.widgets.keyboard import navigation_of, paint_focus, wheel_zoom
from magmapper.gui.widgets.slice_picture import round_above
from magmapper.physics.arrays import AXES, Array
from magmapper.physics.geometry.volumes import Cylinder, Sphere, Volume

MOST_DOTS = 2500
LEGEND_PX, RIM_PX, KEY_STEP_PX = 20, 10, 15
RULER_PX, HEAD_PX = 40, 8
AXES_PX = 56
"""Kept free on the left, for the three small axes."""
PX_PER_RADIAN = 120
FIRST_TURN, FIRST_TILT = -0.45, 0.32
"""In radians: no axis then hides behind another."""
ZOOM_LIMITS = (0.5, 50.0)

Key = list[tuple[str, str, str]]
"""A mark, its colour, and what it stands for."""


def box_edges(bounds: Array) -> list[Array]:
    corners = np.array(list(product(*bounds.T)))
    return [corners[[a, b]] for a, b in combinations(range(8), 2) if (a ^ b).bit_count() == 1]


def outline(volume: Volume) -> list[Array]:
    angle = np.linspace(0, 2 * np.pi, 49)
    ring = np.c_[np.cos(angle), np.sin(angle), 0 * angle]
    if isinstance(volume, Sphere):
        unit = [np.roll(ring, turn, axis=1) for turn in range(3)]
    elif isinstance(volume, Cylinder):
        ends = np.array([ring + np.array([0, 0, end]) for end in (-1, 1)])
        lines = [*ends, *ends[:, :48:12].transpose(1, 0, 2)]
        unit = [np.roll(line, AXES.index(volume.axis) + 1, axis=1) for line in lines]
    else:
        return box_edges(volume.bounds_mm)
    return [line * volume.half_size_mm + volume.center_mm for line in unit]


def polygon(pixels: Array) -> QPolygonF:
    return pg.functions.arrayToQPolygonF(*pixels.T) if len(pixels) else QPolygonF()


class Scene:
    """Draws what is given in mm."""

    def __init__(self, painter: QPainter, projection: Array) -> None:
        self.painter, self._projection = painter, projection

    def pixels(self, points_mm: Array) -> Array:
        return points_mm @ self._projection[:3] + self._projection[3]

    def stroke(self, lines: Iterable[Array], colour: str, alpha: int = 255, width_px: int = 1) -> None:
        ink = QColor(colour)
        ink.setAlpha(alpha)
        self.painter.setPen(QPen(ink, width_px))
        for line in lines:
            self.painter.drawPolyline(polygon(self.pixels(line)))

    def head(self, step_mm: Array) -> None:
        """An arrow's head at the second of two points, in the ink of the last stroke."""
        before, tip = self.pixels(step_mm) @ [1, 1j]
        back = HEAD_PX * np.exp(1j * np.angle(before - tip))
        for barb in tip + back * np.exp([0.4j, -0.4j]):
            self.painter.drawLine(QLineF(tip.real, tip.imag, barb.real, barb.imag))

    def dot(self, points_mm: Array, colour: str, size_px: float, *, square: bool = False) -> None:
        cap = Qt.PenCapStyle.SquareCap if square else Qt.PenCapStyle.RoundCap
        self.painter.setPen(QPen(QColor(colour), size_px, Qt.PenStyle.SolidLine, cap))
        self.painter.drawPoints(polygon(self.pixels(points_mm[:: len(points_mm) // MOST_DOTS + 1])))


def dot_size_px(count: int) -> float:
    return float(np.clip(80 / max(count, 1) ** 0.5, 2.5, 7))


class Turntable(QWidget):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.stretch = np.ones(3)
        """Of each axis."""
        self._grip, self._was_dragged = QPointF(), False
        self.setAccessibleName(name)
        self.setMinimumSize(200, 120)
        self.setCursor(Qt.CursorShape.OpenHandCursor)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.reset_view()

    def extent_mm(self) -> Array | None:
        """(n, 3) points that must be in view, or None if there is nothing to draw."""
        raise NotImplementedError

    def draw(self, scene: Scene) -> Key:
        raise NotImplementedError

    def clicked_at(self, pixel: QPointF) -> None:
        pass

    def reset_view(self) -> None:
        self._turn, self._tilt, self._zoom, self._pan_px = FIRST_TURN, FIRST_TILT, 1.0, np.zeros(2)
        self.update()

    def directions(self) -> Array:
        """(3, 3): for each axis, how far it points rightwards, downwards and towards the eye."""
        cos, sin = np.cos(self._turn), np.sin(self._turn)
        right = np.array([cos, -sin, 0])
        up = np.array([sin * np.sin(self._tilt), cos * np.sin(self._tilt), np.cos(self._tilt)])
        return np.c_[right, -up, np.cross(right, up)]

    def projection(self, extent_mm: Array) -> Array:
        """(4, 2): the matrix from mm to pixels, and the offset."""
        matrix = self.stretch[:, None] * self.directions()[:, :2]
        flat, room = extent_mm @ matrix, np.array([self.width() - AXES_PX, self.height() - LEGEND_PX])
        scale = self._zoom * ((room - 2 * RIM_PX) / np.maximum(np.ptp(flat, axis=0), 1e-6)).min()
        middle = room / 2 + (AXES_PX, 0) + self._pan_px
        return np.vstack([scale * matrix, middle - scale * (flat.min(0) + flat.max(0)) / 2])

    def ruler(self) -> tuple[float, float] | None:
        """A round length in mm and in pixels. None if the axes are stretched, when no one ruler holds."""
        if (
            (extent_mm := self.extent_mm()) is None
            or (self.stretch != 1).any()
            or not np.ptp(extent_mm, 0).any()
        ):
            return None
        px_per_mm = float(np.linalg.norm(self.projection(extent_mm)[:3, 0]))
        length_mm = round_above(RULER_PX / px_per_mm, (1, 2, 5))
        return length_mm, length_mm * px_per_mm

    def paintEvent(self, event: QPaintEvent) -> None:
        if (extent_mm := self.extent_mm()) is not None:
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                self._paint_key(painter, self.draw(Scene(painter, self.projection(extent_mm))))
                if ruler := self.ruler():
                    self._paint_ruler(painter, *ruler)
        paint_focus(self, self)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._grip, self._was_dragged = event.position(), False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        moved = event.position() - self._grip
        if self._was_dragged or moved.manhattanLength() > 4:
            self._grip, self._was_dragged = event.position(), True
            self._move(np.array(moved.toTuple()), pans=not event.buttons() & Qt.MouseButton.LeftButton)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if not self._was_dragged:
            self.clicked_at(event.position())

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._magnify(wheel_zoom(event))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if (wish := navigation_of(event)) is None:
            event.ignore()
        elif wish.resets:
            self.reset_view()
        else:
            self._move(KEY_STEP_PX * np.array(wish.step) * (1, -1), pans=wish.pans)
            self._magnify(wish.zoom)

    def _move(self, by_px: Array, *, pans: bool) -> None:
        if pans:
            self._pan_px += by_px
        else:
            self._turn += by_px[0] / PX_PER_RADIAN
            self._tilt = float(np.clip(self._tilt + by_px[1] / PX_PER_RADIAN, -np.pi / 2, np.pi / 2))
        self.update()

    def _magnify(self, factor: float) -> None:
        before, self._zoom = self._zoom, float(np.clip(self._zoom * factor, *ZOOM_LIMITS))
        self._pan_px *= self._zoom / before
        self.update()

    def _paint_ruler(self, painter: QPainter, length_mm: float, length_px: float) -> None:
        left, y = 2, 22
        painter.setPen(QColor(theme().colours.muted))
        painter.drawLine(QLineF(left, y, left + length_px, y))
        for x in (left, left + length_px):
            painter.drawLine(QLineF(x, y - 3, x, y + 3))
        painter.drawText(left, y - 7, f"{length_mm:g} mm")

    def _paint_key(self, painter: QPainter, key: Key) -> None:
        colours, font = theme().colours, self.font()
        font.setPixelSize(FONT_PX - 2)
        painter.setFont(font)
        origin = QPointF(34, self.height() - LEGEND_PX - 30)
        painter.setPen(QColor(colours.muted))
        for name, direction in zip(AXES, self.directions()[:, :2], strict=True):
            painter.drawLine(origin, origin + QPointF(*20 * direction))
            painter.drawText(origin + QPointF(*28 * direction) + QPointF(-3, 3), name)
        x = 2
        for mark, colour, name in key:
            for text, ink in ((f"{mark} ", colour), (f"{name}   ", colours.muted)):
                painter.setPen(QColor(ink))
                painter.drawText(x, self.height() - 4, text)
                x += painter.fontMetrics().horizontalAdvance(text)
