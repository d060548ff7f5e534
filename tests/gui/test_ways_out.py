"""The real command, in a process of its own."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from magmapper.acquire.file_info import file_info
from magmapper.acquire.rigs.locks import is_running
from tests.gui.hands import write_plan
from tests.gui.spy import true_currents_A, went_on_and_off

only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's signals and settings")

SCAN_AT_ONCE = """
import sys
from functools import partial
from pathlib import Path
from magmapper.cli.main import run
from magmapper.gui.state import rig_link
from magmapper.gui.window import Window
from tests.gui.spy import serve_and_tell_the_truth

folder, open_file = Path(sys.argv[1]), Window.open

def open_and_start(window, path):
    open_file(window, path)
    window.bench.preferences.keep("folder", str(folder))
    window.bench.rig.set_speed(None)
    window.scan_page.plan.start.click()

Window.open = open_and_start
rig_link.serve_rig = partial(serve_and_tell_the_truth, folder / "truth.txt", hold_at=1)
sys.exit(run(["gui", str(folder / "plan.yaml")]))
"""


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@only_on_linux
@pytest.mark.parametrize(("ending", "status"), [("SIGKILL", -9), ("SIGTERM", 130)])
def test_a_window_that_is_ended_leaves_the_coils_off_and_a_scan_to_continue(
    tmp_path, new_operator, ending, status
):
    write_plan(tmp_path)
    scan, truth = tmp_path / "small.h5", tmp_path / "truth.txt"
    environment = os.environ | {"XDG_CONFIG_HOME": str(tmp_path), "QT_QPA_PLATFORM": "offscreen"}
    command = [sys.executable, "-c", SCAN_AT_ONCE, tmp_path]
    with subprocess.Popen(command, env=environment, cwd=Path(__file__).parents[2]) as process:
        try:
            wait_for(lambda: true_currents_A(truth)[-1:] > [0.3] and file_info(scan).facts["points"])
        finally:
            process.send_signal(getattr(signal, ending))
    assert process.returncode == status
    wait_for(lambda: not is_running(scan))
    assert went_on_and_off(truth) and file_info(scan).facts["status"] == "stopped"
    if ending == "SIGKILL":
        (tmp_path / "magmapper" / "gui.ini").rename(tmp_path / "settings.ini")
        with new_operator() as operator:
            operator.wait(lambda: "was interrupted" in operator.banner)
            operator.pick(operator.window.header.speed, "At once")
            operator.press("Continue")
            operator.wait(lambda: not operator.bench.scan.is_running)
            assert file_info(scan).facts["points"] == 30


@only_on_linux
def test_without_a_display_it_says_so(cli, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    outcome = cli("gui")
    assert outcome.status == 1 and "no display" in outcome.err and "ssh -X" in outcome.err


@only_on_linux
def test_a_missing_system_library_is_named_with_what_to_install(tmp_path):
    (tmp_path / "libEGL.so.1").write_text("not a library")
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "QT_QPA_PLATFORM": "offscreen"}
    ended = subprocess.run(
        [sys.executable, "-m", "magmapper", "gui"], env=environment, capture_output=True, text=True
    )
    assert ended.returncode == 1 and "libEGL.so.1" in ended.stderr and "apt install libegl1" in ended.stderr


@only_on_linux
def test_a_platform_that_does_not_start_gives_a_message_and_no_abort():
    environment = os.environ | {"QT_QPA_PLATFORM": "none-such"}
    ended = subprocess.run(
        [sys.executable, "-m", "magmapper", "gui"], env=environment, capture_output=True, text=True
    )
    assert ended.returncode == 1 and "Qt cannot open a window" in ended.stderr
