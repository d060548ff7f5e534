"""The default PINN's errors, without self-calibration, and the memory that evaluating it takes."""

import argparse
import time
import tracemalloc
from collections.abc import Callable

import numpy as np

import magmapper as mm
from magmapper.fit.pinn.settings import PinnSettings
from magmapper.fit.pinn.training import load_trainer, train
from magmapper.maps.network_model import NetworkModel
from magmapper.physics.fields.loop_fields import UNIT_CUBE, eight_loops
from magmapper.physics.geometry import patterns
from magmapper.physics.geometry.volumes import Box
from tests.harness import cases
from tests.harness.public_data import PUBLIC_DATA

MEASURED = PUBLIC_DATA / "sabr_bore"


def loops(seed: int) -> cases.Case:
    return cases.measure(eight_loops, patterns.faces(UNIT_CUBE, 18), seed, volume=UNIT_CUBE, noise_uT=0)


def long_off_centre(seed: int) -> cases.Case:
    """The rig's field in a box five times as long as wide, ten metres from the origin."""
    volume, field = Box((1e4, 0.0, 0.0), (48.0, 48.0, 240.0)), cases.rig_field(seed)
    points = patterns.grid_surface(volume, (3, 3, 11))
    return cases.measure(lambda at: field(at - volume.center_mm), points, seed, volume=volume)


def fitted(case: cases.Case, seed: int) -> NetworkModel:
    return train(case.readings, case.volume, PinnSettings(seed=seed)).model


def simulated(name: str, make: Callable[[int], cases.Case], target: float, seeds: int) -> None:
    errors, seconds = [], 0.0
    for seed in range(seeds):
        case, start = make(seed), time.perf_counter()
        field = fitted(case, seed).field
        seconds += (time.perf_counter() - start) / seeds
        errors.append(case.relative_error(field) if make is loops else case.error_uT(field))
    print(f"{name}: mean {np.mean(errors):.3g}, worst {max(errors):.3g} (target {target:g}); {seconds:.1f} s")


def measured(seeds: int) -> None:
    if not MEASURED.is_dir():
        print(f"sabr_bore: skipped, since the public measured maps are not in {PUBLIC_DATA}")
        return
    surface, inside = mm.read(MEASURED / "surface_98.csv"), mm.read(MEASURED / "interior.csv")
    variation = np.linalg.norm(inside.field_uT - inside.field_uT.mean(axis=0))
    errors = []
    for seed in range(seeds):
        field_map = mm.reconstruct(surface, "pinn", self_calibration=False, seed=seed)
        errors.append(
            100 * np.linalg.norm(field_map.field(inside.positions_mm) - inside.field_uT) / variation
        )
    print(f"sabr_bore, measured (%): mean {np.mean(errors):.2f}, worst seed {max(errors):.2f} (target 0.85)")


def million_points() -> None:
    model, points = fitted(cases.rig(0), 0), cases.CUBE.even_points(10**6)
    tracemalloc.start()
    start = time.perf_counter()
    model.field(points)
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    print(f"10⁶ points: {peak / 1e6:.0f} MB allocated at most (target 1000); {seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = parser.parse_args().seeds
    load_trainer()
    simulated("Simulated rig, 98 points (µT)", cases.rig, 0.04, seeds)
    simulated("Simulated rig, long and off-centre (µT)", long_off_centre, 0.04, seeds)
    simulated("Simulated near source (µT)", cases.near_source, 0.06, seeds)
    simulated("Simulated eight loops, 18 per face (relative)", loops, 2e-5, seeds)
    measured(seeds)
    million_points()


if __name__ == "__main__":
    main()
