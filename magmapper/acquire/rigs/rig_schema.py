"""What a rig file may say. docs/plans-and-rigs.md is the reference."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, field_validator, model_validator

from drivers.registry import BUILT_IN
from magmapper.acquire.quantities import FileName, Name, NonNegative, Number, Positive, Seed, Triple
from magmapper.acquire.rigs.addresses import place_of
from magmapper.errors import InputError
from magmapper.files.calibration_file import MAX_COILS
from magmapper.files.yaml_file import BadKey, FileModel
from magmapper.physics.arrays import Array, rotation_matrix
from magmapper.physics.fields.coils import Coil
from magmapper.physics.measurement.probe import Tolerances
from magmapper.physics.measurement.repairs import axes_matrix

MAX_KEEP_OUT_BOXES = 16
MAX_MAGNETS = 1000
MAX_OTHER_SENSORS = 63
REFERENCE_SENSOR = "reference_sensor"


def _checked_axes(axes: str) -> str:
    try:
        axes_matrix(axes)
    except InputError:
        raise ValueError(f"name x, y and z once each, such as z,y,-x; not {axes!r}.") from None
    return axes


Axes = Annotated[str, AfterValidator(_checked_axes)]
"""The instrument's axes that lie along the experiment's x, y and z."""


def _one_or_many(files: Any) -> Any:
    return [files] if isinstance(files, str) else files or []


class InstrumentConfig(FileModel):
    driver: Name
    options: dict[str, Any] = Field(default_factory=dict)
    """Handed to the driver, which checks them."""

    @field_validator("driver")
    @classmethod
    def _any_case(cls, driver: str) -> str:
        return driver.lower() if any(driver.lower() in names for names in BUILT_IN.values()) else driver


class OrientedConfig(InstrumentConfig):
    axes: Axes = "x,y,z"
    rotation_deg: Triple = (0.0, 0.0, 0.0)
    """A surveyed rotation vector, applied after `axes`."""

    @field_validator("axes", mode="before")
    @classmethod
    def _join(cls, axes: Any) -> Any:
        return ",".join(map(str, axes)) if isinstance(axes, list) else axes

    @property
    def turn(self) -> Array:
        """The matrix from the instrument's axes to the experiment's."""
        return rotation_matrix(np.radians(self.rotation_deg)) @ axes_matrix(self.axes)


class TolerancesConfig(FileModel):
    """What is left out comes from the sensor's or the stage's driver."""

    tilt_deg: NonNegative = Tolerances.tilt_deg
    gain_percent: NonNegative = Tolerances.gain_percent
    element_offset_mm: NonNegative = Tolerances.element_offset_mm
    position_mm: NonNegative = Tolerances.position_mm

    def tolerances(self) -> Tolerances:
        return Tolerances(**self.model_dump())

    @property
    def stated(self) -> dict[str, float]:
        """Only those that the file gives."""
        return self.model_dump(exclude_unset=True)


class SensorConfig(OrientedConfig):
    position_error_mm: NonNegative | None = None
    """The standard error of the survey that placed the sensor in the experiment frame."""
    elements_mm: tuple[Triple, Triple, Triple] | None = None
    """Of its x, y and z elements, from its centre and along its own axes. Left out, the driver's."""
    tolerances: TolerancesConfig = Field(default_factory=TolerancesConfig)
    """In place of the rig's."""


class ReferenceSensorConfig(SensorConfig):
    calibration: tuple[FileName, ...] = ()
    """A sensor calibration, made while this was a rig's main sensor."""

    _files = field_validator("calibration", mode="before")(_one_or_many)


class OtherSensorConfig(ReferenceSensorConfig):
    offset_mm: Triple
    """From the main sensor, in the experiment frame."""


class Corners(FileModel):
    min_mm: Triple
    max_mm: Triple

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if np.less(self.max_mm, self.min_mm).any():
            raise BadKey(["max_mm"], "must not be below min_mm on any axis.")
        return self


