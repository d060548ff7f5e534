"""Finding what is clipped or overlaps, by the widgets' own geometry."""

from itertools import combinations

from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractScrollArea,
    QApplication,
    QComboBox,
    QLabel,
    QLineEdit,
    QSlider,
    QTabBar,
    QWidget,
)

from magmapper.gui.widgets.basics import Label, OneLine
from magmapper.gui.widgets.result_view import TableView
from magmapper.gui.widgets.veil import Veil

_CONTROLS = (QAbstractButton, QComboBox, QLabel, QLineEdit, QSlider, QTabBar, QAbstractScrollArea)


def _name(widget):
    words = widget.text()[:40] if isinstance(widget, QLabel | QAbstractButton) else widget.accessibleName()
    return f"{type(widget).__name__} {words}"


def _needed(widget):
    if isinstance(widget, Label) and widget.wordWrap():
        return 0, widget.heightForWidth(widget.width())
    if isinstance(widget, QAbstractButton | QTabBar) or (
        isinstance(widget, Label) and not isinstance(widget, OneLine)
    ):
        return widget.minimumSizeHint().width() * (not widget.styleSheet()), widget.minimumSizeHint().height()
    return 0, 0 if isinstance(widget, QAbstractScrollArea) else widget.minimumSizeHint().height()


def faults_of(window):
    for _ in range(3):  # each round of layout asks for the next
        QApplication.processEvents()
    faults = []
    for parent in (one for one in window.findChildren(QWidget) if one.isVisible() and one.layout()):
        parts = [
            one
            for one in parent.children()
            if isinstance(one, QWidget) and one.isVisible() and not (one.isWindow() or isinstance(one, Veil))
        ]
        for part in parts:
            if part.geometry().isValid() and not parent.rect().contains(part.geometry()):
                faults.append(f"{_name(part)} sticks out")
            if isinstance(part, _CONTROLS) and any(
                need > have for need, have in zip(_needed(part), part.size().toTuple(), strict=True)
            ):
                faults.append(f"{_name(part)} is clipped: {_needed(part)} in {part.size().toTuple()}")
        for one, other in combinations(parts, 2):
            if one.geometry().intersects(other.geometry()):
                faults.append(f"{_name(one)} overlaps {_name(other)}")
    for area in window.findChildren(QAbstractScrollArea):
        if (
            area.isVisible()
            and area.inherits("QScrollArea")
            and area.widget().width() > area.viewport().width()
        ):
            faults.append(f"a form is {area.widget().width() - area.viewport().width()} px too wide")
    for table in window.findChildren(TableView):
        if table.isVisible() and (
            table.horizontalScrollBar().maximum() or table.verticalScrollBar().maximum()
        ):
            faults.append(f"the table {table.table.title} is cut off")
    return faults
