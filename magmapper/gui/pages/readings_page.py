"""The readings behind a map, and what it leaves unexplained of them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PySide6.QtGui import QShowEvent

from magmapper.analysis.misfit import Misfit, groupings, misfit
from magmapper.errors import MagmapperError
from magmapper.gui.background.children import Job
from magmapper.gui.background.recipes import Recipe
from magmapper.gui.pages.reading_card import ReadingCard, value_names
from magmapper.gui.state.bench import Bench
from magmapper.gui.widgets.basics import STRETCH, Card, Choice, Label, Page, holder, row, scrolling_text
from magmapper.gui.widgets.charts import Dots
from magmapper.gui.widgets.findings import WarningLine
from magmapper.gui.widgets.map_chooser import MapChooser
from magmapper.gui.widgets.panes import EnlargeButton, across, down
from magmapper.gui.widgets.picture_button import PictureButton, caption_of
from magmapper.gui.widgets.result_view import ResultView
from magmapper.maps.field_map import FieldMap
from magmapper.physics.arrays import AXES, Array, Mask
from magmapper.physics.measurement.model import channel_values
from magmapper.physics.readings import Readings
from magmapper.physics.units import field_unit

_NO_READINGS = "There are no readings yet. Start a scan, or drop a scan, map or table on this window."
_REFUSED = "These are the readings of {}. No map was made of them, so they have no residuals."


def _coordinates(readings: Readings) -> dict[str, Array]:
    """What readings can be drawn against, by its title."""
    times = {} if readings.t_s is None else {"Time (s)": readings.t_s - readings.t_s.min()}
    places = {f"{axis} (mm)": own for axis, own in zip(AXES, readings.positions_mm.T, strict=True)}
    warmth = readings.logged.get("T_C")
    logged = {"Temperature (°C)": warmth} if warmth is not None and np.isfinite(warmth).all() else {}
    return times | {"Order": np.arange(1.0, len(readings) + 1)} | places | logged


class ReadingsPage(Page):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench, self._analysis, self._worker = bench, bench.analysis, bench.work.new_worker()
        self._readings: Readings | None = None
        self._recipe: Recipe | None = None
        self._residuals_uT: Array | None = None
        self._members: dict[str, Mask] = {}
        self._why_not = ""
        self.chooser, self.warnings = MapChooser(bench), WarningLine(self._analysis)
        self.what = Choice({"values": "Readings", "residuals": "Residuals"})
        self.component = Choice(characters=11)
        self.group = Choice(characters=12)
        self.against = Choice(characters=12)
        self.dots, self.misfit, self.reading = Dots(), ResultView(bench), ReadingCard(bench)
        self.dots.setAccessibleName("The readings")
        controls = row()
        titles = {self.what: "Show", self.component: "in", self.group: "of", self.against: "against"}
        for choice, title in titles.items():
            choice.setAccessibleName(title)
            choice.activated.connect(self._draw)
            controls.addWidget(Label(title, "muted"))
            controls.addWidget(choice)
        self.picture = PictureButton(bench, self.dots, "readings", self._caption)
        heading = row(self.chooser, self.picture, EnlargeButton(), grow=self.chooser)
        self._controls = holder(row(controls, STRETCH))
        left = Card().add(heading, self._controls, self.dots, self.warnings, grow=self.dots)
        tables = scrolling_text(self.misfit)
        ranking = Card().add(tables, grow=tables)
        self._side = right = down({ranking: 250, self.reading: 350})
        self.fill(across({left: 940, right: 400}, fixed=[right]))
        self.dots.picked.connect(self._pick)
        self._analysis.maps_changed.connect(self._refresh)
        self._analysis.changed.connect(self._refresh)
        bench.preferences.unit_changed.connect(self._draw)
        self._take(None, None, None)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        analysis, entry = self._analysis, self._analysis.current
        if not self.isVisible():
            return
        shown: tuple[Readings | None, Recipe | None, FieldMap | None]
        if analysis.refusal and analysis.data:
            self.warnings.show_entries()
            shown = analysis.data.readings, analysis.recipe, None
        else:
            self.warnings.show_entries(entry)
            shown = (entry.field_map.readings, entry.recipe, entry.field_map) if entry else (None, None, None)
        if shown[0] is not self._readings or shown[1] != self._recipe:
            self._take(*shown)

    def _take(self, readings: Readings | None, recipe: Recipe | None, field_map: FieldMap | None) -> None:
        if readings is None or self._readings is None:  # not each time, which would undo Enlarge
            for part in (self._side, self._controls):
                part.setVisible(readings is not None)
        self._readings, self._recipe, self._residuals_uT = readings, recipe, None
        self._why_not = (
            "Working out the residuals…" if field_map else _REFUSED.format(recipe.name) if recipe else ""
        )
        self.misfit.say(self._why_not)
        self.picture.setEnabled(readings is not None)
        self._pick(None)
        if readings:
            groups = groupings(readings).values()
            self._members = {name: own for members in groups for name, own in members.items()}
            self.group.offer({None: "All readings"} | {name: name for name in self._members})
            self.against.offer({title: title for title in _coordinates(readings)})
            is_measured = np.isfinite(channel_values(readings)).sum(axis=0)
            names = {index: name for index, name in enumerate(value_names(readings)) if is_measured[index]}
            self.component.offer({None: "Every component"} | names)
        if readings and field_map:
            again = partial(self._take, readings, recipe, field_map)
            judge, judged = partial(misfit, field_map), partial(self._judged, readings)
            cancelled = partial(self._cancelled, again)
            self._worker.submit(Job("Working out the residuals", judge, judged, self._not_judged, cancelled))
        self._draw()

    def _cancelled(self, again: Callable[[], None]) -> None:
        self._why_not = "The residuals were cancelled."
        self.misfit.say(self._why_not, actions=[("Work them out", again)])
        self._draw()

    def _judged(self, readings: Readings, result: Misfit) -> None:
        if readings is self._readings:
            self._residuals_uT = result.residuals_uT
            self.misfit.show_result(result)
            self._pick(self.dots.chosen)
            if self.what.value == "residuals":
                self._draw()

    def _not_judged(self, error: MagmapperError) -> None:
        self._why_not = error.message
        self.misfit.say(error.message, "error")
        self._draw()

    def _draw(self) -> None:
        if (readings := self._readings) is None:
            self.dots.show_only(_NO_READINGS)
            return
        values = channel_values(readings) if self.what.value == "values" else self._residuals_uT
        if values is None:
            self.dots.show_only(self._why_not)
            return
        if self.group.value:
            values = np.where(self._members[self.group.value][:, None], values, np.nan)
        series = {
            name: own
            for index, (name, own) in enumerate(zip(value_names(readings), values.T, strict=True))
            if self.component.value in (None, index) and np.isfinite(own).any()
        }
        unit = field_unit(list(series.values()), self._bench.preferences.unit)
        self.dots.name_axis("bottom", self.against.value)
        self.dots.name_axis(
            "left", f"{'Reading' if self.what.value == 'values' else 'Reading − fit'} ({unit.symbol})"
        )
        self.dots.show_dots(
            _coordinates(readings)[self.against.value], {name: unit.of(own) for name, own in series.items()}
        )

    def _pick(self, index: int | None) -> None:
        self.dots.choose(index)
        if index is None or self._readings is None:
            self.reading.show_none(self._recipe)
        else:
            residual_uT = None if self._residuals_uT is None else self._residuals_uT[index]
            self.reading.show_reading(self._readings.select(np.array([index])), residual_uT, self._recipe)

    def _caption(self) -> str:
        assert self._readings is not None
        source = self._recipe.name if self._recipe else self.chooser.maps.currentText()
        shown = f"{source}: {self.component.currentText()}, {self.group.currentText()}"
        return caption_of(shown, simulated=self._readings.context.simulated)
