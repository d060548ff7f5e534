"""Whether a rig can sweep, how fast, and how much of a plan's time is left for it."""

from collections.abc import Sequence

import numpy as np

from drivers.motion import SLOWEST_MM_S
from drivers.protocols import Magnetometer, sheet_of
from magmapper.acquire.plans.plan_file import PlanFile
from magmapper.acquire.plans.plan_schema import MAX_OPTIMAL_POINTS
from magmapper.acquire.plans.sweep_path import Pace, shortest_sweep_s
from magmapper.acquire.rigs.motion import Motion
from magmapper.acquire.rigs.rig_file import RigSetup
from magmapper.physics.geometry.volumes import Volume

SLOWEST_SAMPLE_S = 0.5
"""A slower sensor smears each sample along the path, and leaves no time to ask the stage where it is."""
LEAST_SHARE = 1 / 3
"""This much of the plan's duration is swept, however long homing and setting the field take."""
STRETCH_S = 0.2
"""The least that is averaged into one reading: ten cycles of the mains."""
STRETCHES_ACROSS = 16
"""A reading spans at most this share of the volume's width."""
CROSSING_S = STRETCHES_ACROSS * STRETCH_S
"""Unless the plan says otherwise, the volume's width takes this long at least. Up to there, speed closes the
path's gaps and outruns the room's wander. Beyond, it adds readings, and time spent on speeding up."""
ENOUGH_READINGS = 800
"""Readings closer along the path add little that the field could use, and make every fit slower."""
FIRST_ROUND_S = 60.0
"""Of a sweep to a target."""
SHORT_DWELL_S, SHORT_VISIT_S, FEWEST_SHORT_DWELLS = 1.0, 6.0, 30
"""What is offered in place of a sweep. A visit includes the move and the settling."""


def require_sweeping_rig(
    source: PlanFile, setup: RigSetup, motion: Motion, sensors: Sequence[Magnetometer]
) -> None:
    """Refuse instruments that cannot measure in motion, and offer what comes nearest."""
    causes = []
    if motion.reporting_stage is None:
        causes.append(f"the stage ({setup.config.stage.driver}) cannot report its position while it moves")
    for sensor in sensors:
        if sheet_of(sensor).by_hand or sensor.conversion_s > SLOWEST_SAMPLE_S:
            causes.append(f"the sensor ({sensor.name}) is too slow to be read in motion")
    if causes:
        count = round(source.plan.sweep_limit_s / SHORT_VISIT_S)
        raise source.document.error(
            ["points"],
            f"{causes[0]}, so this rig cannot sweep. Short dwells come nearest: write `points: {{pattern: "
            f"optimal, count: {min(max(count, FEWEST_SHORT_DWELLS), MAX_OPTIMAL_POINTS)}}}` and "
            f"`dwell_s: {SHORT_DWELL_S:g}`.",
        )


def sweep_pace(source: PlanFile, setup: RigSetup, motion: Motion) -> Pace:
    """By what is known of the stage: its controller's own limits, once it is connected."""
    plan, stage = source.plan, motion.reporting_stage
    assert stage is not None and plan.points is not None and plan.volume is not None
    wanted = plan.points.speed_mm_s or _width_mm(plan.volume.volume()) / CROSSING_S
    return Pace(min(wanted, stage.sweep_speed_mm_s), stage.acceleration_mm_s2, setup.config.stage.settle_s)


def check_sweep(source: PlanFile, pace: Pace) -> None:
    """Refuse a speed or a duration that cannot be kept."""
    plan = source.plan
    assert plan.points is not None
    if (plan.points.speed_mm_s or 0) > pace.speed_mm_s:
        cause = f"the rig file allows the stage {pace.speed_mm_s:g} mm/s. Its option is `sweep_speed_mm_s`."
        raise source.document.error(["points", "speed_mm_s"], cause)
    if pace.speed_mm_s < SLOWEST_MM_S:
        cause = f"it is too thin to sweep: the stage would go at {pace.speed_mm_s:.1g} mm/s. List points."
        raise source.document.error(["volume"], cause)
    if plan.sweep_limit_s < (least_s := shortest_sweep_s(pace) * len(plan.settings)):
        cause = f"this sweep needs at least {np.ceil(least_s):.0f} s, besides homing and setting the field."
        raise source.document.error(["points", "duration_s"], cause)


def sweeping_s(source: PlanFile, pace: Pace, other_s: float) -> float:
    """The time of the path under each coil setting, if all else takes `other_s`."""
    plan = source.plan
    left_s = max(plan.sweep_limit_s - other_s, LEAST_SHARE * plan.sweep_limit_s)
    return max(left_s / len(plan.settings), shortest_sweep_s(pace))


def stretch_s(volume: Volume, pace: Pace, seconds: float) -> float:
    """How long the samples of one reading take, in a sweep of `seconds`."""
    longest_s = _width_mm(volume) / STRETCHES_ACROSS / pace.speed_mm_s
    return min(max(seconds / ENOUGH_READINGS, STRETCH_S), longest_s)


def _width_mm(volume: Volume) -> float:
    """The middle one of its three sizes, which a long bore and a flat gap both have to go by."""
    return 2 * float(np.median(volume.half_size_mm))
