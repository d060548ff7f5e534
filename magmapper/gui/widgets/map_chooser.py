"""Which map is on show. All the pages that show one map show the same."""

from PySide6.QtWidgets import QWidget

from magmapper.gui.state.bench import Bench
from magmapper.gui.widgets.basics import Badge, Choice, row

NO_MAP = "There is no map yet. Start a scan, or drop a scan, map or table on this window."


class MapChooser(QWidget):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._analysis = analysis = bench.analysis
        self.maps, self.simulated = Choice(characters=12), Badge("SIMULATED", "simulated")
        self.stale = Badge("Readings have changed", "warning")
        self.stale.setToolTip(
            "This map was made before its scan or table changed. Fit it again on the Fits page."
        )
        self.maps.setAccessibleName("Map")
        self.maps.activated.connect(lambda: analysis.select(self.maps.value))
        self.setLayout(row(self.maps, self.stale, self.simulated, grow=self.maps))
        bench.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        entry = self._analysis.current
        self.maps.offer({one: one.title for one in self._analysis.entries} or {None: "No map"})
        if not self.maps.view().isVisible():  # a live map must not move the choice under the pointer
            self.maps.choose(entry)
        self.maps.setEnabled(entry is not None)
        self.simulated.setVisible(bool(entry and entry.field_map.simulated))
        self.stale.setVisible(bool(entry and entry.origin.change))
