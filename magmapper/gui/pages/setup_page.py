"""Describing a rig in forms, trying each instrument, and finding the origin."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget, QTabBar
from shiboken6 import isValid

from magmapper.acquire.presets import BUILT_IN_RIGS
from magmapper.acquire.rigs.rig_editing import checked_rig, rewritten, save_rig
from magmapper.acquire.rigs.rig_file import RigSetup
from magmapper.acquire.rigs.rig_writing import NAMED
from magmapper.acquire.rigs.verdict import Diagnosis
from magmapper.acquire.rigs.workspace import Workspace
from magmapper.acquire.starters import MAGNETS, rig_starters, starter_plan, starter_rig
from magmapper.errors import InputError, MagmapperError
from magmapper.files.yaml_file import BadValue
from magmapper.gui.background import jobs
from magmapper.gui.background.children import Job
from magmapper.gui.pages.rig_controls import StageCard
from magmapper.gui.pages.rig_form import InstrumentForm, add_diagnosis, rig_sections, with_titles
from magmapper.gui.state.bench import Bench
from magmapper.gui.state.origin import Origin
from magmapper.gui.titles import capitalised
from magmapper.gui.widgets.basics import (
    STRETCH,
    Button,
    Card,
    Choice,
    Form,
    OneLine,
    Page,
    Paragraph,
    column,
    holder,
    restyle,
    row,
    scrolling,
    scrolling_text,
)
from magmapper.gui.widgets.dialogs import Confirmation, ask_to_save
from magmapper.gui.widgets.fields import Field, Switch, Text
from magmapper.gui.widgets.panes import across
from magmapper.gui.widgets.remarks import Remarks
from magmapper.gui.widgets.schema_form import Entries, Part, Several
from magmapper.physics.arrays import AXES

WIDEST_FORM_PX = 900
TYPING_PAUSE_MS = 250
MAGNET_TITLES = {"dipole": "A dipole below the volume", "halbach": "A Halbach MRI magnet, in its bore"}
ORIGIN_HINT = "To set the origin: save the rig, home, jog the probe to what is to be (0, 0, 0), and take it."


def _reach_text(setup: RigSetup) -> str:
    workspace = Workspace(setup.config.stage)
    reach = zip(AXES, np.sort(workspace.to_experiment(workspace.travel_mm), axis=0).T, strict=True)
    spans = ", ".join(f"{axis} from {low:z.5g} to {high:z.5g}" for axis, (low, high) in reach)
    return f"The probe can reach {spans} mm about the origin."


class SetupPage(Page):
    """It shows the chosen rig, unless it holds edits that have not been saved."""

    plan_proposed = Signal(str)
    """The text of a plan that suits a rig which has just been made."""

    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench, self._rig = bench, bench.rig
        self._base: RigSetup | None = None
        self._starter, self._magnet, self.is_edited = "", "dipole", False
        self._simulation: dict[str, Any] = {}
        self._marked: Field | None = None
        self.starters, self.name = Choice(), Text(hint="rig")
        self.magnets = Choice({name: MAGNET_TITLES.get(name, name) for name in MAGNETS})
        self.simulate = Switch("Simulate: twins stand in, and no port is opened")
        self.where, self.verdict = OneLine(role="muted"), Remarks()
        self.save = Button("Save and use", self._save, "primary")
        self.revert = Button("Discard the changes", self._show_chosen)
        self.tabs, self._stack = QTabBar(drawBase=False, expanding=False), QStackedWidget()
        self.sections: dict[str, Entries] = {}
        self.stage = StageCard(bench)
        self._form, words = Form(72), scrolling_text(self.verdict)
        self._form.add("Start from", self.starters)
        self._form.add("Magnet", self.magnets)
        self._form.add("Name", self.name)
        rig = Card("Rig", self.where, grow=self.where)
        rig.add(self._form, self.simulate, words, row(self.revert, self.save, grow=self.save), grow=words)
        self.stage.body.addWidget(Paragraph(ORIGIN_HINT, "muted"))
        forms = Card().add(self.tabs, self._stack, grow=self._stack)
        left = holder(column(rig, self.stage, grow=rig))
        self.fill(across({left: 420, forms: 920}, fixed=[left]))
        self._typing = QTimer(self, singleShot=True, interval=TYPING_PAUSE_MS)
        self._typing.timeout.connect(self._check)
        self.tabs.currentChanged.connect(self._stack.setCurrentIndex)
        for choice in (self.starters, self.magnets):
            choice.activated.connect(self._starter_chosen)
        self.name.edited.connect(self._typed)
        self.simulate.edited.connect(self._simulation_switched)
        self._rig.changed.connect(self._follow_rig)

    def showEvent(self, event: QShowEvent) -> None:
        self._follow_rig()

    def _follow_rig(self) -> None:
        """Making and filling the forms would keep Stop waiting, so that is left until the rig is idle."""
        shown = self._base and (self._base.path, self._base.document.text)
        is_stale = not self.is_edited and shown != (self._rig.setup.path, self._rig.setup.document.text)
        if self.isVisible() and is_stale and not self._rig.is_in_use:
            if not self.sections:
                self._make_forms()
            self._show_chosen()
        self._refresh()

    def _make_forms(self) -> None:
        starters = {key: f"New, {key}: {title}" for key, title in rig_starters().items()}
        self.starters.offer({"": "The chosen rig"} | starters)
        self.sections = rig_sections(self._test)
        for title, section in self.sections.items():
            section.setMaximumWidth(WIDEST_FORM_PX)
            section.edited.connect(self._typed)
            self._stack.addWidget(scrolling(column(section, STRETCH)))
            self.tabs.addTab(title)

    def _show_chosen(self) -> None:
        self._show(self._rig.setup, "")

    def _starter_chosen(self) -> None:
        def start() -> None:
            self._magnet = magnet
            self._show(checked_rig(starter_rig(name, magnet), None), name) if name else self._show_chosen()

        name, magnet = self.starters.value, self.magnets.value
        if self.is_edited and self._data() != self._base_data():
            self._show_choices()
            Confirmation(
                self, "Start anew?", "The changes to this rig have not been saved.", "Discard them", start
            ).show()
        else:
            start()

    def _show_choices(self) -> None:
        self.starters.choose(self._starter)
        self.magnets.choose(self._magnet)

    def _base_data(self) -> dict[str, Any]:
        assert self._base is not None
        return self._base.config.model_dump(mode="json", exclude_unset=True, exclude_none=True)

    def _show(self, setup: RigSetup, starter: str) -> None:
        self._base, self._starter, self.is_edited, self._marked = setup, starter, bool(starter), None
        data = self._base_data()
        self._simulation = data.get("simulation", {})
        self._show_choices()
        self.name.put(data.get("name"))
        self.simulate.put(setup.simulated)
        for section in self.sections.values():
            section.put({key: data[key] for key in section.fields if key in data})
        self._check()

    def _data(self) -> dict[str, Any]:
        data = {"name": self.name.get(), "simulation": self._simulation if self.simulate.get() else None}
        for section in self.sections.values():
            data |= section.get() or {}
        return {key: value for key, value in data.items() if value is not None}

    def _draft(self) -> RigSetup:
        assert self._base is not None
        return checked_rig(rewritten(self._base, self._data()), self._base.path)

    def _simulation_switched(self) -> None:
        tolerances = self.sections["More"].fields["tolerances"]
        if not self.simulate.get() and not any((tolerances.get() or {}).values()):
            tolerances.put(None)  # only a simulated probe is perfect
        self._typed()

    def _typed(self) -> None:
        self.is_edited = True
        self._typing.start()
        self._refresh()

    def _check(self, *, turn_to_fault: bool = False) -> RigSetup | None:
        self._typing.stop()
        self._refresh()
        if self._marked and isValid(self._marked):
            restyle(self._marked, wrong=False)
        try:
            draft = self._draft()
        except InputError as error:
            self.verdict.show_lines([self._blame(error, turn_to_fault)], "error")
            return None
        self.verdict.show_lines([_reach_text(draft)])
        return draft

    def _blame(self, error: InputError, turn_to_fault: bool) -> str:
        if not isinstance(error, BadValue):
            return error.message
        for index, section in enumerate(self.sections.values()):
            if error.keys and (found := section.reveal(error.keys)):
                self._marked = None if isinstance(found[-1], Part) else found[-1]
                if self._marked:
                    restyle(self._marked, wrong=True)
                if turn_to_fault:
                    self.tabs.setCurrentIndex(index)
                where = ", ".join(filter(None, (one.accessibleName() for one in found)))
                return f"{where}: {with_titles(error.cause)}"
        return capitalised(with_titles(error.cause))

    def _test(self, form: InstrumentForm) -> None:
        def begin() -> None:
            form.verdict.show_lines(["Testing…"], "muted")
            test = partial(jobs.diagnose_one, text, name)
            self._bench.doctor.submit(Job(f"Testing {name}", test, report, failed, partial(report, [])))

        def report(found: list[Diagnosis]) -> None:
            if isValid(form) and not origin.change:
                form.verdict.clear()
                for one in found:
                    add_diagnosis(form.verdict, one)

        def failed(error: MagmapperError) -> None:
            report([Diagnosis("problem", name, error.message)])

        if self._rig.is_in_use:
            raise InputError(
                "The rig is in use. An instrument can be tested once it is idle, with its coils off."
            )
        if (draft := self._check()) is None:
            form.verdict.show_lines([self.verdict.text()], "error")
            return
        text, name, origin = draft.document.text, self._name_of(form), Origin(options=form.get)
        self._rig.disconnect_rig(begin)

    def _name_of(self, form: InstrumentForm) -> str:
        for key, field in (pair for section in self.sections.values() for pair in section.fields.items()):
            if field is form or (isinstance(field, Several) and form in field.items):
                return field.name_of(form) if isinstance(field, Several) and key in NAMED else key
        raise AssertionError(form)

    def _save(self) -> None:
        if (draft := self._check(turn_to_fault=True)) is None:
            return
        if draft.path:
            self._write(draft, draft.path)
        else:
            self._bench.preferences.folder.mkdir(parents=True, exist_ok=True)
            proposal = self._bench.preferences.new_file(draft.config.name, ".yaml")
            ask_to_save(self, "Save the rig", proposal, {".yaml": "Rig file"}, partial(self._write, draft))

    def _write(self, draft: RigSetup, path: Path) -> None:
        def use() -> None:
            assert self._base is not None
            save_rig(draft.document.text, path, replaces=self._base if self._base.path else None)
            starter, self.is_edited = self._starter, False
            self._rig.choose(str(path))
            self._show_chosen()
            if starter:
                self.plan_proposed.emit(starter_plan(starter, self._magnet))
            self._bench.preferences.remember(path)
            scan = "Go to Scan", partial(self._bench.analysis.page_wanted.emit, "Scan")
            self._bench.messages.post(
                "good",
                f"Wrote {path}. It is now the chosen rig.",
                [scan],
                origin=Origin(rig=self._rig.description),
            )

        if self._rig.is_in_use:
            raise InputError("The rig is in use. Save once it is idle, with its coils off.")
        self._rig.disconnect_rig(use)

    def _refresh(self) -> None:
        is_idle = self._base is not None and not self._rig.is_in_use
        for control in (self.starters, self.magnets, self.name, self.simulate, self.save, self.revert):
            control.setEnabled(is_idle)
        # The paper's rig maps its own coils.
        self._form.setRowVisible(self.magnets, self._starter not in ("", *BUILT_IN_RIGS))
        if self._base is None:
            self.where.setText("can be edited once it is idle")
            return
        place = self._base.path.name if self._base.path else "new" if self._starter else "built in"
        self.where.setText(f"{place}, not saved" if self.is_edited else place)
        self.save.setEnabled(is_idle and (self.is_edited or self._base.path is None))
        self.revert.setEnabled(is_idle and self.is_edited)
        self.stage.setEnabled(not self.is_edited)
