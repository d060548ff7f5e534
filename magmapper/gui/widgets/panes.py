"""Panels whose borders can be dragged, and one of which can take the whole page."""

from collections.abc import Collection, Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QSplitter, QWidget

from magmapper.gui.widgets.basics import GAP, Button


def across(widths_px: Mapping[QWidget, int], fixed: Collection[QWidget] = ()) -> QSplitter:
    """Side by side. In a larger window those that are not `fixed` grow, in proportion."""
    return _panes(Qt.Orientation.Horizontal, widths_px, fixed)


def down(heights_px: Mapping[QWidget, int], fixed: Collection[QWidget] = ()) -> QSplitter:
    return _panes(Qt.Orientation.Vertical, heights_px, fixed)


def _panes(way: Qt.Orientation, sizes_px: Mapping[QWidget, int], fixed: Collection[QWidget]) -> QSplitter:
    panes = QSplitter(way, childrenCollapsible=False, handleWidth=GAP)
    for index, widget in enumerate(sizes_px):
        panes.addWidget(widget)
        panes.setStretchFactor(index, widget not in fixed)
    panes.setSizes(list(sizes_px.values()))
    return panes


class EnlargeButton(Button):
    """It hides every panel but its own, until it is pressed again or the page is left."""

    def __init__(self) -> None:
        super().__init__("Enlarge", self._toggle, "quiet", "Give this panel the whole page")
        self._hidden: list[QWidget] = []

    def hideEvent(self, event: QHideEvent) -> None:
        if self._hidden and not event.spontaneous():
            self._toggle()

    def _toggle(self) -> None:
        before, self._hidden = self._hidden, [] if self._hidden else self._other_panels()
        for widget in (*before, *self._hidden):
            widget.setVisible(widget in before)
        self.setText("Restore" if self._hidden else "Enlarge")

    def _other_panels(self) -> list[QWidget]:
        others, own = list[QWidget | None](), self.parentWidget()
        while own and (parent := own.parentWidget()):
            if isinstance(parent, QSplitter):
                others += [one for one in map(parent.widget, range(parent.count())) if one is not own]
            own = parent
        return [one for one in others if one and not one.isHidden()]
