"""Looking at a map, and handing it on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from magmapper.acquire.wording import triple_text
from magmapper.analysis.quantity_errors import quantity_errors
from magmapper.files.sources import files_of
from magmapper.gui.background import jobs
from magmapper.gui.pages.export_dialog import ExportDialog
from magmapper.gui.pages.look_controls import LookControls
from magmapper.gui.pages.profile_card import ProfileCard
from magmapper.gui.state.analysis import Entry
from magmapper.gui.state.bench import Bench
from magmapper.gui.state.origin import Origin
from magmapper.gui.widgets.basics import STRETCH, Button, Card, OneLine, Page, row, scrolling_text
from magmapper.gui.widgets.dialogs import Confirmation, ask_to_save
from magmapper.gui.widgets.map_chooser import NO_MAP, MapChooser
from magmapper.gui.widgets.map_summary import MapSummary
from magmapper.gui.widgets.panes import EnlargeButton, across, down
from magmapper.gui.widgets.picture_button import PictureButton, caption_of
from magmapper.gui.widgets.plots import unit_for
from magmapper.gui.widgets.remarks import Remarks
from magmapper.gui.widgets.slice_trio import SliceTrio
from magmapper.maps.field_map import FieldMap
from magmapper.maps.slices import QUANTITIES, Cut
from magmapper.maps.summary import open_above_uT
from magmapper.physics.arrays import Array
from magmapper.physics.units import field_vector_text, left_open

READOUT_PX = 18


def _magnet_of(field_map: FieldMap) -> object:
    """The same for all the maps of one scan, or of one set of files."""
    source = field_map.readings.context.source
    return source.get("started") or [one["path"] for one in files_of(source)]


def _reading_text(field_map: FieldMap, quantity: str, point_mm: Array, wanted: str | None) -> str:
    where = "({:z.1f}, {:z.1f}, {:z.1f}) mm".format(*point_mm)
    cut = Cut(field_map, point_mm[None])
    if not cut.covered[0]:
        return f"{where}: the map does not cover this point."
    value, errors = cut.values(quantity)[0], quantity_errors(field_map, cut.points_mm, quantity)
    error = None if errors is None else errors[0]
    shown = unit_for(quantity, value, wanted).text(value, error, 3 if quantity == "uncertainty" else 7)
    std_uT = left_open(
        cut.field_uT[0], cut.std_uT[0] if field_map.has_std else None, open_above_uT(field_map.summary)
    )
    vector = field_vector_text(cut.field_uT[0], std_uT, wanted)
    return f"{where}     {QUANTITIES[quantity].name} = {shown}     B = {vector}".replace("-", "−")


class MapPage(Page):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench, self._analysis = bench, bench.analysis
        self._pointer_mm: Array | None = None
        self.chooser = MapChooser(bench)
        self.slices, self.readout = SliceTrio(bench, NO_MAP), OneLine()
        self.look = LookControls(self.slices, bench.preferences)
        self.profile = ProfileCard(bench, self.slices)
        self.readout.setFixedHeight(READOUT_PX)
        self.news, self.summary = Remarks(), MapSummary(bench)
        self._shown: Entry | None = None
        self._news_shown: object = None
        self.save, self.export = Button("Save map…", self._save), Button("Export…", self._export)
        self.report = Button(
            "Report…", self._report, tip="With the results on the Analyze page that are up to date"
        )
        self.figure = Button("Figure…", self._figure, tip="The three slices for print, as PNG, PDF or SVG")
        self.picture = PictureButton(bench, self.slices.pictures, "slices", self._caption)
        self.close_map = Button(
            "Close", self._close, "quiet", "A fit stays among the kept fits, on the Fits page"
        )
        heading = row(self.chooser, self.look.what, self.picture, EnlargeButton(), grow=self.chooser)
        top = Card().add(heading, self.look.how, self.slices, self.readout, grow=self.slices, gap=4)
        words = scrolling_text(self.news, self.summary)
        buttons = row(self.save, self.export, self.report, self.figure, self.close_map, gap=4)
        about = Card("This map", STRETCH, buttons).add(words, grow=words)
        self.fill(down({top: 420, across({self.profile: 760, about: 580}): 178}))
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
        before, was_shown, self._shown = self.slices.field_map, self._shown, entry
        if field_map is before and entry is was_shown:
            return
        if field_map:
            is_other = before is None or _magnet_of(before) != _magnet_of(field_map)
            self.look.suit(field_map, is_other_magnet=is_other)
            self.profile.suit(field_map, is_other_magnet=is_other)
        if entry is not was_shown:
            self.readout.setText("")
        self.slices.show_map(field_map, has_grown=entry is was_shown)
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
        self.summary.show_entry(self._analysis.current)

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
        self._bench.sampler.request(self.readout, job, partial(self._show_reading, self.slices.origin()))

    def _show_reading(self, origin: Origin, text: str) -> None:
        if not origin.change:
            self.readout.setText(text)

    def _ask_where(self, title: str, kinds: dict[str, str], chosen: Callable[[Path], None]) -> None:
        ask_to_save(self, title, Path(f"{self._entry.proposal}{next(iter(kinds))}"), kinds, chosen)

    def _save(self) -> None:
        entry, field_map = self._entry, self._entry.field_map

        def saved(path: Path) -> None:
            entry.file = path
            self._bench.preferences.remember(path)

        def write(path: Path) -> None:
            self._bench.writer.write(path, partial(jobs.write_map, field_map, path), partial(saved, path))

        self._ask_where("Save the map", {".h5": "Map"}, write)

    def _close(self) -> None:
        def remove() -> None:
            if entry in self._analysis.entries:
                self._analysis.remove(entry)

        if (entry := self._entry).is_at_risk:
            text = f"This map has not been saved: {entry.title}."
            Confirmation(self, "Close the map?", text, "Close it", remove).show()
        else:
            remove()

    def _export(self) -> None:
        ExportDialog(self, self._bench, self._entry).show()

    def _report(self) -> None:
        entry = self._entry
        options = {
            "map_path": entry.file,
            "unit": self._bench.preferences.unit,
            "results": [made.value for made in entry.results.values() if not made.origin.change],
        }
        self._ask_where("Write the report", {".html": "Web page"}, self._writing(jobs.write_page, options))

    def _figure(self) -> None:
        view = {"quantity": self.slices.look.quantity, "through_mm": self.slices.point_mm}
        write = self._writing(jobs.write_picture, view | {"unit": self._bench.preferences.unit})
        self._ask_where("Save a figure", {".png": "PNG", ".pdf": "PDF", ".svg": "SVG"}, write)

    def _writing(self, job: Callable[..., list[str]], options: dict[str, Any]) -> Callable[[Path], None]:
        field_map = self._entry.field_map
        return lambda path: self._bench.writer.write(path, partial(job, field_map, path, options))
