"""Maps from one component, |B|, a plane, an r–z table, an array of probes and several runs."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from time import process_time

import magpylib
import numpy as np

import magmapper as mm
from benchmarks.families import reference
from benchmarks.pole_layer import fit_poles
from magmapper.physics.arrays import AXES, nodes_of
from magmapper.physics.geometry import patterns
from tests.harness import cases
from tests.harness.public_data import PUBLIC_DATA


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def only(values, axis):
    return np.where(np.eye(3)[axis], values, np.nan)


def one_axis(seeds: int) -> None:
    """Simulated: Bz alone on the four cubes."""
    for make in reference.ON_THE_CUBE:
        figures = []
        for seed in range(seeds):
            case = make(rng := np.random.default_rng(seed))
            values, truth = (
                only(rng.normal(case.field(case.points), case.noise_uT), 2),
                case.field(case.inside),
            )
            field_map = mm.reconstruct(mm.Readings(case.points, values))
            errors, theirs = (
                field_map.field(case.inside) - truth,
                fit_poles(case.points, values).field(case.inside),
            )
            beyond = np.mean(np.abs(errors) > 3 * field_map.std(case.inside))
            figures.append((rms(errors[:, 2]), rms((theirs - truth)[:, 2]), 100 * beyond))
        print(
            "{:16} Bz {:.3g} µT, baseline {:.3g}; {:.1f} % of all beyond 3σ".format(
                make.__name__, *np.mean(figures, 0)
            )
        )


def magnitude(seeds: int) -> None:
    """Simulated: |B| alone at 218 points on the rig's surface."""
    for seed in range(seeds):
        truth, points = cases.rig_field(seed), patterns.grid_surface(cases.CUBE, (7, 7, 7))
        read = np.random.default_rng(seed).normal(np.linalg.norm(truth(points), axis=1), cases.NOISE_uT)
        field_map = mm.reconstruct(mm.Readings(points, magnitude_uT=read))
        inside = cases.CUBE.even_points(1000)
        strength = np.linalg.norm(field := truth(inside), axis=1)
        errors, vector = field_map.strength(inside) - strength, field_map.field(inside) - field
        print(
            f"|B| to {100 * rms(errors) / strength.std():.3f} % of its variation, "
            f"cover {100 * np.mean(np.abs(errors) < 1.96 * field_map.std_strength(inside)):.0f} %; "
            f"components to {rms(vector):.2g} µT, cover "
            f"{100 * np.mean(np.abs(vector) < 1.96 * field_map.std(inside)):.0f} %"
        )


def measured_axes(_: int) -> None:
    """Measured: sabr_bore from each component alone."""
    surface, interior = (
        mm.read(PUBLIC_DATA / f"sabr_bore/{name}.csv") for name in ("surface_98", "interior")
    )
    for axis, name in enumerate(AXES):
        values, wanted = only(surface.field_uT, axis), interior.field_uT[:, axis]
        ours = mm.reconstruct(replace(surface, values_uT=values)).as_probe(interior.positions_mm)
        theirs = fit_poles(surface.positions_mm, values).field(interior.positions_mm)
        shares = [100 * rms(field[:, axis] - wanted) / wanted.std() for field in (ours, theirs)]
        print("B{}: {:.3f} % of its variation, baseline {:.3f} %".format(name, *shares))


def midplane(seeds: int) -> None:
    """Simulated: gap_dipole from By on its midplane in steps of 5 mm, out to ±5 mm."""
    for seed in range(seeds):
        case = reference.gap_dipole(rng := np.random.default_rng(seed))
        points = nodes_of([np.arange(-30.0, 31, 5), np.zeros(1), np.arange(-300.0, 301, 5)])
        readings = mm.Readings(points, only(rng.normal(case.field(points), case.noise_uT), 1))
        field_map, inside = mm.reconstruct(readings, symmetry="normal:y=0"), case.inside * [1, 0.5, 1]
        errors, variation = field_map.field(inside) - case.field(inside), case.field(inside).std(axis=0)
        cover = np.mean(np.abs(errors) < 1.96 * field_map.std(inside))
        print(
            f"{100 * rms(errors) / rms(variation):.4f} % of the variation, cover {100 * cover:.0f} %: "
            f"{field_map!r}"
        )


