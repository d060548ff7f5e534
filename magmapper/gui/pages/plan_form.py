"""A form for every key of a plan. It turns boxes into plain data and back, and judges nothing."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from magmapper.gui.widgets.basics import STRETCH, Button, Label, clear, column, holder, restyle, row
from magmapper.gui.widgets.fields import (
    Currents,
    Field,
    Notes,
    Number,
    OneOf,
    PointList,
    Switch,
    Text,
    Triple,
)
from magmapper.gui.widgets.group import Data, Group, Kinds
from magmapper.physics.arrays import AXES

VOLUMES: Kinds = {
    "Box": ({}, ("size_mm", "center_mm")),
    "Cylinder": ({}, ("length_mm", "radius_mm", "axis", "center_mm")),
    "Sphere": ({}, ("radius_mm", "center_mm")),
    "As the points outline": ({}, ()),
}
_PATTERNS: Kinds = {
    "Grid": ({"pattern": "grid"}, ("shape",)),
    "Surface of a grid": ({"pattern": "surface"}, ("shape",)),
    "Spread over the surface": ({"pattern": "surface"}, ("count",)),
    "On each face": ({"pattern": "faces"}, ("per_face", "random", "seed")),
    "Random": ({"pattern": "random"}, ("count", "seed")),
    "From a table": ({"pattern": "file"}, ("file", "length_unit", "columns")),
    "Listed here": ({"pattern": "list"}, ("at_mm",)),
}
POINTS: Kinds = {
    "Until a target error is met": ({"pattern": "optimal"}, ("target_uT", "count", "region")),
    "Sweep": ({"pattern": "sweep"}, ("duration_s", "speed_mm_s")),
    "Sweep until a target is met": ({"pattern": "sweep"}, ("target_uT", "duration_s", "speed_mm_s")),
    "Optimal": ({"pattern": "optimal"}, ("count", "region")),
    **_PATTERNS,
}
CHECKS: Kinds = {"None": ({}, ()), "The interior ones": ({"pattern": "interior"}, ()), **_PATTERNS}
SETTINGS: Kinds = {
    "Off": ({}, ("name",)),
    "Set a field": ({}, ("center_uT", "at_mm", "name")),
    "Set currents": ({}, ("currents_A", "name")),
}


def _point_fields(count: int) -> dict[str, tuple[str, Field]]:
    return {
        "target_uT": ("Target (µT)", Number(0.05)),
        "duration_s": ("Time in all (s)", Number(180, "as long as it takes")),
        "speed_mm_s": ("Speed (mm/s)", Number(hint="automatic")),
        "shape": ("Points per side", Triple((5, 5, 5))),
        "count": ("How many", Number(count, "as many as it takes")),
        "per_face": ("Points per face", Number(5)),
        "random": ("", Switch("At random places")),
        "seed": ("Seed", Number(hint="0")),
        "region": ("Choose from", OneOf({None: "The surface", "volume": "The whole volume"})),
        "file": ("Table", Text(hint="points.csv")),
        "length_unit": ("Its unit", Text(hint="as the table says")),
        "columns": ("Its columns", Text(hint="by their names")),
        "at_mm": ("At (mm)", PointList()),
    }


class PlanForm(QWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._coils: Sequence[str] = ()
        self._marked: Field | None = None
        self.name = Group({"name": ("Name", Text(hint="scan")), "notes": ("Notes", Notes())})
        sizes: dict[str, tuple[str, Field]] = {
            "size_mm": ("Size (mm)", Triple((160, 160, 160))),
            "radius_mm": ("Radius (mm)", Number(60)),
            "length_mm": ("Length (mm)", Number(160)),
            "axis": ("Along", OneOf({axis: axis for axis in AXES[::-1]})),
            "center_mm": ("Centre (mm)", Triple((0, 0, 0))),
        }
        self.volume = Group(sizes, "Volume", VOLUMES)
        self.points = Group(_point_fields(30), "Points", POINTS)
        self.checks = Group(_point_fields(10), "Check points", CHECKS)
        self.settings: list[Group] = []
        self._settings = column(gap=12)
        self.add_setting = Button("+ Add a coil setting", self._add_setting, "quiet")
        self.each_coil = Button("Each coil alone", self._each_coil, "quiet")
        self.each_coil.setToolTip(
            "The coils off, then each at 1 A: enough to predict the field at any currents"
        )
        passes = {None: "Whichever is quicker", True: "All at each point", False: "One after another"}
        self.timing = Group(
            {
                "dwell_s": ("Dwell (s)", Number(hint="10")),
                "sample_rate_hz": ("Samples per s", Number(hint="10")),
            }
        )
        self.reference = Group(
            {"every": ("Revisit every", Number(hint="8 points")), "at_mm": ("Revisit at (mm)", Triple())}
        )
        self.more = Group(
            {
                "tours": ("Tours", Number(hint="3")),
                "steady_limit_s": ("Settle up to (s)", Number(hint="120")),
                "one_pass": ("Coil settings", OneOf(passes)),
                "skip_unreachable": ("", Switch("Skip points out of reach")),
                "check_motion": ("Probe stuck", OneOf({None: "Stop the scan", False: "Go on"})),
            }
        )
        parts = [self.name, self.volume, self.points, self.checks]
        rest = [self.timing, self.reference, self.more]
        for group in (*parts, *rest):
            group.edited.connect(self.edited)
        self.points.kind.activated.connect(self._points_chosen)
        coil_buttons = row(self.add_setting, self.each_coil, STRETCH)
        advanced = column(Label("Advanced", "strong"), self.reference, self.more, gap=6)
        self.setLayout(
            column(*parts, column(self._settings, coil_buttons, gap=2), self.timing, advanced, gap=12)
        )

    def name_coils(self, coils: Sequence[str]) -> None:
        self._coils = coils

    def get(self) -> Data:
        points, checks = self.points.get(), self.checks.get()
        target = {"target_uT": points.pop("target_uT", "")} if self._has_target else {}
        plan = self.name.get() | {"volume": self.volume.get()} | target
        plan["points"] = {} if target and points == {"pattern": "optimal"} else points
        plan["check_points"] = {} if target else checks
        settings = [setting.get() for setting in self.settings]
        plan["field"] = settings[0] if len(settings) == 1 else settings
        plan |= self.timing.get() | {"reference": self.reference.get()} | self.more.get()
        return {key: value for key, value in plan.items() if value != {}}

    def put(self, plan: Data) -> None:
        """`plan` is as a `Plan` writes itself."""
        for group in (self.name, self.timing, self.more):
            group.put({key: plan.get(key) for key in group.fields})
        target = {"pattern": "optimal", "target_uT": plan["target_uT"]} if "target_uT" in plan else {}
        checks, settings = plan.get("check_points", {}), plan.get("field") or {}
        self.volume.put(plan.get("volume", {}))
        self.points.put(target | plan.get("points", {}))
        self.checks.put({"pattern": checks} if isinstance(checks, str) else checks)
        self.checks.setVisible(not self._has_target)
        self.reference.put(plan.get("reference", {}))
        self._put_settings([settings] if isinstance(settings, dict) else settings)

    def mark(self, keys: Sequence[str | int]) -> str:
        """Point out the box at a path such as ["points", "count"], or none. Returns its title."""
        groups = {"volume": self.volume, "points": self.points, "check_points": self.checks}
        groups |= {"reference": self.reference, "target_uT": self.points}
        groups |= {key: group for group in (self.name, self.timing, self.more) for key in group.fields}
        if keys and keys[0] == "field":
            groups["field"] = self.settings[next((key for key in keys[1:2] if isinstance(key, int)), 0)]
        group = groups.get(str(keys[0])) if keys else None
        field = (
            next((group.fields[key] for key in map(str, keys) if key in group.fields), None)
            if group
            else None
        )
        for one, is_wrong in ((self._marked, False), (field, True)):
            if one:
                restyle(one, wrong=is_wrong)
        self._marked = field
        return field.accessibleName() if field else group.kind.accessibleName() if group else ""

    @property
    def _has_target(self) -> bool:
        return "target_uT" in POINTS[self.points.kind.value][1]

    def _points_chosen(self) -> None:
        self.checks.setVisible(not self._has_target)
        count = self.points.fields["count"]
        count.put(None if self._has_target else count.get() or 30)
        duration = self.points.fields["duration_s"]
        duration.put(None if self._has_target else duration.get() or 180)
        if self.checks.get() == {"pattern": "interior"} and self.points.kind.value != "Grid":
            self.checks.put({})
        self.edited.emit()

    def _put_settings(self, settings: list[Data]) -> None:
        self.mark([])
        clear(self._settings)
        self.settings = []
        for number, data in enumerate(settings, 1):
            fields: dict[str, tuple[str, Field]] = {
                "center_uT": ("Field (µT)", Triple((231, 231, 231))),
                "at_mm": ("Set at (mm)", Triple(hints=["centre"] * 3)),
                "currents_A": ("Currents (A)", Currents(self._coils)),
                "name": ("Setting's name", Text(hint="optional")),
            }
            group = Group(fields, f"Coils, setting {number}" if len(settings) > 1 else "Coils", SETTINGS)
            group.put(data)
            group.edited.connect(self.edited)
            self.settings.append(group)
            block = column(group, gap=0)
            if len(settings) > 1:
                block.addLayout(row(STRETCH, Button("Remove", partial(self._remove, group), "quiet")))
            self._settings.addWidget(holder(block))

    def _replace_settings(self, settings: list[Data]) -> None:
        self._put_settings(settings)
        self.edited.emit()

    def _add_setting(self) -> None:
        self._replace_settings([*(setting.get() for setting in self.settings), {"currents_A": {}}])

    def _remove(self, gone: Group) -> None:
        self._replace_settings([setting.get() for setting in self.settings if setting is not gone])

    def _each_coil(self) -> None:
        alone = [{"name": coil, "currents_A": {coil: 1}} for coil in self._coils]
        self._replace_settings([{"name": "ambient"}, *alone])
