"""Choosing the format and grid of an export."""

from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QWidget

from magmapper.errors import InputError
from magmapper.files.exports.formats import FORMATS, MULTIPOLES
from magmapper.files.exports.grid import Grid
from magmapper.files.tables.regions import parse_region
from magmapper.gui.background import jobs
from magmapper.gui.state.analysis import Entry
from magmapper.gui.state.bench import Bench
from magmapper.gui.widgets.basics import STRETCH, Button, Form, Label
from magmapper.gui.widgets.dialogs import Dialog, ask_to_save
from magmapper.gui.widgets.fields import Number, OneOf, Switch, Text, whole_number
from magmapper.gui.widgets.remarks import Remarks
from magmapper.maps.projection import DEFAULT_ORDER

REGION_HELP = "A box, in mm:  x=-9:9,y=-9:9,z=10:40\nA cylinder:  r=9,z=10:40\nA sphere:  r=9,z=25"


class ExportDialog(Dialog):
    def __init__(self, parent: QWidget, bench: Bench, entry: Entry) -> None:
        super().__init__(parent, "Export the map")
        self._page, self._bench, self._map, self._proposal = parent, bench, entry.field_map, entry.proposal
        self.format = OneOf({name: f"{one.title} ({one.suffixes[0]})" for name, one in FORMATS.items()})
        self.step, self.order = Number(hint="automatic"), Number(DEFAULT_ORDER)
        self.unit = OneOf({None: "µT"} | {unit: unit for unit in ("nT", "mT", "T", "G")})
        self.region = Text(hint="the whole map")
        self.errors, self.extrapolate = Switch("With error bars", True), Switch("Extrapolate beyond the map")
        self._form, self.verdict = Form(), Remarks()
        rows = {
            "Format": self.format,
            "Step (mm)": self.step,
            "Highest degree": self.order,
            "Unit": self.unit,
            "Region": self.region,
        }
        for title, field in (*rows.items(), ("", self.errors), ("", self.extrapolate)):
            self._form.add(title, field)
            field.edited.connect(self._refresh)
        self._form.insertRow(len(rows), "", Label(REGION_HELP, "muted"))
        self.fill(self._form, self.verdict, STRETCH, confirm=Button("Export…", self._ask_where, "primary"))
        self.resize(560, 380)
        self._refresh()

    def _options(self) -> dict[str, Any]:
        options = {"format": self.format.get(), "region": self.region.get()}
        if FORMATS[self.format.get()] is MULTIPOLES:
            return options | {"order": whole_number(self.order.get(), "Highest degree")}
        switches = {"errors": bool(self.errors.get()), "extrapolate": bool(self.extrapolate.get())}
        if self.format.get() == "csv":
            options["unit"] = self.unit.get()
        return options | switches | {"step_mm": self.step.number_if_any()}

    def _refresh(self) -> None:
        chosen = FORMATS[self.format.get()]
        for field in (self.step, self.errors, self.extrapolate, self.order):
            self._form.setRowVisible(field, (field is self.order) == (chosen is MULTIPOLES))
        self._form.setRowVisible(self.unit, self.format.get() == "csv")
        self.errors.setEnabled(chosen.holds_errors and self._map.has_std)
        try:
            options, volume = self._options(), self._map.volume
            volume = parse_region(options["region"], volume.bounds_mm) if options["region"] else volume
            if chosen is MULTIPOLES:
                self.verdict.show_lines(
                    ["The region is the reference sphere. By default it is the largest that fits."]
                )
            else:
                self.verdict.show_lines([f"{Grid.within(volume.bounds_mm, options['step_mm']).describe()}."])
            self.confirm.setEnabled(True)
        except InputError as error:
            self.verdict.show_lines([error.message], "error")
            self.confirm.setEnabled(False)

    def _ask_where(self) -> None:
        chosen = FORMATS[self.format.get()]
        field_map = self._map
        options = self._options()
        writer = self._bench.writer

        def write(path: Path) -> None:
            writer.write(path, partial(jobs.write_export, field_map, path, options))

        proposal = Path(f"{self._proposal}{chosen.suffixes[0]}")
        ask_to_save(self._page, "Export the map", proposal, {chosen.suffixes[0]: chosen.title}, write)
        self.accept()
