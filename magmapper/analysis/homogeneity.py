"""How even a field is, over a region and against the diameter of a sphere.

With b the field's strength or one component, and ⟨·⟩ the mean over the region's volume,

    rms = √⟨(b − ⟨b⟩)²⟩        peak to peak = max b − min b        ppm = 10⁶ × either / |⟨b⟩|

The peak-to-peak figure is the whole span, twice that of a "±" specification. Means are Gauss–Legendre
sums. The extremes are found by a pattern search from the best of some thousands of points, so a peak that
is much narrower than their spacing may be missed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from magmapper.analysis.measured import onto_readings
from magmapper.analysis.results import NOT_IN_JSON, Curve, Result, Table, cells, place_text, rows_of
from magmapper.maps.posterior import (
    Estimate,
    Uncertain,
    chosen_component,
    component_name,
    component_of,
    drawn_component,
    origin_of,
    ppm_warning,
    require_positive,
    sampled,
    with_errors,
)
from magmapper.maps.regions import (
    Region,
    averaging_points,
    largest_sphere,
    nearest_within,
    region_in,
    region_text,
)
from magmapper.maps.summary import open_above_uT
from magmapper.maps.summary_types import Summary
from magmapper.physics.arrays import Array, Vector, nodes_of
from magmapper.physics.geometry.volumes import Sphere, Volume
from magmapper.physics.units import (
    NOT_MEASURED,
    field_text,
    field_unit,
    left_open,
    share_unit,
    size_text,
    value_text,
)
from magmapper.progress import pulse, stage

if TYPE_CHECKING:
    from pandas import DataFrame

SPHERES = 6
_PER_AXIS, _PER_AXIS_IN_SERIES = 16, 8
"""Quadrature points for the region, and for each sphere of the series. Errors need half as many per axis."""
_SEARCH_STARTS, _SEARCH_ROUNDS = 3, 6
"""Each round halves the step, and so quarters the miss."""
_STENCIL = np.concatenate([np.zeros((1, 3)), np.eye(3), -np.eye(3), nodes_of([np.array([-1.0, 1.0])] * 3)])
_FIGURES = ("mean_uT", "rms_uT", "peak_to_peak_uT", "rms_ppm", "peak_to_peak_ppm")
_SMALLEST_SHARE, _RADIUS_PRECISION, _LEAST_PPM = 1e-5, 3e-5, 1e-12
"""For the search: where it gives up, how closely it ends, and what keeps its logarithm finite."""
_SLOPE_STEP = 0.02
"""Of the radius, for the slope that turns an error in ppm into one of diameter."""


@dataclass(frozen=True, kw_only=True)
class Variation:
    """The mean of |B| or of one component over a region, and its variation about that mean."""

    mean_uT: float
    std_mean_uT: float | None
    rms_uT: float
    std_rms_uT: float | None
    peak_to_peak_uT: float
    std_peak_to_peak_uT: float | None
    rms_ppm: float
    std_rms_ppm: float | None
    peak_to_peak_ppm: float
    std_peak_to_peak_ppm: float | None


@dataclass(frozen=True, kw_only=True)
class SphereVariation(Variation):
    """The variation within one sphere."""

    diameter_mm: float


@dataclass(frozen=True)
class GoodSphere:
    """The largest sphere whose peak-to-peak variation is within a tolerance."""

    tolerance_ppm: float
    diameter_mm: float
    std_diameter_mm: float | None
    limited_by_map: bool
    """If so, the map ends before the tolerance is passed, and the diameter is a lower bound."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Homogeneity(Variation, Result):
    """What `homogeneity` gives."""

    component: str
    region: Volume
    region_text: str
    center_mm: Vector
    """Of the spheres."""
    spheres: tuple[SphereVariation, ...]
    largest_sphere: GoodSphere | None
    open_above_uT: float = field(default=np.inf, metadata=NOT_IN_JSON)
    """A figure with a larger error was not measured."""

    def tables(self, unit: str | None = None) -> list[Table]:
        """The figures for the region, then for the spheres."""
        name, share = component_name(self.component), share_unit(self.peak_to_peak_ppm)
        mean = field_unit(self.mean_uT, unit)
        rows = [("Mean", self._text("mean_uT", unit, 7), "")]
        for label, figure in (("rms", "rms"), ("Peak to peak", "peak_to_peak")):
            ppm = share.number(getattr(self, f"{figure}_ppm"), getattr(self, f"std_{figure}_ppm"), 4)
            rows.append((label, self._text(f"{figure}_uT", unit, 4), ppm))
        if good := self.largest_sphere:
            size = f"{value_text(good.diameter_mm, good.std_diameter_mm, 4)} mm"
            size = f"at least {size}" if good.limited_by_map else size
            rows.append((f"Diameter within {good.tolerance_ppm:g} ppm", size, ""))
        # A share of the mean says nothing of a field that falls away or changes its sign.
        width = 3 if self.rms_uT < abs(self.mean_uT) and NOT_MEASURED not in rows[0] else 2
        columns = ("", name, f"{share.symbol} of the mean")
        whole = Table(
            f"Homogeneity of {name}",
            columns[:width],
            [row[:width] for row in rows],
            f"Over {self.region_text}.",
        )
        if NOT_MEASURED in rows[0]:
            return [whole]
        share = share_unit(self.spheres[-1].peak_to_peak_ppm)
        series = Table(
            f"Homogeneity of {name} in spheres",
            (
                "Diameter (mm)",
                f"Mean ({mean.symbol})",
                f"rms ({share.symbol})",
                f"Peak to peak ({share.symbol})",
            ),
            rows_of(
                (size_text(one.diameter_mm, 3) for one in self.spheres),
                cells(*self._series("mean_uT"), mean, 7),
                cells(*self._series("rms_ppm"), share),
                cells(*self._series("peak_to_peak_ppm"), share),
            ),
            f"About {place_text(self.center_mm)}. Peak to peak is the largest value less the smallest.",
        )
        return [whole, series]

    def curves(self, unit: str | None = None) -> list[Curve]:
        """The variation against the sphere's diameter."""
        series = {"Peak to peak": self._series("peak_to_peak_ppm"), "rms": self._series("rms_ppm")}
        series = {
            name: (values if std is None else np.where(np.isinf(std), np.nan, values), std)
            for name, (values, std) in series.items()
        }
        title = f"Variation of {component_name(self.component)}"
        return [Curve(title, "Diameter (mm)", self._series("diameter_mm")[0], "ppm", series, True)]

    def to_dataframe(self) -> "DataFrame":
        """One row for each sphere."""
        from pandas import DataFrame

        return DataFrame(self.to_json()["spheres"]).set_index("diameter_mm")

    def _text(self, name: str, unit: str | None, digits: int) -> str:
        value = getattr(self, name)
        return field_text(
            value, float(left_open(value, getattr(self, f"std_{name}"), self.open_above_uT)), unit, digits
        )

    def _series(self, name: str) -> tuple[Array, Array | None]:
        values, errors = self._of_spheres(name), self._of_spheres(f"std_{name}")
        if np.isnan(errors).any():
            return values, None
        in_uT = name.replace("ppm", "uT")
        is_open = np.isinf(
            left_open(self._of_spheres(in_uT), self._of_spheres(f"std_{in_uT}"), self.open_above_uT)
        )
        return values, np.where(is_open, np.inf, errors)

    def _of_spheres(self, name: str) -> Array:
        return np.array([getattr(one, name, None) for one in self.spheres], dtype=float)


