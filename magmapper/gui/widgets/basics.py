"""Labels, buttons and cards. Labels never take their text for markup, since much of it comes from files."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSplitter,
    QStyle,
    QStyleOptionComboBox,
    QVBoxLayout,
    QWidget,
)

GAP = 8
MARGIN = 12
BOX_PX = 28
"""The height of a box to type in."""
STRETCH = None
"""Among the parts of a row or column: empty room that takes up the slack."""

Part = QWidget | QLayout | None


def restyle(widget: QWidget, **properties: Any) -> None:
    """Set properties that the style sheet selects by."""
    if any(widget.property(name) != value for name, value in properties.items()):
        for name, value in properties.items():
            widget.setProperty(name, value)
        for part in (widget, *widget.findChildren(QWidget)):
            part.style().unpolish(part)
            part.style().polish(part)


class Label(QLabel):
    def __init__(self, text: str = "", role: str = "") -> None:
        super().__init__(text)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)


class Paragraph(Label):
    """Wraps, can be copied, and never widens its column."""

    def __init__(self, text: str = "", role: str = "") -> None:
        super().__init__(text, role)
        self.setWordWrap(True)
        self.setMinimumWidth(40)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)


class OneLine(Label):
    """Is shortened in the middle where it does not fit."""

    def minimumSizeHint(self) -> QSize:
        return QSize(20, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideMiddle, self.width())
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment() | Qt.TextFlag.TextSingleLine, text)


class Badge(Label):
    def __init__(self, text: str = "", tone: str = "plain") -> None:
        super().__init__(text)
        self.setProperty("tone", tone)
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setSizePolicy(self.sizePolicy().Policy.Maximum, self.sizePolicy().Policy.Fixed)

    def say(self, text: str, tone: str) -> None:
        self.setText(text)
        restyle(self, tone=tone)


class Button(QPushButton):
    def __init__(self, text: str, action: Callable[[], Any], role: str = "", tip: str = "") -> None:
        super().__init__(text.replace("&", "&&"))
        self.setProperty("role", role)
        self.setToolTip(tip)
        self.setAutoDefault(False)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.clicked.connect(lambda: action())

    def set_look(self, text: str, role: str) -> None:
        self.setText(text)
        restyle(self, role=role)


class Choice(QComboBox):
    """Offers values by their titles."""

    def __init__(self, titles: Mapping[Any, str] | None = None, characters: int = 8) -> None:
        super().__init__()
        self._values: list[Any] = []
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(characters)
        self.setMaxVisibleItems(16)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.offer(titles or {})

    @property
    def value(self) -> Any:
        return self._values[self.currentIndex()] if self.currentIndex() >= 0 else None

    def offer(self, titles: Mapping[Any, str]) -> None:
        """The present value stays chosen if it is still on offer."""
        if list(titles) != self._values or list(titles.values()) != list(
            map(self.itemText, range(self.count()))
        ):
            present, self._values = self.value, list(titles)
            self.clear()
            self.addItems(list(titles.values()))
            self.choose(present)

    def choose(self, value: Any) -> None:
        if value in self._values:
            self.setCurrentIndex(self._values.index(value))

    def paintEvent(self, event: QPaintEvent) -> None:
        """A title that does not fit ends in an ellipsis."""
        option, part = QStyleOptionComboBox(), QStyle.ComplexControl.CC_ComboBox
        self.initStyleOption(option)
        room = self.style().subControlRect(part, option, QStyle.SubControl.SC_ComboBoxEditField, self)
        option.currentText = self.fontMetrics().elidedText(
            self.currentText(), Qt.TextElideMode.ElideRight, room.width()
        )
        with QPainter(self) as painter:
            self.style().drawComplexControl(part, option, painter, self)
            self.style().drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option, painter, self)

    def showPopup(self) -> None:
        self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 2 * MARGIN)
        super().showPopup()

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling a form must not change it


class Bar(QProgressBar):
    STEPS = 1000

    def __init__(self) -> None:
        super().__init__()
        self.setTextVisible(False)
        self.show_share(0.0)

    def show_share(self, share: float | None) -> None:
        """None is work of unknown length."""
        self.setRange(0, 0 if share is None else self.STEPS)
        self.setValue(round((share or 0.0) * self.STEPS))


def _filled(layout: QBoxLayout, parts: Iterable[Part], grow: Part, gap: int) -> QBoxLayout:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(gap)
    for part in parts:
        if part is STRETCH:
            layout.addStretch(1)
        elif isinstance(part, QLayout):
            layout.addLayout(part, part is grow)
        else:
            layout.addWidget(part, part is grow)
    return layout


def row(*parts: Part, grow: Part = None, gap: int = GAP) -> QBoxLayout:
    return _filled(QHBoxLayout(), parts, grow, gap)


def column(*parts: Part, grow: Part = None, gap: int = GAP) -> QBoxLayout:
    return _filled(QVBoxLayout(), parts, grow, gap)


def shared(layout: QBoxLayout, *shares: int) -> QBoxLayout:
    """Divide the room among the parts in these proportions."""
    for index, share in enumerate(shares):
        layout.setStretch(index, share)
    return layout


def holder(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def scrolling(layout: QLayout) -> QScrollArea:
    area, content = QScrollArea(), holder(layout)
    content.setObjectName("scrolled")
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return area


def scrolling_text(*parts: Part) -> QScrollArea:
    """It takes the keyboard's focus while it holds more than it shows."""
    area = scrolling(column(*parts, STRETCH))
    area.setProperty("holds_text", True)
    return area


def clear(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()


class Form(QFormLayout):
    """Its labels have one width, so that forms above each other line up."""

    def __init__(self, label_px: int = 112) -> None:
        super().__init__()
        self._label_px = label_px
        self.setContentsMargins(0, 0, 0, 0)
        self.setHorizontalSpacing(GAP)
        self.setVerticalSpacing(6)
        self.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)

    def add(self, title: str, field: QWidget) -> None:
        label = Label(title, "muted")
        label.setFixedSize(self._label_px, BOX_PX)
        field.setAccessibleName(title or field.accessibleName())
        self.addRow(label, field)


class Card(QFrame):
    def __init__(self, title: str = "", *beside_title: Part, grow: Part = None) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.body = QVBoxLayout(self)
        self.body.setContentsMargins(MARGIN, GAP, MARGIN, GAP)
        self.body.setSpacing(GAP)
        if title:
            self.title = Label(title, "title")
            self.body.addLayout(row(self.title, *(beside_title or [STRETCH]), grow=grow))

    def add(self, *parts: Part, grow: Part = None, gap: int = GAP) -> "Card":
        self.body.addLayout(column(*parts, grow=grow, gap=gap), 1)
        return self


class Page(QWidget):
    def fill(self, content: QBoxLayout | QSplitter) -> None:
        layout = content if isinstance(content, QBoxLayout) else row(content)
        layout.setContentsMargins(GAP, GAP, GAP, GAP)
        self.setLayout(layout)
        self.panes = self.findChildren(QSplitter)
