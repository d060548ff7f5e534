"""The analyses on a quadrupole, a measured trap, a shim and a moved model, and their speed.

python -m benchmarks.analysis_cases [CASE ...]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.integrate import simpson
from scipy.optimize import lsq_linear
from scipy.spatial.transform import Rotation

import magmapper as mm
from benchmarks.families import reference
from magmapper.acquire.rigs.rig_file import load_rig
from magmapper.acquire.rigs.simulation import true_rig
from magmapper.analysis.zero import NoMinimumError
from magmapper.physics.arrays import Array
from tests.harness.public_data import PUBLIC_DATA

EXAMPLES = Path(__file__).parents[1]


def hard_case(name: str, seed: int):
    """The case, and a function that maps any field on its points with its noise."""
    rng = np.random.default_rng(seed)
    case = getattr(reference, name)(rng)

    def mapped(field) -> mm.FieldMap:
        noise = rng.normal(0, case.noise_uT, case.points.shape)
        return mm.reconstruct(mm.Readings(case.points, field(case.points) + noise))

    return case, mapped


def beam(seeds: int) -> None:
    for name, radius_mm in (("block_quadrupole", 12), ("gap_dipole", 8)):
        for seed in range(seeds):
            case, mapped = hard_case(name, seed)
            field_map, started = mapped(case.field), time.process_time()
            found, seconds = mm.beam_multipoles(field_map, radius_mm), time.process_time() - started
            z, circle = np.linspace(*found.range_mm, 601), np.exp(2j * np.pi * np.arange(64) / 64)
            lines = [case.field(np.c_[0 * z + at.real, 0 * z + at.imag, z]) for at in radius_mm * circle]
            integrals = simpson(lines, x=z, axis=1) / 1e9
            true = np.linalg.lstsq(
                np.vander(circle, 10, increasing=True), integrals[:, 1] + 1j * integrals[:, 0]
            )[0]
            unit = 1e-4 * np.abs(true).max()
            misses = np.r_[found.normal_Tm[:10] - true.real, found.skew_Tm[:10] - true.imag] / unit
            stds = np.r_[found.std_normal_Tm[:10], found.std_skew_Tm[:10]] / unit
            print(
                f"{name}, seed {seed}: off by {np.abs(misses).max():.3f} units at most, at {radius_mm} mm; "
                f"{np.sum(np.abs(misses) <= 1.96 * stds)} of 20 within 1.96σ; {seconds:.1f} s",
                flush=True,
            )


def trap(seeds: int) -> None:
    readings = mm.read(PUBLIC_DATA / "mpi_tdesign" / "surface_36.csv")
    plain = np.linalg.lstsq(np.c_[readings.positions_mm, np.ones(len(readings))], readings.field_uT)[0]
    print(f"linear fit: {np.diag(plain[:3]) / 1e3} T/m, zero at {np.linalg.solve(plain[:3].T, -plain[3])} mm")
    zero = mm.field_zero(mm.reconstruct(readings))
    gradient = np.diag(zero.gradient_T_per_m)
    print(f"map: {gradient} T/m, off by {100 * (1e3 * gradient / np.diag(plain[:3]) - 1)} %")
    print(f"zero at {zero.position_mm} ± {zero.std_position_mm} mm")


def shim(seeds: int) -> None:
    text = (EXAMPLES / "calibration" / "shim-rig.yaml").read_text(encoding="utf-8")
    points = mm.Box((0, 0, 0), (100, 100, 100)).even_points(50_000)
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "rig.yaml")).write_text(
                text.replace("seed: 0", f"seed: {seed}"), encoding="utf-8"
            )
            setup = load_rig(path)
            maps = mm.coil_maps(mm.scan(EXAMPLES / "scans" / "shim.yaml", Path(folder, "scan.h5"), rig=setup))
        truth = true_rig(setup)[0]
        base, shims = truth.field(points, [1, 0, 0, 0]), truth.per_ampere(points)[:, :, 1:]
        design, offset = (shims - shims.mean(axis=0)).reshape(-1, 3), (base - base.mean(axis=0)).ravel()
        for most_A in (2, 0.2):
            best, limits = mm.shim(maps, hold={"main": 1}, limits_A={"z2": most_A}), np.array([1, 1, most_A])
            currents = np.array(list(best.currents_A.values()))[1:]
            least = np.linalg.norm(lsq_linear(design, -offset, (-limits, limits), "bvls").fun)
            excess = np.linalg.norm(offset + design @ currents) / least - 1
            print(
                f"seed {seed}, z2 within {most_A} A: {currents} A, {100 * excess:.4f} % above the least",
                flush=True,
            )


def align(seeds: int) -> None:
    for name in ("halbach", "quadrupole_end", "cable"):
        for seed in range(seeds):
            case, mapped = hard_case(name, seed)
            ways = np.random.default_rng([seed, 1]).normal(size=(2, 3))
            shift, rotation = ways / np.linalg.norm(ways, axis=1, keepdims=True) * [[3], [1]]
            turn = Rotation.from_rotvec(rotation, degrees=True)

            def model(at: Array, case=case, turn=turn, shift=shift) -> Array:
                return turn.inv().apply(case.field(turn.apply(at) + shift)) / 1.02

            comparison = mm.compare(mapped(case.field), model, align=True)
            found = comparison.alignment
            sizes = np.linalg.norm([found.shift_mm - shift, found.rotation_deg - rotation], axis=1)
            misses = np.r_[sizes, 100 * abs(found.scale - 1.02)]
            stds = np.r_[
                np.linalg.norm([found.std_shift_mm, found.std_rotation_deg], axis=1), 100 * found.std_scale
            ]
            print(
                f"{name}, seed {seed}: off by {misses}, stated {stds} (mm, °, %); "
                f"open {found.open}; agree {comparison.agree}"
            )


def room(seeds: int) -> None:
    verdicts = {1.0: [], 1.05: [], 1.2: []}
    for seed in range(10 * seeds):
        case, mapped = hard_case("room", seed)
        before, central = mapped(case.field), case.field(np.zeros((1, 3)))
        for growth, own in verdicts.items():
            after = mapped(lambda at, c=case, b=central, g=growth: b + g * (c.field(at) - b))
            own.append(mm.compare(before, after).agree)
    for growth, own in verdicts.items():
        print(f"room, variation × {growth}: {sum(own)} of {len(own)} agree")


def speed(seeds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        maps = {"rig": mm.reconstruct(mm.scan(EXAMPLES / "scans" / "flawed.yaml", Path(folder, "scan.h5")))}
    for name in ("halbach", "quadrupole_end"):
        case, mapped = hard_case(name, 0)
        maps[name] = mapped(case.field)
    analyses = {
        "homogeneity": lambda one: mm.homogeneity(one, tolerance_ppm=1000),
        "harmonics": mm.harmonics,
        "beam": mm.beam_multipoles,
        "zero": mm.field_zero,
    }
    for name, field_map in maps.items():
        for kind, analysis in analyses.items():
            started = time.process_time()
            try:
                analysis(field_map)
            except NoMinimumError:
                kind += " (none found)"
            print(f"{name}, {kind}: {time.process_time() - started:.2f} s of CPU")


CASES = {case.__name__: case for case in (beam, trap, shim, align, room, speed)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    np.set_printoptions(precision=4, suppress=True)
    for name in given.cases or CASES:
        CASES[name](given.seeds)


if __name__ == "__main__":
    main()
