"""Keeping the window told of the rig's state and its latest reading, from the rig's own process."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from magmapper.acquire.rig import Rig
from magmapper.acquire.running.dwelling import Dwell
from magmapper.gui.background.rig_messages import Reading, RigState

STATE_POLL_S = 0.1
OFF_SHARE = 0.01
"""Of a coil's largest current. A supply that is off reads back a little more or less than zero."""


class _Measured(NamedTuple):
    currents_A: dict[str, float]
    when_s: float
    was_driven: bool


class RigWatch:
    """`on_target` gives None unless a field is being held."""

    def __init__(self, rig: Rig, tell: Callable[[Any], None], on_target: Callable[[], bool | None]) -> None:
        self._rig, self._tell, self._on_target = rig, tell, on_target
        self._state, self._telling_state = RigState(), threading.Lock()
        self._measured: _Measured | None = None
        self._reading_told_s = 0.0
        rig.on_dwell, rig.on_ramp = self.take_dwell, self._forget_currents

    @property
    def is_driven(self) -> bool:
        return any(self._rig.coils.setpoints_A.values())

    def keep_watch(self) -> None:
        """For a thread of its own, since the state changes in the middle of a job too."""
        while True:
            self.tell_state()
            time.sleep(STATE_POLL_S)

    def take_currents(self, currents_A: dict[str, float]) -> None:
        self._measured = _Measured(currents_A, time.time(), self.is_driven)

    def _forget_currents(self, new_A: Mapping[str, float]) -> None:
        """An old measurement must not pass for new currents. It may for the small steps that hold a field."""
        share = 0.0 if self._on_target() is None else OFF_SHARE
        coils, old_A = self._rig.setup.config.coils, self._rig.coils.setpoints_A
        if not all(abs(new_A[name] - old_A[name]) <= share * coils[name].max_current_A for name in new_A):
            self._measured = None

    def take_dwell(self, dwell: Dwell) -> None:
        self.take_currents(dwell.currents_A)
        if time.monotonic() > self._reading_told_s + STATE_POLL_S:
            self._reading_told_s = time.monotonic()
            self.tell_state()  # so that the window knows at which currents it was read
            self._tell(Reading(dwell.field_uT, dwell.position_mm))

    def tell_state(self) -> None:
        with self._telling_state:
            is_driven, measured, coils = self.is_driven, self._measured, self._rig.setup.config.coils
            setpoints_A = dict(self._rig.coils.setpoints_A)
            state = RigState(is_driven, self._rig.motion.homed, self._on_target(), setpoints_A=setpoints_A)
            if measured and measured.was_driven == is_driven:
                flows = any(
                    abs(current) > OFF_SHARE * coils[name].max_current_A
                    for name, current in measured.currents_A.items()
                )
                state = replace(
                    state,
                    coils_on=is_driven or flows,
                    currents_A=measured.currents_A,
                    measured_s=measured.when_s,
                )
            if state != self._state:
                self._state = state
                self._tell(state)
