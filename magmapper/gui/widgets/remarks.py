"""Sentences from the library, with their badges and buttons."""

from collections.abc import Iterable, Sequence
from typing import Any

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtWidgets import QGridLayout, QLayout, QLayoutItem, QWidget

from magmapper.gui.titles import Action, in_words
from magmapper.gui.widgets.basics import GAP, Badge, Button, Label, Paragraph, clear, column, holder, row


class Flow(QLayout):
    """A row that wraps."""

    def __init__(self, *widgets: QWidget) -> None:
        super().__init__()
        self._items: list[QLayoutItem] = []
        self.setContentsMargins(0, 0, 0, 0)
        for widget in widgets:
            self.addWidget(widget)

    def addItem(self, item: QLayoutItem) -> None:
        self._items.append(item)

    def count(self) -> int:
        return len(self._items)

    def itemAt(self, index: int) -> Any:
        return self._items[index] if 0 <= index < len(self._items) else None

    def takeAt(self, index: int) -> Any:
        return self._items.pop(index) if 0 <= index < len(self._items) else None

    def hasHeightForWidth(self) -> bool:
        return True

    def heightForWidth(self, width: int) -> int:
        return max((place.bottom() + 1 for place in self._places(width)), default=0)

    def sizeHint(self) -> QSize:
        return QSize(0, 0)

    def setGeometry(self, room: QRect) -> None:
        super().setGeometry(room)
        for item, place in zip(self._items, self._places(room.width()), strict=True):
            item.setGeometry(place.translated(room.topLeft()))

    def _places(self, width: int) -> list[QRect]:
        places, left, top = list[QRect](), 0, 0
        for item in self._items:
            size = item.sizeHint().boundedTo(QSize(width, item.sizeHint().height()))
            if left and left + size.width() > width:
                left, top = 0, max(place.bottom() for place in places) + GAP // 2
            places.append(QRect(left, top, size.width(), size.height()))
            left += size.width() + GAP // 2
        return places


class Remarks(QWidget):
    """Sentences from the library, each with a badge and buttons if it needs them."""

    BADGE_PX = 80

    def __init__(self, *, is_narrow: bool = False) -> None:
        """In a narrow place, each badge stands above its sentence."""
        super().__init__()
        self._is_narrow = is_narrow
        self._rows = column(gap=14 if is_narrow else 6)
        self.setLayout(self._rows)
        self._texts: list[str] = []

    def text(self) -> str:
        return "\n".join(self._texts)

    def clear(self) -> None:
        clear(self._rows)
        self._texts = []

    def show_lines(self, lines: Iterable[str], role: str = "") -> None:
        self.clear()
        for line in lines:
            self.add(line, role=role)

    def add_table(self, rows: Iterable[Sequence[str]]) -> None:
        """Of labels and their values."""
        grid = QGridLayout()
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(2)
        grid.setColumnStretch(1, 1)
        for line, (label, value) in enumerate(rows):
            self._texts.append(f"{label}: {value}")
            grid.addWidget(Label(label, "muted"), line, 0, Qt.AlignmentFlag.AlignTop)
            grid.addWidget(Paragraph(value), line, 1)
        self._rows.addWidget(holder(grid))

    def add(
        self, text: str, badge: str = "", tone: str = "plain", actions: Iterable[Action] = (), role: str = ""
    ) -> None:
        self._texts.append(text)
        words = column(Paragraph(in_words(text), role), gap=4)
        if buttons := [Button(*one, tip=one[0]) for one in actions]:
            words.addWidget(holder(Flow(*buttons)))
        line = row(words, grow=words)
        if badge:
            mark = Badge(badge, tone)
            mark.setFixedWidth(self.BADGE_PX)
            (words if self._is_narrow else line).insertWidget(0, mark, 0, Qt.AlignmentFlag.AlignTop)
        self._rows.addWidget(holder(line))
