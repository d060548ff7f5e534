"""Runs in the rig's process, and writes down the true currents of its simulated world."""

import threading
import time

import numpy as np

from magmapper.acquire import events
from magmapper.acquire.rig import Rig
from magmapper.files.atomic import replacing
from magmapper.gui.background.rig_server import RigServer, serve_rig
from magmapper.progress import stage


def _hold_first_scan(done):
    """It stands still once this much is done, until it is paused or stopped. So no test races it."""
    let_go, tell, pause, stop = threading.Event(), RigServer._tell_event, RigServer.set_paused, RigServer.stop

    def holding(server, event):
        tell(server, event)
        if isinstance(event, events.Measured | events.Swept) and event.progress.done >= done:
            let_go.wait()

    def pausing(server, paused):
        pause(server, paused)
        if paused:
            let_go.set()

    def stopping(server):
        stop(server)
        let_go.set()

    RigServer._tell_event, RigServer.set_paused, RigServer.stop = holding, pausing, stopping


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