@stage("Finding the homogeneity")
def homogeneity(
    field_map: Uncertain,
    region: Region = None,
    *,
    component: str | None = None,
    tolerance_ppm: float | None = None,
) -> Homogeneity:
    """The mean, rms and peak-to-peak variation over `region`, and in spheres about its centre.

    Args:
        region: A volume, or text such as "r=30". By default all that the map covers, or the plane or
            line that its readings lie in.
        component: "strength" for |B|, or "x", "y" or "z". By default |B|, unless one alone was measured.
        tolerance_ppm: Also find the largest sphere whose peak-to-peak variation is within this.
    """
    require_positive(tolerance=tolerance_ppm)
    volume, component = region_in(field_map, region), chosen_component(field_map, component)
    largest = largest_sphere(field_map, volume.center_mm if volume else None)
    spheres = [Sphere(largest.center_mm, largest.radius_mm * (step + 1) / SPHERES) for step in range(SPHERES)]
    surveys = [_survey(field_map, one, component, _PER_AXIS_IN_SERIES) for one in spheres]
    reached = _good_radius(field_map, component, tolerance_ppm, spheres, surveys) if tolerance_ppm else None
    if reached:
        surveys.append(
            _survey(field_map, Sphere(largest.center_mm, reached[0]), component, _PER_AXIS_IN_SERIES)
        )
    whole, *within = _variations(
        field_map, [_survey(field_map, volume, component, _PER_AXIS), *surveys], component
    )
    series = [
        SphereVariation(diameter_mm=2 * one.radius_mm, **vars(own))
        for one, own in zip(spheres, within, strict=False)
    ]
    good = None
    if tolerance_ppm and reached:
        (radius, power), std_ppm = reached, within[-1].std_peak_to_peak_ppm
        good = GoodSphere(
            tolerance_ppm, 2 * radius, std_ppm and 2 * radius * std_ppm / tolerance_ppm / power, False
        )
    elif tolerance_ppm:
        all_meet_it = series[-1].peak_to_peak_ppm <= tolerance_ppm
        good = GoodSphere(tolerance_ppm, series[-1].diameter_mm if all_meet_it else 0.0, None, all_meet_it)
    flat = "" if volume else onto_readings(field_map, np.zeros((1, 3)))[1]
    return Homogeneity(
        **vars(whole),
        component=component,
        region=volume or field_map.volume,
        region_text=f"the {flat} of the readings" if flat else region_text(field_map, volume),
        center_mm=largest.center_mm,
        spheres=tuple(series),
        largest_sphere=good,
        open_above_uT=open_above_uT(getattr(field_map, "summary", Summary())),
        **origin_of(field_map, ppm_warning(component, whole.mean_uT, whole.rms_uT)),
    )


