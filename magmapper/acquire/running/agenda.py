"""What a scan has still to do, worked out from what it has stored. So any scan resumes like any other."""

import re
from collections import deque
from collections.abc import Collection

import numpy as np

from magmapper.acquire.plans.layout import Layout
from magmapper.acquire.plans.preparation import PreparedScan
from magmapper.acquire.plans.steps import Revisits, Step, list_steps
from magmapper.errors import InputError
from magmapper.files.scan_record import REFERENCE_POINT, ScanRecord
from magmapper.physics.readings import ROLES


class Agenda:
    """With `only_retakes`, points that were never measured are left alone."""

    unit = "points"

    def __init__(self, prepared: PreparedScan, record: ScanRecord, *, only_retakes: bool) -> None:
        self._prepared, self._only_retakes = prepared, only_retakes
        self._is_choosing = prepared.is_adaptive and not (only_retakes or record.header["target"])
        self._queue: deque[tuple[Step, float]] = deque()
        self._candidates = prepared.candidates() if prepared.is_adaptive else None
        self.total = None if prepared.is_adaptive else len(prepared.layout.points_mm) * len(prepared.settings)
        self.done, self.remaining_s = 0, 0.0
        self.target: dict | None = None
        """How a scan that chose its own points ended."""
        self.replan(record)

    def __len__(self) -> int:
        return len(self._queue)

    def replan(self, record: ScanRecord) -> None:
        """List the dwells that are missing or to be retaken, with the reference point first and last."""
        prepared, layout = self._prepared, self._layout(record)
        measured, stale = _measured(record)
        self.done = len(measured - stale)

        def wanted(point: int, setting: int) -> bool:
            return (point, setting) in stale or not (self._only_retakes or (point, setting) in measured)

        steps = []
        if len(layout.order):
            # A pass that is under way is finished first, which saves a change of currents.
            last = record.dwells["setting"][-1] if len(record.dwells) else 0
            passes = sorted(prepared.passes, key=lambda settings: last not in settings)
            revisits = prepared.revisits(layout)
            steps = list_steps(layout, passes, revisits, wanted)
            if not any(step.setting in passes[0] for step in steps):
                steps = _closing_steps(record, passes[0], revisits) + steps
        if not steps and len(layout.order) and self._is_choosing and prepared.source.plan.reference.every:
            steps = [prepared.revisits(layout).step(0)]
        times = prepared.step_times_s(steps)
        self._queue, self.remaining_s = deque(zip(steps, times, strict=True)), sum(times)

    def next_step(self, record: ScanRecord) -> Step | None:
        if self._queue:
            step, seconds = self._queue.popleft()
            self.remaining_s = max(self.remaining_s - seconds, 0.0)
            return step
        return self._choose(record) if self._is_choosing else None

    def is_complete(self, record: ScanRecord) -> bool:
        if self._prepared.is_adaptive:
            return bool(self.target or record.header["target"])
        return self.done == self.total

    def _layout(self, record: ScanRecord) -> Layout:
        if not self._prepared.is_adaptive:
            return self._prepared.layout
        dwells = record.dwells[record.standing()]
        dwells = dwells[dwells["point"] != REFERENCE_POINT]
        # A point that a damaged journal has lost keeps its row, and is not visited.
        by_number = np.zeros(dwells["point"].max(initial=0), dwells.dtype)
        by_number[rows := dwells["point"].astype(np.intp) - 1] = dwells
        return Layout(by_number["commanded_mm"], by_number["role"] == ROLES.index("check"), np.sort(rows))

    def _choose(self, record: ScanRecord) -> Step | None:
        from magmapper.design.adaptive import next_step

        plan, layout = self._prepared.source.plan, self._layout(record)
        assert plan.target_uT is not None and self._candidates is not None
        visits = record.dwells["point"][record.standing()]
        since_reference = int(np.argmax(np.r_[visits[:0:-1], REFERENCE_POINT] == REFERENCE_POINT))
        if 0 < plan.reference.every <= since_reference:
            return self._prepared.revisits(layout).step(0)
        advice = next_step(record.readings(), self._candidates, plan.target_uT, **self._prepared.expectations)
        limit = plan.point_limit
        if advice.point_mm is None:
            self.target = {"uT": plan.target_uT, "met": bool(advice.met), "message": advice.message}
        elif len(layout.order) >= limit:
            message = (
                f"The target of {plan.target_uT:g} µT was not confirmed within the limit of {limit} points."
            )
            self.target = {"uT": plan.target_uT, "met": False, "message": message}
        else:
            return Step(len(layout.points_mm) + 1, advice.role, 0, np.array(advice.point_mm))
        return None


def point_numbers(text: str) -> list[int]:
    """From a list such as 4,17,20-25."""
    numbers: set[int] = set()
    for part in re.split(r"[,;\s]+", re.sub(r"\s*[-–]\s*", "-", text).strip(",; ")):
        match = re.fullmatch(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise InputError(f"Points to retake are numbers and ranges, such as 4,17,20-25; not {part!r}.")
        numbers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(numbers)


def with_retakes(record: ScanRecord, points: Collection[int]) -> dict[str, int]:
    """The header's `retakes`: for each point, the number of dwells before which its readings are stale."""
    if points and record.header.get("sweep"):
        raise InputError("A sweep has no points to retake. Leave readings out of its fit, or sweep again.")
    measured = set(record.dwells["point"][record.standing()].tolist()) - {REFERENCE_POINT}
    for point in points:
        if point not in measured:
            span = (
                f"Measured points have numbers from {min(measured)} to {max(measured)}." if measured else ""
            )
            raise InputError(f"Point {point} has not been measured, so it cannot be retaken. {span}".strip())
    return record.header["retakes"] | {str(point): len(record.dwells) for point in points}


def _closing_steps(record: ScanRecord, settings: list[int], revisits: Revisits) -> list[Step]:
    """The reference visit that a pass still owes, if it was broken off after its last point."""
    if not revisits.every or record.header["status"] == "complete":
        return []
    latest: dict[int, np.ndarray] = {}  # where each setting was last read; the one that is on comes first
    for dwell in record.dwells[record.standing()][::-1]:
        latest.setdefault(int(dwell["setting"]), dwell["commanded_mm"])
    return [
        revisits.step(setting)
        for setting, at_mm in latest.items()
        if setting in settings and not np.allclose(at_mm, revisits.at_mm)
    ]


def _measured(record: ScanRecord) -> tuple[set[tuple[int, int]], set[tuple[int, int]]]:
    """The (point, setting) pairs that have a reading, and those of them that wait for a retake."""
    rows, retakes = record.standing(), record.header["retakes"]
    rows = rows[record.dwells["point"][rows] != REFERENCE_POINT]
    pairs = dict(zip(record.dwells[["point", "setting"]][rows].tolist(), rows.tolist(), strict=True))
    return set(pairs), {pair for pair, row in pairs.items() if row < retakes.get(str(pair[0]), 0)}
