"""The coil currents that bring a field closest to a goal, within limits.

With b the field's departure from the goal at the base currents, A the coils' fields per ampere, and x the
change of the currents, it minimises the posterior expectation of the mean square over the region:

    E⟨|b + A x|²⟩ = ⟨|b̄ + Ā x|²⟩ + E⟨|δb + δA x|²⟩        lowest ≤ base + x ≤ highest

The second term keeps it from driving a coil hard for a benefit that is only the map's error. This is
bounded linear least squares, solved by BVLS. Where the fit found that a coil saturates, this is repeated
about each answer until that settles, within the currents that were mapped.

That term would also shrink a current whose effect the data leave open, so such a coil is never solved for.
If its field is known, and merely does nothing for the goal, it stays as it is. Otherwise there is no answer.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

import numpy as np

from magmapper.analysis.coil_fields import CoilFields
from magmapper.analysis.measured import components_text, measured_components, onto_readings, to_count
from magmapper.analysis.results import NOT_IN_JSON, Result, Table, cells
from magmapper.analysis.shim_goal import Goal
from magmapper.errors import InputError
from magmapper.maps.field_map import FieldMap
from magmapper.maps.posterior import origin_of, summed_up, with_errors
from magmapper.maps.regions import Region, averaging_points, region_in, region_text
from magmapper.maps.slices import Source
from magmapper.maps.summary import open_above_uT
from magmapper.physics.arrays import Array, Mask
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.units import field_text, field_vector_text, left_open, size_text, vector_text
from magmapper.progress import stage
from magmapper.remedies import Remedy

_PER_AXIS = 9
_STRENGTH_ROUNDS = 4
"""Gauss–Newton steps for |B|, whose direction a shim hardly turns."""
_MOST_TANGENTS, _SETTLED = 12, 1e-3
"""The second is of the range mapped. What a tangent misses over such a step is of second order."""
_FAR_BEYOND = 3.0
"""Times the span of the currents mapped: beyond that, linearity is an assumption worth a warning."""
_CLEAR = 3.0
"""Times its own error: a coil's effect that is smaller has not been measured."""
_RIDGE = 1e-12
"""Of each coil's own mean square: it leaves coils that do the same job sharing it."""


@dataclass(frozen=True)
class ShimRound:
    """One trial of the currents on a rig."""

    currents_A: dict[str, float]
    predicted_uT: float | None
    """None for a round that was carried on from other currents."""
    measured_uT: float
    std_measured_uT: float | None
    scan: str
    """Where its readings are stored."""


@dataclass(frozen=True, eq=False)
class ShimProblem:
    """All that decides the currents."""

    fields: CoilFields
    goal: Goal
    region: Region = None
    hold: Mapping[str, float] = field(default_factory=dict)
    limits_A: Mapping[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, kw_only=True)
