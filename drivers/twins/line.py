"""The cable of a twin that speaks in lines: a `drivers.links.Link`, with the faults that a cable has."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

from drivers.links import connection_lost, not_connected
from drivers.twins.faults import Fault, Symptoms
from drivers.twins.world import World

OUTPUT_LINES = 256


class LineTwin(ABC):
    def __init__(self, world: World, name: str, **handlers: Callable[[Fault], None]) -> None:
        self.name = name
        self._world, self._clock = world, world.clock
        self._symptoms = Symptoms(world.clock)
        self._output: deque[bytes] = deque(maxlen=OUTPUT_LINES)
        self._is_open = False
        on_the_cable = dict.fromkeys(("timeout", "garbled", "unplugged"), self._symptoms.begin)
        world.faults.register(name, on_the_cable | handlers)

    def open(self) -> None:
        self._world.faults.strike_due()
        self._is_open = True
        self._require_plugged_in()
        self._output.clear()

    def close(self) -> None:
        self._is_open = False

    def write(self, data: bytes) -> None:
        self._world.faults.count(self.name)
        self._require_plugged_in()
        self._catch_up()
        if not self._symptoms.shows("timeout"):
            self._receive(data)
            self._catch_up()

    def read_line(self, timeout_s: float) -> bytes | None:
        deadline = self._clock.now() + timeout_s
        while True:
            self._world.faults.strike_due()
            self._require_plugged_in()
            self._catch_up()
            if self._output:
                line = self._output.popleft()
                return b"\xfe" + line[2:] if self._symptoms.shows("garbled") else line
            if self._clock.now() >= deadline:
                return None
            self._clock.sleep(min(deadline, self._next_event_s()) - self._clock.now())

    def _require_plugged_in(self) -> None:
        if not self._is_open:
            raise not_connected(self.name)
        if self._symptoms.shows("unplugged"):
            self._is_open = False
            raise connection_lost(self.name, "simulated unplugging")

    def _print(self, *lines: str) -> None:
        self._output.extend(line.encode() for line in lines)

    @abstractmethod
    def _receive(self, data: bytes) -> None: ...

    def _catch_up(self) -> None:  # noqa: B027 (a supply has nothing to do)
        """Do what has fallen due by now."""

    def _next_event_s(self) -> float:
        """When the twin will next print something without being asked."""
        return math.inf
