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
from magmapper.physics.priors import FieldScale, Prior
from magmapper.physics.readings import Readings

EXPECTED, RARE, DENIED, CERTAIN = 0.0, -3.0, -8.0, 1e6
"""Log prior odds of a flaw that is as likely as not, that nobody expects, that the tolerances or a
calibration rule out, and that is known to be there."""


@dataclass(frozen=True, eq=False)
class Flaw:
    """With weights w, it adds `regressor(placement) @ Σⱼ wⱼ modes[j]` to one part of the measurement model.

    Attributes:
        name: As stored in a map, and listed in its summary.
        part: A key of `PART_SIZES`, or `probe` for the matrix and then the elements.
        regressor: Gives (n, k).
        modes: (weights, k, part size).
        prior: Of the weights. It is about standard normal, so the modes have the flaw's typical size.
        wording: A sentence, from the fitted (k, part size) values and the largest change in a reading in µT.
        kind: Of the finding that reports it.
        cause: Its line in the error budget.
        log_odds: Of being present, before the data is seen.
        family: Flaws of one family tend to be present together or not at all.
        is_tolerated: Its size is stated, so it stays in the error bars even where the data does not show it.
        is_benign: The fit can correct all of it, so it calls for no warning.
        open_above: The log odds above which a flaw that the fit leaves out still widens the error bars.
        open_with: It is in the error bars whenever the flaw of this name is.
        always_open: So many of its first weights stay in the error bars whatever the data say of the rest.
        is_visible: Such readings can show it. If not, it is never fitted, and keeps its prior odds.
    """

    name: str
    part: str
    regressor: Regressor
    modes: Array
    prior: Prior
    wording: Callable[[Array, float], str] | None = None
    kind: str = "not-source-free"
    cause: str = "probe"
    log_odds: float = RARE
    family: str | None = None
    is_tolerated: bool = False
    is_benign: bool = True
    open_above: float = RARE
    open_with: str | None = None
    always_open: int = 0
    is_visible: bool = True

    @cached_property
    def is_scaling(self) -> Mask:
        """(weights,) which multiply the readings by a growth or a cubic term, and do nothing else."""
        if self.part == "ambient":
            return np.count_nonzero(self.modes[:, :, 1:], axis=(1, 2)) == 0
        return np.full(len(self.modes), self.part == "cubic")


@dataclass(frozen=True, eq=False)
class Setup:
    """The readings to be fitted, from which each flaw tells whether it can occur and how large it may be."""

    readings: Readings
    volume: Volume
    flat_directions: int = 0
    """In which the readings have no extent: 1 for a plane, 2 for a line."""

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
        return DENIED if self.readings.context.tolerances == Tolerances.ideal() else RARE

    @property
    def shows_distortion(self) -> bool:
        """Some source-free field gives any smooth values of one component in a plane, or of all on a line."""
        return self.flat_directions < min(int(self.is_measured.any(axis=0).sum()), 2)

    @property
    def size_mm(self) -> float:
        """The geometric mean of the volume's two lesser half sides: what a probe has to be small against."""
        return float(np.sqrt(np.sort(self.volume.half_size_mm)[:2].prod()))


FlawMaker = Callable[[Setup], Iterable[Flaw]]
"""Gives the flaws of one sort that the readings can have, which may be none."""


def at_least(count: int, spread: float = 1.0) -> Prior:
    """A size that the data may raise but not lower: no evidence of a flaw is not evidence of none."""
    return Prior.of(np.zeros(count), np.full(count, spread), floor=0.0)


def of_any_size(count: int) -> Prior:
    """A size that is known only to a factor of five either way."""
    return Prior.of(np.zeros(count), np.full(count, 3.0))


def zero_sums(count: int) -> Array:
    """(count − 1, count) orthonormal rows that each sum to zero (Helmert's contrasts)."""
    from scipy.linalg import helmert

    return helmert(count) if count > 1 else np.empty((0, count))
