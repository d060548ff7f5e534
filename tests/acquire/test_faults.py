import math
import shutil
import sqlite3
from types import SimpleNamespace

import numpy as np
import pytest

from drivers.twins import Fault
from magmapper.acquire import events
from magmapper.acquire.faults import RigUnsafe
from magmapper.acquire.rig import Rig, open_rig
from magmapper.acquire.rigs.instruments import build_instruments
from magmapper.acquire.rigs.rig_file import load_rig
from magmapper.acquire.scanning import Scan, scan
from magmapper.files import journal
from magmapper.files.atomic import CannotStore
from magmapper.files.scan_file import read_record, read_samples, read_scan
from tests.harness.fault_trials import RIGS, Trial
from tests.harness.kill_trials import kill_trials
from tests.harness.scans import reading_errors_uT, write_plan


def scan_with_fault(tmp_path, fault, delay_s):
    """The fault strikes `delay_s` after the second point, and the third is at the same place."""
    plan = write_plan(tmp_path, points=[[0, 0, 0], [30, 0, 0], [30, 0, 0]], dwell_s=2)
    with open_rig(tmp_path / "rig.yaml") as rig:

        def listen(event):
            if isinstance(event, events.Measured) and event.progress.done == 2:
                rig.world.faults.add(Fault(**fault, at_s=rig.clock.now() + delay_s))

        readings = scan(plan, rig=rig, on_event=listen)
    assert reading_errors_uT(plan, readings).max() < 0.25
    return read_record(tmp_path / "plan.h5")


def test_faults_all_through_a_scan_end_safely_with_no_wrong_reading(tmp_path):
    trial = Trial(tmp_path)
    assert {trial.outcome(fault) for fault in trial.faults(stride=37)} == {"completed", "stopped", "warned"}


