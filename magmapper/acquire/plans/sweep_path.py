"""The path of a sweep: straight legs that leave no part of the volume's surface far from a reading.

A source-free field is fixed by its values on the surface. So the corners of the path are chosen among points
of the surface, to make the mean square distance from the surface to the path small for the time taken: first
greedily, then by moving one corner at a time. Some corners must lie on a much earlier leg: these crossings
tell time from position. A long sweep is a chain of such tours, each of which fills the gaps of those before.

A few times the probe stands still, and then goes a little way back and forth. Standing tells the field of
running motors, and going back tells latency and backlash.
"""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from drivers.motion import travel_time_s
from magmapper.acquire.rigs.workspace import Workspace
from magmapper.acquire.wording import triple_text
from magmapper.errors import InputError
from magmapper.physics.arrays import Array, Mask
from magmapper.physics.geometry.outline import Coverage, spread_of
from magmapper.physics.geometry.volumes import Volume

CORNERS, WITNESSES = 150, 500
"""How many points of the surface may be corners, and how many measure the distance to the path."""
PULLS = (0.0, 30.0, 300.0, 3000.0)
"""Weights of the middles of the sides as witnesses, tried in turn. Others weigh from 1 to 3."""
LEAST_REACHED = 0.25
"""Of the surface."""
LEGS_PER_TOUR = 48
TOURS_REMEMBERED = 2
"""With more, no witness is left that is far from the path."""
IMPROVING_PASSES = 4
LEGS_PER_TIE, TIES_PER_LEG = 5, 9
"""Every so many corners lie on an earlier leg, at one of so many places along it."""
PUNCTUALITY = 5.0
"""The weight of a tour's missing its time, against the gaps that it leaves."""
SHORT_LEG_S = 0.5
"""Added to each leg's time in the greedy choice, which would otherwise dither in short legs."""
LONGEST_LEG_S = 15.0
"""Longer ones are cut, since currents are confirmed and a pause begins only between legs."""
LEG_OVERHEAD_S = 0.05
"""For asking the stage and the supplies between legs."""
STILL_S = 1.2
FEWEST_STILLS, BETWEEN_STILLS_S = 3, 60.0
BACK_S = 1.0
SHORTEST_LEG_MM = 0.5
JUDGED_EVERY_S = 0.25


@dataclass(frozen=True)
class Pace:
    """How a stage sweeps. `settle_s` precedes each still dwell."""

    speed_mm_s: float
    acceleration_mm_s2: float
    settle_s: float

    def moving_s(self, distance_mm: float) -> float:
        """From rest to rest."""
        return travel_time_s(distance_mm, self.speed_mm_s, self.acceleration_mm_s2)

    def leg_s(self, distance_mm: float) -> float:
        """A leg of no length is a still dwell."""
        return LEG_OVERHEAD_S + (self.moving_s(distance_mm) if distance_mm else self.settle_s + STILL_S)


