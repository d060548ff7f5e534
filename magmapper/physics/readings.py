"""What instruments logged at known positions, with what is known of how it was taken."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from magmapper.errors import InputError
from magmapper.physics.arguments import as_numbers, as_seconds, in_axis_order
from magmapper.physics.arrays import Array, Indices, Mask, as_vectors, transformed
from magmapper.physics.fields.coils import Coil
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.probe import CommonErrors, ProbeCalibration, ProbeSheet, Tolerances

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

ROLES = ("map", "check", "reference")


@dataclass(frozen=True)
class Setting:
    """One state of the coils."""

    name: str
    currents_A: Mapping[str, float] = field(default_factory=dict)
    """By coil name."""


@dataclass(frozen=True, eq=False)
class Context:
    """What holds for all the readings of a scan or table."""

    volume: Volume | None = None
    """The plan's. Without one, a fit takes the volume that the points outline."""
    simulated: bool = False
    settings: tuple[Setting, ...] = ()
    coils: tuple[Coil, ...] = ()
    """Nominal geometry, where the rig file gives it."""
    tolerances: Tolerances | None = None
    """None where nothing is known of the probe, as for a table."""
    computed: bool = False
    """The values come from a field solver, so there is no probe to correct."""
    probes: tuple[ProbeSheet, ...] = ()
    """Empty for one probe of which nothing is stated."""
    runs: tuple[str, ...] = ()
    """The name of each file, where several were joined."""
    symmetry: tuple[str, ...] = ()
    """What the field is stated to have, such as `normal:z=0`, `tangential:x=0` or `axial:z`."""
    probe_calibration: ProbeCalibration | None = None
    """Its matrix is already taken out of the readings. Its offsets need a map, so the fit applies them."""
    common_errors: CommonErrors = field(default_factory=CommonErrors)
    notes: tuple[str, ...] = ()
    """What the reader wants the user to know, such as rows that it left out."""
    source: Mapping[str, Any] = field(default_factory=dict)
    """Provenance as JSON values. Usual keys: path, sha256, kind (scan or table), name, started (ISO 8601),
    plan, rig, instruments, and options (the keywords that read the file this way)."""

    def currents_A(self, setting: int) -> Mapping[str, float]:
        """Empty where the settings are not known, as for a table."""
        return self.settings[setting].currents_A if self.settings else {}


PER_ROW = (
    *("positions_mm", "values_uT", "sigma_uT", "t_s", "roles", "setting", "segment", "rows"),
    *("magnitude_uT", "sigma_magnitude_uT", "probe", "orientation", "run"),
)
_MAY_BE_MISSING = ("values_uT", "sigma_uT", "magnitude_uT", "sigma_magnitude_uT")


