"""The default fit's time against the DeepXDE baseline's, its growth, and a map's speed against Magpylib's."""

import tracemalloc
from functools import partial

import numpy as np

import magmapper as mm
from benchmarks.deepxde_baseline import run_deepxde
from benchmarks.metering import seconds
from magmapper.design.adaptive import next_step
from magmapper.physics.arrays import Array
from tests.harness import cases


def magpylib_rig_seconds(points_mm: Array) -> float:
    from magpylib import Collection, current

    corners = np.array([[1, 1, 0], [-1, 1, 0], [-1, -1, 0], [1, -1, 0], [1, 1, 0]]) * [0.189, 0.136, 0]
    coils = Collection()
    for side in (-1, 1):
        coils.add(
            current.Circle(diameter=0.414, current=1, position=(0, 0, side * 0.158)).rotate_from_angax(
                90, "y", 0
            )
        )
        coils.add(
            current.Circle(diameter=0.440, current=1, position=(0, 0, side * 0.179)).rotate_from_angax(
                90, "x", 0
            )
        )
        coils.add(current.Polyline(vertices=corners, current=1, position=(0, 0, side * 0.179)))
    # In parts, which is faster for Magpylib than all at once.
    return seconds(lambda: [coils.getB(part / 1000) for part in np.array_split(points_mm, 100)])[0]


def main() -> None:
    baseline = run_deepxde(cases.rig(0)).seconds
    print(f"Simulated rig. DeepXDE baseline: {baseline:.1f} s")
    for label, options in {
        "ideal probe": {},
        "flawed probe": {"flawed": True},
        "flawed probe and drift": {"flawed": True, "drift": True},
        "flawed probe, drift, nominal coils": {"flawed": True, "drift": True, "nominal_coils": True},
    }.items():
        fits = [mm.reconstruct(cases.rig(seed, **options).readings) for seed in range(10)]
        mean = np.mean([fit.summary["fit_seconds"] for fit in fits])
        print(f"98 points, {label}: {mean:.2f} s, 1/{baseline / mean:.0f} of the baseline (target 1/100)")
    for count in (5_000, 50_000):
        readings = cases.rig(0, cases.CUBE.surface_points(count), flawed=True).readings
        tracemalloc.start()
        taken, peak = mm.reconstruct(readings).summary["fit_seconds"], tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"{len(readings)} points: {taken:.1f} s, {taken / baseline:.2f} of the baseline; "
            f"{peak / 1e6:.0f} MB of arrays"
        )
    case = cases.rig(0, flawed=True)
    points = case.test_points(1_000_000)
    peer = magpylib_rig_seconds(points)
    for method in ("bayes", "multipole"):
        field_map = mm.reconstruct(case.readings, method)
        ours = seconds(partial(field_map.field, points))[0]
        print(
            f"10⁶ points, {method}: {ours:.2f} s; Magpylib {peer:.2f} s, "
            f"{peer / ours:.1f} times as long (target 2)"
        )
    candidates = cases.CUBE.surface_points(600)
    for count in (12, 30, 60, 120):
        so_far = cases.rig(
            0, np.random.default_rng(0).permutation(candidates)[:count], nominal_coils=True
        ).readings
        taken = seconds(partial(next_step, so_far, candidates, 0.01, noise_uT=0.03))[0]
        print(f"Choosing the point after {count}: {taken:.2f} s (target 1)")


if __name__ == "__main__":
    main()
