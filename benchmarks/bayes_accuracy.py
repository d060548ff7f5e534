"""Errors of `bayes` and the plain multipole over the first ten seeds, and how often the 95 % intervals
hold."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import magmapper as mm
from benchmarks.seeds import over_seeds, parse_options
from magmapper.acquire.plans.plan_file import load_plan
from magmapper.acquire.rigs.simulation import true_rig
from magmapper.fit.multipole import fit_multipole
from magmapper.fit.probe_calibration import fit_probe
from magmapper.physics.fields.loop_fields import UNIT_CUBE, eight_loops
from magmapper.physics.geometry import patterns
from magmapper.physics.geometry.volumes import Box, Cylinder
from tests.harness import cases
from tests.harness.cases import Case
from tests.harness.scans import write_plan


def calibrated(seed: int) -> Case:
    """The calibration is from another scan, of each coil pair in turn."""
    calibration = fit_probe(cases.coil_scan(seed, 0.6 * np.eye(3), cases.paper_points(98), flawed=True))
    case = cases.rig(seed, 30, flawed=True)
    return replace(case, readings=case.readings.with_probe_calibration(calibration))


def scanned(seed: int, flawed: bool) -> Case:
    """By the scheduler and the twins, with mains hum and a wandering room. The truth is the steady field."""
    flaws = {"simulation": {"seed": seed, "probe": {}, "drift": {}}, "tolerances": None}
    plan = {"points": {"pattern": "surface", "shape": [5, 5, 5]}, "field": {"center_uT": [231] * 3}}
    with TemporaryDirectory() as folder:
        path = write_plan(
            Path(folder),
            flaws if flawed else {"simulation": {"seed": seed}},
            dwell_s=10,
            steady_limit_s=None,
            **plan,
        )
        readings, (built, probe) = mm.scan(path), true_rig(load_plan(path).load_rig())
    currents = list(readings.context.currents_A(0).values())
    return Case(readings, partial(built.field, currents_A=currents), probe, cases.CUBE)


def stated_ideal(make: Callable[[int], Case], seed: int) -> Case:
    return cases.with_ideal_probe_stated(make(seed))


CASES: dict[str, tuple[Callable[[int], Case], str]] = {
    "ideal probe, 98": (partial(stated_ideal, cases.rig), "0.016"),
    "ideal probe, 30": (partial(stated_ideal, partial(cases.rig, points=30)), "0.19"),
    "ideal probe not stated, 98": (cases.rig, "0.016"),
    "ideal probe not stated, 30": (partial(cases.rig, points=30), "0.19"),
    "flawed probe, 98": (partial(cases.rig, flawed=True), "0.2; as probe 0.07"),
    "flawed probe, 30": (partial(cases.rig, points=30, flawed=True), "as probe 0.13"),
    "flawed probe and drift, 98": (partial(cases.rig, flawed=True, drift=True), "0.3"),
    "the same, nominal coils, 30": (
        partial(cases.rig, points=30, flawed=True, drift=True, nominal_coils=True),
        "",
    ),
    "stored calibration, 30": (calibrated, "0.35"),
    "near source": (partial(stated_ideal, cases.near_source), "0.045"),
    "scanned, ideal probe, 98": (partial(scanned, flawed=False), ""),
    "scanned, flawed and drifting, 98": (partial(scanned, flawed=True), ""),
    "Helmholtz, flawed probe": (cases.helmholtz_pair, ""),
    **{f"unmodelled {flaw}": (partial(cases.unmodelled, flaw=flaw), "") for flaw in cases.UNMODELLED_FLAWS},
    "scattered magnets, 98": (partial(stated_ideal, cases.scattered_magnets), ""),
    "scattered magnets, 26": (partial(stated_ideal, partial(cases.scattered_magnets, count=30)), ""),
    "scattered magnets, flawed, cylinder": (
        partial(cases.scattered_magnets, volume=Cylinder((10, 20, 300), 50, 200, "x"), flawed=True),
        "",
    ),
    "scattered magnets, long box": (
        partial(
            stated_ideal,
            partial(cases.scattered_magnets, volume=Box((10, 20, 300), (60, 60, 300)), count=150),
        ),
        "",
    ),
}


def measure(name: str, seed: int) -> tuple[float, ...]:
    case = CASES[name][0](seed)
    field_map, points = mm.reconstruct(case.readings, accept=["not-source-free"]), case.test_points(500)
    covered = np.abs(field_map.field(points) - case.truth(points)) < 1.96 * field_map.std(points)
    interior = patterns.grid(replace(cases.CUBE, size_mm=(80, 80, 80)), (3, 3, 3))
    interior = interior / 80 * case.volume.half_size_mm + case.volume.center_mm
    # Against fresh readings by the same probe, their noise included.
    fresh = cases.measure(
        case.truth, interior, 10_000 + seed, flawed=case.probe.offsets_mm.any(), probe=case.probe
    )
    as_read = fresh.readings.with_probe_calibration(case.readings.context.probe_calibration).field_uT
    as_probe = np.linalg.norm(field_map.as_probe(interior) - as_read, axis=1).mean()
    plain = fit_multipole(case.readings.with_probe_calibration(None), case.volume).model
    severities = {finding["severity"] for finding in field_map.summary["findings"]}
    errors = case.error_uT(field_map.field), case.error_uT(plain.field), as_probe
    return *errors, covered.mean(), bool(severities - {"info"}), "fault" in severities


def main() -> None:
    options = parse_options(__doc__, seeds=100)
    print(f"Simulated. Mean vector errors in µT; intervals and findings over {options.seeds} seeds.")
    print(f"{'':36} bayes  multipole  as probe  95 % covers  (unwarned)  warned  faults  target")
    for name, (_, target) in CASES.items():
        if options.only in name:
            figures = over_seeds(partial(measure, name), options.seeds)
            error, plain, as_probe = figures[:10, :3].mean(axis=0)
            covered, warned, faults = figures[:, 3:].T
            quiet = f"{100 * covered[warned == 0].mean():.1f}" if not warned.all() else "-"
            print(
                f"{name:36}{error:7.4f}{plain:9.4f}{as_probe:10.3f}{100 * covered.mean():11.1f}{quiet:>12}"
                f"{warned.sum():9.0f}{faults.sum():8.0f}   {target}",
                flush=True,
            )
    loops = cases.measure(eight_loops, patterns.faces(UNIT_CUBE, 18), 0, volume=UNIT_CUBE, noise_uT=0)
    fits = mm.reconstruct(loops.readings), fit_multipole(loops.readings, UNIT_CUBE).model
    print(
        "eight loops, relative: {:.1e}, multipole {:.1e} (target 2e-6)".format(
            *(loops.relative_error(f.field) for f in fits)
        )
    )


if __name__ == "__main__":
    main()
