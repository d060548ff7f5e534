"""Everything that can be worked out, and refused, before anything moves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from drivers.protocols import Magnetometer, sheet_of
from magmapper.acquire.field_control import REACH_FIELD_S, STEADY_MIN_S
from magmapper.acquire.plans.field_settings import PlannedSetting, check_sensor_range, planned_settings
from magmapper.acquire.plans.layout import Layout, candidates, lay_out
from magmapper.acquire.plans.plan_file import PlanFile, PlanSource, load_plan
from magmapper.acquire.plans.steps import Revisits, Step, list_steps
from magmapper.acquire.plans.sweep_path import (
    CORNERS,
    STILL_S,
    SweepPath,
    plan_path,
    reachable_corners,
    starting_point,
)
from magmapper.acquire.plans.sweep_plan import (
    FIRST_ROUND_S,
    check_sweep,
    require_sweeping_rig,
    sweep_pace,
    sweeping_s,
)
from magmapper.acquire.rigs.coil_bank import CoilBank
from magmapper.acquire.rigs.instruments import build_instruments
from magmapper.acquire.rigs.motion import Motion
from magmapper.acquire.rigs.rig_file import RigSetup
from magmapper.errors import InputError
from magmapper.files.scan_sensors import probe_sheets
from magmapper.physics.arrays import Array
from magmapper.physics.readings import Context, Setting

MAX_READINGS = 200_000
HOMING_S = 30.0
"""A guess, for the predicted duration."""


@dataclass(frozen=True, eq=False)
class PreparedScan:
    source: PlanFile
    setup: RigSetup
    settings: list[PlannedSetting]
    layout: Layout
    """Empty if the scan chooses its own points. Of a sweep, its check points."""
    one_pass: bool
    motion: Motion
    coils: CoilBank
    """Neither is connected: they serve for limits and timing."""
    is_adaptive: bool

    @cached_property
    def context(self) -> Context:
        """What a fit will know besides the readings."""
        setup, volume = self.setup, self.source.plan.volume
        return Context(
            volume=volume.volume() if volume else None,
            simulated=setup.simulated,
            settings=tuple(Setting(setting.name, setting.currents_A) for setting in self.settings),
            coils=setup.coils,
            tolerances=setup.tolerances,
            probes=probe_sheets(setup.sensors),
            probe_calibration=setup.calibration.probe.calibration if setup.calibration.probe else None,
        )

    @property
    def expectations(self) -> dict[str, float]:
        """What the design of a scan goes by, besides the context."""
        strengths = [float(np.linalg.norm(setting.center_uT or 0.0)) for setting in self.settings]
        return {"noise_uT": self.setup.noise_uT, "field_uT": max(strengths)}

    @property
    def passes(self) -> list[list[int]]:
        numbers = list(range(len(self.settings)))
        return [numbers] if self.one_pass else [[number] for number in numbers]

    def revisits(self, layout: Layout) -> Revisits:
        reference = self.source.plan.reference
        at_mm = np.array(reference.at_mm) if reference.at_mm else layout.points_mm[layout.order[0]]
        return Revisits(at_mm, reference.every)

    @cached_property
    def steps(self) -> list[Step]:
        if self.is_adaptive or not len(self.layout.order):
            return []
        revisits = Revisits(np.zeros(3), 0) if self.source.plan.is_sweep else self.revisits(self.layout)
        return list_steps(self.layout, self.passes, revisits)

    @cached_property
    def path(self) -> SweepPath | None:
        """The likely path of a sweep, or of its first round. It is planned anew once the field is set."""
        if not self.source.plan.is_sweep:
            return None
        pace = sweep_pace(self.source, self.setup, self.motion)
        seconds = sweeping_s(self.source, pace, self.besides_paths_s)
        return self.path_of(min(seconds, FIRST_ROUND_S) if self.is_adaptive else seconds)

    def path_of(self, seconds: float) -> SweepPath:
        """The likely path of a sweep that takes this long."""
        volume, first = self.context.volume, self.settings[0]
        assert volume is not None
        start = starting_point(
            volume, self.motion, volume.bounds_mm[1] if first.at_mm is None else first.at_mm
        )
        return plan_path(
            volume, self.motion, sweep_pace(self.source, self.setup, self.motion), seconds, start
        )

    @property
    def besides_paths_s(self) -> float:
        """What a sweep spends on all but its paths."""
        first = self.settings[0]
        return HOMING_S + self._opening_s({}, first) + self.after_first_path_s(first.currents_A)

    def after_first_path_s(self, first_A: dict[str, float]) -> float:
        """What a sweep then spends on all but its other paths, if its first currents are `first_A`."""
        volume, currents = self.context.volume, [first_A, *(one.currents_A for one in self.settings[1:])]
        assert volume is not None
        pace = sweep_pace(self.source, self.setup, self.motion)
        journey_s = pace.moving_s(float(np.linalg.norm(volume.half_size_mm))) + pace.settle_s
        checks = [step for step in self.steps if step.setting == 0]
        moves = [self.motion.move_time_s(a.position_mm, b.position_mm) for a, b in pairwise(checks)]
        checks_s = len(checks) * self.source.plan.dwell_s + sum(moves) + (journey_s if checks else 0.0)
        later = zip(currents, self.settings[1:], strict=False)
        openings_s = sum(journey_s + self._opening_s(before, setting) for before, setting in later)
        return len(self.settings) * checks_s + openings_s + self.coils.ramp_time_s(currents[-1], {})

    def _opening_s(self, before_A: dict[str, float], setting: PlannedSetting) -> float:
        if setting.center_uT is not None:
            return REACH_FIELD_S + STILL_S
        ramp_s = self.coils.ramp_time_s(before_A, setting.currents_A)
        return STILL_S + ramp_s + (STEADY_MIN_S if ramp_s and self.source.plan.steady_limit_s else 0.0)

    @cached_property
    def duration_s(self) -> float:
        """From homing to the last ramp down."""
        if self.path is not None:
            return self.besides_paths_s + len(self.settings) * float(self.path.times_s.sum())
        closed_loops = sum(setting.center_uT is not None for setting in self.settings)
        ramp_down = self.coils.ramp_time_s(self.settings[-1].currents_A, {})
        return HOMING_S + closed_loops * REACH_FIELD_S + sum(self.step_times_s(self.steps)) + ramp_down

    def step_times_s(self, steps: list[Step]) -> list[float]:
        """Each with its move and its change of currents. Raises InputError if a move has no route."""
        plan, times = self.source.plan, []
        steady_s = STEADY_MIN_S if plan.steady_limit_s else 0.0
        for before, step in zip([None, *steps], steps, strict=False):
            seconds = plan.dwell_s + self.motion.move_time_s((before or step).position_mm, step.position_mm)
            if before is None or before.setting != step.setting:
                old_A = self.settings[before.setting].currents_A if before else {}
                ramp_s = self.coils.ramp_time_s(old_A, self.settings[step.setting].currents_A)
                seconds += ramp_s + (steady_s if before or ramp_s else 0.0)
            times.append(seconds)
        return times

    def candidates(self) -> Array:
        return candidates(self.source, self.motion)

    def optimal_points(self, offered: Array, count: int) -> Array:
        from magmapper.design.optimal_points import optimal_points

        return offered[optimal_points(self.context, offered, count, **self.expectations)]


def prepare(plan: PlanSource, rig: RigSetup | None = None, layout: Layout | None = None) -> PreparedScan:
    """Check a plan against its rig, or against `rig`. A resumed scan brings its own `layout`."""
    source = load_plan(plan)
    setup, wanted = rig or source.load_rig(), source.plan
    instruments = build_instruments(setup)
    motion = Motion(setup.config.stage, instruments.stage, instruments.clock)
    coils = CoilBank(setup, instruments.supplies)
    if wanted.is_sweep:
        require_sweeping_rig(source, setup, motion, instruments.sensors)
        check_sweep(source, sweep_pace(source, setup, motion))
    if wanted.check_points or not wanted.is_sweep:
        _check_sampling(source, instruments.sensors)
    if wanted.reference.at_mm and (cause := motion.unreachable(np.array(wanted.reference.at_mm))):
        raise source.document.error(["reference", "at_mm"], f"the point {cause}.")

    def without_points(center_mm: Array) -> PreparedScan:
        settings = planned_settings(source, setup, coils, motion, center_mm)
        one_pass, is_adaptive = bool(wanted.one_pass), bool(wanted.target_uT)
        return PreparedScan(source, setup, settings, Layout.empty(), one_pass, motion, coils, is_adaptive)

    def choose(offered: Array, count: int) -> Array:
        return without_points(_center(source, offered)).optimal_points(offered, count)

    if layout is None:
        layout = Layout.empty() if wanted.target_uT else lay_out(source, motion, choose)
    if wanted.is_sweep:
        points = np.vstack([_swept_points(source, motion), layout.points_mm])
    else:
        points = candidates(source, motion) if wanted.target_uT else layout.points_mm
    prepared = replace(without_points(_center(source, points)), layout=layout)
    if (readings := len(layout.points_mm) * len(prepared.settings)) > MAX_READINGS:
        raise source.document.error(
            ["points"], f"{readings:,} readings are over the limit of {MAX_READINGS:,}."
        )
    check_sensor_range(source, setup, prepared.settings, points, instruments.sensor.range_uT)
    ways = [prepared]
    if wanted.one_pass is None and len(prepared.settings) > 1 and not wanted.is_sweep:
        ways.append(replace(prepared, one_pass=True))
    try:
        return min(ways, key=lambda way: way.duration_s)
    except InputError as error:
        raise source.document.error(["points"], str(error)) from None


def _swept_points(source: PlanFile, motion: Motion) -> Array:
    """Where a sweep meets its strongest fields. Beyond the travel it is refused, as dwells are."""
    assert source.plan.volume is not None
    volume = source.plan.volume.volume()
    surface = volume.surface_points(CORNERS)
    nearest = np.array([motion.nearest_in_travel(point) for point in surface])
    if not (source.plan.skip_unreachable or np.allclose(nearest, surface)):
        cause = motion.unreachable(surface[np.linalg.norm(nearest - surface, axis=1).argmax()])
        remedy = "Change the volume, or add `skip_unreachable: true`."
        raise source.document.error(["volume"], f"the point {cause}. {remedy}")
    try:
        return reachable_corners(volume, motion)
    except InputError as error:
        raise source.document.error(["volume"], str(error)) from None


def _center(source: PlanFile, points: Array) -> Array:
    volume = source.plan.volume
    return np.array(volume.center_mm) if volume else (points.min(axis=0) + points.max(axis=0)) / 2


def _check_sampling(source: PlanFile, sensors: Sequence[Magnetometer]) -> None:
    if any(sheet_of(sensor).sets_pace for sensor in sensors):
        return  # a dwell then holds as many samples as come
    plan, conversion_s = source.plan, sum(sensor.conversion_s for sensor in sensors)
    if plan.sample_rate_hz * conversion_s > 1:
        cause = f"the sensor takes at most {1 / conversion_s:.0f} samples a second."
        raise source.document.error(["sample_rate_hz"], cause)
