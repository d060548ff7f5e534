"""The few magnetic dipoles that explain a map, or the difference of two.

A map's prior smooths a near source away, so the data are its readings. Each is the field along u at the
place of one sensing element, with u and that place as the fit found them, and is cleared of the other flaws:

    d = u · (Σ (µ₀/4π) (3 (m·r̂) r̂ − m) / r³ + background) + error

The background is a sum of solid harmonics. Its order and the number of dipoles are those with the least
χ² + (parameters) ln(values), which is Schwarz's criterion. Moments and background are linear, so only the
places are searched for.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from magmapper.analysis.measured import require_direction
from magmapper.analysis.results import Curve, Result, Table, cells, figures_table
from magmapper.errors import InputError
from magmapper.maps.error_modes import ErrorModes
from magmapper.maps.field_map import FieldMap
from magmapper.maps.models import Expansion
from magmapper.maps.posterior import origin_of
from magmapper.physics.arrays import Array, spread_sample, unit_vectors
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.fields.coils import dipole_fields
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.instrument import PART_SIZES, Instrument
from magmapper.physics.measurement.model import ALL_CHANNELS, Rows, at_places
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.units import field_text, field_unit
from magmapper.progress import each, pulse, stage

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_DIPOLES = 8
_MOST_READINGS, _TRIAL_PLACES, _HIGHEST_ORDER = 800, 1500, 9
_REACH = 3.0
"""In the volume's longest half sides from its readings. What lies further off is background."""
_OUTLIER_SIGMAS = 6.0
"""In standard errors."""
_LEAST_GAIN = 30.0
"""In χ². Noise alone gives one of the many places tried about 15."""
_SETTLED = 0.1
"""A step that gains less in χ² moves the dipoles by a third of their errors."""
_GAIN_CHANGE = 0.01
"""By how much the gain, or the whole field, may differ between two maps."""
_FAINTEST_MODE = 0.5
"""Of the noise. Shared errors below this are many, and widen no error bar by more than 12 %."""
_UNEXPLAINED, _LEAST_MISFIT = 2.0, 0.01
"""χ² per degree of freedom. It can be far below 1, since a map takes part of a near source for noise."""


@dataclass(frozen=True, eq=False)
class Dipole:
    """One compact source, in the map's frame."""

    position_mm: Array
    std_position_mm: Array
    moment_Am2: Array
    std_moment_Am2: Array
    size_Am2: float
    std_size_Am2: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Dipoles(Result):
    """What `find_dipoles` gives."""

    dipoles: tuple[Dipole, ...]
    """The strongest first."""
    background_order: int
    """1 is a uniform field."""
    remainders_uT: Array
    """The rms that is left of the readings with no dipole, with one, and so on."""
    noise_uT: float

    def tables(self, unit: str | None = None) -> list[Table]:
        """The dipoles, and how well they fit."""
        rows = [
            row
            for number, one in enumerate(self.dipoles, 1)
            for row in (
                (f"{number}: place (mm)", *cells(one.position_mm, one.std_position_mm), ""),
                (
                    f"{number}: moment (A·m²)",
                    *cells(np.r_[one.moment_Am2, one.size_Am2], np.r_[one.std_moment_Am2, one.std_size_Am2]),
                ),
            )
        ]
        found = Table(f"Dipoles found: {len(self.dipoles)}", ("", "x", "y", "z", "Size"), rows)
        if not rows:
            found = figures_table(
                "No dipole stands out from the noise and the background", ("Dipoles", 0, None)
            )
        sizes = {"Left by the background alone": self.remainders_uT[0]}
        sizes |= {"Left with the dipoles": self.remainders_uT[-1], "Noise": self.noise_uT}
        fit = [(label, field_text(size, None, unit, 3)) for label, size in sizes.items()]
        note = f"Rms at the readings. The background has harmonics to degree {self.background_order}."
        return [found, Table("The fit", ("", ""), fit, note)]

    def to_dataframe(self) -> "DataFrame":
        """A row for each dipole."""
        from pandas import DataFrame

        return DataFrame([vars(one) for one in self.dipoles])

    def curves(self, unit: str | None = None) -> list[Curve]:
        """What each further dipole leaves."""
        shown, counts = field_unit(self.remainders_uT, unit), np.arange(len(self.remainders_uT))
        series = {"Left": self.remainders_uT, "Noise": np.full(len(counts), self.noise_uT)}
        scaled = {name: (shown.of(values), None) for name, values in series.items()}
        return [Curve("What the dipoles leave", "Dipoles", counts, f"{shown.symbol} rms", scaled, True)]


