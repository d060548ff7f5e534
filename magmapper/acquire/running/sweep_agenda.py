"""What a sweep has still to do, worked out from what it has stored."""

import numpy as np

from magmapper.acquire.plans.preparation import PreparedScan
from magmapper.acquire.plans.steps import Revisits, Step, list_steps
from magmapper.acquire.plans.sweep_path import SweepPath
from magmapper.acquire.rigs.workspace import Workspace
from magmapper.acquire.wording import triple_text
from magmapper.files.scan_record import REFERENCE_POINT, ScanRecord


class SweepAgenda:
    """`done` and `total` count seconds of the path. Under each coil setting, check points follow it."""

    unit = "s"

    def __init__(self, prepared: PreparedScan, record: ScanRecord) -> None:
        self._prepared = prepared
        self.target: dict | None = None
        """How a sweep to a target ended."""
        self.replan(record)

    def __len__(self) -> int:
        return sum(map(len, self.legs)) + sum(map(len, self.checks))

    def replan(self, record: ScanRecord) -> None:
        """List, for each setting, the legs and the check points that are missing."""
        prepared, stored = self._prepared, record.header.get("sweep")
        path = SweepPath.from_dict(stored["path"]) if stored else prepared.path
        assert path is not None
        self.path, self.is_planned = path, bool(stored)
        """Until the first setting is reached, the path is only the likely one."""
        settings, times = range(len(prepared.settings)), path.times_s
        ended = [leg.row for leg in record.standing_legs() if leg.row["ended"]]
        swept = {(int(row["setting"]), int(row["leg"])) for row in ended}
        self.legs = [[leg for leg in range(len(times)) if (one, leg) not in swept] for one in settings]
        measured = set(record.dwells[["point", "setting"]][record.standing()].tolist())
        never = Revisits(np.zeros(3), 0)
        self.checks: list[list[Step]] = [
            list_steps(prepared.layout, [[one]], never, lambda *pair: pair not in measured)
            for one in settings
        ]
        total_s, left_s = times.sum() * len(settings), sum(times[legs].sum() for legs in self.legs)
        self.total = None if prepared.is_adaptive else round(total_s)
        self.done = round(total_s - left_s)
        self.remaining_s = float(left_s) + sum(sum(prepared.step_times_s(steps)) for steps in self.checks)

    def check_path(self, workspace: Workspace) -> None:
        """The rig's travel and keep-out boxes may have changed since the path was planned."""
        legs = np.array(sorted({leg for legs in self.legs for leg in legs}), np.intp)
        starts, ends = self.path.waypoints_mm[legs], self.path.waypoints_mm[legs + 1]
        is_free = workspace.reachable(starts) & workspace.reachable(ends) & workspace.sweepable(starts, ends)
        for start, end in zip(starts[~is_free], ends[~is_free], strict=True):
            raise self._prepared.setup.document.error(
                ["stage"],
                f"the travel or a keep-out box now bars the sweep's leg from {triple_text(start)} to "
                f"{triple_text(end)} mm. Put it back, or start a new scan under another name.",
            )

    def opening(self, setting: int, position_mm: np.ndarray) -> Step:
        """The dwell with which each run under a setting begins."""
        return Step(REFERENCE_POINT, "reference", setting, position_mm)

    def is_complete(self, record: ScanRecord) -> bool:
        if self._prepared.is_adaptive:
            return bool(self.target or record.header["target"])
        return not len(self)
