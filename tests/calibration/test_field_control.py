import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from magmapper.acquire.calibrate.coils import calibrate_coils
from magmapper.acquire.field_control import STEADY_MIN_S, hold_field, set_field, wait_until_steady
from magmapper.acquire.rig import open_rig
from magmapper.acquire.rigs.rig_file import load_rig
from magmapper.acquire.scanning import Scan
from magmapper.errors import InputError, MagmapperError
from tests.calibration.rigs import (
    UNIPOLAR,
    disturb,
    is_off,
    rewire,
    true_field,
    watch_rigs,
    with_faults,
    write_rig,
)
from tests.harness.scans import write_plan
from tests.harness.sensors import with_calibration

THREE_NOISES_uT = 0.09


@pytest.fixture(scope="module")
def coils():
    with open_rig() as rig:
        return calibrate_coils(rig)


@pytest.mark.parametrize("target", [(0, 0, 0), (231, 231, 231), (-400, 3, 50)])
@pytest.mark.parametrize("calibrated", [False, True])
def test_the_true_field_comes_within_three_times_the_noise(coils, target, calibrated):
    with open_rig(with_calibration(load_rig(), *[coils] * calibrated)) as rig:
        state = set_field(rig, target)
        assert true_field(rig) == pytest.approx(target, abs=THREE_NOISES_uT)
        assert state.steady and state.on_target and state.tolerance_uT.max() < 0.1


def test_a_coarse_supply_comes_within_one_step(tmp_path):
    with open_rig(write_rig(tmp_path, ("kepco-bop", "kepco-bop, current_step_A: 0.01"))) as rig:
        state = set_field(rig, (0, 0, 0))
        assert state.tolerance_uT == pytest.approx([3.0, 2.7, 2.4], rel=0.05)
        assert (np.abs(true_field(rig)) < 0.55 * state.tolerance_uT).all()


@pytest.mark.parametrize("strength", [0.02, 30])
def test_coils_of_unknown_strength_are_felt_out_without_overloading_the_sensor(
    tmp_path, monkeypatch, strength
):
    rewire(monkeypatch, order=(1, 2, 0), strengths=(strength, -strength, strength))
    notes = []
    with open_rig(write_rig(tmp_path, geometry=False), on_note=notes.append) as rig:
        state = set_field(rig, (25, 0, -30))
        assert (np.abs(true_field(rig) - (25, 0, -30)) < state.tolerance_uT).all()
    assert not any("Trying again" in note for note in notes)


@pytest.mark.parametrize("target", [(0, 0, 0), (231, 0, 231), (35, 100, -36)])
@pytest.mark.parametrize("strengths", [(-1, 1, 1), (1, -1, 1), (2.2, 1, 0.4)])
def test_a_wrong_coil_calibration_is_noticed_and_does_no_harm(coils, target, strengths):
    wrong = replace(coils, per_ampere=coils.per_ampere * strengths)
    notes = []
    with open_rig(with_calibration(load_rig(), wrong), on_note=notes.append) as rig:
        set_field(rig, target)
        assert true_field(rig) == pytest.approx(target, abs=0.12)
    assert "does not act as its calibration says" in notes[0]


def test_unipolar_supplies_reach_what_they_can_and_name_the_leads_to_swap(tmp_path):
    with open_rig(write_rig(tmp_path, UNIPOLAR)) as rig:
        set_field(rig, (231, 231, 231))
        assert true_field(rig) == pytest.approx([231] * 3, abs=0.3)
        with pytest.raises(InputError, match=r"(?s)cannot make \(0, 0, 0\).*[Ss]wap.*leads"):
            set_field(rig, (0, 0, 0))
    swapped = ("supply: supply_x\n", "supply: supply_x\n    leads_swapped: true\n")
    with open_rig(write_rig(tmp_path, UNIPOLAR, swapped)) as rig:
        set_field(rig, (0, 0, 0))
        assert true_field(rig) == pytest.approx([0] * 3, abs=0.3)


@pytest.mark.parametrize(
    ("changes", "target", "cause"),
    [
        ([("max_current_A: 3", "max_current_A: 1")], (500, 0, 0), "cannot make"),
        ([], (850, 0, 0), "beyond the sensor"),
        ([], (np.nan, 0, 0), "not finite"),
    ],
)
def test_a_field_out_of_reach_is_refused_before_anything_moves(tmp_path, changes, target, cause):
    with open_rig(write_rig(tmp_path, *changes)) as rig:
        with pytest.raises(InputError, match=cause):
            set_field(rig, target)
        assert not rig.motion.homed and is_off(rig.world)


def test_a_field_just_beyond_the_current_limit_is_refused_too(tmp_path):
    with open_rig(write_rig(tmp_path, ("max_current_A: 3", "max_current_A: 1"))) as rig:
        rig.set_currents({"x": 1.0})
        most = true_field(rig)[0]
        with pytest.raises(InputError, match="cannot make"):
            set_field(rig, (most + 0.5, 0, 0))


def test_a_coil_that_makes_no_field_is_named(monkeypatch):
    rewire(monkeypatch, strengths=(1, 1e-9, 1))
    with open_rig() as rig, pytest.raises(MagmapperError, match="Coil y changes the field"):
        set_field(rig, (0, 0, 0))


