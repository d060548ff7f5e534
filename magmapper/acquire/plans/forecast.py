"""What a scan will cost and give, worked out without touching the rig."""

from dataclasses import dataclass, replace

import numpy as np

from magmapper.acquire.plans.layout import Layout
from magmapper.acquire.plans.path import interleaved_tours
from magmapper.acquire.plans.preparation import PreparedScan
from magmapper.acquire.plans.sweep_path import SweepPath
from magmapper.acquire.plans.sweep_plan import stretch_s
from magmapper.acquire.running.agenda import Agenda
from magmapper.acquire.running.sweep_agenda import SweepAgenda
from magmapper.acquire.wording import duration_text
from magmapper.design.adaptive import CONFIRMING_POINTS
from magmapper.design.optimal_points import predicted_error_uT
from magmapper.design.sweep_rounds import MARGIN
from magmapper.errors import InputError
from magmapper.physics.arrays import Array
from magmapper.physics.geometry.outline import require_enough_points, spread_of
from magmapper.progress import stage

TRIAL_COUNTS = (12, 18, 24, 30, 40, 60, 90, 140, 200)
MAX_POINTS_PREDICTED = 2000
"""More are thinned out, which errs on the high side."""
SWEEP_POINTS_PREDICTED = 400
SWEEP_GROWTH = 1.5
USUAL_DWELL_S = 10.0


@dataclass(frozen=True)
class Forecast:
    simulated: bool
    points: int
    """For a scan that chooses its own, about how many it will need."""
    check_points: int
    settings: list[str]
    one_pass: bool
    dwells: int
    """With visits to the reference point."""
    duration_s: float
    predicted_error_uT: float | None
    """The mean vector error over the volume, at the strongest setting. It needs the sensor's noise."""
    target_uT: float | None
    warning: str | None
    """Why these points will give no map."""
    sweep: dict[str, float] | None = None
    """Of a sweep's path: `seconds`, `length_mm`, `speed_mm_s`, `still_dwells`, `surrounds` and more."""
    knows_noise: bool = True

    def lines(self) -> list[str]:
        """For people."""
        lines = [self._points_line()]
        if len(self.settings) > 1:
            passes = "in one pass of the stage" if self.one_pass else "one after another"
            lines.append(f"Coil settings: {', '.join(self.settings)}, {passes}")
        duration = duration_text(self.duration_s) + (" of simulated time" if self.simulated else "")
        if self.sweep and round(self.duration_s) > self.sweep["limit_s"]:
            duration += ", since homing, the coils and the dwells leave too little of the plan's time"
        lines.append(f"Duration: about {duration}")
        if self.predicted_error_uT is not None:
            missed = self.target_uT is not None and self.predicted_error_uT > self.target_uT
            verdict = ", which misses the target" if missed else ""
            lines.append(
                f"Predicted error: about {self.predicted_error_uT:.2g} µT, as a mean over the volume{verdict}"
            )
        elif not self.knows_noise and not self.warning:
            lines.append("Predicted error: unknown, until the rig file states the sensor's noise_uT")
        if self.sweep and not self.sweep["surrounds"]:
            lines.append("This path does not surround the volume, so the map will leave part of it open.")
        if self.warning:
            lines.append(f"No map can be made. {self.warning}")
        return lines

    def _points_line(self) -> str:
        if sweep := self.sweep:
            checks = f"; then {self.check_points} check points" if self.check_points else ""
            return (
                f"Sweep: about {duration_text(sweep['seconds'])} and {sweep['length_mm'] / 1000:.2g} m at "
                f"{sweep['speed_mm_s']:.3g} mm/s, with {sweep['still_dwells']} still dwells{checks}"
            )
        about = "" if self.target_uT is None else "about "
        checks = f", of which {self.check_points} check the fit" if self.check_points else ""
        return f"Points: {about}{self.points}{checks}; {self.dwells} dwells in all"


