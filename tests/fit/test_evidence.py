"""The algebra of the fit against the same model written out in full."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_normal

from magmapper.fit.bayes.evidence import NoiseRange, by_cautious_steps, by_newton
from magmapper.fit.bayes.linearisation import Problem
from magmapper.fit.bayes.posterior import RowPosterior, System, WeightPosterior
from magmapper.fit.flaws.catalogue import FlawModel
from magmapper.fit.flaws.flaw import Setup
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.fields.poles import PointSources
from magmapper.physics.measurement.model import ALL_CHANNELS
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.priors import Prior
from magmapper.studies.simulated import cases


def system_of(design, data, origin):
    return System(origin, len(data), 0.0, rows=(design, data - design @ origin))


@pytest.mark.parametrize("form", [WeightPosterior, RowPosterior])
def test_the_posterior_is_that_of_the_gaussian_written_out(form):
    rng = np.random.default_rng(0)
    design, data, widths = rng.normal(size=(12, 7)), rng.normal(size=12), rng.uniform(0.5, 2, 7)
    free, noise, others = np.array([0, 1, 3, 4, 6]), np.exp(0.3), rng.normal(size=(4, 7))
    reach = design[:, free] * widths[free]
    of_data = reach @ reach.T + noise * np.eye(12)
    gain = reach.T @ np.linalg.inv(of_data)
    covariance = np.eye(5) - gain @ reach

    posterior = form(system_of(design, data, rng.normal(size=7)), widths, free, 0.3)

    assert posterior.log_evidence == pytest.approx(
        multivariate_normal(cov=of_data).logpdf(data) + 6 * np.log(2 * np.pi)
    )
    np.testing.assert_allclose(posterior.mean[free], widths[free] * (gain @ data))
    assert posterior.chi_square == pytest.approx(np.sum((data - design @ posterior.mean) ** 2) / noise)
    np.testing.assert_allclose(posterior.resolved, 1 - covariance.diagonal())
    scaled = others[:, free] * widths[free]
    np.testing.assert_allclose(noise * posterior.variances(others), np.diag(scaled @ covariance @ scaled.T))
    np.testing.assert_allclose(
        posterior.freedom(design[3:6][None], 3)[0], noise * np.linalg.inv(of_data)[3:6, 3:6]
    )
    precision, pull = posterior.of_last(2)
    np.testing.assert_allclose(precision, np.linalg.inv(covariance[3:, 3:]))
    np.testing.assert_allclose(pull, precision @ (gain @ data)[3:])
    if form is WeightPosterior:
        modes = posterior.error_modes(np.eye(5))[free] / widths[free, None]
        np.testing.assert_allclose(modes @ modes.T, covariance, atol=1e-10)


def test_many_rows_give_the_resolved_weights_closely_and_their_total_exactly():
    rng = np.random.default_rng(0)
    design, widths = rng.normal(size=(450, 900)), np.geomspace(1e-3, 0.1, 900)
    system, free = system_of(design, rng.normal(size=450), np.zeros(900)), np.arange(900)

    exact, estimated = (form(system, widths, free, 0.0).resolved for form in (WeightPosterior, RowPosterior))

    assert estimated.sum() == pytest.approx(exact.sum(), rel=2e-3)
    assert np.std(estimated / exact) < 0.2


@pytest.mark.parametrize("search", [by_newton, by_cautious_steps])
def test_the_evidence_finds_noise_and_prior_from_far_away(search):
    rng = np.random.default_rng(1)
    design = rng.normal(size=(600, 200))
    data = design @ rng.normal(0, 30, 200) + rng.normal(0, 0.01, 600)
    prior, system = Prior.of(np.zeros(200), np.full(200, 4.0)), system_of(design, data, np.zeros(200))

    best = search(system, prior, np.arange(200), np.zeros(1), NoiseRange(0.0, -50.0), 40)

    assert np.exp(best.posterior.log_noise / 2) == pytest.approx(0.01, rel=0.15)
    assert prior.widths(best.hyperparameters)[0] == pytest.approx(30, rel=0.15)


def test_the_jacobian_of_every_flaw_matches_finite_differences():
    readings, rng = cases.rig(0, 30, drift=True).readings, np.random.default_rng(2)
    count = len(readings)
    logged = {name: rng.normal(size=(count, 3)) for name in ("velocity_mm_s", "approach", "reference_uT")}
    readings = replace(
        readings,
        orientation=Rotation.from_rotvec(rng.normal(size=(count, 3))).as_matrix(),
        magnitude_uT=400.0,
        probe=np.arange(count) % 2,
        run=np.arange(count) // 20,
        logged=logged | {"T_C": rng.normal(20, 1, count)},
    )
    bases = Harmonics.around(cases.CUBE, 3), PointSources(cases.CUBE.grown(90).surface_points(6), 90.0)
    flaws = FlawModel(Setup(readings, cases.CUBE))
    problem = Problem(readings, np.ones((count, 1)), ALL_CHANNELS, flaws, bases)
    weights = np.r_[rng.normal(0, 100, problem.field_size), rng.normal(0, 0.1, len(flaws.owners))]

    def tangent(at):
        return problem.tangent(problem.estimate(at), Placement.of(readings), problem.mix)

    here = tangent(weights)
    assert len(flaws.flaws) > 17
    for index, step in enumerate(1e-4 * np.eye(len(weights))):
        numeric = (tangent(weights + step).rows.predicted - here.rows.predicted) / 1e-4
        np.testing.assert_allclose(here.jacobian[:, :, index], numeric, atol=0.03 * np.abs(numeric).max())
