"""What a map leaves unexplained of its own readings, and which of them it explains worst."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from magmapper.analysis.results import NOT_IN_JSON, Result, Table
from magmapper.maps.field_map import FieldMap
from magmapper.maps.summary_types import FittedProbe
from magmapper.physics.arrays import Array, Mask
from magmapper.physics.readings import Readings
from magmapper.physics.units import field_unit, size_text

_ROLE_NAMES = {"map": "Fitted", "check": "Held out", "reference": "Revisits"}


@dataclass(frozen=True)
class GroupMisfit:
    """Of one probe, file or role."""

    name: str
    readings: int
    rms_uT: float
    """Of a reading's residual vector."""
    largest_uT: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Misfit(Result):
    """What `misfit` gives."""

    groups: dict[str, list[GroupMisfit]]
    """By probe, file and role, as far as the readings have several; the worst first."""
    residuals_uT: Array = field(metadata=NOT_IN_JSON)
    """(n, 4), along the probe's own axes and in |B|. NaN is what was not measured."""
    probes: Sequence[FittedProbe]
    """As in the map's summary."""

    def tables(self, unit: str | None = None) -> list[Table]:
        """One for each way of grouping the readings, and one of several probes' flaws."""
        tables = []
        for kind, groups in self.groups.items():
            own = field_unit(groups[0].rms_uT, unit)
            rows = [
                (
                    one.name,
                    str(one.readings),
                    own.number(one.rms_uT, digits=3),
                    own.number(one.largest_uT, digits=3),
                )
                for one in groups
            ]
            columns = ("", "Readings", f"rms ({own.symbol})", f"Most ({own.symbol})")
            tables.append(Table(f"Misfit by {kind}, worst first", columns, rows))
        if len(self.probes) > 1:
            tables.insert(1, _flaw_table(self.probes, unit))
        return tables


def _flaw_table(probes: Sequence[FittedProbe], unit: str | None) -> Table:
    offsets_uT = [float(np.linalg.norm(one.get("offsets_uT", 0.0))) for one in probes]
    own = field_unit(offsets_uT, unit)
    rows = [
        (
            f"Probe {one.get('name', '')}",
            size_text(float(np.linalg.norm(one["tilt_deg"]))),
            size_text(float(np.abs(one["gain_percent"]).max())),
            own.number(offset_uT, digits=2),
        )
        for one, offset_uT in zip(probes, offsets_uT, strict=True)
    ]
    columns = ("", "Tilt (°)", "Gain (%)", f"Offset ({own.symbol})")
    return Table(
        "Flaws that the fit corrects", columns, rows, "The gain is the largest error of gain or skew."
    )


def groupings(readings: Readings) -> dict[str, dict[str, Mask]]:
    """The members of each probe, file and role. Probes and files are left out if there is only one."""
    context = readings.context
    named = {
        "probe": {
            f"Probe {sheet.name}": readings.probe == index for index, sheet in enumerate(context.probes)
        },
        "file": {name: readings.run == index for index, name in enumerate(context.runs)},
        "role": {name: readings.roles == role for role, name in _ROLE_NAMES.items()},
    }
    present = {
        kind: {name: own for name, own in groups.items() if own.any()} for kind, groups in named.items()
    }
    return {kind: groups for kind, groups in present.items() if len(groups) > 1 or kind == "role"}


def misfit(field_map: FieldMap) -> Misfit:
    """Each reading less what the fitted probe would have read, and its rms by probe, file and role."""
    residuals_uT = field_map.misses(field_map.readings)
    sizes_uT = np.sqrt(np.nansum(residuals_uT**2, axis=1))

    def summed_up(name: str, own_uT: Array) -> GroupMisfit:
        return GroupMisfit(name, len(own_uT), float(np.sqrt(np.mean(own_uT**2))), float(own_uT.max()))

    groups = {
        kind: sorted(
            (summed_up(name, sizes_uT[own]) for name, own in members.items()), key=lambda one: -one.rms_uT
        )
        for kind, members in groupings(field_map.readings).items()
    }
    return Misfit(
        groups=groups,
        residuals_uT=residuals_uT,
        probes=field_map.summary.get("probes", []),
        simulated=field_map.simulated,
    )
