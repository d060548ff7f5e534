"""What the error bars hold, and that they hold no more."""

from dataclasses import replace

import numpy as np
import pytest

import magmapper as mm
from magmapper.fit.bayes import uncertainty
from magmapper.fit.bayes.fitting import fit_bayes
from magmapper.physics.arrays import nodes_of
from magmapper.physics.fields.coils import dipole_field
from tests.harness import cases

POINTS = cases.CUBE.even_points(100)


def fit_of(readings):
    return fit_bayes(
        readings.with_context(tolerances=readings.context.tolerances or mm.Tolerances.ideal()), cases.CUBE
    )


def error_uT(fit):
    """Of a copy, which works its errors out afresh."""
    model = replace(fit).model()
    return np.sqrt(np.sum(model.combine(POINTS, model.error_modes) ** 2, axis=(1, 2)).mean())


@pytest.fixture(scope="module")
def sparse():
    def truth(points):
        return dipole_field(points, (20, -10, 170), (0.1, 0, 0.2)) + np.array([30, 0, 40])

    return fit_of(cases.measure(truth, cases.paper_points(30), 0).readings)


def test_doubt_about_the_prior_is_in_the_error_bars(sparse, monkeypatch):
    with_it = error_uT(sparse)
    monkeypatch.setattr(uncertainty, "_LARGEST_DOUBT", 0.0)
    assert with_it > 1.02 * error_uT(sparse)


def test_a_tolerated_flaw_that_the_data_cannot_show_is_in_the_error_bars():
    uniform = cases.measure(lambda points: 0 * points + [0, 0, 400], cases.paper_points(30), 0).readings
    tilt_uT = 400 * np.radians(0.5)
    assert tilt_uT < error_uT(fit_of(uniform.with_context(tolerances=mm.Tolerances()))) < 3 * tilt_uT
    assert error_uT(fit_of(uniform)) < 0.1


def test_noise_that_successive_readings_share_is_told_from_white_noise():
    readings, rng = cases.rig(0, nodes_of([np.linspace(-80, 80, 8)] * 3)).readings, np.random.default_rng(0)
    steps = rng.normal(0, 0.02, (512 + 29, 3))
    shared, t_s = sum(steps[lag : lag + 512] for lag in range(30)), np.arange(512.0) * 10
    in_order, shuffled = (
        fit_of(replace(readings, field_uT=readings.field_uT + noise, t_s=t_s))
        for noise in (shared, rng.permutation(shared))
    )
    assert "wander" in [one.flaw.name for one in in_order.flaws] and not shuffled.flaws
    assert in_order.noise_uT < shuffled.noise_uT / 2


def test_error_bars_that_fail_the_self_test_are_widened():
    fit = fit_of(cases.rig(0).readings)
    honest_uT, seen = error_uT(fit), fit.inference.seen
    assert fit.validation.widening < 1.1
    fit.inference.seen = seen._replace(misses=3 * seen.misses)
    assert replace(fit).validation.cover < 0.7 and error_uT(fit) > 2 * honest_uT


def test_a_drift_along_a_raster_that_passes_for_a_gradient_stays_in_the_error_bars():
    points = nodes_of([np.linspace(-80, 80, 6)] * 3)
    steady = cases.rig_field(0)(points)[:, 2] + 5e4
    values = np.random.default_rng(0).normal(steady * (1 + 8e-3 * np.linspace(0, 1, 216)), 0.1)
    field_map = mm.reconstruct(
        mm.Readings(points, values[:, None] * [np.nan, np.nan, 1], t_s=5.0 * np.arange(216))
    )
    pulls = (field_map.field(points)[:, 2] - steady) / field_map.std(points)[:, 2]
    assert np.abs(pulls[-1]) > 0.1 and np.abs(pulls).max() < 3


@pytest.mark.parametrize("channels", [[1, 1, 1], [np.nan, np.nan, 1]])
def test_error_bars_near_sources_are_neither_too_narrow_nor_too_wide(channels):
    pulls = []
    for seed in range(3):
        case = cases.with_ideal_probe_stated(cases.scattered_magnets(seed))
        field_map = mm.reconstruct(replace(case.readings, field_uT=case.readings.field_uT * channels))
        points = case.test_points(200)
        pulls.append(((field_map.field(points) - case.truth(points)) / field_map.std(points))[:, 2])
    assert 0.5 < np.median(np.abs(pulls)) / 0.6745 < 1.5
