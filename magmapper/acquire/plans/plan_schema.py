"""What a plan may say. docs/plans-and-rigs.md is the reference."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_serializer, model_validator

from drivers.motion import SLOWEST_MM_S
from magmapper.acquire.quantities import LARGEST, FileName, Name, NonNegative, Number, Positive, Seed, Triple
from magmapper.files.calibration_file import MAX_COILS
from magmapper.files.yaml_file import BadKey, FileModel
from magmapper.physics.geometry.volumes import Box, Cylinder, Sphere, Volume

MAX_POINTS = 100_000
MAX_OPTIMAL_POINTS = 500
DEFAULT_POINT_LIMIT = 200
MAX_SETTINGS = MAX_COILS + 1
"""Enough for the background and each coil alone."""
MAX_SAMPLES = 100_000
"""In one dwell."""
MAX_SWEEP_S = 7200.0
DEFAULT_SWEEP_LIMIT_S = 900.0
MAX_NOTES = 20_000

Count = Annotated[int, Field(ge=1, le=MAX_POINTS)]

# For each pattern: the keys of which it needs exactly one, and those that it may have besides.
_PATTERN_KEYS = {
    "grid": (("shape",), ()),
    "surface": (("shape", "count"), ()),
    "faces": (("per_face",), ("random", "seed")),
    "random": (("count",), ("seed",)),
    "optimal": (("count",), ("region",)),
    "file": (("file",), ("length_unit", "columns")),
    "list": (("at_mm",), ()),
    "interior": ((), ()),
    "sweep": ((), ("duration_s", "speed_mm_s")),
}


Size = Annotated[float, Field(ge=1e-3, le=LARGEST)]
"""In mm. No stage places a probe more finely."""


class VolumeConfig(FileModel):
    center_mm: Triple = (0.0, 0.0, 0.0)
    size_mm: tuple[Size, Size, Size] | None = None
    radius_mm: Size | None = None
    length_mm: Size | None = None
    axis: Literal["x", "y", "z"] | None = None

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        given = {key for key in ("size_mm", "radius_mm", "length_mm", "axis") if getattr(self, key)}
        cylinder = {"radius_mm", "length_mm"}
        if given not in ({"size_mm"}, {"radius_mm"}, cylinder, {*cylinder, "axis"}):
            raise ValueError(
                "give size_mm for a box, radius_mm for a sphere, or radius_mm and length_mm for a cylinder."
            )
        return self

    def volume(self) -> Volume:
        if self.size_mm:
            return Box(self.center_mm, self.size_mm)
        assert self.radius_mm
        if self.length_mm:
            return Cylinder(self.center_mm, self.radius_mm, self.length_mm, self.axis or "z")
        return Sphere(self.center_mm, self.radius_mm)


class PointSet(FileModel):
    pattern: Literal["grid", "surface", "faces", "random", "optimal", "file", "list", "interior", "sweep"]
    shape: tuple[Count, Count, Count] | None = None
    per_face: Count | None = None
    count: Count | None = None
    random: bool | None = None
    seed: Seed | None = None
    region: Literal["surface", "volume"] | None = None
    file: FileName | None = None
    length_unit: str | None = None
    columns: str | None = None
    at_mm: Annotated[tuple[Triple, ...], Field(min_length=1)] | None = None
    duration_s: Annotated[float, Field(gt=0, le=MAX_SWEEP_S)] | None = None
    """Of the whole scan, from homing to the last ramp down. With `target_uT` it is the limit."""
    speed_mm_s: Annotated[float, Field(ge=SLOWEST_MM_S, le=LARGEST)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if isinstance(given, list):
            return {"pattern": "list", "at_mm": given}
        if isinstance(given, str):
            return (
                {"pattern": given}
                if given.casefold() in _PATTERN_KEYS
                else {"pattern": "file", "file": given}
            )
        if isinstance(given, dict) and (keys := {str(key).casefold() for key in given}) >= {"file"}:
            return given if "pattern" in keys else {"pattern": "file", **given}
        return given

    @model_validator(mode="after")
    def _fits_pattern(self) -> Self:
        needed, optional = _PATTERN_KEYS[self.pattern]
        given = [key for key, value in self if value is not None and key != "pattern"]
        for key in given:
            if key not in needed + optional:
                raise BadKey([key], f"the pattern {self.pattern} takes no {key}.")
        if needed and sum(key in needed for key in given) != 1:
            raise ValueError(f"the pattern {self.pattern} needs {' or '.join(needed)}.")
        size = math.prod(self.shape) if self.shape else self.count or 6 * (self.per_face or 0)
        if size > (limit := MAX_OPTIMAL_POINTS if self.pattern == "optimal" else MAX_POINTS):
            raise ValueError(f"{size:,} points are more than the limit of {limit:,}.")
        return self

    @model_serializer(mode="wrap")
    def _written(self, serialize: Any) -> Any:
        return "interior" if self.pattern == "interior" else serialize(self)


class FieldSetting(FileModel):
    """With neither `center_uT` nor `currents_A`, the coils are at zero."""

    name: Name | None = None
    center_uT: Triple | None = None
    at_mm: Triple | None = None
    """Where `center_uT` is set, if not at the volume's centre."""
    currents_A: dict[Name, Number] | tuple[Number, ...] | None = None

    @field_validator("currents_A", mode="wrap")
    @classmethod
    def _one_complaint(cls, value: Any, validate: Any) -> Any:
        try:
            return validate(value)
        except ValueError:
            raise ValueError(
                "give amperes by coil, such as {x: 1.2, z: -0.4}, or a list of them all."
            ) from None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.center_uT is not None and self.currents_A is not None:
            raise BadKey(["currents_A"], "give center_uT or currents_A, not both.")
        if self.at_mm is not None and self.center_uT is None:
            raise BadKey(["at_mm"], "this needs center_uT.")
        return self


