"""The fits that have been kept."""

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from magmapper.fit.kept_fits import KeptFit, kept_fits
from magmapper.gui.background.recipes import Recipe
from magmapper.gui.state.bench import Bench
from magmapper.gui.widgets.basics import STRETCH, Button, Card
from magmapper.gui.widgets.dialogs import Question


class KeptCard(Card):
    def __init__(self, bench: Bench) -> None:
        self.open, self.delete = Button("Show", self._show), Button("Delete…", self._ask_to_delete, "quiet")
        super().__init__("Kept fits", STRETCH, self.delete, self.open)
        self._bench, self._analysis, self.fits = bench, bench.analysis, list[KeptFit]()
        self.list = QTreeWidget()
        self.list.setRootIsDecorated(False)
        self.list.setAccessibleName("Kept fits")
        self.list.setHeaderLabels(["Fit", "Made"])
        self.list.header().setStretchLastSection(False)
        self.list.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.list.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.add(self.list, grow=self.list)
        self.list.itemActivated.connect(self._show)
        self.list.currentItemChanged.connect(self._offer)
        self._analysis.changed.connect(self._refresh)
        self._offer()

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if self.isVisible() and (fits := kept_fits(self._bench.preferences.fits_folder)) != self.fits:
            self.fits = fits
            self.list.clear()
            for fit in fits:
                item = QTreeWidgetItem(self.list, [fit.title, f"{fit.made:%d %b %H:%M}"])
                item.setToolTip(0, f"{fit.title}, {fit.made:%Y-%m-%d}, {fit.size_bytes / 1e6:.1f} MB")
            self.list.setCurrentIndex(self.list.model().index(0, 0))
            self._offer()

    def _offer(self) -> None:
        for button in (self.open, self.delete):
            button.setEnabled(self.list.currentItem() is not None)

    def _show(self) -> None:
        path = self.fits[self.list.currentIndex().row()].path
        if entry := next((one for one in self._analysis.entries if one.file == path), None):
            self._analysis.select(entry)
        else:
            self._analysis.open(Recipe((path,)))
        self._analysis.page_wanted.emit("Map")

    def _ask_to_delete(self) -> None:
        def delete() -> None:
            fit.path.unlink(missing_ok=True)
            for entry in [one for one in self._analysis.entries if one.file == fit.path]:
                self._analysis.remove(entry)
            self._refresh()

        fit = self.fits[self.list.currentIndex().row()]
        Question(self, "Delete this fit?", f"{fit.title}. Its readings stay.", "Delete it", delete).show()
