"""Scans on the twins with one axis, |B|, several sensors, a thermometer and a reference sensor."""

import numpy as np
import pytest

import magmapper as mm
from drivers.catalogue import describe
from magmapper.acquire.calibrate.sensor import calibrate_sensor
from magmapper.acquire.faults import RigFault
from magmapper.acquire.plans.forecast import forecast
from magmapper.acquire.rig import open_rig
from magmapper.acquire.rigs.rig_file import load_rig
from magmapper.acquire.rigs.rig_writing import rig_text
from magmapper.acquire.rigs.simulation import true_rig
from magmapper.acquire.scanning import Scan
from magmapper.acquire.starters import rig_starters, starter_rig
from magmapper.errors import InputError
from magmapper.files.scan_file import read_record, read_samples
from magmapper.files.yaml_file import Document
from magmapper.physics.arrays import rotation_matrix
from tests.harness.scans import reading_errors_uT, write_plan

HALL = {"driver": "lakeshore-425", "options": {"port": "a"}}
SCALAR = {"driver": "serial-lines", "options": {"port": "b", "unit": "nT", "pattern": "{B}"}}
TESLAMETER = {"driver": "lakeshore-f71", "options": {"port": "c"}}
CURRENTS_A = [0.2, 0, -0.1]


def scanned(folder, rig, **plan):
    """The readings, and the true field at each."""
    readings = mm.scan(write_plan(folder, rig, **plan))
    return readings, true_rig(load_rig(folder / "rig.yaml"))[0].field(readings.positions_mm, CURRENTS_A)


def test_one_axis_goes_where_its_mounting_says(tmp_path):
    readings, truth = scanned(tmp_path, {"sensor": HALL | {"axes": "-z,y,x"}, "tolerances": None})
    assert readings.field_uT[:, 0] == pytest.approx(truth[:, 0], abs=0.2)
    assert np.isnan(readings.field_uT[:, 1:]).all() and np.isnan(readings.sigma_uT[:, 1:]).all()
    assert readings.context.tolerances.element_offset_mm == 0.2


def test_one_axis_at_an_angle_keeps_its_direction(tmp_path):
    readings, truth = scanned(tmp_path, {"sensor": HALL | {"rotation_deg": [30, 0, 0]}})
    assert readings.values_uT[:, 2] == pytest.approx(truth @ [0, -0.5, 0.75**0.5], abs=0.2)
    assert readings.orientation[0] == pytest.approx(rotation_matrix([np.pi / 6, 0, 0]))


def test_several_kinds_on_one_carriage(tmp_path):
    elements = [[0, 0, 1], [0, 0, 2], [0, 0, 3]]
    others = {
        "hall": HALL | {"offset_mm": [10, 0, 0], "tolerances": {"tilt_deg": 3}},
        "scalar": SCALAR | {"offset_mm": [0, -20, 0]},
        "turned": TESLAMETER | {"offset_mm": [0, 0, 5], "axes": "z,x,y", "elements_mm": elements},
    }
    readings, truth = scanned(tmp_path, {"other_sensors": others, "tolerances": None})
    probe, sheets = readings.probe, readings.context.probes
    assert [sheet.name for sheet in sheets] == ["sensor", *others]
    assert [sheet.tolerances.tilt_deg for sheet in sheets] == [0.5, 3, 2, 1]
    assert np.array(sheets[3].element_positions_mm).tolist() == [[3, 0, 0], [1, 0, 0], [2, 0, 0]]
    assert readings.positions_mm[probe == 2] - readings.positions_mm[probe == 0] == pytest.approx(
        np.tile([0, -20, 0], (np.sum(probe == 0), 1))
    )
    assert readings.field_uT[probe == 1, 2] == pytest.approx(truth[probe == 1, 2], abs=0.2)
    assert readings.magnitude_uT[probe == 2] == pytest.approx(
        np.linalg.norm(truth[probe == 2], axis=1), abs=0.2
    )
    assert np.isnan(readings.magnitude_uT[probe != 2]).all() and np.isnan(readings.field_uT[probe == 2]).all()
    assert reading_errors_uT(tmp_path / "plan.yaml", readings).max() < 0.25
    assert next(read_samples(tmp_path / "plan.h5"))["counts"].shape[1] == 12
    assert (readings.logged["T_C"] == 22).all()


