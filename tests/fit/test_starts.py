"""Which starts and rounds of the inference are kept, and which of its flaws."""

from dataclasses import replace

import magpylib
import numpy as np
import pytest

import magmapper as mm
from magmapper.fit.bayes import inference
from magmapper.fit.bayes.fitting import fit_bayes
from magmapper.fit.bayes.flaw_sizes import Belief, Weighing
from magmapper.fit.bayes.inference import Inference
from magmapper.fit.bayes.noise import neighbour_correlation
from magmapper.fit.selecting import volume_of
from magmapper.physics.arrays import unit_vectors
from tests.fit.test_hard_fields import CABLE, SURFACE, field_of
from tests.harness import cases


def magnet(*position_m):
    return field_of(magpylib.misc.Dipole(position_m, moment=(0.3, 0.2, 0.5)))


def fit_of(truth, points=SURFACE, seed=0, wild_uT=0.0):
    values = np.random.default_rng(seed).normal(truth(points), 0.03)
    values[7] += wild_uT
    readings = mm.Readings(points, values)
    return fit_bayes(readings, volume_of(readings))


def error_uT(fit, truth):
    points = fit.volume.even_points(300)
    return np.sqrt(np.mean((fit.model().field(points) - truth(points)) ** 2))


def test_a_smooth_field_with_readings_to_spare_has_one_start(monkeypatch):
    finished, run = [], Inference.run
    monkeypatch.setattr(Inference, "run", lambda self: finished.append(self) or run(self))
    case = cases.rig(0)
    assert case.error_uT(mm.reconstruct(case.readings).field) < 0.02
    assert len(finished) == 1


def test_a_faint_ripple_among_many_readings_is_not_left_as_noise():
    """The 28 magnets of a Halbach ring show only at a degree that no quick fit reaches."""
    ring = magpylib.Collection(magpylib.misc.Dipole((0.1, 0.2, 0.6), moment=(0, 0, 300)))
    for turn in np.linspace(0, 2 * np.pi, 28, endpoint=False):
        place_m = 0.16 * np.cos(turn), 0.16 * np.sin(turn), 0
        ring.add(magpylib.misc.Dipole(place_m, moment=(np.cos(2 * turn), np.sin(2 * turn), 0)))
    points, truth = 90 * unit_vectors(np.random.default_rng(1).normal(size=(1400, 3))), field_of(ring)
    fit = fit_of(lambda at: truth(at) * [1, np.nan, np.nan], points)
    assert fit.noise_uT == pytest.approx(0.03, rel=0.1)
    assert np.std((fit.model().field(points) - truth(points))[:, 0]) < 0.015


def test_a_faint_magnet_beside_a_smooth_field_is_no_outlier():
    stray = field_of(magpylib.misc.Dipole((0.017, 0.012, -0.117), moment=(1e-3, 1.5e-3, 0.5e-3)))
    coils = cases.rig_field(10)
    fit = fit_of(truth := lambda at: coils(at) + stray(at))
    assert not fit.is_outlier.any() and error_uT(fit, truth) < 0.03


def test_poles_start_without_the_outliers_that_a_quiet_smooth_fit_found(monkeypatch):
    started, run = [], Inference.run
    monkeypatch.setattr(Inference, "run", lambda self: started.append(self.noise.is_outlier) or run(self))
    points = 80 * unit_vectors(np.random.default_rng(1).normal(size=(200, 3)))
    fit = fit_of(cases.rig_field(0), points, wild_uT=1.0)
    assert [list(np.flatnonzero(one)) for one in (*started, fit.is_outlier)] == [[7]] * 3


def test_only_residuals_that_neighbours_share_are_correlated():
    rng = np.random.default_rng(0)
    points, noise = rng.uniform(0, 1, (4000, 3)), rng.normal(size=(4000, 2))
    assert abs(neighbour_correlation(noise, points)) < 0.04
    assert abs(neighbour_correlation(np.r_[noise, noise], np.r_[points, points])) < 0.04
    ripple = np.sqrt(2) * np.sin(2 * np.pi * points[:, :2])
    assert neighbour_correlation(noise + ripple, points) == pytest.approx(0.5, abs=0.05)


def test_among_few_readings_no_shallow_pole_takes_up_an_outlier():
    fit = fit_of(truth := magnet(0.05, 0.1, 0.2), cases.paper_points(30), wild_uT=5.0)
    assert list(np.flatnonzero(fit.is_outlier)) == [7] and error_uT(fit, truth) < 0.05


def test_among_few_readings_a_near_magnet_is_no_outlier():
    fit = fit_of(truth := magnet(0.04, 0.04, 0.14), cases.paper_points(30))
    assert not fit.is_outlier.any() and error_uT(fit, truth) < 1.5


def test_a_round_that_loses_evidence_is_taken_back(monkeypatch):
    remesh, truth = Inference._remesh, magnet(0.02, -0.01, 0.15)

    def lose_the_poles_once_weighed(self):
        remesh(self)
        if self.is_weighed:
            self.model = replace(self.model, terms=self.model.terms[:1])

    monkeypatch.setattr(Inference, "_remesh", lose_the_poles_once_weighed)
    monkeypatch.setattr(inference, "_WORTH_A_ROUND", -np.inf)
    assert error_uT(fit_of(truth), truth) < 0.1