class Shim(Result):
    """What `shim` gives. A departure is an rms over the region, of what the goal counts."""

    goal: str
    component: str | None
    region: Volume
    region_text: str
    currents_A: dict[str, float]
    """Of every coil, held ones too."""
    std_currents_A: dict[str, float] | None
    """How far the best currents may lie from these."""
    held: tuple[str, ...]
    open: tuple[str, ...]
    """Coils that do nothing for the goal that the data can show. They stay as they were."""
    at_limit: tuple[str, ...]
    limits_A: dict[str, tuple[float, float]]
    before_uT: float
    """The departure with the held coils set and the others as they were mapped, which is usually off."""
    std_before_uT: float | None
    remaining_uT: float
    """The departure that is predicted at `currents_A`."""
    std_remaining_uT: float | None
    std_uT: float | None
    """The rms error of the field that remains."""
    mean_uT: Array
    std_mean_uT: Array | None
    rounds: tuple[ShimRound, ...] = ()
    problem: ShimProblem = field(metadata=NOT_IN_JSON)
    before: Source = field(metadata=NOT_IN_JSON)
    """The field of `before_uT`."""

    @property
    def after(self) -> Source:
        """The field that is predicted at `currents_A`."""
        return self.problem.fields.at(self.currents_A)

    @property
    def field_map(self) -> FieldMap:
        """The map predicted at these currents. Only a joint fit of all the settings gives one."""
        if (joint := self.problem.fields.joint) is None:
            raise InputError("Only one scan or table of all the coil settings gives a map at new currents.")
        return joint.at(self.currents_A)

    def tables(self, unit: str | None = None) -> list[Table]:
        """The currents, the field that they leave, and any rounds on a rig."""

        def size(value_uT: float, std_uT: float | None = None) -> str:
            return field_text(value_uT, std_uT, unit, 3)

        errors, states = self.std_currents_A or {}, dict.fromkeys(self.at_limit, "at its limit")
        states |= dict.fromkeys(self.held, "held") | dict.fromkeys(self.open, "open")
        currents = [
            (
                name,
                *cells(current, errors.get(name), digits=6),
                " to ".join(size_text(own, 4) for own in self.limits_A.get(name, ())) or "unknown",
                states.get(name, ""),
            )
            for name, current in self.currents_A.items()
        ]
        limit_uT = open_above_uT(self.problem.fields.base.field_map.summary)
        std_mean_uT = left_open(self.mean_uT, self.std_mean_uT, limit_uT)
        rows = [
            ("Departure before", size(self.before_uT, self.std_before_uT)),
            ("Departure predicted", size(self.remaining_uT, self.std_remaining_uT)),
            ("Error of the field that remains", "–" if self.std_uT is None else size(self.std_uT)),
            ("Mean field", field_vector_text(self.mean_uT, std_mean_uT, unit)),
        ]
        note = f"The departure is {self.problem.goal.text()}, over {self.region_text}."
        tables = [
            Table(f"Currents for the goal {self.goal}", ("Coil", "Current (A)", "Limits (A)", ""), currents),
            Table("The field at those currents", ("", ""), rows, note),
        ]
        tried = [
            (
                Path(one.scan).name,
                vector_text(one.currents_A.values(), digits=5),
                "–" if one.predicted_uT is None else size(one.predicted_uT),
                size(one.measured_uT, one.std_measured_uT),
            )
            for one in self.rounds
        ]
        if tried:
            note = "The currents above are refined from the last of these."
            tables.append(Table("On the rig", ("Scan", "Currents (A)", "Predicted", "Measured"), tried, note))
        return tables


@stage("Finding the currents")
def best_currents(problem: ShimProblem) -> Shim:
    """Solve `problem`."""
    fields = problem.fields
    if (joint := fields.joint) is None or joint.is_linear:
        return _linear_best(problem)
    ((coil, (low, high)),) = joint.limits_A.items()
    allowed = problem.limits_A.get(coil, (low, high))
    limits = max(low, allowed[0]), min(high, allowed[1])
    known = f"Coil {coil} saturates, and its field is known only from {low:g} to {high:g} A."
    if not limits[0] < limits[1] or not low <= problem.hold.get(coil, low) <= high:
        raise InputError(known)
    problem = replace(problem, limits_A={**problem.limits_A, coil: limits})
    first = best = _linear_best(replace(problem, fields=fields.about({**fields.base_A, **_held(problem)})))
    for _ in range(_MOST_TANGENTS):
        if abs(best.currents_A[coil] - best.problem.fields.base_A[coil]) <= _SETTLED * (high - low):
            break
        best = _linear_best(replace(problem, fields=fields.about(best.currents_A)))
    else:
        raise InputError(f"{known} No current settles within that range. Narrow its limits, or hold it.")
    warnings = [known] * (coil in best.at_limit)
    if branch := joint.states(coil)[0][1]:
        warnings.append(f"The current of coil {coil} holds on the {branch} branch.")
    before = {name: getattr(first, name) for name in ("before", "before_uT", "std_before_uT")}
    return replace(best, warnings=(*warnings, *best.warnings), **before)


