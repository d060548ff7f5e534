"""Write midplane.txt: a simulated Hall bench's log of By along a curved dipole, at five currents."""

import numpy as np

RADIUS_MM, HALF_GAP_MM, NOISE_T = 1500, 25, 2e-5


def on_arc(across_mm, along_mm):
    """The (n, 3) points of a grid in the midplane, about an arc through the origin that bends towards −x."""
    radii, angles = (one.ravel() for one in np.meshgrid(RADIUS_MM + across_mm, along_mm / RADIUS_MM))
    return np.c_[radii * np.cos(angles) - RADIUS_MM, 0 * radii, radii * np.sin(angles)]


def pole_faces(points_mm):
    """The field of two sheets of magnetic charge, which is denser towards their sides."""
    across, along = np.arange(-60, 61, 10), np.arange(-240, 241, 10)
    charges, field = np.tile(1 + 0.3 * (across / 60) ** 2, len(along)), 0
    for side in (-1, 1):
        away = points_mm[:, None] - on_arc(across, along) - [0, side * HALF_GAP_MM, 0]
        field -= side * np.einsum("nk,nki->ni", charges / np.linalg.norm(away, axis=2) ** 3, away)
    return field


def magnet(current_A):
    """The field in µT as a function of points. The iron saturates at 1.6 T."""
    scale = 1.6e6 * np.tanh(current_A / 400) / pole_faces(np.zeros((1, 3)))[0, 1]
    return lambda points_mm: scale * pole_faces(points_mm)


if __name__ == "__main__":
    points_mm = on_arc(np.arange(-24, 25, 12), np.arange(-352, 353, 16))
    rng, rows = np.random.default_rng(0), []
    for current in (100, 200, 300, 400, 500):
        by = magnet(current)(points_mm)[:, 1] / 1e6 + rng.normal(0, NOISE_T, len(points_mm))
        rows.append(np.c_[points_mm, by, np.full(len(by), current)])
    header = "SIMULATED data\nX [mm]\tY [mm]\tZ [mm]\tBy [T]\tI_main [A]"
    np.savetxt("midplane.txt", np.concatenate(rows), "%.8g", "\t", header=header, comments="")