def test_a_reference_sensor_sees_the_drift_that_the_probe_sees(tmp_path):
    drift = {"growth_percent": 0, "swing_uT": [20, -10, 30]}
    reference = {"driver": "rm3100-spi", "axes": "y,-z,x"}
    readings, truth = scanned(tmp_path, {"reference_sensor": reference, "simulation": {"drift": drift}})
    error, seen = readings.field_uT - truth, readings.logged["reference_uT"]
    assert np.ptp(error, axis=0).min() > 0.5
    assert np.ptp(error - seen, axis=0).max() < 0.1
    assert set(readings.probe) == {0}


def test_the_temperature_explains_a_warming_probe(tmp_path):
    rig = {"sensor": TESLAMETER, "simulation": {"warming": {"swing_C": 10, "gain_percent_per_C": 0.5}}}
    readings, truth = scanned(tmp_path, rig)
    gain = 1 + 0.005 * (readings.logged["T_C"] - 22)
    assert np.ptp(gain) > 0.01
    assert readings.field_uT == pytest.approx(truth * gain[:, None], abs=0.2)


@pytest.mark.parametrize(("moment_Am2", "noise_uT"), [(2e4, 5), (1e-4, 1e-4)])
def test_tesla_and_nanotesla_have_honest_errors_and_no_false_spikes(tmp_path, moment_Am2, noise_uT):
    calm = {"noise_uT": noise_uT, "hum_uT": 0, "wander_uT": 0}
    magnet = {"at_mm": [0, 0, -200], "moment_Am2": [0, 0, moment_Am2]}
    rig = {"sensor": TESLAMETER, "simulation": calm | {"magnets": [magnet]}}
    readings, truth = scanned(tmp_path, rig, points={"pattern": "grid", "shape": [5, 5, 3]}, dwell_s=0.8)
    dwells = read_record(tmp_path / "plan.h5").dwells
    assert not dwells["bad"].any() and not dwells["spikes"].any()
    stated = np.sqrt(np.mean(readings.sigma_uT**2))
    assert np.std(readings.field_uT - truth) == pytest.approx(stated, rel=0.25)


def test_a_moving_bed_leaves_the_rooms_gradient_behind(tmp_path):
    line = {"points": [[0, -100, 0], [0, 100, 0]], "field": None, "reference": {"every": 0}, "dwell_s": 10}
    changes = []
    for name, axes in {"still": "", "sliding": "y"}.items():
        (tmp_path / name).mkdir()
        readings, _ = scanned(tmp_path / name, {"stage": {"moves_magnet": axes}}, **line)
        changes.append(np.ptp(readings.field_uT, axis=0).max())
        assert any("bed carries" in note for note in readings.context.notes) == bool(axes)
    assert changes[0] > 3 * changes[1]


def test_a_sensor_that_is_dead_from_the_start_ends_the_scan_if_it_misses_the_coils(tmp_path):
    def rig(duration_s, **options):
        stuck = {"kind": "stuck", "instrument": "sensor", "at_exchange": 1, "duration_s": duration_s}
        sensor = {"driver": "serial-lines", "options": {"port": "b", "unit": "uT", **options}}
        return {"sensor": sensor, "simulation": {"faults": [stuck]}}

    with pytest.raises(RigFault, match=r"(?s)although the coils have changed the field.*coils are off"):
        scanned(tmp_path, rig(1e6))
    assert not len(read_record(tmp_path / "plan.h5").dwells)
    # So wide a range may have steps that hide these coils.
    with pytest.raises(RigFault, match="has hung"):
        scanned(tmp_path, rig(1e6, range_uT=1e5))
    (tmp_path / "plan.h5").unlink()
    readings, truth = scanned(tmp_path, rig(28))
    assert readings.field_uT == pytest.approx(truth, abs=1)


