"""Which starts of the inference are run to their end."""

from dataclasses import replace

import pytest

import magmapper as mm
from magmapper.fit.bayes import start
from magmapper.fit.bayes.fitting import fit_bayes
from magmapper.fit.bayes.inference import Inference
from magmapper.fit.selecting import volume_of
from tests.harness import cases


def test_poles_are_dropped_once_they_cannot_catch_up_with_harmonics(monkeypatch):
    tried, finished = set(), set()
    for name, seen in (("find", tried), ("run", finished)):
        method = getattr(Inference, name)
        monkeypatch.setattr(
            Inference, name, lambda self, *, _m=method, _s=seen, **more: _s.add(self) or _m(self, **more)
        )
    case = cases.rig(0)
    assert case.error_uT(mm.reconstruct(case.readings).field) < 0.02
    assert (len(tried), len(finished)) == (2, 1)


def test_a_start_that_has_not_settled_loses_whatever_its_linear_model_promises():
    fit = fit_bayes((case := cases.rig(0, 30)).readings, volume_of(case.readings)).inference
    settled = start._merit(fit)
    assert settled == pytest.approx(fit.log_evidence - fit.tuning_cost, abs=1)
    fit.estimate = replace(fit.estimate, coefficients=1.01 * fit.estimate.coefficients)
    assert start._merit(fit) < settled - 200


def test_tolerances_of_the_wrong_type_are_refused_with_the_right_one():
    with pytest.raises(mm.InputError, match=r"Tolerances\.ideal\(\)"):
        mm.reconstruct(cases.rig(0, 30).readings, tolerances="ideal")
