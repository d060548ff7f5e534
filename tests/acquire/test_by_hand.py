"""Real rigs that are worked by hand. Nothing is simulated, and nothing is opened."""

import io
import signal
import subprocess
import sys

import numpy as np
import pytest

import magmapper as mm
from drivers.asking import Operator
from drivers.clock import SimulatedClock
from drivers.errors import Aborted, UnsafeState
from drivers.protocols import Channel
from drivers.registry import create
from drivers.wiring import Wiring
from magmapper.acquire.faults import RigFault, Stopped
from magmapper.acquire.field_control import set_field
from magmapper.acquire.rig import open_rig

RIG = """
sensor: {driver: manual, options: {unit: G, components: z}}
stage:
  driver: manual
  options: {tolerance_mm: 2}
  travel: {min_mm: [0, 0, 0], max_mm: [99, 99, 99]}
  origin_mm: [0, 0, 0]
  settle_s: 0
"""
SUPPLY = """
supplies: {bench: {driver: manual}}
coils: {main: {supply: bench, max_current_A: 2, max_voltage_V: 10, settle_s: 0}}
"""
PLAN = "rig: rig.yaml\npoints: [[0, 0, 0], [10, 0, 0], [20, 0, 5]]\nreference: {every: 0}\ntours: 1\n"


def write(folder, rig=RIG, plan=PLAN):
    (folder / "rig.yaml").write_text(rig, encoding="utf-8")
    (folder / "plan.yaml").write_text(plan, encoding="utf-8")
    return folder / "plan.yaml"


class Person:
    """Reads 1 G for each mm of x and 50 G for each ampere, and leaves after so many readings."""

    def __init__(self, readings=99):
        self.state, self.left, self.places = {"main": 0.0}, readings, []

    def __call__(self, question, abort):
        if question.answer == "key":
            self.state |= question.wanted
            self.places += [question.wanted] if "x" in question.wanted else []
            return ""
        if not self.left:
            raise Aborted
        self.left -= 1
        return f"{self.state['x'] + 50 * self.state['main']:.1f}"


def test_a_scan_by_hand_stops_and_resumes_with_the_coil_off_each_time(tmp_path):
    plan = write(tmp_path, RIG + SUPPLY, PLAN + "field: {currents_A: {main: 1.5}}\n")
    with pytest.raises(Stopped):
        mm.scan(plan, on_ask=(first := Person(readings=2)))
    readings = mm.scan(plan, resume=True, on_ask=(second := Person()))
    assert first.state["main"] == second.state["main"] == 0
    assert (len(first.places), len(second.places)) == (3, 1)
    assert readings.field_uT[:, 2] == pytest.approx(100 * (readings.positions_mm[:, 0] + 75))
    assert readings.sigma_uT[:, 2] == pytest.approx(10 / np.sqrt(12))
    assert readings.context.tolerances.position_mm == 2


def test_with_nobody_to_ask_nothing_is_measured(tmp_path):
    with pytest.raises(RigFault, match="nobody to ask"):
        mm.scan(write(tmp_path))


def test_a_coil_that_nobody_switches_off_is_reported():

    operator, channels = Operator(Person()), [Channel(1, "main", 2, 10)]
    supply = create("supply", "manual", SimulatedClock(), Wiring(operator), channels=channels)
    supply.connect()
    supply.ramp_to({"main": 1})
    operator.on_ask = None
    with pytest.raises(UnsafeState, match="nobody has confirmed"):
        supply.make_safe()


def test_in_the_terminal(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n1.5\n\n2,5\n2.5\n"))
    outcome = cli("scan", plan := write(tmp_path))
    assert outcome.status == 1 and "standard input is closed" in outcome.err
    assert "x = 10, y = 0, z = 0 mm" in outcome.err and "with a point" in outcome.err
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n3.5\n"))
    assert cli("scan", plan, "--resume").status == 0
    assert mm.read(tmp_path / "plan.h5").field_uT[:, 2].tolist() == [150, 250, 350]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_ends_the_wait_for_an_answer(tmp_path):
    command = [sys.executable, "-m", "magmapper", "scan", write(tmp_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        while "Put the probe" not in process.stderr.readline():
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_a_field_is_set_with_a_slow_typist(tmp_path):
    clock, person = SimulatedClock(), Person()

    def slowly(question, abort):
        if question.answer == "key":
            return person(question, abort)
        clock.sleep(70)
        return f"0.200 0.100 {0.4 + 2 * person.state['main']:.3f}"

    write(tmp_path, RIG.replace("components: z", "components: xyz") + SUPPLY)
    with open_rig(tmp_path / "rig.yaml", on_ask=slowly) as rig:
        rig.clock = clock
        state = set_field(rig, (20, 10, 140))
    assert state.steady and state.on_target
    assert state.tolerance_uT == pytest.approx([0.09, 0.09, 2])  # three noises, or one current step
    assert state.currents_A["main"] == pytest.approx(0.5, abs=0.005)
