"""A 3D printer with Klipper, through its pseudo-terminal or its API socket.

Facts, from Klipper's source (commit 84104bbbd), under klippy/, and its docs/API_Server.md:

- On the pseudo-terminal each command earns one `ok`, even after an error. An error starts with `!! `, and
  information with `// `. An unknown command is only information. Line numbers are ignored (gcode.py).
- `M115` gives `FIRMWARE_NAME:Klipper`, there on the line of its `ok`. `M114` gives the last target to three
  decimals, even after a halt (extras/gcode_move.py).
- An offset from `SET_GCODE_OFFSET` outlasts homing, and is hidden in `M114`. `G92` cancels it until the
  next homing. `GET_POSITION` gives the position without it after `gcode:`, and the motors after `mcu:`.
- `[homing_override]` runs its whole script, which may take z down, for any axis in its `axes`: by default all
  (extras/homing_override.py). Only the socket tells of it, through `objects/query` of `configfile`.
- `BED_MESH_CLEAR` ends mesh levelling. `[bed_tilt]` and `[skew_correction]` stay in force.
- A move beyond the limits is refused with `Move out of range`, and one after the motors were released with
  `Must home axis first` (toolhead.py, kinematics/cartesian.py).
- `// Klipper state: Shutdown` tells of a halt, which needs FIRMWARE_RESTART. `Disconnect` and `Ready` tell of
  a restart; any client's STATUS also prints `Ready`. Until it is ready, all but a few commands earn an error
  that says why (gcode.py).
- Nothing stops a queued move but `M112`, which halts the printer. So moves are made in short pieces.
- After 600 s at rest the motors and the heaters are switched off. `SET_IDLE_TIMEOUT` puts off both, and takes
  any time above zero (extras/idle_timeout.py). A motor is off until it first moves, or `SET_STEPPER_ENABLE`.
- `SET_KINEMATIC_POSITION` marks the axes as homed, and exists only with `enable_force_move` in the section
  `[force_move]` (extras/force_move.py).
- On the socket, messages are JSON that ends in the byte 3. `gcode/script` is answered when the command is
  done; its output comes only through `gcode/subscribe_output`; `emergency_stop` does not wait its turn.
"""

import json
import re
import socket
import time
from collections import deque
from os.path import expanduser
from threading import Event
from typing import Any, Protocol, cast

from drivers.errors import (
    ControllerReset,
    GarbledReply,
    Halted,
    HomingFailed,
    NeedsHoming,
    NoAnswer,
    Refused,
    WrongIdentity,
)
from drivers.links import Link, SerialLink, cannot_open, connection_lost, not_connected
from drivers.printer import ANSWER_S, POSITION, QUIET_S, Home, Printer
from drivers.protocols import Clock, Vector
from drivers.wiring import Wiring

START_DELAY_S = 0.25
"""Klipper queues this much before it begins to move (BUFFER_TIME_START in toolhead.py)."""
YEAR_S = 365 * 86400
PREPARATION = ("G21", "G90", "M220 S100", "BED_MESH_CLEAR", f"SET_IDLE_TIMEOUT TIMEOUT={YEAR_S}")
END_OF_MESSAGE = b"\x03"
SETTINGS_ID = 2
MAX_MESSAGE_BYTES = 2**20
RESTART_IT = "Mend what Klipper's console names, and run FIRMWARE_RESTART there"


class KnowsSettings(Protocol):
    """The API socket, or a twin."""

    def settings(self) -> dict[str, dict[str, Any]]:
        """printer.cfg with its defaults, by section and option in lower case."""


