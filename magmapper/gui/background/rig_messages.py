"""What passes between the window and the rig's process, besides a scan's own events."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from drivers.asking import Question
from magmapper.errors import MagmapperError
from magmapper.physics.arrays import Array


@dataclass(frozen=True)
class Order:
    call: Callable[..., Any]
    """A method of `RigServer`."""
    arguments: tuple[Any, ...] = ()
    at_once: bool = False
    """Carried out even in the middle of a job. Any other order is a job, and ends in an `Outcome`."""


@dataclass(frozen=True)
class Connected:
    identities: dict[str, str]


@dataclass(frozen=True)
class RigState:
    """All that the window shows of the coils comes from this one value."""

    coils_on: bool = False
    """They are being driven, or a current was measured in one."""
    homed: bool = False
    on_target: bool | None = None
    """None unless a field is being held."""
    currents_A: dict[str, float] | None = None
    """As measured. None from when the currents are changed until they have been measured again."""
    measured_s: float = 0.0
    """When, by `time.time`."""
    setpoints_A: dict[str, float] | None = None
    """What the supplies were last told."""


@dataclass(frozen=True, eq=False)
class Reading:
    field_uT: Array
    position_mm: Array | None


@dataclass(frozen=True)
class Advance:
    step: str
    share: float


@dataclass(frozen=True)
class Instruction:
    """The job waits for `go_on`."""

    text: str


@dataclass(frozen=True)
class Asking:
    """The rig waits for `answer`; or, with no question, no longer does."""

    question: Question | None


@dataclass(frozen=True)
class Closed:
    """The rig is safe, unless the error says otherwise."""

    error: MagmapperError | None