@dataclass(frozen=True, eq=False)
class SweepPath:
    """Leg i runs from waypoint i to waypoint i + 1. Where the two are the same, it is a still dwell."""

    waypoints_mm: Array
    """(n, 3) in the experiment frame."""
    pace: Pace

    @property
    def is_still(self) -> Mask:
        """(n,) at which waypoints the probe stands still."""
        return np.r_[True, self.lengths_mm == 0]

    @property
    def lengths_mm(self) -> Array:
        """(n − 1,) of the legs."""
        return np.linalg.norm(np.diff(self.waypoints_mm, axis=0), axis=1)

    @cached_property
    def times_s(self) -> Array:
        """(n − 1,) that the legs should take."""
        return np.array([self.pace.leg_s(length) for length in self.lengths_mm])

    def points_mm(self, every_s: float) -> Array:
        """(m, 3): about where the probe is at even times."""
        ends = np.r_[0, np.cumsum(self.times_s)]
        times = np.arange(0, ends[-1], every_s)
        return np.stack([np.interp(times, ends, axis) for axis in self.waypoints_mm.T], axis=1)

    def surrounds(self, volume: Volume) -> bool:
        """Whether a map from this path would cover the whole volume, by the fit's own rule."""
        points = self.points_mm(JUDGED_EVERY_S)
        return not len(spread_of(points)[0]) and Coverage.of(volume, points).is_whole

    def to_dict(self) -> dict[str, Any]:
        """As JSON values."""
        return {"waypoints_mm": self.waypoints_mm.tolist(), **vars(self.pace)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "SweepPath":
        """The reverse of `to_dict`."""
        pace = Pace(stored["speed_mm_s"], stored["acceleration_mm_s2"], stored["settle_s"])
        return cls(np.array(stored["waypoints_mm"]), pace)


def shortest_sweep_s(pace: Pace) -> float:
    """Half of it would go on standing still and going back."""
    return 2 * FEWEST_STILLS * (pace.leg_s(0) + pace.leg_s(BACK_S * pace.speed_mm_s))


def starting_point(volume: Volume, workspace: Workspace, near_mm: Array) -> Array:
    """`near_mm` if a sweep can start there, or else the nearest point of the surface at which it can."""
    point = near_mm[None]
    if (volume.contains(point) & workspace.reachable(point) & workspace.sweepable(point, point))[0]:
        return near_mm
    corners = reachable_corners(volume, workspace)
    return corners[np.linalg.norm(corners - near_mm, axis=1).argmin()]


def reachable_corners(volume: Volume, workspace: Workspace) -> Array:
    """(n, 3) points of the surface at which a path may turn."""
    corners = volume.surface_points(CORNERS)
    usable = workspace.reachable(corners) & workspace.sweepable(corners, corners)
    if usable.mean() < LEAST_REACHED:
        point = corners[np.argmin(usable)]
        cause = workspace.unreachable(point) or f"at {triple_text(point)} mm is too close to a keep-out box"
        raise InputError(f"too little of it can be reached. The point {cause}.")
    return corners[usable]


def plan_path(
    volume: Volume,
    workspace: Workspace,
    pace: Pace,
    seconds: float,
    start_mm: Array,
    before: Array | None = None,
) -> SweepPath:
    """A path from a `starting_point` that takes `seconds`, and ends in a still dwell.

    It fills the gaps of the (m, 3) waypoints `before`, if any. If its map would leave part of the volume
    open, it is drawn to the middles of the sides until that is no longer so, if time allows.
    """
    paths = []
    for pull in PULLS:
        paths.append(_filled(_Tours(volume, workspace, pace, before, pull), pace, seconds, start_mm))
        whole = paths[-1].waypoints_mm if before is None else np.vstack([before, paths[-1].waypoints_mm])
        if SweepPath(whole, pace).surrounds(volume):
            return paths[-1]
    return paths[0]


def _filled(tours: "_Tours", pace: Pace, seconds: float, start_mm: Array) -> SweepPath:
    stills, back_mm = max(FEWEST_STILLS, math.ceil(seconds / BETWEEN_STILLS_S)), BACK_S * pace.speed_mm_s
    testing_s = pace.leg_s(0) + 2 * pace.leg_s(back_mm)
    waypoints, left_s, tested = [start_mm], seconds - pace.leg_s(0), 0
    for end in tours.corners(start_mm, left_s - (stills - 1) * testing_s):
        start = waypoints[-1]
        length = math.dist(start, end)
        if (left_s := left_s - pace.leg_s(length)) < 0:
            if (rest := length + left_s * pace.speed_mm_s) > SHORTEST_LEG_MM:
                waypoints.append(start + (end - start) * rest / length)
            break
        waypoints.append(end)
        if testing_s < left_s < seconds * (1 - (tested + 1) / stills):
            back = min(back_mm, length)
            waypoints += [end, end + (start - end) * back / length, end]
            left_s, tested = left_s - pace.leg_s(0) - 2 * pace.leg_s(back), tested + 1
    return SweepPath(np.array([*waypoints, waypoints[-1]]), pace)


class _Tours:
    """Distances are kept as weighted squares, for each witness."""

    def __init__(
        self, volume: Volume, workspace: Workspace, pace: Pace, before: Array | None, pull: float
    ) -> None:
        self._workspace, self._pace = workspace, pace
        self._corners = reachable_corners(volume, workspace)
        self._witnesses = volume.surface_points(WITNESSES)
        # Edges and corners see most of the field's variation, which is what reveals a flawed probe.
        self._weights = np.sum(volume.scaled(self._witnesses) ** 2, axis=1)
        if pull:
            sides = volume.center_mm + np.r_[np.eye(3), -np.eye(3)] * volume.half_size_mm
            sides = sides[workspace.reachable(sides) & workspace.sweepable(sides, sides)]
            self._corners, self._witnesses = np.r_[self._corners, sides], np.r_[self._witnesses, sides]
            self._weights = np.r_[self._weights, np.full(len(sides), pull)]
        self._tours: deque[Array] = deque(maxlen=TOURS_REMEMBERED)
        if before is not None:
            self._tours.append(self._to_legs(before[-TOURS_REMEMBERED * LEGS_PER_TOUR :]).min(axis=0))

    def corners(self, start: Array, seconds: float) -> Iterator[Array]:
        """Without end. They cover the surface best after `seconds`."""
        while True:
            tour = self._improved(self._greedy(start, seconds), seconds)
            self._tours.append(self._to_legs(tour).min(axis=0))
            start, seconds = tour[-1], seconds - self._times_s(tour[:-1], tour[1:]).sum()
            for corner, end in pairwise(tour):
                pieces = math.ceil(math.dist(corner, end) / (LONGEST_LEG_S * self._pace.speed_mm_s))
                yield from np.linspace(corner, end, pieces + 1)[1:]

    def _greedy(self, start: Array, seconds: float) -> Array:
        tour, nearest = [start], self._covered(start)
        while len(tour) == 1 or (seconds > 0 and len(tour) <= LEGS_PER_TOUR):
            after = np.minimum(self._to_lines(tour[-1], self._corners), nearest)
            times = self._times_s(tour[-1], self._corners)
            gains = (np.sqrt(nearest).sum() - np.sqrt(after).sum(axis=1)) / (times + SHORT_LEG_S)
            if not (allowed := self._allowed(tour[-1], self._corners)).any():
                raise InputError(
                    f"the keep-out boxes leave no straight way on from {triple_text(tour[-1])} mm."
                )
            best = np.where(allowed, gains, -1).argmax()
            tour.append(self._corners[best])
            nearest, seconds = after[best], seconds - times[best]
        return np.array(tour)

    def _improved(self, tour: Array, seconds: float) -> Array:
        if seconds <= 0:
            return tour
        legs, covered = self._to_legs(tour), self._covered(tour[0])
        wanted_s = min(seconds, self._times_s(tour[:-1], tour[1:]).sum())
        for index in [*range(1, len(tour))] * IMPROVING_PASSES:
            neighbours, own = tour[index - 1 : index + 2 : 2], slice(index - 1, index + 1)
            offered = self._offered(tour, index)
            offered = offered[np.all([self._allowed(one, offered) for one in neighbours], axis=0)]
            if not len(offered):
                continue
            changed = np.array([self._to_lines(neighbour, offered) for neighbour in neighbours])
            others = np.delete(legs, own, axis=0).min(axis=0, initial=np.inf)
            gaps = np.minimum(changed.min(axis=0), np.minimum(others, covered)).mean(axis=1)
            times = np.delete(self._times_s(tour[:-1], tour[1:]), own).sum()
            times += sum(self._times_s(neighbour, offered) for neighbour in neighbours)
            # Gaps narrow in proportion to the time, so their product measures the shape of a tour.
            cost = np.log(times * np.sqrt(gaps + 1e-12)) + PUNCTUALITY * np.log(times / wanted_s) ** 2
            tour[index], legs[own] = offered[cost.argmin()], changed[:, cost.argmin()]
        return tour

    def _offered(self, tour: Array, index: int) -> Array:
        """For a corner: the surface, or now and then the first half of the path before it."""
        if index < LEGS_PER_TIE or (len(tour) - 2 - index) % LEGS_PER_TIE:
            return self._corners
        return np.concatenate([np.linspace(*leg, TIES_PER_LEG) for leg in pairwise(tour[: index // 2 + 2])])

    def _covered(self, start: Array) -> Array:
        return np.min([self._to_lines(start, start[None])[0], *self._tours], axis=0)

    def _allowed(self, start: Array, ends: Array) -> Mask:
        return (np.linalg.norm(ends - start, axis=1) > 1e-6) & self._workspace.sweepable(start, ends)

    def _times_s(self, starts: Array, ends: Array) -> Array:
        pace = self._pace
        stopping_s = pace.speed_mm_s / pace.acceleration_mm_s2 + LEG_OVERHEAD_S
        return np.linalg.norm(ends - starts, axis=-1) / pace.speed_mm_s + stopping_s

    def _to_legs(self, waypoints: Array) -> Array:
        return np.vstack([self._to_lines(start, end[None]) for start, end in pairwise(waypoints)])

    def _to_lines(self, start: Array, ends: Array) -> Array:
        """(ends, witnesses)."""
        lines, offsets = ends - start, self._witnesses - start
        lengths, along = np.maximum(np.sum(lines**2, axis=1), 1e-12)[:, None], lines @ offsets.T
        share = np.clip(along / lengths, 0, 1)
        return self._weights * np.maximum(
            np.sum(offsets**2, axis=1) - share * (2 * along - share * lengths), 0
        )