class _Rows(NamedTuple):
    """n values, each of the field along a direction at a point."""

    points: Array
    directions: Array
    values_uT: Array
    noise_uT: Array
    modes_uT: Array
    """(n, m): the errors that they share, from the doubt about the instrument."""
    keys: Array
    """(n, 6): the logged position in half sides, and the nominal direction. They pair two maps' rows."""

    def of_map(self, field_map: FieldMap) -> Array:
        return self.along(field_map.field(self.points, extrapolate=True))

    def along(self, fields: Array) -> Array:
        """(n, ...) from (n, 3, ...)."""
        return np.einsum("ni,ni...->n...", self.directions, fields)

    def of_dipoles(self, places: Array) -> Array:
        """(n, 3 k): the values for a unit moment along each axis, at each of the (k, 3) places."""
        # By reciprocity, that is the field of a unit moment along what is measured.
        fields = dipole_fields(places, self.directions, self.points)
        return fields.transpose(1, 0, 2).reshape(len(self.points), -1)


@stage("Looking for dipoles")
def find_dipoles(field_map: FieldMap, minus: FieldMap | None = None, *, most: int = 3) -> Dipoles:
    """The places and moments of up to `most` dipoles, beside a smooth background; or that there is none.

    Args:
        minus: A map of the same volume without the sources, which is subtracted.
    """
    if most not in range(1, MOST_DIPOLES + 1):
        raise InputError(f"The most dipoles to look for must be from 1 to {MOST_DIPOLES}, not {most}.")
    if not (field_map.has_std and (minus is None or minus.has_std)):
        raise InputError("Telling a dipole from noise needs error bars. The bayes method gives them.")
    require_direction(field_map, "the dipoles")
    search = _DipoleFit(rows := _data(field_map, minus), field_map.volume)
    order, places, count = 1, search.places(1, most), search.count
    richer = [order for order in range(2, _HIGHEST_ORDER + 1) if 2 * order * (order + 2) < count]
    for trial in each(richer, "Trying backgrounds"):
        if trial > order + 2 and search.misfit(order, places) < _UNEXPLAINED * count:
            break
        if search.score(trial, own := search.places(trial, most)) < search.score(order, places):
            order, places = trial, own
    # A rich background is never used up, and no dipole may stand in for the rest of it.
    if order > 1:
        order += 1
        places = search.places(order, most)
    moments, covariance, misfit = search.solved(order, places)
    errors, found = np.sqrt(covariance.diagonal()).reshape(2, -1, 3), []
    for k in np.argsort(-np.linalg.norm(moments, axis=1)):
        part, along = slice(places.size + 3 * k, places.size + 3 * k + 3), unit_vectors(moments)[k]
        size = float(along @ moments[k]), float(np.sqrt(along @ covariance[part, part] @ along))
        found.append(Dipole(places[k], errors[0, k], moments[k], errors[1, k], *size))
    noise_uT = float(np.sqrt(np.mean(rows.noise_uT**2)))
    left = [
        search.misfit(order, np.reshape([one.position_mm for one in found[:k]], (-1, 3)))
        for k in range(len(found) + 1)
    ]
    warning = (
        f"What is left is {misfit**0.5:.2g} times the noise. The sources are more, or not compact. "
        "Allow more dipoles, or subtract a map made without them."
    )
    origins = [origin_of(one) for one in (field_map, minus) if one]
    return Dipoles(
        dipoles=tuple(found),
        background_order=order,
        remainders_uT=noise_uT * np.sqrt(np.array(left) / count),
        noise_uT=noise_uT,
        simulated=any(origin["simulated"] for origin in origins),
        warnings=(
            *[warning] * (misfit > _UNEXPLAINED),
            *dict.fromkeys(w for own in origins for w in own["warnings"]),
        ),
    )


def _corrected(field_map: FieldMap, size_mm: float) -> _Rows:
    """What each element sensed. Outliers are left out."""
    readings = field_map.readings
    readings = readings.select(field_map.covers(readings.positions_mm))
    readings = readings.select(spread_sample(len(readings), _MOST_READINGS))
    where, misses = Placement.of(readings), field_map.misses(readings)
    fitted, ideal = (
        Rows(own, where, ALL_CHANNELS, at_places(field_map.model.field))
        for own in (field_map.instrument, Instrument())
    )
    total, own = (field_map.std_expected(where, with_noise=noisy) ** 2 for noisy in (True, False))
    shares = ideal.directions[:, :3] ** 2
    total[:, :3], own[:, :3] = (np.einsum("nci,ni->nc", shares, one[:, :3]) for one in (total, own))
    used = np.nonzero(misses**2 < _OUTLIER_SIGMAS**2 * total)
    points, directions = np.broadcast_to(fitted.places, fitted.fields.shape)[used], fitted.directions[used]
    slopes, model = fitted.slopes(at_places(field_map.model.gradient)), field_map.model
    assert isinstance(model, Expansion)
    flaws = sum(
        fitted.sensitivity(part, slopes) @ field_map.instrument.part_errors(part, where)
        for part in PART_SIZES
    )
    common = ErrorModes(model, readings.context.common_errors).common_at(points)
    return _Rows(
        points,
        directions,
        (fitted.sensed + misses)[used],
        np.sqrt(total - own)[used],
        np.c_[np.asarray(flaws)[used], np.einsum("ni,nim->nm", directions, common)],
        np.c_[readings.positions_mm[used[0]] / size_mm, ideal.directions[used]],
    )


