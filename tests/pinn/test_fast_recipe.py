import json
import subprocess
import sys

import numpy as np
import pytest

import magmapper as mm
from magmapper.errors import InputError
from magmapper.fit.pinn.settings import PinnSettings
from magmapper.fit.pinn.training import choose_device, train
from magmapper.physics.geometry.volumes import Box, Cylinder, Sphere
from magmapper.physics.readings import Readings
from tests.harness import cases
from tests.pinn.fields import CUBE, error_of, pole, readings_of

NOISE = 1e-3


@pytest.fixture(scope="module")
def trained():
    return train(readings_of(pole, noise=NOISE), CUBE)


def test_the_rig_is_mapped_to_below_the_noise():
    case = cases.rig(0)
    trained = train(case.readings, case.volume)
    assert case.error_uT(trained.model.field) < 0.025
    assert trained.details["stages"][-1]["reason"] == "reached the noise level"


def test_few_readings_of_a_smooth_field_take_few_steps():
    case = cases.rig(0, 30)
    trained = train(case.readings, case.volume)
    assert case.error_uT(trained.model.field) < 0.15
    assert trained.details["stages"][-1]["steps"] <= 5


@pytest.mark.parametrize(("count", "most_uT"), [(60, 0.1), (98, 0.05)])
def test_a_field_that_the_first_waves_miss_is_not_taken_for_noise(count, most_uT):
    case = cases.scattered_magnets(3, count=count)
    assert case.error_uT(train(case.readings, case.volume).model.field) < most_uT


def test_training_the_trunk_improves_on_the_exact_output_layer():
    errors = []
    train(
        readings_of(pole, shape=(4, 4, 4)),
        CUBE,
        progress=lambda at: errors.append(error_of(at.model(), pole)),
    )
    assert errors[-1] < min(errors[0] / 2, 2e-5)


def test_a_measured_magnet(public_data):
    surface, inside = (
        mm.read(public_data / "sabr_bore" / name) for name in ("surface_98.csv", "interior.csv")
    )
    field = mm.reconstruct(surface, "pinn", self_calibration=False).field(inside.positions_mm)
    variation = np.linalg.norm(inside.field_uT - inside.field_uT.mean(axis=0))
    assert np.linalg.norm(field - inside.field_uT) < 0.0085 * variation


@pytest.mark.parametrize("size_uT", [0.1, 1e6])
def test_the_size_of_the_field_does_not_matter(trained, size_uT):
    readings = readings_of(pole, noise=NOISE)
    scaled = train(Readings(readings.positions_mm, size_uT * readings.field_uT), CUBE).model
    assert error_of(trained.model, pole) < 0.6 * NOISE
    assert error_of(scaled, lambda points: size_uT * trained.model.field(points)) < 0.01 * NOISE * size_uT


@pytest.mark.parametrize("along_z", [0.0, 50.0])
def test_a_component_that_is_constant(along_z):
    def quadrupole(points):
        return np.c_[0.01 * points[:, 1], 0.01 * points[:, 0], np.full(len(points), along_z)]

    assert error_of(train(readings_of(quadrupole, shape=(3, 3, 3)), CUBE).model, quadrupole) < 1e-4


@pytest.mark.parametrize("field_uT", [(0.0, 0.0, 0.0), (0.1, -33.3, 1e6)])
def test_a_uniform_field(field_uT):
    def uniform(points):
        return np.tile(field_uT, (len(points), 1))

    assert error_of(train(readings_of(uniform, shape=(2, 2, 2)), CUBE).model, uniform) < 1e-8


@pytest.mark.parametrize(
    "volume",
    [
        Box((5e3, 0.0, -2e4), (40.0, 200.0, 40.0)),
        Cylinder((0.0, 9.0, 0.0), 40.0, 100.0, "x"),
        Sphere((1.0, 2.0, 3.0), 60.0),
    ],
)
def test_other_volumes(volume):
    def truth(points):
        return pole(points - volume.center_mm)

    points = volume.surface_points(100)
    readings = Readings(points, np.random.default_rng(0).normal(truth(points), NOISE))
    assert error_of(train(readings, volume).model, truth, volume) < 0.7 * NOISE


def test_the_seed_alone_decides_the_map_and_held_out_readings_are_only_scored(trained):
    readings, points = readings_of(pole, noise=NOISE), CUBE.even_points(20)
    again = train(readings, CUBE, held_out=Readings(points, -pole(points)))
    np.testing.assert_array_equal(again.model.field(points), trained.model.field(points))
    assert again.history["held_out"].min() > 1
    assert "held_out" not in trained.history
    other = train(readings, CUBE, PinnSettings(seed=1))
    assert not np.array_equal(other.model.field(points), trained.model.field(points))


def test_the_maxwell_terms_are_what_fills_the_inside(trained):
    plain = train(readings_of(pole, noise=NOISE), CUBE, PinnSettings.data_only())
    assert set(plain.history) == {"step", "stage", "total", "data"}
    assert error_of(plain.model, pole) > 3 * error_of(trained.model, pole)


def test_the_record_can_be_stored(trained):
    assert len({len(column) for column in trained.history.values()}) == 1
    assert json.loads(json.dumps(trained.details)) == trained.details
    assert trained.history["step"][-1] == sum(stage["steps"] for stage in trained.details["stages"])


def test_a_saved_map_is_evaluated_without_torch(tmp_path):
    field_map = mm.reconstruct(readings_of(pole, noise=NOISE), "pinn")
    field_map.save(tmp_path / "map.h5")
    script = """
import sys
sys.modules["torch"] = None
import magmapper as mm
field_map = mm.load_map(sys.argv[1])
print(field_map.field([[1, 2, 3]])[0, 0])
try:
    mm.reconstruct(field_map.readings, "pinn")
except mm.MagmapperError as error:
    print(error)
"""
    run = subprocess.run([sys.executable, "-c", script, tmp_path / "map.h5"], capture_output=True, text=True)
    value, advice = run.stdout.splitlines()
    assert float(value) == pytest.approx(field_map.field([[1, 2, 3]])[0, 0], rel=1e-9)
    assert 'pip install ".[pinn]"' in advice and 'pip install "torch>=' in advice


@pytest.mark.parametrize(
    ("settings", "readings", "has_gpu", "device"),
    [
        (PinnSettings(), 98, True, "cpu"),
        (PinnSettings(), 5000, True, "cuda"),
        (PinnSettings("paper"), 98, True, "cuda"),
        (PinnSettings("paper"), 5000, False, "cpu"),
        (PinnSettings("paper", device="cpu"), 5000, True, "cpu"),
    ],
)
def test_choice_of_device(settings, readings, has_gpu, device):
    assert choose_device(settings, readings, has_gpu=has_gpu) == device


def test_bad_requests_are_refused():
    points = CUBE.even_points(100_001)
    with pytest.raises(mm.InputError, match="up to 100000 readings"):
        train(Readings(points, points), CUBE)
    with pytest.raises(mm.InputError, match="no CUDA GPU"):
        choose_device(PinnSettings(device="cuda"), 98, has_gpu=False)
    with pytest.raises(mm.InputError, match="one of fast, paper, not 'slow'"):
        PinnSettings("slow")
    with pytest.raises(mm.InputError, match="seed"):
        PinnSettings(seed=-1)


def test_readings_that_lack_a_component_are_refused():
    case = cases.rig(0, 30)
    one_axis = Readings(case.readings.positions_mm, case.readings.field_uT * [np.nan, np.nan, 1])
    with pytest.raises(InputError, match="lack components"):
        train(one_axis, case.volume)
