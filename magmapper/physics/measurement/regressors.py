"""The known functions of a reading's circumstances that a flaw's effect is proportional to.

They are all that a map file needs to hold of a flaw, so a map opens without the code that fitted it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from magmapper.physics.arrays import Array, interpolated
from magmapper.physics.measurement.placement import Placement


class Regressor(ABC):
    """A dataclass whose fields are arrays or text, so that it can be stored."""

    kind: ClassVar[str]

    @abstractmethod
    def __call__(self, placement: Placement) -> Array:
        """(n, k) values. They are zero in the reference state, where a placement does not say."""


@dataclass(frozen=True, eq=False)
class Indicator(Regressor):
    """One column for each of `count` probes or runs: 1 where the reading is by that one."""

    kind = "indicator"
    of: str
    count: int

    def __call__(self, placement: Placement) -> Array:
        index = getattr(placement, self.of)
        return np.eye(self.count)[np.zeros(len(placement), int) if index is None else index].astype(float)


@dataclass(frozen=True, eq=False)
class Powers(Regressor):
    """The powers 1 to `degree` of (x − centre) / unit, then those of y and of z."""

    kind = "powers"
    center_mm: Array
    unit_mm: Array
    degree: int

    def __call__(self, placement: Placement) -> Array:
        scaled = (placement.positions_mm - self.center_mm) / self.unit_mm
        return (scaled[:, :, None] ** np.arange(1.0, self.degree + 1)).reshape(-1, 3 * self.degree)


@dataclass(frozen=True, eq=False)
class TimeCurves(Regressor):
    """(times, k) `curves`, linear between the rising times `t_s` and constant beyond them.

    `clock` names a logged quantity that stands for the time.
    """

    kind = "time"
    t_s: Array
    curves: Array
    clock: str = ""

    def __call__(self, placement: Placement) -> Array:
        times = placement.logged.get(self.clock) if self.clock else placement.t_s
        return interpolated(
            np.full(len(placement), self.t_s[0]) if times is None else times, self.t_s, self.curves
        )


@dataclass(frozen=True, eq=False)
class Polynomials(Regressor):
    """Products of Legendre polynomials of the (k, 3) `degrees`, in (position − centre) / unit."""

    kind = "polynomials"
    center_mm: Array
    unit_mm: Array
    degrees: Array

    def __call__(self, placement: Placement) -> Array:
        degrees = self.degrees.astype(int)
        each = np.polynomial.legendre.legvander(
            (placement.positions_mm - self.center_mm) / self.unit_mm, degrees.max()
        )
        return each[:, np.arange(3), degrees].prod(axis=2) * np.sqrt(2 * degrees + 1).prod(axis=1)


@dataclass(frozen=True, eq=False)
class Logged(Regressor):
    """The k columns of a logged quantity, less their (k,) `origin`. What was not logged is at the origin."""

    kind = "logged"
    name: str
    origin: Array

    def __call__(self, placement: Placement) -> Array:
        if self.name not in placement.logged:
            return np.zeros((len(placement), len(self.origin)))
        return np.nan_to_num(placement.logged[self.name].reshape(len(placement), -1) - self.origin)


@dataclass(frozen=True, eq=False)
class Moving(Regressor):
    """Whether the stage moves along x, along y, along z, and at all, faster than `least_mm_s`."""

    kind = "moving"
    least_mm_s: float

    def __call__(self, placement: Placement) -> Array:
        is_moving = np.abs(Logged("velocity_mm_s", np.zeros(3))(placement)) > self.least_mm_s
        return np.c_[is_moving, is_moving.any(axis=1)].astype(float)


REGRESSORS: dict[str, Callable[..., Regressor]] = {
    regressor.kind: regressor for regressor in (Indicator, Powers, Polynomials, TimeCurves, Logged, Moving)
}
