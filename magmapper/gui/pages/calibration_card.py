"""The three calibrations, as guided steps."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QFrame

from magmapper.acquire.calibrate.adoption import output_path
from magmapper.acquire.calibrate.coils import Miswired, calibrate_coils
from magmapper.acquire.calibrate.probe import calibrate_probe
from magmapper.acquire.calibrate.sensor import calibrate_sensor
from magmapper.acquire.events import Note
from magmapper.errors import InputError, MagmapperError
from magmapper.files.scan_file import is_scan
from magmapper.gui.background.rig_messages import Advance, Instruction, Order
from magmapper.gui.background.rig_server import RigServer
from magmapper.gui.state.bench import Bench
from magmapper.gui.state.origin import Origin
from magmapper.gui.state.rig_link import RigJob
from magmapper.gui.widgets.basics import (
    GAP,
    STRETCH,
    Badge,
    Bar,
    Button,
    Card,
    Form,
    Label,
    Paragraph,
    column,
    holder,
    row,
    scrolling,
)
from magmapper.gui.widgets.fields import Number, Switch, Triple
from magmapper.gui.widgets.remarks import Remarks
from magmapper.physics.calibration.tumble import Reference

PURPOSES = {
    "sensor": "Offset, soft iron and nonlinearity. The coils sweep, and then you turn the sensor by hand.",
    "coils": "The field per ampere and the ambient field. It also checks the wiring.",
    "probe": "Tilt, gain ratios and element positions, from a scan of each coil.",
}
WITHOUT_COILS = {
    "sensor": "Offset and soft iron. You turn the sensor by hand.",
    "coils": "This rig has no coils.",
    "probe": "It needs coils.",
}
MOVES = {
    "sensor": "take the probe to the point under Options",
    "coils": "take the probe to the point under Options, and around it",
    "probe": "move the probe through a cube around the point under Options",
}


class CalibrationCard(Card):
    def __init__(self, bench: Bench) -> None:
        self.show_options = Button("Options", self._toggle_options, "quiet")
        super().__init__("Calibrate, in this order", STRETCH, self.show_options)
        self._bench, self._rig, self._running = bench, bench.rig, ""
        self.states = {kind: Badge() for kind in PURPOSES}
        self.buttons = {kind: Button("Start", partial(self._start, kind)) for kind in PURPOSES}
        self.finish_probe = Button(
            "Continue the unfinished probe scan", partial(self._start, "probe", resume=True)
        )
        self.purposes, self._origin = {kind: Paragraph(role="muted") for kind in PURPOSES}, Origin()
        steps = column(gap=GAP + 4)
        for number, (kind, purpose) in enumerate(self.purposes.items(), 1):
            heading = row(Label(f"{number}  {kind.capitalize()}", "strong"), self.states[kind], STRETCH)
            heading.addWidget(self.buttons[kind])
            steps.addLayout(column(heading, purpose, gap=2))
        self.step, self.bar, self.instruction = Paragraph(role="strong"), Bar(), Paragraph()
        self.go_on = Button("Go on", self._go_on, "primary")
        self.cancel = Button("Cancel", self._rig.stop)
        self.guide = QFrame()
        self.guide.setProperty("role", "inset")
        self.guide.setLayout(
            column(self.step, self.instruction, self.bar, row(STRETCH, self.cancel, self.go_on))
        )
        self.guide.layout().setContentsMargins(10, 10, 10, 10)  # type: ignore[union-attr]
        self.result, self.options = Remarks(), holder(self._options_form())
        self.options.hide()
        content = scrolling(
            column(steps, self.finish_probe, self.guide, self.options, self.result, STRETCH, gap=12)
        )
        self.add(content, grow=content)
        self._rig.changed.connect(self._refresh)
        self._refresh()

    def _options_form(self) -> Form:
        self.steps = {
            "sweep": Switch("Sweep the coils", True),
            "tumble": Switch("Turn it every way", True),
            "flip": Switch("Three half turns"),
        }
        self.reference, self.reference_error = Number(hint="unknown"), Number(hint="1 %")
        self.up_to, self.cube = Number(hint="¾ of its range"), Number(hint="automatic")
        self.at = Triple((0, 0, 0))
        form = Form(150)
        for title, switch in zip(("Sensor steps", "", ""), self.steps.values(), strict=True):
            form.add(title, switch)
        form.add("True local |B| (µT)", self.reference)
        form.add("Its error (µT)", self.reference_error)
        form.add("Sweep up to (µT)", self.up_to)
        form.add("Probe at (mm)", self.at)
        form.add("Probe scan cube (mm)", self.cube)
        return form

    def _toggle_options(self) -> None:
        self.options.setVisible(self.options.isHidden())

    def _unfinished_probe_scan(self) -> Path | None:
        rig, _, scan = self._bench.preferences.text("probe scan").partition("\n")
        return Path(scan) if rig == self._rig.source and is_scan(scan) else None

    def _start(self, kind: str, *, resume: bool = False, **options: Any) -> None:
        options["at_mm"] = self.at.vector()
        if kind == "sensor":
            options |= self._sensor_options()
        elif kind == "probe":
            options |= {"size_mm": self.cube.number_if_any(), "resume": resume}
        self._rig.give_file(partial(self._run, kind, options))

    def _sensor_options(self) -> dict[str, Any]:
        steps = [step for step, switch in self.steps.items() if switch.get() and switch.isEnabled()]
        if not steps:
            raise InputError("Choose at least one of the sensor's steps, under Options.")
        field_uT = self.reference.number_if_any()
        reference = None if field_uT is None else Reference(field_uT, self.reference_error.number_if_any())
        return {"steps": steps, "reference": reference, "up_to_uT": self.up_to.number_if_any()}

    def _run(self, kind: str, options: dict[str, Any]) -> None:
        routines: dict[str, Callable[..., Any]] = {
            "sensor": calibrate_sensor,
            "coils": calibrate_coils,
            "probe": calibrate_probe,
        }
        earlier = self._unfinished_probe_scan() if options.get("resume") else None
        output = output_path(kind, earlier and earlier.with_suffix(".yaml"), self._rig.setup.path)
        if kind == "probe":
            options["scan_path"] = output.with_suffix(".h5")
            self._bench.preferences.keep("probe scan", f"{self._rig.source}\n{options['scan_path']}")
        order = Order(RigServer.calibrate, (kind, partial(routines[kind], **options), output))
        done, failed = partial(self._done, kind), partial(self._failed, kind)
        coils = " Each coil will be driven, up to its limit." if self._rig.setup.config.coils else ""
        warning = f"The stage will home, unless it has done so, and {MOVES[kind]}.{coils}"
        began = partial(self._began, kind)
        self._rig.run(RigJob(f"Calibrating the {kind}", warning, order, done, failed, self._hear, began))

    def _began(self, kind: str) -> None:
        self._running, self._origin = kind, Origin(rig=self._rig.description)
        self.result.clear()
        self._hear(Advance("Starting", 0.0))
        self._refresh()

    def _hear(self, message: Advance | Instruction | Note) -> None:
        if isinstance(message, Note):
            self.result.add(message.text, "Note", "warning")
            return
        if isinstance(message, Instruction):
            self.step.setText("Your turn")
            self.bar.show_share(0.0)
            for_you = " This rig is simulated, so that is done for you." if self._rig.setup.simulated else ""
            self.instruction.setText(message.text + for_you)
        else:
            self.step.setText(message.step)
            self.bar.show_share(message.share)
        for widget in (self.instruction, self.go_on):
            widget.setVisible(isinstance(message, Instruction))

    def _go_on(self) -> None:
        self._rig.tell(RigServer.go_on)
        self._hear(Advance("Going on", 0.0))

    def _done(self, kind: str, lines: list[str]) -> None:
        self._running = ""
        if kind == "probe":
            self._bench.preferences.keep("probe scan", "")
        notes, self._origin = self.result.text(), Origin()
        self.result.add(lines[0], role="strong")
        self.result.add_table(re.findall(r"(?m)^  (\S.*?)  +(.*)", "\n".join(lines)))
        self._rig.choose(self._rig.source)  # whose file now lists the calibration
        self._origin, messages = Origin(rig=self._rig.description), self._bench.messages
        messages.log("\n".join(lines))
        written = " ".join(line for line in lines[1:] if not line.startswith(" "))
        text = f"The {kind} calibration is in use. {written}\n{notes}".strip()
        messages.post("warning" if notes else "good", text, origin=self._origin, shown_on=("Rig",))

    def _failed(self, kind: str, error: MagmapperError) -> None:
        self._running = ""
        anyway = ("Go on all the same", partial(self._start, kind, accept_wiring=True))
        self._bench.messages.fail(error, [anyway] if isinstance(error, Miswired) else [], origin=self._origin)

    def _refresh(self) -> None:
        rig, has_coils = self._rig, bool(self._rig.setup.config.coils)
        if self._origin.change:
            self.result.clear()
        parts = {kind: getattr(rig.setup.calibration, kind) for kind in PURPOSES}
        due = next((kind for kind, part in parts.items() if part is None), None)
        for kind, part in parts.items():
            state = (part.origin.date[:10], "good") if part else ("Not yet", "plain")
            self.purposes[kind].setText((PURPOSES if has_coils else WITHOUT_COILS)[kind])
            self.states[kind].say(*(("Running", "info") if kind == self._running else state))
            self.buttons[kind].set_look("Repeat" if part else "Start", "primary" if kind == due else "")
            self.buttons[kind].setEnabled(rig.is_free and (has_coils or kind == "sensor"))
        self.steps["sweep"].setEnabled(has_coils)
        self.guide.setVisible(bool(self._running))
        self.finish_probe.setVisible(rig.is_free and self._unfinished_probe_scan() is not None)
