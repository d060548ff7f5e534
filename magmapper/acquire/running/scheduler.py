"""Working through a scan's agenda on an opened rig. It emits events and takes commands, and knows no GUI."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from magmapper.acquire import events
from magmapper.acquire.faults import RigFault
from magmapper.acquire.field_control import reach_field, wait_until_steady
from magmapper.acquire.plans.preparation import PreparedScan
from magmapper.acquire.plans.steps import Step
from magmapper.acquire.rig import Rig
from magmapper.acquire.running.agenda import Agenda, with_retakes
from magmapper.acquire.running.dwelling import Dwell
from magmapper.acquire.running.inbox import Inbox
from magmapper.acquire.running.recording import Recorder
from magmapper.acquire.running.stall_watch import FIRST_DOUBT, StallWatch, Visit
from magmapper.acquire.running.sweep_agenda import SweepAgenda
from magmapper.acquire.wording import triple_text
from magmapper.files.atomic import CannotStore
from magmapper.files.scan_record import REFERENCE_POINT
from magmapper.physics.arrays import Array

LOOK_S = 1.0
"""The longest dwell of a tour that tests whether the probe moves."""
PAUSE_POLL_S = 0.05
AnyAgenda = TypeVar("AnyAgenda", bound=Agenda | SweepAgenda)


@dataclass(frozen=True)
class Commands:
    """Any thread may give these. They take effect between dwells, or between the legs of a sweep."""

    go: threading.Event = field(default_factory=threading.Event)
    """Cleared to pause."""
    retakes: Inbox[Collection[int]] = field(default_factory=Inbox)
    notes: Inbox[str] = field(default_factory=Inbox)
    """The operator's, for the log."""


