"""Between mm and µT, and the dimensionless units in which a network is trained.

    x̃ = (x − c) / L          B̃ = (B − μ) / S

c is the volume's centre and L the geometric mean of its half sides; μ is the readings' mean vector and S the
rms of their components about it. The paper scales each axis and component apart, and restores the factors
before it forms div and curl. With one L and one S, both keep their form.

Limits: along a long, thin volume x̃ reaches well beyond ±1, which each recipe's first layer allows for.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from magmapper.maps.network import Layer
from magmapper.maps.network_model import NetworkModel
from magmapper.physics.arrays import Array
from magmapper.physics.geometry.volumes import Volume

_UNIFORM_SCALE = 1e-9
"""S as a share of the field, for a uniform one, which has no variation to scale by."""


@dataclass(frozen=True, eq=False)
class Normalisation:
    """One length and one field scale serve all axes, so that div and curl keep their physical form."""

    center_mm: Array
    length_mm: float
    mean_uT: Array
    scale_uT: float

    @classmethod
    def of(cls, volume: Volume, field_uT: Array) -> "Normalisation":
        """For these (n, 3) readings in µT."""
        mean = field_uT.mean(axis=0)
        length = float(np.cbrt(volume.half_size_mm.prod()))
        least_scale = _UNIFORM_SCALE * float(np.abs(mean).max()) or 1.0
        return cls(np.array(volume.center_mm), length, mean, float((field_uT - mean).std()) or least_scale)

    def positions(self, positions_mm: Array) -> Array:
        """x̃ for (n, 3) positions in mm."""
        return (positions_mm - self.center_mm) / self.length_mm

    def fields(self, field_uT: Array) -> Array:
        """B̃ for (n, 3) fields in µT."""
        return (field_uT - self.mean_uT) / self.scale_uT

    def model(self, layers: Sequence[Layer]) -> NetworkModel:
        """The network of the torch tensors `layers`, in mm and µT."""
        first, *middle, last = [(w.cpu().double().numpy(), b.cpu().double().numpy()) for w, b in layers]
        per_mm = first[0] / self.length_mm
        return NetworkModel(
            (
                (per_mm, first[1] - self.center_mm @ per_mm),
                *middle,
                (last[0] * self.scale_uT, last[1] * self.scale_uT + self.mean_uT),
            )
        )
