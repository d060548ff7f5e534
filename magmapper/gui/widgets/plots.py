"""Plots that follow the theme. pyqtgraph reads titles as HTML, so they are escaped."""

import html
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QPoint, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QApplication

from magmapper.gui.theme import COLOUR_MAPS, FONT_PX, theme
from magmapper.gui.widgets.keyboard import paint_focus
from magmapper.maps.slices import QUANTITIES, ColourRange
from magmapper.physics.arrays import Array
from magmapper.physics.units import Unit, field_text, field_unit

ARROW_PX = 26
"""The length of the arrow in the key."""
QUANTITY_TITLES = {key: quantity.name for key, quantity in QUANTITIES.items()} | {
    "deviation": "Deviation from the centre",
    "deviation_ppm": "Deviation, in ppm",
    "uncertainty": "Uncertainty",
}


def colour_table(diverging: bool) -> np.ndarray:
    """(256, 4) RGBA, of the chosen colour map."""
    return _table(COLOUR_MAPS[theme().colour_map][diverging])


@cache
def _table(name: str) -> np.ndarray:
    return pg.colormap.get(name).getLookupTable(nPts=256, alpha=True)


def coloured(values: Array, scale: ColourRange) -> np.ndarray:
    """RGBA, clear where the values are NaN."""
    shares = (np.nan_to_num(values, nan=scale.low) - scale.low) / (scale.high - scale.low)
    colours = colour_table(scale.diverging).take(np.clip(256 * shares, 0, 255).astype(np.uint8), axis=0)
    colours[np.isnan(values)] = 0
    return colours


def unit_for(quantity: str, values: ArrayLike, wanted: str | None) -> Unit:
    """One that suits these values of one of `QUANTITIES`."""
    own = QUANTITIES[quantity].unit
    return field_unit(values, wanted) if own == "µT" else Unit(own, 1.0)


def _small_font() -> QFont:
    font = QApplication.font()
    font.setPixelSize(FONT_PX - 2)
    return font


class _Axis(pg.AxisItem):
    """Gives every digit that tells the ticks apart: a good magnet varies in the sixth."""

    def __init__(self, side: str) -> None:
        super().__init__(side, maxTickLength=4)
        font = _small_font()
        self.setStyle(tickFont=font, maxTickLevel=1, maxTextLevel=1, hideOverlappingLabels=False)
        self.label.setFont(font)
        self.enableAutoSIPrefix(False)

    def tickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        if self.logMode:
            decades = (f"{10.0**one:g}" if -4 <= one <= 5 else f"1e{one:.0f}" for one in values)
            return [
                text.replace("-", "−") if one == round(one) else ""
                for text, one in zip(decades, values, strict=True)
            ]
        if spacing >= 1e5:
            return [f"{value / 1e6:z.6g}e6".replace("-", "−") if value else "0" for value in values]
        places = max(0, math.ceil(-math.log10(spacing) - 1e-9))
        places += abs(round(spacing, places) - spacing) > 1e-6 * spacing
        return [f"{value:z.{places}f}".replace("-", "−") for value in values]


class Plot(pg.PlotWidget):
    def __init__(self, sides: Sequence[str] = ("left", "bottom"), empty: str = "") -> None:
        super().__init__(axisItems={side: _Axis(side) for side in sides}, enableMenu=False)
        self.frame = self.getPlotItem()
        self.frame.setMouseEnabled(False, False)
        self.frame.hideButtons()
        self.frame.layout.setContentsMargins(1, 8, 10, 1)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setMinimumSize(60, 60)
        self.setSizePolicy(self.sizePolicy().Policy.Ignored, self.sizePolicy().Policy.Ignored)
        self._sides, self._empty = sides, ""
        for side in {"left", "bottom"} - set(sides):
            self.frame.hideAxis(side)
        self.show_only(empty)
        theme().changed.connect(self.follow_theme)
        Plot.follow_theme(self)

    def show_only(self, words: str) -> None:
        """Words in place of the plot, or the plot again if there are none."""
        if words != self._empty:
            self._empty = words
            self.frame.setVisible(not words)
            self.viewport().update()

    def pen(self, colour: Any, width_px: float = 1, **more: Any) -> QPen:
        """pyqtgraph counts the screen's own pixels, which on a 4K screen are half as wide."""
        return pg.mkPen(colour, width=width_px * self.devicePixelRatio(), **more)

    def name_axis(self, side: str, title: str) -> None:
        if self.frame.getAxis(side).labelText != (escaped := html.escape(title, quote=False)):
            self.frame.setLabel(side, escaped)

    def follow_theme(self) -> None:
        colours = theme().colours
        self.setBackground(colours.card)
        for side in self._sides:
            self.frame.getAxis(side).setPen(colours.edge)
            self.frame.getAxis(side).setTextPen(colours.muted)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self._empty:
            with QPainter(self.viewport()) as painter:
                painter.setPen(QColor(theme().colours.muted))
                painter.drawText(
                    self.rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self._empty
                )
        paint_focus(self, self.viewport())