class ApiSocketLink:
    """Klipper's API socket, made to read and write the lines that its pseudo-terminal would."""

    def __init__(self, name: str, path: str) -> None:
        self.name, self._path = name, path
        self._socket: socket.socket | None = None
        self._received, self._lines = b"", deque[str]()
        self._settings: dict[str, dict[str, Any]] | None = None

    def open(self) -> None:
        self.close()
        if not hasattr(socket, "AF_UNIX"):
            raise Refused(self.name, "this system has no such sockets", "Run magmapper on Klipper's computer")
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.settimeout(ANSWER_S)
            self._socket.connect(self._path)
        except OSError as error:
            self.close()
            if_missing = "See that Klipper runs on this computer, and give the path that follows its -a"
            raise cannot_open(self.name, error, group="klipper", if_missing=if_missing) from error
        self._received, self._lines = b"", deque()
        self._request({"method": "gcode/subscribe_output", "params": {"response_template": {}}})

    def close(self) -> None:
        connection, self._socket = self._socket, None
        if connection is not None:
            connection.close()

    def write(self, data: bytes) -> None:
        if (script := data.decode().strip()) == "M112":
            self._request({"id": 1, "method": "emergency_stop"})
        else:
            self._request({"id": 1, "method": "gcode/script", "params": {"script": script}})

    def read_line(self, timeout_s: float) -> bytes | None:
        deadline = time.monotonic() + timeout_s
        while not self._lines:
            if not self._receive(deadline):
                return None
        return self._lines.popleft().encode()

    def settings(self) -> dict[str, dict[str, Any]]:
        self._settings, deadline = None, time.monotonic() + ANSWER_S
        wanted = {"objects": {"configfile": ["settings"]}}
        self._request({"id": SETTINGS_ID, "method": "objects/query", "params": wanted})
        while self._settings is None:
            if not self._receive(deadline):
                raise NoAnswer(self.name, "it does not give its settings", "Check `socket`")
        return self._settings

    def _receive(self, deadline: float) -> bool:
        if self._socket is None:
            raise not_connected(self.name)
        try:
            self._socket.settimeout(max(deadline - time.monotonic(), 0.0))
            if not (data := self._socket.recv(MAX_MESSAGE_BYTES)):
                raise connection_lost(self.name, "Klipper closed the socket")
        except (TimeoutError, BlockingIOError):
            return False
        except OSError as error:
            raise connection_lost(self.name, error) from error
        *messages, self._received = (self._received + data).split(END_OF_MESSAGE)
        try:
            if len(self._received) > MAX_MESSAGE_BYTES:
                raise ValueError
            for message in map(json.loads, messages):
                if message.get("id") == SETTINGS_ID:
                    self._settings = message["result"]["status"]["configfile"]["settings"]
                else:
                    self._lines.extend(_as_lines(message))
        except (ValueError, AttributeError, KeyError, TypeError):
            self._received = b""
            raise GarbledReply(self.name, "it does not speak Klipper's API", "Check `socket`") from None
        return True

    def _request(self, request: dict[str, Any]) -> None:
        if self._socket is None:
            raise not_connected(self.name)
        try:
            self._socket.settimeout(ANSWER_S)
            self._socket.sendall(json.dumps(request).encode() + END_OF_MESSAGE)
        except OSError as error:
            raise connection_lost(self.name, error) from error


def _as_lines(message: dict[str, Any]) -> list[str]:
    if "error" in message:
        return ["!! " + " ".join(str(message["error"].get("message")).split()), "ok"]
    return ["ok"] if "id" in message else message.get("params", {}).get("response", "").splitlines()