class ReferenceConfig(FileModel):
    every: Annotated[int, Field(ge=0)] = 8
    """Points between visits. Zero is never."""
    at_mm: Triple | None = None
    """Left out, the first point measured."""


class Plan(FileModel):
    name: Name = "scan"
    notes: Annotated[str, Field(max_length=MAX_NOTES)] = ""
    """The operator's, which are stored with the scan."""
    rig: FileName
    volume: VolumeConfig | None = None
    points: PointSet | None = None
    check_points: PointSet | None = None
    skip_unreachable: bool = False
    target_uT: Positive | None = None
    field: Annotated[tuple[FieldSetting, ...], Field(max_length=MAX_SETTINGS)] = ()
    one_pass: bool | None = None
    """Whether every coil setting is measured at a point before moving on. Left out, whichever is quicker."""
    dwell_s: Annotated[float, Field(gt=0, le=3600)] = 10.0
    sample_rate_hz: Positive = 10.0
    reference: ReferenceConfig = Field(default_factory=ReferenceConfig)
    tours: Annotated[int, Field(ge=1, le=100)] = 3
    steady_limit_s: NonNegative = 120.0
    check_motion: bool = True
    """Whether the scan stops if its readings show that the probe does not move."""

    @field_validator("field", mode="before")
    @classmethod
    def _one_or_many(cls, settings: Any) -> Any:
        if isinstance(settings, str) and settings.casefold() == "off":
            return []
        return [settings] if isinstance(settings, dict | FieldSetting) else settings or []

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        points, checks = self.points, self.check_points
        if points is None and self.target_uT is None:
            raise ValueError("points is missing.")
        if points and points.pattern == "interior":
            raise BadKey(["points"], "interior is for check_points.")
        unfit = ("optimal", "sweep", "interior") if self.is_sweep else ("optimal", "sweep")
        if checks and checks.pattern in unfit:
            cause = f"these check points cannot be {checks.pattern}. Try {{pattern: random, count: 10}}."
            raise BadKey(["check_points"], cause)
        if points and self.is_sweep:
            if points.duration_s is None and self.target_uT is None:
                raise BadKey(["points"], "the pattern sweep needs duration_s, or the plan a target_uT.")
            if self.one_pass and len(self.field) > 1:
                raise BadKey(["one_pass"], "a sweep takes its coil settings one after another.")
        patterns = {points.pattern if points else "optimal", checks.pattern if checks else "list"}
        if self.volume is None and not patterns <= {"file", "list"}:
            raise ValueError("volume is missing.")
        if self.dwell_s * self.sample_rate_hz > MAX_SAMPLES:
            raise BadKey(["dwell_s"], f"a dwell may hold at most {MAX_SAMPLES:,} samples.")
        if self.target_uT is not None:
            if points and points.pattern not in ("optimal", "sweep"):
                cause = "target_uT chooses its own points. Leave points out, or use optimal or sweep."
                raise BadKey(["points"], cause)
            if checks:
                raise BadKey(["check_points"], "target_uT chooses its own check points. Leave these out.")
            if len(self.field) > 1:
                raise BadKey(["field"], "target_uT works with one coil setting.")
        names = self.setting_names()
        for index, name in enumerate(names):
            if name in names[:index]:
                raise BadKey(["field", index], f"two settings are named {name}.")
        return self

    @model_serializer(mode="wrap")
    def _written(self, serialize: Any) -> Any:
        written = serialize(self)
        return written | {"field": written["field"][0]} if len(written.get("field", ())) == 1 else written

    @property
    def settings(self) -> tuple[FieldSetting, ...]:
        return self.field or (FieldSetting(name="off"),)

    @property
    def is_sweep(self) -> bool:
        """Whether it measures while the stage moves."""
        return self.points is not None and self.points.pattern == "sweep"

    @property
    def sweep_limit_s(self) -> float:
        """The whole time of a sweep, or the most that a sweep to a target may take."""
        return (self.points and self.points.duration_s) or DEFAULT_SWEEP_LIMIT_S

    @property
    def point_limit(self) -> int:
        """For a scan that chooses its own points."""
        return (self.points and self.points.count) or DEFAULT_POINT_LIMIT

    def setting_names(self) -> list[str]:
        several = len(self.settings) > 1
        return [
            one.name or (str(number) if several else "field") for number, one in enumerate(self.settings, 1)
        ]