class StageConfig(OrientedConfig):
    travel: Corners
    """Soft limits, in machine coordinates."""
    origin_mm: Triple
    """The machine position at which the probe is at the experiment's origin."""
    keep_out: Annotated[tuple[Corners, ...], Field(max_length=MAX_KEEP_OUT_BOXES)] = ()
    """In the experiment frame."""
    approach_mm: NonNegative = 0.5
    settle_s: NonNegative = 1.0
    moves_magnet: Literal["", "x", "y", "z", "xy", "xz", "yz", "xyz"] = ""
    """The machine's axes that move the magnet and not the probe, as a printer's bed does."""

    @model_validator(mode="after")
    def _no_run_up_by_hand(self) -> Self:
        if self.driver == "manual" and "approach_mm" not in self.model_fields_set:
            return self.model_copy(update={"approach_mm": 0.0})
        return self


class PairGeometry(FileModel):
    axis: Literal["x", "y", "z"]
    diameter_mm: Positive | None = None
    sides_mm: tuple[Positive, Positive] | None = None
    spacing_mm: NonNegative
    turns: Number
    center_mm: Triple = (0.0, 0.0, 0.0)
    opposed: bool = False
    """The winding on the axis's negative side carries the current backwards, which makes a gradient."""

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if (self.diameter_mm is None) == (self.sides_mm is None):
            raise ValueError("give either diameter_mm, for circles, or sides_mm, for rectangles.")
        if not self.turns:
            raise BadKey(["turns"], "must not be zero.")
        if self.opposed and not self.spacing_mm:
            raise BadKey(["spacing_mm"], "opposed windings in one place would cancel.")
        return self

    def coil(self, name: str) -> Coil:
        size_mm = self.sides_mm or (self.diameter_mm or 0.0,)
        first, second = Coil.pair(
            name, self.axis, size_mm, self.spacing_mm, self.turns, self.center_mm
        ).windings
        return Coil(name, (replace(first, turns=-first.turns) if self.opposed else first, second))


class CoilConfig(FileModel):
    supply: Name
    channel: Annotated[int, Field(ge=1, le=64)] = 1
    max_current_A: Positive
    max_voltage_V: Positive
    ramp_A_per_s: Positive = 0.5
    settle_s: NonNegative = 0.5
    leads_swapped: bool = False
    geometry: PairGeometry | None = None

    @property
    def is_opposed(self) -> bool:
        """Whether it makes a gradient, and so has no part in setting the field at a point."""
        return self.geometry is not None and self.geometry.opposed


class SensorFlawsConfig(FileModel):
    gain: Positive = 1.0
    offset_uT: Triple = (0.0, 0.0, 0.0)
    soft_iron: tuple[Triple, Triple, Triple] | None = None
    cubic: Number = 0.0


class DriftConfig(FileModel):
    growth_percent: Number = 0.1
    swing_uT: Triple = (0.2, -0.1, 0.3)


class WarmingConfig(FileModel):
    swing_C: Annotated[float, Field(ge=0, le=50)] = 2.0
    gain_percent_per_C: Annotated[float, Field(ge=-1, le=1)] = -0.05


class MagnetConfig(FileModel):
    at_mm: Triple
    moment_Am2: Triple


class FaultConfig(FileModel):
    kind: Literal[
        "timeout", "garbled", "unplugged", "reset", "limit", "spike", "stuck", "compliance", "halted"
    ]
    instrument: Name
    """sensor, stage, reference_sensor, or the name of another sensor or of a supply."""
    at_s: NonNegative | None = None
    at_exchange: Annotated[int, Field(ge=1)] | None = None
    duration_s: NonNegative = 0.0

    @model_validator(mode="after")
    def _one_start(self) -> Self:
        if (self.at_s is None) == (self.at_exchange is None):
            raise ValueError("give either at_s or at_exchange.")
        return self


class SimulationConfig(FileModel):
    seed: Seed = 0
    noise_uT: NonNegative | None = None
    """White, on each sample. Left out, what is usual for each sensor."""
    hum_uT: NonNegative = 0.05
    mains_hz: Positive = 50.0
    wander_uT: NonNegative = 0.03
    probe: TolerancesConfig | None = None
    """The size of the flaws that the seed draws. None is an ideal probe."""
    sensor: SensorFlawsConfig = Field(default_factory=SensorFlawsConfig)
    backlash_mm: NonNegative = 0.0
    latency_s: Annotated[float, Field(ge=0, le=1)] = 0.04
    jitter_s: Annotated[float, Field(ge=0, le=0.05)] = 0.002
    motor_field_uT: Triple | tuple[Triple, Triple, Triple] = (0.0, 0.0, 0.0)
    drift: DriftConfig | None = None
    warming: WarmingConfig | None = None
    magnets: Annotated[tuple[MagnetConfig, ...], Field(max_length=MAX_MAGNETS)] = ()
    reference_at_mm: Triple = (0.0, 600.0, 0.0)
    """Where a reference sensor stands."""
    coil_resistance_ohm: Positive = 3.0
    coil_inductance_H: Positive = 0.02
    faults: tuple[FaultConfig, ...] = ()


