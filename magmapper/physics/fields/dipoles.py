"""Point dipoles, for a source that the readings lie outside. Unlike poles, no sum of them has a net pole."""

from dataclasses import dataclass

import numpy as np

from magmapper.physics.arrays import Array
from magmapper.physics.fields.coils import MU0_OVER_4PI
from magmapper.physics.fields.poles import PoleLayer
from magmapper.physics.priors import FieldScale, Prior


@dataclass(frozen=True, eq=False)
class PointDipoles(PoleLayer):
    """All along one coordinate `axis`. Each makes 1 µT at `distance_mm` across that.

    `depth_mm` is only the length over which their variance may change.
    """

    kind = "dipoles"
    axis: int = 2
    distance_mm: float = 1.0

    @property
    def moments_Am2(self) -> Array:
        """(3, size): each member's."""
        return np.outer(np.eye(3)[self.axis], np.full(self.size, self.distance_mm**3 / MU0_OVER_4PI))

    def fields(self, points: Array) -> Array:
        away = (points[:, :, None] - self.positions_mm.T) / self.distance_mm
        squares = np.einsum("nik,nik->nk", away, away)
        away *= (3 * away[:, self.axis] / squares)[:, None]
        away[:, self.axis] -= 1
        return away / (squares * np.sqrt(squares))[:, None]

    def prior(self, scale: FieldScale) -> Prior:
        """Outside a mesh, each could make all of the field, and the evidence cannot fade it out."""
        return Prior.of(np.full(self.size, 2 * np.log(scale.variation)))
