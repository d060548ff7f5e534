from dataclasses import replace

import numpy as np
import pytest

from magmapper.acquire.calibrate.coils import Miswired, calibrate_coils
from magmapper.acquire.calibrate.guide import Guide
from magmapper.acquire.calibrate.probe import calibrate_probe
from magmapper.acquire.calibrate.sensor import calibrate_sensor
from magmapper.acquire.faults import Stopped
from magmapper.acquire.field_control import set_field
from magmapper.acquire.rig import open_rig
from magmapper.acquire.rigs.rig_file import load_rig
from magmapper.acquire.rigs.simulation import true_rig
from magmapper.acquire.scanning import Scan
from magmapper.errors import InputError, MagmapperError
from magmapper.physics.measurement.repairs import axes_matrix
from tests.calibration.rigs import (
    FLAWED_SENSOR,
    ORIGIN,
    UNIPOLAR,
    disturb,
    is_off,
    rewire,
    true_field,
    with_faults,
    write_rig,
)
from tests.harness.scans import write_plan
from tests.harness.sensors import (
    OFFSET_uT,
    calibrated_sensor,
    rig_setup,
    true_response,
    with_calibration,
)


def bent(linear):
    return linear * (1 - 0.005 * (linear / 400) ** 2)


@pytest.fixture(scope="module")
def sensor():
    return calibrated_sensor(rig_setup(1), 1)


def test_sweep_and_tumble_correct_the_strength_of_any_field(sensor):
    fields = np.random.default_rng(0).uniform(-550, 550, (200, 3))
    raw = bent(fields @ true_response(rig_setup(1)).T + OFFSET_uT)
    strengths = np.linalg.norm(fields, axis=1)
    assert np.abs(np.linalg.norm(raw, axis=1) / strengths - 1).max() > 0.02
    assert np.linalg.norm(sensor.corrected(raw), axis=1) == pytest.approx(strengths, rel=2e-3)
    assert sensor.origin.simulated and sensor.counts_per_uT == 75


def test_nulling_is_true_only_once_the_offset_is_known(sensor):
    for parts, low, high in (([], 1.5, 3), ([sensor], 0, 0.15)):
        with open_rig(with_calibration(rig_setup(1, drift=None), *parts)) as rig:
            set_field(rig, (0, 0, 0))
            assert low < np.abs(true_field(rig)).max() < high


@pytest.mark.parametrize(("changes", "within_uT"), [([], 0.2), ([UNIPOLAR], 1.5)])
def test_a_sweep_finds_the_curve_within_its_stated_error(tmp_path, changes, within_uT):
    with open_rig(write_rig(tmp_path, FLAWED_SENSOR, *changes)) as rig:
        result = calibrate_sensor(rig, steps=["sweep"])
    linear = np.outer([-450, -400, 100, 400, 550], np.ones(3))
    error = result.nonlinearity.linearised(bent(linear)) - linear
    assert np.abs(error).max() < within_uT
    assert (np.abs(error) < 3.5 * result.nonlinearity.sigma_uT(bent(linear))).all()
    assert result.iron is None


def test_a_later_sweep_carries_the_tumble_over(tmp_path):
    setup = load_rig(write_rig(tmp_path, FLAWED_SENSOR, ("[1.5, -0.8, 2.1]", "[200, -0.8, 2.1]")))
    with open_rig(setup) as rig:
        tumbled = calibrate_sensor(rig, steps=["tumble"])
    with open_rig(with_calibration(setup, tumbled)) as rig:
        swept = calibrate_sensor(rig, steps=["sweep"])
    assert abs(tumbled.iron.offset_uT[0] - 200) > 0.2
    assert swept.iron.offset_uT[0] == pytest.approx(200, abs=0.1)
    assert swept.iron.matrix == pytest.approx(np.eye(3), abs=7e-4)


def test_a_sweep_that_is_disturbed_is_refused():
    with open_rig() as rig, pytest.raises(MagmapperError, match="off any smooth curve"):
        disturb(rig, lambda t_s: 5 * np.sin(t_s / 15))
        calibrate_sensor(rig, steps=["sweep"])


@pytest.mark.parametrize(("coils", "error_uT"), [(True, 0.05), (False, 0.6)])
def test_a_flip_is_better_where_the_coils_can_null_the_field(tmp_path, coils, error_uT):
    asked = []
    with open_rig(write_rig(tmp_path, FLAWED_SENSOR, coils=coils)) as rig:
        iron = calibrate_sensor(
            rig, Guide(ask=lambda _: asked.append(is_off(rig.world))), steps=["flip"]
        ).iron
    assert asked == [True] * 3
    assert iron.offset_sigma_uT.max() < error_uT
    assert (np.abs(iron.offset_uT - OFFSET_uT) < 3 * iron.offset_sigma_uT).all()


