"""Whether the calibrations are right, and their stated errors honest, on simulated rigs with a known truth.

python -m benchmarks.calibration [SEEDS] [--maps]

--maps adds the probe calibration and whole maps, for the first ten seeds. That takes minutes.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.linalg import sqrtm

from magmapper.acquire.calibrate.coils import calibrate_coils
from magmapper.acquire.calibrate.sensor import calibrate_sensor
from magmapper.acquire.field_control import set_field
from magmapper.acquire.plans.plan_file import preset_plan
from magmapper.acquire.rig import open_rig
from magmapper.acquire.rigs.simulation import true_rig
from magmapper.acquire.scanning import scan
from magmapper.physics.arrays import Array
from magmapper.physics.calibration.sensor_calibration import SensorCalibration
from tests.harness.cases import CUBE
from tests.harness.sensors import (
    CUBIC,
    ORIGIN,
    OFFSET_uT,
    calibrated_sensor,
    rig_setup,
    true_response,
    with_calibration,
)

MAP_SEEDS = 10
Results = dict[str, list[tuple[Array, Array]]]


def sensor_errors(seed: int, results: Results) -> SensorCalibration:
    setup = rig_setup(seed)
    sensor, response = calibrated_sensor(setup, seed), true_response(setup)
    iron, curve = sensor.iron, sensor.nonlinearity
    assert iron and curve and iron.gain_error
    results["tumble: offset, µT"].append((iron.offset_uT - OFFSET_uT, iron.offset_sigma_uT))
    error = iron.matrix - np.linalg.inv(sqrtm(response @ response.T))
    sigma = np.sqrt(np.diag(iron.covariance))
    results["tumble: skew"].append((error[np.triu_indices(3, 1)], sigma[6:]))
    results["tumble: gain of each axis"].append((np.diag(error), sigma[3:6]))
    for level in (400.0, 550.0):
        linear = np.array([[level] * 3, [-level] * 3])
        raw = linear * (1 + CUBIC * (linear / 400) ** 2)
        results[f"sweep: at ±{level:g} µT, µT"].append((curve.linearised(raw) - linear, curve.sigma_uT(raw)))
    with open_rig(setup) as rig:
        flipped = calibrate_sensor(rig, steps=["flip"]).iron
    assert flipped
    results["flip: offset, µT"].append((flipped.offset_uT - OFFSET_uT, flipped.offset_sigma_uT))
    return sensor


def coil_errors(seed: int, results: Results) -> None:
    setup = rig_setup(seed, flawed=False)
    built = true_rig(setup)[0]
    with open_rig(setup) as rig:
        coils = calibrate_coils(rig)
        results["coils: µT/A"].append(((coils.per_ampere - built.per_ampere(ORIGIN)[0]).T, coils.sigma[1:]))
        results["coils: ambient, µT"].append((coils.ambient_uT - built.ambient(ORIGIN)[0], coils.sigma[0]))
        for target in (0.0, 231.0):
            state = set_field(rig, [target] * 3)
            error = built.field(ORIGIN, list(state.currents_A.values()))[0] - target
            results[f"closed loop: true field at {target:g} µT, µT"].append((error, state.tolerance_uT / 3))


def map_errors(seed: int, sensor: SensorCalibration, results: Results, folder: Path) -> None:
    """One 30-point scan of the flawed rig, read with more and more of the calibrations."""
    from magmapper.acquire.calibrate.probe import calibrate_probe
    from magmapper.files.calibration_file import write_calibration
    from magmapper.files.scan_file import read_scan
    from magmapper.fit.reconstruction import reconstruct

    setup = rig_setup(seed)
    with open_rig(with_calibration(setup, sensor), start_s=600) as rig:
        record = calibrate_probe(rig, folder / "probe.h5")
    (built, probe), found = true_rig(setup), record.calibration
    assert sensor.iron is not None
    matrix, sigma = sensor.iron.matrix @ true_response(setup), np.sqrt(np.diag(found.covariance))
    matrix *= np.trace(found.probe.matrix) / np.trace(matrix)  # the common gain is the sensor's to find
    results["probe: matrix"].append(((found.probe.matrix - matrix).ravel(), sigma[:9]))
    results["probe: element positions, mm"].append(
        ((found.probe.offsets_mm - probe.offsets_mm).ravel(), sigma[9:])
    )
    write_calibration(folder / "sensor.yaml", sensor)
    write_calibration(folder / "probe.yaml", record)
    currents = scan(preset_plan("sparse"), folder / "scan.h5", rig=setup).context.settings[0].currents_A
    points = CUBE.random_points(1000, np.random.default_rng(seed))
    truth = built.field(points, list(currents.values()))
    for kinds in ((), ("sensor",), ("sensor", "probe")):
        field_map = reconstruct(
            read_scan(folder / "scan.h5", calibration=[folder / f"{kind}.yaml" for kind in kinds])
        )
        label = f"30-point map with {' and '.join(kinds) or 'no'} calibration, µT"
        results[label].append((field_map.field(points) - truth, field_map.std(points)))


def main() -> None:
    seeds = next((int(word) for word in sys.argv[1:] if word.isdecimal()), 50)
    results: Results = defaultdict(list)
    for seed in range(seeds):
        sensor = sensor_errors(seed, results)
        coil_errors(seed, results)
        if "--maps" in sys.argv and seed < MAP_SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                map_errors(seed, sensor, results, Path(folder))
    print(f"Simulated, {seeds} seeds. Honest errors put about 95 % of the values within 1.96 σ.")
    print(f"{'':56}{'rms error':>10}{'largest':>10}{'rms σ':>10}{'in 1.96 σ':>11}")
    for label, pairs in results.items():
        error, sigma = (
            np.concatenate([np.ravel(part) for part in column]) for column in zip(*pairs, strict=True)
        )
        rms_error, rms_sigma = np.sqrt(np.mean(error**2)), np.sqrt(np.mean(sigma**2))
        within = np.mean(np.abs(error) <= 1.96 * sigma)
        print(f"{label:56}{rms_error:10.2g}{np.abs(error).max():10.2g}{rms_sigma:10.2g}{within:11.0%}")


if __name__ == "__main__":
    main()
