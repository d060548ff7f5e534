"""The numbers that people publish, each a call of the library."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from PySide6.QtWidgets import QTabBar

from magmapper.errors import InputError, MagmapperError
from magmapper.fit.analysis.catalogue import ANALYSES
from magmapper.fit.analysis.results import Result
from magmapper.gui.background.children import Job
from magmapper.gui.pages.analysis_forms import ABOUT, analysis_forms
from magmapper.gui.pages.shim_panel import ShimPanel
from magmapper.gui.state.analysis import Entry
from magmapper.gui.state.bench import Bench
from magmapper.gui.titles import capitalised, remedy_actions
from magmapper.gui.widgets.basics import (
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
from magmapper.gui.widgets.findings import WarningLine
from magmapper.gui.widgets.map_chooser import NO_MAP, MapChooser
from magmapper.gui.widgets.result_view import ResultView

SIDE_PX = 440


class AnalyzePage(Page):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench, self._analysis, self._worker = bench, bench.analysis, bench.work.new_worker()
        self._entry: Entry | None = None
        self.forms, self.shim = analysis_forms(), ShimPanel(bench)
        self._kinds = [*self.forms, "shim"]
        self.tabs, self.about = QTabBar(drawBase=False, usesScrollButtons=False), Paragraph(role="muted")
        for kind in self._kinds:
            self.tabs.addTab(capitalised(kind))
        self.run = Button("Work it out", self._run, "primary")
        self.run.setMinimumHeight(36)
        self.chooser, self.warnings = MapChooser(self._analysis), WarningLine(self._analysis)
        self.view = ResultView(bench)
        options = scrolling(column(self.about, *self.forms.values(), self.shim.form, STRETCH))
        left = Card().add(self.tabs, options, self.run, grow=options)
        left.setFixedWidth(SIDE_PX)
        results = scrolling_text(self.view)
        right = Card().add(self.chooser, self.warnings, results, self.shim.buttons, grow=results)
        self.fill(row(left, right, grow=right))
        self.tabs.currentChanged.connect(self._begin_anew)
        self.shim.refined.connect(self._done)
        self._analysis.maps_changed.connect(self._follow_map)
        self._begin_anew()

    @property
    def kind(self) -> str:
        return self._kinds[self.tabs.currentIndex()]

    def _follow_map(self) -> None:
        if self._analysis.current is not self._entry:
            self._begin_anew()

    def _begin_anew(self) -> None:
        """No table may stay beside the name of another map or analysis."""
        self._entry = entry = self._analysis.current
        if self._worker.is_busy:
            self._worker.cancel()
        self.about.setText(ABOUT[self.kind])
        for kind, form in self.forms.items():
            form.setVisible(kind == self.kind)
        self.shim.offer(entry, is_shown=self.kind == "shim")
        self.warnings.show_entries(entry)
        self.run.setEnabled(entry is not None)
        self.view.say("Choose the options, and press “Work it out”." if entry else NO_MAP)
        if entry and self.kind in entry.results:
            self._done(entry.results[self.kind])

    def _run(self) -> None:
        assert self._entry is not None
        job: Callable[[], Any]
        try:
            if self.kind == "shim":
                job = self.shim.job(self._entry)
            else:
                job = partial(ANALYSES[self.kind], self._entry.field_map, **self.forms[self.kind].keywords())
        except InputError as error:
            self._failed(error)
            return
        if self._worker.is_busy:
            self._worker.cancel()
        self.view.say("Working it out…")
        self.shim.take(None)
        cancelled = partial(self.view.say, "Cancelled.")
        self._worker.submit(Job(f"Working out the {self.kind}", job, self._done, self._failed, cancelled))

    def _done(self, result: Result) -> None:
        assert self._entry is not None
        self._entry.results[self.kind] = result
        self.view.show_result(result)
        self.shim.take(result)

    def _failed(self, error: MagmapperError) -> None:
        form = self.forms.get(self.kind, self.shim.form)

        def mend(remedy: Mapping[str, Any]) -> None:
            form.put(form.get() | dict(remedy))
            self._run()

        usable = [one for one in error.remedies if set(one) <= set(form.fields) and None not in one.values()]
        self.view.say(error.message, "error", remedy_actions(usable, mend))
        self.shim.take(None)