def _data(field_map: FieldMap, minus: FieldMap | None) -> _Rows:
    from scipy.spatial import KDTree

    rows = _corrected(field_map, size_mm := field_map.volume.half_size_mm.max())
    if minus is None:
        return rows
    if (is_shared := minus.covers(size_mm * rows.keys[:, :3])).mean() < 0.5:
        raise InputError(
            f"The map to subtract covers too little of the other. It is a {minus.volume.describe()}."
        )
    other = _corrected(minus, size_mm)
    gaps, nearest = KDTree(other.keys).query(rows.keys)
    is_paired = gaps < 1e-3
    # Where both were read at the same points, the other's own readings say more than its map.
    kept = is_shared & is_paired if is_paired.mean() > 0.9 else is_shared
    rows, paired = _Rows(*(one[kept] for one in rows)), _Rows(*(one[nearest[kept]] for one in other))
    known, noise = rows.of_map(minus), rows.noise_uT
    if is_paired.mean() > 0.9:
        known += paired.values_uT - paired.of_map(minus)
        errors, noise = paired.modes_uT, np.hypot(noise, paired.noise_uT)
    else:
        errors = rows.along(minus.error_modes(rows.points, extrapolate=True))
    errors = np.c_[rows.modes_uT, errors, _GAIN_CHANGE * known]
    return rows._replace(values_uT=rows.values_uT - known, noise_uT=noise, modes_uT=errors)


class _Linear(NamedTuple):
    """The fit of dipoles at fixed places. `span` has orthonormal columns that span those of the `design`."""

    design: Array
    span: Array
    moments: Array
    left: Array


