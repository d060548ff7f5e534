"""Maps of an asymmetric field that is known in closed form."""

from dataclasses import replace

import numpy as np

from magmapper.maps.field_map import FieldMap
from magmapper.maps.models import Expansion
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.geometry.outline import Coverage
from magmapper.physics.geometry.volumes import Box
from magmapper.physics.readings import Context, Readings

BOX = Box((10.0, -5.0, 20.0), (80.0, 60.0, 40.0))
STEP_MM = 10
TICKS = [np.arange(-30, 51, 10.0), np.arange(-35, 26, 10.0), np.arange(0, 41, 10.0)]
NODES = np.stack(np.meshgrid(*TICKS, indexing="ij"), axis=-1)
"""(9, 7, 5, 3)"""


def truth(points):
    """The gradient of 30x − 20y + 400z + 0.1(x² − z²) + 0.3yz + 0.004xyz + 0.001(x³ − 3xy²)."""
    x, y, z = np.moveaxis(points, -1, 0)
    return np.stack(
        [
            30 + 0.2 * x + 0.004 * y * z + 0.003 * (x * x - y * y),
            -20 + 0.3 * z + 0.004 * x * z - 0.006 * x * y,
            400 - 0.2 * z + 0.3 * y + 0.004 * x * y,
        ],
        axis=-1,
    )


def known_map(volume=BOX, *, errors=True, simulated=False, name="bore"):
    """For a radius of 20 mm, its nth coefficient has an independent error of n × 0.01 µT."""
    basis, points = Harmonics(volume.center_mm, 20.0, 3), volume.surface_points(60)
    weights = np.linalg.lstsq(basis.fields(points).reshape(-1, basis.size), truth(points).ravel())[0]
    model = Expansion((basis,), weights, np.diag(0.01 * np.arange(1, 16)))
    readings = Readings(points, truth(points), context=Context(simulated=simulated, source={"name": name}))
    model = model if errors else replace(model, error_modes=None)
    return FieldMap("bayes" if errors else "multipole", model, Coverage(volume, np.empty((0, 4))), readings)
