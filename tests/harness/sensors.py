"""Simulated rigs whose sensor has a known gain, offset, soft iron and nonlinearity."""

from dataclasses import replace
from typing import Any

import numpy as np

from magmapper.acquire.calibrate.sensor import calibrate_sensor
from magmapper.acquire.rig import open_rig
from magmapper.acquire.rigs.rig_file import RigSetup, load_rig
from magmapper.acquire.rigs.rig_schema import SimulationConfig
from magmapper.acquire.rigs.simulation import true_rig
from magmapper.physics.arrays import Array
from magmapper.physics.calibration.calibrations import Calibration
from magmapper.physics.calibration.sensor_calibration import SensorCalibration
from magmapper.physics.calibration.tumble import Reference

GAIN, OFFSET_uT, CUBIC = 1.02, (1.5, -0.8, 2.1), -0.005
SOFT_IRON = ((1.01, 0.004, 0.0), (0.004, 0.99, -0.003), (0.0, -0.003, 1.0))
REFERENCE_ERROR_uT = 0.02
ORIGIN = np.zeros((1, 3))


def rig_setup(seed: int, *, flawed: bool = True, **changes: Any) -> RigSetup:
    """The built-in rig with a flawed probe, drift and the sensor flaws above; or the ideal one."""
    setup = load_rig("simulated-flawed" if flawed else "simulated")
    assert setup.config.simulation is not None
    sensor = {"gain": GAIN, "offset_uT": OFFSET_uT, "soft_iron": SOFT_IRON, "cubic": CUBIC} if flawed else {}
    values = setup.config.simulation.model_dump() | {"seed": seed, "sensor": sensor} | changes
    return replace(
        setup, config=setup.config.model_copy(update={"simulation": SimulationConfig.model_validate(values)})
    )


def with_calibration(setup: RigSetup, *parts: Calibration) -> RigSetup:
    """The rig with `parts` in place of its calibrations of those kinds."""
    return replace(setup, calibration=setup.calibration.replaced(parts))


def calibrated_sensor(setup: RigSetup, seed: int) -> SensorCalibration:
    """A sweep, then a tumble beside a reference magnetometer that errs as much as it says."""
    with open_rig(setup) as rig:
        swept = calibrate_sensor(rig, steps=["sweep"])
    with open_rig(with_calibration(setup, swept), start_s=300) as rig:
        assert rig.world is not None
        rig.move_to(ORIGIN)
        rig.clock.sleep(30)
        strength = np.random.default_rng([seed, 9]).normal(
            np.linalg.norm(rig.world.field_uT()), REFERENCE_ERROR_uT
        )
        return calibrate_sensor(rig, steps=["tumble"], reference=Reference(strength, REFERENCE_ERROR_uT))


def true_response(setup: RigSetup) -> Array:
    """The matrix from the field to the sensor's linear reading."""
    return GAIN * np.array(SOFT_IRON) @ true_rig(setup)[1].matrix
