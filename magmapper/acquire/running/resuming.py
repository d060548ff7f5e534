"""Whether a stored scan may be carried on with this plan and rig."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from magmapper.acquire.plans.layout import Layout, lay_out
from magmapper.acquire.plans.plan_file import PlanFile
from magmapper.acquire.plans.plan_schema import Plan
from magmapper.acquire.rigs.addresses import ADDRESS_OPTIONS
from magmapper.acquire.rigs.rig_file import RigSetup
from magmapper.acquire.rigs.rig_schema import RigConfig
from magmapper.acquire.rigs.workspace import Workspace
from magmapper.files.yaml_file import Document

# What may have to change in order to mend a fault, and does not change what a reading means.
_FREE_IN_PLAN: Any = {
    "name": True,
    "notes": True,
    "rig": True,
    "steady_limit_s": True,
    "check_motion": True,
    "points": {"file"},
    "check_points": {"file"},
}
_ADDRESS = {"options": set(ADDRESS_OPTIONS)}
_FREE_IN_RIG: Any = {
    "name": True,
    "calibration": True,
    "sensor": _ADDRESS,
    "other_sensors": {"__all__": _ADDRESS},
    "reference_sensor": _ADDRESS,
    "stage": {"options": {*ADDRESS_OPTIONS, "sweep_speed_mm_s"}, "travel": True, "keep_out": True},
    "supplies": {"__all__": _ADDRESS},
    "coils": {"__all__": {"max_voltage_V", "max_current_A"}},
    "simulation": {"faults"},
}
_REMEDY = "Put it back, or start a new scan under another name."


def check_same(source: PlanFile, setup: RigSetup, header: Mapping[str, Any], scan: Path) -> Layout:
    """The stored scan's layout, once plan and rig have been found to match it."""
    pairs = (
        (
            source.document,
            source.plan,
            Document.parse(header["plan"], f"the plan in {scan}").validate(Plan),
            _FREE_IN_PLAN,
        ),
        (
            setup.document,
            setup.config,
            Document.parse(header["rig"], f"the rig in {scan}").validate(RigConfig),
            _FREE_IN_RIG,
        ),
    )
    for document, now, then, free in pairs:
        for keys, old in _differences(
            now.model_dump(mode="json", exclude=free), then.model_dump(mode="json", exclude=free)
        ):
            was = "not given" if old is None else f"{old!s:.80}"
            raise document.error(keys, f"when {scan} began, {keys[-1]} was {was}. {_REMEDY}")
    layout = Layout.from_dict(header["layout"])
    if source.plan.points and source.plan.points.pattern != "optimal":
        points = lay_out(source, Workspace(setup.config.stage), lambda offered, count: offered).points_mm
        if points.shape != layout.points_mm.shape or not np.allclose(points, layout.points_mm):
            raise source.document.error(["points"], f"these are not the points of {scan}. {_REMEDY}")
    return layout


def _differences(now: Any, then: Any, keys: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(now, dict) and isinstance(then, dict):
        for key in now | then:
            yield from _differences(now.get(key), then.get(key), (*keys, key))
    elif now != then:
        yield keys, then
