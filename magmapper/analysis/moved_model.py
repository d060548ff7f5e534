"""A model that is shifted, turned, scaled and given a background, to be evaluated as a map is."""

from dataclasses import dataclass, replace

import numpy as np

from magmapper.analysis.design import Design
from magmapper.analysis.measured import Counted
from magmapper.maps.posterior import Uncertain
from magmapper.physics.arrays import AXES, Array, Mask, rotation_matrix
from magmapper.physics.geometry.volumes import Volume

PARAMETERS = (
    *(f"{kind}_{axis}" for kind in ("shift", "rotation") for axis in AXES),
    "scale",
    *(f"background_{axis}" for axis in AXES),
)
SHIFT, ROTATION, SCALE, BACKGROUND = slice(0, 3), slice(3, 6), 6, slice(7, 10)
_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class MovedModel:
    """A model, placed in a map's frame."""

    model: Uncertain
    volume: Volume
    """The map's."""
    typical_uT: float
    parameters: Array
    """In the order of PARAMETERS. Shifts are in units of the volume's size, the background in `typical_uT`,
    and the rotation is about the volume's centre, so that all are alike in size and little correlated."""
    counted: Counted = Counted()  # noqa: RUF009 (it is frozen)
    """All that `field` and `draws` give."""

    @property
    def has_std(self) -> bool:
        return self.model.has_std

    @property
    def simulated(self) -> bool:
        return self.model.simulated

    @property
    def size_mm(self) -> float:
        return float(self.volume.half_size_mm.min())

    def placed(self, parameters: Array) -> "MovedModel":
        """The same model elsewhere."""
        return replace(self, parameters=parameters)

    def covers(self, points: Array) -> Mask:
        return self.model.covers(self._in_model(points))

    def field(self, points: Array, *, extrapolate: bool = False) -> Array:
        return self.counted.part(self._whole_field(points))

    def draws(self, points: Array, count: int = 200, *, seed: int = 0, extrapolate: bool = False) -> Array:
        drawn = self.model.draws(self._in_model(points), count, seed=seed, extrapolate=True)
        return self.counted.part(self._in_map(drawn), self._whole_field(points))

    def std(self, points: Array, *, extrapolate: bool = False) -> Array:
        """As if the components' errors were independent, which keeps the length of the vector."""
        squares = self.model.std(self._in_model(points), extrapolate=True) ** 2
        return np.sqrt(squares @ (self.parameters[SCALE] * self._turn.T) ** 2)

    def error_uT(self, points: Array) -> float:
        """The rms error of the model's interpolation, if it is a table."""
        if not isinstance(self.model, Design):
            return 0.0
        return float(abs(self.parameters[SCALE])) * self.model.error_uT(self._in_model(points))

    def jacobian(self, points: Array, count: int) -> Array:
        """(3n, count): the field's derivatives by the first `count` parameters."""
        steps = _STEP * np.eye(len(PARAMETERS))[:count]
        sides = [
            [self.placed(self.parameters + way * step).field(points) for step in steps] for way in (1, -1)
        ]
        return np.subtract(sides[0], sides[1]).reshape(count, -1).T / (2 * _STEP)

    def shift_mm(self) -> Array:
        """With the rotation taken about the origin."""
        center = np.array(self.volume.center_mm)
        return self.size_mm * self.parameters[SHIFT] + center - self._turn @ center

    @property
    def _turn(self) -> Array:
        return rotation_matrix(self.parameters[ROTATION])

    def _whole_field(self, points: Array) -> Array:
        return self._in_map(self.model.field(self._in_model(points), extrapolate=True))

    def _in_model(self, points: Array) -> Array:
        return (points - self.shift_mm()) @ self._turn

    def _in_map(self, fields: Array) -> Array:
        return self.parameters[SCALE] * fields @ self._turn.T + self.typical_uT * self.parameters[BACKGROUND]
