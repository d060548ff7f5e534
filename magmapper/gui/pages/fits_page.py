"""The open readings, what is wrong with them, and fits of them."""

import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from PySide6.QtCore import QTimer

from magmapper.errors import InputError
from magmapper.gui.background.jobs import Training
from magmapper.gui.background.recipes import Recipe
from magmapper.gui.pages.fit_card import FitCard
from magmapper.gui.pages.kept_card import KeptCard
from magmapper.gui.state.analysis import Entry
from magmapper.gui.state.bench import Bench
from magmapper.gui.state.origin import Origin
from magmapper.gui.titles import count_text, options_text
from magmapper.gui.widgets.basics import (
    STRETCH,
    Badge,
    Button,
    Card,
    OneLine,
    Page,
    Paragraph,
    column,
    holder,
    row,
    scrolling_text,
    shared,
)
from magmapper.gui.widgets.charts import Curves
from magmapper.gui.widgets.findings import add_findings
from magmapper.gui.widgets.map_summary import MapSummary
from magmapper.gui.widgets.panes import EnlargeButton, across, down
from magmapper.gui.widgets.picture_button import PictureButton, caption_of
from magmapper.gui.widgets.plots import ColourBar
from magmapper.gui.widgets.remarks import Remarks
from magmapper.gui.widgets.slice_picture import SLICE_POINTS, Sheet, suits_one_scale
from magmapper.gui.widgets.slice_view import SliceView
from magmapper.gui.widgets.veil import Veil
from magmapper.maps.slices import Source, colour_range, plane
from magmapper.physics.arrays import Array

MOST_LOSS_POINTS = 400


