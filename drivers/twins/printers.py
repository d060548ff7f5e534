"""3D printers that speak Marlin's and Klipper's G-code. Their sources are named in the drivers."""

import math
import re
from abc import abstractmethod
from collections import deque
from collections.abc import Mapping
from functools import reduce
from operator import xor
from typing import Any

import numpy as np

from drivers.twins.faults import Fault
from drivers.twins.line import LineTwin
from drivers.twins.mechanics import Mechanics
from drivers.twins.world import World

TOP_SPEEDS_MM_S = np.array([300.0, 300.0, 10.0])
ACCELERATION_MM_S2 = 500.0
HOMING_SPEED_MM_S = 50.0
CLEARANCE_MM = 4.0
"""To which Marlin raises z before it homes x and y."""
PROBING_TARGETS_C = {"T": 120.0, "B": 50.0}
STEPS_PER_MM = np.array([80, 80, 400])
HARMLESS = ("G21", "G90", "M220")


class PrinterTwin(LineTwin):
    """It homes to zero, and starts in the middle of its travel. `commands` lists all that it carried out.

    Left idle, it releases its motors, and the head sinks by `SAG_MM`.
    """

    SAG_MM = 2.0
    heats_to_home = False
    """Whether homing z switches the heaters on, for a test to set."""
    discards_moves = False
    """Whether it only pretends to move and to home."""
    usual_idle_s: float
    start_delay_s = 0.0

    def __init__(self, world: World, mechanics: Mechanics | None = None, name: str = "stage") -> None:
        super().__init__(world, name, reset=self._restart, halted=self._halt)
        mechanics = mechanics or Mechanics((220.0, 220.0, 250.0))
        self._travel_mm = np.array(mechanics.travel_mm)
        self._axes = world.mount_stage(mechanics, self._travel_mm / 2)
        self.commands: list[str] = []
        self._queue: deque[str] = deque()
        self._power_up()

    def push_head(self, position_mm: Mapping[str, float]) -> None:
        """As a hand does, unknown to the firmware."""
        before = self._targets_mm()
        for axis, value in position_mm.items():
            self._axes["xyz".index(axis)].move(value, math.inf, math.inf)
        self._zero_mm += self._targets_mm() - before
        self._world.changed()

    def _power_up(self) -> None:
        self._stop_motion()
        self._queue.clear()
        self._zero_mm, self._homed = self._targets_mm(), np.zeros(3, bool)
        self._shift_mm, self.offset_mm = np.zeros(3), np.zeros(3)
        self.motors_on, self.targets_C = np.zeros(3, bool), {"T": 0.0, "B": 0.0}
        self._is_homing, self._after_ok = False, ""
        self._idle_s, self._release_at_s = self.usual_idle_s, math.inf
        self._is_halted = self._is_waiting = False
        self._pending: tuple[float, np.ndarray, float] | None = None

    def _restart(self, _: Fault | None = None) -> None:
        self._power_up()

    def _halt(self, _: Fault | None = None) -> None:
        self._stop_motion()
        self._is_halted, self.targets_C = True, dict.fromkeys(self.targets_C, 0.0)
        self.motors_on[:] = False

    def _stop_motion(self) -> None:
        self._pending = None
        for axis in self._axes:
            axis.halt()
        self._world.changed()

    def _targets_mm(self) -> np.ndarray:
        return np.array([axis.target_mm for axis in self._axes])

    def _position_mm(self) -> np.ndarray:
        return (self._pending[1] if self._pending else self._targets_mm()) - self._zero_mm + self._shift_mm

    def _arrival_s(self) -> float:
        return self._pending[0] if self._pending else max(axis.arrival_s for axis in self._axes)

    def _set_off(self, true_mm: np.ndarray, speed_mm_s: float) -> None:
        if self.discards_moves:
            self._zero_mm += self._targets_mm() - true_mm
        else:
            self._pending = (self._clock.now() + self.start_delay_s, true_mm, speed_mm_s)

    def _steps(self) -> list[int]:
        return np.rint(self._targets_mm() * STEPS_PER_MM).astype(int).tolist()

    def _begin(self, true_mm: np.ndarray, speed_mm_s: float) -> None:
        span = np.abs(true_mm - self._targets_mm())
        self.motors_on |= span > 0
        if length := float(np.linalg.norm(span)):
            speed = min(speed_mm_s, 1 / (span / length / TOP_SPEEDS_MM_S).max())
            for axis, target, share in zip(self._axes, true_mm.tolist(), span / length, strict=True):
                axis.move(target, share * speed, share * ACCELERATION_MM_S2)
            self._world.changed()
        self._release_at_s = max(self._arrival_s(), self._clock.now()) + self._idle_s

    def _home(self, command: str, rise_mm: float = 0.0) -> None:
        named = np.array([axis in command for axis in "XYZ"])
        which = named if named.any() else ~named
        self._zero_mm[which], self._homed[which] = 0.0, True
        self._shift_mm[which], self.motors_on[which] = -self.offset_mm[which], True
        self._set_off(np.where(which, 0.0, self._targets_mm() + np.array([0, 0, rise_mm])), HOMING_SPEED_MM_S)
        self._is_waiting = self._is_homing = True
        if which[2] and self.heats_to_home:
            self.targets_C = dict(PROBING_TARGETS_C)

    def _temperatures(self) -> str:
        return "".join(f" {heater}:22.00 /{target:.2f}" for heater, target in self.targets_C.items())

    def _wanted_mm(self, command: str) -> np.ndarray:
        words = dict(re.findall(r" ([XYZ])=?(-?[\d.]+)", command))
        return np.array(
            [float(words.get(axis, now)) for axis, now in zip("XYZ", self._position_mm(), strict=True)]
        )

    def _move(self, command: str, wanted_mm: np.ndarray) -> None:
        self._set_off(wanted_mm + self._zero_mm - self._shift_mm, float(command.rpartition("F")[2]) / 60)

    def _catch_up(self) -> None:
        now = self._clock.now()
        if now >= self._release_at_s:
            self._release_at_s, self._homed = math.inf, np.zeros(3, bool)
            self.motors_on[:] = False
            self.push_head({"z": self._axes[2].target_mm - self.SAG_MM})
        while True:
            if self._pending and now >= self._pending[0]:
                (_, *move), self._pending = self._pending, None
                self._begin(*move)  # type: ignore[arg-type]
            if self._is_waiting and now >= self._arrival_s():
                self._is_waiting = self._is_homing = False
                self._print("ok")
            if self._is_waiting or not self._queue:
                return
            self.commands.append(command := self._queue.popleft())
            self._carry_out(command, command.partition(" ")[0])
            if not self._is_waiting:
                self._print("ok" + self._after_ok)
                self._after_ok = ""

    def _next_event_s(self) -> float:
        return self._arrival_s() if self._is_waiting or self._pending else math.inf

    @abstractmethod
    def _carry_out(self, command: str, code: str) -> None:
        """Print all but the `ok`."""