@pytest.mark.parametrize("seed", range(3))
def test_a_field_can_be_set_with_a_noisy_sensor(tmp_path, seed):
    rig = {"sensor": {"driver": "thm1176", "options": {"address": "a"}}}
    rig["simulation"] = {"noise_uT": None, "seed": seed}
    readings = mm.scan(write_plan(tmp_path, rig, points=[[0, 0, 0]], field={"center_uT": [200, 0, 100]}))
    assert readings.field_uT[0] == pytest.approx([200, 0, 100], abs=10)


def test_one_chip_is_not_taken_for_two(tmp_path):
    rig = {"simulation": None, "reference_sensor": {"driver": "rm3100-i2c"}}
    rig["reference_sensor"]["options"] = {"bus": 1, "address": 0x20, "cycle_count": 200}
    with pytest.raises(InputError, match="same instrument as sensor"):
        load_rig(write_plan(tmp_path, rig).with_name("rig.yaml"))


def test_setting_a_field_needs_three_axes(tmp_path):
    with pytest.raises(InputError, match="only the z of the field"):
        scanned(tmp_path, {"sensor": HALL}, field={"center_uT": [0, 0, 0]})


@pytest.mark.parametrize("name", [*list(rig_starters())[2:], "marlin+thm1176"])
def test_each_starter_passes_the_doctor_and_its_plan_is_in_reach(cli, tmp_path, name):
    assert cli("init", tmp_path, "--rig", name).status == 0
    assert cli("doctor", tmp_path / "rig.yaml").status == 0
    assert len(Scan(tmp_path / "plan.yaml").agenda) >= 27
    assert {part.driver for part in load_rig(tmp_path / "rig.yaml").config.instruments.values()} >= set(
        name.split("+")
    )


@pytest.mark.parametrize("name", ["simulated-flawed", "scpi-voltage"])
def test_a_written_rig_file_reads_as_it_was_given(name):
    config = Document.parse(starter_rig(name), name).data
    config |= {"name": "a: #b", "other_sensors": {"driver": SCALAR | {"offset_mm": [1, 2, 3]}}}
    assert Document.parse(rig_text(config), name).data == config


@pytest.mark.parametrize("kind", ["magnetometer", "stage", "supply"])
def test_every_driver_and_option_is_described(kind):
    for driver in describe(kind):
        assert driver.title != driver.name
        assert all(option.help for option in driver.options), driver
    assert {option.name: option.type for option in describe("stage")[2].options} == {
        "port": "text",
        "speed_mm_s": "number",
        "baud": "integer",
        "home": "choice",
        "start_mm": "other",
    }


def test_no_error_is_predicted_for_a_sensor_whose_noise_is_not_stated(tmp_path, cli):
    printed = []
    for stated in (None, 0.5, 50):
        plan = write_plan(tmp_path, {"sensor": TESLAMETER, "noise_uT": stated})
        printed.append(forecast(Scan(plan).prepared))
        assert ("For the rig file's noise_uT" in cli("doctor", tmp_path / "rig.yaml").out) == (stated is None)
    unknown, quiet, noisy = printed
    assert unknown.predicted_error_uT is None and "noise_uT" in unknown.lines()[-1]
    assert noisy.predicted_error_uT > 3 * quiet.predicted_error_uT


def test_a_calibration_sweeps_as_far_as_the_sensors_range_allows(tmp_path):
    def sweep(**options):
        sensor = {"driver": "serial-lines", "options": {"port": "a", "unit": "uT", **options}}
        write_plan(tmp_path, {"sensor": sensor, "simulation": {"noise_uT": 0.05}})
        with open_rig(load_rig(tmp_path / "rig.yaml")) as rig:
            read, seen = rig.sensor.read_counts, []
            rig.sensor.read_counts = lambda: seen.append(read()) or seen[-1]
            calibrate_sensor(rig, steps=["sweep"])
        return np.abs(seen).max()

    assert sweep(range_uT=200) == pytest.approx(150, rel=0.05)
    with pytest.raises(InputError, match=r"range_uT.*up_to_uT"):
        sweep()
