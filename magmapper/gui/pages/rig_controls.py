"""The live reading, the stage and the coils."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QGridLayout

from magmapper.acquire.rigs.rig_editing import save_rig, with_origin_at
from magmapper.acquire.wording import duration_text, triple_text
from magmapper.errors import InputError
from magmapper.gui.background.rig_messages import Order, Reading
from magmapper.gui.background.rig_server import RigServer
from magmapper.gui.state.bench import Bench
from magmapper.gui.state.origin import Origin
from magmapper.gui.state.rig_link import RigJob, RigLink
from magmapper.gui.titles import currents_text
from magmapper.gui.widgets.basics import (
    STRETCH,
    Badge,
    Button,
    Card,
    Choice,
    Form,
    Label,
    OneLine,
    Paragraph,
    column,
    holder,
    row,
    scrolling,
)
from magmapper.gui.widgets.charts import Curves
from magmapper.gui.widgets.dialogs import Confirmation
from magmapper.gui.widgets.fields import Currents, Triple
from magmapper.gui.widgets.panes import EnlargeButton
from magmapper.gui.widgets.picture_button import PictureButton, caption_of
from magmapper.physics.arrays import AXES, Array, Vector, as_triple
from magmapper.physics.units import Unit, field_unit

HISTORY = 200
REDRAW_MS = 200
AGEING_MS = 1000
STALE_S = 15.0
GAP_S = 1.5
"""Readings further apart than this are not joined by a line. At rest they come about twice a second."""
LABEL_PX = 88
HOMING = "The stage will drive each axis to its home switch. See that the probe and its cables have room."
COMPONENTS = ("Bx", "By", "Bz")


def _run(rig: RigLink, title: str, warning: str, call: Callable[..., None], *arguments: Any) -> None:
    rig.run(RigJob(title, warning, Order(call, arguments)))


def _moving_to(rig: RigLink, point_mm: Vector) -> str:
    homing = "" if rig.state.homed else "home, and then "
    return f"The stage will {homing}take the probe to {triple_text(point_mm)} mm."


def ramp_to(currents_A: dict[str, float]) -> RigJob:
    warning = f"The coils will carry {currents_text(currents_A)}, until you switch them off."
    return RigJob("Ramping the coils", warning, Order(RigServer.set_currents, (currents_A,)))


def _live_text(value_uT: float, unit: Unit) -> str:
    """With a fixed number of places, so that it stands still as it changes."""
    return "–" if np.isnan(value_uT) else f"{value_uT / unit.size:z.3f} {unit.symbol}".replace("-", "−")


class LiveFieldCard(Card):
    def __init__(self, bench: Bench) -> None:
        rig, self._preferences = bench.rig, bench.preferences
        self.strength, self.chart = Label(role="muted"), Curves("Time (s)", "µT", dotted=True)
        picture = PictureButton(
            bench,
            self.chart,
            "field",
            lambda: caption_of(rig.setup.config.name, simulated=rig.setup.simulated),
        )
        super().__init__("Field at the probe", STRETCH, self.strength, picture, EnlargeButton())
        self._rig, self._history = rig, deque[tuple[float, ...]](maxlen=HISTORY)
        self.values, grid = [Label(role="reading") for _ in AXES], QGridLayout()
        grid.setVerticalSpacing(0)
        for index, (name, value) in enumerate(zip(COMPONENTS, self.values, strict=True)):
            grid.addWidget(Label(name, "muted"), 0, index)
            grid.addWidget(value, 1, index)
            grid.setColumnStretch(index, 1)
            value.setSizePolicy(value.sizePolicy().Policy.Ignored, value.sizePolicy().Policy.Fixed)
        self.chart.setAccessibleName("The field against time")
        self.chart.setMinimumHeight(120)
        self.add(grid, self.chart, grow=self.chart)
        self._doing: object = None
        rig.read.connect(self._note)
        redraw = QTimer(self, interval=REDRAW_MS)
        redraw.timeout.connect(self._draw)
        redraw.start()
        self._draw()

    def _note(self, reading: Reading) -> None:
        """Nothing is known of the field in a gap, or while a job ramps the coils or moves the probe."""
        rig, now_s = self._rig, time.monotonic()
        currents_A = rig.state.setpoints_A if rig.state.on_target is None else "held"
        before, self._doing = self._doing, (rig.jobs_begun, rig.is_free, currents_A)
        if self._history and (now_s - self._history[-1][0] > GAP_S or before != self._doing):
            self._history.append((now_s, np.nan, np.nan, np.nan))
        self._history.append((now_s, *reading.field_uT))

    def _draw(self) -> None:
        if not self._rig.is_open:
            self._history.clear()
        if not self._history:
            for value in self.values:
                value.setText("–")
            self.strength.setText("")
            self.chart.show_only(
                "Waiting for a reading." if self._rig.is_open else "Connect to see the field."
            )
        elif self.isVisible():
            times, *field = np.array(self._history).T
            unit = field_unit(field, self._preferences.unit)
            for value, component in zip(self.values, field, strict=True):
                value.setText(_live_text(component[-1], unit))
                value.setEnabled(bool(time.monotonic() - times[-1] < STALE_S))
            strength_uT = float(np.linalg.norm(self._history[-1][1:]))
            self.strength.setText("" if np.isnan(strength_uT) else f"|B| = {_live_text(strength_uT, unit)}")
            self.chart.name_axis("left", unit.symbol)
            self.chart.show_curves(
                times - time.monotonic(), dict(zip(COMPONENTS, unit.of(field), strict=True))
            )


class StageCard(Card):
    def __init__(self, bench: Bench) -> None:
        rig, self._messages = bench.rig, bench.messages
        self.position = OneLine(role="muted")
        self.home = Button("Home", partial(_run, rig, "Homing", HOMING, RigServer.home))
        self.origin = Button("Take as origin", self._find_origin, tip="Make this point (0, 0, 0)")
        super().__init__("Stage", STRETCH, self.origin, self.home)
        self._rig, self._at = rig, ""
        self.step = Choice({size: f"Jog {size:g} mm" for size in (0.1, 1, 10, 50)})
        self.step.choose(10)
        self.step.setFixedWidth(LABEL_PX + 22)
        self.jogs = {
            (title := f"{sign}{axis}"): Button(title, partial(self._jog, index, way))
            for index, axis in enumerate(AXES)
            for sign, way in (("−", -1), ("+", 1))
        }
        for button in self.jogs.values():
            button.setMinimumWidth(32)
            button.setStyleSheet("padding: 5px 2px")
        self.target = Triple((0, 0, 0))
        self.go = Button("Move", self._move)
        form = Form(LABEL_PX + 18)
        form.add("To (mm)", holder(row(self.target, self.go, grow=self.target)))
        self.target.setAccessibleName("To (mm)")
        self.step.setAccessibleName("Jog")
        self.add(self.position, row(self.step, *self.jogs.values(), gap=4), form, STRETCH)
        rig.changed.connect(self._refresh)
        rig.read.connect(self._note)
        self._refresh()

    def _jog(self, axis: int, way: int) -> None:
        step_mm = as_triple(way * self.step.value * np.eye(3)[axis])
        _run(
            self._rig, "Moving", f"The probe will move by {triple_text(step_mm)} mm.", RigServer.jog, step_mm
        )

    def _move(self) -> None:
        point_mm = self.target.vector()
        _run(self._rig, "Moving", _moving_to(self._rig, point_mm), RigServer.move_to, point_mm)

    def _find_origin(self) -> None:
        self._rig.run(RigJob("Reading the position", "", Order(RigServer.where), self._ask_for_origin))

    def _ask_for_origin(self, point_mm: Array) -> None:
        def take() -> None:
            asked_of.require_unchanged()
            if not rig.is_free:
                raise InputError("The rig is busy. Take the origin once it is idle.")
            rig.give_file(partial(rig.disconnect_rig, write))

        def write() -> None:
            assert rig.setup.path is not None
            save_rig(with_origin_at(rig.setup, point_mm), rig.setup.path, replaces=rig.setup)
            rig.choose(rig.source)
            origin = triple_text(rig.setup.config.stage.origin_mm)
            self._messages.post(
                "good", f"The origin is now at {origin} mm of the machine, in {rig.setup.path}."
            )

        rig = self._rig
        asked_of = Origin(rig=rig.description)
        words = [
            f"The point that is now {triple_text(point_mm)} mm becomes (0, 0, 0). Keep-out boxes stay on "
            "their obstacles. The rig is disconnected, and homes again before its next move."
        ]
        if rig.setup.calibration.coils:
            words.append("The coils were calibrated at the old origin, so calibrate them again.")
        Confirmation(self, "Take this point as the origin?", " ".join(words), "Take it", take).show()

    def _note(self, reading: Reading) -> None:
        self._at = "" if reading.position_mm is None else f"at {triple_text(reading.position_mm)} mm"
        self._refresh()

    def _refresh(self) -> None:
        rig = self._rig
        self.position.setText(self._at if rig.state.homed else "not homed")
        for button in (self.home, self.go):
            button.setEnabled(rig.is_free)
        for button in (self.origin, *self.jogs.values()):
            button.setEnabled(rig.is_free and rig.state.homed)


class FieldCard(Card):
    def __init__(self, rig: RigLink) -> None:
        self.state = Badge()
        self.null = Button("Null the field", self._null)
        self.off = Button("Coils off", rig.stop)
        super().__init__("Coils", self.state, STRETCH, self.null, self.off)
        self._rig = rig
        self.at, self.target, self.currents = Triple((0, 0, 0)), Triple((0, 0, 100)), Currents()
        self.set_field = Button("Set", lambda: self._set_field(self.target.vector()))
        self.set_currents = Button("Set", self._set_currents)
        self.measured = Paragraph(role="muted")
        form = Form(LABEL_PX)
        for title, field, button in (
            ("Field (µT)", self.target, self.set_field),
            ("Set at (mm)", self.at, None),
            ("Currents (A)", self.currents, self.set_currents),
        ):
            field.setAccessibleName(title)
            line = row(field, grow=field)
            line.addWidget(button) if button else line.addSpacing(60)
            form.add(title, holder(line))
        for button in (self.set_field, self.set_currents):
            button.setFixedWidth(52)
        content = scrolling(column(form, STRETCH))
        self.add(content, self.measured, grow=content)
        rig.changed.connect(self._refresh)
        rig.measured.connect(self._show_currents)
        ageing = QTimer(self, interval=AGEING_MS)
        ageing.timeout.connect(self._show_currents)
        ageing.start()
        self._refresh()

    def _null(self) -> None:
        self.target.put((0, 0, 0))  # or "Held" would stand beside another field
        self._set_field((0.0, 0.0, 0.0))

    def _set_field(self, center_uT: tuple[float, float, float]) -> None:
        at_mm = self.at.vector()
        warning = (
            f"{_moving_to(self._rig, at_mm)} Each coil will be tried with a small current. They will then "
            f"hold {triple_text(center_uT)} µT there, until you switch them off."
        )
        _run(self._rig, "Setting the field", warning, RigServer.set_field, center_uT, at_mm)

    def _set_currents(self) -> None:
        self._rig.run(ramp_to(self.currents.amperes()))

    def _show_currents(self) -> None:
        rig, state = self._rig, self._rig.state
        if not rig.setup.config.coils:
            text = "This rig has no coils."
        elif not rig.identities:
            text = "The currents are unknown until the rig is connected."
        elif state.currents_A is None:
            text = "The currents have yet to be measured."
        else:
            currents = ", ".join(f"{name} {value:z.4f} A" for name, value in state.currents_A.items())
            text = f"Measured {duration_text(max(time.time() - state.measured_s, 0))} ago: {currents}"
        self.measured.setText(text)

    def _refresh(self) -> None:
        rig, coils = self._rig, list(self._rig.setup.config.coils)
        self.currents.name_coils(coils)
        self.state.say(*(("Held", "good") if rig.state.on_target else ("Off target", "warning")))
        self.state.setVisible(rig.state.on_target is not None)
        self._show_currents()
        for button in (self.null, self.set_field, self.set_currents):
            button.setEnabled(rig.is_free and bool(coils))
        self.off.setEnabled(rig.is_free and rig.state.coils_on)
