from dataclasses import dataclass, replace

import numpy as np
import pytest

import magmapper as mm
from magmapper.analysis.beam_path import is_curved
from tests.analysis.fields import Exact, formula
from tests.analysis.test_beam import BORE, magnet
from tests.harness import beam_magnets, cases

SLAB = mm.Box((-20, 0, 0), (160, 12, 800))
CURVED = beam_magnets.dipole(np.random.default_rng(1), pitch_mm=20)
START, HEADING = np.array([-48.0, 0, -400]), np.array([np.sin(0.165), 0, np.cos(0.165)])
UNIFORM = Exact(formula(lambda x, y, z: (0, 1e6, 0)), mm.Box((0, 0, 0), (400, 40, 400)))


@dataclass(frozen=True)
class Scanned(Exact):
    readings: object = None


def test_a_uniform_field_gives_a_circle():
    radius_mm = 150 / 0.299792458
    for charge in (1, -1):
        found = mm.track(UNIFORM, 150, start_mm=(0, 0, -900), heading=(0, 0, 2), charge=charge, order=3)
        angle = np.arcsin(400 / radius_mm)
        assert found.start_mm[2] == pytest.approx(-200, abs=0.3)
        assert found.exit_mm[0] == pytest.approx(-charge * radius_mm * (1 - np.cos(angle)), rel=3e-3)
        assert found.normal_Tm[0] == pytest.approx(radius_mm * np.radians(found.bend_deg) / 1e3)
        assert "within the magnet" in found.warnings[0]


def test_a_curved_dipole_against_an_independent_flight():
    found = mm.track(Exact(CURVED, SLAB), 450, start_mm=START, heading=HEADING, radius_mm=12, order=6)
    length_mm = found.along_axis.at_mm[-1]
    path = beam_magnets.flown(CURVED, START, HEADING, 450, length_mm)
    bend_deg, normal_Tm = beam_magnets.true_track(CURVED, path, length_mm, 12)
    assert found.bend_deg == pytest.approx(bend_deg, rel=1e-6)
    assert found.exit_mm == pytest.approx(path[-1, :3], abs=1e-3)
    assert found.normal_Tm == pytest.approx(normal_Tm, abs=2e-5 * normal_Tm[0])
    back = mm.track(Exact(CURVED, SLAB), bend_deg=bend_deg, start_mm=START, heading=HEADING, order=1)
    assert back.momentum_MeV == pytest.approx(450, rel=1e-5)


@pytest.mark.parametrize(
    "given", [{"momentum_MeV": 40}, {"bend_deg": 4}, {"bend_deg": 4, "start_mm": (6, 1, -300)}]
)
def test_errors_are_those_of_following_the_changed_field(given):
    field, mode = magnet({1: 1e5, 2: 2e3, 3: 500, 4: 50j}), magnet({1: 20, 2: 3j, 3: 2}, at_mm=-30)
    wide, options = mm.Box((0, 0, 0), (120, 40, 600)), given | {"radius_mm": 10, "order": 4}
    found = mm.track(Exact(field, wide, (mode,)), **options)
    changed = mm.track(Exact(lambda points: field(points) + mode(points), wide), **options)
    for key in ("bend_deg", "momentum_MeV", "normal_Tm", "skew_Tm", "exit_heading"):
        change = np.abs(getattr(changed, key) - getattr(found, key))
        assert getattr(found, f"std_{key}") == pytest.approx(
            change, rel=0.1, abs=2e-3 * np.max(change) + 1e-12
        )


def test_a_stiff_beam_sees_the_straight_multipoles():
    source = Exact(magnet({2: -1e5, 3: 20 + 30j}), BORE)
    straight, found = mm.beam_multipoles(source, 10), mm.track(source, 1e6, radius_mm=10)
    for key in ("normal_Tm", "skew_units", "effective_length_mm"):
        assert getattr(found, key) == pytest.approx(getattr(straight, key), abs=1e-6)


@pytest.mark.parametrize(("radius_mm", "is_band"), [(1500, True), (1500, False), (5000, True), (1e9, True)])
def test_beam_says_when_the_magnet_is_curved(radius_mm, is_band):
    field = beam_magnets.dipole(np.random.default_rng(1), radius_mm, 20)
    across, along = np.meshgrid(np.linspace(-1, 1, 7) * (30 if is_band else 80), np.linspace(-400, 400, 41))
    points = beam_magnets.on_arc(across, along, radius_mm if is_band else 1e9)
    source = Scanned(
        field, replace(SLAB, size_mm=(160, 40, 800)), readings=mm.Readings(points, field(points))
    )
    warnings = mm.beam_multipoles(source, 10, order=1).warnings
    assert any("analyze track" in one for one in warnings) == (radius_mm < 1e9)


@pytest.mark.parametrize("volume", [cases.CUBE, mm.Sphere((0, 0, 0), 80), mm.Cylinder((0, 0, 0), 20, 160)])
@pytest.mark.parametrize("count", [30, 98, 400, 3000])
def test_uneven_sampling_does_not_make_a_helmholtz_pair_curved(volume, count):
    for points in volume.surface_points(count), volume.random_points(count, np.random.default_rng(count)):
        source = Scanned(None, volume, readings=mm.Readings(points, cases.helmholtz(points / 80)))
        assert not any(is_curved(source, axis) for axis in range(3))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "either"),
        ({"momentum_MeV": 1, "bend_deg": 1}, "current"),
        ({"momentum_MeV": -1}, "above zero"),
        ({"momentum_MeV": 1, "charge": 0}, "charge"),
        ({"momentum_MeV": 30}, "circles"),
        ({"momentum_MeV": 30, "heading": (0, 0, 0)}, "not zero"),
        ({"momentum_MeV": 30, "start_mm": (0, 0, -900), "heading": (0, 0, -1)}, "misses"),
    ],
)
def test_what_cannot_be_followed_is_refused(given, cause):
    with pytest.raises(mm.InputError, match=cause):
        mm.track(UNIFORM, **given)
