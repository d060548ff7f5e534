"""A small process that ramps the coils down if the rig's owner dies without doing so.

It reads its orders from a pipe and then waits. The system closes that pipe however the owner ends.
"""

import json
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

from drivers.clock import RealClock
from drivers.protocols import Channel, Supply
from magmapper.acquire.faults import RigBusy, RigFault, fault_text
from magmapper.acquire.rigs.forks import withhold
from magmapper.acquire.rigs.left_on import forget
from magmapper.acquire.rigs.locks import owning, turn_names

PERSISTENCE_S = 60.0
RETRY_S = 1.0
STAND_DOWN = b"safe\n"
MAX_REPLACEMENTS = 3
"""Whatever has ended so many guardians would end the next."""


class Guardian:
    """Starts the process, and another if it dies.

    `supplies` holds each supply's driver, options, channels and aliases, as JSON values.
    """

    def __init__(self, supplies: list[dict[str, Any]], lock_names: list[str]) -> None:
        self._orders = json.dumps({"supplies": supplies, "locks": lock_names}).encode() + b"\n"
        self._news: deque[str] = deque()
        self._changing = threading.Lock()
        self._released = False
        self.is_lost = False
        """It has died and could not be replaced, so nothing guards the coils."""
        if not self._start():
            raise RigFault("The guardian process did not start, so the coils stay off. Its error is above.")
        threading.Thread(target=self._watch, daemon=True).start()

    def news(self) -> list[str]:
        """What has befallen it since the last call."""
        return [self._news.popleft() for _ in range(len(self._news))]

    def release(self, *, safe: bool) -> None:
        """Unless the coils are known to be off, the guardian goes on trying to switch them off."""
        with self._changing:
            self._released = True
            self._hang_up(STAND_DOWN if safe else b"")

    def _start(self) -> bool:
        # A session of its own keeps it out of reach of whatever kills the owner's terminal or process group.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert self._process.stdin and self._process.stdout
        self._pipe = self._process.stdin
        withhold(self._pipe.fileno())
        with self._process.stdout as answers, suppress(BrokenPipeError):
            self._pipe.write(self._orders)
            self._pipe.flush()
            if answers.readline():
                return True
        self._hang_up()
        self._process.wait()
        return False

    def _hang_up(self, last_word: bytes = b"") -> None:
        if not self._pipe.closed:
            with suppress(OSError), self._pipe:
                self._pipe.write(last_word)

    def _watch(self) -> None:
        for replacements in count():
            status = self._process.wait()
            with self._changing:
                if self._released:
                    return
                self._hang_up()
                try:
                    self.is_lost = replacements == MAX_REPLACEMENTS or not self._start()
                except OSError:
                    self.is_lost = True
                if self.is_lost:
                    return
                self._news.append(f"The guardian process ended with status {status}. Another has started.")


def _guard() -> None:
    from drivers.registry import create

    orders = json.loads(sys.stdin.buffer.readline())
    supplies = [
        create(
            "supply",
            supply["driver"],
            RealClock(),
            channels=[Channel(**channel) for channel in supply["channels"]],
            **supply["options"],
        )
        for supply in orders["supplies"]
    ]
    print("ready", flush=True)
    if sys.stdin.buffer.readline() != STAND_DOWN:
        aliases = {one.name: told["aliases"] for one, told in zip(supplies, orders["supplies"], strict=True)}
        switch_off(supplies, orders["locks"], lambda supply: forget(aliases[supply.name]))


def switch_off(
    supplies: list[Supply], lock_names: list[str], on_off: Callable[[Supply], object] = lambda supply: None
) -> None:
    """Keep trying for `PERSISTENCE_S`. Whatever one driver raises, the other supplies get their turn."""
    deadline, failures = time.monotonic() + PERSISTENCE_S, dict[str, str]()
    while supplies and time.monotonic() < deadline:
        # Whoever else holds the rig has ramped it down on connecting, and may be using it again.
        with suppress(RigBusy), owning(turn_names(lock_names), ""), owning(lock_names, ""):
            for supply in list(supplies):
                try:
                    supply.make_safe()
                    supplies.remove(supply)
                    failures.pop(supply.name, None)
                    _say(f"{supply.name} has been ramped down and switched off.")
                    on_off(supply)
                except Exception as fault:
                    failures[supply.name] = fault_text(supply.name, fault)
                with suppress(Exception):
                    supply.close()
        time.sleep(RETRY_S if supplies else 0.0)
    for failure in failures.values():
        _say(f"COILS MAY STILL BE ON. {failure}")


def _say(message: str) -> None:
    with suppress(OSError):  # the terminal may have gone with the owner
        print(f"magmapper guardian: {message}", file=sys.stderr)


if __name__ == "__main__":
    _guard()
