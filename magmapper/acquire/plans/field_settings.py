"""A plan's coil settings, checked against the supplies and the sensor before anything moves."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from magmapper.acquire.field_control import estimate_currents
from magmapper.acquire.plans.plan_file import PlanFile
from magmapper.acquire.plans.plan_schema import FieldSetting
from magmapper.acquire.rigs.coil_bank import CoilBank
from magmapper.acquire.rigs.rig_file import RigSetup
from magmapper.acquire.rigs.workspace import Workspace
from magmapper.acquire.wording import triple_text
from magmapper.errors import InputError
from magmapper.physics.arrays import Array, Vector


@dataclass(frozen=True, eq=False)
class PlannedSetting:
    name: str
    currents_A: dict[str, float]
    """Of every coil. With `center_uT` they are an estimate, and zero where there is none."""
    center_uT: Vector | None = None
    at_mm: Array | None = None
    """Where the loop on `center_uT` is closed."""


def planned_settings(
    source: PlanFile, setup: RigSetup, coils: CoilBank, workspace: Workspace, center_mm: Array
) -> list[PlannedSetting]:
    planned, off = [], dict.fromkeys(coils.names, 0.0)
    for index, (name, wanted) in enumerate(
        zip(source.plan.setting_names(), source.plan.settings, strict=True)
    ):
        try:
            if wanted.center_uT is None:
                planned.append(PlannedSetting(name, off | _named_currents(wanted, coils)))
                continue
            at_mm = center_mm if wanted.at_mm is None else np.array(wanted.at_mm)
            if cause := workspace.unreachable(at_mm):
                raise InputError(f"the field cannot be set there: the point {cause}. Give another as at_mm.")
            estimate = estimate_currents(setup, coils, wanted.center_uT, at_mm) or {}
            planned.append(PlannedSetting(name, off | estimate, wanted.center_uT, at_mm))
        except InputError as error:
            raise source.document.error(_keys(index, wanted), str(error)) from None
    return planned


def check_sensor_range(
    source: PlanFile, setup: RigSetup, settings: list[PlannedSetting], points_mm: Array, range_uT: float
) -> None:
    """Beyond its range the sensor may fold back to a plausible value, so the expected field is checked."""
    driven = [coil for coil in setup.coils if any(setting.currents_A[coil.name] for setting in settings)]
    per_ampere = {coil.name: coil.field_per_ampere(points_mm) for coil in driven}

    def expected(setting: PlannedSetting) -> Iterator[tuple[Array, Array]]:
        if setting.at_mm is not None:
            yield setting.at_mm[None], np.array([setting.center_uT])
        if measured := setup.calibration.coils:
            currents = [setting.currents_A.get(name, 0.0) for name in measured.names]
            yield measured.position_mm[None], (measured.ambient_uT + measured.per_ampere @ currents)[None]
        if per_ampere:
            yield (
                points_mm,
                np.sum([part * setting.currents_A[name] for name, part in per_ampere.items()], axis=0),
            )

    for index, setting in enumerate(settings):
        for where, field_uT in expected(setting):
            peaks = np.nan_to_num(np.abs(field_uT @ setup.mounting), nan=np.inf).max(axis=1)
            if peaks.max() > range_uT:
                raise source.document.error(
                    _keys(index, source.plan.settings[index]),
                    f"the field at {triple_text(where[peaks.argmax()])} mm would reach {peaks.max():.4g} µT "
                    f"on one axis, and the sensor reads up to {range_uT:g} µT. Ask for less.",
                )


def _keys(index: int, wanted: FieldSetting) -> list[str | int]:
    return ["field", index, "currents_A" if wanted.center_uT is None else "center_uT"]


def _named_currents(wanted: FieldSetting, coils: CoilBank) -> dict[str, float]:
    given, names = wanted.currents_A or {}, coils.names
    if isinstance(given, tuple):
        if len(given) != len(names):
            listed = f" ({', '.join(names)})" if names else ""
            raise InputError(f"there are {len(given)} currents, and the rig has {len(names)} coils{listed}.")
        given = dict(zip(names, given, strict=True))
    spelled = {name.casefold(): name for name in names}
    currents = {
        key if key in names else spelled.get(key.casefold(), key): value for key, value in given.items()
    }
    if len(currents) < len(given):
        raise InputError("a coil is named twice.")
    coils.check(currents)
    return currents
