"""The default fit on simulated fields, scored at points that it never saw."""

from dataclasses import replace

import numpy as np
import pytest

import magmapper as mm
from magmapper.fit.probe_calibration import fit_probe
from magmapper.physics.fields.coils import dipole_field
from magmapper.physics.fields.loop_fields import UNIT_CUBE, eight_loops
from magmapper.physics.geometry import patterns
from tests.harness import cases
from tests.harness.measured import percent_error


def pulls(case, field_map):
    points = case.test_points(300)
    return (field_map.field(points) - case.truth(points)) / field_map.std(points)


@pytest.mark.parametrize(("count", "limit_uT"), [(98, 0.02), (30, 0.15)])
def test_an_ideal_probe_gets_no_flaws_but_keeps_them_in_the_error_bars(count, limit_uT):
    case = cases.rig(0, count)
    field_map = mm.reconstruct(case.readings)
    stated_ideal = mm.reconstruct(case.readings, tolerances=mm.Tolerances.ideal())
    assert case.error_uT(field_map.field) < limit_uT
    assert field_map.summary["probe"]["fitted"] == []
    assert np.all(field_map.std([0, 0, 0]) > 3 * stated_ideal.std([0, 0, 0]))


def test_a_flawed_probe_and_drift_are_recovered():
    case = cases.rig(1, flawed=True, drift=True)
    field_map = mm.reconstruct(case.readings)
    assert case.error_uT(field_map.field) < 0.3
    np.testing.assert_allclose(field_map.instrument.probe.matrix, case.probe.matrix, atol=1e-3)
    np.testing.assert_allclose(field_map.instrument.probe.offsets_mm, case.probe.offsets_mm, atol=0.1)
    points = case.test_points(300)
    as_read = (field_map.as_probe(points) - case.probe.read(case.truth, points)) / field_map.std_as_probe(
        points
    )
    assert 0.4 < np.sqrt(np.mean(as_read**2)) < 1.8
    assert field_map.std_as_probe(points).mean() < 0.6 * field_map.std(points).mean()


@pytest.mark.parametrize("seed", [9, 14])
def test_a_true_flaw_outlasts_a_rival_that_passes_through_every_reading(seed):
    case = cases.rig(seed, 30, flawed=True, drift=True, nominal_coils=True)
    field_map = mm.reconstruct(case.readings)
    assert "tilt" in field_map.summary["probe"]["fitted"] and case.error_uT(field_map.field) < 1


def test_flaws_are_fitted_even_if_stated_to_be_absent():
    case = cases.with_ideal_probe_stated(cases.rig(0, flawed=True))
    assert case.error_uT(mm.reconstruct(case.readings).field) < 0.3


@pytest.mark.parametrize(
    ("make", "seeds"),
    # The pair's error is nearly all in two angles, so it takes more seeds to judge.
    [(lambda seed: cases.with_ideal_probe_stated(cases.rig(seed)), 5), (cases.helmholtz_pair, 10)],
)
def test_error_bars_are_about_the_size_of_the_errors(make, seeds):
    pooled = np.array([pulls(case, mm.reconstruct(case.readings)) for case in map(make, range(seeds))])
    assert 0.6 < np.sqrt(np.mean(pooled**2)) < 1.4


def test_outliers_do_not_bend_the_map():
    case = cases.rig(2)
    field = case.readings.field_uT.copy()
    field[[0, 40, 41, 77]] += [[3, 0, 0], [0, 500, 0], [20, 20, -20], [0, 0, -1]]
    field_map = mm.reconstruct(replace(case.readings, field_uT=field))
    assert case.error_uT(field_map.field) < 0.03
    assert [finding["rows"] for finding in field_map.summary["findings"]] == [(0, 40, 41, 77)]


def test_stated_errors_weigh_the_readings():
    case, rng = cases.rig(3), np.random.default_rng(0)
    sigma = np.where(np.arange(98) % 3 == 0, 1.0, 0.0)
    noisy = replace(case.readings, field_uT=rng.normal(case.readings.field_uT, sigma[:, None]))
    weighed = mm.reconstruct(replace(noisy, sigma_uT=np.hypot(sigma, 0.005)))
    assert case.error_uT(weighed.field) < 0.05 < case.error_uT(mm.reconstruct(noisy).field)
    assert weighed.summary["noise_uT"] == pytest.approx(0.03, rel=0.3)


def test_a_near_magnet_is_followed_by_sources():
    def truth(points):
        return dipole_field(points, (20, -10, 135), (0.01, 0, 0.02)) + np.array([30, 0, 40])

    case = cases.measure(truth, patterns.grid_surface(cases.CUBE, (6, 6, 6)), 0)
    field_map = mm.reconstruct(case.readings)
    assert field_map.summary["details"]["sources"]
    assert case.error_uT(field_map.field) < 0.03


def test_noise_free_data_is_fitted_to_parts_per_million():
    case = cases.measure(eight_loops, patterns.faces(UNIT_CUBE, 18), 0, volume=UNIT_CUBE, noise_uT=0)
    assert case.relative_error(mm.reconstruct(case.readings).field) < 2e-6


@pytest.mark.parametrize("count", [6, 30])
@pytest.mark.parametrize("uniform", [(0, 0, 0), (0, 0, 1e6), (1e-4, 2e-4, 0)])
def test_an_exactly_uniform_field(uniform, count):
    field_map = mm.reconstruct(mm.Readings(cases.paper_points(count), np.tile(uniform, (count, 1))))
    np.testing.assert_allclose(field_map.field([70, -80, 80]), [uniform], atol=1e-12 + 1e-6 * max(uniform))
    assert field_map.summary["findings"] == []


def test_the_fit_does_not_depend_on_the_size_of_the_field():
    readings = cases.rig(4, 30, flawed=True).readings
    small, large = (mm.reconstruct(replace(readings, field_uT=readings.field_uT * k)) for k in (1e-3, 1e3))
    np.testing.assert_allclose(1e6 * small.field([10, 20, 30]), large.field([10, 20, 30]), rtol=1e-6)


def test_a_stored_calibration_rescues_a_sparse_scan():
    scan = cases.coil_scan(0, np.eye(3), cases.paper_points(54), flawed=True)
    case = cases.rig(0, 30, flawed=True)
    field_map = mm.reconstruct(case.readings.with_probe_calibration(fit_probe(scan)))
    assert case.error_uT(field_map.field) < min(0.35, case.error_uT(mm.reconstruct(case.readings).field))
    assert np.abs(field_map.residuals()).max() < 0.3


def test_more_readings_than_the_basis_is_chosen_by():
    case = cases.rig(5, cases.CUBE.surface_points(1300), flawed=True)
    assert case.error_uT(mm.reconstruct(case.readings).field) < 0.1


@pytest.mark.parametrize(
    ("file", "method", "self_calibration", "limit_percent"),
    [
        ("sabr_bore/surface_98.csv", "bayes", True, 0.2),
        ("sabr_bore/surface_30.csv", "bayes", True, 0.45),
        ("mri4all_drift/surface_98.csv", "bayes", True, 15),
        ("sabr_bore/surface_98.csv", "multipole", False, 0.85),
    ],
)
def test_public_measured_maps(public_data, file, method, self_calibration, limit_percent):
    assert percent_error(public_data / file, method, self_calibration) < limit_percent