class KlipperStage(Printer):
    """A 3D printer with Klipper, on this computer.

    Args:
        port: Its pseudo-terminal, such as ~/printer_data/comms/klippy.serial or /tmp/printer.
        socket: In place of `port`, its API socket, such as ~/printer_data/comms/klippy.sock.
            `home: xy` needs it.
        speed_mm_s: Along the path. The printer slows z down by itself.
        home: xyz takes the head down to the bed; without-probe does so while you hold the probe; xy and none
            leave z, or all axes, for you to set. Left out, xyz if the travel reaches z = 0.
        start_mm: With xy or none: the machine position of the mark to which you bring the head.
    """

    _start_delay_s = START_DELAY_S

    def __init__(
        self,
        clock: Clock,
        wiring: Wiring,
        *,
        port: str | None = None,
        socket: str | None = None,
        speed_mm_s: float = 30.0,
        home: Home | None = None,
        start_mm: Vector | None = None,
    ) -> None:
        if (port is None) == (socket is None):
            raise Refused("Klipper printer", "it needs one connection", "Give either `port` or `socket`")
        if port and home == "xy":
            problem = "its pseudo-terminal cannot tell whether homing x and y also takes z down"
            raise Refused("Klipper printer", problem, "Give `socket` in place of `port`, or `home: none`")
        name, path = f"Klipper printer on {port or socket}", expanduser(str(port or socket))  # noqa: PTH111
        link: Link = SerialLink(name, path) if port else ApiSocketLink(name, path)
        super().__init__(wiring.link or link, clock, wiring, speed_mm_s, home, start_mm)

    def _identify(self) -> str:
        self._doing, self._in_step, self._halted = None, True, False
        # The pseudo-terminal keeps what was said to earlier hosts.
        deadline = self._clock.now() + ANSWER_S
        while self._clock.now() < deadline and self._link.read_line(QUIET_S) is not None:
            pass
        report = " ".join(self._ask("M115"))
        if not (named := re.search(r"FIRMWARE_NAME:(Klipper|Kalico)", report)):
            if "\\" in report:
                raise GarbledReply(self.name, f"it answered M115 with '{report:.80}'", "Check `port`")
            remedy = "Use the driver `marlin`" if "Marlin" in report else "Check `port`"
            raise WrongIdentity(self.name, f"'{report:.80}' answered, which is no Klipper", remedy)
        self._ask("G21")  # which changes nothing, and is refused unless it is ready
        if self._way == "xy":
            self._require_plain_homing()
        version = re.search(r"FIRMWARE_VERSION:(\S+)", report)
        return f"{named[1]} {version[1] if version else ''}, motors on at rest"

    def _require_plain_homing(self) -> None:
        settings = cast(KnowsSettings, self._link).settings()
        overridden = set(settings.get("homing_override", {}).get("axes", "").upper())
        if "gcode_macro g28" in settings or overridden & {"X", "Y"}:
            problem = "printer.cfg homes x and y with a script, which may take z down"
            raise Refused(self.name, problem, "Give `home: none` or `home: without-probe`")

    def _prepare(self) -> None:
        self._cool()  # as the idle timeout would have done
        for command in PREPARATION:
            self._ask(command)

    def _declare_position(self, position_mm: dict[str, float]) -> None:
        words = " ".join(f"{axis.upper()}={value:.3f}" for axis, value in position_mm.items())
        if "Unknown command" in " ".join(self._ask(f"SET_KINEMATIC_POSITION {words}")):
            remedy = "Add a section [force_move] with `enable_force_move: True` to printer.cfg"
            raise Refused(self.name, "it cannot be told where its head is", remedy)
        self._ask("G92 " + words.replace("=", ""))  # against an offset that an earlier G92 has left
        for motor in re.findall(r"([^:\s][^:]*):-?\d+", self._located("mcu")):
            self._ask(f'SET_STEPPER_ENABLE STEPPER="{motor}" ENABLE=1')

    def _homing_command(self, axes: str) -> str:
        return "G28 X Y" if axes == "XY" else "G28"

    def _after_homing(self, axes: str) -> None:
        # Not SET_GCODE_OFFSET, which many printers wrap in a macro that stores its value.
        if found := POSITION.match(self._located("gcode")):
            self._ask(
                "G92 " + " ".join(axis + value for axis, value in zip(axes, found.groups(), strict=False))
            )

    def _step_counts(self) -> str:
        return self._located("mcu")

    def _located(self, kind: str) -> str:
        """One line of GET_POSITION, or nothing."""
        lines, start = self._ask("GET_POSITION"), f"// {kind}: "
        return next((line.removeprefix(start) for line in lines if line.startswith(start)), "")

    def _cool(self) -> None:
        self._ask("TURN_OFF_HEATERS")

    def _read_position(self) -> Vector:
        self._ask("G21")  # unlike M114, refused after a halt, when the motors are off
        return super()._read_position()

    def _exchange(self, command: str, timeout_s: float, abort: Event | None) -> list[str]:
        self._link.write(command.encode() + b"\n")
        lines = self._answer(command, timeout_s, abort)
        # An error may be what was damaged, so no damaged answer can be taken for a success.
        if any(line.startswith("\\") for line in lines):
            raise GarbledReply(self.name, f"its answer to {command} was damaged", "Check `port`")
        if error := next((line[3:] for line in lines if line.startswith("!! ")), None):
            doing, self._doing, problem = self._doing, None, f"it answered {command} with '{error:.120}'"
            if error.startswith("Must home"):
                raise NeedsHoming(self.name, "its motors have been released", "Home it")
            if error.startswith("Move out of range"):
                raise Refused(self.name, problem, "Keep the rig file's travel within the printer's limits")
            if doing == "homing":
                raise HomingFailed(self.name, problem, "Check its limit switches")
            raise Halted(self.name, problem, RESTART_IT)
        return lines

    def _notice(self, line: str) -> None:
        if line.startswith("// Klipper state: Shutdown"):
            self._doing, self._halted = None, True
            raise Halted(self.name, "it has shut down", RESTART_IT)
        if re.match("// Klipper state: (Disconnect|Ready)", line):
            self._doing, self._in_step, self._halted = None, False, False
            raise ControllerReset(self.name, "it has restarted", "Home it")
