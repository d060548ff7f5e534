import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from magmapper.errors import InputError
from magmapper.physics.calibration.flip import FLIPS, fit_flip, with_offset_of
from magmapper.physics.calibration.tumble import Reference, coverage_so_far, fit_tumble

OFFSET = np.array([12.0, -7.0, 30.0])
SOFT = 1.04 * np.array([[1.05, 0.03, -0.02], [0.03, 0.96, 0.01], [-0.02, 0.01, 1.0]])
EARTH = np.array([33.0, -3.0, -35.0])
STRENGTH = np.linalg.norm(EARTH)


def tumble(count, seed=0, noise=0.03, offset=OFFSET):
    rng = np.random.default_rng(seed)
    return rng.normal(Rotation.random(count, rng=rng).apply(EARTH) @ SOFT + offset, noise)


@pytest.mark.parametrize("offset", [OFFSET, 20 * OFFSET])
def test_a_tumble_in_a_reference_field_gives_offset_matrix_and_gain(offset):
    iron, outliers = fit_tumble(tumble(300, offset=offset), Reference(STRENGTH, 0.05))
    assert iron.offset_uT == pytest.approx(offset, abs=0.015)
    assert iron.matrix @ SOFT == pytest.approx(np.eye(3), abs=4e-4)
    assert iron.gain_error == pytest.approx(0.05 / STRENGTH, rel=0.02)
    assert iron.residual_uT == pytest.approx(0.03, rel=0.15)
    assert iron.coverage > 0.99 and outliers == 0


def test_without_a_reference_the_gain_is_unknown_and_left_alone():
    iron, _ = fit_tumble(tumble(100))
    assert iron.gain_error is None
    assert np.linalg.det(iron.matrix) == pytest.approx(1)


@pytest.mark.parametrize("count", [16, 200])
def test_the_covariance_is_honest(count):
    truth = np.linalg.inv(SOFT)
    pulls = []
    for seed in range(100):
        iron, _ = fit_tumble(tumble(count, seed), Reference(STRENGTH, 0.0))
        error = iron.matrix - truth
        errors = np.r_[iron.offset_uT - OFFSET, np.diag(error), error[np.triu_indices(3, 1)]]
        pulls.append(errors / np.sqrt(np.diag(iron.covariance)))
    assert 0.92 < np.mean(np.abs(pulls) < 1.96) < 0.99


@pytest.mark.parametrize(("count", "spikes"), [(30, 1), (2000, 30)])
@pytest.mark.parametrize("size_uT", [3.0, 40.0, 600.0])
def test_spikes_are_left_out_and_counted(count, spikes, size_uT):
    readings = tumble(count)
    readings[:spikes] += size_uT * (readings[:spikes] - OFFSET) / STRENGTH
    iron, outliers = fit_tumble(readings)
    assert outliers == spikes
    assert iron.offset_uT == pytest.approx(OFFSET, abs=0.05)


def test_a_noisy_tumble_over_half_the_sphere_is_not_biased():
    rng = np.random.default_rng(0)
    directions = Rotation.random(20_000, rng=rng).apply([0, 0, 1])
    iron, _ = fit_tumble(rng.normal(48 * directions[directions[:, 2] > 0] + OFFSET, 0.5))
    assert (np.abs(iron.offset_uT - OFFSET) < 3 * iron.offset_sigma_uT).all()
    assert 0.5 < iron.coverage < 0.8


def test_a_sensor_left_lying_counts_once():
    turning = tumble(60)
    lying = np.random.default_rng(1).normal(turning[0], 0.03, (20_000, 3))
    iron, _ = fit_tumble(np.r_[lying, turning])
    assert iron.offset_uT == pytest.approx(OFFSET, abs=0.03)


def turned(vectors, noise=0.03):
    return np.random.default_rng(0).normal(vectors @ SOFT + OFFSET, noise)


def about(axis, count=200):
    return Rotation.from_euler(axis, np.linspace(0, 2 * np.pi, count)[:, None]).apply(EARTH)


@pytest.mark.parametrize(
    ("readings", "cause"),
    [
        (tumble(11), "12 orientations"),
        (turned(np.tile(EARTH, (100, 1))), "hardly turns"),
        (np.zeros((50, 3)), "hardly turns"),
        (turned(about("z")), "too few axes"),
        (turned(about("z"), noise=0), "too few axes"),
        (turned(np.r_[about("z"), about("x")]), "too few axes"),
        (turned(np.repeat(STRENGTH * np.r_[np.eye(3), -np.eye(3)], 100, axis=0)), "do not fix"),
        (np.outer(np.linspace(-50, 50, 40), [1, 2, 3]), "do not fix"),
        (np.random.default_rng(0).normal(0, 30, (300, 3)), "do not fix"),
        (tumble(300, noise=4.0), "strength changed"),
    ],
)
def test_readings_that_do_not_fix_the_ellipsoid_are_refused(readings, cause):
    with pytest.raises(InputError, match=cause):
        fit_tumble(readings)


