"""Editing a plan, as a form or as its YAML, and checking it as it is typed."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QFrame, QPlainTextEdit, QStackedWidget, QTabBar

from magmapper.acquire.plans.plan_file import PlanFile, load_plan, parse_plan, preset_plan
from magmapper.acquire.presets import BUILT_IN_RIGS
from magmapper.acquire.rigs.rig_file import beside
from magmapper.errors import InputError, MagmapperError
from magmapper.files.atomic import replacing
from magmapper.files.outputs import Content, require_output
from magmapper.files.yaml_editing import edited
from magmapper.files.yaml_file import BadValue, Document
from magmapper.gui.background import jobs
from magmapper.gui.background.children import Job
from magmapper.gui.pages.plan_form import PlanForm
from magmapper.gui.pages.queue_panel import QueuePanel
from magmapper.gui.state.bench import Bench
from magmapper.gui.titles import capitalised
from magmapper.gui.widgets.basics import STRETCH, Button, Card, OneLine, column, row, scrolling
from magmapper.gui.widgets.dialogs import ask_for_folder, ask_to_open, ask_to_save
from magmapper.gui.widgets.remarks import Remarks

TYPING_PAUSE_MS = 200
PRESETS = {"dense": "5×5×5 grid", "sparse": "30 points", "sweep": "Sweep"}
OF_THE_RIG = ("name", "notes", "volume", "field")
YAML, QUEUE = 1, 2
"""The places of these tabs."""


class _Draft(NamedTuple):
    """A plan as it stood, faults and all."""

    text: str
    path: Path | None
    form: dict[str, Any]


class PlanCard(Card):
    """The text is what is checked, run and saved. An edit in the form changes it, and keeps its comments."""

    previewed = Signal(object)
    """The plan's `Course`, or None if it has a fault."""
    edited = Signal()

    def __init__(self, bench: Bench) -> None:
        self.open = Button("Open…", self.ask_to_open, "quiet")
        self.save = Button("Save…", self.ask_to_save, "quiet")
        self.tabs = QTabBar(drawBase=False)
        self.undo = Button("Undo", self._undo, "quiet", "Bring back the plan that was replaced")
        super().__init__()
        self._history: list[_Draft] = []
        self._bench, self._rig = bench, bench.rig
        self._path: Path | None = None
        self.plan: PlanFile | None = None
        """None while it has a known fault."""
        self._asked = 0
        self.presets = {
            name: Button(title, partial(self.use_preset, name)) for name, title in PRESETS.items()
        }
        self.form, self.text = PlanForm(), QPlainTextEdit(tabChangesFocus=True)
        self.text.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.queue = QueuePanel(bench, lambda: bench.queue.add(self._settled()))
        self.editors = QStackedWidget()
        editors = {"Plan": scrolling(column(self.form, STRETCH)), "YAML": self.text, "Queue": self.queue}
        for title, editor in editors.items():
            self.tabs.addTab(title)
            self.editors.addWidget(editor)
        self.tabs.currentChanged.connect(self.editors.setCurrentIndex)
        self.verdict, inset = Remarks(), QFrame()
        inset.setProperty("role", "inset")
        inset.setLayout(inside := column(self.verdict, STRETCH))
        inside.setContentsMargins(10, 8, 10, 8)
        inset.setMinimumHeight(80)
        self.output, self.folder = OneLine(role="muted"), Button("Folder…", self._ask_for_folder, "quiet")
        self.start = Button("Start scan", self._start, "primary", "F5")
        self.start.setMinimumHeight(36)
        for button in self.presets.values():
            button.setCheckable(True)
        saving = row(self.output, self.folder, grow=self.output)
        ending = column(inset, saving, self.start, gap=4)
        heading = row(self.tabs, STRETCH, self.open, self.save, gap=0)
        self.add(
            heading, row(*self.presets.values(), self.undo, gap=4), self.editors, ending, grow=self.editors
        )
        self._typing = QTimer(self, singleShot=True, interval=TYPING_PAUSE_MS)
        self._typing.timeout.connect(self._take_typing)
        self.form.edited.connect(partial(self._typed, in_form=True))
        self.text.textChanged.connect(partial(self._typed, in_form=False))
        self._rig.chosen.connect(self._follow_rig)
        self._rig.changed.connect(self._refresh)
        self.tabs.currentChanged.connect(self._catch_up)
        bench.scan.plan_taken.connect(self._show_plan)
        bench.queue.changed.connect(self._refresh)
        self._is_form_typed = False
        self.use_preset("dense")

    def use_preset(self, name: str) -> None:
        """The presets' volume and field are the paper rig's, so on any other rig the plan keeps its own."""
        self._catch_up()
        preset = preset_plan(name).document
        text, own = preset.text, self.form.get()
        if self._rig.setup.path and "volume" in own:
            points = {key: value for key, value in preset.data.items() if key not in OF_THE_RIG}
            text = edited(
                self.text.toPlainText(), {key: own[key] for key in OF_THE_RIG if key in own} | points
            )
        self.propose(text)
        self.presets[name].setChecked(True)

    def propose(self, text: str) -> None:
        self._set_aside()
        self._path, self._is_form_typed = None, False
        others = {key: one for key, one in Document.parse(text, "the plan").data.items() if key != "rig"}
        self._show_text(edited(text, others | {"rig": self._rig.source}))
        self._take_typing()
        self.edited.emit()

    def load(self, path: Path) -> None:
        self._show_plan(load_plan(path.absolute()))
        self._bench.preferences.remember(path)
        self.edited.emit()

    def ask_to_open(self) -> None:
        ask_to_open(
            self, "Open a plan", self._bench.preferences.browsing_folder, "Plans (*.yaml *.yml)", self.load
        )

    def ask_to_save(self) -> None:
        plan = self._settled()
        proposal = (
            self._path or self._bench.preferences.browsing_folder / f"{self._output_for(plan).stem}.yaml"
        )
        ask_to_save(self, "Save the plan", proposal, {".yaml": "Plan"}, partial(self._save, plan))

    def _save(self, plan: PlanFile, path: Path) -> None:
        if self._path and self._path.parent == path.parent:
            require_output(path, Content.PLAN)
            with replacing(path) as draft:  # as it stands, with its comments
                draft.write_text(plan.document.text, encoding="utf-8")
        else:
            plan.save(path)
        self.load(path)
        self._bench.messages.post("good", f"Wrote {path}. `magmapper scan` takes it as it is.")

    def _ask_for_folder(self) -> None:
        def keep(folder: Path) -> None:
            self._bench.preferences.keep("folder", str(folder))
            self._refresh()

        ask_for_folder(self, "Where new scans go", self._bench.preferences.browsing_folder, keep)

    def _start(self) -> None:
        self._bench.follow_scan()
        self._bench.scan.start(self._settled())

    def _show_plan(self, plan: PlanFile) -> None:
        self._catch_up()
        if (plan.document.text, plan.path) != (self.text.toPlainText(), self._path):
            self._set_aside()
        self._path = plan.path
        self._use(plan)

    def _set_aside(self) -> None:
        self._catch_up()
        if text := self.text.toPlainText():
            self._history.append(_Draft(text, self._path, self.form.get()))

    def _undo(self) -> None:
        draft = self._history.pop()
        self._path, self._is_form_typed = draft.path, False
        self._show_text(draft.text)
        self.form.put(draft.form)
        self._take_typing()
        self.edited.emit()

    def _settled(self) -> PlanFile:
        """The plan with all that has been typed, however recently."""
        self._catch_up()
        if self.plan is None:
            raise InputError(f"The plan cannot be used yet. {self.verdict.text()}")
        return self.plan

    def _catch_up(self) -> None:
        if self._typing.isActive():
            self._take_typing()

    def _typed(self, *, in_form: bool) -> None:
        self._is_form_typed = in_form
        self._typing.start()
        self.edited.emit()

    def _take_typing(self) -> None:
        self._typing.stop()
        from_form = self._is_form_typed
        try:
            if from_form:
                keys = {"name": "scan", "rig": self._rig.source} | self.form.get()
                self._show_text(edited(self.text.toPlainText(), keys))
            plan = parse_plan(self.text.toPlainText(), self._path)
        except InputError as error:
            self._reset_check()
            self._refuse(self._asked, error)
            return
        self._use(plan, fill_form=not from_form)

    def _follow_rig(self) -> None:
        with suppress(InputError):  # a fault in the text is already on show
            self._use_on_chosen_rig(parse_plan(self.text.toPlainText(), self._path))

    def _use_on_chosen_rig(self, plan: PlanFile) -> None:
        if self._rig_of(plan) != self._rig.source:
            others = {key: one for key, one in plan.document.data.items() if key.casefold() != "rig"}
            plan = parse_plan(edited(plan.document.text, others | {"rig": self._rig.source}), self._path)
        self._use(plan)

    @staticmethod
    def _rig_of(plan: PlanFile) -> str:
        name = plan.plan.rig
        return name.casefold() if name.casefold() in BUILT_IN_RIGS else str(beside(plan.path, name).resolve())

    def _use(self, plan: PlanFile, *, fill_form: bool = True) -> None:
        """The rig that a plan names becomes the chosen one, so that the header never misleads."""
        self._typing.stop()
        was_preset = (
            self.plan is not None and self.plan.plan.model_copy(update={"rig": plan.plan.rig}) == plan.plan
        )
        self._reset_check(keep_preset=was_preset)
        self.plan, refusal = plan, None
        self._show_text(plan.document.text)
        try:
            if self._rig_of(plan) != self._rig.source:
                plan.load_rig()
                self._rig.choose(self._rig_of(plan))
        except InputError as error:
            refusal = error
        self.form.name_coils(list(self._rig.setup.config.coils))
        if fill_form:
            self.form.put(plan.plan.model_dump(mode="json", exclude_unset=True, exclude_none=True))
        if refusal:
            self.plan = None
            self.verdict.clear()
            mend = "Use the chosen rig", partial(self._use_on_chosen_rig, plan)
            self.verdict.add(f"The plan names another rig. {refusal.message}", actions=[mend], role="error")
            self._refresh()
            return
        job, asked = partial(jobs.check_plan, plan.document.text, plan.path), self._asked
        done, failed = partial(self._approve, asked), partial(self._refuse, asked)
        cancelled = partial(self.verdict.show_lines, ["The check was cancelled."], "muted")
        self._bench.plan_checker.submit(
            Job("Checking the plan", job, done, failed, cancelled, partial(self._preview, asked))
        )
        self._refresh()

    def _show_text(self, text: str) -> None:
        if text != self.text.toPlainText():
            self.text.blockSignals(True)
            self.text.setPlainText(text)
            self.text.blockSignals(False)

    def _reset_check(self, *, keep_preset: bool = False) -> None:
        self._asked += 1
        self.form.mark([])
        self.verdict.show_lines(["Checking…"], "muted")
        for button in () if keep_preset else self.presets.values():
            button.setChecked(False)

    def _preview(self, asked: int, course: jobs.Course) -> None:
        if asked == self._asked:
            self.previewed.emit(course)

    def _approve(self, asked: int, lines: list[str]) -> None:
        if asked == self._asked:
            self.verdict.show_lines(["\n".join(lines)], "small")

    def _refuse(self, asked: int, error: MagmapperError) -> None:
        if asked != self._asked:
            return
        self.plan, first = None, error.message.splitlines()[0]
        self.previewed.emit(None)
        is_own = isinstance(error, BadValue) and error.document == str(self._path or "the plan")
        if isinstance(error, BadValue) and is_own and self.tabs.currentIndex() != YAML:
            first = ": ".join(filter(None, [self.form.mark(error.keys), error.cause]))
            first = capitalised(first)
        self.verdict.show_lines([first], "error")
        self._refresh()

    def _output_for(self, plan: PlanFile) -> Path:
        return self._bench.preferences.new_file(plan.plan.name, ".h5")

    def _refresh(self) -> None:
        is_scanning = self._bench.scan.is_running
        self.start.setEnabled(self.plan is not None and self._rig.is_free)
        self.save.setEnabled(self.plan is not None)
        self.queue.add.setEnabled(self.plan is not None)
        self.undo.setEnabled(bool(self._history))
        waiting = len(self._bench.queue.plans)
        self.tabs.setTabText(QUEUE, f"Queue ({waiting})" if waiting else "Queue")
        self.folder.setEnabled(not is_scanning)
        if not is_scanning:
            self.output.setText(
                f"To {self._output_for(self.plan) if self.plan else self._bench.preferences.folder}"
            )
