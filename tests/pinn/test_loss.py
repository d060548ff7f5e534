"""The loss and its least-squares forms, against the paper's equations and automatic differentiation."""

import numpy as np
import pytest
import torch

from magmapper.fit.pinn import dense, fast_recipe, waves
from magmapper.fit.pinn.loss import Loss, evaluate
from magmapper.fit.pinn.normalisation import Normalisation
from magmapper.fit.pinn.output_layer import OutputEquations
from magmapper.fit.pinn.trunk_step import TrunkEquations, trunk_jacobian
from magmapper.maps.network_model import NetworkModel
from magmapper.physics.geometry.volumes import Box
from tests.harness import cases
from tests.pinn.fields import pole, readings_of

VOLUME = Box((30.0, 0.0, -10.0), (40.0, 60.0, 120.0))


@pytest.fixture
def loss():
    readings, inside = readings_of(pole, VOLUME, (3, 3, 3)), VOLUME.even_points(1110)
    units = Normalisation.of(VOLUME, readings.field_uT)
    return Loss(units, readings, torch.device("cpu"), collocation_mm=inside[:1100], rar_mm=inside[1100:])


@pytest.fixture
def layers(loss):
    rng = np.random.default_rng(0)
    shapes = ((3, 4), (4, 4), (4, 9), (9, 3))
    return [(loss.tensor(rng.normal(0, 0.5, s)), loss.tensor(rng.normal(0, 1, s[1]))) for s in shapes]


def div_and_curl(field, points):
    """By central differences."""
    x, y, z = ((field(points + step) - field(points - step)) / 2e-3 for step in 1e-3 * np.eye(3))
    return x[:, 0] + y[:, 1] + z[:, 2], np.c_[y[:, 2] - z[:, 1], z[:, 0] - x[:, 2], x[:, 1] - y[:, 0]]


def test_terms_are_the_papers_equations_in_physical_units(loss, layers):
    field, readings, units = loss.units.model(layers).field, loss.readings, loss.units
    fitted, measured = field(readings.positions_mm), readings.field_uT
    magnitudes = np.linalg.norm(fitted, axis=1) - np.linalg.norm(measured, axis=1)

    def maxwell(points):
        scale = (units.length_mm / units.scale_uT) ** 2 / len(points)
        return [scale * np.sum(residual**2) for residual in div_and_curl(field, points)]

    data = np.mean(np.sum((fitted - measured) ** 2, axis=1) + magnitudes**2) / units.scale_uT**2
    div, curl = maxwell(np.concatenate([loss.collocation_mm, readings.positions_mm]))
    sensor_div, sensor_curl = maxwell(readings.positions_mm)
    rar = sum(maxwell(loss.rar_mm))
    expected = {"total": data + div + curl + rar, "data": data, "div": div, "curl": curl, "rar": rar}
    expected |= {"sensor_div": sensor_div, "sensor_curl": sensor_curl}
    assert evaluate(loss.batches(), layers) == pytest.approx(expected, rel=1e-6)


def test_the_network_is_a_residual_siren(layers):
    (w1, b1), (w2, b2), (w3, b3), (w4, b4) = arrays = tuple((w.numpy(), b.numpy()) for w, b in layers)
    points = np.random.default_rng(3).normal(size=(9000, 3))
    first = np.sin(points @ w1 + b1)
    expected = np.sin((first + np.sin(first @ w2 + b2)) @ w3 + b3) @ w4 + b4
    np.testing.assert_allclose(NetworkModel(arrays).field(points), expected, atol=1e-12)


def test_gradient_is_component_by_coordinate(loss, layers):
    model, points = loss.units.model(layers), VOLUME.even_points(8000)
    along_y = (
        model.field(points + np.array([0, 1e-3, 0])) - model.field(points - np.array([0, 1e-3, 0]))
    ) / 2e-3
    np.testing.assert_allclose(model.gradient(points)[:, :, 1], along_y, atol=1e-9)


def test_the_solved_output_layer_is_where_the_gradient_vanishes(loss, layers):
    batches, near, decay = loss.batches(), None, 1e-3
    for _ in range(12):  # the magnitude term is not quadratic
        near = OutputEquations(batches, layers[:-1], near).solve(decay).layers
    weights = near[-1][0].clone().requires_grad_()
    evaluate(batches, [*near[:-1], (weights, near[-1][1])], gradient_scale=1.0)
    assert weights.grad.abs().max() > 1e-4
    assert (weights.grad + 2 * decay * weights).abs().max() < 1e-8


def test_the_trunk_jacobian_matches_automatic_differentiation(loss, layers):
    data, *_, rar = loss.batches()
    for batch in (data, rar):

        def residuals(w1, b1, w2, b2, batch=batch):
            return batch.residuals([(w1, b1), (w2, b2), *layers[2:]])

        expected = torch.autograd.functional.jacobian(residuals, (*layers[0], *layers[1]))
        torch.testing.assert_close(
            trunk_jacobian(waves.Waves(batch, layers[:-1], near=layers), layers),
            torch.cat([j.flatten(2) for j in expected], 2),
        )


def test_a_short_trunk_step_gains_what_it_expects(loss, layers):
    batches, near = loss.batches(), None
    for _ in range(12):
        start = OutputEquations(batches, layers[:-1], near).solve(1e-3)
        near = start.layers
    equations = TrunkEquations(start)
    moved = OutputEquations(batches, equations.stepped(1e3), near).solve(1e-3)
    assert start.objective - moved.objective == pytest.approx(equations.expected_gain(1e3), rel=0.02)


def test_no_trunk_step_expects_to_gain_more_than_there_is():
    """It would, if it linearised |B| about another field than the output layer did."""
    case = cases.rig(0, 30)
    units = Normalisation.of(case.volume, case.readings.field_uT)
    loss = Loss(units, case.readings, torch.device("cpu"), collocation_mm=case.volume.even_points(500))
    hidden = fast_recipe._plane_waves(units.positions(loss.collocation_mm), 200, 1, seed=0)
    with dense.one_torch_thread():
        equations = OutputEquations(loss.batches(), [tuple(map(loss.tensor, layer)) for layer in hidden])
        start = equations.solve(1e-11)
        assert 0.5 < TrunkEquations(start).expected_gain(1e-3) / start.objective < 1


def test_the_way_of_a_gpu_and_of_many_readings_gives_the_same_step(loss, layers, monkeypatch):
    def stepped():
        return TrunkEquations(OutputEquations(loss.batches(), layers[:-1]).solve(1e-3)).stepped(1.0)

    with dense.one_torch_thread():
        expected = stepped()
    monkeypatch.setattr(dense, "_is_serial", lambda _: False)
    monkeypatch.setattr(waves, "_MOST_POINTS_KEPT", 100)
    torch.testing.assert_close(stepped(), expected)
