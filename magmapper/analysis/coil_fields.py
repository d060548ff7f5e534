"""The field as a linear function of coil currents, from one joint fit or from one map for each coil."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from magmapper.errors import InputError
from magmapper.fit.coil_maps import CoilMaps
from magmapper.maps.field_map import FieldMap
from magmapper.maps.posterior import DRAWS, sampled
from magmapper.physics.arrays import Array, Mask
from magmapper.physics.geometry.volumes import Volume

_MOST_DRAWN = 8 * DRAWS
"""Draws times coils, which keeps the arrays near 50 MB. With 64 coils the errors are then known to 10 %."""
CoilMap = FieldMap | tuple[FieldMap, float]
"""A map with one coil's current changed, and that current in amperes unless the map records it."""


class Drawn(NamedTuple):
    """A map with the seed of its draws. The maps of one fit share a seed, and so their errors."""

    field_map: FieldMap
    seed: int


class Step(NamedTuple):
    """One coil's field per ampere is (`after` − `before`) / `change_A`."""

    after: Drawn
    before: Drawn | None
    change_A: float


@dataclass(frozen=True, eq=False)
class CoilFields:
    """B = base + Σ (I − base current) × field per ampere."""

    base: Drawn
    base_A: Mapping[str, float]
    """Of every coil."""
    steps: Mapping[str, Step]
    """Of the coils whose own field is known."""
    measured_A: Mapping[str, tuple[float, float]]
    """The lowest and highest current at which each was mapped."""
    joint: CoilMaps | None = None
    """What gives the map at any currents, if one fit made them all."""

    @classmethod
    def of_joint_fit(cls, maps: CoilMaps) -> "CoilFields":
        """A coil that never changed by itself gets no step: the fit cannot tell its field apart."""
        readings = maps.readings
        used = [readings.context.currents_A(index) for index in np.unique(readings.setting)]
        settings = np.array([[own.get(name, 0.0) for name in maps.names] for own in used])
        base_A = dict(zip(maps.names, settings[np.abs(settings).sum(axis=1).argmin()].tolist(), strict=True))
        base, steps = Drawn(maps.at(base_A), 0), {}
        for name, span in zip(maps.names, np.ptp(settings, axis=0).tolist(), strict=True):
            if span:
                with suppress(InputError):
                    steps[name] = Step(Drawn(maps.bare(base_A | {name: base_A[name] + span}), 0), base, span)
        ranges = {name: (own.min(), own.max()) for name, own in zip(maps.names, settings.T, strict=True)}
        return cls(base, base_A, steps, ranges, maps)

    @classmethod
    def of_maps(cls, background: FieldMap, coils: Mapping[str, CoilMap]) -> "CoilFields":
        """Each of `coils` is `background` with that coil changed, or else a map of its field per ampere."""
        base_A = dict.fromkeys(coils, 0.0) | currents_of(background)
        base, steps, ranges = Drawn(background, 0), {}, {name: (own, own) for name, own in base_A.items()}
        for seed, (name, given) in enumerate(coils.items(), 1):
            field_map, current = given if isinstance(given, tuple) else (given, None)
            if field_map.summary.get("options", {}).get("per_ampere"):
                steps[name] = Step(Drawn(field_map, seed), None, 1.0)
                del ranges[name]
                continue
            recorded = currents_of(field_map)
            current = recorded.get(name) if current is None else current
            if current is None:
                raise InputError(
                    f"The map of coil {name} does not record its current. State it with the map."
                )
            if not np.isfinite(current) or current == base_A[name]:
                raise InputError(f"Coil {name} must carry another current in its map than {current:g} A.")
            for other in recorded.keys() - {name}:
                if recorded[other] != base_A.get(other, 0.0):
                    raise InputError(
                        f"The map of coil {name} differs from the background in coil {other} too."
                    )
            steps[name] = Step(Drawn(field_map, seed), base, current - base_A[name])
            ranges[name] = (min(current, base_A[name]), max(current, base_A[name]))
        return cls(base, base_A, steps, ranges)

    def about(self, currents_A: Mapping[str, float]) -> "CoilFields":
        """The tangent at these currents, for a joint fit that is not linear."""
        assert self.joint is not None
        steps = {
            name: Step(Drawn(self.joint.slope(name, currents_A), 0), None, 1.0)
            if name in self.joint.limits_A
            else step
            for name, step in self.steps.items()
        }
        return replace(self, base=Drawn(self.joint.at(currents_A), 0), base_A=dict(currents_A), steps=steps)

    def rebased(self, measured: FieldMap, currents_A: Mapping[str, float]) -> "CoilFields":
        """With a new map at these currents in place of the base. The fields per ampere stay."""
        seed = max(one.seed for one in self.maps) + 1
        return replace(self, base=Drawn(measured, seed), base_A=dict(currents_A), joint=None)

    @property
    def volume(self) -> Volume:
        return self.base.field_map.volume

    @property
    def has_std(self) -> bool:
        return all(one.field_map.has_std for one in self.maps)

    @property
    def simulated(self) -> bool:
        return any(one.field_map.simulated for one in self.maps)

    def covers(self, points: Array) -> Mask:
        """Which of the (n, 3) points every map covers."""
        return np.all([one.field_map.covers(points) for one in self.maps], axis=0)

    def sampled(self, points: Array) -> tuple[Array, Array]:
        """The base, (1 + draws, n, 3) in µT, and the fields per ampere, (1 + draws, n, 3, steps) in µT/A."""
        count = 1 + min(DRAWS, _MOST_DRAWN // len(self.steps)) if self.has_std else 1
        shared = {self.base, *(step.before for step in self.steps.values() if step.before)}
        known = {one: sampled(one.field_map, points, seed=one.seed)[:count] for one in shared}
        per_ampere = np.empty((count, len(points), 3, len(self.steps)))
        for index, (after, before, change_A) in enumerate(self.steps.values()):
            drawn = sampled(after.field_map, points, seed=after.seed)[:count]
            per_ampere[..., index] = (drawn - known[before] if before else drawn) / change_A
        return known[self.base], per_ampere

    def at(self, currents_A: Mapping[str, float]) -> "AtCurrents":
        """The field at these currents, to slice."""
        return AtCurrents(replace(self, joint=None), currents_A)

    @property
    def maps(self) -> set[Drawn]:
        return {self.base, *(one for step in self.steps.values() for one in (step.after, step.before) if one)}


@dataclass(frozen=True, eq=False)
class AtCurrents:
    """A `Source` without error bars."""

    fields: CoilFields
    currents_A: Mapping[str, float]
    has_std = False

    @property
    def volume(self) -> Volume:
        return self.fields.volume

    def covers(self, points: Array) -> Mask:
        return self.fields.covers(points)

    def field(self, points: Array, *, extrapolate: bool = False) -> Array:
        known = {one: one.field_map.field(points, extrapolate=extrapolate) for one in self.fields.maps}
        total = known[self.fields.base]
        for name, (after, before, change_A) in self.fields.steps.items():
            step = known[after] - known[before] if before else known[after]
            total = total + step * (self.currents_A[name] - self.fields.base_A[name]) / change_A
        return total

    def std(self, points: Array, *, extrapolate: bool = False) -> Array:
        raise InputError("This prediction has no error bars.")


def currents_of(field_map: FieldMap) -> dict[str, float]:
    """The currents at which a map holds, as far as it records them."""
    options, readings = field_map.summary.get("options", {}), field_map.readings
    if options.get("per_ampere"):
        return {options["per_ampere"]: 1.0}
    if options.get("currents_A") is not None:
        return dict(options["currents_A"])
    return dict(readings.context.currents_A(int(readings.setting[0])))
