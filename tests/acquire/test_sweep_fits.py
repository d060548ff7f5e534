"""Sweeps from the plan to the map."""

from pathlib import Path

import numpy as np
import pytest

import magmapper as mm
from magmapper.design import sweep_rounds
from magmapper.files.scan_file import read_record
from magmapper.fit.flaws import stage, surroundings
from magmapper.fit.flaws.flaw import CERTAIN, Setup
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.readings import Setting
from tests.harness.scans import reading_errors_uT, write_plan

SMALL = {"volume": {"size_mm": [80, 80, 80]}, "field": None}
NEAR_HOME = {"origin_mm": [-50, -50, -50]}


def test_a_sweeps_fit_says_that_motors_add_a_field(tmp_path, cli):
    rig = {"simulation": {"motor_field_uT": [0.2, -0.1, 0.2]}, "stage": NEAR_HOME}
    outcome = cli("scan", write_plan(tmp_path, rig, points={"pattern": "sweep", "duration_s": 80}, **SMALL))
    assert outcome.status == 0 and "magmapper reconstruct" in outcome.err
    findings = mm.reconstruct(mm.read(tmp_path / "plan.h5")).summary["findings"]
    assert any(one["kind"] == "motion" and "motors add a field" in one["message"] for one in findings)


def test_the_stage_s_scatter_is_fitted_leg_by_leg(tmp_path):
    rig = {"stage": NEAR_HOME, "tolerances": {"position_mm": 0.03}}
    readings = mm.scan(write_plan(tmp_path, rig, points={"pattern": "sweep", "duration_s": 40}, **SMALL))
    legs = [leg for leg in read_record(tmp_path / "plan.h5").legs if len(leg.reports)]
    flaws = {flaw.name: flaw for flaw in stage.motion(Setup(readings, readings.context.volume))}
    scatter, timing = flaws["move-scatter"], flaws["move-timing"]
    owners = scatter.regressor(Placement.of(readings))
    assert np.allclose(owners.max(axis=1), 1) and np.abs(scatter.modes).max() == 0.03
    assert [set(owners[np.isin(readings.t_s, leg.readings["t_s"])].argmax(axis=1)) for leg in legs] == [
        {number} for number in range(1, len(legs) + 1)
    ]
    delay = timing.regressor(Placement.of(readings)) @ timing.modes.sum(axis=0)
    assert delay == pytest.approx(1e-3 * readings.logged["velocity_mm_s"], abs=1e-3)
    assert not scatter.regressor(Placement(np.zeros((1, 3)))).any()


def test_warming_is_always_fitted_where_coils_are_on():
    readings = mm.read(Path(__file__).parents[1] / "stored/version_2/sweep.h5")
    for own, expected in (
        (readings, ["warming"]),
        (readings.with_context(settings=(Setting("off", {}),)), []),
    ):
        flaws = surroundings.drift(Setup(own, own.context.volume))
        assert [flaw.name for flaw in flaws if flaw.log_odds == CERTAIN] == expected


class Map:
    """Stands in for a fit, of which a sweep to a target makes several."""

    def __init__(self, std_uT):
        self._std_uT = std_uT

    def field(self, points, extrapolate):
        return np.zeros_like(points)

    def std(self, points, extrapolate):
        return np.full_like(points, self._std_uT)

    def covers(self, points):
        return np.ones(len(points), bool)


def test_a_sweep_goes_on_in_rounds_until_its_target_is_met(tmp_path, monkeypatch):
    monkeypatch.setattr(sweep_rounds, "reconstruct", lambda readings: Map(4 / np.ptp(readings.t_s)))
    plan = write_plan(tmp_path, {"stage": NEAR_HOME}, points="sweep", target_uT=0.1, **SMALL)
    readings, record = mm.scan(plan), read_record(tmp_path / "plan.h5")
    assert record.header["target"]["met"] and record.header["status"] == "complete"
    assert 86 < np.ptp(readings.t_s) < 130  # the prediction, with its margin, meets the target after 86 s
    assert reading_errors_uT(plan, readings).max() < 0.2


@pytest.mark.parametrize(("limit_s", "words"), [(900, "out of reach"), (130, "not confirmed within")])
def test_a_target_that_cannot_be_met_ends_the_sweep(monkeypatch, limit_s, words):
    monkeypatch.setattr(sweep_rounds, "reconstruct", lambda readings: Map(1.0))
    readings = mm.Readings([[0, 0, 0]], [[1, 2, 3]]).with_context(volume=mm.Sphere((0, 0, 0), 1))
    rounds, swept_s = sweep_rounds.Rounds(0.01, limit_s), 60
    while (advice := rounds.advise(readings, swept_s, limit_s - swept_s)).more_s:
        swept_s += advice.more_s
    assert not advice.met and words in advice.message and swept_s <= min(limit_s, 240)
