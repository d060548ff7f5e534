"""Working the window by keyboard: the order of Tab, and the keys that all pictures share."""

from collections.abc import Iterator
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QKeyEvent, QPainter, QWheelEvent
from PySide6.QtWidgets import QLayout, QScrollArea, QSplitter, QWidget

from magmapper.gui.theme import theme

ZOOM_STEP = 1.25
_WHEEL_NOTCH = 120
_ARROWS: dict[int, tuple[int, int]] = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, 1),
    Qt.Key.Key_Down: (0, -1),
}


def tab_stops(widget: QWidget | None) -> Iterator[QWidget]:
    """In the order in which they are laid out. Qt's own is that in which they were made."""
    if not (widget and widget.isVisible() and widget.isEnabled()):
        return
    if isinstance(widget, QScrollArea):
        if widget.verticalScrollBar().maximum() and widget.property("holds_text"):
            yield widget  # so that the arrow keys can scroll it
        yield from tab_stops(widget.widget())
    elif isinstance(widget, QSplitter):
        for index in range(widget.count()):
            yield from tab_stops(widget.widget(index))
    elif widget.focusPolicy().value & Qt.FocusPolicy.TabFocus.value:
        yield widget
    elif (layout := widget.layout()) is not None:
        yield from _stops_in(layout)


def _stops_in(layout: QLayout) -> Iterator[QWidget]:
    for index in range(layout.count()):
        item = layout.itemAt(index)
        assert item is not None
        if (widget := item.widget()) is not None:
            yield from tab_stops(widget)
        elif (inner := item.layout()) is not None:
            yield from _stops_in(inner)


def move_focus(stops: list[QWidget], present: QWidget | None, *, forwards: bool) -> None:
    step = 1 if forwards else -1
    index = stops.index(present) + step if present in stops else min(step, 0)
    chosen = stops[index % len(stops)]
    chosen.setFocus(Qt.FocusReason.TabFocusReason if forwards else Qt.FocusReason.BacktabFocusReason)
    parent = chosen.parentWidget()
    while parent is not None:
        if isinstance(parent, QScrollArea):
            parent.ensureWidgetVisible(chosen)
        parent = parent.parentWidget()


class Navigation(NamedTuple):
    """What a key asks of a picture."""

    step: tuple[int, int] = (0, 0)
    """Rightwards and upwards."""
    pans: bool = False
    zoom: float = 1.0
    resets: bool = False


def navigation_of(event: QKeyEvent) -> Navigation | None:
    key = event.key()
    if key in _ARROWS:
        return Navigation(_ARROWS[key], bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier))
    if key in (Qt.Key.Key_Plus, Qt.Key.Key_Equal, Qt.Key.Key_Minus):
        return Navigation(zoom=1 / ZOOM_STEP if key == Qt.Key.Key_Minus else ZOOM_STEP)
    return Navigation(resets=True) if key in (Qt.Key.Key_0, Qt.Key.Key_Home) else None


def wheel_zoom(event: QWheelEvent) -> float:
    return float(ZOOM_STEP ** (event.angleDelta().y() / _WHEEL_NOTCH))


def paint_focus(widget: QWidget, canvas: QWidget) -> None:
    if widget.hasFocus():
        with QPainter(canvas) as painter:
            painter.setPen(QColor(theme().colours.link))
            painter.drawRect(canvas.rect().adjusted(0, 0, -1, -1))
