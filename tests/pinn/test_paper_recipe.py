import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from magmapper.fit.pinn import paper_recipe
from magmapper.fit.pinn.loss import Loss
from magmapper.fit.pinn.normalisation import Normalisation
from magmapper.fit.pinn.settings import ABLATIONS, PinnSettings
from magmapper.fit.pinn.training import train
from magmapper.physics.readings import Readings
from tests.pinn.fields import CUBE, TINY, error_of, pole, readings_of

READINGS = readings_of(pole, shape=(3, 3, 3))
SETTINGS = PinnSettings("paper", sizes=TINY)


@pytest.fixture(scope="module")
def trained():
    return train(READINGS, CUBE, SETTINGS)


def stage_names(trained):
    return [stage["name"] for stage in trained.details["stages"]]


def test_three_stages_with_every_loss_recorded(trained):
    history = trained.history
    assert stage_names(trained) == ["AdamW", "L-BFGS", "RAR 1", "RAR 2"]
    assert [stage["steps"] for stage in trained.details["stages"]] == [60, 40, 10, 10]
    assert {stage["reason"] for stage in trained.details["stages"]} == {"reached the step limit"}
    assert trained.details["sizes"]["rar_points"] == 10
    assert set(history) == {
        "step",
        "stage",
        "total",
        "data",
        "div",
        "curl",
        "sensor_div",
        "sensor_curl",
        "rar",
    }
    np.testing.assert_array_equal(np.isfinite(history["rar"]), history["stage"] >= 2)
    assert history["total"][-1] < history["total"][0] / 30
    assert error_of(trained.model, pole) < 0.05


def test_held_out_readings_steer_nothing(trained):
    points = CUBE.even_points(10)
    again = train(READINGS, CUBE, SETTINGS, held_out=Readings(points, -pole(points)))
    np.testing.assert_array_equal(again.model.field(points), trained.model.field(points))
    np.testing.assert_array_equal(again.history["sensor_div"], trained.history["sensor_div"])


@pytest.mark.parametrize(
    ("settings", "stages", "maxwell_terms"),
    [
        (ABLATIONS["collocation"], 1, {"div"}),
        (ABLATIONS["collocation + three stages"], 4, {"div", "rar"}),
        (ABLATIONS["collocation + sensor terms"], 1, {"div", "sensor_div"}),
        (PinnSettings.data_only(recipe="paper"), 2, set()),
    ],
)
def test_ablations(settings, stages, maxwell_terms):
    trained = train(READINGS, CUBE, replace(settings, sizes=replace(TINY, adamw_steps=2, lbfgs_steps=2)))
    assert len(stage_names(trained)) == stages
    assert set(trained.history) & {"div", "sensor_div", "rar"} == maxwell_terms


def test_refinement_takes_the_points_of_largest_divergence():
    loss = Loss(Normalisation.of(CUBE, READINGS.field_uT), READINGS, torch.device("cpu"))
    siren, candidates = paper_recipe.Siren(loss, CUBE, TINY, np.random.default_rng(0)), CUBE.even_points(200)
    field = loss.units.model(siren.frozen()).field
    divergence = sum((field(candidates + h) - field(candidates - h)) @ h for h in 1e-3 * np.eye(3))
    expected = candidates[np.argsort(np.abs(divergence))[::-1][:5]]
    np.testing.assert_array_equal(paper_recipe.most_divergent(siren, loss, candidates, 5), expected)


@pytest.mark.parametrize(("poisoned_call", "stage"), [(40, 0), (80, 1)])
def test_the_best_finite_state_survives_a_blow_up(monkeypatch, poisoned_call, stage):
    calls, healthy = [], paper_recipe.Descent.with_gradient

    def poisoned(descent, *scale):
        calls.append(None)
        if len(calls) == poisoned_call:
            descent.siren.parameters[0].detach().fill_(math.nan)
        return healthy(descent, *scale)

    monkeypatch.setattr(paper_recipe.Descent, "with_gradient", poisoned)
    trained = train(READINGS, CUBE, SETTINGS)
    assert trained.details["stages"][stage]["reason"] == "the loss stopped being finite"
    assert error_of(trained.model, pole) < 0.1
