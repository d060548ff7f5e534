"""The tables of a library result. Each table can be copied into a spreadsheet."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QKeyEvent, QKeySequence, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QApplication, QBoxLayout, QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from magmapper.analysis.results import Result, Table
from magmapper.gui.state.bench import Bench
from magmapper.gui.titles import Action, capitalised
from magmapper.gui.widgets.basics import (
    MARGIN,
    STRETCH,
    Button,
    Paragraph,
    clear,
    column,
    holder,
    row,
    shared,
)
from magmapper.gui.widgets.picture_button import caption_of
from magmapper.gui.widgets.remarks import Remarks

ROW_PX, SPARE_PX, SCROLL_BAR_PX = 21, 4, 12
BESIDE_PX = 480
"""Warnings stand beside a headline that is no wider than this, if there is room."""
NARROWEST_PX = 130
"""A column is narrowed no further than this to make its table fit."""


def for_spreadsheet(rows: Iterable[Sequence[str]]) -> str:
    return "\n".join("\t".join(map(_inert, cells)) for cells in rows)


def _inert(cell: str) -> str:
    """A number stays a number, and no other text becomes a formula."""
    text = " ".join(cell.split())
    try:
        float(text)
    except ValueError:
        if text.startswith("-"):
            return f"−{text[1:]}"
        return f"'{text}" if text.startswith(("=", "+", "@", '"')) else text
    return text


class TableView(QTableWidget):
    """As tall as its rows, so that the page scrolls and it does not. Long cells wrap."""

    def __init__(self, table: Table) -> None:
        super().__init__(len(table.rows), len(table.columns))
        self.table = table
        self.setAccessibleName(table.title)
        self.setHorizontalHeaderLabels(list(table.columns))
        for line, cells in enumerate(table.rows):
            for place, cell in enumerate(cells):
                self.setItem(line, place, item := QTableWidgetItem(cell))
                side = (
                    Qt.AlignmentFlag.AlignRight
                    if place and any(table.columns)
                    else Qt.AlignmentFlag.AlignLeft
                )
                item.setTextAlignment(side | Qt.AlignmentFlag.AlignVCenter)
        header = self.horizontalHeader()
        header.setVisible(any(table.columns))
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignRight)
        header.setHighlightSections(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        if first := self.horizontalHeaderItem(0):
            first.setTextAlignment(Qt.AlignmentFlag.AlignLeft)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(ROW_PX)
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setAlternatingRowColors(True)
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHorizontalScrollMode(QTableWidget.ScrollMode.ScrollPerPixel)
        self.setFixedHeight(ROW_PX * (len(table.rows) + 1))

    def wanted_px(self) -> np.ndarray:
        """The width of each column, if none wraps."""
        header, places = self.horizontalHeader(), range(self.columnCount())
        return np.array([max(self.sizeHintForColumn(one), header.sectionSizeHint(one)) for one in places])

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        header, wanted = self.horizontalHeader(), self.wanted_px()
        caps = range(max(wanted.max(), NARROWEST_PX), NARROWEST_PX - 1, -1)
        cap = next((one for one in caps if wanted.clip(max=one).sum() <= self.width()), wanted.max())
        for place, width_px in enumerate(wanted.clip(max=cap).tolist()):
            self.setColumnWidth(place, width_px)
        for line in range(self.rowCount()):
            self.setRowHeight(line, self.sizeHintForRow(line) - SPARE_PX)
        heading_px = header.sizeHint().height() if any(self.table.columns) else 0
        bar_px = SCROLL_BAR_PX if header.length() > self.width() else 0
        self.setFixedHeight(self.verticalHeader().length() + heading_px + bar_px)

    def minimumSizeHint(self) -> QSize:
        return QSize(40, self.height())

    def copy(self, *, simulated: bool = False) -> None:
        table = self.table
        above = [[caption_of(table.title, simulated=simulated)], table.columns]
        QApplication.clipboard().setText(for_spreadsheet([*above, *table.rows, [table.note]]).rstrip("\n"))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy) and (ranges := self.selectedRanges()):
            part = ranges[0]
            rows = self.table.rows[part.topRow() : part.bottomRow() + 1]
            chosen = (cells[part.leftColumn() : part.rightColumn() + 1] for cells in rows)
            QApplication.clipboard().setText(for_spreadsheet(chosen))
        else:
            super().keyPressEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class ResultView(QWidget):
    """The headline, what needs doing, and the other tables in a fold."""

    def __init__(self, bench: Bench, *, is_wide: bool = False) -> None:
        """Warnings stand above the headline, unless the view `is_wide`."""
        super().__init__()
        self._bench, self._first, self._folded = bench, column(), column(gap=MARGIN)
        self.result: Result | None = None
        self.tables: list[TableView] = []
        self.remarks, self.fold = Remarks(), holder(self._folded)
        self._lead = holder(column(self._first, STRETCH, gap=0))
        self._top, self._is_wide = column(self._lead, column(self.remarks, STRETCH, gap=0), gap=4), is_wide
        self.setLayout(column(self._top, self.fold))
        bench.preferences.unit_changed.connect(lambda: self.result and self.show_result(self.result))

    def say(self, text: str, role: str = "muted", actions: Iterable[Action] = ()) -> None:
        self.show_result(None)
        self.remarks.add(text, role=role, actions=actions)

    def show_result(self, result: Result | None) -> None:
        self.result, self.tables, unit = result, [], self._bench.preferences.unit
        self.remarks.clear()
        clear(self._first)
        clear(self._folded)
        for part in (self._lead, self.fold):
            part.hide()
        if result:
            for warning in result.warnings:
                self.remarks.add(warning, "Warning", "warning")
            self.show_tables(result.headline(unit), result.details(unit), simulated=result.simulated)

    def show_tables(self, headline: Table, details: Sequence[Table] = (), *, simulated: bool) -> None:
        for table in (headline, *details):
            self.tables.append(view := TableView(table))
            title = Paragraph(capitalised(table.title), "strong")
            heading = row(title, grow=title, gap=0)
            if table is headline and (details or table.note):
                heading.addWidget(Button("Details", self._unfold, "quiet", "Show or hide the rest"))
            copy = partial(self._copy, view, simulated)
            heading.addWidget(Button("Copy", copy, "quiet", "Copy it, for a spreadsheet"))
            (self._first if table is headline else self._folded).addWidget(
                holder(column(heading, view, gap=0))
            )
            if table.note:
                self._folded.addWidget(Paragraph(table.note, "muted"))
        is_beside = bool(
            self._is_wide and self.remarks.text() and self.tables[0].wanted_px().sum() < BESIDE_PX
        )
        self._top.setDirection(
            QBoxLayout.Direction.LeftToRight if is_beside else QBoxLayout.Direction.BottomToTop
        )
        self._top.setSpacing(2 * MARGIN if is_beside else 4)
        shared(self._top, *((5, 4) if is_beside else (0, 0)))
        self._lead.show()

    def _unfold(self) -> None:
        self.fold.setVisible(self.fold.isHidden())

    def _copy(self, view: TableView, simulated: bool) -> None:
        view.copy(simulated=simulated)
        self._bench.messages.post("good", f"Copied: {view.table.title}.")
