"""What a flaw is: a few weights that change one part of the measurement model, and what to say of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from magmapper.physics.arrays import Array, Mask
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.model import channel_values
from magmapper.physics.measurement.probe import Tolerances
from magmapper.physics.measurement.regressors import Indicator, Regressor
from magmapper.physics.priors import FieldScale
from magmapper.physics.readings import Readings

EXPECTED, RARE, DENIED, CERTAIN = 0.0, -3.0, -8.0, 1e6
"""Log prior odds of a flaw that is as likely as not, that nobody expects, that the tolerances or a
calibration rule out, and that is known to be there."""
LINEAR = 0.03
"""The largest share by which a flaw may scale the readings. The model is of first order in it."""
ORDER = "order"
"""The logged quantity that counts the rows of a table."""
_SIZES = 10.0 ** (np.arange(-5, 6) / 2)
"""From 1/300 to 300 times the typical size."""


@dataclass(frozen=True, eq=False)
class Sizes:
    """The prior of a flaw that is present: its weights are Gaussian, with the widths `scale × shape`.

    Attributes:
        shapes: (k, weights), all equally likely.
        scales: (m,) rising.
        chances: (m,) of each scale. They sum to 1.
    """

    shapes: Array
    scales: Array
    chances: Array


def exactly(count: int) -> Sizes:
    """A size that is known."""
    return Sizes(np.ones((1, count)), np.ones(1), np.ones(1))


def at_least(shapes: int | Array) -> Sizes:
    """A size that the data may raise but not lower. Ten times the size is a hundredth as likely."""
    scales = _SIZES[_SIZES >= 1]
    return Sizes(_as_shapes(shapes), scales, scales**-2 / np.sum(scales**-2))


def of_any_size(shapes: int | Array, most: float = np.inf) -> Sizes:
    """A size with the long tails of Cauchy's distribution, both ways, up to the scale `most`."""
    scales = _SIZES[1.01 * most > _SIZES]
    chances = scales / (1 + scales**2)
    return Sizes(_as_shapes(shapes), scales, chances / chances.sum())


def _as_shapes(shapes: int | Array) -> Array:
    """A count stands for that many weights of one size."""
    return np.ones((1, shapes)) if isinstance(shapes, int) else np.asarray(shapes, dtype=float)


@dataclass(frozen=True, eq=False)
class Flaw:
    """With weights w, it adds `regressor(placement) @ Σⱼ wⱼ modes[j]` to one part of the measurement model.

    Attributes:
        name: As stored in a map, and listed in its summary.
        part: A key of `PART_SIZES`, or several side by side, such as `matrix+elements`.
        regressor: Gives (n, k).
        modes: (weights, k, part size), of the flaw's typical size.
        prior: Of the weights, if the flaw is present.
        wording: A sentence, from the fitted (k, part size) values and the largest change in a reading in µT.
        kind: Of the finding that reports it.
        cause: Its line in the error budget.
        log_odds: Of being present, before the data is seen.
        family: Flaws of one family tend to be present together or not at all.
        is_tolerated: Its size is stated, so it stays in the error bars even where the data does not show it.
        is_benign: The fit can correct all of it, so it calls for no warning.
        slope_modes: Stand for the `modes` in the linear model, where part of those must not steer the fit.
    """

    name: str
    part: str
    regressor: Regressor
    modes: Array
    prior: Sizes
    wording: Callable[[Array, float], str] | None = None
    kind: str = "not-source-free"
    cause: str = "probe"
    log_odds: float = RARE
    family: str | None = None
    is_tolerated: bool = False
    is_benign: bool = True
    slope_modes: Array | None = None

    @property
    def linear_modes(self) -> Array:
        return self.modes if self.slope_modes is None else self.slope_modes

    def values(self, weights: Array) -> Array:
        """(k, part size, ...) from its (weights, ...)."""
        return np.tensordot(self.modes, weights, (0, 0))


def in_error_bars(name: str, part: str, regressor: Regressor, modes: Array, cause: str) -> Flaw:
    """A flaw that passes for a field. It is never fitted, but counts as far as the readings leave it open."""
    prior = exactly(len(modes))
    return Flaw(name, part, regressor, modes, prior, cause=cause, log_odds=-CERTAIN, is_tolerated=True)


@dataclass(frozen=True, eq=False)
class Setup:
    """The readings to be fitted, from which each flaw tells whether it can occur and how large it may be."""

    readings: Readings
    volume: Volume

    @cached_property
    def scale(self) -> FieldScale:
        """The rough size of the field."""
        return FieldScale.of(channel_values(self.readings))

    @cached_property
    def each_probe(self) -> Indicator:
        """The regressor of a flaw that each probe has of its own."""
        return Indicator("probe", max(len(self.readings.context.probes), int(self.readings.probe.max()) + 1))

    @cached_property
    def is_measured(self) -> Mask:
        """(probes, 4): which channels each probe reads."""
        has_value = ~np.isnan(channel_values(self.readings))
        return np.array(
            [has_value[self.readings.probe == one].any(axis=0) for one in range(self.each_probe.count)]
        )

    @cached_property
    def tolerances(self) -> list[Tolerances | None]:
        """Of each probe. None where nothing is known of it."""
        context = self.readings.context
        own = [sheet.tolerances for sheet in context.probes]
        own += [None] * (self.each_probe.count - len(own))
        return [tolerances or context.tolerances for tolerances in own]

    @property
    def unexpected(self) -> float:
        """The log odds of a flaw that nobody expects."""
        return min(self.expected, RARE)

    @property
    def expected(self) -> float:
        """The log odds of a flaw that any rig may well have, unless it is stated to be ideal."""
        return DENIED if self.readings.context.tolerances == Tolerances.ideal() else EXPECTED

    @property
    def axes_read(self) -> Mask:
        """(3,) the directions in which an added field would show."""
        is_any = self.readings.orientation is not None or self.is_measured[:, 3].any()
        return np.asarray(self.is_measured[:, :3].any(axis=0) | is_any)

    @property
    def size_mm(self) -> float:
        """The geometric mean of the volume's two lesser half sides: what a probe has to be small against."""
        return float(np.sqrt(np.sort(self.volume.half_size_mm)[:2].prod()))


FlawMaker = Callable[[Setup], Iterable[Flaw]]
"""Gives the flaws of one sort that the readings can have, which may be none."""


def zero_sums(count: int) -> Array:
    """(count − 1, count) orthonormal rows that each sum to zero (Helmert's contrasts)."""
    from scipy.linalg import helmert

    return helmert(count) if count > 1 else np.empty((0, count))
