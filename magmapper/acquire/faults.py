"""The ways in which work on a rig ends early."""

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
