"""The RM3100's registers over I2C (smbus2) or SPI (python-periphery). Both need Linux."""

import errno
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

from drivers.errors import DriverError, MissingLibrary, NoAnswer, require_between
from drivers.links import cannot_open, connection_lost, not_connected

SPI_READ = 0x80
SPI_MAX_HZ = 1_000_000
ADAPTER_GONE = (errno.ENODEV, errno.EBADF, errno.ESHUTDOWN)


class Bus:
    """`opener` returns the library's handle, or a twin of it."""

    group: str
    if_missing: str
    if_silent: str

    def __init__(self, name: str, opener: Callable[[], Any]) -> None:
        self.name = name
        self._opener = opener
        self._handle: Any = None

    def open(self) -> None:
        self.close()
        try:
            self._handle = self._opener()
        except OSError as error:
            raise cannot_open(self.name, error, group=self.group, if_missing=self.if_missing) from error

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if handle is not None:
            with suppress(OSError):
                handle.close()

    def read(self, register: int, count: int) -> bytes:
        if self._handle is None:
            raise not_connected(self.name)
        try:
            return bytes(self._read(register, count))
        except OSError as error:
            raise self._failure(error) from error

    def write(self, register: int, data: Sequence[int]) -> None:
        if self._handle is None:
            raise not_connected(self.name)
        try:
            self._write(register, data)
        except OSError as error:
            raise self._failure(error) from error

    def _failure(self, error: OSError) -> DriverError:
        if error.errno in ADAPTER_GONE:
            return connection_lost(self.name, error)
        return NoAnswer(self.name, f"no answer on the bus ({error})", self.if_silent)

    def _read(self, register: int, count: int) -> Sequence[int]:
        raise NotImplementedError

    def _write(self, register: int, data: Sequence[int]) -> None:
        raise NotImplementedError


class I2cBus(Bus):
    group = "i2c"
    if_missing = "Enable I2C (on a Raspberry Pi: `sudo raspi-config`), load i2c-dev, and check `bus`"
    if_silent = "Check the wiring, that I2CEN is high, and `address` (0x20 to 0x23, set by pins SA0 and SA1)"

    def __init__(self, name: str, opener: Callable[[], Any], address: int) -> None:
        super().__init__(name, opener)
        self._address = address

    def _read(self, register: int, count: int) -> Sequence[int]:
        return self._handle.read_i2c_block_data(self._address, register, count)

    def _write(self, register: int, data: Sequence[int]) -> None:
        self._handle.write_i2c_block_data(self._address, register, data)


class SpiBus(Bus):
    group = "spi"
    if_missing = "Enable SPI (on a Raspberry Pi: `sudo raspi-config`) and check `device`"
    if_silent = "Check the wiring and that I2CEN is low"

    def _read(self, register: int, count: int) -> Sequence[int]:
        # The byte that comes back while the address goes out is STATUS.
        return self._handle.transfer([register | SPI_READ, *bytes(count)])[1:]

    def _write(self, register: int, data: Sequence[int]) -> None:
        self._handle.transfer([register, *data])


def linux_i2c(bus: int, address: int) -> I2cBus:
    name = f"RM3100 at {address:#04x} on /dev/i2c-{bus}"
    require_between(name, "address", address, 0x08, 0x77)
    return I2cBus(name, lambda: _library(name, "smbus2", "smbus2").SMBus(bus), address)


def linux_spi(device: str, speed_hz: int) -> SpiBus:
    name = f"RM3100 on {device}"
    require_between(name, "speed_hz", speed_hz, 1000, SPI_MAX_HZ)
    return SpiBus(name, lambda: _library(name, "periphery", "python-periphery").SPI(device, 0, speed_hz))


def _library(name: str, module: str, package: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        remedy = f"Run `pip install {package}`; it works on Linux only"
        raise MissingLibrary(name, f"{package} cannot be loaded", remedy) from error
