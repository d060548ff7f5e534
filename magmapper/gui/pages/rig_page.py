"""Choosing, connecting and examining the rig, with its controls and calibrations beside it."""

from functools import partial
from pathlib import Path

from magmapper.acquire.presets import BUILT_IN_RIGS
from magmapper.acquire.rigs.verdict import Diagnosis
from magmapper.errors import MagmapperError
from magmapper.gui.background import jobs
from magmapper.gui.background.children import Job
from magmapper.gui.pages.calibration_card import CalibrationCard
from magmapper.gui.pages.rig_controls import FieldCard, LiveFieldCard, StageCard
from magmapper.gui.pages.rig_form import VERDICTS, add_diagnosis
from magmapper.gui.state.bench import Bench
from magmapper.gui.state.origin import Origin
from magmapper.gui.widgets.basics import STRETCH, Button, Card, Choice, OneLine, Page, row, scrolling_text
from magmapper.gui.widgets.dialogs import ask_to_open
from magmapper.gui.widgets.panes import across, down
from magmapper.gui.widgets.remarks import Remarks

DOCTOR_HINT = "The doctor tries each instrument, and names what is missing. Nothing moves."
BUILT_IN_TITLES = {
    "simulated": "Simulated: ideal probe",
    "simulated-flawed": "Simulated: flawed probe, drift",
}


class RigPage(Page):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench, self._rig = bench, bench.rig
        self._titles, self._listed = dict(BUILT_IN_TITLES), list[tuple[str, str, str]]()
        self.choice = Choice()
        self.choice.setAccessibleName("Rig")
        self.choice.activated.connect(lambda: self._choose(self.choice.value))
        self.browse = Button("Rig file…", self.ask_for_rig)
        self.connection = Button("Connect", self._toggle, "primary")
        self.where, self.instruments, self.diagnoses = OneLine(role="muted"), Remarks(), Remarks()
        self.doctor = Button("Run the doctor", self._examine)
        self.reading = LiveFieldCard(bench)
        self.stage = StageCard(bench)
        self.field = FieldCard(self._rig)
        self.calibration = CalibrationCard(bench)
        rig_card = Card("Rig", STRETCH, self.connection)
        instruments = scrolling_text(self.instruments)
        rig_card.add(
            row(self.choice, self.browse, grow=self.choice), self.where, instruments, grow=instruments
        )
        findings = scrolling_text(self.diagnoses)
        doctor_card = Card("Health", STRETCH, self.doctor).add(findings, grow=findings)
        first = down({rig_card: 330, doctor_card: 270})
        middle = down({self.reading: 450, self.stage: 150}, fixed=[self.stage])
        last = down({self.field: 205, self.calibration: 395}, fixed=[self.field])
        self.fill(across({first: 380, middle: 540, last: 420}, fixed=[first, last]))
        self._rig.changed.connect(self._refresh)
        self._examined: Origin | None = None
        self._refresh()

    def ask_for_rig(self) -> None:
        folder = self._bench.preferences.browsing_folder
        ask_to_open(self, "Choose a rig file", folder, "Rig files (*.yaml *.yml)", self._choose)

    def _choose(self, source: str | Path) -> None:
        try:
            self._rig.choose(str(source))
        finally:
            self._refresh()

    def _toggle(self) -> None:
        self._bench.messages.clear()
        (self._rig.disconnect_rig if self._rig.is_open else self._rig.connect_rig)()

    def _examine(self) -> None:
        """The doctor opens each instrument by itself, so the rig is let go first."""

        def begin() -> None:
            self._examined = Origin(rig=self._rig.description)
            self.diagnoses.show_lines(["Examining…"], "muted")
            examine = partial(jobs.diagnose, self._rig.source)
            self._bench.doctor.submit(Job("Examining", examine, self._report, self._not_examined, cancelled))
            self._refresh()

        def cancelled() -> None:
            self.diagnoses.show_lines(["Cancelled."], "muted")
            self._refresh()

        self._rig.disconnect_rig(begin)

    def _report(self, found: list[Diagnosis]) -> None:
        problems = sum(one.status == "problem" for one in found)
        self.diagnoses.clear()
        self.diagnoses.add(f"Problems to mend: {problems}." if problems else "No problems.", role="strong")
        for one in sorted(found, key=lambda one: list(VERDICTS).index(one.status)):
            add_diagnosis(self.diagnoses, one)
        self._refresh()

    def _not_examined(self, error: MagmapperError) -> None:
        self._report([Diagnosis("problem", "rig", error.message)])

    def _refresh(self) -> None:
        rig, is_examining = self._rig, self._bench.doctor.is_busy
        if rig.source not in BUILT_IN_RIGS:
            self._titles[rig.source] = Path(rig.source).name
        self.choice.offer(self._titles)
        self.choice.choose(rig.source)
        self.where.setText(rig.source if rig.setup.path else "Built in. No port is opened.")
        for widget in (self.choice, self.browse):
            widget.setEnabled(not rig.is_open and not is_examining)
        self.connection.set_look(*(("Disconnect", "") if rig.is_open else ("Connect", "primary")))
        self.connection.setEnabled(rig.is_free and not is_examining)
        self.doctor.setEnabled(rig.is_free and not rig.state.coils_on and not is_examining)
        if (self._examined is None or self._examined.change) and self.diagnoses.text() != DOCTOR_HINT:
            self.diagnoses.show_lines([DOCTOR_HINT], "muted")
        if (listed := self._instrument_states()) != self._listed:
            self._listed = listed
            self.instruments.clear()
            for state in listed:
                self.instruments.add(*state)

    def _instrument_states(self) -> list[tuple[str, str, str]]:
        rig, config, states = self._rig, self._rig.setup.config, []
        if rig.identities:
            return [(f"{name}: {identity}", "Ready", "good") for name, identity in rig.identities.items()]
        for name, instrument in config.instruments.items():
            state = ("Opening", "info") if rig.is_open else ("Offline", "plain")
            is_blamed = any(line.startswith(f"{name}:") for line in rig.fault.splitlines())
            states.append((f"{name}: {instrument.driver}", *(("Fault", "error") if is_blamed else state)))
        return states
