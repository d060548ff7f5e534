"""The readings of a scan, as they come in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtWidgets import QHeaderView, QTableView

from magmapper.gui.state.scan_run import Row
from magmapper.physics.units import field_unit

HEADINGS = ("Point", "Setting", "x (mm)", "y (mm)", "z (mm)", "Bx", "By", "Bz", "|B|")
FIRST_VALUE = HEADINGS.index("Bx")
WIDEST_VALUE = " −888.888 "
"""With a cell's margins."""
Index = QModelIndex | QPersistentModelIndex
_TOP = QModelIndex()
_DISPLAY = Qt.ItemDataRole.DisplayRole
_ALIGNMENT = Qt.ItemDataRole.TextAlignmentRole
_RIGHT = int(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)


class _Rows(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.rows: Sequence[Row] = ()
        self.settings: Sequence[str] = ()
        self._count, self.unit = 0, field_unit(1.0)

    def follow(self, rows: Sequence[Row], settings: Sequence[str]) -> None:
        """`rows` may be the same list as before, grown or with some replaced."""
        self.settings = settings
        if rows is not self.rows:
            self.beginResetModel()
            self.rows, self._count = rows, len(rows)
            self.endResetModel()
        elif len(rows) > self._count:
            self.beginInsertRows(_TOP, self._count, len(rows) - 1)
            self._count = len(rows)
            self.endInsertRows()

    def rowCount(self, parent: Index = _TOP) -> int:
        return self._count

    def columnCount(self, parent: Index = _TOP) -> int:
        return len(HEADINGS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        if role != _DISPLAY or orientation != Qt.Orientation.Horizontal:
            return None
        return HEADINGS[section] if section < FIRST_VALUE else f"{HEADINGS[section]} ({self.unit.symbol})"

    def data(self, index: Index, role: int = _DISPLAY) -> Any:
        if role != _DISPLAY:
            return _RIGHT if role == _ALIGNMENT else None
        row, column = self.rows[index.row()], index.column()
        if column == 0:
            return f"■ {row.point}" if row.role == "check" else str(row.point)
        if column == 1:
            return self.settings[row.setting]
        if column < FIRST_VALUE:
            return f"{row.position_mm[column - 2]:z.1f}".replace("-", "−")
        return f"{row.values_uT[column - FIRST_VALUE] / self.unit.size:z.3f}".replace("-", "−")


class PointTable(QTableView):
    picked = Signal(list)
    """The numbers of the selected points."""

    def __init__(self) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self._rows = _Rows()
        self.setModel(self._rows)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setSizePolicy(self.sizePolicy().Policy.Ignored, self.sizePolicy().Policy.Ignored)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(22)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag(_RIGHT))
        self.horizontalHeader().setHighlightSections(False)
        self.selectionModel().selectionChanged.connect(self._selected)
        self._is_at_end = True
        self.verticalScrollBar().actionTriggered.connect(self._scrolled)
        self.verticalScrollBar().rangeChanged.connect(self._keep_up)

    def follow(self, rows: Sequence[Row], settings: Sequence[str], wanted: str | None) -> None:
        values_uT = np.reshape([row.values_uT for row in rows], (-1, 4))
        if (unit := field_unit(values_uT, wanted)) != self._rows.unit:
            self._rows.unit = unit
            self.horizontalHeader().viewport().update()
        for index, is_given in enumerate(np.isfinite(values_uT).any(axis=0), FIRST_VALUE):
            self.setColumnHidden(index, not is_given)
        self._is_at_end |= rows is not self._rows.rows
        self._rows.follow(rows, settings)
        self.setColumnHidden(HEADINGS.index("Setting"), len(settings) < 2)
        columns = len(HEADINGS) - self.horizontalHeader().hiddenSectionCount()
        cell_px = self.fontMetrics().horizontalAdvance(WIDEST_VALUE)
        self.setMinimumWidth(columns * cell_px + self.verticalScrollBar().sizeHint().width())
        self.viewport().update()

    def _scrolled(self) -> None:
        self._is_at_end = self.verticalScrollBar().sliderPosition() == self.verticalScrollBar().maximum()

    def _keep_up(self, first: int, last: int) -> None:
        """With the newest row, unless the user has scrolled away from it or is choosing points."""
        if self._is_at_end and not self.selectionModel().hasSelection():
            self.verticalScrollBar().setValue(last)

    def _selected(self) -> None:
        indices = self.selectionModel().selectedRows()
        self.picked.emit(sorted({self._rows.rows[index.row()].point for index in indices}))
