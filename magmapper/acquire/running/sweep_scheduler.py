"""Working through a sweep on an opened rig."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from drivers.protocols import sheet_of
from magmapper.acquire import events
from magmapper.acquire.plans.sweep_path import STILL_S, SweepPath, plan_path, starting_point
from magmapper.acquire.plans.sweep_plan import FIRST_ROUND_S, stretch_s, sweep_pace, sweeping_s
from magmapper.acquire.running.leg_taking import SAMPLE_RATE_HZ, LegTaker, axis_delays_s
from magmapper.acquire.running.scheduler import Scheduler
from magmapper.acquire.running.stall_watch import PARTS_OF_LEG, Visit
from magmapper.acquire.running.sweep_agenda import SweepAgenda
from magmapper.acquire.wording import duration_text
from magmapper.files.scan_legs import Leg
from magmapper.files.scan_sensors import columns_of
from magmapper.physics.geometry.volumes import Volume

OVERRUN_S = 5.0
"""A sweep that will end this much later than planned says so."""


@dataclass(eq=False)
class SweepScheduler(Scheduler[SweepAgenda]):
    _under_way_s: float = 0.0
    """Of the present leg."""

    @property
    def progress(self) -> events.Progress:
        between, seconds = super().progress, self._under_way_s
        remaining_s = None if between.remaining_s is None else max(between.remaining_s - seconds, 0.0)
        return replace(between, done=between.done + int(seconds), remaining_s=remaining_s)

    @property
    def _volume(self) -> Volume:
        assert self.prepared.context.volume is not None
        return self.prepared.context.volume

    def _work(self) -> None:
        agenda = self.agenda
        for setting in range(len(self.prepared.settings)):
            if agenda.legs[setting] or self.prepared.is_adaptive:
                self._open(setting)
                self._sweep(setting)
            if self.prepared.is_adaptive:
                self._sweep_to_target()
            while agenda.checks[setting]:
                self._obey_commands()
                self._take(agenda.checks[setting][0])
                agenda.replan(self.recorder.record)

    def _open(self, setting: int) -> None:
        """Reach the setting and dwell where the sweep goes on. The first time, plan for the time left."""
        agenda, rig = self.agenda, self.rig
        self._currents(setting)
        if agenda.is_planned:
            start = agenda.path.waypoints_mm[(agenda.legs[setting] or [-1])[0]]
        else:
            here = rig.motion.position() if rig.motion.target_mm is None else rig.motion.target_mm
            start = starting_point(self._volume, rig.motion, here)
        self._obey_commands()
        rate_hz = min(SAMPLE_RATE_HZ, 1 / rig.sensors.conversion_s) / 2  # which leaves room to stagger them
        self._take(agenda.opening(setting, start), (STILL_S, rate_hz))
        if not agenda.is_planned:
            self._plan(start)

    def _plan(self, start: np.ndarray) -> None:
        prepared, rig, stage = self.prepared, self.rig, self.prepared.setup.config.stage
        pace = sweep_pace(prepared.source, prepared.setup, rig.motion)
        limit_s = prepared.source.plan.sweep_limit_s
        other_s = self._working_s + prepared.after_first_path_s(self._currents(0))
        seconds = sweeping_s(prepared.source, pace, other_s)
        if prepared.is_adaptive:
            seconds = min(seconds, FIRST_ROUND_S)
        if (total_s := other_s + seconds * len(prepared.settings)) > limit_s + OVERRUN_S:
            self.note(
                f"Homing, the coils and the dwells leave too little of {limit_s:g} s to sweep in. "
                f"The scan will take about {duration_text(total_s)}."
            )
        sweep = {
            "path": plan_path(self._volume, rig.motion, pace, seconds, start).to_dict(),
            "stretch_s": stretch_s(self._volume, pace, limit_s if prepared.is_adaptive else seconds),
            "turn": stage.turn.tolist(),
            "origin_mm": stage.origin_mm,
            "dwell_approach": rig.motion.approach.tolist(),
            "delays_s": [axis_delays_s(sensor) for sensor in rig.sensors.drivers],
            "step_counts": [sheet_of(sensor).step_counts for sensor in rig.sensors.drivers],
        }
        self.recorder.update(sweep=sweep)
        self.agenda.replan(self.recorder.record)

    def _sweep(self, setting: int) -> None:
        while self.agenda.legs[setting]:
            self._obey_commands()
            labels = {
                "leg": self.agenda.legs[setting][0],
                "setting": setting,
                "segment": self.recorder.segment,
            }
            self.rig.patiently(partial(self._take_leg, labels))
            if len((leg := self.recorder.record.legs[-1]).samples) >= PARTS_OF_LEG:
                self._watch(setting, Visit.of_leg(leg, self.agenda.path.waypoints_mm[labels["leg"] + 1]))

    def _take_leg(self, labels: dict[str, int]) -> None:
        LegTaker(self.rig, self.recorder.record.header, labels, self.zero_s, self._keep).take(
            self.agenda.path
        )

    def _keep(self, piece: Leg) -> None:
        self.recorder.add_piece(piece)
        row, motion = piece.row, self.rig.motion
        self._under_way_s = min(piece.last_s - float(row["t_s"]), self.agenda.path.times_s[row["leg"]])
        if row["ended"]:
            self._under_way_s = 0.0
            self.agenda.replan(self.recorder.record)
        if row["bad"]:
            self.recorder.log(self.elapsed_s, f"Leg {len(self.recorder.record.legs) - 1} is bad.")
        elif len(piece.samples):
            at_mm = piece.reports["position_mm"][-1] if len(piece.reports) else row["from_mm"]
            sensor, counts = self.prepared.setup.sensors[0], piece.samples["counts"][-1, columns_of(0)]
            measured = sensor.measured_uT(counts)
            self.emit(
                events.Swept(motion.to_experiment(at_mm), sensor.field_uT(counts), self.progress, measured)
            )
        self._hear_notes()
        self.recorder.check_room()

    def _sweep_to_target(self) -> None:
        from magmapper.design.sweep_rounds import Rounds

        plan, agenda = self.prepared.source.plan, self.agenda
        assert plan.target_uT is not None
        rounds = Rounds(plan.target_uT, plan.sweep_limit_s)
        while True:
            self.emit(events.Activity("Fitting the sweep so far"))
            path, record = agenda.path, self.recorder.record
            swept_s = float(path.times_s.sum())
            advice = rounds.advise(
                record.readings(), swept_s, plan.sweep_limit_s - max(self._working_s, swept_s)
            )
            if not advice.more_s:
                agenda.target = {"uT": plan.target_uT, "met": advice.met, "message": advice.message}
                return
            self.recorder.log(self.elapsed_s, advice.message)
            corners = path.waypoints_mm
            more = plan_path(self._volume, self.rig.motion, path.pace, advice.more_s, corners[-1], corners)
            longer = SweepPath(np.vstack([corners, more.waypoints_mm[1:]]), path.pace)
            self.recorder.update(sweep=record.header["sweep"] | {"path": longer.to_dict()})
            agenda.replan(self.recorder.record)
            self._sweep(0)
