"""What real benches do: errors that successive readings share, and a flawed probe on a midplane."""

import magpylib
import numpy as np
import pytest
from scipy.signal import lfilter

import magmapper as mm
from magmapper.fit.bayes.fitting import BayesOptions, fit_bayes
from magmapper.fit.bayes.linearisation import Linearisation
from magmapper.fit.bayes.noise import correlation_length
from magmapper.fit.checks.checking import check_wiring
from magmapper.fit.selecting import volume_of
from magmapper.physics.arrays import nodes_of, rotation_matrix
from magmapper.physics.measurement.repairs import with_axes

POLES = [
    magpylib.magnet.Cuboid((0, side * 0.05, 0), dimension=(0.2, 0.03, 0.3), polarization=(0, 1, 0))
    for side in (1, -1)
]
STRAYS = [
    magpylib.misc.Dipole((0.06, 0.05, 0.02), moment=(1, 2, 0)),
    magpylib.misc.Dipole((-0.03, -0.06, -0.04), moment=(0, 1, -2)),
]
CUBE = nodes_of([np.linspace(-20, 20, 7)] * 3)


def field_uT(sources, points):
    return 1e6 * magpylib.getB(sources, points / 1e3, sumup=True)


def read(sources, points, tilt_deg=(0, 0, 0), elements_mm=((0, 0, 0),) * 3, noise_uT=0.3):
    rows = zip(rotation_matrix(np.radians(tilt_deg)), elements_mm, strict=True)
    values = np.stack([field_uT(sources, points + at) @ row for row, at in rows], axis=1)
    return mm.Readings(points, np.random.default_rng(0).normal(values, noise_uT))


def shared_noise(shape, memory, seed):
    """Of unit variance. Its autocorrelation is `memory` to the power of the lag."""
    white = np.random.default_rng(seed).normal(size=shape)
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], white, axis=0)


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.mark.parametrize("memory", [0, 0.5, 0.9])
def test_the_correlation_length_is_that_of_an_autoregression(memory):
    expected = (1 + memory) / (1 - memory)
    assert correlation_length(shared_noise((20_000, 3), memory, 1)) == pytest.approx(expected, rel=0.15)


def test_noise_that_a_few_successive_readings_share_is_in_the_error_bars():
    pulls, inside = [], np.random.default_rng(0).uniform(-18, 18, (200, 3))
    for seed in range(4):
        points = CUBE[::2]
        values = field_uT(STRAYS, points) + 20 * shared_noise(points.shape, 0.8, seed)
        readings = mm.Readings(points, values)
        model = fit_bayes(readings, volume_of(readings), BayesOptions(flaws=())).model()
        stds = np.linalg.norm(model.combine(inside, model.error_modes), axis=2)
        pulls.append((model.field(inside) - field_uT(STRAYS, inside)) / stds)
    assert 0.6 < rms(np.array(pulls)) < 1.5


@pytest.mark.parametrize("tilt_deg", [(3, 0, 0.7), (0.5, 0, 3)])
def test_a_tilt_on_a_midplane_is_no_wiring_fault_and_hides_none(tilt_deg):
    midplane = nodes_of([np.linspace(-50, 50, 11), np.zeros(1), np.linspace(-300, 300, 151)])
    readings = read(POLES, midplane, tilt_deg, [(0, 0, 0), (0, 0, 0), (-6, 0, 0)])
    assert not check_wiring(readings)
    assert [one.kind for one in check_wiring(with_axes(readings, "y,x,z"))] == ["axes"]


def test_a_plane_does_not_fix_the_height_of_the_element_that_reads_across_it():
    plane = nodes_of([np.linspace(-20, 20, 9), np.zeros(1), np.linspace(-20, 20, 9)])
    readings = read(STRAYS, plane, elements_mm=[(0, 0.5, 0), (0, 0, 0), (0, -0.5, 0)], noise_uT=0.03)
    fit = fit_bayes(readings.with_context(tolerances=mm.Tolerances(0.5, 0.3, 1, 0)), volume_of(readings))
    heights_mm, errors_mm = fit.instrument.probe.offsets_mm[:, 1], fit.instrument.probe_errors()[9:]
    assert heights_mm == pytest.approx([0.5, 0, -0.5], abs=0.1) and abs(heights_mm[1]) < 1e-9
    assert np.linalg.norm(errors_mm[4]) > 0.1


def test_a_plane_leaves_the_errors_of_the_element_that_reads_across_it_in_the_error_bars():
    plane = nodes_of([np.linspace(-20, 20, 9), np.zeros(1), np.linspace(-20, 20, 9)])
    readings = read(STRAYS, plane, elements_mm=[(-0.3, 0, 0), (0.6, 0, 0), (-0.3, 0, 0)], noise_uT=0.03)
    fit = fit_bayes(readings.with_context(tolerances=mm.Tolerances(0.01, 0.01, 0.7, 0)), volume_of(readings))
    model, inside = fit.model(), 0.9 * plane
    stds = np.linalg.norm(model.combine(inside, model.error_modes), axis=2)
    assert np.abs(fit.instrument.probe.offsets_mm[1]).max() < 1e-9
    assert 0.3 < rms(((model.field(inside) - field_uT(STRAYS, inside)) / stds)[:, 1]) < 1.5


def test_no_pole_lies_within_reach_of_the_probes_elements():
    plane = nodes_of([np.linspace(-20, 20, 17), np.zeros(1), np.linspace(-20, 20, 17)])
    near = [magpylib.misc.Dipole((0, 0.004, 0), moment=(0, 1e-3, 0))]
    inference = fit_bayes(readings := read(near, plane), volume_of(readings)).inference

    def depths_mm(clear_mm):
        model = inference.model.adapted(
            inference.estimate.coefficients, inference._resolved, 867, 500, clear_mm
        )
        return [term.layer.depth_mm for term in model.terms if term.layer]

    deepest_mm = max(depths_mm(0))
    assert min(depths_mm(0)) < deepest_mm and depths_mm(1e3)
    assert min(depths_mm(deepest_mm)) == deepest_mm


def test_rows_that_are_too_many_to_hold_leave_the_same_linear_residuals(monkeypatch):
    readings = read(STRAYS, CUBE, tilt_deg=(5, -4, 3), noise_uT=0.1)
    fit = fit_bayes(readings, volume_of(readings)).inference
    # From no tilt, one step is far from linear.
    start = fit.problem.estimate(np.r_[fit.weights[: fit.problem.field_size], 0 * fit.flaw_widths()])
    widths, residuals = np.r_[fit.model.prior.widths(fit.model.hyperparameters), fit.flaw_widths()], []
    for most_kept in (np.inf, 0):
        monkeypatch.setattr("magmapper.fit.bayes.linearisation._MOST_KEPT_VALUES", most_kept)
        linear = Linearisation(fit.problem, start, fit.noise.sigmas, widths)
        posterior = linear.system.posterior(widths, 1.0)
        residuals.append(linear.compare(posterior, after := fit.problem.estimate(posterior.mean)).residuals)
    assert rms(residuals[1] - residuals[0]) < 0.05 * rms(fit.problem.compare(after).residuals - residuals[0])
