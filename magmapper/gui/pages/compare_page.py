"""A map beside another or beside its design, and their difference."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtGui import QShowEvent

from magmapper.analysis.comparison import Compared, Comparison
from magmapper.analysis.results import Table
from magmapper.errors import MagmapperError
from magmapper.files.tables.options import OptionNeeded
from magmapper.gui.background import jobs
from magmapper.gui.background.children import Job
from magmapper.gui.background.recipes import Recipe
from magmapper.gui.pages.read_dialog import ReadDialog
from magmapper.gui.state.analysis import Entry
from magmapper.gui.state.bench import Bench
from magmapper.gui.state.origin import Origin, stamps
from magmapper.gui.widgets.basics import Badge, Button, Card, Choice, Label, Page, row, scrolling_text, shared
from magmapper.gui.widgets.dialogs import ask_to_open, ask_to_save
from magmapper.gui.widgets.fields import Switch
from magmapper.gui.widgets.findings import WarningLine
from magmapper.gui.widgets.panes import EnlargeButton, across, down
from magmapper.gui.widgets.picture_button import PictureButton, caption_of
from magmapper.gui.widgets.result_view import ResultView
from magmapper.gui.widgets.side_by_side import SideBySide
from magmapper.physics.arrays import AXES
from magmapper.physics.units import field_text

_NEEDS_TWO = "A comparison needs a second map or a model. Make one on the Fits page, or press “Model…”."
MODELS = "Solvers' tables, coils and maps (*.txt *.csv *.dat *.table *.TABLE *.fld *.yaml *.yml *.h5)"


@dataclass(frozen=True, eq=False)
class _Model:
    recipe: Recipe


def _error_table(pair: tuple[Compared, Compared], unit: str | None) -> Table:
    def cells(one: Compared) -> list[str]:
        held_out = one.held_out or {}
        sizes = [held_out.get("rms_uT"), held_out.get("largest_uT"), one.cross_validated_uT, one.std_uT]
        texts = ["–" if size is None else field_text(size, None, unit, 3) for size in sizes]
        return [str(held_out.get("points", "none")), *texts]

    titles = (
        "Held-out points",
        "Error there, rms",
        "Error there, at most",
        "Cross-validated",
        "Own error bars",
    )
    return Table(
        "Errors", ("", *(one.name for one in pair)), list(zip(titles, *map(cells, pair), strict=True))
    )


class ComparePage(Page):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench, self._analysis, self._worker = bench, bench.analysis, bench.work.new_worker()
        self.comparison: Comparison | None = None
        self._asked: tuple[object, ...] = ()
        self._origin = Origin()
        self._models: list[_Model] = []
        self._is_chosen = False
        self.a, self.b, self.simulated = Choice(), Choice(), Badge("SIMULATED", "simulated")
        self.model = Button("Model…", self._ask_for_model, tip="A solver's table, or a YAML file of coils")
        self.align, self.background = Switch("Align"), Switch("With a uniform background")
        self.slices = SideBySide(bench, ["strength", *AXES], with_difference=True)
        self.warnings = WarningLine(self._analysis)
        self.errors, self.verdict = ResultView(bench), ResultView(bench, is_wide=True)
        self.picture = PictureButton(bench, self.slices.pictures, "comparison", self._caption)
        names = {self.a: "Compare", self.b: "with"}
        for choice, name in names.items():
            choice.setAccessibleName(name)
        pair = row(
            Label("Compare", "muted"),
            self.a,
            Label("with", "muted"),
            self.b,
            self.model,
            self.align,
            self.background,
            self.simulated,
            self.picture,
            EnlargeButton(),
        )
        self.save = Button("Save the difference…", self._save, tip="As a map of its own")
        self.slices.controls.addWidget(self.warnings, 1)
        self.slices.controls.addWidget(self.save)
        top = Card().add(shared(pair, 0, 1, 0, 1), self.slices, grow=self.slices, gap=4)
        texts = scrolling_text(self.verdict), scrolling_text(self.errors)
        verdict, self._error_card = (Card().add(words, grow=words) for words in texts)
        numbers = across({verdict: 960, self._error_card: 380})
        self.fill(down({top: 400, numbers: 208}, fixed=[numbers]))
        for choice in (self.a, self.b):
            choice.activated.connect(self._pair_chosen)
        for switch in (self.align, self.background):
            switch.edited.connect(self._refresh)
        self._analysis.maps_changed.connect(self._refresh)
        bench.preferences.unit_changed.connect(
            lambda: self.comparison and self._show_comparison(self.comparison)
        )
        self._show_nothing(_NEEDS_TWO)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _ask_for_model(self) -> None:
        def chosen(path: Path) -> None:
            self.take_model(Recipe((path,)))

        ask_to_open(self, "Open a model", self._bench.preferences.browsing_folder, MODELS, chosen)

    def take_model(self, recipe: Recipe) -> None:
        self._models = [*(one for one in self._models if one.recipe.paths != recipe.paths), _Model(recipe)]
        if len(self._analysis.entries) > 1 and not self._is_chosen:
            self.a.choose(self._analysis.current)
        self._offer()
        self.b.choose(self._models[-1])
        self._pair_chosen()

    def _pair_chosen(self) -> None:
        self._is_chosen = True
        self._refresh()

    def _offer(self) -> None:
        maps = {entry: entry.title for entry in self._analysis.entries}
        self.a.offer(maps or {None: "No map"})
        self.b.offer(maps | {one: f"Model: {one.recipe.name}" for one in self._models} or {None: "No map"})

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        entries = self._analysis.entries
        self._is_chosen &= self.a.value in entries and self.b.value in (*entries, *self._models)
        self._offer()
        if entries and not self._is_chosen:
            self.a.choose(entries[-2:][0])
            self.b.choose(entries[-1])
        self.model.setEnabled(bool(entries))
        self.background.setEnabled(bool(self.align.get()))
        a, b = self.a.value, self.b.value
        self._warn()
        options = {
            "align": bool(self.align.get()),
            "background": bool(self.align.get() and self.background.get()),
        }
        asked = (
            ()
            if a is b or a is None
            else (a.field_map, b.field_map if isinstance(b, Entry) else b.recipe, options)
        )
        if asked == self._asked and not self._origin.change:
            return
        self._asked = asked
        self._origin = Origin(model=partial(stamps, b.recipe.paths if isinstance(b, _Model) else ()))
        if not (asked and any(isinstance(one, Entry) and one.is_live for one in (a, b))):
            self._worker.cancel()
            self._show_nothing("" if asked else _NEEDS_TWO)
            self.slices.show_nothing("Comparing…" if asked else "")
        if asked:
            if not self.comparison and len(measured := a.field_map.summary.get("measured", ())) == 1:
                self.slices.quantity.setCurrentText(measured[0])  # the others may be all but unknown
            compare = partial(jobs.compared, *asked)
            self._worker.submit(
                Job("Comparing", compare, self._show_comparison, self._failed, self._cancelled)
            )

    def _warn(self) -> None:
        entries = (one for one in (self.a.value, self.b.value) if isinstance(one, Entry))
        self.warnings.show_entries(*entries, beside=self.comparison.warnings if self.comparison else ())

    def _cancelled(self) -> None:
        def again() -> None:
            self._asked = ()
            self._refresh()

        self._show_nothing("Cancelled.")
        self.verdict.say("Cancelled.", actions=[("Compare again", again)])

    def _failed(self, error: MagmapperError) -> None:
        self._show_nothing(error.message, "error")
        if isinstance(error, OptionNeeded) and isinstance(self.b.value, _Model):
            ReadDialog(self, self.b.value.recipe, error, self.take_model).show()

    def _show_nothing(self, words: str, role: str = "muted") -> None:
        self.comparison = None
        self.verdict.say(words, role)
        self.errors.say("")
        self._error_card.hide()
        self.simulated.hide()
        self.slices.show_nothing()
        for button in (self.picture, self.save):
            button.setEnabled(False)
        self._warn()

    def _show_comparison(self, result: Comparison) -> None:
        self.comparison, difference = result, result.difference
        self.simulated.setVisible(result.simulated)
        for button in (self.picture, self.save):
            button.setEnabled(True)
        is_model = result.maps[1].name == "Model"  # whose difference is taken the other way round
        pair = (difference.b, difference.a) if is_model else (difference.a, difference.b)
        chosen = zip(result.maps, (self.a, self.b), strict=True)
        names = (f"{one.name}: {box.currentText().removeprefix('Model: ')}" for one, box in chosen)
        titles = *names, difference.title
        self.slices.show_fields(dict(zip(titles, (*pair, difference), strict=True)), difference.volume)
        self._error_card.show()
        self.errors.show_result(None)
        errors = _error_table(result.maps, self._bench.preferences.unit)
        self.errors.show_tables(errors, simulated=result.simulated)
        self.verdict.show_result(result)
        self._warn()

    def _save(self) -> None:
        def write(path: Path) -> None:
            assert comparison is not None
            self._bench.writer.write(path, partial(jobs.write_difference, comparison, path))

        comparison, proposal = self.comparison, Path(f"{self.a.value.proposal}-difference.h5")
        ask_to_save(self, "Save the difference", proposal, {".h5": "Map"}, write)

    def _caption(self) -> str:
        assert self.comparison is not None
        title = f"{self.a.currentText()} and {self.b.currentText()}, at {self.slices.place}"
        return caption_of(title, simulated=self.comparison.simulated)