def solenoid(seeds: int) -> None:
    """Simulated: a thick solenoid from Br and Bz on the edge of an r–z table, with 10 µT of noise."""
    turns = [
        magpylib.current.Circle((0, 0, z), diameter=2 * r, current=500)
        for r in np.linspace(0.06, 0.1, 5)
        for z in np.linspace(-0.1, 0.1, 21)
    ]

    def truth(points):
        return 1e6 * magpylib.getB(turns, points / 1e3, sumup=True)

    table = nodes_of([np.linspace(0, 40, 9), np.zeros(1), np.linspace(-200, 200, 41)])
    edge = table[(table[:, 0] == 40) | (np.abs(table[:, 2]) == 200)]
    inside = mm.Cylinder((0, 0, 0), 40, 400).even_points(1000)
    for seed in range(seeds):
        values = np.random.default_rng(seed).normal(truth(edge), 10) + np.array([0, np.nan, 0])
        field_map = mm.reconstruct(mm.Readings(edge, values), symmetry="axial:z")
        errors, variation = field_map.field(inside) - truth(inside), truth(inside).std(axis=0)
        cover = np.mean(np.abs(errors) < 1.96 * field_map.std(inside))
        print(
            f"{100 * rms(errors) / rms(variation):.4f} % of the variation, cover {100 * cover:.0f} %: "
            f"{field_map!r}"
        )


def probe_array(_: int) -> None:
    """Measured: mice_bore as published, with a fifth of the rows held out."""
    readings = mm.read(PUBLIC_DATA / "mice_bore/original.dat")
    is_check = np.random.default_rng(0).random(len(readings)) < 0.2
    summary = mm.reconstruct(replace(readings, roles=np.where(is_check, "check", "map"))).summary
    print(
        f"{summary['held_out']['rms_uT']:.0f} µT rms (vector); fitted: "
        f"{', '.join(summary['probe']['fitted'])}"
    )


def planes(_: int) -> None:
    """Measured: cmfx_planes from all six files, and without each inner plane."""
    readings = mm.read(sorted((PUBLIC_DATA / "cmfx_planes").glob("*.csv")), length_unit="cm", field_unit="T")
    whole = mm.reconstruct(readings)
    print(
        repr(whole), *(f"{one['severity']}: {one['message']}" for one in whole.summary["findings"]), sep="\n"
    )
    runs = [readings.select(readings.run == run) for run in range(len(readings.context.runs))]
    flat = [own for own in runs if np.sum(np.ptp(own.positions_mm, axis=0) > 0) == 2]
    flat.sort(key=lambda own: own.positions_mm[0, np.ptp(own.positions_mm, axis=0).argmin()])
    for own in flat[1:-1]:
        field_map = mm.reconstruct(readings.select(readings.run != own.run[0]), accept="not-source-free")
        print(
            *(
                f"{one['severity']}: {one['message']}"
                for one in field_map.summary["findings"]
                if one["severity"] == "fault"
            )
        )
        errors = field_map.as_probe(own, extrapolate=True) - own.field_uT
        cover = np.mean(
            np.abs(errors) < 1.96 * field_map.std_as_probe(own, extrapolate=True, with_noise=True)
        )
        print(
            f"without {readings.context.runs[own.run[0]]}: {rms(errors):.0f} µT rms, cover "
            f"{100 * cover:.0f} %"
        )


def noisy_axis(_: int) -> None:
    """Measured: imr_one_axis, whose one number per point is taken for Bz."""
    path = PUBLIC_DATA / "imr_one_axis/original.npy"
    field_map = mm.reconstruct(
        readings := mm.read(path, columns="x,y,z,Bz", length_unit="mm", field_unit="mT")
    )
    # Second differences along the order of the rows leave the noise, times √6.
    noise = 1.4826 * np.median(np.abs(np.diff(readings.field_uT[:, 2], 2))) / np.sqrt(6)
    print(f"misfit {rms(field_map.residuals()[:, 2]):.0f} µT rms; scatter between neighbours {noise:.0f} µT")
    print(*(f"{one['severity']}: {one['message']}" for one in field_map.summary["findings"]), sep="\n")


CASES: list[Callable[[int], None]] = [
    *(one_axis, magnitude, measured_axes, midplane, solenoid, probe_array, planes, noisy_axis)
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=", ".join(case.__name__ for case in CASES))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for case in CASES:
        if case.__doc__.startswith("Measured") and not PUBLIC_DATA.is_dir():
            print(f"{case.__name__} needs the public data in {PUBLIC_DATA}.")
        elif not options.only or case.__name__ in options.only:
            print(case.__doc__, flush=True)
            started = process_time()
            case(options.seeds)
            print(f"({process_time() - started:.0f} s of CPU)\n", flush=True)


if __name__ == "__main__":
    main()
