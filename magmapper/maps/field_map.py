"""A field map: an immutable value with the same methods whichever fit made it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from magmapper.errors import InputError
from magmapper.maps.error_bars import ErrorBars
from magmapper.maps.error_modes import ErrorModes
from magmapper.maps.models import Expansion, FieldModel
from magmapper.maps.network_model import NetworkModel
from magmapper.maps.summary_types import Summary
from magmapper.physics.arguments import as_seconds, in_axis_order
from magmapper.physics.arrays import Array, Mask, as_vectors, chunks, transformed, unit_vectors
from magmapper.physics.frozen import frozen
from magmapper.physics.geometry.outline import Coverage
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.instrument import Instrument
from magmapper.physics.measurement.model import ALL_CHANNELS, Rows, at_places, channel_values, scatter
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.readings import Readings
from magmapper.progress import each
from magmapper.remedies import Remedy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame
    from xarray import Dataset

    from magmapper.files.map_file import StoredMap

_POINTS_AT_ONCE, _READINGS_AT_ONCE = 512, 20_000
"""With all their error modes, and without."""
Where = ArrayLike | Readings | Placement


@dataclass(frozen=True, eq=False, repr=False)
class FieldMap:
    """Points are (..., 3) in mm, or a DataFrame of x, y and z. A lone point counts as (1, 3).

    Those that the map does not cover are refused, unless `nan_outside` or `extrapolate` is set.
    """

    method: str
    model: FieldModel
    coverage: Coverage
    readings: Readings
    """Those with the role `check` were kept out of the fit."""
    instrument: Instrument = field(default_factory=Instrument)
    """The fitted probe, stage and drift."""
    summary: Summary = field(default_factory=lambda: Summary())
    """JSON values: what `magmapper reconstruct --json` prints."""
    history: Mapping[str, np.ndarray] = field(default_factory=dict)
    """A network's losses against `step`."""

    def __post_init__(self) -> None:
        for name in ("model", "coverage", "instrument", "summary", "history"):
            object.__setattr__(self, name, frozen(getattr(self, name)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __repr__(self) -> str:
        return f"<FieldMap: {self.method}{', simulated' if self.simulated else ''}, {self.volume.describe()}>"

    @property
    def volume(self) -> Volume:
        """The box, cylinder or sphere that the map describes."""
        return self.coverage.volume

    @property
    def simulated(self) -> bool:
        """Whether the readings came from a simulated rig."""
        return self.readings.context.simulated

    @property
    def reference_t_s(self) -> float | None:
        """The time at which the map holds: that of the first reading fitted."""
        times = self.readings.t_s
        return None if times is None else float(times[self.readings.roles != "check"].min())

    @property
    def has_std(self) -> bool:
        """Whether the method gave error bars."""
        return isinstance(self.model, Expansion) and self.model.error_modes is not None

    def covers(self, points: ArrayLike) -> Mask:
        """Which points lie in the part of the volume that the readings pin down."""
        positions, shape = _flattened(points)
        return self.coverage.contains(positions).reshape(shape)

    def field(self, points: ArrayLike, *, extrapolate: bool = False, nan_outside: bool = False) -> Array:
        """(..., 3) in µT."""
        return self._at(self.model.field, points, extrapolate, nan_outside)

    def gradient(self, points: ArrayLike, *, extrapolate: bool = False, nan_outside: bool = False) -> Array:
        """(..., 3, 3) in µT/mm: [..., i, j] is ∂Bᵢ/∂xⱼ."""
        return self._at(self.model.gradient, points, extrapolate, nan_outside)

    def std(self, points: ArrayLike, *, extrapolate: bool = False, nan_outside: bool = False) -> Array:
        """(..., 3) standard errors in µT, with the sensor's gain, offset and shift errors where known.

        From 10,000 points up they are approximated, to 1 % at worst and typically to 0.01 %.
        """
        return self._at(self.error_bars().at, points, extrapolate, nan_outside)

    def draws(
        self, points: ArrayLike, count: int = 200, *, seed: int = 0, extrapolate: bool = False
    ) -> Array:
        """(count, n, 3): fields drawn from the posterior. One seed gives the same fields at any points."""
        model, positions = self._posterior(), self._accepted(points, extrapolate)
        assert model.error_modes is not None
        rng, common = np.random.default_rng(seed), self._modes.common_at(positions)
        errors = model.error_modes @ rng.standard_normal((model.error_modes.shape[1], count))
        drawn = model.combine(positions, model.coefficients[:, None] + errors)
        if common.any():
            drawn += common @ rng.standard_normal((common.shape[2], count))
        return drawn.transpose(2, 0, 1)

    def strength(self, points: ArrayLike, *, extrapolate: bool = False, nan_outside: bool = False) -> Array:
        """(...) |B| in µT."""
        return np.linalg.norm(self.field(points, extrapolate=extrapolate, nan_outside=nan_outside), axis=-1)

    def std_strength(
        self, points: ArrayLike, *, extrapolate: bool = False, nan_outside: bool = False
    ) -> Array:
        """(...) standard errors of `strength`, to first order. For a fit to |B| they are far below `std`."""
        bars = self.error_bars()

        def along_field(positions: Array) -> Array:
            return bars.at(positions, along=unit_vectors(self.model.field(positions)))[:, 0]

        return self._at(along_field, points, extrapolate, nan_outside)

    def error_bars(self) -> ErrorBars:
        """What `std` uses. Keep it for points that come in blocks: it refuses none, and gets quicker."""
        return ErrorBars(self._modes, self.volume)

    def error_modes(self, points: ArrayLike, *, extrapolate: bool = False) -> Array:
        """(n, 3, m) in µT: the field's error is their sum with m standard normal weights, at any points."""
        return self._modes.at(self._accepted(points, extrapolate))

    def as_probe(self, points: Where, t_s: ArrayLike | None = None, *, extrapolate: bool = False) -> Array:
        """(n, 3): what the fitted probe would read, at the times `t_s` or else at the reference time.

        In place of points, `Readings` give each row's own probe, orientation, time and run. The result is in
        the experiment frame either way.
        """
        placement = self._placed(points, t_s, extrapolate)
        return self._to_experiment(placement, self.expected(placement)[:, :3, None])[:, :, 0]

    def std_as_probe(
        self,
        points: Where,
        t_s: ArrayLike | None = None,
        *,
        extrapolate: bool = False,
        with_noise: bool = False,
    ) -> Array:
        """(n, 3) standard errors of `as_probe`. They include a new reading's own noise only `with_noise`.

        They are mostly far below `std`: a doubt about the probe's tilt is one about the field, and they
        cancel.
        """
        return self.std_expected(self._placed(points, t_s, extrapolate), with_noise=with_noise)[:, :3]

    def expected(self, placement: Placement) -> Array:
        """(n, 4) in µT: what would be read along the probe's own three axes, and as |B|."""
        expected = np.empty((len(placement), 4))
        for part in each(list(chunks(len(placement), _READINGS_AT_ONCE)), "Evaluating the field"):
            rows = Rows(self.instrument, placement.select(part), ALL_CHANNELS, at_places(self.model.field))
            expected[part] = rows.predicted @ self._calibrating.T
        return expected

    def std_expected(self, placement: Placement, *, with_noise: bool = False) -> Array:
        """(n, 4) standard errors of what would be read along the experiment's three axes, and as |B|."""
        model, errors = self._posterior(), np.empty((len(placement), 4))
        assert model.error_modes is not None
        # The stage's own displacement changes the errors only to second order.
        unshifted = replace(
            self.instrument, effects=tuple(one for one in self.instrument.effects if one.part != "shift")
        )
        for part in each(list(chunks(len(placement), _POINTS_AT_ONCE)), "Evaluating the errors"):
            own = placement.select(part)
            rows = Rows(unshifted, own, ALL_CHANNELS, at_places(model.field))
            slopes = rows.slopes(at_places(model.gradient))
            fields = at_places(partial(model.combine, coefficients=model.error_modes))(rows.places)
            modes = (rows.directions[:, :, None] @ fields)[:, :, 0]
            for name in {effect.part for effect in self.instrument.effects if effect.error_modes is not None}:
                of_part = rows.sensitivity(name, slopes) @ self.instrument.part_errors(name, own)
                modes[:, :, -of_part.shape[2] :] += of_part
            if with_noise:
                variances, directions = np.linalg.eigh(
                    scatter(self.instrument.scatter, ALL_CHANNELS, slopes, rows.strengths)
                )
                modes = np.concatenate(
                    [modes, directions * np.sqrt(np.maximum(variances, 0))[:, None]], axis=2
                )
            modes = self._calibrating @ modes
            modes[:, :3] = self._to_experiment(own, modes[:, :3])
            errors[part] = np.linalg.norm(modes, axis=2)
        return errors

    def misses(self, readings: Readings) -> Array:
        """(n, 4): readings minus `expected`, with NaN in the channels that they did not measure."""
        return channel_values(readings) - self.expected(Placement.of(readings))

    def residuals(self) -> Array:
        """(n, 3): each of `readings` minus what the fitted probe would have read, in the experiment frame."""
        misses, orientation = self.misses(self.readings)[:, :3], self.readings.orientation
        return misses if orientation is None else transformed(orientation, misses)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a map file. It replaces an earlier map, anything else only with `overwrite`, never a scan."""
        from magmapper.files.map_file import StoredMap, write_map

        description = {
            "method": self.method,
            "model": self.model.kind,
            "volume": self.volume.to_dict(),
            "summary": self.summary,
        }
        groups = {
            "model": self.model.to_arrays(),
            "coverage": self.coverage.to_arrays(),
            "history": self.history,
        }
        write_map(
            Path(path), StoredMap(description, groups, self.readings, self.instrument), overwrite=overwrite
        )

    def to_dataframe(
        self, points: ArrayLike, *, extrapolate: bool = False, nan_outside: bool = False
    ) -> "DataFrame":
        """One row for each point, with the columns of `magmapper evaluate`. A DataFrame's index is kept."""
        from magmapper.report.notebook import map_frame

        positions = _flattened(points)[0]
        wanted = self._wanted(positions, extrapolate, nan_outside)
        return map_frame(self, positions, wanted, points)

    def to_xarray(
        self,
        step_mm: ArrayLike | None = None,
        *,
        shape: ArrayLike | None = None,
        region: str | Volume | None = None,
        errors: bool = True,
        extrapolate: bool = False,
    ) -> "Dataset":
        """A grid over `x`, `y` and `z` in mm, with the variables of `magmapper evaluate`.

        They are NaN where the map does not hold. The arguments are those of `export`.
        """
        from magmapper.report.notebook import map_grid

        return map_grid(self, step_mm, shape, region, errors, extrapolate)

    def plot(
        self,
        axes: "Axes | Sequence[Axes] | None" = None,
        unit: str | None = None,
        *,
        quantity: str | None = None,
        through_mm: ArrayLike | None = None,
        across: str | None = None,
    ) -> "Figure":
        """Draw slices, one in each of Matplotlib's `axes`, or three in a new figure.

        Args:
            unit: Such as "gauss" or "mT". By default one that suits the field.
            quantity: `strength`, `x`, `y`, `z`, `deviation`, `deviation_ppm` or `uncertainty`. By default
                |B|, or else a component that was measured.
            through_mm: By default the middle of the map.
            across: The slices' normals, such as "z" or "xy".
        """
        from magmapper.report.notebook import plot_map

        return plot_map(self, axes, unit, quantity, through_mm, across)

    def _repr_html_(self) -> str | None:
        from magmapper.report.notebook import map_html

        return map_html(self) if self.summary else None

    def _at(
        self, function: Callable[[Array], Array], points: ArrayLike, extrapolate: bool, nan_outside: bool
    ) -> Array:
        positions, shape = _flattened(points)
        if (wanted := self._wanted(positions, extrapolate, nan_outside)).all():
            values = function(positions)
        else:
            known = function(positions[wanted])
            values = np.full((len(positions), *known.shape[1:]), np.nan)
            values[wanted] = known
        return values.reshape(*shape, *values.shape[1:])

    def _wanted(self, positions: Array, extrapolate: bool, nan_outside: bool) -> Mask:
        if extrapolate and nan_outside:
            raise InputError("Give extrapolate or nan_outside, not both.")
        return (
            self.covers(positions)
            if nan_outside
            else np.ones(len(self._accepted(positions, extrapolate)), bool)
        )

    def _placed(self, points: Where, t_s: ArrayLike | None, extrapolate: bool) -> Placement:
        if isinstance(points, Readings):
            points = Placement.of(points)
        if isinstance(points, Placement):
            placement = replace(points, positions_mm=self._accepted(points.positions_mm, extrapolate))
        else:
            placement = Placement(self._accepted(points, extrapolate))
        return placement if t_s is None else replace(placement, t_s=_as_times(t_s, len(placement)))

    @staticmethod
    def _to_experiment(placement: Placement, vectors: Array) -> Array:
        return vectors if placement.orientation is None else placement.orientation @ vectors

    def _accepted(self, points: ArrayLike, extrapolate: bool) -> Array:
        positions = as_vectors(points, "points")
        if extrapolate or (covered := self.coverage.contains(positions)).all():
            return positions
        first = positions[np.argmin(covered)]
        where = f"outside the map's volume, a {self.volume.describe()}"
        if self.volume.contains(first[None])[0]:
            where = "in a part of the volume that the readings leave open"
        if self.coverage.sources and self.coverage.sources.contains(first[None])[0]:
            where = f"among the sources, in a {self.coverage.sources.describe()}"
        raise InputError(
            f"The map does not cover {np.sum(~covered)} of the {len(positions)} points. The first, "
            f"({', '.join(f'{value:.6g}' for value in first)}) mm, lies {where}.",
            remedies=[Remedy("extrapolate all the same", extrapolate=True)],
        )

    @property
    def _calibrating(self) -> Array:
        """(4, 4): what a stored probe calibration does to the channels."""
        matrix = np.eye(4)
        if calibration := self.readings.context.probe_calibration:
            matrix[:3, :3] = np.linalg.inv(calibration.probe.matrix)
        return matrix

    def _posterior(self) -> Expansion:
        if not self.has_std:
            raise InputError(f"A {self.method} map has no error bars. The bayes method gives them.")
        assert isinstance(self.model, Expansion)
        return self.model

    @property
    def _modes(self) -> ErrorModes:
        return ErrorModes(self._posterior(), self.readings.context.common_errors)


def _flattened(points: ArrayLike) -> tuple[Array, tuple[int, ...]]:
    """(n, 3), and the shape in which the points came."""
    shaped = np.atleast_2d(in_axis_order(points, "points"))
    if shaped.shape[-1] != 3:
        raise InputError(f"points must have shape (n, 3) or (..., 3), not {np.shape(points)}.")
    return as_vectors(shaped.reshape(-1, 3), "points"), shaped.shape[:-1]


def _as_times(t_s: ArrayLike, count: int) -> Array:
    times = as_seconds(t_s, "t_s")
    if times.shape not in ((), (count,)) or not np.isfinite(times).all():
        raise InputError(f"t_s must be one finite time or {count} of them; it has shape {times.shape}.")
    return np.broadcast_to(times, count)


def load_map(path: str | PathLike[str]) -> FieldMap:
    """Open a map file of this or any earlier version."""
    from magmapper.files.map_file import read_map

    return read_map(Path(path), _rebuild)


def _rebuild(stored: "StoredMap") -> FieldMap:
    description, groups = stored.description, stored.groups
    models: dict[str, type[FieldModel]] = {Expansion.kind: Expansion, NetworkModel.kind: NetworkModel}
    return FieldMap(
        method=description["method"],
        model=models[description["model"]].from_arrays(dict(groups["model"])),
        coverage=Coverage.from_arrays(Volume.from_dict(description["volume"]), groups["coverage"]),
        readings=stored.readings,
        instrument=stored.instrument,
        summary=description["summary"],
        history=groups["history"],
    )
