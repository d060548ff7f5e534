"""Every method on two public measured maps: the rms error inside, as a share of the field's variation
there."""

import argparse
from pathlib import Path

import numpy as np

import magmapper as mm


def percent_error(surface: Path, method: str, self_calibration: bool) -> float:
    interior = mm.read(surface.with_name("interior.csv"))
    field_map = mm.reconstruct(mm.read(surface), method, self_calibration=self_calibration)
    misses = field_map.as_probe(interior.positions_mm, interior.t_s) - interior.field_uT
    return float(100 * np.sqrt(np.mean(misses**2) / interior.field_uT.var(axis=0).mean()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds sabr_bore and mri4all_drift")
    folder = parser.parse_args().folder
    fits = [("bayes", True), ("multipole", True), ("pinn", True), ("multipole", False), ("pinn", False)]
    print(f"{'%':20}" + "".join(f"{'plain ' * (not corrected) + method:>17}" for method, corrected in fits))
    for name in ("sabr_bore", "mri4all_drift"):
        for count in (98, 30):
            errors = (percent_error(folder / name / f"surface_{count}.csv", *fit) for fit in fits)
            print(f"{f'{name}, {count}':20}" + "".join(f"{error:17.2f}" for error in errors), flush=True)


if __name__ == "__main__":
    main()