class MarlinTwin(PrinterTwin):
    """It restarts on opening, clips moves at its limits, and reports its temperatures unasked."""

    BOOT_S, CHATTER_S = 1.5, 2.0
    usual_idle_s = 120.0
    is_prusa = is_buddy = homes_before_moving = clips_unhomed = False
    """Other builds, for a test to set. Buddy is Prusa's newer firmware, and Marlin 1.1 clips unhomed axes."""
    endstops_on = True

    def __init__(self, world: World, mechanics: Mechanics | None = None, name: str = "stage") -> None:
        super().__init__(world, mechanics, name)
        self._number, self._booted_s, self._chatter_s = 0, math.inf, math.inf
        self.damaged_lines = 0
        """How many of the next lines arrive with a wrong bit, for a test to set."""

    def open(self) -> None:
        super().open()
        self._restart()

    def _restart(self, _: Fault | None = None) -> None:
        self._power_up()
        self.endstops_on = True
        self._number, self._booted_s, self._chatter_s = 0, self._clock.now() + self.BOOT_S, math.inf

    def _halt(self, _: Fault | None = None) -> None:
        super()._halt()
        self._queue.clear()
        self._is_waiting, self._chatter_s = False, math.inf
        self._print("Error:Printer halted. kill() called!")

    def _receive(self, data: bytes) -> None:
        line = data.decode().strip()
        if self._is_halted or self._booted_s < math.inf:
            return None
        if framed := re.fullmatch(r"(N(\d+) (.*))\*(\d+)", line):
            damaged, self.damaged_lines = self.damaged_lines > 0, max(self.damaged_lines - 1, 0)
            if int(framed[2]) != self._number + 1:
                return self._ask_again("Line Number is not Last Line Number+1")
            if damaged or int(framed[4]) != reduce(xor, framed[1].encode()):
                return self._ask_again("checksum mismatch")
            self._number, line = self._number + 1, framed[3]
        elif line == "M112":
            return self._halt()
        elif line == "M410" and not (self._is_homing or self.is_prusa):  # homing may well go on
            self._stop_motion()
            self.discards_moves |= self.is_buddy
        self._queue.append(line)
        return None

    def _ask_again(self, cause: str) -> None:
        self._print(f"Error:{cause}, Last Line: {self._number}", f"Resend: {self._number + 1}", "ok")

    def _catch_up(self) -> None:
        now = self._clock.now()
        if now >= self._booted_s:
            self._booted_s, self._chatter_s = math.inf, now + self.CHATTER_S
            self._print("start", "echo:Marlin simulated", "echo:SD card ok")
        if now >= self._chatter_s:
            self._chatter_s = now + self.CHATTER_S
            self._print("echo:busy: processing" if self._is_waiting else self._temperatures() + " @:0 B@:0")
        super()._catch_up()

    def _next_event_s(self) -> float:
        return min(super()._next_event_s(), self._booted_s, self._chatter_s)

    def _carry_out(self, command: str, code: str) -> None:
        match code:
            case "G1" if self.homes_before_moving and not self._homed.all():
                self._print(f"echo:Home {''.join(np.array([*'XYZ'])[~self._homed])} First")
            case "G1":
                wanted = self._wanted_mm(command)
                is_clipped = self.endstops_on & (self._homed | self.clips_unhomed)
                self._move(command, np.where(is_clipped, wanted.clip(*self._limits_mm()), wanted))
            case "G28":
                unshifted_z_mm = self._position_mm()[2] - self._shift_mm[2]
                self._home(command, 0.0 if " R0" in command else max(CLEARANCE_MM - unshifted_z_mm, 0.0))
            case "G92":
                self._shift_mm += self._wanted_mm(command) - self._position_mm()
            case "M17":
                self.motors_on[:] = True
            case "M104" | "M140":
                self.targets_C["T" if code == "M104" else "B"] = float(command.rpartition("S")[2])
            case "M105":
                self._after_ok = self._temperatures() + " @:0 B@:0"
            case "M400":
                self._is_waiting = True
            case "M84":
                self._idle_s = float(command.rpartition("S")[2]) or math.inf
                self._release_at_s = self._clock.now() + self._idle_s
            case "M110":
                self._number = int(command.rpartition("N")[2])
            case "M114":
                said = "X:{:.2f} Y:{:.2f} Z:{:.2f} E:0.00 Count X:{} Y:{} Z:{}"
                self._print(said.format(*self._position_mm(), *self._steps()))
            case "M115":
                name = "Prusa-Firmware 3 based on Marlin" if self.is_prusa else "Marlin"
                name = "Prusa-Firmware-Buddy 6.3.0" if self.is_buddy else name
                self._print(f"FIRMWARE_NAME:{name} simulated PROTOCOL_VERSION:1.0", "Cap:EEPROM:1")
            case "M211" if " S" in command:
                self.endstops_on = command.endswith("S1")
            case "M211":
                low, high = ("X{:.2f} Y{:.2f} Z{:.2f}".format(*limit) for limit in self._limits_mm())
                self._print(f"  M211 S{self.endstops_on:d}", f"  Min:  {low}   Max:  {high}")
            case _ if code not in (*HARMLESS, "M410"):
                self._print(f'echo:Unknown command: "{command}"')

    def _limits_mm(self) -> tuple[np.ndarray, np.ndarray]:
        return self._shift_mm, self._travel_mm + self._shift_mm


