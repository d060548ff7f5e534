"""The pictures of a library result, one at a time and as large as the room allows."""

import numpy as np
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from magmapper.fit.analysis.dipoles import Dipoles
from magmapper.fit.analysis.results import Curve, Result
from magmapper.fit.analysis.shimming import Shim
from magmapper.gui.state.bench import Bench
from magmapper.gui.widgets.basics import Card, row
from magmapper.gui.widgets.charts import Curves
from magmapper.gui.widgets.dipole_view import DipoleView
from magmapper.gui.widgets.panes import EnlargeButton
from magmapper.gui.widgets.picture_button import PictureButton, caption_of
from magmapper.gui.widgets.side_by_side import SideBySide
from magmapper.physics.units import field_text


def _chart(curve: Curve) -> Curves:
    chart = Curves(curve.x_label, curve.y_label, log=curve.is_logarithmic, dotted=len(curve.x) < 100)
    values = {name: own for name, (own, _) in curve.series.items()}
    errors = {name: own for name, (_, own) in curve.series.items() if own is not None}
    if curve.is_logarithmic:
        values = {name: np.where(own > 0, own, np.nan) for name, own in values.items()}
    chart.show_curves(curve.x, values, errors)
    return chart


class ResultPictures(Card):
    """It hides while there are none."""

    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench, self._is_simulated = bench, False
        self.pictures: dict[str, QWidget] = {}
        self.tabs, self.stack = QTabBar(drawBase=False, expanding=False), QStackedWidget()
        self.before_after = SideBySide(bench, ["deviation", "deviation_ppm", "strength", "x", "y", "z"])
        self.before_after.controls.addStretch()
        self.stack.addWidget(self.before_after)
        self.save = PictureButton(bench, self.stack, "result", self._caption)
        self.add(row(self.tabs, self.save, EnlargeButton(), grow=self.tabs), self.stack, grow=self.stack)
        self.tabs.currentChanged.connect(self._turn)

    def show_result(self, result: Result | None) -> None:
        before, self.pictures = self.pictures, {}
        for widget in before.values():
            if widget is not self.before_after:
                self.stack.removeWidget(widget)
                widget.deleteLater()
        self.before_after.show_nothing()
        while self.tabs.count():
            self.tabs.removeTab(0)
        if result:
            self._is_simulated, self.pictures = result.simulated, self._pictures_of(result)
        for title, widget in self.pictures.items():
            widget.setAccessibleName(title)
            self.stack.addWidget(widget)
            self.tabs.addTab(title.replace("&", "&&"))
        self._turn(0)
        self.setVisible(bool(self.pictures))

    def _pictures_of(self, result: Result) -> dict[str, QWidget]:
        pictures: dict[str, QWidget] = {}
        if isinstance(result, Shim):
            own = result.component or ("strength" if result.goal == "zero" else "z")
            self.before_after.quantity.choose("deviation" if result.goal == "uniform" else own)
            sizes = (
                field_text(one, None, self._bench.preferences.unit, 3)
                for one in (result.before_uT, result.remaining_uT)
            )
            titles = (
                f"{when}: {size} rms from the goal"
                for when, size in zip(("Before", "Predicted"), sizes, strict=True)
            )
            self.before_after.show_fields(
                dict(zip(titles, (result.before, result.after), strict=True)), result.region
            )
            pictures["Before and after"] = self.before_after
        if isinstance(result, Dipoles) and (entry := self._bench.analysis.current):
            pictures["Places"] = DipoleView(result.dipoles, entry.field_map.volume)
        return pictures | {one.title: _chart(one) for one in result.curves(self._bench.preferences.unit)}

    def _turn(self, index: int) -> None:
        if 0 <= index < len(self.pictures):
            self.stack.setCurrentWidget(list(self.pictures.values())[index])

    def _caption(self) -> str:
        return caption_of(list(self.pictures)[self.tabs.currentIndex()], simulated=self._is_simulated)
