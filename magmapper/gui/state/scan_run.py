"""The scan that is running, or the one that was last run or opened."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QObject, QTimer, Signal

from magmapper.acquire import events
from magmapper.acquire.faults import Stopped
from magmapper.acquire.plans.plan_file import PlanFile, parse_plan
from magmapper.acquire.wording import triple_text
from magmapper.analysis.shimming import Shim
from magmapper.errors import InputError, MagmapperError
from magmapper.files.scan_file import is_scan
from magmapper.fit.live_map import live_map
from magmapper.gui.background import jobs
from magmapper.gui.background.children import Job, Worker
from magmapper.gui.background.rig_messages import Order
from magmapper.gui.background.rig_server import RigServer
from magmapper.gui.state.messages import Messages
from magmapper.gui.state.origin import Made
from magmapper.gui.state.preferences import Preferences
from magmapper.gui.state.rig_link import RigJob, RigLink, source_of
from magmapper.gui.titles import Action, currents_text
from magmapper.maps.field_map import FieldMap
from magmapper.physics.arrays import Array
from magmapper.physics.measurement.model import channel_values

LIVE_POLL_MS = 250


SCANNING = "Scanning"


def scan_warning(plans: Sequence[PlanFile], name: str) -> str:
    """What scanning these plans will do to the rig called `name`."""
    lines = []
    for plan in (one.plan for one in plans):
        where = f"a {plan.volume.volume().describe()}" if plan.volume else "the listed points"
        settings = [
            f"make {triple_text(one.center_uT)} µT"
            if one.center_uT
            else f"carry {currents_text(one.currents_A)}"
            for one in plan.settings
            if one.center_uT or one.currents_A
        ]
        coils = f"The coils will {', then '.join(settings)}." if settings else "No coil is switched on."
        lines.append(f"{plan.name}: the probe will move through {where}. {coils}")
    return "\n\n".join([f"The stage of {name} will first home, unless it has done so.", *lines])


class Row(NamedTuple):
    point: int
    setting: int
    role: str
    position_mm: Array
    values_uT: Array
    """Bx, By, Bz and |B|, with NaN for what the main sensor does not give."""


class ScanRun(QObject):
    changed = Signal()
    mapped = Signal(object)
    """The map of the points so far, or None."""
    stored = Signal(Path)
    """A run has ended, and left a scan there."""
    ended = Signal()
    plan_taken = Signal(object)
    """The `PlanFile` of a scan that is about to be carried on, or that could be."""

    def __init__(self, rig: RigLink, preferences: Preferences, messages: Messages) -> None:
        super().__init__(rig)
        self._rig, self._preferences, self._messages = rig, preferences, messages
        self.output: Path | None = None
        self.plan: PlanFile | None = None
        self.course: jobs.Course | None = None
        self.rows: list[Row] = []
        """Without the visits to the reference point. A retake replaces its row."""
        self.swept_mm: list[Array] = []
        """Where a sweep has been."""
        self.progress = events.Progress(0, None, 0.0, None)
        self.status = self.activity = self._last_words = ""
        self.probe_mm: Array | None = None
        self.is_running = self.wants_pause = self.is_simulated = False
        self._row_of: dict[tuple[int, int], int] = {}
        self._live, self._is_map_stale = Worker(), False
        self._live_timer = QTimer(self, interval=LIVE_POLL_MS)
        self._live_timer.timeout.connect(self._refresh_map)

    @property
    def can_continue(self) -> bool:
        return self.status in ("stopped", "failed", "killed", "incomplete")

    @property
    def is_sweep(self) -> bool:
        return self.plan is not None and self.plan.plan.is_sweep

    @property
    def can_retake(self) -> bool:
        return bool(self.rows) and not self.is_sweep and (self.is_running or self._rig.is_free)

    def start(self, plan: PlanFile) -> None:
        self._preferences.folder.mkdir(parents=True, exist_ok=True)
        self._launch(plan, self._preferences.new_file(plan.plan.name, ".h5"), resume=False, retake=[])

    def carry_on(self) -> None:
        self._launch_again(resume=True, retake=[])

    def retake(self, points: list[int]) -> None:
        if self.is_running:
            self._rig.tell(RigServer.retake, points)
            self._messages.log(f"To be measured again: {', '.join(map(str, points))}.")
        else:
            self._launch_again(resume=False, retake=points)

    def refine(self, made: Made[Shim], scan: Path, done: Callable[[Shim], None]) -> None:
        """Scan that scan's points at the shim's currents and correct those, for as long as that helps."""
        shim, plan = made.value, jobs.stored_plan(scan)
        output = self._preferences.new_file(f"{scan.stem} refined", ".h5", for_shim=True)
        warning = (
            f"The probe will go to the points of {scan.name} again, up to three times. The coils will carry "
            f"{currents_text(shim.currents_A)}, and then corrections of that."
        )
        order = Order(RigServer.refine, (shim, plan.document.text, plan.path, output))
        self._preferences.folder.mkdir(parents=True, exist_ok=True)
        self._run(RigJob("Refining the shim", warning, order, done, origin=made.origin), plan, output)

    def note(self, text: str) -> None:
        self._rig.tell(RigServer.note, text)

    def set_paused(self, paused: bool) -> None:
        self.wants_pause = paused
        self._rig.tell(RigServer.set_paused, paused)
        self.changed.emit()

    def show_stored(self, scan: jobs.StoredScan) -> None:
        if self.is_running:
            return
        if is_new := scan.path != self.output:
            self._forget()
        facts, self.output, self.course = scan.facts, scan.path, scan.course
        self.plan = parse_plan(scan.plan_text, scan.plan_path)
        self.status = facts["status"]
        self.activity = ""
        self.is_simulated = facts["simulated"]
        self._take_rows(jobs.Snapshot(scan.readings))
        total = facts["points_planned"] and facts["points_planned"] * len(scan.course.settings)
        self.progress = events.Progress(len(self.rows), total, scan.elapsed_s, None)
        if self.is_sweep:
            self.progress = events.Progress(facts["points"], None, scan.elapsed_s, None, "readings")
        if self.can_continue and is_new:
            self.plan_taken.emit(self.plan)
            actions: list[Action] = [("Continue the scan", self.carry_on)]
            if self._preferences.text("unfinished") == str(scan.path):
                actions.append(("Leave it unfinished", partial(self._preferences.keep, "unfinished", "")))
            self._messages.post("warning", f"The scan {scan.path} was interrupted.", actions)
        self.changed.emit()

    def close(self) -> None:
        self._live_timer.stop()
        self._live.cancel()

    def _forget(self) -> None:
        self.rows, self._row_of, self.swept_mm, self.course = [], {}, [], None
        self.progress = events.Progress(0, None, 0.0, None)
        self.mapped.emit(None)
        self.changed.emit()

    def _launch_again(self, *, resume: bool, retake: list[int]) -> None:
        assert self.plan is not None and self.output is not None
        if not self._rig.is_open:
            # If the scan's rig file has gone the chosen rig is tried, and refused unless it is the same.
            with suppress(InputError):
                self._rig.choose(source_of(self.plan.load_rig(), self.plan.plan.rig))
        self.plan_taken.emit(self.plan)
        self._launch(self.plan, self.output, resume=resume, retake=retake)

    def _launch(self, plan: PlanFile, output: Path, *, resume: bool, retake: list[int]) -> None:
        order = Order(RigServer.scan, (plan.document.text, plan.path, output, resume, retake))
        job = RigJob(SCANNING, scan_warning([plan], self._rig.setup.config.name), order)
        self._run(replace(job, after=output if resume or retake else None), plan, output)

    def _run(self, job: RigJob, plan: PlanFile, output: Path) -> None:
        def began() -> None:
            self.plan, self.output, self.is_simulated = plan, output, self._rig.setup.simulated
            self.is_running, self.wants_pause = True, False
            self.status, self.activity, self._last_words = "starting", "Connecting", ""
            self._live_timer.start()
            if job.after is None:
                self._forget()
            self.changed.emit()

        def done(result: Any) -> None:
            ended(None)
            if job.done:
                job.done(result)

        ended = partial(self._ended, self.status if job.after else "")
        self._rig.run(replace(job, done=done, failed=ended, told=self._hear, began=began))

    def _hear(self, message: Any) -> None:
        match message:
            case jobs.Course():
                if self._last_words:  # the next round of a shim
                    self._last_words = ""
                    self._forget()
                self.course = message
                self._rig.tell(RigServer.set_paused, self.wants_pause)
            case jobs.Snapshot(readings):
                if not (self.rows or self.swept_mm):
                    self._take_rows(message)
                if len(readings):
                    fit = partial(live_map, readings)
                    self._live.submit(Job("Mapping", fit, self._show_map, self._no_map))
            case events.Started(output, progress):
                self.status, self.progress, self.output = "running", progress, output
                self._preferences.keep("unfinished", str(output.absolute()))
                self._messages.log(f"The scan's file is {output}.")
            case events.Activity(text):
                self.activity = text
            case events.Heading(step):
                name = "Reference point" if step.role == "reference" else f"Point {step.point}"
                self.activity = f"{name} at {triple_text(step.position_mm)} mm"
                self.probe_mm = step.position_mm
            case events.Measured(step=step):
                self.progress, self._is_map_stale = message.progress, True
                values_uT = np.r_[message.field_uT, np.nan]
                if np.isnan(values_uT).all() and message.measured_uT is not None:
                    values_uT[3] = message.measured_uT[0]
                self._add(Row(step.point, step.setting, step.role, step.position_mm, values_uT))
            case events.Swept(position_mm=position_mm, progress=progress):
                self.progress, self.probe_mm, self._is_map_stale = progress, position_mm, True
                self.activity = f"Sweeping through {triple_text(position_mm.round())} mm"
                self.swept_mm.append(position_mm)
            case events.Paused():
                coils = ", and the coils stay on" if self._rig.state.coils_on else ""
                self.status, self.activity = "paused", f"The stage stands still{coils}"
            case events.Resumed():
                self.status = "running"
            case events.Finished(status, text):
                self.status, self._last_words = status, text
        self.changed.emit()

    def _take_rows(self, snapshot: jobs.Snapshot) -> None:
        one, self.rows, self._row_of = snapshot.readings.select(snapshot.readings.probe == 0), [], {}
        if self.is_sweep:
            self.swept_mm = list(one.positions_mm[one.roles == "map"])
            one = one.select(one.roles == "check")
        names = one.rows.tolist(), one.setting.tolist(), one.roles.tolist()
        for values in zip(
            *names, one.positions_mm, np.c_[one.field_uT, channel_values(one)[:, 3]], strict=True
        ):
            self._add(Row(*values))

    def _add(self, row: Row) -> None:
        if row.role != "reference":
            index = self._row_of.setdefault((row.point, row.setting), len(self.rows))
            self.rows[index : index + 1] = [row]

    def _refresh_map(self) -> None:
        if self._is_map_stale and not self._live.is_busy:
            self._is_map_stale = False
            self._rig.tell(RigServer.snapshot)

    def _show_map(self, field_map: FieldMap | None) -> None:
        if field_map:
            self.mapped.emit(field_map)

    def _no_map(self, error: MagmapperError) -> None:
        self._messages.log(f"The live map could not be refreshed. {error.message}")

    def _ended(self, status_before: str, error: MagmapperError | None) -> None:
        assert self.output is not None
        self.close()
        if not self._last_words:
            self.status = status_before if self.status == "starting" else "killed"
        self.is_running, self.activity, self.probe_mm = False, "", None
        if self.status == "complete":
            self._preferences.keep("unfinished", "")
        if error and not (isinstance(error, Stopped) and self._last_words):
            self._messages.fail(error, [("Continue the scan", self.carry_on)] if self.can_continue else [])
        elif self.status == "complete":
            tone = "warning" if self._last_words.startswith("Warning") else "good"
            self._messages.post(tone, f"The scan is complete. {self._last_words}")
        else:
            self._messages.post(
                "info", self._last_words.replace("\n", " "), [("Continue the scan", self.carry_on)]
            )
        self.changed.emit()
        if (self.rows or self.swept_mm) and self.status and is_scan(self.output):
            self.stored.emit(self.output)
        self.ended.emit()