class RigConfig(FileModel):
    name: Name = "rig"
    sensor: SensorConfig
    other_sensors: Annotated[dict[Name, OtherSensorConfig], Field(max_length=MAX_OTHER_SENSORS)] = Field(
        default_factory=dict
    )
    """Those that ride on the carriage with it."""
    reference_sensor: ReferenceSensorConfig | None = None
    """One that stays in its place, and so shows the drift."""
    stage: StageConfig
    supplies: dict[Name, InstrumentConfig] = Field(default_factory=dict)
    coils: Annotated[dict[Name, CoilConfig], Field(max_length=MAX_COILS)] = Field(default_factory=dict)
    tolerances: TolerancesConfig = Field(default_factory=TolerancesConfig)
    noise_uT: Positive | None = None
    """The scatter of a dwell mean, for planning. Left out, the sensor's driver says."""
    calibration: tuple[FileName, ...] = ()
    simulation: SimulationConfig | None = None

    @field_validator("simulation", "other_sensors", "supplies", "coils", mode="before")
    @classmethod
    def _bare_key(cls, value: Any) -> Any:
        # Above all, a bare `simulation:` must not open the real instruments.
        return {} if value is None else value

    _files = field_validator("calibration", mode="before")(_one_or_many)

    @property
    def sensors(self) -> dict[str, SensorConfig]:
        """All of them by name: the main one first, and any reference sensor last."""
        fixed = {REFERENCE_SENSOR: self.reference_sensor} if self.reference_sensor else {}
        return {"sensor": self.sensor, **self.other_sensors, **fixed}

    @property
    def instruments(self) -> dict[str, InstrumentConfig]:
        """The sensors, the stage and the supplies, by name."""
        return {**self.sensors, "stage": self.stage, **self.supplies}

    def keys_of(self, instrument: str) -> list[str]:
        """Where the instrument of this name stands in the file."""
        if instrument in self.supplies:
            return ["supplies", instrument]
        return ["other_sensors", instrument] if instrument in self.other_sensors else [instrument]

    @model_validator(mode="after")
    def _wired(self) -> Self:
        users: dict[tuple[str, int], str] = {}
        for name, coil in self.coils.items():
            if coil.supply not in self.supplies:
                known = ", ".join(self.supplies) or "none"
                raise BadKey(
                    ["coils", name, "supply"], f"no supply is named {coil.supply}. Supplies: {known}."
                )
            place = place_of(self.supplies[coil.supply].options) or coil.supply
            if (other := users.setdefault((place, coil.channel), name)) != name:
                cause = f"coil {other} is already on this channel."
                if (alike := self.coils[other].supply) != coil.supply:
                    cause += f" The supplies {alike} and {coil.supply} have the same address."
                raise BadKey(["coils", name, "channel"], cause)
        taken = {"sensor", "stage", REFERENCE_SENSOR}
        for group, names in (("other_sensors", set(self.other_sensors)), ("supplies", set(self.supplies))):
            for name in taken.intersection(names):
                raise BadKey([group, name], "this name is taken. Choose another.")
            taken.update(names)
        for name in self.supplies:
            if all(coil.supply != name for coil in self.coils.values()):
                raise BadKey(["supplies", name], "no coil is on this supply. Add one under coils.")
        seen: dict[str, str] = {}
        for name, sensor in self.sensors.items():
            source = f"{sensor.driver} {sorted(sensor.options.items())}"
            if seen.setdefault(source, name) != name and sensor.driver != "manual" and not self.simulation:
                raise BadKey(
                    self.keys_of(name),
                    f"this is the same instrument as {seen[source]}. Give its own address.",
                )
        instruments = self.instruments
        for index, fault in enumerate(self.simulation.faults if self.simulation else ()):
            if fault.instrument not in instruments:
                keys = ["simulation", "faults", index, "instrument"]
                raise BadKey(keys, f"must be one of {', '.join(instruments)}.")  # type: ignore[arg-type]
        return self
