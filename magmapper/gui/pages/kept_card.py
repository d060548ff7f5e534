"""The fits that have been kept."""

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from magmapper.fit.kept_fits import KeptFit, kept_fits
from magmapper.gui.background.recipes import Recipe
from magmapper.gui.state.bench import Bench
from magmapper.gui.widgets.basics import STRETCH, Button, Card, OneLine
from magmapper.gui.widgets.dialogs import Confirmation


def _amount(fits: list[KeptFit]) -> str:
    return f"{len(fits)} fit{'s' * (len(fits) != 1)}, {sum(fit.size_bytes for fit in fits) / 1e6:,.1f} MB"


class KeptCard(Card):
    """Only the user deletes a fit: it may be all that is left of a measurement."""

    def __init__(self, bench: Bench) -> None:
        self.open, self.delete = Button("Show", self._show), Button("Delete…", self._ask_to_delete, "quiet")
        super().__init__("Kept fits", STRETCH, self.delete, self.open)
        self._bench, self._analysis, self.fits = bench, bench.analysis, list[KeptFit]()
        self.list, self.total = QTreeWidget(), OneLine("Every fit is kept here.", "muted")
        self.list.setRootIsDecorated(False)
        self.list.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.list.setAccessibleName("Kept fits")
        self.list.setHeaderLabels(["Fit", "Made"])
        self.list.header().setStretchLastSection(False)
        self.list.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.list.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.add(self.list, self.total, grow=self.list, gap=2)
        self.list.itemActivated.connect(self._show)
        self.list.itemSelectionChanged.connect(self._offer)
        self._analysis.changed.connect(self._refresh)
        self._offer()

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if self.isVisible() and (fits := kept_fits(self._bench.preferences.fits_folder)) != self.fits:
            self.list.clear()
            self.fits = fits
            for fit in fits:
                item = QTreeWidgetItem(self.list, [fit.title, f"{fit.made:%d %b %H:%M}"])
                item.setToolTip(0, f"{fit.title}, {fit.made:%Y-%m-%d}, {fit.size_bytes / 1e6:.1f} MB")
            self.list.setCurrentIndex(self.list.model().index(0, 0))
            self.total.setText(f"{_amount(fits)}. Shift-click picks several.")

    def _chosen(self) -> list[KeptFit]:
        return [self.fits[index.row()] for index in self.list.selectionModel().selectedRows()]

    def _offer(self) -> None:
        self.open.setEnabled(len(self._chosen()) == 1)
        self.delete.setEnabled(bool(self._chosen()))

    def _show(self) -> None:
        path = self.fits[self.list.currentIndex().row()].path
        if entry := next((one for one in self._analysis.entries if one.file == path), None):
            self._analysis.select(entry)
        else:
            self._analysis.open(Recipe((path,)))
        self._analysis.page_wanted.emit("Map")

    def _ask_to_delete(self) -> None:
        def delete() -> None:
            for fit in fits:
                fit.path.unlink(missing_ok=True)
                for entry in [one for one in self._analysis.entries if one.file == fit.path]:
                    self._analysis.remove(entry)
            self._refresh()

        fits = self._chosen()
        what = fits[0].title if len(fits) == 1 else _amount(fits)
        text = f"{what}. The scans and tables stay, and so do maps that you saved under a name."
        Confirmation(self, "Delete from the kept fits?", text, "Delete", delete).show()