class FitsPage(Page):
    def __init__(self, bench: Bench, ask_to_open: Callable[[], None]) -> None:
        super().__init__()
        self._analysis, self._sampler = bench.analysis, bench.sampler
        self._preferences = bench.preferences
        self._losses: list[dict[str, float]] = []
        self._stage = ""
        self._described: object = None
        self._shown: Entry | None = None
        self._drawn: Source | None = None
        self._recipe: Recipe | None = None
        self._asked = self._origin = Origin()
        self.name = OneLine(role="strong")
        self.facts = Paragraph(role="muted")
        self.simulated = Badge("SIMULATED", "simulated")
        self.open = Button("Open…", ask_to_open)
        self.options = Button(
            "Reading options…", self._analysis.ask_for_options, tip="Units, columns, region, axes"
        )
        self.check = Button("Check the data", self._analysis.check, tip="All of it, check points included")
        self.fit = FitCard(self._analysis)
        self.findings = Remarks(is_narrow=True)
        self.summary = MapSummary(bench)
        self.kept, self.stale = KeptCard(bench), Badge("Out of date", "warning")
        self.state, self.slice_title = OneLine(role="muted"), OneLine(role="muted")
        self.show_map = Button("To the Map page", self._show_map, "quiet")
        self.curves = Curves("Step", "Loss", log=True)
        self.slice, self.bar = SliceView("A fit's numbers and its map appear here."), ColourBar()
        data = Card("Data", self.simulated, STRETCH).add(
            self.name, self.facts, row(self.open, self.options, STRETCH)
        )
        found, self._words = scrolling_text(self.findings), scrolling_text(self.summary)
        findings = Card("Findings", STRETCH, self.check).add(found, grow=found)
        slice_and_bar = row(self.slice, self.bar, grow=self.slice)
        plots = holder(shared(column(self.curves, self.slice_title, slice_and_bar, gap=0), 2, 0, 3))
        body = down({self._words: 140, plots: 410}, fixed=[self._words])
        self._veils = Veil(self._words), Veil(plots)
        self.picture = PictureButton(bench, plots, "fit", self._caption)
        buttons = row(self.picture, EnlargeButton(), self.show_map, gap=0)
        result = Card("Result", self.stale, self.state, buttons, grow=self.state).add(body, grow=body)
        left = holder(column(data, self.fit, grow=self.fit))
        right = down({findings: 370, self.kept: 230})
        self.fill(across({left: 380, result: 620, right: 334}, fixed=[left, right]))
        self.fit.edited.connect(self._show_state)
        self._analysis.changed.connect(self._refresh)
        self._analysis.trained.connect(self._follow_training)
        bench.preferences.unit_changed.connect(lambda: self._shown and self._show_result(self._shown))
        self._clock = QTimer(self, interval=500)
        self._clock.timeout.connect(self._show_state)
        self._clock.start()
        self._clear_result()
        self._refresh()

    def _caption(self) -> str:
        return caption_of(self.state.text(), simulated=self.simulated.isVisible())

    def _show_map(self) -> None:
        if self._shown in self._analysis.entries:
            self._analysis.select(self._shown)
        self._analysis.page_wanted.emit("Map")

    def _refresh(self) -> None:
        analysis, data = self._analysis, self._analysis.data
        self.name.setText(data.recipe.name if data else "Nothing is open")
        self.simulated.setVisible(bool(data and data.readings.context.simulated))
        self.options.setEnabled(data is not None)
        self.check.setEnabled(data is not None and not analysis.fitting)
        if (described := [data, analysis.findings]) != self._described:
            self._described = described
            self._describe_data()
        if analysis.recipe is not self._recipe:
            self._recipe, self._asked = analysis.recipe, Origin(options=self.fit.wanted)
        if analysis.last_fit is not self._shown:
            self._origin = self._asked
        if analysis.last_fit is not self._shown or (self._losses and not analysis.fitting):
            self._shown = analysis.last_fit
            self._show_result(self._shown)
        self.show_map.setEnabled(self._shown is not None)
        self.picture.setEnabled(bool(self._shown or analysis.fitting))
        self._show_state()

    def _describe_data(self) -> None:
        data, findings = self._analysis.data, self._analysis.findings
        self.findings.clear()
        if data is None:
            self.facts.setText("Finish a scan, or open or drop a scan or a table.")
            self.findings.add("What the data check finds appears here, with its remedies.", role="muted")
            return
        readings, facts = data.readings, [count_text(data.readings)]
        if data.recipe.reading:
            facts.append(f"read with {options_text(data.recipe.reading)}")
        self.facts.setText(f"{', '.join(facts)}.")
        add_findings(self.findings, findings or (), self._analysis, self._analysis.recipe)
        if findings == []:
            self.findings.add("The check finds nothing amiss.", "OK", "good")
        for note in (data.summary, *readings.context.notes):
            self.findings.add(note, "Note")

    def _show_state(self) -> None:
        analysis, entry = self._analysis, self._shown
        change = (entry.origin.change or self._origin.change) if entry else ""
        self.stale.setVisible(bool(change) and not analysis.fitting)
        self.stale.setToolTip(change)
        for veil in self._veils:
            veil.say(f"{analysis.fitting}…" if analysis.fitting and not self._losses else "")
        if analysis.fitting:
            step = f": {self._stage}, step {self._losses[-1]['step']:.0f}" if self._losses else ""
            self.state.setText(
                f"{analysis.fitting}{step}  ·  {time.monotonic() - analysis.fit_began_s:.0f} s"
            )
        else:
            self.state.setText(analysis.opening or (self._shown.title if self._shown else "No fit yet"))

    def _clear_result(self) -> None:
        self._losses = []
        self._drawn = None
        self.curves.hide()
        self.summary.show_entry(None)
        self.slice.clear_sheet()
        self.slice_title.setText("")
        self.bar.show_scale(None)

    def _follow_training(self, news: Training) -> None:
        if not self._losses:
            self._clear_result()
            self._words.hide()
        self._stage = news.stage
        self._losses += news.rows
        names = dict.fromkeys(name for one in self._losses for name in one)
        rows = self._losses[:: len(self._losses) // MOST_LOSS_POINTS + 1]
        self._draw_losses({name: np.array([one.get(name, np.nan) for one in rows]) for name in names})
        self._draw_slice(news.network)
        self._show_state()

    def _show_result(self, entry: Entry | None) -> None:
        self._clear_result()
        self._words.show()
        if entry:
            field_map = entry.field_map
            self.summary.show_entry(entry, with_findings=False)
            if field_map.history:
                self._draw_losses(dict(field_map.history))
            self._draw_slice(field_map)

    def _draw_losses(self, columns: dict[str, Array]) -> None:
        losses = {
            name.replace("_", " "): one for name, one in columns.items() if name not in ("step", "stage")
        }
        self.curves.show()
        self.curves.show_curves(
            columns["step"], {name: np.where(v > 0, v, np.nan) for name, v in losses.items()}
        )

    def _draw_slice(self, source: Source) -> None:
        def cut() -> Sheet | None:
            with suppress(InputError):  # the readings span too little to be drawn
                return Sheet.of(plane(source, "z", count=SLICE_POINTS), "strength")
            return None

        def show(sheet: Sheet | None) -> None:
            if sheet is None or self._drawn is None or (self._drawn is not source and not self._losses):
                return
            scale = colour_range(sheet.values, is_signed=False)
            self.slice.show_sheet(sheet, scale, to_scale=suits_one_scale(source.volume))
            self.bar.show_scale(scale, "strength", self._preferences.unit)
            self.slice_title.setText(f"|B| at {sheet.plane.title}")

        self._drawn = source
        self._sampler.request(self, cut, show)
