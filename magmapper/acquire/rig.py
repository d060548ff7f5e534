"""An opened rig: owned, connected, patient with passing faults, and safe however it is left."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict
from os import PathLike
from threading import Event
from typing import Self, TypeVar

from numpy.typing import ArrayLike

from drivers.asking import Ask, Question
from drivers.errors import Aborted, DriverError, FatalFault, NeedsHoming, NeedsReconnect, PassingFault
from drivers.protocols import Counts, Instrument, Supply
from magmapper.acquire.faults import RigFault, RigUnsafe, Stopped, fault_text
from magmapper.acquire.rigs.coil_bank import CoilBank, Currents
from magmapper.acquire.rigs.driver_set import Instruments, channels
from magmapper.acquire.rigs.forks import is_connection, withholding
from magmapper.acquire.rigs.guardian import Guardian
from magmapper.acquire.rigs.instruments import build_instruments
from magmapper.acquire.rigs.left_on import Marks, aliases_of, forget, left_behind
from magmapper.acquire.rigs.locks import lock_names, rig_lock
from magmapper.acquire.rigs.motion import Motion
from magmapper.acquire.rigs.rig_file import RigSetup, load_rig
from magmapper.acquire.running.dwelling import Dwell, SensorBank
from magmapper.acquire.running.signals import SignalGuard
from magmapper.errors import InputError
from magmapper.physics.arrays import Array, as_vectors

RETRY_WAITS_S = (0.2, 1.0, 3.0, 10.0)
Result = TypeVar("Result")


class Rig:
    """Made by `open_rig`. It belongs to one thread; any other may set `abort`, which raises `Stopped`."""

    def __init__(self, setup: RigSetup, instruments: Instruments, abort: Event | None = None) -> None:
        self.setup, self.abort = setup, abort or Event()
        self.clock, self.sensor, self.world = instruments.clock, instruments.sensor, instruments.world
        self.operator = instruments.operator
        self.operator.abort = self.abort
        self.sensors = SensorBank(instruments.sensors, setup.sensors, self.clock)
        self.motion = Motion(setup.config.stage, instruments.stage, self.clock)
        self.motion.confirm = self._confirm
        self.motion.look = self.world.position_mm if self.world else None
        self.coils = CoilBank(setup, instruments.supplies)
        self.signals = SignalGuard(self.abort)
        self.opened_s = self.clock.now()
        self.identities: dict[str, str] = {}
        self.on_note: Callable[[str], None] = lambda message: None
        self.on_dwell: Callable[[Dwell], None] = lambda dwell: None
        self.on_ramp: Callable[[Currents], None] = lambda currents_A: None
        """Gets the currents that are about to be set."""
        self.on_spoiled: Callable[[Dwell, str], None] = lambda dwell, cause: None
        """Gets each whole dwell that has to be taken again."""
        self._instruments = instruments
        self._unconnected = instruments.all
        self._maybe_left_on = {supply.name for supply in instruments.supplies.values()}
        """Each is looked at, and ramped down if need be, when it is next connected."""
        self.marks = Marks(setup)
        self._guardian: Guardian | None = None
        self._supplies_off = False

    @property
    def on_ask(self) -> Ask | None:
        """Answers the questions of instruments that are worked by hand."""
        return self.operator.on_ask

    @on_ask.setter
    def on_ask(self, answer: Ask | None) -> None:
        self.operator.on_ask = answer

    @contextmanager
    def opened(self) -> Iterator[Self]:
        """Take the rig's lock and test the sensor. However the block ends, the rig is made safe."""
        with rig_lock(self.setup), self.signals.installed(), self.signals.deferred():
            try:
                for supply in self.setup.config.supplies:
                    for mark in left_behind(aliases_of(self.setup, supply)):
                        self.on_note(mark.message)
                for sensor in self.sensors.drivers:
                    self.patiently(sensor.self_test)
                self.motion.adopt_controller_limits()
                with self.signals.deferred(False):
                    yield self
            except RigUnsafe:
                with suppress(RigUnsafe):  # the first report also says what went before
                    self._close()
                raise
            except BaseException:
                self._close()
                raise
            self._close()
        if self.signals.received:
            raise KeyboardInterrupt

    def sleep(self, seconds: float) -> None:
        """Wait by the rig's clock. Setting `abort` cuts it short."""
        self.patiently(lambda: self.clock.sleep(seconds, self.abort))

    def home(self) -> None:
        """Send the stage to its reference position. `move_to` does so by itself when it must."""
        self.motion.target_mm = None
        self.patiently(lambda: self.motion.home(self.abort))

    def move_to(self, point_mm: ArrayLike) -> Array:
        """Go to a point of the experiment frame, homing first if need be. Returns the reported position."""
        point = self.require_reachable(point_mm)
        return self.patiently(lambda: self.motion.move_to(point, self.abort))

    def require_reachable(self, point_mm: ArrayLike) -> Array:
        """The point as an array, unless `move_to` would refuse it. Nothing moves."""
        point = as_vectors(point_mm, "The point")[0]
        if cause := self.motion.unreachable(point):
            raise InputError(f"The point {cause}.")
        return point

    def set_currents(self, currents_A: Currents) -> dict[str, float]:
        """Ramp the named coils, and return the setpoints of all."""
        self.coils.check(currents_A)
        if self._guardian is None and currents_A and not self.setup.simulated:
            config = self.setup.config
            orders = [
                {
                    **supply.model_dump(),
                    "channels": [asdict(channel) for channel in channels(config, name)],
                    "aliases": aliases_of(self.setup, name),
                }
                for name, supply in config.supplies.items()
            ]
            self._guardian = Guardian(orders, lock_names(self.setup))
        for coil in (name for name, amperes in currents_A.items() if amperes):
            try:
                self.marks.make(self.setup.config.coils[coil].supply)
            except (OSError, InputError) as error:
                self.on_note(f"After a power cut, nothing would say that the coils may be on: {error}")
        self._supplies_off = False
        self.on_ramp(currents_A)
        return self.patiently(lambda: self.coils.ramp_to(currents_A, self.abort))

    def dwell(self, seconds: float, rate_hz: float = 10.0) -> Dwell:
        """Average the field where the probe is, and confirm that stage and currents held meanwhile."""
        dwell = self.patiently(lambda: self._dwell(seconds, rate_hz))
        self.on_dwell(dwell)
        return dwell

    def sample(self) -> Counts:
        """One raw sample of the main sensor, with no check that anything held still."""
        return self.patiently(self.sensor.read_counts)

    def make_safe(self) -> None:
        """Stop the stage, ramp every coil to zero and switch off. One dead instrument spares no other."""
        with self.signals.deferred():
            stage, failures = self._instruments.stage, []
            if stage.name in self.identities:
                try:
                    stage.make_safe()
                except Exception:
                    self._drop(stage)
            self.motion.give_up_target()
            for key, supply in () if self._supplies_off else self._instruments.supplies.items():
                try:
                    supply.make_safe()
                    self.marks.remove(key)
                    if supply.name in self._maybe_left_on:
                        forget(aliases_of(self.setup, key))
                except Exception as fault:
                    self._maybe_left_on.add(supply.name)
                    self._drop(supply)
                    # One that never answered was never switched on from here, and has been reported.
                    if supply.name in self.identities or left_behind(aliases_of(self.setup, key)):
                        failures.append(fault_text(supply.name, fault))
            self.coils.setpoints_A = dict.fromkeys(self.coils.names, 0.0)
            self._supplies_off = not failures
            if failures:
                raise RigUnsafe("\n".join(["COILS MAY STILL BE ON.", *failures]))

    def _close(self) -> None:
        """Make safe and let go of the instruments."""
        with ExitStack() as closing:
            if guardian := self._guardian:
                closing.callback(lambda: guardian.release(safe=self._supplies_off))
            closing.callback(self.marks.leave)
            for instrument in self._instruments.all:
                closing.callback(instrument.close)
            self.make_safe()

    def _dwell(self, seconds: float, rate_hz: float) -> Dwell:
        self.motion.return_to_target(self.abort)
        self.sensors.mounted = self.setup.sensors  # a calibration may have been adopted since
        dwell, faults = self.sensors.dwell(seconds, rate_hz, self.abort)
        if faults:
            self.on_note(f"{faults[0].instrument}: {faults[0].problem}. Samples taken again: {len(faults)}.")
        try:
            dwell.check_held()
            position = self.motion.position() if self.motion.homed else None
            return dwell.confirmed(position, self.coils.measure())
        except DriverError as fault:
            self.on_spoiled(dwell, f"{fault.instrument}: {fault.problem}")
            raise

    def patiently(self, action: Callable[[], Result]) -> Result:
        """Carry out an action that may safely be repeated, mending what can be mended between tries."""
        with self.signals.deferred():
            try:
                for tries, wait_s in enumerate(RETRY_WAITS_S):
                    try:
                        return self._connected(action)
                    except (PassingFault, NeedsHoming, NeedsReconnect) as fault:
                        self.on_note(f"{fault.instrument}: {fault.problem}. Trying again.")
                        self._mend(fault, reconnect=tries > 0)
                        self.clock.sleep(wait_s, self.abort)
                return self._connected(action)
            except Aborted:
                self.motion.give_up_target()
                raise (KeyboardInterrupt if self.signals.received else Stopped("Stopped.")) from None
            except DriverError as fault:
                self._mend(fault, reconnect=False)
                self.motion.give_up_target()
                tried = "" if isinstance(fault, FatalFault) else f" (Tried {len(RETRY_WAITS_S) + 1} times.)"
                raise RigFault(f"{fault}{tried}") from None

    def _connected(self, action: Callable[[], Result]) -> Result:
        self.clock.sleep(0.0, self.abort)
        self._check_guardian()
        while self._unconnected:
            instrument = self._unconnected[0]
            with withholding(is_connection):
                identity = instrument.connect()
            if isinstance(instrument, Supply) and instrument.name in self._maybe_left_on:
                self._see_off(instrument, identity)
            self.identities[instrument.name] = identity
            self._maybe_left_on.discard(instrument.name)
            self._unconnected.pop(0)
        return action()

    def _see_off(self, supply: Supply, identity: str) -> None:
        key = next(key for key, one in self._instruments.supplies.items() if one is supply)
        if was_on := supply.is_energised():
            self.identities[supply.name] = identity
            supply.make_safe()
            self.on_note(f"{supply.name} had been left on. It has been ramped down.")
        if forget(aliases_of(self.setup, key)) and not was_on:
            self.on_note(f"{supply.name} has been read, and is off.")

    def _check_guardian(self) -> None:
        if self._guardian is None:
            return
        if self._guardian.is_lost:
            self._guardian = None
            self.make_safe()
            raise RigFault("The guardian process could not be kept running, so the coils were switched off.")
        for news in self._guardian.news():
            self.on_note(news)

    def _confirm(self, request: str) -> bool:
        if self.on_ask is not None:
            self.operator.ask(Question(self._instruments.stage.name, request))
        return self.on_ask is not None

    def _mend(self, fault: DriverError, *, reconnect: bool) -> None:
        if isinstance(fault, NeedsHoming):
            self.motion.lose_position()
        elif reconnect or isinstance(fault, NeedsReconnect):
            everything = self._instruments.all
            for instrument in [one for one in everything if one.name == fault.instrument] or everything:
                self._drop(instrument)

    def _drop(self, instrument: Instrument) -> None:
        if instrument not in self._unconnected:
            self._unconnected.append(instrument)
        if instrument is self._instruments.stage:
            self.motion.lose_position()


def open_rig(
    setup: RigSetup | str | PathLike[str] = "simulated",
    speed: float | None = None,
    on_note: Callable[[str], None] | None = None,
    *,
    abort: Event | None = None,
    start_s: float = 0.0,
    on_ask: Ask | None = None,
) -> AbstractContextManager[Rig]:
    """Take the rig's lock and connect. However the block ends, the coils are then ramped down and off.

    Ctrl-C, SIGTERM and SIGHUP all come out as KeyboardInterrupt, once the rig is safe.
    """
    setup = setup if isinstance(setup, RigSetup) else load_rig(setup)
    rig = Rig(setup, build_instruments(setup, speed, start_s), abort)
    rig.on_note = on_note or rig.on_note
    rig.on_ask = on_ask or rig.on_ask
    return rig.opened()
