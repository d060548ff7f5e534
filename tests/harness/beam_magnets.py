"""Simulated accelerator magnets, made of magnetic charges, and what they do to a beam.

The truths here use none of the analyses: particles are followed in time, through the charges' own field.
"""

from dataclasses import dataclass

import numpy as np
from scipy import constants
from scipy.integrate import cumulative_trapezoid, simpson, solve_ivp

from magmapper.physics.arrays import Array

ARC_RADIUS_MM, POLE_LENGTH_MM, HALF_GAP_MM = 1500.0, 480.0, 25.0


@dataclass(frozen=True)
class Charges:
    """Each has an opposite one, mirrored in y = 0. Calling gives the field in µT."""

    places_mm: Array
    strengths: Array

    def __call__(self, points: Array) -> Array:
        places = np.r_[self.places_mm, self.places_mm * [1, -1, 1]]
        strengths, field = np.r_[self.strengths, -self.strengths], np.empty(points.shape)
        for start in range(0, len(points), 500):
            own = points[start : start + 500]
            squares = np.sum(own**2, axis=1)[:, None] - 2 * own @ places.T + np.sum(places**2, axis=1)
            weights = strengths / (squares * np.sqrt(squares))
            field[start : start + 500] = own * weights.sum(axis=1)[:, None] - weights @ places
        return field

    def scaled(self, factor: Array | float) -> "Charges":
        return Charges(self.places_mm, self.strengths * factor)


def on_arc(across_mm: Array, along_mm: Array, radius_mm: float) -> Array:
    """Points of the midplane, about an arc through the origin that bends towards −x."""
    angles, radii = np.broadcast_arrays(along_mm / radius_mm, radius_mm + across_mm)
    return np.stack([radii * np.cos(angles) - radius_mm, 0 * radii, radii * np.sin(angles)], -1).reshape(
        -1, 3
    )


def dipole(rng: np.random.Generator, radius_mm: float = ARC_RADIUS_MM, pitch_mm: float = 10.0) -> Charges:
    """1 T along +y, with a gradient and a sextupole of its own. A huge radius gives a straight one."""
    across, along = np.meshgrid(*(np.arange(-half, half + 1, pitch_mm) for half in (60, POLE_LENGTH_MM / 2)))
    shape = 1 + rng.normal(0, 0.01) * across / 60 + rng.normal(0.3, 0.05) * (across / 60) ** 2
    magnet = Charges(on_arc(across, along, radius_mm) - [0, HALF_GAP_MM, 0], shape.ravel())
    return magnet.scaled(1e6 / magnet(np.zeros((1, 3)))[0, 1])


def excited(magnet: Charges, current_A: float, knee_A: float = 400.0, lag_A: float = 0.0) -> Charges:
    """As an electromagnet that gives 1.6 times its field in full saturation. The ends saturate first.

    `lag_A` is how far the iron lags the current.
    """
    along = magnet.places_mm[:, 2] / (POLE_LENGTH_MM / 2)
    drive = (current_A - lag_A) / knee_A
    iron = np.tanh((drive * (1 + 0.2 * along**4)) ** 2) ** 0.5 / (1 + 0.2 * along**4)
    return magnet.scaled(1.6 * (np.sign(drive) * iron + 0.03 * drive))


def undulator(rng: np.random.Generator, periods: int, period_mm: float = 32.0) -> Charges:
    """About 0.7 T, with errors of 0.5 % in the blocks between the poles, and 0.01 mm in each pole's place."""
    count = 2 * periods + 1
    strengths = (-1.0) ** np.arange(count) * np.convolve(rng.normal(1, 0.005, count - 1), [0.5, 0.5])
    strengths[[0, 1, -2, -1]] *= [0.5, 0.75, 0.75, 0.5]
    z = (np.arange(count) - periods) * period_mm / 2 + rng.normal(0, 0.01, count)
    x, z = np.meshgrid(np.linspace(-20, 20, 9), z)
    magnet = Charges(np.c_[x.ravel(), np.full(x.size, -9.0), z.ravel()], np.repeat(strengths, 9))
    return magnet.scaled(7e5 / abs(magnet(np.zeros((1, 3)))[0, 1]))


def flown(
    field: Charges, start_mm: Array, heading: Array, momentum_MeV: float, length_mm: float, charge: int = 1
) -> Array:
    """(201, 6) places in mm and headings, at even steps. The integration is in SI units."""
    momentum = momentum_MeV * 1e6 * constants.e / constants.c

    def lorentz(_: float, state: Array) -> Array:
        force = charge * constants.e * np.cross(state[3:], 1e-6 * field(1e3 * state[None, :3])[0])
        return np.r_[state[3:], force / momentum]

    at_m = np.linspace(0, length_mm / 1e3, 201)
    flight = solve_ivp(
        lorentz,
        at_m[[0, -1]],
        np.r_[start_mm / 1e3, heading],
        "DOP853",
        at_m,
        rtol=1e-10,
        atol=1e-13,
        max_step=0.02,
    )
    return flight.y.T * [1e3, 1e3, 1e3, 1, 1, 1]


def true_track(field: Charges, path: Array, length_mm: float, radius_mm: float) -> tuple[float, Array]:
    """The bend in degrees, and six normal multipoles in T·m, from a polynomial across a midplane's path."""
    places, headings, across = path[:, :3], path[:, 3:], np.cos(np.linspace(0, np.pi, 21))
    lines = places[:, None] + radius_mm * across[:, None] * np.cross([0, 1, 0], headings)[:, None]
    integrals = simpson(field(lines.reshape(-1, 3))[:, 1].reshape(len(path), -1), dx=length_mm / 200, axis=0)
    terms = np.polynomial.polynomial.polyfit(across, integrals / 1e9, 14)[:6]
    return float(np.degrees(np.arccos(headings[0] @ headings[-1]))), terms


def true_undulator(field: Charges, poles_mm: Array, start_mm: float) -> tuple[float, Array]:
    """K, and the phase errors in degrees at the zeros of the slope nearest to `poles_mm`."""
    z = np.arange(start_mm, poles_mm[-1] + 10, 0.05)
    by_T = field(np.outer(z, [0, 0, 1]))[:, 1] / 1e6
    slope = cumulative_trapezoid(by_T, z / 1e3, initial=0) * constants.e / constants.m_e / constants.c
    # The straight line through the wiggling trajectory's turning points is the steering.
    x = cumulative_trapezoid(slope, z, initial=0)
    ends = np.interp(poles_mm[[0, 1, -2, -1]], z, x)
    slope -= (ends[2:].sum() - ends[:2].sum()) / (poles_mm[-2:].sum() - poles_mm[:2].sum())
    at = np.flatnonzero(slope[1:] * slope[:-1] < 0)
    zeros = z[at] - slope[at] * 0.05 / (slope[at + 1] - slope[at])
    zeros = zeros[np.abs(zeros - poles_mm[:, None]).argmin(axis=1)]
    k_squared = 2 * np.mean(slope[(z > zeros[0]) & (z < zeros[-1])] ** 2)
    lags = np.interp(zeros, z, cumulative_trapezoid(1 + slope**2, z, initial=0))
    phases = 180 * lags / (np.mean(np.diff(zeros)) * (1 + k_squared / 2))
    return float(np.sqrt(k_squared)), phases - np.polyval(np.polyfit(zeros, phases, 1), zeros)