@pytest.mark.parametrize("rig", [name for name in RIGS if name != "paper"])
def test_faults_of_every_other_driver_end_safely_with_no_wrong_reading(tmp_path, rig):
    trial = Trial(tmp_path, rig)
    faults = list(trial.faults())
    outcomes = {trial.outcome(fault) for fault in faults[:: len(faults) // 7]}
    assert {"completed", "stopped"} <= outcomes <= {"completed", "stopped", "warned"}


def test_kills_lose_nothing(tmp_path):
    tally = kill_trials(tmp_path, kills=3)
    assert (tally["kills"], tally["lost points"], tally["wrong scans"], tally["stray files"]) == (3, 0, 0, 0)


def test_a_dwell_during_a_controller_reset_is_kept_as_bad_and_taken_again(tmp_path):
    record = scan_with_fault(tmp_path, {"kind": "reset", "instrument": "stage"}, 1.0)
    assert record.dwells["bad"].tolist() == [False, False, True, False, False]
    assert len(record.readings()) == 4
    assert any("stage" in message and "Trying again" in message for _, message in record.log)


@pytest.mark.parametrize(("delay_s", "duration_s"), [(0.5, 0.2), (0.5, 0.9), (0.0, 1.5), (0.0, 1.8)])
def test_a_dip_in_the_current_within_a_dwell_does_not_reach_a_reading(tmp_path, delay_s, duration_s):
    fault = {"kind": "compliance", "instrument": "supply_x", "duration_s": duration_s}
    dwells = scan_with_fault(tmp_path, fault, delay_s).dwells
    assert dwells["bad"].any() or dwells["spikes"].any()


def test_a_spike_is_kept_in_the_file(tmp_path):
    record = scan_with_fault(tmp_path, {"kind": "spike", "instrument": "sensor"}, 1.0)
    assert record.dwells["spikes"].tolist() == [0, 0, 1, 0]
    samples = list(read_samples(tmp_path / "plan.h5"))[2]
    assert np.allclose(samples["counts"][~samples["spike"]].mean(axis=0), record.dwells["mean_counts"][2])
    assert np.abs(samples["counts"][samples["spike"]] - record.dwells["mean_counts"][2]).max() > 100


def test_a_dead_supply_is_named_and_the_others_are_switched_off(tmp_path):
    plan = write_plan(tmp_path)
    with (
        pytest.raises(RigUnsafe, match=r"(?s)COILS MAY STILL BE ON.*supply_x.*resume=True") as raised,
        open_rig() as rig,
    ):
        rig.world.faults.add(Fault("unplugged", "supply_x", at_s=rig.clock.now() + 55, duration_s=math.inf))
        scan(plan, rig=rig)
    assert "coils are off" not in str(raised.value)
    assert np.allclose(rig.world.currents_A(), [0.2, 0, 0])


def test_a_coil_that_could_not_be_switched_off_goes_off_once_its_supply_is_back(tmp_path):
    plan = write_plan(tmp_path, points=[[0, 0, 0]], field=None)
    with open_rig() as rig:
        rig.set_currents({"x": 1.0})
        rig.world.faults.add(Fault("unplugged", "supply_x", duration_s=60))
        with pytest.raises(RigUnsafe):
            rig.make_safe()
        rig.clock.sleep(60)
        assert reading_errors_uT(plan, scan(plan, rig=rig)).max() < 0.25
    assert any("supply_x had been left on" in text for _, text in read_record(tmp_path / "plan.h5").log)


def test_a_lasting_fault_stops_the_scan_says_why_and_can_be_resumed(cli, tmp_path):
    faults = [{"kind": "compliance", "instrument": "supply_x", "at_s": 60}]
    plan = write_plan(tmp_path, {"simulation": {"faults": faults}})
    outcome = cli("scan", plan)
    assert outcome.status == 1
    assert all(words in outcome.err for words in ("constant-current", "The coils are off", "--resume"))
    assert cli("scan", plan, "--resume").status == 0
    assert reading_errors_uT(plan, read_scan(tmp_path / "plan.h5")).max() < 0.25


def test_an_error_in_a_listener_ends_safely(tmp_path):
    def listen(event):
        if isinstance(event, events.Measured):
            raise ZeroDivisionError

    with open_rig() as rig:
        with pytest.raises(ZeroDivisionError):
            scan(write_plan(tmp_path), rig=rig, on_event=listen)
        assert np.abs(rig.world.currents_A()).max() < 1e-6
    assert len(read_scan(tmp_path / "plan.h5")) == 1


def test_coils_left_on_are_ramped_down_on_connecting():
    instruments, notes = build_instruments(setup := load_rig()), []
    instruments.supplies["supply_y"].connect()
    instruments.supplies["supply_y"].ramp_to({"y": 1.0})
    rig = Rig(setup, instruments)
    rig.on_note = notes.append
    with rig.opened():
        assert np.abs(rig.world.currents_A()).max() < 1e-6
    assert notes == ["supply_y had been left on. It has been ramped down."]


def test_too_little_room_is_refused_before_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100_000))
    with pytest.raises(CannotStore, match="Make room"):
        scan(write_plan(tmp_path))
    assert len(list(tmp_path.iterdir())) == 2


def test_a_disk_that_fills_up_loses_nothing(tmp_path, monkeypatch):
    job, write, taken = Scan(plan := write_plan(tmp_path)), journal._write, []

    def write_if_room(database, *content):
        if len(taken) >= 3 and (tmp_path / "plan.h5.journal-reserve").exists():
            raise sqlite3.OperationalError("database or disk is full")
        write(database, *content)

    with monkeypatch.context() as patch, pytest.raises(CannotStore, match=r"(?s)is full.*coils are off"):
        patch.setattr(journal, "_write", write_if_room)
        job.run(lambda event: isinstance(event, events.Heading) and taken.append(event.step.point))
    assert read_scan(job.output).rows.tolist() == taken
    assert read_record(job.output).points_measured() == 3
    assert len(set(scan(plan, resume=True).rows)) == 7
