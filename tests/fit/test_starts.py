"""Which starts of the inference are run to their end."""

import pytest

import magmapper as mm
from magmapper.fit.bayes.inference import Inference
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


def test_tolerances_of_the_wrong_type_are_refused_with_the_right_one():
    with pytest.raises(mm.InputError, match=r"Tolerances\.ideal\(\)"):
        mm.reconstruct(cases.rig(0, 30).readings, tolerances="ideal")
