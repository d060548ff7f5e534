"""Looking at a map, and handing it on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from magmapper.acquire.wording import triple_text
from magmapper.fit.maps.field_map import FieldMap
from magmapper.fit.maps.quantity_errors import quantity_errors
from magmapper.fit.maps.summary import summary_lines
from magmapper.fit.slices import QUANTITIES, Cut
from magmapper.gui.background import jobs
from magmapper.gui.pages.export_dialog import ExportDialog
from magmapper.gui.pages.look_controls import LookControls
from magmapper.gui.pages.profile_card import ProfileCard
from magmapper.gui.state.analysis import Entry
from magmapper.gui.state.bench import Bench
from magmapper.gui.widgets.basics import (
    MARGIN,
    STRETCH,
    Button,
    Card,
    OneLine,
    Page,
    column,
    row,
    scrolling_text,
    shared,
)
from magmapper.gui.widgets.dialogs import Question, ask_to_save
from magmapper.gui.widgets.findings import add_findings
from magmapper.gui.widgets.map_chooser import NO_MAP, MapChooser
from magmapper.gui.widgets.picture_button import PictureButton, caption_of
from magmapper.gui.widgets.plots import unit_for
from magmapper.gui.widgets.remarks import Remarks
from magmapper.gui.widgets.slice_trio import SliceTrio
from magmapper.physics.arrays import Array
from magmapper.physics.units import field_vector_text

SIDE_PX, READOUT_PX = 300, 18


def _reading_text(field_map: FieldMap, quantity: str, point_mm: Array, wanted: str | None) -> str:
    where = "({:z.1f}, {:z.1f}, {:z.1f}) mm".format(*point_mm)
    cut = Cut(field_map, point_mm[None])
    if not cut.covered[0]:
        return f"{where}: the map does not cover this point."
    value, errors = cut.values(quantity)[0], quantity_errors(field_map, cut.points_mm, quantity)
    shown = unit_for(quantity, value, wanted).text(value, None if errors is None else errors[0])
    vector = field_vector_text(cut.field_uT[0], cut.std_uT[0] if field_map.has_std else None, wanted)
    return f"{where}     {QUANTITIES[quantity].name} = {shown}     B = {vector}".replace("-", "−")


class MapPage(Page):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench, self._analysis = bench, bench.analysis
        self._pointer_mm: Array | None = None
        self.chooser = MapChooser(bench.analysis)
        self.slices, self.readout = SliceTrio(bench, NO_MAP), OneLine()
        self.look, self.profile = LookControls(self.slices), ProfileCard(bench, self.slices)
        self.readout.setFixedHeight(READOUT_PX)
        self.news, self.summary = Remarks(is_narrow=True), Remarks(is_narrow=True)
        self._news_shown: object = None
        self.save, self.export = Button("Save map…", self._save), Button("Export…", self._export)
        self.report = Button("Report…", self._report, tip="With what has been worked out on the Analyze page")
        self.figure = Button("Figure…", self._figure, tip="The three slices for print, as PNG, PDF or SVG")
        self.picture = PictureButton(bench, self.slices.pictures, "slices", self._caption)
        self.close_map = Button("Close", self._close, "quiet")
        top = Card().add(
            row(self.chooser, self.look.what, self.picture, grow=self.chooser, gap=MARGIN),
            self.look.how,
            self.slices,
            self.readout,
            grow=self.slices,
        )
        words = scrolling_text(self.news, self.summary)
        buttons = column(row(self.save, self.export, gap=4), row(self.report, self.figure, gap=4), gap=4)
        about = Card("This map", STRETCH, self.close_map).add(words, buttons, grow=words)
        about.setFixedWidth(SIDE_PX)
        left = shared(column(top, self.profile, gap=MARGIN), 7, 3)
        self.fill(row(left, about, grow=left))
        self.look.layout.activated.connect(lambda: self.profile.setHidden(self.look.layout.value == "3d"))
        self.slices.hovered.connect(self._point_at)
        self.slices.settled.connect(self._read_out)
        self._analysis.maps_changed.connect(self._refresh)
        self._analysis.changed.connect(self._show_news)
        bench.preferences.unit_changed.connect(self._describe)
        self._refresh()

    @property
    def _entry(self) -> Entry:
        assert self._analysis.current is not None
        return self._analysis.current

    def _refresh(self) -> None:
        entry = self._analysis.current
        field_map = entry.field_map if entry else None
        for widget in (self.save, self.export, self.report, self.figure, self.picture, self.close_map):
            widget.setEnabled(entry is not None)
        self._show_news()
        if field_map is self.slices.field_map:
            return
        if field_map:
            self.look.suit(field_map)
            self.profile.suit(field_map)
        self.slices.show_map(field_map)
        self._describe()

    def _show_news(self) -> None:
        """An older map must not be taken for that of the file which was just opened."""
        analysis = self._analysis
        if (news := (analysis.refusal, analysis.opening, analysis.current is None)) == self._news_shown:
            return
        self._news_shown = news
        self.news.clear()
        if refusal := analysis.refusal:
            self.news.add(refusal.text, "No map", refusal.tone, refusal.actions)
        elif analysis.opening:
            self.news.add(f"{analysis.opening}…", "Working", "info")
        if self.news.text() and analysis.current:
            self.news.add("The map on show is an earlier one:", role="strong")
        self.news.setVisible(bool(self.news.text()))

    def _describe(self) -> None:
        """Warnings come first, and what the fit has corrected last."""
        self.summary.clear()
        if (entry := self._analysis.current) is None:
            return
        grave = [finding for finding in entry.findings if finding.severity != "info"]
        add_findings(self.summary, grave, self._analysis, entry.recipe)
        if entry.remark:
            self.summary.add(entry.remark, role="strong")
        for line in summary_lines({**entry.field_map.summary, "findings": []}, self._bench.preferences.unit):
            self.summary.add(line)
        add_findings(self.summary, entry.findings[len(grave) :], self._analysis, entry.recipe)

    def _caption(self) -> str:
        title = f"{self._entry.title}, through {triple_text(self.slices.point_mm)} mm"
        return caption_of(title, simulated=self._entry.field_map.simulated)

    def _point_at(self, point_mm: Array | None) -> None:
        self._pointer_mm = point_mm
        self._read_out()

    def _read_out(self) -> None:
        """At the pointer, or else at the crosshair."""
        if (field_map := self.slices.field_map) is None:
            self.readout.setText("")
            return
        point_mm = self.slices.point_mm if self._pointer_mm is None else self._pointer_mm
        job = partial(
            _reading_text, field_map, self.slices.look.quantity, point_mm, self._bench.preferences.unit
        )
        self._bench.sampler.request(self.readout, job, self._show_reading)

    def _show_reading(self, text: str) -> None:
        if self.slices.field_map:
            self.readout.setText(text)

    def _ask_where(self, title: str, kinds: dict[str, str], chosen: Callable[[Path], None]) -> None:
        ask_to_save(self, title, Path(f"{self._entry.proposal}{next(iter(kinds))}"), kinds, chosen)

    def _save(self) -> None:
        entry, field_map = self._entry, self._entry.field_map

        def saved(path: Path) -> None:
            entry.is_at_risk, entry.file = False, path
            self._bench.preferences.remember(path)

        def write(path: Path) -> None:
            self._bench.writer.write(path, partial(jobs.write_map, field_map, path), partial(saved, path))

        self._ask_where("Save the map", {".h5": "Map"}, write)

    def _close(self) -> None:
        def remove() -> None:
            if entry in self._analysis.entries:
                self._analysis.remove(entry)

        if (entry := self._entry).is_at_risk:
            text = f"This trained map has not been saved: {entry.title}."
            Question(self, "Close the map?", text, "Close it", remove).show()
        else:
            remove()

    def _export(self) -> None:
        ExportDialog(self, self._bench, self._entry).show()

    def _report(self) -> None:
        entry = self._entry
        options = {
            "map_path": entry.file,
            "unit": self._bench.preferences.unit,
            "results": [*entry.results.values()],
        }
        self._ask_where("Write the report", {".html": "Web page"}, self._writing(jobs.write_page, options))

    def _figure(self) -> None:
        view = {"quantity": self.slices.look.quantity, "through_mm": self.slices.point_mm}
        write = self._writing(jobs.write_picture, view | {"unit": self._bench.preferences.unit})
        self._ask_where("Save a figure", {".png": "PNG", ".pdf": "PDF", ".svg": "SVG"}, write)

    def _writing(self, job: Callable[..., list[str]], options: dict[str, Any]) -> Callable[[Path], None]:
        field_map = self._entry.field_map
        return lambda path: self._bench.writer.write(path, partial(job, field_map, path, options))