def _linear_best(problem: ShimProblem) -> Shim:
    fields, mapped = problem.fields, problem.fields.base.field_map
    problem = replace(problem, goal=(goal := problem.goal.counting(measured_components(mapped))))
    limits, held = problem.limits_A, _held(problem)
    source = cast(Source, fields)
    volume = region_in(source, problem.region)
    points, weights = averaging_points(source, volume, _PER_AXIS)
    points, within = (points, "") if volume else onto_readings(mapped, points)
    base, per_ampere = fields.sampled(points)
    names = list(fields.steps)
    base_A = np.array([fields.base_A[name] for name in names])
    is_free = np.array([name not in held for name in names], dtype=bool)
    low, high = np.array([limits.get(name, (-np.inf, np.inf)) for name in names]).reshape(-1, 2).T
    start = np.array([held.get(name, fields.base_A[name]) for name in names])
    before = base + per_ampere @ (start - base_A)
    offsets_mm = points - (volume or fields.volume).center_mm
    is_open = is_free & _open_coils(problem, per_ampere, weights, before[0], is_free)
    is_free &= ~is_open

    def departure(along: Array) -> Array:
        return goal.rows((before - goal.wanted(offsets_mm, along))[..., None], weights, along)[..., 0]

    change, rows_before = np.where(is_open, np.clip(start, low, high) - start, 0.0), departure(before[0])
    for _ in range(_STRENGTH_ROUNDS if goal.component == "strength" else 1):
        along = before[0] + per_ampere[0] @ change
        design, offset = goal.rows(per_ampere, weights, along), departure(along)
        normal, slope = _expected_normal_equations(design, offset)
        slope += normal @ np.where(is_free, 0, change)
        change[is_free] = _bounded_minimum(
            normal[np.ix_(is_free, is_free)], slope[is_free], (low - start)[is_free], (high - start)[is_free]
        )
    currents, left = np.clip(start + change, low, high), offset + design @ change
    for limit in (low, high):  # so that rounding leaves none just short of it
        currents = np.where(is_free & np.isclose(currents, limit, atol=0), limit, currents)
    at_limit = is_free & ((currents == low) | (currents == high))
    moves = _moves(normal, np.einsum("drk,dr->dk", design, left), is_free & ~at_limit)
    currents_A = dict(fields.base_A) | dict(zip(names, currents.tolist(), strict=True)) | held
    errors = summed_up(np.where(is_open, np.nan, moves)).std
    opened = tuple(name for name, own in zip(names, is_open, strict=True) if own)
    return Shim(
        goal=goal.name,
        component=goal.component,
        region=volume or fields.volume,
        region_text=(within and f"the readings' {within} in ") + region_text(source, volume),
        currents_A=currents_A,
        std_currents_A=None
        if errors is None
        else dict.fromkeys(currents_A, 0.0) | dict(zip(names, errors.tolist(), strict=True)),
        held=tuple(held),
        open=opened,
        at_limit=tuple(name for name, own in zip(names, at_limit, strict=True) if own),
        limits_A={name: limits[name] for name in currents_A if name in limits},
        **with_errors(
            before_uT=np.linalg.norm(rows_before, axis=1),
            remaining_uT=np.linalg.norm(left, axis=1),
            mean_uT=np.einsum("n,dni->di", weights, before + per_ampere @ change),
        ),
        std_uT=float(np.sqrt(np.mean(np.sum((left[1:] - left[0]) ** 2, axis=1)))) if fields.has_std else None,
        problem=problem,
        before=fields.at(dict(zip(names, start.tolist(), strict=True))),
        simulated=fields.simulated,
        warnings=origin_of(fields.base.field_map, *_warnings(problem, currents_A, opened))["warnings"],
    )


def _held(problem: ShimProblem) -> dict[str, float]:
    """Every coil that is held: on request, or because its own field is unknown."""
    fields, limits = problem.fields, problem.limits_A
    for name in (*problem.hold, *problem.limits_A):
        if name not in fields.base_A:
            raise InputError(f"The data has no coil {name!r}, only {', '.join(fields.base_A)}.")
    held = {name: own for name, own in fields.base_A.items() if name not in fields.steps}
    for name, current in problem.hold.items():
        low, high = limits.get(name, (-np.inf, np.inf))
        if not (np.isfinite(current) and low <= current <= high):
            raise InputError(
                f"Coil {name} cannot be held at {current:g} A: its limits are {low:g} to {high:g} A."
            )
        if name in held and not np.isclose(current, held[name], rtol=1e-3):
            raise InputError(
                f"Coil {name} was never changed by itself, so its field is known only at {held[name]:g} A, "
                f"and not at {current:g} A."
            )
    held |= {name: float(current) for name, current in problem.hold.items()}
    if held.keys() == fields.base_A.keys():
        raise InputError("No coil is left to adjust: each is held, or was never changed by itself.")
    return held


