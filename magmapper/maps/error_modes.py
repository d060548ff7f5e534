"""A map's error as a sum of source-free fields, the modes, with standard normal weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from magmapper.maps.models import Expansion
from magmapper.physics.arrays import Array
from magmapper.physics.measurement.probe import CommonErrors


@dataclass(frozen=True, eq=False)
class ErrorModes:
    """The fit's own modes, then one for each known error that no fit can see."""

    model: Expansion
    common: CommonErrors

    def at(self, points: Array) -> Array:
        """(n, 3, m) in µT."""
        assert self.model.error_modes is not None
        own = self.model.combine(points, self.model.error_modes)
        return np.concatenate([own, self.common_at(points)], axis=2)

    def members(self, points: Array) -> Array:
        """(n, 3, size): the fields of which the modes are sums."""
        return np.concatenate([*(b.fields(points) for b in self.model.bases), self.common_at(points)], axis=2)

    @cached_property
    def weights(self) -> Array:
        """(size, m): those of the members in each mode."""
        from scipy.linalg import block_diag

        return block_diag(self.model.error_modes, np.eye(self.common_at(np.empty((0, 3))).shape[2]))

    def common_at(self, points: Array) -> Array:
        """(n, 3, k): the last modes alone."""
        errors, modes = self.common, []
        if errors.gain:
            modes.append(errors.gain * self.model.field(points)[:, :, None])
        if errors.shift_mm:
            modes.append(errors.shift_mm * self.model.gradient(points))
        # Always there, so that the modes of maps that differ only in this stay in step.
        modes.append(np.broadcast_to((errors.offset_uT or 0.0) * np.eye(3), (len(points), 3, 3)))
        return np.concatenate(modes, axis=2)
