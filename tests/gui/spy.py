"""Runs in the rig's process, and writes down the true currents of its simulated world."""

import threading
import time

import numpy as np

from magmapper.acquire import events
from magmapper.acquire.rig import Rig
from magmapper.acquire.scanning import Scan
from magmapper.files.atomic import replacing
from magmapper.gui.background.rig_server import RigServer, serve_rig
from magmapper.gui.background.rig_watch import RigWatch
from magmapper.progress import stage


def _hold_first_scan(done):
    """It stands still once this much is done, until it is paused or stopped. So no test races it.

    That of a probe calibration counts too.
    """
    let_go, run, pause, stop = threading.Event(), Scan.run, RigServer.set_paused, RigServer.stop
    take_dwell = RigWatch.take_dwell

    def holding(scan, on_event, *others):
        def listen(event):
            on_event(event)
            if isinstance(event, events.Measured | events.Swept) and event.progress.done >= done:
                let_go.wait()

        return run(scan, listen, *others)

    def telling_each(watch, dwell):
        """The window then shows the last reading before the hold, however soon that came."""
        if not let_go.is_set():
            watch._reading_told_s = -np.inf
        take_dwell(watch, dwell)

    def pausing(server, paused):
        pause(server, paused)
        if paused:
            let_go.set()

    def stopping(server):
        stop(server)
        let_go.set()

    Scan.run, RigWatch.take_dwell = holding, telling_each
    RigServer.set_paused, RigServer.stop = pausing, stopping


def serve_and_tell_the_truth(file, *arguments, hold_at=None):
    def spying(method):
        def call(rig, *given):
            try:
                return method(rig, *given)
            finally:
                if rig.world:
                    with file.open("a") as notes:
                        print(np.abs(rig.world.currents_A()).max(initial=0.0), file=notes)

        return call

    Rig.set_currents, Rig.make_safe = spying(Rig.set_currents), spying(Rig.make_safe)
    if hold_at:
        _hold_first_scan(hold_at)
    serve_rig(*arguments)


def true_currents_A(file):
    """The largest of the coils' currents, after each ramp."""
    return [float(word) for word in file.read_text().split()] if file.exists() else []


def went_on_and_off(file):
    currents = true_currents_A(file)
    return bool(currents) and max(currents) > 0.1 and currents[-1] < 1e-3


def write_without_end(path):
    with stage("Exporting"), replacing(path) as draft, stage("Filling it", 4) as advance:
        draft.write_text("half")
        advance(1)
        while True:
            time.sleep(0.05)
