"""A real process drives a supply through pyvisa: a twin on a loopback socket, which outlives it."""

import json
import os
import signal
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from drivers.clock import RealClock, SimulatedClock
from drivers.errors import FatalFault
from drivers.protocols import Channel
from drivers.scpi import ScpiSupply
from drivers.twins import Coil, SupplyTwin, World
from magmapper.acquire.faults import RigFault, RigUnsafe
from magmapper.acquire.rig import open_rig
from magmapper.acquire.rigs import guardian
from magmapper.acquire.rigs.left_on import left_on
from magmapper.acquire.rigs.locks import rig_lock
from magmapper.acquire.rigs.rig_file import load_rig
from magmapper.files.scan_file import is_scan, read_record
from tests.harness.scans import write_plan

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

ENTRY_POINTS = (
    "[magmapper.magnetometers]\nbench = bench_plugin:sensor\n[magmapper.stages]\nbench = bench_plugin:stage\n"
)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def supply():
    # With no inductance, `history` holds each step of a ramp, however late the server reads it.
    world = World(RealClock(), lambda *_: (0, 0, 0), {"x": Coil(3, 0)})
    twin, history = SupplyTwin(world, "kepco-bop", {1: "x"}), [0.0]
    twin.open()

    class Line(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(ConnectionError):
                for line in self.rfile:
                    history.append(world.currents_A()[0])
                    twin.write(line)
                    while (reply := twin.read_line(0)) is not None:
                        self.wfile.write(reply + b"\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Line) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield twin, history, f"TCPIP0::127.0.0.1::{server.server_address[1]}::SOCKET"
        server.shutdown()


@pytest.fixture
def plan(tmp_path, supply):
    """For a rig that is not simulated."""
    (plug_in := tmp_path / "bench-1.dist-info").mkdir()
    (plug_in / "METADATA").write_text("Name: bench\nVersion: 1\n")
    (plug_in / "entry_points.txt").write_text(ENTRY_POINTS)
    unplugged = {"bus": None, "address": None, "cycle_count": None}
    rig = {
        "simulation": None,
        "sensor": {"driver": "bench", "options": {**unplugged, "port": str(tmp_path / "sensor")}},
        "stage": {
            "driver": "bench",
            "options": {"speed_mm_s": 20, "port": str(tmp_path / "stage")},
            "settle_s": 0,
        },
        "supplies": {"supply_x": {"options": {"address": supply[2]}}, "supply_y": None, "supply_z": None},
        "coils": {"x": {"geometry": None, "settle_s": 0.05, "ramp_A_per_s": 1}, "y": None, "z": None},
    }
    points = {"pattern": "grid", "shape": [6, 6, 6]}
    return write_plan(tmp_path, rig, points=points, field={"currents_A": [0.6]}, dwell_s=0.2)


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """In which the plug-in is found, by this process too."""
    folders = [str(tmp_path), str(Path(__file__).parent)]
    for folder in folders:
        monkeypatch.syspath_prepend(folder)
    return os.environ | {"PYTHONPATH": os.pathsep.join([*folders, os.environ.get("PYTHONPATH", "")])}


@pytest.fixture
def scanning(tmp_path, supply, plan, environment):
    """The command, once it has stored a point with the coil on."""
    command = [sys.executable, "-m", "magmapper", "scan", plan]
    with subprocess.Popen(
        command, env=environment, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as child:
        try:
            wait_for(
                lambda: (
                    child.poll()
                    or (is_scan(tmp_path / "plan.h5") and len(read_record(tmp_path / "plan.h5").dwells))
                )
            )
            assert supply[0].is_on, child.stderr.read()
            yield child
        finally:
            child.kill()


def assert_ramped_off(supply):
    twin, history, _ = supply
    assert not twin.is_on
    assert max(history) == pytest.approx(0.6, abs=0.01)
    assert len({round(amperes, 1) for amperes in history[history.index(max(history)) :]}) >= 5


@pytest.mark.parametrize("names", [["SIGINT", "SIGINT", "SIGTERM"], ["SIGTERM"], ["SIGHUP"]], ids="+".join)
def test_signals_ramp_the_coils_down_and_store_the_scan(scanning, supply, tmp_path, names):
    (twin, history, _), (first, *later) = supply, (getattr(signal, name) for name in names)
    write = twin.write

    def signal_in_mid_ramp(line):
        """From the server, so that the command cannot have ended: it still needs the supply's answers."""
        if later and history[-1] < 0.55:
            os.killpg(scanning.pid, later.pop(0))
        write(line)

    twin.write = signal_in_mid_ramp
    os.killpg(scanning.pid, first)
    said = scanning.communicate(timeout=60)[1]
    assert scanning.returncode == 130 and not later
    assert "The coils are off. To carry on, give --resume." in said
    assert "guardian" not in said
    assert_ramped_off(supply)
    assert sorted(path.name for path in tmp_path.glob("plan.h5*")) == ["plan.h5"]


def test_the_guardian_ramps_down_after_a_kill(scanning, supply, tmp_path, cli):
    assert json.loads(cli("info", tmp_path / "plan.h5", "--json").out)["status"] == "running"
    os.killpg(scanning.pid, signal.SIGKILL)
    wait_for(lambda: supply[1][-1] < 0.55)
    with rig_lock(load_rig(tmp_path / "rig.yaml")):  # waits its turn
        assert not supply[0].is_on
    assert "ramped down and switched off" in scanning.communicate(timeout=60)[1]
    assert_ramped_off(supply)
    facts = json.loads(cli("info", tmp_path / "plan.h5", "--json").out)
    assert (facts["status"], facts["simulated"]) == ("killed", False)
    assert facts["points"] >= 1
    assert not left_on()


POWER_CUT = """
import os, signal, sys
from magmapper.acquire.rig import open_rig

with open_rig(sys.argv[1]) as rig:
    rig.set_currents({"x": 0.6})
    rig._guardian._changing.acquire()  # so that none takes its place
    rig._guardian._process.kill()
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_after_a_power_cut_commands_warn_until_the_supply_has_been_read(plan, supply, environment, cli):
    rig = plan.with_name("rig.yaml")
    subprocess.run([sys.executable, "-c", POWER_CUT, rig], env=environment)
    (mark,) = left_on()
    assert supply[0].is_on and (mark.supply, mark.coils) == ("supply_x", ["x"])
    for _ in range(2):
        assert mark.message in cli("scan", plan, "--dry-run").err

    notes = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ScpiSupply, "is_energised", Mock(side_effect=FatalFault("supply", "mute", "Mend it")))
        assert cli("doctor", rig).status == 1 and left_on() == [mark]
        patch.setattr(ScpiSupply, "make_safe", ScpiSupply.is_energised)
        with pytest.raises(RigUnsafe), open_rig(rig):
            pass
        assert left_on() == [mark]

    with open_rig(rig, on_note=notes.append) as opened:
        assert notes[0] == mark.message and not supply[0].is_on and not left_on()
        opened.set_currents({"x": 0.1})
        assert not left_on()  # its owner lives
    assert not left_on()


def test_a_killed_rehearsal_warns_only_where_its_rig_or_scan_is_opened(tmp_path, cli):
    plan = write_plan(tmp_path, field={"currents_A": [0.6, 0, 0]})
    script = "import os, sys, magmapper as mm; mm.scan(sys.argv[1], on_event=lambda event: "
    script += "type(event).__name__ == 'Measured' and os._exit(1))"
    subprocess.run([sys.executable, "-c", script, plan])
    (mark,) = left_on(tmp_path / "plan.h5")
    assert mark.simulated and not left_on()
    assert mark.message in cli("info", tmp_path / "plan.h5").err
    assert cli("doctor", tmp_path / "rig.yaml").status == 0
    assert not cli("info", tmp_path / "plan.h5").err


FORKING_OWNER = """
import os, signal, sys
from magmapper.acquire.rig import open_rig

with open_rig(sys.argv[1]) as rig:
    rig.set_currents({"x": 0.6})
    if not os.fork():
        sys.stdin.read()
        os._exit(0)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_forked_child_does_not_keep_the_guardian_from_its_work(plan, supply, environment):
    """The child lives on, with copies of the pipe, the locks and the supply's only connection."""
    command = [sys.executable, "-c", FORKING_OWNER, plan.with_name("rig.yaml")]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE) as owner:
        assert owner.wait() == -signal.SIGKILL
        wait_for(lambda: not supply[0].is_on)
    assert_ramped_off(supply)


def test_a_dead_guardian_is_replaced_or_else_the_coils_go_off(plan, supply, environment, monkeypatch):
    monkeypatch.setattr(guardian, "MAX_REPLACEMENTS", 1)
    notes = []
    with open_rig(plan.with_name("rig.yaml"), on_note=notes.append) as rig:
        rig.set_currents({"x": 0.6})
        rig._guardian._process.kill()
        wait_for(lambda: rig.sleep(0) or notes)
        assert "Another has started" in notes[0] and supply[0].is_on
        rig._guardian._process.kill()
        with pytest.raises(RigFault, match="could not be kept running"):
            wait_for(lambda: rig.sleep(0))
        assert_ramped_off(supply)


def test_the_guardian_is_not_put_off_by_a_broken_plug_in(monkeypatch, capsys):
    def fail():
        raise RuntimeError("a bug")

    world = World(SimulatedClock(), lambda *_: (0, 0, 0), {"x": Coil(3, 0.003)})
    twin = SupplyTwin(world, "kepco-bop", {1: "x"})
    sound = ScpiSupply(twin, world.clock, model="kepco-bop", channels=[Channel(1, "x", 5, 20)])
    sound.connect()
    sound.ramp_to({"x": 1.0})
    monkeypatch.setattr(guardian, "PERSISTENCE_S", 0.5)
    guardian.switch_off([SimpleNamespace(name="plug-in", make_safe=fail, close=fail), sound], [])
    assert not twin.is_on
    assert "COILS MAY STILL BE ON. plug-in: a bug" in capsys.readouterr().err


def test_a_signal_interrupts_the_users_own_code_too():
    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(KeyboardInterrupt), open_rig() as rig:
        rig.set_currents({"y": 1.0})
        signal.raise_signal(signal.SIGTERM)
        pytest.fail("the block went on")
    assert abs(rig.world.currents_A()).max() < 1e-6
    assert signal.getsignal(signal.SIGTERM) == before


def test_nohup_is_respected():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with open_rig() as rig:
            signal.raise_signal(signal.SIGHUP)
            assert not rig.abort.is_set()
    finally:
        signal.signal(signal.SIGHUP, before)