class _DipoleFit:
    """Least squares in units of the errors, with the background projected out."""

    def __init__(self, rows: _Rows, volume: Volume) -> None:
        from scipy.spatial import KDTree

        self._rows, self._volume = rows, volume
        shapes, sizes, _ = np.linalg.svd(rows.modes_uT / rows.noise_uT[:, None], full_matrices=False)
        self._shapes, sizes = shapes[:, sizes > _FAINTEST_MODE], sizes[sizes > _FAINTEST_MODE]
        self._shrinking = 1 - 1 / np.hypot(1, sizes)
        self.count = float(len(rows.points) - np.sum(sizes**2 / (1 + sizes**2)))
        """Of the values, less those that the shared errors take up."""
        self._backgrounds: dict[int, Array] = {}
        self._last: tuple[tuple[int, bytes], _Linear] | None = None
        self._trial_squares: dict[int, Array] = {}
        self._tree, self._reach_mm = KDTree(rows.points), _REACH * self._volume.half_size_mm.max()
        rng = np.random.default_rng(0)
        lengths = self._reach_mm * np.geomspace(0.02, 1, _TRIAL_PLACES)[:, None]
        self._trials = rng.choice(rows.points, _TRIAL_PLACES) + lengths * unit_vectors(
            rng.normal(size=(_TRIAL_PLACES, 3))
        )
        self._trial_fields = self._whitened(rows.of_dipoles(self._trials))
        each_trial = self._trial_fields.T.reshape(_TRIAL_PLACES, 3, -1)
        # The small excess keeps those that the background makes all but exactly from being singular.
        self._trial_squares[0] = each_trial @ each_trial.mT * (1 + 1e-11 * np.eye(3))
        """By the order of the background that is taken out of them."""
        self._values = self._whitened(rows.values_uT[:, None])

    def places(self, order: int, most: int) -> Array:
        """(k, 3). Each new dipole starts at the best trial place, and all are then moved together."""
        best = places = np.empty((0, 3))
        for _ in range(most):
            places = self._with_one_more(order, places)
            # An earlier dipole may have stood for two.
            for k in range(len(places) - 1):
                if self.misfit(order, places) > self.count + _LEAST_GAIN:
                    again = self._with_one_more(order, np.delete(places, k, axis=0))
                    places = min(places, again, key=lambda own: self.misfit(order, own))
            if self.score(order, places) >= self.score(order, best):
                break
            if self._tree.query(places)[0].max() < self._reach_mm:
                best = places
        return best

    def misfit(self, order: int, places: Array) -> float:
        """χ²."""
        return float(np.sum(self._at(order, places).left ** 2))

    def score(self, order: int, places: Array) -> float:
        """Schwarz's criterion, for noise of unknown size."""
        count, per_parameter = self.count, np.log(self.count)
        fit = count * np.log(max(self.misfit(order, places) / count, _LEAST_MISFIT))
        return (
            fit
            + per_parameter * self._background(order).shape[1]
            + len(places) * max(6 * per_parameter, _LEAST_GAIN)
        )

    def solved(self, order: int, places: Array) -> tuple[Array, Array, float]:
        """The moments, the covariance of all places and then all moments, and χ² per degree of freedom."""
        design, _, moments, _ = self._at(order, places)
        jacobian = np.c_[self._moves(order, places, moments), design]
        freedom = self.count - self._background(order).shape[1] - jacobian.shape[1]
        misfit, sizes = self.misfit(order, places) / max(freedom, 1), np.linalg.norm(jacobian, axis=0)
        inverse = np.linalg.pinv(jacobian / sizes) / sizes[:, None]
        return moments.reshape(-1, 3), max(misfit, _LEAST_MISFIT) * inverse @ inverse.T, misfit

    def _with_one_more(self, order: int, places: Array) -> Array:
        from scipy.optimize import least_squares

        pulse()
        if order not in self._trial_squares:
            sums = self._trial_sums(self._background(order))
            self._trial_squares[order] = self._trial_squares[0] - sums @ sums.mT
        fit = self._at(order, places)
        sums = self._trial_sums(np.c_[fit.left, fit.span])
        pulls, squares = sums[..., :1], self._trial_squares[order] - sums[..., 1:] @ sums[..., 1:].mT
        gains = pulls.mT @ np.linalg.pinv(squares, hermitian=True) @ pulls
        start = np.r_[places.ravel(), self._trials[gains.argmax()]]
        found = least_squares(
            lambda flat: self._at(order, flat.reshape(-1, 3)).left,
            start,
            lambda flat: self._slopes(order, flat.reshape(-1, 3)),
            x_scale=self._reach_mm,
            ftol=_SETTLED / self.count,
            max_nfev=40,
        )
        return found.x.reshape(-1, 3)

    def _trial_sums(self, columns: Array) -> Array:
        return (self._trial_fields.T @ columns).reshape(_TRIAL_PLACES, 3, -1)

    def _whitened(self, columns: Array) -> Array:
        scaled = columns / self._rows.noise_uT[:, None]
        return scaled - self._shapes @ (self._shrinking[:, None] * (self._shapes.T @ scaled))

    def _background(self, order: int) -> Array:
        """Orthonormal columns."""
        from scipy.linalg import orth

        if order not in self._backgrounds:
            harmonics = self._rows.along(Harmonics.around(self._volume, order).fields(self._rows.points))
            self._backgrounds[order] = orth(self._whitened(harmonics), rcond=1e-12)
        return self._backgrounds[order]

    def _beyond_background(self, order: int, whitened: Array) -> Array:
        return whitened - (background := self._background(order)) @ (background.T @ whitened)

    def _moves(self, order: int, places: Array, moments: Array) -> Array:
        """(n, 3 k): how the values change for each mm that a dipole moves along an axis."""
        step_mm = 1e-6 * self._reach_mm
        stepped = places[:, None] + step_mm * np.eye(4, 3)
        units = self._rows.of_dipoles(stepped.reshape(-1, 3)).reshape(len(self._values), *stepped.shape)
        values = np.einsum("nksi,ki->nks", units, moments.reshape(-1, 3))
        changes = (values[..., :3] - values[..., 3:]).reshape(len(values), places.size) / step_mm
        return self._beyond_background(order, self._whitened(changes))

    def _slopes(self, order: int, places: Array) -> Array:
        """Of what is left, as the moments follow the places (Kaufman, BIT 15, 49)."""
        fit = self._at(order, places)
        moves = self._moves(order, places, fit.moments)
        return fit.span @ (fit.span.T @ moves) - moves

    def _at(self, order: int, places: Array) -> _Linear:
        """The last is kept, since the optimiser asks for the misfit and the slopes at the same places."""
        if self._last is None or self._last[0] != (order, places.tobytes()):
            design, values = (
                self._beyond_background(order, one)
                for one in (self._whitened(self._rows.of_dipoles(places)), self._values)
            )
            span, triangle = np.linalg.qr(design)
            moments = np.linalg.lstsq(triangle, span.T @ values)[0].astype(float)
            fit = _Linear(design, span, moments, (values - design @ moments)[:, 0])
            self._last = (order, places.tobytes()), fit
        return self._last[1]
