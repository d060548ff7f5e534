"""One reading: its samples, and what can be done about it."""

from dataclasses import replace
from functools import partial

import numpy as np

from magmapper.acquire.wording import triple_text
from magmapper.analysis.misfit import groupings
from magmapper.errors import MagmapperError
from magmapper.files.sources import files_of
from magmapper.gui.background import jobs
from magmapper.gui.background.children import Job
from magmapper.gui.background.recipes import Recipe
from magmapper.gui.state.bench import Bench
from magmapper.gui.widgets.basics import STRETCH, Button, Card, Paragraph, row
from magmapper.gui.widgets.charts import Curves
from magmapper.gui.widgets.picture_button import PictureButton, caption_of
from magmapper.physics.arrays import AXES, Array
from magmapper.physics.measurement.model import channel_values
from magmapper.physics.readings import Readings
from magmapper.physics.units import field_unit

_HINT = "Click a dot, or step through them with the arrow keys."


def value_names(readings: Readings) -> list[str]:
    """Of the columns of `channel_values`."""
    return [*(f"B{axis}" if readings.orientation is None else f"Probe's {axis}" for axis in AXES), "|B|"]


class ReadingCard(Card):
    def __init__(self, bench: Bench) -> None:
        self.samples = Curves("Time (s)", "")
        self.picture = PictureButton(bench, self.samples, "samples", self._caption)
        super().__init__("Reading", STRETCH, self.picture)
        self._bench, self._worker = bench, bench.work.new_worker()
        self._one: Readings | None = None
        self._recipe: Recipe | None = None
        self.facts = Paragraph()
        self.samples.setAccessibleName("The reading's samples")
        self.leave_out = Button(
            "Leave out", self._leave_out, tip="Fit again without it. The file is not changed."
        )
        self.retake = Button("Retake", self._retake, tip="Measure this point again")
        self.put_back = Button(
            "Put all back", self._put_back, "quiet", "Fit again with those that were left out"
        )
        buttons = row(self.leave_out, self.retake, STRETCH, self.put_back)
        self.add(self.facts, self.samples, buttons, grow=self.samples)
        bench.rig.changed.connect(self._refresh)

    def show_none(self, recipe: Recipe | None) -> None:
        self._one, self._recipe = None, recipe
        self.title.setText("Reading")
        left_out = recipe and recipe.reading.get("leave_out")
        self.facts.setText(f"{_HINT} Left out: {left_out}." if left_out else _HINT)
        self._show_no_samples(" ")
        self._refresh()

    def show_reading(self, one: Readings, residual_uT: Array | None, recipe: Recipe | None) -> None:
        self._one, self._recipe, context = one, recipe, one.context
        files = files_of(context.source)
        is_scan = bool(files) and files[one.run[0]].get("kind") == "scan"
        name = "Revisit" if one.roles[0] == "reference" else f"{'Point' if is_scan else 'Line'} {one.rows[0]}"
        self.title.setText(name)
        whose = [f"at {triple_text(one.positions_mm[0])} mm"]
        if len(context.probes) > 1:
            whose.append(f"by probe {context.probes[one.probe[0]].name}")
        if len(context.runs) > 1:
            whose.append(f"in {context.runs[one.run[0]]}")
        lines = [
            f"{', '.join([*groupings(one)['role'], *whose])}",
            f"Read: {self._text(channel_values(one)[0], 7)}",
        ]
        if residual_uT is not None:
            lines.append(f"Less the fit: {self._text(residual_uT, 3)}")
        self.facts.setText("\n".join(lines))
        if recipe and is_scan:
            self._show_no_samples("Reading its samples…")
            read, show = partial(jobs.samples_behind, one, recipe), partial(self._show_samples, one)
            cancelled = partial(self._show_no_samples, "Cancelled.")
            self._worker.submit(Job("Reading the samples", read, show, self._not_read, cancelled))
        else:
            self._show_no_samples(
                "The samples are in the scan's own file." if is_scan else "A table holds no samples."
            )
        self._refresh()

    def _text(self, values_uT: Array, digits: int) -> str:
        unit = field_unit(values_uT, self._bench.preferences.unit)
        numbers = (unit.number(value, digits=digits) for value in values_uT[np.isfinite(values_uT)])
        return f"{', '.join(numbers)} {unit.symbol}"

    def _show_no_samples(self, words: str) -> None:
        self.samples.show_only(words)
        self.picture.setEnabled(False)

    def _show_samples(self, one: Readings, samples: tuple[Array, Array]) -> None:
        if one is not self._one:
            return
        t_s, values_uT = samples
        scatter_uT = values_uT - np.median(values_uT, axis=0)
        unit = field_unit(scatter_uT, self._bench.preferences.unit)
        names = np.array(value_names(one))[np.isfinite(channel_values(one)[0])].tolist()
        self.samples.name_axis("left", f"Scatter ({unit.symbol})")
        self.samples.show_curves(t_s - t_s[0], dict(zip(names, unit.of(scatter_uT).T, strict=False)))
        self.samples.show_whole()
        self.picture.setEnabled(True)

    def _not_read(self, error: MagmapperError) -> None:
        self._show_no_samples(error.message)

    def _caption(self) -> str:
        assert self._one is not None
        return caption_of(f"Samples of {self.title.text()}", simulated=self._one.context.simulated)

    def _leave_out(self) -> None:
        assert self._one is not None and self._recipe is not None
        number = (
            f"{self._one.run[0] + 1}:{self._one.rows[0]}"
            if len(self._recipe.paths) > 1
            else self._one.rows[0]
        )
        numbers = filter(None, [self._recipe.reading.get("leave_out"), str(number)])
        self._bench.analysis.mend(self._recipe, {"leave_out": ",".join(numbers)})

    def _put_back(self) -> None:
        assert self._recipe is not None
        others = {name: value for name, value in self._recipe.reading.items() if name != "leave_out"}
        self._bench.analysis.open(replace(self._recipe, reading=others))

    def _retake(self) -> None:
        assert self._one is not None
        self._bench.scan.retake([int(self._one.rows[0])])

    def _refresh(self) -> None:
        scan, recipe = self._bench.scan, self._recipe
        has_number = self._one is not None and recipe is not None and self._one.roles[0] != "reference"
        is_on_rig = recipe is not None and recipe.paths == (scan.output,) and scan.can_retake
        self.leave_out.setEnabled(bool(has_number))
        self.retake.setEnabled(bool(has_number and is_on_rig))
        self.put_back.setEnabled(bool(recipe and recipe.reading.get("leave_out")))
