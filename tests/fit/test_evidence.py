"""The algebra of the fit against the same model written out in full."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_normal

from magmapper.fit.bayes.evidence import Objective
from magmapper.fit.bayes.flaw_sizes import Belief, Likelihood, Weighing
from magmapper.fit.bayes.linearisation import Estimate, Problem
from magmapper.fit.bayes.posterior import RowPosterior, Rows, Sums, WeightPosterior
from magmapper.fit.flaws.catalogue import FlawModel
from magmapper.fit.flaws.flaw import Flaw, Setup, at_least
from magmapper.physics.block_diagonal import BlockDiagonal
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.fields.poles import PointSources
from magmapper.physics.measurement.model import ALL_CHANNELS, COMPONENTS
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.priors import Prior
from tests.harness import cases


def summed(rows):
    sums = Sums(np.arange(rows.design.shape[1], dtype=float), rows.count)
    for half in np.array_split(np.arange(rows.count), 2):
        sums.add(Rows(rows.design[half], rows.values[half], len(half)))
    return sums


@pytest.mark.parametrize(
    ("form", "held"), [(WeightPosterior, Rows), (RowPosterior, Rows), (WeightPosterior, Sums)]
)
def test_the_posterior_is_that_of_the_gaussian_written_out(form, held):
    rng = np.random.default_rng(0)
    design, data, centre = rng.normal(size=(12, 7)), rng.normal(size=12), rng.normal(size=7)
    free, others, noise = np.array([0, 1, 3, 4, 6]), np.array([2, 5]), 1.3
    widths = rng.uniform(0.5, 2, 7) * np.isin(range(7), free)
    blocks = [rng.normal(size=shape) for shape in ((3, 2), (0, 1), (1, 2), (1, 0))]
    reach, left, columns = (design * widths)[:, free], data - design @ centre, block_diag(*blocks)
    of_data = reach @ reach.T + noise * np.eye(12)
    gain = reach.T @ np.linalg.inv(of_data)
    covariance, rows = np.eye(5) - gain @ reach, Rows(design, data, 12)

    posterior = form(rows if held is Rows else summed(rows), widths, noise, centre)

    assert posterior.log_evidence == pytest.approx(
        multivariate_normal(cov=of_data).logpdf(left) + 6 * np.log(2 * np.pi)
    )
    np.testing.assert_allclose((posterior.mean - centre)[free], widths[free] * (gain @ left))
    np.testing.assert_allclose(posterior.resolved, 1 - covariance.diagonal())
    np.testing.assert_allclose(posterior.covariance_times(columns), covariance @ columns)
    np.testing.assert_allclose(
        posterior.resolved_gram(BlockDiagonal(blocks)), columns.T @ gain @ reach @ columns
    )
    np.testing.assert_allclose(
        posterior.marginal(others), design.T[others] @ np.linalg.solve(of_data, design[:, others])
    )
    np.testing.assert_allclose(posterior.variances(design), np.diag(reach @ gain))
    if held is Rows:
        np.testing.assert_allclose(posterior.leverage(), np.diag(reach @ gain))


def test_the_sketch_of_the_leverage_is_exact_where_it_is_high():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(2000, 200)) * np.where(np.arange(2000) < 30, 20, 1)[:, None]
    exact = np.vecdot(design, np.linalg.solve(design.T @ design + np.eye(200), design.T).T)

    leverage = Rows(design, rng.normal(size=2000), 2000).posterior(np.ones(200), 1.0).leverage()

    assert exact[:30].min() > 0.9
    np.testing.assert_allclose(leverage[:30], exact[:30])
    np.testing.assert_allclose(1 - leverage, 1 - exact, rtol=0.1)


def objective_of(design, data, prior):
    return Objective(Rows(design, data, len(data)), prior, np.empty(0), np.zeros(design.shape[1]), 1e-20)


def test_the_slope_of_the_evidence_matches_finite_differences():
    rng = np.random.default_rng(0)
    objective = objective_of(
        rng.normal(size=(20, 9)), rng.normal(size=20), Prior.of(np.zeros(9), rng.normal(size=(9, 3)))
    )
    here = rng.normal(0, 0.3, 4)

    def at(values):
        return objective.at(values[:-1], np.exp(values[-1]))

    numeric = [(at(here + step).score - at(here - step).score) / 2e-5 for step in 1e-5 * np.eye(4)]
    np.testing.assert_allclose(at(here).slope(), numeric, rtol=1e-6)


def test_the_evidence_finds_noise_and_prior_from_far_away():
    rng = np.random.default_rng(1)
    design = rng.normal(size=(600, 200))
    data = design @ rng.normal(0, 30, 200) + rng.normal(0, 0.01, 600)
    objective = objective_of(design, data, Prior.of(np.zeros(200), np.full(200, 4.0)))

    best = objective.climb(objective.at(np.zeros(1), 1.0), 20)

    assert np.sqrt(best.posterior.noise) == pytest.approx(0.01, rel=0.15)
    assert best.prior.widths(best.hyperparameters)[0] == pytest.approx(30, rel=0.15)


def test_a_climb_does_not_end_while_the_misfit_is_far_from_the_noise():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(300, 200))
    objective = objective_of(
        design,
        design @ rng.normal(0, 6, 200) + rng.normal(size=300),
        Prior.of(np.zeros(200), np.full(200, 4.0)),
    )
    assert objective.climb(objective.at(np.zeros(1), 1.0), 1).posterior.misfit < 3 * 300


def test_a_flaws_bayes_factors_are_those_of_the_gaussian_written_out():
    rng = np.random.default_rng(3)
    flaw = FlawModel(Setup(cases.rig(0, 30).readings, cases.CUBE)).flaws[0]
    design, data, widths = rng.normal(size=(20, 9)), rng.normal(size=20), np.r_[np.ones(4), np.zeros(5)]
    field = Rows(design, data, 20).posterior(widths, 1.0, (widths == 0) * rng.normal(size=9))
    likelihood = Likelihood.of(field, np.arange(4, 9), np.arange(1), np.zeros(5), 0.0, 1.0)

    def log_density(scale):
        reach = design * np.r_[np.ones(4), np.full(3, scale), 0.5, 2]
        return multivariate_normal(cov=reach @ reach.T + np.eye(20)).logpdf(data)

    root = likelihood.root(others := np.array([3, 4]), np.array([0.5, 2]))
    factors = likelihood.given(np.arange(3), others, root).log_factors(flaw)
    np.testing.assert_allclose(
        factors[0], [log_density(scale) - log_density(0) for scale in flaw.prior.scales]
    )


def test_the_slope_of_the_log_determinant_matches_finite_differences_where_a_flaw_scales_the_readings():
    readings = cases.rig(0, 30, drift=True).readings
    bases, flaws, placement = (
        (Harmonics.around(cases.CUBE, 7),),
        FlawModel(Setup(readings, cases.CUBE)),
        Placement.of(readings),
    )
    problem = Problem(readings, np.ones((len(readings), 1)), COMPONENTS, flaws, bases)
    coefficients = np.linalg.lstsq(
        bases[0].fields(readings.positions_mm).reshape(-1, 63), readings.field_uT.ravel()
    )[0]

    def covariance(weights):
        design = problem.tangent(
            Estimate(bases, coefficients[:, None], weights), placement, problem.mix
        ).jacobian
        return np.tensordot(*[design.reshape(-1, 63)] * 2, (1, 1)) + np.eye(problem.values.size)

    leverage = 1 - np.linalg.inv(covariance({})).diagonal().reshape(-1, 3)
    by_name = {flaw.name: flaw for flaw in reversed(flaws.flaws)}
    for flaw, count in ((by_name["drift"], 4), (by_name["nonlinearity"], 4), (by_name["gain"], 2)):
        numeric = [
            (np.linalg.slogdet(covariance({flaw: step}))[1] - np.linalg.slogdet(covariance({flaw: -step}))[1])
            / 4e-3
            for step in 1e-3 * np.eye(len(flaw.modes))[:count]
        ]
        np.testing.assert_allclose(problem.scaling_slopes(flaw, leverage)[:count], numeric, rtol=0.01)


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
    problem = Problem(readings, np.ones((count, 1)), ALL_CHANNELS, flaws, bases, flaws.flaws)
    weights = np.r_[
        rng.normal(0, 100, problem.field_size), rng.normal(0, 0.1, problem.size - problem.field_size)
    ]

    def tangent(at):
        return problem.tangent(problem.estimate(at), Placement.of(readings), problem.mix)

    here = tangent(weights)
    assert len(flaws.flaws) > 24
    for index, step in enumerate(1e-4 * np.eye(len(weights))):
        numeric = (tangent(weights + step).rows.predicted - here.rows.predicted) / 1e-4
        np.testing.assert_allclose(here.jacobian[:, :, index], numeric, atol=0.03 * np.abs(numeric).max())


def test_flaws_that_explain_one_misfit_do_not_count_it_twice():
    """Three flaws do the same to the readings. One needs its typical size, and two need many times theirs."""

    def flaw(name, family=None):
        return Flaw(name, "offset", None, np.ones((1, 1, 4)), at_least(1), log_odds=0.0, family=family)

    flaws, effects = [flaw("tilt", "probe"), flaw("gain", "probe"), flaw("offset")], np.array([1.0, 3, 100])
    seen = Likelihood(np.outer(effects, effects), 100 * effects, np.zeros(3))
    sizes = zip(flaws, (1.0, 30.0, 0.0), strict=True)
    before = {one: Belief(np.full(1, size), np.ones(1), size) for one, size in sizes}

    beliefs = Weighing(flaws, lambda: seen, seen).beliefs(before)

    assert [one.name for one, belief in beliefs.items() if belief.widths.any()] == ["offset"]


@pytest.mark.parametrize(("slack", "is_fitted"), [(0, True), (60, False)])
def test_a_flaw_must_gain_more_than_its_slack_to_be_fitted(slack, is_fitted):
    flaw = Flaw("sag", "offset", None, np.ones((1, 1, 4)), at_least(1), log_odds=-3)
    seen = Likelihood(np.full((1, 1), 100.0), np.full(1, 100.0), np.zeros(1))

    weighing = Weighing([flaw], lambda: seen, seen, lambda _: slack)
    belief = weighing.beliefs({flaw: Belief.beforehand(flaw, False)})[flaw]

    assert belief.widths.any() == is_fitted
    assert belief.upper_widths.all()


def test_a_weight_that_no_reading_shows_is_as_large_as_its_fellows():
    flaw = Flaw("offset", "offset", None, np.ones((2, 1, 4)), at_least(np.array([[0, 1]])), is_tolerated=True)
    seen = Likelihood(np.diag([0, 1e4]), np.array([0, 1e5]), np.zeros(2))

    belief = Belief.of(flaw, seen.log_factors(flaw), seen.unseen(flaw), 0.0)

    assert belief.widths[0] == 0 and 3 < belief.upper_widths[0] < 30
