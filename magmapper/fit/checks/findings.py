"""What the data check reports."""

from dataclasses import dataclass

from magmapper.errors import MagmapperError
from magmapper.maps.summary_types import Severity, StoredFinding
from magmapper.remedies import Remedy

KINDS = (
    *("axes", "lag", "units", "drift", "tilt", "element-offset", "offset", "motion", "runs", "outlier"),
    *("cross-talk", "not-source-free", "beyond-tolerance", "unresolved", "symmetry", "direction", "method"),
)


@dataclass(frozen=True)
class Finding:
    """One thing that the data check found.

    Attributes:
        kind: Such as `axes` or `outlier`. The manual's page on methods lists them.
        severity: `info`: the fit corrects it. `warning`: it costs accuracy. `fault`: no fit can put it right.
        message: In plain words.
        rows: Of the readings concerned, as `Readings.rows` names them.
        remedies: Options of `read` that may mend it. Those that share a purpose are alternatives.
    """

    kind: str
    severity: Severity
    message: str
    rows: tuple[int, ...] = ()
    remedies: tuple[Remedy, ...] = ()

    def to_json(self) -> StoredFinding:
        """As in a map's summary."""
        return {
            "kind": self.kind,
            "severity": self.severity,
            "message": self.message,
            "rows": self.rows,
            "remedies": [dict(remedy) for remedy in self.remedies],
            "purposes": [remedy.purpose for remedy in self.remedies],
        }

    @classmethod
    def from_json(cls, stored: StoredFinding) -> "Finding":
        """The inverse of `to_json`."""
        purposes = stored.get("purposes", ["mend it"] * len(stored["remedies"]))
        remedies = (
            Remedy(purpose, **options) for purpose, options in zip(purposes, stored["remedies"], strict=True)
        )
        return cls(
            stored["kind"], stored["severity"], stored["message"], tuple(stored["rows"]), tuple(remedies)
        )


class DataFaultError(MagmapperError):
    """The readings would give a wrong map. `faults` holds the findings that say why."""

    def __init__(self, faults: list[Finding]) -> None:
        self.faults = faults
        accept = Remedy("fit the data as it is", accept=list(dict.fromkeys(fault.kind for fault in faults)))
        message = "\n".join([*(fault.message for fault in faults), "No map was made."])
        super().__init__(
            message, remedies=[*(remedy for fault in faults for remedy in fault.remedies), accept]
        )

    def __reduce__(self) -> tuple[type, tuple[list[Finding]]]:
        return type(self), (self.faults,)
