"""A basis that the package does not know, added from outside: a straight wire at a known place."""

from dataclasses import dataclass

import numpy as np

import magmapper as mm
from magmapper.physics.fields.bases import Basis
from magmapper.physics.priors import Prior
from tests.harness import cases


@dataclass(frozen=True)
class Wire(Basis):
    """The field per ampere of a wire along z."""

    kind = "wire along z"
    size = 1
    length_mm = 10.0
    x_mm: float
    y_mm: float

    def fields(self, points):
        x, y = (points[:, :2] - [self.x_mm, self.y_mm]).T
        return (200 * np.c_[-y, x, 0 * x] / (x**2 + y**2)[:, None])[:, :, None]

    def prior(self, scale):
        return Prior.of(np.zeros(1), np.full(1, 4.0))

    def to_dict(self):
        return {"x_mm": self.x_mm, "y_mm": self.y_mm}


def test_it_is_fitted_and_stored(tmp_path):
    wire, rig = Wire(88.0, 15.0), cases.rig_field(0)
    case = cases.measure(
        lambda points: rig(points) + 5 * wire.fields(points)[:, :, 0], cases.paper_points(98), 0
    )

    mm.reconstruct(case.readings, bases=[wire]).save(tmp_path / "map.h5")

    field_map = mm.load_map(tmp_path / "map.h5")
    assert wire in field_map.model.bases
    assert case.error_uT(field_map.field) < 0.03
    assert np.trace(field_map.gradient([70, 15, 0])[0]) < 1e-6