def test_a_reference_in_other_units_is_refused():
    with pytest.raises(InputError, match="units"):
        fit_tumble(tumble(50), Reference(0.48))


def test_live_coverage_stays_low_until_the_sensor_has_been_all_round():
    assert coverage_so_far(turned(np.tile(EARTH, (100, 1)))) == 0
    assert coverage_so_far(turned(about("z"))) < 0.5
    assert coverage_so_far(tumble(500)) > 0.95


def flips(field, seed):
    rng = np.random.default_rng(seed)
    askew = Rotation.from_rotvec(rng.normal(0, np.radians(1), (4, 3)))
    return rng.normal(askew.apply(FLIPS * field) + OFFSET, 0.03)


def test_a_flip_gives_the_offset_with_an_error_that_grows_with_the_field():
    for field, largest in ((EARTH, 0.6), (EARTH / 100, 0.03)):
        fits = [fit_flip(flips(field, seed), 0.03, turns_proven=True) for seed in range(40)]
        assert max(iron.offset_sigma_uT.max() for iron in fits) < largest * 1.5
        assert (
            np.mean([np.abs(iron.offset_uT - OFFSET) < 1.96 * iron.offset_sigma_uT for iron in fits]) > 0.92
        )
        assert fits[0].gain_error is None


def test_the_turns_of_a_flip_may_come_in_any_order():
    readings = flips(np.array([30.0, 18.0, -35.0]), 0)
    assert fit_flip(readings[[0, 3, 1, 2]]).offset_uT == pytest.approx(fit_flip(readings).offset_uT)


@pytest.mark.parametrize(
    ("readings", "cause"),
    [(tumble(4), "not those of half turns"), (np.tile(EARTH, (4, 1)), "not turned"), (tumble(5), "are 5")],
)
def test_readings_that_are_no_flip_are_refused(readings, cause):
    with pytest.raises(InputError, match=cause):
        fit_flip(readings)


def test_a_flip_keeps_an_earlier_tumbles_matrix_and_gain():
    earlier, _ = fit_tumble(tumble(100, offset=np.zeros(3)), Reference(STRENGTH))
    iron = with_offset_of(fit_flip(flips(EARTH / 100, 0), turns_proven=True), earlier)
    assert iron.offset_uT == pytest.approx(OFFSET, abs=0.06)
    assert (iron.matrix == earlier.matrix).all() and iron.gain_error == earlier.gain_error


@pytest.mark.parametrize(
    ("name", "offset"),
    [("BB", (-1.19, 0.70, 7.09)), ("FG", (1.18, 8.77, 33.78)), ("HC", (-0.42, -1.78, -11.49))],
)
def test_measured_tumbles(cli, public_data, tmp_path, name, offset):
    table = public_data / "sap6_tumble" / f"{name}.json"
    result = json.loads(cli("calibrate", "sensor", table, "-o", tmp_path / "out.yaml", "--json").out)
    assert result["offset_uT"] == pytest.approx(offset, abs=0.1)
    assert result["gain_error"] is None and 0.5 < result["coverage"] < 0.8 and result["residual_uT"] < 0.1


def test_a_measured_log_in_which_the_sensor_hardly_turns_is_refused(cli, public_data, tmp_path):
    outcome = cli(
        "calibrate", "sensor", public_data / "formats/rm3100_micro_sign.csv", "-o", tmp_path / "o.yaml"
    )
    assert outcome.status == 2 and "hardly turns" in outcome.err
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("noise_uT", [1e-5, 0.2])
@pytest.mark.parametrize("is_stated", [True, False])
def test_a_flips_error_follows_the_sensors_own_noise(noise_uT, is_stated):
    rng, offset = np.random.default_rng(3), noise_uT * np.array([300, -200, 500])
    tables = rng.normal(FLIPS * noise_uT * np.array([9, -6, 12]) + offset, noise_uT, (30, 4, 3))
    fits = [fit_flip(table, noise_uT if is_stated else None) for table in tables]
    sigma = np.array([iron.offset_sigma_uT for iron in fits])
    assert np.median(sigma) == pytest.approx(noise_uT / 2, rel=0.35)
    assert np.mean(np.abs([iron.offset_uT - offset for iron in fits]) < 1.96 * sigma) > 0.88


def test_a_quiet_sensor_that_was_not_turned_in_a_weak_field_is_refused():
    with pytest.raises(InputError, match="not turned"):
        fit_flip(np.random.default_rng(0).normal([0.02, 0.03, 1.0], 1e-5, (4, 3)), 1e-5)
