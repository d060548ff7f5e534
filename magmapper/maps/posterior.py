"""Errors of derived numbers, from fields drawn from a map's posterior.

A quantity q of the field has the value q(B̄) in the posterior mean B̄, and the standard error

    σ² = ⟨(q(B) − q(B̄))²⟩

over draws B. For a linear q that is its posterior variance. For others, such as a peak-to-peak variation,
it also holds the bias that noise gives them. Draws carry the correlations between points, and the sensor's
common errors where those are known.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from magmapper.errors import InputError
from magmapper.maps.slices import Source
from magmapper.physics.arrays import AXES, Array
from magmapper.progress import pulse

DRAWS = 400
"""They give a standard error to 3.5 %."""
ROUNDING = 1e-11
"""Of the largest field. What stays below it in every draw is forbidden by a stated symmetry."""
COMPONENTS = ("strength", *AXES)


class Estimate(NamedTuple):
    """A number or an array, with its standard error."""

    value: Array
    std: Array | None
    """None where the map has no error bars."""

    def named(self, name: str) -> dict[str, Any]:
        """As the fields `name` and `std_name` of a result."""
        plain = [one if one is None or np.ndim(one) else float(one) for one in self]
        return {name: plain[0], f"std_{name}": plain[1]}


class Uncertain(Source, Protocol):
    """A FieldMap, or the difference of two fields."""

    @property
    def simulated(self) -> bool: ...

    def draws(self, points: Array, count: int = ..., *, seed: int = ..., extrapolate: bool = ...) -> Array:
        """(count, n, 3) in µT. One seed gives the same fields at any points."""


def sampled(source: Uncertain, points: Array, *, seed: int = 0, draws: int = DRAWS) -> Array:
    """(1 + draws, n, 3) in µT: the map's field, then its draws if it has error bars."""
    pulse()
    mean = source.field(points, extrapolate=True)[None]
    if not source.has_std:
        return mean
    return np.concatenate([mean, source.draws(points, draws, seed=seed, extrapolate=True)])


def summed_up(values: Array) -> Estimate:
    """From a quantity of each of the fields that `sampled` gave, along the first axis."""
    if len(values) == 1:
        return Estimate(values[0], None)
    return Estimate(values[0], np.sqrt(np.mean((values[1:] - values[0]) ** 2, axis=0)))


def above(rounding: float, values: Array) -> Array:
    """(..., k), with zeros for each of the k that is nowhere more than `rounding`."""
    return np.where(np.abs(values).reshape(-1, values.shape[-1]).max(axis=0) > rounding, values, 0.0)


def with_errors(**quantities: Array) -> dict[str, Any]:
    """The fields of a result: each quantity `summed_up`, under its name and with `std_` before it."""
    each = (summed_up(values).named(name) for name, values in quantities.items())
    return {key: value for named in each for key, value in named.items()}


def component_of(fields: Array, component: str) -> Array:
    """(...,) from (..., 3): one of COMPONENTS."""
    if component == "strength":
        return np.sqrt(np.einsum("...i,...i->...", fields, fields))
    return fields[..., AXES.index(component)]


def drawn_component(fields: Array, component: str) -> Array:
    """(1 + draws, n) from what `sampled` gave.

    |B| is taken to first order, along the map's own field. A draw is linear in the errors, so where it
    stands for a turn of the field it would also lengthen it, by far more than |B| is in doubt.
    """
    if component != "strength":
        return component_of(fields, component)
    strengths = component_of(fields[0], component)
    return np.einsum("dni,ni->dn", fields, fields[0] / np.where(strengths, strengths, 1)[:, None])


def component_name(component: str) -> str:
    """|B|, Bx, By or Bz."""
    return "|B|" if component == "strength" else f"B{component}"


def ppm_warning(component: str, mean_uT: float, variation_uT: float) -> str | None:
    """For figures in ppm of a mean, if that is near zero."""
    if abs(mean_uT) < variation_uT:
        return f"The mean of {component_name(component)} is below its variation, so ppm of it say little."
    return None


def chosen_component(source: Uncertain, component: str | None) -> str:
    """By default |B|, unless a map was made from one component alone, which leaves |B| open."""
    if component is not None:
        return choice("component", component, COMPONENTS)
    return measured_component(source) or "strength"


def measured_component(source: Uncertain) -> str | None:
    """The one of COMPONENTS that a map was made from, if it was one alone."""
    if (readings := getattr(source, "readings", None)) is None:
        return None
    is_read = ~np.isnan(readings.values_uT).all(axis=0)
    if readings.magnitude_uT is not None:
        return None if is_read.any() else "strength"
    measured = np.flatnonzero(~np.isnan(readings.field_uT).all(axis=0))
    return AXES[measured[0]] if len(measured) == is_read.sum() == 1 else None


def choice(what: str, given: str, allowed: Iterable[str]) -> str:
    """`given` in lower case, if it is allowed."""
    if str(given).lower() not in tuple(allowed):
        raise InputError(f"The {what} must be one of {', '.join(allowed)}; not {given!r}.")
    return given.lower()


def require_positive(**numbers: float | None) -> None:
    """Refuse any that is given and is not a finite number above zero."""
    for name, number in numbers.items():
        if number is not None and not 0 < number < np.inf:
            raise InputError(f"The {name.replace('_', ' ')} must be a number above zero, not {number:g}.")


def origin_of(source: Uncertain, *warnings: str | None) -> dict[str, Any]:
    """The fields that every result has: `warnings`, after those of the map itself."""
    summary: Mapping[str, Any] = getattr(source, "summary", {})
    own = [one["message"] for one in summary.get("findings", ()) if one["severity"] != "info"]
    return {"simulated": source.simulated, "warnings": (*own, *filter(None, warnings))}