def homogeneity_ppm(field_map: Uncertain, region: Region = None) -> Estimate:
    """The rms and the peak-to-peak variation of |B|, each in parts per million of its mean."""
    (found,) = _variations(
        field_map, [_survey(field_map, region_in(field_map, region), "strength", _PER_AXIS)], "strength"
    )
    errors = np.array([found.std_rms_ppm, found.std_peak_to_peak_ppm]) if field_map.has_std else None
    return Estimate(np.array([found.rms_ppm, found.peak_to_peak_ppm]), errors)


class _Survey(NamedTuple):
    """One region's figures, and the fewer points that serve for their errors."""

    figures: Array
    points: Array
    weights: Array


def _survey(source: Uncertain, region: Volume | None, component: str, per_axis: int) -> _Survey:
    """From about `per_axis`³ points. The slab about a plane or line of readings stands for that alone."""
    corners = np.r_[np.zeros((1, 3)), np.eye(3)]
    origin, *ends = corners if region else onto_readings(source, corners)[0]

    def placed(points: Array) -> Array:
        return origin + points @ (np.array(ends) - origin)

    def value_at(points: Array) -> Array:
        return component_of(source.field(placed(points), extrapolate=True), component)

    inside, weights = averaging_points(source, region, per_axis)
    points = np.concatenate([inside, _rim(source, region, 4 * per_axis**2)])
    values = value_at(points)
    extremes = _extremes(source, region or source.volume, value_at, points, values, 1 / per_axis)
    figures = _figures(np.r_[values, value_at(extremes)][None], weights)[0]
    inside, weights = averaging_points(source, region, per_axis // 2)
    return _Survey(
        figures, placed(np.concatenate([inside, _rim(source, region, per_axis**2), extremes])), weights
    )


def _variations(source: Uncertain, surveys: list[_Survey], component: str) -> list[Variation]:
    """With their errors, from one set of draws."""
    drawn = drawn_component(sampled(source, np.concatenate([one.points for one in surveys])), component)
    shares = np.split(drawn, np.cumsum([len(one.points) for one in surveys])[:-1], axis=1)
    variations = []
    for survey, own in zip(surveys, shares, strict=True):
        figures = _figures(own, survey.weights)
        figures += survey.figures - figures[0]
        variations.append(Variation(**with_errors(**dict(zip(_FIGURES, figures.T, strict=True)))))
    return variations


def _rim(source: Uncertain, region: Volume | None, count: int) -> Array:
    points = (region or source.volume).surface_points(count)
    return points[source.covers(points)]


def _figures(values: Array, weights: Array) -> Array:
    """(fields, 5) from (fields, points). The `weights` belong to the first points."""
    within = values[:, : len(weights)]
    mean = within @ weights
    spreads = np.array([np.sqrt((within - mean[:, None]) ** 2 @ weights), np.ptp(values, axis=1)])
    return np.c_[mean, spreads.T, 1e6 * spreads.T / np.where(mean, np.abs(mean), np.nan)[:, None]]


def _extremes(
    source: Uncertain,
    volume: Volume,
    value_at: Callable[[Array], Array],
    points: Array,
    values: Array,
    step: float,
) -> Array:
    """(k, 3): the highest and lowest places near the best of `points`. `step` is of the half-size."""
    signs, scaled = np.repeat([1.0, -1.0], _SEARCH_STARTS), volume.scaled(points)
    starts = [index for sign in (1, -1) for index in _separate_peaks(scaled, sign * values, 4 * step)]
    best = points[starts]
    for halvings in range(_SEARCH_ROUNDS):
        pulse()
        trials = (best[:, None] + step / 2**halvings * volume.half_size_mm * _STENCIL).reshape(-1, 3)
        trials = nearest_within(volume, trials)
        heights = value_at(trials).reshape(len(best), -1)
        scores = np.where(source.covers(trials).reshape(heights.shape), signs[:, None] * heights, -np.inf)
        best = trials.reshape(len(best), -1, 3)[np.arange(len(best)), scores.argmax(axis=1)]
    return best


def _separate_peaks(points: Array, heights: Array, apart: float) -> list[int]:
    """The highest points that lie `apart`: a symmetric field has several peaks of nearly one height."""
    peaks, left = [], heights.copy()
    for _ in range(_SEARCH_STARTS):
        peaks.append(int(left.argmax()))
        left[np.linalg.norm(points - points[peaks[-1]], axis=1) < apart] = -np.inf
    return peaks


def _good_radius(
    source: Uncertain, component: str, tolerance_ppm: float, spheres: list[Sphere], surveys: list[_Survey]
) -> tuple[float, float] | None:
    """Where the tolerance is reached, and the power of the radius by which the variation grows there."""
    from scipy.optimize import brentq

    known = {float(np.log(sphere.radius_mm)): one for sphere, one in zip(spheres, surveys, strict=True)}

    def excess(log_radius: float) -> float:
        """Close to a straight line."""
        if log_radius not in known:
            sphere = Sphere(spheres[0].center_mm, float(np.exp(log_radius)))
            known[log_radius] = _survey(source, sphere, component, _PER_AXIS_IN_SERIES)
        return float(np.log(max(known[log_radius].figures[-1], _LEAST_PPM) / tolerance_ppm))

    for inner, outer in pairwise([min(known) + np.log(_SMALLEST_SHARE), *known]):
        if excess(outer) > 0:
            if not excess(inner) < 0:
                return None
            root = brentq(excess, inner, outer, xtol=_RADIUS_PRECISION)
            return float(np.exp(root)), (excess(root) - excess(root - _SLOPE_STEP)) / _SLOPE_STEP
    return None