@dataclass(eq=False)
class Scheduler(ABC, Generic[AnyAgenda]):
    """What dwell scans and sweeps share."""

    prepared: PreparedScan
    agenda: AnyAgenda
    rig: Rig
    recorder: Recorder
    commands: Commands
    emit: events.Listener
    zero_s: float
    """When the scan began, by the rig's clock."""
    _setting: int | None = None
    """The one that is on, and steady."""
    _step: Step | None = None
    _paused_s: float = 0.0
    _began_s: float = 0.0
    _watches: dict[int, list[StallWatch]] = field(default_factory=dict)
    """By coil setting."""

    @property
    def elapsed_s(self) -> float:
        return self.rig.clock.now() - self.zero_s

    @property
    def _working_s(self) -> float:
        """Of this run, without its pauses."""
        return self.elapsed_s - self._began_s - self._paused_s

    @property
    def progress(self) -> events.Progress:
        agenda = self.agenda
        remaining_s = None if agenda.total is None else agenda.remaining_s
        return events.Progress(agenda.done, agenda.total, self.elapsed_s, remaining_s, agenda.unit)

    @property
    def doubt(self) -> str:
        """Of a reading that has ceased to change, where nothing shows that it should have changed."""
        flat = [one for each in self._watches.values() for one in each if one.moves >= FIRST_DOUBT]
        if (first := min(flat, key=lambda one: one.since_s, default=None)) is None:
            return ""
        return (
            f"Warning: from {first.since_s:.0f} s on, {first.sensor.name} read the same from point to point, "
            "within its noise. Unless the field is that even, the probe did not move."
        )

    def run(self) -> None:
        """Returns when nothing is left to do. The caller makes the rig safe."""
        rig, listeners = self.rig, (self.rig.on_note, self.rig.on_spoiled)
        rig.on_note, rig.on_spoiled = self.note, self._keep_spoiled
        try:
            if self.recorder.segment:
                self._began_s = self.elapsed_s
                self.recorder.log(self.elapsed_s, f"Segment {self.recorder.segment} began.")
            if len(self.agenda) or self.prepared.is_adaptive:
                self.emit(events.Activity("Homing"))
                rig.home()
            self._work()
            if self._setting is not None:
                self._watch(self._setting, None)
            if self.agenda.target:
                self.recorder.update(target=self.agenda.target)
        finally:
            rig.on_note, rig.on_spoiled = listeners
            self.commands.retakes.close()
            with suppress(CannotStore):
                self._hear_retakes()  # for a resume to make
                self._hear_notes()

    def note(self, text: str) -> None:
        self.recorder.log(self.elapsed_s, text)
        self.emit(events.Note(text))

    @abstractmethod
    def _work(self) -> None:
        """All that follows homing."""

    def _obey_commands(self) -> None:
        self._hear_notes()
        if not self.commands.go.is_set():
            self._pause()
        self.rig.sleep(0)  # notices an abort

    def _hear_notes(self) -> None:
        for text in self.commands.notes.taken():
            self.note(text)

    def _hear_retakes(self) -> None:
        for points in self.commands.retakes.taken():
            self.recorder.update(retakes=with_retakes(self.recorder.record, points))
            self.agenda.replan(self.recorder.record)

    def _pause(self) -> None:
        since_s = self.elapsed_s
        self.recorder.log(since_s, "Paused.")
        self.emit(events.Paused())
        while not self.commands.go.wait(PAUSE_POLL_S):
            self.rig.sleep(0)
            self._hear_notes()
        self._paused_s += self.elapsed_s - since_s
        self.recorder.log(self.elapsed_s, "Went on.")
        self.emit(events.Resumed())
        self.agenda.replan(self.recorder.record)  # which starts at the reference point

    def _take(self, step: Step, sampling: tuple[float, float] | None = None) -> None:
        """`sampling` gives the seconds and the rate, in place of the plan's."""
        rig, plan, currents = self.rig, self.prepared.source.plan, self._currents(step.setting)
        self.emit(events.Heading(step))
        rig.move_to(step.position_mm)
        if step.setting != self._setting:
            self._switch(step.setting, currents)
        self._step = step
        dwell = rig.dwell(*sampling or (plan.dwell_s, plan.sample_rate_hz))
        self._step = None
        self.recorder.add(step, dwell, rig.coils.setpoints_A, self.zero_s)
        if step.point != REFERENCE_POINT and not plan.is_sweep:
            self.agenda.done += 1
        self.emit(
            events.Measured(
                step,
                dwell.field_uT,
                dwell.sigma_uT,
                dwell.currents_A,
                int(dwell.spikes.sum()),
                self.progress,
                dwell.measured_uT,
            )
        )
        self._watch(step.setting, Visit.of_dwell(dwell, step.position_mm, self.zero_s))
        self.recorder.check_room()

    def _watch(self, setting: int, visit: Visit | None) -> None:
        """Stop if the readings do not follow the stage. None stands for the end of the setting's visits."""
        rig, setup = self.rig, self.prepared.setup
        if not self.prepared.source.plan.check_motion or rig.sensors.by_hand:
            return
        if setting not in self._watches:
            moving = [index for index, sensor in enumerate(setup.sensors) if not sensor.is_reference]
            self._watches[setting] = [StallWatch(setup, index, self._currents(setting)) for index in moving]
        last_doubt = 2 if self.prepared.path else 1  # a sweep's last leg may be too short to show a change
        for watch in self._watches[setting]:
            if visit:
                watch.see(visit)
            if watch.finds_stall(self._points_mm, self._look, None if visit else last_doubt):
                # Under another setting the readings may have stood still for longer.
                since_s = min(one.since_s for each in self._watches.values() for one in each if one.moves)
                withdrawn = self.recorder.record.header.get("withdrawn_s", [])
                self.recorder.update(withdrawn_s=[*withdrawn, [since_s, self.elapsed_s]])
                raise RigFault(
                    f"{watch.sensor.name} reads the same wherever the stage is sent, so the probe does not "
                    f"move, or the sensor has hung. The readings from {since_s:.0f} s on are "
                    "withdrawn. Check the motors, their couplings, the probe's mount and the sensor's wires. "
                    "If the field is too even for this sensor, put `check_motion: false` in the plan."
                )

    def _look(self, at_mm: Array) -> Visit:
        plan = self.prepared.source.plan
        self.emit(events.Activity("The reading has not changed. Testing whether the probe moves"))
        self.rig.move_to(at_mm)
        dwell = self.rig.dwell(min(plan.dwell_s, LOOK_S), plan.sample_rate_hz)
        return Visit.of_dwell(dwell, at_mm, self.zero_s)

    def _points_mm(self) -> Array:
        if isinstance(self.agenda, SweepAgenda):
            return self.agenda.path.waypoints_mm
        return self.prepared.candidates() if self.prepared.is_adaptive else self.prepared.layout.points_mm

    def _switch(self, setting: int, currents_A: dict[str, float]) -> None:
        name, limit_s = self.prepared.settings[setting].name, self.prepared.source.plan.steady_limit_s
        changing = (
            self._setting is not None or any(currents_A.values()) or any(self.rig.coils.setpoints_A.values())
        )
        if changing:
            self.emit(events.Activity(f"Ramping the coils to setting {name}"))
            self._ramp(currents_A)
        if limit_s and (changing or self.recorder.segment):
            self.emit(events.Activity("Waiting for a steady reading"))
            if not wait_until_steady(self.rig, limit_s):
                self.note(f"The reading was still changing after {limit_s:g} s. Going on all the same.")
        self._setting = setting

    def _ramp(self, currents_A: dict[str, float]) -> None:
        rig, described = self.rig, {coil.name: coil for coil in self.rig.setup.coils}
        before_A = dict(rig.coils.setpoints_A)
        steps_A = {name: now - before_A[name] for name, now in rig.set_currents(currents_A).items()}
        changed = [name for name, step_A in steps_A.items() if step_A]
        if changed and described.keys() >= set(changed) and rig.motion.target_mm is not None:
            rig.sensors.expect_change(
                rig.motion.target_mm,
                lambda at: np.sum(
                    [steps_A[name] * described[name].field_per_ampere(at) for name in changed], 0
                ),
            )

    def _currents(self, setting: int) -> dict[str, float]:
        """Those of a `center_uT` are found once and stored, so that a resumed scan has the very same."""
        stored, planned = list(self.recorder.record.header["settings"]), self.prepared.settings[setting]
        if stored[setting]["currents_A"] is None:
            assert planned.center_uT is not None and planned.at_mm is not None
            self.emit(events.Activity(f"Setting the field to {triple_text(planned.center_uT)} µT"))
            # The loop leaves alone what it does not need, such as the last setting's gradient coil.
            self.rig.set_currents(dict.fromkeys(self.rig.coils.names, 0.0))
            self.rig.move_to(planned.at_mm)
            state = reach_field(self.rig, planned.center_uT, on_note=self.note)
            stored[setting] = stored[setting] | {"currents_A": state.currents_A}
            self.recorder.update(settings=stored)
            self._setting = setting
        return stored[setting]["currents_A"]

    def _keep_spoiled(self, dwell: Dwell, cause: str) -> None:
        if self._step is not None:
            self.recorder.add(self._step, dwell, self.rig.coils.setpoints_A, self.zero_s, bad=True)
            self.recorder.log(
                self.elapsed_s, f"Dwell {len(self.recorder.record.dwells) - 1} is bad. {cause}."
            )


@dataclass(eq=False)
class DwellScheduler(Scheduler[Agenda]):
    def _work(self) -> None:
        if (len(self.agenda) and self.prepared.one_pass) or self.prepared.is_adaptive:
            for setting in range(len(self.prepared.settings)):
                self._currents(setting)
        while step := self._next_step():
            self._take(step)

    def _next_step(self) -> Step | None:
        self._obey_commands()
        self._hear_retakes()
        return self.agenda.next_step(self.recorder.record)