def test_a_gradient_coil_is_left_at_zero(tmp_path):
    fourth = "coils:\n  g: {supply: supply_g, max_current_A: 1, max_voltage_V: 20GEOMETRY}\n  x:"
    supply = (
        "  supply_x: {",
        "  supply_g: {driver: scpi, options: {model: kepco-bop, address: G}}\n  supply_x: {",
    )
    geometry = ", geometry: {axis: x, diameter_mm: 300, spacing_mm: 200, turns: 1e-9}"
    built = load_rig(write_rig(tmp_path, supply, ("coils:\n  x:", fourth.replace("GEOMETRY", geometry))))
    with open_rig(built) as rig:
        rig.setup = load_rig(write_rig(tmp_path, supply, ("coils:\n  x:", fourth.replace("GEOMETRY", ""))))
        coils = calibrate_coils(rig)
        assert np.abs(coils.per_ampere[:, 0]).max() < 0.1
        rig.setup = with_calibration(rig.setup, coils)
        state = set_field(rig, (0, 100, 0))
        assert state.on_target and state.currents_A["g"] == 0


def test_waiting_ends_when_the_field_has_settled_or_the_time_is_up():
    with open_rig() as rig:
        start = rig.clock.now()
        assert wait_until_steady(rig) and rig.clock.now() - start < 2 * STEADY_MIN_S
        start = rig.clock.now()
        disturb(rig, lambda t_s: 5 * np.exp(-t_s / 10))
        assert wait_until_steady(rig) and 5 * np.exp(-(rig.clock.now() - start) / 10) < 0.15
        start = rig.clock.now()
        disturb(rig, lambda t_s: 0.05 * t_s)
        assert not wait_until_steady(rig, 30) and 30 <= rig.clock.now() - start < 33


@pytest.mark.parametrize(("regulate", "left_uT"), [(True, 0.0), (False, 1.0)])
def test_holding_trims_out_drift(regulate, left_uT):
    with open_rig() as rig:
        state = set_field(rig, (0, 0, 0))
        disturb(rig, lambda t_s: (t_s / 200, 0, 0))
        *_, last = hold_field(rig, state, 200, regulate=regulate)
        assert last.field_uT == pytest.approx([left_uT, 0, 0], abs=0.15)


def test_holding_does_not_chase_a_passing_magnet():
    with open_rig() as rig:
        state = set_field(rig, (0, 0, 0))
        disturb(rig, lambda t_s: (80, 0, 0))
        *_, last = hold_field(rig, state, 20)
        assert not last.on_target
        assert true_field(rig) == pytest.approx([0, 0, 0], abs=0.15)


def test_holding_leaves_the_currents_alone_while_the_probe_is_elsewhere():
    with open_rig() as rig:
        state = set_field(rig, (200, 0, 0))
        rig.move_to((20, 0, 0))
        *_, last = hold_field(rig, state, 20)
        assert not last.on_target and last.currents_A == state.currents_A


def test_the_command_takes_negative_numbers_and_ends_with_the_coils_off(cli, monkeypatch):
    worlds = watch_rigs(monkeypatch)
    outcome = cli("field", "simulated", "--center-uT", "-100", "-0.5", "-1e1", "--seconds", 4)
    assert outcome.status == 0 and "SIMULATED" in outcome.out
    read = outcome.out.partition("(")[2].partition(")")[0].split(",")
    assert list(map(float, read)) == pytest.approx([-100, -0.5, -10], abs=0.1)
    assert is_off(worlds[-1])


def test_a_supply_that_fails_while_holding_ends_the_command(cli, tmp_path, monkeypatch):
    worlds = watch_rigs(monkeypatch)
    rig = write_rig(tmp_path, with_faults("{kind: compliance, instrument: supply_x, at_s: 150}"))
    outcome = cli("field", rig, "--center-uT", 200, 0, 0, "--seconds", 300)
    assert outcome.status == 1 and "Set to within" in outcome.out and "supply_x" in outcome.err
    assert is_off(worlds[-1])


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_the_command_holds_until_ctrl_c():
    command = [sys.executable, "-m", "magmapper", "field", "simulated", "--center-uT", "0", "0", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert any("Holding" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        _, rest = process.communicate(timeout=60)
    assert process.returncode == 130 and "The coils are off" in rest and "Traceback" not in rest


def test_uncalibrated_coils_are_judged_where_the_field_is_set(tmp_path):
    at_mm, currents_A = [0, 0, 140], {"x": 0.0, "y": 0.0, "z": 1.0}
    small = {"sides_mm": None, "diameter_mm": 100, "spacing_mm": 280, "turns": 20}
    rig_changes = {"coils": {"z": {"geometry": small}}}
    plan = write_plan(tmp_path, rig_changes, field={"center_uT": [0, 0, 253], "at_mm": at_mm})
    assert Scan(plan).prepared.settings[0].currents_A == pytest.approx(currents_A, abs=0.01)
    with open_rig(tmp_path / "rig.yaml") as rig:
        assert set_field(rig, (0, 0, 253), at_mm).on_target