class KlipperTwin(PrinterTwin):
    """Its pseudo-terminal. It keeps its state from one opening to the next, and has force moves enabled."""

    usual_idle_s, start_delay_s = 600.0, 0.25
    overridden_axes = ""
    """The `axes` of a [homing_override] that homes all three, for a test to set."""

    def settings(self) -> dict[str, dict[str, Any]]:
        """As the socket gives them."""
        return {"homing_override": {"axes": self.overridden_axes}} if self.overridden_axes else {}

    def _restart(self, _: Fault | None = None) -> None:
        self._power_up()
        self._print("// Klipper state: Disconnect", "// Klipper state: Ready")

    def _halt(self, _: Fault | None = None) -> None:
        super()._halt()
        self._print("// Klipper state: Shutdown")

    def _receive(self, data: bytes) -> None:
        if (line := re.sub(r"^N\d+ |\*\d+$", "", data.decode().strip())) == "M112":
            self._halt()
        self._queue.append(line)

    def _carry_out(self, command: str, code: str) -> None:
        match code:
            case "M114":
                self._print("X:{:.3f} Y:{:.3f} Z:{:.3f} E:0.000".format(*self._position_mm()))
            case "M115":
                self._after_ok = " FIRMWARE_NAME:Klipper FIRMWARE_VERSION:simulated"
            case "M105":
                self._after_ok = self._temperatures()
            case "GET_POSITION":
                self._print(
                    "// mcu: stepper_x:{} stepper_y:{} stepper_z:{}".format(*self._steps()),
                    "// gcode: X:{:.6f} Y:{:.6f} Z:{:.6f} E:0.000000".format(
                        *self._position_mm() - self._shift_mm
                    ),
                )
            case _ if self._is_halted:
                self._print("!! Printer is shutdown")
            case "G1":
                self._checked_move(command)
            case "G28":
                self._home("G28" if set(self.overridden_axes) & set(command) else command)
            case "G92":
                self._shift_mm += self._wanted_mm(command) - self._position_mm()
            case "SET_KINEMATIC_POSITION":
                named = np.array([f" {axis}=" in command for axis in "XYZ"])
                self._zero_mm[named] = (self._targets_mm() - self._wanted_mm(command))[named]
                self._homed[:] = True
            case "SET_STEPPER_ENABLE":
                self.motors_on |= [f"stepper_{axis}" in command for axis in "xyz"]
            case "TURN_OFF_HEATERS":
                self.targets_C = dict.fromkeys(self.targets_C, 0.0)
            case "M400":
                self._is_waiting = True
            case "SET_IDLE_TIMEOUT":
                self._idle_s = float(command.rpartition("=")[2])
                self._release_at_s = self._clock.now() + self._idle_s
                self._print(f"// idle_timeout: Timeout set to {self._idle_s:.2f} s")
            case _ if code not in HARMLESS:
                self._print(f'// Unknown command:"{code}"')

    def _checked_move(self, command: str) -> None:
        wanted = self._wanted_mm(command)
        where = "{:.3f} {:.3f} {:.3f} [0.000]".format(*wanted)
        if not self._homed.all():
            self._print(f"!! Must home axis first: {where}")
        elif (wanted < self._shift_mm).any() or (wanted > self._travel_mm + self._shift_mm).any():
            self._print(f"!! Move out of range: {where}")
        else:
            self._move(command, wanted)
