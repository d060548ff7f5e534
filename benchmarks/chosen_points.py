"""Optimal points against the paper's, described coils right and wrong, and maps at unmeasured currents."""

from functools import partial

import numpy as np

import magmapper as mm
from benchmarks.seeds import over_seeds, parse_options
from tests.harness import cases
from tests.harness.designs import DESCRIPTIONS, described, measure


def predict(seed: int) -> tuple[float, float]:
    """From the coils off and each alone, against the map of a fresh scan at other currents."""
    scan = cases.coil_scan(
        seed, np.r_[np.zeros((1, 3)), np.eye(3)], cases.paper_points(30), nominal_coils=True
    )
    fresh = described(seed, 98, "nominal coils")
    maps = mm.coil_maps(scan, tolerances=mm.Tolerances.ideal())
    predicted, measured = (
        maps.at(fresh.readings.context.settings[0].currents_A),
        mm.reconstruct(fresh.readings),
    )
    points = fresh.test_points(500)
    pulls = (predicted.field(points) - measured.field(points)) / np.hypot(
        predicted.std(points), measured.std(points)
    )
    return fresh.error_uT(predicted.field), np.mean(np.abs(pulls) < 1.96)


def main() -> None:
    options = parse_options(__doc__, seeds=10)
    print(
        f"Simulated rig, ideal probe, {options.seeds} seeds: mean vector error in µT (95 % intervals cover)"
    )
    for description in (name for name in DESCRIPTIONS if options.only in name):
        for count in (18, 30):
            cells = []
            for label, is_optimal in (("paper's", False), ("optimal", True)):
                error, covered = over_seeds(
                    partial(measure, count, is_optimal, description), options.seeds
                ).mean(axis=0)
                cells.append(f"{label} {error:.4f} ({100 * covered:.1f} %)")
            print(f"{description:28}{count} points: {', '.join(cells)}", flush=True)
    error, agreeing = over_seeds(predict, options.seeds).mean(axis=0)
    print(
        f"Unmeasured currents: {error:.4f} µT; "
        f"{100 * agreeing:.1f} % of components within 1.96 σ of a fresh map"
    )


if __name__ == "__main__":
    main()