def _open_coils(problem: ShimProblem, per_ampere: Array, weights: Array, along: Array, is_free: Mask) -> Mask:
    """Those whose effect on the goal is lost in its error. Refuses if a coil's whole field is lost in it."""
    design, fields = problem.goal.rows(per_ampere, weights, along), problem.fields
    doubt = _CLEAR * np.sqrt(np.sum((design[1:] - design[0]) ** 2, axis=(0, 1)) / max(len(design) - 1, 1))
    is_open = np.linalg.norm(design[0], axis=0) <= doubt
    is_lost = is_free & is_open & (np.sqrt(weights @ np.sum(per_ampere[0] ** 2, axis=1)) <= doubt)
    if (is_free & ~is_open).any() and not is_lost.any():
        return is_open
    names = [
        name for name, own in zip(fields.steps, is_lost if is_lost.any() else is_free, strict=True) if own
    ]
    cause = f"The data leave the current of coil {' and '.join(names)} open: "
    if not is_lost.any():
        raise InputError(
            f"{cause}any current changes {problem.goal.text()} by no more than the map's error.",
            remedies=[Remedy("aim for a field", field_uT=None)] if problem.goal.field_uT is None else [],
        )
    remedies = [Remedy("state what is known of the field", symmetry=None)] if fields.joint else []
    if (is_free & ~is_open).any():
        remedies.append(Remedy("leave it as it is", hold={name: fields.base_A[name] for name in names}))
    raise InputError(
        f"{cause}they do not show what it does to {components_text(problem.goal.components)} over the "
        f"region. They measured {components_text(to_count(measured_components(fields.base.field_map)))}. "
        "Keep to that and to where the readings lie, or map the coil at a larger current.",
        remedies=remedies,
    )


def _expected_normal_equations(design: Array, offset: Array) -> tuple[Array, Array]:
    """From (1 + draws, rows, k) and (1 + draws, rows), each with the posterior mean first."""
    count = max(len(design) - 1, 1)
    scatter, offsets = (design[1:] - design[0]).reshape(-1, design.shape[2]), (offset[1:] - offset[0]).ravel()
    normal = design[0].T @ design[0] + scatter.T @ scatter / count
    normal += np.diag(_RIDGE * normal.diagonal() + np.finfo(float).tiny)
    return normal, offset[0] @ design[0] + offsets @ scatter / count


def _bounded_minimum(normal: Array, slope: Array, low: Array, high: Array) -> Array:
    """Of ½ xᵀ normal x + slope · x."""
    from scipy.optimize import lsq_linear

    sizes = np.sqrt(normal.diagonal())
    root = np.linalg.cholesky(normal / np.outer(sizes, sizes))
    wanted = np.linalg.solve(root, -slope / sizes)
    return lsq_linear(root.T, wanted, (low * sizes, high * sizes), "bvls", tol=1e-14).x / sizes


def _moves(normal: Array, slopes: Array, is_moving: Mask) -> Array:
    """(1 + draws, k): how each draw moves the minimum, from its slopes there."""
    moves = np.zeros_like(slopes)
    pulls = (slopes[0] - slopes)[:, is_moving]
    moves[:, is_moving] = np.linalg.solve(normal[np.ix_(is_moving, is_moving)], pulls.T).T
    return moves


def _warnings(problem: ShimProblem, currents_A: Mapping[str, float], opened: tuple[str, ...]) -> list[str]:
    fields = problem.fields
    warnings = [
        f"Coil {name} was never changed by itself, so it stays at {current:g} A."
        for name, current in fields.base_A.items()
        if current and name not in fields.steps and name not in problem.hold
    ]
    warnings += [
        f"The goal leaves the current of coil {name} open, so it stays at {currents_A[name]:g} A."
        for name in opened
    ]
    for name, (low, high) in fields.measured_A.items():
        current = currents_A[name]
        if name in fields.steps and max(low - current, current - high) > _FAR_BEYOND * (high - low):
            unknown = "" if name in problem.limits_A else " Its limits are not known here."
            warnings.append(
                f"Coil {name} was mapped from {low:g} to {high:g} A, and {current:.4g} A takes its field "
                f"to be linear far beyond that.{unknown}"
            )
    is_anchored = any(problem.hold.values()) or any(
        fields.base_A[name] for name in fields.base_A.keys() - fields.steps
    )
    if problem.goal.name == "uniform" and problem.goal.field_uT is None and not is_anchored:
        warnings.append("No coil is held and no field is stated, so the mean field is whatever is most even.")
    return warnings
