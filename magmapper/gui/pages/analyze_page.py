"""The numbers that people publish, each a call of the library."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QTabBar

from magmapper.analysis.catalogue import ANALYSES
from magmapper.analysis.results import Result
from magmapper.errors import InputError, MagmapperError
from magmapper.gui.background import jobs
from magmapper.gui.background.children import Job
from magmapper.gui.pages.analysis_forms import ABOUT, SAVINGS, analysis_forms
from magmapper.gui.pages.shim_panel import ShimPanel
from magmapper.gui.state.analysis import Entry
from magmapper.gui.state.bench import Bench
from magmapper.gui.state.origin import Made, Origin, stamps
from magmapper.gui.titles import capitalised, remedy_actions
from magmapper.gui.widgets.basics import (
    MARGIN,
    STRETCH,
    Button,
    Card,
    Page,
    Paragraph,
    column,
    row,
    scrolling,
    scrolling_text,
)
from magmapper.gui.widgets.dialogs import ask_to_save
from magmapper.gui.widgets.findings import WarningLine
from magmapper.gui.widgets.map_chooser import NO_MAP, MapChooser
from magmapper.gui.widgets.panes import EnlargeButton, across, down
from magmapper.gui.widgets.result_pictures import ResultPictures
from magmapper.gui.widgets.result_view import ResultView
from magmapper.gui.widgets.veil import WORKING, Veil

LAYOUT_MS = 50
HINT = "Choose the options, and press “Work it out”."


class AnalyzePage(Page):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench, self._analysis, self._worker = bench, bench.analysis, bench.work.new_worker()
        self._entry: Entry | None = None
        self.shim = ShimPanel(bench)
        self.forms = analysis_forms(bench) | {"shim": self.shim.form}
        self.tabs = QTabBar(drawBase=False, usesScrollButtons=False, expanding=False)
        for kind, form in self.forms.items():
            self.tabs.addTab(capitalised(kind))
            form.edited.connect(self._refresh)
        self.about, self.run = Paragraph(role="muted"), Button("Work it out", self._run, "primary")
        self.run.setMinimumHeight(36)
        self.save = Button("", self._save)
        self.chooser, self.warnings = MapChooser(bench), WarningLine(self._analysis)
        self.view, self.pictures = ResultView(bench, is_wide=True), ResultPictures(bench)
        options = scrolling(column(self.about, *self.forms.values(), STRETCH))
        left, words = Card().add(options, self.run, grow=options), scrolling_text(self.view)
        uses = column(row(STRETCH, EnlargeButton()), self.save, self.shim.buttons, STRETCH, gap=4)
        body = row(words, uses, grow=words)
        numbers = Card().add(body, self.warnings, grow=body, gap=0)
        self._hidden_px = words.verticalScrollBar().maximum
        self._laid_out = QTimer(self, singleShot=True, interval=LAYOUT_MS)
        self._laid_out.timeout.connect(self._make_room)
        self._veils = Veil(words), Veil(self.pictures.stack)
        self._right = right = down({numbers: 200, self.pictures: 350}, fixed=[numbers])
        panes = across({left: 370, right: 970}, fixed=[left])
        heading = Card().add(row(self.tabs, self.chooser, grow=self.chooser, gap=2 * MARGIN))
        heading.body.setContentsMargins(MARGIN, 4, MARGIN, 4)
        self.fill(column(heading, panes, grow=panes))
        self.tabs.currentChanged.connect(self._begin_anew)
        self.shim.refined.connect(self._refresh)
        bench.changed.connect(self._refresh)
        bench.preferences.unit_changed.connect(lambda: self.pictures.show_result(self.view.result))
        self._begin_anew()

    @property
    def kind(self) -> str:
        return list(self.forms)[self.tabs.currentIndex()]

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._laid_out.start()

    def _begin_anew(self) -> None:
        """No table may stay beside the name of another map or analysis."""
        self._entry = entry = self._analysis.current
        if self._worker.is_busy:
            self._worker.cancel()
        self.about.setText(ABOUT[self.kind])
        for kind, form in self.forms.items():
            form.setVisible(kind == self.kind)
        self.shim.offer(entry)
        self.shim.buttons.setVisible(self.kind == "shim")
        self.save.setVisible(self.kind in SAVINGS)
        if saving := SAVINGS.get(self.kind):
            self.save.setText(f"Save the {saving.what}…")
        self.run.setEnabled(entry is not None)
        self._say(HINT if entry else NO_MAP)

    def _say(self, *words: Any) -> None:
        """In place of a result, as `ResultView.say` takes them."""
        self.view.say(*words)
        self.pictures.show_result(None)
        self._refresh()

    def _refresh(self) -> None:
        if (entry := self._analysis.current) is not self._entry:
            self._begin_anew()
            return
        made = entry.results.get(self.kind) if entry else None
        if made and made.value is not self.view.result:
            self.view.show_result(made.value)
            self.pictures.show_result(made.value)
            self._laid_out.start()
        for veil in self._veils:
            veil.say(WORKING if self._worker.is_busy else made.origin.change if made else "")
        for button in (self.save, self.pictures.save):
            button.setEnabled(made is not None and self.view.isEnabled())
        self.warnings.show_entries(entry, beside=made.value.warnings if made else ())
        self.warnings.setVisible(not self.warnings.details.isHidden())
        self.shim.take(made if self.kind == "shim" and not self._worker.is_busy else None)

    def _make_room(self) -> None:
        """For a long table, up to half of the page."""
        numbers_px, pictures_px = self._right.sizes()
        if (more_px := min(self._hidden_px(), (pictures_px - numbers_px) // 2)) > 0:
            self._right.setSizes([numbers_px + more_px, pictures_px - more_px])

    def _run(self) -> None:
        entry, kind, form = self._entry, self.kind, self.forms[self.kind]
        assert entry is not None

        def files() -> object:
            return stamps(one for one in form.get().values() if isinstance(one, Path))

        inputs: dict[str, Callable[[], object]] = {"options": form.get, "map": lambda: entry.field_map}
        try:
            job: Callable[[], Result]
            if kind == "shim":
                job, inputs = self.shim.job(entry), inputs | self.shim.inputs(entry)
            elif kind == "excitation":
                if (recipe := entry.recipe) is None:
                    raise InputError("This needs the scan or table itself, with its several currents.")
                job = partial(jobs.excited, recipe, form.keywords())
                inputs["readings"] = partial(stamps, recipe.paths)
            else:
                job = partial(ANALYSES[kind], entry.field_map, **form.keywords())
        except InputError as error:
            self._failed(error)
            return
        if self._worker.is_busy:
            self._worker.cancel()
        done = partial(self._done, entry, kind, Origin(**inputs, files=files))
        cancelled = partial(self._say, "Cancelled.")
        self._worker.submit(Job(f"Working out the {kind}", job, done, self._failed, cancelled))
        self._refresh()

    def _save(self) -> None:
        def write(path: Path) -> None:
            made.origin.require_unchanged()
            self._bench.writer.write(path, partial(jobs.write_with, getattr(made.value, method), path))

        assert self._entry is not None
        made, (what, method, kinds) = self._entry.results[self.kind], SAVINGS[self.kind]
        proposal = Path(f"{self._entry.proposal}-{what.replace(' ', '-')}{next(iter(kinds))}")
        ask_to_save(self, f"Save the {what}", proposal, kinds, write)

    def _done(self, entry: Entry, kind: str, origin: Origin, result: Result) -> None:
        entry.results[kind] = Made(result, origin)
        self._refresh()

    def _failed(self, error: MagmapperError) -> None:
        assert self._entry is not None
        form = self.forms[self.kind]

        def mend(remedy: Mapping[str, Any]) -> None:
            form.put(form.get() | dict(remedy))
            self._run()

        usable = [one for one in error.remedies if set(one) <= set(form.fields) and None not in one.values()]
        self._entry.results.pop(self.kind, None)
        self._say(error.message, "error", remedy_actions(usable, mend))
