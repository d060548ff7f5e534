"""A probe and stage as a fit found them: a sum of effects, each on one part of the measurement model."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from magmapper.physics.arrays import Array
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.measurement.probe import Probe
from magmapper.physics.measurement.regressors import Regressor, TimeCurves

PART_SIZES = {"shift": 3, "elements": 9, "matrix": 9, "products": 18, "cubic": 3, "ambient": 4, "offset": 4}
"""What a flaw can change, and how many values each has. The measurement model defines them."""


@dataclass(frozen=True, eq=False)
class Effect:
    """Adds `regressor(placement) @ values` to one part.

    Attributes:
        name: The flaw's.
        part: A key of `PART_SIZES`.
        regressor: Gives (n, k).
        values: (k, part size).
        error_modes: (k, part size, m). They are the last m of the field's, with which they go together.
    """

    name: str
    part: str
    regressor: Regressor
    values: Array
    error_modes: Array | None = None


@dataclass(frozen=True, eq=False)
class Instrument:
    """How the field becomes readings. The default is ideal.

    Attributes:
        effects: Everything that is not ideal.
        delays_s: (probes, 3) how long after its time stamp each axis is read.
        scatter: (6,) variances of a reading's noise, as the model's `scatter` takes them.
    """

    effects: tuple[Effect, ...] = ()
    delays_s: Array = field(default_factory=lambda: np.zeros((1, 3)))
    scatter: Array = field(default_factory=lambda: np.zeros(6))

    def part(self, name: str, placement: Placement) -> Array:
        """(n, part size): the sum of the effects on one part."""
        total = np.zeros((len(placement), PART_SIZES[name]))
        for effect in self.effects:
            if effect.part == name and effect.values.any():
                total += effect.regressor(placement) @ effect.values
        return total

    def part_errors(self, name: str, placement: Placement) -> Array:
        """(n, part size, m) error modes of `part`."""
        uncertain = [
            (effect, effect.error_modes) for effect in self.effects if effect.error_modes is not None
        ]
        total = np.zeros((len(placement), PART_SIZES[name], uncertain[0][1].shape[2] if uncertain else 0))
        for effect, modes in uncertain:
            if effect.part == name:
                total += np.tensordot(effect.regressor(placement), modes, 1)
        return total

    @property
    def probe(self) -> Probe:
        """The first probe, or the only one."""
        return self.probe_of(0)

    def probe_of(self, index: int) -> Probe:
        """The matrix and element positions of one probe, in its own frame."""
        matrix, elements = (
            self.part(name, _by_probe(index)).reshape(3, 3) for name in ("matrix", "elements")
        )
        return Probe(np.eye(3) + matrix, elements)

    def probe_errors(self, index: int = 0) -> Array:
        """(18, m) error modes of that probe's matrix and then its element positions, row by row."""
        return np.concatenate(
            [self.part_errors(name, _by_probe(index))[0] for name in ("matrix", "elements")]
        )

    def drift_at(self, t_s: ArrayLike) -> Array:
        """(n, 4) at these times: the relative growth of the field, and the three added components in µT."""
        return self._in_time.part("ambient", _at_times(t_s))

    def drift_errors_at(self, t_s: ArrayLike) -> Array:
        """(n, 4, m) error modes of `drift_at`. There are none unless the map has error bars."""
        return self._in_time.part_errors("ambient", _at_times(t_s))

    @property
    def _in_time(self) -> "Instrument":
        return Instrument(tuple(one for one in self.effects if isinstance(one.regressor, TimeCurves)))


def _by_probe(index: int) -> Placement:
    return Placement(np.zeros((1, 3)), probe=np.array([index]))


def _at_times(t_s: ArrayLike) -> Placement:
    times = np.atleast_1d(np.asarray(t_s, dtype=float))
    return Placement(np.zeros((len(times), 3)), times)
