"""Write midplane.txt: a simulated Hall bench's log of By along a curved dipole, at five currents."""

import numpy as np

from magmapper.studies.beam_magnets import Charges, dipole, on_arc

NOISE_T = 2e-5


def magnet(current_A: float) -> Charges:
    """Its iron saturates."""
    return dipole(np.random.default_rng(0)).scaled(1.6 * np.tanh(current_A / 400))


if __name__ == "__main__":
    points_mm = on_arc(*np.meshgrid(np.arange(-24, 25, 12), np.arange(-352, 353, 16)), radius_mm=1500)
    rng, rows = np.random.default_rng(0), []
    for current in (100, 200, 300, 400, 500):
        by = magnet(current)(points_mm)[:, 1] / 1e6 + rng.normal(0, NOISE_T, len(points_mm))
        rows.append(np.c_[points_mm, by, np.full(len(by), current)])
    header = "SIMULATED data\nX [mm]\tY [mm]\tZ [mm]\tBy [T]\tI_main [A]"
    np.savetxt("midplane.txt", np.concatenate(rows), "%.8g", "\t", header=header, comments="")
