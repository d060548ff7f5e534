"""The ways in which work on a rig ends early."""

from drivers.errors import DriverError
from magmapper.errors import MagmapperError


class RigFault(MagmapperError):
    """An instrument failed, and retrying did not help."""


class RigUnsafe(RigFault):
    """A supply could not be shown to be off."""


class RigBusy(MagmapperError):
    """Another process owns the rig or the scan."""


class Stopped(MagmapperError):
    """Someone asked for the work to stop."""

    exit_status = 130


def fault_text(instrument: str, fault: Exception) -> str:
    """A plug-in may raise errors that do not name their instrument."""
    return str(fault) if isinstance(fault, DriverError) else f"{instrument}: {fault}"