@dataclass(frozen=True, eq=False, init=False)
class Readings:
    """n calibrated readings in the order taken. NaN marks what was not measured. The arrays are read-only.

    Give the components either as `field_uT`, in the experiment frame, or as `values_uT`, along the axes
    of a probe with an `orientation`. Give neither for a probe that reads `magnitude_uT` alone. Every other
    argument is one value for all the readings, or one for each. A DataFrame's columns are matched by name,
    masked values count as not measured, and `t_s` may hold durations or dates.
    """

    positions_mm: Array
    """(n, 3) in the experiment frame."""
    values_uT: Array
    """(n, 3) components along the probe's own axes."""
    sigma_uT: Array | None
    """(n, 3) standard errors of `values_uT`, where stated."""
    t_s: Array | None
    """(n,) times."""
    roles: NDArray[np.str_]
    """`check` readings stay out of a fit; `reference` readings revisit one point to show drift."""
    setting: Indices
    """Index into `context.settings`."""
    segment: Indices
    """Each resume of a scan starts a new segment."""
    rows: Indices
    """How messages name a reading: its line in a table, or its point in a scan."""
    context: Context
    """What holds for all of them."""
    magnitude_uT: Array | None
    """(n,) readings of |B|."""
    sigma_magnitude_uT: Array | None
    """(n,) their standard errors, where stated."""
    probe: Indices
    """Index into `context.probes`."""
    orientation: Array | None
    """(n, 3, 3) rotations whose columns are the probe's axes in the experiment frame. None is unturned."""
    run: Indices
    """Index into `context.runs`."""
    logged: Mapping[str, Array]
    """Other quantities, (n,) or (n, k) each. A fit uses `T_C`, `reference_uT` (a fixed sensor),
    `velocity_mm_s` (n, 3) and `approach` (n, 3: the sign of each axis's last motion)."""

    def __init__(
        self,
        positions_mm: ArrayLike,
        field_uT: ArrayLike | None = None,
        sigma_uT: ArrayLike | None = None,
        t_s: ArrayLike | None = None,
        roles: ArrayLike = "map",
        setting: ArrayLike = 0,
        segment: ArrayLike = 0,
        rows: ArrayLike | None = None,
        context: Context | None = None,
        *,
        values_uT: ArrayLike | None = None,
        magnitude_uT: ArrayLike | None = None,
        sigma_magnitude_uT: ArrayLike | None = None,
        probe: ArrayLike = 0,
        orientation: ArrayLike | None = None,
        run: ArrayLike = 0,
        logged: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        positions = as_vectors(positions_mm, "positions_mm")
        count = len(positions)
        self._keep("positions_mm", positions, float, (count, 3))
        self._keep("orientation", orientation, float, (count, 3, 3))
        self._keep("values_uT", self._in_probe_frame(field_uT, values_uT), float, (count, 3))
        if sigma_uT is not None:
            sigma_uT = in_axis_order(sigma_uT, "sigma_uT")
            sigma_uT = sigma_uT[:, None] if sigma_uT.shape == (count,) and count != 3 else sigma_uT
        self._keep("sigma_uT", sigma_uT, float, (count, 3))
        self._keep("magnitude_uT", magnitude_uT, float, (count,))
        self._keep("sigma_magnitude_uT", sigma_magnitude_uT, float, (count,))
        self._keep("t_s", None if t_s is None else as_seconds(t_s, "t_s", may_be_dates=True), float, (count,))
        self._keep("roles", roles, str, (count,))
        self._keep("rows", np.arange(count) if rows is None else rows, np.intp, (count,))
        for name, index in {"setting": setting, "segment": segment, "probe": probe, "run": run}.items():
            self._keep(name, index, np.intp, (count,))
        others = {
            name: _frozen(name, values, float, (count, *as_numbers(values, name).shape[1:]))
            for name, values in (logged or {}).items()
        }
        object.__setattr__(self, "logged", MappingProxyType(others))
        object.__setattr__(self, "context", context or Context())
        self._validate()

    def _in_probe_frame(self, field_uT: ArrayLike | None, values_uT: ArrayLike | None) -> Array:
        count = len(self.positions_mm)
        name, given = ("values_uT", values_uT) if field_uT is None else ("field_uT", field_uT)
        if given is None:
            return np.full((count, 3), np.nan)
        vectors = as_vectors(given, name, may_be_missing=True)
        if len(vectors) != count:
            raise InputError(f"There are {count} positions but {len(vectors)} field vectors.")
        if field_uT is None or self.orientation is None:
            return vectors
        return transformed(self.orientation.transpose(0, 2, 1), vectors)

    def _keep(self, name: str, values: ArrayLike | None, dtype: type, shape: tuple[int, ...]) -> None:
        kept = None if values is None else _frozen(name, values, dtype, shape)
        if kept is not None and dtype is float:
            is_bad = np.isinf(kept) if name in _MAY_BE_MISSING else ~np.isfinite(kept)
            if is_bad.any():
                raise InputError(f"{name} holds a value that is not finite.")
        object.__setattr__(self, name, kept)

    def _validate(self) -> None:
        for name in ("sigma_uT", "sigma_magnitude_uT"):
            if (sigma := getattr(self, name)) is not None and (sigma < 0).any():
                raise InputError(f"{name} must not be negative.")
        if not np.isin(self.roles if self.roles.strides[0] else self.roles[:1], ROLES).all():
            raise InputError(f"roles must each be one of {', '.join(ROLES)}.")
        no_x, no_y, no_z = np.isnan(self.values_uT).T
        is_empty = no_x & no_y & no_z  # all() is slow along so short an axis
        if self.magnitude_uT is not None:
            is_empty &= np.isnan(self.magnitude_uT)
        if is_empty.any():
            raise InputError(f"Reading {int(is_empty.argmax())} holds no value of the field: all are NaN.")

    @property
    def field_uT(self) -> Array:
        """(n, 3) components in the experiment frame, NaN where the measured ones do not give them."""
        return self.values_uT if self.orientation is None else transformed(self.orientation, self.values_uT)

    @property
    def is_sweep(self) -> bool:
        """Whether they are from a scan that measured while its stage moved."""
        return self.context.source.get("kind") == "scan" and "velocity_mm_s" in self.logged

    def __len__(self) -> int:
        return len(self.positions_mm)

    def __repr__(self) -> str:
        return f"<Readings: {len(self)}{', simulated' if self.context.simulated else ''}>"

    def __reduce__(self) -> tuple[Any, ...]:
        columns = {name: getattr(self, name) for name in PER_ROW}
        return partial(Readings, **columns, logged=dict(self.logged), context=self.context), ()

    def select(self, which: Mask | Indices | slice) -> "Readings":
        """The readings that a mask, indices or a slice picks."""
        columns = {name: values[which] for name in PER_ROW if (values := getattr(self, name)) is not None}
        return replace(self, **columns, logged={name: values[which] for name, values in self.logged.items()})

    def with_context(self, **changes: Any) -> "Readings":
        """The same readings, with these fields of `context` replaced."""
        return replace(self, context=replace(self.context, **changes))

    def with_probe_calibration(self, calibration: ProbeCalibration | None) -> "Readings":
        """These readings under `calibration` in place of any that they had."""
        values, previous = self.values_uT, self.context.probe_calibration
        if previous is not None:
            values = transformed(previous.probe.matrix, values)
        if calibration is not None:
            values = transformed(np.linalg.inv(calibration.probe.matrix).astype(float), values)
        return replace(self, values_uT=values).with_context(probe_calibration=calibration)

    def to_dataframe(self) -> "DataFrame":
        """One row for each reading, under our table's header. A turning probe also has `probe_Bx_uT`, …"""
        from magmapper.report.notebook import readings_frame

        return readings_frame(self)

    def plot(
        self,
        axes: "Axes | Sequence[Axes] | None" = None,
        unit: str | None = None,
        *,
        quantity: str | None = None,
        across: str | None = None,
    ) -> "Figure":
        """Draw the points, coloured by `strength`, `x`, `y` or `z`. The arguments are `FieldMap.plot`'s."""
        from magmapper.report.notebook import plot_readings

        return plot_readings(self, axes, unit, quantity, across)

    def _repr_html_(self) -> str:
        from magmapper.report.notebook import readings_html

        return readings_html(self)


def _frozen(name: str, values: ArrayLike, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    if dtype is float:
        values = as_numbers(values, name)
    elif (
        dtype is np.intp
        and getattr(values, "dtype", None) != np.intp
        and (as_numbers(values, name) % 1).any()
    ):
        raise InputError(f"{name} must be whole numbers.")
    # What is already read-only needs no copy of its own.
    is_frozen = isinstance(values, np.ndarray) and not values.flags.writeable
    try:
        return np.broadcast_to(np.array(values, dtype=dtype, copy=None if is_frozen else True), shape)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be one value or have shape {shape}.") from None
