"""Figures of the report, shown as they would be printed."""

from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, QRect, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QWidget
from shiboken6 import isValid

from magmapper.gui.background.children import Sampler
from magmapper.gui.widgets.basics import STRETCH, Choice, Paragraph, column, holder, row
from magmapper.gui.widgets.veil import WORKING, Veil

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DOTS_PER_INCH, SIDE_PX = 220, 200
Sheets = tuple[list["Figure"], str]
"""Some figures, and their caption."""


def _image(figure: "Figure") -> QImage:
    figure.savefig(data := BytesIO(), format="png", dpi=DOTS_PER_INCH, bbox_inches="tight")
    return QImage.fromData(data.getvalue())


class _Paper(QWidget):
    image = QImage()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.image.isNull():
            return
        place = QRect(QPoint(), self.image.size().scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio))
        place.moveCenter(self.rect().center())
        size, smoothly = place.size() * self.devicePixelRatio(), Qt.TransformationMode.SmoothTransformation
        with QPainter(self) as painter:
            painter.drawImage(place, self.image.scaled(size, mode=smoothly))


class SheetView(QWidget):
    """They take a while, so each is drawn when it is first looked at, on the sampler's thread."""

    def __init__(self, sampler: Sampler, make: Callable[[], Sheets]) -> None:
        super().__init__()
        self._sampler, self._make = sampler, make
        self._figures: list[Figure] | None = None
        self.paper, self.number, self._caption = _Paper(), Choice(), Paragraph(role="muted")
        self.number.setAccessibleName("Sheet")
        self._veil, side = Veil(self.paper), holder(column(self.number, self._caption, STRETCH))
        side.setFixedWidth(SIDE_PX)
        self.setLayout(row(self.paper, side, grow=self.paper))
        self.number.activated.connect(self._turn)

    def showEvent(self, event: QShowEvent) -> None:
        if self._figures is None:
            self._veil.say(WORKING)
            self._sampler.request(self, self._make, self._take)

    def _take(self, sheets: Sheets) -> None:
        if isValid(self):
            self._figures, count = sheets[0], len(sheets[0])
            self._caption.setText(sheets[1])
            self.number.offer({index: f"Sheet {index + 1} of {count}" for index in range(count)})
            self._turn()

    def _turn(self) -> None:
        assert self._figures
        self._veil.say(WORKING)
        index = self.number.value
        self._sampler.request(self, partial(_image, self._figures[index]), partial(self._show, index))

    def _show(self, index: int, image: QImage) -> None:
        if isValid(self) and index == self.number.value:
            self.paper.image = image
            self._veil.say("")
            self.paper.update()
