"""Chosen points, described coils and several coil settings."""

from itertools import combinations

import numpy as np
import pytest

import magmapper as mm
from magmapper.design.optimal_points import Design, predicted_error_uT
from tests.harness import cases
from tests.harness.designs import measure


def test_the_search_finds_what_trying_every_pair_finds():
    rng = np.random.default_rng(0)
    design = Design(rng.normal(size=(10, 3, 8)) * 0.6 ** np.arange(8), rng.normal(size=(9, 3, 8)))
    squares = {pair: np.sum(design.remaining(np.array(pair)) ** 2) for pair in combinations(range(9), 2)}
    assert tuple(sorted(design.choose(2))) == min(squares, key=squares.get)


def test_optimal_points_and_described_coils_each_help():
    fixed, optimal = (measure(30, is_optimal, "no coils", 0)[0] for is_optimal in (False, True))
    assert measure(30, True, "nominal coils", 0)[0] < 0.035
    assert optimal < min(0.075, 0.6 * fixed)


@pytest.mark.parametrize("description", ["one pair 20 mm off", "one pair on the wrong axis"])
def test_a_wrong_description_does_no_harm(description):
    assert measure(30, False, description, 1)[0] < 1.2 * measure(30, False, "no coils", 1)[0]


@pytest.mark.parametrize("flawed", [False, True])
def test_the_error_is_predicted_to_a_factor_of_three(flawed):
    case = cases.rig(2, flawed=flawed, nominal_coils=True)
    case = case if flawed else cases.with_ideal_probe_stated(case)
    predicted = predicted_error_uT(case.readings.context, case.readings.positions_mm, noise_uT=0.03)
    assert 1 / 3 < predicted / case.error_uT(mm.reconstruct(case.readings).field) < 3


@pytest.fixture(scope="module")
def scan():
    settings = np.r_[np.zeros((1, 3)), np.eye(3)]
    return cases.coil_scan(0, settings, cases.paper_points(30), nominal_coils=True).with_context(
        tolerances=mm.Tolerances.ideal()
    )


def test_settings_are_never_mixed_unawares(scan):
    with pytest.raises(mm.InputError, match="settings are s0, s1, s2, s3"):
        mm.reconstruct(scan)
    center = mm.reconstruct(scan, setting="s2").field([0, 0, 0])
    np.testing.assert_allclose(center, cases.built_rig(0)[0].field(np.zeros((1, 3)), [0, 1, 0]), atol=0.05)


def test_fields_at_unmeasured_currents_and_the_best_null(scan):
    maps, built, points = mm.coil_maps(scan), cases.built_rig(0)[0], cases.rig(0).test_points(200)
    for field_map, truth in [
        (maps.at({"x": -0.5, "z": 0.8}), built.field(points, [-0.5, 0, 0.8])),
        (maps.ambient(), built.ambient(points)),
        (maps.per_ampere("y"), built.per_ampere(points)[:, :, 1]),
    ]:
        assert 0.5 < np.sqrt(np.mean(((field_map.field(points) - truth) / field_map.std(points)) ** 2)) < 1.6
        assert np.abs(field_map.residuals()).max() < 0.15
    nulling = mm.shim(maps, "zero", region=mm.Sphere((0, 0, 0), 2))
    np.testing.assert_allclose(list(nulling.currents_A.values()), built.currents_for([0, 0, 0]), atol=2e-4)


def test_currents_that_the_settings_do_not_span_are_refused():
    maps = mm.coil_maps(cases.coil_scan(0, np.outer([0.2, 1.0], [1, 1, 0]), cases.paper_points(18)))
    truth = cases.built_rig(0)[0].field(np.zeros((1, 3)), [0.5, 0.5, 0])
    np.testing.assert_allclose(maps.at({"x": 0.5, "y": 0.5}).field([0, 0, 0]), truth, atol=0.3)
    with pytest.raises(mm.InputError, match="do not fix"):
        maps.per_ampere("x")
    with pytest.raises(mm.InputError, match="no current in coil 'z'"):
        maps.at({"z": 1})


def test_a_half_measured_setting_leaves_half_the_volume_open():
    scan = cases.coil_scan(0, np.array([[0, 0, 0], [1.0, 0, 0]]), cases.paper_points(30))
    half = mm.coil_maps(scan.select((scan.setting == 0) | (scan.positions_mm[:, 2] <= 0)))
    assert half.per_ampere("x").covers([[0, 0, -40], [0, 0, 60]]).tolist() == [True, False]
    with pytest.raises(mm.InputError, match="Too few points"):
        mm.coil_maps(scan.select(slice(0, 33)))
