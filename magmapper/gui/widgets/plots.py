"""Plots that follow the theme. pyqtgraph reads titles as HTML, so no text from a file may go into one."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QApplication

from magmapper.fit.slices import ColourRange
from magmapper.gui.theme import FONT_PX, theme
from magmapper.physics.arrays import Array

LEGEND_COLUMNS = 4
SEQUENTIAL, DIVERGING = "viridis", "CET-D1A"


@cache
def colour_table(diverging: bool) -> np.ndarray:
    """(256, 4) RGBA. Both scales are perceptually uniform."""
    return pg.colormap.get(DIVERGING if diverging else SEQUENTIAL).getLookupTable(nPts=256, alpha=True)


def coloured(values: Array, scale: ColourRange) -> np.ndarray:
    """RGBA, clear where the values are NaN."""
    shares = (np.nan_to_num(values, nan=scale.low) - scale.low) / (scale.high - scale.low)
    colours = colour_table(scale.diverging).take(np.clip(256 * shares, 0, 255).astype(np.uint8), axis=0)
    colours[np.isnan(values)] = 0
    return colours


class _Axis(pg.AxisItem):
    """Gives every digit that tells the ticks apart: a good magnet varies in the sixth."""

    def __init__(self, side: str) -> None:
        super().__init__(side, maxTickLength=4)
        font = QApplication.font()
        font.setPixelSize(FONT_PX - 2)
        self.setStyle(tickFont=font, maxTickLevel=1, maxTextLevel=1, hideOverlappingLabels=False)
        self.label.setFont(font)
        self.enableAutoSIPrefix(False)

    def tickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        if self.logMode:
            return [f"1e{value:.0f}".replace("-", "−") if value == round(value) else "" for value in values]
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

    def name_axis(self, side: str, title: str) -> None:
        if self.frame.getAxis(side).labelText != title:
            self.frame.setLabel(side, title)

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


class Curves(Plot):
    """Named curves in the theme's colours, with a legend."""

    def __init__(self, across: str, up: str, *, log: bool = False) -> None:
        super().__init__()
        self.curves: dict[str, pg.PlotDataItem] = {}

        self._legend = pg.LegendItem(colCount=LEGEND_COLUMNS, horSpacing=2, verSpacing=-6)
        self._legend.setParentItem(self.frame)
        self._legend.anchor((1, 0), (1, 0), (0, -4))
        self.frame.setLogMode(y=log)
        self.name_axis("bottom", across)
        self.name_axis("left", up)

    def show_curves(self, x: Array, curves: dict[str, Array]) -> None:
        if list(curves) != list(self.curves):
            self.frame.clear()
            self.frame.layout.setContentsMargins(1, 8 + 18 * math.ceil(len(curves) / LEGEND_COLUMNS), 10, 1)
            self.curves = {name: self.frame.plot(connect="finite", antialias=True) for name in curves}
            self.follow_theme()
        for name, values in curves.items():
            self.curves[name].setData(x, values)
        self.show_only("")

    def follow_theme(self) -> None:
        super().follow_theme()
        colours = theme().colours
        self._legend.clear()
        self._legend.setLabelTextColor(colours.text)
        for index, (name, curve) in enumerate(self.curves.items()):
            curve.setPen(pg.mkPen(colours.series[index % len(colours.series)], width=1))
            self._legend.addItem(curve, name)


class ColourBar(Plot):
    WIDTH_PX = 88

    def __init__(self) -> None:
        super().__init__(("right",), empty=" ")
        self.scale_shown: ColourRange | None = None
        self._strip = pg.ImageItem(axisOrder="row-major")
        self.frame.addItem(self._strip)
        self.frame.getViewBox().setFixedWidth(14)
        self.frame.getAxis("right").setWidth(self.WIDTH_PX - 18)
        self.frame.layout.setContentsMargins(1, 12, 1, 38)
        self.setFixedWidth(self.WIDTH_PX)
        self.setSizePolicy(self.sizePolicy().Policy.Fixed, self.sizePolicy().Policy.Ignored)

    @property
    def title(self) -> str:
        return self.frame.getAxis("right").labelText

    def show_scale(self, scale: ColourRange | None, title: str = "") -> None:
        self.show_only("" if scale else " ")
        self.name_axis("right", title)
        if scale and scale != self.scale_shown:
            self._strip.setImage(colour_table(scale.diverging)[:, None], levels=(0, 255))
            self._strip.setRect(QRectF(0, scale.low, 1, scale.high - scale.low))
            self.frame.setRange(xRange=(0, 1), yRange=scale[:2], padding=0)
        self.scale_shown = scale
