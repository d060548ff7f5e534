"""Marking what is out of date, or is being replaced."""

from PySide6.QtCore import QEvent, QObject, QRect, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from magmapper.gui.theme import theme
from magmapper.gui.widgets.basics import MARGIN

OPACITY = 0.6
WORKING = "Working it out…"


class Veil(QWidget):
    """While it has something to say, it dims the widget under it, which is then disabled."""

    def __init__(self, covered: QWidget) -> None:
        super().__init__(covered)
        self.words, self._covered = "", covered
        covered.installEventFilter(self)
        self.hide()

    def say(self, words: str) -> None:
        """Words that end in an ellipsis tell of work in progress, and others are a warning."""
        if words != self.words:
            self.words = words
            self._covered.setEnabled(not words)
            self.setGeometry(self._covered.rect())
            self.setVisible(bool(words))
            self.raise_()
            self.update()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and isinstance(watched, QWidget):
            self.setGeometry(watched.rect())
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, is_work = theme().colours, self.words.endswith("…")
        haze = QColor(colours.card)
        haze.setAlphaF(OPACITY)
        plate = QRect(0, 0, self.fontMetrics().horizontalAdvance(self.words) + 3 * MARGIN, 3 * MARGIN)
        plate.moveCenter(self.rect().center())
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(self.rect(), haze)
            painter.setPen(QColor(colours.link if is_work else colours.warning))
            painter.setBrush(QColor(colours.tint if is_work else colours.warning_tint))
            painter.drawRoundedRect(plate, 6, 6)
            painter.drawText(plate, Qt.AlignmentFlag.AlignCenter, self.words)