class ColourBar(Plot):
    """With the keys to arrows and contours at its foot."""

    WIDTH_PX = 92
    FOOT_PX = 40

    def __init__(self, top_px: int = 12) -> None:
        super().__init__(("right",), empty=" ")
        self.scale_shown: ColourRange | None = None
        self.unit, self.arrow_key, self.contour_key = field_unit(1.0), "", ""
        self._strip = pg.ImageItem(axisOrder="row-major")
        self.frame.addItem(self._strip)
        self.frame.getViewBox().setFixedWidth(14)
        self.frame.getAxis("right").setWidth(self.WIDTH_PX - 18)
        self.frame.layout.setContentsMargins(1, top_px, 1, self.FOOT_PX)
        self.setFixedWidth(self.WIDTH_PX)
        theme().recoloured.connect(self._paint_strip)
        self.setSizePolicy(self.sizePolicy().Policy.Fixed, self.sizePolicy().Policy.Ignored)

    @property
    def title(self) -> str:
        return self.frame.getAxis("right").labelText

    def show_scale(
        self, scale: ColourRange | None, quantity: str = "strength", wanted: str | None = None, name: str = ""
    ) -> None:
        """`name` replaces the quantity's own."""
        before, self.scale_shown = (self.scale_shown, self.unit), scale
        self.show_only("" if scale else " ")
        if scale is None:
            self.name_axis("right", "")
            return
        self.unit = unit_for(quantity, scale[:2], wanted)
        self.name_axis("right", f"{name or QUANTITIES[quantity].name} ({self.unit.symbol})")
        if (scale, self.unit) != before:
            self._paint_strip()

    def _paint_strip(self) -> None:
        if scale := self.scale_shown:
            low, high = self.unit.of(scale[:2])
            self._strip.setImage(colour_table(scale.diverging)[:, None], levels=(0, 255))
            self._strip.setRect(QRectF(0, low, 1, high - low))
            self.frame.setRange(xRange=(0, 1), yRange=(low, high), padding=0)

    def show_keys(self, arrow_uT: float | None, contour_step: float | None, wanted: str | None) -> None:
        keys = (
            field_text(arrow_uT, wanted=wanted, digits=2) if arrow_uT else "",
            self.unit.text(contour_step, digits=2) if contour_step else "",
        )
        if keys != (self.arrow_key, self.contour_key):
            self.arrow_key, self.contour_key = keys
            self.viewport().update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.scale_shown is None:
            return
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(_small_font())
            painter.setPen(QColor(theme().colours.muted))
            y = self.height() - self.FOOT_PX + 16
            if self.arrow_key:
                for tail in (QPoint(1, y), QPoint(ARROW_PX - 7, y - 4), QPoint(ARROW_PX - 7, y + 4)):
                    painter.drawLine(tail, QPoint(ARROW_PX + 1, y))
                painter.drawText(ARROW_PX + 6, y + 4, self.arrow_key)
            if self.contour_key:
                for radius in (3, 6):
                    painter.drawEllipse(QPoint(ARROW_PX // 2, y + 16), 2 * radius, radius)
                painter.drawText(ARROW_PX + 6, y + 20, self.contour_key)