@pytest.mark.parametrize(("step", "cause"), [("flip", "not turned"), ("tumble", "hardly turns")])
def test_a_sensor_that_nobody_turns_is_refused(step, cause):
    with open_rig() as rig, pytest.raises(InputError, match=cause):
        rig.world.turn_sensor = lambda _: None
        calibrate_sensor(rig, steps=[step])


def test_a_tumble_outlasts_spikes_and_a_timeout(tmp_path):
    faults = [f"{{kind: spike, instrument: sensor, at_s: {at}}}" for at in (3, 20, 40)]
    faults.append("{kind: timeout, instrument: sensor, at_s: 30}")
    notes = []
    with open_rig(write_rig(tmp_path, with_faults(*faults), coils=False)) as rig:
        iron = calibrate_sensor(rig, Guide(note=notes.append)).iron
    assert iron.offset_uT == pytest.approx([0, 0, 0], abs=0.07)
    assert notes[0].startswith("3 of the")


@pytest.mark.parametrize("routine", [calibrate_sensor, calibrate_coils])
def test_cancelling_leaves_the_coils_off_on_a_rig_that_stays_open(routine):
    with open_rig() as rig:
        with pytest.raises(Stopped):
            routine(rig, Guide(progress=lambda step, share: share > 0.05 and rig.abort.set()))
        assert is_off(rig.world)


@pytest.mark.parametrize(
    "changes", [[], [UNIPOLAR], [("axes: x,y,z                 # the sensor", "axes: y,x,z #")]]
)
def test_coils_and_ambient_field_are_found_within_their_errors(tmp_path, changes):
    with open_rig(write_rig(tmp_path, *changes)) as rig:
        coils, built = calibrate_coils(rig), true_rig(rig.setup)[0]
    error = np.r_[
        coils.ambient_uT - built.ambient(ORIGIN), (coils.per_ampere - built.per_ampere(ORIGIN)[0]).T
    ]
    assert coils.sigma.max() < 0.1 and (np.abs(error) < 3.5 * coils.sigma).all()


@pytest.mark.parametrize(
    ("order", "strengths", "remedy"),
    [
        (
            (0, 1, 2),
            (1, -1, 1),
            "coil y makes a field along -y, not [+]y. Remedy: reverse the leads of coil y",
        ),
        ((2, 1, 0), (1, 1, 1), "give coil z the supply and channel that x has now"),
    ],
)
def test_wrong_leads_are_told_from_wrong_axes(monkeypatch, order, strengths, remedy):
    rewire(monkeypatch, order, strengths)
    with open_rig(rig_setup(0)) as rig:
        with pytest.raises(Miswired, match=remedy) as refusal:
            calibrate_coils(rig)
        assert "axes" not in str(refusal.value) and is_off(rig.world)


@pytest.mark.parametrize("axes", ["x,-y,z", "z,y,x", "-y,z,-x", "-x,-y,z"])
def test_wrong_axes_are_told_from_wrong_leads(axes):
    stated = rig_setup(0)
    with open_rig(
        replace(stated, calibration=replace(stated.calibration, mounting=axes_matrix(axes)))
    ) as rig:
        rig.setup = stated
        with pytest.raises(Miswired, match=f"Remedy: set the sensor's axes to {axes}[.]"):
            calibrate_coils(rig)


def test_without_geometry_both_remedies_are_given_and_the_wiring_can_be_accepted(tmp_path, monkeypatch):
    rewire(monkeypatch, strengths=(-1, 1, 1))
    with open_rig(write_rig(tmp_path, geometry=False)) as rig:
        with pytest.raises(Miswired, match=r"leads of coil x.*axes to -x,y,z"):
            calibrate_coils(rig)
        assert calibrate_coils(rig, accept_wiring=True).per_ampere[0, 0] < -290


def test_a_coil_of_half_its_nominal_strength_is_pointed_out(monkeypatch):
    rewire(monkeypatch, strengths=(1, 1, 0.5))
    notes = []
    with open_rig() as rig:
        calibrate_coils(rig, Guide(note=notes.append))
    assert [note[:12] for note in notes] == ["Coil z gives"]


def test_a_refusal_leaves_the_coils_as_they_were(tmp_path):
    plan, beyond = write_plan(tmp_path), {"at_mm": [0, 0, 900]}
    with open_rig(load_rig(tmp_path / "rig.yaml")) as rig:
        rig.set_currents({"x": 0.5})
        rig.motion.travel_mm[0] = -200  # as if the controller allowed less than the rig file
        for refused in (
            lambda: calibrate_coils(rig, **beyond),
            lambda: calibrate_sensor(rig, **beyond),
            lambda: calibrate_sensor(rig, steps=["flip"], **beyond),
            lambda: calibrate_sensor(rig, up_to_uT=1e5),
            lambda: calibrate_probe(rig, tmp_path / "probe.h5", **beyond),
            lambda: Scan(plan, rig=rig),
        ):
            with pytest.raises(InputError):
                refused()
            assert rig.world.currents_A() == pytest.approx([0.5, 0, 0], abs=1e-3)