@stage("Predicting the error")
def forecast(prepared: PreparedScan, agenda: Agenda | SweepAgenda | None = None) -> Forecast:
    """With the `agenda` of a resumed scan, the dwells and the duration are those that remain."""
    if prepared.path is not None:
        return _sweep_forecast(prepared, prepared.path, agenda)
    if prepared.is_adaptive:
        prepared, agenda = replace(prepared, layout=_likely_layout(prepared), is_adaptive=False), None
    layout, is_resumed = prepared.layout, agenda is not None and len(agenda) != len(prepared.steps)
    fitted = layout.points_mm[~layout.is_check]
    warning, knows_noise = _why_no_map(fitted), prepared.setup.stated_noise_uT is not None
    return Forecast(
        simulated=prepared.setup.simulated,
        points=len(layout.points_mm),
        check_points=int(layout.is_check.sum()),
        settings=[setting.name for setting in prepared.settings],
        one_pass=prepared.one_pass,
        dwells=len(agenda) if agenda is not None and is_resumed else len(prepared.steps),
        duration_s=agenda.remaining_s if agenda is not None and is_resumed else prepared.duration_s,
        predicted_error_uT=_predicted_error_uT(prepared, fitted) if knows_noise and not warning else None,
        target_uT=prepared.source.plan.target_uT,
        warning=warning,
        knows_noise=knows_noise,
    )


def _sweep_forecast(prepared: PreparedScan, path: SweepPath, agenda: Agenda | SweepAgenda | None) -> Forecast:
    plan = prepared.source.plan
    resumed = agenda if isinstance(agenda, SweepAgenda) and agenda.is_planned else None
    path = resumed.path if resumed else path
    error, longest_s = _swept_error_uT(prepared, path), plan.sweep_limit_s - prepared.besides_paths_s
    while plan.target_uT and MARGIN * (error or 0.0) > plan.target_uT and path.times_s.sum() < longest_s - 1:
        path = prepared.path_of(min(SWEEP_GROWTH * path.times_s.sum(), longest_s))
        error = _swept_error_uT(prepared, path)
    assert plan.volume is not None
    seconds, stills = float(path.times_s.sum()), int(path.is_still.sum())
    duration_s = prepared.besides_paths_s + seconds * len(prepared.settings)
    knows_noise = prepared.setup.stated_noise_uT is not None
    return Forecast(
        simulated=prepared.setup.simulated,
        points=round(seconds / stretch_s(plan.volume.volume(), path.pace, seconds)),
        check_points=len(prepared.layout.points_mm),
        settings=[setting.name for setting in prepared.settings],
        one_pass=False,
        dwells=len(prepared.steps) + stills * len(prepared.settings),
        duration_s=resumed.remaining_s if resumed and not plan.target_uT else duration_s,
        predicted_error_uT=error if knows_noise else None,
        knows_noise=knows_noise,
        target_uT=plan.target_uT,
        warning=_why_no_map(path.points_mm(1.0)),
        sweep={
            "seconds": seconds,
            "length_mm": float(path.lengths_mm.sum()),
            "speed_mm_s": path.pace.speed_mm_s,
            "legs": len(path.times_s),
            "still_dwells": stills,
            "surrounds": path.surrounds(plan.volume.volume()),
            "limit_s": plan.sweep_limit_s,
        },
    )


def _swept_error_uT(prepared: PreparedScan, path: SweepPath) -> float | None:
    """The rig's noise is that of a mean over a usual dwell, and is taken to fall as the root of the time."""
    every_s = path.times_s.sum() / SWEEP_POINTS_PREDICTED
    return _predicted_error_uT(prepared, path.points_mm(every_s), np.sqrt(USUAL_DWELL_S / every_s))


def _why_no_map(points: Array) -> str | None:
    try:
        require_enough_points(points)
    except InputError as refusal:
        return str(refusal)
    return None


def _predicted_error_uT(prepared: PreparedScan, points: Array, noisier: float = 1.0) -> float | None:
    """None for a plane or a line too: their map does not fill the volume."""
    if prepared.context.volume is None or _why_no_map(points) or len(spread_of(np.unique(points, axis=0))[0]):
        return None
    thinned = points[np.random.default_rng(0).permutation(len(points))[:MAX_POINTS_PREDICTED]]
    expected = prepared.expectations | {"noise_uT": noisier * prepared.expectations["noise_uT"]}
    return predicted_error_uT(prepared.context, thinned, **expected)


def _likely_layout(prepared: PreparedScan) -> Layout:
    """The fewest optimal points that are predicted to meet the target, and a few to confirm it."""
    plan, offered = prepared.source.plan, prepared.candidates()
    limit = min(plan.point_limit, len(offered))
    for count in [*(count for count in TRIAL_COUNTS if count < limit), limit]:
        points = prepared.optimal_points(offered, count)
        if (_predicted_error_uT(prepared, points) or 0.0) <= (plan.target_uT or 0.0):
            break
    points = np.vstack([points, offered[:: -(-len(offered) // CONFIRMING_POINTS)]])
    return Layout(points, np.arange(len(points)) >= count, interleaved_tours(points, len(points), points[0]))