@pytest.mark.parametrize(("sag_in_rounds", "kept"), [({0}, 2), ({0, 1, 2}, 0)])
def test_the_best_weighing_is_kept_unless_its_flaw_is_refuted(monkeypatch, sag_in_rounds, kept):
    case = cases.rig(0)
    fit, evidences = fit_bayes(case.readings, volume_of(case.readings)).inference, [900.0, 0.0, 100.0]
    sag, done = next(flaw for flaw in fit.beliefs if flaw.name == "sag"), []

    def scripted_round(self, *, weigh):
        self.beliefs = self.beliefs | {sag: Belief.beforehand(sag, len(done) in sag_in_rounds)}
        self.log_evidence, self.gain = evidences[len(done)], 0.1 * (len(done) < 2)
        done.append(weigh)

    monkeypatch.setattr(Inference, "_round", scripted_round)
    fit._rounds = 11  # the last rounds, which all weigh
    assert fit.run().log_evidence == evidences[kept] and done == [True] * 3


def test_an_unexpected_flaw_is_reported_only_if_it_gains_more_than_another_mesh_could():
    fit = fit_of(CABLE).inference
    flaws = {flaw.name: flaw for flaw in fit.beliefs if flaw.name in ("tilt", "sag")}
    fit.estimate = replace(fit.estimate, flaws={flaw: np.ones(len(flaw.modes)) for flaw in flaws.values()})
    for log_odds, shown in ((5, []), (12, ["tilt"]), (60, ["tilt", "sag"])):
        fit.beliefs = {flaw: replace(belief, log_odds=log_odds) for flaw, belief in fit.beliefs.items()}
        assert [flaw.name for flaw in fit.shown] == shown


def test_a_flaw_that_a_sample_left_in_doubt_is_weighed_again_even_with_too_few_poles(monkeypatch):
    finish = Inference.finish

    def finish_with_a_false_sag(self, flaws):
        sag = next(flaw for flaw in flaws if flaw.name == "sag")
        self.beliefs[sag] = replace(Belief.beforehand(sag, True), log_odds=4.0)
        monkeypatch.setattr(Inference, "is_cramped", True)
        return finish(self, flaws)

    monkeypatch.setattr(Inference, "finish", finish_with_a_false_sag)
    points = np.random.default_rng(0).uniform(-80, 80, (2000, 3))
    assert fit_of(magnet(0.1, 0.2, 0.6), points).inference.present == []


def test_a_sample_is_settled_before_its_misses_say_anything_of_more_readings(monkeypatch):
    finish, advance, redundancies = Inference.finish, Inference.advance, []

    def finish_unsettled(self, flaws):
        self.weights = 1.01 * self.weights
        self.estimate = self.problem.estimate(self.weights)
        monkeypatch.setattr(Inference, "advance", recording)
        return finish(self, flaws)

    def recording(self, flaws, **more):
        redundancies.append(self.redundancy)
        advance(self, flaws, **more)

    monkeypatch.setattr(Inference, "finish", finish_unsettled)
    fit_of(magnet(0.1, 0.2, 0.6), np.random.default_rng(0).uniform(-80, 80, (2000, 3)))
    assert redundancies and max(redundancies) < 1.5


def test_a_start_that_has_not_settled_loses_whatever_its_linear_model_promises():
    fit = fit_bayes((case := cases.rig(0, 30)).readings, volume_of(case.readings)).inference
    settled = fit.merit()
    assert settled == pytest.approx(fit.log_evidence - fit.tuning_cost, abs=1)
    fit.estimate = replace(fit.estimate, coefficients=1.01 * fit.estimate.coefficients)
    assert fit.merit() < settled - 200


def test_a_start_pays_for_the_choice_of_its_outliers():
    fit = fit_bayes((case := cases.rig(0, 30)).readings, volume_of(case.readings)).inference
    clean, factors = fit.merit(), fit.noise.factors.copy()
    factors[:2] = 1e9
    fit.noise = replace(fit.noise, factors=factors)
    assert clean - fit.merit() == pytest.approx(np.log(30 * 29 / 2), abs=0.5)


@pytest.mark.parametrize("channels", [[2], [0, 1, 2]])
def test_with_one_component_a_flaw_must_gain_more_than_another_mesh_could(monkeypatch, channels):
    slacks, weigh = [], Weighing.beliefs

    def recording(self, before):
        slacks.extend(self._slack(flaw) for flaw in before if flaw.name == "drift")
        return weigh(self, before)

    monkeypatch.setattr(Weighing, "beliefs", recording)
    values = np.where(np.isin(range(3), channels), magnet(0.1, 0.2, 0.6)(SURFACE), np.nan)
    readings = mm.Readings(SURFACE, np.random.default_rng(0).normal(values, 0.03), t_s=np.arange(98.0))
    fit_bayes(readings, volume_of(readings))
    assert slacks and all((slack > 0) == (len(channels) == 1) for slack in slacks)


def test_tolerances_of_the_wrong_type_are_refused_with_the_right_one():
    with pytest.raises(mm.InputError, match=r"Tolerances\.ideal\(\)"):
        mm.reconstruct(cases.rig(0, 30).readings, tolerances="ideal")
