"""The pictures of a library result, one at a time and as large as the room allows."""

from functools import partial

import numpy as np
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from magmapper.analysis.dipoles import Dipoles
from magmapper.analysis.results import Curve, Result
from magmapper.analysis.shimming import Shim
from magmapper.analysis.slot_result import SlotShim
from magmapper.gui.state.bench import Bench
from magmapper.gui.widgets.basics import Card, row
from magmapper.gui.widgets.charts import Curves
from magmapper.gui.widgets.dipole_view import DipoleView
from magmapper.gui.widgets.panes import EnlargeButton
from magmapper.gui.widgets.picture_button import PictureButton, caption_of
from magmapper.gui.widgets.sheet_view import Sheets, SheetView
from magmapper.gui.widgets.side_by_side import SideBySide
from magmapper.physics.units import field_text, size_text


def _chart(curve: Curve) -> Curves:
    chart = Curves(curve.x_label, curve.y_label, log=curve.is_logarithmic, dotted=len(curve.x) < 100)
    values = {name: own for name, (own, _) in curve.series.items()}
    errors = {name: own for name, (_, own) in curve.series.items() if own is not None}
    if curve.is_logarithmic:
        values = {name: np.where(own > 0, own, np.nan) for name, own in values.items()}
    if len(curve.x) < 20 and (np.diff(curve.x) == 1).all():  # there is no degree 1.5
        chart.frame.getAxis("bottom").setTickSpacing(1, 1)
    chart.show_curves(curve.x, values, errors)
    return chart


def _trays(shim: SlotShim) -> Sheets:
    from magmapper.report.rings import RINGS_CAPTION, rings_figures

    return rings_figures(shim), RINGS_CAPTION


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
        pictures, unit = dict[str, QWidget](), self._bench.preferences.unit
        if isinstance(result, Shim):
            own = result.component or ("strength" if result.goal == "zero" else "z")
            quantity = (
                "deviation" if result.goal == "uniform" and result.component in (None, "strength") else own
            )
            sizes = (field_text(one, None, unit, 3) for one in (result.before_uT, result.remaining_uT))
            pictures |= self._before_and_after(
                result, quantity, [f"{one} rms from the goal" for one in sizes]
            )
        if isinstance(result, SlotShim):
            quantity = "deviation_ppm" if result.component == "strength" else result.component
            sizes = (size_text(one, 3) for one in (result.before_ppm, result.after_ppm))
            pictures |= self._before_and_after(result, quantity, [f"{one} ppm" for one in sizes])
            if result.is_changed.any():
                pictures["Trays"] = SheetView(self._bench.sampler, partial(_trays, result))
        if isinstance(result, Dipoles) and (entry := self._bench.analysis.current):
            pictures["Places"] = DipoleView(result.dipoles, entry.field_map.volume)
        return pictures | {one.title: _chart(one) for one in result.curves(unit)}

    def _before_and_after(
        self, shim: Shim | SlotShim, quantity: str, figures: list[str]
    ) -> dict[str, QWidget]:
        first = "Last measured" if isinstance(shim, Shim) and shim.rounds else "Before"
        fields = {f"{first}: {figures[0]}": shim.before, f"Predicted: {figures[1]}": shim.after}
        self.before_after.quantity.choose(quantity)
        self.before_after.show_fields(fields, shim.region)
        return {"Before and after": self.before_after}

    def _turn(self, index: int) -> None:
        if 0 <= index < len(self.pictures):
            self.stack.setCurrentWidget(list(self.pictures.values())[index])

    def _caption(self) -> str:
        return caption_of(list(self.pictures)[self.tabs.currentIndex()], simulated=self._is_simulated)
